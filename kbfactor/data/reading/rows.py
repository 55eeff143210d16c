"""Fetching some columns of a table, and reporting the rows that do not fit.

Facts have two readers. `read_by_rows` takes any table. `read_in_bulk` is much faster
on a long text file, but takes only one that raises no question.
"""

import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from operator import getitem, itemgetter
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.formats.delimited import Quoted, Row, unquote
from kbfactor.data.formats.files import LONGEST_LABEL, archive_around, open_bytes
from kbfactor.data.formats.table import Table
from kbfactor.data.reading import values
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.reading.edge_layout import suggestion
from kbfactor.data.reading.header import Layout
from kbfactor.data.reading.literals import is_kgtk
from kbfactor.data.terms import spellings_of

logger = logging.getLogger(__name__)

Where: TypeAlias = Callable[[int], str]  # says where a row is, for a message

_EMPTY_IN_FRAME = " (pandas keeps labels such as NA when read with keep_default_na=False)"

MIN_BYTES = 2**20
_WHOLE_CELL = '^(?:[^"]*|"(?:[^"]|"")*")$'


class BadRows:
    """Refuses the first bad row, or with `--skip-bad-rows` counts them all."""

    def __init__(self, skip: bool) -> None:
        self._skip = skip
        self._first = ""
        self.count = 0

    def __call__(self, problem: str) -> None:
        if not self._skip:
            raise InputError(f"{problem}. Correct it, or pass --skip-bad-rows.")
        self._first = self._first or problem
        self.count += 1

    def drop(
        self, rows: pd.DataFrame, cells: pd.Series, problems: Mapping[str, str], where: Where
    ) -> pd.DataFrame:
        """Report each row whose cell has one of the `problems`, and return the other rows."""
        is_bad = cells.isin(problems)
        for number, cell in cells[is_bad].items():
            self(f"{where(number)}: {problems[cell]}")
        return rows[~is_bad]

    def report(self) -> None:
        """Tell the user how many rows were skipped, if any."""
        if self.count:
            logger.warning("Skipped %s bad rows. The first is %s.", f"{self.count:,}", self._first)


class Labels(dict[str, str]):
    """The tidy label of each spelling. One copy takes far less memory than one for each cell."""

    def __missing__(self, cell: str) -> str:
        label = tidy(str(cell))
        self[cell] = label
        return label


