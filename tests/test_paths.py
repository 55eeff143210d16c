"""The default model, on families whose facts follow from rules."""

import json
import re
import shutil
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from conftest import FAMILY_RUN, blind, families, frame, light_network_fit, random_splits

import kbfactor

pytestmark = pytest.mark.usefixtures("short_trial", "short_refit")
SMALL = {"dim": 8, "epochs": 4, "rehearsals": 0, "progress": False}
GRANDPARENT_RULE = "(H, parent, A) and (A, parent, T) => (H, grandparent, T)"


@pytest.fixture(scope="module")
def run():
    return blind(kbfactor.load(FAMILY_RUN))


@pytest.mark.slow
def test_the_default_uses_paths_and_reports_figures_out_of_fold(tmp_path):
    with light_network_fit():
        kbfactor.train(families(), out=tmp_path, **SMALL | {"rehearsals": 1})
    run = kbfactor.load(tmp_path)
    paths = run.summary["paths"]
    assert (run.settings["model"], paths["used"], paths["rehearsals"]) == ("complex+paths", True, 1)
    assert run.evaluate().mrr > paths["valid_mrr_without"] + 0.3
    assert paths["valid_mrr_without"] == pytest.approx(run.history["valid_mrr"].max())
    assert run.evaluate(split="valid").mrr == pytest.approx(run.summary["valid_mrr"], abs=1e-3)


@pytest.mark.slow
def test_no_network_meets_the_queries_that_it_is_judged_on(monkeypatch):
    """Each network's stand-in ranks its own fold's queries by the prior, and others backwards."""
    from kbfactor.reranker import reranker
    from kbfactor.reranker.fitting import network as learning
    from kbfactor.training.reranker import fitting

    met = defaultdict(set)

    def minimise(weights, of_a_batch, **_):
        for _ in range(20):
            of_a_batch()

    def gradients(weights, standard, offsets, relations):
        met[id(weights)].update(offsets[:, 0])

    def examples_of(block, lists, *arguments, real=fitting.examples_of):
        examples = real(block, lists, *arguments)
        examples.features[:, 0, 0] = examples.folds
        return examples

    def score_candidates(_, lists, folds=range(4)):
        is_its_fold = np.array(folds)[:, None] == lists.directed_relations[lists.rows] % 4
        return np.where(is_its_fold, 1, -1) * lists.features[:, 0]

    monkeypatch.setattr(learning, "minimise", minimise)
    monkeypatch.setattr(learning, "gradients", gradients)
    monkeypatch.setattr(learning, "in_parallel", lambda work, folds: [*map(work, folds)])
    monkeypatch.setattr(fitting, "examples_of", examples_of)
    monkeypatch.setattr(reranker, "score_candidates", score_candidates)
    monkeypatch.setattr(reranker.Reranker, "folds", lambda self, q: self._asked(q)[1] % 4)
    run = kbfactor.train(families(), model="paths", **SMALL)
    for fold, folds_met in enumerate(met.values()):
        assert folds_met == {0, 1, 2, 3} - {fold}
    assert len(met) == 4
    assert min(run.summary["valid_mrr"], run.evaluate(split="valid").mrr) > 0.4
    assert run.evaluate().mrr < 0.1


@pytest.mark.slow
def test_another_test_file_moves_no_score(brief_network_fit):
    run = kbfactor.train(splits := families(), **SMALL | {"rehearsals": 1})
    assert run.summary["paths"]["used"]
    other = splits | {"test": frame("A a_relation B", "child1 parent C", "child2 parent mother3")}
    again = kbfactor.train(other | {"train": splits["train"][::-1]}, **run.settings)
    asked = pd.concat([splits["valid"], splits["train"][:20], splits["test"]], ignore_index=True)
    # Answers walk the test facts too, so this asks what training itself has made.
    first, second = (
        blind(x).score(asked, explain=True).drop(columns="probability") for x in (run, again)
    )
    both = (first["status"] == "ok") & (second["status"] == "ok")
    assert both.sum() > 150
    assert first[both].equals(second[both])


