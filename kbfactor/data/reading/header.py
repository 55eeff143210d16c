"""Finding a table's header, and the columns of the head, the relation and the tail.

`find_header` searches every kind of table: each reader only says what its header looks like.
"""

import logging
import re
import shlex
from collections.abc import Callable, Sequence
from itertools import chain, combinations
from typing import Any, NamedTuple

from kbfactor.core.errors import InputError
from kbfactor.data.formats.delimited import OPENING_LINES
from kbfactor.data.formats.table import Table
from kbfactor.data.reading import column_names, values
from kbfactor.data.reading.column_names import COLUMNS, as_word, candidates, may_name_relations

logger = logging.getLogger(__name__)

ABSENT = -1  # the position of a column that the table lacks

_TERM = re.compile(r"<[^<>\s]*>|_:\S+|(https?://|urn:)\S+")
_LINKING = re.compile(r"(p|r|wdt?|rel|prop)(label)?$|relation|predicate|propert")  # a variable
_ENTITY = re.compile(r"/entity/Q\d|dbpedia\.org/resource/")  # such an IRI is never a relation


class Layout(NamedTuple):
    """Where a table keeps the head, the relation and the tail."""

    positions: list[int]
    header: list[str] | None = None
    start: int = 0  # in the table's opening, of the rows below the header
    width: int | None = None  # the most cells in a row, where that is known without a header

    def column(self, *names: str) -> int | None:
        """Return the position of a column beside the three, by the first of the names it has."""
        words = [word.removesuffix(":boolean") for word in map(as_word, self.header or ())]
        others = [position for position in range(len(words)) if position not in self.positions]
        return next(
            (position for name in names for position in others if words[position] == name), None
        )

    def title(self, position: int) -> str:
        """Return what a message calls a column."""
        name = self.header[position] if self.header and 0 <= position < len(self.header) else ""
        return name or f"column {position + 1}"


class Header(NamedTuple):
    """A row that names the columns, or that is being tested for doing so."""

    cells: list[str]
    start: int  # in the table's opening, of the rows below it; 0 if it is a comment above them
    number: int  # its line or row, for a message

    def layout(self, positions: list[int]) -> Layout:
        return Layout(positions, self.cells, self.start)


def find_header(
    table: Table, is_header: Callable[[Header], object], within: int | None = None
) -> Header | None:
    """Return the first of the table's first `within` rows that passes the test.

    By default, only the first row is tested if the format names its columns. The last comment
    above the rows is tested last, since SNAP and NumPy write the header as a comment.
    """
    if within is None:
        within = 1 if table.has_header else OPENING_LINES
    rows = enumerate(table.opening[:within], 1)
    comments = [(0, row) for row in table.dialect.comments[-1:]]
    headers = (Header(cells, start, number) for start, (number, cells) in chain(rows, comments))
    return next(filter(is_header, headers), None)


def note_title(table: Table, start: int) -> None:
    """Tell the user if rows were skipped above the header whose rows begin at `start`."""
    if start > 1:
        number, _ = table.opening[start - 1]
        logger.warning("%s: skipped the title above this header.", table.place(number))


def find_layout(
    table: Table, columns: str | Sequence[Any] | None, allows_pairs: bool = False
) -> Layout:
    """Return where the triple is, by the user's `columns` or else by the header.

    With `allows_pairs`, the table may lack a relation.
    """
    header = _triples_header(table)
    if columns is None:
        if header is None:
            return _without_header(table, allows_pairs)
        return _from_header(table, header, allows_pairs)
    wanted = listed_columns(
        columns, "--columns", "a head, a relation and a tail", (2, 3) if allows_pairs else (3,)
    )
    words = [name.casefold() for name in wanted]
    if sorted(words) == COLUMNS and (words != COLUMNS or header is None):
        wanted = [str(words.index(role) + 1) for role in COLUMNS]  # they tell the file's order
    layout = chosen_layout(table, wanted, "--columns", None)
    head, *relation, tail = layout.positions
    layout = layout if layout.header else header or layout
    return layout._replace(positions=[head, *(relation or [ABSENT]), tail])


