"""Whether a column's levels have an order, by their text and by the other columns.

Each row is summarised as a vector: its principal components over the other columns. If the column
is ordinal, one hidden number decides the level, so the levels' mean vectors lie on a line, spaced
by their normal scores. If it is categorical, each level has a direction of its own.
"""

import re
from collections.abc import Mapping, Sequence
from math import lgamma

import numpy as np
from scipy import stats
from scipy.special import logsumexp, ndtri

from kbfactor.tables.reading.columns import Column

# Each scale rises from left to right, and a slash separates synonyms.
_SCALES = (
    "none/no/zero, minimal/lowest/very low/vlow, low, medium/med/mid/middle/moderate/normal"
    "/average, high, very high/vhigh/highest, extreme/critical/urgent",
    "none/absent/normal, minimal/slight/trivial, mild/minor/light, moderate/medium,"
    " severe/major/heavy/serious, very severe/extreme/critical",
    "never, very rarely, rarely/seldom, occasionally, sometimes, often/frequently,"
    " very often/usually/mostly, almost always, always",
    "never, yearly/annually, quarterly, monthly, fortnightly/biweekly, weekly, daily, hourly",
    "very poor/very bad/terrible/worst, poor/bad, below average, fair, average/ok/okay/neutral,"
    " above average, good, very good/great/better, excellent/best, outstanding/perfect",
    "strongly disagree, disagree, somewhat disagree/slightly disagree,"
    " neutral/neither/undecided/neither agree nor disagree, somewhat agree/slightly agree, agree,"
    " strongly agree",
    "very dissatisfied/very unsatisfied/very unlikely/very negative,"
    " dissatisfied/unsatisfied/unlikely/negative, neutral, satisfied/likely/positive,"
    " very satisfied/very likely/very positive",
    "not at all, slightly/a little, somewhat/moderately, very/a lot, extremely",
    "xxs, xs/tiny/very small/extra small, s/small/short, m/medium/med, l/large/big/long/tall,"
    " xl/huge/very large/extra large, xxl",
    "freezing, cold, cool, mild, warm, hot",
    "beginner/novice/easy/junior, intermediate/medium/mid, advanced/hard/senior, expert",
    "infant/baby, child, teen/teenager/youth, young/young adult, adult, middle aged,"
    " senior/old/elderly",
    "none, primary/elementary, secondary/high school, some college, bachelor/bachelors/tertiary,"
    " master/masters, doctorate/phd",
    "lower, middle, upper",
    "bronze, silver, gold, platinum",
    "zero, one/first/i, two/second/ii, three/third/iii, four/fourth/iv, five/fifth/v, six/sixth/vi,"
    " seven/seventh/vii, eight/eighth/viii, nine/ninth/ix, ten/tenth/x, eleven, twelve",
)
_STEPS = [
    {word: step for step, words in enumerate(scale.split(", ")) for word in words.split("/")}
    for scale in _SCALES
]
_BELOW = re.compile(r"<|≤|(?<![a-z])(under|less(than)?|below|up to)(?![a-z])")
_ABOVE = re.compile(r">|≥|\+|(?<![a-z])(over|more(than)?|above)(?![a-z])")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
# A dash after a word or a number joins the two, as in "under-18" or "18 -30", and is no sign.
_BOUND = re.compile(rf"(?:(?<![\w%°€])(?<![\d%] )-)?{_NUMBER.pattern}")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
# The word after a number, unless it only joins two numbers, opens a range or makes an ordinal.
_UNIT = re.compile(r"\+?\s*(?!(?:to|and|or|plus|through|st|nd|rd|th)\b)([^\W\d_]+)")
_MULTIPLES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9}
_MINUTES = {"min": 1, "minute": 1, "hr": 60, "hour": 60, "day": 1440, "week": 10_080}
_MINUTES |= {"month": 43_830, "yr": 525_960, "year": 525_960}

_COMPONENTS = 10
_COMMON_LEVELS = 12  # of a column of text, that get an indicator
# The mean share of an ordinal column's signal that is off its line: in a table that follows the
# model, in a tidy real one, and in a rough one.
_BENDS = (0.01, 0.1, 0.25)
_EDGES = np.append(0, np.geomspace(1e-3, 1, 32))  # of that share's grid


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Return for each of (n,) values the point of a standard normal that has the same rank."""
    return ndtri(stats.rankdata(values) / (len(values) + 1))


def stated_order(levels: Sequence[str]) -> np.ndarray | None:
    """Return the levels' positions from lowest to highest, or None if their words give no order."""
    words = [" ".join(re.split(r"[\s_-]+", level.casefold())) for level in levels]
    for steps in _STEPS:
        if len({steps[word] for word in words if word in steps}) == len(words):
            return np.argsort([steps[word] for word in words])
    return _order_of_ranges([level.casefold().replace("\u2212", "-") for level in levels])


