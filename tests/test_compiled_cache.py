"""Compiled code follows an edit to any source that it was compiled from."""

import shutil
from pathlib import Path

import pytest
from conftest import python

import kbfactor

LOOP = """
from kbfactor.core.compiled import compiled
from kbfactor.middle import (
    SIZE,
)

@compiled
def size():
    return SIZE
"""
SCRIPT = "from kbfactor.loop import size; print(size(), len(size.stats.cache_hits))"


@pytest.mark.slow
def test_the_cache_follows_a_constant_two_imports_away(tmp_path):
    package = tmp_path / "kbfactor"
    core = Path(kbfactor.__file__).with_name("core")
    shutil.copytree(core, package / "core", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "__init__.py").touch()
    (package / "loop.py").write_text(LOOP)
    (package / "middle.py").write_text("from kbfactor import far\nSIZE = far.SIZE\n")
    (package / "far.py").write_text("SIZE = 5\n")
    assert python("-c", SCRIPT, cwd=tmp_path) == "5 0\n"
    assert python("-c", SCRIPT, cwd=tmp_path) == "5 1\n"
    (package / "far.py").write_text("SIZE = 50\n")
    assert python("-c", SCRIPT, cwd=tmp_path) == "50 0\n"
