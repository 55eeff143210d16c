"""One probability for each fact, how much a graph lacks, and figures that cannot flatter."""

import graphs
import numpy as np
import pandas as pd
import pytest
from conftest import FAMILY_RUN, as_set, blind, families, frame, random_splits

import kbfactor
from kbfactor.inference import fact_fit
from kbfactor.inference.fact_model import UNLIKELY, FactModel, expit
from kbfactor.inference.instant import instant_run
from kbfactor.inference.masking import masked
from kbfactor.inference.pair_links import PairLinks

pytestmark = pytest.mark.usefixtures("warm_cache")
TRIPLE = ["head", "relation", "tail"]
COMPANY = pd.DataFrame(graphs.company(200, seed=7), columns=TRIPLE)


def untrained(facts):
    return kbfactor.Run(instant_run(kbfactor.load_dataset({"train": facts})))


@pytest.fixture(scope="module")
def lacking():
    hidden = COMPANY.sample(frac=0.15, random_state=0)
    return untrained(COMPANY.drop(hidden.index)), as_set(hidden)


@pytest.fixture(scope="module")
def complete():
    """All but one fact."""
    is_gone = (COMPANY["head"] == "person100") & (COMPANY["relation"] == "works_in")
    return untrained(COMPANY[~is_gone]), COMPANY[is_gone].iloc[0]


def test_the_leads_come_true_as_often_as_they_say(lacking):
    run, hidden = lacking
    leads = run.discover(top=200)
    assert leads.attrs["missing_share"] == pytest.approx(0.15, abs=0.05)
    true_share = len(as_set(leads[TRIPLE]) & hidden) / len(leads)
    assert leads["probability"].mean() == pytest.approx(true_share, abs=0.1)


@pytest.mark.parametrize("options", [{}, {"missing_share": 0.02}])
def test_a_fact_has_one_probability_in_every_command_and_from_either_end(lacking, options):
    run, _ = lacking
    leads = run.discover(top=150, **options)[::10]
    leads = leads[leads["probability"] >= UNLIKELY]
    assert len(leads) > 5
    scored = run.score(leads[TRIPLE], **options)
    np.testing.assert_allclose(scored["probability"], leads["probability"], atol=1e-4)
    for end in TRIPLE:
        answers = run.predict_many(leads[TRIPLE].assign(**{end: "?"}), top=30, **options)
        both = leads.merge(answers.drop_duplicates(TRIPLE), on=TRIPLE)
        assert len(both) == len(leads)
        np.testing.assert_allclose(both["probability_x"], both["probability_y"], atol=1e-4)


def test_a_graph_that_looks_complete_says_so_and_lists_only_likely_leads(complete, caplog):
    run, gone = complete
    leads = run.discover()
    assert "looks complete" in caplog.text
    assert leads[TRIPLE].iloc[0].tolist() == gone.tolist()
    assert leads["probability"].min() >= 0.01 and leads["probability"].sum() < 5
    short, full = (run.discover(relation="works_in", top=top) for top in (None, 100))
    assert len(short) == (full["probability"] >= 0.01).sum() < len(full)


def test_a_first_answer_is_confident_and_a_second_is_not(complete):
    run, gone = complete
    first = run.predict(head=gone["head"], relation="works_in").iloc[0]
    assert first["tail"] == gone["tail"] and first["probability"] > 0.8
    second = run.predict(head="person101", relation="works_in")
    assert second["probability"].max() < 0.01 < second["share"].max()


def test_one_verdict_is_weak_evidence(lacking):
    run = kbfactor.Run(lacking[0]._state)
    leads = run.discover(relation="has_skill", top=300)
    unlikely = leads[leads["probability"] < 0.05][TRIPLE]
    before = run.score(unlikely[1:])["probability"]
    run.review(unlikely[:1].assign(verdict="yes"))
    growth = run.score(unlikely[1:])["probability"] / before
    assert 1 < growth.median() < 3


