"""What is learned and declared of the relations, and how the answers obey it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kbfactor.data.dataset import Dataset
from kbfactor.data.schema import Declaration, Declarations, Kind

COLUMNS = ["head", "relation", "tail"]


def frame(facts):
    return pd.DataFrame([fact.split() for fact in facts], columns=COLUMNS)


def graph(facts, *rules, retired=()):
    data = Dataset.from_frames({"train": frame(facts)}, "graph")
    declared = tuple(Declaration(Kind(kind), *rest) for kind, *rest in rules)
    return replace(data, declarations=Declarations(declared, frozenset(retired)))


def mirrors(data, fact):
    found = data.schema.mirrors(data.encode(frame([fact])))[1]
    return [" ".join(row) for row in data.decode(found).to_numpy()]


def capitals(count):
    pairs = [(f"land{n}", f"city{n}") for n in range(count)]
    return [f"{a} capital {b}" for a, b in pairs] + [f"{b} country {a}" for a, b in pairs]


BORDERS = [f"{a} borders {b}" for pair in ("ab", "bc", "cd") for a, b in (pair, pair[::-1])]


def test_three_pairs_stated_both_ways_make_a_symmetric_relation():
    assert mirrors(graph(BORDERS), "a borders d") == ["d borders a"]
    assert mirrors(graph([*BORDERS, "a borders c"]), "a borders d") == ["d borders a"]
    assert mirrors(graph(BORDERS), "a borders a") == []
    assert mirrors(graph(BORDERS[:2]), "a borders b") == []


@pytest.mark.parametrize("count", [5, 20, 60])
def test_one_more_city_shows_that_a_capital_only_implies_its_country(count):
    assert mirrors(graph(capitals(count)), "land0 capital city1") == ["city1 country land0"]
    data = graph([*capitals(count), "town country land0"])
    assert mirrors(data, "land0 capital town") == mirrors(data, "city0 country land0") == []


def test_a_declaration_overrules_what_is_learned():
    assert mirrors(graph(BORDERS, ("symmetric", "borders", None, False)), "a borders b") == []
    data = graph(["a knows b", "a likes c"], ("undirected", "knows"), ("one-tail", "likes"))
    assert mirrors(data, "a knows b") == ["b knows a"]
    assert data.schema.is_undirected(np.arange(2)).tolist() == [True, False]
    assert data.schema.takes_one("tail", np.arange(2)).tolist() == [False, True]
