"""Claiming a folder for a run, and moving a finished run into it."""

import json
import logging
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from kbfactor.core.errors import InputError
from kbfactor.core.files import made
from kbfactor.store import checkpoint

logger = logging.getLogger(__name__)

MANIFEST, MODEL_FILE, PATHS_FILE = "run.json", "model.keras", "paths.h5"
LABELS_FILE, SPLITS_FILE, HISTORY_FILE = "labels.json", "splits.h5", "history.json"
NODES_FILE, VERDICTS_FILE = "nodes.h5", "verdicts.json"
FORMAT_NAME = "kbfactor run"
_LOCK, _STAGING = ".kbfactor.lock", ".kbfactor.partial"
_IGNORED = {_LOCK, _STAGING, checkpoint.FOLDER, ".DS_Store"}


def is_run(folder: Path) -> bool:
    try:
        return json.loads((folder / MANIFEST).read_bytes())["format"] == FORMAT_NAME
    except (OSError, ValueError, LookupError, TypeError):
        return False


@contextmanager
def claimed(
    folder: Path, overwrite: bool, inputs: Collection[Path], resume: bool = False
) -> Iterator[None]:
    """Lock `folder`, unless a run in it would harm something."""
    _check_ours(folder, inputs)
    with made(folder), locked(folder):
        if not (overwrite or resume) and checkpoint.has_progress(folder):
            raise InputError(
                f"{folder} holds an unfinished run. Pass --resume to go on with it, or "
                "--overwrite to start again."
            )
        if _holds_run(folder) and not (
            overwrite or (resume and (folder / checkpoint.FOLDER).exists())
        ):
            raise InputError(f"{folder} holds a run. Choose another folder, or pass --overwrite.")
        yield


@contextmanager
def locked(folder: Path, seconds: float = 0) -> Iterator[None]:
    """It waits so many `seconds` for another process to finish."""
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        raise InputError(f"Another process is writing {folder}. Wait, or choose another.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A place for a run's files, which move into the claimed `folder` if the block succeeds.

    Otherwise all is left as it was. Files that a user added to an earlier run are kept.
    """
    staging = folder / _STAGING
    shutil.rmtree(staging, ignore_errors=True)  # left by a killed process
    try:
        staging.mkdir()
        yield staging
        # The manifest goes first and comes last, so two runs' files never open as one.
        for name in (MANIFEST, PATHS_FILE, NODES_FILE):
            (folder / name).unlink(missing_ok=True)
        _set_verdicts_aside(folder, staging)
        for path in sorted(staging.iterdir(), key=lambda path: path.name == MANIFEST):
            path.replace(folder / path.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _set_verdicts_aside(folder: Path, staging: Path) -> None:
    """A curator's work outlasts the run that is replaced."""
    old, new = folder / VERDICTS_FILE, staging / VERDICTS_FILE
    if old.exists() and not (new.exists() and new.read_bytes() == old.read_bytes()):
        places = (folder / f"earlier-verdicts-{n}.json" for n in count(1))
        kept = old.rename(next(path for path in places if not path.exists()))
        logger.warning("The replaced run's verdicts are in %s, which `review` can read.", kept)


def may_be_run(path: Path) -> bool:
    """Whether it is a run, however damaged or unfinished, rather than data."""
    return any((path / name).exists() for name in (MANIFEST, MODEL_FILE, checkpoint.FOLDER))


def _holds_run(folder: Path) -> bool:
    """A run whose manifest is damaged is still told by its other files."""
    names = MANIFEST, MODEL_FILE, LABELS_FILE, SPLITS_FILE, HISTORY_FILE
    return is_run(folder) or all((folder / name).is_file() for name in names)


def _check_ours(folder: Path, inputs: Collection[Path]) -> None:
    for source in inputs:
        if source.is_relative_to(folder.resolve()):
            raise InputError(
                f"{folder} holds the input, {source}. Choose another folder for the run."
            )
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Choose a new or empty folder for the run.")
    if not folder.is_dir() or _holds_run(folder) or (folder / _STAGING / MANIFEST).exists():
        return  # the last is left by a process that was killed while it moved its files in
    if any(path.name not in _IGNORED for path in folder.iterdir()):
        raise InputError(f"{folder} is not empty, and is no run. Choose a new or empty folder.")
