// Review: a queue of new facts, doubts or duplicates, judged one at a time.
import { call, failure, loaded, progress, query } from "./api.js";
import { card, el, headline, probabilityNotes, soft, statement } from "./parts.js";

// By the route that fills each. `hit` is the verdict that shows that the list was right.
const QUEUES = {
  discover: { title: "New facts", ask: "Is this true?", yes: "Accept", no: "Reject", hit: "yes", were: "accepted" },
  audit: { title: "Doubts", ask: "The data states this. Is it true?", yes: "Accept, and keep it", no: "Reject, and remove it", hit: "no", were: "found wrong" },
  duplicates: { title: "Duplicates", ask: "Are these one entity?", yes: "Accept", no: "Reject", hit: "yes", were: "accepted" },
};
const FORMATS = { csv: "CSV", xlsx: "Excel", parquet: "Parquet", ttl: "Turtle", nt: "N-Triples", "neo4j.csv": "CSV for Neo4j", ru: "SPARQL Update", cypher: "Cypher" };
const UPCOMING = 8, RECENT = 8;

const labelsOf = (row) => (row.first ? { first: row.first, second: row.second } : { head: row.head, relation: row.relation, tail: row.tail });
const keyOf = (row) => JSON.stringify(row.first ? [row.first, row.second].sort() : labelsOf(row));

export function reviewView(route, relation) {
  route = Object.hasOwn(QUEUES, route) ? route : "discover";
  relation = route === "duplicates" ? null : relation;
  const address = (queue, chosen) => `#/review?${query({ queue, relation: chosen })}`;
  const tabs = Object.entries(QUEUES).map(([name, { title }]) =>
    el("a", { href: address(name, relation), "aria-current": name === route && "page" }, title));
  const filter = (rows) => el("label", {}, "Relation ",
    el("select", { id: "relation", onchange: (event) => (location.hash = address(route, event.target.value)) },
      new Option("all", ""), rows.map((row) => new Option(row.name ?? row.relation, row.relation, false, row.relation === relation))));
  const queue = new Queue(route, relation);
  return [
    el("div", { class: "bar" }, el("nav", { class: "tabs" }, tabs), route !== "duplicates" && loaded("relations", {}, filter)),
    el("div", { class: "columns wide-first" }, el("div", {}, queue.controls, queue.message, queue.list), el("div", {}, queue.record, downloads())),
  ];
}

function downloads() {
  const links = [el("a", { download: "download" }, "accepted facts"), el("a", { download: "download" }, "removals")];
  const point = (format) => links.forEach((link, removals) => (link.href = `api/export?${query({ format, removals })}`));
  const formats = Object.entries(FORMATS).map(([ending, title]) => new Option(title, ending));
  point("csv");
  return el("section", {}, el("h2", {}, "Download"),
    el("label", {}, "Format ", el("select", { id: "format", onchange: (event) => point(event.target.value) }, formats)),
    el("p", {}, "Get the ", links[0], ", or the ", links[1], ", which are the stated facts that you rejected."));
}

class Queue {
  constructor(route, relation) {
    Object.assign(this, { route, relation, words: QUEUES[route], rows: null, notes: [], verdicts: [], asked: 0 });
    this.left = new Map(); // the rows that were skipped or judged here, in order, by key
    this.done = Promise.resolve();
    const button = (key, title, action) => el("button", { "data-key": key, onclick: () => this.inTurn(action) }, title, " ", el("kbd", {}, key));
    this.buttons = [
      button("a", this.words.yes, () => this.judge("yes")), button("r", this.words.no, () => this.judge("no")),
      button("s", "Skip", () => this.judge(null)), button("u", "Undo", () => this.undo()),
    ];
    this.controls = el("div", { class: "controls" }, el("h1", {}, this.words.ask), this.buttons);
    [this.message, this.list, this.record] = [el("div", { id: "message", role: "status" }), el("div", { id: "queue" }), el("section", { id: "record" })];
    this.refill();
    this.readVerdicts();
  }

  // Each action waits for the one before, so a quick second key applies to the next row.
  inTurn(action) {
    const row = this.rows?.[0];
    this.done = this.done.then(action).catch((error) => {
      const retry = () => (this.rows?.[0] === row ? this.inTurn(action) : this.message.replaceChildren());
      this.message.replaceChildren(failure(new Error(`Not saved. ${error.message}`), retry));
    });
  }

