"""The attributes' values as arrays, with a row for each entity."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from kbfactor.data.dataset import MAX_TEXT
from kbfactor.data.formats.rdf import last_part
from kbfactor.tables.reading.numbers import is_gap, parse

# The ways in which a column is used.
NAME = "name"
TEXT = "text"
NUMBER = "number"
DATE = "date"
LEVEL = "level"
PLACE = "place"
UNUSED = "not used"
EARTH_RADIUS = 6371  # km
_MAX_DEGREES = 180
_FAR = 10  # times the largest number of a column
_OTHER_MARK = str.maketrans(".,", ",.")
_DATE = re.compile(r"\^?\+?(-?\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?))?)?(?!\d)")
_POINT = re.compile(r"point ?\(([-+]?\d+\.?\d*) ([-+]?\d+\.?\d*)\)", re.IGNORECASE)  # WKT's


class NodeColumn(NamedTuple):
    """One attribute, or the latitude and the longitude of a place."""

    attributes: list[str]
    kind: str  # the statistical type, or why there is none
    use: str
    filled: int  # the number of its values
    mark: str = "."  # the decimal mark
    sentinels: Sequence[float] = ()  # numbers that mark a gap, such as -999
    largest: float | None = None  # the largest size in training, if the column had fractions


class Attribute(NamedTuple):
    """One attribute of all entities. `values` has a row for each, which is NaN for a gap.

    A number is itself, a date is a year with a fraction, and a level is its position in `levels`,
    commonest first. A place is a point in space, in km from the Earth's centre.
    """

    name: str
    use: str
    values: np.ndarray
    levels: Sequence[str] = ()


class NodeValues(NamedTuple):
    """The node data of all entities. One with no name or no text has an empty one."""

    names: list[str]
    texts: list[str]
    attributes: list[Attribute]

    @property
    def passages(self) -> list[str]:
        """What a text encoder reads."""
        return [": ".join(filter(None, pair)) for pair in zip(self.names, self.texts, strict=True)]


def node_values(
    columns: Sequence[NodeColumn], rows: pd.DataFrame, entities: pd.Index, shown: Sequence[str]
) -> NodeValues:
    """Return the entities' values, from rows of entity, attribute and value.

    Of several values, only text keeps more than one. `shown` has each entity's usual name, or "".
    That one counts, if it has several.
    """
    rows = rows.assign(entity=entities.get_indexer(rows["entity"])).query("entity >= 0")
    groups = dict(list(rows[["entity", "value"]].groupby(rows["attribute"], sort=False)))
    names = [""] * len(entities)
    texts = [dict[str, None]() for _ in entities]
    attributes = []
    for column in columns:
        parts = [groups.get(name, rows[["entity", "value"]][:0]) for name in column.attributes]
        if column.use in (NAME, TEXT):
            for entity, text in zip(parts[0]["entity"].tolist(), parts[0]["value"], strict=True):
                if column.use == NAME and (not names[entity] or text == shown[entity]):
                    names[entity], text = text, names[entity]
                if text != names[entity] and not is_gap(text):
                    texts[entity][text] = None
        elif column.use != UNUSED:
            attributes.append(_attribute(column, parts, len(entities)))
    return NodeValues(names, [". ".join(pieces)[:MAX_TEXT] for pieces in texts], attributes)


def years(texts: Sequence[str]) -> np.ndarray:
    """Return dates that start with the year as years. A missing month or day is the first."""
    found = [match.groups("1") if match else [np.nan] * 3 for match in map(_DATE.match, texts)]
    year, month, day = np.array(found, float).reshape(-1, 3).T
    return year + (np.maximum(month, 1) - 1) / 12 + (np.maximum(day, 1) - 1) / 365


def points(texts: Sequence[str]) -> np.ndarray:
    """Return the latitude and the longitude (texts, 2) of WKT's points, or NaN."""
    found = [
        match.groups()[::-1] if match else [np.nan] * 2 for match in map(_POINT.fullmatch, texts)
    ]
    return np.array(found, float).reshape(-1, 2)


def _numbers(texts: Sequence[str], column: NodeColumn) -> np.ndarray:
    """Return the texts as numbers or NaN, though a later file may have the other decimal mark.

    Training's mark counts, unless it gives no number or one far too large for a column of
    fractions. So 49,150 is 49.15 as a latitude, and 49150 among populations.
    """
    values = parse(texts, column.mark)[0]
    limit = _MAX_DEGREES if column.use == PLACE else _FAR * (column.largest or np.inf)
    is_doubtful = ~(np.abs(values) <= limit)
    if not is_doubtful.any():
        return values
    pairs = zip(texts, is_doubtful, strict=True)
    others = parse([x.translate(_OTHER_MARK) if swap else x for x, swap in pairs], column.mark)[0]
    return np.where(is_doubtful & (np.isnan(values) | (np.abs(others) <= limit)), others, values)


def _attribute(column: NodeColumn, parts: list[pd.DataFrame], count: int) -> Attribute:
    """Return a column's values for `count` entities. `parts` has the rows of each of its titles."""
    arrays = []
    levels = []
    for rows in parts:
        rows = rows[~rows["value"].map(is_gap).astype(bool)].drop_duplicates("entity")
        texts = rows["value"].tolist()
        if column.use == LEVEL:
            counts = rows["value"].value_counts().sort_index()
            levels = counts.sort_values(ascending=False, kind="stable").index.tolist()
            values = pd.Index(levels, object).get_indexer(texts)
        elif column.use == PLACE and len(parts) == 1:
            values = points(texts)
        else:
            values = years(texts) if column.use == DATE else _numbers(texts, column)
        arrays.append(np.full((count, *values.shape[1:]), np.nan))
        arrays[-1][rows["entity"].to_numpy(int)] = values
    values = np.column_stack(arrays)
    values[np.isin(values, column.sentinels)] = np.nan
    if column.use == PLACE:
        north, east = np.radians(values.T)
        axes = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
        values = EARTH_RADIUS * np.column_stack(axes)
    name = " and ".join(map(last_part, column.attributes))
    return Attribute(name, column.use, values.clip(-1e18, 1e18).astype(np.float32), levels)
