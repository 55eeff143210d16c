"""A rough chance that each entity is a query's next answer: a mixture of what each source says."""

import numpy as np

from kbfactor.compiled import compiled_sum

_OF_PATHS, _OF_CONSTANTS, _OF_FREQUENCY, _OF_EMBEDDINGS = 0.4, 0.15, 0.02, 0.4
_OF_ITSELF = 1e-3  # no path leads back to the given entity


def blend(
    answers: np.ndarray,
    entity: int,
    scores: np.ndarray | None,
    path_votes: np.ndarray,
    constant_votes: np.ndarray,
    frequencies: np.ndarray,
) -> np.ndarray:
    """The known `answers` get -1. Their votes and frequencies are overwritten."""
    prior = np.zeros_like(frequencies)
    _add_shares(prior, path_votes, _OF_PATHS, answers)
    _add_shares(prior, constant_votes, _OF_CONSTANTS, answers)
    _add_shares(prior, frequencies, _OF_FREQUENCY, answers)
    if scores is not None:
        logits = scores.copy()
        logits[answers] = -np.inf
        logits -= logits.max()
        # Clipped, since denormal numbers are slow.
        np.exp(np.maximum(logits, -40, out=logits), out=logits)
        _add_shares(prior, logits, _OF_EMBEDDINGS, answers)
    prior[entity] += _OF_ITSELF
    prior[answers] = -1
    return prior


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
