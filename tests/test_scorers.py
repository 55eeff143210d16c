"""One contract for every registered scorer, against its plain formula."""

from functools import cache
from itertools import product

import keras
import numpy as np
import plugin_example  # noqa: F401
import pytest

import kbfactor
from kbfactor.models.model import Model
from kbfactor.models.scorers.base import PORTABLE, SCORERS

DIM = 5


@cache
def as_floats(vectors):
    return vectors.table.numpy().astype(float)


def row(vectors, index):
    table = as_floats(vectors)
    return table[index] if index is not None and index < len(table) else vectors.oov.numpy()[0]


def of_vectors(formula):
    def score(scorer, train, h, r, t, side):
        vectors = row(scorer.entities, h), row(scorer.relations, r), row(scorer.entities, t)
        return formula(scorer, *vectors)

    return score


def as_complex(vector):
    return vector[:DIM] + 1j * vector[DIM:]


def f_formula(scorer, train, h, r, t, side):
    pairs = sorted({(head, tail) for head, _, tail in train})
    pair = pairs.index((h, t)) if (h, t) in pairs else None
    return row(scorer.relations, r) @ row(scorer.pair_vectors, pair)


FORMULAS = {
    "e": of_vectors(lambda s, h, r, t: r[:DIM] @ h + r[DIM:] @ t),
    "transe": of_vectors(lambda s, h, r, t: -np.linalg.norm(h + r - t)),
    "distmult": of_vectors(lambda s, h, r, t: np.sum(h * r * t)),
    "complex": of_vectors(
        lambda s, h, r, t: np.sum(as_complex(h) * as_complex(r) * np.conj(as_complex(t))).real
    ),
    "f": f_formula,
    "mfreq-entity": lambda s, train, h, r, t, side: sum((a, c) == (h, t) for a, _, c in train),
    "mfreq-relation": lambda s, train, h, r, t, side: sum(
        (b, c) == (r, t) if side == "tail" else (a, b) == (h, r) for a, b, c in train
    ),
    "gated": of_vectors(lambda s, h, r, t: np.sum(h * (r + s.gate.numpy()) * t)),
    "manhattan": of_vectors(lambda s, h, r, t: -np.abs(h + r - t).sum()),
}


@pytest.fixture(scope="module", params=sorted(SCORERS))
def case(request, data):
    """A scorer, and its formula's score for every triple, with labels unseen in training."""
    facts = data.training_facts()
    scorer = SCORERS[request.param].for_facts(facts, dim=DIM, init_std=0.7)
    shape = len(data.entities), len(data.relations), len(data.entities)
    triples = np.array(list(product(*map(range, shape))), np.int32)
    formula, train = FORMULAS[request.param], facts.triples.tolist()
    cubes = {
        side: np.reshape(
            [formula(scorer, train, *triple, side) for triple in triples.tolist()], shape
        )
        for side in ("tail", "head")
    }
    return scorer, triples, cubes


def assert_close(actual, expected):
    # TransE's expanded square loses digits where the distance is zero.
    tolerance = np.where(np.abs(expected) < 1e-6, 1e-3, 2e-5)
    assert np.shape(actual) == np.shape(expected)
    assert (np.abs(np.asarray(actual) - expected) <= tolerance).all()


def test_triples(case):
    scorer, triples, cubes = case
    assert_close(Model([scorer])(triples), cubes["tail"].ravel())


@pytest.mark.parametrize("side", ["tail", "head"])
def test_blocks(case, side):
    scorer, _, cubes = case
    cube = cubes[side] if side == "tail" else cubes[side].transpose(2, 1, 0)
    entities, relations = np.indices(cube.shape[:2], np.int32).reshape(2, -1)
    assert_close(
        scorer.block_scorer(side, len(cube))(entities, relations), cube[entities, relations]
    )


def test_training_scores(case, data):
    scorer, _, cubes = case
    train, cube = data.ids["train"], cubes["tail"]
    h, r, t = train.T[:, :, None]
    pairs, pair_ids = np.unique(train[:, [0, 2]], axis=0, return_inverse=True)
    negatives = np.random.default_rng(0).integers(12, size=(len(train), 4), dtype=np.int32)
    truths = {
        "tail": (train[:, 2], cube[h, r, negatives]),
        "head": (train[:, 0], cube[negatives, r, t]),
        "pair": (pair_ids.astype(np.int32), cube[pairs[negatives, 0], r, pairs[negatives, 1]]),
    }
    assert bool(scorer.corrupts) == bool(scorer.trainable_weights)
    for kind in scorer.corrupts:
        answers, expected = truths[kind]
        candidates = {"answers": answers, "negatives": negatives}
        scores = scorer.link(scorer.contrast(train, kind, candidates, PORTABLE, unseen=False))
        assert_close(scores, np.column_stack([cube[h, r, t], expected]))


def test_keras_saves_and_loads_it(case, tmp_path):
    scorer, triples, _ = case
    model = Model([scorer]).uncompiled()
    for weight in model.trainable_weights:  # or the seed alone would restore it
        weight.assign(weight + 0.25)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(loaded.predict(triples, len(triples), verbose=0), np.asarray(model(triples)))
    assert np.array_equal(loaded(triples), model(triples))


def test_a_model_sums_its_scorers(data):
    facts = data.training_facts()
    parts = [SCORERS[name].for_facts(facts, dim=DIM) for name in ("distmult", "f")]
    triples = data.ids["test"]
    assert_close(
        Model(parts)(triples), np.asarray(parts[0](triples)) + np.asarray(parts[1](triples))
    )


def test_first_weights_are_normal_and_the_oov_row_has_unit_norm(data):
    entities = SCORERS["distmult"].for_facts(data.training_facts(), dim=1000).entities
    assert entities.table.numpy().std() == pytest.approx(0.05, rel=0.03)
    assert abs(entities.table.numpy().mean()) < 0.002
    assert np.linalg.norm(entities.oov.numpy()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("register", "name"),
    [
        (kbfactor.register_scorer, "distmult"),
        *((kbfactor.register_loss, name) for name in ("ll", "mm", "logistic", "mean-logistic")),
    ],
)
def test_a_plugin_cannot_replace_what_is_built_in(register, name):
    with pytest.raises(kbfactor.InputError, match="built in"):
        register(name)
