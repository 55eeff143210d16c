"""Choosing a query's candidates by their prior, which is a blend of every source's votes."""

from collections.abc import Sequence

import numpy as np

from kbfactor.compiled import compiled_sum
from kbfactor.ranking.top import take_best
from kbfactor.rerank.interfaces import CandidateSource, Query

_OF_ITSELF = 1e-3  # the given entity's own prior, since no path leads back to it
_OPEN_PART = 4  # a quarter of a list stays open to entities that the user did not allow


def blend(query: Query, sources: Sequence[CandidateSource], absent: np.ndarray) -> np.ndarray:
    """A rough chance that each entity is the next answer, or -1 for a known or `absent` one."""
    prior = np.zeros(query.index.entity_count, np.float32)
    for source in sources:
        _add_shares(prior, source.votes(query), source.weight, query.answers)
    prior[query.entity] += _OF_ITSELF
    prior[query.answers] = prior[absent] = -1
    return prior


def choose(prior: np.ndarray, allowed: np.ndarray | None, candidates: np.ndarray) -> None:
    """Fill `candidates` with the entities of the highest prior, best first.

    The `allowed` entities have the first claim on the list. Some places stay open to all, because
    otherwise a poor allowed answer would get the probability that belongs to the good ones.
    """
    if allowed is None:
        take_best(prior, candidates)
        return
    favoured, order = candidates[len(candidates) // _OPEN_PART :], prior.astype(np.float64)
    take_best(np.where(allowed, prior, np.float32(-1)), favoured)
    order[favoured[allowed[favoured] & (prior[favoured] >= 0)]] += 2  # no prior is over 1
    take_best(order, candidates)
    candidates[:] = candidates[np.argsort(-prior[candidates], kind="stable")]


@compiled_sum
def _add_shares(prior: np.ndarray, votes: np.ndarray, weight: float, answers: np.ndarray) -> None:
    for answer in answers:
        votes[answer] = 0
    total = np.float32(1e-3)
    for place in range(len(votes)):
        total += votes[place]
    scale = np.float32(weight / total)
    for place in range(len(votes)):
        prior[place] += scale * votes[place]
