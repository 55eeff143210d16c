"""numba's cache of compiled code, made quick to load and kept from going stale.

numba recompiles a function only when the function's own file changes. But it also compiles in the
constants and the compiled helpers that the file imports. So the cache is keyed on those too, and on
nothing else: an edit to a reader or to a message recompiles no loop.
"""

import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import caching
from numba.core.runtime import rtsys

_SCALARS = (int, float, str, np.generic, np.dtype)
_VARYING = {"THREADS"}  # it differs between processes, and no compiled code reads it


def enable_cache(dispatcher: Any) -> None:
    """Cache a numba function on disk. With nowhere to write, it compiles in every process."""
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(dispatcher.py_func)


class _KeyedOnImports:
    def __init__(self, function: Any, file: str) -> None:
        super().__init__(function, file)  # type: ignore[call-arg]
        self._module = function.__module__

    def get_source_stamp(self) -> bytes:
        return _digest(self._module)


# The three places that numba tries: NUMBA_CACHE_DIR, __pycache__, and the user's cache folder.
class _Provided(_KeyedOnImports, caching.UserProvidedCacheLocator): ...


class _InTree(_KeyedOnImports, caching.InTreeCacheLocator): ...


class _UserWide(_KeyedOnImports, caching.UserWideCacheLocator): ...


class _Files(caching.CompileResultCacheImpl):
    _locator_classes = (_Provided, _InTree, _UserWide)


class _Cache(caching.FunctionCache):
    _impl_class = _Files

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load compiled code as numba does, but without first importing its compiler.

        That import is a fifth of a short command, and compiled code needs only the runtime.
        """
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


@cache
def _digest(module: str) -> bytes:
    """Hash the source and constants of a module, and of each module of compiled code it imports."""
    reached = [module]
    digest = sha256()
    for current in reached:
        namespace = vars(sys.modules[current])
        digest.update(Path(namespace["__file__"]).read_bytes())
        for name, value in [*namespace.items()]:
            if name.isupper() and name not in _VARYING:
                digest.update(_constant(value))
            if isinstance(value, type) and issubclass(value, tuple):
                digest.update(repr(getattr(value, "_fields", ())).encode())
            if (origin := _origin(value)) not in reached and _has_compiled_code(origin):
                reached.append(origin)
    return digest.digest()


def _constant(value: Any) -> bytes:
    """Return the bytes of a value that numba could compile in, and none for any other."""
    if isinstance(value, tuple):
        return b",".join(map(_constant, value))
    if isinstance(value, np.ndarray):
        return value.tobytes()
    return repr(value).encode() if isinstance(value, _SCALARS) else b""


def _origin(value: Any) -> str:
    return value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")


@cache
def _has_compiled_code(module: str) -> bool:
    """Return whether this is one of our modules, and uses numba."""
    if not (isinstance(module, str) and module.startswith("kbfactor.")):
        return False
    origins = map(str, map(_origin, [*vars(sys.modules[module]).values()]))
    return any(name.startswith(("numba", "kbfactor.core.compiled")) for name in origins)
