"""The recipe of the paper's later version, against its definition written out in NumPy."""

import numpy as np
import pytest
from conftest import random_splits
from eager import eagerly
from scipy.stats import chisquare

import kbfactor
from kbfactor.core.presets import resolve_settings
from kbfactor.core.settings import Settings
from kbfactor.models.batches import Batches
from kbfactor.training.settle import settle

SMALL = {"preset": "ijcai", "dim": 6, "negatives": 9, "init_std": 0.5, "progress": False}


def softplus(x):
    return np.logaddexp(0, x)


def with_oov(vectors):
    return np.concatenate([vectors.table, vectors.oov]).astype(float)


def complex_loss(entities, relations, batch):
    """The mean of 21 logistic terms, plus the penalty."""
    entities, relations = (rows[:, :6] + 1j * rows[:, 6:] for rows in (entities, relations))
    h, r, t = batch["triples"].T[:, :, None]
    head, relation, tail = entities[h], relations[r], entities[t]
    tails, heads = (entities[batch[side]["negatives"]] for side in ("tail", "head"))
    scores = [
        -head * relation * tail.conj(),
        head * relation * tails.conj(),
        heads * relation * tail.conj(),
    ]
    terms = softplus(np.concatenate([own.sum(-1).real for own in scores], axis=1))
    assert terms.shape[1] == 21
    squares = sum(np.sum(np.abs(rows) ** 2) for rows in (head, tail, heads, tails))
    return terms.mean() + 0.01 * (np.mean(np.abs(relation) ** 2) + squares / (len(h) * 6 * 11))


def slopes(loss, table):
    """By central differences."""
    found = np.zeros_like(table)
    for cell in np.ndindex(table.shape):
        table[cell] += 1e-5
        above = loss()
        table[cell] -= 2e-5
        found[cell] = (above - loss()) / 2e-5
        table[cell] += 1e-5
    return found


def test_complex_trains_by_the_recipe(data):
    training = kbfactor.Training(data, model="complex", **SMALL)
    (scorer,), copy = training.model.scorers, kbfactor.Training(data, **SMALL).batches
    tables = with_oov(scorer.entities), scorer.relations.table.numpy().astype(float)
    sums, losses = [np.zeros_like(table) for table in tables], []
    for _ in range(2):
        copy.on_epoch_begin()
        (batch,) = copy[0]
        assert (batch["tail"]["negatives"][:, -1] == len(tables[0]) - 1).all()
        losses.append(complex_loss(*tables, batch))
        gradients = [slopes(lambda b=batch: complex_loss(*tables, b), table) for table in tables]
        for table, squares, gradient in zip(tables, sums, gradients, strict=True):
            squares += gradient**2
            table -= 0.5 * gradient / (np.sqrt(squares) + 1e-8)

    history = training.model.fit(training.batches, epochs=2, verbose=0).history
    assert history["loss"] == pytest.approx(losses, rel=1e-4)
    np.testing.assert_allclose(with_oov(scorer.entities), tables[0], atol=1e-3)
    np.testing.assert_allclose(scorer.relations.table, tables[1], atol=1e-3)


def test_rals_penalty_replaces_fs_l2_and_leaves_the_other_part_alone(data):
    def first_loss(**options):
        training = kbfactor.Training(data, **SMALL | options)
        return training.model.fit(training.batches, verbose=0).history["loss"][0]

    expected = first_loss(model="complex") + first_loss(model="f", l2=3)
    assert first_loss(model="complex+f", penalty=3) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "loss", "unit_norm", "l2"),
    [
        ("distmult", "mean-logistic", False, 0.01),
        ("f", "mean-logistic", False, 0),
        ("e+f", "mean-logistic", False, 0.01),
        ("e", "ll", True, 0),
        ("transe+paths", "mm", True, 0),
    ],
)
def test_e_and_transe_keep_the_first_versions_losses(model, loss, unit_norm, l2):
    settings = resolve_settings(preset="ijcai", model=model)
    assert (settings.loss, settings.unit_norm, settings.l2) == (loss, unit_norm, l2)
    assert (settings.batch_size, settings.sides) == (2000, "tail")


