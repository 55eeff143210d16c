"""The two readers that fetch some columns of a table.

`read_by_rows` takes any table, and reports the rows that do not fit. `read_in_bulk` is much faster
on a long text file, but takes only one that raises no question.
"""

import logging
import sys
from collections.abc import Iterable, Mapping
from itertools import chain
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.formats.delimited import Quoted, Row, unquote
from kbfactor.data.formats.files import LONGEST_LABEL, archive_around, open_bytes
from kbfactor.data.formats.table import Table
from kbfactor.data.reading import values
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.reading.header import Layout, suggestion
from kbfactor.data.reading.literals import is_kgtk

logger = logging.getLogger(__name__)

_EMPTY_IN_FRAME = " (pandas keeps labels such as NA when read with keep_default_na=False)"

MIN_BYTES = 2**20
_WHOLE_CELL = '^(?:[^"]*|"(?:[^"]|"")*")$'


class BadRows:
    """Refuses the first bad row, or with `--skip-bad-rows` counts them all."""

    def __init__(self, skip: bool) -> None:
        self._skip, self._first, self.count = skip, "", 0

    def __call__(self, problem: str) -> None:
        if not self._skip:
            raise InputError(f"{problem}. Correct it, or pass --skip-bad-rows.")
        self._first = self._first or problem
        self.count += 1

    def report(self) -> None:
        if self.count:
            logger.warning("Skipped %s bad rows. The first is %s.", f"{self.count:,}", self._first)


class _Labels(dict[str, str]):
    """One tidy copy of each label, which takes far less memory than one for each cell."""

    def __missing__(self, cell: str) -> str:
        self[cell] = label = tidy(str(cell))
        return label


def read_by_rows(
    table: Table,
    layout: Layout,
    places: Mapping[str, int],
    bad_row: BadRows,
    allows_blanks: bool = False,
) -> pd.DataFrame:
    """The columns at `places`, indexed by line. Head, relation and tail come first in `places`."""
    header, roles = layout.header, [role for role in COLUMNS if role in places]
    least, most = max(places.values()) + 1, len(header or ()) or layout.width or sys.maxsize
    pick, shared = itemgetter(*places.values()), _Labels().__getitem__
    rows: Iterable[Row] = chain(table.opening[layout.start :], table.rest)
    if is_kgtk(layout) and not isinstance(layout.title(places["head"]), Quoted):
        rows = (_with_string_quoted(row, places["head"], places["tail"]) for row in rows)
    numbers, found = [], []
    for number, cells in rows:
        if cells == header and not table.has_header:  # files joined end to end
            continue
        if len(cells) > most:
            _too_many_cells(table, layout, number, len(cells), most, bad_row)
            continue
        own = pick(cells if len(cells) >= least else cells + [""] * least)
        if all(own[: len(roles)]) or allows_blanks or _is_node(dict(zip(places, own, strict=True))):
            numbers.append(number)
            found.append(tuple(map(shared, own)))
            continue
        needed = "a head, a relation and a tail" if len(roles) == 3 else "a head and a tail"
        how = ", separated by tabs, commas, semicolons, pipes or spaces" * (len(cells) == 1)
        bad_row(
            f"{table.place(number)}: {needed} are needed{how}, but the row holds {str(cells)[:120]}"
            + _EMPTY_IN_FRAME * (table.name == "The DataFrame")
        )
    return pd.DataFrame(found, numbers, list(places), dtype=object)


def _is_node(row: Mapping[str, str]) -> bool:
    return bool(row.get("node id")) and not (row["head"] or row["tail"])


def _with_string_quoted(row: Row, head: int, tail: int) -> Row:
    """KGTK's strings get their quotes back, unless the file quotes its other cells too."""
    cells = row[1]
    if len(cells) > max(head, tail) and isinstance(cells[tail], Quoted):
        cells[tail] = cells[tail] if isinstance(cells[head], Quoted) else f'"{cells[tail]}"'
    return row


def _too_many_cells(
    table: Table, layout: Layout, number: int, count: int, most: int, bad_row: BadRows
) -> None:
    problem = f"{table.place(number)}: {count} cells where {most} were expected"
    if layout.header or any(len(others) <= most for _, others in table.opening[-3:]):
        bad_row(f"{problem}; a label that holds the separator needs quotes")
        return
    # No one row is at fault. The first is a fact if it has numbers, or labels that recur.
    first = table.opening[0][1]
    below = {cell for _, cells in table.opening[1:] for cell in cells if cell}
    remedy = suggestion(table, Layout([]))
    if below.isdisjoint(first) and not any(values.are_measures([cell]) for cell in first):
        by_name = suggestion(table, Layout([], first, 1))
        remedy = f"{by_name} if the first row is a header, or {remedy} if it is a fact"
    raise InputError(
        f"{problem}. Name the columns of the head, the relation and the tail, as in {remedy}."
    )


def read_in_bulk(
    path: Path, table: Table, layout: Layout, places: Mapping[str, int]
) -> pd.DataFrame | None:
    """What `read_by_rows` would give, or None if any row needs that slower reader."""
    separator, on_disk = table.dialect.separator, archive_around(path) or path
    if separator in (None, " ") or not table.opening[layout.start :]:
        return None
    if not on_disk.is_file() or on_disk.stat().st_size < MIN_BYTES:
        return None
    line, first = table.opening[layout.start]
    width = len(layout.header or ()) or layout.width or len(first)
    if max(places.values()) >= width:
        return None

    import pyarrow as pa
    from pyarrow import compute, csv

    names = [str(place) for place in range(width)]
    # A mistake in another column is reported by its line, so then no line may be passed over.
    only_labels = places.keys() <= set(COLUMNS)
    with open_bytes(path, measure=False) as file:
        try:
            whole = csv.read_csv(
                file,
                csv.ReadOptions(skip_rows=line - 1, column_names=names),
                csv.ParseOptions(
                    delimiter=separator, quote_char=False, ignore_empty_lines=only_labels
                ),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
        except pa.ArrowInvalid:
            return None
    # A quote that is not around a whole cell may hide a separator or a line break.
    sound = (compute.match_substring_regex(own, _WHOLE_CELL) for own in whole.columns)
    if separator != "\t" and not all(compute.all(own).as_py() for own in sound):
        return None

    columns = {}
    repeats_header = bool(layout.header)
    for role, place in places.items():
        encoded = whole.column(place).combine_chunks().dictionary_encode()
        labels = [text.strip() for text in encoded.dictionary.to_pylist()]
        joined = "".join(labels)
        if "\0" in joined or ('"' in joined and role == "tail" and is_kgtk(layout)):
            return None
        if '"' in joined or not joined.isascii():
            labels = [tidy(unquote(text)) for text in labels]
        if role in COLUMNS:
            if not all(labels) or max(map(len, labels)) > LONGEST_LABEL:
                return None
            repeats_header = repeats_header and tidy(layout.title(place)) in labels
        columns[role] = np.array(labels, object)[encoded.indices.to_numpy()]
    index = pd.RangeIndex(line, line + len(whole))
    del whole, encoded, sound
    pa.default_memory_pool().release_unused()  # or it keeps a large file's worth during training
    return None if repeats_header else pd.DataFrame(columns, index, dtype=object)
