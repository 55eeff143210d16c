"""Fitting a graph's `FactModel` to its trial.

If gaps are random, missing facts look like hidden ones. So among a trial's facts of any one look,
the odds of being a hidden one are the probability of being true, times the facts that were hidden
for each that is missing.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from kbfactor.inference import completeness
from kbfactor.inference.completeness import ODDS, USUAL_ODDS, Evidence, bell
from kbfactor.inference.fact_model import (
    HOLD_ODDS,
    FactModel,
    are_further,
    expit,
    features,
    parts_of,
    share_of_gaps,
)

_ENOUGH_HIDDEN = 10  # among a trial's answers
_SUREST = 0.99  # the quantile of their probabilities that shows whether any are sure
_MIN_TRUST = 0.25  # with a lower one, the model is rough
# A trial on so few facts cannot show that a graph lacks less than is usual. With four times as
# many, it can show the least odds.
_FEW_FACTS = 1000
# Among sure facts, the probability has no room to say which are the surest. So their order is
# fitted as if the graph lacked no more facts than a long list holds.
_LONG_LIST = 1000

# A *reading* of a trial is one of these values of `FactModel.single_share`, with a shift of all
# log-odds. Each relation has a further shift, its offset.
_SINGLE_SHARES = np.array([0.01, 0.3, 0.9])
_SHIFTS = np.linspace(-1.5, 1.5, 7)
_OFFSETS = np.linspace(-3.5, 3.5, 15, dtype=np.float32)  # both shifts together
_LINKS = slice(-3, -1)  # the features `clash` and `support`

# How far a fit may stray from where it starts, as standard deviations.
_OF_SCALE = 0.2  # of all weights together, as a share of their size
_OF_WEIGHT = 0.08
_OF_SHIFT = 0.5  # and of the weights of the links
_OF_OFFSET = 0.6
_STEPS = 6
_STEP_SIZE = 0.8


class Examples(NamedTuple):
    """The candidates and the hidden facts of a trial, as a model sees them."""

    features: np.ndarray  # (n, weights)
    relations: np.ndarray  # (n,)
    is_hidden: np.ndarray  # (n,)
    hidden_odds: np.ndarray  # (n,): the facts that were hidden for each that is missing


def estimate(
    trial: pd.DataFrame,
    unanswered: tuple[np.ndarray, np.ndarray],
    start: np.ndarray,
    fact_count: int,
) -> FactModel:
    """Return the model of a graph, from the pool of its trial.

    `unanswered` is as `MissingAnswers` gives it, and `start` are the weights for a graph of which
    nothing is known.
    """
    count = len(unanswered[0])
    least = USUAL_ODDS * min(1, _FEW_FACTS / fact_count) ** 3

    def with_gaps(weights: np.ndarray, evidence: Evidence) -> FactModel:
        """Return a model that has these weights, no offsets, and the odds of the evidence."""
        odds, exceptions, readings = completeness.gaps(evidence, unanswered)
        odds = np.maximum(odds, least)
        single_share = readings.reshape(len(_SINGLE_SHARES), -1).sum(axis=1) @ _SINGLE_SHARES
        first_odds = completeness.first_odds(*unanswered, odds)
        is_rough = evidence.trust < _MIN_TRUST
        offsets = np.zeros(count)
        return FactModel(
            weights, offsets, odds, first_odds, exceptions, float(single_share), is_rough
        )

    if trial.empty or trial["hidden"].sum() < _ENOUGH_HIDDEN:  # so few would only mislead
        return with_gaps(start, Evidence.none(len(_SINGLE_SHARES)))._replace(is_rough=True)

    pool = {name: trial[name].to_numpy() for name in trial}

    def fitted(model: FactModel, scale: float = 1) -> FactModel:
        """Return the model with its weights refitted, at a multiple of its apparent odds."""
        odds = scale * np.add(*model.odds_of(pool))
        examples = Examples(
            features(pool, odds), pool["relation"], pool["hidden"], pool["rate"] / odds
        )
        weights, offsets = fit(examples, model.weights, _pull(model.weights), count)
        return model._replace(weights=weights, offsets=offsets)

    # A curve that could bend freely would fit any smaller odds as well. So the odds are weighed
    # with the weights held, but for those of the links, which differ most between graphs.
    reader = _Reader(pool, start)
    first = fitted(with_gaps(start, reader.evidence(start)))
    weights = start.copy()
    weights[_LINKS] = (start + first.weights)[_LINKS] / 2  # a full step takes gaps for noise
    model = with_gaps(weights, reader.evidence(weights))
    missing = fact_count * np.median(model.odds[pool["relation"]])
    if missing > _LONG_LIST:
        model = fitted(model, _LONG_LIST / missing)
    return fitted(model)


def fit(
    examples: Examples, start: np.ndarray, pull: np.ndarray, relation_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and the relations' offsets, by Fisher scoring.

    The prior of the weights is normal, around `start` and with the precision matrix `pull`.
    """
    inputs, relations, is_hidden, hidden_odds = examples
    weights = start
    offsets = np.zeros(relation_count)

    def derivatives() -> tuple[np.ndarray, np.ndarray]:
        """Return the slope and the curvature of each example's loss."""
        true = expit(inputs @ weights + offsets[relations])
        odds = true * hidden_odds
        hidden = odds / (1 + odds)
        return (hidden - is_hidden) * (1 - true), hidden / (1 + odds) * (1 - true) ** 2

    for _ in range(_STEPS):
        slopes, curvatures = derivatives()
        hessian = (inputs.T * curvatures) @ inputs + pull
        step = np.linalg.solve(hessian, slopes @ inputs + pull @ (weights - start))
        # A full step can overshoot where the probabilities are near 0 or 1.
        weights = weights - _STEP_SIZE * step / max(1, np.std(inputs @ step))
        slopes, curvatures = (np.bincount(relations, x, relation_count) for x in derivatives())
        step = (slopes + offsets / _OF_OFFSET**2) / (curvatures + 1 / _OF_OFFSET**2)
        offsets = offsets - _STEP_SIZE * step.clip(-1, 1)
    return weights, offsets


