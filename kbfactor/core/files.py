"""Writing files so that they appear whole or not at all, and never over an input.

`atomic_files` is the one writer. `new_files` and `new_file` add the checks that a user's output
needs.
"""

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from kbfactor.core.errors import InputError


@contextmanager
def atomic_files(
    folder: Path,
    *,
    obsolete: Collection[str] = (),
    marker: str | None = None,
    staging: Path | None = None,
) -> Iterator[Path]:
    """Yield an empty folder, whose files are synced and moved into `folder` if the block succeeds.

    After any error, `folder` is as it was. No system can swap several files in one step, so a kill
    during the move may leave part of the old set or part of the new one. It never leaves a mix,
    and the old files are then in a hidden folder beside them.

    Args:
        folder: An existing folder.
        obsolete: The names of files that must go, even if the block writes none in their stead.
            The block may still change this collection.
        marker: The name of a file that goes first and comes last, so it marks a whole set.
        staging: The folder to yield, for a caller that holds a lock. What it held is deleted.
    """
    if staging:
        shutil.rmtree(staging, ignore_errors=True)  # left by a killed process
        staging.mkdir()
    else:
        staging = Path(mkdtemp(".partial", ".kbfactor", folder))
    try:
        yield staging
        new = sorted(staging.iterdir(), key=lambda path: (path.name == marker, path.name))
        for path in new:
            _sync(path, os.O_RDWR)
        names = {*obsolete, *(path.name for path in new)}
        if len(names) == len(new) == 1:
            new[0].replace(folder / new[0].name)
        else:
            _swap(folder, sorted(names, key=lambda name: (name != marker, name)), new)
        with suppress(OSError):  # some file systems cannot sync a folder
            _sync(folder, os.O_RDONLY)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield where to write a file, which replaces `path` in one step if the block succeeds."""
    with atomic_files(path.parent) as staging:
        yield staging / path.name


def _swap(folder: Path, old_names: Sequence[str], new: Sequence[Path]) -> None:
    """Move the old files out of `folder` and the new ones in, or else undo every move."""
    old = [folder / name for name in old_names if os.path.lexists(folder / name)]
    for path in old:
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file must go. Move it away.")
    aside = Path(mkdtemp(prefix=".kbfactor.replaced-", dir=folder))
    moves = [(path, aside / path.name) for path in old]
    moves += [(path, folder / path.name) for path in new]
    try:
        for source, target in moves:
            source.replace(target)
    except BaseException:
        for source, target in reversed(moves):
            if not os.path.lexists(source):
                target.replace(source)
        aside.rmdir()
        raise
    shutil.rmtree(aside, ignore_errors=True)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def new_files(
    folder: Path, names: Collection[str], overwrite: bool, inputs: Collection[Path] = ()
) -> Iterator[Path]:
    """Yield a folder for a set of output files, which replace all that have these `names`."""
    present = [folder / name for name in names if (folder / name).exists()]
    for path in present:
        if path.resolve() in inputs or folder.resolve() in inputs:
            raise InputError(f"{path} belongs to the input. Choose another folder.")
    if present and not overwrite:
        raise InputError(f"{present[0]} exists. Choose another folder, or pass --overwrite.")
    with made(folder), atomic_files(folder, obsolete=names) as staging:
        yield staging


def require_free(path: Path, overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """Raise an error if `new_file` may not write `path`. Call it before any long work."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if any(path.resolve() == source.resolve() for source in inputs):
        raise InputError(f"{path} is an input of this command. Choose another name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")
    folder = next(filter(os.path.exists, path.absolute().parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(f"Cannot write {path}, since {folder} takes no new file. Choose another.")


@contextmanager
def new_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield where to write one output file, which then moves to `path`."""
    with new_files(path.parent, [path.name], overwrite) as staging:
        yield staging / path.name


@contextmanager
def made(folder: Path) -> Iterator[None]:
    """Make the folder, and take it away again if it stays empty."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another.") from None
    try:
        yield
    except OSError as error:
        raise OSError(
            f"Cannot write to {folder}: {error.strerror or error}. What it held is unharmed; make "
            "room, or choose another folder."
        ) from error
    finally:
        with suppress(OSError):
            for path in created:
                path.rmdir()


@contextmanager
def new_hdf5(path: Path) -> Iterator[Any]:
    """Yield an HDF5 file. It is built in memory, since HDF5 does not recover from a full disk."""
    import h5py

    content = BytesIO()
    with h5py.File(content, "w") as file:
        yield file
    path.write_bytes(content.getbuffer())


def records(frame: Any) -> list[dict[str, Any]]:
    """Return a DataFrame's rows as plain Python, with None for a gap."""
    from numpy import generic  # here, so that `--help` does not wait for it

    cells = frame.to_numpy(object, copy=True)
    cells[frame.isna().to_numpy(bool)] = None
    names = frame.columns.tolist()
    rows = ([x.item() if isinstance(x, generic) else x for x in row] for row in cells.tolist())
    return [dict(zip(names, row, strict=True)) for row in rows]
