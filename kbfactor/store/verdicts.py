"""`VerdictStore`: the verdicts of one graph, with their file and its lock."""

import json
import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, Self

import click

from kbfactor.core.errors import InputError
from kbfactor.core.files import made
from kbfactor.data.dataset import Dataset
from kbfactor.data.named import NAMES
from kbfactor.data.verdicts import Verdicts
from kbfactor.store import folder
from kbfactor.store.verdict_file import read_verdicts, write_verdicts

logger = logging.getLogger(__name__)

ENDING = ".verdicts.json"
_WAIT = 10  # seconds, for another writer to finish


class _Loaded(NamedTuple):
    verdicts: Verdicts
    stamp: tuple[int, ...] | None  # of the file when it was read; None if there was none


class VerdictStore:
    """The latest verdicts of one graph. Several threads and processes may read and write at once.

    This class keeps them in memory only. `RunStore` and `DataStore` keep them in a file.
    """

    file: Path | None = None

    def __init__(self, verdicts: Verdicts) -> None:
        self._loaded = _Loaded(verdicts, None)
        self._lock = threading.Lock()

    def current(self) -> Verdicts:
        """Return the verdicts. It is the same object until someone writes."""
        return self._loaded.verdicts

    def update(
        self, change: Callable[[Verdicts], Verdicts], with_rejections: bool = True
    ) -> Verdicts:
        """Store what `change` makes of the settled verdicts, with no other writer in between."""
        with self._lock, self._writing():
            before = self.current()
            after = change(before.settled(with_rejections))
            if after is not before:
                self._save(after)
            return after

    def settle(self, with_rejections: bool = True) -> None:
        """Record which verdicts the source now shows, if the store can be written."""
        if (verdicts := self.current()).settled(with_rejections) is not verdicts:
            with suppress(InputError, OSError):
                self.update(lambda settled: settled, with_rejections)

    def draft(self) -> "VerdictStore":
        """Return a copy in memory, whose writes leave this store alone."""
        return VerdictStore(self.current())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        yield

    def _save(self, verdicts: Verdicts) -> None:
        self._loaded = _Loaded(verdicts, None)


class _FileStore(VerdictStore):
    """A store that reads its file again whenever another writer has replaced it."""

    file: Path

    def __init__(self, file: Path, data: Dataset) -> None:
        super().__init__(Verdicts(data=data))
        self.file = file
        self._data = data
        stamp = self._stamp()
        self._loaded = _Loaded(self._read(), stamp)

    def current(self) -> Verdicts:
        loaded = self._loaded
        if (stamp := self._stamp()) != loaded.stamp:
            loaded = _Loaded(self._read(), stamp)
            self._loaded = loaded
        return loaded.verdicts

    def _read(self) -> Verdicts:
        raise NotImplementedError

    def _save(self, verdicts: Verdicts) -> None:
        write_verdicts(self.file, verdicts)
        self._loaded = _Loaded(verdicts, self._stamp())

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            found = self.file.stat()
        except OSError:
            return None
        return found.st_ino, found.st_mtime_ns, found.st_size


class RunStore(_FileStore):
    """The verdicts in a run's folder, for as long as that folder holds the same run."""

    def __init__(self, run: Path, data: Dataset) -> None:
        self.folder = run.resolve()
        self._manifest = self._read_manifest()
        super().__init__(self.folder / folder.VERDICTS_FILE, data)

    def is_replaced(self) -> bool:
        """Return whether the folder now holds another run, or none."""
        return self._read_manifest() != self._manifest

    def _read_manifest(self) -> bytes | None:
        try:
            return (self.folder / folder.MANIFEST).read_bytes()
        except OSError:
            return None

    def _read(self) -> Verdicts:
        if self.is_replaced():
            return self._loaded.verdicts
        if not self.file.exists():
            return Verdicts(data=self._data)
        return read_verdicts(self.file, self._data).verdicts

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self._require_same_run()  # the lock would make the folder again
        with folder.locked(self.folder, _WAIT):
            self._require_same_run()
            yield

    def _require_same_run(self) -> None:
        if self.is_replaced():
            raise InputError(
                f"{self.folder} no longer holds this run, so no verdict was stored. Load or serve "
                "the new run, or save this one elsewhere."
            )


