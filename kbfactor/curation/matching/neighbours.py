"""Comparing two entities' facts: within one source, and across two whose vocabularies differ."""

import numpy as np
import pandas as pd
from scipy import sparse

from kbfactor.curation.matching.descriptions import Descriptions
from kbfactor.curation.matching.model import Comparisons, pair_keys
from kbfactor.curation.matching.search import products
from kbfactor.curation.matching.texts import (
    both_have,
    by_rarity,
    holders,
    rare_items,
    scaled,
    unit_rows,
)
from kbfactor.data.dataset import Dataset
from kbfactor.data.index import Groups, pack

_LEAST_CHANCE = 0.1  # of a match that is carried along an edge
_LEAST_SHARE = 0.05  # of a role's facts that another role must have, to be aligned with it


class SharedFacts:
    """The facts of one source, as *items*: each is a role with the neighbour in it.

    Neighbours with one name count as one, since they may be doubled. So do a fact and its mirror.
    """

    def __init__(self, entities: Descriptions) -> None:
        self._entities = entities
        (source,) = entities.sources
        keys = entities.spellings.keys
        by_name = np.where(keys > 0, keys + entities.count, np.arange(entities.count))
        roles = _mirrored_roles(source)
        self._items, distinct = pd.factorize(
            pack(roles[entities.roles], by_name[entities.neighbours])
        )
        self._held = entities.matrix(entities.ends, self._items, width=len(distinct)).sign()
        self.facts = by_rarity(self._held)
        role_of_item = distinct >> 32
        held = self._held.tocoo()
        counts = entities.matrix(held.row, role_of_item[held.col], width=len(roles))
        singles = np.bincount(counts.indices, counts.data == 1, len(roles))
        takes_one = (singles / (holders(counts) + 1)) ** 4
        self._questions = scaled(counts, takes_one)
        self._answers = scaled(self._held, takes_one[role_of_item])
        self._kinds = pd.factorize(pd.Series(entities.labels).map(source.names.kinds))[0]
        self._head_counts = np.bincount(entities.ends, entities.roles % 2 == 0, entities.count)

    def compare(self, pairs: np.ndarray) -> Comparisons:
        """Compare the facts of (n, 2) pairs."""
        entities = self._entities
        first, second = pairs.T
        fewer = np.minimum(entities.degrees[first], entities.degrees[second]).astype(np.float32)
        has_facts = fewer > 0
        fewer = np.maximum(fewer, 1)
        likeness = products(self.facts, pairs)
        rare = products(scaled(self._held, 1 / np.maximum(holders(self._held) - 1, 1)), pairs)
        conflicts = products(self._questions, pairs) - products(self._answers, pairs)
        is_linked = pd.Index(pair_keys(pairs)).isin(pack(entities.ends, entities.neighbours))
        counts = np.column_stack([self._head_counts, entities.degrees - self._head_counts])
        directions = products(unit_rows(sparse.csr_array(counts)), pairs)
        # A word may be rare among the entities that have facts of their own, and common in tails.
        is_head = self._head_counts > 0
        words = entities.spellings.words
        by_side = sparse.hstack([words * is_head[:, None], words * ~is_head[:, None]], "csr")
        by_side.eliminate_zeros()
        kinds = self._kinds[first], self._kinds[second]
        # Among many facts, one link or one conflict is more often an error.
        return {
            "has facts": has_facts,
            "facts": likeness,
            "rare facts": np.sqrt(np.minimum(rare, 1)),
            "uncommon facts": np.sqrt(np.minimum(products(rare_items(self._held), pairs), 1)),
            "same facts": likeness * np.sqrt(np.minimum(rare, 3)) * (1 - 1 / fewer),
            "many facts": likeness**2 * np.log(np.minimum(fewer, 20)) * np.minimum(rare, 1),
            "other directions": has_facts - directions,
            "heads": is_head[first] & is_head[second],
            "rare words here": np.sqrt(np.minimum(products(rare_items(by_side), pairs), 1)),
            "other kinds": (np.minimum(*kinds) >= 0) & np.not_equal(*kinds),
            "linked": is_linked / fewer**0.25,
            "conflicts": np.clip(conflicts / np.sqrt(fewer), 0, 2),
        }

    def shared(self, first: int, second: int) -> np.ndarray:
        """Return the (n, 3) facts of the first entity that the second has too, the rarest first."""
        entities = self._entities
        edges = entities.edges_of(first)
        items = pd.Index(self._items[edges])
        is_shared = items.isin(self._items[entities.edges_of(second)]) & ~items.duplicated()
        return entities.facts_of(edges[is_shared])