def _order_of_ranges(texts: list[str]) -> np.ndarray | None:
    """Return the order of levels such as "<18", "18-30" and "31+", or None if they are no ranges.

    Numbers that fail to rise from one level to the next give no order.
    """
    if not all(_NUMBER.search(text) or _ABOVE.fullmatch(text) for text in texts):
        return None
    measures = [_measures(text) for text in texts]
    factors = _factors({unit for level in measures for _, unit in level if unit})
    if factors is None:
        return None
    numbers = [[n * factors.get(unit, 1) for n, unit in level] or [np.inf] for level in measures]
    sides = [bool(_ABOVE.search(text)) - bool(_BELOW.search(text)) for text in texts]
    keys = [(bounds[0], side) for bounds, side in zip(numbers, sides, strict=True)]
    spans = sum(len(bounds) == 2 and bounds[0] < bounds[1] for bounds in numbers)
    if len(set(keys)) < len(keys) or not (any(sides) or spans == len(texts)):
        return None
    order = sorted(range(len(keys)), key=keys.__getitem__)
    rising = [bound for level in order for bound in numbers[level]]
    # A range that is open below must come before those with two bounds, and one open above after.
    openings = [0 if numbers[n][1:] else sides[n] for n in order if sides[n] or numbers[n][1:]]
    return np.array(order) if rising == sorted(rising) and openings == sorted(openings) else None


def _measures(text: str) -> list[tuple[float, str]]:
    """Return each number of a level with its unit, or with the next number's, as in "1-2 years"."""
    text = _THOUSANDS.sub("", text)
    found = list[tuple[float, str]]()
    unit = ""
    for bound in reversed([*_BOUND.finditer(text)]):
        word = _UNIT.match(text, bound.end())
        name = word[1].removesuffix("s") if word else ""
        # Between two numbers, an unknown word is more likely a "to" in another language.
        if name and (not found or name in _MULTIPLES | _MINUTES):
            unit = name
        found.insert(0, (float(bound[0]), unit))
    return found


def _factors(units: set[str]) -> Mapping[str, float] | None:
    """Return the factors that bring these units to one scale, or None if those are not known."""
    if units <= _MULTIPLES.keys():
        return _MULTIPLES
    if len({unit[:3] for unit in units}) == 1:  # one unit, as with "child" and "children"
        return {}
    return _MINUTES if units <= _MINUTES.keys() else None


def coded_order(levels: Sequence[str]) -> np.ndarray | None:
    """Return the order of levels that are a run of letters, or differ only by one number."""
    if all(len(level) == 1 for level in levels) and np.ptp([*map(ord, levels)]) < len(levels):
        return np.argsort(levels)
    numbers = [_NUMBER.findall(level) for level in levels]
    if len({_NUMBER.sub("", level) for level in levels}) > 1 or {*map(len, numbers)} != {1}:
        return None
    return np.argsort([float(found[0]) for found in numbers])


def has_catch_all(levels: Sequence[str]) -> bool:
    """Return whether a level is like "other", which a list of kinds needs and a scale does not."""
    return any(re.match(r"(others?|misc\w*)(\b|_)", level.casefold()) for level in levels)


