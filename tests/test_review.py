"""`review`, the probabilities that follow from it, and the choice and wording of reasons."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import FAMILY_RUN, as_set, contents, families, frame
from scipy.special import expit
from scipy.stats import binomtest
from serving import Client

import kbfactor
from kbfactor.inference.correction import Correction
from kbfactor.inference.reasons.explaining import describe
from kbfactor.inference.reasons.wording import chain_of, clause
from kbfactor.reranker.graph.evidence import Evidence, lower_bound

pytestmark = pytest.mark.usefixtures("small_search", "short_trial", "warm_cache")
TRIPLE = ["head", "relation", "tail"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FAMILY_RUN, tmp_path / "run")


@pytest.fixture(scope="module")
def geo():
    """Its countries, of which a few have lost their currency."""
    data = kbfactor.load_dataset("geo")
    facts = data.decode(data.known()).query("relation not in ('country', 'time_zone', 'capital')")
    facts = facts.query("relation != 'currency' or head >= 'B'")
    return kbfactor.train(facts, preset="instant", all_facts=True, progress=False)


def facts_of(rows):
    return as_set(rows[TRIPLE])


@pytest.mark.slow
def test_verdicts_change_the_answers_and_no_test_figure(cli, folder, tmp_path):
    before = kbfactor.load(folder)
    leads = before.discover(top=6, out=tmp_path / "leads.csv")
    sheet = pd.read_csv(tmp_path / "leads.csv").assign(
        verdict=["yes", "No.", "n", "unsure", "", "no"]
    )
    sheet.to_csv(tmp_path / "leads.csv", index=False)
    counts = json.loads(cli("review", folder, tmp_path / "leads.csv", "--json").stdout)
    assert counts == {"accepted": 1, "rejected": 3, "unsure": 1, "changed": 4, "stored": 4}

    after = kbfactor.load(folder)
    assert facts_of(leads) & facts_of(after.discover(top=500)) == facts_of(leads[3:5])
    asked = leads[["head", "relation"]].assign(tail="?")
    assert facts_of(leads) & facts_of(after.predict_many(asked, top=50)) == facts_of(leads[3:5])
    scored = after.score(leads[:2])
    assert scored[["probability", "status"]].to_numpy().tolist() == [
        [1, "accepted"],
        [0, "rejected"],
    ]
    assert after.evaluate().ranks.equals(before.evaluate().ranks)

    saved = contents(folder)
    assert after.review(tmp_path / "leads.csv")["changed"] == 0
    assert contents(folder) == saved


def test_a_conflict_is_named_and_the_later_verdict_counts(folder, caplog):
    run, fact = kbfactor.load(folder), frame("child1 parent mother2")
    run.review(fact.assign(verdict="yes"), fact.assign(verdict="no"))
    assert "Conflicting verdicts on ['child1', 'parent', 'mother2']: yes in Row 0" in caplog.text
    for verdict, status in (
        (None, "rejected"),
        ("yes", "accepted"),
        ("unsure", "already answered"),
    ):
        if verdict:
            kbfactor.load(folder).review(fact.assign(verdict=verdict))
        assert kbfactor.load(folder).score(fact)["status"].item().startswith(status)
    assert "no in an earlier review" in caplog.text


def test_two_open_runs_lose_none_of_each_others_verdicts(folder):
    first, second = kbfactor.load(folder), kbfactor.load(folder)
    first.review(frame("child1 parent mother2").assign(verdict="no"))
    assert second.review(frame("child1 parent mother3").assign(verdict="no"))["stored"] == 2


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        (frame("Peru borders Chile").assign(verdict="no"), "about another graph"),
        (frame("child1 parent mother2", "child1 parent who").assign(verdict="no"), "lacks a label"),
        (frame("child1 parent mother2").assign(verdict="hmm"), "not yes, no or unsure"),
        (frame("child1 parent mother2"), "no column 'verdict'"),
    ],
)
def test_a_bad_sheet_changes_nothing(folder, sheet, cause):
    saved = contents(folder)
    with pytest.raises(kbfactor.InputError, match=cause):
        kbfactor.load(folder).review(frame("child2 parent mother3").assign(verdict="no"), sheet)
    assert contents(folder) == saved


def test_an_interrupted_review_leaves_the_run_as_it_was(folder, monkeypatch):
    run = kbfactor.load(folder)
    run.review(frame("child1 parent mother2").assign(verdict="no"))
    saved = contents(folder)

    def interrupt(file):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run.review(frame("child1 parent mother3").assign(verdict="no"))
    assert contents(folder) == saved


def test_replacing_a_run_keeps_its_verdicts_as_a_sheet(folder):
    kbfactor.load(folder).review(frame("child1 parent mother2").assign(verdict="no"))
    new = kbfactor.train(families(), preset="instant", out=folder, overwrite=True, progress=False)
    assert new.review(folder / "earlier-verdicts-1.json")["rejected"] == 1


@pytest.mark.parametrize("through_review", [True, False])
def test_verdicts_survive_an_update(tmp_path, through_review):
    run = kbfactor.train(families(), preset="instant", progress=False)
    stated, leads = run.data.train[:1], run.discover(top=2)[TRIPLE]
    sheet = pd.concat([stated, leads]).assign(verdict=["no", "no", "yes"])
    if through_review:
        run.review(sheet)
    later = kbfactor.train(None if through_review else sheet, from_run=run, progress=False)
    # The user's own file still has the wrong fact, and lacks the accepted one.
    kbfactor.train(families(), from_run=later, out=tmp_path, progress=False)
    for updated in (later, kbfactor.load(tmp_path)):
        assert as_set(updated.data.train) == as_set(run.data.train) - as_set(stated) | as_set(
            leads[1:]
        )
        assert as_set(updated.data.test) == as_set(run.data.test)
        assert not facts_of(updated.discover(top=300)) & facts_of(sheet)


def test_a_sheet_that_only_rejects_updates_a_run():
    run = kbfactor.train(families(), preset="instant", progress=False)
    later = kbfactor.train(run.data.train[:2].assign(verdict="no"), from_run=run, progress=False)
    assert as_set(later.data.train) == as_set(run.data.train[2:])


def test_the_servers_scores_follow_the_missing_share():
    run = kbfactor.load(FAMILY_RUN)
    fact = frame("child1 lives_in town2")
    client = Client(run)
    for share in (0.01, 0.9):
        asked = {"triples": fact.to_dict("records"), "missing_share": share}
        (row,) = client.post("score", asked).json
        assert row["probability"] == run.score(fact, missing_share=share)["probability"].item()


def test_the_correction_recovers_each_relations_true_rate():
    random = np.random.default_rng(0)
    triples = np.column_stack([np.arange(900), np.arange(900) % 3, 900 + np.arange(900)])
    logits, shifts = random.normal(0, 1, 900), np.array([-3, 0, 1])[triples[:, 1]]
    correction = Correction(triples, logits, random.random(900) < expit(logits + shifts))
    new = np.array([[5000, relation, 5001] for relation in range(3)])
    np.testing.assert_allclose(correction.of(new, np.zeros(3)), [-3, 0, 1], atol=0.5)


@pytest.mark.slow
def test_rejections_lower_the_rest_and_most_those_alike(geo, caplog):
    run = kbfactor.Run(geo._state)  # with verdicts of its own
    before = run.discover(top=400, missing_share=0.1)
    assert "lacks 10% of its facts" in caplog.text
    run.review(before[:30].assign(verdict="no"))
    after = run.discover(top=1000, missing_share=0.1)
    assert after["probability"][:30].mean() < before["probability"][30:60].mean() / 2
    assert "refitted to 30 verdicts" in caplog.text and after.attrs["missing_share"] < 0.05
    both = before.merge(after, on=TRIPLE)
    falls = np.log(both["probability_x"] / both["probability_y"])
    is_alike = both["tail"].isin(before["tail"][:30])
    assert falls[is_alike].mean() > falls[~is_alike].mean() > 0


@pytest.mark.slow
def test_a_question_with_one_answer_has_one_lead_and_the_missing_share_sets_the_odds(geo):
    high, usual = (
        pd.concat(
            geo.discover(relation=r, top=300, missing_share=share) for r in ("currency", "language")
        )
        for share in (0.8, 0.1)
    )
    single = high.query("relation == 'currency'").groupby("head")["probability"]
    assert single.size().max() == 1
    # Andorra surely lacks a currency, and its one lead is the likeliest of those that it may have.
    answers = geo.predict(head="Andorra", relation="currency", top=999, missing_share=0.8)
    assert 0.95 < answers["probability"].sum() < 1 + 1e-6
    (lead,) = high.query("head == 'Andorra' and relation == 'currency'").itertuples()
    assert lead.tail == "Euro"
    assert lead.probability == pytest.approx(answers["probability"].max())
    assert single.max().max() >= usual.query("relation == 'currency'")["probability"].max()
    asked = [(head, "currency", "?") for head in geo.data.train["head"].unique()[:40]]
    assert geo.predict_many(asked, top=999).groupby("query")["probability"].sum().max() < 1 + 1e-6
    both = usual.merge(high, on=TRIPLE).query("relation == 'language'")
    odds = [both[f"probability_{end}"] / (1 - both[f"probability_{end}"]) for end in "xy"]
    # The odds of a gap grow 36-fold, and the fitted model follows them about in proportion.
    assert (odds[1] / odds[0]).median() == pytest.approx(36, rel=0.25)
    with pytest.raises(kbfactor.InputError, match="missing_share must be below 1"):
        geo.discover(missing_share=10)


@pytest.mark.slow
def test_via_and_avoid_choose_the_paths_and_the_leads(geo, tmp_path):
    currencies = {*geo.data.train.query("relation == 'currency'")["tail"]}
    geo.save(tmp_path)
    run = kbfactor.load(
        tmp_path, names=pd.DataFrame({"id": [*currencies], "name": "", "kind": "Money"})
    )

    def paths(rows):
        assert len(rows) and rows["evidence"].map(len).all()
        return [np.array(item["facts"]) for items in rows["evidence"] for item in items]

    asked = {"relation": "language", "top": 15, "explain": True}
    assert not all("currency" in path for path in paths(run.discover(**asked)))
    assert all("currency" in path for path in paths(run.discover(**asked, via="currency")))
    assert all(currencies & {*path.flat} for path in paths(run.discover(**asked, via="money")))
    assert not any(
        "borders" in path for path in paths(run.predict(**asked, head="Peru", avoid="borders"))
    )
    with pytest.raises(kbfactor.InputError, match=r"relation 'Mony'\. Nearest: 'Money'"):
        run.discover(via="Mony")


@pytest.mark.slow
def test_novel_favours_entities_with_no_answer(geo):
    borders = {*geo.data.train.query("relation == 'borders'")["head"]}
    lists = (geo.discover(relation="borders", top=10, novel=x) for x in (False, True))
    usual, novel = ((~rows[["head", "tail"]].isin(borders)).any(axis=1).sum() for rows in lists)
    assert usual < novel == 10


RECORDS = {
    "path": "In {support:,} of {pairs:,} such pairs",
    "constant": "In {support:,} of the {pairs:,} other cases where ",
}


def test_reasons_come_surest_first_and_of_different_kinds(geo):
    rows = geo.predict(head="Austria", relation="language", explain=True)
    for evidence in rows["evidence"]:
        bounds = [item["lower_bound"] for item in evidence]
        assert bounds == sorted(bounds, reverse=True)
        kinds = [(item["kind"], *sorted({fact[1] for fact in item["facts"]})) for item in evidence]
        assert len(kinds) < 3 or len({*kinds}) > 1
        paths = [str([item["kind"], *map(sorted, item["facts"])]) for item in evidence]
        assert len({*paths}) == len(paths)  # borders is stated both ways
        assert all(RECORDS[x["kind"]].format(**x) in x["sentence"] for x in evidence)


@pytest.mark.parametrize(("support", "pairs"), [(2, 2), (31, 240), (0, 7)])
def test_the_lower_bound_is_wilsons(support, pairs):
    expected = binomtest(support, pairs).proportion_ci(0.9, "wilson").low
    assert lower_bound(support, pairs) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("relation", "words"),
    [
        ("borders", "borders"),
        ("time_zone", "has the time zone"),
        ("http://example.org/locatedIn", "is located in"),
        ("biolink:treats", "treats"),
        ("_has_part", "has part"),
        ("directed", "directed"),
        ("wrote", "wrote"),
        ("owned", "owned"),
        ("speed", "has the speed"),
        ("died_in", "died in"),
        ("made in", "is made in"),
        ("is citizen of and/or resident in", "is citizen of and/or resident in"),
        ("is #1 in", "is #1 in"),
        ("/film/film/genre", "has the genre"),
        ("CtD", "is linked by CtD to"),
        ("近", "is linked by 近 to"),
    ],
)
def test_a_relation_reads_as_a_verb(relation, words):
    assert clause("A", relation, "B") == f"A {words} B"


@pytest.mark.parametrize(
    ("constant", "steps", "sentence"),
    [
        (
            1,
            [0, 1, 2],
            "“Ohio, US” borders Erie. In 7 of the 9 other cases where an entity borders Erie, that "
            "entity wrote Ode, as with York.",
        ),
        (
            2,
            [2, 0, 1],
            "Ode borders York. In 7 of the 9 other cases where an entity borders York, “Ohio, US” "
            "wrote that entity, as with Erie.",
        ),
    ],
)
def test_a_rule_with_a_constant_says_which_others_it_counts(constant, steps, sentence):
    labels = ["Ohio, US", "http://example.org/lakes/Erie", "York", "Ode"]
    rows = [[labels[0], "borders", labels[1]], [labels[2], "wrote", labels[3]]]
    data = kbfactor.load_dataset(
        {"train": pd.DataFrame(rows, columns=["head", "relation", "tail"])}
    )
    item = Evidence(7, 9, data.entity_ids(labels).tolist(), steps, constant)
    assert describe(item, 1, data)["sentence"] == sentence


def test_a_path_reads_as_a_sentence():
    facts = [["Capecitabine", "binds", "TYMS"], ["TYMS", "associated with", "pancreatic cancer"]]
    assert chain_of(facts) == "Capecitabine binds TYMS, which is associated with pancreatic cancer"
    assert chain_of([["A", "binds", "G"], ["B", "binds", "G"], ["B", "treats", "D"]]) == (
        "A binds G, as does B, which treats D"
    )
