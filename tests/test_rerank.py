"""The re-ranker's network in NumPy, and features and sources that are found by name."""

import shutil
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from conftest import FAMILY_RUN, FIXTURES, families, frame, random_splits
from scipy.special import logsumexp

import kbfactor
from kbfactor.core.settings import Settings
from kbfactor.inference.rankers import usual_ranker
from kbfactor.ranking.ranks import Queries
from kbfactor.reranker import features
from kbfactor.reranker.embeddings.interface import VectorTable, products_with
from kbfactor.reranker.features import expected_counts, range_fit
from kbfactor.reranker.features.page_rank import _page_rank
from kbfactor.reranker.fitting import network as learning
from kbfactor.reranker.fitting.examples import NEGATIVES, NO_FOLD, Examples, examples_of
from kbfactor.reranker.fitting.network import (
    RELATION_PENALTY,
    carried_weights,
    first_weights,
    gradients,
)
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.interfaces import CandidateSource, FeatureGroup, Query, Scratch
from kbfactor.reranker.reranker import FOLDS, Network, score_candidates
from kbfactor.reranker.shortlists import Shortlists, _idle_spaces
from kbfactor.store.paths_file import pretrained_network
from kbfactor.training.reranker import validation

pytestmark = pytest.mark.usefixtures("short_refit")


@pytest.fixture
def new_evidence():
    """A group and a source that come before all others, and so move every column."""

    def describe(query, candidates, out):
        out[:, 0] = candidates % 2

    def votes(query):
        return np.arange(query.index.entity_count, dtype=np.float32) % 2

    features.FEATURE_GROUPS.insert(0, FeatureGroup(("is odd",), describe, as_logs=False))
    features.SOURCES.insert(0, CandidateSource("odd ids", 0.1, votes))
    yield
    del features.FEATURE_GROUPS[0], features.SOURCES[0]


def random_network(random, features):
    first = first_weights(len(features), 6, random)
    arrays = {name: random.normal(0, 0.3, (FOLDS, *array.shape)) for name, array in first.items()}
    arrays |= {
        "centres": random.normal(size=len(features)),
        "scales": 1 + random.random(len(features)),
    }
    return Network(features, arrays, {})


def lists_of(values, relations, names):
    starts = values.shape[1] * np.arange(len(values) + 1)
    return Shortlists(
        starts, np.arange(starts[-1]), values.reshape(starts[-1], -1), relations, names
    )


def test_the_gradients_are_those_of_the_forward_pass(monkeypatch):
    """By finite differences, with the lists' columns in another order than the network's."""
    monkeypatch.setattr("kbfactor.reranker.reranker._ROWS_AT_ONCE", 5)
    random = np.random.default_rng(0)
    network, relations = random_network(random, ["a", "prior", "b"]), np.int32([5, 0, 2, 5])
    arrays, values = network.arrays, random.normal(size=(4, 7, 3))
    lists = lists_of(values[..., [1, 2, 0]], relations, ["prior", "b", "a"])

    def loss():
        scores = score_candidates(network, lists)[0].reshape(4, 7)
        penalty = RELATION_PENALTY * np.sum(arrays["step_vectors"][0] ** 2)
        return np.mean(logsumexp(scores, axis=1) - scores[:, 0]) + penalty

    weights = {name: array[0] for name, array in arrays.items() if array.ndim > 1}
    standard = (values - arrays["centres"]) * arrays["scales"]
    found = gradients(weights, standard, values[..., 1], relations)
    assert found.keys() == weights.keys()
    for name, weight in weights.items():
        step, before = 1e-7 * random.normal(size=weight.shape), loss()
        weight += step
        assert loss() - before == pytest.approx(np.sum(found[name] * step), rel=1e-3)


def test_the_carried_weights_score_as_the_pretrained_ones_do():
    random, pretrained = np.random.default_rng(0), pretrained_network(6)
    names = ["new", *reversed(pretrained.features)]
    arrays = random_network(random, names).arrays | {"step_vectors": np.zeros((FOLDS, 6, 16))}
    folds = [
        carried_weights(pretrained, n, names, arrays["centres"], arrays["scales"])
        for n in range(FOLDS)
    ]
    arrays |= {name: np.stack([each[name] for each in folds]) for name in folds[0]}
    lists = lists_of(random.normal(size=(1, 9, len(names))), np.int32([3]), names)
    old, new = (score_candidates(each, lists) for each in (pretrained, Network(names, arrays, {})))
    np.testing.assert_allclose(np.diff(new), np.diff(old), atol=1e-4)


def test_a_fit_on_many_examples_meets_each_once_in_a_pass(monkeypatch):
    count = 1280
    values = np.zeros((count, 2, 1), np.float16)
    examples = Examples(values, values[..., 0], np.arange(count), np.full(count, NO_FOLD))
    met = []
    monkeypatch.setattr(learning, "_STEPS_PER_ROOT", 1)
    monkeypatch.setattr(learning, "gradients", lambda *given: met.extend(given[-1]) or {})
    learning.fit_network(examples, ["prior"], count, seed=0)
    assert np.bincount(met).tolist() == [FOLDS * learning._MIN_PASSES] * count


