"""Labelled triples from a file or a Python object. A label is always text."""

import logging
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.formats import obo, rdf
from kbfactor.data.formats.delimited import Dialect
from kbfactor.data.formats.files import (
    DOCUMENT_ENDINGS,
    LONGEST_LABEL,
    ending_of,
    first_bytes,
    require_named_format,
    the_file,
)
from kbfactor.data.formats.statements import Statements
from kbfactor.data.formats.table import EdgeSource, FilePart, Table, open_edges
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading import literals, numbering, sanity_checks, values
from kbfactor.data.reading.column_names import COLUMNS, as_word, id_space, may_head_a_column
from kbfactor.data.reading.header import (
    ABSENT,
    Layout,
    find_layout,
    question_layout,
    term_columns,
)
from kbfactor.data.reading.neo4j_files import with_whole_ids
from kbfactor.data.reading.other_columns import (
    node_names,
    node_properties,
    other_columns,
    require_one_relation,
    table_terms,
    undirected_relations,
)
from kbfactor.data.reading.rows import BadRows, Labels, read_by_rows, read_in_bulk, source_spellings
from kbfactor.data.reading.tools import WITHDRAWAL_COLUMNS
from kbfactor.data.reading.verdicts import MEANINGS, VERDICT, row_verdict, unguarded
from kbfactor.data.schema import Declarations
from kbfactor.data.terms import Terms

logger = logging.getLogger(__name__)

_NEGATED = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "not"), True)
_NEGATED |= dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", "", "none", "null", "nan", "na"), False
)
_NOTES = {
    "negated": "kept %s negated rows as known negatives, which are never proposed",
    "unaccepted": "left out %s rows that no verdict accepts",
    "lone_nodes": "left out %s nodes that have no edge",
    "withdrawn": "kept %s deprecated, revoked or deleted statements as known negatives",
    "axioms": "set aside %s statements that only declare, define or annotate terms",
    "quoted": "set aside %s statements about statements",
    "literals": "set %s literals aside as attributes",
}


def _negation_of(word: str) -> bool | None:
    return _NEGATED.get(word.casefold())


def _no_triples() -> pd.DataFrame:
    return pd.DataFrame(columns=COLUMNS, dtype=object)


@dataclass
class ParsedFile:
    """What one file or object holds, and how it was read."""

    name: str = ""  # for a message
    triples: pd.DataFrame = field(default_factory=_no_triples)  # indexed by line, except RDF's
    negatives: pd.DataFrame = field(default_factory=_no_triples)  # the rows marked false
    times: list[str] = field(default_factory=list)  # of each triple, for --split-by-time
    set_aside: Counter[str] = field(default_factory=Counter)  # rows that gave no fact, by cause
    attributes: pd.DataFrame | None = None
    names: dict[str, str] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    declarations: Declarations = field(default_factory=Declarations)
    how: str = ""  # it was read, for a note
    is_pairs: bool = False  # it has no column of relations
    id_spaces: tuple[str, ...] = ("", "")  # Neo4j's, of the heads and of the tails
    id_tables: list[Path] = field(default_factory=list)
    deleted: pd.DataFrame = field(default_factory=_no_triples)  # from the files before it
    order: list[str] | None = None  # the roles of its columns, if their labels showed another order
    is_sheet: bool = False  # it has a curator's verdicts
    terms: Terms = field(default_factory=Terms)
    # What an editor needs to find its way in the file.
    path: Path | None = None
    layout: Layout | None = None  # RDF has none
    others: dict[str, int] = field(default_factory=dict)  # the columns that `other_columns` found
    dialect: Dialect = field(default_factory=Dialect)
    literals: pd.DataFrame = field(default_factory=_no_triples)  # the rows whose tail is a value
    node_rows: dict[str, int] = field(default_factory=dict)  # the line that lists each node
    blanks: dict[str, str] = field(
        default_factory=dict
    )  # RDF's, by their labels in this file alone
    is_derived: bool = False  # its facts are not its own rows, as in OpenKE's files of ids


