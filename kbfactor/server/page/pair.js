// Two entities that may be one, side by side, with the choice of which to keep.
import { groupList, groupTitle, valueList } from "./entity.js";
import { change, nameOf } from "./facts.js";
import { el, entityLink, failure, number, put, short } from "./parts.js";

const SIDES = ["first", "second"];
const FIRST_FACTS = 5; // of each relation

// `choose` is told the label of the entity to keep, now and after each change.
export function comparison(screen, row, choose) {
  const effect = el("ul", { class: "diff" });
  function keep(side) {
    const other = SIDES.find((column) => column !== side);
    put(effect, change("merge", { first: row[other], first_name: row[`${other}_name`], second: row[side], second_name: row[`${side}_name`] }));
    choose(row[side]);
  }
  const kept = row.keep === row.second ? "second" : "first";
  const heading = (side, index) => el("th", { scope: "col" }, el("label", {},
    el("input", { type: "radio", name: "keep", "data-key": `${index + 1}`, checked: side === kept && "checked", onchange: () => keep(side) }),
    ` Keep ${nameOf(row, side)} `, el("kbd", {}, `${index + 1}`)));
  keep(kept);

  const body = el("tbody");
  const read = async (side) => {
    const entity = row[side];
    const [about, groups] = await Promise.all([screen.call("entity", { entity }), screen.call("groups", { entity, top: FIRST_FACTS })]);
    return { ...about.result, groups: groups.result };
  };
  const load = () => Promise.all(SIDES.map(read)).then(
    (both) => put(body, lines(screen, both)),
    (error) => put(body, el("tr", {}, el("td", { colspan: 3 }, failure(error, load)))));
  load();
  return [
    el("dl", { class: "effects" }, el("dt", {}, "If the same"), el("dd", {}, effect)),
    el("table", { class: "pair" }, el("thead", {}, el("tr", {}, el("td"), SIDES.map(heading))), body),
  ];
}

// A line for each attribute and relation that either has. A line on which they agree is marked.
function lines(screen, both) {
  function line(title, content) {
    const cells = both.map((about) => el("td", {}, content(about) || el("span", { class: "soft" }, "none")));
    return el("tr", { class: cells[0].textContent === cells[1].textContent && "same" }, el("th", { scope: "row" }, title), cells);
  }
  const groupKey = (group) => JSON.stringify([group.relation, group.end]);
  const groups = new Map(both.flatMap((about) => about.groups.map((group) => [groupKey(group), group])));
  const attributes = new Set(both.flatMap((about) => Object.keys(about.attributes).filter((name) => about.attributes[name][0] !== about.kind)));
  const fact = (found, other) => el("li", {}, entityLink(found[other], found[`${other}_name`]));
  return [
    line("id", (about) => el("code", {}, about.entity)),
    both.some((about) => about.kind) && line("kind", (about) => about.kind),
    line("facts", (about) => number(about.facts)),
    [...groups].map(([key, either]) => line(groupTitle("it", either), (about) => {
      const group = about.groups.find((other) => groupKey(other) === key);
      return group && groupList(screen, about, group, fact);
    })),
    [...attributes].map((name) => line(short(name), (about) => Object.hasOwn(about.attributes, name) && valueList(about.attributes[name]))),
  ];
}
