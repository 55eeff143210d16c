// The records of a review: every verdict, and the changes that are pending, with their downloads.
import { effects, headline, verdictBadge, Verdicts } from "./cards.js";
import { change, isPair } from "./facts.js";
import { badge, button, count, el, failure, filterBox, noteTexts, pagedHere, put, section, soft } from "./parts.js";

const FIRST = 50;
const LISTS = { discover: "lead", audit: "stated fact", duplicates: "pair" };
const FORMATS = { csv: "CSV", xlsx: "Excel", parquet: "Parquet", ttl: "Turtle", nt: "N-Triples", "neo4j.csv": "CSV for Neo4j", ru: "SPARQL Update", cypher: "Cypher" };
const SCRIPTS = ["ru", "cypher"]; // one file holds all the changes

// The list keeps its order while verdicts are changed in it, so that no row moves under the pointer.
export function verdictsView(screen) {
  screen.setTitle("Verdicts");
  const verdicts = new Verdicts(screen, {});
  const values = { search: "", history: false };
  const box = el("div");
  function line(row) {
    const time = row.time && new Date(row.time).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
    const about = soft([LISTS[row.list], time, (values.history || row.state === "set aside") && row.state].filter(Boolean).join(" · "));
    const past = row.verdict === "undo" ? badge(`${row.by} undid a verdict`) : verdictBadge(row, row);
    return el("article", { class: "verdict" }, el("div", {}, headline(row, "p"), about, !isPair(row) && !values.history && effects(row, row.list === "audit", false)),
      values.history ? past : verdicts.controls(row));
  }
  const show = (changed) => screen.fill(box, "verdicts", Object.assign(values, changed), async (rows) => {
    await verdicts.ready.catch(() => {});
    const none = values.search ? "No verdict has these words." : ["No verdict yet. ", el("a", { href: "#/review" }, "Start a review"), "."];
    const noun = values.history ? ["entry", "entries"] : ["verdict"];
    return rows.length ? [soft(`${count(rows.length, ...noun)}, the latest first.`), pagedHere(el("div", { class: "cards" }), rows.reverse(), FIRST, line)] : soft(none);
  });
  show();
  const history = el("input", { type: "checkbox", onchange: ({ target }) => show({ history: target.checked }) });
  return [
    el("h1", {}, "Verdicts"),
    el("div", { class: "bar" }, filterBox("Search by entity, relation or reviewer", (search) => show({ search })), el("label", {}, history, " Show the history")),
    box,
  ];
}

export function changesView(screen) {
  screen.setTitle("Changes");
  const box = el("div", { id: "diff" });
  function diff(rows, { notes }) {
    if (!rows.length) return [soft("No change is pending. A true lead, a wrong fact or a merge makes one."), noteTexts(notes)];
    const kinds = Map.groupBy(rows, (row) => row.change);
    const part = (kind, title) => kinds.has(kind) &&
      section(title(kinds.get(kind).length), null, pagedHere(el("ul", { class: "diff" }), kinds.get(kind), FIRST, (row) => change(kind, row)));
    return [noteTexts(notes), part("add", (n) => `${count(n, "fact")} to add`), part("remove", (n) => `${count(n, "fact")} to remove`), part("merge", (n) => `${count(n, "entity", "entities")} to merge`)];
  }
  let shown = null;
  function refreshed(rows, reply) {
    const isSame = shown === JSON.stringify(rows) && box.querySelector("section");
    shown = JSON.stringify(rows);
    return isSame ? undefined : diff(rows, reply);
  }
  screen.watch((event) => ["entered", "stored"].includes(event) && screen.fill(box, "changes", {}, refreshed));
  return [
    el("h1", {}, "Changes"),
    el("p", { class: "lede" }, "What the verdicts ask for, and your data does not show yet. Your own file is never changed."),
    el("div", { class: "columns wide-first" }, box, section("Download", "download", downloads(screen))),
  ];
}

function downloads(screen) {
  const outcome = el("div", { role: "status" });
  async function download(route, values) {
    put(outcome, screen.progress("download"));
    try {
      const { result, notes, name } = await screen.call(route, values);
      const link = el("a", { href: URL.createObjectURL(result), download: name });
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
      put(outcome, el("p", {}, `Downloaded ${name}.`), noteTexts(notes));
    } catch (error) {
      put(outcome, failure(error, () => download(route, values)));
    }
  }
  const parts = el("div", { class: "actions" });
  const formats = el("select", { id: "format", "aria-label": "Format", onchange: showParts }, Object.entries(FORMATS).map(([ending, title]) => new Option(title, ending)));
  function showParts() {
    const part = (title, values) => button(title, () => download("export", { format: formats.value, ...values }));
    put(parts, SCRIPTS.includes(formats.value) ? part("All changes") : [part("Additions"), part("Removals", { removals: true }), part("Merges", { merges: true })]);
  }
  showParts();
  return [
    el("p", {}, button("The corrected file", () => download("apply"), { class: "primary" })),
    soft("It is a copy of the served file, in its own format, with these changes made."),
    el("h3", {}, "Or only the changes"), el("p", {}, formats), parts, outcome,
  ];
}
