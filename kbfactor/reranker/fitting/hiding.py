"""Choosing the facts to hide from a graph, so that a network can learn to find them again."""

from dataclasses import replace

import numpy as np

from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, RELATION, TAIL, pack
from kbfactor.ranking.calibration import MIN_FACTS

HIDDEN_SHARE = 0.2
_OTHERS_SHARE = 0.05
_MAX_HIDDEN = 30_000
_MAX_OF_A_RELATION = 0.25
_MAX_LONE_FACTS = 10  # of an entity that may lose them all


def hide_entities(
    facts: Facts, is_described: np.ndarray, count: float, random: np.random.Generator
) -> tuple[Facts, np.ndarray]:
    """Return the facts that are kept, and about `count` hidden ones (n, 3).

    Those are all the facts of some entities, so only node data can find them.
    """
    degrees = facts.entity_occurrences
    few = np.flatnonzero(is_described[: len(degrees)] & (degrees <= _MAX_LONE_FACTS))
    few = random.permutation(few)
    chosen = few[np.cumsum(degrees[few]) <= count]
    gone = np.isin(facts.triples[:, [HEAD, TAIL]], chosen).any(axis=1)
    return replace(facts, triples=facts.triples[~gone]), facts.triples[gone]


def hide(
    facts: Facts, valid: np.ndarray, random: np.random.Generator, with_others: bool = False
) -> tuple[Facts, np.ndarray]:
    """Return the facts that are kept, and the hidden ones (n, 3) to ask for.

    These take after `valid`: in their relations, and in whether another fact links their pair.
    `with_others` adds a share of the relations that it lacks, as a rare target gives too few.
    """
    triples = facts.triples
    relations = triples[:, RELATION]
    pairs, pair_of, sizes = np.unique(_pairs(triples), return_inverse=True, return_counts=True)
    has_company = sizes[pair_of] > 1
    valid_linked = np.isin(_pairs(valid), pairs)
    if len(valid) < MIN_FACTS:  # too few to take after
        valid = triples
        valid_linked = np.zeros(len(triples), bool)
    counts = np.bincount(relations, minlength=facts.relation_count)
    scale = min(HIDDEN_SHARE * len(triples), _MAX_HIDDEN) / len(valid)

    def choose(linked: bool) -> np.ndarray:
        wanted = np.bincount(valid[valid_linked == linked, RELATION], minlength=len(counts))
        quotas = np.minimum(scale * wanted[: len(counts)], _MAX_OF_A_RELATION * counts)
        if with_others and not linked:
            others = ~np.isin(np.arange(len(counts)), valid[:, RELATION])
            quotas[others] = counts[others] * min(_OTHERS_SHARE, _MAX_HIDDEN / 2 / len(triples))
        order = np.lexsort((random.random(len(triples)), has_company != linked, relations))
        ranks = np.argsort(order) - (np.cumsum(counts) - counts)[relations]
        return ranks < np.floor(quotas + random.random(len(quotas)))[relations]

    alone = choose(False)
    linked = choose(True) & has_company
    gone = _sparing_last_facts(facts, linked | np.isin(pair_of, pair_of[alone]))
    return replace(facts, triples=triples[~gone]), triples[gone & (alone | linked)]


def hide_any(facts: Facts, most: int, random: np.random.Generator) -> tuple[Facts, np.ndarray]:
    """Return the facts that are kept, and up to `most` hidden ones (n, 3), drawn evenly."""
    triples = facts.triples
    gone = random.permutation(len(triples)) < min(HIDDEN_SHARE * len(triples), most)
    gone = _sparing_last_facts(facts, gone)
    return replace(facts, triples=triples[~gone]), triples[gone]


def _sparing_last_facts(facts: Facts, gone: np.ndarray) -> np.ndarray:
    """Return the flags (facts,) of those to hide, without any of an entity that would lose all."""
    left = replace(facts, triples=facts.triples[~gone]).entity_occurrences
    return gone & left[facts.triples[:, [HEAD, TAIL]]].all(axis=1)


def _pairs(triples: np.ndarray) -> np.ndarray:
    """Return a key for each triple's two entities, in either order."""
    return pack(*np.sort(triples[:, [HEAD, TAIL]], axis=1).T)
