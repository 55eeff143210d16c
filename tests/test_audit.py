"""`audit`, on graphs with planted errors."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import FAMILY_RUN, as_set, frame, random_splits

import kbfactor
from kbfactor.core.settings import Settings
from kbfactor.curation.audit.signals import signals
from kbfactor.reranker.graph.index import PathIndex

TRIPLE = ["head", "relation", "tail"]
WRONG = [
    ("Senegal", "borders", "Mexico"),
    ("Peru", "borders", "Nepal"),
    ("Nepal", "borders", "Peru"),
    ("Chile", "continent", "Asia"),
    ("Euro", "language", "French"),
    ("Hamburg", "country", "Kenya"),
]


@pytest.fixture(scope="module")
def geo():
    data = kbfactor.load_dataset("geo")
    return data.decode(data.known())


@pytest.fixture(scope="module")
def spoiled(geo):
    """The last error takes the place of the true fact."""
    kept = geo.query("not (head == 'Hamburg' and relation == 'country')")
    facts = pd.concat([kept, pd.DataFrame(WRONG, columns=TRIPLE)])
    return kbfactor.train(facts, preset="instant", all_facts=True, progress=False)


@pytest.mark.slow
def test_the_planted_errors_come_first_each_with_its_evidence(spoiled):
    doubts = spoiled.audit(top=100, explain=True)  # under 2% of the facts
    assert doubts["doubt"].is_monotonic_decreasing
    rows = doubts.set_index(TRIPLE).loc[WRONG]
    assert "one way only" in rows["reason"].iloc[0] and "one way only" not in rows["reason"].iloc[1]
    assert "Chile has the continent South America" in rows["reason"].iloc[3]
    assert "Euro seems to be of the wrong kind" in rows["reason"].iloc[4]
    assert rows["new_tail"].fillna("").tolist() == [*[""] * 5, "Germany"]
    assert as_set(doubts[TRIPLE][:5]) > {WRONG[0], WRONG[3], WRONG[4]}
    assert set(spoiled.audit(relation="continent", top=5)["relation"]) == {"continent"}


@pytest.mark.slow
def test_entities_with_few_facts_do_not_fill_the_list(spoiled):
    facts = spoiled.data.train
    degrees = Counter([*facts["head"], *facts["tail"]])

    def lone_share(rows):
        return np.mean(np.minimum(rows["head"].map(degrees), rows["tail"].map(degrees)) == 1)

    assert lone_share(spoiled.audit(top=100)) <= lone_share(facts)


@pytest.mark.slow
def test_a_no_in_its_sheet_removes_the_fact_and_its_mirror_at_the_next_update(spoiled, tmp_path):
    run = kbfactor.train(from_run=spoiled, all_facts=True, progress=False)
    run._curator().auditor = spoiled._curator().auditor  # the same facts, so one fit serves both
    run.audit(top=100, out=tmp_path / "doubts.xlsx")
    sheet = pd.read_excel(tmp_path / "doubts.xlsx")
    is_wrong = [tuple(row) in (WRONG[0], WRONG[1], WRONG[4]) for row in sheet[TRIPLE].to_numpy()]
    assert run.review(sheet.assign(verdict=np.where(is_wrong, "no", "")))["rejected"] == 3
    assert not as_set(run.audit(top=100)[TRIPLE]) & {*WRONG[:3]}
    later = kbfactor.train(from_run=run, all_facts=True, progress=False)
    assert as_set(run.data.train) - as_set(later.data.train) == {*WRONG[:3], WRONG[4]}


@pytest.mark.parametrize("is_added", [True, False])
@pytest.mark.parametrize("end", [0, 2])
def test_a_made_up_fact_has_the_signals_that_it_would_have_as_a_stated_error(end, is_added):
    """Were it otherwise, the classifiers could tell made-up errors from real ones."""
    facts = kbfactor.load_dataset(random_splits(entities=25, sizes=(150, 1, 1))).training_facts()
    triples = facts.triples[facts.triples[:, 0] != facts.triples[:, 2]]
    settings = Settings(path_length=2)
    index = PathIndex(replace(facts, triples=triples), settings)
    links = Counter(map(frozenset, triples[:, ::2].tolist()))
    names = ["walk of 2", "peers", "mean peers", "shared", "possible peers", "answers", "degree"]
    columns = [f"{side} {name}" for side in ("head", "tail") for name in names]
    compared = 0
    for row, original in enumerate(triples):
        new = row % facts.entity_count
        is_linked = any(new == old or links[frozenset({new, old})] for old in original[::2])
        if is_linked or links[frozenset(original[::2])] > 1:
            continue
        made = original[None].copy()
        made[0, end] = new
        kept = triples if is_added else np.delete(triples, row, axis=0)
        spoiled = PathIndex(replace(facts, triples=np.vstack([kept, made])), settings)
        stated = signals(spoiled, made, np.ones(1), made)
        found = signals(index, made, np.zeros(1), made if is_added else original[None])
        np.testing.assert_allclose(found[columns], stated[columns], atol=1e-6)
        compared += 1
    assert compared > 10


def test_the_commands_print_json_and_refuse_a_tiny_graph(cli, tmp_path):
    (first,) = json.loads(cli("audit", FAMILY_RUN, "--top", 1, "--json").stdout)
    assert {*TRIPLE, "doubt"} <= first.keys()
    frame("a r b", "b r c").to_csv(tmp_path / "tiny.csv", index=False)
    refused = cli("audit", tmp_path / "tiny.csv")
    assert refused.exit_code == 2 and "needs 50 facts" in refused.stderr


def test_a_small_graph_still_shows_what_breaks_its_schema():
    facts = frame("a is_a b", "b is_a c", "c is_a a", "d is_a a", "a has x", "a has y", "b has x")
    declared = pd.DataFrame(
        [["acyclic", "is_a"], ["one-tail", "has"]], columns=["kind", "relation"]
    )
    rows = kbfactor.audit(facts, schema=declared, explain=True)
    assert rows["violation"].tolist() == ["cycle", "second answer", "second answer"]
    assert as_set(rows[TRIPLE][1:]) == as_set(frame("a has x", "a has y"))
    assert "closes a cycle" in rows["reason"][0] and rows["head"][0] != "d"