def question_layout(table: Table, columns: str | Sequence[Any] | None) -> Layout:
    """Return the layout as `find_layout` does, but a header may lack any one of the three."""
    first = table.first
    header = _triples_header(table) or (Layout([], first, 1) if len(first) == 2 else None)
    if columns is None and header:
        found = candidates(header.header or [])
        if max(map(len, found)) == 1 and sum(map(len, found)) >= 2:
            return header._replace(
                positions=[positions[0] if positions else ABSENT for positions in found]
            )
    return find_layout(table, columns)


def listed_columns(
    columns: str | Sequence[Any], option: str, roles: str, counts: Sequence[int]
) -> list[str]:
    """Return the columns that the user gave to this `option`, and refuse a wrong number of them."""
    given = columns.split(",") if isinstance(columns, str) else columns
    wanted = [str(name).strip() for name in given]
    if len(wanted) not in counts or len(set(wanted)) < len(wanted) or not all(wanted):
        raise InputError(f"{option} takes the columns of {roles}, by name or number, not {wanted}.")
    return wanted


def chosen_layout(table: Table, wanted: list[str], option: str, header: Header | None) -> Layout:
    """Return the layout of the `wanted` columns, which the user gave to this `option`.

    Names find their own header. Numbers count from 1, under the given `header`.
    """
    if all(name.isdecimal() for name in wanted):
        positions = [int(name) - 1 for name in wanted]
        width = table.width or max(positions) + 1
        if not all(0 <= position < width for position in positions):
            raise InputError(f"{option} counts from 1, and {table.name} has {width} columns.")
        return header.layout(positions) if header else Layout(positions)

    def matches(row: Header) -> list[list[int]]:
        spellings = [(cell.lower(), cell.lower().lstrip("?#")) for cell in row.cells]
        return [
            [position for position, forms in enumerate(spellings) if name.lower() in forms]
            for name in wanted
        ]

    if header := find_header(table, lambda row: all(matches(row))):
        found = matches(header)
        if any(len(positions) > 1 for positions in found):
            raise InputError(
                f"{table.place(header.number)} has a name twice. Give {option} numbers."
            )
        return header.layout([positions[0] for positions in found])
    first = next((cells for _, cells in table.opening if len(cells) >= len(wanted)), [])
    raise InputError(
        f"{table.name} has no header with {wanted}; it begins {str(first)[:200]}. Give {option} "
        "the header's names, or numbers from 1."
    )


def suggestion(table: Table, header: Layout) -> str:
    """Return a `--columns` that fits the table.

    It offers no weight, date or empty column as relation.
    """
    names = [*(header.header or ()), *[""] * table.width][: table.width]
    columns = [table.sample(header.start, position) for position in range(len(names))]
    heads, relations, tails = candidates(names)
    if not tails and len(names) > 3:  # a lone `source` may say where the fact came from
        heads = [position for position in heads if as_word(names[position]) != "source"]
    spare = [
        position
        for position, (name, cells) in enumerate(zip(names, columns, strict=True))
        if position not in heads + relations + tails
        and any(cells)
        and not column_names.is_measure(name, cells)
        and not values.count_rows(cells)
    ]
    if not (heads or tails) and (ends := _likeliest_ends({p: columns[p] for p in spare[:20]})):
        heads = [ends[0]]
        tails = [ends[1]]
        spare = sorted(
            {*spare} - {*ends}, key=lambda p: (not ends[0] < p < ends[1], len({*columns[p]}))
        )
    heads = heads or [spare.pop(0) for _ in spare[:1]]
    tails = tails or [spare.pop(int(len(spare) > 1 and not relations)) for _ in spare[:1]]
    if not (heads and tails):
        return "--columns H,R,T, with their names or numbers"
    usable = [
        position
        for position in (relations if column_names.describes_edges(names) else relations + spare)
        if may_name_relations(names[position], columns[position], heads[0] < position < tails[0])
    ]
    return columns_option(header, [heads[0], *usable[:1], tails[0]])


def columns_option(layout: Layout, positions: list[int]) -> str:
    """Return the `--columns` that picks these positions: by name if their names allow it."""
    names = layout.header or []
    chosen = [names[position] if position < len(names) else "" for position in positions]
    if not all(x and "," not in x and not x.isdecimal() and names.count(x) == 1 for x in chosen):
        chosen = [str(position + 1) for position in positions]
    return f"--columns {shlex.quote(','.join(chosen))}"


