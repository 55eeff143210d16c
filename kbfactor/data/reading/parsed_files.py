"""What one file holds, and how the labels of several become those of one graph."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from itertools import combinations, compress
from operator import or_
from pathlib import Path

import pandas as pd

from kbfactor.data.formats.delimited import Dialect
from kbfactor.data.reading.column_names import COLUMNS, NODE_DATA
from kbfactor.data.reading.header import Layout
from kbfactor.data.schema import Declarations
from kbfactor.data.terms import Terms

logger = logging.getLogger(__name__)


def no_rows(columns: list[str] = COLUMNS) -> pd.DataFrame:
    """Return an empty frame of text, by default one of triples."""
    return _empty_frame(*columns).copy()


@cache
def _empty_frame(*columns: str) -> pd.DataFrame:
    """Each file starts with five, and pandas copies one far faster than it makes one."""
    return pd.DataFrame(columns=list(columns), dtype=object)


@dataclass
class ParsedFile:
    """What one file or object holds, and how it was read."""

    name: str  # for a message
    how: str = ""  # it was read, for a note
    triples: pd.DataFrame = field(default_factory=no_rows)  # indexed by line, except RDF's
    negatives: pd.DataFrame = field(default_factory=no_rows)  # the rows marked false
    deleted: pd.DataFrame = field(default_factory=no_rows)  # from the files before it
    times: list[str] = field(default_factory=list)  # of each triple, for --split-by-time
    set_aside: Counter[str] = field(default_factory=Counter)  # rows that gave no fact, by cause
    attributes: pd.DataFrame = field(default_factory=lambda: no_rows(NODE_DATA))
    names: dict[str, str] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    declarations: Declarations = field(default_factory=Declarations)
    terms: Terms = field(default_factory=Terms)
    is_pairs: bool = False  # it has no column of relations
    is_sheet: bool = False  # it has a curator's verdicts
    id_spaces: tuple[str, ...] = ("", "")  # Neo4j's, of the heads and of the tails
    id_tables: list[Path] = field(default_factory=list)  # and any other file that it needs
    order: list[str] | None = None  # the roles of its columns, if their labels showed another order
    # What an editor needs to find its way in the file.
    path: Path | None = None
    layout: Layout | None = None  # RDF has none
    others: dict[str, int] = field(default_factory=dict)  # its further columns, by what they hold
    dialect: Dialect = field(default_factory=Dialect)
    literals: pd.DataFrame = field(default_factory=no_rows)  # the rows whose tail is a value
    node_rows: dict[str, int] = field(default_factory=dict)  # the line that lists each node
    blanks: dict[str, str] = field(default_factory=dict)  # RDF's, by their labels in this file
    is_derived: bool = False  # its facts are not its own rows, as in OpenKE's files of ids


def as_one_graph(
    readings: Sequence[ParsedFile],
    nodes: Iterable[tuple[str, Collection[str]]] = (),
    are_splits: bool = False,
) -> Terms:
    """Change the files in place so that a label means the same in all, and return their terms.

    `nodes` are the Neo4j id space and the ids of each table of names.
    """
    spaces = Terms(id_spaces=_separate_id_spaces(readings, nodes))
    _separate_blank_nodes(readings, are_splits)
    _apply_deletions(readings)
    return _joined_terms(readings, spaces)


def _separate_id_spaces(
    readings: Sequence[ParsedFile], nodes: Iterable[tuple[str, Collection[str]]]
) -> dict[str, list[str]]:
    """Begin every label with its Neo4j id space, if two of the spaces share an id anywhere.

    Returns `Terms.id_spaces`.
    """
    ends = [
        (reading, end, space)
        for reading in readings
        for end, space in zip(("head", "tail"), reading.id_spaces, strict=True)
        if space
    ]
    ids = defaultdict[str, set[str]](set)
    for reading, end, space in ends:
        ids[space].update(reading.triples[end], reading.negatives[end])
    for space, labels in nodes:
        ids[space].update(labels if space else ())
    clashes = [(a, b) for a, b in combinations(ids, 2) if not ids[a].isdisjoint(ids[b])]
    if not (clashes and ends):
        return {space: sorted(labels) for space, labels in ids.items() if labels}
    logger.warning(
        "%s and %s are numbered apart, so labels begin with their id space, as in %s:1.",
        *clashes[0],
        clashes[0][0],
    )
    for reading, end, space in ends:
        for rows in (reading.triples, reading.negatives, reading.deleted):
            rows[end] = f"{space}:" + rows[end]
    return {space: [] for space in ids if space}


def _separate_blank_nodes(readings: Sequence[ParsedFile], are_splits: bool) -> None:
    """End each blank node's label with its file's name, if another file of RDF has that label.

    The splits of one graph share the blank nodes that they name, but not their anonymous ones.
    """
    files = [reading for reading in readings if reading.terms.is_rdf]
    if len(files) < 2:
        return
    for reading in files:
        labels = {*reading.triples["head"], *reading.triples["tail"], *reading.attributes["entity"]}
        reading.blanks = {label: label for label in labels if label.startswith("_:")}
    uses = Counter(label for reading in files for label in reading.blanks)
    names = [Path(reading.name).name for reading in files]
    for number, (reading, name) in enumerate(zip(files, names, strict=True), 1):
        suffix = f"@{name}" if names.count(name) == 1 else f"@{number}/{name}"
        shared = (x for x in reading.blanks if uses[x] > 1 and (x[2] == "[" or not are_splits))
        if not (new := {label: label + suffix for label in shared}):
            continue
        reading.blanks |= new
        reading.names = {new.get(label, label): text for label, text in reading.names.items()}
        for rows in (reading.triples, reading.negatives, reading.attributes):
            for column in rows.columns.intersection(["head", "tail", "entity"]):
                rows[column] = rows[column].map(new).fillna(rows[column]).astype(object)


def _apply_deletions(readings: Sequence[ParsedFile]) -> None:
    """Take the facts that a file deletes, as Neo4j's `:ACTION` does, out of the files before it."""
    for position, reading in enumerate(readings):
        for earlier in readings[:position] if len(reading.deleted) else ():
            deleted = pd.MultiIndex.from_frame(reading.deleted)
            is_kept = ~pd.MultiIndex.from_frame(earlier.triples).isin(deleted)
            earlier.triples = earlier.triples[is_kept]
            earlier.times = list(compress(earlier.times, is_kept))


def _joined_terms(readings: Sequence[ParsedFile], spaces: Terms) -> Terms:
    """Return the terms of all the files, with what one left unsaid as usual and another did not."""
    terms = reduce(or_, (reading.terms for reading in readings), spaces)
    for reading in readings if len(readings) > 1 else ():
        rows = reading.triples
        if odd := terms.spellings.keys() - reading.terms.spellings.keys():
            labels = set(rows.to_numpy().ravel().tolist())
            plain = odd & {spaces.ids(label)[0] for label in labels}
            terms = Terms(spellings={label: [label] for label in sorted(plain)}) | terms
        if (largest := (reading.terms.graphs or [""])[0]) != (terms.graphs or [""])[0]:
            terms |= Terms(head_graphs=dict.fromkeys(rows["head"], largest))
    return terms
