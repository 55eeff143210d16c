"""`kbfactor.train`: check the request, fit, and save."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from kbfactor.api.requests import TrainRequest
from kbfactor.api.run import Run, as_keras, open_run
from kbfactor.core.budget import Budget
from kbfactor.core.errors import InputError
from kbfactor.core.options import one_label, option_names
from kbfactor.core.presets import resolve_settings
from kbfactor.core.workers import on_ray
from kbfactor.data.dataset import Dataset
from kbfactor.data.locating import is_path
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.verdict_sheets import accepts_any, is_sheet
from kbfactor.data.sources import Source, read_source
from kbfactor.data.splits.splitting import divide
from kbfactor.data.splits.updating import carry_splits, updated
from kbfactor.data.verdicts import Verdicts, with_verdicts
from kbfactor.inference.predictor import Predictor
from kbfactor.store import folder, run_files
from kbfactor.store.state import RunState
from kbfactor.training import resume as finished
from kbfactor.training import resume as resuming
from kbfactor.training.inheriting import inherited_settings

logger = logging.getLogger(__name__)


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
    options["target"] = one_label("train", "target", options.get("target"))
    job = TrainRequest(
        **{name: options.pop(name) for name in option_names(TrainRequest) if name in options}
    )
    place = None if job.out is None else Path(job.out).expanduser()
    overwrite, resume = job.overwrite, job.resume
    options |= {
        "data": data,
        "from_run": job.from_run,
        "all_facts": job.all_facts or None,
        "ray": job.ray,
    }
    for flag in ("skip_bad_rows", "accept_terms"):
        options[flag] = options.get(flag) or None
    request = {name: value for name, value in options.items() if value is not None}
    if resume:
        request = resuming.resumed_request(place, request)
    all_facts = bool(request.get("all_facts"))  # a resumed run may have asked for it
    not_settings = ("data", "from_run", "all_facts", "ray", *option_names(ReadOptions))
    given = {name: value for name, value in request.items() if name not in not_settings}

    earlier = _earlier(request.get("from_run"), place)
    settings = inherited_settings(earlier, given) if earlier else given
    resolved = resolve_settings(**settings)
    if request.keys() & {"nodes", "attributes"} and (
        resolved.preset == "instant" or not resolved.has_paths
    ):
        logger.warning(
            "Only a trained model with paths, such as the default, uses node data as evidence. "
            "This run takes the names and kinds from it."
        )
    budget = Budget(resolved.minutes)

    with ExitStack() as stack:
        done = None
        if place and resume and not overwrite and finished.is_finished(place):
            done = open_run(place)
            settings.setdefault("target", done.settings["target"])
        if not done:
            stack.enter_context(on_ray(request.get("ray")))
        fallback = earlier.data if earlier else done.data if done else None
        source = request.get("data", fallback)
        source, verdicts = _reviewed(source, request, earlier)
        dataset, settings["target"] = _dataset(source, request, earlier, settings.get("target"))
        dataset = with_verdicts(dataset, verdicts)
        if place and done:
            finished.require_same_request(done._state, place, request, settings, dataset, earlier)
            return done

        staging = checkpoint = None
        if place:
            stack.enter_context(folder.claimed(place, overwrite, dataset.inputs, resume))
            checkpoint = stack.enter_context(resuming.kept(place, request, dataset, budget, resume))
            staging = stack.enter_context(folder.staged(place))
        if resolved.preset == "instant":
            from kbfactor.inference.instant import instant_run

            resolved = resolve_settings(**settings)  # with the target's label
            state = instant_run(
                dataset, resolved, all_facts=all_facts, budget=budget, progress=progress
            )
        else:
            # Imported this late so that a mistake above does not have to wait for TensorFlow.
            from kbfactor.training.pipeline import Pipeline

            pipeline = Pipeline(budget, callbacks, progress, checkpoint)
            state = pipeline.run(dataset, settings, earlier, all_facts)
        summary = replace(state.summary, started_from=finished.digest(earlier))
        state = state._replace(summary=summary, verdicts=verdicts)
        if staging:
            run_files.write(staging, state, as_keras)
    return Run(state, place)


def _earlier(run: Run | str | os.PathLike[str] | None, out: Path | None) -> RunState | None:
    if run is None or isinstance(run, Run):
        return run._state if run else None
    path = Path(run).expanduser()
    if out and out.resolve() == path.resolve():
        raise InputError(f"{out} is the input of --from. Choose another folder for the new run.")
    return open_run(path)._state


def _reviewed(
    source: Any, request: dict[str, Any], earlier: RunState | None
) -> tuple[Any, Verdicts]:
    """The source of the facts, and the earlier run's verdicts with those of any sheet in it."""
    if not earlier:
        return source, Verdicts()
    options = _read_options(request)
    parts = source if isinstance(source, list) and source and is_path(source[0]) else [source]
    if not (sheets := [own for own in parts if is_sheet(own, options)]):
        return source, earlier.verdicts
    from kbfactor.curation.curator import Curator
    from kbfactor.curation.review import review

    verdicts, counts = review(
        Curator(Predictor(earlier)), earlier.verdicts, sheets, options, skips_unknown=True
    )
    # A sheet that only rejects has no fact of its own to read.
    is_empty = len(sheets) == len(parts) and counts["rejected"] and not accepts_any(sheets, options)
    return earlier.data if is_empty else source, verdicts


def _dataset(
    source: Source | None, request: dict[str, Any], earlier: RunState | None, target: str | None
) -> tuple[Dataset, str | None]:
    """The facts in their splits, and the label of the target."""
    if source is None:
        raise InputError("Give DATA: a file of triples, a folder of splits, or a name such as geo.")
    data = read_source(source, _read_options(request))
    if earlier:
        data = updated(data, earlier.data)
    target = data.relation_label(target)
    if earlier and not request.get("all_facts"):
        data = carry_splits(data, earlier.data, target)
    if earlier:
        return data, target
    is_split = isinstance(source, Dataset) and data.plan == source.plan and target is None
    # An instant run fits nothing, so it needs no held-out facts before it takes them all.
    is_split |= request.get("preset") == "instant" and bool(request.get("all_facts"))
    return data if is_split else divide(data, target), target


def _read_options(request: dict[str, Any]) -> ReadOptions:
    return ReadOptions(
        **{name: request[name] for name in option_names(ReadOptions) if name in request}
    )
