"""Judging each stated fact by how much it resembles made-up errors, plausible or arbitrary.

There are two classifiers, each fitted on half of the pairs of entities. A fact is judged by the one
that has met neither it nor its mirror.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import ThreadpoolController

from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings
from kbfactor.curation.audit.canonical import by_shape, hashed
from kbfactor.curation.audit.node_signals import NodeSignals
from kbfactor.curation.audit.signals import signals
from kbfactor.curation.audit.violations import Violations
from kbfactor.data.dataset import Dataset, Facts, find_triples
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL, Groups, pack
from kbfactor.data.schema import inverse_facts, single_shares
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.nodes.index import untrained_index
from kbfactor.reranker.nodes.relevance import bears_on_facts

# How often an end is replaced by another fact's end under the same relation; by any entity that
# has that role; or by any entity at all. The rest get another relation, or are wholly random.
_SHARES = {"by fact": 0.3, "by role": 0.2, "any": 0.2, "relation": 0.1, "all": 0.2}

WRONG_SHARE = 0.02  # of the stated facts; no graph can tell its own
# The limits on the examples of each class.
_MIN_EXAMPLES = 20_000
_MAX_EXAMPLES = 120_000
_MADE_FOR_EACH_FACT = 25
_MIN_FACTS = 50
_MAX_DRAWS = 4  # of the folds
# Arbitrary errors stand out, so their share of the facts can be estimated. At this share they are
# taken to be half of all errors.
_EVEN_SHARE = 0.002
_LEAST_SHARE = 0.001
_RECALL = 0.8
_REPLACING = 0.25  # of errors, which take a true fact's place and are not added beside it
_MIRRORED = 0.5  # the share of a relation's facts with a mirror, from which one is expected
_MIN_UNMIRRORED = 0.05  # the share of its true facts that are taken to lack one, at least
_MIRRORED_ERRORS = 0.2  # the share of wrong facts that are taken to be stated both ways
_COMPARED = ("confidence", "walk of 2", "walk of 3", "peers", "mean peers")  # with the relation's
# Within its block scikit-learn has one thread. On a busy machine, more would spin as they wait.
_one_thread = partial(ThreadpoolController().limit, limits=1, user_api="openmp")


class TooSmallError(InputError):
    """The graph has too few facts to show what is usual in it."""


def corrupted(
    facts: Facts, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `count` made-up triples, of which a few may be true, and two arrays about them.

    Each comes with the fact whose place it takes, or else with itself, and with whether it is
    *plausible*, which means that both ends have their roles in other facts of its relation.
    """
    triples = facts.triples
    originals = triples[random.integers(len(triples), size=count)]
    made = originals.copy()
    ways = random.choice([*_SHARES], count, p=[*_SHARES.values()])
    ends = random.choice([HEAD, TAIL], count)
    by_relation = Groups(triples[:, RELATION], np.arange(len(triples)))
    for end in (HEAD, TAIL):
        rows = np.flatnonzero((ways == "by fact") & (ends == end))
        others = by_relation.values[random.integers(*by_relation.spans(made[rows, RELATION]))]
        made[rows, end] = triples[others, end]
        rows = np.flatnonzero((ways == "by role") & (ends == end))
        takers = Groups(triples[:, RELATION], triples[:, end])
        made[rows, end] = takers.values[random.integers(*takers.spans(made[rows, RELATION]))]
        rows = np.flatnonzero(((ways == "any") & (ends == end)) | (ways == "all"))
        made[rows, end] = random.integers(facts.entity_count, size=len(rows))
    rows = np.flatnonzero(ways == "relation")
    made[rows, RELATION] = random.integers(facts.relation_count, size=len(rows))
    is_added = (ways == "relation") | (ways == "all") | (random.random(count) >= _REPLACING)
    originals[is_added] = made[is_added]
    return made, originals, (ways == "by fact") | (ways == "by role")


