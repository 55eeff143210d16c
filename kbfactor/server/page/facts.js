// Rows, which are facts or pairs of entities: their keys, their mirrors, and how they read.
import { el, entityLink, short } from "./parts.js";

// The replies of the routes of these names, with the relations by label. The page fills them before it shows a screen.
export const graph = { health: null, overview: null, relations: new Map() };

export const isPair = (row) => "first" in row;
export const nameOf = (row, column) => row[`${column}_name`] ?? short(row[column]);
export const relationName = (label) => graph.relations.get(label)?.short ?? short(label);
export const labelsOf = (row) => (isPair(row) ? { first: row.first, second: row.second } : { head: row.head, relation: row.relation, tail: row.tail });

// The facts that are true exactly when this one is.
export function mirrorsOf(row) {
  return (graph.relations.get(row.relation)?.mirrors ?? [])
    .filter((relation) => relation !== row.relation || row.head !== row.tail)
    .map((relation) => ({ head: row.tail, head_name: row.tail_name, relation, tail: row.head, tail_name: row.head_name }));
}

// A fact and its mirrors share one verdict, and so one key.
export function keyOf(row) {
  if (isPair(row)) return JSON.stringify([row.first, row.second].sort());
  return [row, ...mirrorsOf(row)].map((fact) => JSON.stringify(labelsOf(fact))).sort()[0];
}

// The rows without those that mirror an earlier one.
export const distinct = (rows) => [...Map.groupBy(rows, keyOf).values()].map(([first]) => first);

// The fact that should likely stand in place of a doubted one, or null.
export function replacementOf(row) {
  const end = ["head", "tail"].find((column) => row[`new_${column}`]);
  return end ? { ...row, [end]: row[`new_${end}`], [`${end}_name`]: row[`new_${end}_name`] } : null;
}

export function statement(row) {
  const end = (column) => entityLink(row[column], row[`${column}_name`]);
  const [first, last] = isPair(row) ? ["first", "second"] : ["head", "tail"];
  const words = isPair(row) ? "is the same as" : relationName(row.relation);
  return el("span", { class: "statement" }, end(first), " ", el("span", { class: "relation", title: row.relation }, words), " ", end(last));
}

const SIGNS = { add: "+", remove: "−", merge: "→" };

// One line of a diff. In a merge, `first` goes and `second` stays.
export function change(kind, row, remark) {
  const end = (column) => [entityLink(row[column], row[`${column}_name`]), row[`${column}_name`] && el("span", { class: "soft" }, ` ${row[column]}`)];
  const content = kind === "merge" ? el("span", {}, end("first"), " goes, and its facts move to ", end("second")) : el("span", {}, statement(row), remark && el("span", { class: "soft" }, ` ${remark}`));
  return el("li", { class: kind }, el("b", { role: "img", "aria-label": kind }, SIGNS[kind]), content);
}

// The lines for a fact and its mirrors. An undirected edge is one fact.
export function changes(kind, row) {
  const mirrors = graph.relations.get(row.relation)?.undirected ? [] : mirrorsOf(row);
  const remark = kind === "add" ? "(its mirror, unless it is stated already)" : "(its mirror, if it is stated)";
  return [change(kind, row), ...mirrors.map((fact) => change(kind, fact, remark))];
}

// A verdict in words, as they follow a name.
export function said(row, { verdict, keep }) {
  if (verdict === "unsure") return "withdrew the verdict";
  if (!isPair(row)) return { yes: "said true", no: "said wrong", replace: "said replace" }[verdict];
  return verdict === "no" ? "said different" : `said same${keep ? `, keep ${short(keep)}` : ""}`;
}
