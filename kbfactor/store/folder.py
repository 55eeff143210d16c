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
from kbfactor.core.files import atomic_file, atomic_files, made
from kbfactor.store import checkpoint

logger = logging.getLogger(__name__)

MANIFEST = "run.json"
MODEL_FILE = "model.keras"
PATHS_FILE = "paths.h5"
LABELS_FILE = "labels.json"
SPLITS_FILE = "splits.h5"
HISTORY_FILE = "history.json"
NODES_FILE = "nodes.h5"
VERDICTS_FILE = "verdicts.json"
FORMAT_NAME = "kbfactor run"
_LOCK = ".kbfactor.lock"
_STAGING = ".kbfactor.partial"
_IGNORED = {_LOCK, _STAGING, checkpoint.FOLDER, ".DS_Store"}


def is_run(folder: Path) -> bool:
    """Return whether the folder has the manifest of a run."""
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
def locked(folder: Path, seconds: float = 0, name: str = _LOCK) -> Iterator[None]:
    """Hold a lock in the folder, after waiting at most `seconds` for another process to free it."""
    lock = FileLock(folder / name)
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        raise InputError(f"Another process is writing {folder}. Wait, or choose another.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / name).unlink()
        lock.release()


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a folder for a run's files, which move into the claimed `folder` if the block succeeds.

    Otherwise all is left as it was. Files that a user added to an earlier run are kept.
    """
    obsolete = {PATHS_FILE, NODES_FILE, VERDICTS_FILE}  # the new run may lack these
    with atomic_files(
        folder, obsolete=obsolete, marker=MANIFEST, staging=folder / _STAGING
    ) as staging:
        yield staging
        old = folder / VERDICTS_FILE
        new = staging / VERDICTS_FILE
        if old.exists() and new.exists() and new.read_bytes() == old.read_bytes():
            new.unlink()  # so the verdicts never leave the folder, even for a moment
            obsolete.remove(VERDICTS_FILE)
        elif old.exists():
            _keep_a_copy(old)


def _keep_a_copy(verdicts: Path) -> None:
    """Copy the verdicts of a run that is being replaced, since a curator's work must outlast it."""
    paths = (verdicts.with_name(f"earlier-verdicts-{number}.json") for number in count(1))
    copy = next(path for path in paths if not path.exists())
    with atomic_file(copy) as staged_copy:
        shutil.copyfile(verdicts, staged_copy)
    logger.warning("The replaced run's verdicts are in %s, which `review` can read.", copy)


def may_be_run(path: Path) -> bool:
    """Return whether a path is a run, however damaged or unfinished, rather than data."""
    return any((path / name).exists() for name in (MANIFEST, MODEL_FILE, checkpoint.FOLDER))


def _holds_run(folder: Path) -> bool:
    """Return whether the folder holds a run, even one whose manifest is damaged."""
    names = MANIFEST, MODEL_FILE, LABELS_FILE, SPLITS_FILE, HISTORY_FILE
    return is_run(folder) or all((folder / name).is_file() for name in names)


def _check_ours(folder: Path, inputs: Collection[Path]) -> None:
    """Raise an error if the folder holds an input, or files that are no run's."""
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
