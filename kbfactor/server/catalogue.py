"""Looking up what the data states: entities by the words of their names, and an entity's facts."""

import re
from collections import Counter
from functools import cached_property, lru_cache
from typing import Any
from unicodedata import combining, normalize

import numpy as np
import pandas as pd
from rapidfuzz import fuzz, process

from kbfactor.core.files import records
from kbfactor.data.dataset import SPLITS, Dataset
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.inference.reasons.wording import entity_name, is_path, relation_name, short
from kbfactor.server.replies import Page

_NEAREST = 10
_MIN_LIKENESS = 60  # of 100, for a name that is offered in place of a misspelt one
_CACHED_ENTITIES = 4
# The Latin letters that Unicode does not split into a plain letter and an accent.
_PLAIN = str.maketrans(
    dict(zip("łøđðħŧıə", "loddhtie", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
)
_SEPARATORS = re.compile(r"[\s_,;()]+")


class Catalogue:
    """The entities and the facts of a data set, in all splits. Rows are ready for JSON."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        triples = data.schema.triples
        self.fact_count = len(triples)
        ends = np.append(triples[:, HEAD], triples[triples[:, HEAD] != triples[:, TAIL], TAIL])
        self.degrees = np.bincount(ends, minlength=len(data.entities))
        self._links = lru_cache(_CACHED_ENTITIES)(self._find_links)

    def search(self, text: str, *, start: int, top: int, new: bool = False) -> Page:
        """Return the entities whose label or name holds every word, or else the nearest ones.

        Each row's `match` is `exact`, `partial` or `near`. Exact matches come first, then
        beginnings, and among equals those with the most facts. With `new`, only `new_terms` count.
        """
        words = _folded(text).split()
        found = self.new_terms if new else self._by_degree
        for word in words:
            found = [entity for entity in found if word in self._spellings[entity]]
        ranks = {entity: _rank(words, self._spellings[entity]) for entity in found if words}
        if not (found or new):
            found = self._nearest(" ".join(words))
        elif words:
            found = sorted(found, key=ranks.__getitem__)

        def match(entity: int) -> str:
            if words and entity not in ranks:
                return "near"
            return "exact" if ranks.get(entity) == 0 else "partial"

        shown = found[start : start + top]
        return Page([self.about(entity) | {"match": match(entity)} for entity in shown], len(found))

    def id_of(self, text: str) -> int:
        """Return the id of the entity that has this label or name."""
        return self._data.entities.get_loc(self._data.entity_label(text))

    def about(self, entity: int) -> dict[str, Any]:
        """Return an entity's label, name and kind, and its number of facts."""
        label = self._data.entities[entity]
        names = self._data.names
        about = {"name": names.entities.get(label), "kind": names.kinds.get(label)}
        return {"entity": label, **about, "facts": int(self.degrees[entity])}

    def entity(self, text: str) -> dict[str, Any]:
        """Return what `about` does, with the values of each of the entity's `attributes`."""
        about = self.about(self.id_of(text))
        attributes: dict[str, list[str]] = {}
        if (rows := self._data.attributes) is not None:
            rows = rows[rows["entity"] == about["entity"]]
            for attribute, value in zip(rows["attribute"], rows["value"], strict=True):
                attributes.setdefault(attribute, []).append(value)
        return about | {"attributes": attributes}

    def facts(
        self, text: str, *, relation: str | None, end: str | None, words: str, start: int, top: int
    ) -> Page:
        """Return some of an entity's facts. Its rarest relations come first."""
        links = self._matching(self.id_of(text), words)
        if (label := self._data.relation_label(relation)) is not None:
            links = links[links["relation"] == self._data.relations.get_loc(label)]
        if end:
            links = links[links["end"] == end]
        return Page(self._rows(links[start : start + top]), len(links))

    def groups(self, text: str, words: str, top: int) -> list[dict[str, Any]]:
        """Return each relation and `end` at which an entity has facts, with the first of them."""
        groups = self._matching(self.id_of(text), words).groupby(["relation", "end"], sort=False)
        rows = iter(self._rows(groups.head(top)))
        return [
            {
                "relation": self._data.relations[relation],
                "end": end,
                "count": count,
                "facts": [next(rows) for _ in range(min(top, count))],
            }
            for (relation, end), count in groups.size().items()
        ]

    @cached_property
    def new_terms(self) -> list[int]:
        """The entities that have node data and no fact, and are not retired."""
        return np.flatnonzero((self.degrees == 0) & ~self._data.schema.is_retired).tolist()

    @cached_property
    def relations(self) -> list[dict[str, Any]]:
        """A row for each relation. Its `mirrors` say the same as it does, with the ends swapped."""
        data = self._data
        ids = np.arange(len(data.relations))
        sizes = np.bincount(data.schema.triples[:, RELATION], minlength=len(ids))
        is_undirected = data.schema.is_undirected(ids)
        rows = [
            {
                "relation": label,
                "name": data.names.relations.get(label),
                "short": self._relation_names[relation],
                "facts": int(sizes[relation]),
                "mirrors": [],
                "undirected": bool(is_undirected[relation]),
            }
            for relation, label in enumerate(data.relations)
        ]
        for relation, mirror in sorted(data.schema.mirror_pairs):
            rows[relation]["mirrors"].append(data.relations[mirror])
        return sorted(rows, key=lambda row: row["relation"])

    def _matching(self, entity: int, words: str) -> pd.DataFrame:
        """Return an entity's links that have each word in their relation or at their other end."""
        links = self._links(entity)
        for word in _folded(words).split():
            of_relations = np.array([word in _folded(name) for name in self._relation_names])
            of_others = [word in self._spellings[other] for other in links["other"].tolist()]
            links = links[of_relations[links["relation"]] | np.array(of_others, bool)]
        return links

    def _find_links(self, entity: int) -> pd.DataFrame:
        """Return an entity's facts as ids, by relation and end, and then by the other's name."""
        parts = []
        for split in SPLITS:
            triples = self._data.ids[split]
            triples = triples[(triples[:, HEAD] == entity) | (triples[:, TAIL] == entity)]
            parts.append(pd.DataFrame(triples, columns=["head", "relation", "tail"]))
            parts[-1]["known"] = split
        links = pd.concat(parts, ignore_index=True).drop_duplicates(["head", "relation", "tail"])
        is_head = links["head"] == entity
        links["end"] = np.where(is_head, "head", "tail")
        links["other"] = np.where(is_head, links["tail"], links["head"])
        links["size"] = links.groupby(["relation", "end"])["other"].transform("size")
        names = self._data.names.entities
        labels = self._data.entities[links["other"]].tolist()
        texts = [_folded(names.get(label) or short(label)) for label in labels]
        links = links.iloc[sorted(range(len(texts)), key=texts.__getitem__)]
        return links.iloc[np.lexsort([links["relation"], links["end"] == "tail", links["size"]])]

    def _rows(self, links: pd.DataFrame) -> list[dict[str, Any]]:
        facts = self._data.decode(links[["head", "relation", "tail"]].to_numpy())
        return records(self._data.names.beside(facts.assign(known=links["known"].to_numpy())))

    def _nearest(self, text: str) -> list[int]:
        names = [spellings.partition("\n")[0] for spellings in self._spellings]
        found = process.extract(
            text, names, scorer=fuzz.ratio, limit=_NEAREST, score_cutoff=_MIN_LIKENESS
        )
        return [entity for _, _, entity in found]

    @cached_property
    def _by_degree(self) -> list[int]:
        return np.argsort(-self.degrees, kind="stable").tolist()

    @cached_property
    def _spellings(self) -> list[str]:
        """Each entity's name and its label, folded, on two lines."""
        return [
            f"{_folded(entity_name(self._data, entity))}\n{_folded(label)}"
            for entity, label in enumerate(self._data.entities)
        ]

    @cached_property
    def _relation_names(self) -> list[str]:
        """Each relation's short name, or else its label if another relation has the same."""
        labels = self._data.relations
        names = [relation_name(self._data, relation) for relation in range(len(labels))]
        names = [_end_of_path(name) if is_path(name) else name for name in names]
        counts = Counter(names)
        return [x if counts[x] == 1 else label for x, label in zip(names, labels, strict=True)]


def _end_of_path(label: str) -> str:
    """Return `award_nominee/award` for `/award/award_nominee/nominations./award/nominee/award`."""
    parts = label.strip("/").split("/")
    return label if len(parts) < 3 else f"{parts[1]}/{parts[-1]}"


def _rank(words: list[str], spellings: str) -> int:
    """Return 0 if a spelling has just these words, 1 if one begins with them, and else 2."""
    lines = spellings.split("\n")
    if any(sorted(line.split()) == sorted(words) for line in lines):
        return 0
    return 1 if any(line.startswith(" ".join(words)) for line in lines) else 2


def _folded(text: str) -> str:
    """Return the text without letter case or accents, and with one space between its words."""
    if not text.isascii():
        letters = normalize("NFKD", text.casefold()).translate(_PLAIN)
        text = "".join(letter for letter in letters if not combining(letter))
    return _SEPARATORS.sub(" ", text.lower()).strip()
