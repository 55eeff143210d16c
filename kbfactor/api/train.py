"""`kbfactor.train`: check the request, fit, and save."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kbfactor.api.requests import TrainRequest
from kbfactor.api.run import Run, as_keras, open_run
from kbfactor.api.updating import Update
from kbfactor.core.budget import Budget
from kbfactor.core.errors import InputError
from kbfactor.core.options import one_label, option_names
from kbfactor.core.presets import resolve_settings
from kbfactor.core.settings import Settings
from kbfactor.core.text import counted
from kbfactor.core.workers import on_ray
from kbfactor.data.dataset import Dataset
from kbfactor.data.options import ReadOptions
from kbfactor.data.sources import Source, read_source
from kbfactor.data.splits.splitting import divide
from kbfactor.data.verdicts import Verdicts
from kbfactor.store import folder, run_files
from kbfactor.store.checkpoint import Checkpoint
from kbfactor.store.state import RunState
from kbfactor.store.verdicts import RunStore, open_store
from kbfactor.training import resume
from kbfactor.training.inheriting import inherited_settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Job:
    """A call of `train`, sorted out.

    Attributes:
        data: The source of the facts, if the call or the unfinished run names one.
        request: Where the run starts from, and how it is trained.
        reading: How to read the data.
        out: The folder of the new run, if it is saved.
        earlier: The run that `from_run` names.
        chosen: The settings that the user or the earlier run decided. The preset and the data
            decide the rest.
        given: Every argument that the user gave, which is what `--resume` stores and compares.
    """

    data: Source | None
    request: TrainRequest
    reading: ReadOptions
    out: Path | None
    earlier: RunState | None
    chosen: dict[str, Any]
    given: dict[str, Any]


def train(
    data: Source | None = None,
    *,
    callbacks: Sequence[Any] = (),
    progress: bool = True,
    **options: Any,
) -> Run:
    """Train a model on some facts.

    Args:
        data: A file of triples, a folder of splits, the name of a data set such as `geo`, a
            DataFrame, or a `Dataset`. It may be left out with `resume` or `from_run`.
        callbacks: Keras callbacks, which go to `Model.fit`.
        progress: Show progress on standard error.
        **options: Those of `kbfactor train --help`, with underscores: `out`, `model`, `target`,
            `epochs`, `names`, `columns` and the rest. `--from` is `from_run`, which may also be a
            `Run`. Without `out`, nothing is saved.

    Returns:
        The trained run.

    Example:
        ```python
        run = kbfactor.train("geo", out="runs/geo")
        ```
    """
    job = _job(data, options)
    request = job.request
    settings = resolve_settings(**job.chosen)
    _warn_of_unused_node_data(job.reading, settings)
    if job.out and request.resume and not request.overwrite and resume.is_finished(job.out):
        return _finished_run(job, job.out)

    budget = Budget(settings.minutes)
    with on_ray(request.ray), ExitStack() as stack:
        dataset, target, verdicts = _read(job, job.earlier, job.chosen.get("target"))
        chosen = job.chosen | {"target": target}
        checkpoint: Checkpoint | None = None
        staging = None
        if job.out:
            stack.enter_context(
                folder.claimed(job.out, request.overwrite, dataset.inputs, request.resume)
            )
            checkpoint = stack.enter_context(
                resume.kept(job.out, job.given, dataset, budget, request.resume)
            )
            staging = stack.enter_context(folder.staged(job.out))

        if settings.preset == "instant":
            from kbfactor.inference.instant import instant_run

            state = instant_run(
                dataset,
                resolve_settings(**chosen),
                all_facts=request.all_facts,
                budget=budget,
                progress=progress,
            )
        else:
            # Imported this late so that a mistake above does not have to wait for TensorFlow.
            from kbfactor.training.pipeline import Pipeline

            pipeline = Pipeline(budget, callbacks, progress, checkpoint)
            state = pipeline.run(dataset, chosen, job.earlier, request.all_facts)

        summary = replace(state.summary, started_from=resume.digest(job.earlier))
        state = state._replace(summary=summary, verdicts=verdicts)
        if staging:
            run_files.write(staging, state, as_keras)
    return Run(state, RunStore(job.out, state.data) if job.out else None)


def _job(data: Source | None, options: dict[str, Any]) -> _Job:
    """Sort the arguments into their classes, with those of an unfinished run that is resumed."""
    saving = {name: options.pop(name) for name in ("out", "overwrite", "resume") if name in options}
    out = None if saving.get("out") is None else Path(saving["out"]).expanduser()
    options |= {"data": data, "target": one_label("train", "target", options.get("target"))}
    request_names = option_names(TrainRequest)
    reading_names = option_names(ReadOptions)
    # A setting may be switched off, but any other switch that is off was simply not given.
    given = {
        name: value
        for name, value in options.items()
        if value is not None and not (value is False and name in request_names + reading_names)
    }
    if saving.get("resume"):
        given = resume.resumed_request(out, given)

    chosen = dict(given)
    source = chosen.pop("data", None)
    request = TrainRequest(**saving, **_take(chosen, request_names))
    reading = ReadOptions(**_take(chosen, reading_names))
    earlier = _earlier_run(request.from_run, out)
    if earlier:
        chosen = inherited_settings(earlier, chosen)
    return _Job(source, request, reading, out, earlier, chosen, given)


def _take(options: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Remove the options with these names, and return them."""
    return {name: options.pop(name) for name in names if name in options}


