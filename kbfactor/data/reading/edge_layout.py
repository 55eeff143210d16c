"""Which columns hold the head, the relation and the tail, or which `--columns` to try."""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from kbfactor.core.errors import InputError
from kbfactor.data.formats.table import Table
from kbfactor.data.reading import column_names, values
from kbfactor.data.reading.column_names import COLUMNS, as_word, candidates, may_name_relations
from kbfactor.data.reading.header import (
    ABSENT,
    Layout,
    chosen_layout,
    columns_option,
    find_header,
    listed_columns,
    where_header,
)
from kbfactor.data.reading.sparql_results import sparql_layout, term_columns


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
    return layout.at([head, *(relation or [ABSENT]), tail])


def question_layout(table: Table, columns: str | Sequence[Any] | None) -> Layout:
    """Return the layout as `find_layout` does, but a header may lack any one of the three."""
    header = _triples_header(table) or (
        Layout([], table.first, 1) if len(table.first) == 2 else None
    )
    if columns is None and header:
        found = candidates(header.header)
        if max(map(len, found)) == 1 and sum(map(len, found)) >= 2:
            return header.at([positions[0] if positions else ABSENT for positions in found])
    return find_layout(table, columns)


def _triples_header(table: Table) -> Layout | None:
    """Return the header of a table of facts. It has `positions` only if it numbers the columns."""
    if table.has_header:
        return Layout([], table.first, 1) if table.opening else None
    width = table.width
    least_cells = 2 if width <= 2 else 3
    first = find_header(table, lambda row: row.start and len(row.header) >= least_cells)
    if first is None:
        return None
    if numbered := _numbered_header(table, first):
        return numbered

    def is_header(row: Layout) -> bool:
        if not row.start:  # a comment
            return len(row.header) >= width and _names_roles(table, row, is_first=True)
        return len(row.header) >= least_cells and _names_roles(table, row, is_first=row == first)

    return find_header(table, is_header)


def _names_roles(table: Table, row: Layout, is_first: bool) -> bool:
    """Return whether the row names the head, the relation and the tail.

    The first full row may do so by any names; one under a title, only by usual ones.
    """
    cells = row.header
    usual = column_names.usual_roles(cells)
    if usual == 3 or column_names.export_of(cells):
        return True
    if not is_first:
        return False
    heads, relations, tails = candidates(cells)
    is_sparql = all(re.fullmatch(r"\?\w+", cell) for cell in cells)
    is_sparql = is_sparql or bool(term_columns(table, row))
    if usual == 2 or (heads and relations and tails) or is_sparql:
        return True
    # "node1, links, node2" is a fact if other rows use those labels too.
    below = {cell for _, others in table.opening[row.start :] for cell in others if cell}
    return column_names.has_pair(cells, heads, tails) and below.isdisjoint(cells)


def _numbered_header(table: Table, row: Layout) -> Layout | None:
    """Return the layout under a header such as `0,1,2` or `V1,V2,V3`, perhaps after a row index."""
    first = int(row.header[0] in ("", "Unnamed: 0"))
    if not column_names.is_numbered(names := row.header[first:]):
        return None
    below = table.opening[row.start][1] if table.opening[row.start :] else []
    if not first and all(re.fullmatch(rf"{names[0][:-1]}\d+", cell) for cell in below):
        return None  # the labels themselves look like this
    positions = {2: [first, ABSENT, first + 1], 3: [first, first + 1, first + 2]}
    return row.at(positions.get(len(names), []))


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
    cells = header.header
    found = candidates(cells)
    heads, relations, tails = found
    columns = {
        p: table.sample(header.start, p) for p in range(len(cells)) if p not in heads + tails
    }
    if results := sparql_layout(table, header, allows_pairs):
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
        return header.at([*heads, *relations, *tails])

    # Where the format says that this is a header, columns with other names are taken in order.
    is_sure = table.has_header or all(cell.startswith("?") for cell in cells)
    is_sure = is_sure and not any(cell.endswith("[]") for cell in cells)  # a list is no label
    is_in_order = all(positions in ([], [role]) for role, positions in enumerate(found))
    if is_sure and len(cells) == 3 and is_in_order and not values.are_measures(columns[1]):
        return header.at([0, 1, 2])
    if allows_pairs and not relations:
        if len(heads) == len(tails) == 1 and not usable:
            return header.at([*heads, ABSENT, *tails])
        if is_sure and len(cells) == 2 and heads in ([], [0]) and tails in ([], [1]):
            return header.at([0, ABSENT, 1])
    where = where_header(table, header)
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


def suggestion(table: Table, header: Layout) -> str:
    """Return a `--columns` that fits the table.

    It offers no weight, date or empty column as relation.
    """
    names = [*header.header, *[""] * table.width][: table.width]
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
