"""Finding any table's header, and the columns that a user has chosen.

Each reader only tells `find_header` what its own header looks like.
"""

import logging
import shlex
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from kbfactor.core.errors import InputError
from kbfactor.data.formats.delimited import OPENING_LINES
from kbfactor.data.formats.table import Table
from kbfactor.data.reading.column_names import as_word

logger = logging.getLogger(__name__)

ABSENT = -1  # the position of a column that the table lacks


class Layout(NamedTuple):
    """Where a table keeps the columns that a reader wants, such as head, relation and tail."""

    positions: list[int]
    header: Sequence[str] = ()
    start: int = 0  # in the table's opening, of the rows below the header
    width: int = 0  # the most cells in a row, where that is known without a header

    @property
    def cell_count(self) -> int:
        """The most cells that a row may have, or 0 if that is not known."""
        return len(self.header) or self.width

    @property
    def words(self) -> list[str]:
        """The header's names, without their case and punctuation."""
        return [as_word(cell) for cell in self.header]

    def at(self, positions: list[int]) -> "Layout":
        """Return the same header, with the wanted columns at these positions."""
        return self._replace(positions=positions)

    def column(self, *names: str) -> int | None:
        """Return the position of a further column, by the first of the names that it has."""
        words = [word.removesuffix(":boolean") for word in self.words]
        others = [position for position in range(len(words)) if position not in self.positions]
        return next((n for name in names for n in others if words[n] == name), None)

    def title(self, position: int) -> str:
        """Return what a message calls a column."""
        name = self.header[position] if 0 <= position < len(self.header) else ""
        return name or f"column {position + 1}"


def find_header(
    table: Table, is_header: Callable[[Layout], object], within: int | None = None
) -> Layout | None:
    """Return the first of the first `within` rows that passes the test, with no positions yet.

    By default, only the first row is tested if the format names its columns. The last comment
    above the rows is tested last, since SNAP and NumPy write the header as a comment.
    """
    if within is None:
        within = 1 if table.has_header else OPENING_LINES
    rows = enumerate(table.opening[:within], 1)
    comments = [(0, row) for row in table.dialect.comments[-1:]]
    headers = (Layout([], cells, start) for start, (_, cells) in chain(rows, comments))
    return next(filter(is_header, headers), None)


def where_header(table: Table, layout: Layout) -> str:
    """Return where the header is, for a message."""
    return table.place(table.opening[layout.start - 1][0]) if layout.start else table.name


def note_title(table: Table, layout: Layout) -> None:
    """Tell the user if rows were skipped above the header."""
    if layout.start > 1:
        logger.warning("%s: skipped the title above this header.", where_header(table, layout))


def listed_columns(
    columns: str | Sequence[Any], option: str, roles: str, counts: Sequence[int]
) -> list[str]:
    """Return the columns that the user gave to this `option`, and refuse a wrong number of them."""
    given = columns.split(",") if isinstance(columns, str) else columns
    wanted = [str(name).strip() for name in given]
    if len(wanted) not in counts or len(set(wanted)) < len(wanted) or not all(wanted):
        raise InputError(f"{option} takes the columns of {roles}, by name or number, not {wanted}.")
    return wanted


def chosen_layout(table: Table, wanted: list[str], option: str, header: Layout | None) -> Layout:
    """Return the layout of the `wanted` columns, which the user gave to this `option`.

    Names find their own header. Numbers count from 1, under the given `header`.
    """
    if all(name.isdecimal() for name in wanted):
        positions = [int(name) - 1 for name in wanted]
        width = table.width or max(positions) + 1
        if not all(0 <= position < width for position in positions):
            raise InputError(f"{option} counts from 1, and {table.name} has {width} columns.")
        return header.at(positions) if header else Layout(positions)

    def matches(row: Layout) -> list[list[int]]:
        spellings = [(cell.lower(), cell.lower().lstrip("?#")) for cell in row.header]
        return [[n for n, forms in enumerate(spellings) if x.lower() in forms] for x in wanted]

    if header := find_header(table, lambda row: all(matches(row))):
        found = matches(header)
        if any(len(positions) > 1 for positions in found):
            where = where_header(table, header)
            raise InputError(f"{where} has a name twice. Give {option} numbers.")
        return header.at([positions[0] for positions in found])
    first = next((cells for _, cells in table.opening if len(cells) >= len(wanted)), [])
    raise InputError(
        f"{table.name} has no header with {wanted}; it begins {str(first)[:200]}. Give {option} "
        "the header's names, or numbers from 1."
    )


def columns_option(layout: Layout, positions: list[int]) -> str:
    """Return the `--columns` that picks these positions: by name if their names allow it."""
    names = layout.header
    chosen = [names[position] if position < len(names) else "" for position in positions]
    if not all(x and "," not in x and not x.isdecimal() and names.count(x) == 1 for x in chosen):
        chosen = [str(position + 1) for position in positions]
    return f"--columns {shlex.quote(','.join(chosen))}"
