"""The stages of training, in order: settings, embeddings, paths, calibration."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from kbfactor.data.dataset import Dataset
from kbfactor.paths.fitting import EMBEDDINGS_END, fit_paths
from kbfactor.ranking import calibration
from kbfactor.runs.request import settle
from kbfactor.runs.storage import Contents
from kbfactor.training.budget import Budget
from kbfactor.training.fit import fit
from kbfactor.training.penalty import pick_penalty
from kbfactor.training.progress import say
from kbfactor.training.validation import calibrate_model

logger = logging.getLogger(__name__)

_LAST_STAGE_END = 0.9  # of `--minutes`; the rest is for a check, calibration and saving


def fit_all(
    data: Dataset,
    given: Mapping[str, Any],
    budget: Budget,
    callbacks: Sequence[Any],
    progress: bool,
) -> Contents:
    data, settings = settle(data, given)
    visible, paths = data.without_test(), None
    end = EMBEDDINGS_END if settings.has_paths else _LAST_STAGE_END
    settings, trials = pick_penalty(visible, settings, progress, budget.until(end / 2))
    model, record = fit(visible, settings, callbacks, progress, budget.until(end))
    if settings.has_paths:
        paths, record = fit_paths(visible, model, settings, record, budget, partial(say, progress))

    if settings.calibrate and model.corrupts and not (record.paths and record.paths["used"]):
        if len(data.ids["valid"]) < calibration.LEAST_FACTS:
            needed = calibration.LEAST_FACTS
            logger.warning("The run gives no probabilities: they need %d validation facts.", needed)
        else:
            curve = calibrate_model(model, visible, settings.seed)._asdict()
            record = replace(record, calibrations=record.calibrations | {"embeddings": curve})
    if budget.ran_out:
        logger.warning(
            "--minutes %g cut training short; the best so far is kept.", settings.minutes
        )
    record = replace(record, penalty_trials=trials, out_of_time=budget.ran_out)
    return Contents(model, data, settings, record, paths)
