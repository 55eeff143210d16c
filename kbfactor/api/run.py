"""`Run` and `load`: a trained model with its data, and the questions that it answers."""

import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from kbfactor.api.requests import ExportRequest, ReportRequest, ReviewRequest
from kbfactor.core.device import may_use_gpu
from kbfactor.core.errors import InputError
from kbfactor.core.options import request_for, takes
from kbfactor.core.workers import current_workers, on_ray
from kbfactor.curation.requests import AuditRequest, DiscoverRequest, DuplicatesRequest
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.table import TableSource, listed
from kbfactor.data.options import ReadOptions
from kbfactor.inference import answers, exporting
from kbfactor.inference.evaluation import evaluate
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.requests import (
    EvaluateRequest,
    NewData,
    PredictManyRequest,
    PredictRequest,
    ScoreRequest,
)
from kbfactor.ranking.metrics import Evaluation
from kbfactor.reranker.embeddings.interface import Embeddings
from kbfactor.reranker.embeddings.model import ArrayModel
from kbfactor.store import checkpoint, folder, run_files
from kbfactor.store.state import RunState
from kbfactor.store.verdicts import RunStore, VerdictStore

if TYPE_CHECKING:
    from kbfactor.curation.curator import Curator
    from kbfactor.curation.review import Reviewer
    from kbfactor.models.adapter import KerasEmbeddings


