"""Finding the rows that sum up a table's records, and so are no records themselves.

A label alone proves little: Total is also a company, and a kind of eclipse. The row's numbers must
bear it out.
"""

import re

import numpy as np
import pandas as pd

from kbfactor.tables.reading.numbers import looks_numeric, parse

_SUM = re.compile(
    r"(.+ )?(sub-?)?totals?( .+)?|sum|all|(zwischen)?summe|(ins)?gesamt|somme|totaal|totale"
    r"|итого|[合总總][计計]",
    re.IGNORECASE,
)
_MEAN = re.compile("average|avg|mean|median", re.IGNORECASE)
_ROUNDING = 0.005  # the share by which a total may differ from the sum of its rounded parts
_MIN_FOR_UNLABELLED = 4  # records, so that a row does not equal their sum by chance


def find_totals(cells: np.ndarray) -> np.ndarray:
    """Mark the rows (rows,) of totals, subtotals and averages among these cells (rows, columns)."""
    if len(cells) < 3:
        return np.zeros(len(cells), bool)
    labels = _labels(cells)
    is_labelled = labels != ""
    found = np.zeros(len(cells), bool)
    found[-1] = _ends_with_sums(cells)
    if not is_labelled.any():
        return found
    numbers = np.column_stack([_numbers(column) for column in cells.T])
    # Rows with one label are totals together, or else they are records and the label is a level.
    # Those records are part of the other totals, so the rest are then tried again.
    adds_up = _adds_up(numbers, is_labelled)
    is_level = pd.Series(adds_up).groupby(labels).transform("mean").to_numpy() <= 0.5
    is_level &= pd.Series(labels).duplicated(keep=False).to_numpy() & _is_among_records(labels)
    is_labelled &= ~is_level
    if not is_labelled.any() or np.isnan(numbers[~is_labelled]).all():
        return found
    found |= _adds_up(numbers, is_labelled)

    # Below the last record, a label needs less proof. The total may be out of date.
    records = pd.DataFrame(numbers[~is_labelled])
    for row in range(np.flatnonzero(~is_labelled)[-1] + 1, len(cells)):
        if _MEAN.fullmatch(labels[row]):
            usual = records.median() if labels[row] == "median" else records.mean()
            fits = (usual - numbers[row]).abs() <= records.std() / 10
        else:
            fits = records.abs().max() < np.abs(numbers[row])
        found[row] |= 2 * fits.sum() >= np.isfinite(numbers[row]).sum()
    return found


def _labels(cells: np.ndarray) -> np.ndarray:
    """Return each row's word for a total or an average (rows,), or "" if it has none."""
    labels = np.full(len(cells), "", object)
    for column in cells.T[::-1]:
        texts = [text for text in pd.unique(column) if not text[-1:].isdigit() or " " in text]
        words = {text: text.strip("*:. ").casefold() for text in texts}
        known = {
            x: word for x, word in words.items() if _SUM.fullmatch(word) or _MEAN.fullmatch(word)
        }
        if known:
            labels = np.array([*map(known.get, column, labels)], object)
    return labels


def _is_among_records(labels: np.ndarray) -> np.ndarray:
    """Mark the rows (rows,) whose label also stands above the last row that has none."""
    last = np.flatnonzero(labels == "").max(initial=0)
    return pd.Series(labels).isin(labels[:last]).to_numpy()


def _numbers(column: np.ndarray) -> np.ndarray:
    """Return a column's cells as numbers or NaN, under the decimal mark that reads the most."""
    codes, texts = pd.factorize(column)
    readings = (parse(texts, mark)[0] for mark in ".,")
    return max(readings, key=lambda values: np.isfinite(values).sum())[codes]


def _adds_up(numbers: np.ndarray, is_labelled: np.ndarray) -> np.ndarray:
    """Mark the labelled rows (rows,) that hold the sums of the records, or of a block beside them.

    A total may include the values of cells that are now gaps. Some of its cells may be rates or
    means, so a third of its numbers suffice.
    """
    records = np.where(is_labelled[:, None], np.nan, numbers)
    gaps = np.isnan(records) & ~is_labelled[:, None]
    values = np.nan_to_num(records)
    sums, gap_counts, sizes = (
        np.cumsum(np.insert(x, 0, 0, axis=0), axis=0) for x in (values, gaps, ~np.isnan(records))
    )
    rows = np.flatnonzero(is_labelled)
    totals = numbers[rows]
    above = np.append(0, rows[:-1]), rows
    below = rows, np.append(rows[1:], len(numbers))
    everywhere = np.zeros_like(rows), np.full_like(rows, len(numbers))
    found = np.zeros(len(numbers), bool)
    for start, stop in (above, below, everywhere):
        excess = totals - (sums[stop] - sums[start])
        absent = gap_counts[stop] - gap_counts[start]
        slack = _ROUNDING * np.abs(totals)
        agrees = excess >= absent * values.min(axis=0) - slack
        agrees &= excess <= absent * values.max(axis=0) + slack
        agrees &= (sizes[stop] - sizes[start] > 1) & (totals != 0)
        found[rows] |= 3 * agrees.sum(axis=1) >= np.isfinite(totals).sum(axis=1).clip(min=1)
    return found


def _ends_with_sums(cells: np.ndarray) -> bool:
    """Whether the last row has several numbers, and each is the sum of its column."""
    columns = [column for column in cells.T if looks_numeric(column[-1])]
    if len(columns) < 2 or len(cells) <= _MIN_FOR_UNLABELLED:
        return False
    return all(
        np.count_nonzero(np.nan_to_num(numbers[:-1])) > 1
        and np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=_ROUNDING, atol=0)
        for numbers in map(_numbers, columns)
    )
