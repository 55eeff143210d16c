"""The paper's negatives: uniform, drawn once, and kept for all epochs."""

import numpy as np

from kbfactor.compiled import compiled, in_parallel, shares
from kbfactor.data.dataset import Facts
from kbfactor.data.index import SIDE_COLUMNS, Groups, pair_keys, query_keys

_KINDS = ("tail", "head", "pair")


def draw_negatives(
    facts: Facts, kind: str, count: int, seed: int, filtered: bool = True
) -> dict[str, np.ndarray]:
    """For each triple: its true entity or pair in `answers`, and `count` sorted `negatives`.

    `usable` is 0 for a query that every entity answers, which has no negative, and else 1.
    """
    triples = facts.triples
    known = np.empty(0, np.int32)
    starts = stops = np.zeros(len(triples), np.intp)
    if kind == "pair":
        pairs, answers = np.unique(pair_keys(triples), return_inverse=True)
        pool = len(pairs)
    else:
        answers, pool = triples[:, SIDE_COLUMNS[kind][1]], facts.entity_count
        if filtered:
            groups = Groups.answers(triples, kind)
            known, (starts, stops) = groups.values, groups.spans(query_keys(triples, kind))
    usable = stops - starts < pool
    stops = np.where(usable, stops, starts)

    negatives = np.empty((len(triples), count), np.uint16 if pool <= 2**16 else np.int32)
    stream = np.random.SeedSequence([seed, _KINDS.index(kind)]).generate_state(1, np.uint64)[0]

    def draw(rows: slice) -> None:
        _draw_uniform(negatives[rows], pool - (stops - starts)[rows], stream, rows.start)
        negatives[rows].sort(axis=1)
        _step_over_known(negatives[rows], known, starts[rows], stops[rows])

    in_parallel(draw, shares(len(triples)))
    return {
        "answers": answers.astype(np.int32),
        "negatives": negatives,
        "usable": usable.astype(np.float32),
    }


@compiled
def _draw_uniform(draws: np.ndarray, limits: np.ndarray, stream: np.uint64, first_row: int) -> None:
    """SplitMix64 (Steele, Lea and Flood 2014): a draw depends on the stream and its place alone."""
    rows, count = draws.shape
    for row in range(rows):
        for column in range(count):
            bits = stream + np.uint64((first_row + row) * count + column) * np.uint64(
                0x9E3779B97F4A7C15
            )
            bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            draws[row, column] = (bits >> np.uint64(32)) * np.uint64(limits[row]) >> np.uint64(32)


@compiled
def _step_over_known(
    draws: np.ndarray, known: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> None:
    """Turn each sorted draw n into the n-th entity that is no known answer, with no retries."""
    for row in range(len(draws)):
        answers, passed = known[starts[row] : stops[row]], 0
        for column in range(draws.shape[1]):
            while passed < len(answers) and answers[passed] <= draws[row, column] + passed:
                passed += 1
            draws[row, column] += passed
