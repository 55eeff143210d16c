import costs
import entries
import leaderboard
import numpy as np
import pandas as pd
import pytest
import records
from click.testing import CliRunner
from conftest import frame, random_splits, write_splits

import kbfactor


def test_the_calibration_error_against_hand_arithmetic():
    # One bin says .05 and holds no fact; one says .95 and holds one of two.
    error = entries.expected_calibration_error([0.05, 0.05, 0.9, 1], [0, 0, 1, 0])
    assert error == pytest.approx(0.5 * 0.05 + 0.5 * 0.45)


@pytest.mark.parametrize(
    ("true", "threshold"), [([0, 0, 1, 1], 0.3), ([1, 1, 1, 1], 0), ([0, 0, 0, 0], np.inf)]
)
def test_the_best_threshold(true, threshold):
    rows = pd.DataFrame({"share": [0.1, 0.2, 0.3, 0.4], "true": np.bool_(true)})
    assert entries.best_threshold(rows) == threshold


def test_a_facts_two_queries_are_one_draw():
    facts = frame("a r b", "a r c", "d r b")
    ranks = pd.concat([facts, facts]).assign(reciprocal_rank=[1, 0.5, 0.1, 1, 0.3, 0.1])
    # The facts' means are 1, 0.4 and 0.1, whose variance is 0.21.
    assert entries.mrr_standard_error(ranks) == pytest.approx((0.21 / 3) ** 0.5)


def accuracy_by_brute_force(run, false):
    """The share of test rows that the lowest best threshold of their relation calls rightly."""

    def rows(split):
        scored = [(run.score(getattr(run.data, split)), True), (run.score(false[split]), False)]
        return [(x.relation, x.share, true) for xs, true in scored for x in xs.itertuples()]

    def threshold(relation):
        same = [row for row in valid if row[0] == relation] or valid
        choices = sorted({0, np.inf, *(probability for _, probability, _ in same)})
        return max(
            choices, key=lambda t: sum((probability >= t) == true for _, probability, true in same)
        )

    valid = rows("valid")
    return np.mean([(probability >= threshold(r)) == true for r, probability, true in rows("test")])


@pytest.mark.slow
def test_it_measures_a_real_command(tmp_path):
    cost = costs.measured("--version", out=tmp_path / "out")
    assert kbfactor.__version__ in (tmp_path / "out").read_text()
    assert 0.005 < cost["peak_gb"] < 0.5 and cost["seconds"] > 0


@pytest.mark.slow
def test_it_measures_a_real_run_once(tmp_path, monkeypatch, cli, brief_network_fit):
    def in_this_process(*arguments):
        assert cli(*arguments).exit_code == 0
        return {"seconds": 90.0, "peak_gb": 1.0}

    monkeypatch.setattr(entries, "measured", in_this_process)
    monkeypatch.setattr(entries, "_TIMED_QUERIES", 3)
    splits, others = random_splits(), random_splits(seed=1)
    false = {"valid": others["valid"], "test": others["train"][:20]}
    negatives = {f"{split}_negatives": facts for split, facts in false.items()}
    source = write_splits(tmp_path / "kb", **splits, **negatives)
    folders = ["--datasets", f"{source},", "--out", tmp_path, "--runs", tmp_path / "runs"]
    arguments = [*map(str, folders), "--skip", "--model"]
    assert CliRunner().invoke(leaderboard.main, arguments).exit_code == 0
    (row,) = pd.read_csv(tmp_path / "leaderboard.csv").to_dict("records")
    (folder,) = (tmp_path / "runs").glob("*/*")
    run = kbfactor.load(folder)
    result = run.evaluate()
    assert row["mrr"] == pytest.approx(result.mrr, abs=1e-4)
    assert row["mrr_error"] == pytest.approx((result.mrr_interval[1] - result.mrr) / 1.96, abs=1e-4)
    # The true and the false facts must be judged by one graph, which has no held-out fact.
    monkeypatch.setattr("kbfactor.inference.predictor.Predictor._walk_held_out", lambda _: None)
    accuracy = accuracy_by_brute_force(kbfactor.load(folder), false)
    assert row["hard_negatives"] == pytest.approx(accuracy, abs=1e-4)

    monkeypatch.delattr(entries, "measured")
    shown = CliRunner().invoke(leaderboard.main, arguments).stdout
    assert f"default | {row['mrr']:.3f}" in shown
    assert "≤" not in shown

    monkeypatch.setattr(records, "code_digest", lambda script: "edited")
    assert "measured" in str(CliRunner().invoke(leaderboard.main, arguments).exception)


def test_publishing_one_entry_keeps_the_other_rows(tmp_path, monkeypatch):
    before = pd.read_csv(records.RESULTS / "leaderboard.csv")
    record = records.read_record("leaderboard")
    monkeypatch.setattr(records, "RESULTS", tmp_path)
    records.add_to_record("leaderboard", record)
    figures = record["umls default, seed 0"]["figures"] | {"mrr": 0.5}
    new = {"conditions": records.conditions_now("make leaderboard"), "figures": figures}
    monkeypatch.setattr(leaderboard, "result", lambda *_: new)
    arguments = ["--datasets", "umls", "--skip", "--model", "--publish"]
    assert CliRunner().invoke(leaderboard.main, arguments).exit_code == 0
    before.loc[(before["dataset"] == "umls") & before["options"].isna(), "mrr"] = 0.5
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "leaderboard.csv"), before)
