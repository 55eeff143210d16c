import numpy as np
import pytest
from conftest import frame, random_splits
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import kbfactor
from kbfactor.data.dataset import Facts
from kbfactor.training.negatives import draw_negatives


@given(st.integers(0, 10**6), st.sampled_from(["tail", "head"]))
def test_negatives_are_exactly_the_completions_unknown_in_training(seed, side):
    data = kbfactor.load_dataset(random_splits(seed, entities=5, relations=2, sizes=(30, 2, 2)))
    facts = data.training_facts()
    known = set(map(tuple, facts.triples.tolist()))
    drawn = draw_negatives(facts, side, 200, seed)
    assert (np.diff(drawn["negatives"].astype(int)) >= 0).all()
    for (h, r, t), row, usable in zip(
        facts.triples, drawn["negatives"], drawn["usable"], strict=True
    ):
        everyone = range(facts.entity_count)
        free = {e for e in everyone if ((h, r, e) if side == "tail" else (e, r, t)) not in known}
        assert usable == bool(free)
        assert set(row) == (free or set(everyone))


def test_negatives_are_uniform_and_differ_by_triple_side_and_seed(data):
    facts = data.training_facts()
    tails = draw_negatives(facts, "tail", 5000, seed=0)["negatives"]
    counts = [np.unique(row, return_counts=True)[1] for row in tails]
    assert min(chisquare(row).pvalue for row in counts) > 1e-3 / len(counts)

    def unfiltered(side, seed):
        return draw_negatives(facts, side, 100, seed, filtered=False)["negatives"]

    rows = np.concatenate([unfiltered("tail", 0), unfiltered("head", 0), unfiltered("tail", 1)])
    assert len(np.unique(rows, axis=0)) == len(rows)


def test_f_draws_from_the_training_pairs():
    facts = kbfactor.load_dataset(
        {"train": frame("b r a", "a r b", "a s b", "a r c")}
    ).training_facts()
    drawn = draw_negatives(facts, "pair", 3000, seed=0)
    assert drawn["answers"].tolist() == [0, 1, 0, 2]
    assert np.bincount(drawn["negatives"].ravel()) == pytest.approx([4000] * 3, rel=0.05)


@pytest.mark.parametrize("entity_count", [2**16, 2**16 + 1, 10**6])
def test_ids_do_not_wrap_at_the_edge_of_the_small_type(entity_count):
    facts = Facts(np.array([[0, 0, 0]], np.int32), entity_count, 1)
    negatives = draw_negatives(facts, "tail", 10**6, seed=0)["negatives"]
    assert negatives.min() > 0
    assert entity_count - 10 < negatives.max() < entity_count
