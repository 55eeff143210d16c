"""All that one or two sources say of each entity: its name, its fields and its facts."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from kbfactor.curation.matching.names import Spellings
from kbfactor.curation.matching.texts import Texts, by_rarity, holders, scaled, sizes, unit_rows
from kbfactor.data.dataset import Dataset, distinct
from kbfactor.data.formats.rdf import last_part
from kbfactor.data.index import HEAD, RELATION, TAIL, Groups, pack
from kbfactor.reranker.nodes.values import years
from kbfactor.tables.reading.numbers import is_gap, looks_numeric, parse

SAME_AS = ("http://www.w3.org/2002/07/owl#sameAs", "owl:sameAs")
_NAME = -1  # in place of a field's number
_MAX_FIELDS = 24  # that are compared one by one. All count as text.
_MAX_NAME_WORDS = 20
_MAX_SHARING = 50  # entities that have one value, if it is to count as rare
_NEARBY_STEPS = 3
_MAX_NEARBY = 8  # neighbours by one relation; more describe a class, and not its member
_LEAST_NEARBY = 0.05  # the weight under which a word is carried no further
_LEAST_LIKENESS = 0.3  # of two fields that are aligned
_SERIAL_SHARE = 0.1
_DATE = re.compile(r"\d{4}[-/.]\d\d")
_DIGITS = re.compile(r"\d+")
_WORD = re.compile(r"(?<![^\W_])[^\W\d_]{3,}(?![^\W_])|[^\x00-\u0dff]")


class Field(NamedTuple):
    """An attribute, or one attribute from each source that hold the same kind of value."""

    number: int
    title: str
    runs: sparse.csr_array  # (entities, runs of letters), of length 1
    rarities: np.ndarray  # of each entity's value, from 0 to 1
    ranks: np.ndarray | None  # if it holds numbers or dates, the share below each; NaN for a gap


class Descriptions:
    """The names, values and facts of the entities of one or two sources.

    Those of the second source are numbered after those of the first. Each matrix has a row for
    each entity.
    """

    def __init__(self, sources: Sequence[Dataset]) -> None:
        self.sources = sources
        counts = [len(source.entities) for source in self.sources]
        self.count = sum(counts)
        self.starts = np.cumsum([0, *counts[:-1]])
        self.source_of = np.repeat(np.arange(len(counts)), counts)
        self.labels = np.concatenate([s.entities.to_numpy(object) for s in self.sources])
        self.relations = np.concatenate([s.relations.to_numpy(object) for s in self.sources])
        relation_starts = [0, len(self.sources[0].relations)]
        triples = np.vstack(
            [
                distinct(source.known()) + np.array([start, relation_start, start])
                for source, start, relation_start in zip(
                    self.sources, self.starts, relation_starts, strict=False
                )
            ]
        )
        is_same_as = np.isin(self.relations, SAME_AS)[triples[:, RELATION]]
        self.same_as = triples[is_same_as][:, [HEAD, TAIL]]
        self.triples = triples = triples[~is_same_as]
        # Each fact from both of its ends. A *role* is a relation with a direction.
        self.ends = triples[:, [HEAD, TAIL]].T.ravel()
        self.neighbours = triples[:, [TAIL, HEAD]].T.ravel()
        self.roles = np.append(2 * triples[:, RELATION], 2 * triples[:, RELATION] + 1)
        self.degrees = np.bincount(self.ends, minlength=self.count)

        # One entry for each value of an entity. Its name is a value too.
        self._titles = list[str]()
        self._entity_of, self._field_of, self._values = self._read_values()
        self._align_fields()
        self._choose_names()

    @cached_property
    def is_listed(self) -> np.ndarray:
        """Whether each entity may be in a pair. A blank node or a retired term may not."""
        is_retired = [source.schema.is_retired for source in self.sources]
        is_blank = np.array([label.startswith("_:") for label in self.labels], bool)
        is_listed = ~np.concatenate(is_retired) & ~(is_blank & self._is_nameless)
        if len(self.sources) > 1:  # what only owl:sameAs mentions is an entity of another source
            ends = self.same_as.ravel()
            is_listed[ends[(self.degrees[ends] == 0) & ~self.is_described[ends]]] = False
        return is_listed

    @cached_property
    def names(self) -> np.ndarray:
        """Each entity's name, or an empty one."""
        names = np.full(self.count, "", object)
        entries = np.flatnonzero(self._field_of == _NAME)[::-1]
        names[self._entity_of[entries]] = self._values[entries]
        return names

    @cached_property
    def spellings(self) -> Spellings:
        languages = np.full(self.count, "", object)
        for source, start in zip(self.sources, self.starts, strict=True):
            for language, labels in source.terms.languages.items():
                ids = source.entities.get_indexer(labels)
                languages[ids[ids >= 0] + start] = language
        return Spellings(self.names, languages)

    @cached_property
    def runs(self) -> sparse.csr_array:
        """The runs of letters in the name and in all values."""
        return by_rarity(self._tokens @ self._texts.runs)

    @cached_property
    def words(self) -> sparse.csr_array:
        return by_rarity(self._tokens @ self._texts.words)

    @cached_property
    def is_described(self) -> np.ndarray:
        """Whether each entity has a value beside its name."""
        return np.bincount(self._entity_of, self._field_of != _NAME, self.count) > 0

    @cached_property
    def has_rare_value(self) -> np.ndarray:
        """Whether each entity has a value, beside its name, that few others have."""
        codes = pd.factorize(self._values)[0]
        is_rare = (np.bincount(codes)[codes] <= _MAX_SHARING) & (self._field_of != _NAME)
        return np.bincount(self._entity_of, is_rare, self.count) > 0

    @cached_property
    def codes(self) -> sparse.csr_array:
        return by_rarity(self._tokens @ self._texts.codes)

    @cached_property
    def nearby_words(self) -> sparse.csr_array:
        """Its words and those of the nameless nodes around it, where RDF keeps dates and notes."""
        question_of = pd.factorize(pack(self.ends, self.roles))[0]
        answers = np.bincount(question_of)[question_of]
        is_part = self._is_nameless[self.neighbours] & (answers <= _MAX_NEARBY)
        if not is_part.any() or not self.words.nnz:
            return sparse.csr_array((self.count, 1), dtype=np.float32)
        step = self.matrix(self.ends[is_part], self.neighbours[is_part], 0.5 / answers[is_part])
        reached = total = (self._tokens @ self._texts.words).sign()
        for _ in range(_NEARBY_STEPS):
            reached = step @ reached
            reached.data[reached.data < _LEAST_NEARBY] = 0
            reached.eliminate_zeros()
            total = total.maximum(reached)
        return by_rarity(total.sqrt())

    @cached_property
    def answer_counts(self) -> sparse.csr_array:
        """The number of its facts in each role, as (entities, roles)."""
        return self.matrix(self.ends, self.roles, width=2 * len(self.relations))

    @cached_property
    def fields(self) -> list[Field]:
        """The fullest fields, other than the name."""
        counts = Counter(self._field_of[self._field_of != _NAME].tolist())
        return [self._field(number) for number, _ in counts.most_common(_MAX_FIELDS)]

    def values(self, entity: int) -> dict[int, str]:
        """Return an entity's values as text, by the number of their field."""
        found: dict[int, list[str]] = {}
        for entry in self._entries_by_entity.entries(np.array([entity]))[1]:
            found.setdefault(self._field_of[entry], []).append(self._values[entry])
        return {number: "; ".join(values) for number, values in found.items()}

    def edges_of(self, entity: int) -> np.ndarray:
        """Return the positions in `ends` of an entity's facts."""
        return self._edges_by_entity.entries(np.array([entity]))[1]

    def facts_of(self, edges: np.ndarray) -> np.ndarray:
        """Return the (n, 3) facts at these positions, those with the rarest neighbours first."""
        order = np.argsort(self.degrees[self.neighbours[edges]], kind="stable")
        return self.triples[edges[order] % max(len(self.triples), 1)]

    def matrix(
        self,
        entities: np.ndarray,
        items: np.ndarray,
        weights: np.ndarray | float = 1,
        width: int | None = None,
    ) -> sparse.csr_array:
        """Return (entities, width) sums of the weights. By default the items are entities too."""
        entries = np.broadcast_to(weights, len(items)).astype(np.float32), (entities, items)
        return sparse.csr_array(entries, (self.count, self.count if width is None else width))

    @cached_property
    def _entries_by_entity(self) -> Groups:
        return Groups(self._entity_of, np.arange(len(self._entity_of)))

    @cached_property
    def _edges_by_entity(self) -> Groups:
        return Groups(self.ends, np.arange(len(self.ends)))

    @cached_property
    def _texts(self) -> Texts:
        return Texts(self._entity_of, self._values, self.count)

    @cached_property
    def _tokens(self) -> sparse.csr_array:
        return self._texts.tokens(np.ones(len(self._values), bool))

    def _read_values(self) -> list[np.ndarray]:
        """Return each value's entity, its field and itself, and list the fields' titles."""
        parts = []
        for source, start in zip(self.sources, self.starts, strict=True):
            names = _names(source)
            named = np.flatnonzero(names != "")
            parts.append((named + start, np.full(len(named), _NAME), names[named]))
            if (rows := source.attributes) is not None:
                entities = source.entities.get_indexer(rows["entity"])
                codes, values = pd.factorize(rows["value"].to_numpy(object))
                is_kept = ~np.array([*map(is_gap, values)], bool)[codes]
                is_kept &= (entities >= 0) & (values[codes] != names[entities])
                fields, titles = pd.factorize(rows["attribute"][is_kept], sort=True)
                fields += len(self._titles)
                self._titles += titles.tolist()
                parts.append((entities[is_kept] + start, fields, values[codes[is_kept]]))
        return [*map(np.concatenate, zip(*parts, strict=True))]

    def _align_fields(self) -> None:
        """Give one number to two sources' fields that have one title, or else the likest values."""
        is_field = self._field_of != _NAME
        sources = self.source_of[self._entity_of]
        left, right = (np.unique(self._field_of[is_field & (sources == n)]) for n in (0, 1))
        if not (len(left) and len(right)):
            return
        by_field = Texts(self._field_of, self._values, len(self._titles))
        runs = unit_rows((by_field.tokens(is_field) @ by_field.runs).sqrt())
        likeness = (runs[left] @ runs[right].T).toarray()
        titles = np.array(self._titles, object)
        likeness += 0.5 * (titles[left, None] == titles[right])
        number_of = np.append(np.arange(len(titles)), _NAME)
        while likeness.max() > _LEAST_LIKENESS:
            row, column = np.unravel_index(likeness.argmax(), likeness.shape)
            number_of[right[column]] = left[row]
            likeness[row] = likeness[:, column] = 0
        self._field_of = number_of[self._field_of]

    def _choose_names(self) -> None:
        """If most values are of entities with no name, let the most telling text be the name."""
        self._is_nameless = np.bincount(self._entity_of, self._field_of == _NAME, self.count) == 0
        is_open = self._is_nameless[self._entity_of]
        if 2 * is_open.sum() <= np.count_nonzero(self._field_of != _NAME):
            return
        open_sources = np.unique(self.source_of[self._entity_of[is_open]])
        has_no_digit = self._texts.codes.sum(axis=1) == 0
        is_name_word = holders(self._texts.tokens(self._field_of == _NAME) @ self._texts.words) > 0
        worth = {}
        for number, _ in Counter(self._field_of[is_open].tolist()).most_common(_MAX_FIELDS):
            is_field = self._field_of == number
            tokens = self._texts.tokens(is_field)
            words = scaled(tokens, has_no_digit) @ self._texts.words
            told = scaled(words, np.log(self.count / (holders(words) + 1) + 1)).sum(axis=1)
            is_short = sizes(tokens) <= _MAX_NAME_WORDS
            variety = len(pd.unique(self._values[is_field])) / is_field.sum()
            by_source = np.bincount(self.source_of, np.sqrt(told) * is_short)[open_sources]
            # If other entities have names, such as those of the other source, it resembles them.
            likeness = (is_name_word[words.indices].sum() + 1) / (words.nnz + 1)
            worth[number] = by_source.prod() ** (1 / len(by_source)) * variety**0.25
            if is_name_word.any():
                worth[number] *= likeness
        if max(worth.values()) > 0:
            best = max(worth, key=worth.__getitem__)
            self._field_of = np.where(is_open & (self._field_of == best), _NAME, self._field_of)

    def _field(self, number: int) -> Field:
        is_field = self._field_of == number
        entities = self._entity_of[is_field]
        codes, values = pd.factorize(self._values[is_field])
        rarities = np.zeros(self.count, np.float32)
        rarities[entities] = 1 - np.log(np.bincount(codes)[codes]) / np.log(len(codes) + 1)
        ranks = None
        if (numbers := _numbers(values)) is not None:
            ranks = np.full(self.count, np.nan, np.float32)
            ranks[entities] = pd.Series(numbers[codes]).rank(pct=True)
        runs = by_rarity(self._texts.tokens(is_field) @ self._texts.runs)
        return Field(number, last_part(self._titles[number]), runs, rarities, ranks)


