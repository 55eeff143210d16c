"""The whole training step of `fast` for ComplEx or DistMult on a CPU, in place.

It minimises `SampledSoftmaxModel.loss_of_rows`, and a test holds the two equal. A row has `parts`
blocks: ComplEx's real and imaginary parts, or DistMult's one.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kbfactor.core.compiled import compiled, in_parallel, shares
from kbfactor.data.index import RELATION
from kbfactor.kernels.arithmetic import add_product, add_scaled, compiled_in_place, dot, highest

if TYPE_CHECKING:  # an import at the top would make every change of a setting recompile this file
    from kbfactor.core.settings import Settings

# Tasks are of fixed sizes, so that the count of threads changes no result.
_BLOCK = 125  # triples in a forward task
_PARTS = 4  # backward tasks

MASKED = -1e4  # the logit of a candidate that does not count
_FAINTEST = np.float32(-30)  # in logs; denormal numbers are slow


class Rows(NamedTuple):
    """A table or some of its rows, with AdaGrad's sums of squares."""

    weights: np.ndarray
    squares: np.ndarray


class SoftmaxStep:
    """The step, with the arrays that it reuses from batch to batch."""

    def __init__(self, parts: int, settings: "Settings") -> None:
        self._parts = parts
        self._regularization = settings.regularization
        self._relation_weight = settings.relation_weight
        self._gradients: list[np.ndarray] = []

    def __call__(
        self, batch: Mapping[str, np.ndarray], tables: Sequence[Rows], rate: float, epsilon: float
    ) -> float:
        """Train the `tables` of entities, relations and reciprocals, and return the loss."""
        relations = batch["triples"][:, RELATION].copy()
        # The second softmax, if there is one, is over all relations.
        negative_count = len(tables[1].weights) if self._relation_weight else 0
        negatives = np.arange(negative_count, dtype=np.int32)
        ids = [batch["entities"], np.concatenate([relations, negatives]), relations]
        if [len(rows) for rows in self._gradients] != [len(rows) for rows in ids]:
            self._make_room(ids, tables[0].weights.shape[1])
        loss = self._differentiate(batch, [table.weights for table in tables], relations, negatives)
        _update_rows(zip(tables, ids, self._gradients, strict=True), rate, epsilon)
        return loss

    def _make_room(self, ids: Sequence[np.ndarray], width: int) -> None:
        size = len(ids[2])
        self._gradients = [np.zeros((len(rows), width), np.float32) for rows in ids]
        self._over_entities = _Softmax(2 * size, len(ids[0]) - 2 * size, width)
        self._over_relations = _Softmax(size, len(ids[1]) - size, width)

    def _differentiate(
        self,
        batch: Mapping[str, np.ndarray],
        tables: Sequence[np.ndarray],
        relations: np.ndarray,
        negative_relations: np.ndarray,
    ) -> float:
        """Fill `_gradients`, and return the loss."""
        size = len(relations)
        entities = batch["entities"]
        over_entities = self._over_entities
        over_relations = self._over_relations
        candidates = tables[0].take(entities[2 * size :], axis=0)
        # A triple's tail query and head query are neighbouring rows, here and in the softmax.
        heads, tails = entities[: 2 * size].reshape(2, size)
        private_ids = np.column_stack([tails, heads, heads, tails]).reshape(-1, 2)
        penalty = self._regularization * float(batch["penalty_share"][0])
        sizes = np.zeros(size, np.float32)

        def forward(start: int) -> None:
            stop = min(start + _BLOCK, size)
            triples = slice(start, stop)
            queries = slice(2 * start, 2 * stop)
            block = self._parts, start, stop, entities, relations, *tables
            _queries(
                *block,
                over_entities.queries,
                over_entities.private,
                over_relations.queries,
                over_relations.private,
            )
            ids = private_ids[queries], entities[2 * size :]
            over_entities.forward(queries, candidates, batch["log_expected"], ids, 0.5 / size)
            if len(negative_relations):
                shifts = np.zeros(len(negative_relations), np.float32)
                ids = relations[triples, None].repeat(2, axis=1), negative_relations
                scale = self._relation_weight / size
                over_relations.forward(triples, tables[1], shifts, ids, scale)
            _pull_back(
                *block,
                over_entities.queries,
                over_entities.query_gradients,
                over_entities.private_weights,
                over_relations.query_gradients,
                over_relations.private_weights,
                np.float32(penalty / size),
                *self._gradients,
                sizes,
            )

        def backward(spans: tuple[slice, slice]) -> None:
            over_entities.backward(spans[0], self._gradients[0][2 * size :])
            over_relations.backward(spans[1], self._gradients[1][size:])

        in_parallel(forward, range(0, size, _BLOCK))
        entity_spans = shares(len(candidates), _PARTS)
        relation_spans = shares(len(negative_relations), _PARTS)
        in_parallel(backward, zip(entity_spans, relation_spans, strict=True))
        loss = over_entities.losses.mean() + self._relation_weight * over_relations.losses.mean()
        return float(loss + penalty * sizes.mean())


