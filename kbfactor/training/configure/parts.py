"""The parts of a model such as `distmult+f`, and the settings that depend on them."""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from kbfactor.core.errors import InputError, require_known
from kbfactor.core.settings import BASELINES, PATHS, Settings, split_sum
from kbfactor.data.dataset import Facts
from kbfactor.data.index import pair_keys
from kbfactor.models.losses import LOSSES
from kbfactor.models.scorers.base import SCORERS
from kbfactor.models.scorers.tensor import QueryScorer

logger = logging.getLogger(__name__)


def resolve_parts(settings: Settings) -> Settings:
    """The settings with their model checked, and their `joint` and `loss` named."""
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
    """Shared negatives and the re-ranker both need a score that is a query times a candidate."""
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


def suits_compiled_softmax(settings: Settings) -> bool:
    """Whether a CPU can train the model on the compiled step of `fast`, which works in place."""
    is_trilinear = {*settings.scorers} <= {"complex", "distmult"} and settings.reciprocal
    return is_trilinear and settings.shared_negatives and settings.kernel != "portable"


def part_losses(settings: Settings) -> list[str]:
    parts = settings.scorers
    named = [settings.loss] if settings.loss in LOSSES else split_sum(settings.loss)
    if len(named) not in (1, len(parts)):
        raise InputError(
            f"The loss {settings.loss} does not fit the model {settings.model}. Name one loss, or "
            "one for each part."
        )
    defaults = [SCORERS[part].default_loss for part in parts]
    if settings.shared_negatives or (settings.joint == "as" and len(set(defaults)) > 1):
        defaults = ["ll"] * len(parts)
    named *= len(parts) // len(named)
    return [own if name == "auto" else name for name, own in zip(named, defaults, strict=True)]


def require_rows_to_average(facts: Facts, kinds: Collection[str]) -> None:
    """`kinds` are those of the model's negatives."""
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
