"""Held-out facts as blocks of queries, for what is fitted on them."""

from dataclasses import replace
from itertools import chain, zip_longest
from typing import NamedTuple, cast

import numpy as np

from kbfactor.data.dataset import Dataset
from kbfactor.data.index import RELATION, SIDE_COLUMNS, Groups, about, pack, query_keys
from kbfactor.ranking.counting import count_above_and_tied
from kbfactor.ranking.metrics import query_metrics
from kbfactor.ranking.ranks import Queries, block_size

_LARGEST_BLOCK = 500  # so that a fit can stop soon after its time is up


class Block(NamedTuple):
    """Distinct queries. Each held-out answer has its query's row."""

    queries: Queries
    rows: np.ndarray
    answers: np.ndarray

    def without_labels(self) -> "Block":
        """Return the block without its data set, which a task need not be sent each time."""
        return self._replace(queries=replace(self.queries, _data=cast(Dataset, None)))

    def holds(self, rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Return whether each candidate is a held-out answer to the query in its row."""
        return np.isin(pack(rows, candidates), pack(self.rows, self.answers))

    def reciprocal_ranks(self, scores: np.ndarray, known: dict[str, Groups]) -> np.ndarray:
        """Return each held-out answer's reciprocal rank, given scores (queries, entities).

        The ranks are filtered by `known`, which must hold the answers too.
        """
        answers = known[self.queries.side]
        starts, stops = answers.spans(self.queries.keys[self.rows])
        scores = np.ascontiguousarray(scores)
        counts = count_above_and_tied(
            scores, scores.shape[1], self.rows, self.answers, answers.values, starts, stops
        )
        return query_metrics(counts[:, 0], counts[:, 1], "expected")["reciprocal_rank"]


def answers_by_side(triples: np.ndarray) -> dict[str, Groups]:
    """Return the answers to each query of the triples (n, 3), for heads and for tails."""
    return {side: Groups.answers(triples, side) for side in SIDE_COLUMNS}


def answers_to(queries: Queries, triples: np.ndarray) -> Groups:
    """Return the answers among `triples`, indexed only for the entities of these queries."""
    return Groups.answers(about(triples, queries.side, queries.entity_ids), queries.side)


def held_out_blocks(data: Dataset, triples: np.ndarray, seed: int, most: int) -> list[Block]:
    """Return blocks with about `most` of the triples' queries, in a random order.

    The sides take turns, so any first few blocks are a fair sample.
    """
    size = min(block_size(data), _LARGEST_BLOCK)
    random = np.random.default_rng(seed)
    sides: list[list[Block]] = []
    for side, answers in answers_by_side(triples).items():
        firsts = np.unique(query_keys(triples, side), return_index=True)[1]
        asked = triples[random.permutation(firsts)]
        sides.append([])
        # As many blocks for each side, so that a start holds them in their true shares.
        for part in np.array_split(asked, -(-len(triples) // size)) if len(triples) else ():
            if len(part):
                queries = Queries(side, part[:, SIDE_COLUMNS[side][0]], part[:, RELATION], data)
                sides[-1].append(Block(queries, *answers.entries(queries.keys)))
    return first_blocks([block for block in chain(*zip_longest(*sides)) if block], most)


def first_blocks(blocks: list[Block], most: int) -> list[Block]:
    """Return the first blocks that hold about `most` queries, and at least one of each side."""
    counts = np.cumsum([len(block.queries) for block in blocks])
    return blocks[: max(2, int(np.searchsorted(counts, most, "right")))]