@pytest.mark.parametrize("count", [NEGATIVES, 66])
def test_the_negatives_of_an_example_stand_for_its_whole_list(count):
    """A candidate's feature is its rank. The answer is the last, and is never a negative."""
    lists = lists_of(np.tile(np.arange(200.0), (300, 1))[..., None], np.zeros(300, int), ["rank"])
    block = SimpleNamespace(holds=lambda rows, candidates: candidates % 200 == 199)
    found = examples_of(block, lists, np.zeros(300, int), np.random.default_rng(0), count)
    ranks = found.features[..., 0].astype(float)
    assert ranks.shape == (300, 1 + count)
    assert (ranks[:, 0] == 199).all()
    totals = np.sum(np.exp(found.log_weights) * ranks, axis=1) - 199
    assert totals.mean() == pytest.approx(sum(range(199)), rel=0.01)


@pytest.fixture(scope="module")
def index():
    data = kbfactor.load_dataset(random_splits(entities=40, sizes=(150, 1, 1)))
    return PathIndex(data.training_facts(), Settings())


def test_nearness_is_personalised_pagerank_for_each_edge(index):
    links = np.zeros((index.entity_count,) * 2)
    np.add.at(links, (np.repeat(np.arange(len(links)), index.degrees), index.graph.targets), 1)
    degrees = np.maximum(index.degrees, 1)
    visits = np.linalg.inv(np.eye(len(links)) - 0.85 * links / degrees[:, None])[3]
    _page_rank(index.graph, index.degrees, 3, scratch := Scratch.of(index))
    np.testing.assert_allclose(scratch.sums, 100 * visits / degrees, atol=0.03)


def test_the_expected_count_is_a_ridge_regression_on_the_other_counts(index):
    counts = np.log1p([index.frequencies(r ^ 1) for r in range(index.directed_count)]).T[:-1]
    others = np.column_stack([np.delete(counts, 3, axis=1), np.ones(len(counts))])
    expected = others @ np.linalg.solve(others.T @ others + 3 * np.eye(6), others.T @ counts[:, 3])
    out = np.zeros((len(counts), 2), np.float32)
    expected_counts.FEATURES.describe(
        Query(index, 0, 2, None), np.arange(len(counts), dtype=np.int32), out
    )
    np.testing.assert_allclose(out.T, [expected, expected - counts[:, 3]], atol=1e-5)


def test_a_list_does_not_depend_on_the_queries_before_it():
    """Queries share scratch arrays, which each must leave as it found them."""
    run = kbfactor.load(FAMILY_RUN)._state
    reranker = usual_ranker(run, run.data.training_facts(), None).reranker
    queries = Queries("tail", *run.data.ids["train"][::20, :2].T, run.data)
    first, again = (reranker.shortlist(queries)[1] for _ in range(2))
    np.testing.assert_array_equal(first.features, again.features)
    for _, scratch in _idle_spaces(reranker.index):
        assert not any(array.any() for array in scratch[:-1])


@pytest.mark.parametrize("count", [1, 3, 4, 9])
def test_some_products_are_those_of_the_whole_table(count):
    random = np.random.default_rng(count)
    table = VectorTable(*np.split(random.random((7, 5), np.float32), [6])).read_only()
    vectors = random.random((3, 5), np.float32)
    entities = np.int32([8, *random.integers(8, size=count - 1)])
    expected = vectors @ np.vstack(table)[entities.clip(max=6)].T
    np.testing.assert_allclose(products_with(vectors, table, entities), expected, rtol=1e-5)


@pytest.fixture
def small_ranges(monkeypatch):
    """A graph of a few hundred entities counts as large."""
    monkeypatch.setattr(range_fit, "MIN_LEFT_OUT", 50)
    monkeypatch.setattr(range_fit, "_SPARE", 15)
    monkeypatch.setattr(range_fit, "_OUTSIDE", 0.05)
    monkeypatch.setattr(validation, "_MANY_BLOCKS", 2)


def library():
    """Return splits in which many articles mention a few genes, of which half cause a disease."""
    facts = [f"gene{n % 40} mentioned_in article{n // 2}" for n in range(1200)]
    facts += [f"gene{n} causes disease{n % 4}" for n in range(20)]
    held_out = [f"gene{n} causes disease{n % 4}" for n in range(20, 40)]
    return {"train": frame(*facts), "valid": frame(*held_out, "gene0 mentioned_in article7")}


def test_a_range_holds_the_whole_kind_of_the_answers(small_ranges):
    data = kbfactor.load_dataset(library())
    index = PathIndex(data.training_facts(), Settings())
    causes, mentions = (2 * data.relations.get_loc(name) for name in ("causes", "mentioned_in"))
    causing = range_fit.range_of(index, causes + 1)
    assert {f"gene{n}" for n in range(40)} <= {*data.entities[causing]}
    assert len(causing) < 60
    assert range_fit.range_of(index, mentions) is None  # articles are most of the graph


