"""What curators have said of facts and of pairs of entities, and what of it the source shows.

The *source* is the graph as the user keeps it. A verdict is *pending* until the source agrees with
it, and *done* from then on. It is *set aside* if one of its labels has left the source, or if the
source has agreed with it once and was then edited: the edit is the later decision.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from kbfactor.data.dataset import Dataset
from kbfactor.data.index import HEAD, TAIL
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.schema.declarations import Kind

PAIR = ["first", "second"]
WORDS = {True: "yes", False: "no", None: "unsure"}

# The kinds of row, named after the commands that list them.
LEAD = "discover"
DOUBT = "audit"
DUPLICATE = "duplicates"

PENDING = "pending"
DONE = "done"
SET_ASIDE = "set aside"

Key: TypeAlias = tuple[str, ...]  # a fact's three labels, or a pair's two in sorted order


class Verdict(NamedTuple):
    """One entry of the history. Those of one write have the same `time`, which no other has."""

    key: Key
    is_true: bool | None  # None withdraws the verdict before it
    kind: str = ""
    time: str = ""  # in UTC, as ISO 8601; empty if it comes from a file that kept none
    by: str = ""
    mirrors: tuple[Key, ...] = ()  # the facts that said the same when it was given
    shown: tuple[Key, ...] = ()  # those of its facts on which the source has agreed with it
    estimates: Mapping[str, float] | None = None  # for a lead, what `discover` knew of it then
    keep: str | None = None  # for a duplicate, the entity that stays
    replaces: Key | None = None  # for a doubt's replacement, the doubted fact
    undoes: str = ""  # the time of the write that this entry takes back
    unlinked: tuple[str, ...] = ()  # its entities that had only node data when it was given

    @property
    def keys(self) -> tuple[Key, ...]:
        return self.key, *self.mirrors

    @property
    def is_pair(self) -> bool:
        return len(self.key) == 2


class Learned(NamedTuple):
    """How a run's facts differ from its source, after `train --from` has followed the verdicts."""

    added: tuple[Key, ...] = ()
    removed: tuple[Key, ...] = ()


