"""The manual's examples run, and it names every setting."""

import re
from dataclasses import fields
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
from conftest import quick_train

from kbfactor.losses import LOSSES
from kbfactor.scorers.base import SCORERS
from kbfactor.settings import Settings

ROOT = Path(__file__).parent.parent


def execute(code):
    names = {"__name__": "example"}
    exec(code, names)
    return names


def example(page):
    return re.search(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)[1]


def test_another_librarys_random_vectors_rank_at_chance():
    names = execute(example("docs/evaluation.md"))
    assert names["result"].mean_rank == pytest.approx(len(names["data"].entities) / 2, rel=0.1)


def test_the_plugins_train(data):
    try:
        execute(example("docs/plugins.md"))
        for model in ("cp", "transe-l1"):
            run = quick_train(data, model=model, loss="hardest")
            best = run.predict(tail="e1", relation="r0")
            np.testing.assert_allclose(run.score(best)["score"], best["score"], atol=1e-5)
    finally:
        del SCORERS["cp"], SCORERS["transe-l1"], LOSSES["hardest"]


# What each notebook's text claims, checked in its kernel after its last cell.
CLAIMS = {
    "tour": "result.mrr > baseline.mrr + 0.15",
    "old_protocol": "old.mrr > 20 * kbi.mrr and mrr.loc['random numbers', 'old'] > 0.3",
    "tables": "error < 0.8 * hidden.std() and types.loc['country', 'type'] == 'skipped'",
    "own_scorer": "result.mrr > baseline.mrr and run.summary['kernel'] == 'tuned'",
}


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(f"assert {CLAIMS[path.stem]}"))
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)


def test_every_setting_is_documented():
    pages = (ROOT / f"docs/{name}.md" for name in ("training", "fast", "paths", "splitting"))
    page = "".join(path.read_text("utf-8") for path in pages)
    assert [s.name for s in fields(Settings) if f"--{s.name.replace('_', '-')}" not in page] == []
