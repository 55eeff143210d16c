"""The manual's examples run and print what it shows, and its figures have a source."""

import re
import runpy

import click
import doc_examples
import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest
from conftest import as_set, quick_train

import kbfactor
from kbfactor.cli import main
from kbfactor.cli.train import train
from kbfactor.models.losses import LOSSES
from kbfactor.models.scorers.base import SCORERS
from kbfactor.server.routes import router

ROOT = doc_examples.ROOT
README = (ROOT / "README.md").read_text("utf-8")
BUILD = runpy.run_path(str(ROOT / "docs/build.py"))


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
        execute(example("docs/runs.md"))
        for model in ("cp", "transe-l1"):
            run = quick_train(data, model=model, loss="hardest")
            best = run.predict(tail="e1", relation="r0")
            np.testing.assert_allclose(run.score(best)["score"], best["score"], atol=1e-5)
    finally:
        del SCORERS["cp"], SCORERS["transe-l1"], LOSSES["hardest"]


@pytest.mark.slow
def test_the_readme_and_the_manual_do_what_they_show(tmp_path, monkeypatch, capsys, warm_cache):
    """One test, so that the default model trains once."""
    monkeypatch.chdir(tmp_path)
    session = doc_examples.Session()
    for command in readme_commands():
        if not command.startswith("make "):
            session.enter(f"$ {command}")
    assert ("Munich", "time_zone", "Europe/Berlin") in facts_of("missing.xlsx")
    assert facts_of("doubts.xlsx") <= as_set(pd.read_csv("facts.csv"))
    assert "Europe/Berlin" in (tmp_path / "report.html").read_text("utf-8")
    with pd.option_context("display.max_columns", None):
        execute(example("README.md"))
    assert re.search(r"^0 +Bolivia +continent +South America", capsys.readouterr().out, re.M)

    stale = []
    for page in doc_examples.PAGES:
        outputs = session.follow(page)
        for (line, shown), printed in zip(doc_examples.examples(page), outputs, strict=True):
            if not doc_examples.agree(shown, printed):
                stale.append(f"{page.name}: {line}\nshows\n{shown}but prints\n{printed}")
    assert not stale, "\n".join([*stale, "If that is right, run `python tests/doc_examples.py`."])
    before, after = (as_set(kbfactor.load(f"runs/{x}").data.train) for x in ("mine", "reviewed"))
    accepted = pd.read_excel("review.xlsx").query("verdict == 'yes'")
    assert after - before == as_set(accepted[["head", "relation", "tail"]]) and len(accepted) >= 3
    assert not facts_of("review.xlsx") & facts_of("review2.xlsx")


def readme_commands():
    lines = "".join(re.findall(r"^```sh\n(.*?)^```", README, re.M | re.S)).splitlines()
    return [line.partition("#")[0].strip() for line in lines]


def facts_of(sheet):
    return as_set(pd.read_excel(sheet)[["head", "relation", "tail"]])


def manual_pages():
    """The text of each page by its path. The changelog also names what is gone."""
    paths = set(BUILD["pages"]().values()) - {"CHANGELOG.md"}
    return {path: (ROOT / path).read_text("utf-8") for path in paths}


def test_the_readme_opens_with_the_paper_and_the_two_make_commands():
    first_screen = "\n".join(README.splitlines()[:20])
    assert "Joint Matrix-Tensor Factorization for Knowledge Base Inference" in first_screen
    assert "\nmake demo " in first_screen and "\nmake test " in first_screen


def test_every_make_command_in_the_manual_exists():
    rules = re.findall(r"^([\w -]+):(?!=)", (ROOT / "Makefile").read_text("utf-8"), re.M)
    named = re.findall(r"(?:^|`)make ([\w-]+)", "\n".join(manual_pages().values()), re.M)
    assert "demo" in named
    assert set(named) - set(" ".join(rules).split()) == set()


def test_every_page_is_listed():
    pages = manual_pages()
    assert {f"docs/{path.name}" for path in ROOT.glob("docs/*.md")} <= set(pages)
    for path in ROOT.glob("experiments/results/*.md"):
        assert f"(../experiments/results/{path.name})" in pages["docs/results.md"]


def test_the_map_of_the_code_names_every_package_and_a_file_in_it():
    rows = re.findall(r"^\| `(\w+)/` \|.*\| `(\S+)` \|$", manual_pages()["CONTRIBUTING.md"], re.M)
    packages = {path.parent.name for path in ROOT.glob("kbfactor/*/__init__.py")}
    assert {package for package, _ in rows} == packages
    assert [row for row in rows if not ROOT.joinpath("kbfactor", *row).is_file()] == []


def test_a_link_to_no_file_stops_the_build(tmp_path):
    (tmp_path / "README.md").write_text("![a picture](gone.png)")
    with pytest.raises(click.ClickException, match=r"README\.md links to gone\.png"):
        BUILD["linked_files"](tmp_path)


def test_every_page_with_examples_is_checked():
    shown = {page for page in ROOT.glob("docs/*.md") if list(doc_examples.examples(page))}
    assert shown == {*doc_examples.PAGES, ROOT / "docs/tables.md"}  # test_impute.py runs the last