class Run:
    """A trained model with its data. `train` and `load` make one.

    Questions take and give labels, and several threads may ask at once. With the built-in models
    on a CPU, no question imports Keras or TensorFlow.

    Example:
        ```python
        run = kbfactor.load("runs/geo")
        run.predict(head="France", relation="borders", top=3)
        ```
    """

    _held: "KerasEmbeddings | None" = None  # the model, once the user has asked for it
    _checksum: int | None = None  # of its weights when `_ready` was made
    _searches: "Curator | None" = None

    def __init__(self, state: RunState, store: VerdictStore | None = None) -> None:
        self._ready = Predictor(state)
        self._store = store or VerdictStore(replace(state.verdicts, data=state.data))

    @property
    def data(self) -> Dataset:
        """The facts in their splits, with their labels."""
        return self._ready.data

    @property
    def model(self) -> Any:
        """The embeddings as a `keras.Model`, which maps rows of ids to scores.

        It is built when it is first used, which imports TensorFlow. From then on it is what scores,
        so a change to its weights changes the run's answers.
        """
        if not self._held:
            self.model = as_keras(self._ready.run.embeddings)
        assert self._held
        return self._held.model

    @model.setter
    def model(self, model: Any) -> None:
        from kbfactor.models.adapter import KerasEmbeddings

        self._held = KerasEmbeddings(model)
        self._checksum = None

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting as it was used. `train(data, **run.settings)` repeats the run."""
        return asdict(self._ready.run.settings)

    @property
    def summary(self) -> dict[str, Any]:
        """What happened in training, as `kbfactor train --json` prints it."""
        return self._ready.run.overview()

    @property
    def history(self) -> pd.DataFrame:
        """A row for each epoch. `valid_mrr` is NaN where there was no check."""
        return self._ready.run.summary.history_table()

    @takes(EvaluateRequest)
    def evaluate(self, request: EvaluateRequest) -> Evaluation:
        """Measure how highly the run ranks the facts that were held out of training.

        Returns:
            The metrics, with the rank of each query's answer.

        Example:
            ```python
            print(run.evaluate().mrr)
            ```
        """
        with on_ray(request.ray):
            predictor = self._ranking_predictor().with_new_data(request.part(NewData))
            return evaluate(predictor, request)

    @takes(PredictRequest)
    def predict(self, request: PredictRequest) -> pd.DataFrame:
        """List the likeliest new answers to one question.

        Give two of `head`, `relation` and `tail`, by label or by name. The third is predicted.

        Returns:
            A row for each answer, best first, with `head`, `relation`, `tail`, `score` and
                `status`. A calibrated run adds `probability`.

        Example:
            ```python
            run.predict(head="France", relation="borders", explain=True)
            run.predict(head="Peru", tail="Lima")
            ```
        """
        return answers.predict(self._predictor().with_new_data(request), request)

    @takes(PredictManyRequest)
    def predict_many(self, request: PredictManyRequest) -> pd.DataFrame:
        """Answer many questions at once, which is much faster than a loop over `predict`.

        Returns:
            The rows of `predict`, with `query`: the question's row number, from 1. A question with
                an unknown label gets one row, whose `status` says so.

        Example:
            ```python
            run.predict_many([("France", "borders", "?"), ("?", "currency", "Euro")], top=3)
            ```
        """
        return answers.predict_many(self._predictor().with_new_data(request), request)

    @takes(ScoreRequest)
    def score(self, request: ScoreRequest) -> pd.DataFrame:
        """Score some triples. A triple's score is that of its tail, given its head and relation.

        Returns:
            A row for each triple, in order, with the columns of `predict`. The score is NaN where
                `status` names an unknown label.

        Example:
            ```python
            run.score("claims.csv", explain=True)
            ```
        """
        return answers.score(self._predictor().with_new_data(request), request)

    @takes(DiscoverRequest)
    def discover(self, request: DiscoverRequest) -> pd.DataFrame:
        """Search the whole knowledge base for its likeliest missing facts.

        Returns:
            A row for each fact, the likeliest first, with the columns of `predict`.

        Example:
            ```python
            run.discover(top=50, out="review.xlsx")
            ```
        """
        with on_ray(request.ray):
            predictor = self._ranking_predictor().with_new_data(request.part(NewData))
            return self._curator(predictor).find(request)

    @takes(AuditRequest)
    def audit(self, request: AuditRequest) -> pd.DataFrame:
        """Find the stated facts that are most likely to be wrong, in all splits.

        Each is judged by the rest of the graph, without itself and its mirror.

        Returns:
            A row for each fact, the most doubtful first, with `head`, `relation`, `tail` and
                `doubt`. `new_head` or `new_tail` holds a likely replacement, if there is one.

        Example:
            ```python
            run.audit(top=50, out="doubts.xlsx")
            ```
        """
        with on_ray(request.ray):
            return self._curator(self._auditing_predictor()).find(request)

    @takes(DuplicatesRequest)
    def duplicates(self, request: DuplicatesRequest) -> pd.DataFrame:
        """Find pairs of entities that are likely one, by their names, surroundings and attributes.

        Returns:
            A row for each pair, the likeliest first, with `first`, `second` and their
                `probability`. `score` is what the pair's own evidence gives, before clusters.
                Pairs with a probability of 0.5 or more have the number of their `cluster`.

        Example:
            ```python
            run.duplicates(top=20, explain=True)
            ```
        """
        return self._curator().find(request)

    def review(
        self, *sheets: TableSource | Iterable[TableSource], **options: Any
    ) -> dict[str, int]:
        """Store the verdicts of some sheets in the run, whose answers then follow them.

        A run that has a folder saves them there at once. They never change `evaluate`.

        Args:
            *sheets: Files or DataFrames with yes, no or unsure in the column `verdict`. Where
                verdicts conflict, the later one counts. A file of verdicts, or the folder of
                another run, is taken whole.
            **options: `by`, the reviewer's name, and how to read the files: `columns`, `encoding`,
                `sheet` and `skip_bad_rows`.

        Returns:
            How many rows of the sheets are `accepted`, `rejected` and `unsure`, how many verdicts
                that `changed`, and how many the run has `stored`.

        Example:
            ```python
            run.review("review.xlsx")
            ```
        """
        request = request_for("Run.review", ReviewRequest, **options)
        return review_sheets(self._reviewer(request.by), self._store, sheets, request)

    @takes(ReportRequest)
    def report(self, request: ReportRequest) -> None:
        """Write one self-contained HTML page that says how far to trust the run."""
        from kbfactor.api.report.page import write_report

        write_report(self._curator(self._ranking_predictor()), request)

    def entity_vectors(self) -> pd.DataFrame:
        """Return the embeddings of the entities of training.

        Returns:
            A row for each entity, indexed by its label. The parts of a sum stand side by side.
        """
        vectors = exporting.tables_of(self._state)["entities"]
        return pd.DataFrame(vectors, index=self.data.entities[: len(vectors)])

    def save(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the run to a folder, which `load` can open.

        Args:
            out: A new or empty folder.
            overwrite: Replace the run that the folder holds, if it holds one.
        """
        path = Path(out).expanduser()
        store = self._store
        with folder.claimed(path, overwrite, self.data.inputs):
            state = self._state  # under the lock, since the folder may be this run's own
            with folder.staged(path) as staging:
                run_files.write(staging, state, as_keras)
            checkpoint.discard(path)
            if not isinstance(store, RunStore) or store.is_replaced():
                self._store = RunStore(path, state.data)

    @takes(ExportRequest)
    def export(self, request: ExportRequest) -> list[Path]:
        """Write the embeddings, or the changes that the verdicts ask for, for other programs.

        Returns:
            The files that were written.

        Example:
            ```python
            run.export(accepted="accepted.ttl")
            ```
        """
        if request.out is None:
            return export_accepted(self._store, request)
        out = Path(request.out).expanduser()
        exporting.export(self._state, out, request.overwrite)
        return [out / name for name in exporting.FILES]

    def __repr__(self) -> str:
        run = self._ready.run
        return f"<Run of {run.settings.model} on {run.data.name}: {run.summary.epochs} epochs>"

    @property
    def _state(self) -> RunState:
        return self._predictor().run

    def _predictor(self) -> Predictor:
        """Return the predictor, with the latest verdicts and with any change to the weights."""
        if self._held and (checksum := self._held.checksum()) != self._checksum:
            self._ready = Predictor(self._ready.run._replace(embeddings=self._held))
            self._checksum = checksum
        if (verdicts := self._store.current()) is not self._ready.run.verdicts:
            self._ready.take_verdicts(verdicts)
        return self._ready

    def _reviewer(self, by: str | None) -> "Reviewer":
        from kbfactor.curation.review import Reviewer

        return Reviewer(
            self._store,
            by,
            estimator=lambda leads: self._curator().estimates(leads),
            prepare=self._predictor,
        )

    def _auditing_predictor(self) -> Predictor:
        return self._predictor()

    def _ranking_predictor(self) -> Predictor:
        """Return the predictor for a job of many queries, which is worth Keras's start on a GPU."""
        run = self._ready.run
        is_in_numpy = isinstance(run.embeddings, ArrayModel) and not self._held
        if is_in_numpy and run.settings.learns and not current_workers().nodes and may_use_gpu():
            from kbfactor.models.adapter import KerasEmbeddings
            from kbfactor.models.backend import off_cpu

            if off_cpu():  # the user does not hold this model, so its weights need no checksum
                on_gpu = KerasEmbeddings(as_keras(run.embeddings))
                self._ready = Predictor(run._replace(embeddings=on_gpu))
        return _require_spreadable(self._predictor())

    def _curator(self, predictor: Predictor | None = None) -> "Curator":
        """Return the searches of today's predictor, with whatever they have prepared so far."""
        from kbfactor.curation.curator import Curator

        predictor = predictor or self._predictor()
        if not (self._searches and self._searches.predictor is predictor):
            self._searches = Curator(predictor)
        return self._searches


