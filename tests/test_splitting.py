import json

import numpy as np
import pandas as pd
import pytest
from conftest import as_set, contents, frame, random_splits, write_splits
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kbfactor
from kbfactor.data.options import ReadOptions
from kbfactor.data.sources import read_source
from kbfactor.data.splits.updating import carry_splits, updated

SPLITS = ("train", "valid", "test")


def sets(data):
    return [as_set(getattr(data, split)) for split in SPLITS]


def graph(count=600, seed=0, entities=60):
    return random_splits(seed, entities, sizes=(count, 0, 0))["train"]


def backwards(facts, suffix=""):
    return pd.DataFrame(
        {"head": facts["tail"], "relation": facts["relation"] + suffix, "tail": facts["head"]}
    )


def carried(facts, earlier, target=None, is_whole=None):
    data = updated(read_source(facts, ReadOptions()), earlier, is_whole)
    return carry_splits(data, earlier, target)


small_graphs = st.lists(
    st.tuples(st.sampled_from("abcdefgjk"), st.sampled_from("xyz"), st.sampled_from("abcdefgjk")),
    min_size=1,
    max_size=60,
)


@pytest.mark.slow
@given(small_graphs, st.integers(0, 9), st.randoms())
def test_any_graph_splits_whole_covered_and_in_any_order(facts, seed, random):
    options = {"seed": seed, "valid": 0.2, "test": 0.2, "columns": "1,2,3"}
    train, valid, test = sets(kbfactor.split(pd.DataFrame(facts), **options))
    assert train | valid | test == set(facts)
    assert len(train) + len(valid) + len(test) == len(set(facts))
    assert {label for fact in train for label in fact} == {x for fact in facts for x in fact}
    for split in (train, valid, test):
        assert all((t, r, h) in split for h, r, t in split if (t, r, h) in facts)
    random.shuffle(facts)
    assert sets(kbfactor.split(pd.DataFrame(facts), **options)) == [train, valid, test]


def test_seeds_and_shares():
    first, second = (kbfactor.split(graph(), seed=seed, valid=0.05, test=0.2) for seed in (0, 1))
    assert [len(split) for split in sets(first)] == pytest.approx([450, 30, 120], abs=2)
    assert len(sets(first)[2] & sets(second)[2]) < 60
    assert sets(kbfactor.split(graph(), seed=3)) == sets(
        kbfactor.load_dataset(graph(), split_seed=3)
    )


def test_one_relation_does_not_bear_the_whole_draw():
    leaves = frame(*(f"e{i % 9} has leaf{i}" for i in range(2000)))
    data = kbfactor.load_dataset(pd.concat([graph(100, entities=12), leaves]))
    assert 35 < (data.train["relation"] != "has").sum() < 50


labels = st.text(st.sampled_from('a"\t\n\r,; =\\é'), max_size=5).map(
    lambda text: text.strip() or "b"
)
labels |= st.sampled_from(["head", "relation", "tail", "source", "to", "type", "NA"])


@pytest.mark.slow
@given(st.lists(st.tuples(labels, labels, labels), min_size=1, max_size=25))
@settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_the_files_read_back_as_the_split(tmp_path, facts):
    facts = pd.DataFrame([*facts, ("x", "y", "z")], columns=["head", "relation", "tail"])
    data = kbfactor.split(facts, out=tmp_path / "out", overwrite=True)
    assert sets(kbfactor.load_dataset(tmp_path / "out")) == sets(data)


