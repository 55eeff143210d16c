"""The tables of the paper's models on a tiny knowledge base, and the records behind all pages."""

import importlib
import json
import shutil
import subprocess
import sys
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import cells
import claims
import click
import joint
import pandas as pd
import pytest
import records
import table2
import walk
from click.testing import CliRunner
from command import command
from conftest import as_set, contents, frame, random_splits, write_splits

import kbfactor

ROOT = Path(__file__).parent.parent
SMALL = ["--preset", "paper", "--epochs", "2", "--dim", "6", "--negatives", "7"]


@pytest.fixture
def source(tmp_path):
    return write_splits(tmp_path / "my | kb", **random_splits())


@pytest.fixture
def trained(monkeypatch):
    """Cells train in this process, which has TensorFlow loaded, and are listed here."""
    log = []

    def train_here(data, cell, *arguments):
        log.append(cell.settings)
        try:
            cells._train(data, cell, *arguments)
        except kbfactor.InputError as error:
            return str(error)

    monkeypatch.setattr(cells, "_train_apart", train_here)
    return log


@pytest.fixture
def committed(monkeypatch, tmp_path):
    """An empty folder of committed results. The usual `runs/` moves too."""
    monkeypatch.setattr(records, "RESULTS", tmp_path / "results")
    monkeypatch.setattr(records, "RUNS", tmp_path / "runs")
    return records.RESULTS


@pytest.fixture
def reproduce(source, tmp_path, committed):
    def invoke(*arguments, experiment=table2.table2, datasets=f"{source},", options=SMALL):
        given = ["--datasets", datasets, "--runs", tmp_path / "cells"]
        given += ["--processes", 1]  # Keras's layers cannot be built on two threads at once
        if "--publish" not in arguments:
            given += ["--out", tmp_path]
        arguments = list(map(str, [*given, *options, *arguments]))
        return CliRunner().invoke(command("table", experiment, [str(source)]), arguments)

    return invoke


@pytest.mark.slow
def test_make_writes_the_table_and_a_failed_cell_loses_no_other(
    reproduce, trained, source, tmp_path
):
    first = reproduce("--models", "e f", "--oov", "average")
    assert first.exit_code == 1
    assert "no entity occurs exactly once" in (tmp_path / "table.md").read_text("utf-8")
    assert "min left" in first.stderr

    folders = f"--out {tmp_path} --runs {tmp_path}/cells"
    options = " ".join([folders, "--oov average --kept-only", *SMALL])
    variables = [f"DATASETS={source},", "MODELS=e f", f"OPTIONS={options}"]
    here = f"BIN={Path(sys.executable).parent}", "INSTALLED="
    subprocess.run(["make", "reproduce-table2", *variables, *here], cwd=ROOT, check=True)
    header = (tmp_path / "table2.csv").read_text().splitlines()[0]
    assert header == "model,dataset,protocol,loss,seed,mrr,hits@10,epochs,seconds"
    rows = pd.read_csv(tmp_path / "table2.csv", index_col="protocol")
    assert rows[["model", "loss", "epochs"]].to_numpy().tolist() == [["f", "ll", 2]] * 2
    small = {"epochs": 2, "dim": 6, "negatives": 7}
    run = kbfactor.train(source, preset="paper", model="f", oov="average", **small)
    for protocol in ("kbi", "old"):
        result = run.evaluate(protocol=protocol)
        expected = pytest.approx([result.mrr, result.hits[10]], abs=1e-6)
        assert rows.loc[protocol, ["mrr", "hits@10"]].tolist() == expected


@pytest.mark.slow
def test_a_cells_own_process_keeps_its_figures_or_hands_back_the_cause(source, tmp_path):
    def train_apart(**changes):
        options = {"model": "paths", "preset": "instant", **changes}  # it imports no TensorFlow
        cell = cells.Cell("kb", tuple(options.items()))
        return cells._train_apart(kbfactor.load_dataset(source), cell, tmp_path / "cell", "make")

    assert "dim must be" in train_apart(dim=0)
    assert train_apart() is None
    (row,) = json.loads((tmp_path / "cell/cell.json").read_bytes())["figures"]
    assert row["mrr"] == pytest.approx(kbfactor.load(tmp_path / "cell").evaluate(sides="tail").mrr)


def test_a_cell_is_reused_only_for_the_same_settings_facts_and_code(
    reproduce, trained, source, monkeypatch
):
    def newly_trained(*arguments):
        trained.clear()
        assert reproduce(*arguments).exit_code == 0
        return [(settings.model, settings.seed) for settings in trained]

    assert newly_trained("--models", "mfreq-entity") == [("mfreq-entity", 0)]
    assert newly_trained("--models", "mfreq-entity,mfreq-relation") == [("mfreq-relation", 0)]
    assert newly_trained("--models", "mfreq-entity", "--seeds", "0 1") == [("mfreq-entity", 1)]
    assert newly_trained("--models", "mfreq-entity", "--dim", 7) == [("mfreq-entity", 0)]
    write_splits(source, test=random_splits()["test"][1:])
    assert newly_trained("--models", "mfreq-entity") == [("mfreq-entity", 0)]
    monkeypatch.setattr(records, "code_digest", lambda script: "edited")
    assert newly_trained("--models", "mfreq-entity") == [("mfreq-entity", 0)]


