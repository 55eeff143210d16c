"""What is checked and settled before any training."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kbfactor.data.dataset import Dataset
from kbfactor.data.splits.splitting import with_validation
from kbfactor.data.statistics import check_leaks
from kbfactor.errors import InputError
from kbfactor.scorers.base import SCORERS
from kbfactor.settings import Settings
from kbfactor.training.configure.parts import require_rows_to_average, resolve_parts
from kbfactor.training.configure.presets import resolve_settings
from kbfactor.training.fast.sizing import settings_for

_COPIES = 6  # of a table while it trains: itself, AdaGrad's sums, the best, and working copies


def settle(
    data: Dataset, given: Mapping[str, Any], may_hold_out: bool = True
) -> tuple[Dataset, Settings]:
    """The data with the validation split that training needs, and every setting decided."""
    settings = resolve_parts(resolve_settings(**given))
    kinds = {kind for part in settings.scorers for kind in SCORERS[part].corrupts}
    validates = settings.check_every or settings.lacks_penalty or settings.calibrate
    if not len(data.only(settings.target).ids["train"]):
        raise InputError(f"Training has no fact of {settings.target}. Choose another --target.")
    lacks_valid = not len(data.only(settings.target).ids["valid"])
    if may_hold_out and lacks_valid and (settings.has_paths or (kinds and validates)):
        data = with_validation(data, settings.target)
    if settings.preset == "fast":
        sized = settings_for(data.training_facts(), settings)
        settings = replace(settings, **{k: v for k, v in sized.items() if given.get(k) is None})
    if kinds:
        _require_memory(data, settings, len(kinds))
        if settings.oov == "average":
            require_rows_to_average(data.training_facts(), kinds)
    check_leaks(data)
    return data, settings


def _require_memory(data: Dataset, settings: Settings, list_count: int) -> None:
    """Refuse what cannot fit, before the system kills the process for making it."""
    if not hasattr(os, "sysconf"):
        return
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    triple_count = len(data.ids["train"])
    rows = 0
    for part in map(SCORERS.__getitem__, settings.scorers):
        rows += getattr(part, "entity_parts", 0) * len(data.entities)
        rows += getattr(part, "relation_parts", 0) * len(data.relations) * 2
        rows += triple_count * ("pair" in part.corrupts)
    if (needed := _COPIES * 4 * rows * settings.dim) > memory:
        raise InputError(
            f"{settings.model} with --dim {settings.dim} needs {needed / 1e9:.0f} GB for "
            f"{len(data.entities):,} entities, and this machine has {memory / 1e9:.0f}. "
            "Lower --dim."
        )
    # Four floats for each negative of the batch in hand.
    per_negative, count = 16 * min(triple_count, settings.batch_size), settings.negatives
    if settings.shared_negatives:
        count = min(count, len(data.entities))
    needed = list_count * count * per_negative
    if needed > memory:
        raise InputError(
            f"{settings.negatives:,} negatives for a batch need {needed / 1e9:.0f} GB, and this "
            f"machine has {memory / 1e9:.0f}. Lower --negatives or --batch-size."
        )
