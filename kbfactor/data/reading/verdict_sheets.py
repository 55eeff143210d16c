"""Reading the verdicts in a reviewed sheet, of facts or of pairs of entities."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.formats.files import is_pipe, name_parts
from kbfactor.data.formats.table import Table, TableSource, open_table
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.column_names import COLUMNS, as_word
from kbfactor.data.reading.header import Header, find_header, find_layout
from kbfactor.data.reading.rows import BadRows
from kbfactor.data.reading.verdicts import MEANINGS, VERDICT, as_verdict, unguarded
from kbfactor.data.verdicts import PAIR


class VerdictRow(NamedTuple):
    """A row whose verdict is filled in. `is_true` is None if the curator is unsure."""

    labels: tuple[str, ...]  # three for a fact, and two for a pair
    is_true: bool | None
    place: str


def is_sheet(source: Any, options: ReadOptions) -> bool:
    """Whether some DATA is a table with a column of verdicts."""
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        if (
            not path.is_file()
            or is_pipe(path)
            or name_parts(path)[1] not in (".csv", ".tsv", ".xlsx")
        ):
            return False
    elif not isinstance(source, pd.DataFrame):
        return False
    return _header(open_table(source, options, 3)) is not None


def accepts_any(sheets: Sequence[TableSource], options: ReadOptions) -> bool:
    """Whether a fact in them has the verdict yes."""
    rows = chain(*(read_marked(sheet, options, BadRows(skip=True)) for sheet in sheets))
    return any(row.is_true and len(row.labels) == 3 for row in rows)


def read_marked(
    source: TableSource, options: ReadOptions, bad_row: BadRows
) -> Iterator[VerdictRow]:
    table = open_table(source, options, 3)
    if (found := _header(table)) is None:
        raise InputError(
            f"{table.name} has no column {VERDICT!r}. Review a sheet that --out wrote, or add that "
            "column with yes or no in it."
        )
    header = found.cells
    words = [as_word(cell) for cell in header]
    forms = [[*map(words.index, own)] for own in (COLUMNS, PAIR) if {*own} <= {*words}]
    if options.columns is not None or not forms:
        forms = [find_layout(table, options.columns, allows_pairs=False).positions]
    for number, cells in chain(table.opening[found.start :], table.rest):
        place, padded = table.place(number), cells + [""] * len(header)
        if not (text := padded[words.index(VERDICT)]) or cells == header:
            continue
        filled = [[padded[n] for n in own] for own in forms if all(padded[n] for n in own)]
        if as_verdict(text) not in MEANINGS:
            bad_row(f"{place}: the verdict {text[:40]!r} is not yes, no or unsure")
        elif not filled:
            bad_row(
                f"{place}: a verdict needs a fact or a pair, but the row holds {str(cells)[:120]}"
            )
        else:
            labels = tuple(tidy(unguarded(cell)) for cell in filled[0])
            yield VerdictRow(labels, MEANINGS[as_verdict(text)], place)


def _header(table: Table) -> Header | None:
    return find_header(
        table, lambda row: len(row.cells) > 2 and VERDICT in map(as_word, row.cells), within=10
    )