class Translation:
    """Both sources' facts in the terms of the second, by the pairs that are matched so far."""

    def __init__(self, entities: Descriptions, pairs: np.ndarray, chances: np.ndarray) -> None:
        self._entities = entities
        is_likely = chances > _LEAST_CHANCE
        first, second = pairs[is_likely].T
        self._partners = entities.matrix(first, second, chances[is_likely])
        into_second = sparse.csr_array(self._partners + _diagonal(entities.source_of == 1))
        aligned = _aligned_roles(entities, self._partners)
        self._roles = unit_rows(by_rarity(entities.answer_counts) @ aligned)

        links = entities.matrix(entities.ends, entities.neighbours)
        rarities = np.log(1 + entities.count / (holders(links) + 1))
        self.neighbours = unit_rows(scaled(links, rarities)) @ into_second

        # A fact tells more, the fewer entities have it.
        fact_of = pd.factorize(pack(entities.roles, entities.neighbours))[0]
        telling = np.bincount(fact_of)[fact_of] ** -0.25
        by_role = aligned[entities.roles].tocoo()
        by_both = into_second[entities.neighbours[by_role.row]].tocoo()
        edges = by_role.row[by_both.row]
        items, distinct = pd.factorize(pack(by_role.col[by_both.row], by_both.col))
        weights = by_role.data[by_both.row] * by_both.data * telling[edges]
        self._telling = entities.matrix(entities.ends[edges], items, weights, len(distinct))
        lengths = np.sqrt(np.bincount(entities.ends, telling**2, entities.count))
        self.facts = _diagonal(1 / np.maximum(lengths, 1e-9)) @ self._telling

        is_matched = np.bincount(pairs.ravel(), np.repeat(chances, 2), entities.count)
        settled = telling**2 * is_matched[entities.neighbours]
        self._settled = np.bincount(entities.ends, settled, entities.count)

    def compare(self, pairs: np.ndarray) -> Comparisons:
        """Compare the facts of (n, 2) pairs."""
        first, second = pairs.T
        degrees = np.log1p(self._entities.degrees)
        return {
            "has facts": both_have(self._entities.answer_counts, pairs),
            "neighbours": np.sqrt(products(self.neighbours, pairs)),
            "facts": np.sqrt(products(self.facts, pairs)),
            "telling facts": np.log1p(products(self._telling, pairs)),
            # How much they could have shared, since a neighbour with no match can show nothing.
            "settled facts": np.log1p(np.minimum(self._settled[first], self._settled[second])),
            "roles": products(self._roles, pairs),
            "other degrees": np.abs(degrees[first] - degrees[second]),
        }

    def shared(self, first: int, second: int) -> np.ndarray:
        """Return the first entity's (n, 3) facts whose other end matches one of the second's."""
        entities = self._entities
        edges = entities.edges_of(first)
        partners = self._partners[entities.neighbours[edges]].tocoo()
        is_shared = np.isin(partners.col, entities.neighbours[entities.edges_of(second)])
        return entities.facts_of(edges[np.unique(partners.row[is_shared & (partners.data > 0.5)])])


def _mirrored_roles(source: Dataset) -> np.ndarray:
    """Return a number for each role, which is the same for roles that mirror each other."""
    roles = np.arange(2 * len(source.relations))
    for relation, mirror in source.schema.mirror_pairs:
        roles[2 * relation] = min(roles[2 * relation], 2 * mirror + 1)
        roles[2 * relation + 1] = min(roles[2 * relation + 1], 2 * mirror)
    return roles


def _aligned_roles(entities: Descriptions, partners: sparse.csr_array) -> sparse.csr_array:
    """Return how far each role stands for each role of the second source, as (roles, roles).

    Two roles are aligned if they link the same matched entities, as in PARIS (Suchanek et al.
    2011). One label in both sources counts as one such fact.
    """
    ends = entities.ends
    neighbours = entities.neighbours
    by_end = partners[ends].tocoo()
    by_both = partners[neighbours[by_end.row]].tocoo()
    translated = pack(by_end.col[by_both.row], by_both.col)
    rows, others = Groups(pack(ends, neighbours), entities.roles).entries(translated)
    roles = entities.roles[by_end.row[by_both.row]][rows]
    weights = (by_end.data[by_both.row] * by_both.data)[rows]
    count = 2 * len(entities.relations)
    together = sparse.csr_array((weights, (roles, others)), (count, count))

    first, second = (source.relations for source in entities.sources)
    namesakes = second.get_indexer(first)
    roles = np.flatnonzero(np.repeat(namesakes >= 0, 2))
    others = 2 * (len(first) + namesakes[roles // 2]) + roles % 2
    together += sparse.csr_array((np.ones(len(roles)), (roles, others)), (count, count))
    shares = _diagonal(1 / (together.sum(axis=1) + 0.5)) @ together
    shares.data[shares.data < _LEAST_SHARE] = 0
    return sparse.csr_array(shares.sqrt() + _diagonal(np.arange(count) >= 2 * len(first)))


def _diagonal(values: np.ndarray) -> sparse.csr_array:
    return sparse.diags_array(values.astype(np.float32)).tocsr()
