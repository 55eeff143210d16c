"""A trial: the likeliest candidates of a graph, beside stated facts that were hidden from it.

A few facts are hidden at a time, so each looks to the ranker as a missing fact does. One search is
made for both kinds. The candidates come from the whole graph, since hiding a fact makes false
candidates look better than they ever do in an answer.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from kbfactor.data.candidates import allowed_entities
from kbfactor.data.dataset import Dataset, Facts, find_triples
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.splits.splitting import inverse_groups
from kbfactor.inference.fact_model import share_of_gaps
from kbfactor.inference.query_scores import TOP_ANSWERS, QueryScores, triples_of
from kbfactor.inference.rankers import Ranker
from kbfactor.reranker.graph.adjacency import directed_relations_of

_ROUND_SHARE = 0.025  # of the facts, hidden at once
_MAX_ROUNDS = 6
_INDEXED_FACTS = 100_000  # each round indexes the graph again, so a large one gets a single round
_MIN_SHARE = 0.05  # hidden in all
_SIFTED = 15  # embeddings choose the questions from this many times as many
_MAX_QUICK_SCORES = 1_500_000_000  # that they work out to do so
_DRAWN_FACTS = 24  # for each question; a larger graph asks about a sample of its entities
_PRIOR_FACTS = 20  # of a relation, hidden at the usual rate


def run_trial(
    stated: QueryScores,
    held_out: np.ndarray | None,
    ranker_of: Callable[[Facts], Ranker],
    *,
    questions: int,
    relation: int | None = None,
) -> pd.DataFrame:
    """Return a pool of candidates and hidden facts, with two more columns.

    `hidden` tells the two apart, and `rate` is the share of such stated facts that was hidden.
    Those are among the (n, 3) facts `held_out`, if the ranker has learned the others by heart.
    The candidates answer up to so many `questions`, which are all of one `relation` if it is given.
    """
    data = stated.data
    rounds = [*_rounds(data.schema.triples, held_out)]
    relations = np.unique(np.vstack(rounds)[:, RELATION])
    relations = relations[relations < stated.facts.relation_count]
    if relation is not None:
        relations = relations[relations == relation]
    if not len(relations):
        return pd.DataFrame()
    ranker = ranker_of(stated.facts)
    search = _Search(stated, relations, questions, ranker.has_vectors)
    candidates = search.pool(stated, ranker, search.first_questions())
    if candidates.empty:
        return candidates

    pools = []
    hidden = []
    for facts in rounds:
        scores = stated.without(facts)
        facts = facts[np.isin(facts[:, RELATION], relations)]
        pools.append(search.pool(scores, ranker_of(scores.facts), _questions_of(facts), facts))
        hidden.append(
            pd.DataFrame(facts, columns=COLUMNS).assign(**scores.pair_links.evidence(facts))
        )
        if sum(map(len, pools)) >= len(candidates):
            break
    found = [pool.assign(hidden=True) for pool in pools if len(pool)]
    pool = pd.concat([candidates.assign(hidden=False), *found], ignore_index=True)
    return pool.assign(rate=_rates(data, pd.concat(hidden), pool))


def _rounds(known: np.ndarray, held_out: np.ndarray | None) -> Iterator[np.ndarray]:
    """Yield the (n, 3) facts to hide in each round.

    A real gap may leave the inverse fact behind or not, so half of the hidden facts do.
    """
    random = np.random.default_rng(0)
    count = int(np.clip(_INDEXED_FACTS // len(known), 1, _MAX_ROUNDS))
    groups = inverse_groups(known)
    if held_out is None:
        is_hidden = random.random(len(known))[groups] < max(count * _ROUND_SHARE, _MIN_SHARE)
    else:
        is_hidden = find_triples(known, held_out) >= 0
    order = random.permutation(np.flatnonzero(is_hidden))
    is_hidden &= random.random(len(known))[groups] < 1 / 2
    is_hidden[order[np.unique(groups[order], return_index=True)[1]]] = True  # one of each group
    numbers = random.integers(count, size=len(known))[groups]
    for number in range(count):
        yield known[is_hidden & (numbers == number)]


def _questions_of(triples: np.ndarray) -> np.ndarray:
    """Return the distinct queries of (n, 3) triples, as rows of entity and directed relation."""
    queries = [
        np.column_stack([triples[:, given], directed_relations_of(triples[:, RELATION], side)])
        for side, (given, _) in SIDE_COLUMNS.items()
    ]
    return np.unique(np.vstack(queries), axis=0)


def _rates(data: Dataset, hidden: pd.DataFrame, pool: pd.DataFrame) -> np.ndarray:
    """Return, for each row of a pool, the share of its relation that was hidden in the same way."""
    # An entity that loses its only fact is in no answer, so such facts do not count.
    degrees = np.bincount(data.schema.triples[:, [HEAD, TAIL]].ravel())
    gone, stated = (
        np.bincount(
            x[:, RELATION], (degrees[x[:, [HEAD, TAIL]]] > 1).all(axis=1), len(data.relations)
        )
        for x in (triples_of(hidden), data.schema.triples)
    )
    usual = (gone.sum() + 0.1) / (stated[gone > 0].sum() + 1)
    rates = (gone + _PRIOR_FACTS * usual) / (stated + _PRIOR_FACTS)
    alone = ((hidden["inverse"] > 0).sum() + 1) / (hidden["inverse"].abs().sum() + 3)
    return rates[pool["relation"]] * share_of_gaps(pool, min(alone, 1 / 2))


class _Sieve:
    """Keeps the highest of the first values that it is given, and later any that are as high."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._floor: float | None = None

    def keeps(self, values: np.ndarray) -> np.ndarray:
        """Return whether each of (n,) values is kept."""
        if self._floor is None:
            self._floor = np.sort(values)[-self._most] if len(values) >= self._most else 0
        return (values >= self._floor) & (values > 0)


