"""Scoring pairs of entities by a logistic model of how alike they are."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from kbfactor.curation.duplicates import blocking
from kbfactor.curation.duplicates.profiles import Profiles, Spellings, directions, products
from kbfactor.data.dataset import find_triples
from kbfactor.data.index import HEAD, SIDE_COLUMNS, TAIL, Groups, pack
from kbfactor.data.schema import takes_one
from kbfactor.data.verdicts import PAIR
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.reasons.wording import entity_names, fact_clause

# `python experiments/duplicates.py --fit` finds these, on graphs in which entities were split.
WEIGHTS = {
    "constant": -9.4,
    "name": 2.7,
    "close name": 0.8,
    "no name": 1.4,
    "log of the namesakes": -1.5,
    "same name": 7.8,
    "same name, among namesakes": -1.6,
    "words in another order": 5.9,
    "words dropped": 2.0,
    "word shortened": 8.5,
    "few edits": 2.6,
    "few edits, to a word of its own": 4.7,
    "few edits, to an odd spelling": 3.2,
    "near": -1.0,
    "far": 3.4,
    "shared facts": -3.2,
    "shared facts that are rare": 8.3,
    "roles": 1.2,
    "log of the likely roles": 0.7,
    "linked": -1.9,
    "conflicts": -1.4,
    "log of the fewer facts": 0.8,
}
# Those graphs have no attributes, so these two are set by hand: the weight, and the neutral value.
_OF_ATTRIBUTES, _USUAL_ATTRIBUTES = 5.0, 0.4
_LIKELY, _SIMILAR = 0.5, 0.6  # a score; the likeness of two names


class DuplicateFinder:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self.profiles = predictor, Profiles(predictor.run.data)

    def best(self, top: int, explain: bool) -> pd.DataFrame:
        """The likeliest pairs that have no verdict yet."""
        data, pairs = self.profiles.data, self.candidates()
        reviewed = np.vstack([self._reviewed(True), self._reviewed(False)])
        pairs = pairs[~np.isin(pack(*pairs.T), pack(*reviewed.T))]
        features = self.features(pairs)
        scores = expit(_logits(features))
        best = np.argsort(-scores, kind="stable")[:top]
        rows = {}
        for column, ids in zip(PAIR, pairs[best].T, strict=True):
            rows[column] = data.entities[ids]
            if data.names.entities:
                rows[f"{column}_name"] = [*map(data.names.entities.get, rows[column])]
        table = pd.DataFrame(rows).assign(score=scores[best])
        if explain:
            table["reason"] = ["\n".join(self._reasons(pairs[n], features.iloc[n])) for n in best]
        return table

    def reflected(self, leads: np.ndarray) -> dict[int, list[str]]:
        """By position, the leads that only link a likely pair, or copy a fact within one.

        Each has the pair's names. Only pairs with similar names or with a verdict are tried.
        """
        pairs, likeness = self._namesakes
        accepted = self._reviewed(True)
        pairs = np.vstack([accepted, pairs[likeness >= _SIMILAR]])
        doubles, found = Groups(pairs.T.ravel(), pairs[:, ::-1].T.ravel()), []
        for end, other_end in ((HEAD, TAIL), (TAIL, HEAD)):
            rows, others = doubles.entries(leads[:, end])
            copies = leads[rows]
            copies[:, end] = others
            is_copy = (find_triples(copies, self.profiles.triples) >= 0) | (
                others == copies[:, other_end]
            )
            found.append(np.column_stack([rows, leads[rows, end], others])[is_copy])
        rows, pairs = np.vstack(found)[:, 0], np.sort(np.vstack(found)[:, 1:], axis=1)
        if not len(rows):
            return {}
        keys = pack(*pairs.T)
        is_likely = (expit(_logits(self.features(pairs))) >= _LIKELY) | np.isin(
            keys, pack(*accepted.T)
        )
        is_likely &= ~np.isin(keys, pack(*self._reviewed(False).T))
        data = self.profiles.data
        return {
            int(row): entity_names(data, pair)
            for row, pair in zip(rows[is_likely], pairs[is_likely], strict=True)
        }

    def candidates(self) -> np.ndarray:
        own, (by_name, likeness) = self.profiles, self._namesakes
        vectors = [*own.surroundings.values(), *self._trained]
        orders = chain(
            *(blocking.by_items(rows, 2) for rows in (own.facts, own.attributes)),
            *(blocking.by_direction(each, 2) for each in vectors),
        )
        pairs = np.vstack([by_name[likeness >= _SIMILAR / 3], blocking.pairs_of(orders, 2)])
        return pairs[np.unique(pack(*pairs.T), return_index=True)[1]]

    def features(self, pairs: np.ndarray) -> pd.DataFrame:
        """A column for each of the `WEIGHTS`, and `attributes`, which is NaN if either has none."""
        own, (first, second) = self.profiles, pairs.T
        name, is_named = self._likeness(pairs), np.diff(own.names.indptr) > 0
        alike = {key: products(vectors, pairs) for key, vectors in own.surroundings.items()}
        for trained in self._trained:
            both = np.maximum(alike["far"], products(trained, pairs))
            alike["far"] = np.where(
                second < self._predictor.trained.entity_count, both, alike["far"]
            )
        shared, fewer = products(own.facts, pairs), np.log(own.degrees[pairs].min(axis=1))
        rarity, (by_name, likeness) = products(own.rarities, pairs), self._namesakes
        crowds = np.bincount(by_name.ravel(), np.repeat(likeness**4, 2), own.count)
        roles = np.diff(own.roles.indptr)
        has_attributes = np.diff(own.attributes.indptr)[pairs].min(axis=1) > 0
        return pd.DataFrame(
            {
                "constant": 1,
                "name": name,
                "close name": name**4,
                "no name": ~is_named[pairs].all(axis=1),
                "log of the namesakes": np.log1p(
                    np.maximum(crowds[pairs].mean(axis=1) - name**4, 0)
                ),
                **self._spellings.features(pairs),
                **alike,
                "shared facts": shared,
                # Siblings share their common facts, but seldom those that few others have.
                "shared facts that are rare": shared**2 * np.minimum(np.log1p(rarity), 1),
                "roles": products(own.roles, pairs) / np.sqrt(roles[first] * roles[second]),
                "log of the likely roles": np.log(products(own.likely_roles, pairs) + 0.02),
                "linked": own.links[first, second] > 0 if len(pairs) else [],
                "conflicts": np.minimum(self._conflicts(pairs), 2),
                "log of the fewer facts": np.minimum(fewer, np.log(3)),
                "attributes": np.where(has_attributes, products(own.attributes, pairs), np.nan),
            },
            dtype=np.float32,
        )

    def _likeness(self, pairs: np.ndarray) -> np.ndarray:
        numbers = self.profiles.numbers[pairs]
        return products(self.profiles.names, pairs) * np.where(
            numbers[:, 0] == numbers[:, 1], 1, 0.6
        )

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.profiles)

    @cached_property
    def _namesakes(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs whose names may be similar, and how similar they are."""
        own = self.profiles
        pairs = np.vstack(
            [
                blocking.pairs_of(blocking.by_spelling(own.words), 8),
                blocking.pairs_of(blocking.by_items(own.names, 4)),
            ]
        )
        pairs = pairs[np.unique(pack(*pairs.T), return_index=True)[1]]
        return pairs, self._likeness(pairs)

    @cached_property
    def _trained(self) -> list[np.ndarray]:
        """The directions of the run's embeddings, if it has any."""
        tables = self._predictor.run.embeddings.vectors("entities")
        everyone = np.arange(self.profiles.count)
        return [directions(np.hstack([own.lookup(everyone) for own in tables]))] if tables else []

    def _conflicts(self, pairs: np.ndarray) -> np.ndarray:
        """The relations that take one answer, and to which the two give different ones."""
        own, count = self.profiles, len(self.profiles.data.relations)
        found = np.zeros(len(pairs))
        for side, (given, asked) in SIDE_COLUMNS.items():
            facts = own.triples[takes_one(own.triples, side, count)[own.triples[:, 1]]]
            for sign, keys in ((1, facts[:, 1]), (-1, pack(facts[:, 1], facts[:, asked]))):
                columns, items = pd.factorize(keys)
                rows = sparse.csr_array(
                    (np.ones(len(facts)), (facts[:, given], columns)), (own.count, len(items) + 1)
                )
                found += sign * products(rows.sign(), pairs)
        return np.maximum(found, 0)

    def _reviewed(self, is_true: bool) -> np.ndarray:
        data, rows = self.profiles.data, self._predictor.run.verdicts.pairs(is_true)
        pairs = np.sort(np.column_stack([data.entity_ids(rows[column]) for column in PAIR]), axis=1)
        return pairs[pairs[:, 0] >= 0]

    def _reasons(self, pair: np.ndarray, found: pd.Series) -> Iterator[str]:
        if found["name"] >= _SIMILAR / 2:
            yield (
                "Their names are the same."
                if found["name"] > 0.999
                else f"Their names are {found['name']:.0%} alike."
            )
        if len(shared := _shared_facts(self.profiles.triples, pair)):
            example = fact_clause(self.profiles.data, shared[0].tolist())
            count = f"{len(shared):,} facts, such as" if len(shared) > 1 else "the fact"
            yield f"They share {count} that {example}."
        closest = max(found["near"], found["far"])
        yield f"The graph around them is {max(0, closest):.0%} alike."
        if not np.isnan(found["attributes"]):
            yield f"Their other attributes are {found['attributes']:.0%} alike."
        if found["linked"]:
            yield "But a fact links one to the other."
        if found["conflicts"]:
            yield "But they give different answers to a relation that takes only one."


def _logits(features: pd.DataFrame) -> np.ndarray:
    of_attributes = _OF_ATTRIBUTES * (features["attributes"] - _USUAL_ATTRIBUTES).fillna(0)
    return (features[[*WEIGHTS]] @ [*WEIGHTS.values()] + of_attributes).to_numpy()


def _shared_facts(triples: np.ndarray, pair: np.ndarray) -> np.ndarray:
    """The first entity's facts that the second has too."""
    ends = triples[:, [HEAD, TAIL]]
    own, other = (triples[(ends == entity).any(axis=1)] for entity in pair)
    other[:, [HEAD, TAIL]] = np.where(
        other[:, [HEAD, TAIL]] == pair[1], pair[0], other[:, [HEAD, TAIL]]
    )
    return own[find_triples(own, other) >= 0]
