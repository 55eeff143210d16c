from functools import cache
from itertools import permutations, product

import numpy as np
import pytest
from conftest import frame, random_splits
from hypothesis import given
from hypothesis import strategies as st

import kbfactor
from kbfactor.ranking import ranks
from kbfactor.ranking.top import take_best

pytestmark = pytest.mark.usefixtures("two_threads")


def from_cube(cube):
    """A scoring function from an array of scores by head, relation and tail."""

    def score(queries):
        oriented = cube if queries.side == "tail" else cube.transpose(2, 1, 0)
        return oriented[queries.entity_ids, queries.relation_ids]

    return score


@cache
def ranks_in_every_order(scores):
    """The rank of the first score, after a stable sort of each order of all the scores."""
    orders = permutations(range(len(scores)))
    return np.array([1 + sorted(order, key=lambda n: -scores[n]).index(0) for order in orders])


@given(st.integers(0, 10**6), st.sampled_from(["kbi", "old"]), st.integers(1, 4))
def test_ranks_match_an_enumeration_of_tie_orders(seed, protocol, levels):
    data = kbfactor.load_dataset(random_splits(seed, entities=4, relations=2, sizes=(8, 3, 3)))
    entities = list(data.entities)
    shape = len(entities), len(data.relations), len(entities)
    cube = np.random.default_rng(seed).integers(levels, size=shape)
    known = set(map(tuple, data.decode(data.known()).to_numpy()))
    trained_pairs = {(head, tail) for head, _, tail in data.train.to_numpy()}
    expected = kbfactor.rank(data, from_cube(cube), protocol=protocol).ranks
    mean_rank = kbfactor.rank(data, from_cube(cube), protocol=protocol, ties="mean-rank").ranks
    assert len(expected) == 2 * len(data.test)

    for row, other in zip(expected.to_dict("records"), mean_rank.to_dict("records"), strict=True):
        relation = data.relations.get_loc(row["relation"])
        scores, rivals = {}, []
        for entity in entities:
            head, tail = (row["head"], entity) if row["side"] == "tail" else (entity, row["tail"])
            scores[entity] = cube[entities.index(head), relation, entities.index(tail)]
            allowed = protocol == "kbi" or (head, tail) in trained_pairs
            if allowed and (head, row["relation"], tail) not in known:
                rivals.append(entity)
        truth = ranks_in_every_order((scores[row[row["side"]]], *sorted(map(scores.get, rivals))))
        assert row["rank"] == other["rank"] == pytest.approx(truth.mean())
        assert row["reciprocal_rank"] == pytest.approx((1 / truth).mean())
        assert other["reciprocal_rank"] == pytest.approx(1 / truth.mean())
        assert row["pair_seen"] == ((row["head"], row["tail"]) in trained_pairs)
        for n in (1, 3, 10):
            assert row[f"hits@{n}"] == pytest.approx((truth <= n).mean())
            assert other[f"hits@{n}"] == (truth.mean() <= n)


def test_a_constant_scorer_gets_chance():
    train = frame(*(f"a{i} r b{i}" for i in range(50)))
    data = kbfactor.load_dataset({"train": train, "test": frame("b0 r a1")})
    result = kbfactor.rank(data, lambda queries: np.zeros((len(queries), 100)))
    assert result.mrr == pytest.approx(np.mean(1 / np.arange(1, 101)))
    assert result.hits == pytest.approx({1: 0.01, 3: 0.03, 10: 0.1})
    assert result.mean_rank == 50.5


def test_the_papers_bill_gates_example():
    """The true pair is unseen, and the head's one trained pair scores higher."""
    others = [f"person{i} lives_in city{i}" for i in range(10)]
    train = frame("Gates born_in Seattle", "Bezos lives_in Medina", *others)
    data = kbfactor.load_dataset({"train": train, "test": frame("Gates lives_in Medina")})
    run = kbfactor.train(data, model="f", epochs=1, dim=4, progress=False)
    scorer = run.model.scorers[0]
    lives_in = scorer.relations.table.numpy()[data.relations.get_loc("lives_in")]
    scorer.pair_vectors.table.assign(np.tile(lives_in / np.linalg.norm(lives_in), (12, 1)))

    assert run.evaluate(protocol="old").mrr == pytest.approx(1 / 2)
    assert run.evaluate(protocol="kbi").mrr == pytest.approx(np.mean(1 / np.arange(2, 24 + 1)))


