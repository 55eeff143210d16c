"""Zip and tar archives, read in place. Nothing is ever unpacked to the disk.

A file in an archive has the path that it would have if the archive were a folder, such as
`data.zip/splits/train.txt`.
"""

import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import IO, cast

from kbfactor.core.errors import InputError

ENDINGS = (".zip", ".tar", ".tar.gz", ".tar.bz2", ".tar.xz", ".tgz", ".tbz2", ".txz")
ERRORS = (tarfile.TarError, zipfile.BadZipFile)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ENDINGS) and path.is_file()


def archive_around(path: Path) -> Path | None:
    return next(filter(is_archive, path.parents), None)


def entries(archive: Path) -> Iterator[tuple[Path | None, int]]:
    """Each entry's path and unpacked size. A folder or a link has no path, so is never opened."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for part in zipped.infolist():
                is_link = part.external_attr >> 28 == 0o12
                path = _path(archive, part.filename)
                yield None if part.is_dir() or is_link else path, part.file_size
    else:
        with tarfile.open(archive) as tarred:
            for member in tarred:
                yield _path(archive, member.name) if member.isfile() else None, member.size


@contextmanager
def open_member(archive: Path, path: Path) -> Iterator[IO[bytes]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            name = next(name for name in zipped.namelist() if _path(archive, name) == path)
            try:
                file = zipped.open(name)
            except RuntimeError as error:  # it is encrypted, or packed by an unknown method
                raise zipfile.BadZipFile(error) from None
            with file:
                yield file
    else:
        with tarfile.open(archive) as tarred:
            member = next(m for m in tarred if m.isfile() and _path(archive, m.name) == path)
            yield cast(IO[bytes], tarred.extractfile(member))


def _path(archive: Path, name: str) -> Path:
    inner = PureWindowsPath(name)  # which knows both kinds of slash, and drives
    if inner.anchor or ".." in inner.parts:
        raise InputError(
            f"{archive} holds the path {name[:200]!r}, which points outside it. Pack it again "
            "with plain relative paths."
        )
    return archive.joinpath(*inner.parts)
