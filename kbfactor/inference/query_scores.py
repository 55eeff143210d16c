"""What one of a fact's two queries says of it.

It gives two estimates. `expected_missing` is the number of answers that the query is likely to
lack, and `share` is the fact's part of the query's probability. A validation fact is judged as a
missing one would be, given every known fact but itself.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from kbfactor.core.compiled import compiled, in_parallel, shares
from kbfactor.data.candidates import Allowed
from kbfactor.data.dataset import Dataset, Facts, distinct
from kbfactor.data.index import SIDE_COLUMNS, pack
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.inference.missing import MissingAnswers
from kbfactor.ranking.held_out import answers_by_side
from kbfactor.ranking.ranks import Queries, ScoreBlock, reduced_blocks, require_finite
from kbfactor.ranking.top import take_best
from kbfactor.reranker.graph.adjacency import directed_relations_of

_NEGLIGIBLE = 16.0  # a score this far under the best adds nothing to a softmax
_NOBODY = np.float32(-1e30)


class _Block(NamedTuple):
    queries: Queries
    scores: np.ndarray  # for the entities of training
    top: np.ndarray  # the best allowed candidates that no split gives, or -1
    totals: np.ndarray  # log-sum-exp over all candidates that no split gives


class QueryScores:
    """Makes frames of `head`, `relation` and `tail` ids, with `expected_missing` and `share`.

    The column `known` counts the query's known answers. `facts` are the training facts.
    """

    def __init__(self, data: Dataset, facts: Facts) -> None:
        self.data = data
        self.facts = facts
        known = distinct(data.known())
        self.missing_answers = MissingAnswers(self.facts, known)
        self._known = answers_by_side(known)
        self._valid = answers_by_side(data.ids["valid"])

    def top_answers(
        self, score: ScoreBlock, asked: np.ndarray, allowed: Allowed, count: int
    ) -> Iterator[pd.DataFrame]:
        """Yield the `count` best new answers to (n, 2) rows of entity and directed relation.

        Validation answers that score as highly come too, so that probabilities can be fitted.
        """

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

    def _top_answers(
        self, queries: Queries, scores: np.ndarray, allowed: np.ndarray, count: int
    ) -> pd.DataFrame:
        block = self._block(queries, scores, allowed, count)
        rows, ranks = np.nonzero(block.top >= 0)
        held_rows, held = self._valid[queries.side].entries(queries.keys)
        last = block.top[held_rows, -1]
        good = (last < 0) | (scores[held_rows, held] >= scores[held_rows, last])
        good &= allowed[held] & (held < self.facts.entity_count)
        candidates = np.append(block.top[rows, ranks], held[good])
        return self._estimates(block, np.append(rows, held_rows[good]), candidates)

    def _about(
        self,
        answers: np.ndarray,
        positions: np.ndarray,
        rows: np.ndarray,
        queries: Queries,
        scores: np.ndarray,
    ) -> pd.DataFrame:
        block = self._block(queries, scores, np.ones(len(self.data.entities), bool), 1)
        return self._estimates(block, rows, answers[positions])

    def _block(
        self, queries: Queries, scores: np.ndarray, allowed: np.ndarray, count: int
    ) -> _Block:
        known = self._known[queries.side]
        width = self.facts.entity_count
        starts, stops = known.spans(queries.keys)
        scores = np.require(scores, np.float32, ["C", "W"])
        top = np.empty((len(scores), min(count, width)), np.int32)
        totals = np.empty(len(scores))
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

        in_parallel(find, shares(len(scores)))
        require_finite(totals)
        return _Block(queries, scores, top, totals)

    def _estimates(self, block: _Block, rows: np.ndarray, candidates: np.ndarray) -> pd.DataFrame:
        queries = block.queries
        side = block.queries.side
        entities = queries.entity_ids
        directed = directed_relations_of(queries.relation_ids, side)
        held = np.isin(pack(rows, candidates), pack(*self._valid[side].entries(queries.keys)))
        scores = block.scores[rows, candidates]
        totals = block.totals[rows]
        totals = np.where(held, np.logaddexp(totals, scores), totals)
        counts = self.missing_answers.known_counts(entities, directed)
        expected = self.missing_answers.expected(entities, directed, counts)
        if_held = self.missing_answers.expected(entities, directed, counts - 1)
        return pd.DataFrame(queries.triples(rows, candidates), columns=COLUMNS).assign(
            backward=side == "head",
            expected_missing=np.where(held, if_held[rows], expected[rows]),
            share=np.exp(np.minimum(scores - totals, 0)),
            known=counts[rows] - held,
        )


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
    """Fill each query's row of `top`, and its entry of `totals`, as `_Block` describes them."""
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
        totals[query] = highest + np.log(total)
        if len(barred):
            row[barred] = _NOBODY
            take_best(row, best)
        for index in range(len(best)):
            if row[best[index]] == _NOBODY:
                best[index] = -1
