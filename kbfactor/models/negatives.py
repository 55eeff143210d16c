"""The paper's uniform negatives: corrupted tails, corrupted heads, and F's pairs."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kbfactor.core.compiled import compiled, in_parallel, shares
from kbfactor.data.dataset import Facts
from kbfactor.data.index import SIDE_COLUMNS, Groups, pair_keys, query_keys

_KINDS = ("tail", "head", "pair", "shared")
_MAX_HELD = 250_000_000  # ids of one kind: up to a gigabyte
_SHARE = 100_000  # ids in one task; fewer are drawn before a second thread has woken
# `answers`, `negatives` and `usable`, with a row for each triple. Negatives that are fresh in each
# epoch, or too many to hold, are a function `draw(rows, places, epoch)`. `rows` picks the triples,
# and `places` their positions in the epoch's stream of random numbers.
Lists = dict[str, Any]


def draw_negatives(
    facts: Facts,
    kind: str,
    count: int,
    seed: int,
    filtered: bool = True,
    with_oov: bool = False,
    fresh: bool = False,
) -> Lists:
    """For each triple: its true entity or pair in `answers`, and `count` sorted `negatives`.

    `with_oov` adds the OOV row to each list. `usable` is 0 for a query that every entity answers,
    which has no negative, and else 1.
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

    limits = pool - (stops - starts)

    def draw(rows: np.ndarray, places: np.ndarray, epoch: int) -> np.ndarray:
        stream = random_stream(seed, kind, epoch)
        negatives = np.empty((len(rows), count + with_oov), id_type(pool + with_oov))
        if with_oov:
            negatives[:, -1] = pool

        def fill(share: slice) -> None:
            own = rows[share]
            lists = np.empty((len(own), count), np.int32)  # few processors sort 16 bits quickly
            _draw_uniform(lists, limits[own], stream, places[share])
            lists.sort(axis=1)
            if len(known):
                _step_over_known(lists, known, starts[own], stops[own])
            negatives[share, :count] = lists

        in_parallel(fill, shares(len(rows), 1 + negatives.size // _SHARE))
        return negatives

    everyone = np.arange(len(triples))
    return {
        "answers": answers.astype(np.int32),
        "negatives": draw(everyone, everyone, 0) if is_held(len(triples), count, fresh) else draw,
        "usable": usable.astype(np.float32),
    }


def is_held(triple_count: int, count: int, fresh: bool) -> bool:
    """Whether all lists are drawn at once. Otherwise each batch draws its own from the seed."""
    return not fresh and triple_count * count <= _MAX_HELD


def id_type(id_count: int) -> DTypeLike:
    return np.uint16 if id_count <= 2**16 else np.int32


def random_stream(seed: int, kind: str, epoch: int) -> np.uint64:
    return np.random.SeedSequence([seed, _KINDS.index(kind), epoch]).generate_state(1, np.uint64)[0]


@compiled
def random_below(limit: int, stream: np.uint64, place: int) -> np.int64:
    """SplitMix64 (Steele, Lea and Flood 2014): a draw depends on the stream and its place alone."""
    bits = stream + np.uint64(place) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@compiled
def step_over(draws: np.ndarray, known: np.ndarray) -> None:
    """Turn each sorted draw n into the n-th entity that is not `known`, with no retries."""
    passed = 0
    for column in range(len(draws)):
        while passed < len(known) and known[passed] <= draws[column] + passed:
            passed += 1
        draws[column] += passed


@compiled
def _draw_uniform(
    draws: np.ndarray, limits: np.ndarray, stream: np.uint64, places: np.ndarray
) -> None:
    count = draws.shape[1]
    for row in range(len(draws)):
        for column in range(count):
            place = places[row] * count + column
            draws[row, column] = random_below(limits[row], stream, place)


@compiled
def _step_over_known(
    draws: np.ndarray, known: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> None:
    for row in range(len(draws)):
        step_over(draws[row], known[starts[row] : stops[row]])
