"""A knowledge base in memory: its labels, and its splits as ids."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import counted, printable, tidy
from kbfactor.data.index import HEAD, RELATION, TAIL, TripleSet, in_order
from kbfactor.data.names import Names
from kbfactor.data.schema import Declarations, Schema
from kbfactor.data.terms import Terms

if TYPE_CHECKING:
    from kbfactor.data.reading.parsed_files import ParsedFile

logger = logging.getLogger(__name__)

SPLITS = ("train", "valid", "test")
MAX_TEXT = 2000  # characters in an attribute's value, and in all the text of one entity


@dataclass(frozen=True)
class Facts:
    """Training triples, with the number of entities and of relations among them."""

    triples: np.ndarray
    entity_count: int
    relation_count: int

    @property
    def entity_occurrences(self) -> np.ndarray:
        """Return how often each entity is a head or a tail, as (entity_count,) counts."""
        return np.bincount(self.triples[:, [HEAD, TAIL]].ravel(), minlength=self.entity_count)


@dataclass(frozen=True)
class SplitPlan:
    """The shares of the facts to hold out, and the seed of the draw."""

    valid: float = 0.1
    test: float = 0.1
    seed: int = 0
    most: int | None = 20_000  # in one split; more would cost training facts and sharpen no metric

    def __post_init__(self) -> None:
        if not (min(self.valid, self.test) >= 0 and self.valid + self.test < 1):
            raise InputError(
                "valid and test are shares such as 0.1, which together stay under 1, not "
                f"{self.valid:g} and {self.test:g}."
            )
        if not (isinstance(self.seed, Integral) and 0 <= self.seed < 2**32):
            raise InputError(f"A seed is a whole number from 0 to {2**32 - 1}, not {self.seed!r}.")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A knowledge base in its three splits, as `load_dataset` returns it.

    `train`, `valid` and `test` are DataFrames with the columns `head`, `relation` and `tail`.
    `entities` and `relations` list the labels. The Python reference shows the public members.

    An id is a position in `entities` or `relations`. Labels seen in training come first, then
    those new in validation, then those new in test, so no id depends on a later split.

    Example:
        >>> data = kbfactor.load_dataset("geo")
        >>> len(data.train), len(data.entities)
        (3703, 2226)
    """

    name: str
    entities: pd.Index
    relations: pd.Index
    ids: Mapping[str, np.ndarray]  # for each split, int32 rows of head, relation, tail
    duplicates: Mapping[str, int] = field(default_factory=dict)  # rows merged in each split
    source: Path | None = None
    plan: SplitPlan | None = None  # None if the splits are the user's own
    set_aside: Mapping[str, int] = field(default_factory=dict)  # rows that gave no fact, by cause
    attributes: pd.DataFrame | None = None  # node data, as rows of entity, attribute, value
    undescribed: tuple[str, ...] = ()  # the ids that node data lists with no value
    names: Names = field(default_factory=Names)
    declarations: Declarations = field(default_factory=Declarations)  # by the file or the user
    other_sources: tuple[Path, ...] = ()  # further files of facts, and files of names
    # Until the data is split by time: the first date of each fact in `ids["train"]`.
    times: pd.Categorical | None = None
    is_chronological: bool = False  # it was split by time, so no held-out fact may move to training
    # Hashes of the facts that an earlier run trained on, and that the graph has since lost.
    retired: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    # Known negatives: the triples that the data marks as false, as int32 rows like those of `ids`.
    negatives: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int32))
    # Negatives with a label that no fact has. They get ids if later facts bring that label.
    unmatched_negatives: pd.DataFrame | None = None
    terms: Terms = field(default_factory=Terms)
    # The rows of each file, for a command that will edit them. A run never stores these.
    parsed_files: tuple["ParsedFile", ...] = ()

    @classmethod
    def from_frames(
        cls, frames: Mapping[str, pd.DataFrame], name: str, source: Path | None = None
    ) -> Self:
        """Return the data set of these splits, each a frame of head, relation and tail labels."""
        given = [split for split in SPLITS if split in frames]
        cells = np.concatenate([frames[split].to_numpy(object) for split in given])
        ends, entities = _numbered(cells[:, [HEAD, TAIL]].ravel())
        middles, relations = _numbered(cells[:, RELATION])
        triples = np.column_stack([ends[::2], middles, ends[1::2]])
        ids = dict.fromkeys(SPLITS, triples[:0])
        duplicates = {}
        starts = np.cumsum([len(frames[split]) for split in given])[:-1]
        for split, rows in zip(given, np.split(triples, starts), strict=True):
            ids[split] = distinct(rows)
            count = len(rows) - len(ids[split])
            duplicates[split] = count
            if count:
                where = f" in {split}" if len(given) > 1 else ""
                logger.warning("%s: merged %s duplicate rows%s.", name, f"{count:,}", where)
        return cls(name, entities, relations, ids, duplicates, source).renumbered()

    @property
    def train(self) -> pd.DataFrame:
        """The facts to learn from."""
        return self.decode(self.ids["train"])

    @property
    def valid(self) -> pd.DataFrame:
        """The facts on which training checks itself."""
        return self.decode(self.ids["valid"])

    @property
    def test(self) -> pd.DataFrame:
        """The facts on which the finished model is measured."""
        return self.decode(self.ids["test"])

    @property
    def inputs(self) -> list[Path]:
        """Return the files and folders that the data was read from."""
        return [path for path in (self.source, *self.other_sources) if path]

    def relation_label(self, text: str | None) -> str | None:
        """Return the label of the relation that has this label or name."""
        if text is None:
            return None
        return self.names.known_label("relation", str(text).strip(), self.relations)

    def entity_label(self, text: str | None) -> str | None:
        """Return the label of the entity that has this label or name."""
        if text is None:
            return None
        return self.names.known_label("entity", str(text).strip(), self.entities)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """Return a frame's labels as (n, 3) ids, with -1 for an unknown label."""
        columns = [
            _ids(self.entities, frame["head"]),
            _ids(self.relations, frame["relation"]),
            _ids(self.entities, frame["tail"]),
        ]
        return np.stack(columns, axis=1).astype(np.int32)

    def entity_ids(self, labels: Sequence[str]) -> np.ndarray:
        """Return each label's id, or -1, as an (n,) array."""
        return _ids(self.entities, pd.Series(labels, dtype=object))

    def decode(self, triples: np.ndarray) -> pd.DataFrame:
        """Return (n, 3) ids as a frame of head, relation and tail labels."""
        return pd.DataFrame(
            {
                "head": self.entities[triples[:, HEAD]],
                "relation": self.relations[triples[:, RELATION]],
                "tail": self.entities[triples[:, TAIL]],
            }
        )

    def known(self) -> np.ndarray:
        """Return the (n, 3) triples of all splits, those of training first."""
        return np.concatenate([self.ids[split] for split in SPLITS])

    def contains(self, triples: np.ndarray) -> np.ndarray:
        """Return whether any split holds each of the (n, 3) triples of ids, as (n,) flags."""
        return self._triple_set.contains(triples)

    @cached_property
    def schema(self) -> Schema:
        """What holds of the relations, as declared or learned."""
        return Schema(self)

    @cached_property
    def _triple_set(self) -> TripleSet:
        return TripleSet(self.known())

    def training_facts(self) -> Facts:
        """Return the training triples, with the counts of their entities and relations."""
        return Facts(self.ids["train"], *_label_counts(self.ids["train"]))

    def without_test(self) -> Self:
        """Return all that fitting may see: no test triple, and no label that only those hold."""
        data = replace(self, ids={**self.ids, "test": self.ids["test"][:0]})
        entity_count, relation_count = _label_counts(data.known())
        within = (self.negatives < (entity_count, relation_count, entity_count)).all(axis=1)
        return replace(
            data,
            entities=self.entities[:entity_count],
            relations=self.relations[:relation_count],
            negatives=self.negatives[within],
        )

    def for_fitting(self, target: str | None) -> Self:
        """Return a copy without the test split, and with only the target's facts in validation."""
        data = self.without_test()
        return replace(data, ids={**data.ids, "valid": data.only(target).ids["valid"]})

    def ids_in(self, other: "Dataset") -> tuple[np.ndarray, np.ndarray]:
        """Return each training entity's and relation's id in the other's training, or -1."""
        ours = self.training_facts()
        theirs = other.training_facts()
        return (
            other.entities[: theirs.entity_count].get_indexer(self.entities[: ours.entity_count]),
            other.relations[: theirs.relation_count].get_indexer(
                self.relations[: ours.relation_count]
            ),
        )

    def only(self, relation: str | None) -> Self:
        """Return a copy with the facts of this relation alone, if one is given. No id changes."""
        if relation is None:
            return self
        wanted = self.relations.get_indexer([relation])[0]
        return replace(
            self,
            ids={
                split: triples[triples[:, RELATION] == wanted]
                for split, triples in self.ids.items()
            },
        )

    def with_facts(self, facts: pd.DataFrame) -> Self:
        """Return a copy with more training facts. New labels come last, so that no id changes."""
        ends = pd.Index(facts[["head", "tail"]].to_numpy().ravel(), object)
        relations = pd.Index(facts["relation"], object)
        data = replace(
            self,
            entities=self.entities.append(ends.difference(self.entities)),
            relations=self.relations.append(relations.difference(self.relations)),
        )
        train = distinct(np.concatenate([self.ids["train"], data.encode(facts)]))
        return replace(data, ids={**self.ids, "train": train}).with_negatives(facts[:0])

    def with_attributes(self, rows: pd.DataFrame | None) -> Self:
        """Return a copy with more node data, in which a newer value replaces an older one."""
        if rows is None or rows.empty:
            return self
        if cut := sum(len(value) > MAX_TEXT for value in rows["value"]):
            logger.warning(
                "Cut %s of the node data to %s characters.", counted(cut, "value"), f"{MAX_TEXT:,}"
            )
        values = [tidy(value[:MAX_TEXT].strip()) for value in rows["value"]]
        rows = rows[["entity", "attribute"]].assign(value=values).astype(object)
        blank = {*self.undescribed, *rows["entity"][rows["value"] == ""]}
        rows = rows[rows["value"] != ""].drop_duplicates()
        if (old := self.attributes) is not None:
            keys = [
                pd.MultiIndex.from_frame(table[["entity", "attribute"]]) for table in (old, rows)
            ]
            rows = pd.concat([old[~keys[0].isin(keys[1])], rows])
        attributes = rows.reset_index(drop=True) if len(rows) else None
        return replace(self, attributes=attributes, undescribed=tuple(sorted(blank)))

    def with_described(self) -> Self:
        """Return a copy with ids for the entities that have node data and no fact.

        No other id changes.
        """
        if self.attributes is None:
            return self
        described = pd.Index([*self.attributes["entity"].unique(), *self.undescribed], object)
        return replace(self, entities=self.entities.append(described.difference(self.entities)))

    def negative_labels(self) -> pd.DataFrame:
        """Return every known negative by its labels, whether or not it has ids."""
        return pd.concat([self.decode(self.negatives), self.unmatched_negatives], ignore_index=True)

    def with_negatives(self, rows: pd.DataFrame) -> Self:
        """Return a copy with more known negatives.

        They add no label, and a triple that is a fact stays one.
        """
        rows = pd.concat([self.negative_labels(), rows], ignore_index=True)
        if rows.empty:
            return self
        ids = self.encode(rows)
        unmatched = (ids < 0).any(axis=1)
        ids = distinct(ids[~unmatched])
        return replace(
            self,
            negatives=ids[~self.contains(ids)],
            unmatched_negatives=rows[unmatched].drop_duplicates() if unmatched.any() else None,
        )

    def merged(self) -> Self:
        """Return a copy with every fact in training."""
        if not len(self.ids["valid"]) + len(self.ids["test"]):
            return self
        empty = {split: self.ids[split][:0] for split in SPLITS}
        ids = empty | {"train": distinct(self.known())}
        return replace(self, ids=ids, is_chronological=False).renumbered()

    def renumbered(self) -> Self:
        """Return a copy with ids in their proper order, after facts have changed their splits."""
        splits = [self.ids[split] for split in SPLITS]
        entities, entity_ids = _reordered(
            self.entities, [triples[:, [HEAD, TAIL]] for triples in splits]
        )
        relations, relation_ids = _reordered(
            self.relations, [triples[:, RELATION] for triples in splits]
        )
        ids = {}
        for split, triples in {**self.ids, "negatives": self.negatives}.items():
            ids[split] = entity_ids.take(triples, mode="clip")
            ids[split][:, RELATION] = relation_ids[triples[:, RELATION]]
        # Sorted, so that the order of a file's rows cannot change what is learned.
        ids["train"] = in_order(ids["train"])
        negatives = ids.pop("negatives")
        return replace(self, entities=entities, relations=relations, ids=ids, negatives=negatives)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(self.ids[split]):,} {split}" for split in SPLITS)
        labels = f"{len(self.entities):,} entities, {len(self.relations):,} relations"
        return f"<Dataset {self.name}: {labels}; {sizes}>"


