"""Judging each stated fact by how much it resembles made-up errors, plausible or arbitrary.

There are two classifiers, each fitted on half of the pairs of entities. A fact is judged by the one
that has met neither it nor its mirror.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier

from kbfactor.core.budget import never
from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings
from kbfactor.curation.audit.signals import signals
from kbfactor.data.dataset import Dataset, Facts, find_triples
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL, Groups, pack
from kbfactor.data.schema import single_shares, twins, with_twins
from kbfactor.reranker.graph.index import PathIndex

# How often an end is replaced by another fact's end under the same relation; by any entity that
# takes that place; or by any entity at all. The rest get another relation, or are wholly random.
_SHARES = {"by fact": 0.3, "by place": 0.2, "any": 0.2, "relation": 0.1, "all": 0.2}

WRONG_SHARE = 0.02  # of the stated facts; no graph can tell its own
_MIN_EXAMPLES, _MAX_EXAMPLES = 20_000, 120_000  # of each class
_MADE_FOR_EACH_FACT = 25
_MIN_FACTS = 50
# Arbitrary errors stand out, so their share of the facts can be estimated. At this share they are
# taken to be half of all errors.
_EVEN_SHARE, _LEAST_SHARE, _RECALL = 0.002, 0.001, 0.8
_REPLACING = 0.25  # of errors, which take a true fact's place and are not added beside it
_MIRRORED, _MIN_UNMIRRORED = 0.5, 0.05  # shares of a relation's facts
_MIRRORED_ERRORS = 0.2  # the share of wrong facts that are taken to be stated both ways
_COMPARED = ("confidence", "walk of 2", "walk of 3", "peers", "mean peers")  # with the relation's


def corrupted(
    facts: Facts, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Triples, of which a few may be true.

    Each comes with the column of an end that it kept, or -1, and with whether it is *plausible*,
    which means that both ends take their places in other facts of its relation.
    """
    triples = facts.triples
    made = triples[random.integers(len(triples), size=count)]
    ways, ends = (
        random.choice([*_SHARES], count, p=[*_SHARES.values()]),
        random.choice([HEAD, TAIL], count),
    )
    by_relation = Groups(triples[:, RELATION], np.arange(len(triples)))
    for end in (HEAD, TAIL):
        rows = np.flatnonzero((ways == "by fact") & (ends == end))
        others = by_relation.values[random.integers(*by_relation.spans(made[rows, RELATION]))]
        made[rows, end] = triples[others, end]
        rows, takers = (
            np.flatnonzero((ways == "by place") & (ends == end)),
            Groups(triples[:, RELATION], triples[:, end]),
        )
        made[rows, end] = takers.values[random.integers(*takers.spans(made[rows, RELATION]))]
        rows = np.flatnonzero(((ways == "any") & (ends == end)) | (ways == "all"))
        made[rows, end] = random.integers(facts.entity_count, size=len(rows))
    rows = np.flatnonzero(ways == "relation")
    made[rows, RELATION] = random.integers(facts.relation_count, size=len(rows))
    kept_ends = np.where((ways == "relation") | (ways == "all"), -1, HEAD + TAIL - ends)
    return made, kept_ends, (ways == "by fact") | (ways == "by place")


class CrossFitted:
    def __init__(self, triples: np.ndarray, features: np.ndarray, is_made: np.ndarray) -> None:
        self._fitted, folds = [], _folds(triples)
        for rows in (folds != 0, folds != 1):
            if len(set(is_made[rows])) < 2:
                raise InputError("An audit needs facts about more pairs of entities.")
            classifier = HistGradientBoostingClassifier(
                max_iter=int(np.clip(np.sqrt((~is_made[rows]).sum()), 40, 80)),
                learning_rate=0.2,
                min_samples_leaf=50,
                l2_regularization=5,
                max_features=0.3,
                early_stopping=False,
                random_state=0,
            )
            classifier.fit(features[rows], is_made[rows])
            self._fitted.append((classifier, logit(is_made[rows].mean())))

    def log_ratios(self, triples: np.ndarray, features: np.ndarray) -> np.ndarray:
        """How much likelier each triple's features are for an error than for a stated fact."""
        found, folds = np.empty(len(triples)), _folds(triples)
        for fold, (classifier, prior) in enumerate(self._fitted):
            if (own := folds == fold).any():
                found[own] = classifier.decision_function(features[own]) - prior
        return found


def _folds(triples: np.ndarray) -> np.ndarray:
    pairs = pack(*np.sort(triples[:, [HEAD, TAIL]], axis=1).T).astype(np.uint64)
    return pairs * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(63)


