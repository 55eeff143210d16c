"""The cache of mined rules: it saves the mining, and changes nothing else."""

import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import families, frame
from pandas.testing import assert_frame_equal
from test_rules import random_facts

import kbfactor
from kbfactor.api.opening import opened_store
from kbfactor.api.requests import ReviewRequest
from kbfactor.core import user_cache
from kbfactor.core.budget import never
from kbfactor.core.settings import Settings
from kbfactor.core.user_cache import cache_key, load_arrays, store_arrays
from kbfactor.reranker.graph.index import PathIndex

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it has no file modes")


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("KBFACTOR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/rules"


@pytest.fixture
def minings(monkeypatch):
    """A list that grows by one whenever rules are mined."""
    calls = []
    mine = PathIndex._mine
    monkeypatch.setattr(PathIndex, "_mine", lambda *given: (calls.append(1), mine(*given)))
    return calls


@pytest.fixture
def file(tmp_path):
    pd.concat(families(40).values()).to_csv(tmp_path / "facts.csv", index=False)
    return tmp_path / "facts.csv"


def test_a_second_command_mines_nothing_and_gives_the_same_answers(file, minings):
    first, second = (
        kbfactor.predict(file, head="child0", relation="parent", explain=True) for _ in range(2)
    )
    assert_frame_equal(first, second, check_exact=True)
    kbfactor.discover(file, top=3)
    assert len(minings) == 1


def test_commands_mine_only_what_they_need(file, minings, monkeypatch):
    monkeypatch.setenv("KBFACTOR_CACHE", "off")
    run = kbfactor.train(file, preset="instant", all_facts=True, progress=False)
    minings.clear()
    assert_frame_equal(kbfactor.duplicates(file), run.duplicates())
    kbfactor.schema(file)
    kbfactor.review(file, frame("child0 parent mother0").assign(verdict="yes"))
    assert not minings
    kbfactor.audit(file, top=1)
    assert len(minings) == 1

    lead = frame("child0 parent mother1").assign(verdict="no")
    kbfactor.review(file, lead)
    assert len(minings) == 2
    run.review(lead)
    stored = opened_store(file, ReviewRequest, {})[0]
    key = ("child0", "parent", "mother1")
    assert stored.current().on(key).estimates == run._state.verdicts.on(key).estimates is not None


def test_whatever_changes_the_rules_changes_the_key(minings, monkeypatch):
    facts = random_facts(0)
    settings = Settings(path_length=3)
    cases = [
        (facts, settings, 100),
        (replace(facts, triples=facts.triples[1:]), settings, 100),
        (replace(facts, relation_count=9), settings, 100),
        (facts, replace(settings, path_length=2), 100),
        (facts, replace(settings, path_budget=50), 100),
        (facts, settings, 5),
        (facts, replace(settings, seed=1), 5),
    ]
    for some, chosen, starts in cases * 2:
        expected = PathIndex.mined(some, chosen, never, starts).rules
        found = PathIndex.cached(some, chosen, starts).rules
        np.testing.assert_equal(found, expected)
        assert {column.dtype for column in found[:4]} == {np.dtype(np.int64)}
    assert len(minings) == 3 * len(cases)
    monkeypatch.setattr(user_cache, "_package_digest", lambda: b"another release")
    PathIndex.cached(*cases[0])
    assert len(minings) == 3 * len(cases) + 1


def test_rules_that_a_time_limit_may_cut_short_are_not_cached(file, folder):
    kbfactor.train(file, preset="instant", minutes=1e-9, progress=False)
    assert not folder.exists()


def test_a_damaged_or_misnamed_entry_is_a_miss(folder):
    store_arrays("a", [np.arange(5), np.empty(0, np.uint8)])
    np.testing.assert_equal(load_arrays("a"), [np.arange(5), []])
    (path,) = folder.iterdir()
    whole = path.read_bytes()
    path.with_stem("b").write_bytes(whole)
    assert load_arrays("b") is None
    for position in range(0, len(whole), 7):
        flipped = bytearray(whole)
        flipped[position] ^= 1
        for damaged in (flipped, whole[:position]):
            path.write_bytes(damaged)
            assert load_arrays("a") is None


def test_the_entries_used_longest_ago_go_first_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(user_cache, "MAX_BYTES", 3500)
    for age, key in enumerate("cba", 1):
        store_arrays(key, [np.zeros(1000, np.uint8)])
        os.utime(folder / f"{key}.arrays", (100 - age, 100 - age))
    (folder / "notes.txt").touch()
    (folder / ".kbfactor1.partial").mkdir()
    os.utime(folder / ".kbfactor1.partial", (0, 0))
    load_arrays("a")
    store_arrays("d", [np.zeros(1000, np.uint8)])
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c", "d", "notes"]


def test_writers_at_once_never_show_a_mixed_entry(monkeypatch):
    monkeypatch.setattr(user_cache, "MAX_ENTRIES", 1)

    def write_and_read(number):
        store_arrays(str(number % 2), [np.full(10_000, number)])
        return load_arrays(str(number % 2))

    with ThreadPoolExecutor(4) as pool:
        found = [*filter(None, pool.map(write_and_read, range(20)))]
    assert found and all(len(set(array)) == 1 and len(array) == 10_000 for (array,) in found)


@posix_only
def test_the_folder_is_private_and_an_open_one_is_not_used(folder):
    store_arrays("a", [np.arange(5)])
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    folder.chmod(0o777)
    store_arrays("b", [np.arange(5)])
    assert load_arrays("a") is None and len([*folder.iterdir()]) == 1


def test_with_nowhere_to_write_it_still_answers(file, monkeypatch):
    monkeypatch.setenv("KBFACTOR_CACHE", str(file))
    assert len(kbfactor.predict(file, head="child0", relation="parent", top=2)) == 2


def test_a_key_tells_apart_where_one_part_ends():
    assert cache_key([np.arange(2), np.arange(2, 4)]) != cache_key([np.arange(3), np.arange(3, 4)])
