// Calls to the service, and what the page shows while one runs or after one fails.
import { el, entityLink } from "./parts.js";

export function query(values) {
  return new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();
}

// Gives the reply's document and its notes, each with a `kind` and a `text`. With a `body`, it is a POST.
export async function call(route, values = {}, body = undefined) {
  const posting = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const reply = await fetch(`api/${route}?${query(values)}`, posting).catch(() => {
    throw new Error("The server does not answer. Start kbfactor serve again, and then try again.");
  });
  const result = await reply.json().catch(() => ({}));
  if (!reply.ok) {
    const error = new Error(result.detail ?? `The server failed with status ${reply.status}. Its terminal says why.`);
    throw Object.assign(error, { nearest: result.nearest });
  }
  const listed = (header) => JSON.parse(reply.headers.get(header) ?? "[]");
  const kinds = listed("kbfactor-note-kinds");
  return { result, notes: listed("kbfactor-notes").map((text, index) => ({ kind: kinds[index], text })) };
}

// A bar with the stage of the route's search. It asks for that stage for as long as it is shown.
export function progress(route) {
  const stage = el("span", {}, "Working."), started = Date.now();
  const shown = el("p", { class: "working", role: "status" }, el("progress"), stage);
  const timer = setInterval(async () => {
    if (!shown.isConnected) return clearInterval(timer);
    const health = await call("health").catch(() => null);
    const seconds = Math.round((Date.now() - started) / 1000);
    stage.textContent = `${health?.result.working[route] ?? "Working."} ${seconds} s so far.`;
  }, 1000);
  return shown;
}

export function failure(error, retry) {
  const nearest = (error.nearest ?? []).map((name) => el("li", {}, entityLink(name)));
  const remedy = nearest.length ? el("ul", {}, nearest) : el("button", { onclick: retry }, "Try again");
  return el("div", { class: "error", role: "alert" }, el("p", {}, error.message), remedy);
}

// An element that fills itself with `show(result, notes)`, once the call is answered.
export function loaded(route, values, show) {
  const box = el("div");
  async function load() {
    box.replaceChildren(progress(route));
    try {
      const { result, notes } = await call(route, values);
      box.replaceChildren(el("div", {}, show(result, notes)));
    } catch (error) {
      box.replaceChildren(failure(error, load));
    }
  }
  load();
  return box;
}
