"""Reading `TF_CONFIG`, without the wait for TensorFlow."""

import json
import os
import re
from typing import Any, NamedTuple, NoReturn

from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings

_JOBS = ("chief", "master", "worker")  # the first task in this order is the chief
_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


class Membership(NamedTuple):
    tasks: list[tuple[str, int, str]]  # each one's job, index and address
    place: int  # of this process


def cluster_task(settings: Settings, uses_ray: bool) -> Membership | None:
    """None, unless `TF_CONFIG` names several tasks."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG", "").strip() or "{}")
    except ValueError as error:
        _refuse(f"is not JSON ({error})")
    if not (isinstance(config, dict) and isinstance(config.get("cluster") or {}, dict)):
        _refuse("has no `cluster`")
    if not (tasks := _tasks(config.get("cluster") or {})):
        return None
    own = config.get("task")
    names = [task[:2] for task in tasks]
    if not isinstance(own, dict) or (name := (own.get("type"), _index(own))) not in names:
        _refuse("has no `task` whose `type` and `index` are in its cluster")
    if len(tasks) == 1:
        return None
    if uses_ray or settings.partitions:
        raise InputError("TF_CONFIG names a cluster. Unset it to use --ray or --partitions.")
    if not settings.shared_negatives or settings.kernel == "portable":
        raise InputError(
            "TF_CONFIG names a cluster, which is for the preset fast and its row step: a batch of "
            "the preset paper, or of --kernel portable, touches nearly every row. Unset TF_CONFIG, "
            "or use --preset fast."
        )
    return Membership(tasks, names.index(name))


def _tasks(cluster: dict[str, Any]) -> list[tuple[str, int, str]]:
    by_job = {job: _addresses(job, given) for job, given in cluster.items()}
    tasks = [(job, *own) for job in _JOBS for own in sorted(by_job.get(job, {}).items())]
    if len({address for _, _, address in tasks}) < len(tasks):
        _refuse("gives two tasks one address")
    return tasks


def _addresses(job: str, given: Any) -> dict[int, str]:
    """Each task's address by its index. TensorFlow takes either a list or such a map."""
    if job not in _JOBS and given:
        _refuse(f"has the job {job!r}, and kbfactor takes only a chief and workers")
    if isinstance(given, dict) and all(map(str.isdecimal, given)):
        addresses = {int(index): address for index, address in given.items()}
    elif isinstance(given, list):
        addresses = dict(enumerate(given))
    else:
        _refuse(f"gives {job!r} no list of addresses")
    for address in addresses.values():
        match = isinstance(address, str) and re.fullmatch(r"[\w.:\[\]-]+:([0-9]{1,5})", address)
        if not (match and 0 < int(match[1]) < 2**16):
            _refuse(f"has the address {address!r}, which is not HOST:PORT")
    return addresses


def _index(task: dict[str, Any]) -> Any:
    index = task.get("index", 0)
    return int(index) if isinstance(index, str) and index.isdecimal() else index


def _refuse(flaw: str) -> NoReturn:
    raise InputError(f"TF_CONFIG {flaw}. Unset it, or write it as in {_EXAMPLE}.")