def picked_rows(
    table: Table,
    layout: Layout,
    positions: Mapping[str, int],
    required: int,
    bad_row: Callable[[str], None],
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yield the number of each row below the header, and its cells at the named `positions`.

    A row is bad if it has too many cells, or lacks one of the first `required` positions.
    """
    least = max(positions.values()) + 1
    most = layout.cell_count or sys.maxsize
    indices = [*positions.values()]
    pick = itemgetter(*indices) if indices[1:] else lambda cells: (cells[indices[0]],)
    repeated = None if table.has_header else layout.header  # where files are joined end to end
    for number, cells in table.rows(layout.start):
        if cells == repeated:
            continue
        if len(cells) > most:
            bad_row(_too_many_cells(table, layout, (number, cells), is_edges="head" in positions))
            continue
        picked = pick(cells if len(cells) >= least else cells + [""] * least)
        if all(picked[:required]) or _is_node(dict(zip(positions, picked, strict=True))):
            yield number, picked
        else:
            bad_row(_too_few_cells(table, (number, cells), [*positions][:required]))


def read_by_rows(
    table: Table,
    layout: Layout,
    positions: Mapping[str, int],
    bad_row: BadRows,
    *,
    allows_blanks: bool = False,
    labels: Labels,
) -> pd.DataFrame:
    """Return the columns at `positions`, indexed by line.

    Head, relation and tail come first in `positions`. Their spellings are noted in `labels`.
    """
    if is_kgtk(layout) and not isinstance(layout.title(positions["head"]), Quoted):
        table = table.rewritten(layout.start, partial(_with_string_quoted, layout))
    required = 0 if allows_blanks else len(positions.keys() & COLUMNS)
    others = Labels()
    shared = [labels if role in COLUMNS else others for role in positions]
    numbers = []
    found = []
    for number, cells in picked_rows(table, layout, positions, required, bad_row):
        numbers.append(number)
        found.append(tuple(map(getitem, shared, cells)))
    return pd.DataFrame(found, numbers, list(positions), dtype=object)


def within_limit(rows: pd.DataFrame, where: Where, bad_row: BadRows) -> pd.DataFrame:
    """Return the rows whose labels are short enough, and report the others."""
    labels = rows[COLUMNS].to_numpy()
    if max(map(len, labels.ravel("K").tolist()), default=0) <= LONGEST_LABEL:
        return rows
    longest = pd.Series([max(fact, key=len) for fact in labels], rows.index, object)
    problem = f"the label %r... is past the limit of {LONGEST_LABEL:,} characters"
    problems = {label: problem % label[:30] for label in longest if len(label) > LONGEST_LABEL}
    return bad_row.drop(rows, longest, problems, where)


def has_exact_ids(table: Table, layout: Layout) -> bool:
    """Return whether spaces around an id are part of it. In most text they are only padding."""
    return table.has_header or ":start_id" in layout.words


def source_spellings(
    rows: pd.DataFrame, table: Table, layout: Layout, labels: Labels
) -> dict[str, list[str]]:
    """Return `Terms.spellings`, once all the table's rows have been read."""
    padded = Counter[str]()
    for (column, cell), count in table.dialect.padded.items():
        if column in layout.positions and cell.strip() in labels and has_exact_ids(table, layout):
            padded[labels[cell.strip()]] += count
            labels[cell] = labels[cell.strip()]
    if padded:
        counts = Counter(rows[rows.columns.intersection(COLUMNS)].to_numpy().ravel().tolist())
        always_padded = {label for label, count in padded.items() if count >= counts[label]}
        for cell in [x for x in labels if x == x.strip() and labels[x] in always_padded]:
            del labels[cell]
    return spellings_of(labels)


def _is_node(row: Mapping[str, str]) -> bool:
    return bool(row.get("node id")) and not (row["head"] or row["tail"])


def _with_string_quoted(layout: Layout, number: int, cells: list[str]) -> list[Row]:
    """Return the row with a KGTK string's quotes put back, unless other cells are quoted too."""
    head, _, tail = layout.positions
    if len(cells) > max(head, tail) and isinstance(cells[tail], Quoted):
        cells[tail] = cells[tail] if isinstance(cells[head], Quoted) else f'"{cells[tail]}"'
    return [(number, cells)]


def _too_few_cells(table: Table, row: Row, roles: list[str]) -> str:
    number, cells = row
    *others, last = (f"an {role}" if role[0] in "aei" else f"a {role}" for role in roles)
    needed = f"{', '.join(others)} and {last} are needed" if others else f"{last} is needed"
    if len(cells) == 1 and "head" in roles:
        needed += ", separated by tabs, commas, semicolons, pipes or spaces"
    advice = _EMPTY_IN_FRAME if table.name == "The DataFrame" else ""
    return f"{table.place(number)}: {needed}, but the row holds {str(cells)[:120]}{advice}"


def _too_many_cells(table: Table, layout: Layout, row: Row, is_edges: bool) -> str:
    """Return what is wrong with a long row, or refuse a table of edges that has only such rows."""
    most = layout.cell_count
    number, too_many = row
    problem = f"{table.place(number)}: {len(too_many)} cells where {most} were expected"
    if (
        layout.header
        or not is_edges
        or any(len(others) <= most for _, others in table.opening[-3:])
    ):
        return f"{problem}; a label that holds the separator needs quotes"
    # No one row is at fault. The first is a fact if it has numbers, or labels that recur.
    first = table.first
    below = {cell for _, cells in table.opening[1:] for cell in cells if cell}
    remedy = suggestion(table, Layout([]))
    if below.isdisjoint(first) and not any(values.are_measures([cell]) for cell in first):
        by_name = suggestion(table, Layout([], first, 1))
        remedy = f"{by_name} if the first row is a header, or {remedy} if it is a fact"
    raise InputError(
        f"{problem}. Name the columns of the head, the relation and the tail, as in {remedy}."
    )


def read_in_bulk(
    path: Path, table: Table, layout: Layout, positions: Mapping[str, int], labels: Labels
) -> pd.DataFrame | None:
    """Return what `read_by_rows` would, or None if any row needs that slower reader."""
    separator = table.dialect.separator
    on_disk = archive_around(path) or path
    if separator in (None, " ") or table.dialect.is_wrapped or not table.opening[layout.start :]:
        return None
    if not on_disk.is_file() or on_disk.stat().st_size < MIN_BYTES:
        return None
    line, first = table.opening[layout.start]
    width = layout.cell_count or len(first)
    if max(positions.values()) >= width:
        return None

    import pyarrow as pa
    from pyarrow import compute, csv

    names = [str(position) for position in range(width)]
    with open_bytes(path, measure=False) as file:
        try:
            whole = csv.read_csv(
                file,
                csv.ReadOptions(skip_rows=line - 1, column_names=names),
                csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
        except pa.ArrowInvalid:
            return None
    # Empty lines are dropped only now, so that each row keeps the number of its line.
    index = pd.RangeIndex(line, line + len(whole))
    is_filled = reduce(compute.or_, (compute.not_equal(column, "") for column in whole.columns))
    if not compute.all(is_filled).as_py():
        index = index[is_filled.to_numpy()]
        whole = whole.filter(is_filled)
    # A quote that is not around a whole cell may hide a separator or a line break.
    sound = (compute.match_substring_regex(column, _WHOLE_CELL) for column in whole.columns)
    if separator != "\t" and not all(compute.all(column).as_py() for column in sound):
        return None

    columns = {}
    repeats_header = bool(layout.header)
    for role, position in positions.items():
        encoded = whole.column(position).combine_chunks().dictionary_encode()
        texts = [text.strip() for text in encoded.dictionary.to_pylist()]
        joined = "".join(texts)
        if role in COLUMNS and has_exact_ids(table, layout):
            raw = encoded.dictionary
            if compute.any(compute.match_substring_regex(raw, r'^"\s|\s"?$')).as_py():
                return None  # only the other reader notes the spaces around an id
        if "\0" in joined or ('"' in joined and role == "tail" and is_kgtk(layout)):
            return None
        if '"' in joined or not joined.isascii():
            spelled = labels if role in COLUMNS else Labels()
            texts = [spelled[unquote(text)] for text in texts]
        if role in COLUMNS:
            if not all(texts) or max(map(len, texts)) > LONGEST_LABEL:
                return None
            repeats_header = repeats_header and tidy(layout.title(position)) in texts
        columns[role] = np.array(texts, object)[encoded.indices.to_numpy()]
    del whole, encoded, sound
    pa.default_memory_pool().release_unused()  # or it keeps a large file's worth during training
    return None if repeats_header else pd.DataFrame(columns, index, dtype=object)