@pytest.mark.slow
def test_a_large_run_scores_its_ranges_exactly_and_all_others_below(
    small_ranges, brief_network_fit, tmp_path
):
    options = {"dim": 8, "epochs": 2, "rehearsals": 0, "shortlist": 10, "progress": False}
    kbfactor.train(library(), out=tmp_path, **options)
    run = kbfactor.load(tmp_path)
    assert run.evaluate(split="valid").mrr == pytest.approx(run.summary["valid_mrr"], abs=1e-3)
    state = run._state
    reranker = usual_ranker(state, state.data.training_facts(), None).reranker
    triples = state.data.ids["valid"]
    queries = Queries("tail", *triples[:, :2].T, state.data)
    exact = state.embeddings.block_scorer(reranker.index.entity_count)(queries)
    for found, whole, relation in zip(
        reranker.plain_scores(queries), exact, triples[:, 1], strict=True
    ):
        if state.data.relations[relation] == "mentioned_in":
            np.testing.assert_allclose(found, whole, atol=1e-5)
        else:
            inside = range_fit.range_of(reranker.index, 2 * relation)
            np.testing.assert_allclose(found[inside], whole[inside], atol=1e-5)
            assert np.delete(found, inside).max() < found[inside].min()
    assert np.isfinite(reranker(queries)).all()


def test_a_remembered_list_gives_the_scores_that_a_new_one_does(monkeypatch):
    run = kbfactor.load(FAMILY_RUN)._state
    entities, relations = run.data.ids["valid"][:, :2].T

    def new_reranker():
        return usual_ranker(run, run.data.training_facts(), None).reranker

    monkeypatch.setattr("kbfactor.reranker.reranker._MAX_REMEMBERED", 60)
    reranker = new_reranker()
    only_even = np.arange(len(run.data.entities)) % 2 == 0
    for rows, side, out_of_fold, allowed in [
        (slice(0, 20), "tail", False, None),
        (slice(10, 30), "tail", False, None),
        (slice(10, 30), "tail", False, {"tail": only_even}),
        (slice(10, 20), "tail", True, None),
        (slice(10, 20), "head", False, None),
        (slice(0, 50), "tail", False, None),
    ]:
        queries = Queries(side, entities[rows], relations[rows], run.data)
        ours, new = (x.favouring(allowed)(queries, out_of_fold) for x in (reranker, new_reranker()))
        np.testing.assert_allclose(ours, new, atol=1e-4)
        assert len(reranker._remembered) <= 60
    monkeypatch.delattr(type(reranker), "shortlist")
    np.testing.assert_allclose(reranker(queries), new, atol=1e-4)


def test_a_run_that_was_fitted_without_ranges_keeps_its_scores(request):
    before = kbfactor.load(FAMILY_RUN).score(families()["test"])
    request.getfixturevalue("small_ranges")
    assert kbfactor.load(FAMILY_RUN).score(families()["test"]).equals(before)


def test_blocks_by_relation_hold_each_fact_once_for_each_side(small_ranges):
    data = kbfactor.load_dataset(families())
    blocks = validation.validation_blocks(data, 0, 10**6)
    asked = np.vstack([block.queries.triples(block.rows, block.answers) for block in blocks])
    assert sorted(asked.tolist()) == sorted(2 * data.ids["valid"].tolist())
    assert all((np.diff(block.queries.relation_ids) >= 0).all() for block in blocks)


@pytest.mark.parametrize("folder", [FIXTURES / "format-3/complex+paths", FAMILY_RUN])
def test_new_evidence_changes_no_saved_run(folder, request):
    before = kbfactor.load(folder).score(families()["test"])
    request.getfixturevalue("new_evidence")
    assert kbfactor.load(folder).score(families()["test"]).equals(before)


@pytest.mark.slow
def test_a_new_run_takes_new_evidence_and_stores_its_names(
    new_evidence, brief_network_fit, tmp_path
):
    options = {"model": "paths", "path_length": 2, "shortlist": 10, "rehearsals": 0}
    trained = kbfactor.train(families(), out=tmp_path / "run", progress=False, **options)
    paths = kbfactor.load(tmp_path / "run")._state.paths
    network = paths.networks["paths"]
    assert (network.features[0], network.sources["odd ids"]) == ("is odd", 0.1)
    assert 0.5 < network.arrays["centres"][0] < 1  # the odd ids got more votes
    assert trained.evaluate().mrr > 0.5


def test_a_run_that_needs_unknown_evidence_is_refused(tmp_path):
    older = shutil.copytree(FIXTURES / "format-3/complex+paths", tmp_path / "older")
    with h5py.File(older / "paths.h5", "r+") as file:
        file.attrs["sources"] = '{"from the future": 1}'
    with pytest.raises(kbfactor.InputError, match="'from the future', which this version"):
        kbfactor.load(older)
