"""Many questions at once, questions about a relation, and what `status` says."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from conftest import FAMILY_RUN, FIXTURES, as_set, families, frame

import kbfactor
from kbfactor import InputError

TRIPLE = ["head", "relation", "tail"]
ASKED = [
    ("child1", "grandparent", "?"),
    ("?", "lives_in", "town3"),
    ("mother4", "?", "granny4"),
    ("child1", "grandparent", "?"),
    ("granny9", "lives_in", "?"),
]


@pytest.fixture(scope="module")
def run():
    return kbfactor.load(FAMILY_RUN)


def fresh(run):
    """The same run, which has prepared nothing and remembers no question."""
    return kbfactor.Run(run._state)


def keywords(question):
    return {name: label for name, label in zip(TRIPLE, question, strict=True) if label != "?"}


def assert_same_rows(ours, theirs):
    pd.testing.assert_frame_equal(ours.reset_index(drop=True), theirs, atol=1e-4, check_dtype=False)


@pytest.mark.parametrize("options", [{}, {"include_known": True, "explain": True, "top": 2}])
def test_many_questions_get_the_answers_of_each_alone(run, options):
    rows = fresh(run).predict_many(pd.DataFrame(ASKED, columns=TRIPLE), **options)
    assert rows["query"].is_monotonic_increasing
    for number, question in enumerate(ASKED, 1):
        answers = rows[rows["query"] == number].drop(columns="query")
        assert_same_rows(answers, fresh(run).predict(**keywords(question), **options))


def test_an_unknown_label_gets_a_row_and_the_other_questions_are_answered(cli, tmp_path, caplog):
    file = tmp_path / "asked.csv"
    file.write_text("head,relation,tail\nnobody,parent,\n,parent,mother1\n\nchild2,owns,?\n")
    result = cli("predict", FAMILY_RUN, "--queries", file, "--top", 2, "--json")
    first, *answers, last = json.loads(result.stdout)
    nothing = {"tail": None, "score": None, "probability": None, "share": None}
    unknown = {"query": 1, "head": "nobody", "relation": "parent", "status": "unknown head"}
    assert first == unknown | nothing
    assert [(row["query"], row["tail"]) for row in answers] == [(2, "mother1")] * 2
    assert (last["query"], last["status"]) == (3, "unknown relation")
    assert "for 2 of the questions" in caplog.text


def test_a_row_that_is_no_question_is_named_or_kept(run):
    asked = frame("child1 parent ?", "child1 parent mother1", "? ? mother1")
    with pytest.raises(InputError, match=r"Question 2 is \(child1, parent, mother1\)"):
        run.predict_many(asked)
    rows = run.predict_many(asked, top=1, skip_bad_rows=True)
    assert rows["status"].tolist()[1:] == ["not a question"] * 2


def test_a_question_with_no_candidate_left_keeps_its_row(run):
    head, relation, tail = run.data.train.iloc[0]
    rows = run.predict_many(frame(f"{head} {relation} ?"), tails=[tail])
    assert rows["status"].tolist() == ["no new answer"]
    assert run.predict(head=head, relation=relation, tails=[tail]).empty


def test_the_relation_of_a_held_out_pair_comes_first(run):
    test = run.data.test
    rows = run.predict_many(test.assign(relation="?"), include_known=True)
    best = rows.groupby("query").head(1)
    assert np.mean(best["relation"].to_numpy() == test["relation"].to_numpy()) > 0.8
    assert (rows.groupby("query")["share"].sum() < 1).all()
    assert rows.groupby("query")["score"].is_monotonic_decreasing.all()


def test_of_many_relations_only_the_likely_ones_are_ranked(monkeypatch):
    others = frame(*(f"x{n} other{n % 50} y{n}" for n in range(150)))
    facts = pd.concat([*families().values(), others])
    facts = facts[(facts["head"] != "child0") | (facts["relation"] != "grandparent")]
    instant = kbfactor.train(facts, preset="instant", all_facts=True, progress=False)
    found = {}
    for most in (53, 3):
        monkeypatch.setattr("kbfactor.inference.relation_answers._MAX_RANKED", most)
        found[most] = instant.predict(head="child0", tail="granny0", top=53).set_index("relation")
    assert found[3].index[0] == "grandparent" and len(found[3]) == 53
    assert 0 < (found[3]["share"] - found[53]["share"]).abs().max() < 0.01


def test_a_known_link_is_named_and_no_relation_fits_two_towns(run, caplog):
    head, relation, tail = run.data.train.iloc[0]
    assert relation not in set(run.predict(head=head, tail=tail)["relation"])
    assert f"already links them by: {relation}" in caplog.text
    first = run.predict(head=head, tail=tail, include_known=True).iloc[0]
    assert (first["relation"], first["probability"], first["known"]) == (relation, 1, "train")
    assert run.predict(head="town1", tail="town2")["probability"].max() < 0.05


def test_every_model_and_every_label_takes_a_question_about_the_relation():
    rows = kbfactor.load(FIXTURES / "format-1/distmult").predict(head="new", tail="e2")
    assert set(rows["relation"]) == {"r0", "r1", "r2"}
    assert set(rows["status"]) == {"untrained head"} and np.isfinite(rows["score"]).all()


def test_score_and_many_questions_take_new_facts(run):
    parents = run.data.train.query("relation == 'parent' and head.str.startswith('mother')")
    mother, _, granny = parents.iloc[0]
    facts = frame(f"Ada parent {mother}")
    asked = frame("Ada grandparent ?", "child1 lives_in ?", f"Ada ? {granny}")
    rows = run.predict_many(asked, facts=facts, top=1)
    assert (rows["tail"][0], rows["relation"][2]) == (granny, "grandparent")
    assert_same_rows(run.score(rows[TRIPLE][:2], facts=facts), rows[:2].drop(columns="query"))
    assert run.score(rows[TRIPLE])["status"][0] == "unknown head"


def test_a_second_answer_is_marked_only_where_one_is_usual(cli, tmp_path, caplog):
    run = kbfactor.train("geo", model="mfreq-relation", out=tmp_path)
    result = cli("predict", tmp_path, "--head", "Peru", "--relation", "continent", "--json")
    assert {row["status"] for row in json.loads(result.stdout)} == {
        "already answered: South America"
    }
    assert "South America" in caplog.text
    assert set(run.predict(head="Peru", relation="borders")["status"]) == {"ok"}
    assert set(run.predict(tail="Asia", relation="continent")["status"]) == {"ok"}
    assert set(run.predict(tail="Lima", relation="capital")["status"]) == {"already answered: Peru"}
    claims = pd.DataFrame(
        {"head": "Peru", "relation": "continent", "tail": ["Asia", "South America"]}
    )
    assert run.score(claims)["status"].tolist() == ["already answered: South America", "ok"]


def test_rows_marked_false_are_kept_and_never_proposed(tmp_path):
    grid = frame(*(f"a{a} likes b{b}" for a in range(6) for b in range(6)))
    false, missing = grid[::7], grid[1:2]
    rows = pd.concat([grid.drop(missing.index), frame("a0 likes stranger")])
    rows["negated"] = [
        fact in as_set(false) or "stranger" in fact for fact in rows.itertuples(False)
    ]
    kbfactor.train({"train": rows}, model="mfreq-relation", out=tmp_path)
    run = kbfactor.load(tmp_path)
    assert as_set(run.data.negative_labels()) == as_set(false) | {("a0", "likes", "stranger")}
    assert as_set(run.discover()[TRIPLE]) == as_set(missing)
    questions = pd.concat([false.assign(**{name: "?"}) for name in TRIPLE])
    shown = run.predict_many(questions, top=99, include_known=True)
    assert as_set(missing) <= as_set(shown[TRIPLE]) and not as_set(shown[TRIPLE]) & as_set(false)
    assert set(run.score(false)["status"]) == {"stated false"}


def test_several_threads_may_ask_at_once(run, two_threads):
    questions = [{"head": f"child{n}", "relation": "lives_in", "explain": True} for n in range(24)]
    questions += map(keywords, ASKED)
    shared = fresh(run)  # so that the threads also race to prepare it
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda asked: shared.predict(**asked), questions))
    for asked, rows in zip(questions, together, strict=True):
        assert_same_rows(rows, run.predict(**asked))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda run: run.predict(head="child1", relation="parent", k=3), r"Run\.predict\(\).*'k'"),
        (lambda run: run.predict_many(frame("a b ?"), k=3), r"Run\.predict_many\(\).*'k'"),
        (lambda run: run.score(frame("a b c"), k=3), r"Run\.score\(\).*'k'"),
        (lambda run: kbfactor.load_dataset("geo", k=3), r"^load_dataset\(\).*'k'"),
        (lambda run: kbfactor.stats("geo", k=3), r"^stats\(\).*'k'"),
        (lambda run: kbfactor.split("geo", k=3), r"^split\(\).*'k'"),
        (lambda run: run.discover(k=3), r"Run\.discover\(\).*'k'"),
        (lambda run: run.predict(head=["a"], relation="parent"), r"Run\.predict\(\).* head"),
        (lambda run: run.evaluate(relation=["parent"]), r"Run\.evaluate\(\).* relation"),
        (lambda run: run.discover(relation=("parent",)), r"Run\.discover\(\).* relation"),
        (lambda run: kbfactor.train("geo", target=["borders"]), r"train\(\).* target"),
        (lambda run: run.predict(head="child1", relation=None), "predict needs two"),
        (lambda run: run.predict(head="child1", relation="parent", top=2.5), "top must be"),
    ],
)
def test_a_wrong_argument_is_named_with_its_function(run, ask, message):
    with pytest.raises((InputError, TypeError), match=message):
        ask(run)
