"""Splitting a graph that has changed since a run, so that nothing once trained on is tested."""

import logging
from dataclasses import replace
from hashlib import blake2b

import numpy as np
import pandas as pd

from kbfactor.data.dataset import Dataset, distinct, find_triples
from kbfactor.data.index import in_order
from kbfactor.data.splits.splitting import (
    FREE,
    TEST,
    TRAIN,
    assign_facts,
    split_by_time,
    with_assignments,
)

logger = logging.getLogger(__name__)


def updated(data: Dataset, earlier: Dataset) -> Dataset:
    """Return the new data, with what it keeps of the earlier run's.

    `data` is the whole graph, unless it lacks most earlier facts: then it adds to them.
    """
    data = split_by_time(data)
    old, old_assignments = with_assignments(earlier)
    old_labels = earlier.decode(old)
    lacking = ~data.contains(data.encode(old_labels))
    new_count = len(distinct(data.known())) - len(distinct(old[~lacking]))
    # Where the two disagree on whether a triple is true, the newer data wins.
    denied = lacking & (find_triples(old, earlier.encode(data.negative_labels())) >= 0)
    if lacking.mean() > 0.5:
        news = "lacks most of the earlier run's facts, so it is added to them"
        data = data.with_facts(old_labels[lacking & ~denied]).renumbered()
        gone = denied
    else:
        news = f"is taken as the whole graph: {lacking.sum():,} of the earlier facts are gone"
        gone = lacking
    retired = np.union1d(earlier.retired, _hashes(old_labels[gone & (old_assignments != TEST)]))
    logger.warning("%s has %s new facts, and %s.", data.name, f"{new_count:,}", news)
    if denied.any():
        logger.warning("It marks %s of the earlier facts as false.", f"{denied.sum():,}")
    if earlier.attributes is not None:
        # An entity that has left the graph takes its node data with it.
        left = earlier.attributes["entity"].isin(earlier.entities.difference(data.entities))
        data = replace(data, attributes=earlier.attributes[~left]).with_attributes(data.attributes)
    names = earlier.names.within(data.with_described().entities, data.relations) | data.names
    return replace(data, names=names, retired=retired).with_negatives(earlier.negative_labels())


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


def _hashes(facts: pd.DataFrame) -> np.ndarray:
    """Return a hash of each fact, by which it is known after its labels have left the graph."""
    texts = ("\0".join(fact).encode(errors="replace") for fact in facts.to_numpy())
    return np.frombuffer(b"".join(blake2b(t, digest_size=8).digest() for t in texts), "<i8")
