"""Training on several machines. Each holds the whole model, and takes a part of every batch.

Workers send the chief the gradients of the rows that they touched, and all apply the sums that it
sends back. Everything else is the chief's: checks, checkpoints, paths and the run.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from time import monotonic
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from kbfactor.core.errors import ClusterError, InputError
from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.kernels.row_update import RowGradients
from kbfactor.training.build import build_batches, build_model
from kbfactor.training.callbacks.checkpointing import state_variables
from kbfactor.training.distributed.gradients import summed
from kbfactor.training.distributed.tf_config import Membership

if TYPE_CHECKING:
    from kbfactor.training.distributed.transport import Channel, Message

_PIECE = 2**23  # numbers in one message, far under its limit of 2 GB


class _FitOver(Exception):
    """The chief has ended a fit before its last epoch."""


class _Member:
    def __init__(self, channels: list["Channel"], membership: Membership) -> None:
        self._channels, self._place, self._count = channels, membership.place, len(membership.tasks)

    def tell(self, kind: str, arrays: Any = (), **note: Any) -> None:
        from kbfactor.training.distributed.transport import Message

        content = Message({"kind": kind, **note}, arrays).packed()
        for channel in self._channels:
            channel.send(content)

    def _hear(self, channel: "Channel", *kinds: str) -> "Message":
        """Other kinds are passed over: a worker starts on a step before it hears of the end."""
        while (message := channel.receive()).note["kind"] not in kinds:
            if message.note["kind"] == "error":
                raise ClusterError(f"The cluster's {channel.other} stopped: {message.note['text']}")
        return message

    def _tell_gradients(self, gradients: RowGradients, **note: Any) -> None:
        self.tell("step", gradients.ids + gradients.rows, loss=gradients.loss, **note)


class Chief(_Member):
    traffic: dict[str, float] | None = None

    def agree(self, request: dict[str, Any]) -> None:
        for channel in self._channels:
            theirs = self._hear(channel, "request").note["request"]
            if differing := [name for name in request if theirs.get(name) != request[name]]:
                raise InputError(
                    f"The cluster's {channel.other} differs from the chief in its "
                    f"{', '.join(differing)}. Give every task the same data, options and version."
                )

    @contextmanager
    def leading(self, model: Any, batches: Any, facts: Facts, settings: Settings) -> Iterator[None]:
        """Within it, the workers follow the model's fit from today's weights."""
        if min(settings.batch_size, len(facts.triples)) < self._count:
            raise InputError(f"--batch-size is for all {self._count} workers together. Raise it.")
        sizes = len(facts.triples), facts.entity_count, facts.relation_count
        self.tell("fit", settings=asdict(settings), sizes=sizes, done=batches.epochs_begun)
        for array in (facts.triples, *(np.asarray(own.value) for own in state_variables(model))):
            for start in range(0, array.size, _PIECE):
                self.tell("piece", [array.reshape(-1)[start : start + _PIECE]])
        share, steps, before = batches.share_with(0, self._count), 0, self._bytes

        def exchange(own: RowGradients) -> RowGradients:
            nonlocal steps
            theirs = [(1.0, _gradients(self._hear(channel, "step"))) for channel in self._channels]
            total = summed([(share, own), *theirs])
            # A callback, which only the chief has, may have changed the rate.
            self._tell_gradients(total, rate=float(model.optimizer.learning_rate))
            steps += 1
            return total

        model.exchange = exchange
        yield
        self.traffic = {
            "workers": self._count,
            "bytes_per_step": round((self._bytes - before) / max(1, steps)),
        }
        self.tell("fit over")
        for channel in self._channels:
            self._hear(channel, "idle")

    @property
    def _bytes(self) -> int:
        return sum(channel.traffic for channel in self._channels)


class Follower(_Member):
    def agree(self, request: dict[str, Any]) -> None:
        self.tell("request", request=request)

    def follow(self) -> None:
        """Until the chief has saved the run, so that no scheduler ends the job before that."""
        while (note := self._hear(self._channels[0], "fit", "end").note)["kind"] == "fit":
            with suppress(_FitOver):
                self._fit(Settings(**note["settings"]), note["sizes"], note["done"])
                self._hear(self._channels[0], "fit over")
            self.tell("idle")

    def _fit(self, settings: Settings, sizes: list[int], done: int) -> None:
        facts = Facts(self._array((sizes[0], 3)), *sizes[1:])
        model: Any = build_model(facts, settings)
        for variable in state_variables(model):
            variable.assign(self._array(variable.shape))
        batches: Any = build_batches(facts, model.corrupts, settings)
        batches.epochs_begun, share = done, batches.share_with(self._place, self._count)

        def exchange(own: RowGradients) -> RowGradients:
            self._tell_gradients(summed([(share, own)]))
            if (reply := self._hear(self._channels[0], "step", "fit over")).note["kind"] != "step":
                raise _FitOver
            model.optimizer.learning_rate = reply.note["rate"]
            return _gradients(reply)

        model.exchange = exchange
        model.fit(batches, initial_epoch=done, epochs=settings.epochs, verbose=0)

    def _array(self, shape: tuple[int, ...]) -> np.ndarray:
        count = -(-int(np.prod(shape)) // _PIECE)
        pieces = [self._hear(self._channels[0], "piece").arrays[0] for _ in range(count)]
        return np.concatenate(pieces).reshape(shape)


@contextmanager
def joined(membership: Membership, say: Callable[[str], None]) -> Iterator[Chief | Follower]:
    """However the block ends, the others hear of it."""
    if keras.backend.backend() != "tensorflow":
        raise InputError(
            "A cluster needs Keras's TensorFlow backend. Unset TF_CONFIG or KERAS_BACKEND."
        )
    from kbfactor.training.distributed import transport

    tasks, place = tuple(transport.Task(*own) for own in membership.tasks), membership.place
    say(f"Joining a cluster of {len(tasks)} as {tasks[place]}. --ray sends far fewer bytes.")
    channels = [
        transport.Channel(tasks, tasks[place], other)
        for other in (tasks[:1] if place else tasks[1:])
    ]
    present: list[Channel] = []
    member = (Follower if place else Chief)(present, membership)
    try:
        deadline = monotonic() + transport.SECONDS_TO_COME
        for channel in channels:
            channel.wait_until_there(deadline)
            present.append(channel)
        yield member
    except BaseException as error:
        member.tell("error", text=str(error) or "it was interrupted. Go on with --resume.")
        raise
    if not place:
        member.tell("end")


def _gradients(message: "Message") -> RowGradients:
    count = len(message.arrays) // 2
    return RowGradients(message.note["loss"], [*message.arrays[:count]], [*message.arrays[count:]])
