import entries
import leaderboard
import numpy as np
import pandas as pd
import pytest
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
    rows = pd.DataFrame({"probability": [0.1, 0.2, 0.3, 0.4], "true": np.bool_(true)})
    assert entries.best_threshold(rows) == threshold


def test_it_measures_a_real_command_once(tmp_path, monkeypatch):
    false = {"valid_negatives": frame("e1 r0 e1"), "test_negatives": frame("e2 r0 e2")}
    source = write_splits(tmp_path / "kb", **random_splits(), **false)
    places = ["--datasets", f"{source},", "--out", tmp_path, "--runs", tmp_path / "runs"]
    arguments = [*map(str, places), "--skip", "--model"]
    assert CliRunner().invoke(leaderboard.main, arguments).exit_code == 0
    (row,) = pd.read_csv(tmp_path / "leaderboard.csv").to_dict("records")
    (folder,) = (tmp_path / "runs").iterdir()
    assert row["mrr"] == pytest.approx(kbfactor.load(folder).evaluate().mrr, abs=1e-4)
    assert row["hard_negatives"] * 16 == round(row["hard_negatives"] * 16)

    monkeypatch.delattr(entries, "measured")
    shown = CliRunner().invoke(leaderboard.main, arguments).stdout
    assert f"default (paths not used) | {row['mrr']:.3f}" in shown
