"""Placing new entities, and node data as evidence with no training."""

import json
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import kbfactor
from kbfactor.reranker.features.wording import COMPARISONS
from kbfactor.reranker.nodes.wording import Wording

pytestmark = pytest.mark.usefixtures("short_refit")
EXAMPLES = Path(__file__).parent.parent / "docs" / "examples"
FOODS = EXAMPLES / "foods.obo"
NEW_FOODS = EXAMPLES / "new_foods.csv"


def vocabulary(first_letter=0x3B1, glue=" "):
    """Return the facts and nodes of 310 terms. Each name is its parent's with one more word."""
    random = np.random.default_rng(0)
    length = 5 if glue else 1
    words = iter(random.permutation(400) * 7919)

    def word():
        number = next(words)
        codes = [number % 19997] if length == 1 else [number // 17**n % 17 for n in range(length)]
        return "".join(chr(first_letter + code) for code in codes)

    names = [word() for _ in range(10)]
    parents = random.integers(np.minimum(np.arange(10, 310), 60))
    for parent in parents:
        names.append(word() + glue + names[parent])
    ids = np.array([f"T{n}" for n in range(len(names))], object)
    facts = pd.DataFrame({"head": ids[10:], "relation": "under", "tail": ids[parents]})
    return facts, pd.DataFrame({"id": ids, "name": names})


@pytest.fixture(scope="module")
def placed():
    return kbfactor.discover(FOODS, nodes=NEW_FOODS, new=True, explain=True)


@pytest.mark.parametrize(("first_letter", "glue"), [(0x430, " "), (0x4E00, "")])
def test_new_terms_find_their_parents_in_any_script(first_letter, glue):
    facts, nodes = vocabulary(first_letter, glue)
    later = facts[-30:]
    leads = kbfactor.discover(facts[:-30], nodes=nodes, new=True).drop_duplicates("head")
    assert len(leads.merge(later)) >= 28 and leads["probability"].mean() > 0.7


def test_a_hierarchy_may_point_from_parent_to_child():
    facts, nodes = vocabulary()
    facts = facts.rename(columns={"head": "tail", "tail": "head"})
    leads = kbfactor.discover(facts[:-30], nodes=nodes, new=True).drop_duplicates("tail")
    assert len(leads.merge(facts[-30:])) >= 28


def test_names_help_an_old_term_unless_they_are_shuffled():
    facts, nodes = vocabulary()
    facts = pd.concat([facts, facts.assign(relation="of", tail="all")[:100]])
    lost = facts[60:90]
    questions = lost.assign(tail="?")

    def answers(table):
        graph = pd.concat([facts[:60], facts[90:]])
        return kbfactor.predict(graph, nodes=table, queries=questions, top=1)

    plain = answers(None)
    assert len(plain.merge(lost)) < 10 and len(answers(nodes).merge(lost)) >= 27
    described = nodes.assign(name=np.random.default_rng(0).permutation(nodes["name"]))
    assert answers(described)["tail"].tolist() == plain["tail"].tolist()


def test_a_new_term_may_go_under_another_and_says_why(placed):
    first = placed.drop_duplicates("head").set_index("head_name")
    assert first["tail_name"]["blue cheese"] == "cheese"
    assert first["tail_name"]["gorgonzola"] == "blue cheese"
    assert "The name blue cheese narrows the name cheese." in first["reason"]["blue cheese"]
    assert "gorgonzola mentions blue cheese." in first["reason"]["gorgonzola"]


def test_terms_that_name_each_other_make_no_cycle():
    names = ["tartine", "bruschetta", "crostini"]
    texts = [f"A {names[n - 1]} that is toasted." for n in range(3)]
    rows = pd.DataFrame({"id": names, "name": names, "definition": texts})
    questions = pd.DataFrame({"head": names, "relation": "is_a", "tail": "?"})
    for found in (
        kbfactor.predict(FOODS, nodes=rows, queries=questions, top=3),
        kbfactor.discover(FOODS, nodes=rows, new=True),
    ):
        assert {*found["head"]} == {*names}
        assert nx.is_directed_acyclic_graph(nx.DiGraph(found[["head", "tail"]].to_numpy().tolist()))


def test_discover_lists_placements_among_its_leads_with_the_same_probability(placed):
    leads = kbfactor.discover(FOODS, nodes=NEW_FOODS, top=20)
    scored = kbfactor.score(FOODS, placed[["head", "relation", "tail"]], nodes=NEW_FOODS)
    both = leads.merge(placed, on=["head", "relation", "tail"])
    assert len(both) == len(placed) and leads["probability"].is_monotonic_decreasing
    np.testing.assert_allclose(both["probability_x"], both["probability_y"], atol=1e-5)
    np.testing.assert_allclose(scored["probability"], placed["probability"], atol=1e-5)


def test_a_list_that_placements_could_fill_is_the_start_of_a_longer_one():
    facts, nodes = vocabulary()
    # Every old term is also "near" its parent, but for three, which are then sure leads.
    old = facts[:-30]
    graph = pd.concat([old, old[3:].assign(relation="near")])
    run = kbfactor.train(graph, nodes=nodes, preset="instant", all_facts=True, progress=False)
    long = run.discover(top=100, missing_share=0.2)
    short = run.discover(top=50, missing_share=0.2)
    assert len(run.discover(new=True)) > 50 and len(short.merge(old[:3].assign(relation="near")))
    pd.testing.assert_frame_equal(short, long[:50], atol=1e-5)


def test_a_row_with_no_words_gets_a_status_and_no_guess(placed):
    assert "FOOD:33" not in {*placed["head"], *placed["tail"]}
    (row,) = kbfactor.predict(FOODS, nodes=NEW_FOODS, head="FOOD:33", relation="is_a").itertuples()
    assert row.status == "no name or text" and pd.isna(row.tail) and pd.isna(row.probability)


def test_a_new_term_like_an_old_one_is_flagged(placed):
    flagged = placed[placed["status"].str.contains("likely duplicates")]
    assert {*flagged["head"]} == {"FOOD:32"} and "rye bread (FOOD:03)" in flagged["status"].iloc[0]


def test_new_is_refused_with_no_new_entity():
    with pytest.raises(kbfactor.InputError, match="Give their rows with --nodes"):
        kbfactor.discover(FOODS, new=True)


def test_an_accepted_placement_is_written_as_a_new_term(placed, tmp_path):
    file = shutil.copy(FOODS, tmp_path)
    sheet = placed[placed["head"] == "FOOD:30"][:1][["head", "relation", "tail"]]
    assert kbfactor.review(file, sheet.assign(verdict="yes"), nodes=NEW_FOODS)["accepted"] == 1
    assert "FOOD:30" not in {*kbfactor.discover(file, nodes=NEW_FOODS, new=True)["head"]}
    assert kbfactor.apply(file, nodes=NEW_FOODS, out=tmp_path / "next.obo")["added"] == 1
    stanza = (tmp_path / "next.obo").read_text("utf-8").split("[Term]\n")[-1]
    assert stanza.splitlines() == [
        "id: FOOD:30",
        "name: blue cheese",
        'def: "A cheese with veins of mould." []',
        "is_a: FOOD:09 ! cheese",
    ]


@pytest.mark.slow
def test_a_trained_run_places_later_terms_just_as_the_file_does(placed, cli, tmp_path):
    kbfactor.train(FOODS, model="paths", all_facts=True, out=tmp_path / "run", progress=False)
    nodes = shutil.copy(NEW_FOODS, tmp_path)
    asked = "discover", tmp_path / "run", "--nodes", nodes
    found = pd.DataFrame(json.loads(cli(*asked, "--new", "--json").stdout))
    both = found.merge(placed, on=["head", "tail"])
    assert len(both) == len(found) == len(placed)
    np.testing.assert_allclose(both["score_x"], both["score_y"], atol=1e-4)

    run = kbfactor.load(tmp_path / "run")
    assert len(run.discover(nodes=nodes, top=50).merge(placed[["head", "tail"]])) == len(placed)
    assert "FOOD:30" not in {*run.discover(top=50)["head"]}
    with pytest.raises(kbfactor.InputError, match="input"):
        run.discover(nodes=nodes, out=nodes, overwrite=True)


def test_a_run_that_never_learned_to_place_says_so():
    run = kbfactor.load(Path(__file__).parent / "fixtures" / "format-5" / "nodes")
    with pytest.raises(kbfactor.InputError, match="has not learned to place"):
        run.discover(nodes=pd.DataFrame({"id": ["new"], "name": ["Newton"]}))


def test_a_change_of_words_is_counted_and_carried_over():
    names = ["red fox", "fox", "red deer", "deer", "red kite", "kite", "grey fox", "RedKite"]
    wording = Wording(names, [""] * len(names))
    counts = wording.count_words(np.array([0, 2, 6]), np.array([1, 3, 1]))
    assert wording.change_counts(counts, 4, np.array([5, 1, 0])).tolist() == [2, 0, 0]
    assert wording.change_counts(counts, 7, np.array([5])).tolist() == [2]
    np.testing.assert_equal(wording.changed_alike(1, 0, np.array([6, 3])), ([1], [2]))


def test_a_name_that_repeats_a_word_gives_finite_features():
    wording = Wording(["lipase", "rare lipase", "use of one of two of three of four"], [""] * 3)
    # Some columns of a wider table, as in a real query, so that the loop is not compiled again.
    found = np.zeros((2, 1 + len(COMPARISONS)), np.float32)[:, 1:]
    counts = wording.count_words(np.array([0, 1]), np.array([2, 2]))
    wording.compare(counts, 0, np.array([2, 1], np.int32), found)
    # "of" is certain, and each of the other five words has the chance 2 in 3.
    expected = -np.log1p(-5 * np.log(2 / 3 + 0.003))
    assert found[0, COMPARISONS.index("log of the chance of the added words")] == pytest.approx(
        expected
    )
    assert np.isfinite(found).all()
