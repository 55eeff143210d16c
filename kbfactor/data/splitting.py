"""Holding out facts from training."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kbfactor.data.dataset import Dataset
from kbfactor.data.index import HEAD, RELATION, TAIL, Groups
from kbfactor.data.inverses import inverse_relations, mirrored_facts

logger = logging.getLogger(__name__)

_MOST_HELD_OUT = 20_000  # in one split; more would cost training facts and sharpen no metric


def hold_out(data: Dataset, fractions: Mapping[str, float]) -> Dataset:
    """Move these fractions of the training facts to other splits, as far as the graph allows.

    Training keeps every entity and relation, and a fact stays with its mirror. The draw depends
    on the facts alone, so that runs with different seeds share one split.
    """
    triples = data.ids["train"]
    wanted = {
        split: min(round(fraction * len(triples)), _MOST_HELD_OUT)
        for split, fraction in fractions.items()
    }
    held: dict[str, list[int]] = {split: [] for split in wanted}
    # Entities and relations are counted in one array, the relations after the entities.
    labels = triples + np.eye(3, dtype=np.int32)[RELATION] * (triples[:, [HEAD, TAIL]].max() + 1)
    uses_left = np.bincount(labels.ravel()).tolist()
    group_of = _mirror_groups(triples)
    groups = Groups(group_of, np.arange(len(triples)))
    # RandomState's stream is frozen across NumPy versions.
    order = np.random.RandomState(0).permutation(group_of.max() + 1)
    for start, stop in zip(*groups.spans(order), strict=True):
        short = [split for split in wanted if len(held[split]) < wanted[split]]
        if not short:
            break
        members = groups.values[start:stop]
        uses = Counter(labels[members].ravel().tolist())
        if all(uses_left[label] > count for label, count in uses.items()):
            for label, count in uses.items():
                uses_left[label] -= count
            held[min(short, key=lambda split: len(held[split]))].extend(members)

    ids = {split: triples[sorted(rows)] for split, rows in held.items()}
    sizes = " and ".join(f"{len(rows):,} for {split}" for split, rows in held.items())
    logger.warning("%s: of %s facts, held out %s.", data.name, f"{len(triples):,}", sizes)
    ids["train"] = np.delete(triples, [row for rows in held.values() for row in rows], axis=0)
    return replace(data, ids={**data.ids, **ids})


def _mirror_groups(triples: np.ndarray) -> np.ndarray:
    """A group number for each fact, shared with the facts that state it the other way round."""
    mirrors = mirrored_facts(triples)
    same = mirrors[mirrors["relation"] == mirrors["inverse"]]
    inverse = mirrors.merge(inverse_relations(triples), on=["relation", "inverse"])
    links = np.concatenate([same[["fact", "mirror"]], inverse[["fact", "mirror"]]])
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(triples), len(triples)))
    return connected_components(graph, directed=False)[1]
