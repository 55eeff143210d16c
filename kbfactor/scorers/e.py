from keras import ops

from kbfactor.backend import Kernel, Tensor
from kbfactor.data.index import RELATION
from kbfactor.scorers.base import Candidates, register_scorer
from kbfactor.scorers.tensor import QueryScorer


@register_scorer("e")
class E(QueryScorer):
    """u . head + v . tail, where a relation's vector holds u, then v."""

    relation_parts = 2

    def tail_query(self, head: Tensor, relation: Tensor) -> Tensor:
        u, v = ops.split(relation, 2, axis=-1)
        return ops.concatenate([v, ops.sum(u * head, axis=-1, keepdims=True)], axis=-1)

    def head_query(self, relation: Tensor, tail: Tensor) -> Tensor:
        u, v = ops.split(relation, 2, axis=-1)
        return ops.concatenate([u, ops.sum(v * tail, axis=-1, keepdims=True)], axis=-1)

    def candidates(self, entities: Tensor) -> Tensor:
        return ops.concatenate([entities, ops.ones_like(entities[:, :1])], axis=-1)

    def contrast(
        self, triples: Tensor, kind: str, candidates: Candidates, kernel: Kernel, unseen: bool
    ) -> tuple[Tensor, Tensor]:
        """A candidate's term depends on the relation alone, so triples share their queries."""
        u, v = ops.split(self.relations.table, 2, axis=-1)
        queries, table = v if kind == "tail" else u, self.entities.rows(unseen)
        lists = candidates["answers"], candidates["negatives"]
        true, false = kernel.dots(queries, table, *lists, triples[:, RELATION])
        given_term = kernel.fuse(lambda rows: self.queries(kind, *self._given(rows, kind))[:, -1])
        own = given_term(triples)
        return true + own, false + own[:, None]
