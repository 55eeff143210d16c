// The home screen: what was read, what waits for a review, how complete each relation looks, and the schema.
import { query } from "./api.js";
import { graph, relationName } from "./facts.js";
import { badge, count, el, number, pagedHere, percent, put, section, short, soft } from "./parts.js";
import { result } from "./search.js";

const COUNTED = 100; // rows of each list
const FIRST = 10;
const LISTS = {
  discover: { title: "Leads", about: "facts that the graph may lack", column: "probability", likely: "true" },
  audit: { title: "Doubts", about: "stated facts that may be wrong", column: "doubt", likely: "wrong" },
  duplicates: { title: "Duplicates", about: "pairs that may be one entity", column: "probability", likely: "the same" },
};

export function homeView(screen) {
  const { data, facts, entities, relations } = graph.health;
  screen.setTitle(data);
  const hubs = (rows) => [el("ul", { class: "rows results" }, rows.map(result)), el("p", {}, el("a", { href: "#/search" }, "All entities"))];
  return [
    el("h1", {}, data),
    el("p", { class: "lede" }, `${count(facts, "fact")} about ${count(entities, "entity", "entities")}, in ${count(relations, "relation")}.`),
    waiting(screen),
    el("div", { class: "columns even" },
      el("div", {}, section("Relations", "relations", relationTable(screen)), section("What was read", "read", read(graph.overview))),
      el("div", {}, section("Schema", "schema", screen.loaded("schema", {}, schema)), section("Most facts", "hubs", screen.loaded("search", { top: 6 }, hubs)))),
  ];
}

const tile = (tone, title, href, about, box) => el("section", { class: `tile ${tone}` }, el("h2", {}, el("a", { href }, title)), soft(about), box);

// The searches run one after another, since each may take all the processors.
function waiting(screen) {
  let turn = Promise.resolve();
  const tiles = Object.entries(LISTS).map(([route, { title, about, column, likely }]) => {
    const box = el("div", {}, el("p", { class: "working" }, "Waiting its turn."));
    const show = (rows) => {
      const found = rows.filter((row) => row[column] >= 0.5).length;
      const best = !found && rows[0]?.[column] >= 0.005 && ` The first has a ${percent(rows[0][column])} chance of being ${likely}.`;
      return [el("b", { class: "figure" }, found < COUNTED ? number(found) : `${COUNTED}+`), soft(`more likely ${likely} than not.`, best)];
    };
    turn = turn.then(() => (box.replaceChildren(), screen.fill(box, route, { top: COUNTED }, show)));
    return tile(route, title, `#/review?queue=${route}`, about, box);
  });
  const terms = graph.overview.new_terms;
  return el("div", { class: "tiles", id: "waiting" }, tiles,
    tile("terms", "New terms", terms ? "#/review?queue=terms" : "#/search?new", "entities that wait for facts",
      el("div", {}, el("b", { class: "figure" }, number(terms)), soft("described, but in no fact yet."))));
}

// The counts are here at once, and the estimates follow.
function relationTable(screen) {
  const rows = [...graph.relations.values()].sort((first, second) => second.facts - first.facts);
  const cells = new Map(rows.map(({ relation }) => [relation, el("td", { class: "number" })]));
  const line = ({ relation, facts }) => el("tr", {},
    el("td", {}, el("a", { href: `#/review?${query({ relation })}`, title: relation }, relationName(relation))),
    el("td", { class: "number" }, number(facts)), cells.get(relation));
  const [body, more] = pagedHere(el("tbody"), rows, FIRST, line);
  const remark = screen.loaded("completeness", {}, (estimates) => {
    for (const { relation, missing_share: missing } of estimates) {
      const bar = el("span", { class: "meter" }, el("span"));
      bar.firstChild.style.width = `${100 * (1 - missing)}%`;
      put(cells.get(relation), bar, el("span", { class: "share" }, percent(1 - missing)));
    }
    return soft("Complete is the share of a relation's true facts that the graph seems to state, as estimated from its own patterns.",
      estimates[0]?.rough && " Few sure answers back these estimates, so they are rough.");
  });
  const heading = el("tr", {}, el("th", {}, "Relation"), el("th", { class: "number" }, "Facts"), el("th", { class: "number" }, "Complete"));
  return [el("table", {}, el("thead", {}, heading), body), more, remark];
}

function schema(rules) {
  if (!rules.length) return soft("The data declares no rule, and its facts show none.");
  const line = ({ sentence, source, exceptions, relation }) => el("li", {}, el("span", {}, sentence), " ",
    source === "declared" && badge("declared"),
    exceptions > 0 && el("a", { class: "badge no", href: `#/review?${query({ queue: "audit", relation })}` }, count(exceptions, "exception")));
  const isOfKinds = (rule) => rule.kind.endsWith("kind");
  const ordered = rules.toSorted((first, second) => isOfKinds(first) - isOfKinds(second) || second.support - first.support);
  return [soft("What holds in this graph. A rule is learned from the facts unless it is marked as declared."), pagedHere(el("ul", { class: "rows" }), ordered, 8, line)];
}

function read({ files, triples, repeated_rows: repeated, set_aside: setAside, named_entities: named, kinds, attributes }) {
  const { model, verdicts_file: verdictsFile } = graph.health;
  const chips = (texts) => texts.length > 0 && pagedHere(el("ul", { class: "chips" }), texts, 12, (text) => el("li", {}, text));
  const unused = Object.entries({ ...(repeated && { repeated }), ...setAside }).map(([cause, rows]) => `${number(rows)} ${cause.replaceAll("_", " ")}`);
  const lines = {
    "Files": chips(files),
    "Splits": triples.valid + triples.test > 0 && chips(Object.entries(triples).map(([split, facts]) => `${number(facts)} ${split}`)),
    "Rows that gave no new fact": chips(unused),
    "Names": named > 0 && `for ${count(named, "entity", "entities")}`,
    "Kinds": chips(kinds.map(([kind, entities]) => `${number(entities)} ${short(kind)}`)),
    "Attributes": chips(attributes.map(short)),
    "Model": model,
    "Verdicts are kept in": el("code", {}, verdictsFile),
  };
  return el("dl", { class: "sheet" }, Object.entries(lines).map(([title, content]) => content && [el("dt", {}, title), el("dd", {}, content)]));
}