def _pull(weights: np.ndarray) -> np.ndarray:
    """Return the precision matrix of a prior around some weights."""
    spreads = np.r_[np.full(len(weights) - 3, _OF_WEIGHT), np.full(3, _OF_SHIFT)]
    covariance = np.diag(spreads**2) + _OF_SCALE**2 * np.outer(weights, weights)
    # At any other odds of a gap, a fact's odds must follow in proportion, as Bayes has it.
    return np.linalg.inv(covariance) + 1e6 * np.outer(HOLD_ODDS, HOLD_ODDS)


class _Reader:
    """Works out how likely a trial is, at each of `ODDS` and under each reading."""

    def __init__(self, pool: dict[str, np.ndarray], start: np.ndarray) -> None:
        self._start = start
        self._is_hidden = pool["hidden"]
        self._usual = features(pool, USUAL_ODDS)
        self._relations, numbers = np.unique(pool["relation"], return_inverse=True)
        positions = 2 * numbers + parts_of(pool), np.arange(len(numbers))
        shape = 2 * len(self._relations), len(numbers)
        self._by_part = sparse.csr_array((np.ones(len(numbers), np.float32), positions), shape)
        is_further = self._is_hidden & are_further(pool) & (parts_of(pool) == 0)
        hidden = self._by_part @ self._is_hidden
        self._further_shares = (self._by_part @ is_further + 0.5) / (hidden + 1)

        shares = _SINGLE_SHARES if pool["inverse"].any() else _SINGLE_SHARES[:1]
        odds = np.array([ODDS[:, None] * share_of_gaps(pool, share) for share in shares])
        logits = np.array([[features(pool, row) @ start for row in rows] for rows in odds])
        # Both have the shape (n, single shares, 1, odds).
        self._logits = logits.transpose(2, 0, 1)[:, :, None]
        self._missing = (odds / pool["rate"]).transpose(2, 0, 1)[:, :, None].astype(np.float32)

    def evidence(self, weights: np.ndarray) -> Evidence:
        """Return what the trial says under weights that differ from the start only in the links."""
        logits = self._logits + (self._usual @ (weights - self._start))[:, None, None, None]
        false = np.exp(-logits.clip(-40), dtype=np.float32) * np.exp(-_OFFSETS[:, None])
        ratios = self._missing * (1 + false)  # the candidates for each hidden fact
        ratios[~self._is_hidden] **= -1
        losses = self._by_part @ np.log1p(ratios).reshape(len(ratios), -1)
        logs = -losses.reshape(-1, *ratios.shape[1:]).astype(np.float64)
        highest = logs.max(axis=2, keepdims=True)
        offset_priors = bell(_OFFSETS - _SHIFTS[:, None], _OF_OFFSET)
        logs = np.log(offset_priors @ np.exp(logs - highest)) + highest
        logs = np.broadcast_to(logs, (len(logs), len(_SINGLE_SHARES), *logs.shape[2:]))
        return Evidence(
            self._relations,
            logs.reshape(len(self._relations), 2, -1, len(ODDS)),
            np.tile(np.log(bell(_SHIFTS, _OF_SHIFT)), len(_SINGLE_SHARES)),
            self._further_shares.reshape(-1, 2),
            float(np.quantile(expit(self._usual @ self._start), _SUREST)),
        )
