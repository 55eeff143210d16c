// Review: a queue of leads, doubts or duplicates, judged one card at a time.
import { query } from "./api.js";
import { effects, headline, reasons, remarks, verdictBadge } from "./cards.js";
import { attributes } from "./entity.js";
import { distinct, graph, isPair, keyOf, nameOf, relationName, replacementOf } from "./facts.js";
import { journal } from "./journal.js";
import { comparison } from "./pair.js";
import { button, count, el, failure, noteTexts, number, put, section, soft } from "./parts.js";
import { tally } from "./status.js";

// Each is filled by the route of its name, unless it has another `route`. `hit` is the verdict that shows that the list was right.
const QUEUES = {
  discover: { title: "Leads", ask: "The data lacks this fact. Is it true?", yes: "True, add it", no: "Wrong", hit: "yes", were: "true" },
  audit: { title: "Doubts", ask: "The data states this fact. Is it true?", yes: "True, keep it", no: "Wrong, remove it", hit: "no", were: "wrong" },
  duplicates: { title: "Duplicates", ask: "Are these two the same entity?", yes: "Same, merge", no: "Different", hit: "yes", were: "the same" },
  terms: { title: "New terms", ask: "This would place a new term. Is it true?", yes: "True, add it", no: "Wrong", route: "discover" },
};
const UPCOMING = 6;
const FETCHED = 20; // rows in hand, so that the next card never waits for the server
const READING_TIME = 250; // milliseconds. The same verdict again within them is a slip of the finger.

export function reviewView(screen, values) {
  const list = Object.hasOwn(QUEUES, values.get("queue")) ? values.get("queue") : "discover";
  const isOfPairs = list === "duplicates";
  // Facts are narrowed to a relation. Pairs may be put in another order.
  const name = isOfPairs ? "uncertain" : "relation";
  const chosen = values.get(name) ?? "";
  const choices = isOfPairs ? [["", "The likeliest first"], ["true", "The least certain first"]]
    : [["", "All relations"], ...[...graph.relations.keys()].map((label) => [label, relationName(label)])];
  screen.setTitle(QUEUES[list].title);
  const tabs = Object.entries(QUEUES).filter(([queue]) => queue !== "terms" || graph.overview.new_terms).map(([queue, { title }]) =>
    el("a", { href: `#/review?${query({ queue, relation: values.get("relation") })}`, "aria-current": queue === list && "page" }, title));
  function onchange({ target }) {
    location.hash = `#/review?${query({ queue: list, [name]: target.value })}`;
    target.value = chosen; // for when Back returns to this screen
  }
  const filter = el("select", { id: name, "aria-label": isOfPairs ? "Order" : "Relation", onchange },
    choices.map(([value, title]) => new Option(title, value, value === chosen, value === chosen)));
  const queue = new Queue(screen, list, { [name]: chosen, new: list === "terms" });
  return [
    el("div", { class: "bar spread" }, el("nav", { class: "tabs", "aria-label": "Queues" }, tabs), filter),
    el("div", { class: "columns wide-first" },
      el("div", {}, el("h1", { class: "question" }, QUEUES[list].ask), queue.controls, queue.card, queue.trouble), queue.side),
  ];
}

class Queue {
  card = el("div", { id: "queue" });
  trouble = el("div");
  side = el("div");
  #rows = []; // the first is in view
  #shown = null; // the row on the card
  #keep = null; // of a pair
  #notes = [];
  #latest = {}; // the last verdict given here, and its time
  #isStale = true;
  #isFetching = false;
  #hint = el("p", { class: "soft hint", role: "status" });