def read_triples(
    source: EdgeSource, options: ReadOptions, as_questions: bool = False
) -> ParsedFile:
    """Read every fact, in order.

    With `as_questions`, the rows that are negated or unaccepted are read too.
    """
    found = _Reader(options, as_questions=as_questions).read(source)
    numbering.separate_id_spaces([found])
    return found


def read_questions(source: EdgeSource, options: ReadOptions) -> pd.DataFrame:
    """Read every row, in order, with "" for each cell that is `?`, empty or missing."""
    rows = _Reader(options, as_questions=True, allows_blanks=True).read(source).triples
    return rows.mask(rows == "?", "")


def read_graph(
    source: EdgeSource,
    options: ReadOptions,
    relation: str,
    is_train: bool,
    order: list[str] | None = None,
) -> ParsedFile:
    """Read one part of DATA, in which pairs get this `relation`.

    Only training facts are numerous enough to show a wrong guess about the columns, so another
    split is given their `order`. The caller separates the id spaces, once it has all the parts.
    """
    return _Reader(options, relation=relation, checks_guesses=is_train, order=order).read(source)


class _Reader:
    def __init__(
        self,
        options: ReadOptions,
        *,
        as_questions: bool = False,
        allows_blanks: bool = False,
        relation: str | None = None,
        checks_guesses: bool = False,
        order: list[str] | None = None,
    ) -> None:
        self._options = options
        self._relation = relation
        self._checks_guesses = checks_guesses
        self._order = order
        self._as_questions = as_questions
        self._allows_blanks = allows_blanks
        self._found = ParsedFile()
        self._bad_row = BadRows(options.skip_bad_rows)

    def read(self, source: EdgeSource) -> ParsedFile:
        found = self._found
        options = self._options
        is_file = isinstance(source, str | os.PathLike)
        path = the_file(Path(source).expanduser()) if is_file else None  # type: ignore[arg-type]
        found.path = path
        if statements := path and self._statements(path):
            self._take(statements, str(path))
        elif isinstance(source, FilePart):
            self._read_table(open_edges(source, options), path)
            found.id_tables += [source.header] if source.header else []
        else:
            self._read_table(open_edges(path or source, options), path)

        found.set_aside = +found.set_aside
        for cause, count in found.set_aside.items():
            logger.warning(f"%s: {_NOTES[cause]}.", found.name, f"{count:,}")
        self._bad_row.report()
        found.set_aside += Counter(bad_rows=self._bad_row.count)
        if found.triples.empty and found.set_aside["unaccepted"]:
            raise InputError(
                f"{found.name} accepts no fact. Write yes in the column {VERDICT} of each."
            )
        # One of several files may hold only negatives or node data, or be an empty part.
        is_describing = self._checks_guesses and found.attributes is not None and not found.layout
        may_lack_facts = is_describing or isinstance(source, FilePart) or len(found.negatives)
        if found.triples.empty and (not may_lack_facts or self._relation is None):
            raise InputError(
                f"{found.name} holds no triples. Give it rows of head, relation and tail."
            )
        return found

    def _statements(self, path: Path) -> Statements | None:
        """Return what a file of RDF or of an ontology states, or None for a table."""
        options = self._options
        ending = ending_of(path)
        if options.columns is None or ending in (*DOCUMENT_ENDINGS, *rdf.BY_LINES):
            require_named_format(path)
        if ending == ".obo":
            return obo.read_obo(path, options.encoding, self._bad_row)
        if ending == ".json" and b'"graphs"' in first_bytes(path):
            return obo.read_obo_graphs(path, options.encoding)
        if rdf.is_rdf(path) or (
            options.columns is None and rdf.looks_like_statements(path, options.encoding)
        ):
            return rdf.read_rdf(path, options, self._bad_row)
        return None

    def _take(self, statements: Statements, name: str) -> None:
        found = self._found
        if self._options.split_by_time is not None:
            raise InputError(f"--split-by-time needs a column of dates, and {name} is no table.")
        found.name = name
        found.how = statements.how
        found.names = statements.names
        found.terms = statements.terms
        found.declarations = statements.declarations
        found.set_aside = statements.set_aside
        rows = pd.DataFrame(statements.facts, columns=COLUMNS, dtype=object)
        found.triples = self._within_limit(rows, lambda _: name).reset_index(drop=True)
        found.negatives = pd.DataFrame(statements.negatives, columns=COLUMNS, dtype=object)
        found.set_aside["negated"] = len(found.negatives)
        if statements.attributes:
            columns = ["entity", "attribute", "value"]
            found.attributes = pd.DataFrame(statements.attributes, columns=columns, dtype=object)
            found.set_aside["literals"] = len(found.attributes)

    def _read_table(self, table: Table, path: Path | None) -> None:
        found = self._found
        options = self._options
        table = with_whole_ids(table)
        tool = numbering.numbered_layout(path, table) if path else None
        if tool:
            table = table._replace(opening=table.opening[int(tool.has_count) :])
            options = replace(options, columns=options.columns or tool.columns)
        is_sif = path is not None and ending_of(path) == ".sif"
        layout = self._layout(table, options, is_sif, is_file=path is not None)
        if is_sif and layout.positions == [0, 1, 2] and len(layout.header or COLUMNS) == 3:
            table = self._one_edge_to_a_row(table, layout)
        roles = {
            role: position
            for role, position in zip(COLUMNS, layout.positions, strict=True)
            if position != ABSENT
        }
        others = other_columns(table, layout, options, self._as_questions)
        positions = roles | others

        labels = Labels()
        rows = None
        if path and not options.encoding and not table.is_derived:
            rows = read_in_bulk(path, table, layout, positions, labels)
        is_measured = rows is not None  # the bulk reader takes no file with too long a label
        if rows is None:
            rows = read_by_rows(
                table,
                layout,
                positions,
                self._bad_row,
                allows_blanks=self._allows_blanks,
                labels=labels,
            )
        if options.columns is None and not tool:
            rows, layout = self._in_evident_order(rows, layout)
        spellings = literals.plain_spellings(source_spellings(rows, table, layout, labels), layout)
        found.terms = replace(table_terms(table, layout), spellings=spellings)
        found.layout = layout
        found.dialect = table.dialect
        found.is_derived = bool(tool) or table.is_derived
        require_one_relation(rows, table, layout, others)
        relation = tidy(str(options.relation_name or self._relation_of(table, layout)).strip())
        rows = rows.assign(
            **{r: pd.Series(relation, rows.index, object) for r in COLUMNS if r not in roles}
        )
        if tool and path:
            rows, found.id_tables = numbering.with_labels(rows, path, tool, table, options.encoding)

        rows = self._without_nodes(self._without_literals(rows, table, layout), table)
        rows = rows if is_measured else self._within_limit(rows, table.place)
        rows = self._accepted(self._not_negated(rows, table, layout, others), table)
        if "time" in rows:
            rows = self._dated(rows, table)
        found.name = table.name
        found.others = {part: position for part, position in others.items() if part in rows}
        found.triples = rows[COLUMNS]
        found.declarations |= undirected_relations(rows, table)
        found.declarations |= Declarations(retired=table.about.retired)
        found.id_spaces = tuple(
            id_space(layout.title(position)) for position in layout.positions[::2]
        )
        found.is_pairs = "relation" not in roles
        found.how = _how(layout, relation, found.id_tables)
        sanity_checks.check_titles(found.triples, table, layout)
        if self._checks_guesses and not tool:
            sanity_checks.check_first_row(found.triples, table, layout, options.columns is not None)
        if self._checks_guesses and options.columns is None:
            sanity_checks.check_columns(found.triples, table, layout)
        if table.about.is_undirected and not found.is_pairs:
            logger.warning(
                "%s is undirected, so the direction of each fact is arbitrary. If its relations "
                "have directions, export it as a directed graph.",
                table.name,
            )
        if not found.is_sheet:
            _note_ignored(table, layout, {p for role, p in positions.items() if role in rows})

    def _relation_of(self, table: Table, layout: Layout) -> str:
        """Return the relation of pairs. A SPARQL result with labels names it by its variable."""
        variable = layout.title(layout.positions[2]).lstrip("?")
        is_telling = len(layout.header or ()) > 2 and not may_head_a_column(variable)
        if is_telling and term_columns(table, layout):
            return variable
        return self._relation or ""

    def _in_evident_order(self, rows: pd.DataFrame, layout: Layout) -> tuple[pd.DataFrame, Layout]:
        """Return the rows and their layout, with the roles that the labels show columns to have."""
        if not sanity_checks.is_by_position(layout):
            return rows, layout
        order = sanity_checks.evident_order(rows[COLUMNS]) if self._checks_guesses else self._order
        if order is None:
            return rows, layout
        self._found.order = order
        positions = [layout.positions[order.index(role)] for role in COLUMNS]
        rows = rows.rename(columns=dict(zip(COLUMNS, order, strict=True)))[rows.columns]
        return rows, layout._replace(positions=positions)

    def _layout(self, table: Table, options: ReadOptions, is_sif: bool, is_file: bool) -> Layout:
        if self._allows_blanks:
            return question_layout(table, options.columns)
        is_data = self._relation is not None
        if is_data and is_file and options.columns is None:
            sanity_checks.require_edges(table)
        layout = find_layout(table, options.columns, allows_pairs=is_data and not is_sif)
        if is_data and options.columns is None:
            sanity_checks.check_header(table, layout)
        if layout.width == 3 and options.split_by_time is not None:
            return layout._replace(width=max(3, table.width))
        return layout._replace(width=3) if is_sif and layout.width else layout

    def _without_nodes(self, rows: pd.DataFrame, table: Table) -> pd.DataFrame:
        """Record what the file says of its nodes, and return the rows that are edges."""
        found = self._found
        names, found.kinds, nodes = node_names(rows, table)
        found.names |= names
        # A relation or a retired node that has no edge must not pass for a new entity.
        unused = nodes & {*rows["relation"], *table.about.retired} if nodes else set()
        unused = unused and unused.difference(rows["head"], rows["tail"])
        nodes -= unused
        properties = node_properties(rows, table)
        if len(properties := properties[~properties["entity"].isin(unused)]):
            found.attributes = pd.concat([found.attributes, properties])
        if "node id" in rows:
            listed = rows.loc[rows["head"] == "", "node id"]
            found.node_rows = dict(zip(listed, listed.index, strict=True))
            rows = rows[rows["head"] != ""]
        if nodes:
            found.set_aside["lone_nodes"] += len(nodes.difference(rows["head"], rows["tail"]))
        return rows

    def _without_literals(self, rows: pd.DataFrame, table: Table, layout: Layout) -> pd.DataFrame:
        found = self._found
        is_literal = None if self._as_questions else literals.literal_rows(rows, table, layout)
        if is_literal is not None and is_literal.any():
            found.attributes, found.names = literals.as_attributes(rows[is_literal], layout)
            found.set_aside["literals"] = len(found.attributes)
            found.literals = literals.plain_terms(rows.loc[is_literal, COLUMNS[:2]], layout)
            found.literals["tail"] = rows.loc[is_literal, "tail"]
            rows = rows[~is_literal]
        return literals.plain_terms(rows, layout)

    def _not_negated(
        self, rows: pd.DataFrame, table: Table, layout: Layout, others: dict[str, int]
    ) -> pd.DataFrame:
        if "truth" in rows:
            labels = rows["truth"].tolist()
            # With no header to name it, a column of nothing but zeros may well be a time.
            if not values.are_truths(labels) or (not layout.header and set(labels) == {"0"}):
                if not layout.header and self._options.columns is None:
                    raise InputError(
                        f"{table.name}: column 4 begins as a label of true or false, but has other "
                        "values further down. To ignore it, pass --columns 1,2,3."
                    )
                del rows["truth"]
        negatives = []
        for column, meaning, mark in (
            ("negated", _negation_of, True),
            ("truth", values.truth_of, False),
        ):
            if column in rows:
                words = {word: meaning(word) for word in set(rows[column])}
                unknown = [word for word in words if words[word] is None]
                problem = f"{layout.title(others[column])} is %r, not true or false"
                rows = self._refuse(rows, column, unknown, table=table, problem=problem)
                is_false = rows[column].isin([word for word in words if words[word] is mark])
                negatives.append(rows.loc[is_false, COLUMNS])
                rows = rows[~is_false]
        found = self._found
        found.set_aside["negated"] = sum(map(len, negatives))
        if "withdrawn" in rows:
            title = as_word(layout.title(others["withdrawn"])).removesuffix(":boolean")
            is_withdrawn = rows["withdrawn"].str.casefold().isin(WITHDRAWAL_COLUMNS[title][0])
            negatives.append(rows.loc[is_withdrawn, COLUMNS])
            found.set_aside["withdrawn"] = len(negatives[-1])
            if title == ":action":
                found.deleted = negatives[-1].copy()
            rows = rows[~is_withdrawn]
        if negatives:
            found.negatives = pd.concat(negatives)
        return rows

    def _accepted(self, rows: pd.DataFrame, table: Table) -> pd.DataFrame:
        found = self._found
        if VERDICT not in rows:
            return rows
        found.is_sheet = True
        rows = rows.assign(**{role: rows[role].map(unguarded).astype(object) for role in COLUMNS})
        if self._as_questions:
            return rows
        accepted = []
        columns = [name for name in rows if name.startswith(VERDICT)]
        for number, *cells in rows[columns].itertuples():
            try:
                if MEANINGS[row_verdict(cells)]:
                    accepted.append(number)
                else:
                    found.set_aside["unaccepted"] += 1
            except ValueError as problem:
                self._bad_row(f"{table.place(number)}: {problem}")
        return rows[rows.index.isin(accepted)]

    def _dated(self, rows: pd.DataFrame, table: Table) -> pd.DataFrame:
        problem = "the date %r is neither a number nor written year first, as in 2024-01-31"
        unreadable = values.unreadable_times(set(rows["time"]))
        rows = self._refuse(rows, "time", unreadable, table=table, problem=problem)
        self._found.times = rows["time"].tolist()
        return rows

    def _refuse(
        self, rows: pd.DataFrame, column: str, unknown: list[str], *, table: Table, problem: str
    ) -> pd.DataFrame:
        """Return the rows without an `unknown` value in this column, and report the others."""
        is_bad = rows[column].isin(unknown)
        for number, cell in rows[column][is_bad].items():
            self._bad_row(f"{table.place(number)}: {problem.replace('%r', repr(cell[:40]))}")
        return rows[~is_bad]

    def _within_limit(self, rows: pd.DataFrame, where: Callable[[int], str]) -> pd.DataFrame:
        labels = rows[COLUMNS].to_numpy()
        if max(map(len, labels.ravel("K").tolist()), default=0) <= LONGEST_LABEL:
            return rows
        longest = pd.Series([max(fact, key=len) for fact in labels], rows.index, object)
        fits = longest.map(len) <= LONGEST_LABEL
        for number, label in longest[~fits].items():
            self._bad_row(
                f"{where(number)}: the label {label[:30]!r}... is past the limit of "
                f"{LONGEST_LABEL:,} characters"
            )
        return rows[fits]

    def _one_edge_to_a_row(self, table: Table, layout: Layout) -> Table:
        """Return the table with one row for each edge.

        A row of SIF may have several tails, or only a node.
        """

        def edges(number: int, cells: list[str]) -> list[tuple[int, list[str]]]:
            if len(cells) == 1:
                self._found.set_aside["lone_nodes"] += 1
                return []
            return [(number, [*cells[:2], tail]) for tail in cells[2:] or [""]]

        above = table.opening[: layout.start]
        below = table.opening[layout.start :]
        return table._replace(
            opening=above + [edge for row in below for edge in edges(*row)],
            rest=(edge for row in table.rest for edge in edges(*row)),
        )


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


def _note_ignored(table: Table, layout: Layout, used: set[int]) -> None:
    width = len(layout.header or ()) or layout.width or 0
    titles = [layout.title(position) for position in range(width) if position not in used]
    if ignored := [title for title in titles if not layout.header or title in layout.header]:
        logger.warning("%s has other columns, which are ignored: %s.", table.name, ignored)