class EncodedTable:
    """The table's columns, encoded once so that each can be compared with the rest."""

    def __init__(self, columns: Sequence[Column], rows: np.ndarray) -> None:
        blocks = [_encoded(column, rows) for column in columns]
        self._values = [column.values[rows] for column in columns]
        self._x = np.hstack(blocks)
        self._owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])

    def levels_of(self, column: int, levels: np.ndarray) -> "LevelMeans":
        """Return the mean of each of a column's levels, over the other columns' components."""
        rows = ~np.isnan(self._values[column])
        x = self._x[rows][:, self._owners != column]
        x -= x.mean(axis=0) if len(x) else 0
        sizes, axes = np.linalg.eigh(x.T @ x / max(1, len(x)))
        kept = np.flatnonzero(sizes > 1e-6)[::-1][: min(_COMPONENTS, len(x) // 5)]
        vectors = x @ (axes[:, kept] / np.sqrt(sizes[kept]))
        return LevelMeans(vectors, np.searchsorted(levels, self._values[column][rows]), len(levels))


class LevelMeans:
    """The mean row vector of each level of one column.

    The `vectors` are whitened, so each sum of squares below is chi-squared if the levels do not
    differ.
    """

    def __init__(self, vectors: np.ndarray, codes: np.ndarray, count: int) -> None:
        self._counts = np.bincount(codes, minlength=count)
        self._width = vectors.shape[1]
        self._sums = np.zeros((count, self._width))
        np.add.at(self._sums, codes, vectors)
        self._means = self._sums / np.maximum(self._counts, 1)[:, None]
        self._between = float((self._sums * self._means).sum())

    def best_order(self) -> np.ndarray:
        """Sort the levels along their main axis, then swap neighbours while the fit improves."""
        count = len(self._counts)
        if not self._width:
            return np.arange(count)
        axis = np.linalg.eigh(self._sums.T @ self._means)[1][:, -1]
        order = np.argsort(self._means @ axis, kind="stable")
        improved = True
        while improved:
            improved = False
            for position in range(count - 1):
                other = _swapped(order, position)
                if self._along(other) > self._along(order) + 1e-9:
                    order = other
                    improved = True
        return order if order[0] < order[-1] else order[::-1]

    def log_factor(self, order: np.ndarray) -> float:
        """Return the log Bayes factor of ordinal, in this order, against categorical."""
        count = np.count_nonzero(self._counts)
        if not self._width or count < 3:
            return 0.0
        along = max(self._along(order), 1e-9)
        across = max(self._between - along, 1e-9)
        signals = np.geomspace(0.1, 2 * self._between + 10, 48)[:, None]
        bends = (_EDGES[1:] + _EDGES[:-1]) / 2
        fits = _log_chi2(along, self._width, signals * (1 - bends))
        fits = logsumexp(
            fits + _log_chi2(across, self._width * (count - 2), signals * bends), axis=0
        )
        ordinal = np.mean([np.diff(-np.exp(-_EDGES / mean)) for mean in _BENDS], axis=0)
        categorical = np.diff(stats.beta.cdf(_EDGES, count - 2, 1))
        return float(logsumexp(fits, b=ordinal) - logsumexp(fits, b=categorical + 1e-300))

    def log_factor_of_any(self, best: np.ndarray) -> float:
        """Return the log Bayes factor of ordinal, in an unknown order, against categorical.

        The sum over all orders is approximated by the best order and those one swap away from it.
        """
        near = [best, *(_swapped(best, position) for position in range(len(best) - 1))]
        orders = lgamma(np.count_nonzero(self._counts) + 1) - np.log(2)
        return float(logsumexp([*map(self.log_factor, near)]) - orders)

    def _along(self, order: np.ndarray) -> float:
        """Return the sum of squares that a line through the levels' normal scores explains."""
        counts = self._counts[order]
        cuts = ndtri(np.append(0, np.cumsum(counts)) / counts.sum())
        heights = np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi)  # scipy's `norm.pdf` is much slower
        scores = -np.diff(heights) * counts.sum() / np.maximum(counts, 1)
        return float(np.square(scores @ self._sums[order]).sum() / (counts @ scores**2 + 1e-12))


def _swapped(order: np.ndarray, position: int) -> np.ndarray:
    other = order.copy()
    other[position : position + 2] = order[position + 1], order[position]
    return other


def _log_chi2(value: float, freedom: int, signals: np.ndarray) -> np.ndarray:
    """Return a noncentral chi-squared's log density, taking its square root to be normal."""
    spread = (freedom + 2 * signals) / (2 * (freedom + signals))
    centre = np.sqrt(freedom + signals - spread)
    return -((np.sqrt(value) - centre) ** 2 / spread + np.log(spread)) / 2


def _encoded(column: Column, rows: np.ndarray) -> np.ndarray:
    """Return normal scores of numbers, or indicators of levels (rows, width). A gap is 0."""
    values = column.values[rows]
    present = ~np.isnan(values)
    if not present.any():
        return np.zeros((len(rows), 0))
    if column.levels is None:
        raw = normal_scores(values[present])[:, None]
    else:
        codes = values[present].astype(int)
        raw = codes[:, None] == np.argsort(-np.bincount(codes), kind="stable")[:_COMMON_LEVELS]
    block = np.zeros((len(rows), raw.shape[1]))
    block[present] = (raw - raw.mean(axis=0)) / (np.sqrt(raw.var(axis=0).sum()) + 1e-12)
    return block
