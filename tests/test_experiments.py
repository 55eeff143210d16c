"""`make reproduce-table2` and `make reproduce-joint`, on a tiny knowledge base."""

import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import cells
import joint
import pandas as pd
import pytest
import table2
import walk
from click.testing import CliRunner
from command import command
from conftest import as_set, frame, random_splits, write_splits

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

    def train_here(data, settings, place):
        log.append(settings)
        try:
            cells._train(data, settings, place)
        except kbfactor.InputError as error:
            return str(error)

    monkeypatch.setattr(cells, "_train_apart", train_here)
    return log


@pytest.fixture
def reproduce(source, tmp_path):
    def invoke(*arguments, experiment=table2.table2, datasets=f"{source},", options=SMALL):
        places = ["--datasets", datasets, "--out", tmp_path, "--cells", tmp_path / "cells"]
        places += ["--processes", 1]  # Keras's layers cannot be built on two threads at once
        arguments = list(map(str, [*places, *options, *arguments]))
        return CliRunner().invoke(command("table", experiment), arguments)

    return invoke


@pytest.mark.slow
def test_make_writes_the_table_and_a_failed_cell_loses_no_other(source, tmp_path):
    places = f"--out {tmp_path} --cells {tmp_path}/cells"
    options = " ".join([places, "--oov average --processes 1", *SMALL])
    variables = [f"DATASETS={source},", "MODELS=e f", f"OPTIONS={options}"]
    here = f"BIN={Path(sys.executable).parent}", "INSTALLED="
    done = subprocess.run(
        ["make", "reproduce-table2", *variables, *here], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode
    assert "no entity occurs exactly once" in (tmp_path / "table2.md").read_text("utf-8")
    assert "min left" in done.stderr
    header = (tmp_path / "table2.csv").read_text().splitlines()[0]
    assert header == "model,dataset,protocol,loss,seed,mrr,hits@10,epochs,seconds"
    rows = pd.read_csv(tmp_path / "table2.csv", index_col="protocol")
    assert rows[["model", "loss", "epochs"]].to_numpy().tolist() == [["f", "ll", 2]] * 2
    run = kbfactor.train(source, model="f", oov="average", epochs=2, dim=6, negatives=7)
    for protocol in ("kbi", "old"):
        result = run.evaluate(protocol=protocol)
        expected = pytest.approx([result.mrr, result.hits[10]], abs=1e-6)
        assert rows.loc[protocol, ["mrr", "hits@10"]].tolist() == expected


def test_a_cell_is_reused_only_for_the_same_settings_and_facts(reproduce, trained, source):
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


def test_a_recorded_cell_is_shown_without_training_only_if_asked(reproduce, trained, tmp_path):
    first = reproduce("--models", "f").stdout
    for flags, count in ((["--use-recorded"], 1), ([], 2)):
        shutil.rmtree(tmp_path / "cells", ignore_errors=True)
        again = reproduce("--models", "f", *flags).stdout
        assert (len(trained), again.split("## Training")[0]) == (
            count,
            first.split("## Training")[0],
        )


def test_both_losses_are_trained_and_validation_picks(reproduce, trained, tmp_path):
    result = reproduce("--models", "f", "--losses", "both", "--seeds", "0,1")
    runs = [kbfactor.load(folder) for folder in (tmp_path / "cells").iterdir()]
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
    result = reproduce("--models", "mfreq-relation+f", experiment=joint.joint)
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
        assert len(cells._changes(after, before)) == 1
    assert trained[-1].preset == "ijcai"

    folders = (tmp_path / "cells").iterdir()
    run = next(run for run in map(kbfactor.load, folders) if run.settings["preset"] == "ijcai")
    known, firsts = as_set(run.data.train) | as_set(run.data.valid), []
    for fact in as_set(run.data.valid):
        rivals = [(*fact[:2], tail) for tail in run.data.entities]
        rivals = [rival for rival in rivals if rival == fact or rival not in known]
        scores = run.score(frame(*map(" ".join, rivals)))["score"]
        firsts.append(rivals[scores.argmax()][2] == fact[0])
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
    ],
)
def test_a_mistake_is_refused_before_any_cell(reproduce, trained, arguments, cause):
    result = reproduce(*arguments)
    assert (result.exit_code, trained) == (2, [])
    assert cause in result.stderr
