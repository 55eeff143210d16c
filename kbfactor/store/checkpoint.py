"""What an unfinished run keeps on disk, so that `--resume` can go on from it."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kbfactor.core.budget import Budget
from kbfactor.core.errors import InputError
from kbfactor.core.files import atomic_file

FOLDER = ".kbfactor.checkpoint"
_NOTES = "notes.json"


class Checkpoint:
    """The checkpoint of one run: small `notes` in JSON, and a file of arrays for each fit."""

    def __init__(self, run: Path, budget: Budget, notes: dict[str, Any]) -> None:
        self._folder = run / FOLDER
        self._budget = budget
        self.notes = notes
        self._folder.mkdir(exist_ok=True)
        budget.charge(notes.get("seconds", 0.0))
        self.note()

    def note(self, **notes: Any) -> None:
        """Add to the notes, and save them with the time spent so far."""
        self.notes |= notes | {"seconds": self._budget.spent}
        with atomic_file(self._folder / _NOTES) as path:
            path.write_text(json.dumps(self.notes))

    def save(self, fit: str, state: dict[str, Any]) -> None:
        """Save a fit's state, whose values are lists of arrays or anything that JSON holds."""
        arrays: dict[str, Any] = {}
        rest = {}
        for name, value in state.items():
            if _holds_arrays(value):
                arrays |= {f"{name} {number}": array for number, array in enumerate(value)}
            else:
                rest[name] = value
        with atomic_file(self._folder / f"{fit}.npz") as path:
            np.savez(path, rest=np.frombuffer(json.dumps(rest).encode(), np.uint8), **arrays)
        self.note()

    def load(self, fit: str, convert: Callable[..., Any] = np.asarray) -> dict[str, Any] | None:
        """Return a fit's saved state, or None. Each array goes through `convert` as it is read."""
        path = self._folder / f"{fit}.npz"
        if not path.exists():
            return None
        with _reading(path), np.load(path, allow_pickle=False) as arrays:
            state = json.loads(arrays["rest"].tobytes())
            for key in arrays.files:
                if key != "rest":
                    state.setdefault(key.rpartition(" ")[0], []).append(convert(arrays[key]))
        return state


def read_notes(run: Path) -> dict[str, Any] | None:
    """Return the notes of an unfinished run, or None if the folder holds none."""
    path = run / FOLDER / _NOTES
    if not path.exists():
        return None
    with _reading(path):
        notes = json.loads(path.read_bytes())
        return notes | {"request": dict(notes["request"])}


def has_progress(run: Path) -> bool:
    """Return whether any fit of the run has saved an epoch."""
    return any((run / FOLDER).glob("*.npz"))


def discard(run: Path) -> None:
    shutil.rmtree(run / FOLDER, ignore_errors=True)


def _holds_arrays(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], np.ndarray)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # zip, NumPy and JSON each fail in their own ways
        raise InputError(
            f"{path} is damaged ({error}). Start again, with --overwrite in place of --resume."
        ) from None
