"""An epoch's plan: the entities of each part, and the facts of each task."""

from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, TAIL


class Task(NamedTuple):
    """One worker's facts. An entity's id is its row when the `parts` are put end to end."""

    parts: tuple[int, ...]
    triples: np.ndarray
    seed: int
    epoch: int


class Schedule(NamedTuple):
    members: list[np.ndarray]  # the entities of each part
    rounds: list[list[Task]]  # the tasks of one round share no part


def pairings(count: int) -> list[list[tuple[int, ...]]]:
    """Return a round-robin tournament, in which each of `count` parts meets each other once."""
    if count == 1:
        return [[(0,)]]
    last = count - 1 + count % 2  # with an odd count, whoever meets `last` sits the round out
    rounds = [
        [(turn, last), *(((turn + n) % last, (turn - n) % last) for n in range(1, (last + 1) // 2))]
        for turn in range(last)
    ]
    return [[pair for pair in pairs if count not in pair] for pairs in rounds]


def draw_schedule(facts: Facts, count: int, seed: int, epoch: int) -> Schedule:
    """Return the parts and the tasks of one epoch.

    A task has both buckets between its two parts, and a share of the facts within each.
    Entities are each other's negatives only within a task, so each epoch draws its parts afresh.
    """
    random = np.random.default_rng([seed, epoch])
    pairs = pairings(count)
    part_of = _deal(facts.entity_occurrences, count, random)
    members = [np.flatnonzero(part_of == part) for part in range(count)]
    row_of = np.empty(facts.entity_count, np.int32)
    for entities in members:
        row_of[entities] = np.arange(len(entities))
    task_of_bucket = np.zeros((count, count), np.int32)
    for number, parts in enumerate(chain(*pairs)):
        task_of_bucket[parts[0], parts[-1]] = task_of_bucket[parts[-1], parts[0]] = number

    first, second = (part_of[facts.triples[:, end]] for end in (HEAD, TAIL))
    within = np.flatnonzero(first == second)
    second[within] = (first[within] + random.integers(1, max(2, count), len(within))) % count
    task_of = task_of_bucket[first, second]
    ends = np.cumsum(np.bincount(task_of, minlength=sum(map(len, pairs))))
    rows_by_task = np.split(np.argsort(task_of, kind="stable"), ends[:-1])

    def make_task(parts: tuple[int, ...], rows: np.ndarray) -> Task:
        triples = facts.triples[rows]
        ids = triples[:, [HEAD, TAIL]]
        triples[:, [HEAD, TAIL]] = row_of[ids] + (part_of[ids] != parts[0]) * len(members[parts[0]])
        return Task(parts, triples, int(random.integers(2**32)), epoch)

    tasks = map(make_task, chain(*pairs), rows_by_task)
    rounds = [[task for task in islice(tasks, len(turn)) if len(task.triples)] for turn in pairs]
    return Schedule(members, rounds)


def _deal(degrees: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Return each entity's part, dealt in order of degree so that the tasks are of one size."""
    hands = random.permuted(np.tile(np.arange(count), (-(-len(degrees) // count), 1)), axis=1)
    part_of = np.empty(len(degrees), np.int32)
    part_of[np.lexsort((random.random(len(degrees)), -degrees))] = hands.ravel()[: len(degrees)]
    return part_of
