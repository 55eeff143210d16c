"""The options that say how to read files. This is their only list, and it imports no pandas."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kbfactor.core.options import Request, option

if TYPE_CHECKING:
    from kbfactor.data.formats.table import TableSource


@dataclass(frozen=True, kw_only=True)
class TableOptions(Request):
    """How to read any table: of facts, of questions or of verdicts."""

    columns: str | Sequence[Any] | None = option(
        None,
        "The columns of the head, the relation and the tail, by name or by number from 1. Two "
        "columns are the head and the tail of one relation.",
        metavar="H,R,T",
    )
    encoding: str | None = option(None, "Of text files, such as cp1252. The default is utf-8.")
    sheet: str | None = option(None, "The one sheet to read in a workbook.")
    skip_bad_rows: bool = option(False, "Count bad rows, and go on without them.")

    @property
    def reading(self) -> ReadOptions:
        """Return these four options alone, as the readers take them."""
        return self.part(TableOptions).part(ReadOptions)

    @property
    def for_other_tables(self) -> ReadOptions:
        """Return the options that also hold for a table of nodes: not the columns or the sheet."""
        return ReadOptions(encoding=self.encoding, skip_bad_rows=self.skip_bad_rows)


@dataclass(frozen=True, kw_only=True)
class NodeOptions(Request):
    """The tables of node data: the names, text and attributes of entities."""

    nodes: TableSource | Sequence[TableSource] | None = option(
        None,
        "A table with an id column. Its other columns are names, kinds, text, numbers, dates or "
        "levels. There may be several tables.",
        metavar="FILE",
        many=True,
    )
    attributes: TableSource | Sequence[TableSource] | None = option(
        None, "The same, as rows of entity, attribute and value.", metavar="FILE", many=True
    )


@dataclass(frozen=True, kw_only=True)
class ReadOptions(NodeOptions, TableOptions):
    """How to read DATA, which is the graph that a command works on."""

    records: bool = option(
        False,
        "For `duplicates` and its verdicts: DATA has a row for each entity, with its id first. "
        "This is needed only if the header does not show it.",
    )
    relation_name: str | None = option(
        None,
        "The relation of a file that has only heads and tails. The default is the file's name.",
        metavar="NAME",
    )
    names: TableSource | Sequence[TableSource] | None = option(
        None,
        "A table of id, name and perhaps kind. There may be several tables.",
        metavar="FILE",
        many=True,
    )
    names_columns: str | Sequence[Any] | None = option(
        None, "The columns of the table of names.", metavar="ID,NAME[,KIND]"
    )
    skip_columns: str | Sequence[str] | None = option(
        None, "Columns or attributes of nodes to leave out.", metavar="NAME,..."
    )
    schema: TableSource | None = option(
        None,
        "Corrections to what holds in the graph: a file that `schema --out` wrote, or OWL in RDF.",
        metavar="FILE",
    )
    accept_terms: bool = option(False, "Accept a data set's terms of use, to download it.")
    split_by_time: str | int | None = option(
        None,
        "Hold out the latest facts, by the dates in this column (a name, or a number from 1).",
        metavar="COLUMN",
    )
    split_seed: int | None = option(
        None, "The seed with which one file is split. The default is 0.", kind=int
    )


# A command that answers from all the facts of DATA has no use for these.
SPLITTING_OPTIONS = ("split_by_time", "split_seed")


@dataclass(frozen=True, kw_only=True)
class SchemaOptions(Request):
    out: str | os.PathLike[str] | None = option(
        None, "Also write SHACL shapes (.ttl), or a table to correct (.csv).", metavar="FILE"
    )
    overwrite: bool = option(False, "Replace that file if it exists.")


@dataclass(frozen=True, kw_only=True)
class SchemaRequest(ReadOptions, SchemaOptions):
    """All the options of `schema`."""


@dataclass(frozen=True, kw_only=True)
class SplitRequest(ReadOptions):
    out: str | os.PathLike[str] | None = option(None, "The folder for the splits.", metavar="DIR")
    overwrite: bool = option(False, "Replace the splits that are in that folder.")
    seed: int = option(0, "The seed of the random draw.")
    valid: float | None = option(
        None,
        "The share of the facts for validation. By default a tenth, and at most 20,000 facts.",
        kind=float,
    )
    test: float | None = option(None, "The share for testing, with the same default.", kind=float)
    target: str | None = option(
        None, "Hold out only this relation's facts.", metavar="RELATION", label=True
    )