@pytest.mark.parametrize("side", ["tail", "head"])
def test_evaluate_ranks_by_the_scores_that_predict_and_score_show(run, side):
    given = "head" if side == "tail" else "tail"
    for row in run.evaluate(sides=side).ranks[:25].to_dict("records"):
        query = {given: row[given], "relation": row["relation"], "top": 999}
        everyone = run.predict(**query, include_known=True)
        (true,) = everyone[everyone[side] == row[side]]["score"]
        new = everyone[everyone["known"].isna()]
        assert row["rank"] == 1 + (new["score"] > true).sum() + (new["score"] == true).sum() / 2
        assert everyone["share"].is_monotonic_decreasing
        assert (everyone.query("known == 'train'")["probability"] == 1).all()
        if side == "tail":
            columns = ["score", "probability", "share"]
            np.testing.assert_allclose(run.score(everyone)[columns], everyone[columns], atol=1e-5)


def test_every_path_shown_is_in_the_data_and_joins_its_fact(run):
    trained = set(map(tuple, run.data.train.to_numpy()))
    shown = [run.score(run.data.decode(run.data.known()), explain=True)]
    for _, relation, tail in run.data.test.to_numpy()[:20]:
        shown.append(run.predict(tail=tail, relation=relation, explain=True))
    explained = 0
    for row in pd.concat(shown).to_dict("records"):
        assert (row["reason"] == "Only the embeddings speak for it.") == (not row["evidence"])
        rules = [item["rule"] for item in row["evidence"]]
        mothers = {b for a, r, b in trained if (a, r) == (row["head"], "parent")}
        if any((mother, "parent", row["tail"]) in trained for mother in mothers):
            assert row["relation"] != "grandparent" or GRANDPARENT_RULE in rules
            explained += row["relation"] == "grandparent"
        for item in row["evidence"]:
            place = row["head"]
            for head, relation, tail in item["facts"]:
                assert (head, relation, tail) in trained - {tuple(row.values())[:3]}
                (place,) = {head, tail} - {place}
            assert place == row["tail"]
            assert item["sentence"] in row["reason"].split("\n")
    assert explained > 80


def test_a_new_entity_is_answered_from_its_facts(cli, run, tmp_path):
    parents = run.data.train.query("relation == 'parent' and head.str.startswith('mother')")
    mother, _, granny = parents.iloc[0]
    file = tmp_path / "new.csv"
    file.write_text(f"subject,predicate,object\nAda,parent,{mother}\n")
    query = "--head", "Ada", "--relation", "grandparent", "--facts", file, "--explain"
    best = json.loads(cli("predict", FAMILY_RUN, *query, "--json").stdout)[0]
    assert (best["tail"], best["status"]) == (granny, "new head")
    assert best["evidence"][0]["facts"] == [["Ada", "parent", mother], [mother, "parent", granny]]

    # Ada is a second grandchild, which training never saw. A first one leaves no doubt.
    taken = run.data.train.query("relation == 'grandparent'")["tail"]
    daughter, _, granny = parents[~parents["tail"].isin(taken)].iloc[0]
    first = run.predict(head="Bo", relation="grandparent", facts=frame(f"Bo parent {daughter}"))
    assert first["tail"][0] == granny
    assert first["share"][0] > max(0.5, best["share"])
    town = run.predict(head="Bo", relation="lives_in", facts=frame(f"Bo parent {daughter}"))
    assert town["probability"][0] > 0.5 > best["probability"]

    known = run.predict(tail=mother, relation="parent", facts=file, include_known=True)
    assert known.set_index("head").loc["Ada", "known"] == "facts"
    with pytest.raises(kbfactor.InputError, match="Unknown entity 'Ada'"):
        run.predict(head="Ada", relation="parent")
    with pytest.raises(kbfactor.InputError, match="Nearest: 'parent'"):
        run.predict(head="Ada", relation="parent", facts=frame("Ada parents child1"))


def test_score_reads_an_explained_table_and_keeps_unknown_rows(cli, tmp_path):
    table = cli(
        "predict", FAMILY_RUN, "--head", "child1", "--relation", "lives_in", "--explain"
    ).stdout
    (tmp_path / "best.tsv").write_text(table + "who\tparent\tchild1\n")
    *same, unknown = cli(
        "score", FAMILY_RUN, tmp_path / "best.tsv", "--explain"
    ).stdout.splitlines()
    assert same == table.splitlines()
    assert unknown.split("\t") == ["who", "parent", "child1", "", "", "", "unknown head", ""]


