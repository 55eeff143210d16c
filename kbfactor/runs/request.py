"""What is checked and settled before any training."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kbfactor.data.dataset import Dataset
from kbfactor.data.splitting import hold_out
from kbfactor.data.statistics import overlap
from kbfactor.errors import InputError
from kbfactor.scorers.base import SCORERS
from kbfactor.training.parts import require_rows_to_average, resolve_parts
from kbfactor.training.presets import resolve_settings
from kbfactor.training.settings import Settings
from kbfactor.training.sizing import settings_for

logger = logging.getLogger(__name__)

_VALID_FRACTION = 0.05  # of training, when the data has no validation split


def settle(data: Dataset, given: Mapping[str, Any]) -> tuple[Dataset, Settings]:
    """The data with the validation split that training needs, and every setting decided."""
    settings = resolve_parts(resolve_settings(**given))
    kinds = {kind for part in settings.scorers for kind in SCORERS[part].corrupts}
    validates = settings.check_every or settings.lacks_penalty or settings.calibrate
    if (settings.has_paths or (kinds and validates)) and not len(data.ids["valid"]):
        data = hold_out(data, {"valid": _VALID_FRACTION})
    if settings.preset == "fast":
        sized = settings_for(data.training_facts(), settings)
        settings = replace(settings, **{k: v for k, v in sized.items() if given.get(k) is None})
    if kinds:
        _require_memory(data, settings, len(kinds))
        if settings.oov == "average":
            require_rows_to_average(data.training_facts(), kinds)
    for splits, count in overlap(data).items():
        if count:
            logger.warning("%d facts are in both %s and %s.", count, *splits.split("_"))
    return data, settings


def _require_memory(data: Dataset, settings: Settings, list_count: int) -> None:
    """Refuse negatives that cannot fit, before the system kills the process for drawing them."""
    if not hasattr(os, "sysconf"):
        return
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    triple_count = len(data.ids["train"])
    # At least two bytes for each id, and four floats for each negative of the batch in hand.
    per_negative, count = 16 * min(triple_count, settings.batch_size), settings.negatives
    if settings.shared_negatives:
        count = min(count, len(data.entities))
    else:
        per_negative += 2 * triple_count
    needed = list_count * count * per_negative
    if needed > memory:
        raise InputError(
            f"{settings.negatives:,} negatives for {triple_count:,} facts need {needed / 1e9:.0f} "
            f"GB, and this machine has {memory / 1e9:.0f}. Lower --negatives."
        )