@compiled_in_place
def _cubes(parts: int, x: np.ndarray, weight: float, out: np.ndarray) -> np.float32:
    """Return N3, the sum of the cubed moduli, and write the gradient of `weight` times that."""
    total = np.float32(0)
    half = len(x) // 2
    triple = np.float32(3 * weight)
    if parts == 1:
        for i in range(len(x)):
            out[i] = triple * abs(x[i]) * x[i]
            total += abs(x[i]) * x[i] * x[i]
        return total
    a = x[:half]
    b = x[half:]
    real = out[:half]
    imaginary = out[half:]
    for i in range(half):
        square = a[i] * a[i] + b[i] * b[i]
        modulus = np.sqrt(square)
        real[i] = triple * modulus * a[i]
        imaginary[i] = triple * modulus * b[i]
        total += square * modulus
    return total


@compiled_in_place
def _queries(
    parts: int,
    start: int,
    stop: int,
    ends: np.ndarray,
    relation_ids: np.ndarray,
    entities: np.ndarray,
    relations: np.ndarray,
    reciprocals: np.ndarray,
    queries: np.ndarray,
    private: np.ndarray,
    pairs: np.ndarray,
    private_of_pairs: np.ndarray,
) -> None:
    for n in range(start, stop):
        head = entities[ends[n]]
        tail = entities[ends[len(relation_ids) + n]]
        for i in range(len(head)):
            queries[2 * n, i] = queries[2 * n + 1, i] = pairs[n, i] = 0
        add_product(parts, head, relations[relation_ids[n]], 1.0, queries[2 * n])
        add_product(parts, tail, reciprocals[relation_ids[n]], 1.0, queries[2 * n + 1])
        add_product(parts, tail, head, -1.0, pairs[n])
        private[2 * n, 0] = private_of_pairs[n, 0] = dot(queries[2 * n], tail)
        private[2 * n + 1, 0] = dot(queries[2 * n + 1], head)
        is_loop = ends[n] == ends[len(relation_ids) + n]
        private[2 * n, 1] = MASKED if is_loop else dot(queries[2 * n], head)
        private[2 * n + 1, 1] = MASKED if is_loop else dot(queries[2 * n + 1], tail)
        private_of_pairs[n, 1] = MASKED


