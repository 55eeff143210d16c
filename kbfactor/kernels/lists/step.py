"""The whole training step of the built-in models on a CPU: queries, losses, gradients and AdaGrad.

It minimises what `Objective` states in `keras.ops`, and a test holds the two equal. First the
threads take blocks of triples, and find each list's scores, loss and gradients. Then they take
tiles of each table, and update the rows.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from kbfactor.core.compiled import in_parallel
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.kernels.buffers import empty
from kbfactor.kernels.lists import formulas, products
from kbfactor.kernels.lists.products import Entries, padded_zeros
from kbfactor.kernels.lists.table import Table

Batch = Mapping[str, Any]
ListLoss = Callable[[np.ndarray, np.ndarray, np.ndarray], None]  # as in `list_losses.py`


class Term(NamedTuple):
    """One model's scores of one list of negatives."""

    formula: int
    kind: str  # "tail", "head" or "pair"
    candidates: Table  # the entities, or F's pairs
    relations: Table
    # The weights in a triple's loss of its list's mean squared norm, and of its relation's.
    candidate_penalty: float
    relation_penalty: float


class ListStep:
    """`lists` has each list's loss, and the terms whose scores add up in it."""

    def __init__(self, lists: Sequence[tuple[ListLoss, Sequence[Term]]]) -> None:
        self._lists = lists
        self._size = 0

    def give_back(self) -> None:
        for table in self._sources:
            table.give_back()

    def __call__(self, batch: Batch, rate: float) -> float:
        """Train on the batch, and return its mean loss with the penalties."""
        if (size := len(batch["triples"])) != self._size:
            self._make_room(batch)
        columns = np.ascontiguousarray(batch["triples"].T, np.int32)
        tasks = []
        for index, (loss, terms) in enumerate(self._lists):
            scorings, scales = self._scorings[index], batch[terms[-1].kind]["usable"] / size
            given = loss, scorings, batch, columns, scales, self._losses[index]
            tasks += [(*given, block) for block in range(-(-size // scorings[0].block))]
        in_parallel(lambda task: _learn(*task), tasks)
        penalty = sum(table.update(sources, rate) for table, sources in self._sources.items())
        return float(self._losses.sum(dtype=float)) + penalty

    def _make_room(self, batch: Batch) -> None:
        self._size = size = len(batch["triples"])
        self._losses = np.zeros((len(self._lists), size), np.float32)
        self._scorings: list[list[_Scoring]] = []
        self._sources: dict[Table, list[tuple[Entries, float]]] = defaultdict(list)
        for _, terms in self._lists:
            list_size = 1 + batch[terms[0].kind]["negatives"].shape[1]
            block = products.long_block(size)
            self._scorings.append([_Scoring(term, size, list_size, block) for term in terms])
            for scoring in self._scorings[-1]:
                for table, entries, penalty in scoring.sources:
                    self._sources[table].append((entries, penalty / size))


def _learn(
    loss: ListLoss,
    scorings: list["_Scoring"],
    batch: Batch,
    columns: np.ndarray,
    scales: np.ndarray,
    losses: np.ndarray,
    block: int,
) -> None:
    own = slice(block * scorings[0].block, (block + 1) * scorings[0].block)
    scores = reduce(add, (scoring.forward(batch, columns, own) for scoring in scorings))
    loss(scores, scales[own], losses[own])
    for scoring in scorings:
        scoring.backward(batch, columns, own, scores)


class _Scoring:
    """A term's arrays for batches of one size. `sources` are its gradients for each table."""

    def __init__(self, term: Term, size: int, list_size: int, block: int) -> None:
        self.term, self.block = term, block
        table, relations = term.candidates.rows, term.relations.rows
        self._queries, self._of_given, self._of_relations = (
            padded_zeros(size, rows.shape[1]) for rows in (table, table, relations)
        )
        self._products = empty((size, list_size))
        self._scores = empty((size, list_size)) if term.formula == formulas.TRANSE else None
        self._candidates = Entries(self._queries, list_size, block, table)
        # The gradient of a given entity or relation is one entry, with no negatives and weight 1.
        self._given = Entries(self._of_given, 1, block, table)
        self._relations = Entries(self._of_relations, 1, block, relations)
        self._alone = np.empty((block, 0), np.uint16), np.ones((block, 1), np.float32)
        self.sources = [
            (term.candidates, self._candidates, term.candidate_penalty / list_size),
            (term.relations, self._relations, term.relation_penalty),
            *([(term.candidates, self._given, 0.0)] if term.formula != formulas.F else []),
        ]

    def forward(self, batch: Batch, columns: np.ndarray, own: slice) -> np.ndarray:
        """The scores of a block's lists."""
        lists, queries, out = batch[self.term.kind], self._queries[own], self._products[own]
        formulas.write_queries(*self._question(columns, own), queries)
        table = self.term.candidates.rows
        products.multiply(queries, table, lists["answers"][own], lists["negatives"][own], out)
        if self._scores is None:
            return out
        formulas.distance_scores(out, self._scores[own])
        return self._scores[own]

    def backward(self, batch: Batch, columns: np.ndarray, own: slice, weights: np.ndarray) -> None:
        """`weights` are the gradients of those scores."""
        term, block, lists = self.term, own.start // self.block, batch[self.term.kind]
        if self._scores is not None:
            formulas.distance_gradients(self._products[own], weights)
            weights = self._products[own]
        members = lists["answers"][own], lists["negatives"][own]
        self._candidates.fill(block, *members, weights, keep_zeros=term.candidate_penalty > 0)
        of_queries = empty(self._queries[own].shape)  # reuses memory that is still in the cache
        self._candidates.sum_rows(block, term.candidates.rows, of_queries)
        *_, given_ids, _, relation_ids = question = self._question(columns, own)
        gradients = of_queries, self._of_given[own], self._of_relations[own]
        formulas.pull_back(*question, self._queries[own], *gradients)
        self._relations.fill(block, relation_ids, *self._alone)
        if term.formula != formulas.F:
            self._given.fill(block, given_ids, *self._alone)

    def _question(self, columns: np.ndarray, own: slice) -> tuple[Any, ...]:
        """The arguments that the two functions of `formulas.py` begin with."""
        formula, kind, candidates, relations, *_ = self.term
        given_ids = columns[TAIL if kind == "head" else HEAD, own]
        vectors = candidates.rows, given_ids, relations.rows, columns[RELATION, own]
        return formula, kind != "head", candidates.width, *vectors
