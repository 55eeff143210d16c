"""The compiled steps under Keras's `fit`, which then only counts batches and calls the callbacks.

A compiled step works on the weights in NumPy. Its loop borrows them for its first batch, and gives
them back whenever a callback might look at them.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from kbfactor.kernels.buffers import aligned_copy
from kbfactor.kernels.lists.step import ListStep, Term
from kbfactor.kernels.lists.table import Table
from kbfactor.kernels.softmax_step import Rows, SoftmaxStep
from kbfactor.models.backend import Tensor, as_tensor, view_of
from kbfactor.models.batches import Batch
from kbfactor.models.objective import candidate_vectors
from kbfactor.models.scorers.vectors import Vectors
from kbfactor.training.steps import FORMULAS, compiled_loss

_BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")


class SyncingCallback(keras.callbacks.Callback):
    """A callback that calls `sync_weights` before it touches the weights or AdaGrad's sums.

    With no other kind of callback, a loop need not copy its tables after every epoch.
    """

    def sync_weights(self) -> None:
        if loop := getattr(self.model, "loop", None):
            loop.give_back()


def user_callbacks(callbacks: Sequence[Any]) -> list[Any]:
    """Return those that may read, keep or change the weights without warning."""
    return [callback for callback in callbacks if not isinstance(callback, SyncingCallback)]


def watches_batches(callbacks: Sequence[Any]) -> bool:
    """Return whether one of the user's callbacks acts on every batch."""
    return any(map(_has_batch_hook, user_callbacks(callbacks)))


class Loop(keras.callbacks.Callback):
    """`step` stands in for the model's train function. The loop must be the first callback."""

    def __init__(self, batches: keras.utils.PyDataset, callbacks: Sequence[Any]) -> None:
        super().__init__()
        self._batches = batches
        self._user_callbacks = user_callbacks(callbacks)
        self._syncs_every_batch = watches_batches(callbacks)
        self._steps_since_borrowing = 0
        self.logs: dict[str, float] = {}  # of the epoch in hand

    def step(self, indices: Iterator[Tensor]) -> dict[str, float]:
        """Train on the next batch, and return the epoch's mean loss so far."""
        if (index := int(next(indices))) == 0:
            self._batches.on_epoch_begin()
        if not self._steps_since_borrowing:
            self._borrow()
        batch = self._batches[index][0]
        loss = self._learn(batch, float(self.model.optimizer.learning_rate))
        self._loss_sum += loss * len(batch["triples"])
        self._triple_count += len(batch["triples"])
        self._steps_since_borrowing += 1
        self.logs = {"loss": self._loss_sum / self._triple_count}
        return self.logs

    def give_back(self) -> None:
        """Bring the model's weights and its optimizer up to date."""
        if steps := self._steps_since_borrowing:
            self._steps_since_borrowing = 0
            self.model.optimizer.iterations.value.assign_add(steps, read_value=False)
            self._give_back()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._loss_sum = 0.0
        self._triple_count = 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._syncs_every_batch:
            self.give_back()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.logs = {}
        if self._user_callbacks:
            self.give_back()

    def on_train_end(self, logs: Any = None) -> None:
        self.give_back()

    def _borrow(self) -> None:
        """Take the weights and AdaGrad's sums into NumPy."""
        raise NotImplementedError

    def _give_back(self) -> None:
        """Undo `_borrow`."""
        raise NotImplementedError

    def _learn(self, batch: Batch, rate: float) -> float:
        """Take one step, and return its loss."""
        raise NotImplementedError


def _has_batch_hook(callback: Any) -> bool:
    return any(
        getattr(getattr(callback, hook), "__func__", None)
        is not getattr(keras.callbacks.Callback, hook)
        for hook in _BATCH_HOOKS
    )


