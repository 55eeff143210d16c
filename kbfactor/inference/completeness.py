"""How much a graph lacks, by relation, as the graph itself shows it.

There are two kinds of evidence. In a *trial*, some facts are hidden and some questions are asked.
Among the answers that are surely true, the hidden facts and those that were missing already stand
in the ratio of their shares. And a missing fact can leave a question with no answer, so a relation
with few such questions lacks little. Each relation's estimate is drawn toward the whole graph's.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from kbfactor.data.candidates import allowed_entities
from kbfactor.data.dataset import Dataset, Facts, find_triples
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL, Groups
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.splits.splitting import inverse_groups
from kbfactor.inference.fact_model import FactModel, Trial, features, fit
from kbfactor.inference.query_scores import POOL_NAMES, QueryScores
from kbfactor.ranking.ranks import ScoreBlock

_HIDDEN_SHARES = 0.05, 0.15  # the fewer facts a graph has, the more of them are hidden
_WANTED_HIDDEN = 200
_MAX_SUPPORT = 0.7  # that of a link which has the fact beside it half of the time
_ANSWERS = 12  # taken from each question of a trial
_CHOICE = 12  # a trial's questions are the best of about this many times as many
_ENOUGH_HIDDEN = 10  # among a trial's answers

# The odds of a missing fact that are weighed. Real gaps are not random, and curators fill the easy
# ones first, so no graph is taken to lack less than the first.
_ODDS = np.geomspace(0.001, 1, 25)
_USUAL_ODDS = 0.02  # of a graph, before any evidence
_GRAPH_SPREAD = 1.0  # the standard deviation of its log
_RELATION_SPREAD = 0.4  # that of a relation, around its graph's
_EXCEPTIONAL = 0.01  # the chance that a relation's odds have nothing to do with its graph's
_MAX_TRIAL_GAIN = 2.0  # in log-likelihood, for such a relation
_ALL_HAVE_ONE = 0.5  # the chance that every question which is counted does have an answer
_MIN_QUESTIONS = 40  # with fewer, the tightest of many bounds is mostly luck
_NEARLY_ALL = 0.15  # at most this many questions with no answer, for each that has one
_FEW_GAPS = 3


class Hiding(NamedTuple):
    """A graph with some of its facts hidden."""

    data: Dataset  # every fact that is left, in the training split
    hidden: np.ndarray  # (n, 3)
    odds: np.ndarray  # (relations,): the hidden facts for each that is left
    is_paired: bool  # each fact was hidden with its inverse facts


def hide(data: Dataset, hidden: np.ndarray | None = None) -> Hiding:
    """Hide (n, 3) facts, or else a random few, in the way in which the graph's gaps come."""
    known = data.schema.triples
    if hidden is None:
        share = np.clip(_WANTED_HIDDEN / len(known), *_HIDDEN_SHARES)
        is_hidden = np.random.default_rng(0).random(len(known)) < share
        if is_paired := data.schema.gaps_are_paired:
            is_hidden = is_hidden[inverse_groups(known)]
    else:
        is_hidden = find_triples(known, hidden) >= 0
        is_paired = True  # as a split holds facts out
    # An entity that loses its only fact is in no answer, so such facts do not count.
    degrees = np.bincount(known[:, [HEAD, TAIL]].ravel())
    can_be_found = (degrees[known[:, [HEAD, TAIL]]] > 1).all(axis=1)
    gone, left = (
        np.bincount(known[:, RELATION], can_be_found & flags, len(data.relations))
        for flags in (is_hidden, ~is_hidden)
    )
    usual = (gone.sum() + 0.1) / (left[gone > 0].sum() + 1)
    ids = {"train": known[~is_hidden], "valid": known[:0], "test": known[:0]}
    odds = (gone + 20 * usual) / (left + 20)
    return Hiding(replace(data, ids=ids), known[is_hidden], odds, is_paired)


def estimate(
    stated: QueryScores,
    hiding: Hiding,
    scorer_of: Callable[[Facts], ScoreBlock],
    *,
    start: np.ndarray,
    questions: int,
    relation: int | None = None,
) -> FactModel:
    """Return the model of a graph, from a trial that asks up to twice this many `questions`.

    `stated` is the whole graph, `scorer_of` gives the logits of a ranker that walks some facts, and
    `start` are the weights for a graph of which nothing is known. Only a `relation` is asked, if
    one is given.
    """
    data = stated.data
    inverses = data.schema.reverse_shares[["relation", "inverse"]].to_numpy(int)
    inverses = np.vstack([inverses, inverses[:, ::-1]])
    if relation is not None:
        hiding = hiding._replace(hidden=hiding.hidden[hiding.hidden[:, RELATION] == relation])
    pool = _trial_pool(stated, hiding, scorer_of, inverses, questions)
    return fitted(pool, hiding.odds, stated.missing_answers.unanswered(inverses), start)


