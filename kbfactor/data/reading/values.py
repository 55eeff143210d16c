"""What the values in a column look like, which tells a relation from a weight or a date."""

import re
from collections.abc import Collection, Sequence

from kbfactor.data.reading.tools import DIRECTIONS

_WHOLE = re.compile(r"\d+")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?%?", re.IGNORECASE)
# Temporal benchmarks write an unknown part of a date as ##.
_DATE = re.compile(
    r"(-?[\d#]{1,4}([-/.][\d#]{1,2}){2}|\d\d?[-/.]\d\d?[-/.]\d{4}|\d{4}-\d\d)([T ]\d.*)?"
    r"|(1[5-9]|20)\d\d|(19|20)\d{6}|1\d{9}(\d{3})?"
)
_DICT = re.compile(r"\{.*|.*\}")  # or a piece of one that spaces have cut
_TRUE, _FALSE = {"1", "+1", "1.0", "true", "yes"}, {"0", "-1", "0.0", "-1.0", "false", "no"}


def are_whole(values: Collection[str]) -> bool:
    return _all_match(_WHOLE, values)


def are_numbers(values: Collection[str]) -> bool:
    return _all_match(_NUMBER, values)


def are_dates(values: Collection[str]) -> bool:
    """Dates, years or Unix times."""
    return _all_match(_DATE, values)


def count_rows(values: Sequence[str]) -> bool:
    """Whether they only number the rows, as pandas's index does."""
    counts = ([str(n) for n in range(first, first + len(values))] for first in (0, 1))
    return len(values) >= 5 and list(values) in counts


def are_directions(values: Collection[str]) -> bool:
    return any(values) and {value.casefold() for value in values} <= {"", *DIRECTIONS}


def are_truths(values: Collection[str]) -> bool:
    return any(values) and {value.casefold() for value in values} <= {"", *_TRUE, *_FALSE}


def is_false(value: str) -> bool:
    return value.casefold() in _FALSE


def are_measures(values: Collection[str]) -> bool:
    """Whether they describe an edge and cannot name it: fractions, dates or NetworkX's `{...}`.

    Whole numbers do not count, since they may be the ids of relations.
    """
    is_fractional = are_numbers(values) and not are_whole(values)
    return is_fractional or are_dates(values) or _all_match(_DICT, values)


def _all_match(pattern: re.Pattern[str], values: Collection[str]) -> bool:
    """Empty cells are passed over, but there must be another."""
    return any(values) and all(pattern.fullmatch(value) for value in values if value)