  async judge(verdict) {
    const row = this.rows?.[0];
    if (!row) return;
    const notes = verdict ? await this.save(row, verdict) : [];
    this.left.set(keyOf(row), { row, verdict });
    this.rows = this.rows.filter((other) => keyOf(other) !== keyOf(row));
    this.changed({ yes: "Saved as accepted: ", no: "Saved as rejected: " }[verdict] ?? "Skipped: ", row);
    this.message.append(...notes.map((note) => soft(note.text))); // such as a conflict with another reviewer
  }

  // Without a row, it takes back the latest step, even one from before the page was loaded.
  async undo(row = [...this.left.values()].at(-1)?.row ?? this.verdicts.at(-1)) {
    if (!row) return this.message.replaceChildren(soft("There is nothing to undo."));
    const step = this.left.get(keyOf(row));
    if (step?.verdict !== null) await this.save(row, "unsure");
    this.left.delete(keyOf(row));
    this.verdicts = this.verdicts.filter((other) => keyOf(other) !== keyOf(row));
    if (step) this.rows = [step.row, ...this.rows];
    else this.wanted = keyOf(row);
    this.changed("Undone: ", row);
  }

  async save(row, verdict) {
    this.message.replaceChildren(soft("Saving."));
    return (await call("verdicts", {}, [{ ...labelsOf(row), keep: row.keep, verdict }])).notes;
  }

  changed(words, row) {
    this.message.replaceChildren(soft(words, statement(row)));
    this.show();
    this.refill();
    this.readVerdicts();
  }

  // Fetches the queue in its new order. The row that the curator is reading stays first.
  async refill() {
    if (!this.rows?.length) this.list.replaceChildren(progress(this.route));
    this.isStale = true;
    if (this.isFetching) return;
    this.isFetching = true;
    try {
      while (this.isStale) {
        this.isStale = false;
        const skipped = [...this.left.values()].filter((step) => !step.verdict).length;
        const { result, notes } = await call(this.route, { relation: this.relation, top: 2 * UPCOMING + skipped, explain: true });
        const open = result.filter((row) => !this.left.has(keyOf(row)));
        const first = open.find((row) => keyOf(row) === this.wanted) ?? this.rows?.[0];
        const rest = open.filter((row) => !first || keyOf(row) !== keyOf(first));
        Object.assign(this, { rows: first ? [first, ...rest] : rest, notes, wanted: this.isStale && this.wanted });
        this.show();
      }
    } catch (error) {
      // The rows that are already here can still be judged.
      this.show();
      this.list[this.rows?.length ? "append" : "replaceChildren"](failure(error, () => this.refill()));
    }
    this.isFetching = false;
  }

  show() {
    const [first, ...rest] = this.rows ?? [];
    const upcoming = rest.slice(0, UPCOMING).map((row) => el("li", {}, headline(row)));
    const empty = soft("Nothing is left in this queue. Choose another queue or relation, or load the page again to see what you skipped.");
    this.list.replaceChildren(el("div", {}, first ? card(first) : empty,
      upcoming.length > 0 && [el("h2", {}, "Next"), el("ol", { class: "upcoming" }, upcoming)],
      probabilityNotes(this.notes)));
  }

  async readVerdicts() {
    const asked = ++this.asked, reply = await call("verdicts").catch(() => null);
    if (!reply || asked !== this.asked) return;
    this.verdicts = reply.result.filter((row) => row.list === this.route && (!this.relation || row.relation === this.relation));
    const all = this.verdicts.length, hits = this.verdicts.filter((row) => row.verdict === this.words.hit).length;
    const recent = this.verdicts.slice(-RECENT).reverse().map((row) => el("li", {},
      el("b", { class: row.verdict }, row.verdict), el("span", {}, statement(row)),
      el("button", { class: "small", onclick: () => this.inTurn(() => this.undo(row)) }, "Undo")));
    const precision = all
      ? el("p", { id: "precision" }, el("b", {}, `${Math.round((100 * hits) / all)}%`), `: ${hits} of ${all} ${this.words.were}`)
      : soft("No verdict yet. Each one is saved as you give it.");
    this.record.replaceChildren(el("h2", {}, "Precision so far"), precision, el("ul", { class: "recent" }, recent));
  }
}
