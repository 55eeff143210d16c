from itertools import product

import numpy as np
import pandas as pd
import pytest
from conftest import as_set, frame, random_splits, write_splits

import kbfactor
from kbfactor.data.dataset import distinct, find_triples
from kbfactor.data.index import TripleSet
from kbfactor.data.named import GEO


def test_labels_are_text(tmp_path):
    facts = frame("007 r NA", "nan r 1e3", "7 r 1000.0")
    data = kbfactor.load_dataset(write_splits(tmp_path, train=facts))
    assert sorted(data.entities) == ["007", "1000.0", "1e3", "7", "NA", "nan"]
    assert as_set(data.train) == as_set(facts)


def test_stats_against_a_count_by_hand():
    train = [f"p{i} parent c{i}" for i in range(5)] + [f"c{i} child p{i}" for i in range(5)]
    test = frame("p0 likes c0", "p0 parent c1", "p0 parent stranger", "p1 parent c1")
    stats = kbfactor.stats({"train": frame(*train, train[0]), "test": test})
    assert (stats["entities"], stats["relations"]) == (11, 3)
    assert stats["triples"] == {"train": 10, "valid": 0, "test": 4}
    assert (stats["pair_oov_rate"], stats["entity_oov_rate"]) == (2 / 4, 1 / 4)
    assert stats["duplicates"]["train"] == 1
    assert stats["overlap"] == {"train_valid": 0, "train_test": 1, "valid_test": 0}
    assert stats["inverse_relations"] == [
        {"relation": "child", "inverse": "parent", "share": 1},
        {"relation": "parent", "inverse": "child", "share": 1},
    ]


def test_a_split_loses_nothing_covers_all_labels_and_ignores_row_order():
    facts = pd.concat(random_splits(entities=60, sizes=(200, 0, 0)).values())
    data = kbfactor.load_dataset(facts)
    assert len(data.valid) == len(data.test) == 20
    assert len(data.train) + 40 == len(facts)
    assert as_set(data.train) | as_set(data.valid) | as_set(data.test) == as_set(facts)
    assert set(data.train.to_numpy().ravel()) == set(facts.to_numpy().ravel())
    assert kbfactor.load_dataset(facts[::-1]).test.equals(data.test)


def test_a_fact_is_never_held_out_from_its_mirror_or_inverse():
    pairs = [(a, b) for a in range(15) for b in range(a)]
    facts = [
        fact
        for a, b in pairs
        for fact in (f"{a} near {b}", f"{b} near {a}", f"x{a} over x{b}", f"x{b} under x{a}")
    ]
    data = kbfactor.load_dataset(frame(*facts))
    trained = {frozenset((head, tail)) for head, _, tail in as_set(data.train)}
    assert set(data.test["relation"]) == {"near", "over", "under"}
    assert not any(frozenset((head, tail)) in trained for head, _, tail in as_set(data.test))


def test_a_graph_with_nothing_to_spare_is_all_for_training():
    data = kbfactor.load_dataset(frame(*(f"a{i} r b{i}" for i in range(30))))
    assert (len(data.train), len(data.valid), len(data.test)) == (30, 0, 0)


def test_bad_folders(tmp_path):
    with pytest.raises(kbfactor.InputError, match="no training split"):
        kbfactor.load_dataset(tmp_path)
    write_splits(tmp_path, train=frame("a r b"), test=frame())
    with pytest.raises(kbfactor.InputError, match=r"test\.txt holds no triples"):
        kbfactor.load_dataset(tmp_path)
    (tmp_path / "train.csv").write_text("a,r,b")
    with pytest.raises(kbfactor.InputError, match="Keep one train"):
        kbfactor.load_dataset(tmp_path)


def test_geo_is_real_and_a_run_of_that_name_does_not_hide_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "geo").mkdir()
    data = kbfactor.load_dataset("geo")
    facts = as_set(data.decode(data.known()))
    assert len(facts) > 4000
    assert {
        ("France", "borders", "Spain"),
        ("Namibia", "capital", "Windhoek"),
        ("Singapore (city)", "country", "Singapore"),
        ("Japan", "currency", "Japanese Yen"),
    } <= facts
    countries = pd.read_csv(GEO / "countries.csv", keep_default_na=False)["country"]
    assert set(countries) == {head for head, relation, _ in facts if relation == "continent"}


def test_without_test_keeps_no_trace_of_it(data):
    visible = data.without_test()
    assert set(data.entities) - set(visible.entities) == {"new", "newer"}
    assert "new_relation" not in visible.relations
    assert len(visible.test) == 0
    assert np.array_equal(visible.valid, data.valid)


@pytest.mark.parametrize(
    "ids", [[0, 1, 2], [-1, 0, 5], [-1, 0, 256, 2**31 - 1], [-(2**31), -1, 0, 2**31 - 1]]
)
@pytest.mark.parametrize("count", [0, 1, 40])
def test_triples_are_found_as_in_a_list(ids, count):
    random = np.random.default_rng(0)
    among = random.choice(np.array(ids, np.int32), (count, 3))
    wanted = np.array([*product({*ids, -2, 3, 2**31 - 1}, repeat=3)], np.int32)
    rows = among.tolist()
    expected = [rows.index(row) if row in rows else -1 for row in wanted.tolist()]
    assert find_triples(wanted, among).tolist() == expected
    assert TripleSet(among).contains(wanted).tolist() == [row in rows for row in wanted.tolist()]
    assert find_triples(wanted[:0], among).tolist() == []
    assert distinct(among).tolist() == [row for n, row in enumerate(rows) if row not in rows[:n]]


def test_a_dataset_contains_the_facts_of_all_its_splits():
    data = kbfactor.load_dataset({"train": frame("a r b", "b r c"), "test": frame("a r c")})
    asked = data.encode(frame("a r b", "a r c", "c r a", "a r nobody"))
    assert data.contains(asked).tolist() == [True, True, False, False]
    assert data.with_facts(frame("c r a")).contains(asked).tolist() == [True, True, True, False]
