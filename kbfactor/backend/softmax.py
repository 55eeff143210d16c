"""A softmax over shared candidates on the CPU, whose gradient is sparse.

Of a softmax's three matrix products, two are for its gradient, and nearly all their weights are
tiny. Here a weight under `least` is raised to it or dropped, at random and without bias, so a
query keeps at most 1 / `least` rivals, and only the forward product is dense.
"""

import numpy as np

from kbfactor.compiled import compiled, compiled_sum

_FAINTEST = np.float32(-60)  # in logs; denormal numbers are slow


class Softmax:
    """Room for the queries of one step. `forward` takes blocks of them, on any threads."""

    def __init__(self, count: int, width: int, least: float) -> None:
        self.queries, self.query_gradients = np.zeros((2, count, width), np.float32)
        self.true, self.true_weights, self.losses = np.zeros((3, count), np.float32)
        self._least = np.float32(least)
        self._rivals = np.zeros((count, int(1 / least) + 2), np.int32)  # each row ends with -1
        self._weights = np.zeros(self._rivals.shape, np.float32)

    def forward(
        self,
        rows: slice,
        candidates: np.ndarray,
        shifts: np.ndarray,
        is_answer: tuple[np.ndarray, np.ndarray],
        dice: np.ndarray,
        scale: float,
    ) -> None:
        """From `queries` and `true`: `losses`, and the gradients of `scale` times their sum.

        `is_answer` holds the ids of the answers and of the candidates; a match is no rival.
        `query_gradients` lack the true answer's term, whose factor is in `true_weights`.
        """
        logits, true = self.queries[rows] @ candidates.T, self.true[rows]
        _centre(logits, true, shifts, *is_answer)
        own, others = np.exp(true), np.exp(logits, out=logits)
        totals = own + others.sum(axis=1)
        self.losses[rows] = np.log(totals) - true
        self.true_weights[rows] = scale * (own / totals - 1)
        lists = self._rivals[rows], self._weights[rows]
        _pick_rivals(others, totals * self._least, dice, np.float32(scale) / totals, *lists)
        _query_gradients(*lists, candidates, self.query_gradients[rows])

    def backward(self, candidates: slice, out: np.ndarray) -> None:
        """Write the gradients of some candidates into their rows of `out`."""
        out[candidates] = 0
        lists = self._rivals, self._weights
        _candidate_gradients(*lists, self.queries, candidates.start, candidates.stop, out)


@compiled
def _centre(
    logits: np.ndarray, true: np.ndarray, shifts: np.ndarray, answers: np.ndarray, ids: np.ndarray
) -> None:
    for query in range(len(logits)):
        row, answer = logits[query], answers[query]
        for column in range(len(row)):
            row[column] = (
                np.float32(-1e30) if ids[column] == answer else row[column] - shifts[column]
            )
        # As integers, the highest is found in vector registers.
        bits, highest = row.view(np.int32), np.int32(-(2**31))
        for column in range(len(row)):
            ordered = np.int32(bits[column] ^ ((bits[column] >> 31) & 0x7FFFFFFF))
            highest = max(highest, ordered)
        top = max(true[query], np.int32(highest ^ ((highest >> 31) & 0x7FFFFFFF)).view(np.float32))
        true[query] -= top
        for column in range(len(row)):
            row[column] = max(row[column] - top, _FAINTEST)


@compiled
def _pick_rivals(
    masses: np.ndarray,
    least: np.ndarray,
    dice: np.ndarray,
    scales: np.ndarray,
    rivals: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Systematic sampling: the small masses are laid end to end, and cut at even gaps."""
    for query in range(len(masses)):
        gap, count = least[query], 0
        to_next = gap * dice[query]
        for column in range(masses.shape[1]):
            mass = masses[query, column]
            to_next -= mass
            if to_next < 0 and count < rivals.shape[1] - 1:
                mass = max(mass, gap)
                to_next += mass
                rivals[query, count], weights[query, count] = column, mass * scales[query]
                count += 1
        rivals[query, count] = -1


@compiled_sum
def _query_gradients(
    rivals: np.ndarray, weights: np.ndarray, candidates: np.ndarray, out: np.ndarray
) -> None:
    for query in range(len(rivals)):
        for column in range(out.shape[1]):
            out[query, column] = 0
        for place in range(rivals.shape[1]):
            rival, weight = rivals[query, place], weights[query, place]
            if rival < 0:
                break
            for column in range(out.shape[1]):
                out[query, column] += weight * candidates[rival, column]


@compiled_sum
def _candidate_gradients(
    rivals: np.ndarray,
    weights: np.ndarray,
    queries: np.ndarray,
    first: int,
    stop: int,
    out: np.ndarray,
) -> None:
    for query in range(len(rivals)):
        for place in range(rivals.shape[1]):
            rival, weight = rivals[query, place], weights[query, place]
            if rival < 0 or rival >= stop:
                break
            if rival >= first:
                for column in range(out.shape[1]):
                    out[rival, column] += weight * queries[query, column]
