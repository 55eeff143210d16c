"""Reading a table of facts: from its rows to triples, with all that its other columns say."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.formats.delimited import Row
from kbfactor.data.formats.files import ending_of
from kbfactor.data.formats.table import Table
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading import literals, marks, node_data, numbering, sanity_checks, values
from kbfactor.data.reading.column_names import (
    COLUMNS,
    id_space,
    may_name_relations,
    relation_columns,
)
from kbfactor.data.reading.edge_layout import find_layout, question_layout
from kbfactor.data.reading.header import ABSENT, Layout
from kbfactor.data.reading.neo4j_files import neo4j_terms, with_whole_ids
from kbfactor.data.reading.parsed_files import ParsedFile
from kbfactor.data.reading.rows import BadRows, Labels, source_spellings, within_limit
from kbfactor.data.reading.sheet_labels import unmarked
from kbfactor.data.reading.sparql_results import plain_spellings, plain_terms, relation_variable
from kbfactor.data.reading.verdicts import VERDICT, unguarded, verdict_columns
from kbfactor.data.schema import Declarations
from kbfactor.data.terms import Terms

logger = logging.getLogger(__name__)

_PREFIX = re.compile(r"""([\w.-]+): +["']?(https?://[^\s"']+)["']?""")  # in SSSOM's curie_map
_PASSED_OVER = "not a relation"


class Purpose(NamedTuple):
    """What the rows are read for, which decides what they may lack."""

    as_questions: bool = False  # the rows that are negated or unaccepted are read too
    allows_blanks: bool = False  # any cell may be empty
    relation: str | None = None  # that of pairs. Only a part of DATA has one, and may be pairs.
    checks_guesses: bool = False  # it has enough rows to show a wrong guess about its columns
    order: list[str] | None = None  # of its columns, as the training facts showed it


class EdgeTable:
    """Says which `positions` of a table to fetch, and makes a `ParsedFile` of their rows.

    Each step takes the rows, and returns those that may still be facts.
    """

    def __init__(
        self,
        table: Table,
        path: Path | None,
        options: ReadOptions,
        purpose: Purpose,
        bad_row: BadRows,
    ) -> None:
        table = with_whole_ids(table)
        self._tool = numbering.numbered_layout(path, table) if path else None
        if self._tool:
            table = table._replace(opening=table.opening[int(self._tool.has_count) :])
            options = replace(options, columns=options.columns or self._tool.columns)
        self.table = table
        self._options = options
        self._purpose = purpose
        self._bad_row = bad_row
        self._found = ParsedFile(table.name, path=path, dialect=table.dialect)
        self._found.is_derived = bool(self._tool) or table.is_derived
        is_sif = path is not None and ending_of(path) == ".sif"
        self.layout = layout = self._find_layout(is_sif)
        if is_sif and layout.positions == [0, 1, 2] and len(layout.header or COLUMNS) == 3:
            self.table = table.rewritten(layout.start, self._sif_edges)
        self._found.others = self._other_columns()
        roles = zip(COLUMNS, layout.positions, strict=True)
        self.positions = {role: n for role, n in roles if n != ABSENT} | self._found.others

    def parsed(self, rows: pd.DataFrame, labels: Labels, is_measured: bool) -> ParsedFile:
        """Return all that the rows hold. If `is_measured`, no label is past the limit."""
        found = self._found
        table = self.table
        if self._options.columns is None and sanity_checks.is_by_position(self.layout):
            rows = self._in_evident_order(rows)
        found.layout = self.layout
        found.terms = _terms(rows, table, self.layout, labels)
        rows = self._without_literals(self._with_labels(rows))
        rows = node_data.without_nodes(rows, table.about, found)
        if not is_measured:
            rows = within_limit(rows, table.place, self._bad_row)
        rows = self._without_marked(rows)
        found.others = {part: position for part, position in found.others.items() if part in rows}
        found.triples = rows[COLUMNS]
        found.declarations = _undirected(rows, table) | Declarations(retired=table.about.retired)
        found.id_spaces = tuple(id_space(self.layout.title(n)) for n in self.layout.positions[::2])
        self._check()
        return found

    def _find_layout(self, is_sif: bool) -> Layout:
        table = self.table
        columns = self._options.columns
        if self._purpose.allows_blanks:
            return question_layout(table, columns)
        is_data = self._purpose.relation is not None
        if is_data and self._found.path and columns is None:
            sanity_checks.require_edges(table)
        layout = find_layout(table, columns, allows_pairs=is_data and not is_sif)
        if is_data and columns is None:
            sanity_checks.check_header(table, layout)
        if layout.width == 3 and self._options.split_by_time is not None:
            return layout._replace(width=max(3, table.width))
        return layout._replace(width=3) if is_sif and layout.width else layout

    def _sif_edges(self, number: int, cells: list[str]) -> list[Row]:
        """Return a row for each edge in a row of SIF, which has several tails or only a node."""
        if len(cells) == 1:
            self._found.set_aside["lone_nodes"] += 1
            return []
        return [(number, [*cells[:2], tail]) for tail in cells[2:] or [""]]

    def _other_columns(self) -> dict[str, int]:
        """Return the position of each meaningful column beside the triple, by what it holds."""
        table = self.table
        layout = self.layout
        found = {VERDICT: layout.column(VERDICT)}
        if found[VERDICT] is not None:
            further = {*verdict_columns(layout.header)} - {found[VERDICT], *layout.positions}
            found |= {f"{VERDICT} {position}": position for position in sorted(further)}
        found |= node_data.node_row_columns(layout)
        if not self._purpose.as_questions:
            found |= marks.false_columns(table, layout) | {"direction": _direction(table, layout)}
            if found[VERDICT] is None:
                found |= node_data.naming_columns(layout)
            if layout.positions[1] == ABSENT and self._options.columns is None:
                found |= {f"{_PASSED_OVER} {n}": n for n in relation_columns(layout.header)}
        if self._options.split_by_time is not None:
            time = marks.time_column(table, layout, str(self._options.split_by_time).strip())
            found = {part: position for part, position in found.items() if position != time}
            found["time"] = time
        return {part: position for part, position in found.items() if position is not None}

    def _in_evident_order(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows with the roles that the labels show their columns to have."""
        order = self._purpose.order
        if self._purpose.checks_guesses:
            order = sanity_checks.evident_order(rows[COLUMNS])
        if order is None:
            return rows
        self._found.order = order
        self.layout = self.layout.at([self.layout.positions[order.index(x)] for x in COLUMNS])
        return rows.rename(columns=dict(zip(COLUMNS, order, strict=True)))[rows.columns]

    def _with_labels(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows with the relation of pairs, and with a label for each of a tool's ids."""
        found = self._found
        table = self.table
        layout = self.layout
        found.is_pairs = "relation" not in rows
        relation = self._options.relation_name
        if found.is_pairs and not relation:
            relation = relation_variable(table, layout) or self._purpose.relation
        relation = tidy(str(relation or "").strip())
        _require_one_relation(rows, table, layout, found.others)
        filler = pd.Series(relation, rows.index, object)
        rows = rows.assign(**{role: filler for role in COLUMNS if role not in rows})
        if self._tool and found.path:
            encoding = self._options.encoding
            rows, found.id_tables = numbering.with_labels(
                rows, found.path, self._tool, table, encoding
            )
        found.how = _how(layout, relation, found.id_tables)
        return rows

    def _without_literals(self, rows: pd.DataFrame) -> pd.DataFrame:
        found = self._found
        layout = self.layout
        is_literal = (
            None if self._purpose.as_questions else literals.literal_rows(rows, self.table, layout)
        )
        if is_literal is not None and is_literal.any():
            found.literals = plain_terms(rows.loc[is_literal, COLUMNS[:2]], layout)
            found.literals["tail"] = rows.loc[is_literal, "tail"]
            found.attributes, found.names = literals.as_attributes(found.literals)
            found.set_aside["literals"] = len(found.attributes)
            rows = rows[~is_literal]
        return plain_terms(rows, layout)

    def _without_marked(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows that are neither false nor unaccepted, and note their dates."""
        found = self._found
        where = self.table.place
        if "truth" in rows:
            labels = rows["truth"].tolist()
            # With no header to name it, a column of nothing but zeros may well be a time.
            if not values.are_truths(labels) or (not self.layout.header and set(labels) == {"0"}):
                if not self.layout.header and self._options.columns is None:
                    raise InputError(
                        f"{found.name}: column 4 begins as a label of true or false, but has other "
                        "values further down. To ignore it, pass --columns 1,2,3."
                    )
                del rows["truth"]
        rows = marks.without_false(rows, found, where, self._bad_row)
        if VERDICT in rows:
            found.is_sheet = True
            label_of = unmarked if found.dialect.separator else unguarded
            rows = rows.assign(**{x: rows[x].map(label_of).astype(object) for x in COLUMNS})
            if not self._purpose.as_questions:
                rows = marks.accepted(rows, found, where, self._bad_row)
        if "time" in rows:
            rows = marks.dated(rows, where, self._bad_row)
            found.times = rows["time"].tolist()
        return rows

    def _check(self) -> None:
        """Refuse triples that show a wrong guess, and tell the user what was not read."""
        found = self._found
        table = self.table
        layout = self.layout
        has_columns = self._options.columns is not None
        sanity_checks.check_titles(found.triples, table, layout)
        if self._purpose.checks_guesses and not self._tool:
            sanity_checks.check_first_row(found.triples, table, layout, has_columns)
        if self._purpose.checks_guesses and not has_columns:
            sanity_checks.check_columns(found.triples, table, layout)
        if table.about.is_undirected and not found.is_pairs:
            logger.warning(
                "%s is undirected, so the direction of each fact is arbitrary. If its relations "
                "have directions, export it as a directed graph.",
                table.name,
            )
        used = {*layout.positions, *found.others.values()}
        titles = [layout.title(n) for n in range(layout.cell_count) if n not in used]
        ignored = [title for title in titles if not layout.header or title in layout.header]
        if ignored and not found.is_sheet:
            logger.warning("%s has other columns, which are ignored: %s.", table.name, ignored)


def _terms(rows: pd.DataFrame, table: Table, layout: Layout, labels: Labels) -> Terms:
    """Return what the table's spellings, header and comments say about its store."""
    comments = (_PREFIX.fullmatch(cells[0]) for _, cells in table.dialect.comments)
    return neo4j_terms(layout) | Terms(
        spellings=plain_spellings(source_spellings(rows, table, layout, labels), layout),
        prefixes={match[1]: match[2] for match in comments if match},
        has_internal_ids=table.about.has_internal_ids,
    )


def _require_one_relation(
    rows: pd.DataFrame, table: Table, layout: Layout, others: Mapping[str, int]
) -> None:
    """Refuse a list of pairs if another of its columns turns out to name relations.

    A column whose first rows were empty, or only 0 and 1, may name relations further down.
    """
    for part, position in others.items():
        if not part.startswith(_PASSED_OVER):
            continue
        if may_name_relations(layout.title(position), rows.pop(part).tolist()):
            head, tail = (end + 1 for end in layout.positions[::2])
            raise InputError(
                f"{table.name}: the column {layout.title(position)!r} names no relation in the "
                f"first rows, but may further down. Pass --columns {head},{position + 1},{tail} if "
                f"it is the relation, or --columns {head},{tail} if the file holds one relation."
            )


def _direction(table: Table, layout: Layout) -> int | None:
    """Return Gephi's column `Type`, if it says whether each edge is directed."""
    position = layout.column("type")
    if position is None or not values.are_directions(table.sample(layout.start, position)):
        return None
    return position


def _undirected(rows: pd.DataFrame, table: Table) -> Declarations:
    """Return the declarations of the relations whose every edge is marked as undirected."""
    if table.about.is_undirected:
        return Declarations.undirected(rows["relation"])
    if "direction" not in rows:
        return Declarations()
    words = [word for word in set(rows["direction"]) if word.casefold() == "undirected"]
    directed = rows["relation"][~rows["direction"].isin(words)]
    return Declarations.undirected({*rows["relation"]} - {*directed})


def _how(layout: Layout, relation: str, id_tables: list[Path]) -> str:
    head, middle, tail = (
        repr(layout.title(position)) if layout.header else position + 1
        for position in layout.positions
    )
    if layout.positions[1] == ABSENT:
        return (
            f"the columns {head} and {tail} as head and tail. No column holds a relation, so all "
            f"rows get {relation!r}, which --relation-name can change"
        )
    labels = f", with labels from {' and '.join(p.name for p in id_tables)}" if id_tables else ""
    return f"the columns {head}, {middle} and {tail} as head, relation and tail{labels}"
