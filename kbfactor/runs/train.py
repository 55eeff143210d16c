"""`kbfactor.train`: check the request, fit, and save."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from kbfactor.data.sources import Source, load_dataset
from kbfactor.runs import folder, storage
from kbfactor.runs.run import Run
from kbfactor.training.budget import Budget
from kbfactor.training.presets import resolve_settings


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
    budget = Budget(resolve_settings(**settings).minutes)
    data = load_dataset(data)
    claim = (
        nullcontext()
        if out is None
        else folder.writing(Path(out).expanduser(), overwrite, data.source)
    )
    with claim as staging:
        # Imported this late so that a mistake above is reported without the wait for TensorFlow.
        from kbfactor.runs.stages import fit_all

        contents = fit_all(data, settings, budget, callbacks, progress)
        if staging:
            storage.write(staging, contents)
    return Run(contents)