def review_sheets(
    reviewer: "Reviewer", store: VerdictStore, sheets: Iterable[Any], request: ReviewRequest
) -> dict[str, int]:
    """Store the verdicts of some sheets, or of lists of them, and return the counts."""
    from kbfactor.curation.write_back import note_contradictions, note_set_aside

    if not (sources := [source for some in sheets for source in listed(some)]):
        raise InputError("review needs a sheet, such as one that `discover --out` wrote.")
    counts = reviewer.review(sources, request.reading)
    note_set_aside(store.current())
    note_contradictions(store.current())
    return counts


def export_accepted(store: VerdictStore, request: ExportRequest) -> list[Path]:
    """Write a store's pending changes, and return the files."""
    from kbfactor.curation.write_back import export_verdicts

    assert request.accepted is not None
    store.settle()
    return export_verdicts(store.current(), Path(request.accepted).expanduser(), request.overwrite)


def _require_spreadable(predictor: Predictor) -> Predictor:
    if current_workers().nodes and not isinstance(predictor.run.embeddings, ArrayModel):
        raise InputError(
            "Ray's workers score without Keras, so they cannot use a plugin's scorer, or a model "
            "that was taken through `run.model`. Leave --ray out, or load the run again."
        )
    return predictor


def load(
    run: str | os.PathLike[str],
    *,
    names: TableSource | None = None,
    schema: TableSource | None = None,
) -> Run:
    """Open a saved run.

    Args:
        run: The folder that `train` or `Run.save` wrote. If the model has a plugin's scorer, import
            the plugin first.
        names: A file or DataFrame of id, name and perhaps kind, to add to the run's own names.
        schema: Corrections to what holds in its graph, as `load_dataset` takes them.

    Returns:
        The run, ready to answer.

    Example:
        ```python
        run = kbfactor.load("runs/geo")
        ```
    """
    opened = open_run(run, names, schema)
    answers.warm_up(opened._predictor())
    return opened


def open_run(
    run: str | os.PathLike[str], names: TableSource | None = None, schema: TableSource | None = None
) -> Run:
    """Open a run as `load` does, but prepare only what a question turns out to need."""
    state = run_files.read(Path(run).expanduser(), _load_with_plugins)
    if names is not None:
        from kbfactor.data.sources import with_names

        state = state._replace(data=with_names(state.data, names, ReadOptions()))
    if schema is not None:
        from kbfactor.data.sources import with_schema

        state = state._replace(data=with_schema(state.data, schema, ReadOptions()))
    return Run(state, RunStore(Path(run).expanduser(), state.data))


def as_keras(embeddings: Embeddings) -> Any:
    """Return the embeddings as a Keras model. Only this call imports Keras."""
    from kbfactor.models import adapter

    return adapter.as_keras(embeddings)


def _load_with_plugins(path: Path, modules: dict[str, str]) -> Embeddings:
    from kbfactor.models.adapter import load_with_plugins

    return load_with_plugins(path, modules)
