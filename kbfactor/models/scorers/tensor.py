"""The bases of the tensor models, which keep a vector for each entity and each relation."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from keras import ops

from kbfactor.data.dataset import Facts
from kbfactor.data.index import RELATION, SIDE_COLUMNS
from kbfactor.models.backend import Tensor, under_xla
from kbfactor.models.scorers.base import BlockScorer, Candidates, Kernel, Scorer
from kbfactor.models.scorers.vectors import Vectors

_BROADCAST_FLOATS = 2**22  # in one argument of `score`, when ranking


class TensorScorer(Scorer):
    """The base of a scorer with any formula on the vectors of a head, a relation and a tail.

    Subclass it, and write `score` with `keras.ops`. It trains more slowly than a `QueryScorer`.

    Example:
        ```python
        @kbfactor.register_scorer("transe-l1")
        class TransEL1(kbfactor.TensorScorer):
            def score(self, head, relation, tail):
                return -ops.sum(ops.abs(head + relation - tail), axis=-1)
        ```
    """

    corrupts = ("tail", "head")
    takes_kernel: ClassVar[bool] = False
    entity_parts: ClassVar[int] = 1  # an entity's vector has this many times `dim` floats
    relation_parts: ClassVar[int] = 1

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.entities = Vectors("entities", self.entity_count, self.entity_parts * self.dim, self)
        self.relations = Vectors(
            "relations", self.relation_count, self.relation_parts * self.dim, self
        )

    def score(self, head: Tensor, relation: Tensor, tail: Tensor) -> Tensor:
        """Return the scores (n,) of triples, from their vectors (n, width)."""
        raise NotImplementedError

    def score_ids(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        head = self.entities.lookup(heads)
        tail = self.entities.lookup(tails)
        return self.score(head, self.relations.lookup(relations), tail)

    def relations_of(self, side: str) -> Vectors:
        """Return the relations' vectors for queries that ask for this side."""
        return self.relations

    def contrast(
        self, triples: Tensor, kind: str, candidates: Candidates, kernel: Kernel, unseen: bool
    ) -> Tensor:
        negatives = ops.cast(candidates["negatives"], "int32")
        ids = ops.concatenate([candidates["answers"][:, None], negatives], axis=1)
        given = self._given(triples, kind)
        return self._score_lists(kind, *given, self.entities.lookup(ids))

    def block_scorer(self, side: str, candidate_count: int) -> BlockScorer:
        everyone = self.entities.lookup(ops.arange(candidate_count))[None]
        step = max(1, _BROADCAST_FLOATS // (candidate_count * everyone.shape[-1]))

        def score_few(entities: np.ndarray, relations: np.ndarray) -> np.ndarray:
            lists = ops.repeat(everyone, len(entities), axis=0)
            given = self.entities.lookup(entities), self.relations.lookup(relations)
            return np.asarray(self._score_lists(side, *given, lists))

        return lambda entities, relations: np.concatenate(
            [
                score_few(entities[start : start + step], relations[start : start + step])
                for start in range(0, len(entities), step)
            ]
        )

    def arrays(self) -> dict[str, Any]:
        members = (name for name in ("entities", "relations", "reciprocals") if hasattr(self, name))
        return {name: getattr(self, name).arrays() for name in members}

    def average_oov(self, facts: Facts) -> None:
        self.entities.average_oov(facts.entity_occurrences)

    def _given(self, triples: Tensor, side: str) -> tuple[Tensor, Tensor]:
        """Return the entity and relation vectors that training triples give as their query."""
        return (
            self.entities.trained(triples[:, SIDE_COLUMNS[side][0]]),
            self.relations_of(side).trained(triples[:, RELATION]),
        )

    def _score_lists(self, side: str, entity: Tensor, relation: Tensor, lists: Tensor) -> Tensor:
        """Return the scores (n, k) of each query's list of candidate vectors (n, k, width)."""
        size = lists.shape[1]

        def repeated(rows: Tensor) -> Tensor:
            return ops.reshape(ops.tile(rows[:, None], (1, size, 1)), (-1, rows.shape[-1]))

        given = repeated(entity)
        asked = ops.reshape(lists, (-1, lists.shape[-1]))
        head, tail = (given, asked) if side == "tail" else (asked, given)
        return ops.reshape(self.score(head, repeated(relation), tail), (-1, size))


class QueryScorer(TensorScorer):
    """The base of a scorer whose score is the dot product of a query and a candidate's vector.

    Subclass it, and write `tail_query` and `head_query`. This form lets it train on the CPU kernel.
    A term that depends only on the query, or only on the candidate, is one more column of both.
    `link` may then apply a function to the product.

    Example:
        ```python
        @kbfactor.register_scorer("my-distmult")
        class MyDistMult(kbfactor.QueryScorer):
            def tail_query(self, head, relation):
                return head * relation

            def head_query(self, relation, tail):
                return relation * tail
        ```
    """

    takes_kernel = True
    # From a head and a tail to the vector to multiply with a relation's, where there is one.
    relation_query: Callable[[Tensor, Tensor], Tensor] | None = None

    def __init__(self, *args: Any, reciprocal: bool = False, **kwargs: Any) -> None:
        """Make the tables. With `reciprocal`, a head query has a second vector of its relation."""
        super().__init__(*args, **kwargs)
        self.reciprocal = reciprocal
        if reciprocal:
            count, width = self.relations.table.shape
            self.reciprocals = Vectors("reciprocals", count, width, self)

    def tail_query(self, head: Tensor, relation: Tensor) -> Tensor:
        """Return the vector to multiply with a candidate tail."""
        raise NotImplementedError

    def head_query(self, relation: Tensor, tail: Tensor) -> Tensor:
        """Return the vector to multiply with a candidate head."""
        raise NotImplementedError

    def candidates(self, entities: Tensor) -> Tensor:
        """Return the vectors that entities show to a query."""
        return entities

    def size(self, rows: Tensor) -> Tensor:
        """Return the size of some vectors, which `--regularization` multiplies."""
        return ops.sum(rows * rows)

    def score(self, head: Tensor, relation: Tensor, tail: Tensor) -> Tensor:
        return self.link(ops.sum(self.tail_query(head, relation) * self.candidates(tail), axis=-1))

    def contrast(
        self, triples: Tensor, kind: str, candidates: Candidates, kernel: Kernel, unseen: bool
    ) -> Tensor:
        queries = kernel.fuse(lambda rows: self.queries(kind, *self._given(rows, kind)))(triples)
        table = self.candidates(self.entities.rows(unseen))
        return kernel.dots(queries, table, candidates["answers"], candidates["negatives"])

    def block_scorer(self, side: str, candidate_count: int) -> BlockScorer:
        return self._block_scorer(
            self.relations_of(side), partial(self.queries, side), candidate_count
        )

    def converse_scorer(self, side: str, candidate_count: int) -> BlockScorer:
        """Return a scorer of the same facts, in which each candidate asks for the given entity."""
        relations = self.relations_of("head" if side == "tail" else "tail")
        query = partial(self._plain_queries, "head" if self.reciprocal else side)
        return self._block_scorer(relations, query, candidate_count)

    def relations_of(self, side: str) -> Vectors:
        return self.reciprocals if self.reciprocal and side == "head" else self.relations

    def queries(self, side: str, entity: Tensor, relation: Tensor) -> Tensor:
        """Return the queries for a side. `relation` holds rows of `relations_of(side)`."""
        return self._plain_queries("tail" if self.reciprocal else side, entity, relation)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | ({"reciprocal": True} if self.reciprocal else {})

    def _block_scorer(
        self, relations: Vectors, query: Callable[[Tensor, Tensor], Tensor], candidate_count: int
    ) -> BlockScorer:
        entity_rows = self.entities.block_lookup()
        relation_rows = relations.block_lookup()
        unseen = candidate_count - self.entity_count
        table = self.entities.rows(with_oov=unseen > 0)
        columns = ops.transpose(self.candidates(table[:candidate_count]))

        def score_block(entities: np.ndarray, relations: np.ndarray) -> Tensor:
            given = map(ops.convert_to_tensor, (entity_rows(entities), relation_rows(relations)))
            scores = self._linked_product(query(*given), columns)
            if unseen <= 1:
                return scores
            # Unseen entities must tie, and a product can round equal columns differently.
            return ops.concatenate([scores, ops.repeat(scores[:, -1:], unseen - 1, axis=1)], axis=1)

        return score_block

    @cached_property
    def _linked_product(self) -> Callable[[Tensor, Tensor], Tensor]:
        if type(self).link is Scorer.link:
            return ops.matmul
        # Compiled, a link takes one pass over the block, and not one for each of its operations.
        return under_xla(lambda queries, columns: self.link(ops.matmul(queries, columns)))

    def _plain_queries(self, side: str, entity: Tensor, relation: Tensor) -> Tensor:
        if side == "tail":
            return self.tail_query(entity, relation)
        return self.head_query(relation, entity)
