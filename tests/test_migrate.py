"""Runs of every released format open, and answer as the release that knew them did."""

import json
import shutil
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from conftest import FIXTURES, contents, frame

import kbfactor
from kbfactor.core.settings import Settings
from kbfactor.inference.fact_model import FactModel
from kbfactor.store import migrate
from kbfactor.store.state import UNKNOWN_RUN, TrainingSummary

pytestmark = pytest.mark.usefixtures("short_refit", "two_threads")
RUNS = sorted(path.relative_to(FIXTURES).as_posix() for path in FIXTURES.glob("format-*/*/"))
# What the release of format 5 answered, where a fixture's own record lacks it or is older.
LATER = json.loads((FIXTURES / "later_answers.json").read_text())


def recorded(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def manifest(name):
    return json.loads((FIXTURES / name / "run.json").read_text())


def assert_answers(run, expected):
    scored = run.score(run.data.test if len(run.data.test) else run.data.train[:20])
    assert scored["score"].tolist() == pytest.approx(expected["scores"], abs=1e-3)
    # What those releases called the probability of an answer is its share today.
    shares = list(scored.get("share", []))
    assert shares == pytest.approx(expected.get("probabilities", []), abs=1e-3)
    if run.summary["all_facts"]:
        assert len(run.discover(top=5)) == 5
    else:
        assert run.evaluate().mrr == pytest.approx(expected["mrr"])
    assert len(run.history) == run.summary["epochs"] == expected["epochs"]
    assert run.data.negative_labels().to_numpy().tolist() == expected.get("negatives", [])


def unseen_entity_answers(run):
    facts = frame("baby parent mother3", "baby lives_in town3")
    found = run.predict(head="baby", relation="grandparent", facts=facts, top=3)
    return found[["tail", "score", "share"]].to_numpy().ravel().tolist()


@pytest.mark.parametrize("name", RUNS)
def test_runs_of_every_released_format_open_and_are_left_alone(name):
    before = contents(FIXTURES / name)
    expected = recorded(name) | LATER["one_answer_rule"].get(name, {})
    assert_answers(kbfactor.load(FIXTURES / name), expected)
    assert contents(FIXTURES / name) == before


@pytest.mark.parametrize("name", LATER["one_answer_rule"])
def test_only_the_one_answer_rule_changed_an_earlier_runs_probabilities(name, monkeypatch):
    """The rule keeps the probabilities of a question that takes one answer from passing 1."""
    monkeypatch.setattr("kbfactor.data.schema.answers.SINGLE_SHARE", 2)
    assert_answers(kbfactor.load(FIXTURES / name), recorded(name))


@pytest.mark.parametrize(("name", "expected"), LATER["unseen_entity"].items())
def test_an_unseen_entity_gets_the_same_answers(name, expected):
    run = kbfactor.load(FIXTURES / name)
    assert unseen_entity_answers(run) == pytest.approx(expected, abs=1e-3)


def test_an_earlier_run_is_saved_again_in_todays_format(tmp_path):
    name = "format-3/complex+paths"
    kbfactor.load(FIXTURES / name).save(tmp_path)
    saved = json.loads((tmp_path / "run.json").read_text())
    assert saved["format_version"] == migrate.FORMAT_VERSION
    assert migrate.upgrade_manifest(saved) == saved
    run = kbfactor.load(tmp_path)
    assert_answers(run, recorded(name))
    assert unseen_entity_answers(run) == pytest.approx(LATER["unseen_entity"][name], abs=1e-3)


@pytest.mark.parametrize("name", RUNS)
def test_no_earlier_run_depends_on_todays_defaults(name):
    """If this fails after a field was added, say in `migrate` what earlier runs did."""
    upgraded = migrate.upgrade_manifest(manifest(name))
    assert upgraded["settings"].keys() == {field.name for field in fields(Settings)}
    assert {*upgraded["training"], "history"} == {field.name for field in fields(TrainingSummary)}


@pytest.mark.parametrize(
    ("name", "started_from"), [("format-3/from-target", UNKNOWN_RUN), ("format-3/transe", "")]
)
def test_format_3_knows_only_whether_it_started_from_a_run(name, started_from):
    assert migrate.upgrade_manifest(manifest(name))["training"]["started_from"] == started_from


@pytest.mark.parametrize(("name", "is_rough"), [("format-3", False), ("format-4", True)])
def test_a_stored_curve_is_kept_with_its_meaning(name, is_rough):
    """Those releases added the whole change in the log of the missing odds to the curve."""
    weights = np.array(manifest(f"{name}/all-facts")["training"]["discovery"]["weights"])
    model = kbfactor.load(FIXTURES / name / "all-facts")._predictor().probabilities.model
    sides = {"tail": (0.3, 0.6, 0.1, 1), "head": (2.0, 0.2, 0.5, 9)}
    pool = {"relation": [0], "clash": [1.0], "support": [2.0]}
    earlier = []
    for side, (demand, share, rest, known) in sides.items():
        pool |= {f"{side}_demand": [demand], f"{side}_share": [share]}
        pool |= {f"{side}_rest": [rest], f"{side}_known": [known]}
        earlier += [np.log(demand), np.log(share), -np.log(1.001 - share), 0]
    expected = weights @ [*earlier, 1] + model.offsets[0] + np.log(9 / 4)
    assert model.with_missing_share(0.2).logits(pool) == pytest.approx([expected])
    assert model.is_rough == is_rough


def test_a_fact_model_that_was_stored_without_exceptions_has_none():
    stored = manifest("format-6/nodes")
    del stored["training"]["discovery"]["exceptions"]
    upgraded = migrate.upgrade_manifest(stored)["training"]["discovery"]
    assert FactModel.from_stored(upgraded, pd.Index(["twin"])).exceptions.tolist() == [[0, 0]]


def test_a_label_that_an_earlier_format_kept_raw_is_still_found(tmp_path):
    saved_run = FIXTURES / "format-1/distmult"
    path = shutil.copytree(saved_run, tmp_path / "run") / "labels.json"
    path.write_text(path.read_text().replace('"e1"', '"e\\u0301\\u00a0x"'))
    run, raw = kbfactor.load(tmp_path / "run"), "e\u0301\xa0x"
    asked = pd.DataFrame({"head": [raw, "\xe9 x"], "relation": "r0", "tail": "e2"})
    expected = kbfactor.load(saved_run).score(frame("e1 r0 e2"))["score"].item()
    assert run.score(asked)["score"].tolist() == pytest.approx([expected] * 2)
    assert set(run.predict(head=raw, relation="r0")["head"]) == {raw}


def test_the_current_format_has_fixtures():
    assert list(FIXTURES.glob(f"format-{migrate.FORMAT_VERSION}/*/run.json"))
