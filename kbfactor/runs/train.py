"""`kbfactor.train`: check the request, fit, and save."""

import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from kbfactor.data.dataset import Dataset
from kbfactor.data.sources import Source, load_dataset
from kbfactor.data.splitting import hold_out
from kbfactor.data.statistics import overlap
from kbfactor.errors import InputError, require_known
from kbfactor.runs import folder, storage
from kbfactor.runs.run import Run
from kbfactor.training.settings import Settings, resolve_settings

logger = logging.getLogger(__name__)

_VALID_FRACTION = 0.05  # of training, when the data has no validation split


def train(
    data: Source,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    callbacks: Sequence[Any] = (),
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train a model, and save the run in the folder `out` if one is given.

    `settings` are the options of `kbfactor train --help`, with underscores: `model`, `preset`,
    `loss`, `epochs`, `dim`, `seed` and the rest. `callbacks` go to Keras's `Model.fit`.
    """
    resolved = resolve_settings(**settings)
    data = load_dataset(data)
    claim = (
        nullcontext()
        if out is None
        else folder.writing(Path(out).expanduser(), overwrite, data.source)
    )
    with claim as staging:
        # Imported this late so that a mistake above is reported without the wait for TensorFlow.
        from kbfactor.training.fit import fit

        resolved, list_count = _resolve_model(resolved)
        if list_count:
            _require_memory(data, resolved, list_count)
            if resolved.check_every and not len(data.ids["valid"]):
                data = hold_out(data, {"valid": _VALID_FRACTION})
        for splits, count in overlap(data).items():
            if count:
                logger.warning("%d facts are in both %s and %s.", count, *splits.split("_"))
        model, record = fit(data.without_test(), resolved, callbacks, progress)
        if staging:
            storage.write(staging, model, data, resolved, record)
    return Run(model, data, resolved, record)


def _resolve_model(settings: Settings) -> tuple[Settings, int]:
    """The settings with their loss named, and the model's number of lists of negatives."""
    from kbfactor.losses import LOSSES
    from kbfactor.scorers.base import SCORERS

    require_known("model", settings.model, SCORERS)
    scorer = SCORERS[settings.model]
    loss = scorer.default_loss if settings.loss == "auto" else settings.loss
    require_known("loss", loss, LOSSES)
    return replace(settings, loss=loss), len(scorer.corrupts)


def _require_memory(data: Dataset, settings: Settings, list_count: int) -> None:
    """Refuse negatives that cannot fit, before the system kills the process for drawing them."""
    if not hasattr(os, "sysconf"):
        return
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    triple_count = len(data.ids["train"])
    # At least two bytes for each id, and four floats for each negative of the batch in hand.
    per_negative = 2 * triple_count + 16 * min(triple_count, settings.batch_size)
    needed = list_count * settings.negatives * per_negative
    if needed > memory:
        raise InputError(
            f"{settings.negatives:,} negatives for {triple_count:,} facts need {needed / 1e9:.0f} "
            f"GB, and this machine has {memory / 1e9:.0f}. Lower --negatives."
        )
