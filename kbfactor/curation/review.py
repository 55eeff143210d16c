"""Giving verdicts: from sheets, from another store's file, or one at a time."""

import getpass
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from kbfactor.core.errors import InputError
from kbfactor.curation.decisions import Decision, imported_verdicts, sheet_decisions
from kbfactor.curation.history import meaning_of
from kbfactor.data.changes.effects import facts_around
from kbfactor.data.formats.table import TableSource
from kbfactor.data.options import ReadOptions
from kbfactor.data.verdicts import (
    DOUBT,
    DUPLICATE,
    LEAD,
    SET_ASIDE,
    WORDS,
    Key,
    Verdict,
    Verdicts,
    as_frame,
    as_keys,
    clusters,
    renamed,
)
from kbfactor.store.folder import VERDICTS_FILE, is_run
from kbfactor.store.verdict_file import is_verdict_file, read_verdicts
from kbfactor.store.verdicts import VerdictStore

logger = logging.getLogger(__name__)

MAX_NAMED = 10  # verdicts in one message

# Returns what `discover` knows of those of some facts that it could propose.
Estimator = Callable[[list[Key]], Mapping[Key, Mapping[str, float]]]


class ConflictError(InputError):
    """A write would replace a verdict that its writer has not seen."""


class Reviewer:
    """Writes one person's verdicts to a store.

    Args:
        store: Where they go.
        by: The person's name. The default is the user of this process.
        estimator: Without one, the verdicts teach `discover` nothing.
        prepare: Does any slow work that the estimator needs, before the store is locked.
        is_strict: Refuse rows that contradict each other, where otherwise the later one counts.
    """

    def __init__(
        self,
        store: VerdictStore,
        by: str | None = None,
        *,
        estimator: Estimator | None = None,
        prepare: Callable[[], object] | None = None,
        is_strict: bool = False,
    ) -> None:
        self._store = store
        self._by = by or _user_name()
        self._estimator = estimator
        self._prepare = prepare
        self._is_strict = is_strict

    def review(self, sheets: Sequence[TableSource], options: ReadOptions) -> dict[str, int]:
        """Store the verdicts of all the sheets or of none, and return the counts of `Run.review`.

        A sheet may also be a file of verdicts, or a run, whose history is then taken whole.
        """
        verdicts = self._store.current()
        assert verdicts.data
        decisions: list[Decision] = []
        histories = []
        for sheet in sheets:
            if not (path := stored_in(sheet)):
                decisions += sheet_decisions(verdicts, sheet, options)
            elif not path.exists():
                logger.warning("%s has no verdict yet.", sheet)
            else:
                stored, graph = read_verdicts(path, verdicts.data)
                stored = imported_verdicts(stored, verdicts, path, options.skip_bad_rows)
                if graph is None:  # it has no times, so its verdicts count as given now
                    decisions += [
                        Decision(entry.key, entry.is_true, str(path), imported=entry)
                        for entry in stored.history
                    ]
                else:
                    histories.append((path, stored))
        return self.decide(decisions, histories)

    def decide(
        self, decisions: Sequence[Decision], histories: Sequence[tuple[Path, Verdicts]] = ()
    ) -> dict[str, int]:
        """Store some decisions in one write, and return the counts of `Run.review`."""
        said = {key: v.is_true for _, stored in histories for key, v in stored.given.items()}
        said |= {decision.key: decision.is_true for decision in decisions}
        changed: set[Key] = set()
        conflicts: list[str] = []
        facts = [key for key, is_true in said.items() if len(key) == 3 and is_true is not None]
        if self._prepare and {*facts} - {*self._store.current().stated(facts)}:
            self._prepare()

        def change(before: Verdicts) -> Verdicts:
            after = before
            for path, stored in histories:
                conflicts.extend(_import_conflicts(after, stored, path))
                after = after.with_entries(stored.history)
            after = after.with_entries(self._entries(after, decisions, conflicts)).settled()
            changed.update(
                (after.on(key) or before.on(key) or Verdict(key, None)).key
                for key in said
                if meaning_of(before.on(key)) != meaning_of(after.on(key))
            )
            return after

        stored = self._store.update(change)
        warn_of_each([f"Conflicting verdicts on {x}. The later one counts." for x in conflicts])
        _warn_of_violations(stored, [key for key, is_true in said.items() if is_true])
        meanings = [*said.values()]
        return {
            "accepted": meanings.count(True),
            "rejected": meanings.count(False),
            "unsure": meanings.count(None),
            "changed": len(changed),
            "stored": len(stored.given),
        }

    def undo(self) -> list[Key]:
        """Take back this person's latest write, and return its rows. What it replaced returns."""
        keys: list[Key] = []

        def change(verdicts: Verdicts) -> Verdicts:
            undone = {entry.undoes for entry in verdicts.history}
            writes = [x for x in verdicts.history if not x.undoes and x.time not in undone]
            times = [entry.time for entry in writes if entry.by == self._by]
            if not times:
                raise InputError(f"{self._by} has no verdict to undo.")
            latest = max(times)
            entries = [entry for entry in writes if entry.time == latest]
            touched = {key for entry in entries for key in entry.keys}
            for entry in writes:
                if entry.time > latest and touched.intersection(entry.keys):
                    raise ConflictError(
                        f"Nothing was undone: {list(entry.key)} has since got {_described(entry)}."
                    )
            keys.extend(entry.key for entry in entries)
            time = _next_time(verdicts)
            return verdicts.with_entries(
                Verdict(entry.key, None, entry.kind, time, self._by, undoes=latest)
                for entry in entries
            )

        self._store.update(change)
        return keys

    def _entries(
        self, verdicts: Verdicts, decisions: Sequence[Decision], conflicts: list[str]
    ) -> list[Verdict]:
        """Return the entries that the decisions add to the history, and list their conflicts."""
        facts = [decision.key for decision in decisions if len(decision.key) == 3]
        mirrors = verdicts.mirrors_of(facts)
        stated = verdicts.stated(facts)
        latest = self._latest(decisions, mirrors, conflicts)
        time = _next_time(verdicts)
        losing_replacement = {x.replaces for x in _lost_replacements(verdicts, latest, [])}
        entries = []
        for decision in latest:
            key = decision.key
            before = verdicts.on(key)
            # Two who agree on yes or no may still differ on the replacement, or on which to keep.
            if before and decision.seen is not None:
                keeps_other = decision.keep not in (None, before.keep)
                if keeps_other or losing_replacement.intersection(before.keys):
                    _unseen_conflict(verdicts, before, decision)
            if _is_repeat(verdicts, decision, key in stated):
                continue
            if before and before.is_true != decision.is_true:
                conflicts += _unseen_conflict(verdicts, before, decision)
            entry = decision.imported or _entry(decision, key in stated, mirrors.get(key, ()))
            if before and before.key == key and entry.kind == LEAD and not entry.estimates:
                entry = entry._replace(estimates=before.estimates)
            entries.append(entry._replace(time=time, by=self._by, unlinked=verdicts.unlinked(key)))
        lost = _lost_replacements(verdicts, latest, entries)
        entries += [Verdict(x.key, None, x.kind, time, self._by) for x in lost]

        leads = [x.key for x in entries if x.kind == LEAD and x.is_true is not None]
        estimates = self._estimator(leads) if self._estimator and leads else {}
        return [x._replace(estimates=x.estimates or estimates.get(x.key)) for x in entries]

    def _latest(
        self,
        decisions: Sequence[Decision],
        mirrors: Mapping[Key, tuple[Key, ...]],
        conflicts: list[str],
    ) -> list[Decision]:
        """Return the last decision on each row, where a fact and its mirror are one row."""
        latest: dict[Key, Decision] = {}
        contradictions = []
        for decision in decisions:
            imported = decision.imported
            group = min(
                imported.keys if imported else (decision.key, *mirrors.get(decision.key, ()))
            )
            earlier = latest.get(group)
            if earlier and decision.is_true is None and earlier.key != decision.key:
                continue  # doubt about a fact does not withdraw what was said of its mirror
            if earlier and earlier.is_true is not None and _differ(earlier, decision):
                what = "its mirror" if earlier.key != decision.key else "it"
                conflict = (
                    f"{list(earlier.key)}: {_said(earlier)} in {earlier.where}, and "
                    f"{_said(decision)} on {what} in {decision.where}"
                )
                conflicts.append(conflict)
                if decision.is_true is not None:
                    contradictions.append(conflict)
            latest[group] = decision
        if self._is_strict and contradictions:
            raise contradictory(contradictions)
        return [*latest.values()]


