"""Which sheets of a workbook hold facts, and which describe nodes."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kbfactor.data.formats.table import Table, open_edges
from kbfactor.data.formats.workbook import sheet_titles
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading import column_names
from kbfactor.data.reading.header import find_header

logger = logging.getLogger(__name__)


class Sheets(NamedTuple):
    facts: list[str]
    nodes: list[str]


def sorted_sheets(path: Path, options: ReadOptions) -> Sheets:
    """Return the titles of the sheets to read, and tell the user of the others.

    A sheet holds facts if its header names a head and a tail. Failing that it must look like the
    first sheet of facts. It describes nodes if one of its columns lists entities, each once.
    A workbook of one sheet leaves no choice, and gives no titles.
    """
    titles, hidden = sheet_titles(path)
    if len(titles) + len(hidden) == 1:
        return Sheets([], [])
    tables = {title: open_edges(path, replace(options, sheet=title)) for title in titles or hidden}
    facts = [title for title, table in tables.items() if _has_edge_header(table, options)]
    if not facts:
        facts = [max(tables, key=lambda title: _likeness_to_facts(tables[title]))]
    first = tables[facts[0]]
    facts = [title for title in tables if title in facts or _is_like(tables[title], first)]
    labels = set[str]()
    others = {title: table for title, table in tables.items() if title not in facts}
    for title in facts if others else ():
        labels.update(cell for _, cells in tables[title].rows() for cell in cells)
    nodes = [title for title, table in others.items() if _lists_nodes(table, labels - {""})]
    if unread := [title for title in titles + hidden if title not in facts + nodes]:
        logger.warning(
            "%s: the sheets %s are hidden, or hold neither facts nor nodes. --sheet reads one.",
            path,
            unread,
        )
    return Sheets(facts, nodes)


def _has_edge_header(table: Table, options: ReadOptions) -> bool:
    given = options.columns.split(",") if isinstance(options.columns, str) else options.columns
    wanted = {str(name).strip().casefold() for name in given or ()}

    def is_header(cells: Sequence[str]) -> bool:
        if wanted and wanted <= {cell.casefold() for cell in cells}:
            return True
        heads, _, tails = column_names.candidates(cells)
        is_pair = column_names.has_pair(cells, heads, tails) and not _is_node_header(cells)
        return bool(column_names.settled(cells) or is_pair)

    return find_header(table, lambda row: is_header(row.header)) is not None


def _is_node_header(cells: Sequence[str]) -> bool:
    """Return whether a header with a pair such as `start` and `end` is that of nodes even so."""
    has_relation = column_names.relation_columns(cells) or column_names.usual_roles(cells) > 1
    return bool(column_names.node_columns(cells, "name")) and not has_relation


def _likeness_to_facts(table: Table) -> tuple[bool, bool, bool]:
    is_nodes = column_names.is_node_header(table.first)
    heads = table.sample(0, 0)
    return not is_nodes, table.width >= 3, len(set(heads)) < len(heads)


def _is_like(table: Table, first: Table) -> bool:
    """Return whether a sheet has the first's header, or shares its labels in every column."""
    width = first.width
    if table.width != width or width < 2:
        return False
    if table.first == first.first:
        return True
    known = {cell for _, cells in first.opening for cell in cells} - {""}
    shared = [not known.isdisjoint(table.sample(0, position)) for position in range(width)]
    is_titled = column_names.is_node_header(table.first)
    return not is_titled and (all(shared) if width == 2 else sum(shared[:3]) >= 2 or shared[1])


def _lists_nodes(table: Table, labels: set[str]) -> bool:
    for position in range(table.width if table.width > 1 else 0):
        cells = [cell for cell in table.sample(1, position) if cell]
        is_listing = len(set(cells)) >= 0.9 * len(cells)
        if cells and is_listing and 2 * len(labels.intersection(cells)) >= len(cells):
            return True
    return False
