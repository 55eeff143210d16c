"""The loops that draw negatives. `models/negatives.py` says what they draw."""

import numpy as np

from kbfactor.core.compiled import compiled


@compiled
def _random_below(limit: int, stream: np.uint64, position: int) -> np.int64:
    """Return the draw at a position of the stream, by SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = stream + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@compiled
def _step_over(draws: np.ndarray, known: np.ndarray) -> None:
    """Turn each sorted draw n into the n-th entity that is not `known`, with no retries."""
    passed = 0
    for column in range(len(draws)):
        while passed < len(known) and known[passed] <= draws[column] + passed:
            passed += 1
        draws[column] += passed


@compiled
def draw_uniform(
    draws: np.ndarray, limits: np.ndarray, stream: np.uint64, positions: np.ndarray
) -> None:
    """Fill each row of `draws` (n, k) with uniform numbers under the row's limit."""
    count = draws.shape[1]
    for row in range(len(draws)):
        for column in range(count):
            position = positions[row] * count + column
            draws[row, column] = _random_below(limits[row], stream, position)


@compiled
def step_over_known(
    draws: np.ndarray, known: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> None:
    """Make each sorted row of `draws` (n, k) skip its span of the `known` answers."""
    for row in range(len(draws)):
        _step_over(draws[row], known[starts[row] : stops[row]])


@compiled
def fill_partners_first(
    tails: np.ndarray,
    pairs: np.ndarray,
    spans: np.ndarray,
    positions: np.ndarray,
    partners: np.ndarray,
    answer_pairs: np.ndarray,
    entity_count: int,
    count: int,
    stream: np.uint64,
) -> None:
    """Fill `count` columns of `tails` and `pairs` with the negatives of an additive score."""
    taken = np.zeros(entity_count, np.bool_)
    for row in range(len(tails)):
        start, stop, answer_start, answer_stop = spans[row]
        answers = answer_pairs[answer_start:answer_stop]
        position = positions[row] * count
        wrong_partners = stop - start - len(answers)
        strangers = entity_count - (stop - start)
        if not wrong_partners and not strangers:
            tails[row, :count] = 0  # any row will do: the list is not usable
            continue

        near = np.arange(min(wrong_partners, count) if strangers else count)
        if wrong_partners > count:  # Floyd's sample without repeats
            for k in range(count):
                last = wrong_partners - count + k
                draw = _random_below(last + 1, stream, position + k)
                near[k] = last if taken[draw] else draw
                taken[near[k]] = True
            taken[near] = False
        elif wrong_partners:
            near %= wrong_partners
        near.sort()
        near += start
        _step_over(near, answers)

        far = np.empty(count - len(near), np.int64)
        for k in range(len(far)):
            far[k] = _random_below(strangers, stream, position + k)
        far.sort()
        _step_over(far, partners[start:stop])

        i = j = 0
        for k in range(count):
            if j == len(far) or (i < len(near) and partners[near[i]] < far[j]):
                tails[row, k] = partners[near[i]]
                pairs[row, k] = near[i]
                i += 1
            else:
                tails[row, k] = far[j]
                j += 1