class ListLoop(Loop):
    """Drives the compiled step of the paper's recipes, on copies of the tables."""

    def _borrow(self) -> None:
        objective = self.model.objective
        self._tables: dict[Vectors, Table] = {}
        for part in self.model.scorers:
            if part.corrupts:
                for vectors in (candidate_vectors(part), part.relations):
                    self._tables[vectors] = self._copy(vectors, objective.table_penalty(part))

        def term(part: Any, kind: str) -> Term:
            candidates = self._tables[candidate_vectors(part)]
            relations = self._tables[part.relations]
            penalties = objective.batch_penalties(part)
            return Term(FORMULAS[type(part)], kind, candidates, relations, *penalties)

        lists: list[Any] = [
            (compiled_loss(loss), [term(part, kind) for part, kind in terms])
            for loss, terms in objective.lists(self.model.scorers)
        ]
        self._step = ListStep(lists)

    def _copy(self, vectors: Vectors, penalty: float) -> Table:
        optimizer = self.model.optimizer
        return Table(
            [view_of(vectors.table), view_of(vectors.oov)],
            [view_of(optimizer.accumulator(weight)) for weight in _trained(vectors)],
            unit_norm=bool(vectors.table.constraint),
            penalty=penalty,
            epsilon=optimizer.epsilon,
        )

    def _give_back(self) -> None:
        for vectors, table in self._tables.items():
            for weight, (values, squares) in zip(_trained(vectors), table.trained(), strict=True):
                weight.assign(values)
                self.model.optimizer.accumulator(weight).assign(squares)
        del self._step, self._tables

    def _learn(self, batch: Batch, rate: float) -> float:
        return self._step(batch, rate)


def _trained(vectors: Vectors) -> list[keras.Variable]:
    return [weight for weight in (vectors.table, vectors.oov) if weight.trainable]


class SoftmaxLoop(Loop):
    """Drives the compiled step of `fast`, in place."""

    def on_train_begin(self, logs: Any = None) -> None:
        model = self.model
        self._steps = [SoftmaxStep(part.entity_parts, model.settings) for part in model.scorers]
        self._shared = [SharedTables(part, model.optimizer) for part in model.scorers]

    def _borrow(self) -> None:
        # A user's callback may have kept the last epoch's tensor, which must not change.
        as_new = bool(self._user_callbacks) and not self._triple_count
        self._tables = [shared.borrow(as_new) for shared in self._shared]

    def _give_back(self) -> None:
        for shared in self._shared:
            shared.give_back()
        del self._tables

    def _learn(self, batch: Batch, rate: float) -> float:
        parts = zip(self._steps, self._tables, strict=True)
        return sum(
            step(batch, tables, rate, self.model.optimizer.epsilon) for step, tables in parts
        )


class SharedTables:
    """A scorer's entities, relations and reciprocals, as arrays that a step may write to.

    On a CPU the arrays share their memory with the Keras variables.
    """

    def __init__(self, scorer: Any, optimizer: Any) -> None:
        self._variables = []
        for vectors in (scorer.entities, scorer.relations, scorer.reciprocals):
            self._variables += [vectors.table, optimizer.accumulator(vectors.table)]
        self._arrays = [np.empty(0)] * len(self._variables)

    def borrow(self, as_new: bool) -> list[Rows]:
        """Return each table with its sums. With `as_new`, no earlier tensor shares their memory."""
        for index, variable in enumerate(self._variables):
            values = view_of(variable)
            # Memory that came from elsewhere is copied too, since another variable may share it.
            if as_new or not np.may_share_memory(values, self._arrays[index]):
                self._arrays[index] = np.empty(0)  # first, so that two copies never coexist
                self._arrays[index] = aligned_copy(values)
                variable.assign(as_tensor(self._arrays[index]))
        return list(map(Rows, self._arrays[::2], self._arrays[1::2]))

    def give_back(self) -> None:
        """Bring the variables up to date."""
        for variable, array in zip(self._variables, self._arrays, strict=True):
            variable.assign(as_tensor(array))
