"""What one of a fact's two queries says of it.

It gives four estimates. `known` counts the query's stated answers, and `expected_missing` is the
number that it is likely to lack. `share` is the fact's softmax weight among its new answers, and
`rest` is the weight of all but the best few. A *pool* is a table of facts with the estimates of
both their queries, and with the `PairLinks.evidence` of each.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from kbfactor.core.compiled import compiled, in_parallel
from kbfactor.core.compiled import shares as slices
from kbfactor.data.candidates import Allowed
from kbfactor.data.dataset import Dataset, Facts, find_triples
from kbfactor.data.index import RELATION, SIDE_COLUMNS
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.inference.missing import MissingAnswers
from kbfactor.inference.pair_links import PairLinks
from kbfactor.ranking.held_out import answers_to
from kbfactor.ranking.ranks import Queries, ScoreBlock, reduced_blocks, require_finite
from kbfactor.ranking.top import take_best
from kbfactor.reranker.graph.adjacency import directed_relations_of

TOP_ANSWERS = 48  # that a search takes from a query
_DOUBT = 0.05  # added to a quick share, since paths may be sure where the embeddings are not
_NEGLIGIBLE = 16.0  # a score this far under the best adds nothing to a softmax
_BEST_FEW = 8
_NOBODY = np.float32(-1e30)
# A pool has each estimate for both sides, as in `head_demand`. Verdicts store those names.
POOL_NAMES = {"expected_missing": "demand", "share": "share", "rest": "rest", "known": "known"}

Estimates = dict[str, np.ndarray]


class _Block(NamedTuple):
    queries: Queries
    scores: np.ndarray
    top: np.ndarray  # the best allowed candidates that no split gives, or -1
    totals: np.ndarray  # log-sum-exp over all candidates that no split gives
    rests: np.ndarray  # the part of that sum which is not the best few's


class QueryScores:
    """Makes frames of `head`, `relation` and `tail` ids, with one query's estimates.

    Every split of `data` counts as stated. `facts` say which entities and relations can be ranked.
    """

    def __init__(self, data: Dataset, facts: Facts) -> None:
        self.data = data
        self.facts = facts
        self._known = data.schema.triples

    @cached_property
    def missing_answers(self) -> MissingAnswers:
        data = self.data
        return MissingAnswers(Facts(self._known, len(data.entities), len(data.relations)))

    @cached_property
    def pair_links(self) -> PairLinks:
        return PairLinks(self.data.schema)

    def without(self, hidden: np.ndarray) -> "QueryScores":
        """Return the same for a graph that lacks these (n, 3) facts."""
        left, walked = (x[find_triples(x, hidden) < 0] for x in (self._known, self.facts.triples))
        data = replace(self.data, ids={"train": left, "valid": left[:0], "test": left[:0]})
        scores = QueryScores(data, replace(self.facts, triples=walked))
        facts = Facts(left, len(data.entities), len(data.relations))
        scores.missing_answers = self.missing_answers.of_part(facts)
        return scores

    def promise(
        self, quick: ScoreBlock, asked: np.ndarray, allowed: Allowed
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (n, 2) queries in a new order, and a guess at each one's best expected count."""
        best = pd.concat(self.top_answers(quick, asked, allowed, 1))
        entities = np.where(best["backward"], best["tail"], best["head"])
        asked = np.column_stack([entities, 2 * best["relation"] + best["backward"]])
        promise = best["expected_missing"] * (best["share"] + _DOUBT)
        return asked.astype(np.int32), promise.to_numpy()

    def top_answers(
        self, score: ScoreBlock, asked: np.ndarray, allowed: Allowed, count: int
    ) -> Iterator[pd.DataFrame]:
        """Yield the `count` best new answers to (n, 2) rows of entity and directed relation."""

        def reduce(
            _positions: np.ndarray, _rows: np.ndarray, queries: Queries, scores: np.ndarray
        ) -> pd.DataFrame:
            return self._top_answers(queries, scores, allowed[queries.side], count)

        for side in SIDE_COLUMNS:
            of_side = asked[asked[:, 1] % 2 == (side == "head")]
            triples = np.column_stack([of_side[:, 0], of_side[:, 1] // 2, of_side[:, 0]])
            yield from reduced_blocks(self.data, score, triples, side, reduce)

    def about(self, score: ScoreBlock, triples: np.ndarray, side: str) -> Iterator[pd.DataFrame]:
        """Yield the estimates for (n, 3) triples, from their queries for this side."""
        reduce = partial(self._about, triples[:, SIDE_COLUMNS[side][1]])
        return reduced_blocks(self.data, score, triples, side, reduce)

    def pool(
        self, score: ScoreBlock, triples: np.ndarray, found: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Return (n, 3) triples as a pool. `found` has estimates that need not be made again."""
        pool = dict(zip(COLUMNS, triples.T, strict=True))
        for side in SIDE_COLUMNS:
            parts = [] if found is None else [found[found["backward"] == (side == "head")]]
            asked = triples_of(parts[0]) if parts else triples[:0]
            parts += self.about(score, triples[find_triples(triples, asked) < 0], side)
            of_side = pd.concat(parts)
            rows = find_triples(triples, triples_of(of_side))
            for name, pool_name in POOL_NAMES.items():
                pool[f"{side}_{pool_name}"] = of_side[name].to_numpy()[rows]
        return pd.DataFrame(pool | self.pair_links.evidence(triples))

    def counts(
        self,
        triples: np.ndarray,
        side: str,
        guess_unlinked: bool = False,
        lost: np.ndarray | int = 0,
    ) -> Estimates:
        """Return the estimates of (n, 3) triples that need no ranking.

        `lost` says how many known answers of each query are not to be counted.
        """
        entities = triples[:, SIDE_COLUMNS[side][0]]
        directed = directed_relations_of(triples[:, RELATION], side)
        known = np.maximum(self.missing_answers.known_counts(entities, directed) - lost, 0)
        expected = self.missing_answers.expected(entities, directed, known)
        if guess_unlinked:
            expected += self.missing_answers.of_unlinked(entities, directed)
        return {"expected_missing": expected, "known": known}

    def shares(
        self, queries: Queries, scores: np.ndarray, rows: np.ndarray, candidates: np.ndarray
    ) -> Estimates:
        """Return `share` and `rest` for (n,) candidates, each in its row of the logits."""
        everyone = np.ones(len(self.data.entities), bool)
        return _shares(self._block(queries, scores, everyone, _BEST_FEW), rows, candidates)

    def _top_answers(
        self, queries: Queries, scores: np.ndarray, allowed: np.ndarray, count: int
    ) -> pd.DataFrame:
        block = self._block(queries, scores, allowed, max(count, _BEST_FEW))
        rows, ranks = np.nonzero(block.top[:, :count] >= 0)
        candidates = block.top[rows, ranks]
        triples = queries.triples(rows, candidates)
        return self._frame(triples, queries.side, _shares(block, rows, candidates))

    def _about(
        self,
        answers: np.ndarray,
        positions: np.ndarray,
        rows: np.ndarray,
        queries: Queries,
        scores: np.ndarray,
    ) -> pd.DataFrame:
        candidates = answers[positions]
        shares = self.shares(queries, scores, rows, candidates)
        return self._frame(queries.triples(rows, candidates), queries.side, shares)

    def _block(
        self, queries: Queries, scores: np.ndarray, allowed: np.ndarray, count: int
    ) -> _Block:
        known = answers_to(queries, self._known)
        width = self.facts.entity_count
        starts, stops = known.spans(queries.keys)
        scores = np.require(scores, np.float32, ["C", "W"])
        top = np.empty((len(scores), min(count, width)), np.int32)
        totals = np.empty((len(scores), 2))
        barred = np.flatnonzero(~allowed[:width])

        def find(part: slice) -> None:
            _find_top(
                scores[part],
                width,
                known.values,
                starts[part],
                stops[part],
                barred,
                top[part],
                totals[part],
            )

        in_parallel(find, slices(len(scores)))
        require_finite(totals)
        # Among a handful of entities, the best few are all there is, and that shows nothing.
        rests = np.maximum(totals[:, 1], min(1, _BEST_FEW / width) ** 4)
        return _Block(queries, scores, top, totals[:, 0], rests)

    def _frame(self, triples: np.ndarray, side: str, shares: Estimates) -> pd.DataFrame:
        ids = dict(zip(COLUMNS, triples.T, strict=True))
        estimates = self.counts(triples, side) | shares
        return pd.DataFrame(ids | estimates | {"backward": side == "head"})


def triples_of(table: pd.DataFrame | Estimates) -> np.ndarray:
    """Return the (n, 3) ids of a table. pandas is slow to select several columns at once."""
    return np.column_stack([np.asarray(table[name]) for name in COLUMNS])


def _shares(block: _Block, rows: np.ndarray, candidates: np.ndarray) -> Estimates:
    shares = np.exp(np.minimum(block.scores[rows, candidates] - block.totals[rows], 0))
    return {"share": shares, "rest": block.rests[rows]}


@compiled
def _find_top(
    scores: np.ndarray,
    width: int,
    known: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    barred: np.ndarray,
    top: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fill each query's row of `top`, and its total and rest, as `_Block` describes them."""
    row = np.empty(width, np.float32)
    for query in range(len(scores)):
        for index in range(width):
            row[index] = scores[query, index]
        for answer in known[starts[query] : stops[query]]:
            if answer < width:
                row[answer] = _NOBODY
        best = top[query]
        take_best(row, best)
        highest = row[best[0]]
        total = 0.0
        for value in row:
            if not value < highest - _NEGLIGIBLE:  # a NaN goes in, and is refused
                total += np.exp(value - highest)
        few = 0.0
        for answer in best[:_BEST_FEW]:
            few += np.exp(row[answer] - highest)
        totals[query, 0] = highest + np.log(total)
        totals[query, 1] = max(0.0, 1 - few / total)
        if len(barred):
            row[barred] = _NOBODY
            take_best(row, best)
        for index in range(len(best)):
            if row[best[index]] == _NOBODY:
                best[index] = -1
