"""Recognising columns that no type describes, by their values and never by their names."""

import re

import numpy as np

from kbfactor.errors import InputError
from kbfactor.tables.choices import LEVELLED

MAX_LEVELS = 200
_MIN_RANGE = 1e-300  # below this, scaling a column overflows
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m|z|utc|[-+]\d\d:?\d\d)?"
_DAY = (
    r"-?\d{4}[-/](?:0\d|1[0-2])|-?\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
    rf"|(?:\d\d?[-. ]+)?{_MONTH}[-, ]+(?:\d\d?(?:st|nd|rd|th)?,? )?\d\d(?:\d\d)?"
)
_DATE = re.compile(rf"(?:{_DAY})(?:[t ]{_TIME}|z)?|{_TIME}", re.IGNORECASE)


def reason(seen: np.ndarray, levels: list[str] | None, fixed_type: str | None) -> str | None:
    """Why a column is skipped, or None. `seen` holds its numbers, or its positions in `levels`."""
    distinct = len(np.unique(seen))
    if fixed_type == "skipped":
        return "as asked"
    if distinct < 2:
        return "constant" if distinct else "empty"
    if np.ptp(seen) < _MIN_RANGE:
        return f"varies by less than {_MIN_RANGE}"
    if fixed_type in LEVELLED and distinct > MAX_LEVELS:
        raise InputError(f"A column of {distinct:,} levels is past the limit of {MAX_LEVELS}.")
    if fixed_type:
        return None
    if levels is None:
        return "identifier" if distinct == len(seen) and _are_serial(seen) else None
    if np.mean([bool(_DATE.fullmatch(level)) for level in levels]) >= 0.8:
        return "dates"
    if 2 * distinct > len(seen) and np.mean([len(level.split()) for level in levels]) >= 4:
        return "free text"
    if distinct > max(2, 0.9 * len(seen)):
        return "identifier"
    if distinct > MAX_LEVELS:
        return f"{distinct:,} levels, past the limit of {MAX_LEVELS}"
    return None


def _are_serial(numbers: np.ndarray) -> bool:
    """Whether distinct numbers look like identifiers.

    They do if they are whole, and nearly fill their range, rise from row to row, or are long and of
    one length.
    """
    if (numbers % 1).any() or numbers.min() < 0 or len(numbers) < 5:
        return False
    spread = (np.ptp(numbers) + 1) / len(numbers)
    if len(numbers) < 20:
        return spread == 1
    lengths = np.floor(np.log10(numbers + 0.5))
    is_long = 6 <= lengths.min() < 24 and np.mean(lengths == lengths.max()) > 0.85
    return bool(spread < 3 or (spread < 50 and (np.diff(numbers) > 0).all()) or is_long)
