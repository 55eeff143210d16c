// Explore: finding an entity, and its stated, missing and doubtful facts.
import { loaded } from "./api.js";
import { card, count, el, entityLink, probabilityNotes, relationOf, soft, statement } from "./parts.js";

const FACTS = 1000, FACTS_UNFOLDED = 12, LEADS = 8, DOUBTS = 5, LEAST_DOUBT = 0.02;

export function searchView(text) {
  const found = (rows) => rows.length
    ? el("ul", { class: "results" }, rows.map((row) => el("li", {}, entityLink(row.entity, row.name), " ", describe(row))))
    : soft("No entity has such a name. Try a shorter part of it, or its id.");
  const about = (health) => [
    el("h1", {}, health.data),
    el("p", {}, `${count(health.facts, "fact")} about ${count(health.entities, "entity", "entities")}, in ${count(health.relations, "relation")}. `,
      "Type a name above to see what is stated, missing and doubtful about it, or ", el("a", { href: "#/review" }, "review new facts"), "."),
    el("h2", {}, "The entities with the most facts"),
  ];
  return [text ? el("h1", {}, `Entities like “${text}”`) : loaded("health", {}, about), loaded("search", { q: text, top: 20 }, found)];
}

function describe(row) {
  const id = row.name && row.name !== row.entity && row.entity;
  return el("span", { class: "soft" }, [row.kind, id, count(row.facts, "fact")].filter(Boolean).join(" · "));
}

export function entityView(text) {
  return loaded("entity", { entity: text }, (about) => {
    const { entity } = about, section = (title, id, content) => el("section", { id }, el("h2", {}, title), content);
    document.title = `${about.name ?? entity} · kbfactor`;
    return [
      el("h1", {}, about.name ?? entity),
      el("p", {}, describe(about)),
      el("div", { class: "columns" },
        section("Stated facts", "stated", loaded("facts", { entity, top: FACTS }, (rows) => stated(about, rows))),
        el("div", {},
          section("Likely missing", "missing", loaded("discover", { entity, top: LEADS, explain: true }, missing)),
          section("Doubtful", "doubtful", loaded("audit", { entity, top: DOUBTS, explain: true }, doubtful)))),
    ];
  });
}

function stated({ entity, facts }, rows) {
  const groups = Map.groupBy(rows, (row) => `${row.head === entity} ${row.relation}`).values();
  const lists = [...groups].map((group) => {
    const other = group[0].head === entity ? "tail" : "head";
    const links = group.map((row, index) => [index > 0 && ", ", entityLink(row[other], row[`${other}_name`])]);
    const rest = links.length > FACTS_UNFOLDED && el("details", {},
      el("summary", {}, `${count(links.length - FACTS_UNFOLDED, "more", "more")}`), links.slice(FACTS_UNFOLDED).flat().slice(1));
    const title = other === "tail" ? `${relationOf(group[0])} →` : `← ${relationOf(group[0])}`;
    return [el("dt", {}, title), el("dd", {}, links.slice(0, FACTS_UNFOLDED), rest)];
  });
  if (!rows.length) return soft("The data has no fact about it. Only its node data is known.");
  return [el("dl", {}, lists), rows.length === FACTS && soft(`These are ${count(FACTS, "fact")} of ${facts.toLocaleString("en")}.`)];
}

function missing(rows, notes) {
  if (!rows.length) return soft("No likely new fact was found. Try one of its neighbours.");
  return [rows.map((row) => card(row)), probabilityNotes(notes)];
}

function doubtful(rows) {
  const shown = rows.filter((row) => row.doubt >= LEAST_DOUBT);
  if (shown.length) return shown.map((row) => card(row));
  return soft("None of its unreviewed facts looks wrong.", rows.length > 0 && [" The least certain is ", statement(rows[0]), "."]);
}
