"""Names for people, beside the labels that identify. Names need not be unique."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, Self

import pandas as pd

from kbfactor.data.formats.files import LONGEST_LABEL, ReadOptions
from kbfactor.data.formats.table import Table, TableSource, open_table
from kbfactor.data.reading.header import COLUMNS, Layout, as_word, chosen_layout, listed_columns
from kbfactor.errors import InputError, unknown_name
from kbfactor.text import tidy

logger = logging.getLogger(__name__)

_MAX_CANDIDATES = 10
_OPTION = "--names-columns"
# For the id, the name and the kind: the words of a header, the likeliest first.
HEADER_WORDS = (
    (":id", "id", "identifier", "nodeid", "entityid", "curie", "iri", "uri", "entity", "node"),
    ("name", "name:string", "nodename", "entityname", "label", "title"),
    ("kind", ":label", "category", "type", "nodetype", "entitytype", "class"),
)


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


def read_names(
    source: TableSource, options: ReadOptions, entities: pd.Index, relations: pd.Index
) -> Names:
    """A table of id, name and perhaps kind."""
    table = open_table(source, options, 2)
    layout = _layout(table, options.columns)
    rows: dict[str, list[str]] = {}
    bad, repeated = [], []
    for number, cells in chain(table.opening[layout.start :], table.rest):
        label, *own = [
            tidy(cells[place]) if place < len(cells) else "" for place in layout.positions
        ]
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
    names = {label: own[0] for label, own in rows.items() if own[0]}
    kinds = {label: own[1] for label, own in rows.items() if own[1:] and own[1]}
    found = names_for(names, kinds, entities, relations)
    if not found:
        raise InputError(
            f"{table.name} names nothing in the data: its ids look like {next(iter(rows))!r}, "
            f"and the data's like {entities[0]!r}. Pick its columns with {_OPTION}."
        )
    if unnamed := len(entities) - len(found.entities):
        logger.warning("%s has no name for %s of the entities.", table.name, f"{unnamed:,}")
    return found


def _layout(table: Table, columns: str | Sequence[Any] | None) -> Layout:
    header_row, found = 0 if table.has_header else None, None
    for row, (_, cells) in enumerate(table.opening[: 1 if table.has_header else None]):
        words = [as_word(cell) for cell in cells]
        places = [
            [words.index(word) for word in wanted if word in words][:1] for wanted in HEADER_WORDS
        ]
        if places[0] and places[1]:
            header_row, found = row, Layout([*chain(*places)], cells, row + 1)
            break
    if columns is not None:
        wanted = listed_columns(columns, _OPTION, "an id, a name and perhaps a kind", (2, 3))
        return chosen_layout(table, wanted, _OPTION, header_row)
    if found:
        return found
    first = table.opening[0][1] if table.opening else []
    if len(first) > 3 or any(as_word(cell) in HEADER_WORDS[0] for cell in first[1:]):
        raise InputError(
            f"{table.name} begins {str(first)[:400]}, which leaves its columns unclear. Give "
            f"{_OPTION} those of the id, the name and perhaps the kind, by name or number."
        )
    return Layout([0, 1, 2], start=int(table.has_header))
