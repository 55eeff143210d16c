"""What is checked and settled before any training."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kbfactor.core.errors import InputError
from kbfactor.core.presets import resolve_settings
from kbfactor.core.settings import Settings
from kbfactor.core.workers import current_workers
from kbfactor.data.dataset import Dataset
from kbfactor.data.splits.splitting import with_validation
from kbfactor.data.statistics import check_leaks
from kbfactor.models.scorers.base import SCORERS
from kbfactor.training.configure.memory import require_memory
from kbfactor.training.configure.parts import require_rows_to_average, resolve_parts
from kbfactor.training.fast.sizing import settings_for
from kbfactor.training.paper.sizing import sized_for_ijcai
from kbfactor.training.partitioned.sizing import partition_count, require_partitionable


def settle(
    data: Dataset, given: Mapping[str, Any], may_hold_out: bool = True
) -> tuple[Dataset, Settings]:
    """The data with the validation split that training needs, and every setting decided."""
    settings = resolve_parts(resolve_settings(**given))
    nodes = current_workers().nodes
    if is_partitioned := bool(settings.partitions or (nodes and settings.learns)):
        require_partitionable(settings)
    kinds = {kind for part in settings.scorers for kind in SCORERS[part].corrupts}
    validates = settings.check_every or settings.lacks_penalty or settings.calibrate
    if not len(data.only(settings.target).ids["train"]):
        raise InputError(f"Training has no fact of {settings.target}. Choose another --target.")
    lacks_valid = not len(data.only(settings.target).ids["valid"])
    if may_hold_out and lacks_valid and (settings.has_paths or (kinds and validates)):
        data = with_validation(data, settings.target)
    if settings.preset == "fast":
        sized = settings_for(data.training_facts(), settings, is_partitioned)
        settings = replace(settings, **{k: v for k, v in sized.items() if given.get(k) is None})
    elif settings.preset == "ijcai":
        settings = sized_for_ijcai(data.training_facts(), settings, given)
    if is_partitioned:
        count = partition_count(data.training_facts(), settings, nodes)
        settings = replace(settings, partitions=count)
    if kinds:
        require_memory(data, settings, len(kinds))
        if settings.oov == "average":
            require_rows_to_average(data.training_facts(), kinds)
    check_leaks(data)
    return data, settings