class Auditor:
    """`doubts` and `signals` have a row for each of the `facts`, which are those of all splits."""

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.data = data.merged()
        self.facts = facts = self.data.training_facts()
        triples, count = facts.triples, facts.relation_count
        random = np.random.default_rng(settings.seed)
        wanted = np.clip(_MADE_FOR_EACH_FACT * len(triples), _MIN_EXAMPLES, _MAX_EXAMPLES)
        made, kept_ends, is_plausible = corrupted(facts, int(wanted), random)
        stated = np.vstack([with_twins(triples, triples), triples[:, ::-1]])
        is_false = (find_triples(made, stated) < 0) & (made[:, HEAD] != made[:, TAIL])
        made, kept_ends, is_plausible = made[is_false], kept_ends[is_false], is_plausible[is_false]
        if min(len(triples), (~is_plausible).sum()) < _MIN_FACTS:
            raise InputError(
                f"An audit learns what is usual from the graph itself, so it needs {_MIN_FACTS} "
                "facts or more, and room for false ones. Give it more of the data."
            )
        self.index = PathIndex.mined(facts, settings, never)
        self.single_shares = {side: single_shares(triples, side, count) for side in SIDE_COLUMNS}

        mirror_counts = np.bincount(twins(triples)[:, 0], minlength=len(triples))
        own_links = np.append(1 + mirror_counts, np.zeros(len(made), int))
        examples = np.vstack([triples, made])
        found = _signals(self.index, examples, own_links)
        self.signals = found[: len(triples)]
        self._usual = self.signals.groupby(triples[:, RELATION]).mean()
        for end, column in (("head", HEAD), ("tail", TAIL)):
            replacing = (kept_ends == column) & (random.random(len(made)) < _REPLACING)
            found.loc[
                len(triples) + np.flatnonzero(replacing), [f"{end} answers", f"{end} degree"]
            ] -= 1
        features, is_made = self._features(examples, found), own_links == 0
        stated_rows = random.permutation(len(triples))[:_MAX_EXAMPLES]
        # Where every plausible fact is stated, any error has to stand in for those.
        kinds = is_plausible | (is_plausible.sum() < _MIN_FACTS), ~is_plausible
        rows = [np.append(stated_rows, len(triples) + np.flatnonzero(own)) for own in kinds]
        self._plausible, self._arbitrary = (
            CrossFitted(examples[own], features[own], is_made[own]) for own in rows
        )
        ratios = self._arbitrary.log_ratios(examples[rows[1]], features[rows[1]])
        self._arbitrary_part = _part_of_errors(ratios, is_made[rows[1]])

        relations, has_mirror = triples[:, RELATION], mirror_counts > 0
        self.mirror_shares = np.bincount(relations, has_mirror) / np.bincount(relations)
        self.lacks_mirror = ~has_mirror & (self.mirror_shares[relations] >= _MIRRORED)
        logits = self._logits(triples, features[: len(triples)], self._rates())
        self.doubts = expit(logits + self._of_mirrors(has_mirror))

    def doubts_of_new(self, index: PathIndex, triples: np.ndarray) -> np.ndarray:
        """For facts that the graph of `index` does not state."""
        found = _signals(index, triples, np.zeros(len(triples), int))
        return expit(self._logits(triples, self._features(triples, found)))

    def _rates(self) -> np.ndarray:
        """How open each fact is to a plausible error, which is 1 on average.

        Every question is taken to be as likely to hold one, so a fact in a long list of answers is
        less suspect.
        """
        shortest = self.index.mean_answers.reshape(-1, 2).min(axis=1)
        rates = 1 / shortest[self.facts.triples[:, RELATION]]
        return rates / rates.mean()

    def _of_mirrors(self, has_mirror: np.ndarray) -> np.ndarray:
        """Where facts are usually stated both ways, an error seldom is.

        That moves the log-odds by a fixed amount, so a mirror can never outweigh strong evidence.
        """
        usual = self.mirror_shares[self.facts.triples[:, RELATION]]
        factors = np.where(has_mirror, _MIRRORED_ERRORS, 1 / np.maximum(1 - usual, _MIN_UNMIRRORED))
        return np.log(np.where(usual >= _MIRRORED, factors, 1))

    def _logits(
        self, triples: np.ndarray, features: np.ndarray, rates: np.ndarray | float = 1
    ) -> np.ndarray:
        part = self._arbitrary_part
        return logit(WRONG_SHARE) + np.logaddexp(
            self._plausible.log_ratios(triples, features) + np.log((1 - part) * rates),
            self._arbitrary.log_ratios(triples, features) + np.log(part),
        )

    def _features(self, triples: np.ndarray, found: pd.DataFrame) -> np.ndarray:
        """The signals, with what is usual for the fact's relation."""
        relations = triples[:, RELATION]
        compared = [f"{end} {name}" for end in ("head", "tail") for name in _COMPARED]
        usual = self._usual[compared].to_numpy()[relations]
        of_relations = [
            *self.index.mean_answers.reshape(-1, 2).T,
            *self.single_shares.values(),
            np.bincount(self.facts.triples[:, RELATION]),
        ]
        ratios = found[compared].to_numpy() / (usual + 1e-6)
        columns = [found.to_numpy(), ratios, usual[:, :1], np.column_stack(of_relations)[relations]]
        return np.hstack(columns, dtype=np.float32)


def _signals(index: PathIndex, triples: np.ndarray, own_links: np.ndarray) -> pd.DataFrame:
    """`own_links` counts the stated facts that are the triple itself or its mirrors."""
    found = signals(index, triples, np.minimum(own_links, 2))
    loops = triples[:, HEAD] == triples[:, TAIL]  # which are an edge in each direction
    found["head links"] -= own_links + loops * (own_links > 0)
    return found.drop(columns="tail links")


def _part_of_errors(log_ratios: np.ndarray, is_made: np.ndarray) -> float:
    """The part of a graph's errors that is arbitrary, from the facts that look like such errors."""
    threshold = np.quantile(log_ratios[is_made], 1 - _RECALL)
    share = max(np.mean(log_ratios[~is_made] > threshold) / _RECALL, _LEAST_SHARE)
    return float(share / (share + _EVEN_SHARE))
