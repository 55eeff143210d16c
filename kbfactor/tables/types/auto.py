"""`--method auto`: each type's weight is a prior times the evidence of the column's values."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from kbfactor.tables.reading.columns import Column
from kbfactor.tables.types.ordering import Context, LevelMeans
from kbfactor.tables.types.shapes import continuous_scores, count_log_factor, smoothness_log_factor
from kbfactor.tables.types.wording import coded_order, has_catch_all, stated_order

_MAX_ROWS = 20_000  # for the evidence across columns
_LONGEST_SCALE = 12  # levels, past which a count is likelier than a scale
_MAX_CODES = 60
_MAX_SAID = 8.0  # the cap on the log odds from any one kind of evidence

Weights = dict[str, float]


class Judge:
    """Weighs the candidate types of each column. A column is named by its `place` in the list."""

    def __init__(self, columns: Sequence[Column], random: np.random.Generator) -> None:
        rows = np.sort(random.permutation(len(columns[0].values))[:_MAX_ROWS])
        self._columns, self._context = columns, Context(columns, rows)
        numeric = [np.unique(column.seen) for column in columns if column.levels is None]
        self._ranges = Counter((own[0], own[-1]) for own in numeric if len(own) > 2)

    def order(self, place: int) -> np.ndarray:
        """The likeliest order of a column of text, as positions in its levels."""
        return self._text_order(place)[0]

    def weights(self, place: int) -> Weights:
        column = self._columns[place]
        levels, counts = np.unique(column.seen, return_counts=True)
        if column.levels is not None:
            odds = self._text_order(place)[1]
            scores = {"categorical": 0, "ordinal": odds} if len(levels) > 2 else {"binary": 0.0}
        elif len(levels) == 2 and (counts.max() > 1 or np.ptp(levels) == 1):
            scores = {"binary": 0.0}
        elif column.is_whole:
            scores = self._whole_scores(place, levels, counts)
        else:
            scores = continuous_scores(column.seen)
            if len(levels) <= _LONGEST_SCALE and counts.mean() >= 10:  # half stars, or doses
                scores["ordinal"] = max(scores.values()) + 1
        return dict(zip(scores, softmax(list(scores.values())).tolist(), strict=True))

    def _text_order(self, place: int) -> tuple[np.ndarray, float]:
        """The likeliest order of a column of text, and the log odds that the column is ordinal."""
        levels = self._columns[place].levels or []
        if (stated := stated_order(levels)) is not None:
            return stated, 4.0
        if not 2 < len(levels) <= _MAX_CODES:
            return np.arange(len(levels)), -_MAX_SAID
        means = self._context.levels_of(place, np.arange(len(levels)))
        best = means.best_order()
        options = [(best, -0.7 - 4 * has_catch_all(levels) + means.log_factor_of_any(best))]
        if (coded := coded_order(levels)) is not None:  # such as A, B, C or q1, q2, q3
            counts = np.bincount(self._columns[place].seen.astype(int))[coded]
            options.append((coded, -0.5 + _order_evidence(means, coded, counts)))
        odds = np.logaddexp.reduce([own for _, own in options])
        return max(options, key=lambda option: option[1])[0], _capped(odds)

    def _whole_scores(self, place: int, levels: np.ndarray, counts: np.ndarray) -> Weights:
        """Log weights of the types that a column of whole numbers could have."""
        size, span = len(levels), np.ptp(levels) + 1
        is_scale = size <= _LONGEST_SCALE and span <= 2 * _LONGEST_SCALE
        if levels[0] < 0:
            scores = {"ordinal": 0.0} if is_scale else continuous_scores(self._columns[place].seen)
            scores = {kind: own - max(scores.values()) for kind, own in scores.items()}
        elif is_scale:
            # Several columns over one range are a questionnaire's, or a grader's.
            shared = min(3, self._ranges[levels[0], levels[-1]] - 1)
            prior = 0.5 * (size - 7) + (0.5 if levels[0] == 0 else -0.5) - shared
            odds = prior + np.clip(count_log_factor(levels, counts), -3, _MAX_SAID)
            scores = {"ordinal": -np.logaddexp(0, odds), "count": -np.logaddexp(0, -odds)}
        else:
            scores = {"count": 0.0, "positive": -0.7 if levels[0] > 10 else -2.0}
        if size <= _MAX_CODES and counts.mean() >= 2:
            means = self._context.levels_of(place, levels)
            is_numbering = size == span and levels[0] in (0, 1)
            prior = -0.5 * min(size - 3, 3) - 1.5 * (not is_numbering) - 3 * (size > _LONGEST_SCALE)
            scores["categorical"] = prior - _order_evidence(means, np.arange(size), counts)
        return scores


def _order_evidence(means: LevelMeans, order: np.ndarray, counts: np.ndarray) -> float:
    return _capped(means.log_factor(order)) + min(smoothness_log_factor(counts), _MAX_SAID / 2)


def _capped(log_odds: float) -> float:
    return float(np.clip(log_odds, -_MAX_SAID, _MAX_SAID))
