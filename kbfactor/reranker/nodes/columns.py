"""How each attribute is used. Its values decide that, through the type inference of `tables`."""

import re
from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from kbfactor.data.formats.delimited import Dialect
from kbfactor.data.formats.rdf import last_part
from kbfactor.reranker.graph.adjacency import evenly
from kbfactor.reranker.nodes.values import (
    DATE,
    LEVEL,
    NAME,
    NUMBER,
    PLACE,
    TEXT,
    UNUSED,
    NodeColumn,
    points,
    years,
)
from kbfactor.tables.reading.columns import Column, read_columns
from kbfactor.tables.reading.grid import Grid
from kbfactor.tables.reading.numbers import find_sentinels, is_gap, is_surely_a_gap, parse

MAX_COMPARED = 64  # attributes that are no text; the best filled are kept
_MAX_TYPED = 20_000  # values of one attribute
_MAX_NAME_WORDS = 6
_CODE = re.compile(r"\S*[\d/:@]\S*")
_AXES = {"lat": 0, "latitude": 0, "lon": 1, "lng": 1, "long": 1, "longitude": 1}


def plan_columns(attributes: pd.DataFrame, names: Mapping[str, str]) -> list[NodeColumn]:
    """Decide the use of each attribute.

    `attributes` has rows of entity, attribute and value. `names` are those that are shown.
    """
    groups = dict(list(attributes.groupby("attribute", sort=False)))
    typed = {name: _typed(name, rows, names) for name, rows in groups.items()}
    columns = [column for column, _ in typed.values()]
    numbers = {name: parsed for name, (column, parsed) in typed.items() if column.use == NUMBER}
    for pair in _coordinates(numbers, groups):
        north, east = (typed[name][0] for name in pair)
        place = north._replace(
            attributes=pair,
            kind="coordinates",
            use=PLACE,
            sentinels=[*north.sentinels, *east.sentinels],
        )
        columns = [
            place if column.attributes == pair[:1] else column
            for column in columns
            if column.attributes != pair[1:]
        ]
    if not any(column.use == NAME for column in columns):
        short = [column for column in columns if column.kind == "short text"]
        fullest = max(short, key=lambda column: column.filled, default=None)
        columns = [column._replace(use=NAME) if column is fullest else column for column in columns]
    compared = [column for column in columns if column.use not in (NAME, TEXT, UNUSED)]
    spare = sorted(compared, key=lambda column: -column.filled)[MAX_COMPARED:]
    cause = f"not among the {MAX_COMPARED} best filled"
    return [
        column._replace(kind=cause, use=UNUSED) if column in spare else column for column in columns
    ]


def _typed(name: str, rows: pd.DataFrame, names: Mapping[str, str]) -> tuple[NodeColumn, Column]:
    """Return one attribute's use, and a sample of its values as `tables` reads them."""
    cells = evenly(rows["value"].to_numpy(), _MAX_TYPED)
    entities = evenly(rows["entity"].to_numpy(), _MAX_TYPED)
    grid = Grid(
        name=name,
        names=[name],
        cells=cells[:, None],
        numbers=np.arange(len(cells)),
        locate=lambda *_: "Node data",
        dialect=Dialect(","),
    )
    (column,) = read_columns(grid, [*filter(is_gap, {*cells})], None, {})
    sentinels = []
    if column.levels is None:
        sentinels = [*filter(is_surely_a_gap, find_sentinels(column.seen))]
    for sentinel in sentinels:
        column.leave_out(sentinel)
    shown = {
        entity for entity, cell in zip(entities, cells, strict=True) if names.get(entity) == cell
    }
    if column.levels is not None and len(shown) > len({*entities}) / 2:
        kind, use = "the names", NAME
    elif column.reason in ("constant", "empty"):
        kind, use = column.reason, UNUSED
    elif column.reason and column.levels is not None:
        kind, use = _text_use(column.levels, len(column.seen), column.reason)
    elif column.reason:
        kind, use = column.reason, UNUSED
    else:
        from kbfactor.tables.auto import TypeScorer  # slow to import, and text needs none

        weights = TypeScorer([column], np.random.default_rng(0)).weights(0)
        kind = max(weights, key=weights.__getitem__)
        is_level = column.levels is not None or kind in ("categorical", "binary")
        use = LEVEL if is_level else NUMBER
    planned = NodeColumn([name], kind, use, len(rows), mark=column.style.mark, sentinels=sentinels)
    if use == NUMBER and not column.is_whole:
        # Over all values, of which only a sample was typed.
        numbers = (
            parse(rows["value"].unique(), planned.mark)[0]
            if len(cells) < len(rows)
            else column.seen
        )
        planned = planned._replace(largest=float(np.nanmax(np.abs(numbers))))
    return planned, column


def _text_use(levels: list[str], count: int, reason: str) -> tuple[str, str]:
    """Return the kind and the use of a column of text that no statistical type describes."""
    sample = evenly(levels, 500)
    if reason == "dates":
        is_read = np.isfinite(years(sample)).mean() > 0.5
        return ("dates", DATE) if is_read else ("dates that do not start with the year", UNUSED)
    if np.isfinite(points(sample)).mean() > 0.5:
        return "coordinates", PLACE
    is_code = np.mean([text.isascii() and bool(_CODE.fullmatch(text)) for text in sample]) > 0.8
    is_short = np.mean([len(text.split()) for text in sample]) < _MAX_NAME_WORDS / 2
    if 2 * len(levels) < count and is_short:
        return "categorical", LEVEL
    if is_code or (is_short and all(text.isupper() and len(text) < 4 for text in sample)):
        return "identifier", UNUSED
    return "short text" if is_short else "free text", TEXT


def _coordinates(
    numbers: Mapping[str, Column], groups: Mapping[str, pd.DataFrame]
) -> Iterator[list[str]]:
    """Yield latitudes with their longitudes: fine fractions in their ranges, of the same entities.

    Values cannot tell two such columns apart if both lie within 90, so their titles have a say.
    """

    def axis(name: str) -> int | None:
        words = re.findall("[a-z]+", last_part(name).lower())
        return next((_AXES[word] for word in words if word in _AXES), None)

    extents = {
        name: np.abs(column.seen).max() for name, column in numbers.items() if not column.is_whole
    }
    free = [name for name, extent in extents.items() if extent <= 180]
    for first, second in combinations(free[:], 2):
        if first not in free or second not in free:
            continue
        is_titled = {axis(first), axis(second)} == {0, 1}
        is_swapped = axis(first) == 1 if is_titled else extents[first] > 90
        pair = [second, first] if is_swapped else [first, second]
        holders = [{*groups[name]["entity"]} for name in pair]
        is_fine = min(numbers[name].style.places for name in pair) >= 3
        is_wide = min(extents[name] for name in pair) > 5 and any(
            numbers[name].seen.min() < 0 for name in pair
        )
        is_together = len(holders[0] & holders[1]) >= 0.9 * len(holders[0] | holders[1])
        if extents[pair[0]] <= 90 and is_together and (is_titled or (is_fine and is_wide)):
            free = [name for name in free if name not in pair]
            yield pair