def test_a_graph_too_small_gets_a_cautious_prior(caplog):
    facts = frame("a likes b", "a likes c", "d likes b", "e likes c", "e knows a")
    leads = kbfactor.discover(facts)
    assert 0.005 < leads.attrs["missing_share"] < 0.05 and leads["probability"].max() < 0.5
    assert "rough" in caplog.text and "looks complete" not in caplog.text


def test_a_graph_with_no_sure_fact_keeps_the_prior_and_says_that_it_is_rough(caplog):
    drawn = graphs.generate(graphs.Shape(facts=2000, entities=400, relations=4), seed=3)
    leads = untrained(pd.DataFrame(drawn.astype(str), columns=TRIPLE)).discover(top=100)
    assert 0.01 < leads.attrs["missing_share"] < 0.04 and leads["probability"].mean() < 0.1
    assert "rough" in caplog.text


def test_the_fit_recovers_the_chance_of_being_true_from_the_hidden_facts_alone():
    """Of the true facts, a fifth is missing and another tenth is hidden."""
    random = np.random.default_rng(0)
    inputs = np.column_stack([random.normal(0, 2, (100_000, 2)), np.ones(100_000)])
    is_true = random.random(len(inputs)) < expit(inputs @ [1, -0.5, 1])
    lots = random.random(len(inputs))
    is_seen = ~is_true | (lots < 0.3)
    is_hidden = (is_true & (lots < 0.1))[is_seen]
    relations = np.zeros(len(is_hidden), int)
    examples = fact_fit.Examples(inputs[is_seen], relations, is_hidden, 0.1 / 0.2)
    weights, (offset,) = fact_fit.fit(examples, np.zeros(3), np.eye(3), 1)
    np.testing.assert_allclose(weights, [1, -0.5, 1 + np.log(0.2) - offset], atol=0.1)


def test_gaps_in_a_few_relations_are_found_there_and_not_spread():
    is_gappy = COMPANY["relation"].isin(["member_of", "works_in", "based_in"])
    hidden = COMPANY[is_gappy].sample(frac=0.2, random_state=0)
    run = untrained(COMPANY.drop(hidden.index))
    leads = run.discover(top=100)
    true_share = len(as_set(leads[TRIPLE]) & as_set(hidden)) / len(leads)
    assert leads["probability"].mean() == pytest.approx(true_share, abs=0.1)
    odds = pd.Series(run._predictor().probabilities.model.odds, run.data.relations)
    assert odds["works_in"] == pytest.approx(0.25, abs=0.08) and odds["reports_to"] < 0.03


def test_plain_gaps_in_one_relation_of_a_complete_graph_are_likely():
    gaps = frame(*(f"child{n} grandparent granny{n}" for n in range(20)))
    facts = pd.concat(
        [*families(200).values(), frame(*(f"item{n} in box{n}" for n in range(2000)))]
    )
    leads = untrained(pd.concat([facts, gaps]).drop_duplicates(keep=False)).discover(top=20)
    assert as_set(leads[TRIPLE]) == as_set(gaps) and leads["probability"].min() > 0.5


def test_a_rule_that_holds_by_chance_is_not_taken_for_gaps(complete):
    """Seven in ten work on their team's project, and nothing is missing there."""
    assert complete[0].discover(relation="works_on", top=20)["probability"].max() < 0.05


def test_a_stored_model_is_the_fitted_one(lacking):
    run = lacking[0]
    model = run._predictor().probabilities.model
    stored = model.to_stored(run.data.relations)
    np.testing.assert_equal(FactModel.from_stored(stored, run.data.relations), model)


@pytest.mark.parametrize("together", [False, True])
def test_the_graph_shows_whether_a_gap_takes_its_inverse_along(together):
    teams = COMPANY[COMPANY["relation"] == "member_of"]
    inverse = teams.assign(head=teams["tail"], relation="has_member", tail=teams["head"])
    facts = pd.concat([COMPANY, inverse])
    lots = np.random.default_rng(0).random(len(facts))
    run = untrained(facts[(lots[facts.index] if together else lots) > 0.15])
    assert (run._predictor().probabilities.model.single_share < 0.5) == together


