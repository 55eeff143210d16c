"""The driver's loop. It hands out the rounds, and shows each to Keras's callbacks as one batch."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras

from kbfactor.core.settings import Settings
from kbfactor.core.workers import Workers
from kbfactor.data.dataset import Facts
from kbfactor.kernels.softmax_step import Rows
from kbfactor.training.loops import SharedTables, user_callbacks
from kbfactor.training.partitioned.schedule import Schedule, Task, draw_schedule, pairings
from kbfactor.training.partitioned.sizing import task_bytes
from kbfactor.training.partitioned.task import Outcome, merge_relations, train_task


class PartitionedFit:
    """Called in place of `model.fit`. Between epochs, the model has all the weights and sums."""

    def __init__(self, model: Any, facts: Facts, settings: Settings, workers: Workers) -> None:
        assert settings.partitions
        self._model = model
        self._facts = facts
        self._settings = settings
        self._workers = workers
        self._count = settings.partitions
        self.round_count = len(pairings(settings.partitions))
        (scorer,) = model.scorers
        self._tables = SharedTables(scorer, model.optimizer)

    def __call__(self, epochs: int, initial_epoch: int = 0, callbacks: Sequence[Any] = ()) -> None:
        hooks = keras.callbacks.CallbackList(
            list(callbacks), model=self._model, epochs=epochs, steps=self.round_count, verbose=0
        )
        self._model.stop_training = False
        # A user's callback may keep an epoch's tensor, which must not change.
        as_new = bool(user_callbacks(callbacks))
        hooks.on_train_begin()
        for epoch in range(initial_epoch, epochs):
            hooks.on_epoch_begin(epoch)
            schedule = draw_schedule(self._facts, self._count, self._settings.seed, epoch)
            logs = self._epoch(schedule, self._tables.borrow(as_new), hooks)
            self._tables.give_back()
            hooks.on_epoch_end(epoch, logs)
            if self._model.stop_training:
                break
        hooks.on_train_end()

    def _epoch(self, schedule: Schedule, tables: list[Rows], hooks: Any) -> dict[str, float]:
        """Train the `tables` in place for one epoch, and return its logs."""
        workers = self._workers
        logs = {"loss": 0.0}
        loss = 0.0
        seen = 0
        entities, *relations = tables
        parts = [workers.put(Rows(*(array[ids] for array in entities))) for ids in schedule.members]
        # Ray rebuilds a lost part by running its tasks again, so their inputs must outlive them.
        inputs = list(parts) if workers.nodes else []
        for number, tasks in enumerate(schedule.rounds):
            hooks.on_train_batch_begin(number)
            if tasks:
                inputs.append(workers.put(relations))
                outcomes = self._round(tasks, inputs[-1], parts)
                relations = merge_relations(relations, outcomes)
                loss += sum(outcome.loss for outcome in outcomes)
                seen += sum(len(task.triples) for task in tasks)
                logs = {"loss": loss / seen}
            hooks.on_train_batch_end(number, logs)
            if self._model.stop_training and seen:
                break

        for ids, part in zip(schedule.members, parts, strict=True):
            entities.weights[ids], entities.squares[ids] = workers.get(part)
        for table, new in zip(tables[1:], relations, strict=True):
            table.weights[:], table.squares[:] = new
        return logs

    def _round(self, tasks: list[Task], relations: Any, parts: list[Any]) -> list[Outcome]:
        """Run the tasks. The handles in `parts` become those of the trained parts."""
        rate = float(self._model.optimizer.learning_rate)
        work = partial(train_task, self._settings, rate)
        outcomes = []
        memory = task_bytes(self._facts.entity_count, self._settings, self._count)
        for task in tasks:
            given = [task, relations, *(parts[part] for part in task.parts)]
            outcome, *trained = self._workers.submit(
                work, given, num_returns=1 + len(task.parts), memory=memory
            )
            outcomes.append(outcome)
            for part, handle in zip(task.parts, trained, strict=True):
                parts[part] = handle
        return [self._workers.get(outcome) for outcome in outcomes]
