"""Looking up what the data states: entities by a part of their name, and an entity's facts."""

from functools import cached_property
from typing import Any
from unicodedata import combining, normalize

import numpy as np
import pandas as pd

from kbfactor.core.errors import unknown_name
from kbfactor.data.dataset import SPLITS, Dataset, distinct
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.inference.reasons.wording import entity_name


class Catalogue:
    def __init__(self, data: Dataset) -> None:
        self._data = data
        known = distinct(data.known())
        self.fact_count = len(known)
        self._degrees = np.bincount(known[:, [HEAD, TAIL]].ravel(), minlength=len(data.entities))
        self._sizes = np.bincount(known[:, RELATION], minlength=len(data.relations))

    def search(self, text: str, top: int) -> list[dict[str, Any]]:
        """Return the entities whose label or name holds the text, or else the nearest ones.

        Whole matches come first, then beginnings, and among equals those with the most facts.
        """
        wanted = _folded(text.strip())
        order = self._by_degree
        spellings = self._spellings
        patterns = (f"\n{wanted}\n", f"\n{wanted}")
        found = [entity for entity in order if wanted in spellings[entity]]
        found.sort(key=lambda entity: [pattern not in spellings[entity] for pattern in patterns])
        if not found:
            names = {entity_name(self._data, entity): entity for entity in reversed(order)}
            found = [names[name] for name in unknown_name("entity", text, names).nearest]
        return [self._about(entity) for entity in found[:top]]

    def entity(self, text: str) -> dict[str, Any]:
        return self._about(self._id(text))

    def facts(self, text: str, relation: str | None, top: int) -> pd.DataFrame:
        """Return an entity's facts. Its rarest relations come first, so a long list hides none."""
        data = self._data.only(self._data.relation_label(relation))
        entity = self._id(text)
        parts = []
        for split in SPLITS:
            triples = data.ids[split]
            triples = triples[(triples[:, HEAD] == entity) | (triples[:, TAIL] == entity)]
            parts.append(
                data.decode(triples).assign(known=split, is_tail=triples[:, HEAD] != entity)
            )
        rows = pd.concat(parts).drop_duplicates(["head", "relation", "tail"])
        rows["size"] = rows.groupby(["relation", "is_tail"])["head"].transform("size")
        rows = rows.sort_values(["size", "is_tail", "relation", "head", "tail"])[:top]
        return data.names.beside(rows.drop(columns=["size", "is_tail"]))

    def relations(self) -> list[dict[str, Any]]:
        names = self._data.names.relations
        return [
            {"relation": label, "name": names.get(label), "facts": size}
            for label, size in sorted(zip(self._data.relations, self._sizes.tolist(), strict=True))
        ]

    def _id(self, text: str) -> int:
        return self._data.entities.get_loc(self._data.entity_label(text))

    def _about(self, entity: int) -> dict[str, Any]:
        label = self._data.entities[entity]
        names = self._data.names
        about = {"name": names.entities.get(label), "kind": names.kinds.get(label)}
        return {"entity": label, **about, "facts": int(self._degrees[entity])}

    @cached_property
    def _by_degree(self) -> list[int]:
        return np.argsort(-self._degrees, kind="stable").tolist()

    @cached_property
    def _spellings(self) -> list[str]:
        """Each entity's label and name, on lines of their own."""
        names = self._data.names.entities
        return [_folded(f"\n{label}\n{names.get(label, label)}\n") for label in self._data.entities]


def _folded(text: str) -> str:
    """Return the text without letter case or accents."""
    if text.isascii():
        return text.lower()
    return "".join(
        character for character in normalize("NFKD", text.casefold()) if not combining(character)
    )
