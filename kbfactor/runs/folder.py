"""Claiming a folder for a run, and moving a finished run into it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from kbfactor.errors import InputError

MANIFEST, PATHS_FILE = "run.json", "paths.h5"
FORMAT_NAME = "kbfactor run"
_LOCK, _STAGING = ".kbfactor.lock", ".kbfactor.partial"
_IGNORED = {_LOCK, _STAGING, ".DS_Store"}


def is_run(folder: Path) -> bool:
    try:
        return json.loads((folder / MANIFEST).read_bytes())["format"] == FORMAT_NAME
    except (OSError, ValueError, LookupError, TypeError):
        return False


def check_free(folder: Path, overwrite: bool, source: Path | None) -> None:
    """Refuse a folder in which a run would harm something."""
    if source and source.is_relative_to(folder.resolve()):
        raise InputError(f"{folder} holds the input, {source}. Choose another folder for the run.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Choose a new or empty folder for the run.")
    if is_run(folder):
        if not overwrite:
            raise InputError(f"{folder} holds a run. Choose another folder, or pass --overwrite.")
    elif folder.is_dir() and any(path.name not in _IGNORED for path in folder.iterdir()):
        raise InputError(f"{folder} is not empty, and is no run. Choose a new or empty folder.")


@contextmanager
def writing(folder: Path, overwrite: bool, source: Path | None) -> Iterator[Path]:
    """Lock `folder` and yield a place for a run's files, which move in if the block succeeds.

    Otherwise all is left as it was. Files that a user added to an earlier run are kept.
    """
    check_free(folder, overwrite, source)
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    lock, staging = FileLock(folder / _LOCK), folder / _STAGING
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another process is writing {folder}. Wait, or choose another.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another.") from None
    try:
        check_free(folder, overwrite, source)  # another run may have landed before the lock
        shutil.rmtree(staging, ignore_errors=True)  # left by a killed process
        staging.mkdir()
        yield staging
        # The manifest goes first and comes last, so two runs' files never open as one.
        for name in (MANIFEST, PATHS_FILE):
            (folder / name).unlink(missing_ok=True)
        for path in sorted(staging.iterdir(), key=lambda path: path.name == MANIFEST):
            path.replace(folder / path.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()
        with suppress(OSError):  # only an empty folder goes
            for path in created:
                path.rmdir()
