"""The manual's examples run and print what it shows, and it names every setting."""

import re
from dataclasses import fields

import click
import doc_examples
import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest
from conftest import as_set, quick_train

import kbfactor
from kbfactor.cli.train import train
from kbfactor.core.settings import Settings
from kbfactor.models.losses import LOSSES
from kbfactor.models.scorers.base import SCORERS

ROOT = doc_examples.ROOT


def execute(code):
    names = {"__name__": "example"}
    exec(code, names)
    return names


def example(page):
    return re.search(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)[1]


def test_another_librarys_random_vectors_rank_at_chance():
    names = execute(example("docs/evaluation.md"))
    assert names["result"].mean_rank == pytest.approx(len(names["data"].entities) / 2, rel=0.1)


@pytest.mark.slow
def test_the_plugins_train(data):
    try:
        execute(example("docs/plugins.md"))
        for model in ("cp", "transe-l1"):
            run = quick_train(data, model=model, loss="hardest")
            best = run.predict(tail="e1", relation="r0")
            np.testing.assert_allclose(run.score(best)["score"], best["score"], atol=1e-5)
    finally:
        del SCORERS["cp"], SCORERS["transe-l1"], LOSSES["hardest"]


@pytest.mark.slow
def test_the_tutorial_and_the_readme_do_what_they_show(tmp_path, monkeypatch, capsys):
    """One test, so that the default model trains once."""
    monkeypatch.chdir(tmp_path)
    session, stale = doc_examples.Session(), []
    for page in doc_examples.PAGES:
        for line, shown in doc_examples.examples(page):
            if not doc_examples.agree(shown, printed := session.enter(line)):
                stale.append(f"{page.name}: {line}\nshows\n{shown}but prints\n{printed}")
    assert not stale, "\n".join([*stale, "If that is right, run `python tests/doc_examples.py`."])
    before, after = (as_set(kbfactor.load(f"runs/{x}").data.train) for x in ("mine", "reviewed"))
    accepted = pd.read_excel("review.xlsx").query("verdict == 'yes'")
    assert after - before == as_set(accepted[["head", "relation", "tail"]]) and len(accepted) >= 3
    assert not facts_of("review.xlsx") & facts_of("review2.xlsx")

    for command in readme_commands()[1]:
        if (line := f"$ {command.partition('#')[0].strip()}") not in session.entered:
            session.enter(line)
    assert ("Munich", "time_zone", "Europe/Berlin") in facts_of("missing.xlsx")
    assert "Europe/Berlin" in (tmp_path / "report.html").read_text("utf-8")
    with pd.option_context("display.max_columns", None):
        execute(example("README.md"))
    assert re.search(r"^0 +Bolivia +continent +South America", capsys.readouterr().out, re.M)


def test_the_readme_opens_with_answers_from_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session, (install, *commands) = doc_examples.Session(), readme_commands()[0]
    assert install == "pip install ."
    printed = [session.enter(f"$ {command}") for command in commands]
    assert ("Munich", "time_zone", "Europe/Berlin") in facts_of("review.xlsx")
    assert re.search(r"^Bolivia +continent +South America", printed[-1], re.M)


def readme_commands():
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.M | re.S)
    return [block.splitlines() for block in blocks]


def facts_of(sheet):
    return as_set(pd.read_excel(sheet)[["head", "relation", "tail"]])


@pytest.mark.parametrize(
    ("printed", "agrees"),
    [
        ("Peru  0.49\nChile 0.52\n9 facts at 12,000 triples a second", True),
        ("Chile 0.51\nPeru 0.40\n9 facts at 800 triples a second", False),
        ("Chile 0.51\nCuba 0.50\n9 facts at 800 triples a second", False),
        ("Chile 0.51\nPeru 0.50\n8 facts at 800 triples a second", False),
        ("Chile 0.51\n9 facts at 800 triples a second", False),
    ],
)
def test_outputs_agree_only_up_to_rounding_and_speed(printed, agrees):
    shown = "Chile 0.51\nPeru 0.50\n9 facts at 800 triples a second"
    assert doc_examples.agree(shown, printed) == agrees


# What each notebook's text claims, checked after its last cell.
CLAIMS = {
    "tour": "result.mrr > baseline.mrr + 0.15 "
    "and np.ptp([run.summary['valid_mrr'] for run in runs.values()]) < 0.01",
    "old_protocol": "old.mrr > 20 * kbi.mrr and old.mrr > mrr.loc['random numbers', 'old'] > 0.3",
    "tables": "error < 0.8 * hidden.std() and types.loc['country', 'type'] == 'skipped'",
    "own_scorer": "result.mrr > baseline.mrr and run.summary['kernel'] == 'tuned'",
}
each_notebook = pytest.mark.parametrize("path", doc_examples.NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(path):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


@pytest.mark.slow
@each_notebook
def test_a_notebook_runs_and_draws(path, tmp_path, monkeypatch):
    """In this process, since a new kernel would import TensorFlow again."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    drawn = []
    monkeypatch.setattr(plt, "show", lambda: drawn.append(plt.gca().has_data()) or plt.close("all"))
    try:
        names = execute("\n".join(cell.source for cell in code_cells(path)))
    finally:
        SCORERS.pop("two-role", None)
    assert eval(CLAIMS[path.stem], names)
    assert drawn and all(drawn)


@each_notebook
def test_a_notebook_is_stored_with_clean_outputs(path):
    cells = code_cells(path)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    pictures = [output for output in outputs if "image/png" in output.get("data", {})]
    assert len(pictures) == sum(cell.source.count("plt.show()") for cell in cells) > 0
    assert not [x for x in outputs if x.output_type == "error" or x.get("name") == "stderr"]
    texts = [x.get("text") or x.data.get("text/plain", "") for x in outputs]
    assert not re.findall(r"(?:^|[\s'\"(])/\w+/|site-packages", "\n".join(texts))


def test_every_setting_is_documented():
    pages = "".join(path.read_text("utf-8") for path in ROOT.glob("docs/*.md"))
    assert [s.name for s in fields(Settings) if f"--{s.name.replace('_', '-')}" not in pages] == []


def test_the_reference_has_every_public_name():
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    assert sorted(re.findall(r"^::: kbfactor\.(\w+)$", page, re.M)) == sorted(kbfactor.__all__)


def test_trains_help_lists_each_option_once_by_topic(cli, monkeypatch):
    monkeypatch.setattr(train, "params", [*train.params, click.Option(["--in-no-topic"])])
    _, *parts = re.split(r"^(\S.*):\n", cli("train", "--help").stdout, flags=re.M)
    listed = [re.findall(r"^  (--[\w-]+)", part, re.M) for part in parts[1::2]]
    flags = [option.opts[0] for option in train.params if isinstance(option, click.Option)]
    assert sorted(flag for section in listed for flag in section) == sorted(flags)
    assert parts[0] == "Common options"
    assert {"--out", "--target", "--minutes"} <= set(listed[0]) and len(listed[0]) <= 12
    assert "--in-no-topic" in listed[-1]
    assert "[fast: 500; paper: 200; ijcai: from the data]" in " ".join(" ".join(parts).split())
