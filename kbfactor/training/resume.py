"""An unfinished run: what `--resume` takes from it, and when it is kept or dropped."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from kbfactor import __version__
from kbfactor.budget import Budget
from kbfactor.data.dataset import SPLITS, Dataset
from kbfactor.data.index import in_order
from kbfactor.errors import InputError
from kbfactor.store.checkpoint import Checkpoint, discard, has_progress, read_notes

logger = logging.getLogger(__name__)

_INPUTS = ("data", "names", "nodes", "attributes", "from_run")
# These may differ on resuming: the facts that they give are compared instead.
_FREE = (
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


def resumed_request(place: Path | None, request: dict[str, Any]) -> dict[str, Any]:
    """The request with what the unfinished run was given, which need not be repeated."""
    if place is None:
        raise InputError("resume needs the folder of the unfinished run. Give it as out.")
    if (notes := read_notes(place)) is None:
        return request
    began = notes["request"]
    for name, value in request.items():
        if name not in _FREE and began.get(name) != value:
            flag = f"--{name.replace('_', '-')}"
            how = f"with {flag} {began[name]}" if name in began else f"without {flag}"
            raise InputError(
                f"The run in {place} began {how}. Leave {flag} out to resume it, or start again "
                "with --overwrite alone."
            )
    if lacking := [name for name in notes.get("objects", ()) if name not in request]:
        raise InputError(
            f"The run in {place} began with a Python object as {lacking[0]}. Give it again."
        )
    return began | request


@contextmanager
def kept(
    place: Path, request: dict[str, Any], data: Dataset, budget: Budget, resume: bool
) -> Iterator[Checkpoint]:
    """The checkpoint, which outlasts the block only if there is something to resume."""
    notes, facts = read_notes(place) if resume else None, fingerprint(data)
    if notes and notes.get("version") != __version__:
        raise InputError(
            f"Another version of kbfactor began {place}. Resume it with {notes.get('version')}, "
            "or start again with --overwrite alone."
        )
    if notes and notes.get("facts") != facts:
        raise InputError(
            f"The run in {place} began on other facts or splits. Give it the same data, or start "
            "again with --overwrite alone."
        )
    if resume and not has_progress(place):
        logger.warning("%s has no saved epoch, so training starts from the first.", place)
    if not notes:
        discard(place)
    try:
        began = {"version": __version__, "facts": facts, **_storable(request)}
        yield Checkpoint(place, budget, notes or began)
    except BaseException as error:
        # A mistake in a new request would only come again.
        if has_progress(place) and (notes or type(error) is not InputError):
            logger.warning(
                "%s is unfinished. The same command with --resume goes on with it.", place
            )
        elif not notes:
            discard(place)
        raise
    discard(place)


def _storable(request: dict[str, Any]) -> dict[str, Any]:
    """The request as JSON can hold it. An input that is a Python object can only be named."""
    inputs = {name: _as_paths(request[name]) for name in _INPUTS if name in request}
    objects = [name for name, paths in inputs.items() if paths is None]
    own = {name: value for name, value in (request | inputs).items() if name not in objects}
    plain = json.dumps(own, default=lambda value: np.asarray(value).tolist())
    return {"request": json.loads(plain), "objects": objects}


def _as_paths(source: Any) -> str | list[Any] | None:
    """A path or a list of them, made absolute. Anything else gives None."""
    if isinstance(source, list | tuple):
        are_paths = all(isinstance(part, str | os.PathLike) for part in source)
        return [*map(_as_paths, source)] if are_paths else None
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source).expanduser()
    is_name = len(path.parts) == 1 and not path.exists()  # of a data set
    return str(source if is_name else path.absolute())


def fingerprint(data: Dataset) -> str:
    digest = sha256(json.dumps([data.entities.tolist(), data.relations.tolist()]).encode())
    for split in SPLITS:
        digest.update(split.encode() + in_order(data.ids[split]).tobytes())
    digest.update(in_order(data.negatives).tobytes())
    return digest.hexdigest()