@compiled_in_place
def _pull_back(
    parts: int,
    start: int,
    stop: int,
    ends: np.ndarray,
    relation_ids: np.ndarray,
    entities: np.ndarray,
    relations: np.ndarray,
    reciprocals: np.ndarray,
    queries: np.ndarray,
    of_queries: np.ndarray,
    of_private: np.ndarray,
    of_pairs: np.ndarray,
    of_private_pairs: np.ndarray,
    regularization: float,
    of_entities: np.ndarray,
    of_relations: np.ndarray,
    of_reciprocals: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Write the gradients of each triple's four rows, from those of its queries."""
    size = len(relation_ids)
    half = np.float32(regularization / 2)
    for n in range(start, stop):
        head = entities[ends[n]]
        tail = entities[ends[size + n]]
        of_head = of_entities[n]
        of_tail = of_entities[size + n]
        sizes[n] = _cubes(parts, head, regularization, of_head)
        sizes[n] += _cubes(parts, tail, regularization, of_tail)
        add_product(parts, tail, of_pairs[n], -1.0, of_head)
        add_product(parts, head, of_pairs[n], 1.0, of_tail)
        for side in range(2):
            given, answer = (tail, head) if side else (head, tail)
            of_given, of_answer = (of_tail, of_head) if side else (of_head, of_tail)
            relation = (reciprocals if side else relations)[relation_ids[n]]
            of_relation = (of_reciprocals if side else of_relations)[n]
            sizes[n] += _cubes(parts, relation, half, of_relation) / 2
            # The tail query's true score is the relation softmax's too.
            weight = (
                of_private[2 * n + 1, 0] if side else of_private[2 * n, 0] + of_private_pairs[n, 0]
            )
            of_query = of_queries[2 * n + side]
            add_scaled(weight, answer, of_query)
            add_scaled(of_private[2 * n + side, 1], given, of_query)
            add_product(parts, of_query, relation, -1.0, of_given)
            add_product(parts, of_query, given, -1.0, of_relation)
            add_scaled(weight, queries[2 * n + side], of_answer)
            add_scaled(of_private[2 * n + side, 1], queries[2 * n + side], of_given)


class _Softmax:
    """Room for the queries of one step. `forward` takes blocks of them, on any threads."""

    def __init__(self, count: int, candidate_count: int, width: int) -> None:
        self.queries, self.query_gradients = np.zeros((2, count, width), np.float32)
        # A query has two private candidates: its answer and its given entity.
        self.private, self.private_weights = np.zeros((2, count, 2), np.float32)
        self.losses = np.zeros(count, np.float32)
        self._weights = np.zeros((count, candidate_count), np.float32)

    def forward(
        self,
        rows: slice,
        candidates: np.ndarray,
        shifts: np.ndarray,
        ids: tuple[np.ndarray, np.ndarray],
        scale: float,
    ) -> None:
        """Write `losses` and the gradients of `scale` times their sum, for some `queries`.

        `ids` are those of the private candidates and of the shared; one that is both counts once.
        `query_gradients` lack the private candidates' terms, which `private_weights` scale.
        """
        weights = self._weights[rows]
        private = self.private[rows]
        np.matmul(self.queries[rows], candidates.T, out=weights)
        _centre(weights, private, shifts, *ids)
        np.exp(weights, out=weights)  # numba's takes one number at a time
        _normalise(
            weights, private, np.float32(scale), self.private_weights[rows], self.losses[rows]
        )
        np.matmul(weights, candidates, out=self.query_gradients[rows])

    def backward(self, candidates: slice, out: np.ndarray) -> None:
        """Write the gradients of some candidates into their rows of `out`."""
        np.matmul(self._weights[:, candidates].T, self.queries, out=out[candidates])


@partial(compiled_in_place, fastmath=False)
def _centre(
    logits: np.ndarray,
    private: np.ndarray,
    shifts: np.ndarray,
    private_ids: np.ndarray,
    ids: np.ndarray,
) -> None:
    for query in range(len(logits)):
        row = logits[query]
        first = private_ids[query, 0]
        second = private_ids[query, 1]
        for column in range(len(row)):
            is_private = (ids[column] == first) | (ids[column] == second)
            row[column] = np.float32(MASKED) if is_private else row[column] - shifts[column]
        top = max(highest(row), private[query, 0], private[query, 1])
        private[query, 0] -= top
        private[query, 1] -= top
        for column in range(len(row)):
            row[column] = max(row[column] - top, _FAINTEST)


@compiled_in_place
def _normalise(
    masses: np.ndarray,
    private: np.ndarray,
    scale: float,
    private_weights: np.ndarray,
    losses: np.ndarray,
) -> None:
    for query in range(len(masses)):
        row = masses[query]
        answer = np.exp(max(private[query, 0], _FAINTEST))
        given = np.exp(max(private[query, 1], _FAINTEST))
        total = answer + given
        for column in range(len(row)):
            total += row[column]
        losses[query] = np.log(total) - private[query, 0]
        factor = scale / total
        private_weights[query, 0] = answer * factor - scale
        private_weights[query, 1] = given * factor
        for column in range(len(row)):
            row[column] *= factor


def _update_rows(
    changes: Iterable[tuple[Rows, np.ndarray, np.ndarray]], rate: float, epsilon: float
) -> None:
    """Take AdaGrad's step. Each table comes with row ids, and a gradient for each id.

    The gradients of a repeated id are summed first.
    """
    tasks = []
    for table, ids, gradients in changes:
        order = np.argsort(ids, kind="stable")
        starts = np.flatnonzero(np.diff(ids[order], prepend=-1, append=-1))
        update = partial(
            _update, *table, ids, gradients, order, np.float32(rate), np.float32(epsilon)
        )
        for span in shares(len(starts) - 1):
            tasks.append(partial(update, starts[span.start : span.stop + 1]))
    in_parallel(lambda task: task(), tasks)


@partial(compiled, error_model="numpy")  # a check for zero would keep it out of vector registers
def _update(
    table: np.ndarray,
    squares: np.ndarray,
    ids: np.ndarray,
    gradients: np.ndarray,
    order: np.ndarray,
    rate: float,
    epsilon: float,
    starts: np.ndarray,
) -> None:
    width = table.shape[1]
    total = np.zeros(width, np.float32)
    for index in range(len(starts) - 1):
        for position in range(starts[index], starts[index + 1]):
            gradient = gradients[order[position]]
            for column in range(width):
                total[column] += gradient[column]
        row = ids[order[starts[index]]]
        weights = table[row]
        sums = squares[row]
        for column in range(width):
            sums[column] += total[column] * total[column]
            weights[column] -= rate * total[column] / (np.sqrt(sums[column]) + epsilon)
            total[column] = 0
