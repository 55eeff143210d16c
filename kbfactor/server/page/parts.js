// The small pieces of every screen. Text is only ever appended, and never parsed as HTML.

const nodes = (children) => children.flat(Infinity).filter(Boolean);

export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value) element.setAttribute(name, value);
  }
  element.append(...nodes(children));
  return element;
}

export const put = (element, ...children) => element.replaceChildren(...nodes(children));
export const soft = (...children) => el("p", { class: "soft" }, children);
export const badge = (text, tone = "") => el("span", { class: `badge ${tone}` }, text);
export const section = (title, id, ...children) => el("section", { id }, el("h2", {}, title), children);
export const fold = (title, ...children) => el("details", {}, el("summary", {}, title), children);

// The second click of a double click does nothing, since something else may by then lie under the pointer.
export function button(title, action, attributes = {}) {
  return el("button", { type: "button", ...attributes, onclick: (event) => event.detail < 2 && action(event) }, title);
}

// A box for words, which calls `apply` once the typing pauses.
export function filterBox(title, apply, value = "") {
  let timer;
  const oninput = ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(() => apply(target.value), 150);
  };
  return el("input", { type: "search", maxlength: 200, "aria-label": title, placeholder: title, value, oninput });
}

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;
export const percent = (share) => (share < 0.005 ? "<1%" : share > 0.995 ? ">99%" : `${Math.round(100 * share)}%`);

// A reply's notes, or those of one kind. A sentence that begins with a command's option is of no use here.
export function noteTexts(notes, kind) {
  return notes.filter((note) => !kind || note.kind === kind).map((note) => soft(note.text.replace(/(?<=\.) --[^.]*\./g, "")));
}

// The last part of an IRI, or else the whole label.
export function short(label) {
  return label.match(/^<?[a-z][\w+.-]*:\/\/\S*?([^/#\s<>]+)[/#]?>?$/i)?.[1] ?? label;
}

export function entityLink(label, name) {
  const text = name ?? short(label);
  return el("a", { href: `#/entity?${new URLSearchParams({ id: label })}`, title: text !== label && label }, text);
}

// A line with an entity's kind, its id if its name hides that, and its number of facts.
export function describe(about) {
  const id = (about.name ?? short(about.entity)) !== about.entity && about.entity;
  return el("span", { class: "soft" }, [about.kind, id, count(about.facts, "fact")].filter(Boolean).join(" · "));
}

export function failure(error, retry) {
  const nearest = (error.nearest ?? []).map((name) => el("li", {}, entityLink(name)));
  const remedy = nearest.length ? el("ul", { class: "chips" }, nearest) : button("Try again", retry);
  return el("div", { class: "error", role: "alert" }, el("p", {}, error.message), remedy);
}

// Shows the first `rows` of a `total` in `list`, with a button for more. `more(start, top)` gives the next rows.
export function paged(list, { rows, total, item, more }) {
  const footer = el("div", { class: "more" });
  let shown = 0;
  function add(added) {
    const items = added.map(item);
    list.append(...items);
    shown += added.length;
    const top = Math.min(Math.max(50, shown), 1000, total - shown);
    const title = top < total - shown ? `Show ${number(top)} more of the other ${number(total - shown)}` : `Show ${number(top)} more`;
    put(footer, top > 0 && added.length > 0 && button(title, () => load(top), { class: "quiet" }));
    return items;
  }
  async function load(top) {
    put(footer, soft("Loading."));
    try {
      add(await more(shown, top))[0]?.querySelector("a, button")?.focus({ preventScroll: true });
    } catch (error) {
      put(footer, failure(error, () => load(top)));
    }
  }
  add(rows);
  return [list, footer];
}

// The same for rows that are all here.
export function pagedHere(list, rows, first, item) {
  return paged(list, { rows: rows.slice(0, first), total: rows.length, item, more: (start, top) => rows.slice(start, start + top) });
}
