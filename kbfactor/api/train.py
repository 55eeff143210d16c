"""`kbfactor.train`: check the request, fit, and save."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from kbfactor import __version__
from kbfactor.arguments import one_label
from kbfactor.budget import Budget
from kbfactor.data.dataset import Dataset
from kbfactor.data.sources import READING_OPTIONS, Source, read_source
from kbfactor.data.splits.splitting import divide
from kbfactor.data.splits.updating import carry_splits, updated
from kbfactor.errors import InputError
from kbfactor.inference.state import RunState
from kbfactor.run import Run, as_keras, open_run
from kbfactor.store import folder, run_files
from kbfactor.text import say
from kbfactor.training import finished
from kbfactor.training import resume as resuming
from kbfactor.training.configure.inheriting import inherited_settings
from kbfactor.training.configure.presets import resolve_settings
from kbfactor.training.distributed.tf_config import cluster_task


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
    """Train a model on some facts.

    Args:
        data: A file of triples, a folder of splits, the name of a data set such as `geo`, a
            DataFrame, or a `Dataset`. It may be left out with `resume` or `from_run`.
        out: The folder to save the run in. Without it, nothing is saved.
        overwrite: Replace the run that this folder holds.
        resume: Go on with the unfinished run in this folder.
        from_run: Start from this run, and keep its splits.
        all_facts: End by training on every split. Such a run is for use, and cannot be evaluated.
        callbacks: Keras callbacks, which go to `Model.fit`.
        progress: Show progress on standard error.
        **options: The other options of `kbfactor train --help`, with underscores: `model`,
            `target`, `epochs`, `seed`, `names`, `columns` and the rest.

    Returns:
        The trained run. Under `TF_CONFIG`, only the chief saves and returns it, and the other
            workers return None.

    Example:
        ```python
        run = kbfactor.train("geo", out="runs/geo")
        ```
    """
    options["target"] = one_label("train", "target", options.get("target"))
    place = None if out is None else Path(out).expanduser()
    options |= {"data": data, "from_run": from_run, "all_facts": all_facts or None}
    for flag in ("skip_bad_rows", "accept_terms"):
        options[flag] = options.get(flag) or None
    request = {name: value for name, value in options.items() if value is not None}
    if resume:
        request = resuming.resumed_request(place, request)
    all_facts = bool(request.get("all_facts"))  # a resumed run may have asked for it
    not_settings = ("data", "from_run", "all_facts", *READING_OPTIONS)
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
        done = None
        if place and resume and not overwrite and finished.is_finished(place):
            done = open_run(place)
            settings.setdefault("target", done.settings["target"])
        fallback = earlier.data if earlier else done.data if done else None
        source = request.get("data", fallback)
        dataset, settings["target"] = _dataset(source, request, earlier, settings.get("target"))
        if member:
            own = asdict(resolved) | {"all_facts": all_facts}
            member.agree(own | {"data": resuming.fingerprint(dataset), "version": __version__})
            if isinstance(member, Follower):
                return cast(Run, member.follow())
        if place and done:
            finished.require_same_request(done._state, place, request, settings, dataset, earlier)
            return done

        staging = checkpoint = None
        if place:
            stack.enter_context(folder.claimed(place, overwrite, dataset.inputs, resume))
            checkpoint = stack.enter_context(resuming.kept(place, request, dataset, budget, resume))
            staging = stack.enter_context(folder.staged(place))
        if resolved.preset == "instant":
            from kbfactor.training.instant import instant_run

            resolved = resolve_settings(**settings)  # with the target's label
            state = instant_run(dataset, resolved, all_facts, budget, partial(say, progress))
        else:
            # Imported this late so that a mistake above does not have to wait for TensorFlow.
            from kbfactor.training.pipeline import Pipeline

            pipeline = Pipeline(budget, callbacks, progress, checkpoint, member)
            state = pipeline.run(dataset, settings, earlier, all_facts)
        summary = replace(state.summary, started_from=finished.digest(earlier))
        state = state._replace(summary=summary)
        if staging:
            run_files.write(staging, state, as_keras)
    return Run(state)


def _earlier(run: Run | str | os.PathLike[str] | None, out: Path | None) -> RunState | None:
    if run is None or isinstance(run, Run):
        return run._state if run else None
    path = Path(run).expanduser()
    if out and out.resolve() == path.resolve():
        raise InputError(f"{out} is the input of --from. Choose another folder for the new run.")
    return open_run(path)._state


def _dataset(
    source: Source | None, request: dict[str, Any], earlier: RunState | None, target: str | None
) -> tuple[Dataset, str | None]:
    """The facts in their splits, and the label of the target."""
    if source is None:
        raise InputError("Give DATA: a file of triples, a folder of splits, or a name such as geo.")
    data = read_source(
        source, **{name: request[name] for name in READING_OPTIONS if name in request}
    )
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
