"""Starting or joining a Ray cluster, and running tasks on it.

Only kbfactor's own objects are pickled here, to pass between its own processes.
"""

import ctypes
import logging
import os
import pickle
import re
import signal
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np
import ray
from ray._private import accelerators, ray_constants
from ray._private import node as ray_node
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from threadpoolctl import threadpool_limits

from kbfactor.core import compiled
from kbfactor.core.errors import ClusterError
from kbfactor.core.workers import Item, Node, Result, Workers

_TASKS_PER_CORE = 2  # that are under way, so that a core never waits for the driver
_unpacked: dict[str, Any] = {}  # in a worker: the `work` of the latest `map`, by its handle

LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS, _CHECK_SECONDS = 5, 40


class RayWorkers(Workers):
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self._task = ray.remote(num_cpus=1)(_on_one_core)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        shared, started = self.put(_packed(work)), deque[Any]()
        most = _TASKS_PER_CORE * sum(node.cores for node in self.nodes)
        for item in items:
            started.append(self._task.remote(_apply, shared.hex(), shared, pickle.dumps(item)))
            if len(started) > most:
                yield pickle.loads(self.get(started.popleft()))
        while started:
            yield pickle.loads(self.get(started.popleft()))

    def put(self, value: Any) -> Any:
        return ray.put(value)

    def submit(self, work: Callable[..., Any], handles: Sequence[Any], **needs: int) -> list[Any]:
        return self._task.options(**needs).remote(work, *handles)

    def get(self, handle: Any) -> Any:
        try:
            return ray.get(handle)
        except ray.exceptions.RayTaskError as error:
            if not isinstance(error.cause, ray.exceptions.RayError):
                raise error.cause from error
            failure: BaseException = error.cause
        except ray.exceptions.RayError as error:
            failure = error
        cause = str(failure).strip().partition("\n")[0]
        raise ClusterError(f"Ray could not finish a task ({type(failure).__name__}): {cause}")


def _on_one_core(work: Callable[..., Any], *arguments: Any) -> Any:
    _use_one_thread()
    return work(*arguments)


@cache
def _use_one_thread() -> None:
    compiled.THREADS = 1
    threadpool_limits(1)


def _packed(work: Callable[..., Any]) -> list[np.ndarray]:
    """Its pickle, and then the bytes of its arrays, which a node's workers share in memory."""
    buffers: list[Any] = []
    outline = ray.cloudpickle.dumps(work, protocol=5, buffer_callback=buffers.append)
    return [np.frombuffer(array, np.uint8) for array in (outline, *(b.raw() for b in buffers))]


def _apply(key: str, packed: list[np.ndarray], item: bytes) -> bytes:
    if key not in _unpacked:
        _unpacked.clear()
        # Ray marks the arrays as read-only, and numba would compile every loop again for those.
        buffers = [
            (ctypes.c_char * array.size).from_address(array.ctypes.data) for array in packed[1:]
        ]
        _unpacked[key] = pickle.loads(packed[0].data, buffers=buffers), packed
    return pickle.dumps(_unpacked[key][0](pickle.loads(item)))


@contextmanager
def connected(address: str) -> Iterator[list[Node]]:
    """Yields the nodes that take tasks. A connection that the caller made stays open."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            if threading.current_thread() is threading.main_thread():  # Ray replaces the handler
                stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            stack.callback(ray.shutdown, wait_for_processes=True)
            _connect(address)
        nodes = [
            node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1
        ]
        if not nodes:
            raise ClusterError("No node of the Ray cluster offers a core. Start its workers first.")
        _require_same_code(nodes)
        yield [Node(int(node["Resources"]["CPU"]), node["Resources"]["memory"]) for node in nodes]


@contextmanager
def loopback_only() -> Iterator[dict[str, Any]]:
    """Yields the options of a node that, if it starts in this block, stays on this machine."""
    others = dict.fromkeys(set(accelerators.get_all_accelerator_resource_names()) - {"GPU"}, 0)
    # Without the second, Ray swaps a loopback address for the machine's public one.
    switches = {"RAY_USAGE_STATS_ENABLED": "0", ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}
    with (
        patch.dict(os.environ, switches),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with its page and its reports off, the dashboard's process asks three clouds'
        # metadata servers where it is. No option stops that, so the process is never started.
        patch.object(ray_node.Node, "start_api_server"),
    ):
        # Ray probes for each kind of accelerator whose count it is not given.
        yield {"include_dashboard": False, "num_gpus": 0, "resources": others}


def _connect(address: str) -> None:
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address == "local":
        with (
            loopback_only() as options,
            # These two processes would only scale the cluster and forward its logs.
            patch.object(ray_node.Node, "start_monitor"),
            patch.object(ray_node.Node, "start_log_monitor"),
        ):
            ray.init("local", _node_ip_address=LOOPBACK, **options, **quiet)
        return
    with ExitStack() as stack:
        # Or Ray tries for many minutes.
        stack.enter_context(patch.object(ray_constants, "NUM_REDIS_GET_RETRIES", 2))
        if address != "auto" and _answering_host(address) in (LOOPBACK, "::1"):
            stack.enter_context(loopback_only())
        try:
            ray.init(address, **quiet)
        except Exception as error:  # Ray has many kinds
            cause = str(error).strip().partition("\n")[0]
            raise ClusterError(
                f"Cannot join a Ray cluster at {address} ({cause}). Run kbfactor on one of its "
                "nodes, with the same versions of Python and Ray."
            ) from None


def _answering_host(address: str) -> str:
    match = re.fullmatch(r"\[?([\w.:-]+)\]?:([0-9]{1,5})", str(address))
    if not (match and 0 < int(match[2]) < 2**16):
        raise ClusterError(
            f"--ray takes local, auto, or the HOST:PORT of a cluster's head, not {address!r}."
        )
    try:
        with socket.create_connection((match[1], int(match[2])), _CONNECT_SECONDS) as connection:
            return connection.getpeername()[0]
    except (OSError, UnicodeError) as error:
        raise ClusterError(
            f"Nothing answers at {address} ({error}). Start the cluster first, or use --ray local."
        ) from None


def _require_same_code(nodes: list[dict[str, Any]]) -> None:
    installed = _version_finder()
    task, ours = ray.remote(num_cpus=0)(installed), installed()
    places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
    answers = [task.options(scheduling_strategy=place).remote() for place in places]
    ray.wait(answers, num_returns=len(answers), timeout=_CHECK_SECONDS)
    for node, answer in zip(nodes, answers, strict=True):
        name = f"The Ray node at {node['NodeManagerAddress']}"
        try:
            theirs = ray.get(answer, timeout=1)
        except ray.exceptions.RayError as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise ClusterError(f"{name} cannot run a task ({cause}). Check its logs.") from None
        if theirs != ours:
            raise ClusterError(
                f"{name} has {theirs}, and this machine has {ours}. Install the same on every node."
            )


def _version_finder() -> Callable[[], str]:
    """Ray sends an inner function whole, so it also runs on a node that lacks this module."""

    def installed() -> str:
        from hashlib import sha256
        from pathlib import Path

        try:
            import kbfactor
        except ImportError:
            return "no kbfactor"
        files = sorted(Path(kbfactor.__file__).parent.rglob("*.py"))
        digest = sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
        return f"kbfactor {kbfactor.__version__} (code {digest[:8]})"

    return installed
