// The entity screen: its hierarchies and stated facts, what it may lack or have wrong, and its verdicts.
import { card, effects, headline, Verdicts } from "./cards.js";
import { distinct, graph, isPair, keyOf, relationName } from "./facts.js";
import { button, count, describe, el, entityLink, failure, filterBox, fold, noteTexts, number, paged, pagedHere, put, section, short, soft } from "./parts.js";
import { trees } from "./tree.js";

const FIRST_FACTS = 8; // of each relation
const OPEN_FACTS = 40; // the relations that come after this many facts begin folded
const FILTERED = 12; // facts, with which the filter is shown
const FIRST_ATTRIBUTES = 3;
const FIRST_CARDS = 3;
const FETCHED = 10; // cards in one request
const LIKELY = 0.2; // a lead under this chance is weak
const DOUBTFUL = 0.05;

export function entityView(screen, values) {
  return screen.loaded("entity", { entity: values.get("id") }, async (about) => {
    const { entity } = about;
    const name = about.name ?? short(entity);
    const verdicts = new Verdicts(screen, { entity });
    await verdicts.ready;
    screen.setTitle(name);
    const view = { screen, entity, name, verdicts };
    const facts = section("Stated facts", "stated", stated(view, about.facts));
    const findings = el("div", {}, section("Ask", "ask", ask(view)), suggestions(view), given(view));
    return [
      el("h1", {}, name),
      el("p", { class: "lede" }, describe(about), button("Go to leads and doubts", () => findings.querySelector("select").focus(), { class: "quiet narrow-only" })),
      attributes(about),
      el("div", { class: "columns" }, el("div", {}, trees(screen, entity), facts), findings),
    ];
  });
}

// An attribute's values, which stay apart if there are several.
export const valueList = (texts) => (texts.length > 1 ? pagedHere(el("ul", { class: "chips" }), texts, 6, (text) => el("li", {}, text)) : texts[0]);

export function attributes(about, title) {
  const lines = Object.entries(about.attributes)
    .filter(([, texts]) => texts.some((text) => text !== about.name && text !== about.kind))
    .map(([name, texts]) => [el("dt", { title: name }, short(name)), el("dd", {}, valueList(texts))]);
  const sheet = (some) => el("dl", { class: "sheet" }, some);
  const rest = lines.slice(FIRST_ATTRIBUTES);
  return lines.length > 0 && el("section", { class: "attributes" }, title && el("h3", {}, title),
    sheet(lines.slice(0, FIRST_ATTRIBUTES)), rest.length > 0 && fold(count(rest.length, "more attribute"), sheet(rest)));
}

// The words for the facts that have the entity at this `end` of a relation.
export function groupTitle(name, { relation, end }) {
  const words = el("b", { title: relation }, relationName(relation));
  return end === "head" ? [words, " …"] : ["… ", words, ` ${name}`];
}

// The facts of one of the route's `groups`, in a list that can grow to all of them.
export function groupList(screen, { entity, q }, { relation, end, facts, count: total }, item) {
  const more = async (start, top) => (await screen.call("facts", { entity, relation, end, q, start, top })).result;
  return paged(el("ul", { class: "facts" }), { rows: facts, total, item: (row) => item(row, end === "head" ? "tail" : "head"), more });
}

function stated({ screen, entity, name, verdicts }, total) {
  if (!total) return soft("The data has no fact about it.");
  function fact(row, other) {
    const link = entityLink(row[other], row[`${other}_name`]);
    const judging = el("div", { class: "judging", hidden: "hidden" });
    const toggle = button("Judge", () => {
      if (!judging.hasChildNodes()) put(judging, headline(row, "p"), effects(row, true, false), verdicts.controls(row));
      judging.hidden = !judging.hidden;
      toggle.ariaExpanded = !judging.hidden;
    }, { class: "small quiet judge", "aria-expanded": "false", "aria-label": `Judge ${link.textContent}` });
    return el("li", {}, el("span", {}, link, " ", verdicts.mark(row)), toggle, judging);
  }
  const box = el("div");
  const show = (q) => screen.fill(box, "groups", { entity, q, top: FIRST_FACTS }, (groups) => {
    let shown = 0;
    return !groups.length ? soft("No fact has these words.") : groups.map((group) => {
      const summary = el("summary", {}, el("span", {}, groupTitle(name, group)), el("span", { class: "badge" }, number(group.count)));
      const open = (shown < OPEN_FACTS || q) && "open";
      shown += group.facts.length;
      return el("details", { class: "group", open }, summary, groupList(screen, { entity, q }, group, fact));
    });
  });
  show("");
  return [total > FILTERED && filterBox("Filter by name or relation", show), box];
}