def fitted(
    pool: pd.DataFrame,
    hidden_odds: np.ndarray,
    unanswered: tuple[np.ndarray, np.ndarray],
    start: np.ndarray,
) -> FactModel:
    """Return the model that fits a trial's pool, whose column `hidden` flags the hidden facts.

    `hidden_odds` are those of the `Hiding`, and `unanswered` is as `MissingAnswers` gives it.
    """
    columns = {name: np.asarray(pool[name]) for name in pool}
    if is_rough := bool(columns["hidden"].sum() < _ENOUGH_HIDDEN):  # so few would only mislead
        columns = {name: values[:0] for name, values in columns.items()}
    relations = columns["relation"]
    count = len(hidden_odds)

    def trial(odds: np.ndarray | float) -> Trial:
        hidden = hidden_odds[relations]
        absent = hidden + odds * (1 + hidden)
        return Trial(features(columns, absent), relations, columns["hidden"], hidden / absent)

    fits = [fit(trial(odds), start, count) for odds in _ODDS]
    by_trial = np.column_stack([found.by_relation for found in fits])
    odds = _shrunk(by_trial, _by_questions(*unanswered), -np.array([found.pull for found in fits]))
    odds = np.maximum(odds, _least_odds(*unanswered))
    found = fit(trial(odds[relations]), start, count)
    return FactModel(found.weights, found.offsets, odds, is_rough)


def _trial_pool(
    stated: QueryScores,
    hiding: Hiding,
    scorer_of: Callable[[Facts], ScoreBlock],
    inverses: np.ndarray,
    size: int,
) -> pd.DataFrame:
    """Return the likeliest answers to `size` questions, as a pool with the column `hidden`."""
    data = hiding.data
    left = data.ids["train"]
    # A ranker can walk only the entities and relations that its graph counts.
    facts = stated.facts
    limits = facts.entity_count, facts.relation_count, facts.entity_count
    graph = replace(facts, triples=left[(left < limits).all(axis=1)])
    scores = QueryScores(data, graph)
    asked = _questions(scores, np.unique(hiding.hidden[:, RELATION]), size)
    if not len(asked):
        return _empty_pool()
    score = scorer_of(graph)
    found = pd.concat(scores.top_answers(score, asked, allowed_entities(data), _ANSWERS))
    found = found.assign(expected=found["share"] * found["expected_missing"] ** 0.5)
    best = found.nlargest(4 * size, "expected").drop_duplicates(COLUMNS)[COLUMNS].to_numpy()
    if hiding.is_paired:
        best = best[~_have_inverse(best, data, inverses)]
        if not stated.data.schema.gaps_are_paired:  # then hardly a gap is like a hidden pair
            best = best[~np.isin(best[:, RELATION], inverses)]
    best = best[_could_be_stated(best, stated.data)][:size]
    if not len(best):
        return _empty_pool()
    pool = scores.pool(score, best, found).assign(hidden=find_triples(best, hiding.hidden) >= 0)
    # Whether a true gap leaves its inverse fact behind is unknown, so such answers prove nothing.
    is_telling = pool["support"] < _MAX_SUPPORT
    return pool[is_telling & (pool["head_demand"] > 0) & (pool["tail_demand"] > 0)]


def _empty_pool() -> pd.DataFrame:
    names = [f"{side}_{name}" for side in SIDE_COLUMNS for name in POOL_NAMES.values()]
    return pd.DataFrame(columns=["relation", "clash", "support", "hidden", *names], dtype=int)


def _questions(scores: QueryScores, relations: np.ndarray, most: int) -> np.ndarray:
    """Return the queries of some relations that most likely lack an answer, as (n, 2) rows.

    A large graph gives those of a random sample of its entities, or all would be about its hubs.
    """
    facts = scores.facts
    relations = relations[relations < facts.relation_count]
    if not len(relations):
        return np.empty((0, 2), np.int32)
    fact_count = np.isin(facts.triples[:, RELATION], relations).sum()
    is_drawn = np.random.default_rng(0).random(facts.entity_count) * fact_count < 2 * _CHOICE * most
    directed = np.sort(np.append(2 * relations, 2 * relations + 1))
    return scores.missing_answers.highest(directed, np.stack([is_drawn, is_drawn]), most)


