"""Matching two sources. The weights, the matches and the aligned relations improve each other."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from kbfactor.curation.matching.comparisons import compare_values
from kbfactor.curation.matching.descriptions import Descriptions
from kbfactor.curation.matching.model import (
    CONSTANT,
    Candidates,
    Comparisons,
    Known,
    are_among,
    fit,
    weigh,
)
from kbfactor.curation.matching.neighbours import Translation
from kbfactor.curation.matching.search import nearest, products
from kbfactor.curation.matching.texts import both_have

# Where learning starts. Every other comparison starts at 0.
_START = {
    "has words": -3.0,
    "name": 2.0,
    "same name": 3.0,
    "opposed names": -1.0,
    "letters": 6.0,
    "words": 4.0,
    "codes": 2.0,
    "nearby": 6.0,
    "neighbours": 5.0,
    "facts": 6.0,
    "telling facts": 2.0,
    "roles": 1.0,
}
_NEAREST = 8
_MAX_ROUNDS = 12
_FITS = 2  # in a round
_STIFFNESS = 1.0
_LABEL_WEIGHT = 10.0  # of a pair whose truth is known, against one whose truth is estimated
_SETTLED = 0.002  # the share of the probabilities that may still change in the last round
_MAX_SHARE = 0.99  # of a source's entities that are taken to have a partner
_SURE = 15.0  # log-odds
_MESSAGES = 30  # passes of belief propagation


class Links:
    """The likely pairs between two sources, found by expectation-maximisation.

    An entity has at most one partner, so its runners-up show what a near miss looks like. That is
    what stands in for labels. With `many`, only the larger source is held to one partner.
    """

    def __init__(self, entities: Descriptions, known: Known, many: bool = False) -> None:
        self._entities = entities
        self._known = known
        self._many = many
        self._counts = np.bincount(entities.source_of[entities.is_listed], minlength=2)
        self._shares = np.array([0.3, 0.3])  # of each source's entities that have a partner
        self.facts: Translation | None = None
        texts = [entities.spellings.runs, entities.runs, entities.words, entities.nearby_words]
        self._candidates = Candidates(
            self._compare_texts, np.vstack([*known, self._nearest(texts)])
        )
        self.probabilities = are_among(self.pairs, known.accepted).astype(float)
        # In a small source, fewer pairs are alike by chance.
        start = _START | {
            CONSTANT: -1.5 - 0.65 * float(np.log(np.clip(self._counts.max(), 1, 1000)))
        }
        self.weights = start
        for _ in range(_MAX_ROUNDS):
            before = self.probabilities
            comparisons = self._spread()
            counts = np.where(are_among(self.pairs, np.vstack(known)), _LABEL_WEIGHT, 1.0)
            for _ in range(_FITS):
                self._assign(comparisons)
                self.weights = fit(comparisons, self.probabilities, start, _STIFFNESS, counts)
            self._assign(comparisons)
            before = np.pad(before, (0, len(self.pairs) - len(before)))
            if np.abs(self.probabilities - before).sum() <= _SETTLED * before.sum():
                break
        if many:
            either = np.maximum(self._one_partner(0), self._one_partner(1))
            self.probabilities = np.maximum(either, expit(self._log_odds))

    @property
    def pairs(self) -> np.ndarray:
        """The (n, 2) pairs that have `probabilities`, with the first source's entity first."""
        return self._candidates.pairs

    @property
    def scores(self) -> np.ndarray:
        """Each pair's probability if neither entity had another candidate."""
        return expit(self._log_odds - np.log(1 - self._shares).sum())

    def compare(self, pairs: np.ndarray) -> Comparisons:
        """Return all the comparisons of (n, 2) pairs."""
        return self._compare_texts(pairs) | (self.facts.compare(pairs) if self.facts else {})

    def _spread(self) -> Comparisons:
        """Carry the matches along the edges, add the pairs that they suggest, and compare all."""
        if not len(self._entities.triples):
            return self._candidates.comparisons
        self.facts = Translation(self._entities, self.pairs, self.probabilities)
        self._candidates.add(self._nearest([self.facts.facts, self.facts.neighbours]))
        return self._candidates.comparisons | self.facts.compare(self.pairs)

    def _assign(self, comparisons: Comparisons) -> None:
        """Set the probabilities from today's weights, as the pairs compete for the entities."""
        self._log_odds = np.clip(weigh(comparisons, self.weights), -_SURE, _SURE).astype(float)
        self._log_odds[are_among(self.pairs, self._known.accepted)] = 2 * _SURE
        self._log_odds[are_among(self.pairs, self._known.rejected)] = -4 * _SURE
        if self._many:
            self.probabilities = self._one_partner(int(self._counts.argmax()))
        else:
            # The weights give the odds against any entity, but only an unmatched one is a rival.
            odds = np.exp(self._log_odds) / (1 - self._shares).prod()
            self.probabilities = one_to_one(self.pairs, odds)
        matched = np.bincount(self.pairs.ravel(), np.repeat(self.probabilities, 2))
        totals = np.bincount(self._entities.source_of[: len(matched)], np.minimum(matched, 1), 2)
        self._shares = np.minimum(totals / (self._counts + 1), _MAX_SHARE)

    def _one_partner(self, source: int) -> np.ndarray:
        """Return the probabilities if only this source's entities have at most one partner."""
        ids = self.pairs[:, source]
        odds = np.exp(self._log_odds) / (1 - self._shares[source])
        return odds / (1 + np.bincount(ids, odds)[ids])

    def _nearest(self, matrices: list[sparse.csr_array]) -> np.ndarray:
        entities = self._entities
        groups = np.where(entities.is_listed, entities.source_of, -1)
        asked = [np.flatnonzero(groups == source) for source in (0, 1)]
        return np.vstack(
            [nearest(rows, ids, groups, _NEAREST) for rows in matrices for ids in asked]
        )

    def _compare_texts(self, pairs: np.ndarray) -> Comparisons:
        entities = self._entities
        names = entities.spellings.compare(pairs)
        # Where one entity has only a name, the other's values take nothing from their likeness.
        has_only_name = ~entities.is_described[pairs].all(axis=1)
        return {
            **names,
            **compare_values(entities, pairs),
            "letters": np.maximum(products(entities.runs, pairs), has_only_name * names["name"]),
            "words": products(entities.words, pairs),
            "has words": both_have(entities.words, pairs),
            "has codes": both_have(entities.codes, pairs),
            "nearby": products(entities.nearby_words, pairs),
        }


def one_to_one(pairs: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """Return the probabilities of (n, 2) pairs with these odds, if no entity has two partners.

    This is belief propagation for matchings (Williams and Lau 2014). An entity's probabilities
    never add up to more than 1.
    """
    found = odds / (1 + odds)
    is_live = odds > 1e-4  # the others change no rival's chances
    first, second = np.ascontiguousarray(pairs[is_live].T)
    odds = odds[is_live]
    claims = odds
    for _ in range(_MESSAGES):
        offers = odds / (1 + np.maximum(np.bincount(first, claims)[first] - claims, 0))
        claims = odds / (1 + np.maximum(np.bincount(second, offers)[second] - offers, 0))
    found[is_live] = np.minimum(
        claims / (1 + np.bincount(first, claims)[first]),
        offers / (1 + np.bincount(second, offers)[second]),
    )
    taken = np.bincount(
        pairs[is_live].ravel(), np.repeat(found[is_live], 2), pairs.max(initial=0) + 1
    )
    found[~is_live] *= np.maximum(1 - taken[pairs[~is_live]], 0).prod(axis=1)
    return found
