"""Arrays that took long to compute, kept in the user's cache folder for the next command.

The cache only ever saves time. If it cannot be read, trusted or written, it acts as an empty one.
An entry is a SHA-256 digest of its key and content, followed by arrays in NumPy's `.npy` format.
"""

import os
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from kbfactor.core.files import atomic_file

MAX_BYTES = 500_000_000
MAX_ENTRIES = 200
_SUFFIX = ".arrays"
_DIGEST_SIZE = sha256().digest_size
_ABANDONED = 3600  # seconds, after which a half-written entry is that of a killed process


def cache_key(parts: Iterable[np.ndarray | bytes | int]) -> str:
    """Return the key of a result that depends only on these parts and on this package's code."""
    digest = sha256(_package_digest())
    for part in parts:
        array = np.ascontiguousarray(part)
        digest.update(f"{array.dtype} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()


@cache
def _package_digest() -> bytes:
    """Return a hash of all the package's modules, since any of them may bear on a result."""
    digest = sha256(np.__version__.encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


def load_arrays(key: str) -> list[np.ndarray] | None:
    """Return the arrays that were stored under this key, or None."""
    try:
        if not (folder := _private_folder()):
            return None
        path = folder / f"{key}{_SUFFIX}"
        stored = path.read_bytes()
    except OSError:
        return None
    if stored[:_DIGEST_SIZE] != _checksum(key, memoryview(stored)[_DIGEST_SIZE:]):
        return None
    with suppress(OSError):
        os.utime(path)  # the entries that were used longest ago are deleted first
    content = BytesIO(stored)
    content.seek(_DIGEST_SIZE)
    arrays = []
    while content.tell() < len(stored):
        arrays.append(np.load(content, allow_pickle=False))
    return arrays


def store_arrays(key: str, arrays: Sequence[np.ndarray]) -> None:
    """Store the arrays under this key, and delete old entries to keep within the bounds."""
    with suppress(OSError):
        if not (folder := _private_folder()):
            return
        content = BytesIO()
        for array in arrays:
            np.save(content, array, allow_pickle=False)
        with atomic_file(folder / f"{key}{_SUFFIX}") as path, path.open("wb") as file:
            file.write(_checksum(key, content.getbuffer()))
            file.write(content.getbuffer())
        _prune(folder)


def _checksum(key: str, content: memoryview) -> bytes:
    digest = sha256(key.encode())
    digest.update(content)
    return digest.digest()


def _private_folder() -> Path | None:
    """Return the entries' folder, or None if the cache is off or another user could reach it."""
    chosen = os.environ.get("KBFACTOR_CACHE")
    if chosen == "off":
        return None
    folder = Path(os.path.expanduser(chosen or user_cache_path("kbfactor")), "rules")
    folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
    if sys.platform != "win32":
        status = folder.stat()
        if status.st_uid != os.getuid() or status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            return None
    return folder


def _prune(folder: Path) -> None:
    """Delete the entries that are past the bounds, and what killed processes left half written."""
    entries = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # another process may be pruning too
            status = path.stat()
            if path.suffix == _SUFFIX:
                entries.append((status.st_mtime_ns, status.st_size, path))
            elif path.match(".kbfactor*.partial") and status.st_mtime < time.time() - _ABANDONED:
                shutil.rmtree(path, ignore_errors=True)
    total = 0
    for count, (_, size, path) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if total > MAX_BYTES or count > MAX_ENTRIES:
            path.unlink(missing_ok=True)