def test_a_sure_fact_that_is_not_on_a_hubs_shortlist_stays_likely(lacking):
    model = lacking[0]._predictor().probabilities.model
    sides = {"tail": (0.8, 0.99, 1e-3, 0), "head": (350, 1e-7, 0.9, 3000)}
    pool = {"relation": np.zeros(1, int), "clash": np.zeros(1), "support": np.zeros(1)}
    for side, values in sides.items():
        for name, value in zip(("demand", "share", "rest", "known"), values, strict=True):
            pool[f"{side}_{name}"] = np.full(1, value)
    assert all(expit(model.one_sided_logits(pool, side)) > UNLIKELY for side in sides)


def test_links_between_the_same_two_entities_oppose_or_support_a_fact():
    parents = [f"p{n} parent c{n}" for n in range(20)]
    children = [f"c{n} child p{n}" for n in range(19)]
    data = kbfactor.load_dataset({"train": frame(*parents, *children)})
    asked = frame("c19 child p19", "p19 child c19", "p3 child p4")
    found = PairLinks(data.schema).evidence(data.encode(asked))
    np.testing.assert_allclose(found["support"], [np.log1p(19 / 2), 0, 0])
    np.testing.assert_allclose(found["clash"], [0.05, 3.93, 0], atol=0.01)
    assert found["inverse"].tolist() == [1, -1, -1]


def test_a_relation_that_is_seldom_symmetric_is_its_own_inverse_that_often():
    data = kbfactor.load_dataset({"train": frame("a r b", "b r a", "c r d", "e r f", "g r h")})
    found = PairLinks(data.schema).evidence(data.encode(frame("d r c", "a r c")))
    np.testing.assert_allclose(found["inverse"], [2 / 5, -2 / 5])


def test_answers_walk_the_held_out_facts_and_no_measurement_does():
    walking = kbfactor.load(FAMILY_RUN)
    without = blind(walking)
    data = walking.data
    held_out = as_set(pd.concat([data.valid, data.test]))
    asked = frame(*(f"child{n} grandparent ?" for n in range(150)))

    def walked(run):
        evidence = run.predict_many(asked, top=1, explain=True, include_known=True)["evidence"]
        paths = [pd.DataFrame(item["facts"]) for items in evidence for item in items]
        return as_set(pd.concat(paths)) & held_out

    assert walked(walking) and not walked(without)
    assert walking.evaluate().ranks.equals(without.evaluate().ranks)
    ours, theirs = (run.score(data.test) for run in (walking, without))
    np.testing.assert_allclose(ours[["score", "share"]], theirs[["score", "share"]], atol=1e-4)
    assert set(ours["probability"]) == {1}


@pytest.mark.parametrize(("preset", "left_out"), [("fast", 5), ("paper", 0)])
def test_a_test_fact_that_training_holds_is_left_out_but_for_the_papers(preset, left_out):
    splits = random_splits()
    count = len(splits["test"]) + 5
    splits["test"] = pd.concat([splits["test"], splits["train"][:5]])
    run = kbfactor.train(splits, model="mfreq-relation", preset=preset, progress=False)
    result = run.evaluate(sides="tail").to_dict()
    assert (result["left_out"], result["queries"]) == (left_out, count - left_out)


def test_a_column_that_restates_a_relation_is_masked_for_the_held_out_facts():
    splits = {"train": frame("a in x", "b near a"), "test": frame("b in y", "a near b")}
    nodes = pd.DataFrame({"id": ["a", "b"], "land": ["X", "Y"], "size": ["1", "2"]})
    data = kbfactor.load_dataset(splits, nodes=nodes)
    left = masked(data, [{"column": "land", "relation": "in", "end": "head"}]).attributes
    assert as_set(data.attributes) - as_set(left) == {("b", "land", "Y")}