class CrossFitted:
    """Classifiers of made-up facts, each of which judges the fold that it was not fitted on.

    In a small graph, the few facts of a rare but sound pattern may all fall into one fold. So the
    folds are drawn several times there, and each draw takes a part of the made-up facts.
    """

    def __init__(self, triples: np.ndarray, features: np.ndarray, is_made: np.ndarray) -> None:
        self._draws = int(np.clip(is_made.sum() // (~is_made).sum() // 2, 1, _MAX_DRAWS))
        self._fitted = {}
        for draw, fold in np.ndindex(self._draws, 2):
            rows = _folds(triples, draw) != fold
            rows &= ~is_made | (np.arange(len(rows)) % self._draws == draw)
            if len(set(is_made[rows])) < 2:
                raise TooSmallError("An audit needs facts about more pairs of entities.")
            classifier = HistGradientBoostingClassifier(
                max_iter=int(np.clip(np.sqrt((~is_made[rows]).sum() / 2), 25, 50)),
                learning_rate=0.3,
                max_bins=63,
                min_samples_leaf=50,
                l2_regularization=5,
                max_features=0.3,
                early_stopping=False,
                random_state=draw,
            )
            with _one_thread():
                classifier.fit(features[rows], is_made[rows])
            self._fitted[draw, fold] = (classifier, logit(is_made[rows].mean()))

    def log_ratios(self, triples: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the log of how much likelier each triple's features are for an error.

        The triples have the shape (n, 3), and the features (n, features).
        """
        found = np.zeros(len(triples))
        for (draw, fold), (classifier, prior) in self._fitted.items():
            if (in_fold := _folds(triples, draw) == fold).any():
                with _one_thread():
                    found[in_fold] += classifier.decision_function(features[in_fold]) - prior
        return found / self._draws


def _folds(triples: np.ndarray, draw: int) -> np.ndarray:
    """Return 0 or 1 for each of (n, 3) triples, by a hash of its unordered pair of entities."""
    pairs = pack(*np.sort(triples[:, [HEAD, TAIL]], axis=1).T).astype(np.uint64)
    return hashed(pairs) >> np.uint64(draw) & np.uint64(1)


class Auditor:
    """Judges the `facts` of all splits. `doubts` and `signals` have a row for each."""

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.data, colours = by_shape(data.merged())
        self.facts = facts = self.data.training_facts()
        triples = facts.triples
        count = facts.relation_count
        random = np.random.default_rng(settings.seed)
        wanted = np.clip(_MADE_FOR_EACH_FACT * len(triples), _MIN_EXAMPLES, _MAX_EXAMPLES)
        made, originals, is_plausible = corrupted(facts, int(wanted), random)
        stated = np.vstack([self.data.schema.with_mirrors(triples), triples[:, ::-1]])
        is_false = (find_triples(made, stated) < 0) & (made[:, HEAD] != made[:, TAIL])
        made = made[is_false]
        originals = originals[is_false]
        is_plausible = is_plausible[is_false]
        if min(len(triples), (~is_plausible).sum()) < _MIN_FACTS:
            raise TooSmallError(
                f"An audit learns what is usual from the graph itself, so it needs {_MIN_FACTS} "
                "facts or more, and room for false ones. Give it more of the data."
            )
        self.index = PathIndex.cached(facts, settings)
        self.node_signals = _node_signals(self.data, self.index) if settings.node_data else None
        self.single_shares = {side: single_shares(triples, side, count) for side in SIDE_COLUMNS}

        mirror_counts = np.bincount(inverse_facts(triples)[:, 0], minlength=len(triples))
        stated_links = np.append(1 + mirror_counts, np.zeros(len(made), int))
        examples = np.vstack([triples, made])
        found = _signals(self.index, examples, stated_links, np.vstack([triples, originals]))
        self.signals = found[: len(triples)]
        self._usual = self.signals.groupby(triples[:, RELATION]).mean()
        features = self._features(examples, found)
        is_made = stated_links == 0
        stated_rows = random.permutation(len(triples))[:_MAX_EXAMPLES]
        # Where every plausible fact is stated, any error has to stand in for those.
        counts_as_plausible = is_plausible | (is_plausible.sum() < _MIN_FACTS)
        plausible = np.append(stated_rows, len(triples) + np.flatnonzero(counts_as_plausible))
        arbitrary = np.append(stated_rows, len(triples) + np.flatnonzero(~is_plausible))
        self._plausible = CrossFitted(examples[plausible], features[plausible], is_made[plausible])
        self._arbitrary = CrossFitted(examples[arbitrary], features[arbitrary], is_made[arbitrary])
        if self.node_signals:
            of_nodes = features[plausible, -self._node_columns :]
            self._by_nodes = CrossFitted(examples[plausible], of_nodes, is_made[plausible])
        ratios = self._arbitrary.log_ratios(examples[arbitrary], features[arbitrary])
        self._arbitrary_part = _part_of_errors(ratios, is_made[arbitrary])

        relations = triples[:, RELATION]
        has_mirror = mirror_counts > 0
        self.mirror_shares = np.bincount(relations, has_mirror) / np.bincount(relations)
        self.lacks_mirror = ~has_mirror & (self.mirror_shares[relations] >= _MIRRORED)
        logits = self._logits(triples, features[: len(triples)], self._rates())
        doubts = pd.Series(expit(logits + self._of_mirrors(has_mirror)))
        # Facts that the graph cannot tell apart differ only by the luck of their folds.
        alike = [colours[triples[:, HEAD]], relations, colours[triples[:, TAIL]]]
        if self.node_signals:
            alike = [np.arange(len(triples))]
        self.violations = Violations(
            self.data.schema, doubts.groupby(alike).transform("mean").to_numpy()
        )
        self.doubts = self.violations.doubts

    def doubts_of_new(self, index: PathIndex, triples: np.ndarray) -> np.ndarray:
        """Return the doubt of each of (n, 3) triples that the graph of `index` does not state."""
        found = _signals(index, triples, np.zeros(len(triples), int), triples)
        return expit(self._logits(triples, self._features(triples, found)))

    def _rates(self) -> np.ndarray:
        """Return how open each fact is to a plausible error, which is 1 on average.

        Every question is taken to be as likely to hold one, so a fact in a long list of answers is
        less suspect.
        """
        shortest = self.index.mean_answers.reshape(-1, 2).min(axis=1)
        rates = 1 / shortest[self.facts.triples[:, RELATION]]
        return rates / rates.mean()

    def _of_mirrors(self, has_mirror: np.ndarray) -> np.ndarray:
        """Return what having or lacking a mirror adds to each fact's log-odds of being wrong.

        Where facts are usually stated both ways, an error seldom is. The amount is fixed, so a
        mirror can never outweigh strong evidence.
        """
        usual = self.mirror_shares[self.facts.triples[:, RELATION]]
        factors = np.where(has_mirror, _MIRRORED_ERRORS, 1 / np.maximum(1 - usual, _MIN_UNMIRRORED))
        return np.log(np.where(usual >= _MIRRORED, factors, 1))

    def _logits(
        self, triples: np.ndarray, features: np.ndarray, rates: np.ndarray | float = 1
    ) -> np.ndarray:
        """Return the log-odds that each of (n, 3) triples is wrong, given its features."""
        part = self._arbitrary_part
        log_ratios = np.logaddexp(
            self._plausible.log_ratios(triples, features) + np.log((1 - part) * rates),
            self._arbitrary.log_ratios(triples, features) + np.log(part),
        )
        if self.node_signals:
            # An error in a true fact's place may leave no trace in the graph, so the node data
            # also judges alone.
            alone = self._by_nodes.log_ratios(triples, features[:, -self._node_columns :])
            log_ratios = np.logaddexp(
                log_ratios + np.log(1 - _REPLACING), alone + np.log(_REPLACING * rates)
            )
        return logit(WRONG_SHARE) + log_ratios

    def _features(self, triples: np.ndarray, found: pd.DataFrame) -> np.ndarray:
        """Return a row for each triple: its signals, and what is usual for its relation."""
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
        if self.node_signals:
            # A column of gaps alone cannot be cut into bins, so a gap is a value of its own.
            columns.append(np.nan_to_num(self.node_signals.of(triples), nan=-1))
            self._node_columns = len(of_relations) + columns[-1].shape[1]
        return np.hstack(columns, dtype=np.float32)


def _node_signals(data: Dataset, index: PathIndex) -> NodeSignals | None:
    """Return the signals of the node data, if there is any that bears on the facts."""
    nodes = None if data.attributes is None else untrained_index(data)
    return NodeSignals(data, index, nodes) if nodes and bears_on_facts(nodes, index) else None


def _signals(
    index: PathIndex, triples: np.ndarray, stated_links: np.ndarray, originals: np.ndarray
) -> pd.DataFrame:
    """Return the signals of (n, 3) triples.

    `stated_links` counts the stated facts that are the triple itself or its mirrors.
    """
    found = signals(index, triples, np.minimum(stated_links, 2), originals)
    loops = triples[:, HEAD] == triples[:, TAIL]  # which are an edge in each direction
    found["head links"] -= stated_links + loops * (stated_links > 0)
    return found.drop(columns="tail links")


def _part_of_errors(log_ratios: np.ndarray, is_made: np.ndarray) -> float:
    """Estimate the part of a graph's errors that is arbitrary, from facts that look like those."""
    threshold = np.quantile(log_ratios[is_made], 1 - _RECALL)
    share = max(np.mean(log_ratios[~is_made] > threshold) / _RECALL, _LEAST_SHARE)
    return float(share / (share + _EVEN_SHARE))
