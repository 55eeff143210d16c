"""A softmax over shared candidates on the CPU, with its gradients."""

import numpy as np

from kbfactor.core.compiled import compiled, compiled_sum

NO_RIVAL = -1e4
_FAINTEST = np.float32(-30)  # in logs; denormal numbers are slow


class Softmax:
    """Room for the queries of one step. `forward` takes blocks of them, on any threads."""

    def __init__(self, count: int, candidate_count: int, width: int) -> None:
        self.queries, self.query_gradients = np.zeros((2, count, width), np.float32)
        # A query's own candidates: its answer, and perhaps one rival.
        self.own, self.own_weights = np.zeros((2, count, 2), np.float32)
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
        """From `queries` and `own`: `losses`, and the gradients of `scale` times their sum.

        `ids` are those of the own candidates and of the shared; one that is both counts once.
        `query_gradients` lack the own candidates' terms, whose factors are in `own_weights`.
        """
        weights, own = self._weights[rows], self.own[rows]
        np.matmul(self.queries[rows], candidates.T, out=weights)
        _centre(weights, own, shifts, *ids)
        np.exp(weights, out=weights)  # numba's takes one number at a time
        _normalise(weights, own, np.float32(scale), self.own_weights[rows], self.losses[rows])
        np.matmul(weights, candidates, out=self.query_gradients[rows])

    def backward(self, candidates: slice, out: np.ndarray) -> None:
        """Write the gradients of some candidates into their rows of `out`."""
        np.matmul(self._weights[:, candidates].T, self.queries, out=out[candidates])


@compiled
def _centre(
    logits: np.ndarray, own: np.ndarray, shifts: np.ndarray, own_ids: np.ndarray, ids: np.ndarray
) -> None:
    for query in range(len(logits)):
        row, first, second = logits[query], own_ids[query, 0], own_ids[query, 1]
        for column in range(len(row)):
            is_own = (ids[column] == first) | (ids[column] == second)
            row[column] = np.float32(NO_RIVAL) if is_own else row[column] - shifts[column]
        # As integers, the highest is found in vector registers.
        bits, highest = row.view(np.int32), np.int32(-(2**31))
        for column in range(len(row)):
            ordered = np.int32(bits[column] ^ ((bits[column] >> 31) & 0x7FFFFFFF))
            highest = max(highest, ordered)
        top = np.int32(highest ^ ((highest >> 31) & 0x7FFFFFFF)).view(np.float32)
        top = max(top, own[query, 0], own[query, 1])
        own[query, 0] -= top
        own[query, 1] -= top
        for column in range(len(row)):
            row[column] = max(row[column] - top, _FAINTEST)


@compiled_sum
def _normalise(
    masses: np.ndarray, own: np.ndarray, scale: float, own_weights: np.ndarray, losses: np.ndarray
) -> None:
    for query in range(len(masses)):
        row = masses[query]
        answer, rival = np.exp(max(own[query, 0], _FAINTEST)), np.exp(max(own[query, 1], _FAINTEST))
        total = answer + rival
        for column in range(len(row)):
            total += row[column]
        losses[query], factor = np.log(total) - own[query, 0], scale / total
        own_weights[query, 0], own_weights[query, 1] = answer * factor - scale, rival * factor
        for column in range(len(row)):
            row[column] *= factor