@dataclass(frozen=True, eq=False)
class Verdicts:
    """A graph's verdicts at one moment. It never changes; a `VerdictStore` holds the latest."""

    history: tuple[Verdict, ...] = ()
    data: Dataset | None = None
    learned: Learned = field(default_factory=Learned)

    def __bool__(self) -> bool:
        return bool(self.given)

    @cached_property
    def given(self) -> dict[Key, Verdict]:
        """The verdicts that count, oldest first. Each replaced any on its fact or a mirror."""
        return {verdict.key: verdict for verdict in self._by_key.values()}

    def on(self, key: Key) -> Verdict | None:
        """Return the verdict that counts for a pair, or for a fact or its mirror."""
        return self._by_key.get(key)

    def keys_of(self, verdict: Verdict) -> tuple[Key, ...]:
        """Return a verdict's keys, without a mirror that the user's schema has since denied."""
        denied = self._denied_mirrors if verdict.mirrors else ()
        return verdict.key, *(x for x in verdict.mirrors if {verdict.key[1], x[1]} not in denied)

    def number_of(self, verdict: Verdict) -> int:
        """Return a verdict's position in the history, from 1. It never changes."""
        return self._numbers[verdict.time, verdict.key]

    def with_entries(self, entries: Iterable[Verdict]) -> Self:
        """Return a copy whose history also has these entries.

        Of one that it has already, it only learns what more the source has shown.
        """
        history = list(self.history)
        for entry in entries:
            if number := self._numbers.get((entry.time, entry.key)):
                known = history[number - 1]
                shown = (fact for fact in known.keys if fact in known.shown + entry.shown)
                history[number - 1] = known._replace(shown=tuple(shown))
            else:
                history.append(entry)
        return self if tuple(history) == self.history else replace(self, history=tuple(history))

    def in_force(self) -> list[Verdict]:
        """Return the verdicts that count and are not set aside."""
        return [verdict for key, verdict in self.given.items() if self.states[key] != SET_ASIDE]

    def facts(self, is_true: bool) -> pd.DataFrame:
        """Return the accepted or the rejected facts, with their mirrors."""
        return as_frame(key for key in self._keys(is_true) if len(key) == 3)

    def pairs(self, is_true: bool) -> pd.DataFrame:
        """Return the pairs that are one entity, or those that are two."""
        return as_frame((key for key in self._keys(is_true) if len(key) == 2), PAIR)

    def leads(self) -> pd.DataFrame:
        """Return the reviewed leads, with `is_true` and their estimates."""
        return pd.DataFrame(
            dict(zip(COLUMNS, verdict.key, strict=True), is_true=verdict.is_true)
            | dict(verdict.estimates)
            for verdict in self.in_force()
            if verdict.estimates
        )

    def pending(self, is_true: bool) -> list[Key]:
        """Return the facts that the source has yet to gain, or those that it has yet to lose.

        An undirected edge is gained once, and is lost in each direction in which it is written.
        """
        facts = [
            fact
            for key, verdict in self.given.items()
            if self.states[key] == PENDING and verdict.is_true == is_true and not verdict.is_pair
            for fact in self.keys_of(verdict)
            if fact not in self._agreeing
        ]
        if not is_true:
            written = self._as_written(facts)
            return [fact for fact in facts if fact in written]
        edges: dict[Key, Key] = {}
        for fact in facts:
            edges.setdefault(self.edge_of(fact), fact)
        return [*edges.values()]

    @cached_property
    def states(self) -> dict[Key, str]:
        """Whether each verdict that counts is `PENDING`, `DONE` or `SET_ASIDE`."""
        return {
            key: self._pair_state(verdict) if verdict.is_pair else self._fact_state(verdict)
            for key, verdict in self.given.items()
        }

    def settled(self, with_rejections: bool = True) -> Self:
        """Return a copy that remembers what the source shows now, so that a later edit counts."""

        def updated(entry: Verdict) -> Verdict:
            is_wanted = not entry.is_pair and (entry.is_true or with_rejections)
            if not is_wanted or self.given.get(entry.key) is not entry:
                return entry
            shown = (fact for fact in entry.keys if fact in entry.shown or fact in self._agreeing)
            return entry._replace(shown=tuple(shown))

        history = tuple(map(updated, self.history))
        return self if history == self.history else replace(self, history=history)

    def stated(self, facts: Iterable[Key]) -> set[Key]:
        """Return those of the facts that the source states. An undirected one may be reversed."""
        facts = list(facts)
        reverses = [fact[::-1] for fact in facts if fact[1] in self.undirected]
        edges = {*map(self.edge_of, self._as_written(facts + reverses))}
        return {fact for fact in facts if self.edge_of(fact) in edges}

    def edge_of(self, fact: Key) -> Key:
        """Return the fact, or for an undirected one the same key whichever end comes first."""
        return min(fact, fact[::-1]) if fact[1] in self.undirected else fact

    @cached_property
    def undirected(self) -> set[str]:
        """The relations in which a fact and its reverse are one edge."""
        assert self.data
        relations = self.data.relations
        return {*relations[self.data.schema.is_undirected(np.arange(len(relations)))]}

    def mirrors_of(self, facts: Sequence[Key]) -> dict[Key, tuple[Key, ...]]:
        """Return the facts that say the same as each fact that has any, by today's schema."""
        found: dict[Key, tuple[Key, ...]] = {}
        if facts:
            assert self.data
            # A mirror depends on the relation alone, and a run may have lost a fact's entities.
            relations = self.data.encode(as_frame(facts))[:, 1]
            positions = np.flatnonzero(relations >= 0)
            probes = np.tile(np.array([0, 0, 1], np.int32), (len(positions), 1))
            probes[:, 1] = relations[positions]
            rows, mirrors = self.data.schema.mirrors(probes)
            for row, relation in zip(positions[rows], mirrors[:, 1], strict=True):
                fact = facts[row]
                if (mirror := (fact[2], self.data.relations[relation], fact[0])) != fact:
                    found[fact] = (*found.get(fact, ()), mirror)
        return found

    def knows(self, key: Key) -> bool:
        """Return whether the source has every label of a fact or a pair."""
        return all(end in self.entities for end in ends_of(key)) and (
            len(key) == 2 or key[1] in self.relations
        )

    def unlinked(self, key: Key) -> tuple[str, ...]:
        """Return the entities of a fact or a pair that have node data, but are in no fact."""
        return tuple(end for end in ends_of(key) if end in self._unlinked)

    @cached_property
    def entities(self) -> pd.Index:
        """The entities of the source, with the new ones that its node data describes."""
        assert self.data
        ends = [end for fact in self.learned.removed for end in fact[::2]]
        return _with_labels(self.data.with_described().entities, ends)

    @cached_property
    def relations(self) -> pd.Index:
        """The relations of the source."""
        assert self.data
        return _with_labels(self.data.relations, [fact[1] for fact in self.learned.removed])

    def _as_written(self, facts: list[Key]) -> set[Key]:
        """Return those of the facts that the source states with their ends in this order."""
        if not facts:
            return set()
        assert self.data
        found = {*compress(facts, self.data.contains(self.data.encode(as_frame(facts))))}
        return (found - {*self.learned.added}) | ({*self.learned.removed} & {*facts})

    def _keys(self, is_true: bool) -> list[Key]:
        return [
            key
            for verdict in self.in_force()
            if verdict.is_true == is_true
            for key in self.keys_of(verdict)
        ]

    @cached_property
    def _by_key(self) -> dict[Key, Verdict]:
        undone = {entry.undoes for entry in self.history if entry.undoes}
        found: dict[Key, Verdict] = {}
        for entry in sorted(self.history, key=lambda entry: entry.time):
            if entry.undoes or entry.time in undone:
                continue
            for key in self.keys_of(entry):
                for replaced in self.keys_of(found[key]) if key in found else ():
                    del found[replaced]
            if entry.is_true is not None:
                found |= dict.fromkeys(self.keys_of(entry), entry)
        return found

    @cached_property
    def _unlinked(self) -> set[str]:
        assert self.data
        if self.data.attributes is None:
            return set()
        ends = self.data.known()[:, [HEAD, TAIL]].ravel()
        counts = np.bincount(ends, minlength=len(self.entities))
        for facts, step in ((self.learned.added, -1), (self.learned.removed, 1)):
            labels = [end for fact in facts for end in fact[::2]]
            np.add.at(counts, self.entities.get_indexer(labels), step)
        return {*self.entities[counts == 0]}

    def _lost_ends(self, verdict: Verdict) -> set[str]:
        """Return a verdict's entities that have left the source, or have lost all their facts."""
        gone = {end for end in ends_of(verdict.key) if end not in self.entities}
        return gone | ({*self.unlinked(verdict.key)} - {*verdict.unlinked})

    @cached_property
    def _denied_mirrors(self) -> list[set[str]]:
        """The one or two relations of each mirror that a declaration denies."""
        rules = self.data.declarations.rules if self.data else ()
        return [
            {rule.relation, rule.other or rule.relation}
            for rule in rules
            if rule.kind in (Kind.SYMMETRIC, Kind.INVERSE, Kind.UNDIRECTED) and not rule.holds
        ]

    @cached_property
    def _numbers(self) -> dict[tuple[str, Key], int]:
        return {(entry.time, entry.key): number for number, entry in enumerate(self.history, 1)}

    @cached_property
    def _survivors(self) -> dict[str, str]:
        """For each entity that a merge has taken out of the source, one that stands for it."""
        found: dict[str, str] = {}
        pairs = [key for key, verdict in self.given.items() if verdict.is_pair and verdict.is_true]
        lost = {label for pair in pairs for label in self._lost_ends(self.given[pair])}
        for cluster in clusters(pairs):
            if present := [label for label in cluster if label not in lost]:
                found |= {label: present[0] for label in cluster if label not in present}
        return found

    @cached_property
    def _agreeing(self) -> set[Key]:
        """The judged facts on which the source agrees with the verdict."""
        rejected = {
            key for key, found in self._by_key.items() if len(key) == 3 and not found.is_true
        }
        accepted = {
            key: renamed(key, self._survivors)
            for key, found in self._by_key.items()
            if len(key) == 3 and found.is_true
        }
        stated = self.stated([*rejected, *accepted.values()])
        return (rejected - stated) | {
            fact
            for fact, merged in accepted.items()
            # A merge leaves nothing of a fact that linked the two entities.
            if merged in stated or (merged[0] == merged[2] and fact[0] != fact[2])
        }

    def _fact_state(self, verdict: Verdict) -> str:
        keys = {*self.keys_of(verdict)}
        if not self._agreeing.issuperset(keys.intersection(verdict.shown)):
            return SET_ASIDE
        if self._agreeing.issuperset(keys):
            # A removal may take an entity's last fact. A rejected lead changed nothing.
            is_moot = verdict.kind == LEAD and not self.knows(renamed(verdict.key, self._survivors))
            return SET_ASIDE if is_moot else DONE
        return PENDING if self.knows(verdict.key) and not self._lost_ends(verdict) else SET_ASIDE

    def _pair_state(self, verdict: Verdict) -> str:
        if not self._lost_ends(verdict):
            return PENDING if verdict.is_true else DONE
        survivors = [self._survivors.get(label, label) for label in verdict.key]
        has_lost_keeper = verdict.keep in self._survivors and survivors[0] in verdict.key
        return DONE if self.knows(tuple(survivors)) and not has_lost_keeper else SET_ASIDE


