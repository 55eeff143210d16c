"""`kbfactor.train`: check the request, fit, and save."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any, cast

from kbfactor import __version__
from kbfactor.budget import Budget
from kbfactor.data.dataset import Dataset
from kbfactor.data.sources import Source, read_source
from kbfactor.data.splits.splitting import divide
from kbfactor.data.splits.updating import carry_splits, updated
from kbfactor.errors import InputError
from kbfactor.inference.state import RunState
from kbfactor.run import Run, load, open_run
from kbfactor.store import folder, run_files
from kbfactor.text import say
from kbfactor.training import resume as resuming
from kbfactor.training.configure.inheriting import inherited_settings
from kbfactor.training.configure.presets import resolve_settings
from kbfactor.training.distributed.tf_config import cluster_task

_READING = list(signature(read_source).parameters)[1:]


def train(
    data: Source | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    from_run: Run | str | os.PathLike[str] | None = None,
    all_facts: bool = False,
    callbacks: Sequence[Any] = (),
    progress: bool = True,
    **options: Any,
) -> Run:
    """Train a model, and save the run in the folder `out` if one is given.

    `options` are those of `kbfactor train --help`, with underscores: `model`, `target`, `epochs`,
    `seed`, `names`, `columns` and the rest. `callbacks` go to Keras's `Model.fit`. Under
    `TF_CONFIG`, the chief alone saves and returns the run, and other workers return None.
    """
    place = None if out is None else Path(out).expanduser()
    options |= {"data": data, "from_run": from_run, "all_facts": all_facts or None}
    for flag in ("skip_bad_rows", "accept_terms"):
        options[flag] = options.get(flag) or None
    request = {name: value for name, value in options.items() if value is not None}
    if resume:
        request = resuming.resumed_request(place, request)
    not_settings = ("data", "from_run", "all_facts", *_READING)
    given = {name: value for name, value in request.items() if name not in not_settings}

    earlier = _earlier(request.get("from_run"), place)
    settings = inherited_settings(earlier, given) if earlier else given
    resolved = resolve_settings(**settings)
    budget, task = Budget(resolved.minutes), cluster_task(resolved)

    with ExitStack() as stack:
        member: Any = None
        if task:  # before the data is read, so that nobody takes a slow reader for an absent one
            from kbfactor.training.distributed.cluster import Follower, joined

            member = stack.enter_context(joined(task, partial(say, progress)))
        dataset, settings["target"] = _dataset(request, earlier, settings.get("target"))
        if member:
            own = asdict(resolved) | {"all_facts": bool(request.get("all_facts"))}
            member.agree(own | {"data": resuming.fingerprint(dataset), "version": __version__})
            if isinstance(member, Follower):
                return cast(Run, member.follow())
        if place and resume and not overwrite and resuming.is_finished(place):
            return resuming.finished_run(load(place), place, dataset, request, settings)

        staging = checkpoint = None
        if place:
            stack.enter_context(folder.claimed(place, overwrite, dataset.inputs, resume))
            checkpoint = stack.enter_context(resuming.kept(place, request, dataset, budget, resume))
            staging = stack.enter_context(folder.staged(place))
        # Imported this late so that a mistake above is reported without the wait for TensorFlow.
        from kbfactor.adapter import as_keras
        from kbfactor.training.pipeline import Pipeline

        pipeline = Pipeline(budget, callbacks, progress, checkpoint, member)
        if not request.get("all_facts"):
            state = pipeline.fit_held_out(dataset, settings, earlier)
        elif earlier:
            state = pipeline.fit_all_facts(dataset, settings, earlier)
        else:
            found = pipeline.fit_held_out(dataset, settings, None)
            state = pipeline.fit_all_facts(dataset, inherited_settings(found, {}), found)
        if staging:
            run_files.write(staging, state, as_keras(state.embeddings))
    return Run(state)


def _earlier(run: Run | str | os.PathLike[str] | None, out: Path | None) -> RunState | None:
    if run is None or isinstance(run, Run):
        return run._state if run else None
    path = Path(run).expanduser()
    if out and out.resolve() == path.resolve():
        raise InputError(f"{out} is the input of --from. Choose another folder for the new run.")
    return open_run(path)._state


def _dataset(
    request: dict[str, Any], earlier: RunState | None, target: str | None
) -> tuple[Dataset, str | None]:
    """The facts in their splits, and the label of the target."""
    source = request.get("data", earlier and earlier.data)
    if source is None:
        raise InputError("Give DATA: a file of triples, a folder of splits, or a name such as geo.")
    data = read_source(source, **{name: request[name] for name in _READING if name in request})
    if earlier:
        data = updated(data, earlier.data)
    target = data.relation_label(target)
    if earlier:
        return data if request.get("all_facts") else carry_splits(
            data, earlier.data, target
        ), target
    is_split = isinstance(source, Dataset) and data.plan == source.plan and target is None
    return data if is_split else divide(data, target), target
