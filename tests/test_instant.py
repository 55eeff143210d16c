"""The pretrained re-ranker, answers straight from a file, and measuring a run on a new graph."""

import json
from collections import defaultdict

import numpy as np
import openpyxl
import pandas as pd
import pytest
from conftest import FAMILY_RUN, as_set, families, frame

import kbfactor
from kbfactor.core.settings import Settings
from kbfactor.reranker.features import range_fit
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.interfaces import Query

pytestmark = pytest.mark.usefixtures("short_refit")
MISSING = frame(*(f"child{n} grandparent granny{n}" for n in range(5)))


def renamed(facts):
    return facts.assign(head="new_" + facts["head"], tail="new_" + facts["tail"])


@pytest.fixture(scope="module")
def facts():
    whole = pd.concat(families().values())
    return whole[[tuple(row) not in as_set(MISSING) for row in whole.to_numpy()]]


@pytest.fixture(scope="module")
def file(facts, tmp_path_factory):
    facts.to_csv(path := tmp_path_factory.mktemp("instant") / "facts.csv", index=False)
    return path


def test_discover_on_a_file_finds_the_missing_facts(cli, file, tmp_path):
    result = cli("discover", file, "--top", 5, "--out", tmp_path / "review.xlsx")
    assert result.exit_code == 0 and "rough" not in result.output
    header, *rows = openpyxl.load_workbook(tmp_path / "review.xlsx").worksheets[0].values
    sheet = pd.DataFrame(rows, columns=header)
    assert as_set(sheet[["head", "relation", "tail"]]) == as_set(MISSING)
    assert sheet["probability"].between(0.3, 1).all()
    assert sheet["evidence"].str.contains("parent").all()


def test_predict_on_a_file_uses_all_its_facts_and_writes_nothing(cli, file, facts):
    asked = "--head", "child0", "--relation", "grandparent", "--json"
    best, second, *_ = json.loads(cli("predict", file, *asked).stdout)
    assert best["tail"] == "granny0" and best["probability"] > 0.5 > second["probability"]
    assert list(file.parent.iterdir()) == [file]
    queries = facts[["head", "relation"]]
    known = kbfactor.predict(facts, queries=queries, include_known=True, top=1)
    assert (known["known"] == "train").all()


def test_a_question_for_a_relation_lists_only_facts_with_a_wanted_path(facts):
    run = kbfactor.train(facts, preset="instant")
    asked = {"head": "child0", "tail": "granny0", "explain": True}
    assert len(run.predict(**asked)) == 3
    assert run.predict(**asked, avoid=["parent", "lives_in"]).empty
    rows = run.predict(**asked, via="parent", top=1)
    assert rows["relation"].tolist() == ["grandparent"] and "parent" in rows["reason"][0]


def test_evaluate_reads_its_candidates_in_the_given_encoding(tmp_path):
    splits = {"train": frame("a r Zoë", "a r b", "c r d"), "test": frame("c r Zoë", "c r b")}
    (tails := tmp_path / "tails.txt").write_text("Zoë\nd\n", encoding="cp1252")
    result = kbfactor.train(splits, preset="instant").evaluate(tails=tails, encoding="cp1252")
    assert set(result.ranks["tail"]) == {"Zoë"}


def test_an_instant_run_is_saved_whole_and_opens_in_keras(file, tmp_path):
    import keras

    run = kbfactor.train(file, preset="instant", out=tmp_path / "run")
    again = kbfactor.load(tmp_path / "run")
    question = {"head": "child1", "relation": "grandparent", "explain": True}
    pd.testing.assert_frame_equal(again.predict(**question), run.predict(**question))
    assert again.evaluate().mrr == run.evaluate().mrr > 0.7
    model, triples = keras.saving.load_model(tmp_path / "run/model.keras"), run.data.ids["train"]
    counts = pd.DataFrame(triples).groupby([1, 2])[0].transform("size")
    assert np.asarray(model(triples)).tolist() == counts.tolist()


def test_a_graph_without_rules_is_answered_by_frequency(caplog):
    facts = frame("a likes x", "b likes x", "c likes x", "d likes y", "e likes y", "f likes z")
    rows = kbfactor.predict(facts, head="f", relation="likes", top=2)
    assert rows["tail"].tolist() == ["x", "y"] and "probability" not in rows
    assert "no rule" in caplog.text


