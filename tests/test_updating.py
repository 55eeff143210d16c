"""`target`, `from_run` and `all_facts`."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import FAMILY_RUN, as_set, families, frame, light_network_fit, quick_train

import kbfactor
from kbfactor import InputError
from kbfactor.ranking.ranks import Queries

pytestmark = pytest.mark.usefixtures("short_trial", "short_refit")
SMALL = {"dim": 8, "epochs": 10, "rehearsals": 0, "progress": False}
# Labels that sort first, so that every earlier id changes.
NEW = frame("ann parent bea", "bea parent cat", "ann lives_in town1", "cat adores town1")


@pytest.fixture(scope="module")
def earlier():
    names = pd.DataFrame({"id": ["mother1", "ann"], "name": ["Mia", "Ann"]})
    return kbfactor.load(FAMILY_RUN, names=names)


@pytest.fixture(scope="module")
def later(earlier, tmp_path_factory):
    with light_network_fit():
        kbfactor.train(NEW, from_run=earlier, out=(out := tmp_path_factory.mktemp("later")))
    return kbfactor.load(out)


@pytest.mark.slow
def test_stopping_and_evaluation_aim_at_the_target(cli, data, tmp_path):
    run = quick_train(data, target="r1", check_every=1, out=tmp_path)
    assert set(run.data.valid["relation"]) == set(run.data.test["relation"]) == {"r1"}
    assert as_set(data.test.query("relation != 'r1'")) < as_set(run.data.train)
    assert run.summary["valid_mrr"] == pytest.approx(run.evaluate(split="valid").mrr)
    metrics = json.loads(cli("evaluate", tmp_path, "--json").stdout)
    assert (metrics["relation"], list(metrics["by_relation"])) == ("r1", ["r1"])
    with pytest.raises(InputError, match="Nearest: 'r1'"):
        quick_train(data, target="R1")


@pytest.mark.slow
def test_the_inverse_of_a_target_is_held_out_with_it_and_not_ranked():
    facts = [f"p{n % 9} owns x{n % 31}" for n in range(150)]
    facts += ["{2} owned_by {0}".format(*fact.split()) for fact in facts]
    run = quick_train(frame(*facts), target="owns")
    assert set(run.data.test["relation"]) == {"owns", "owned_by"}
    assert set(run.evaluate().ranks["relation"]) == {"owns"}
    assert run.summary["valid_mrr"] == pytest.approx(run.evaluate(split="valid").mrr)


@pytest.mark.slow
def test_a_rare_target_is_re_ranked_and_calibrated():
    with light_network_fit():
        run = kbfactor.train(families(), target="grandparent", **SMALL | {"rehearsals": 1})
    assert len(run.data.valid) < 50
    assert run.evaluate().mrr > 0.9
    child, _, granny = run.data.test.iloc[0]
    rows = run.predict(head=child, relation="grandparent", include_known=True, top=2)
    assert rows["tail"][0] == granny
    assert rows["share"][0] > 0.5 > rows["share"][1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"model": "e+f", "joint": "al"}, {"preset": "fast", "model": "complex"}]
)
def test_a_start_from_an_earlier_run_gives_its_scores_by_label(data, options):
    first = quick_train(data, **options, epochs=1, init_std=0.5, unit_norm=False)
    added = frame("a r0 e1", "a adores b", "e1 adores e2")
    second = kbfactor.train(added, from_run=first, learning_rate=1e-9, progress=False)
    assert second.data.entities[0] == "a"
    np.testing.assert_allclose(*(r.score(data.train)["score"] for r in (first, second)), atol=1e-5)


@pytest.mark.slow
def test_a_later_run_is_short_and_keeps_the_splits_the_names_and_the_accuracy(earlier, later):
    assert later.summary["epochs"] < earlier.summary["best_epoch"] / 2
    assert later.data.test.equals(earlier.data.test.sort_values(list(NEW), ignore_index=True))
    assert later.evaluate().mrr > earlier.evaluate().mrr - 0.05
    (best,) = later.predict(head="ann", relation="grandparent", top=1, explain=True).itertuples()
    assert (best.tail, best.status) == ("cat", "ok")
    assert best.evidence[0]["facts"] == NEW[:2].to_numpy().tolist()


@pytest.mark.slow
def test_reasons_use_names_and_their_facts_keep_the_ids(later):
    (best,) = later.score(frame("child1 grandparent granny1"), explain=True).itertuples()
    assert ["child1", "parent", "mother1"] in best.evidence[0]["facts"]
    assert "child1 has the parent Mia, which" in best.reason


@pytest.mark.slow
def test_a_query_stays_in_the_fold_whose_network_never_met_it(earlier, later):
    def folds(run):
        ids = run.data.encode(earlier.data.valid)
        return run._predictor().blind.scorer.ranker.reranker.folds(
            Queries("tail", ids[:, 0], ids[:, 1], run.data)
        )

    assert np.array_equal(folds(earlier), folds(later))


def test_from_refuses_another_shape_and_its_own_folder(data, saved_run):
    with pytest.raises(InputError, match="dim, which is 6"):
        kbfactor.train(data, from_run=saved_run, dim=7)
    with pytest.raises(InputError, match="input of --from"):
        kbfactor.train(data, from_run=saved_run, out=saved_run, overwrite=True)


@pytest.mark.slow
def test_all_facts_keeps_what_was_found_and_cannot_be_scored(cli, earlier, tmp_path):
    kbfactor.train(from_run=earlier, all_facts=True, out=tmp_path, progress=False)
    run = kbfactor.load(tmp_path)
    assert as_set(run.data.train) == as_set(pd.concat(families().values()))
    assert run.summary["epochs"] == earlier.summary["best_epoch"]
    assert run.settings["regularization"] == earlier.settings["regularization"]
    assert run._state.summary.calibrations == earlier._state.summary.calibrations
    for name, network in earlier._state.paths.networks.items():
        np.testing.assert_equal(run._state.paths.networks[name].arrays, network.arrays)
    assert (run.score(earlier.data.test)["probability"] == 1).all()
    for command in (["evaluate", tmp_path], ["compare", tmp_path, tmp_path]):
        result = cli(*command)
        assert (result.exit_code, "--all-facts" in result.stderr) == (2, True)


@pytest.mark.slow
def test_all_facts_alone_first_finds_the_epochs(data):
    options = {"epochs": 20, "check_every": 1, "patience": 0}
    found, run = quick_train(data, **options), quick_train(data, all_facts=True, **options)
    assert run.summary["epochs"] == found.summary["best_epoch"] < 20
    plain = quick_train(data.merged(), epochs=found.summary["best_epoch"], check_every=0)
    assert run.entity_vectors().equals(plain.entity_vectors())


@pytest.mark.slow
def test_a_start_from_a_run_that_ran_out_of_time_takes_a_whole_fits_epochs(data, monkeypatch):
    monkeypatch.setattr("kbfactor.training.sizing._MIN_STEPS", 0)
    options = {"model": "complex", "dim": 4, "patience": 0, "progress": False}
    cut = kbfactor.train(data, minutes=1e-4, **options)
    planned = cut.settings["epochs"]
    assert cut.summary["epochs"] == 1 < planned
    assert kbfactor.train(from_run=cut, progress=False).summary["epochs"] == planned
    assert kbfactor.train(from_run=cut, all_facts=True, progress=False).summary["epochs"] > 1


def test_all_facts_keeps_the_warning_that_probabilities_are_rough(caplog):
    facts = families(12)["valid"]
    first = kbfactor.train({"train": facts[4:], "valid": facts[:4]}, model="mfreq-relation")
    for run in (first, kbfactor.train(from_run=first, all_facts=True)):
        caplog.clear()
        run.discover(top=3)
        assert "they are rough" in caplog.text


def test_all_facts_never_takes_another_targets_curve(caplog):
    facts, options = pd.concat(families().values()), {"all_facts": True, "progress": False}
    first = kbfactor.train(facts, model="mfreq-relation", target="parent")
    changed = kbfactor.train(from_run=first, target="lives_in", **options)
    direct = kbfactor.train(facts, model="mfreq-relation", target="lives_in", **options)
    assert changed.discover(top=5).equals(direct.discover(top=5))
    assert "fitted for" not in caplog.text
    models = [run._state.summary.discovery for run in (first, changed, direct)]
    assert models[0] != models[1] == models[2]
    changed.discover(relation="parent", top=5)
    assert "fitted for lives_in, so here they are rough" in caplog.text


def test_a_target_may_be_a_number():
    facts = pd.DataFrame({"head": range(60), "relation": [1, 2] * 30, "tail": [0, 1, 2] * 20})
    assert kbfactor.train(facts, model="mfreq-relation", target=1).settings["target"] == "1"
