"""Ids that mean something only within a file: numbers, Neo4j's id spaces and blank nodes."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.formats.files import LONGEST_LABEL, files_in, is_pipe, name_parts, open_text
from kbfactor.data.formats.table import Table
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.reading.tools import NUMBERED, Numbered

if TYPE_CHECKING:
    from kbfactor.data.reading.triples import ParsedFile

logger = logging.getLogger(__name__)


def numbered_layout(path: Path, table: Table) -> Numbered | None:
    """Return the tool that wrote this file of ids, judged by its name and its first line."""
    first = table.first
    if not all(map(str.isdecimal, first)):
        return None
    has_count = len(first) == 1
    for tool in NUMBERED.values():
        if re.fullmatch(tool.file_name, _plain_name(path)) and has_count == tool.has_count:
            return tool
    return None


def with_labels(
    rows: pd.DataFrame, path: Path, tool: Numbered, table: Table, encoding: str | None
) -> tuple[pd.DataFrame, list[Path]]:
    """Return the rows with labels for ids, and the id tables that were found beside the file."""
    beside = {} if is_pipe(path) else {_plain_name(file): file for file in files_in(path.parent)}
    used = []
    for name, roles in ((tool.entities, COLUMNS[::2]), (tool.relations, ["relation"])):
        if name not in beside:
            continue
        used.append(beside[name])
        labels = _id_table(beside[name], tool, encoding)
        for role in roles:
            labelled = rows[role].map(labels).astype(object)
            if labelled.isna().any():
                number, unknown = next(iter(rows[role][labelled.isna()].items()))
                raise InputError(
                    f"{table.place(number)}: the {role} {unknown[:40]!r} is not in {name}. Put "
                    "the id table of these triples beside them."
                )
            rows = rows.assign(**{role: labelled})
    return rows, used


def separate_id_spaces(
    readings: Sequence["ParsedFile"], nodes: Iterable[tuple[str, Collection[str]]] = ()
) -> dict[str, list[str]]:
    """Begin every label with its Neo4j id space, if two of the spaces share an id anywhere.

    `nodes` are the space and the ids of each table of names. Returns `Terms.id_spaces`.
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


def separate_blank_nodes(readings: Sequence["ParsedFile"], are_splits: bool) -> None:
    """End each blank node's label with its file's name, if another file of RDF has that label.

    The splits of one graph share the blank nodes that they name, but not their anonymous ones.
    """
    files = [reading for reading in readings if reading.terms.is_rdf]
    if len(files) < 2:
        return
    for reading in files:
        labels = {*reading.triples["head"], *reading.triples["tail"]}
        labels.update(() if reading.attributes is None else reading.attributes["entity"])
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
        columns = [
            (rows, end) for rows in (reading.triples, reading.negatives) for end in COLUMNS[::2]
        ]
        columns += [] if reading.attributes is None else [(reading.attributes, "entity")]
        for rows, column in columns:
            rows[column] = rows[column].map(new).fillna(rows[column]).astype(object)


def _plain_name(path: Path) -> str:
    return "".join(name_parts(path)).lower()


def _id_table(path: Path, tool: Numbered, encoding: str | None) -> dict[str, str]:
    labels = dict[str, str]()
    seen = set[str]()
    row = re.compile(tool.row)
    with open_text(path, encoding) as file:
        for number, line in enumerate(map(str.strip, file), 1):
            if not line or (tool.has_count and number == 1 and line.isdecimal()):
                continue
            match = row.fullmatch(line) if len(line) <= LONGEST_LABEL else None
            if not match or match["id"] in labels or tidy(match["label"]) in seen:
                raise InputError(
                    f"{path}, line {number}: each row needs an id and a label that no other row "
                    f"has, but it holds {line[:120]!r}. Correct it."
                )
            labels[match["id"]] = tidy(match["label"])
            seen.add(labels[match["id"]])
    return labels