def _earlier_run(run: Run | str | os.PathLike[str] | None, out: Path | None) -> RunState | None:
    if run is None:
        return None
    if isinstance(run, Run):
        return run._state
    path = Path(run).expanduser()
    if out and out.resolve() == path.resolve():
        raise InputError(f"{out} is the input of --from. Choose another folder for the new run.")
    return open_run(path)._state


def _warn_of_unused_node_data(reading: ReadOptions, settings: Settings) -> None:
    has_node_data = reading.nodes is not None or reading.attributes is not None
    if has_node_data and not settings.has_paths:
        logger.warning(
            "Only a model with paths, such as the default, uses node data as evidence. "
            "This run takes the names and kinds from it."
        )


def _finished_run(job: _Job, out: Path) -> Run:
    """Return the run in `out`, which `--resume` found finished, if it is the one asked for."""
    run = open_run(out)
    target = job.chosen.get("target", run.settings["target"])
    dataset, target, _ = _read(job, job.earlier or run._state, target)
    resume.require_same_request(
        run._state,
        out,
        request=job.given,
        settings=job.chosen | {"target": target},
        data=dataset,
        earlier=job.earlier,
    )
    return run


def _read(
    job: _Job, fallback: RunState | None, target: str | None
) -> tuple[Dataset, str | None, Verdicts]:
    """Return the facts in their splits, the target's label, and the verdicts that go with them.

    A job that names no data takes that of the `fallback` run.
    """
    if job.earlier:
        return Update(job.earlier, job.request, job.reading).read(job.data, target)
    source = job.data
    if source is None:
        if fallback is None:
            raise InputError(
                "Give DATA: a file of triples, a folder of splits, or a name such as geo."
            )
        source = fallback.data
    data = read_source(source, job.reading)
    store = open_store(source, data, None)
    if verdicts := store.current().settled():
        logger.warning(
            "The run gets a copy of the %s in %s. Its answers follow them, and `train "
            "--from` would learn them.",
            counted(len(verdicts.given), "verdict"),
            store.file,
        )
    target = data.relation_label(target)
    is_split = isinstance(source, Dataset) and data.plan == source.plan and target is None
    # An instant run fits nothing, so it needs no held-out facts before it takes them all.
    needs_no_split = job.chosen.get("preset") == "instant" and job.request.all_facts
    if not (is_split or needs_no_split):
        data = divide(data, target)
    return data, target, verdicts
