// The entities whose names hold some words.
import { count, describe, el, entityLink, paged, soft } from "./parts.js";

const FIRST = 20;

export const result = (row) => el("li", {}, entityLink(row.entity, row.name), " ", describe(row));

export function searchView(screen, values) {
  const q = values.get("q") ?? "";
  const asked = { q, new: values.has("new") };
  screen.setTitle("Search");
  const show = (rows, { total }) => {
    const exact = rows.filter((row) => row.match === "exact");
    // Enter opens an entity only if no other can be meant.
    const meant = exact.length === 1 ? exact[0] : total === 1 && rows[0].match === "partial" && rows[0];
    if (meant && screen.opensMatch) entityLink(meant.entity).click();
    screen.opensMatch = false;
    const more = async (start, top) => (await screen.call("search", { ...asked, start, top })).result;
    return [el("div", { role: "status" }, soft(summary(asked, rows, total))), paged(el("ul", { class: "rows results" }), { rows, total, item: result, more })];
  };
  return [el("h1", {}, q.trim() ? `Search for “${q}”` : asked.new ? "New terms" : "All entities"), screen.loaded("search", { ...asked, top: FIRST }, show)];
}

function summary({ q, new: isNew }, rows, total) {
  if (isNew) return `${count(total, "entity has", "entities have")} node data and no fact. Open one to ask where it belongs.`;
  if (!total) return "No name has these words, and none is near them. Try a shorter part of the name, or the id.";
  if (rows[0].match === "near") return "No name has these words. These are spelled most like them.";
  if (!q.trim()) return `${count(total, "entity", "entities")}. Those with the most facts come first.`;
  return `${rows[0].match === "exact" ? "" : "No name is exactly that. "}${count(total, "entity has", "entities have")} these words.`;
}
