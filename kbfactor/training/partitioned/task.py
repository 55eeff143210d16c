"""What a worker does: one pass over a task's facts, with the compiled step. It imports no Keras."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.data.index import RELATION
from kbfactor.kernels.row_update import update_rows
from kbfactor.kernels.trilinear_step import TrilinearStep
from kbfactor.training.fast.sampling import BatchSampler
from kbfactor.training.partitioned.schedule import Task


class Rows(NamedTuple):
    """Some rows of a table, with AdaGrad's sums of squares."""

    weights: np.ndarray
    squares: np.ndarray


class Outcome(NamedTuple):
    loss: float  # summed over the facts
    fact_counts: np.ndarray  # for each relation
    relations: list[Rows]  # and then the reciprocals


def train_task(
    settings: Settings, rate: float, task: Task, relations: Sequence[Rows], *parts: Rows
) -> tuple[Any, ...]:
    """Returns an `Outcome`, and then the trained parts. The arguments are left as they were."""
    entities = Rows(*map(np.concatenate, zip(*parts, strict=True)))
    tables = [entities, *(Rows(*map(np.copy, own)) for own in relations)]
    facts = Facts(task.triples, len(entities.weights), len(relations[0].weights))
    batches = BatchSampler(facts, replace(settings, seed=task.seed))
    batches.epochs_begun = task.epoch
    blocks = entities.weights.shape[1] // settings.dim
    step = TrilinearStep(blocks, settings.regularization, settings.relation_weight)
    step.tables, loss = [own.weights for own in tables], 0.0
    batches.on_epoch_begin()
    with threadpool_limits(1, "blas"):
        for index in range(len(batches)):
            found = step.gradients(batches[index][0])
            changes = zip(tables, found.ids, found.rows, strict=True)
            update_rows(((*own, ids, rows) for own, ids, rows in changes), rate, settings.epsilon)
            loss += found.loss * len(facts.triples) / len(batches)

    counts = np.bincount(facts.triples[:, RELATION], minlength=facts.relation_count)
    cuts = np.cumsum([len(part.weights) for part in parts[:-1]], dtype=int)
    trained = map(Rows, *(np.split(own, cuts) for own in entities))
    return Outcome(loss, counts, tables[1:]), *trained


def merge_relations(before: Sequence[Rows], outcomes: Sequence[Outcome]) -> list[Rows]:
    """The mean of the tasks' vectors, each by its facts of the relation. The squares add up."""
    counts = np.stack([own.fact_counts for own in outcomes]) + 1e-6
    shares = (counts / counts.sum(axis=0)).astype(np.float32)[..., None]
    merged = []
    for old, *copies in zip(before, *(own.relations for own in outcomes), strict=True):
        weights, squares = map(np.stack, zip(*copies, strict=True))
        gained = (squares - old.squares).sum(axis=0)
        merged.append(Rows((shares * weights).sum(axis=0), old.squares + gained))
    return merged