def test_the_codes_digest_follows_the_package_the_script_and_its_imports(tmp_path, monkeypatch):
    def digest_after_editing(name):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        with (tmp_path / name).open("a") as file:
            file.write("import helper\n")
        return records.code_digest.__wrapped__(str(tmp_path / "script.py"))

    monkeypatch.setattr(records, "PACKAGE", tmp_path / "package")
    used = ["script.py", "helper.py", "helper.py", "package/a/b.py", "package/pretrained.h5"]
    digests = [digest_after_editing(name) for name in used]
    assert len(set(digests)) == len(used)
    for name in ("other.py", "package/__pycache__/b.pyc"):
        assert digest_after_editing(name) == digests[-1]


def test_a_published_cell_keeps_the_others_and_never_stands_in_for_a_run(
    reproduce, trained, committed, tmp_path
):
    def shown(*arguments):
        result = reproduce(*arguments, options=[])
        assert result.exit_code == 0
        return result.stdout

    shown("--models", "mfreq-entity")
    assert not committed.exists()
    shown("--models", "mfreq-entity", "--publish")
    shutil.rmtree(tmp_path / "cells")
    page = shown("--models", "mfreq-relation", "--seeds", "1", "--publish")
    rows = pd.read_csv(committed / "table.csv")[["model", "seed"]].to_numpy().tolist()
    assert rows == [["mfreq-relation", 1], ["mfreq-entity", 0]]

    assert (shown("--recorded"), len(trained)) == (page, 2)
    assert "is no run of any later code" in page
    fresh = shown("--models", "mfreq-entity")
    assert len(trained) == 3
    assert "recorded" not in fresh and "mfreq-relation" not in fresh


def test_a_part_is_kept_for_its_inputs_and_published_beside_the_others(committed, tmp_path):
    calls = []

    @click.command()
    @click.argument("parts", nargs=-1)
    @records.reported("page")
    def main(report, parts):
        for name in parts:
            report.measure(name, lambda work: calls.append(work) or len(calls), [file])
        report.write_page(str(report.figures()))

    def run(*arguments):
        return CliRunner().invoke(main, arguments).output

    (file := tmp_path / "input").write_text("first")
    assert "no measurement" in run("--recorded")
    assert run("a", "b").startswith("{'a': 1, 'b': 2}")
    assert (tmp_path / "runs/results/page.md").exists()
    assert "Only --publish" in run("a", "--out", str(committed))
    assert not committed.exists()
    assert run("a", "b", "--publish").startswith("{'a': 1, 'b': 2}")
    file.write_text("second")
    before = contents(committed)
    assert run("a").startswith("{'a': 3}")
    assert contents(committed) == before
    run("a", "--publish")
    assert (committed / "page.md").read_text("utf-8").startswith("{'a': 3, 'b': 2}")


SCRIPTS_OF_PAGES = """
    answering audit bench calibration claims discovery inductive joint leaderboard matching nlfm
    own_graph partitions releases scale serve side_by_side table2 tables throughput time_split
    verdicts walk
"""


@pytest.mark.parametrize("script", SCRIPTS_OF_PAGES.split())
def test_a_committed_page_is_what_its_script_draws_from_the_record(script, tmp_path):
    main = importlib.import_module(script).main
    assert CliRunner().invoke(main, ["--recorded", "--out", str(tmp_path)]).exit_code == 0
    drawn = [file for file in tmp_path.iterdir() if file.suffix != ".png"]
    assert drawn
    for file in drawn:
        assert file.read_text("utf-8") == (records.RESULTS / file.name).read_text("utf-8")


def test_a_verdict_says_where_a_claim_holds_and_what_was_not_run():
    checks = {
        "a": claims.Check((2, 1), True),
        "b": claims.Check((1, 2), False),
        "c": claims.Check((1, float("nan")), False),
    }
    assert claims.verdict(checks) == "holds for a; does not hold for b; not run for c"
    assert claims.verdict({"b": checks["b"]}) == "does not hold"


def test_both_losses_are_trained_and_validation_picks(reproduce, trained, tmp_path):
    result = reproduce("--models", "f", "--losses", "both", "--seeds", "0,1")
    runs = [kbfactor.load(folder) for folder in (tmp_path / "cells").glob("*/*")]
    made = pd.DataFrame(
        (run.settings["loss"], run.evaluate(split="valid").mrr, run.evaluate().mrr) for run in runs
    ).set_axis(["loss", "valid", "test"], axis=1)
    assert sorted(made["loss"]) == ["ll", "ll", "mm", "mm"]
    best = made.groupby("loss")["valid"].mean().idxmax()
    assert set(pd.read_csv(tmp_path / "table.csv")["loss"]) == {best}
    tests = 100 * made[made["loss"] == best]["test"]
    assert f"| f, KBI protocol | paper | {tests.mean():.2f} ± {tests.std():.2f} / " in result.stdout
    assert "my \\| kb" in result.stdout


