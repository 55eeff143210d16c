"""The driver's loop. It hands out the rounds, and shows each to Keras's callbacks as one batch."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import keras

from kbfactor.core.settings import Settings
from kbfactor.core.workers import Workers
from kbfactor.data.dataset import Facts
from kbfactor.models.backend.loops import Watcher
from kbfactor.models.backend.sharing import InPlace
from kbfactor.training.partitioned.schedule import Schedule, Task, draw_schedule, pairings
from kbfactor.training.partitioned.sizing import task_bytes
from kbfactor.training.partitioned.task import Outcome, Rows, merge_relations, train_task


class PartitionedFit:
    """Called in place of `model.fit`. Between epochs, the model has all the weights and sums."""

    def __init__(self, model: Any, facts: Facts, settings: Settings, workers: Workers) -> None:
        assert settings.partitions
        self._model, self._facts, self._settings, self._workers = model, facts, settings, workers
        self._count, self.round_count = settings.partitions, len(pairings(settings.partitions))
        (scorer,) = model.scorers
        tables = (own.table for own in (scorer.entities, scorer.relations, scorer.reciprocals))
        self._tables = [(InPlace(own), InPlace(model.optimizer.accumulator(own))) for own in tables]

    def __call__(self, epochs: int, initial_epoch: int = 0, callbacks: Sequence[Any] = ()) -> None:
        about = {"epochs": epochs, "steps": self.round_count, "verbose": 0}
        watchers = keras.callbacks.CallbackList(list(callbacks), model=self._model, **about)
        self._model.stop_training = False
        # A user's callback may keep an epoch's tensor, which must not change.
        self._is_watched = not all(isinstance(own, Watcher) for own in callbacks)
        watchers.on_train_begin()
        for epoch in range(initial_epoch, epochs):
            watchers.on_epoch_begin(epoch)
            schedule = draw_schedule(self._facts, self._count, self._settings.seed, epoch)
            watchers.on_epoch_end(epoch, self._epoch(schedule, watchers))
            if self._model.stop_training:
                break
        watchers.on_train_end()

    def _epoch(self, schedule: Schedule, watchers: Any) -> dict[str, float]:
        workers, logs, loss, seen = self._workers, {"loss": 0.0}, 0.0, 0
        tables = [Rows(*(own.borrow(self._is_watched) for own in pair)) for pair in self._tables]
        entities, *relations = tables
        parts = [workers.put(Rows(*(own[ids] for own in entities))) for ids in schedule.members]
        # Ray rebuilds a lost part by running its tasks again, so their inputs must outlive them.
        inputs = list(parts) if workers.nodes else []
        for number, tasks in enumerate(schedule.rounds):
            watchers.on_train_batch_begin(number)
            if tasks:
                inputs.append(workers.put(relations))
                outcomes = self._round(tasks, inputs[-1], parts)
                relations = merge_relations(relations, outcomes)
                loss += sum(own.loss for own in outcomes)
                seen += sum(len(task.triples) for task in tasks)
                logs = {"loss": loss / seen}
            watchers.on_train_batch_end(number, logs)
            if self._model.stop_training and seen:
                break

        for ids, part in zip(schedule.members, parts, strict=True):
            entities.weights[ids], entities.squares[ids] = workers.get(part)
        for table, new in zip(tables[1:], relations, strict=True):
            table.weights[:], table.squares[:] = new
        for variable in chain(*self._tables):
            variable.give_back()
        return logs

    def _round(self, tasks: list[Task], relations: Any, parts: list[Any]) -> list[Outcome]:
        """The handles in `parts` become those of the trained parts, which stay where they are."""
        rate = float(self._model.optimizer.learning_rate)
        work, outcomes = partial(train_task, self._settings, rate), []
        memory = task_bytes(self._facts.entity_count, self._settings, self._count)
        for task in tasks:
            given = [task, relations, *(parts[part] for part in task.parts)]
            needs = {"num_returns": 1 + len(task.parts), "memory": memory}
            outcome, *trained = self._workers.submit(work, given, **needs)
            outcomes.append(outcome)
            for part, handle in zip(task.parts, trained, strict=True):
                parts[part] = handle
        return [self._workers.get(outcome) for outcome in outcomes]
