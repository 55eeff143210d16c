"""Splitting a graph that has changed since a run, so that nothing once trained on is tested."""

import logging
from collections.abc import Collection
from dataclasses import replace
from fractions import Fraction
from hashlib import blake2b

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import counted
from kbfactor.data.dataset import SPLITS, Dataset, distinct, find_triples
from kbfactor.data.index import HEAD, RELATION, TAIL, in_order, pack, pair_keys
from kbfactor.data.splits.splitting import (
    FREE,
    TEST,
    TRAIN,
    assign_facts,
    split_by_time,
    with_assignments,
)
from kbfactor.data.verdicts import Key, Learned, Verdicts, as_frame

logger = logging.getLogger(__name__)

_WHOLE_SHARE = Fraction(9, 10)  # of the earlier facts, which the whole graph is taken to have
_ADDED_SHARE = Fraction(1, 10)  # of its own facts, which a file of additions may repeat


def updated(
    data: Dataset, earlier: Dataset, is_whole: bool | None = None, rejected: Collection[Key] = ()
) -> Dataset:
    """Return the new data, with what it keeps of the earlier run's.

    Args:
        data: The whole graph as it is now, or only additions to it.
        earlier: The graph as it was.
        is_whole: Which of the two `data` is. If None, the facts that they share must tell.
        rejected: Earlier facts that the whole graph may lack, since a verdict removes them.
    """
    is_reread = data.ids is not earlier.ids
    data = split_by_time(data)
    old, old_assignments = with_assignments(earlier)
    old_labels = earlier.decode(old)
    lacking = ~data.contains(data.encode(old_labels))
    count = len(distinct(data.known()))
    new_count = count - len(distinct(old[~lacking]))
    # Where the two disagree on whether a triple is true, the newer data wins.
    denied = lacking & (find_triples(old, earlier.encode(data.negative_labels())) >= 0)
    if is_whole is None:
        is_rejected = find_triples(old, earlier.encode(as_frame(rejected))) >= 0
        expected = ~(denied | (lacking & is_rejected))
        is_whole = _is_whole(data.name, lacking[expected], count - new_count, count)
    if is_whole:
        news = f"is taken as the whole graph: {lacking.sum():,} of the earlier facts are gone"
        gone = lacking
    else:
        news = "is added to the earlier run's facts"
        data = data.with_facts(old_labels[lacking & ~denied]).renumbered()
        data = replace(data, terms=earlier.terms | data.terms)
        gone = denied
    retired = np.union1d(earlier.retired, _hashes(old_labels[gone & (old_assignments != TEST)]))
    if is_reread:
        logger.warning("%s has %s new facts, and %s.", data.name, f"{new_count:,}", news)
    else:
        logger.warning("The facts are the earlier run's. To follow edits of your file, name it.")
    if denied.any():
        logger.warning("It marks %s of the earlier facts as false.", f"{denied.sum():,}")
    if earlier.attributes is not None:
        # An entity that has left the graph takes its node data with it.
        left = earlier.attributes["entity"].isin(earlier.entities.difference(data.entities))
        data = replace(data, attributes=earlier.attributes[~left]).with_attributes(data.attributes)
    names = earlier.names.within(data.with_described().entities, data.relations) | data.names
    data = replace(data, declarations=earlier.declarations | data.declarations)
    return replace(data, names=names, retired=retired).with_negatives(earlier.negative_labels())


def _is_whole(name: str, lacking: np.ndarray, old_count: int, count: int) -> bool:
    """Return whether data is the whole graph or additions, and refuse to guess.

    `lacking` flags each earlier fact that it lacks, and `old_count` of its `count` facts are old.
    """
    kept = len(lacking) - int(lacking.sum())
    if kept >= _WHOLE_SHARE * len(lacking):
        return True
    if old_count <= _ADDED_SHARE * count:
        return False
    raise InputError(
        f"{name} has {kept:,} of the {len(lacking):,} earlier facts, and {count - old_count:,} new "
        f"ones. Pass --whole if it is the whole graph now, which drops the other "
        f"{lacking.sum():,}, or --add to keep them."
    )


