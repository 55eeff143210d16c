// The address after # says what is shown, so links, bookmarks and the back button all work.
import { query } from "./api.js";
import { entityView, searchView } from "./explore.js";
import { el } from "./parts.js";
import { reviewView } from "./review.js";

const main = document.querySelector("main"), search = document.querySelector("#search");

function show() {
  const [, view, rest] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/), values = new URLSearchParams(rest);
  const isTyping = document.activeElement === search && view === "search";
  document.title = "kbfactor";
  const content = view === "review" ? reviewView(values.get("queue"), values.get("relation"))
    : view === "entity" ? entityView(values.get("id"))
    : searchView(values.get("q") ?? "");
  main.replaceChildren(el("div", {}, content));
  for (const link of document.querySelectorAll("[data-view]")) {
    link.ariaCurrent = (link.dataset.view === "review") === (view === "review") ? "page" : null;
  }
  if (!isTyping) {
    search.value = values.get("q") ?? "";
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

let typing;
function searchNow() {
  clearTimeout(typing);
  // One entry in the history stands for all the letters of a search.
  const step = location.hash.startsWith("#/search") ? "replaceState" : "pushState";
  history[step](null, "", `#/search?${query({ q: search.value })}`);
  show();
}

search.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(searchNow, 150);
};
search.form.onsubmit = (event) => {
  event.preventDefault();
  searchNow();
  const results = main.firstChild;
  new MutationObserver((_, observer) => {
    const best = results.querySelector(".results a");
    if (best && results.isConnected) {
      observer.disconnect();
      best.click();
    }
  }).observe(results, { childList: true, subtree: true });
};

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.target.matches("input, select")) return;
  if (event.key === "/") {
    event.preventDefault();
    search.select();
    search.focus();
  }
  [...main.querySelectorAll("[data-key]")].find((button) => button.dataset.key === event.key.toLowerCase())?.click();
};

window.onhashchange = show;
show();
