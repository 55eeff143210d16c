"""Names for people, beside the labels that identify. Names need not be unique."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from kbfactor.core.errors import InputError, unknown_name
from kbfactor.core.text import tidy
from kbfactor.data.formats.archives import archive_around
from kbfactor.data.formats.files import LONGEST_LABEL
from kbfactor.data.formats.table import Table, TableSource, open_table
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.column_names import id_space
from kbfactor.data.reading.header import (
    ABSENT,
    COLUMNS,
    Layout,
    as_word,
    chosen_layout,
    listed_columns,
)
from kbfactor.data.reading.tools import NODE_COLUMNS

logger = logging.getLogger(__name__)

_MAX_CANDIDATES = 10
_OPTION = "--names-columns"
_NEO4J_KIND = re.compile(r"""\{.*\blabel: *['"]?([^,}'"]+)""")  # as in uuid:ID{label:Person}


@dataclass(frozen=True)
class Names:
    """Each is by label. Any label may lack a name or a kind."""

    entities: Mapping[str, str] = field(default_factory=dict)
    relations: Mapping[str, str] = field(default_factory=dict)
    kinds: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.entities or self.relations or self.kinds)

    def __or__(self, newer: Self) -> "Names":
        return Names(
            {**self.entities, **newer.entities},
            {**self.relations, **newer.relations},
            {**self.kinds, **newer.kinds},
        )

    def within(self, entities: pd.Index, relations: pd.Index) -> "Names":
        def own(names: Mapping[str, str], labels: pd.Index) -> dict[str, str]:
            return {label: names[label] for label in labels if label in names} if names else {}

        return Names(
            own(self.entities, entities), own(self.relations, relations), own(self.kinds, entities)
        )

    def label_of(self, what: str, text: str, labels: pd.Index) -> str:
        """The label that `text` is or names, or else `text`. `what` is "entity" or "relation"."""
        text = text if text in labels else tidy(text)
        if text in labels or not (found := self._by_name[what].get(text)):
            return text
        if len(found) == 1:
            return found[0]
        shown = [
            f"{label!r} ({self.kinds[label]})" if label in self.kinds else repr(label)
            for label in found[:_MAX_CANDIDATES]
        ]
        more = f" and {len(found) - len(shown):,} more" * (len(found) > len(shown))
        raise InputError(
            f"The name {text!r} is ambiguous. Give one of its ids: {', '.join(shown)}{more}."
        )

    def known_label(self, what: str, text: str, labels: pd.Index) -> str:
        label = self.label_of(what, text, labels)
        if label not in labels:
            raise unknown_name(what, text, [*labels, *self._by_name[what]])
        return label

    def to_labels(
        self, rows: pd.DataFrame, entities: pd.Index, relations: pd.Index
    ) -> pd.DataFrame:
        """Triples with a label wherever they give a name."""
        rows, ends = rows.copy(), ("entity", entities)
        for column, (what, labels) in zip(
            COLUMNS, (ends, ("relation", relations), ends), strict=True
        ):
            if self._by_name[what]:
                rows[column] = [self.label_of(what, text, labels) for text in rows[column]]
        return rows

    def beside(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A copy with `head_name` after `head`, and so on, for each kind of label with names."""
        rows = rows.copy()
        by_column = {"head": self.entities, "relation": self.relations, "tail": self.entities}
        for column, names in by_column.items():
            if names:
                own = [names.get(label) for label in rows[column]]
                rows.insert(rows.columns.get_loc(column) + 1, f"{column}_name", own)
        return rows

    @cached_property
    def _by_name(self) -> dict[str, dict[str, list[str]]]:
        found: dict[str, dict[str, list[str]]] = {}
        for what, names in (("entity", self.entities), ("relation", self.relations)):
            found[what] = defaultdict(list)
            for label, name in names.items():
                found[what][name].append(label)
        return found


def names_for(
    names: Mapping[str, str], kinds: Mapping[str, str], entities: pd.Index, relations: pd.Index
) -> Names:
    """Entities and relations may be numbered alike, and such an id is the entity's."""
    return Names(names, names, kinds).within(entities, relations[~relations.isin(entities)])


class NameTable(NamedTuple):
    """A file of `--names`, before it is matched with the data."""

    name: str
    path: Path | None
    rows: dict[str, list[str]]  # for each id, its name and its kind
    id_space: str  # Neo4j's, as in the header `:ID(Person)`


def read_name_table(source: TableSource, options: ReadOptions) -> NameTable:
    """A table of id, name and perhaps kind."""
    table = open_table(source, options, 2)
    layout = _layout(table, options.columns)
    id_header = layout.title(layout.positions[0])
    usual_kind = match[1] if (match := _NEO4J_KIND.search(id_header)) else ""
    rows: dict[str, list[str]] = {}
    bad, repeated = [], []
    for number, cells in chain(table.opening[layout.start :], table.rest):
        label, name, kind = [
            tidy(cells[place]) if 0 <= place < len(cells) else ""
            for place in [*layout.positions, ABSENT][:3]
        ]
        own = [name, kind or usual_kind]
        width = len(layout.header or (cells if options.columns else layout.positions))
        if not label or len(cells) > width or any(len(cell) > LONGEST_LABEL for cell in own):
            bad.append(table.place(number))
            if not options.skip_bad_rows:
                raise InputError(
                    f"{bad[0]}: a row needs an id, at most {width} cells, and a name within "
                    f"{LONGEST_LABEL:,} characters, but it holds {str(cells)[:120]}. Correct it, "
                    "or pass --skip-bad-rows."
                )
        elif rows.setdefault(label, own) != own:
            repeated.append(table.place(number))
    for places, what in ((bad, "bad rows"), (repeated, "rows that name an id a second time")):
        if places:
            logger.warning("Skipped %s %s. The first is %s.", f"{len(places):,}", what, places[0])
    if not rows:
        raise InputError(f"{table.name} holds no names. Give it rows of id and name.")
    path = None if isinstance(source, pd.DataFrame) else Path(source).expanduser().resolve()
    return NameTable(table.name, path and (archive_around(path) or path), rows, id_space(id_header))


def matched_names(tables: Sequence[NameTable], entities: pd.Index, relations: pd.Index) -> Names:
    """The names and kinds of these labels. Where two tables name an id, the first counts."""
    rows: dict[str, list[str]] = {}
    for table in reversed(tables):
        prefix = f"{table.id_space}:"
        has_prefix = table.id_space and any(label.startswith(prefix) for label in entities)
        rows |= {prefix + k: own for k, own in table.rows.items()} if has_prefix else table.rows
    names, kinds = (
        {label: own[part] for label, own in rows.items() if own[part]} for part in (0, 1)
    )
    found, name = (
        names_for(names, kinds, entities, relations),
        " with ".join(t.name for t in tables),
    )
    if not found:
        raise InputError(
            f"{name} names nothing in the data: its ids look like {next(iter(rows))!r}, and the "
            f"data's like {entities[0]!r}. Pick its columns with {_OPTION}."
        )
    if unnamed := len(entities) - len(found.entities):
        logger.warning("%s has no name for %s of the entities.", name, f"{unnamed:,}")
    return found


def _layout(table: Table, columns: str | Sequence[Any] | None) -> Layout:
    header_row, found = 0 if table.has_header else None, None
    for row, (_, cells) in enumerate(table.opening[: 1 if table.has_header else None]):
        words = [as_word(cell) for cell in cells]
        places = [
            next((words.index(word) for word in wanted if word in words), ABSENT)
            for wanted in NODE_COLUMNS.values()
        ]
        # Neo4j's nodes may have no name, or a single property that serves as one.
        if places[0] != ABSENT and (places[1] != ABSENT or ":id" in words):
            header_row, found = row, Layout(places, cells, row + 1)
            break
    if columns is not None:
        wanted = listed_columns(columns, _OPTION, "an id, a name and perhaps a kind", (2, 3))
        return chosen_layout(table, wanted, _OPTION, header_row)
    if found and found.positions[1] == ABSENT and found.header:
        spare = [place for place in range(len(found.header)) if place not in found.positions]
        if len(spare) == 1:
            found.positions[1] = spare[0]
        elif spare:
            found = None
    if found:
        return found
    first = table.opening[0][1] if table.opening else []
    words = [as_word(cell) for cell in first]
    if len(first) > 3 or ":id" in words or any(word in NODE_COLUMNS["id"] for word in words[1:]):
        raise InputError(
            f"{table.name} begins {str(first)[:400]}, which leaves its columns unclear. Give "
            f"{_OPTION} those of the id, the name and perhaps the kind, by name or number."
        )
    return Layout([0, 1, 2], start=int(table.has_header))