def _have_inverse(triples: np.ndarray, data: Dataset, inverses: np.ndarray) -> np.ndarray:
    """Return whether the data has a fact that a split would keep with each of (n, 3) triples."""
    every = np.arange(len(data.relations))
    by_relation = Groups(np.append(every, inverses[:, 0]), np.append(every, inverses[:, 1]))
    rows, relations = by_relation.entries(triples[:, RELATION])
    reverses = np.column_stack([triples[rows, TAIL], relations, triples[rows, HEAD]])
    return np.bincount(rows, data.contains(reverses), len(triples)) > 0


def _could_be_stated(triples: np.ndarray, data: Dataset) -> np.ndarray:
    """Return whether each of (n, 3) candidates is of a kind that the graph states if it is true."""
    is_open = (triples[:, HEAD] != triples[:, TAIL]) & (find_triples(triples, data.negatives) < 0)
    return is_open & ~data.schema.close_cycles(triples) & ~data.schema.implied(triples)


def _by_questions(lacking: np.ndarray, once: np.ndarray) -> np.ndarray:
    """Return the log-likelihoods (relations, odds) of so many questions with no answer.

    Their count is Poisson. A question may also have no true answer, at an unknown rate.
    """
    rates = np.append(0, np.geomspace(1e-3, 1e3, 60))
    priors = np.append(_ALL_HAVE_ONE, np.full(60, (1 - _ALL_HAVE_ONE) / 60))
    # Large counts would be sharper than the grids are fine, and than the counting is exact.
    scale = 1 / (1 + lacking / 20)
    counts = (scale * lacking)[:, None, None]
    means = (scale * once + 1e-3)[:, None, None] * (_ODDS[:, None] + rates)
    likelihoods = np.logaddexp.reduce(counts * np.log(means) - means + np.log(priors), axis=2)
    return likelihoods * (once >= _MIN_QUESTIONS)[:, None]


def _shrunk(by_trial: np.ndarray, by_questions: np.ndarray, of_graph: np.ndarray) -> np.ndarray:
    """Return each relation's odds, the median of their posterior.

    The log-likelihoods are two of each relation (relations, odds), and one of the graph (odds,).
    """
    logs = np.log(_ODDS)
    # Row: the graph's odds. Column: a relation's.
    near = np.exp(-(((logs[:, None] - logs) / _RELATION_SPREAD) ** 2) / 2)
    near *= (1 - _EXCEPTIONAL) / near.sum(axis=1, keepdims=True)
    both = by_trial + by_questions
    best = both.max(axis=1, keepdims=True)
    usual = np.exp(both - best) + 1e-300
    # A rule with exceptions looks like one with gaps, so a trial alone sets no relation apart.
    doubted = np.minimum(by_trial, by_trial[:, :1] + _MAX_TRIAL_GAIN) + by_questions
    apart = np.exp(doubted - best) * _EXCEPTIONAL / len(logs)
    evidence = usual @ near.T + apart.sum(axis=1, keepdims=True)
    prior = -(((logs - np.log(_USUAL_ODDS)) / _GRAPH_SPREAD) ** 2) / 2
    posterior = prior + of_graph + np.log(evidence).sum(axis=0)
    posterior = np.exp(posterior - np.logaddexp.reduce(posterior))
    weights = posterior / evidence
    chances = weights @ near * usual + weights.sum(axis=1, keepdims=True) * apart
    cumulative = np.cumsum(chances, axis=1)
    edges = np.append(logs[0], logs + (logs[1] - logs[0]) / 2)
    return np.exp([np.interp(0.5, np.append(0, row), edges) for row in cumulative])


def _least_odds(lacking: np.ndarray, once: np.ndarray) -> np.ndarray:
    """Return the (relations,) odds at which a few questions with no answer do lack one.

    That holds where nearly all others have exactly one, however complete the rest of the graph is.
    """
    is_required = (lacking > 0) & (lacking + 1 < _NEARLY_ALL * once)
    return is_required * np.minimum(lacking + 1, _FEW_GAPS) / np.maximum(once, 1)
