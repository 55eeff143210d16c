// A card shows one row: its chance, its best reason, what a verdict would change, and the buttons that give one.
import { changes, isPair, keyOf, nameOf, relationName, replacementOf, said, statement } from "./facts.js";
import { journal } from "./journal.js";
import { badge, button, count, el, entityLink, fold, percent, put, short, soft } from "./parts.js";

const isDoubt = (row) => "doubt" in row;

// A percentage never stands without what it is the chance of.
export function chance(row) {
  const [value, words, tone] = isDoubt(row) ? [row.doubt, "chance wrong", "doubt"]
    : isPair(row) ? [row.probability, "chance same", "pair"] : [row.probability, "chance true", "lead"];
  return typeof value === "number" && el("span", { class: `chance ${tone}` }, el("b", {}, percent(value)), " ", words);
}

export const headline = (row, tag = "h3") => el(tag, { class: "headline" }, statement(row), chance(row));

// The facts of a path as linked boxes, with an arrow for each fact.
function drawn(start, { facts, named_facts: named = facts }) {
  const steps = [];
  const node = (label, name) => Object.assign(entityLink(label, name), { className: "node" });
  let here = start;
  facts.forEach((fact, index) => {
    const [from, to] = fact[0] === here ? [0, 2] : [2, 0];
    if (!index) steps.push(node(fact[from], named[index][from]));
    const arrow = el("span", { class: `arrow ${from ? "back" : ""}`, title: fact[1] }, relationName(fact[1]));
    steps.push(arrow, node(fact[to], named[index][to]));
    here = fact[to];
  });
  return facts.length > 0 && el("div", { class: `path steps-${facts.length}` }, el("div", {}, steps));
}

// The best reason, with the others folded away. Unless `isLarge`, its path is folded too.
export function reasons(row, isLarge) {
  const lines = (row.reason ?? "").split("\n").filter(Boolean);
  if (replacementOf(row) && lines.length > 1) lines.pop(); // it names the replacement, as the card's changes do
  if (!lines.length) return null;
  // Any line before the first of the evidence is a caveat, which must not take the best reason's turn.
  const caveats = lines.splice(0, Math.max(0, lines.indexOf(row.evidence?.[0]?.sentence)));
  const paths = lines.map((line) => {
    const item = row.evidence?.find((evidence) => evidence.sentence === line);
    return item && drawn(row.head, item);
  });
  const rest = lines.slice(1).map((line, index) => [el("p", {}, line), paths[index + 1]]);
  const isPathFolded = paths[0] && !isLarge;
  const title = rest.length ? count(rest.length, "more reason") : "The path";
  return el("div", { class: "reasons" }, caveats.map((line) => soft(line)), el("p", {}, lines[0]), !isPathFolded && paths[0],
    (rest.length > 0 || isPathFolded) && fold(title, isPathFolded && paths[0], rest));
}

// Every fact that a verdict on this one would add or remove. Unless `isLarge`, only if that is more than the fact itself.
export function effects(row, isStated, isLarge) {
  const better = replacementOf(row);
  const lines = changes(isStated ? "remove" : "add", row);
  if (!isLarge && !better && lines.length === 1) return null;
  const effect = (title, items) => [el("dt", {}, title), el("dd", {}, el("ul", { class: "diff" }, items))];
  return el("dl", { class: "effects" }, effect(isStated ? "If wrong" : "If true", lines), better && effect("Replace also adds", changes("add", better)));
}

// What a row's `status` says, beyond its verdict.
export const remarks = (row) => badge((row.status ?? "ok").replace(/^(ok|accepted|rejected)(, |$)/, ""));

export function verdictBadge(row, verdict) {
  return badge(`${verdict.by ?? "A reviewer"} ${said(row, verdict)}`, verdict.verdict);
}

// The stored verdicts that a screen shows. It keeps their marks and buttons up to date.
export class Verdicts {
  rows = [];
  #byKey = new Map();
  #updates = [];
  #readings = 0;

  // `values` choose among the rows of the route `verdicts`.
  constructor(screen, values) {
    this.ready = this.#read(screen, values);
    screen.watch((event) => (["entered", "stored"].includes(event) ? this.#read(screen, values).catch(() => {}) : this.#update()));
  }

  on(row) {
    return this.#byKey.get(keyOf(row));
  }

  // Returns the element, after calling `update` now. It is called again after each change.
  follow(element, update) {
    this.#updates.push(update);
    update();
    return element;
  }

  // A small sign of the row's verdict, if it has one.
  mark(row) {
    const box = el("span");
    return this.follow(box, () => put(box, this.on(row) && badge(this.on(row).verdict === "yes" ? "true" : "wrong", this.on(row).verdict)));
  }

  controls(row) {
    const keeping = (column) => [`Same, keep ${nameOf(row, "first") === nameOf(row, "second") ? short(row[column]) : nameOf(row, column)}`, "yes", row[column]];
    const choices = isPair(row) ? [keeping("first"), keeping("second"), ["Different", "no"]] : [["True", "yes"], ["Wrong", "no"]];
    if (replacementOf(row)) choices.push(["Replace", "replace"]);
    const pending = () => journal.unsaved.find((step) => step.key === keyOf(row));
    const give = (verdict, keep) => pending() || journal.judge(row, verdict, { seen: this.on(row)?.number ?? 0, keep });
    const buttons = choices.map(([title, verdict, keep]) => button(title, () => give(verdict, keep), { class: `small ${verdict}` }));
    const withdraw = button("Withdraw", () => give("unsure"), { class: "small quiet" });
    const mark = el("span");
    return this.follow(el("div", { class: "actions" }, buttons, mark, withdraw), () => {
      const stored = this.on(row);
      const given = stored && replacementOf(stored) ? "replace" : stored?.verdict;
      choices.forEach(([, verdict, keep], index) => (buttons[index].ariaPressed = given === verdict && (!keep || keep === stored.keep)));
      put(mark, pending() ? badge(pending().state === "saving" ? "saving" : "not saved") : stored && verdictBadge(row, { ...stored, verdict: given }));
      withdraw.hidden = !stored;
    });
  }

  async #read(screen, values) {
    const reading = ++this.#readings;
    const { result } = await screen.call("verdicts", values);
    if (reading < this.#readings && this.#byKey.size) return;
    this.rows = result;
    this.#byKey = new Map(result.map((verdict) => [keyOf(verdict), verdict]));
    this.#update();
  }

  #update() {
    for (const update of this.#updates) update();
  }
}

// The card of a lead or a doubt. That of an answer to a question also gives its `share`.
export function card(row, verdicts, isAnswer) {
  const share = isAnswer && typeof row.share === "number" && soft(`If the question lacks just one answer, there is a ${percent(row.share)} chance that this is it.`);
  return el("article", {}, headline(row), remarks(row), share, reasons(row, false), effects(row, isDoubt(row), false), verdicts.controls(row));
}
