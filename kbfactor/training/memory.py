"""Refusing a model that cannot fit in memory, before the system kills the process for making it."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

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
_OR_CPU = ", or pass --device cpu"
_PROCESS = Path("/proc/self")
_CGROUPS = Path("/sys/fs/cgroup")


def require_memory(data: Dataset, settings: Settings, list_count: int) -> None:
    """Refuse tables or negatives that cannot fit. Each triple has `list_count` lists."""
    host = min(_limits(), default=(math.inf, ""))
    triple_count = len(data.ids["train"])
    rows = 0
    for part in map(SCORERS.__getitem__, settings.scorers):
        rows += getattr(part, "entity_parts", 0) * len(data.entities)
        rows += getattr(part, "relation_parts", 0) * len(data.relations) * 2
        rows += triple_count * ("pair" in part.corrupts)
    is_on_cpu = settings.partitions or runs_compiled_steps()
    if gpu_memory := None if settings.partitions else backend.device_memory():
        holders = [(_COPIES, *host, ""), (_COPIES_ON_GPU, gpu_memory, "the GPU has", _OR_CPU)]
    elif is_on_cpu and has_compiled_softmax(settings):
        holders = [(_COPIES, *host, "")]
    else:
        holders = [(_WITH_WORKING_COPIES, *host, "")]
    for copies, memory, source, or_else in holders:
        if (needed := copies * 4 * rows * settings.dim) > memory:
            raise InputError(
                f"{settings.model} with --dim {settings.dim} needs {needed / 1e9:.1f} GB for "
                f"{len(data.entities):,} entities, and {source} {memory / 1e9:.1f}. Lower "
                f"--dim{or_else}."
            )
    _, memory, source, or_else = holders[-1]  # where the steps run
    # Four floats for each negative of the batch in hand.
    per_negative = 16 * min(triple_count, settings.batch_size)
    most = max(settings.negatives, settings.pair_negatives or 0)
    count = min(most, len(data.entities)) if settings.shared_negatives else most
    if (needed := list_count * count * per_negative) > memory:
        raise InputError(
            f"{most:,} negatives for a batch need {needed / 1e9:.1f} GB, and "
            f"{source} {memory / 1e9:.1f}. Lower --negatives or --batch-size{or_else}."
        )


def _limits() -> Iterator[tuple[float, str]]:
    """Yield each limit in bytes, with the words that name it."""
    if sys.platform == "win32":
        return
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    yield page * os.sysconf("SC_PHYS_PAGES"), "this machine has"
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        with suppress(OSError):  # TensorFlow's libraries have already taken gigabytes of it
            limit -= page * int((_PROCESS / "statm").read_text().split()[0])
        yield limit, "ulimit -v leaves"
    for file in _cgroup_files():
        with suppress(OSError, ValueError):  # it may be absent, or say "max"
            yield int(file.read_text()), "this container or job may use"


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
