"""Writing a set of files into a folder: all of them or none, and never over an input."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kbfactor.core.errors import InputError


@contextmanager
def new_files(
    folder: Path, names: Collection[str], overwrite: bool, inputs: Collection[Path] = ()
) -> Iterator[Path]:
    """Yield a place for files. If the block succeeds, they replace all that have these `names`."""
    present = [folder / name for name in names if (folder / name).exists()]
    for path in present:
        if any(path.resolve() == own or folder.resolve() == own for own in inputs):
            raise InputError(f"{path} belongs to the input. Choose another folder.")
    if present and not overwrite:
        raise InputError(f"{present[0]} exists. Choose another folder, or pass --overwrite.")
    with made(folder), TemporaryDirectory(".partial", ".kbfactor", folder) as staging:
        yield Path(staging)
        for path in present:
            path.unlink()
        for path in Path(staging).iterdir():
            path.replace(folder / path.name)


def require_free(path: Path, overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """Ask before the work that fills a `new_file`, so that a refusal costs no time."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if any(path.resolve() == own.resolve() for own in inputs):
        raise InputError(f"{path} is an input of this command. Choose another name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")


@contextmanager
def new_file(path: Path, overwrite: bool) -> Iterator[Path]:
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
    """Built in memory, since the HDF5 library does not recover from a full disk."""
    import h5py

    content = BytesIO()
    with h5py.File(content, "w") as file:
        yield file
    path.write_bytes(content.getbuffer())


def records(frame: Any) -> list[dict[str, Any]]:
    """A DataFrame's rows as plain Python, with None for a gap."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