def contradictory(contradictions: Sequence[str]) -> InputError:
    """Return the error that names some contradictions, each without its full stop."""
    unnamed = len(contradictions) - MAX_NAMED
    more = f" There are {unnamed:,} more." if unnamed > 0 else ""
    return InputError(
        "Some verdicts contradict each other, so nothing was written. "
        f"{'. '.join(contradictions[:MAX_NAMED])}.{more} Change or withdraw one verdict of each."
    )


def warn_of_each(warnings: Sequence[str]) -> None:
    """Log the first few warnings of one kind, and count the rest."""
    for warning in warnings[:MAX_NAMED]:
        logger.warning("%s", warning)
    if len(warnings) > MAX_NAMED:
        logger.warning("The same holds for %s more.", f"{len(warnings) - MAX_NAMED:,}")


def _warn_of_violations(verdicts: Verdicts, accepted: Sequence[Key]) -> None:
    """Name those of the new acceptances that break the schema, given all the verdicts."""
    if not accepted:
        return
    data = verdicts.data
    assert data
    pairs = [pair for pair in as_keys(verdicts.pairs(True)) if verdicts.knows(pair)]
    merges = {label: cluster[0] for cluster in clusters(pairs) for label in cluster[1:]}
    rejected = as_keys(verdicts.facts(False))
    moving = sorted({*facts_around(data, merges)} - {*rejected}) if merges else []

    # Each fact as it will be, with the verdict that brings it about.
    causes = {renamed(fact, merges): fact for fact in as_keys(verdicts.facts(True))}
    pair_of = {label: pair for pair in [*pairs, *accepted] if len(pair) == 2 for label in pair}
    for fact in moving:
        head, _, tail = merged = renamed(fact, merges)
        if head != tail:
            causes.setdefault(merged, pair_of[fact[0] if fact[0] in merges else fact[2]])
    removed = data.encode(as_frame([*rejected, *moving]))
    found = data.schema.violations(data.encode(as_frame(causes)), removed)
    keys = [*causes.values()]
    new = {*accepted}
    named = {keys[row]: sentence for row, sentence in found.items() if keys[row] in new}
    warn_of_each(
        [f"The yes on {list(key)} counts, but breaks the schema. {x}" for key, x in named.items()]
    )


