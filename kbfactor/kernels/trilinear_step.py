"""The gradients of `fast` for ComplEx or DistMult on the CPU, on tables that NumPy holds.

It computes those of `SampledSoftmaxModel.loss_of_rows`, and a test holds the two together.
A row has `parts` blocks: ComplEx's real and imaginary parts, or DistMult's one.
"""

from collections.abc import Mapping

import numpy as np

from kbfactor.core.compiled import compiled_sum, in_parallel, shares
from kbfactor.data.index import RELATION
from kbfactor.kernels.arithmetic import add_product, add_scaled, dot
from kbfactor.kernels.row_update import RowGradients
from kbfactor.kernels.softmax import NO_RIVAL, Softmax

# Tasks are of fixed sizes, so that the count of threads changes no result.
_BLOCK = 125  # triples in a forward task
_PARTS = 4  # backward tasks


class TrilinearStep:
    """`tables` and their AdaGrad `squares` are those of entities, relations and reciprocals."""

    def __init__(self, parts: int, regularization: float, relation_weight: float) -> None:
        self._parts, self._regularization = parts, regularization
        self._relation_weight = relation_weight
        self.tables: list[np.ndarray] = []
        self.squares: list[np.ndarray] = []
        self._gradients: list[np.ndarray] = []

    def gradients(self, batch: Mapping[str, np.ndarray]) -> RowGradients:
        entities, relations = batch["entities"], batch["triples"][:, RELATION].copy()
        size, everyone = len(relations), np.arange(len(self.tables[1]), dtype=np.int32)
        rivals = everyone if self._relation_weight else everyone[:0]
        ids = [entities, np.concatenate([relations, rivals]), relations]
        if [len(rows) for rows in self._gradients] != [len(rows) for rows in ids]:
            width = self.tables[0].shape[1]
            self._gradients = [np.zeros((len(rows), width), np.float32) for rows in ids]
            self._ends = Softmax(2 * size, len(entities) - 2 * size, width)
            self._pairs = Softmax(size, len(rivals), width)
        ends, pairs, gradients = self._ends, self._pairs, self._gradients
        candidates = self.tables[0].take(entities[2 * size :], axis=0)
        # A triple's tail query and head query are neighbouring rows, here and in `ends`.
        heads, tails = entities[: 2 * size].reshape(2, size)
        own_ends = np.column_stack([tails, heads, heads, tails]).reshape(-1, 2)
        penalty = self._regularization * float(batch["penalty_share"][0])
        sizes, regularization = np.zeros(size, np.float32), np.float32(penalty / size)

        def forward(start: int) -> None:
            stop = min(start + _BLOCK, size)
            own, both = slice(start, stop), slice(2 * start, 2 * stop)
            given = self._parts, start, stop, entities, relations, *self.tables
            _queries(*given, ends.queries, ends.own, pairs.queries, pairs.own)
            matches = own_ends[both], entities[2 * size :]
            ends.forward(both, candidates, batch["log_expected"], matches, 0.5 / size)
            if len(rivals):
                no_shift, scale = np.zeros(len(rivals), np.float32), self._relation_weight / size
                matches = relations[own, None].repeat(2, axis=1), rivals
                pairs.forward(own, self.tables[1], no_shift, matches, scale)
            pulls = ends.query_gradients, ends.own_weights, pairs.query_gradients, pairs.own_weights
            _pull_back(*given, ends.queries, *pulls, regularization, *gradients, sizes)

        def backward(part: tuple[slice, slice]) -> None:
            ends.backward(part[0], gradients[0][2 * size :])
            pairs.backward(part[1], gradients[1][size:])

        in_parallel(forward, range(0, size, _BLOCK))
        in_parallel(
            backward, zip(*(shares(len(own), _PARTS) for own in (candidates, rivals)), strict=True)
        )
        loss = ends.losses.mean() + self._relation_weight * pairs.losses.mean()
        return RowGradients(float(loss + penalty * sizes.mean()), ids, gradients)


@compiled_sum
def _cubes(parts: int, x: np.ndarray, weight: float, out: np.ndarray) -> np.float32:
    """N3: the sum of the cubed moduli. `out` becomes the gradient of `weight` times that."""
    total, half, triple = np.float32(0), len(x) // 2, np.float32(3 * weight)
    if parts == 1:
        for i in range(len(x)):
            out[i] = triple * abs(x[i]) * x[i]
            total += abs(x[i]) * x[i] * x[i]
        return total
    a, b, real, imaginary = x[:half], x[half:], out[:half], out[half:]
    for i in range(half):
        square = a[i] * a[i] + b[i] * b[i]
        modulus = np.sqrt(square)
        real[i], imaginary[i] = triple * modulus * a[i], triple * modulus * b[i]
        total += square * modulus
    return total


@compiled_sum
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
    own: np.ndarray,
    pairs: np.ndarray,
    own_of_pairs: np.ndarray,
) -> None:
    for n in range(start, stop):
        head, tail = entities[ends[n]], entities[ends[len(relation_ids) + n]]
        for i in range(len(head)):
            queries[2 * n, i] = queries[2 * n + 1, i] = pairs[n, i] = 0
        add_product(parts, head, relations[relation_ids[n]], 1.0, queries[2 * n])
        add_product(parts, tail, reciprocals[relation_ids[n]], 1.0, queries[2 * n + 1])
        add_product(parts, tail, head, -1.0, pairs[n])
        own[2 * n, 0] = own_of_pairs[n, 0] = dot(queries[2 * n], tail)
        own[2 * n + 1, 0] = dot(queries[2 * n + 1], head)
        is_loop = ends[n] == ends[len(relation_ids) + n]
        own[2 * n, 1] = NO_RIVAL if is_loop else dot(queries[2 * n], head)
        own[2 * n + 1, 1] = NO_RIVAL if is_loop else dot(queries[2 * n + 1], tail)
        own_of_pairs[n, 1] = NO_RIVAL


@compiled_sum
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
    of_own: np.ndarray,
    of_pairs: np.ndarray,
    of_own_pairs: np.ndarray,
    regularization: float,
    of_entities: np.ndarray,
    of_relations: np.ndarray,
    of_reciprocals: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """From the gradients of the queries to those of each triple's four rows."""
    size, half = len(relation_ids), np.float32(regularization / 2)
    for n in range(start, stop):
        head, tail = entities[ends[n]], entities[ends[size + n]]
        of_head, of_tail = of_entities[n], of_entities[size + n]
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
            weight = of_own[2 * n + 1, 0] if side else of_own[2 * n, 0] + of_own_pairs[n, 0]
            of_query = of_queries[2 * n + side]
            add_scaled(weight, answer, of_query)
            add_scaled(of_own[2 * n + side, 1], given, of_query)
            add_product(parts, of_query, relation, -1.0, of_given)
            add_product(parts, of_query, given, -1.0, of_relation)
            add_scaled(weight, queries[2 * n + side], of_answer)
            add_scaled(of_own[2 * n + side, 1], queries[2 * n + side], of_given)