def test_both_recipes_stand_in_one_table_and_in_a_file_each(reproduce, trained, source, tmp_path):
    result = reproduce("--models", "distmult,mfreq-entity", options=SMALL[2:])
    assert len(trained) == 3  # a baseline has no recipe
    for preset, file in (("paper", "table.csv"), ("ijcai", "table-ijcai.csv")):
        run = kbfactor.train(source, preset=preset, epochs=2, dim=6, negatives=7, progress=False)
        mrr = run.evaluate().mrr
        assert pd.read_csv(tmp_path / file)["mrr"][0] == pytest.approx(mrr, abs=1e-6)
        assert f"| distmult | {preset} | {100 * mrr:.2f} / " in result.stdout

    kept = reproduce("--models", "distmult,e", "--kept-only", options=SMALL[2:])
    assert (len(trained), kept.exit_code) == (3, 0)
    assert "| e | ijcai | not run |" in kept.stdout


def test_the_test_split_has_no_say_in_the_loss():
    rows = pd.DataFrame({"loss": ["ll", "mm"], "valid_mrr": [0.2, 0.3], "mrr": [0.9, 0.1]})
    rows = rows.assign(preset="paper", dataset="kb", model="e", joint="", oov="random")
    assert cells._with_best_loss(rows)["loss"].tolist() == ["mm"]


def test_without_its_terms_only_nyts_column_is_missing(reproduce, trained, source, tmp_path):
    result = reproduce("--models", "mfreq-relation", datasets=f"nyt-fb,{source}")
    assert result.exit_code == 0
    assert "nyt-fb is missing" in result.stdout
    assert "ACCEPT_NYT=1" in result.stdout
    assert pd.read_csv(tmp_path / "table.csv")["dataset"].tolist() == [str(source)]


def test_the_losses_are_the_papers_picks():
    picks = {
        (model, name): cells.paper_loss(model, name)
        for model in ("e", "transe", "distmult", "f")
        for name in ("fb15k", "wn18")
    }
    margins = {("transe", "fb15k"), ("transe", "wn18"), ("distmult", "wn18")}
    assert picks == {key: "mm" if key in margins else "ll" for key in picks}
    assert cells.paper_loss("distmult+f", "wn18") == "mm+ll"


@pytest.mark.slow
def test_the_joint_table_has_each_oov_vector_and_each_sum_beside_its_parts(
    reproduce, trained, tmp_path
):
    result = reproduce("--models", "mfreq-relation+f", "--trial-epochs", 1, experiment=joint.joint)
    assert result.exit_code == 0
    assert "not run" not in result.stdout
    rows = pd.read_csv(tmp_path / "table.csv").fillna({"joint": ""})
    assert rows[["model", "joint", "oov"]].to_numpy().tolist() == [
        *(["f", "", oov] for oov in ("random", "average", "trained")),
        ["mfreq-relation", "", "random"],
        *(["mfreq-relation+f", how, "random"] for how in ("as", "al", "ral")),
    ]
    ral = rows.iloc[-1]
    assert f"| ral | {ral['penalty']:g} | {100 * ral['mrr']:.2f} / " in result.stdout


@pytest.mark.slow
def test_the_walk_changes_one_setting_at_a_time_and_counts_own_entities(
    reproduce, trained, tmp_path
):
    assert reproduce(experiment=walk.walk, options=SMALL[2:]).exit_code == 0
    for before, after in pairwise(trained[:-1]):
        assert len(asdict(after).items() - asdict(before).items()) == 1
    assert trained[-1].preset == "ijcai"

    folders = (tmp_path / "cells").glob("*/*")
    run = next(run for run in map(kbfactor.load, folders) if run.settings["preset"] == "ijcai")
    known, firsts = as_set(run.data.train) | as_set(run.data.valid), []
    for fact in as_set(run.data.valid):
        candidates = [(*fact[:2], tail) for tail in run.data.entities]
        candidates = [triple for triple in candidates if triple == fact or triple not in known]
        scores = run.score(frame(*map(" ".join, candidates)))["score"]
        firsts.append(candidates[scores.argmax()][2] == fact[0])
    assert pd.read_csv(tmp_path / "table.csv")["own_first"].iloc[-1] == pytest.approx(
        sum(firsts) / len(firsts)
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--models", "distmul"], "Unknown model"),
        (["--seeds", "one"], "whole numbers"),
        (["--seed", "1"], "Use --seeds"),
        (["--losses", "both", "--loss", "mm"], "Leave --loss out"),
        (["--datasets", "wn81"], "Unknown data set"),
        (["--dim", "0"], "dim must be"),
        (["--publish", "--datasets", "geo"], "Leave --publish out"),
    ],
)
def test_a_mistake_is_refused_before_any_cell(reproduce, trained, arguments, cause):
    result = reproduce(*arguments)
    assert (result.exit_code, trained) == (2, [])
    assert cause in result.stderr