def _entry(decision: Decision, is_stated: bool, mirrors: tuple[Key, ...]) -> Verdict:
    """Return a decision as an entry of the history, which yet lacks its time and its writer."""
    key = decision.key
    if len(key) == 2:
        keep = decision.keep if decision.is_true else None
        return Verdict(key, decision.is_true, DUPLICATE, keep=keep)
    # The source may have lost a doubted fact since its sheet was written.
    is_doubt = is_stated or bool(decision.was_stated)
    return Verdict(
        key,
        decision.is_true,
        DOUBT if is_doubt else LEAD,
        mirrors=mirrors,
        shown=(key,) if is_doubt and decision.is_true else (),
        replaces=decision.replaces,
    )


def _is_repeat(verdicts: Verdicts, decision: Decision, is_stated: bool) -> bool:
    """Return whether a decision only says again what the store holds."""
    before = verdicts.on(decision.key)
    if before is None:
        return decision.is_true is None
    if before.is_true != decision.is_true:
        return False
    if before.is_pair:
        return not before.is_true or decision.keep in (None, before.keep)
    # An old sheet must not undo an edit of the source, but a row that shows the edit may.
    return not (verdicts.states[before.key] == SET_ASIDE and decision.was_stated is is_stated)


def _unseen_conflict(verdicts: Verdicts, before: Verdict, decision: Decision) -> list[str]:
    """Return the conflict of a decision that replaces a verdict, unless its writer saw that one.

    A writer who has said what they saw is refused instead.
    """
    if decision.seen == verdicts.number_of(before):
        return []
    if decision.seen is not None:
        raise ConflictError(
            f"Nothing was stored: {list(before.key)} has meanwhile got {_described(before)}. To "
            f"replace it, send yours again with seen={verdicts.number_of(before)}."
        )
    return [f"{list(before.key)}: {_described(before)}, and {_said(decision)} in {decision.where}"]


def _lost_replacements(
    verdicts: Verdicts, decisions: Sequence[Decision], entries: Sequence[Verdict]
) -> list[Verdict]:
    """Return the accepted replacements of those doubts that have now got another verdict."""
    decided = {decision.key for decision in decisions}
    doubts = decided | {key for entry in entries for key in entry.keys}
    return [
        verdict
        for verdict in verdicts.given.values()
        if verdict.replaces in doubts and decided.isdisjoint(verdict.keys)
    ]


def _import_conflicts(verdicts: Verdicts, imported: Verdicts, path: Path) -> list[str]:
    """Describe each imported verdict that says the opposite of a stored one."""
    return [
        f"{list(key)}: {_described(ours)}, and {_described(theirs)}, which is in {path}"
        for key, theirs in imported.given.items()
        if (ours := verdicts.on(key)) and ours.is_true != theirs.is_true
    ]


def stored_in(sheet: TableSource) -> Path | None:
    """Return the file of verdicts that a sheet is, or that it holds if it is a run."""
    if not isinstance(sheet, str | Path):
        return None
    path = Path(sheet).expanduser()
    if is_run(path):
        return path / VERDICTS_FILE
    return path if is_verdict_file(path) else None


def _differ(first: Decision, second: Decision) -> bool:
    keeps = {first.keep, second.keep} - {None}
    return first.is_true != second.is_true or bool(first.is_true and len(keeps) > 1)


def _said(decision: Decision) -> str:
    keeping = f", keeping {decision.keep!r}," if decision.is_true and decision.keep else ""
    return WORDS[decision.is_true] + keeping


def _described(verdict: Verdict) -> str:
    whose = f" by {verdict.by} at {verdict.time[:16].replace('T', ' ')} UTC" if verdict.by else ""
    return f"{WORDS[verdict.is_true]} in an earlier review{whose}"


def _next_time(verdicts: Verdicts) -> str:
    """Return the time of a new write, which is after all others even if a clock was wrong."""
    time = datetime.now(UTC)
    if latest := max((entry.time for entry in verdicts.history), default=""):
        time = max(time, datetime.fromisoformat(latest) + timedelta(microseconds=1))
    return time.isoformat(timespec="microseconds")


def _user_name() -> str:
    with suppress(OSError, KeyError):  # a container's user may have no name
        return getpass.getuser()
    return "unknown"