def _numbers(values: np.ndarray) -> np.ndarray | None:
    """Return the values as numbers or NaN, if nearly all are numbers or dates, and else None."""
    sample = values[:: len(values) // 100 + 1]
    if np.mean([*map(looks_numeric, sample)]) > 0.9:
        return parse(values.tolist(), ".")[0]
    return years(values.tolist()) if np.mean([*map(bool, map(_DATE.match, sample))]) > 0.9 else None


def _names(source: Dataset) -> np.ndarray:
    """Return each entity's name. Its label stands in, unless that is a code or a serial number.

    A table of records has no names yet, whatever its columns are called.
    """
    if not len(source.relations):
        return np.full(len(source.entities), "", object)
    given = source.names.entities
    texts = [
        given.get(label) or (last_part(label) if "://" in label else label)
        for label in source.entities
    ]
    patterns = [_DIGITS.sub("0", text) for text in texts]
    counts = Counter(patterns)
    serial_count = max(3, _SERIAL_SHARE * len(texts))

    def is_code(label: str, text: str, pattern: str) -> bool:
        if label.startswith("_:") and label not in given:
            return True
        if "0" not in pattern:
            return False
        if counts[pattern] > serial_count:
            return True
        has_many_digits = " " not in text and 3 * sum(map(str.isdigit, text)) >= len(text)
        return label not in given and (has_many_digits or not _WORD.search(text))

    rows = zip(source.entities, texts, patterns, strict=True)
    return np.array(["" if is_code(*row) else row[1] for row in rows], object)
