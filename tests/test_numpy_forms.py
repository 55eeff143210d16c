"""Each built-in scorer's NumPy form, as read from a saved model, against its Keras layer."""

from itertools import product

import numpy as np
import pytest
from conftest import FAMILY_RUN, frame

import kbfactor
from kbfactor.models.adapter import KerasEmbeddings, as_keras
from kbfactor.models.model import Model
from kbfactor.models.scorers.base import SCORERS
from kbfactor.ranking.ranks import Queries
from kbfactor.reranker.embeddings.model import FORMS
from kbfactor.store.model_file import read_arrays, read_config

TENSORS = ["e", "transe", "distmult", "complex"]
CASES = [(name, {}) for name in FORMS]
CASES += [(name, {"reciprocal": True}) for name in TENSORS]
CASES += [("complex+f+mfreq-entity+mfreq-relation", {"oov": "trained"})]


def test_every_built_in_scorer_has_a_form():
    built_in = {name for name, own in SCORERS.items() if own.__module__.startswith("kbfactor.")}
    assert built_in == set(FORMS)


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_the_form_equals_the_layer(data, tmp_path, name, options):
    facts, count = data.training_facts(), len(data.entities)
    parts = [
        SCORERS[own].for_facts(facts, dim=5, init_std=0.7, **options) for own in name.split("+")
    ]
    (model := Model(parts)).save(path := tmp_path / "model.keras")
    arrays, layers = read_arrays(path, read_config(path)), KerasEmbeddings(model)

    def assert_close(ours, theirs):
        # TransE's expanded square loses digits where the distance is zero.
        assert (abs(ours - theirs) <= np.where(abs(theirs) < 1e-2, 2e-3, 2e-5)).all()

    # These include entities and a relation that training has not seen.
    triples = np.int32([*product(range(count), range(len(data.relations)), range(count))])
    tails, heads = (Queries(side, *triples[::count, :2].T, data) for side in ("tail", "head"))
    assert_close(arrays.block_scorer(count)(tails).ravel(), np.asarray(model(triples)))
    scorers = ["block_scorer", *["converse_scorer"] * (name in TENSORS)]
    for method, queries in product(scorers, (tails, heads)):
        ours, theirs = (getattr(own, method)(count)(queries) for own in (arrays, layers))
        assert_close(ours, np.asarray(theirs))
    assert_close(arrays.score_with_random_pairs(triples), layers.score_with_random_pairs(triples))
    np.testing.assert_equal(as_keras(arrays).get_weights(), model.get_weights())


def test_the_keras_model_scores_from_when_it_is_touched(short_refit):
    run, asked = kbfactor.load(FAMILY_RUN), frame("child1 lives_in town2", "child2 parent granny3")
    before = run.score(asked)["score"]
    table = run.model.scorers[0].entities.table
    np.testing.assert_allclose(run.score(asked)["score"], before, atol=1e-4)
    table.assign(table.numpy()[::-1])
    assert not np.allclose(run.score(asked)["score"], before, atol=1e-2)
    np.testing.assert_array_equal(run.entity_vectors(), table.numpy())
