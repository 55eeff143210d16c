"""A knowledge base in memory: its labels, and its splits as ids."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from kbfactor.data.index import HEAD, RELATION, TAIL

logger = logging.getLogger(__name__)

SPLITS = ("train", "valid", "test")


@dataclass(frozen=True)
class Facts:
    """Training triples, with the number of entities and of relations among them."""

    triples: np.ndarray
    entity_count: int
    relation_count: int

    @property
    def entity_occurrences(self) -> np.ndarray:
        return np.bincount(self.triples[:, [HEAD, TAIL]].ravel(), minlength=self.entity_count)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Made by `load_dataset`. Public: `name`, `entities`, `relations`, `train`, `valid`, `test`.

    An id is a position in `entities` or `relations`. Labels seen in training come first, then
    those new in validation, then those new in test, so no id depends on a later split.
    """

    name: str
    entities: pd.Index
    relations: pd.Index
    ids: Mapping[str, np.ndarray]  # for each split, int32 rows of head, relation, tail
    duplicates: Mapping[str, int] = field(default_factory=dict)  # rows merged in each split
    source: Path | None = None

    @classmethod
    def from_frames(
        cls, frames: Mapping[str, pd.DataFrame], name: str, source: Path | None = None
    ) -> Self:
        given = {split: frames[split].drop_duplicates() for split in SPLITS if split in frames}
        duplicates = {split: len(frames[split]) - len(given[split]) for split in given}
        for split, count in duplicates.items():
            if count:
                logger.warning("%s: merged %d duplicate rows in %s.", name, count, split)
        entities = _vocabulary([frame[["head", "tail"]] for frame in given.values()])
        relations = _vocabulary([frame[["relation"]] for frame in given.values()])
        empty = {split: np.empty((0, 3), np.int32) for split in SPLITS}
        data = cls(name, entities, relations, empty, duplicates, source)
        ids = {split: data.encode(frame) for split, frame in given.items()}
        # Sorted, so that the order of a file's rows cannot change what is learned.
        ids["train"] = ids["train"][np.lexsort(ids["train"].T[::-1])]
        return replace(data, ids=empty | ids)

    @property
    def train(self) -> pd.DataFrame:
        return self.decode(self.ids["train"])

    @property
    def valid(self) -> pd.DataFrame:
        return self.decode(self.ids["valid"])

    @property
    def test(self) -> pd.DataFrame:
        return self.decode(self.ids["test"])

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """Labels to ids, with -1 for an unknown label."""
        columns = [
            self.entities.get_indexer(frame["head"]),
            self.relations.get_indexer(frame["relation"]),
            self.entities.get_indexer(frame["tail"]),
        ]
        return np.stack(columns, axis=1).astype(np.int32)

    def decode(self, triples: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "head": self.entities[triples[:, HEAD]],
                "relation": self.relations[triples[:, RELATION]],
                "tail": self.entities[triples[:, TAIL]],
            }
        )

    def known(self) -> np.ndarray:
        """The triples of all splits."""
        return np.concatenate([self.ids[split] for split in SPLITS])

    def training_facts(self) -> Facts:
        return Facts(self.ids["train"], *_label_counts(self.ids["train"]))

    def without_test(self) -> Self:
        """All that fitting may see: no test triple, and no label that only those hold."""
        data = replace(self, ids={**self.ids, "test": self.ids["test"][:0]})
        entity_count, relation_count = _label_counts(data.known())
        return replace(
            data, entities=self.entities[:entity_count], relations=self.relations[:relation_count]
        )

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(self.ids[split]):,} {split}" for split in SPLITS)
        labels = f"{len(self.entities):,} entities, {len(self.relations):,} relations"
        return f"<Dataset {self.name}: {labels}; {sizes}>"


def _vocabulary(splits: list[pd.DataFrame]) -> pd.Index:
    labels = [label for cells in splits for label in sorted(set(cells.to_numpy().ravel()))]
    return pd.Index(dict.fromkeys(labels).keys(), dtype=object)


def _label_counts(triples: np.ndarray) -> tuple[int, int]:
    highest = triples.max(axis=0)
    return int(max(highest[HEAD], highest[TAIL])) + 1, int(highest[RELATION]) + 1
