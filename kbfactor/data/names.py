"""Names for people, beside the labels that identify. Names need not be unique."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import pandas as pd

from kbfactor.core.errors import InputError, unknown_name
from kbfactor.core.text import tidy
from kbfactor.data.reading.column_names import COLUMNS

logger = logging.getLogger(__name__)

_MAX_CANDIDATES = 10


@dataclass(frozen=True)
class Names:
    """The names of entities and relations, and the kinds of entities, by label. All optional."""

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
        """Return the names and kinds of these labels alone."""

        def restricted(names: Mapping[str, str], labels: pd.Index) -> dict[str, str]:
            return {label: names[label] for label in labels if label in names} if names else {}

        return Names(
            restricted(self.entities, entities),
            restricted(self.relations, relations),
            restricted(self.kinds, entities),
        )

    def label_of(self, what: str, text: str, labels: pd.Index) -> str:
        """Return the label that `text` is or names, or else `text`.

        `what` is "entity" or "relation".
        """
        text = text if text in labels else tidy(text)
        if text in labels or not (found := self._by_name[what].get(text)):
            return text
        if len(found) == 1:
            return found[0]
        shown = [
            f"{label!r} ({self.kinds[label]})" if label in self.kinds else repr(label)
            for label in found[:_MAX_CANDIDATES]
        ]
        more = f" and {len(found) - len(shown):,} more" if len(found) > len(shown) else ""
        raise InputError(
            f"The name {text!r} is ambiguous. Give one of its ids: {', '.join(shown)}{more}."
        )

    def known_label(self, what: str, text: str, labels: pd.Index) -> str:
        """Return the label that `text` is or names, and refuse an unknown one."""
        label = self.label_of(what, text, labels)
        if label not in labels:
            raise unknown_name(what, text, [*labels, *self._by_name[what]])
        return label

    def to_labels(
        self, rows: pd.DataFrame, entities: pd.Index, relations: pd.Index
    ) -> pd.DataFrame:
        """Return a copy of the triples with a label wherever they give a name.

        A name that several share stays as it is, like an unknown one, and a note gives its row.
        """
        rows = rows.copy()
        problems = []
        ends = ("entity", entities)
        for column, (what, labels) in zip(
            COLUMNS, (ends, ("relation", relations), ends), strict=True
        ):
            if not self._by_name[what]:
                continue
            cells = rows[column].tolist()
            for position, text in enumerate(cells):
                try:
                    cells[position] = self.label_of(what, text, labels)
                except InputError as problem:
                    problems.append((position + 1, str(problem)))
            rows[column] = cells
        for number, text in sorted(problems)[:_MAX_CANDIDATES]:
            logger.warning("Row %s is passed over. %s", f"{number:,}", text)
        if (more := len(problems) - _MAX_CANDIDATES) > 0:
            logger.warning("%s more cells have an ambiguous name.", f"{more:,}")
        return rows

    def beside(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return a copy with `head_name` after `head`, and so on, wherever there are names."""
        rows = rows.copy()
        by_column = {"head": self.entities, "relation": self.relations, "tail": self.entities}
        for column, names in by_column.items():
            if names:
                cells = [names.get(label) for label in rows[column]]
                rows.insert(rows.columns.get_loc(column) + 1, f"{column}_name", cells)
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
    """Return the names and kinds of these entities and relations.

    Entities and relations may be numbered alike, and such an id is the entity's.
    """
    return Names(names, names, kinds).within(entities, relations[~relations.isin(entities)])
