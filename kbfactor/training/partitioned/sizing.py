"""How many parts the entities are cut into."""

import math
from collections.abc import Sequence
from typing import Any

from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings
from kbfactor.core.workers import Node
from kbfactor.data.dataset import Facts
from kbfactor.models.scorers.base import SCORERS
from kbfactor.training.steps import has_compiled_softmax

_COPIES = 3  # of a task's parts: as they arrive, as they train, and as they leave
_OVERHEAD = 0.3e9  # bytes, for Python and the facts
_MAX_TASK = 3e9  # bytes; a larger task saves little traffic, and loses more work when it fails
_MIN_FACTS = 25_000  # in a task, for its steps to outweigh its start


def require_partitionable(settings: Settings) -> None:
    """Refuse a model that the workers' compiled step cannot train."""
    if len(settings.scorers) != 1 or not has_compiled_softmax(settings):
        raise InputError(
            "--ray and --partitions train complex or distmult, alone or with paths, on the usual "
            "step of the preset fast. Choose such a model, or leave them out."
        )


def task_bytes(entity_count: int, settings: Settings, count: int) -> int:
    """Return the memory of a task, whose rows have four bytes for a weight and four for its sum."""
    rows = min(2, count) * math.ceil(entity_count / count)
    scorer: Any = SCORERS[settings.scorers[0]]
    return round(_OVERHEAD + _COPIES * 8 * rows * scorer.entity_parts * settings.dim)


def partition_count(facts: Facts, settings: Settings, nodes: Sequence[Node]) -> int:
    """Return the given count, or else one that suits every core, if a node can hold its tasks."""
    count = settings.partitions or _suitable_count(facts, settings, nodes)
    needed = task_bytes(facts.entity_count, settings, count)
    if nodes and needed > (most := max(node.memory for node in nodes)):
        raise InputError(
            f"In {count} partitions a task needs {needed / 1e9:.1f} GB, and the largest Ray node "
            f"offers {most / 1e9:.1f}. Raise --partitions, lower --dim, or add a larger node."
        )
    return count


def _suitable_count(facts: Facts, settings: Settings, nodes: Sequence[Node]) -> int:
    room = min(_MAX_TASK, *(node.memory / node.cores for node in nodes))
    whole = task_bytes(facts.entity_count, settings, 1) - _OVERHEAD
    pairs = math.ceil(whole / max(room - _OVERHEAD, _OVERHEAD))
    # A round has a task for each pair of parts. Give every core as many, if the facts suffice.
    cores = sum(node.cores for node in nodes)
    worthwhile = int(math.sqrt(len(facts.triples) / _MIN_FACTS / 2))
    return 2 * max(pairs, min(cores * math.ceil(pairs / cores), worthwhile))