def require_same_relation(data: Dataset, earlier: Dataset, stem: str) -> None:
    """Refuse earlier facts that only seem new, since a list of pairs has another file name now.

    Such a list's one relation is named by the `stem` of its file.
    """
    if [*data.relations] != [stem] or stem in earlier.relations:
        return
    ends = earlier.entity_ids([*data.entities])[data.known()[:, [HEAD, TAIL]]]
    old = earlier.known()
    is_shared = np.isin(pair_keys(old), pack(*ends[(ends >= 0).all(axis=1)].T))
    counts = np.bincount(old[is_shared, RELATION], minlength=1)
    if 2 * counts.max() > len(ends):
        label = earlier.relations[counts.argmax()]
        raise InputError(
            f"The relation of {data.name} is named {stem!r} after its file, but most of its pairs "
            f"are earlier facts of {label!r}. Pass --relation-name with one of these two names."
        )


def carry_splits(data: Dataset, earlier: Dataset, target: str | None) -> Dataset:
    """Keep each earlier fact in its split. A new fact goes where the `updated` data puts it."""
    triples, given = with_assignments(data)
    if data.plan:
        triples = in_order(triples)
        given = np.full(len(triples), FREE)
    old, old_assignments = with_assignments(earlier)
    found = find_triples(triples, data.encode(earlier.decode(old)))
    assignments = np.where(found < 0, given, old_assignments[found])
    new = np.flatnonzero(found < 0)
    if len(data.retired):
        assignments[new[np.isin(_hashes(data.decode(triples[new])), data.retired)]] = TRAIN
    if moved := ((given == TEST) & (assignments != TEST)).sum():
        logger.warning("%s test facts were trained on before, and are not tested.", f"{moved:,}")
    return replace(assign_facts(data, triples, assignments, data.plan, target), plan=None)


def with_verdicts(verdicts: Verdicts, earlier: Dataset) -> Verdicts:
    """Return the verdicts with the data that follows from them, for a run to learn.

    The accepted facts join training, and the rejected ones leave every split. `earlier` is what
    the last run learned, whose training facts are never tested, even if they return.
    """
    assert verdicts.data
    learned = Learned(tuple(verdicts.pending(True)), tuple(verdicts.pending(False)))
    data = edited(verdicts.data, learned.added, learned.removed)
    if any(learned):
        counts = (counted(len(facts), "fact") for facts in learned)
        logger.warning("The verdicts add %s, and remove %s.", *counts)
    old, assignments = with_assignments(earlier)
    trained = earlier.decode(old[assignments != TEST])
    retired = np.union1d(data.retired, _hashes(trained[~data.contains(data.encode(trained))]))
    return Verdicts(verdicts.history, replace(data, retired=retired), learned)


def source_of(verdicts: Verdicts) -> Dataset:
    """Return the data without what a run has learned from the verdicts."""
    assert verdicts.data
    return edited(verdicts.data, verdicts.learned.removed, verdicts.learned.added)


def edited(data: Dataset, added: Collection[Key], removed: Collection[Key]) -> Dataset:
    """Return the data with more training facts, and without some facts of any split."""
    if not (added or removed):
        return data
    data = data.with_facts(as_frame(added)).renumbered()
    gone = data.encode(as_frame(removed))
    kept = {split: data.ids[split][find_triples(data.ids[split], gone) < 0] for split in SPLITS}
    if not len(kept["train"]):
        raise InputError("The verdicts reject every training fact. Change them with `review`.")
    # Built again, since an entity may have lost its only fact.
    new = Dataset.from_frames({split: data.decode(ids) for split, ids in kept.items()}, data.name)
    fields = {name: getattr(new, name) for name in ("entities", "relations", "ids", "negatives")}
    return replace(data, **fields, unmatched_negatives=None).with_negatives(data.negative_labels())


def _hashes(facts: pd.DataFrame) -> np.ndarray:
    """Return a hash of each fact, by which it is known after its labels have left the graph."""
    texts = ("\0".join(fact).encode(errors="replace") for fact in facts.to_numpy())
    return np.frombuffer(b"".join(blake2b(t, digest_size=8).digest() for t in texts), "<i8")
