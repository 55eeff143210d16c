"""The kinds of entities, from node data or from `rdf:type`, and which kinds a relation links."""

import re

import numpy as np
import pandas as pd

from kbfactor.data.index import Groups
from kbfactor.data.schema.orders import Order

_MIN_FACTS = 10  # whose end has a kind
_COVERED = 0.95  # of those, by the kinds that are learned
_MIN_SHARE = 0.05  # of those, for each kind; a rarer one is taken for an error
_MAX_KINDS = 3
_MAX_ENDS = 20_000  # to learn from


class Classes:
    """Which entity is of which kind. An entity may have several, or none.

    `kinds` has a cell of node data for some `entities`. `typed` has (n, 2) ids of entity and class,
    and `subclasses` is the hierarchy of those classes.
    """

    def __init__(
        self, entities: pd.Index, kinds: pd.Series, typed: np.ndarray, subclasses: Order | None
    ) -> None:
        cell_ids, cells = pd.factorize(kinds)
        # Neo4j and KGX write several kinds in one cell.
        parts = [(n, kind) for n, cell in enumerate(cells) for kind in re.split(" *[;|] *", cell)]
        named = pd.Index([kind for _, kind in parts], object)
        self.labels = entities.append(named.difference(entities))
        of_cells = Groups(np.array([n for n, _ in parts], int), self.labels.get_indexer(named))
        rows, classes = of_cells.entries(cell_ids)
        members = entities.get_indexer(kinds.index)[rows]
        self._of = Groups(np.append(members, typed[:, 0]), np.append(classes, typed[:, 1]))
        self._subclasses = subclasses

    def of(self, entity: int) -> list[str]:
        """Return the kinds that are stated of an entity."""
        return self.labels[self._of.entries(np.array([entity]))[1]].tolist()

    def have_kind(self, entities: np.ndarray) -> np.ndarray:
        """Return whether any kind is stated of each of (n,) entities."""
        return np.less(*self._of.spans(entities))

    def are(self, entities: np.ndarray, kinds: str) -> np.ndarray:
        """Return whether each of (n,) entities is of one of the kinds "A|B", or of a subclass."""
        rows, classes = self._of.entries(entities)
        fits = np.zeros(len(rows), bool)
        for wanted in self.labels.get_indexer(kinds.split("|")):
            pairs = np.column_stack([classes, np.full(len(rows), wanted)])
            fits |= self._subclasses.is_below(pairs) if self._subclasses else classes == wanted
        return np.bincount(rows, fits, len(entities)) > 0

    def usual(self, entities: np.ndarray) -> str | None:
        """Return the few kinds, as "A|B", that nearly all of (n,) ends of facts have, if any."""
        rows, classes = self._of.entries(entities[:: 1 + len(entities) // _MAX_ENDS])
        count = len(np.unique(rows))
        if count < _MIN_FACTS:
            return None
        chosen: list[int] = []
        while len(np.unique(rows)) > max(1, (1 - _COVERED) * count):
            counts = np.bincount(classes)
            if len(chosen) == _MAX_KINDS or counts.max() < _MIN_SHARE * count:
                return None
            # Of kinds that fit equally, the one with the fewest members says the most.
            tied = np.flatnonzero(counts == counts.max())
            chosen.append(tied[np.argmin(np.bincount(self._of.values)[tied])])
            is_left = ~np.isin(rows, rows[classes == chosen[-1]])
            rows = rows[is_left]
            classes = classes[is_left]
        return "|".join(sorted(self.labels[chosen]))
