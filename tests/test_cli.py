import json
import shutil

import plugin_example  # noqa: F401
import pytest
from conftest import contents, frame, random_splits, write_splits

import kbfactor
from kbfactor.cli.output import print_facts, print_table

PAPER = "--preset paper --dim 6 --quiet"
QUICK = ("--preset", "paper", "--epochs", 2, "--dim", 6, "--negatives", 7)


def output(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture
def workspace(tmp_path, monkeypatch, saved_run):
    monkeypatch.chdir(tmp_path)
    write_splits(tmp_path / "data", **random_splits())
    shutil.copytree(saved_run, "run")
    shutil.copy("data/train.txt", "run/facts.tsv")
    (tmp_path / "short.tsv").write_text("a\tr\tb\nc\tr\n")
    (tmp_path / "empty.tsv").touch()
    return tmp_path


def test_from_data_to_answers_in_json(cli, workspace):
    stats = output(cli("stats", "data", "--json"))
    assert (stats["entities"], stats["relations"]) == (14, 4)
    assert stats["triples"] == {"train": 70, "valid": 12, "test": 15}

    result = cli("train", "data", *QUICK, "--no-unit-norm", "--margin", 2, "--json")
    trained = output(result)
    assert "epoch 2/2" in result.stderr and "Training distmult on the" in result.stderr
    assert trained["epochs"] == 2
    assert trained["triples_per_second"] > 0
    run = kbfactor.load("runs/data-distmult")
    assert {"unit_norm": False, "margin": 2, "loss": "ll"}.items() <= run.settings.items()

    metrics = output(cli("evaluate", trained["out"], "--sides", "both", "--json"))
    assert metrics.keys() >= {"hits@1", "hits@3", "hits@10", "mean_rank", "queries_per_second"}
    assert (metrics["queries"], metrics["protocol"]) == (30, "kbi")
    assert metrics["mrr"] == run.evaluate(sides="both").mrr

    answers = output(cli("predict", trained["out"], "--tail", "e1", "--relation", "r0", "--json"))
    assert answers == run.predict(tail="e1", relation="r0").to_dict("records")

    (workspace / "asked.csv").write_text("head,relation,tail\nNA,r0,e1\ne2,r0,e1\n")
    unknown, known = output(cli("score", trained["out"], "asked.csv", "--json"))
    assert unknown == {
        "head": "NA",
        "relation": "r0",
        "tail": "e1",
        "score": None,
        "status": "unknown head",
    }
    assert isinstance(known["score"], float)


def test_plain_output_and_score_reads_what_predict_wrote(cli, workspace):
    assert "train triples" in cli("stats", "geo").stdout
    assert (
        "Saved in base" in cli("train", "data", "--model", "mfreq-entity", "--out", "base").stdout
    )
    assert f"{kbfactor.load('run').evaluate().mrr:.4f}" in cli("evaluate", "run").stdout
    assert "new_relation" in cli("evaluate", "run", "--by-relation").stdout
    predicted = cli("predict", "run", "--head", "e1", "--relation", "r0", "--top", 3).stdout
    (workspace / "predicted.tsv").write_text(predicted)
    assert len(predicted.splitlines()) == 4
    assert cli("score", "run", "predicted.tsv").stdout == predicted


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("stats absent.tsv", "No file or folder absent.tsv"),
        ("train fb15k237 --out new", "'fb15k-237'"),
        ("train short.tsv --out new", "short.tsv, line 2"),
        ("train empty.tsv --out new", "no triples"),
        ("train data --model distmul --out new/deep", "Nearest: 'distmult'"),
        ("train data --preset paper --loss hinge --out new", "'mm'"),
        ("train data --preset paper --joint ral --out new", "--joint is for a sum"),
        ("train data --margin 2 --out new", "Add --preset paper"),
        ("train data --oov average --out new", "no entity occurs exactly once"),
        ("train data --preset papr --out new", "'paper'"),
        ("train data --epochs 0 --out new", "at least 1"),
        ("train data --plugin absent_module --out new", "absent_module"),
        ("train data --out run", "--overwrite"),
        ("train data --out short.tsv --overwrite", "is a file"),
        ("train data --out short.tsv/run", "Cannot write"),
        ("train data --out data --overwrite", "holds the input"),
        ("train data --out . --overwrite", "holds the input"),
        ("train run/facts.tsv --out run --overwrite", "holds the input"),
        ("train geo --out data --overwrite", "not empty"),
        (
            f"train data {PAPER} --loss broken --out run --overwrite",
            "loss became nan",
        ),
        (
            f"train data {PAPER} --learning-rate 1e30 --no-unit-norm --out new",
            "loss became",
        ),
        ("evaluate data", "not a run"),
        ("evaluate run --protocol old", "for the model f"),
        ("predict run --head E1 --relation r0", "Nearest: 'e1'"),
        ("predict run --head e1 --relation new_relaton", "Nearest: 'new_relation'"),
        ("predict run --relation r0", "either a head or a tail"),
        ("predict run --head e1 --tail e2 --relation r0", "either a head or a tail"),
        ("score run absent.tsv", "absent.tsv"),
        ("score run short.tsv", "line 2"),
    ],
)
def test_a_mistake_gets_status_2_and_one_message_and_writes_nothing(
    cli, workspace, command, message
):
    before = contents(workspace)
    result = cli(*command.split())
    assert result.exit_code == 2
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert message in line
    assert contents(workspace) == before


def test_a_terminal_shows_no_column_that_is_empty(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    print_facts(frame("a r b").assign(new_head=None, new_tail="c"), as_json=False)
    assert capsys.readouterr().out.split() == ["head", "relation", "tail", "new_tail", *"arbc"]


def test_a_label_cannot_drive_the_terminal(capsys):
    print_table([["\x1b[2J[bold]a\nb", "1"]], "lr")
    assert capsys.readouterr().out == "\\x1b[2J[bold]a\\nb  1\n"
