"""The re-ranker's network in NumPy, and features and sources that are found by name."""

import shutil

import h5py
import numpy as np
import pytest
from conftest import FAMILY_RUN, FIXTURES, families

import kbfactor
from kbfactor.rerank import features
from kbfactor.rerank.interfaces import CandidateSource, FeatureGroup
from kbfactor.rerank.network import FOLDS, Network, score_candidates
from kbfactor.rerank.shortlists import Shortlists
from kbfactor.training.reranker.network import KerasNetwork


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


def test_the_numpy_network_equals_the_keras_one(monkeypatch):
    monkeypatch.setattr("kbfactor.rerank.network._ROWS_AT_ONCE", 5)
    random, layer = np.random.default_rng(0), KerasNetwork(3, prior=1, directed_count=6)
    for weight in layer.weights:
        weight.assign(random.normal(0, 0.5, weight.shape))
    values, relations = random.normal(size=(4, 7, 3)).astype(np.float32), np.int32([5, 0, 2, 5])
    inputs = {"features": np.stack([values] * FOLDS), "relations": np.stack([relations] * FOLDS)}

    shuffled = np.column_stack([values.reshape(-1, 3)[:, [1, 2, 0]], np.ones(28, np.float32)])
    lists = Shortlists(7 * np.arange(5), np.arange(28), shuffled, relations, ["prior", *"bac"])
    found = score_candidates(Network(["a", "prior", "b"], layer.arrays()), lists)
    np.testing.assert_allclose(found, np.reshape(layer.call(inputs), (FOLDS, -1)), atol=1e-3)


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
    assert (network.features[0], paths.sources["odd ids"]) == ("is odd", 0.1)
    assert 0.5 < network.arrays["centres"][0] < 1  # the odd ids got more votes
    assert trained.evaluate().mrr > 0.5


def test_a_run_that_needs_unknown_evidence_is_refused(tmp_path):
    older = shutil.copytree(FIXTURES / "format-3/complex+paths", tmp_path / "older")
    with h5py.File(older / "paths.h5", "r+") as file:
        file.attrs["sources"] = '{"from the future": 1}'
    with pytest.raises(kbfactor.InputError, match="'from the future', which this version"):
        kbfactor.load(older)
