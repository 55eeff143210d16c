// This reviewer's actions, in order. Each is a step, which is saved in the background and can be undone.
// A step's `state` is "saving", "saved", "failed", "conflict", or "local" if it left nothing in the store.
import { call } from "./api.js";
import { graph, isPair, keyOf, labelsOf } from "./facts.js";

const KEPT = 100; // settled steps. Undo reaches earlier verdicts through the store.
const isUnsaved = (step) => ["saving", "failed", "conflict"].includes(step.state);

// The store undoes by name, so each browser has a name of its own until its user gives one.
export function reviewer(name = localStorage.getItem("reviewer")) {
  name = name?.trim() || `reviewer-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;
  localStorage.setItem("reviewer", name);
  return name;
}

// The stored verdict on a row, or undefined.
async function storedOn(row) {
  const { result } = await call("verdicts", { entity: isPair(row) ? row.first : row.head });
  return result.find((verdict) => keyOf(verdict) === keyOf(row));
}

class Journal {
  steps = [];
  skipped = new Set(); // of keys
  last = null; // the latest event, for the status line: a `step`, or a row that was `undone`, or an `error`
  returned = null; // the row that Undo has brought back, until a queue takes it
  notes = []; // what the server has said of the saved verdicts
  isUndoing = false;
  onchange = () => {};
  #work = Promise.resolve();

  // Takes up the steps from before the page was loaded again.
  open() {
    const kept = JSON.parse(sessionStorage.getItem(graph.health.verdicts_file) ?? "{}");
    this.steps = kept.steps ?? [];
    this.skipped = new Set(kept.skipped);
    this.#flush();
  }

  get unsaved() {
    return this.steps.filter(isUnsaved);
  }

  // `seen` is the number of the row's verdict as it was shown, or 0 for none.
  judge(row, verdict, { seen, keep }) {
    this.#add({ row, verdict, seen, keep, state: "saving" });
    this.#flush();
  }

  skip(row) {
    this.skipped.add(keyOf(row));
    this.#add({ row, state: "local" });
  }

  forgetSkips() {
    this.skipped.clear();
    this.steps = this.steps.filter((step) => step.verdict);
    this.#changed("stored");
  }

  // Sends a step again. It then replaces the verdict that it conflicted with.
  retry(step) {
    if (!step.isBlocking) this.steps = [...this.steps.filter((other) => other !== step), step]; // the store's order
    step.seen = step.theirs?.number ?? step.seen;
    step.state = "saving";
    this.last = { step };
    this.#changed("acted");
    this.#flush();
  }

  discard(step) {
    this.steps = this.steps.filter((other) => other !== step);
    this.last = null;
    this.#changed("stored");
  }

  undo() {
    if (this.isUndoing) return;
    this.isUndoing = true;
    this.#inTurn(async () => {
      try {
        this.returned = await this.#takeBack(this.steps.at(-1));
        this.last = { undone: this.returned.row };
      } catch (error) {
        this.last = { error: error.status === 422 ? "There is nothing to undo." : error.message };
      }
      this.isUndoing = false;
      this.#changed("undone");
    });
  }

  // Returns the row whose step was taken back, with its `address`, and any verdict that is `standing` on it again.
  async #takeBack(step) {
    if (!step || step.state === "saved") {
      // The latest verdict under this name may come from another tab.
      const [row] = (await call("undo", { by: step?.by ?? reviewer() }, { body: {} })).result;
      step = this.steps.findLast((other) => other.state === "saved" && other.key === keyOf(row));
      step ??= { row, address: `#/review?queue=${row.list}` };
    }
    this.steps = this.steps.filter((other) => other !== step);
    this.skipped.delete(step.key);
    const isSkip = step.key && !step.verdict;
    const standing = isSkip ? step.row.standing : await storedOn(step.row).catch(() => undefined);
    return { row: { ...step.row, standing }, address: step.address };
  }

  #add(step) {
    Object.assign(step, { key: keyOf(step.row), by: reviewer(), address: location.hash });
    this.steps = [...this.steps.filter((other, index) => isUnsaved(other) || index > this.steps.length - KEPT), step];
    this.last = { step };
    this.#changed("acted");
  }

  #inTurn(task) {
    this.#work = this.#work.then(task).catch(reportError);
  }

  // Saves the waiting steps in order. While the server is out of reach, all of them wait.
  #flush() {
    const isWaiting = (step) => step.state === "saving" || (step.state === "failed" && step.isBlocking);
    const waiting = this.steps.filter(isWaiting);
    this.#inTurn(async () => {
      let blocked = null;
      for (const step of waiting.filter((step) => isWaiting(step) && this.steps.includes(step))) {
        const outcome = blocked ?? (await this.#save(step).catch((error) => ({ state: "failed", error: error.message, isBlocking: !(error.status < 500) })));
        blocked = outcome.isBlocking ? outcome : null;
        Object.assign(step, { isBlocking: false, theirs: null, settled: Date.now() }, outcome);
        this.#changed(step.state === "failed" ? "acted" : "stored");
      }
    });
  }

  async #save({ row, verdict, seen, keep, by }) {
    const replacement = verdict === "replace" && { new_head: row.new_head, new_tail: row.new_tail };
    try {
      const { result, notes } = await call("verdicts", { by }, { body: [{ ...labelsOf(row), ...replacement, verdict, keep, seen }] });
      this.notes.push(...notes.map((note) => note.text));
      if (result.changed) return { state: "saved" };
      // The store said this already: by someone else, or by an attempt whose reply was lost.
      const stored = await storedOn(row);
      return { state: stored?.by === by && stored.number !== seen ? "saved" : "local" };
    } catch (error) {
      const theirs = error.status === 409 && (await storedOn(row));
      if (!theirs) throw error;
      return { state: "conflict", theirs };
    }
  }

  #changed(event) {
    sessionStorage.setItem(graph.health.verdicts_file, JSON.stringify({ steps: this.steps, skipped: [...this.skipped] }));
    this.onchange(event);
  }
}

export const journal = new Journal();
