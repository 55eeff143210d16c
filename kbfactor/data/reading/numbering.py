"""Files of numbers whose labels are in tables beside them, as OpenKE and LibKGE write them."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.formats.files import LONGEST_LABEL, files_in, is_pipe, name_parts, open_text
from kbfactor.data.formats.table import Table
from kbfactor.data.reading.column_names import COLUMNS


class Numbered(NamedTuple):
    """One tool's layout."""

    file_name: str  # a regular expression for a file of triples
    columns: str  # their order
    entities: str
    relations: str
    row: str  # a regular expression for a line of those two tables
    has_count: bool  # each file begins with the number of its rows


NUMBERED = {
    "OpenKE": Numbered(
        r".*2id(_all)?\.txt",
        "head,tail,relation",
        "entity2id.txt",
        "relation2id.txt",
        r"(?P<label>.*\S)\s+(?P<id>\d+)",
        has_count=True,
    ),
    "LibKGE": Numbered(
        r".*\.del",
        "head,relation,tail",
        "entity_ids.del",
        "relation_ids.del",
        r"(?P<id>\d+)\s+(?P<label>.+)",
        has_count=False,
    ),
}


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
