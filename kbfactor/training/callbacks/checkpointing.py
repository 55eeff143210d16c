"""Saving a fit after its epochs, and taking it up again."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

import keras

from kbfactor.kernels.buffers import aligned_copy
from kbfactor.models.backend.loops import Watcher
from kbfactor.models.backend.sharing import as_tensor, view_of
from kbfactor.store.checkpoint import Checkpoint
from kbfactor.training.callbacks.monitors import Logs

_TRAINING_PER_SAVE = 50  # an epoch is not saved if saving would then take over 2% of the time


class Resumable(Watcher):
    """It comes after the `watchers`, each of which names its state in `saved`."""

    def __init__(
        self, checkpoint: Checkpoint, name: str, watchers: Sequence[Any], every_epoch: bool = False
    ) -> None:
        super().__init__()
        self._spacing = 0 if every_epoch else _TRAINING_PER_SAVE
        self._checkpoint, self._name, self._next_save = checkpoint, name, 0.0
        self._places = {
            f"{type(watcher).__name__}.{member}": (watcher, member)
            for watcher in watchers
            for member in getattr(watcher, "saved", ())
        }
        self._state = checkpoint.load(name, aligned_copy)

    def restore(self, model: keras.Model) -> int:
        """Give the model its weights and sums, and return the count of epochs to leave out."""
        if not self._state:
            return 0
        for variable, value in zip(
            state_variables(model), self._state.pop("variables"), strict=True
        ):
            variable.assign(as_tensor(value))
        return self._state["done"]

    def on_train_begin(self, logs: Logs | None = None) -> None:
        if self._state:
            for key, place in self._places.items():
                setattr(*place, self._state[key])
        self._state = None

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        done = self.params["epochs"] if self.model.stop_training else epoch + 1
        if (started := perf_counter()) < self._next_save and done < self.params["epochs"]:
            return
        self.sync_weights()
        state = {key: getattr(*place) for key, place in self._places.items()}
        variables = [view_of(variable) for variable in state_variables(self.model)]
        self._checkpoint.save(self._name, state | {"done": done, "variables": variables})
        self._next_save = started + self._spacing * (perf_counter() - started)


def state_variables(model: keras.Model) -> list[keras.Variable]:
    """With the state of any random numbers that a plugin draws."""
    own = [variable for part in model.scorers for variable in part.variables]
    return own + model.optimizer.variables
