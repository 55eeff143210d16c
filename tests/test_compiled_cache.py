"""Compiled code follows an edit to any source that it was compiled from."""

import shutil
from pathlib import Path

import pytest
from conftest import python

import kbfactor

SOURCES = {
    "loop": """
from kbfactor.core.compiled import compiled
from kbfactor.helper import twice
from kbfactor.middle import SIZE, describe

@compiled
def size():
    return twice(SIZE)
""",
    "helper": "from kbfactor.core.compiled import compiled\ntwice = compiled(lambda x: 2 * x)\n",
    "middle": "from kbfactor import far\nSIZE = far.SIZE\ndef describe(): return 'old'\n",
    "far": "SIZE = 5\n",
}
SCRIPT = "from kbfactor.loop import size; print(size(), len(size.stats.cache_hits))"


@pytest.mark.slow
def test_the_cache_follows_constants_and_compiled_helpers_and_nothing_else(tmp_path):
    package = tmp_path / "kbfactor"
    core = Path(kbfactor.__file__).with_name("core")
    shutil.copytree(core, package / "core", ignore=shutil.ignore_patterns("__pycache__"))
    for name, source in (SOURCES | {"__init__": ""}).items():
        (package / f"{name}.py").write_text(source)

    def after_editing(name, old, new):
        (package / f"{name}.py").write_text(SOURCES[name].replace(old, new))
        return python("-B", "-c", SCRIPT, cwd=tmp_path)

    assert after_editing("far", "", "") == "10 0\n"
    assert after_editing("middle", "old", "new") == "10 1\n"
    assert after_editing("far", "5", "50") == "100 0\n"
    assert after_editing("helper", "2 *", "3 *") == "150 0\n"


def test_one_blas_thread_also_limits_a_blas_that_was_loaded_since_its_first_use():
    script = """
from threadpoolctl import threadpool_info, threadpool_limits
from kbfactor.core.compiled import one_blas_thread
with one_blas_thread():
    import scipy.linalg
threadpool_limits(2)
with one_blas_thread():
    print({library["num_threads"] for library in threadpool_info()})
print({library["num_threads"] for library in threadpool_info()})
"""
    assert python("-c", script).split() == ["{1}", "{2}"]
