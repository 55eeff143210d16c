"""A table as both samplers see it: numbers, some of them hidden for scoring."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kbfactor.tables.models.likelihoods import Likelihood


class Cells(NamedTuple):
    """`values` has NaN where a cell is missing. The other two have each column's rows."""

    values: np.ndarray
    seen: list[np.ndarray]
    hidden: list[np.ndarray]

    @classmethod
    def of(cls, values: np.ndarray, hidden_share: float, random: np.random.Generator) -> "Cells":
        """A column's extremes stay seen, so that every hidden cell is within its maps' range."""
        present = ~np.isnan(values)
        hide = present & (random.random(values.shape) < hidden_share)
        for extreme in (np.nanargmin, np.nanargmax):
            hide[extreme(values, axis=0), np.arange(values.shape[1])] = False
        return cls(values, *([*map(np.flatnonzero, own.T)] for own in (present & ~hide, hide)))


def spans_of(likelihoods: Iterable[Likelihood]) -> tuple[list[slice], np.ndarray]:
    """Each one's pseudo-columns, side by side; and for each of those, whether its weights move."""
    spans, free = [], list[bool]()
    for own in likelihoods:
        spans.append(slice(len(free), len(free) + own.width))
        free += [True] * (own.width - 1) + [not own.is_pinned]
    return spans, np.array(free)
