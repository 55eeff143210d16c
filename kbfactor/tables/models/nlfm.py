"""The nested latent feature model (NLFM), which runs GLTM and GLFM in turn.

GLTM picks the types at a given rank. GLFM finds a number of features under those types, and that
number is GLTM's next rank.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from kbfactor.tables.models.glfm import GLFM
from kbfactor.tables.models.gltm import GLTM
from kbfactor.tables.models.likelihoods import Cells
from kbfactor.tables.requests import Schedule

Tick = Callable[[], object]  # called after each sweep
HIDDEN_SHARE = 0.01


class Loop(NamedTuple):
    shares: list[np.ndarray]
    rank: int  # that the loop ends with
    gltm_score: float | None
    glfm_score: float | None = None


def fit_types(
    cells: Cells,
    candidates: Sequence[Sequence[str]],
    rank: int,
    schedule: Schedule,
    random: np.random.Generator,
    tick: Tick,
) -> Loop:
    """Run GLTM once, and average each column's weights over the second half of the sweeps."""
    model = GLTM(cells, candidates, rank, schedule.gamma, random)
    kept, score = run(model, schedule.gltm_sweeps, tick, lambda: list(model.shares))
    return Loop([np.mean(own, axis=0) for own in zip(*kept, strict=True)], rank, score)


def nest(
    cells: Cells,
    candidates: Sequence[Sequence[str]],
    schedule: Schedule,
    random: np.random.Generator,
    tick: Tick,
) -> list[Loop]:
    """Alternate the two samplers. Each run starts afresh, and passes on only the rank or types."""
    loops, rank = [], schedule.rank
    for _ in range(schedule.loops):
        inner = fit_types(cells, candidates, rank, schedule, random, tick)
        types = [
            kinds[int(own.argmax())] for kinds, own in zip(candidates, inner.shares, strict=True)
        ]
        outer = GLFM(cells, types, random, rank, schedule.alpha)
        _, score = run(outer, schedule.typing_sweeps, tick, list)
        rank = max(1, outer.features.shape[1])
        loops.append(inner._replace(rank=rank, glfm_score=score))
    return loops


def run(
    model: GLFM | GLTM, sweeps: int, tick: Tick, observe: Callable[[], Any]
) -> tuple[list[Any], float | None]:
    """Run a sampler, treating the first half of the sweeps as burn-in.

    Returns what `observe` gave after each later sweep, and the mean log probability of the hidden
    cells, or None if none is hidden.
    """
    kept, logs = [], []
    for sweep in range(sweeps):
        model.sweep()
        if sweep >= sweeps // 2:
            kept.append(observe())
            logs.append(model.hidden_log_p())
        tick()
    if not len(logs[0]):
        return kept, None
    return kept, float(np.mean(logsumexp(logs, axis=0)) - np.log(len(logs)))
