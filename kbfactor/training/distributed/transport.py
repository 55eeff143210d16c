"""Messages between the tasks of a cluster, through a queue on each one's `tf.distribute.Server`.

`MultiWorkerMirroredStrategy` is not used: it cannot start once TensorFlow has run, it waits an hour
for an absent worker, and it gathers sparse gradients without summing their repeated rows.
"""

import io
import json
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from time import monotonic, sleep
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kbfactor.core.errors import ClusterError, InputError

SECONDS_TO_COME = 90
_SECONDS_TO_ANSWER = 45
_SECONDS_BETWEEN_CHECKS = 2


class Task(NamedTuple):
    job: str
    position: int
    address: str

    def __str__(self) -> str:
        return f"{self.job} {self.position} at {self.address}"


class Message(NamedTuple):
    note: dict[str, Any]
    arrays: Sequence[np.ndarray] = ()

    def packed(self) -> bytes:
        file = io.BytesIO()
        for array in (np.array(json.dumps([self.note, len(self.arrays)])), *self.arrays):
            np.save(file, array, allow_pickle=False)
        return file.getvalue()

    @classmethod
    def unpacked(cls, content: bytes) -> "Message":
        file = io.BytesIO(content)
        note, count = json.loads(np.load(file, allow_pickle=False).item())
        return cls(note, [np.load(file, allow_pickle=False) for _ in range(count)])


class Channel:
    """Between this task and one other. A message that was sent outlives its sender."""

    def __init__(self, tasks: tuple[Task, ...], own: Task, other: Task) -> None:
        self.other, self.traffic = other, 0  # in bytes, both ways
        self._is_alive = True
        target = _server(tasks, own).target
        self._inbox, self._outbox = _Queue(target, own, own, other), _Queue(target, own, other, own)

    def wait_until_there(self, deadline: float) -> None:
        while not self._is_listening():  # TensorFlow's own wait fills the log
            if monotonic() > deadline:
                raise InputError(
                    f"The cluster's {self.other} did not come within {SECONDS_TO_COME} seconds. "
                    "Start every task of TF_CONFIG, and check that they reach each other's ports."
                )
            sleep(0.2)

    def send(self, content: bytes) -> None:
        """If the task is gone, the next `receive` says so, or gives its last word."""
        self.traffic += len(content)
        self._is_alive = self._is_alive and self._outbox.put(content)

    def receive(self) -> Message:
        """It waits for as long as the other task is alive."""
        while (content := self._inbox.take()) is None:
            if not self._is_alive:
                raise ClusterError(
                    f"The cluster's {self.other} is gone. Start every task again with --resume."
                )
            self._is_alive = self._is_listening() and self._outbox.answers()
        self.traffic += len(content)
        return Message.unpacked(content)

    def _is_listening(self) -> bool:
        host, _, port = self.other.address.rpartition(":")
        with suppress(OSError), socket.create_connection((host.strip("[]"), int(port)), 10):
            return True
        return False


class _Queue:
    """On the `host`, for what the `sender` writes, as the task `own` reaches it."""

    def __init__(self, target: str, own: Task, host: Task, sender: Task) -> None:
        devices, v1 = [f"/job:{x.job}/task:{x.position}" for x in (host, own)], tf.compat.v1
        with tf.Graph().as_default() as graph, graph.device(f"{devices[0]}/cpu:0"):
            name = f"{sender.job}{sender.position}"
            queue = tf.queue.FIFOQueue(64, tf.string, (), shared_name=name)
            self._content, self._size = v1.placeholder(tf.string, ()), queue.size()
            self._put, self._take = queue.enqueue(self._content), queue.dequeue()
        # A session that sees no other task waits for none.
        config = v1.ConfigProto(
            device_filters=devices, operation_timeout_in_ms=1000 * _SECONDS_TO_ANSWER
        )
        self._session = v1.Session(target, graph, config)

    def put(self, content: bytes) -> bool:
        return self._runs(self._put, {self._content: content})

    def answers(self) -> bool:
        return self._runs(self._size, None)

    def take(self) -> bytes | None:
        """None after a short wait. A dequeue that timed out could lose a message."""
        started = monotonic()
        while not self._session.run(self._size):
            if (waited := monotonic() - started) > _SECONDS_BETWEEN_CHECKS:
                return None
            sleep(waited / 10)
        return self._session.run(self._take)

    def _runs(self, operation: Any, feed: Any) -> bool:
        with suppress(tf.errors.OpError):
            self._session.run(operation, feed)
            return True
        return False


@cache
def _server(tasks: tuple[Task, ...], own: Task) -> tf.distribute.Server:
    """One for the life of the process, since a server cannot be stopped."""
    cluster = {
        task.job: {x.position: x.address for x in tasks if x.job == task.job} for task in tasks
    }
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    try:
        return tf.distribute.Server(cluster, own.job, own.position, "grpc", config)
    except tf.errors.OpError:
        raise InputError(
            f"Cannot listen on {own.address}: the port may be in use. Choose another in TF_CONFIG."
        ) from None