def test_the_old_protocol_gives_only_unseen_pairs_their_own_score():
    train = frame("a r b", "a r c", "d s e")
    data = kbfactor.load_dataset({"train": train, "test": frame("a s b", "a s d")})
    result = kbfactor.rank(
        data,
        lambda queries: np.tile([0.0, 1, 2, 0, 9], (len(queries), 1)),
        sides="tail",
        protocol="old",
        unseen_pair_score=lambda triples: np.full(len(triples), 5.0),
    )
    assert result.ranks["rank"].tolist() == [2, 1]


@pytest.fixture
def cube(data):
    shape = len(data.entities), len(data.relations), len(data.entities)
    return np.random.default_rng(0).normal(size=shape)


def test_blocks_are_bounded_and_change_nothing(data, cube, monkeypatch):
    whole = kbfactor.rank(data, from_cube(cube)).ranks
    monkeypatch.setattr(ranks, "_BLOCK_SCORES", 4 * len(data.entities))
    monkeypatch.setattr(ranks, "_MIN_BLOCK", 1)
    sizes = []

    def score(queries):
        sizes.append(len(queries))
        return from_cube(cube)(queries)

    assert kbfactor.rank(data, score).ranks.equals(whole)
    assert max(sizes) == 4


def test_queries_carry_labels_and_close_scores_do_not_tie(data):
    truth = set(map(tuple, data.test.to_numpy()))

    def oracle(queries):
        asked = zip(queries.entities, queries.relations, strict=True)
        return [[1 + 1e-12 * ((h, r, t) in truth) for t in data.entities] for h, r in asked]

    assert kbfactor.rank(data, oracle, sides="tail").mrr == pytest.approx(1)


def test_breakdowns_are_the_means_of_their_queries(data, cube):
    result = kbfactor.rank(data, from_cube(cube))
    rows = result.ranks
    r0 = rows[rows["relation"] == "r0"]
    assert result.by_relation.loc["r0", "mrr"] == pytest.approx((1 / r0["rank"]).mean())
    assert result.by_pair.loc["seen", "mean_rank"] == pytest.approx(
        rows[rows["pair_seen"]]["rank"].mean()
    )
    assert result.by_pair["queries"].sum() == result.by_relation["queries"].sum() == len(rows)


def test_the_test_split_has_no_say_in_validation_figures():
    splits = {"train": frame("a r b", "c r d"), "valid": frame("a r c")}
    data = kbfactor.load_dataset(splits | {"test": frame("a r d", "a r z")})
    scores = np.array([[0.0, 0, 1, 2, 3]])  # a, b, c, d, z
    assert kbfactor.rank(data, lambda _: scores, split="valid", sides="tail").mean_rank == 2


@pytest.mark.parametrize("protocol", ["kbi", "old"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite_is_an_error(data, cube, value, dtype, protocol):
    cube[:, :, 5] = value
    with pytest.raises(kbfactor.InputError, match="NaN or infinite"):
        kbfactor.rank(data, from_cube(cube.astype(dtype)), sides="tail", protocol=protocol)


def test_scores_of_the_wrong_shape_are_an_error(data):
    with pytest.raises(kbfactor.InputError, match="shape"):
        kbfactor.rank(data, lambda queries: np.zeros((len(queries), 3)))


@pytest.mark.parametrize("size", [5, 64, 130, 3000])
@pytest.mark.parametrize("distinct", [1, 4, 10**6])
def test_the_best_few_are_the_start_of_a_stable_sort(size, distinct):
    random = np.random.default_rng(size)
    scores = random.integers(distinct, size=(3, size)).astype(np.float32)
    scores[1].sort()
    scores[2, random.random(size) < 0.9] = -np.inf
    for row, count in product(scores, (1, 5, min(size, 100))):
        take_best(row, best := np.empty(count, np.int32))
        assert best.tolist() == np.argsort(-row, kind="stable")[:count].tolist()
