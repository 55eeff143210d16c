"""The column `probability`: the chance that a fact is true, whichever command shows the fact."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kbfactor import __version__
from kbfactor.core.user_cache import cache_key, load_arrays, store_arrays
from kbfactor.data.candidates import allowed_entities
from kbfactor.data.dataset import Facts, find_triples
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL, query_keys
from kbfactor.data.schema import SINGLE_SHARE
from kbfactor.inference.fact_model import (
    OTHER_SIDE,
    UNLIKELY,
    FactModel,
    Pool,
    combined,
    expit,
)
from kbfactor.inference.query_scores import POOL_NAMES, Estimates, QueryScores, triples_of
from kbfactor.inference.rankers import Ranker, unseen_entity_ranker, usual_ranker
from kbfactor.ranking.calibration import MIN_FACTS
from kbfactor.ranking.ranks import scored_blocks
from kbfactor.store.paths_file import CURVES_FILE, pretrained_curves
from kbfactor.store.state import RunState

if TYPE_CHECKING:
    from kbfactor.inference.predictor import Predictor

# The questions of a trial: where a user waits for it, and in training, which stores the result.
QUICK_TRIAL = 400
FULL_TRIAL = 2500
_SMALL_GRAPH = 30_000  # facts; its questions are quick, and its first leads are not all sure
_BY_LEARNED_RULE = 0.9  # of a fact that is implied only if a learned hierarchy or inheritance holds
_ODDS_IF_NEW = 1.0  # an entity that a request brings is taken to lack half of its facts


class Probabilities:
    """Gives the probabilities of a predictor's facts. Triples are (n, 3) arrays of its ids.

    A `missing_share` replaces the estimate of how much each relation lacks.
    """

    def __init__(self, predictor: "Predictor") -> None:
        self._predictor = predictor
        self.query_scores = QueryScores(predictor.data, predictor.graph)

    @cached_property
    def model(self) -> FactModel:
        """The run's stored model, or else one from a quick trial."""
        predictor = self._predictor
        if predictor.without_new_data is not predictor:
            return predictor.without_new_data.probabilities.model
        stored = predictor.run.summary.discovery
        if stored and stored["odds"]:
            return FactModel.from_stored(stored, predictor.data.relations)
        model = self._cached_fit()
        if stored:  # an earlier release fitted all but the odds
            estimated = model.to_stored(predictor.data.relations)
            return FactModel.from_stored(
                estimated | stored | {"odds": estimated["odds"]}, predictor.data.relations
            )
        return model

    def fit(self, questions: int) -> FactModel:
        """Return a model that is fitted to a trial of this many questions."""
        from kbfactor.inference.fact_fit import estimate  # a stored model needs neither
        from kbfactor.inference.trial import run_trial

        predictor = self._predictor
        run = predictor.run
        valid = run.data.only(run.settings.target).ids["valid"]
        has_valid = len(valid) >= MIN_FACTS

        def ranker_of(graph: Facts) -> Ranker:
            # Embeddings remember their training facts, so without validation the graph ranks alone.
            if run.settings.preset != "instant" and not has_valid:
                return unseen_entity_ranker(run, graph, predictor.nodes)
            if graph is predictor.graph:
                return predictor.scorer.ranker
            return usual_ranker(run, graph, predictor.nodes)

        held_out = run.data.ids["valid"] if has_valid else None if run.paths else valid[:0]
        trial = run_trial(
            self.query_scores, held_out, ranker_of, questions=questions, relation=_target_id(run)
        )
        inverses = predictor.data.schema.reverse_shares[["relation", "inverse"]].to_numpy(int)
        unanswered = self.query_scores.missing_answers.unanswered(inverses)
        start = np.array(pretrained_curves()["fact_weights"])
        return estimate(trial, unanswered, start, len(predictor.data.schema.triples))

    def missing_share(
        self, relations: np.ndarray, given: float | None, leads: Pool | None = None
    ) -> float:
        """Return the share of their true facts that some relations lack, between them.

        Verdicts move it as far as they move the probabilities of a pool of `leads`.
        """
        model = self.model.with_missing_share(given)
        counts = np.bincount(self._predictor.graph.triples[:, RELATION])[relations]
        odds = np.average(model.odds[relations], weights=counts)
        if leads is not None and len(leads):
            triples = triples_of(leads)
            logits = model.logits(leads)
            odds *= self._corrected(triples, logits, model).sum() / expit(logits).sum()
        return odds / (1 + odds)

    def of_pool(self, triples: np.ndarray, pool: Pool, missing_share: float | None) -> np.ndarray:
        """Return the (n,) probabilities of unstated triples, from the estimates of both sides."""
        model = self.model.with_missing_share(missing_share)
        pool = self._without_rejected(triples, pool)

        def one_sided(side: str) -> np.ndarray:
            return self._corrected(triples, model.one_sided_logits(pool, side), model)

        found = combined(one_sided, self._corrected(triples, model.logits(pool), model))
        for side in SIDE_COLUMNS:
            found = np.minimum(found, self._room(triples, side, pool))
        return found

    def of_triples(self, triples: np.ndarray, missing_share: float | None) -> np.ndarray:
        """Return the (n,) probabilities of any triples."""
        return self.of_answers(triples, "tail", self.shares(triples, "tail"), missing_share)

    def of_answers(
        self, triples: np.ndarray, side: str, shares: Estimates, missing_share: float | None
    ) -> np.ndarray:
        """Return the (n,) probabilities of any triples, given `QueryScores.shares` on one side."""
        if not len(triples):
            return np.empty(0)
        pool, found = self._from_one_side(triples, side, shares, missing_share)
        judged = self._judged(triples)
        if len(rows := np.flatnonzero((found >= UNLIKELY) & np.isnan(judged))):
            other = OTHER_SIDE[side]
            likely = {name: values[rows] for name, values in pool.items()}
            likely |= _named(other, self.shares(triples[rows], other))
            found[rows] = self.of_pool(triples[rows], likely, missing_share)
        found = np.minimum(found, self._room(triples, side, pool))
        if (new := self._predictor.new_entities) and (is_new := new.are_in(triples)).any():
            found[is_new] = self.of_new_entities(triples[is_new])
        return np.where(np.isnan(judged), found, judged)

    def are_unlikely(self, triples: np.ndarray, side: str, shares: Estimates) -> np.ndarray:
        """Return whether one side's `QueryScores.shares` hold each triple under `UNLIKELY`.

        Nothing that the other side says can then raise it.
        """
        return self._from_one_side(triples, side, shares, None)[1] < UNLIKELY

    def of_new_entities(self, triples: np.ndarray) -> np.ndarray:
        """Return the (n,) probabilities of triples that each have an entity with no fact."""
        assert self._predictor.new_entities
        judged = self._judged(triples)
        found = self._predictor.new_entities.probabilities(triples)
        return np.where(np.isnan(judged), found, judged)

    def shares(self, triples: np.ndarray, side: str) -> Estimates:
        """Return the `QueryScores.shares` of triples, by asking their queries for this side."""
        predictor = self._predictor
        score = predictor.logit_scorers(allowed_entities(predictor.data))[1]
        shares = {"share": np.empty(len(triples)), "rest": np.empty(len(triples))}
        for positions, rows, queries, scores in scored_blocks(predictor.data, score, triples, side):
            answers = triples[positions, SIDE_COLUMNS[side][1]]
            for name, values in self.query_scores.shares(queries, scores, rows, answers).items():
                shares[name][positions] = values
        return shares

    def _cached_fit(self) -> FactModel:
        """Return the model of a quick trial, by way of the user's cache."""
        data = self._predictor.data
        run = self._predictor.run
        # The scores of one query stand for the ranker, with all its weights.
        (block,) = self._predictor.scored_blocks(self._predictor.graph.triples[:1], "tail")
        about = repr((__version__, run.settings, data.declarations.rules, [*data.relations]))
        parts = [about.encode(), CURVES_FILE.read_bytes()]
        key = cache_key([*parts, block.scores, *data.ids.values(), data.negatives])
        if stored := load_arrays(key):
            return FactModel._make(part if part.ndim else part.item() for part in stored)
        # Node data makes each question cost three times as much.
        is_quick = len(data.schema.triples) < _SMALL_GRAPH and not run.node_model
        model = self.fit(2 * QUICK_TRIAL if is_quick else QUICK_TRIAL)
        store_arrays(key, [np.asarray(part) for part in model])
        return model

    def _from_one_side(
        self, triples: np.ndarray, side: str, shares: Estimates, missing_share: float | None
    ) -> tuple[Estimates, np.ndarray]:
        """Return a pool's columns without the other side's shares, and its (n,) probabilities."""
        model = self.model.with_missing_share(missing_share)
        pool = self._without_rejected(triples, self._counts(triples) | _named(side, shares))
        return pool, self._corrected(triples, model.one_sided_logits(pool, side), model)

    def _counts(self, triples: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns of a pool that need no ranking."""
        pool = {"relation": triples[:, RELATION]}
        pool |= self.query_scores.pair_links.evidence(triples)
        for side in SIDE_COLUMNS:
            pool |= _named(side, self.query_scores.counts(triples, side, guess_unlinked=True))
        is_new = triples[:, [HEAD, TAIL]].max(axis=1) >= len(self._predictor.run.data.entities)
        return pool | {"least_odds": np.where(is_new, _ODDS_IF_NEW, 0)}

    def _without_rejected(self, triples: np.ndarray, pool: Pool) -> dict[str, np.ndarray]:
        """Return a pool's columns, in which a stated answer that was rejected is not known."""
        columns = {name: np.asarray(pool[name]) for name in pool}
        if not len(rejected := self._predictor.reviewed.rejected_stated):
            return columns
        for side in SIDE_COLUMNS:
            keys = np.sort(query_keys(rejected, side))
            asked = query_keys(triples, side)
            lost = np.searchsorted(keys, asked, "right") - np.searchsorted(keys, asked)
            counts = self.query_scores.counts(triples, side, lost=lost)
            for name, values in _named(side, counts).items():
                columns[name] = np.where(lost > 0, values, columns[name])
        return columns

    def _corrected(self, triples: np.ndarray, logits: np.ndarray, model: FactModel) -> np.ndarray:
        """Return the probabilities of log-odds, after what the verdicts teach."""
        reviewed = self._predictor.reviewed
        if len(reviewed.leads) and len(triples):
            logits = logits + reviewed.correction(model).of(triples, logits)
        return expit(logits)

    def _room(self, triples: np.ndarray, side: str, pool: Pool) -> np.ndarray:
        """Return the (n,) highest probabilities that a relation which takes one answer allows.

        A question's new answers share the chance 1 or, beside an answer that is stated or
        accepted, the chance of an exception.
        """
        predictor = self._predictor
        is_answered = np.asarray(pool[f"{side}_known"]) > 0
        if len(accepted := predictor.reviewed.accepted):
            is_answered |= np.isin(query_keys(triples, side), query_keys(accepted, side))
        rooms = np.asarray(pool[f"{side}_share"]) * np.where(is_answered, 1 - SINGLE_SHARE, 1)
        return np.where(predictor.data.schema.takes_one(side, triples[:, RELATION]), rooms, 1)

    def _judged(self, triples: np.ndarray) -> np.ndarray:
        """Return the probability of each triple that the data or a verdict settles, or else NaN."""
        data = self._predictor.data
        reviewed = self._predictor.reviewed
        schema = reviewed.schema
        is_true = data.contains(triples) | schema.implied(triples, only_declared=True)
        cases = [is_true, schema.implied(triples), schema.close_cycles(triples)]
        judged = np.select(cases, [1, _BY_LEARNED_RULE, 0], np.nan)
        for facts, value in ((data.negatives, 0), (reviewed.accepted, 1), (reviewed.rejected, 0)):
            if len(facts):
                judged[find_triples(triples, facts) >= 0] = value
        return judged


def _named(side: str, estimates: Estimates) -> Estimates:
    """Return one side's estimates under their names in a pool."""
    return {f"{side}_{POOL_NAMES[name]}": values for name, values in estimates.items()}


def _target_id(run: RunState) -> int | None:
    target = run.settings.target
    return None if target is None else run.data.relations.get_loc(target)