def test_a_terminal_shows_each_rule_under_its_fact(run, capsys, monkeypatch):
    from kbfactor.cli.output import print_facts

    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    asked = frame("child1 lives_in town1", "child1 parent town7", "who parent child1")
    print_facts(run.score(asked, explain=True), as_json=False)
    lines = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r"    child1 .* town1\. In \d+ of \d+ such .* lives in .*", lines[2])
    assert lines[-2] == "    Only the embeddings speak for it."


def test_a_run_without_paths_invents_no_reason(saved_run):
    run = kbfactor.load(saved_run)
    best = run.predict(head="e1", relation="r0", explain=True)
    assert not best["evidence"].map(len).any()
    assert set(best["reason"]) == {"Only the embeddings speak for it."}
    with pytest.raises(kbfactor.InputError, match="--facts needs paths"):
        run.predict(head="x", relation="r0", facts=frame("x r1 e1"))


@pytest.mark.slow
def test_it_falls_back_when_paths_do_not_help(monkeypatch, caplog):
    def backwards(network, lists, folds=range(4)):
        return np.tile(-lists.features[:, 0], (len(folds), 1))

    monkeypatch.setattr("kbfactor.reranker.reranker.score_candidates", backwards)
    monkeypatch.setattr("kbfactor.reranker.fitting.network.minimise", lambda *_, **__: None)
    run = kbfactor.train(families(), **SMALL)
    alone = kbfactor.train(families(), model="complex", average_weights=False, **SMALL)
    assert "no clear gain" in caplog.text
    assert run.score(run.data.test, explain=True).equals(alone.score(run.data.test, explain=True))


@pytest.mark.slow
@pytest.mark.parametrize("valid_count", [3, 20])
def test_little_validation_still_gives_a_reranker_and_takes_new_entities(valid_count):
    splits = families()
    with light_network_fit():
        run = kbfactor.train(splits | {"valid": splits["valid"][:valid_count]}, **SMALL)
    assert run.summary["paths"]["used"]
    assert run.evaluate().mrr > 0.6
    facts = frame("Ada parent Bea", "Bea parent Cy")
    assert run.predict(head="Ada", relation="grandparent", facts=facts)["tail"][0] == "Cy"


AWKWARD = {
    "one fact": ["a r b"],
    "only self-loops": [f"e{n} r e{n}" for n in range(100)],
    "one relation and no cycle": [f"e{n} r e{n // 2}" for n in range(1, 800)],
    "a hub with thousands of answers": [
        fact for n in range(2000) for fact in (f"hub has e{n}", f"e{n} next e{(n * 7 + 1) % 2000}")
    ],
    "every fact there can be": [f"e{a} r e{b}" for a in range(25) for b in range(25)],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_graph_trains_and_answers(name, tmp_path, brief_network_fit):
    facts = frame(*AWKWARD[name]).sample(frac=1, random_state=0)
    held = len(facts) // 10
    splits = {"train": facts[held:], "valid": facts[:held]} if held else {"train": facts}
    kbfactor.train(splits, out=tmp_path, **SMALL | {"epochs": 1, "rehearsals": 1})
    head, relation, _ = AWKWARD[name][0].split()
    run = kbfactor.load(tmp_path)
    query = {"head": head, "relation": relation, "include_known": True}
    best = run.predict(**query, top=9999)
    assert len(best) == len(run.data.entities)
    assert np.isfinite(best["score"]).all()
    assert run.predict(**query, top=100, explain=True)["reason"].str.len().all()


def test_paths_alone_rank_labels_that_training_lacks(tmp_path, brief_network_fit):
    kbfactor.train(random_splits(), model="paths", out=tmp_path)
    run = kbfactor.load(tmp_path)
    assert run.evaluate().queries == 30
    rows = run.score(frame("new r0 e1", "e1 new_relation e2", "e1 r0 newer"), explain=True)
    assert set(rows["reason"]) == {"Only the counts of answers speak for it."}


def test_a_damaged_paths_file_is_named_and_an_overwritten_run_loses_it(data, tmp_path):
    path = shutil.copytree(FAMILY_RUN, tmp_path / "run") / "paths.h5"
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(kbfactor.InputError, match=r"paths\.h5"):
        kbfactor.load(tmp_path / "run")
    kbfactor.train(data, model="mfreq-entity", out=tmp_path / "run", overwrite=True)
    assert not path.exists()