def distinct(triples: np.ndarray) -> np.ndarray:
    """Return the (n, 3) triples without repeats, in the order in which they first occur."""
    return triples.compress(TripleSet(triples).first_occurrences(), axis=0)


def find_triples(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Return the first row of `among`, (m, 3), that equals each row of `wanted`, (n, 3), or -1."""
    return TripleSet(among).find(wanted)


def _ids(labels: pd.Index, wanted: pd.Series) -> np.ndarray:
    """Return each wanted label's id, or -1.

    A label is also found by its printed form, and by its `tidy` form, which runs of format 1 and
    2 did not store.
    """
    ids = labels.get_indexer(wanted)
    if (lacking := (ids < 0) & (wanted.to_numpy() != "")).any():  # "" marks what a question asks
        odd = [(n, x) for n, x in enumerate(labels) if not (x.isascii() and x.isprintable())]
        respelled = {spell(label): n for n, label in odd for spell in (tidy, printable)}
        ids[lacking] = [respelled.get(label, -1) for label in wanted[lacking]]
    return ids


def _numbered(cells: np.ndarray) -> tuple[np.ndarray, pd.Index]:
    """Return each cell's id, and the labels.

    Given text alone, pandas would cut a label short at a NUL.
    """
    ids, labels = pd.factorize(np.append(cells, np.array([None])))
    return ids[:-1].astype(np.int32), pd.Index(labels, dtype=object)


def _reordered(labels: pd.Index, splits: list[np.ndarray]) -> tuple[pd.Index, np.ndarray]:
    """Return the labels sorted by their first split and then by text, and each old id's new one."""
    first = np.full(len(labels), len(splits))
    texts = labels.tolist()
    for split, ids in reversed(list(enumerate(splits))):
        first[ids] = split
    order = np.array(sorted(range(len(texts)), key=texts.__getitem__))
    order = order[np.argsort(first[order], kind="stable")]
    return labels[order], np.argsort(order).astype(np.int32)


def _label_counts(triples: np.ndarray) -> tuple[int, int]:
    """Return the numbers of entities and of relations that (n, 3) triples of ids imply."""
    highest = triples.max(axis=0)
    return int(max(highest[HEAD], highest[TAIL])) + 1, int(highest[RELATION]) + 1
