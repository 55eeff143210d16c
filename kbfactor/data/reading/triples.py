"""Labelled triples from a file or a Python object. A label is always text."""

import logging
from collections import Counter
from pathlib import Path

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.data.formats import obo, rdf
from kbfactor.data.formats.files import (
    DOCUMENT_ENDINGS,
    ending_of,
    file_of,
    first_bytes,
    require_named_format,
)
from kbfactor.data.formats.statements import Statements
from kbfactor.data.formats.table import EdgeSource, FilePart, Table, open_edges
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.column_names import COLUMNS, NODE_DATA
from kbfactor.data.reading.edge_tables import EdgeTable, Purpose
from kbfactor.data.reading.parsed_files import ParsedFile, as_one_graph
from kbfactor.data.reading.rows import BadRows, Labels, read_by_rows, read_in_bulk, within_limit
from kbfactor.data.reading.verdicts import VERDICT

logger = logging.getLogger(__name__)

_NOTES = {
    "negated": "kept %s negated rows as known negatives, which are never proposed",
    "unaccepted": "left out %s rows that no verdict accepts",
    "lone_nodes": "left out %s nodes that have no edge",
    "withdrawn": "kept %s deprecated, revoked or deleted statements as known negatives",
    "axioms": "set aside %s statements that only declare, define or annotate terms",
    "quoted": "set aside %s statements about statements",
    "literals": "set %s literals aside as attributes",
}


def read_triples(
    source: EdgeSource, options: ReadOptions, as_questions: bool = False
) -> ParsedFile:
    """Read every fact, in order.

    With `as_questions`, the rows that are negated or unaccepted are read too.
    """
    found = read_part(source, options, Purpose(as_questions))
    as_one_graph([found])
    return found


def read_questions(source: EdgeSource, options: ReadOptions) -> pd.DataFrame:
    """Read every row, in order, with "" for each cell that is `?`, empty or missing."""
    rows = read_part(source, options, Purpose(as_questions=True, allows_blanks=True)).triples
    return rows.mask(rows == "?", "")


def read_part(source: EdgeSource, options: ReadOptions, purpose: Purpose) -> ParsedFile:
    """Read one file or object, whose labels are its own until `as_one_graph` has seen them."""
    bad_row = BadRows(options.skip_bad_rows)
    path = file_of(source)
    if path and (statements := _statements(path, options, bad_row)):
        if options.split_by_time is not None:
            raise InputError(f"--split-by-time needs a column of dates, and {path} is no table.")
        found = _of_statements(statements, path, bad_row)
    else:
        table = open_edges(source if isinstance(source, FilePart) else path or source, options)
        found = _of_table(table, path, options, purpose, bad_row)
    if isinstance(source, FilePart) and source.header:
        found.id_tables.append(source.header)

    for cause, count in (+found.set_aside).items():
        logger.warning(f"%s: {_NOTES[cause]}.", found.name, f"{count:,}")
    bad_row.report()
    found.set_aside += Counter(bad_rows=bad_row.count)
    if found.triples.empty and found.set_aside["unaccepted"]:
        raise InputError(
            f"{found.name} accepts no fact. Write yes in the column {VERDICT} of each."
        )
    # One of several files may hold only negatives or node data, or be an empty part.
    is_describing = purpose.checks_guesses and len(found.attributes) and not found.layout
    may_lack_facts = is_describing or isinstance(source, FilePart) or len(found.negatives)
    if found.triples.empty and (not may_lack_facts or purpose.relation is None):
        raise InputError(f"{found.name} holds no triples. Give it rows of head, relation and tail.")
    return found


def _of_table(
    table: Table, path: Path | None, options: ReadOptions, purpose: Purpose, bad_row: BadRows
) -> ParsedFile:
    edges = EdgeTable(table, path, options, purpose, bad_row)
    labels = Labels()
    if path and not options.encoding and not edges.table.is_derived:
        rows = read_in_bulk(path, edges.table, edges.layout, edges.positions, labels)
        if rows is not None:
            return edges.parsed(rows, labels, is_measured=True)
    blanks = purpose.allows_blanks
    rows = read_by_rows(
        edges.table, edges.layout, edges.positions, bad_row, allows_blanks=blanks, labels=labels
    )
    return edges.parsed(rows, labels, is_measured=False)


def _statements(path: Path, options: ReadOptions, bad_row: BadRows) -> Statements | None:
    """Return what a file of RDF or of an ontology states, or None for a table."""
    ending = ending_of(path)
    may_be_any = options.columns is None
    if may_be_any or ending in (*DOCUMENT_ENDINGS, *rdf.BY_LINES):
        require_named_format(path)
    if ending == ".obo":
        return obo.read_obo(path, options.encoding, bad_row)
    if ending == ".json" and b'"graphs"' in first_bytes(path):
        return obo.read_obo_graphs(path, options.encoding)
    if rdf.is_rdf(path) or (may_be_any and rdf.looks_like_statements(path, options.encoding)):
        return rdf.read_rdf(path, options, bad_row)
    return None


def _of_statements(stated: Statements, path: Path, bad_row: BadRows) -> ParsedFile:
    facts = pd.DataFrame(stated.facts, columns=COLUMNS, dtype=object)
    counts = Counter(negated=len(stated.negatives), literals=len(stated.attributes))
    return ParsedFile(
        str(path),
        stated.how,
        path=path,
        triples=within_limit(facts, lambda _: str(path), bad_row).reset_index(drop=True),
        negatives=pd.DataFrame(stated.negatives, columns=COLUMNS, dtype=object),
        attributes=pd.DataFrame(stated.attributes, columns=NODE_DATA, dtype=object),
        set_aside=stated.set_aside + counts,
        names=stated.names,
        terms=stated.terms,
        declarations=stated.declarations,
    )