def figures(text):
    """The numbers in a text, without those inside a name such as FB15K-237."""
    return {float(figure) for figure in re.findall(r"(?<![\w.-])\d*\.?\d+", text)}


def table_cells(text):
    lines = [line for line in text.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def test_each_figure_in_the_readme_stands_in_the_results_page_that_it_cites():
    claims = README.partition("## How well it does")[2].partition("\n## ")[0].split("\n- ")
    assert len(claims) > 1
    for claim in claims:
        (page,) = re.findall(r"\((experiments/results/\w+\.md)\)", claim)
        assert figures(claim), claim
        assert figures(claim) - figures((ROOT / page).read_text("utf-8")) == set(), claim


def test_the_readme_gives_the_leaderboards_figures_for_the_defaults():
    board = table_cells((ROOT / "experiments/results/leaderboard.md").read_text("utf-8"))
    header, _, mrr, *_, minutes = table_cells(README.partition("## Limits")[0])
    for column, data in enumerate(header[1:], start=1):
        row = next(row for row in board if row[:2] == [data.lower(), "default"])
        recorded = dict(zip(board[0], row, strict=True))
        assert float(mrr[column]) == float(recorded["MRR"].split()[0])
        assert minutes[column] == recorded["minutes"]


SHOWN = "name p\nChile 0.51\n  a reason\nPeru 0.50\nCuba 0.0100\n9 facts at 800 triples a second"


@pytest.mark.parametrize(
    ("old", "new", "agrees"),
    [
        ("800", "12,000", True),
        ("0.51", "0.54", True),
        ("0.0100", "0.0110", True),
        ("Chile 0.51\n  a reason\nPeru 0.50", "Peru  0.52\nChile 0.49\n  a reason", True),
        ("  a reason\nPeru 0.50", "Peru 0.50\n  a reason", False),
        ("Peru 0.50\nCuba 0.0100", "Cuba 0.0100\nPeru 0.50", False),
        ("name p\nChile 0.51\n  a reason", "Chile 0.51\n  a reason\nname p", False),
        ("0.0100", "0.0700", False),
        ("0.50", "0.44", False),
        ("Peru", "Mali", False),
        ("9 facts", "8 facts", False),
        ("Peru 0.50\n", "", False),
        ("Peru 0.50\n", "Peru 0.50\nPeru 0.50\n", False),
    ],
)
def test_outputs_agree_only_up_to_rounding_and_speed(old, new, agrees):
    assert old in SHOWN
    assert doc_examples.agree(SHOWN, SHOWN.replace(old, new)) == agrees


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


def flags_of(command):
    return {flag for x in command.params for flag in x.opts + x.secondary_opts if flag[:2] == "--"}


def every_command(group=main, path="kbfactor"):
    for name, command in getattr(group, "commands", {}).items():
        yield f"{path} {name}", command
        yield from every_command(command, f"{path} {name}")


def test_the_reference_has_every_option_route_and_public_name():
    _, *parts = re.split(r"^#{3,4} `(.+)`$", BUILD["reference"](), flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    for path, command in every_command():
        assert flags_of(command) <= set(re.findall(r"--[\w-]+", sections[path])), path
    assert "--gltm-sweeps" in sections["kbfactor table types"]
    assert all(sections[f"kbfactor.{name}"].strip() for name in kbfactor.__all__)
    for route in router.routes:
        assert sections[f"{min(route.methods)} {route.path}"].strip()
    assert "`include_known` Also list" in sections["GET /api/predict"]
    assert "`JudgedFact`" in sections["POST /api/verdicts"] and "409" in sections["JudgedFact"]
    # This keyword and its help come from a request class, at run time.
    assert "max_per_entity: The most" in sections["Run.discover"]


def test_the_reference_shows_a_requests_fields_as_keywords():
    assert "max_per_entity=None" in BUILD["reference"]().partition("`Run.discover`")[2]


def test_every_option_that_the_manual_names_exists():
    known = {"--help"}.union(*(flags_of(command) for _, command in every_command()))
    for path, text in manual_pages().items():
        if path != "docs/results.md":  # its options are those of the experiments
            assert set(re.findall(r"`(--[\w-]+)", text)) - known == set(), path


def test_trains_help_lists_each_option_once_by_topic(cli, monkeypatch):
    monkeypatch.setattr(train, "params", [*train.params, click.Option(["--in-no-topic"])])
    _, *parts = re.split(r"^(\S.*):\n", cli("train", "--help").stdout, flags=re.M)
    listed = [re.findall(r"^  (--[\w-]+)", part, re.M) for part in parts[1::2]]
    flags = [option.opts[0] for option in train.params if isinstance(option, click.Option)]
    assert sorted(flag for section in listed for flag in section) == sorted(flags)
    assert parts[0] == "Common options"
    assert {"--out", "--target", "--minutes"} <= set(listed[0]) and len(listed[0]) <= 12
    assert "--in-no-topic" in listed[-1]
    text = " ".join(" ".join(parts).split())
    assert "each list. [fast: from the data; paper: 200; ijcai: from the data]" in text