  constructor(screen, list, choice) {
    const route = QUEUES[list].route ?? list;
    Object.assign(this, { screen, route, choice, words: QUEUES[list] });
    const key = (letter, title, action, tone) => button([title, " ", el("kbd", {}, letter)], action, { "data-key": letter, class: tone });
    this.replace = key("t", "Replace", () => this.#judge("replace"), "replace");
    this.buttons = [
      key("a", this.words.yes, () => this.#judge("yes"), "yes"),
      key("r", this.words.no, () => this.#judge("no"), "no"),
      ...(route === "audit" ? [this.replace] : []),
      key("s", "Skip", () => journal.skip(this.#next())),
    ];
    this.controls = el("div", { class: "controls" }, this.buttons, key("u", "Undo", () => journal.undo()), this.#hint);
    screen.watch((event) => {
      if (journal.returned && (event === "entered" || event === "stored")) this.#bringBack(journal.returned.row);
      if (event === "entered") this.#rows = this.#rows.filter((row) => row.standing || !this.#isDone(row, 0));
      if (["entered", "stored"].includes(event) || (event === "acted" && this.#rows.length < FETCHED / 2)) this.#refill();
      this.#show();
    });
  }

  #judge(verdict) {
    const isSlip = verdict === this.#latest.verdict && performance.now() - this.#latest.time < READING_TIME;
    this.#hint.textContent = isSlip ? "That came too soon after the last verdict, so it was not taken." : "";
    if (isSlip || journal.isUndoing) return;
    this.#latest = { verdict, time: performance.now() };
    const row = this.#next();
    journal.judge(row, verdict, { seen: row.standing?.number ?? 0, keep: isPair(row) ? this.#keep : undefined });
  }

  // Takes the row that is in view out of the queue.
  #next() {
    this.#rows = this.#rows.filter((row) => row !== this.#shown);
    return this.#shown;
  }

  #bringBack(returned) {
    journal.returned = null;
    this.#latest = {};
    this.#rows = [returned, ...this.#rows.filter((row) => keyOf(row) !== keyOf(returned))];
  }

  // Whether the user has dealt with a row in a way that a list from this time cannot know of.
  #isDone(row, time) {
    const key = keyOf(row);
    const step = journal.steps.findLast((other) => other.key === key && other.verdict);
    return journal.skipped.has(key) || (step && step.verdict !== "unsure" && (journal.unsaved.includes(step) || step.settled >= time));
  }

  // Fetches the queue in its new order. The row in view stays first.
  async #refill() {
    this.#isStale = true;
    if (this.#isFetching) return;
    this.#isFetching = true;
    put(this.trouble);
    try {
      while (this.#isStale) {
        this.#isStale = false;
        const asked = Date.now();
        const top = Math.min(FETCHED + journal.skipped.size + journal.unsaved.length, 1000);
        const { result, notes } = await this.screen.call(this.route, { ...this.choice, top, explain: true });
        const [first] = this.#rows;
        const others = distinct(result).filter((row) => !this.#isDone(row, asked) && !(first && keyOf(row) === keyOf(first)));
        // A verdict from an earlier day comes back from Undo with no reasons.
        const fuller = first && !first.reason && result.find((row) => keyOf(row) === keyOf(first));
        this.#rows = first ? [fuller || first, ...others] : others;
        this.#notes = notes;
        this.#show();
      }
    } catch (error) {
      put(this.trouble, failure(error, () => (this.#refill(), this.#show()))); // the rows in hand can still be judged
    }
    this.#isFetching = false;
    this.#show();
  }

  #show() {
    const [row, ...rest] = this.#rows;
    for (const control of this.buttons) control.disabled = !row || (control === this.replace && !replacementOf(row));
    if (!row) put(this.card, this.#isFetching ? this.screen.progress(this.route) : !this.trouble.hasChildNodes() && soft("Nothing is left in this queue."));
    else if (row !== this.#shown) put(this.card, this.#cardOf(row));
    if (row !== this.#shown && this.card.getBoundingClientRect().top < 0) scrollTo(0, 0);
    this.#shown = row;

    const { yes, no } = tally?.lists[this.route] ?? { yes: 0, no: 0 };
    const { title, hit, were } = QUEUES[this.route];
    const state = JSON.stringify([rest.slice(0, UPCOMING), yes, no, journal.skipped.size, this.#notes]);
    if (state === this.sideShown) return; // or the focus would be lost for nothing
    this.sideShown = state;
    put(this.side,
      rest.length > 0 && section("Next", "upcoming", el("ol", { class: "rows" }, rest.slice(0, UPCOMING).map((next) => headline(next, "li")))),
      section("So far", "record",
        yes + no ? el("p", { id: "precision" }, `${title} found ${were}: ${number(hit === "yes" ? yes : no)} of ${number(yes + no)}.`)
          : soft("No verdict yet. Each one is saved as you give it."),
        journal.skipped.size > 0 && button(`Bring back ${count(journal.skipped.size, "skipped row")}`, () => journal.forgetSkips(), { class: "quiet" }),
        this.choice.new && el("p", {}, el("a", { href: "#/search?new" }, "List all new terms")),
        noteTexts(this.#notes, "probabilities")));
  }

  #cardOf(row) {
    const standing = row.standing && el("p", {}, verdictBadge(row, row.standing));
    const details = isPair(row) ? comparison(this.screen, row, (label) => (this.#keep = label)) : effects(row, this.route === "audit", true);
    // A new term has no fact to judge it by, so its node data is shown.
    const terms = ["head", "tail"].filter((end) => row.status?.includes(`new ${end}`))
      .map((end) => this.screen.loaded("entity", { entity: row[end] }, (about) => [attributes(about, nameOf(row, end))]));
    return el("article", { class: "large" }, headline(row, "h2"), standing, remarks(row), reasons(row, true), details, terms);
  }
}
