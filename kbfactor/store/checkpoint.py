"""What an unfinished run keeps on disk, so that `--resume` can go on from it."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from kbfactor.core.budget import Budget
from kbfactor.core.errors import InputError

FOLDER = ".kbfactor.checkpoint"
_NOTES = "notes.json"


class Checkpoint:
    """`notes` are small and go into JSON. Each fit has a file of arrays, which is not a pickle."""

    def __init__(self, run: Path, budget: Budget, notes: dict[str, Any]) -> None:
        self._folder, self._budget, self.notes = run / FOLDER, budget, notes
        self._folder.mkdir(exist_ok=True)
        budget.charge(notes.get("seconds", 0.0))
        self.note()

    def note(self, **notes: Any) -> None:
        self.notes |= notes | {"seconds": self._budget.spent}
        with _replacing(self._folder / _NOTES) as file:
            file.write(json.dumps(self.notes).encode())

    def save(self, fit: str, state: dict[str, Any]) -> None:
        """A value is a list of arrays, or else anything that JSON holds."""
        lists = {name: own for name, own in state.items() if _holds_arrays(own)}
        arrays = {f"{name} {n}": a for name, own in lists.items() for n, a in enumerate(own)}
        rest = json.dumps({name: own for name, own in state.items() if name not in lists})
        with _replacing(self._folder / f"{fit}.npz") as file:
            np.savez(file, rest=np.frombuffer(rest.encode(), np.uint8), **arrays)
        self.note()

    def load(self, fit: str, convert: Callable[..., Any] = np.asarray) -> dict[str, Any] | None:
        """Each array goes through `convert` as it is read."""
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
    path = run / FOLDER / _NOTES
    if not path.exists():
        return None
    with _reading(path):
        notes = json.loads(path.read_bytes())
        return notes | {"request": dict(notes["request"])}


def has_progress(run: Path) -> bool:
    return any((run / FOLDER).glob("*.npz"))


def discard(run: Path) -> None:
    shutil.rmtree(run / FOLDER, ignore_errors=True)


def _holds_arrays(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], np.ndarray)


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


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
