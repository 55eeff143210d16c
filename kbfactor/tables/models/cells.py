"""A table as the samplers see it: numbers, of which a few are hidden to score the fit."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kbfactor.tables.models.likelihoods import Likelihood


class Cells(NamedTuple):
    """`values` has NaN for a gap. `seen` and `hidden` list each column's rows of that kind."""

    values: np.ndarray
    seen: list[np.ndarray]
    hidden: list[np.ndarray]

    @classmethod
    def of(cls, values: np.ndarray, hidden_share: float, random: np.random.Generator) -> "Cells":
        """Hide a share of the cells at random.

        A column's extremes are never hidden, so that every hidden cell is within the range of its
        maps.
        """
        present = ~np.isnan(values)
        hide = present & (random.random(values.shape) < hidden_share)
        for extreme in (np.nanargmin, np.nanargmax):
            hide[extreme(values, axis=0), np.arange(values.shape[1])] = False
        return cls(values, *([*map(np.flatnonzero, own.T)] for own in (present & ~hide, hide)))


def spans_of(likelihoods: Iterable[Likelihood]) -> tuple[list[slice], np.ndarray]:
    """Lay the likelihoods' pseudo-observations side by side in one matrix.

    Returns each likelihood's slice of the columns, and a mask of the columns whose weights are
    learned rather than pinned at zero.
    """
    spans, free = [], list[bool]()
    for own in likelihoods:
        spans.append(slice(len(free), len(free) + own.width))
        free += [True] * (own.width - 1) + [not own.is_pinned]
    return spans, np.array(free)
