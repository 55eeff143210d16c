"""Keeps numba's cache of compiled code from going stale.

numba recompiles a function only when the function's own file changes. But it also compiles in the
constants and helpers that the file imports. So we key the cache on the sources of every module of
this package that the file imports, directly or through others.
"""

import re
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import config
from numba.core import caching

_ROOT = Path(__file__).parents[2]
# ruff's rules allow no relative import, and no module here has `import kbfactor.x`.
_IMPORT = re.compile(r"^from (kbfactor[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def enable_cache(dispatcher: Any) -> None:
    """Cache a numba function on disk. With nowhere to write, it compiles in every process."""
    usual = config.CACHE_LOCATOR_CLASSES
    config.CACHE_LOCATOR_CLASSES = ",".join(
        f"{__name__}.{locator.__name__}" for locator in (_Provided, _InTree, _UserWide)
    )
    try:
        with suppress(RuntimeError):
            dispatcher.enable_caching()
    finally:
        config.CACHE_LOCATOR_CLASSES = usual


class _KeyedOnImports:
    def __init__(self, function: Any, file: str) -> None:
        super().__init__(function, file)  # type: ignore[call-arg]
        self._source = Path(file)

    def get_source_stamp(self) -> bytes:
        return _digest(self._source)


# The three places that numba tries: NUMBA_CACHE_DIR, __pycache__, and the user's cache folder.
class _Provided(_KeyedOnImports, caching.UserProvidedCacheLocator): ...


class _InTree(_KeyedOnImports, caching.InTreeCacheLocator): ...


class _UserWide(_KeyedOnImports, caching.UserWideCacheLocator): ...


@cache
def _digest(file: Path) -> bytes:
    reached, digest = [file], sha256()
    for path in reached:
        source, imported = _read(path)
        digest.update(source)
        reached += [other for other in imported if other not in reached]
    return digest.digest()


@cache
def _read(file: Path) -> tuple[bytes, list[Path]]:
    """A module's source, and the files of the modules that it imports from this package."""
    source, places = file.read_bytes(), []
    for module, names in _IMPORT.findall(source.decode()):
        base = _ROOT.joinpath(*module.split("."))
        places.append(base)
        if base.is_dir():  # the names may be modules too
            places += [base / name for name in re.findall(r"\w+", names)]
    files = (p / "__init__.py" if p.is_dir() else p.with_suffix(".py") for p in places)
    return source, [path for path in dict.fromkeys(files) if path.is_file()]