def as_frame(keys: Iterable[Key], columns: list[str] = COLUMNS) -> pd.DataFrame:
    """Return facts, or pairs, as a frame of labels."""
    return pd.DataFrame(list(keys), columns=columns, dtype=object)


def as_keys(rows: pd.DataFrame) -> list[Key]:
    """Return a frame's rows as tuples of labels."""
    return list(rows.itertuples(index=False, name=None))


def columns_of(key: Key) -> list[str]:
    """Return the names of the labels of a fact or a pair."""
    return PAIR if len(key) == 2 else COLUMNS


def ends_of(key: Key) -> Key:
    """Return the two entities of a fact or a pair."""
    return key[0], key[-1]


def renamed(fact: Key, labels: Mapping[str, str]) -> Key:
    """Return a fact with new labels for its head and its tail, where `labels` has any."""
    head, relation, tail = fact
    return labels.get(head, head), relation, labels.get(tail, tail)


def clusters(pairs: Iterable[Key]) -> list[list[str]]:
    """Return the groups of labels that the pairs join, each in sorted order."""
    # SciPy's DisjointSet is slow to import, which would delay the start of `predict`.
    groups: dict[str, list[str]] = {}
    for pair in pairs:
        smaller, larger = sorted((groups.setdefault(label, [label]) for label in pair), key=len)
        if smaller is not larger:
            larger += smaller
            groups |= dict.fromkeys(smaller, larger)
    return sorted(sorted(group) for label, group in groups.items() if label == group[0])


def _with_labels(labels: pd.Index, more: list[str]) -> pd.Index:
    lacking = [label for label in dict.fromkeys(more) if label not in labels]
    return labels.append(pd.Index(lacking, object)) if lacking else labels
