"""The whole training step of the built-in models on a CPU: queries, losses, gradients and AdaGrad.

It minimises what `Objective` states in `keras.ops`, and a test holds the two equal. First the
threads take blocks of triples, and find each list's scores, loss and gradients. Then they take
tiles of each table, and update the rows.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import product
from operator import add
from typing import Any, NamedTuple

import numpy as np

from kbfactor.core.compiled import in_parallel
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.kernels.buffers import empty
from kbfactor.kernels.lists import formulas, list_losses, products
from kbfactor.kernels.lists.entries import Entries
from kbfactor.kernels.lists.products import padded_zeros
from kbfactor.kernels.lists.table import Table
from kbfactor.reranker.embeddings.tensor import MIN_SQUARE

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

    def __call__(self, batch: Batch, rate: float) -> float:
        """Train on the batch, and return its mean loss with the penalties."""
        if (size := len(batch["triples"])) != self._size:
            self._make_room(batch)
        columns = np.ascontiguousarray(batch["triples"].T, np.int32)

        def learn(task: tuple[int, int]) -> None:
            index, start = task
            loss, terms = self._lists[index]
            scorings = self._scorings[index]
            span = slice(start, start + self._block)
            scales = batch[terms[-1].kind]["usable"][span] / size
            if _takes_one_pass(loss, terms):
                scorings[0].learn_softmax(batch, columns, span, scales, self._losses[index, span])
                return
            scores = reduce(add, (scoring.forward(batch, columns, span) for scoring in scorings))
            loss(scores, scales, self._losses[index, span])
            for scoring in scorings:
                scoring.backward(batch, columns, span, scores)

        in_parallel(learn, product(range(len(self._lists)), range(0, size, self._block)))
        penalty = sum(table.update(sources, rate) for table, sources in self._sources.items())
        return float(self._losses.sum(dtype=float)) + penalty

    def _make_room(self, batch: Batch) -> None:
        self._size = size = len(batch["triples"])
        self._block = products.block_size(size)
        self._losses = np.zeros((len(self._lists), size), np.float32)
        self._scorings: list[list[_Scoring]] = []
        self._sources: dict[Table, list[tuple[Entries, float]]] = defaultdict(list)
        for _, terms in self._lists:
            list_size = 1 + batch[terms[0].kind]["negatives"].shape[1]
            self._scorings.append([_Scoring(term, size, list_size, self._block) for term in terms])
            for scoring in self._scorings[-1]:
                for table, entries, penalty in scoring.sources:
                    self._sources[table].append((entries, penalty / size))


def _takes_one_pass(loss: ListLoss, terms: Sequence[Term]) -> bool:
    """Return whether a list's scores and its query's gradient are best found together.

    Without unit norms a softmax gives most rows no weight, and a second pass skips those.
    """
    is_softmax = getattr(loss, "func", loss) is list_losses.log_likelihood and len(terms) == 1
    return is_softmax and terms[0].formula != formulas.TRANSE and terms[0].candidates.unit_norm


class _Scoring:
    """A term's arrays for batches of one size. `sources` are its gradients for each table."""

    def __init__(self, term: Term, size: int, list_size: int, block: int) -> None:
        self.term = term
        self.block = block
        table = term.candidates.rows
        relations = term.relations.rows
        self._queries = padded_zeros(size, table.shape[1])
        self._of_given = padded_zeros(size, table.shape[1])
        self._of_relations = padded_zeros(size, relations.shape[1])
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

    def forward(self, batch: Batch, columns: np.ndarray, span: slice) -> np.ndarray:
        """Return the scores of a block's lists."""
        out = self._products[span]
        formulas.write_queries(*self._question(columns, span))
        table = self.term.candidates.rows
        products.multiply(self._queries[span], table, *self._members(batch, span), out)
        if self._scores is None:
            return out
        formulas.distance_scores(out, self._scores[span], np.float32(MIN_SQUARE))
        return self._scores[span]

    def backward(self, batch: Batch, columns: np.ndarray, span: slice, weights: np.ndarray) -> None:
        """Gather the gradients of a block's rows, from the `weights`: those of its scores."""
        if self._scores is not None:
            formulas.distance_gradients(self._products[span], weights, np.float32(MIN_SQUARE))
            weights = self._products[span]
        self._fill_candidates(batch, span, weights)
        of_queries = empty(self._queries[span].shape)  # reuses memory that is still in the cache
        self._candidates.sum_rows(span.start // self.block, self.term.candidates.rows, of_queries)
        self._pull_back(columns, span, of_queries)

    def learn_softmax(
        self, batch: Batch, columns: np.ndarray, span: slice, scales: np.ndarray, losses: np.ndarray
    ) -> None:
        """Do `forward`, `log_likelihood` and `backward`, in one pass over the lists' rows."""
        table = self.term.candidates
        answers, negatives = self._members(batch, span)
        scores = empty(self._products[span].shape)
        formulas.write_queries(*self._question(columns, span))
        sums = products.multiply_for_softmax(
            self._queries[span], table.rows, answers, negatives, scores
        )
        list_losses.log_likelihood(scores, scales, losses)
        self._fill_candidates(batch, span, scores)
        formulas.softmax_gradients(table.rows, table.width, answers, scales, sums)
        self._pull_back(columns, span, sums)

    def _fill_candidates(self, batch: Batch, span: slice, weights: np.ndarray) -> None:
        keep_zeros = self.term.candidate_penalty > 0
        block = span.start // self.block
        self._candidates.fill(block, *self._members(batch, span), weights, keep_zeros)

    def _pull_back(self, columns: np.ndarray, span: slice, of_queries: np.ndarray) -> None:
        """Gather the gradients of the given entities and the relations, from the queries'."""
        block = span.start // self.block
        *_, given_ids, _, relation_ids, _ = question = self._question(columns, span)
        formulas.pull_back(*question, of_queries, self._of_given[span], self._of_relations[span])
        self._relations.fill(block, relation_ids, *self._alone)
        if self.term.formula != formulas.F:
            self._given.fill(block, given_ids, *self._alone)

    def _members(self, batch: Batch, span: slice) -> tuple[np.ndarray, np.ndarray]:
        lists = batch[self.term.kind]
        return lists["answers"][span], lists["negatives"][span]

    def _question(self, columns: np.ndarray, span: slice) -> tuple[Any, ...]:
        """Return the arguments that `write_queries` and `pull_back` begin with."""
        formula, kind, candidates, relations, *_ = self.term
        given_ids = columns[TAIL if kind == "head" else HEAD, span]
        vectors = candidates.rows, given_ids, relations.rows, columns[RELATION, span]
        return formula, kind != "head", candidates.width, *vectors, self._queries[span]