class DataStore(_FileStore):
    """The verdicts of some data, in a file beside it or in one that the user names."""

    def __init__(self, file: Path, data: Dataset, earlier: Verdicts | None = None) -> None:
        self._earlier = () if earlier is None else earlier.history  # found in other files
        self._is_foreign = False
        self._lock_name = f".{file.name}.lock"
        super().__init__(file, data)

    @classmethod
    def of(cls, source: Any, data: Dataset, chosen: str | os.PathLike[str] | None) -> Self:
        """Open the store of the `data` that was read from `source`, or the `chosen` file."""
        if chosen is None:
            file = file_beside(source, data) or Path(_short_name(data)).resolve()
            earlier = _found_by_short_name(data, file)
            spare = _spare_file(file)
            if os.access(file.parent, os.W_OK) and not spare.exists():
                return cls(file, data, earlier)
            return cls(spare, data, cls(file, data, earlier).current())
        file = Path(chosen).expanduser().resolve()
        if file.suffix != ".json" or not file.parent.is_dir() or file in data.inputs:
            raise InputError(
                f"Verdicts cannot be kept in {file}. Give --verdicts a name that ends in .json, in "
                "a folder that exists."
            )
        return cls(file, data)

    def require_own_file(self) -> None:
        """Refuse to write to a file that another graph has."""
        if self._is_foreign:
            raise InputError(
                f"{self.file} holds the verdicts of another graph. Move it away, or choose another "
                "file with --verdicts."
            )

    def _read(self) -> Verdicts:
        verdicts = Verdicts(data=self._data)
        self._is_foreign = False
        if self.file.exists():
            stored, graph = read_verdicts(self.file, self._data)
            has_our_name = graph == self._data.name and self._data.source is not None
            self._is_foreign = not (has_our_name or is_about(stored))
            if self._is_foreign:
                logger.warning("%s is about another graph, and is not used.", self.file)
            else:
                verdicts = replace(verdicts, history=stored.history)
        return verdicts.with_entries(self._earlier)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with made(self.file.parent), folder.locked(self.file.parent, _WAIT, self._lock_name):
            self.current()
            self.require_own_file()
            yield


def open_store(source: Any, data: Dataset, chosen: str | os.PathLike[str] | None) -> VerdictStore:
    """Return the store of some data. That of a Python object or a pipe is in memory."""
    is_named = isinstance(source, str | os.PathLike) and os.fspath(source).lower() in NAMES
    if chosen is None and not is_named and file_beside(source, data) is None:
        return VerdictStore(Verdicts(data=data))
    store = DataStore.of(source, data, chosen)
    # Any command may see that a fact has come. A rejected one may only seem to have gone, since
    # a question can read part of the data, as with --sheet.
    store.settle(with_rejections=False)
    return store


def file_beside(source: Any, data: Dataset) -> Path | None:
    """Return where the user's own files or folder keep their verdicts, or None for other data."""
    given = source if isinstance(source, list | tuple) else [source]
    if not data.source or not all(isinstance(part, str | os.PathLike) for part in given):
        return None
    first, *others = sorted({Path(part).expanduser().resolve() for part in given})
    if not others and first == data.source and first.is_dir():
        return first / f"kbfactor{ENDING}"
    # A file in an archive has no folder of its own, so its verdicts go beside the archive.
    outer = next(path for path in (first, *first.parents) if path.exists())
    if not outer.is_file() or outer not in data.inputs:
        return None
    parts = [os.path.relpath(path, outer) for path in (first, *others) if path != outer]
    digest = f".{sha256(json.dumps(parts).encode()).hexdigest()[:8]}" if parts else ""
    return outer.with_name(f"{outer.name}{digest}{ENDING}")


def is_about(verdicts: Verdicts) -> bool:
    """Return whether the data has the labels of at least half of the verdicts."""
    return 2 * sum(map(verdicts.knows, verdicts.given)) >= len(verdicts.given)


def _spare_file(file: Path) -> Path:
    """Return where the user keeps the verdicts that belong in a read-only folder."""
    digest = sha256(os.fsencode(file.parent)).hexdigest()[:16]
    return Path(click.get_app_dir("kbfactor"), "verdicts", digest, file.name)


def _short_name(data: Dataset) -> str:
    return Path(data.name).stem + ENDING


def _found_by_short_name(data: Dataset, file: Path) -> Verdicts:
    """Return the verdicts that version 0.1 kept for this data in the folder where it was served.

    That name does not tell graphs apart, so the labels must fit too.
    """
    folders = [file.parent]
    namesake = Path(data.name)
    if not namesake.exists() or namesake.resolve() == data.source:
        folders.append(Path.cwd())
    found = Verdicts(data=data)
    for path in dict.fromkeys(where / _short_name(data) for where in folders):
        if path == file or not path.is_file():
            continue
        verdicts, graph = read_verdicts(path, data)
        if graph is None and is_about(verdicts):
            found = found.with_entries(verdicts.history)
        elif graph is None and any(map(verdicts.knows, verdicts.given)):
            logger.warning(
                "%s is mostly about another graph, and is not used. To take the verdicts that fit "
                "this one, give it to `review` with --skip-bad-rows.",
                path,
            )
    return found
