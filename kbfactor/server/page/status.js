// The bar at the foot of the page: the latest action, and whatever is unsaved, in conflict or overruled.
// It lies over the screen, so that nothing moves under the pointer when it changes.
import { call } from "./api.js";
import { graph, isPair, said, statement } from "./facts.js";
import { journal, reviewer } from "./journal.js";
import { button, count, el, number, put, soft } from "./parts.js";

const [message, problems, pending] = ["#message", "#problems", "#pending"].map((id) => document.querySelector(id));
const POLL = 20_000; // milliseconds between two looks at the other reviewers' work

export let tally = null; // the latest reply of the route `tally`
let problemsShown = "";

export async function readTally() {
  tally = (await call("tally", { by: reviewer() }).catch(() => null))?.result ?? tally;
  pending.textContent = tally?.pending ? number(tally.pending) : "";
  showStatus();
}

export function watchOthers() {
  setInterval(() => document.hidden || readTally(), POLL);
}

// Only a change is drawn, so that the focus stays and a screen reader does not repeat itself.
export function showStatus() {
  showLatest();
  showProblems();
}

function showLatest() {
  const { step, undone, error } = journal.last ?? {};
  const words = error ?? (undone ? ["Undone: ", statement(undone)] : step && [lead(step), statement(step.row)]);
  const line = el("p", {}, words);
  if (line.textContent === message.firstChild?.textContent) return;
  const undo = button(["Undo ", el("kbd", {}, "u")], () => journal.undo(), { "data-key": "u" });
  const close = button("×", () => ((journal.last = null), showLatest()), { class: "quiet", "aria-label": "Close" });
  put(message, words && [line, !error && undo, close]);
}

function showProblems() {
  const seenKey = `overruled ${reviewer()} ${graph.health.verdicts_file}`;
  const overruled = (tally?.overruled ?? []).filter((row) => row.number > Number(localStorage.getItem(seenKey)));
  const troubled = journal.unsaved.filter((other) => other.state !== "saving");
  const state = JSON.stringify([troubled.map((other) => [other.key, other.state, other.error]), overruled, journal.notes]);
  if (state === problemsShown) return;
  problemsShown = state;
  const blocked = troubled.filter((other) => other.isBlocking);
  put(problems,
    blocked.length > 0 && unsaved(blocked),
    troubled.filter((other) => !other.isBlocking).map((other) => (other.theirs ? conflict(other) : unsaved([other]))),
    overruled.length > 0 && notice(
      [el("b", {}, `${count(overruled.length, "verdict")} of yours ${overruled.length > 1 ? "were" : "was"} overruled.`),
        overruled.map((row) => el("p", {}, `${row.by} ${said(row, row)}: `, statement(row)))],
      button("Got it", () => (localStorage.setItem(seenKey, Math.max(...overruled.map((row) => row.number))), showStatus()))),
    journal.notes.length > 0 && notice(journal.notes.map((text) => el("p", {}, text)), button("Got it", () => ((journal.notes = []), showStatus()))));
}

function lead({ verdict, state, row }) {
  if (!verdict) return "Skipped: ";
  const words = isPair(row) ? { yes: "the same", no: "different" } : { yes: "true", no: "wrong", replace: "replaced" };
  if (state === "saving") return "Saving: ";
  if (state === "failed" || state === "conflict") return "Not saved: ";
  return verdict === "unsure" ? "Verdict withdrawn: " : `Saved as ${words[verdict]}: `;
}

const notice = (content, ...actions) => el("div", { class: "problem" }, el("div", {}, content), el("div", { class: "actions" }, actions));

function unsaved(steps) {
  return notice(
    [el("b", {}, `${count(steps.length, "verdict")} not saved.`), soft(steps[0].error), steps.map((step) => el("p", {}, `You ${said(step.row, step)}: `, statement(step.row)))],
    button("Try again", () => journal.retry(steps[0]), { class: "primary" }),
    button("Discard", () => steps.forEach((step) => journal.discard(step))));
}

function conflict(step) {
  return notice(
    [el("b", {}, "Someone else judged this first."), el("p", {}, statement(step.row)),
      el("p", {}, `${step.theirs.by ?? "An earlier review"} ${said(step.row, step.theirs)}, and you ${said(step.row, step)}. Yours is not saved.`)],
    button("Keep theirs", () => journal.discard(step)),
    button("Use mine", () => journal.retry(step)));
}
