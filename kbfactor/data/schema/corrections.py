"""Reading `--schema FILE`: a table or the shapes that `schema` wrote, or an ontology in RDF."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

from kbfactor.core.errors import InputError, unknown_name
from kbfactor.core.text import tidy
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats import rdf
from kbfactor.data.formats.files import the_file
from kbfactor.data.formats.table import TableSource, open_table
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.rows import BadRows
from kbfactor.data.reading.values import truth_of
from kbfactor.data.reading.verdicts import unguarded
from kbfactor.data.schema import vocabulary
from kbfactor.data.schema.declarations import Declaration, Declarations, Kind
from kbfactor.data.schema.rules import END_OF
from kbfactor.data.schema.shacl import OURS, SHACL

logger = logging.getLogger(__name__)

_OF_TWO_RELATIONS = (
    Kind.INVERSE,
    Kind.IMPLIES,
    Kind.IMPLIES_REVERSE,
    Kind.INHERITED,
    Kind.GENERALIZES,
)

Row = tuple[str, Mapping[str, str]]  # where it is, and its cells by column


def corrected(data: Dataset, source: TableSource, options: ReadOptions) -> Dataset:
    """Return the data with a file's declarations, which overrule those that it has."""
    path = None if isinstance(source, pd.DataFrame) else the_file(Path(source).expanduser())
    if path and rdf.is_rdf(path):
        declared = _of_statements(data, path, options)
    else:
        declared = _of_rows(data, _table_rows(source if path is None else path, options))
    inputs = (*data.other_sources, *([path.resolve()] if path else []))
    return replace(data, declarations=data.declarations | declared, other_sources=inputs)


def _table_rows(source: TableSource, options: ReadOptions) -> Iterator[Row]:
    table = open_table(source, options, 2)
    header = [cell.casefold() for _, cells in table.opening[:1] for cell in cells]
    if not {"kind", "relation"} <= {*header}:
        raise InputError(
            f"{table.name} is no schema, since its first row lacks the columns kind and relation. "
            "Start from the table that `kbfactor schema DATA --out schema.csv` writes."
        )
    for number, cells in chain(table.opening[1:], table.rest):
        yield table.place(number), dict(zip(header, map(unguarded, cells), strict=False))


def _of_statements(data: Dataset, path: Path, options: ReadOptions) -> Declarations:
    """Return what an ontology declares in OWL and RDFS, and what our own shapes say."""
    statements = rdf.read_rdf(path, options, BadRows(options.skip_bad_rows))
    shapes = defaultdict[str, dict[str, str]](dict)
    for shape, word, text in statements.attributes:
        if word.startswith(OURS):
            shapes[shape][word.removeprefix(OURS)] = text
        elif word == f"{SHACL}deactivated":
            shapes[shape]["holds"] = "no" if truth_of(text) else "yes"
    rows = [(f"{path}, {shape}", cells) for shape, cells in shapes.items() if "kind" in cells]
    stated = [x for x in vocabulary.stated_rules(statements.facts) if x.relation in data.relations]
    retired = vocabulary.retired_terms([*statements.facts, *statements.attributes])
    if not (rows or stated or retired):
        logger.warning(
            "%s declares nothing of the data's relations, such as %s. It is read as OWL and RDFS, "
            "and of SHACL only the shapes that `kbfactor schema` wrote.",
            path,
            data.relations[0],
        )
    return Declarations(tuple(stated), retired) | _of_rows(data, iter(rows))


def _of_rows(data: Dataset, rows: Iterator[Row]) -> Declarations:
    found: dict[tuple[Kind, str, str | None], Declaration] = {}
    for where, cells in rows:
        try:
            rule = _declaration(data, cells)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        # A learned rule that the user left as it was stays learned.
        if rule.holds and cells.get("source", "").casefold() == "learned":
            continue
        if found.setdefault(rule[:3], rule) != rule:
            raise InputError(f"{where}: an earlier row says the opposite. Remove one of the two.")
    return Declarations(tuple(found.values()))


def _declaration(data: Dataset, cells: Mapping[str, str]) -> Declaration:
    word = "-".join(cells.get("kind", "").casefold().replace("_", " ").split())
    if word not in [*Kind]:
        raise unknown_name("kind", word, [kind.value for kind in Kind])
    kind = Kind(word)
    relation = data.names.known_label("relation", cells.get("relation", ""), data.relations)
    holds = truth_of(cells.get("holds", ""))
    if holds is None:
        raise InputError(f"holds is {cells['holds'][:40]!r}. Write yes or no.")
    if kind not in (*_OF_TWO_RELATIONS, *END_OF):
        return Declaration(kind, relation, None, holds)
    if not (other := tidy(cells.get("other", ""))):
        wanted = "kind of entity" if kind in END_OF else "second relation"
        raise InputError(f"{kind} needs the {wanted}. Write it in the column other.")
    if kind in _OF_TWO_RELATIONS:
        other = data.names.known_label("relation", other, data.relations)
    return Declaration(kind, relation, other, holds)