def test_a_large_graph_is_mined_by_shorter_walks_that_keep_the_short_rules(facts, monkeypatch):
    whole = kbfactor.train(facts, preset="instant", all_facts=True)
    monkeypatch.setattr("kbfactor.inference.instant._FULL_WALKS", 0)
    monkeypatch.setattr("kbfactor.inference.instant._MIN_PATHS", 60)
    short = kbfactor.train(facts, preset="instant", all_facts=True)
    assert 0 < short.summary["paths"]["rules"] < whole.summary["paths"]["rules"]
    assert short.predict(head="child0", relation="grandparent")["tail"][0] == "granny0"


def test_an_option_of_training_is_refused(file):
    with pytest.raises(kbfactor.InputError, match="--epochs 3 does not go with --preset instant"):
        kbfactor.train(file, preset="instant", epochs=3)


def test_an_instant_run_is_updated_with_more_facts(facts):
    earlier = kbfactor.train(facts, preset="instant")
    run = kbfactor.train(pd.concat([facts, renamed(facts)]), from_run=earlier)
    assert run.settings["preset"] == "instant" and "new_child0" in run.data.entities


def test_the_fit_to_the_range_is_the_plain_formula(data):
    facts = data.training_facts()
    held = defaultdict(set)  # the directed relations that leave each entity
    for head, relation, tail in facts.triples.tolist():
        held[head].add(2 * relation)
        held[tail].add(2 * relation + 1)
    index = PathIndex(facts, Settings())
    fits = np.zeros((index.entity_count, 3), np.float32)
    query = Query(index, 0, 0, index.new_walk())
    range_fit.FEATURES.describe(query, np.arange(len(fits), dtype=np.int32), fits)
    assert not fits[-1].any()  # it stands for an entity that has no fact
    for entity, own in held.items():
        holders = {step: [steps for steps in held.values() if step in steps] for step in own}
        shares = {
            step: (sum(1 in steps for steps in all_) + 0.1) / (len(all_) + 1)
            for step, all_ in holders.items()
        }
        values = list(shares.values())
        highest = max((share for step, share in shares.items() if step != 1), default=0)
        expected = np.exp(np.log(values).mean()), min(values), highest
        assert fits[entity] == pytest.approx(expected, rel=1e-5)


def test_a_new_graph_is_ranked_among_its_own_entities(facts):
    run, graph, test = kbfactor.load(FAMILY_RUN), renamed(facts), renamed(MISSING)
    test = pd.concat([test, frame("new_child7 lives_in new_town3")])
    result = run.evaluate(facts=graph, test=test, sides="tail", ties="worst")
    entities, expected = sorted({*graph["head"], *graph["tail"]}), []
    for head, relation, tail in test.to_numpy():
        rivals = pd.DataFrame({"head": head, "relation": relation, "tail": entities})
        scores = run.score(rivals, facts=graph).set_index("tail")["score"]
        stated = graph["tail"][(graph["head"] == head) & (graph["relation"] == relation)]
        expected.append(1 / (scores.drop(stated) >= scores[tail]).sum())
    assert expected[:5] == [1] * 5 and expected[5] < 1
    assert result.mrr == pytest.approx(np.mean(expected))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"facts": frame("x parent y")}, "--facts needs --test"),
        ({"test": frame("x parent y")}, "has a label that neither"),
        ({"facts": frame("x parent y"), "test": frame("x parent y")}, "would test nothing"),
    ],
)
def test_a_test_file_that_cannot_be_ranked_is_refused(options, message):
    with pytest.raises(kbfactor.InputError, match=message):
        kbfactor.load(FAMILY_RUN).evaluate(**options)


def test_under_the_worst_ties_a_constant_score_ranks_last():
    data = kbfactor.load_dataset({"train": frame("a r b", "c r d"), "test": frame("a r d")})
    result = kbfactor.rank(data, lambda own: np.zeros((len(own), 4)), sides="tail", ties="worst")
    assert result.mrr == pytest.approx(1 / 3)  # b is filtered out
