"""The stages of training, in order: settings, embeddings, paths, calibration, all facts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from kbfactor import backend
from kbfactor.budget import Budget, never
from kbfactor.data.dataset import Dataset
from kbfactor.graph.index import PathIndex
from kbfactor.inference.discovery.discoverer import Discoverer
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.summary import TrainingSummary, Trials
from kbfactor.model import Model
from kbfactor.ranking import calibration
from kbfactor.settings import Settings
from kbfactor.store.checkpoint import Checkpoint
from kbfactor.store.paths_file import Paths
from kbfactor.store.run_files import RunState
from kbfactor.text import say
from kbfactor.training.configure.inheriting import changed_share, keeps_reranker, warm_epochs
from kbfactor.training.configure.request import settle
from kbfactor.training.distributed.cluster import Chief
from kbfactor.training.fit import fit
from kbfactor.training.paper.penalty import pick_penalty
from kbfactor.training.reranker.fitting import EMBEDDINGS_END, fit_paths, recheck_paths
from kbfactor.training.reranker.remap_ids import remap_ids
from kbfactor.training.validation import calibrate_model
from kbfactor.training.warm_start import Earlier

logger = logging.getLogger(__name__)

_LAST_STAGE_END = 0.9  # of `--minutes`; the rest is for a check, calibration and saving


@dataclass(frozen=True)
class Pipeline:
    budget: Budget
    callbacks: Sequence[Any]
    progress: bool
    checkpoint: Checkpoint | None
    chief: Chief | None = None

    def fit_held_out(
        self, data: Dataset, given: Mapping[str, Any], earlier: RunState | None
    ) -> RunState:
        start = None
        if earlier:
            given = warm_epochs(earlier, data) | dict(given)
            start = Earlier(earlier.model, earlier.data, earlier.record.fresh_epochs)
        data, settings = settle(data, given, may_hold_out=not earlier)
        if settings.learns:
            self._say(f"Training {settings.model} on the {backend.device()}.")
        visible, paths = data.for_fitting(settings.target), None
        end = EMBEDDINGS_END if settings.has_paths else _LAST_STAGE_END
        settings, trials = self._penalty(visible, settings, end / 2)
        watch = self.callbacks, self.progress, self.budget.until(end)
        model, record = fit(
            visible, settings, *watch, self.checkpoint, "held-out", start, self.chief
        )
        if settings.has_paths:
            paths, record = self._paths(visible, model, settings, record, earlier)
        record = _calibrated(visible, model, settings, record)
        if self.budget.ran_out:
            logger.warning(
                "--minutes %g cut training short; the best so far is kept.", settings.minutes
            )
        record = replace(record, penalty_trials=trials, out_of_time=self.budget.ran_out)
        if earlier:
            record = replace(record, from_run=True, first_epochs=earlier.record.fresh_epochs)
        return RunState(model, data, settings, record, paths)

    def fit_all_facts(self, data: Dataset, given: Mapping[str, Any], found: RunState) -> RunState:
        """From scratch, for as many epochs as `found` kept: its re-ranker expects such vectors."""
        given = {"epochs": max(1, found.record.fresh_epochs), **given, "check_every": 0}
        data, settings = settle(data.merged(), given, may_hold_out=False)
        self._say(f"Training on all {len(data.ids['train']):,} facts.")
        watch = self.callbacks, self.progress, never
        model, record = fit(data, settings, *watch, self.checkpoint, "all-facts", chief=self.chief)
        paths, report = None, found.record.paths
        if found.paths and report:
            self._say("Mining rules.")
            rules = PathIndex.mined(data.training_facts(), settings, never).rules
            paths = replace(remap_ids(found.paths, found.data, data), rules=rules)
            report = report | {"rules": len(rules.keys)}
        kept = ("calibrations", "penalty_trials", "out_of_time")
        record = replace(record, **{name: asdict(found.record)[name] for name in kept})
        record = replace(record, paths=report, all_facts=True, discovery=self._discovery(found))
        return RunState(model, data, settings, record, paths)

    def _discovery(self, found: RunState) -> dict[str, Any] | None:
        if not len(found.data.ids["valid"]):
            return found.record.discovery
        self._say("Calibrating discover on the run that has a validation split.")
        discoverer = Discoverer(Predictor(found, found.source, found.data), None)
        return discoverer.curve_to_store(found.settings.target, self._say)

    def _penalty(self, data: Dataset, settings: Settings, end: float) -> tuple[Settings, Trials]:
        if self.checkpoint and "penalty" in self.checkpoint.notes:
            notes = self.checkpoint.notes
            return replace(settings, penalty=notes["penalty"]), notes["trials"]
        settings, trials = pick_penalty(data, settings, self.progress, self.budget.until(end))
        if self.checkpoint:
            self.checkpoint.note(penalty=settings.penalty, trials=trials)
        return settings, trials

    def _paths(
        self,
        data: Dataset,
        model: Model,
        settings: Settings,
        record: TrainingSummary,
        earlier: RunState | None,
    ) -> tuple[Paths, TrainingSummary]:
        if earlier and earlier.paths and (report := earlier.record.paths):
            change = report.get("change", 0) + changed_share(earlier.data, data)
            if keeps_reranker(earlier, settings, change):
                paths = remap_ids(earlier.paths, earlier.data, data)
                curves = {
                    k: v for k, v in earlier.record.calibrations.items() if settings.calibrate
                }
                record = replace(record, paths=report | {"change": change}, calibrations=curves)
                return recheck_paths(data, model, settings, record, paths, self.budget, self._say)
        # A rehearsal starts from nothing, so its epochs are a share of a fresh fit's.
        epochs = earlier.record.fresh_epochs if earlier else record.best_epoch
        return fit_paths(
            data, model, replace(settings, epochs=epochs), record, self.budget, self._say
        )

    def _say(self, line: str) -> None:
        say(self.progress, line)


def _calibrated(
    data: Dataset, model: Model, settings: Settings, record: TrainingSummary
) -> TrainingSummary:
    """With the calibration of embeddings that rank alone."""
    if not (settings.calibrate and model.corrupts) or (record.paths and record.paths["used"]):
        return record
    if len(data.ids["valid"]) < (needed := calibration.MIN_FACTS):
        if "embeddings" not in record.calibrations:
            logger.warning("The run gives no probabilities: they need %d validation facts.", needed)
        return record
    curve = calibrate_model(model, data, settings.seed)._asdict()
    return replace(record, calibrations=record.calibrations | {"embeddings": curve})
