"""`--resume`: going on with an unfinished run, and recognising one that has finished."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from kbfactor import __version__
from kbfactor.core.budget import Budget
from kbfactor.core.errors import InputError
from kbfactor.core.settings import split_sum
from kbfactor.data.dataset import SPLITS, Dataset, find_triples
from kbfactor.data.index import in_order
from kbfactor.store.checkpoint import Checkpoint, discard, has_progress, read_notes
from kbfactor.store.folder import is_run
from kbfactor.store.state import UNKNOWN_RUN, RunState

logger = logging.getLogger(__name__)

_INPUTS = ("data", "names", "nodes", "attributes", "from_run")
# On resuming, the facts that these options give are compared in their place.
_MAY_DIFFER = (
    *_INPUTS,
    "columns",
    "names_columns",
    "encoding",
    "sheet",
    "skip_bad_rows",
    "accept_terms",
    "relation_name",
    # These say where the work runs.
    "ray",
    "partitions",
)


def resumed_request(folder: Path | None, request: dict[str, Any]) -> dict[str, Any]:
    """Return the request with what the unfinished run was given, which need not be repeated."""
    if folder is None:
        raise InputError("resume needs the folder of the unfinished run. Give it as out.")
    if (notes := read_notes(folder)) is None:
        return request
    began = notes["request"]
    for name, value in request.items():
        if name not in _MAY_DIFFER and began.get(name) != value:
            flag = f"--{name.replace('_', '-')}"
            how = f"with {flag} {began[name]}" if name in began else f"without {flag}"
            raise InputError(
                f"The run in {folder} began {how}. Leave {flag} out to resume it, or start again "
                "with --overwrite alone."
            )
    if lacking := [name for name in notes.get("objects", ()) if name not in request]:
        raise InputError(
            f"The run in {folder} began with a Python object as {lacking[0]}. Give it again."
        )
    return began | request


@contextmanager
def kept(
    folder: Path, request: dict[str, Any], data: Dataset, budget: Budget, resume: bool
) -> Iterator[Checkpoint]:
    """Yield the checkpoint, which outlasts the block only if there is something to resume."""
    notes = read_notes(folder) if resume else None
    facts = fingerprint(data)
    if notes and notes.get("version") != __version__:
        raise InputError(
            f"Another version of kbfactor began {folder}. Resume it with {notes.get('version')}, "
            "or start again with --overwrite alone."
        )
    if notes and notes.get("facts") != facts:
        raise InputError(
            f"The run in {folder} began on other facts or splits. Give it the same data, or start "
            "again with --overwrite alone."
        )
    if resume and not has_progress(folder):
        logger.warning("%s has no saved epoch, so training starts from the first.", folder)
    if not notes:
        discard(folder)
    try:
        began = {"version": __version__, "facts": facts, **_storable(request)}
        yield Checkpoint(folder, budget, notes or began)
    except BaseException as error:
        # A mistake in a new request would only come again.
        if has_progress(folder) and (notes or type(error) is not InputError):
            logger.warning(
                "%s is unfinished. The same command with --resume goes on with it.", folder
            )
        elif not notes:
            discard(folder)
        raise
    discard(folder)


def _storable(request: dict[str, Any]) -> dict[str, Any]:
    """Return the request as JSON can hold it. An input that is a Python object is only named."""
    inputs = {name: _as_paths(request[name]) for name in _INPUTS if name in request}
    objects = [name for name, paths in inputs.items() if paths is None]
    kept_options = {
        name: value for name, value in (request | inputs).items() if name not in objects
    }
    plain = json.dumps(kept_options, default=lambda value: np.asarray(value).tolist())
    return {"request": json.loads(plain), "objects": objects}


def _as_paths(source: Any) -> str | list[Any] | None:
    """Return a path or a list of them, made absolute, or None for anything else."""
    if isinstance(source, list | tuple):
        are_paths = all(isinstance(part, str | os.PathLike) for part in source)
        return [*map(_as_paths, source)] if are_paths else None
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source).expanduser()
    is_name = len(path.parts) == 1 and not path.exists()  # of a data set
    return str(source if is_name else path.absolute())


def fingerprint(data: Dataset) -> str:
    """Return a checksum of the labels, the splits and the negatives."""
    digest = sha256(json.dumps([data.entities.tolist(), data.relations.tolist()]).encode())
    for split in SPLITS:
        digest.update(split.encode() + in_order(data.ids[split]).tobytes())
    digest.update(in_order(data.negatives).tobytes())
    return digest.hexdigest()


def is_finished(folder: Path) -> bool:
    """Return whether the folder holds a run with nothing left to resume."""
    return is_run(folder) and read_notes(folder) is None


def digest(run: RunState | None) -> str:
    """Return a checksum that tells runs apart wherever their folders are, or "" for no run."""
    if run is None:
        return ""
    parts = fingerprint(run.data), run.summary.history, run.settings.model, run.settings.seed
    return sha256(json.dumps(parts).encode()).hexdigest()


def require_same_request(
    run: RunState,
    folder: Path,
    *,
    request: Mapping[str, Any],
    settings: Mapping[str, Any],
    data: Dataset,
    earlier: RunState | None,
) -> None:
    """Raise an error unless the finished run is the one that is asked for.

    As with an unfinished run, an option that is left out is taken to be the same.
    """
    differences = [
        *_other_options(run, request, settings, earlier),
        *_other_data(run, request, data),
    ]
    if differences:
        raise InputError(
            f"{folder} holds a finished run that differs in its {differences[0]}, so there is "
            "nothing to resume. Start from it with --from, or replace it with --overwrite."
        )
    logger.warning("%s is already finished.", folder)


def _other_options(
    run: RunState, request: Mapping[str, Any], settings: Mapping[str, Any], earlier: RunState | None
) -> Iterator[str]:
    """Yield each option in which the request differs from the run."""
    used = asdict(run.settings)
    for name in filter(used.__contains__, request):
        value = "+".join(split_sum(settings[name])) if name == "model" else settings[name]
        if value not in (used[name], "auto"):
            yield f"--{name.replace('_', '-')}"
    is_repeated = request.keys() & {"data", "from_run", "all_facts"}
    if is_repeated and run.summary.all_facts != bool(request.get("all_facts")):
        yield "--all-facts"
    if earlier and run.summary.started_from not in (digest(earlier), UNKNOWN_RUN):
        yield "--from"


def _node_data(data: Dataset) -> set[tuple[str, ...]]:
    """Return the rows of the node data, in no order."""
    return set() if data.attributes is None else set(data.attributes.itertuples(index=False))


def _other_data(run: RunState, request: Mapping[str, Any], data: Dataset) -> Iterator[str]:
    """Yield each part of the data in which the request differs from the run."""
    stored = run.data
    if fingerprint(stored.merged()) != fingerprint(data.merged()):
        yield "facts"
        return
    if (data.names if "names" in request else stored.names | data.names) != stored.names:
        yield "names"
    if request.keys() & {"nodes", "attributes"} and _node_data(data) != _node_data(stored):
        yield "node data"
    splits_are_given = not data.plan or any(name.startswith("split_") for name in request)
    if splits_are_given and not run.summary.all_facts:
        # Training holds out its own validation facts where the data has none.
        has_valid = len(data.only(run.settings.target).ids["valid"])
        for split in ("valid", "test") if has_valid else ("test",):
            asked = stored.encode(getattr(data, split))
            if (
                len(asked) != len(stored.ids[split])
                or (find_triples(asked, stored.ids[split]) < 0).any()
            ):
                yield "splits"
