// The pieces that both views are made of. Text is only ever appended, and never parsed as HTML.

export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const count = (number, noun, plural = `${noun}s`) => `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
export const percent = (share) => (share < 0.005 ? "<1%" : share > 0.995 ? ">99%" : `${Math.round(100 * share)}%`);
export const soft = (...children) => el("p", { class: "soft" }, children);
export const relationOf = (row) => row.relation_name ?? row.relation;

export function entityLink(label, name) {
  return el("a", { href: `#/entity?${new URLSearchParams({ id: label })}`, title: name && label }, name ?? label);
}

// A fact, or a pair of entities that may be one.
export function statement(row) {
  const end = (key) => entityLink(row[key], row[`${key}_name`]);
  const between = (text) => [" ", el("span", { class: "relation" }, text), " "];
  return row.first ? [end("first"), between("is the same as"), end("second")] : [end("head"), between(relationOf(row)), end("tail")];
}

// The facts of a path as linked boxes in a row, with an arrow for each fact.
function drawn(start, facts, named, style = "") {
  const steps = [];
  let here = start;
  facts.forEach((fact, index) => {
    const [from, to] = fact[0] === here ? [0, 2] : [2, 0], names = named[index];
    if (!index) steps.push(entityLink(fact[from], names[from]));
    const arrow = el("span", { class: `arrow ${from ? "back" : ""}` }, names[1]);
    steps.push(el("span", { class: "step" }, arrow, entityLink(fact[to], names[to])));
    here = fact[to];
  });
  return facts.length > 0 && el("div", { class: `path ${style}` }, steps);
}

function drawnFact(row, style, head = "head", tail = "tail") {
  const names = [row[`${head}_name`], relationOf(row), row[`${tail}_name`]];
  return drawn(row[head], [[row[head], row.relation, row[tail]]], [names], style);
}

// Each line of the row's reason, with a drawing wherever it has a path.
function reasons(row) {
  const lines = (row.reason ?? "").split("\n").filter(Boolean).map((line) => {
    const item = row.evidence?.find((evidence) => evidence.sentence === line);
    return el("li", {}, line, item && drawn(row.head, item.facts, item.named_facts ?? item.facts));
  });
  const ends = row.new_head ? ["new_head", "tail"] : row.new_tail && ["head", "new_tail"];
  const doubted = "doubt" in row && [drawnFact(row, "doubted"), ends && drawnFact(row, "proposed", ...ends)];
  return [el("ul", { class: "reasons" }, lines), doubted];
}

export function headline(row) {
  const title = "doubt" in row ? "doubt" : row.first ? "score" : "probability";
  const figure = title === "score" ? row.score.toFixed(2) : percent(row[title]); // a score is no probability
  return [el("b", { class: "figure", title }, figure), el("span", {}, statement(row))];
}

export function card(row, ...more) {
  const mirror = row.mirror && soft(`A verdict also holds for its mirror: ${row.mirror}.`);
  const keep = row.keep && soft(`If they are one, ${row[row.keep === row.first ? "first_name" : "second_name"] ?? row.keep} stays.`);
  return el("article", {}, el("h3", {}, headline(row)), more, mirror, keep, reasons(row));
}

// Those of a reply's notes that say what its probabilities rest on.
export function probabilityNotes(notes) {
  return notes.filter((note) => note.kind === "probabilities").map((note) => soft(note.text));
}