@pytest.mark.parametrize(
    ("facts", "given", "expected"),
    [
        (120, {}, (9, 0.01)),
        (119, {}, (199, 0.003)),
        (119, {"l2": 0.1}, (199, 0.1)),
        (119, {"negatives": 20}, (20, 0.01)),
        (119, {"model": "f"}, (49, 0)),
    ],
)
def test_a_sparse_graph_gets_more_negatives_and_a_lighter_penalty(facts, given, expected):
    splits = random_splits(entities=12, sizes=(facts, 5, 5))
    settings = settle(kbfactor.load_dataset(splits), {"preset": "ijcai", **given})[1]
    assert (settings.negatives, settings.l2) == expected


def test_in_rals_sum_on_a_sparse_graph_f_keeps_lists_of_ten(data):
    options = {"preset": "ijcai", "model": "distmult+f", "penalty": 0, "dim": 6, "progress": False}
    (batch,) = kbfactor.Training(data, **options).batches[0]
    sizes = {kind: batch[kind]["negatives"].shape[1] for kind in ("tail", "head", "pair")}
    assert sizes == {"tail": 200, "head": 200, "pair": 10}


def test_of_the_joint_models_only_ral_is_penalised():
    sums = (resolve_settings(preset="ijcai", model="e+f", joint=how) for how in ("as", "al", "ral"))
    assert [settings.l2 for settings in sums] == [0, 0, 0.01]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"preset": "ijcai", "model": "transe+f"}, "does not suit transe"),
        ({"preset": "ijcai", "shuffle": False}, "--no-shuffle does not go"),
        (
            {"preset": "paper", "model": "e+f", "joint": "as", "pair_negatives": 5},
            "--pair-negatives is for",
        ),
        ({"preset": "fast", "l2": 0.1}, "--l2 0.1 does not go"),
        ({"preset": "fast", "replacement": True}, "--replacement does not go"),
    ],
)
def test_what_the_recipe_does_not_cover_is_refused_by_name(given, message):
    with pytest.raises(kbfactor.InputError, match=message):
        resolve_settings(**given)


def test_batches_with_replacement_are_whole_and_uniform():
    batches, drawn = Batches(np.arange(25), {}, Settings(batch_size=10, replacement=True)), []
    for _ in range(100):
        batches.on_epoch_begin()
        drawn += [batches[index][0]["triples"] for index in range(len(batches))]
    assert np.shape(drawn) == (200, 10)
    assert chisquare(np.bincount(np.ravel(drawn), minlength=25)).pvalue > 1e-3
    assert np.mean([len(set(batch)) for batch in drawn]) == pytest.approx(8.38, abs=0.2)


def test_a_repeated_triple_gets_other_negatives_and_as_gets_random_pairs(data):
    batches = kbfactor.Training(data, model="distmult+f", joint="as", **SMALL).batches
    batches.on_epoch_begin()
    (batch,) = batches[0]
    assert len(np.unique(batch["triples"], axis=0)) < 60
    assert len(np.unique(batch["tail"]["negatives"], axis=0)) == 70
    pairs = batch["pair"]["negatives"]
    assert (pairs[:, :-1] < pairs[:, -1:]).all()  # only the last is the OOV row


@pytest.mark.slow
@eagerly()
def test_clipping_scales_the_whole_gradient_to_its_limit(data):
    def squared_norm(**options):
        training = kbfactor.Training(data, **SMALL | options)
        training.model.fit(training.batches, verbose=0)
        sums = map(training.model.optimizer.accumulator, training.model.trainable_weights)
        return sum(own.numpy().sum() for own in sums)

    assert squared_norm() > 4e-6
    assert squared_norm(clip_norm=1e-3) == pytest.approx(1e-6, rel=1e-3)


@pytest.mark.slow
def test_it_learns_geo():
    run = kbfactor.train("geo", preset="ijcai", batch_size=100, epochs=30, progress=False)
    baseline = kbfactor.train("geo", preset="ijcai", model="mfreq-relation")
    assert run.evaluate().mrr > baseline.evaluate().mrr