def _likeliest_ends(columns: dict[int, list[str]]) -> tuple[int, int] | None:
    """Return the two columns that share the most labels. Whole numbers may do so by chance."""
    for are_whole, least in ((False, 0.0), (True, 0.3)):
        labels = {
            p: {*cells} - {""}
            for p, cells in columns.items()
            if values.are_whole(cells) == are_whole
        }
        shared = {(a, b): values.likeness(labels[a], labels[b]) for a, b in combinations(labels, 2)}
        if max(shared.values(), default=0) > least:
            return max(shared, key=shared.__getitem__)
    return None


def _without_header(table: Table, allows_pairs: bool) -> Layout:
    """Return the layout of a table that has no header.

    Two columns are pairs. After three there may be dates, numbers, or a true-or-false label.
    """
    width = table.width
    if width == 2 and allows_pairs:
        return Layout([0, ABSENT, 1], width=2)
    if 2 * sum(len(cells) > 3 for _, cells in table.opening) <= len(table.opening):
        return Layout([0, 1, 2], width=3)
    heads, relations, tails, *others = (table.sample(0, position) for position in range(width))
    if values.are_truths(others[0]):
        fits = width == 4 and set(others[0]) != {"0"}
    else:
        # A number could also be the tail, unless the first three columns are plainly triples.
        is_plain = {*heads} & {*tails} and {*relations}.isdisjoint(heads + tails)
        fits = all(values.are_dates(x) or (is_plain and values.are_numbers(x)) for x in others)
    return Layout([0, 1, 2], width=width if fits else 3)


def _from_header(table: Table, header: Layout, allows_pairs: bool) -> Layout:
    """Return the layout that the header's names and the values below them imply, or refuse it."""
    if header.positions and (allows_pairs or ABSENT not in header.positions):
        return header
    cells = header.header or []
    found = candidates(cells)
    heads, relations, tails = found
    columns = {
        p: table.sample(header.start, p) for p in range(len(cells)) if p not in heads + tails
    }
    if results := _sparql_layout(table, header, allows_pairs):
        return results
    between = range(heads[0] + 1, tails[0]) if heads and tails else ()
    usable = [p for p in columns if may_name_relations(cells[p], columns[p], p in between)]
    if column_names.describes_edges(cells):
        usable = [p for p in usable if p in column_names.relation_columns(cells)]
    if not column_names.settled(cells) and table.opening[header.start :]:
        named = candidates([cell if p in usable else "" for p, cell in enumerate(cells)])[1]
        resorts = [p for p in usable if as_word(cells[p]) in column_names.LAST_RESORTS]
        is_gephi = any(map(values.are_directions, columns.values()))
        relations = named + resorts if is_gephi else named or resorts
    if len(heads) == len(relations) == len(tails) == 1:
        return header._replace(positions=[*heads, *relations, *tails])

    # Where the format says that this is a header, columns with other names are taken in order.
    is_sure = table.has_header or all(cell.startswith("?") for cell in cells)
    is_sure = is_sure and not any(cell.endswith("[]") for cell in cells)  # a list is no label
    is_in_order = all(positions in ([], [role]) for role, positions in enumerate(found))
    if is_sure and len(cells) == 3 and is_in_order and not values.are_measures(columns[1]):
        return header._replace(positions=[0, 1, 2])
    if allows_pairs and not relations:
        if len(heads) == len(tails) == 1 and not usable:
            return header._replace(positions=[*heads, ABSENT, *tails])
        if is_sure and len(cells) == 2 and heads in ([], [0]) and tails in ([], [1]):
            return header._replace(positions=[0, ABSENT, 1])
    where = table.place(table.opening[header.start - 1][0]) if header.start else table.name
    if len(cells) < 3:
        raise InputError(
            f"{where} has the header {str(cells)[:400]}. Give it columns for the head, the "
            "relation and the tail."
        )
    pairs = ""
    if allows_pairs:
        pairs = " If no column is the relation, name only the head and the tail."
    raise InputError(
        f"{where} has the header {str(cells)[:400]}, which leaves its columns unclear. Name those "
        f"of the head, the relation and the tail, as in {suggestion(table, header)}.{pairs}"
    )


