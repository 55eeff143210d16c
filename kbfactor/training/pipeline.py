"""The stages of training, in order: settings, embeddings, paths, calibration, all facts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kbfactor.core.budget import Budget, never
from kbfactor.core.settings import Settings
from kbfactor.core.text import counted, log_progress
from kbfactor.core.workers import current_workers
from kbfactor.data.dataset import Dataset, SplitPlan
from kbfactor.data.splits.splitting import divide
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.probabilities import FULL_TRIAL, QUICK_TRIAL
from kbfactor.models import backend
from kbfactor.models.adapter import as_embeddings
from kbfactor.models.model import Model
from kbfactor.reranker.nodes.index import NodeIndex
from kbfactor.reranker.weights import RerankerWeights
from kbfactor.store.checkpoint import Checkpoint
from kbfactor.store.state import RunState, TrainingSummary, Trials
from kbfactor.training.fit import fit
from kbfactor.training.inheriting import (
    inherited_settings,
    remap_ids,
    reranker_change,
    serves_all_facts,
    warm_epochs,
    was_cut_short,
)
from kbfactor.training.nodes import column_report, prepare_nodes
from kbfactor.training.penalty import pick_penalty
from kbfactor.training.reranker.fitting import EMBEDDINGS_END, Trainer, fit_for_new_entities
from kbfactor.training.reranker.rehearsal import EvidenceModels
from kbfactor.training.settle import settle
from kbfactor.training.validation import calibrated

logger = logging.getLogger(__name__)

_LAST_STAGE_END = 0.9  # of `--minutes`; the rest is for a check, calibration and saving
_MAX_TRIAL = 6000  # questions
_TRIAL_SCORES = 100_000_000  # questions times entities, past which a trial does not grow


@dataclass(frozen=True)
class Pipeline:
    """Trains a run. The `callbacks` go to Keras, and the `checkpoint` lets a fit resume."""

    budget: Budget
    callbacks: Sequence[Any]
    progress: bool
    checkpoint: Checkpoint | None

    @backend.memory_errors_explained()
    def run(
        self, data: Dataset, given: Mapping[str, Any], earlier: RunState | None, all_facts: bool
    ) -> RunState:
        """Train a run, perhaps from an `earlier` one. `given` are the settings already decided."""
        if not all_facts:
            return self._fit_held_out(data, given, earlier)
        if earlier and serves_all_facts(earlier, data, given):
            return self._fit_all_facts(data, given, earlier)
        if earlier:
            logger.warning(
                "The earlier run aimed at another relation, ran out of time or had other node "
                "data, so a new fit with held-out facts comes first."
            )
            data = divide(replace(data.merged(), plan=SplitPlan()), given["target"])
        found = self._fit_held_out(data, given, None)
        same = {name: getattr(found.settings, name) for name in ("light_epoch", "partitions")}
        return self._fit_all_facts(data, inherited_settings(found, same), found)

    def _fit_held_out(
        self, data: Dataset, given: Mapping[str, Any], earlier: RunState | None
    ) -> RunState:
        """Train on the training split, and let the validation split stop and calibrate the fit."""
        if earlier:
            given = warm_epochs(earlier, data) | dict(given)
        data, settings = settle(data, given, may_hold_out=not earlier)
        if settings.learns:
            log_progress(self.progress, f"Training {settings.model} {_where(settings)}.")
        visible = data.for_fitting(settings.target)
        nodes, restating = prepare_nodes(visible, settings, self.progress)
        end = EMBEDDINGS_END if settings.has_paths else _LAST_STAGE_END
        settings, trials = self._penalty(visible, settings, end / 2)
        model, summary = self._fit(
            visible, settings, name="held-out", earlier=earlier, out_of_time=self.budget.until(end)
        )
        if earlier:
            first_epochs = None if was_cut_short(earlier) else earlier.summary.fresh_epochs
            summary = replace(summary, from_run=True, first_epochs=first_epochs)
        paths = None
        if settings.has_paths:
            trainer = Trainer(visible, settings, self.budget, self.progress)
            paths, summary = _fit_reranker(trainer, model, summary, earlier, nodes)
        if settings.calibrate and model.corrupts and not summary.uses_reranker:
            summary = calibrated(summary, model, visible, settings.seed)
        if self.budget.ran_out:
            logger.warning(
                "--minutes %g cut training short; the best so far is kept.", settings.minutes
            )
        summary = replace(
            summary,
            node_columns=column_report(nodes),
            restating_columns=restating,
            penalty_trials=trials,
            out_of_time=self.budget.ran_out,
        )
        run = RunState(as_embeddings(model), data, settings, summary, paths)
        if not summary.calibrations:
            return run
        return run._replace(summary=replace(summary, discovery=self._fact_model(run)))

    def _fit_all_facts(self, data: Dataset, given: Mapping[str, Any], found: RunState) -> RunState:
        """Train from scratch for as many epochs as `found` kept, as its re-ranker expects."""
        given = {"epochs": max(1, found.summary.fresh_epochs), **given, "check_every": 0}
        data, settings = settle(data.merged(), given, may_hold_out=False)
        nodes = None
        if found.paths and found.paths.nodes:
            nodes = NodeIndex(found.paths.nodes, data.with_described())
        log_progress(self.progress, f"Training on all {len(data.ids['train']):,} facts.")
        model, summary = self._fit(data, settings, name="all-facts")
        paths = None
        report = found.summary.paths
        if found.paths and report:
            log_progress(self.progress, "Mining rules.")
            fitted = EvidenceModels.of(
                data.training_facts(), settings, None, nodes, never, self.progress
            )
            paths = replace(remap_ids(found.paths, found.data, data), **fitted.learned)
            if nodes and found.node_model:  # it holds out entities of its own, so it needs no split
                networks = paths.networks | fit_for_new_entities(data, settings, nodes, never)
                paths = replace(paths, networks=networks)
            report = report | {"rules": len(paths.rules.keys)}
        summary = replace(
            summary,
            all_facts=True,
            paths=report,
            calibrations=found.summary.calibrations,
            penalty_trials=found.summary.penalty_trials,
            out_of_time=found.summary.out_of_time,
            node_columns=found.summary.node_columns,
            discovery=found.summary.discovery or self._fact_model(found),
        )
        return RunState(as_embeddings(model), data, settings, summary, paths)

    def _fact_model(self, run: RunState) -> dict[str, Any]:
        """Return what the run stores for its probabilities, so that no question waits for it."""
        log_progress(self.progress, "Estimating how much the graph lacks.")
        # The first leads of a large graph are a small part of it, so they take more questions.
        affordable = min(_MAX_TRIAL, _TRIAL_SCORES // len(run.data.entities))
        wanted = min(len(run.data.ids["valid"]) // 3, affordable)
        questions = QUICK_TRIAL if self.budget.ran_out else max(FULL_TRIAL, wanted)
        return Predictor(run).probabilities.fit(questions).to_stored(run.data.relations)

    def _fit(
        self, data: Dataset, settings: Settings, **options: Any
    ) -> tuple[Model, TrainingSummary]:
        return fit(
            data,
            settings,
            callbacks=self.callbacks,
            progress=self.progress,
            checkpoint=self.checkpoint,
            **options,
        )

    def _penalty(self, data: Dataset, settings: Settings, end: float) -> tuple[Settings, Trials]:
        """Return what `pick_penalty` does, or what it did before the run was resumed."""
        if self.checkpoint and "penalty" in self.checkpoint.notes:
            notes = self.checkpoint.notes
            return replace(settings, penalty=notes["penalty"]), notes["trials"]
        settings, trials = pick_penalty(data, settings, self.progress, self.budget.until(end))
        if self.checkpoint:
            self.checkpoint.note(penalty=settings.penalty, trials=trials)
        return settings, trials


def _fit_reranker(
    trainer: Trainer,
    model: Model,
    summary: TrainingSummary,
    earlier: RunState | None,
    nodes: NodeIndex | None,
) -> tuple[RerankerWeights, TrainingSummary]:
    """Return a new re-ranker or, if it still serves, the earlier run's, with its summary."""
    if earlier and earlier.paths and not nodes:
        change = reranker_change(earlier, trainer.data, trainer.settings)
        if change is not None:
            report = (earlier.summary.paths or {}) | {"change": change}
            curves = earlier.summary.calibrations if trainer.settings.calibrate else {}
            summary = replace(summary, paths=report, calibrations=curves)
            paths = remap_ids(earlier.paths, earlier.data, trainer.data)
            return trainer.recheck(model, summary, paths)
    return trainer.fit(model, summary, nodes)


def _where(settings: Settings) -> str:
    """Return the words that say where training runs."""
    if not settings.partitions:
        return f"on the {backend.device()}"
    cores = sum(node.cores for node in current_workers().nodes)
    where = f"Ray, which offers {counted(cores, 'core')}" if cores else "the CPU"
    return f"in {counted(settings.partitions, 'partition')} on {where}"