def test_the_command_writes_what_train_would_use_and_harms_nothing(cli, tmp_path):
    graph().to_csv(tmp_path / "train.csv", index=False)
    result = cli("split", tmp_path / "train.csv", "--out", tmp_path / "out", "--json")
    assert json.loads(result.stdout)["triples"] == {"train": 480, "valid": 60, "test": 60}
    assert len((tmp_path / "out/test.tsv").read_text().splitlines()) == 60
    files, whole = (kbfactor.load_dataset(tmp_path / name) for name in ("out", "train.csv"))
    assert all(np.array_equal(files.ids[split], whole.ids[split]) for split in SPLITS)

    before = contents(tmp_path)
    for source, options, message in [
        ("train.csv", ["--out", tmp_path / "out"], "--overwrite"),
        ("train.csv", ["--out", tmp_path, "--overwrite"], "input"),
        ("out", ["--out", tmp_path / "out", "--overwrite"], "input"),
        ("train.csv", ["--out", tmp_path / "new", "--test", 10], "shares such as 0.1"),
        ("train.csv", ["--out", tmp_path / "new", "--target", "r9"], "Unknown relation"),
    ]:
        result = cli("split", tmp_path / source, *options)
        assert (result.exit_code, message in result.stderr) == (2, True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("suffix", ["", "_of"])
def test_a_naive_split_of_mirrored_facts_is_warned_of_and_ours_is_not(tmp_path, caplog, suffix):
    facts = graph(entities=200).query("head != tail")
    facts = (
        pd.concat([facts, backwards(facts, suffix)])
        .drop_duplicates()
        .sample(frac=1, random_state=0)
    )
    train, test = facts[300:], facts[:300]
    stats = kbfactor.stats(write_splits(tmp_path, train=train, test=test))
    trained = {(t, r.removesuffix("_of"), h) for h, r, t in as_set(train)}
    easy = [(h, r.removesuffix("_of"), t) in trained for h, r, t in as_set(test)]
    assert stats["mirrored_rate"] == pytest.approx(np.mean(easy), abs=0.01)
    assert stats["inverse_relations"]
    assert "makes the test easy" in caplog.text
    caplog.clear()
    assert kbfactor.stats(kbfactor.split(tmp_path))["mirrored_rate"] == 0
    assert "easy" not in caplog.text


def test_a_target_holds_out_its_own_facts_of_the_plain_split():
    plain, aimed = sets(kbfactor.split(graph())), sets(kbfactor.split(graph(), target="r1"))
    for split in (1, 2):
        assert aimed[split] == {fact for fact in plain[split] if fact[1] == "r1"} != set()
    assert set.union(*aimed) == set.union(*plain)


def test_a_rare_target_gets_its_share_and_keeps_its_inverse():
    rare = graph(40, seed=1).query("head != tail").assign(relation="treats").drop_duplicates()
    facts = pd.concat([graph(3000), rare, backwards(rare, "_of")])
    for seed in range(8):
        for held in sets(kbfactor.split(facts, target="treats", seed=seed))[1:]:
            pairs = {(h, t) for h, r, t in held if r == "treats"}
            assert len(pairs) >= 2
            assert held - {(h, "treats", t) for h, t in pairs} == {
                (t, "treats_of", h) for h, t in pairs
            }


def test_earlier_facts_keep_their_splits_and_new_mirrors_follow_them():
    facts = graph(800, entities=100)
    earlier = kbfactor.load_dataset(facts[:600])
    old = sets(earlier)
    mirrors = [backwards(getattr(earlier, split)[:9]) for split in SPLITS]
    new = sets(carried(pd.concat([facts, *mirrors, frame("0 new e1", "0 r0 e2")]), earlier))
    for before, after, mirrored in zip(old, new, mirrors, strict=True):
        assert before | as_set(mirrored) < after
    assert ("0", "new", "e1") in new[0]
    assert len(new[2] - old[2] - as_set(mirrors[2])) == pytest.approx(20, abs=2)


def test_a_file_of_additions_gives_the_same_as_the_whole_graph():
    facts = graph(800)
    earlier = kbfactor.load_dataset(facts[:600])
    assert sets(carried(facts[600:], earlier)) == sets(carried(facts, earlier))


def test_a_trained_fact_is_never_tested_though_it_leaves_and_comes_back():
    first = kbfactor.load_dataset(facts := graph())
    gone = pd.concat([first.train[::4], first.valid[:20]])
    left = frame(*(" ".join(fact) for fact in as_set(facts) - as_set(gone)))
    second = carried(left, first, is_whole=True)
    assert not as_set(gone) & set.union(*sets(second))
    assert sets(carried(facts, second))[2] == sets(first)[2]
    moved = carried({"train": facts[300:], "test": facts[:300]}, second)
    assert sets(moved)[2] == sets(first)[2]
