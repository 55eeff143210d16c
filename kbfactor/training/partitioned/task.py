"""What a worker does: one pass over a task's facts, with the compiled step. It imports no Keras."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kbfactor.core.compiled import one_blas_thread
from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.data.index import RELATION
from kbfactor.kernels.softmax_step import Rows, SoftmaxStep
from kbfactor.training.partitioned.schedule import Task
from kbfactor.training.sampling import BatchSampler


class Outcome(NamedTuple):
    """What a task returns beside its entities."""

    loss: float  # summed over the facts
    fact_counts: np.ndarray  # for each relation
    relations: list[Rows]  # and then the reciprocals


def train_task(
    settings: Settings, rate: float, task: Task, relations: Sequence[Rows], *parts: Rows
) -> tuple[Any, ...]:
    """Return an `Outcome`, and then the trained parts. The arguments are left as they were."""
    entities = Rows(*map(np.concatenate, zip(*parts, strict=True)))
    tables = [entities, *(Rows(*map(np.copy, table)) for table in relations)]
    facts = Facts(task.triples, len(entities.weights), len(relations[0].weights))
    batches = BatchSampler(facts, replace(settings, seed=task.seed))
    batches.epochs_begun = task.epoch
    blocks = entities.weights.shape[1] // settings.dim
    step = SoftmaxStep(blocks, settings)
    loss = 0.0
    batches.on_epoch_begin()
    with one_blas_thread():
        for index in range(len(batches)):
            batch_loss = step(batches[index][0], tables, rate, settings.epsilon)
            loss += batch_loss * len(facts.triples) / len(batches)

    counts = np.bincount(facts.triples[:, RELATION], minlength=facts.relation_count)
    cuts = np.cumsum([len(part.weights) for part in parts[:-1]], dtype=int)
    trained = map(Rows, *(np.split(array, cuts) for array in entities))
    return Outcome(loss, counts, tables[1:]), *trained


def merge_relations(before: Sequence[Rows], outcomes: Sequence[Outcome]) -> list[Rows]:
    """Return the tasks' mean vectors, weighted by their facts. The squares add up."""
    counts = np.stack([outcome.fact_counts for outcome in outcomes]) + 1e-6
    shares = (counts / counts.sum(axis=0)).astype(np.float32)[..., None]
    merged = []
    for old, *copies in zip(before, *(outcome.relations for outcome in outcomes), strict=True):
        weights, squares = map(np.stack, zip(*copies, strict=True))
        gained = (squares - old.squares).sum(axis=0)
        merged.append(Rows((shares * weights).sum(axis=0), old.squares + gained))
    return merged
