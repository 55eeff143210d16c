"""The dates of `--split-by-time`: numbers, or dates written year first. No other is guessed at."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from kbfactor.errors import InputError

_NUMBER = re.compile(r"[-+]?\d{1,19}(\.\d+)?")


def unreadable(texts: Collection[str]) -> list[str]:
    others = [text for text in texts if not _NUMBER.fullmatch(text)]
    return [text for text, is_bad in zip(others, _dates(others).isna(), strict=True) if is_bad]


def in_time_order(texts: Sequence[str]) -> pd.Categorical:
    """The texts as ordered categories, one for each moment, however it is spelled."""
    codes, distinct = pd.factorize(np.array(texts, object))
    if all(map(_NUMBER.fullmatch, distinct)):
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
