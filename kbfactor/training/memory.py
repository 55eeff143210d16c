"""Refusing a model that cannot fit in memory, before the system kills the process for making it."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Dataset
from kbfactor.models import backend
from kbfactor.models.scorers.base import SCORERS
from kbfactor.training.steps import has_compiled_softmax, runs_compiled_steps

# Of a table while it trains: itself, AdaGrad's sums, the epochs' mean, and the best so far.
_COPIES = 4
_WITH_WORKING_COPIES = 10  # for any step but the compiled one of `fast`, which works in place
# A GPU holds at least the table, the sums, and a gradient or the mean. The host then has `_COPIES`.
_COPIES_ON_GPU = 3
_PROCESS = Path("/proc/self")
_CGROUPS = Path("/sys/fs/cgroup")


class _Limit(NamedTuple):
    """A limit on memory, with the words that name it, and any other way round it."""

    size: float  # in bytes
    words: str
    remedy: str = ""

    def require(self, size: float, what: str, options: str) -> None:
        """Refuse so many bytes, if they are too many. `what` ends in its verb."""
        if size > self.size:
            raise InputError(
                f"{what} {size / 1e9:.1f} GB, and {self.words} {self.size / 1e9:.1f}. "
                f"Lower {options}{self.remedy}."
            )


def require_memory(data: Dataset, settings: Settings, list_count: int) -> None:
    """Refuse tables or negatives that cannot fit. Each triple has `list_count` lists."""
    triple_count = len(data.ids["train"])
    rows = 0
    for part in map(SCORERS.__getitem__, settings.scorers):
        rows += getattr(part, "entity_parts", 0) * len(data.entities)
        rows += getattr(part, "relation_parts", 0) * len(data.relations) * 2
        rows += triple_count * ("pair" in part.corrupts)
    size = 4 * rows * settings.dim
    tables = f"For {len(data.entities):,} entities, {settings.model} at --dim {settings.dim} needs"
    limit = min(_limits(), default=_Limit(math.inf, ""))
    if gpu_memory := None if settings.partitions else backend.device_memory():
        limit.require(_COPIES * size, tables, "--dim")
        limit = _Limit(gpu_memory, "the GPU has", ", or pass --device cpu")
        copies = _COPIES_ON_GPU
    elif (settings.partitions or runs_compiled_steps()) and has_compiled_softmax(settings):
        copies = _COPIES
    else:
        copies = _WITH_WORKING_COPIES
    limit.require(copies * size, tables, "--dim")

    most = max(settings.negatives, settings.pair_negatives or 0)
    count = min(most, len(data.entities)) if settings.shared_negatives else most
    # Four floats for each negative of the batch in hand.
    size = 16 * list_count * count * min(triple_count, settings.batch_size)
    limit.require(size, f"{most:,} negatives for a batch need", "--negatives or --batch-size")


def _limits() -> Iterator[_Limit]:
    """Yield each limit on the host's memory."""
    if sys.platform == "win32":
        return
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    yield _Limit(page * os.sysconf("SC_PHYS_PAGES"), "this machine has")
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        with suppress(OSError):  # TensorFlow's libraries have already taken gigabytes of it
            limit -= page * int((_PROCESS / "statm").read_text().split()[0])
        yield _Limit(limit, "ulimit -v leaves")
    for file in _cgroup_files():
        with suppress(OSError, ValueError):  # it may be absent, or say "max"
            yield _Limit(int(file.read_text()), "this container or job may use")


def _cgroup_files() -> Iterator[Path]:
    """Yield the files that limit this process's control group or one above it, in v1 and v2."""
    with suppress(OSError):
        for line in (_PROCESS / "cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            file = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
            group = Path(name.lstrip("/"))
            if file:
                for folder in (group, *group.parents):
                    yield _CGROUPS / controller / folder / file
