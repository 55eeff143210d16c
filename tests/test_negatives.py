import numpy as np
import pytest
from conftest import frame, random_splits
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import kbfactor
from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.models.batches import Batches
from kbfactor.models.negatives import draw_additive_negatives, draw_lists, draw_negatives


@pytest.mark.slow
@given(st.integers(0, 10**6), st.sampled_from(["tail", "head"]))
def test_negatives_are_exactly_the_completions_unknown_in_training(seed, side):
    data = kbfactor.load_dataset(random_splits(seed, entities=5, relations=2, sizes=(30, 2, 2)))
    facts = data.training_facts()
    known = set(map(tuple, facts.triples.tolist()))
    drawn = draw_negatives(facts, side, Settings(seed=seed))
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
    tails = draw_negatives(facts, "tail", Settings(negatives=5000))["negatives"]
    counts = [np.unique(row, return_counts=True)[1] for row in tails]
    assert min(chisquare(row).pvalue for row in counts) > 1e-3 / len(counts)

    def unfiltered(side, seed):
        settings = Settings(negatives=100, seed=seed, filter_negatives=False)
        return draw_negatives(facts, side, settings)["negatives"]

    rows = np.concatenate([unfiltered("tail", 0), unfiltered("head", 0), unfiltered("tail", 1)])
    assert len(np.unique(rows, axis=0)) == len(rows)


def test_f_draws_from_the_training_pairs():
    facts = kbfactor.load_dataset(
        {"train": frame("b r a", "a r b", "a s b", "a r c")}
    ).training_facts()
    drawn = draw_negatives(facts, "pair", Settings(negatives=3000))
    assert drawn["answers"].tolist() == [0, 1, 0, 2]
    assert np.bincount(drawn["negatives"].ravel()) == pytest.approx([4000] * 3, rel=0.05)


@pytest.mark.parametrize("entity_count", [2**16, 2**16 + 1, 10**6])
def test_ids_do_not_wrap_at_the_edge_of_the_small_type(entity_count):
    facts = Facts(np.array([[0, 0, 0]], np.int32), entity_count, 1)
    negatives = draw_negatives(facts, "tail", Settings(negatives=10**6))["negatives"]
    assert negatives.min() > 0
    assert entity_count - 10 < negatives.max() < entity_count


@pytest.mark.slow
@given(st.integers(0, 10**6), st.sampled_from([6, 30]), st.sampled_from([1, 3, 40]), st.booleans())
def test_shared_negatives_are_partners_first_then_strangers(seed, entities, count, with_oov):
    splits = random_splits(seed, entities, relations=3, sizes=(80, 2, 2))
    facts = kbfactor.load_dataset(splits).training_facts()
    known = set(map(tuple, facts.triples.tolist()))
    pairs = sorted({(h, t) for h, _, t in known})
    settings = Settings(negatives=count, seed=seed, oov="trained" if with_oov else "random")
    drawn = draw_additive_negatives(facts, settings)
    assert [pairs[i] for i in drawn["pair"]["answers"]] == [(h, t) for h, _, t in facts.triples]
    lists = drawn["tail"]["negatives"], drawn["pair"]["negatives"], drawn["tail"]["usable"]
    for (h, r, _), tails, pair_ids, usable in zip(facts.triples.tolist(), *lists, strict=True):
        free = {t for t in range(facts.entity_count) if (h, r, t) not in known}
        assert usable == bool(free)
        if not free:
            continue
        tails = tails.tolist()
        assert tails == sorted(tails)
        assert tails[count:] == [facts.entity_count] * with_oov
        assert set(tails[:count]) <= free
        expected = [pairs.index((h, t)) if (h, t) in pairs else len(pairs) for t in tails]
        assert pair_ids.tolist() == expected
        partners = {t for t in free if (h, t) in pairs}
        assert len(partners & set(tails)) == min(len(partners), count)
        if partners != free:  # strangers fill the list, so no partner is repeated
            assert sum(t in partners for t in tails) == min(len(partners), count)


def test_too_many_partners_are_sampled_uniformly_and_so_are_strangers():
    # Entity 0 has the partners 1 to 20, and each of its 3,000 queries has the one answer 1.
    triples = [(0, 0, t) for t in range(2, 21)] + [(0, r, 1) for r in range(1, 3001)]
    facts = Facts(np.array(triples, np.int32), 40, 3001)
    few, many = (
        draw_additive_negatives(facts, Settings(negatives=n))["tail"]["negatives"][19:]
        for n in (5, 30)
    )
    assert chisquare(np.bincount(few.ravel())[2:21]).pvalue > 1e-3
    assert chisquare(np.bincount(many.ravel())[[0, *range(21, 40)]]).pvalue > 1e-3


@pytest.mark.parametrize("joint", [None, "as"])
@pytest.mark.parametrize("fresh", [False, True])
def test_only_fresh_negatives_change_between_epochs(data, fresh, joint):
    facts = data.training_facts()
    settings = Settings(joint=joint, fresh_negatives=fresh, shuffle=False)
    batches = Batches(facts.triples, draw_lists(facts, ["tail"], settings), settings)
    drawn = set()
    for _ in range(3):
        batches.on_epoch_begin()
        drawn.add(batches[0][0]["tail"]["negatives"].tobytes())
    assert len(drawn) == (3 if fresh else 1)