def term_columns(table: Table, layout: Layout) -> list[int] | None:
    """Return the columns of a SPARQL result that hold IRIs, or None for any other table.

    As CSV or plain JSON, a result is known by a column `itemLabel` beside the IRIs of `item`.
    """
    cells = layout.header or []
    words = [as_word(cell) for cell in cells]
    found = [
        p for p in range(len(cells)) if any(map(_TERM.fullmatch, table.sample(layout.start, p)))
    ]
    if cells and all(cell.startswith("?") for cell in cells):
        return found or None
    return found if any(f"{words[position]}label" in words for position in found) else None


def _sparql_layout(table: Table, header: Layout, allows_pairs: bool) -> Layout | None:
    """Return the layout of a SPARQL result by where its IRIs are. A literal is no relation."""
    terms = term_columns(table, header)
    cells = header.header or []
    if terms is None or len(cells) < 3 or column_names.settled(cells):
        return None
    heads, relations, tails = candidates(cells)
    if heads and tails and relations and (relations[0] in terms or cells[0][0] != "?"):
        return None
    linking = [p for p in range(len(cells)) if _LINKING.match(as_word(cells[p]))]
    if len(terms) == 2 and terms[1] in linking:
        return None  # every object is a literal
    if len(terms) == 2 and allows_pairs and not linking:
        head, tail = terms[::-1] if terms[0] in tails or terms[1] in heads else terms
        return header._replace(positions=[head, ABSENT, tail])
    if len(terms) == 3:
        named = [position for position in terms if position in linking]
        middle = named[0] if len(named) == 1 else terms[1]
        head, tail = (position for position in terms if position != middle)
        if not any(map(_ENTITY.search, table.sample(header.start, middle))):
            return header._replace(positions=[head, middle, tail])
    pair = columns_option(header, terms[:2]) if len(terms) > 1 else "--columns H,T"
    raise InputError(
        f"{table.name} has the variables {str(cells)[:400]}, of which none holds the IRIs of "
        f"relations. To read two of them as one relation, pass {pair}. Otherwise name the head, "
        "the relation and the tail with --columns."
    )


def _triples_header(table: Table) -> Layout | None:
    """Return the header of a table of facts. It has `positions` only if it numbers the columns."""
    if table.has_header:
        return Layout([], table.first, 1) if table.opening else None
    width = table.width
    least_cells = 2 if width <= 2 else 3
    first = find_header(table, lambda row: row.start and len(row.cells) >= least_cells)
    if first is None:
        return None
    if numbered := _numbered_header(table, first):
        return numbered

    def is_header(row: Header) -> bool:
        if not row.start:  # a comment
            return len(row.cells) >= width and _names_roles(table, row, is_first=True)
        return len(row.cells) >= least_cells and _names_roles(table, row, is_first=row == first)

    header = find_header(table, is_header)
    return header.layout([]) if header else None


def _names_roles(table: Table, row: Header, is_first: bool) -> bool:
    """Return whether the row names the head, the relation and the tail.

    The first full row may do so by any names; one under a title, only by usual ones.
    """
    cells = row.cells
    usual = column_names.usual_roles(cells)
    if usual == 3 or column_names.export_of(cells):
        return True
    if not is_first:
        return False
    heads, relations, tails = candidates(cells)
    is_sparql = all(re.fullmatch(r"\?\w+", cell) for cell in cells)
    is_sparql = is_sparql or bool(term_columns(table, row.layout([])))
    if usual == 2 or (heads and relations and tails) or is_sparql:
        return True
    # "node1, links, node2" is a fact if other rows use those labels too.
    below = {cell for _, others in table.opening[row.start :] for cell in others if cell}
    return column_names.has_pair(cells, heads, tails) and below.isdisjoint(cells)


def _numbered_header(table: Table, row: Header) -> Layout | None:
    """Return the layout under a header such as `0,1,2` or `V1,V2,V3`, perhaps after a row index."""
    first = int(row.cells[0] in ("", "Unnamed: 0"))
    if not column_names.is_numbered(names := row.cells[first:]):
        return None
    below = table.opening[row.start][1] if table.opening[row.start :] else []
    if not first and all(re.fullmatch(rf"{names[0][:-1]}\d+", cell) for cell in below):
        return None  # the labels themselves look like this
    positions = {2: [first, ABSENT, first + 1], 3: [first, first + 1, first + 2]}
    return row.layout(positions.get(len(names), []))
