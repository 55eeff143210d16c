"""From the options that a user gives to checked settings, before any training."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kbfactor.core.errors import InputError, require_known
from kbfactor.core.presets import resolve_settings
from kbfactor.core.settings import BASELINES, PATHS, Settings, split_sum
from kbfactor.core.workers import current_workers
from kbfactor.data.dataset import Dataset, Facts
from kbfactor.data.index import pair_keys
from kbfactor.data.splits.splitting import with_validation
from kbfactor.data.statistics import check_leaks
from kbfactor.models.losses import LOSSES
from kbfactor.models.objective import part_losses
from kbfactor.models.scorers.base import SCORERS
from kbfactor.models.scorers.tensor import QueryScorer
from kbfactor.training.memory import require_memory
from kbfactor.training.partitioned.sizing import partition_count, require_partitionable
from kbfactor.training.sizing import settings_for, sized_for_ijcai

logger = logging.getLogger(__name__)


def settle(
    data: Dataset, given: Mapping[str, Any], may_hold_out: bool = True
) -> tuple[Dataset, Settings]:
    """Return the data with the validation split that training needs, and every setting."""
    settings = _resolve_parts(resolve_settings(**given))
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
            _require_rows_to_average(data.training_facts(), kinds)
    check_leaks(data)
    return data, settings


def _resolve_parts(settings: Settings) -> Settings:
    """Return the settings with their model checked, and their `joint` and `loss` named."""
    parts = settings.scorers
    for part in parts:
        require_known("model", part, [*SCORERS, PATHS])
    _require_queries(settings)
    joint = settings.joint
    if joint == "ral" and "f" not in parts:
        logger.warning("ral penalises F, and %s has none: it trains as al.", settings.model)
    if len(parts) > 1 and joint in (None, "ral"):
        joint = "ral" if "f" in parts else "al"
    settings = replace(settings, model="+".join(split_sum(settings.model)), joint=joint)

    losses = part_losses(settings)
    for loss in losses:
        require_known("loss", loss, LOSSES)
    if len(set(losses)) == 1:
        return replace(settings, loss=losses[0])
    if joint == "as":
        raise InputError(f"--joint as has one loss, not {settings.loss}. Name one.")
    return replace(settings, loss="+".join(losses))


def _require_queries(settings: Settings) -> None:
    """Refuse shared negatives or paths for a score that is not a query times a candidate."""
    if settings.model.strip() in (PATHS, *BASELINES):
        return
    for part in settings.scorers:
        if issubclass(SCORERS[part], QueryScorer):
            continue
        if settings.has_paths:
            raise InputError(
                f"paths cannot be added to {part}. Add it to e, transe, distmult, complex or a "
                "plugin's QueryScorer."
            )
        if settings.shared_negatives:
            raise InputError(
                f"{settings.model} cannot train under the fast preset, as {part} cannot share its "
                "negatives. Use --preset paper."
            )


def _require_rows_to_average(facts: Facts, kinds: Collection[str]) -> None:
    """Refuse `--oov average` if no row occurs once. `kinds` are those of the negatives."""
    occurrences = {}
    if "tail" in kinds:
        occurrences["entity"] = facts.entity_occurrences
    if "pair" in kinds:
        occurrences["pair"] = np.unique(pair_keys(facts.triples), return_counts=True)[1]
    lacking = [name for name, counts in occurrences.items() if 1 not in counts]
    cause = f"no {' or '.join(lacking)} occurs exactly once in training"
    if lacking and len(lacking) == len(occurrences):
        raise InputError(f"--oov average has nothing to average: {cause}. Use random or trained.")
    if lacking:
        logger.warning("--oov average: %s, so an unseen one keeps a random vector.", cause)
