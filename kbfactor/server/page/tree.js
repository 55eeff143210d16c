// An entity's position in each hierarchy, drawn as a tree whose branches open on request.
import { relationName } from "./facts.js";
import { button, count, el, entityLink, number, paged, put, section } from "./parts.js";

const FIRST = 8; // children
const ABOVE = 3; // ancestors that are shown at first

export function trees(screen, entity) {
  const box = el("div", {}, el("span")); // most graphs have no hierarchy, so it shows no progress
  screen.fill(box, "hierarchy", { entity, top: FIRST }, (found) => found.map((hierarchy) => tree(screen, hierarchy)));
  return box;
}

function tree(screen, { relation, line, below }) {
  const link = (node) => entityLink(node.entity, node.name);
  const others = ({ other_parents: parents }) =>
    parents.length > 0 && el("span", { class: "soft also" }, "also under ", parents.map((parent, index) => [index > 0 && " · ", link(parent)]));

  function children(parent, rows) {
    const more = async (start, top) => (await screen.call("hierarchy", { entity: parent.entity, relation, start, top })).result[0].below;
    return paged(el("ul"), { rows, total: parent.children, item: branch, more });
  }

  function branch(node) {
    const box = el("div", { hidden: "hidden" });
    const toggle = button(number(node.children), () => {
      box.hidden = !box.hidden;
      toggle.ariaExpanded = !box.hidden;
      if (!box.hasChildNodes()) screen.fill(box, "hierarchy", { entity: node.entity, relation, top: FIRST }, ([found]) => children(node, found.below));
    }, { class: "toggle", "aria-expanded": "false", "aria-label": `${number(node.children)} below ${link(node).textContent}` });
    return el("li", {}, link(node), " ", node.children > 0 && [toggle, box]);
  }

  const self = line.at(-1);
  const centre = el("li", {}, el("b", { "aria-current": "true" }, link(self).textContent), others(self), self.children > 0 && children(self, below));
  const nested = (ancestors) => el("ul", {}, ancestors.reduceRight((inner, node) => el("li", {}, link(node), others(node), el("ul", {}, inner)), centre));
  const ancestors = line.slice(0, -1);
  const hidden = ancestors.length - ABOVE;
  const drawing = el("div", { class: "tree" });
  const showAll = () => (put(drawing, nested(ancestors)), drawing.querySelector("a").focus());
  put(drawing, hidden > 0 && button(`Show ${count(hidden, "level")} above`, showAll, { class: "quiet" }), nested(ancestors.slice(-ABOVE)));
  return section(["Hierarchy of ", el("i", {}, relationName(relation))], null, drawing);
}