// Cards for the first `rows` of a route, with a button that shows more, and asks for more when it has none left.
function cards({ screen, verdicts }, route, values, { rows, isAll, shownElsewhere = [] }) {
  const list = el("div", { class: "cards" });
  const footer = el("div", { class: "more" });
  let top = FETCHED;
  const shown = new Set(shownElsewhere.map(keyOf));
  const unshown = () => distinct(rows).filter((row) => !shown.has(keyOf(row)));
  function add(most) {
    const added = unshown().slice(0, most).map((row) => (shown.add(keyOf(row)), card(row, verdicts, route === "predict")));
    list.append(...added);
    put(footer, (!isAll || unshown().length > 0) && button("Show more", more, { class: "quiet" }));
    return added;
  }
  async function more() {
    try {
      if (!unshown().length) {
        put(footer, screen.progress(route));
        top = Math.min(top + FETCHED, 1000);
        rows = (await screen.call(route, { ...values, top })).result.filter((row) => row.score !== null);
        isAll = rows.length < top || top === 1000;
      }
      add(FETCHED)[0]?.querySelector("a").focus({ preventScroll: true });
    } catch (error) {
      put(footer, failure(error, more));
    }
  }
  add(FIRST_CARDS);
  return [list, footer];
}

// Likely leads, then doubts, then weak leads. They arrive in that order, so that no card moves while it is read.
function suggestions(view) {
  const { screen, entity } = view;
  const values = { entity, explain: true };
  const [leads, doubts, weak] = [el("div"), el("div", {}, el("p", { class: "working" }, "Waiting its turn.")), el("div")];
  // The strong rows are shown, and the others come folded. Only the last list asks for more.
  function split(route, rows, isStrong, title) {
    const [strong, rest] = [rows.filter(isStrong), rows.filter((row) => !isStrong(row))];
    const isAll = rows.length < FETCHED;
    return [
      strong.length > 0 && cards(view, route, values, { rows: strong, isAll: isAll || rest.length > 0 }),
      rest.length > 0 && fold(title, cards(view, route, values, { rows: rest, isAll, shownElsewhere: strong })),
    ];
  }
  screen.fill(leads, "discover", { ...values, top: FETCHED }, (rows, { notes }) => {
    const [strong, folded] = split("discover", rows, (row) => row.probability >= LIKELY, "Weak leads");
    put(weak, folded && el("section", { id: "weak" }, folded), rows.length > 0 && fold("What the chances rest on", noteTexts(notes, "probabilities")));
    return strong || soft("No missing fact is likely.");
  }).then(() => {
    put(doubts);
    screen.fill(doubts, "audit", { ...values, top: FETCHED }, (rows) => {
      const [strong, folded] = split("audit", rows, (row) => row.doubt >= DOUBTFUL, "Its least certain facts");
      return [strong || soft("None of its unreviewed facts looks wrong."), folded];
    });
  });
  return [section("Likely missing", "missing", leads), section("Doubtful", "doubtful", doubts), weak];
}

function ask(view) {
  const { screen, entity, name } = view;
  const option = ({ relation, end }) =>
    new Option(end === "head" ? `${name} ${relationName(relation)} …?` : `… ${relationName(relation)} ${name}?`, JSON.stringify([relation, end]));
  const questions = [...graph.relations.keys()].flatMap((relation) => ["head", "tail"].map((end) => ({ relation, end })));
  const all = el("optgroup", { label: "Every relation" }, questions.map(option));
  const select = el("select", { "aria-label": "Question", required: "required" }, new Option("Choose a question", ""), all);
  screen.call("groups", { entity, top: 1 }).then(({ result }) => all.before(el("optgroup", { label: "Relations that it has" }, result.map(option))), () => {});

  const answers = el("div");
  function onsubmit(event) {
    event.preventDefault();
    const [relation, end] = JSON.parse(select.value);
    const values = { [end]: entity, relation, explain: true };
    put(answers);
    screen.fill(answers, "predict", { ...values, top: FETCHED }, (found, { notes }) => {
      const rows = found.filter((row) => row.score !== null);
      return [noteTexts(notes), rows.length ? cards(view, "predict", values, { rows, isAll: rows.length < FETCHED }) : soft("It has no new answer.")];
    });
  }
  return [el("form", { class: "bar", onsubmit }, select, el("button", { class: "primary" }, "Ask")), answers];
}

// The verdicts on its facts. A row stays once it is listed, so that a withdrawal moves no other.
function given({ verdicts }) {
  const list = el("div", { class: "cards" });
  const listed = new Set();
  const box = section("Verdicts", "given", list);
  return verdicts.follow(box, () => {
    for (const row of verdicts.rows.filter((verdict) => !listed.has(keyOf(verdict)))) {
      listed.add(keyOf(row));
      list.append(el("article", {}, headline(row), !isPair(row) && effects(row, row.list === "audit", false), verdicts.controls(row)));
    }
    box.hidden = !listed.size;
  });
}