class _Search:
    """A search that the whole graph sets the bars of, and that each round then repeats.

    A query is asked with a chance in proportion to the answers that it is expected to lack.
    """

    def __init__(
        self, stated: QueryScores, relations: np.ndarray, questions: int, sifts: bool
    ) -> None:
        data = stated.data
        random = np.random.default_rng(1)
        self._stated = stated
        self._directed = np.sort(np.append(2 * relations, 2 * relations + 1))
        sifted = min(questions * _SIFTED, _MAX_QUICK_SCORES // len(data.entities))
        self._drawn_count = max(questions, sifted) if sifts else questions
        fact_count = np.isin(stated.facts.triples[:, RELATION], relations).sum()
        lots = random.random(len(data.entities)) * fact_count
        self._is_drawn = lots < _DRAWN_FACTS * self._drawn_count
        self._is_drawn[stated.facts.entity_count :] = False
        self._lots = random.random(len(data.entities)), random.random(2 * len(data.relations))
        self._drawn = _Sieve(self._drawn_count)
        self._promising = _Sieve(questions)
        self._likely = _Sieve(questions // 2)

    def first_questions(self) -> np.ndarray:
        """Return the whole graph's queries, as rows of entity and directed relation."""
        may_ask = np.stack([self._is_drawn, self._is_drawn])
        missing = self._stated.missing_answers
        return missing.highest(self._directed, may_ask, self._drawn_count, weight=self._priority)

    def pool(
        self,
        scores: QueryScores,
        ranker: Ranker,
        asked: np.ndarray,
        wanted: np.ndarray | None = None,
    ) -> pd.DataFrame:
        """Return the likely answers to some queries, or those that are among (n, 3) `wanted`."""
        data = self._stated.data
        allowed = allowed_entities(data)
        quick, best = ranker.logit_scorers(len(data.entities), allowed, out_of_fold=True)
        asked = asked[self._is_drawn[asked[:, 0]]]
        if not len(asked):
            return pd.DataFrame()
        missing = scores.missing_answers
        entities, directed = asked.T
        expected = missing.expected(entities, directed, missing.known_counts(entities, directed))
        asked = asked[self._drawn.keeps(expected * self._priority(entities, directed))]
        if len(asked) and ranker.has_vectors:
            asked, promise = scores.promise(quick, asked, allowed)
            asked = asked[self._promising.keeps(promise)]
        if not len(asked):
            return pd.DataFrame()

        found = pd.concat(scores.top_answers(best, asked, allowed, TOP_ANSWERS))
        expected = (found["expected_missing"] * found["share"]).to_numpy()
        triples = triples_of(found)
        if wanted is None:
            rows = np.argsort(-expected, kind="stable")[: 4 * len(asked)]
        else:
            rows = np.flatnonzero(find_triples(triples, wanted) >= 0)
        rows = rows[_could_be_stated(triples[rows], data)]
        triples = np.unique(triples[rows[self._likely.keeps(expected[rows])]], axis=0)
        if not len(triples):
            return pd.DataFrame()
        pool = scores.pool(best, triples, found)
        return pool[(pool["head_demand"] > 0) & (pool["tail_demand"] > 0)]

    def _priority(self, entities: np.ndarray, directed: np.ndarray) -> np.ndarray:
        """Return 1 over a uniform random number, which is fixed for each query."""
        of_entities, of_relations = self._lots
        return 1 / (1 - (of_entities[entities] + of_relations[directed]) % 1)


def _could_be_stated(triples: np.ndarray, data: Dataset) -> np.ndarray:
    """Return whether each of (n, 3) candidates is of a kind that the graph states if it is true."""
    is_open = (triples[:, HEAD] != triples[:, TAIL]) & (find_triples(triples, data.negatives) < 0)
    return is_open & ~data.schema.close_cycles(triples) & ~data.schema.implied(triples)
