// The address after # says what is shown, so links and bookmarks work. Back returns to the screen as it was left.
import { call, query } from "./api.js";
import { entityView } from "./entity.js";
import { graph } from "./facts.js";
import { homeView } from "./home.js";
import { journal, reviewer } from "./journal.js";
import { failure, put } from "./parts.js";
import { changesView, verdictsView } from "./records.js";
import { reviewView } from "./review.js";
import { Screen } from "./screen.js";
import { searchView } from "./search.js";
import { readTally, showStatus, watchOthers } from "./status.js";

const VIEWS = new Map(Object.entries({ search: searchView, entity: entityView, review: reviewView, verdicts: verdictsView, changes: changesView }));
const KEPT_SCREENS = 30;
const [main, search, name, theme] = ["main", "#search", "#name", "#theme"].map((selector) => document.querySelector(selector));

const screens = new Map(); // by the id in an entry of the history, the most recently shown last
let current = null;
let typing;

function show({ isTyping = false } = {}) {
  const [, view, rest] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const values = new URLSearchParams(rest);
  clearTimeout(typing);
  current?.leave();
  if (!history.state) history.replaceState(`${Date.now()} ${Math.random()}`, "");
  current = screens.get(history.state);
  if (current?.address !== location.hash) {
    current = Object.assign(new Screen(), { address: location.hash });
    put(current.element, (VIEWS.get(view) ?? homeView)(current, values));
  }
  screens.delete(history.state);
  screens.set(history.state, current);
  if (screens.size > KEPT_SCREENS) screens.delete(screens.keys().next().value);

  for (const link of document.querySelectorAll("[data-view]")) link.ariaCurrent = link.dataset.view === view ? "page" : null;
  if (!isTyping) search.value = values.get("q") ?? "";
  current.enter(main, !isTyping);
  journal.returned = null;
  refreshTally();
}

async function refreshTally() {
  await readTally();
  current.notify("counted");
}

function searchNow() {
  // One entry in the history stands for all the letters of a search.
  const step = location.hash.startsWith("#/search") ? "replaceState" : "pushState";
  history[step](null, "", `#/search?${query({ q: search.value })}`);
  show({ isTyping: true });
}

function onkeydown(event) {
  const isTyping = event.target.matches("select, input:not([type=radio], [type=checkbox]), dialog *");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const key = event.key.toLowerCase();
  if (key === "/") {
    event.preventDefault();
    search.select();
    search.focus();
  } else {
    [...document.querySelectorAll("[data-key]")].find((control) => control.dataset.key === key)?.click();
  }
}

function onJournalChange(event) {
  showStatus();
  const address = event === "undone" && journal.returned?.address;
  if (address && address !== location.hash) {
    location.hash = address; // the screen on which the undone row was judged
    return;
  }
  current?.notify(event === "acted" ? "acted" : "stored");
  journal.returned = null;
  if (event !== "acted") refreshTally();
}

function setTheme(chosen) {
  localStorage.setItem("theme", chosen);
  theme.value = chosen;
  document.documentElement.style.colorScheme = chosen;
}

async function start() {
  try {
    const [health, overview, relations] = await Promise.all([call("health"), call("overview"), call("relations")]);
    graph.health = health.result;
    graph.overview = overview.result;
    graph.relations = new Map(relations.result.map((row) => [row.relation, row]));
  } catch (error) {
    return put(main, failure(error, start));
  }
  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(searchNow, 150);
  };
  search.form.onsubmit = (event) => {
    event.preventDefault();
    searchNow();
    current.opensMatch = true;
  };
  document.onkeydown = onkeydown;
  window.onpopstate = () => show();
  window.onbeforeunload = (event) => journal.unsaved.length ? event.preventDefault() : undefined;
  journal.onchange = onJournalChange;
  journal.open();
  watchOthers();
  show();
}

history.scrollRestoration = "manual";
name.value = reviewer();
name.onchange = () => (name.value = reviewer(name.value));
theme.onchange = () => setTheme(theme.value);
setTheme(localStorage.getItem("theme") ?? "");
start();
