"""What the values in a column look like, which tells a relation from a weight or a date.

The second half of the module reads the dates of `--split-by-time`.
"""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError

_WHOLE = re.compile(r"\d+")
_NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*+|[.,]\d+)(e[-+]?\d+)?%?", re.IGNORECASE)
# Temporal benchmarks write an unknown part of a date as ##.
_DATE = re.compile(
    r"(-?[\d#]{1,4}([-/.][\d#]{1,2}){2}|\d\d?[-/.]\d\d?[-/.]\d{4}|\d{4}-\d\d)([T ]\d.*)?"
    r"|(1[5-9]|20)\d\d|(19|20)\d{6}|1\d{9}(\d{3})?"
)
_DICT = re.compile(r"\{.*|.*\}")  # or a piece of one that spaces have cut
_TRUE = {"1", "+1", "1.0", "true", "yes"}
_FALSE = {"0", "-1", "\u22121", "0.0", "-1.0", "false", "no"}
_DIRECTIONS = {"", "directed", "undirected", "mutual", "mixed"}
_TIME_NUMBER = re.compile(r"[-+]?\d{1,19}(\.\d+)?")


def are_whole(values: Collection[str]) -> bool:
    """Return whether all the filled cells are whole numbers."""
    return _all_match(_WHOLE, values)


def are_numbers(values: Collection[str]) -> bool:
    """Return whether all the filled cells are numbers."""
    return _all_match(_NUMBER, values)


def are_dates(values: Collection[str]) -> bool:
    """Return whether all the filled cells are dates, years or Unix times."""
    return _all_match(_DATE, values)


def are_prose(values: Collection[str]) -> bool:
    """Return whether the cells are sentences, of which few recur."""
    filled = [value for value in values if value]
    is_long = sum(value.count(" ") for value in filled) >= 4 * len(filled) > 0
    return is_long and len(set(filled)) > 0.8 * len(filled)


def count_rows(values: Sequence[str]) -> bool:
    """Return whether they only number the rows, as pandas's index does."""
    counts = ([str(n) for n in range(first, first + len(values))] for first in (0, 1))
    return len(values) >= 5 and list(values) in counts


def are_directions(values: Collection[str]) -> bool:
    """Return whether the cells say only whether an edge is directed, as Gephi's `Type` does."""
    return any(values) and {value.casefold() for value in values} <= _DIRECTIONS


def truth_of(value: str) -> bool | None:
    """Return whether a cell says true or false, or None. An empty cell counts as true."""
    word = value.casefold()
    return True if word in _TRUE or not word else False if word in _FALSE else None


def are_truths(values: Collection[str]) -> bool:
    """Return whether most say true or false, as 1 and 0 or -1 do, and none is another number."""
    filled = [value for value in values if value]
    others = [value for value in filled if truth_of(value) is None]
    return 2 * len(others) < len(filled) and not any(map(_NUMBER.fullmatch, others))


def are_measures(values: Collection[str]) -> bool:
    """Return whether they cannot name a relation, being fractions, dates or NetworkX's `{...}`.

    Whole numbers do not count, since they may be the ids of relations. A few gaps such as NA do
    not matter.
    """
    filled = [value for value in values if value]
    measures = [
        x for x in filled if _NUMBER.fullmatch(x) or _DATE.fullmatch(x) or _DICT.fullmatch(x)
    ]
    return len(measures) > 0.8 * len(filled) and (are_dates(measures) or not are_whole(measures))


def likeness(first: set[str], second: set[str]) -> float:
    """Return the share of their labels that two columns have in common."""
    return len(first & second) / len(first | second)


def _all_match(pattern: re.Pattern[str], values: Collection[str]) -> bool:
    """Return whether a cell is filled, and all the filled cells match."""
    return any(values) and all(pattern.fullmatch(value) for value in values if value)


def unreadable_times(texts: Collection[str]) -> list[str]:
    """Return the texts that are neither a number nor a date written year first."""
    others = [text for text in texts if not _TIME_NUMBER.fullmatch(text)]
    return [text for text, is_bad in zip(others, _dates(others).isna(), strict=True) if is_bad]


def in_time_order(texts: Sequence[str]) -> pd.Categorical:
    """Return the texts as ordered categories, one for each moment, however it is spelled."""
    codes, distinct = pd.factorize(np.array(texts, object))
    if all(map(_TIME_NUMBER.fullmatch, distinct)):
        moments = pd.to_numeric(distinct)
    elif (moments := _dates(distinct)).hasnans:
        raise InputError(
            f"The column of --split-by-time has both dates and the number "
            f"{distinct[moments.isna()][0]}. Write them all as dates, such as 2024-01-31."
        )
    ranks = pd.factorize(moments, sort=True)[0]
    spellings = distinct[np.unique(ranks, return_index=True)[1]]
    return pd.Categorical.from_codes(ranks[codes], spellings, ordered=True)


def _dates(texts: Collection[str]) -> pd.DatetimeIndex:
    # Temporal benchmarks write 1999-##-## for a year. pandas would take "now" for a date.
    plain = [text.replace("-##", "") if re.match(r"\d{4}", text) else "" for text in texts]
    return pd.to_datetime(plain, errors="coerce", utc=True, format="ISO8601")
