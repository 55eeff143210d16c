"""Whichever step trains it, a model behaves as Keras's users expect."""

import keras
import numpy as np
import plugin_example  # noqa: F401
import pytest
from eager import eagerly

import kbfactor
from kbfactor.data.dataset import Facts
from kbfactor.models.model import Model
from kbfactor.training.steps import Step

pytestmark = pytest.mark.usefixtures("two_threads")
SMALL = {"dim": 6, "negatives": 7, "batch_size": 35, "init_std": 0.5, "progress": False}
CASES = {
    Step.PORTABLE: {"model": "manhattan"},
    Step.COMPILED_LISTS: {"preset": "ijcai", "model": "complex"},
    Step.GRAPH_LISTS: {"model": "gated", "loss": "softplus"},
    Step.COMPILED_SOFTMAX: {"preset": "fast"},
    Step.GRAPH_ROWS: {"preset": "fast", "model": "gated"},
}


def assert_same_weights(first, second):
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def plain_loss(model, batch):
    """By `keras.ops` alone, which other tests hold to the formulas."""
    loss = type(model).batch_loss if model.settings.shared_negatives else Model.batch_loss
    return float(loss(model, batch, None))


def on(**hooks):
    return keras.callbacks.LambdaCallback(**hooks)


@pytest.mark.slow
@pytest.mark.parametrize("step", Step, ids=lambda step: step.name)
def test_fit_evaluate_callbacks_saving_and_loading(data, step, tmp_path):
    training = kbfactor.Training(data, **SMALL | CASES[step])
    model = training.model
    train, valid = data.ids["train"], data.ids["valid"]
    assert model.step is step
    start = [weight.numpy() for weight in model.trainable_weights]

    # `val_loss` is the loss of the validation triples, under the weights of that epoch.
    weights = []
    keep = on(on_epoch_end=lambda epoch, logs: weights.append(model.get_weights()))
    history = model.fit(
        training.batches, epochs=3, validation_data=valid, callbacks=[keep], verbose=0
    ).history
    assert history["loss"][-1] < history["loss"][0]
    assert not any(map(np.array_equal, start, model.trainable_weights))
    assert int(model.optimizer.iterations) == 6
    (batch,) = model.make_batches(Facts(valid, 12, 3), model.settings).for_evaluation()[0]
    for epoch_weights, val_loss in zip(weights, history["val_loss"], strict=True):
        model.set_weights(epoch_weights)
        assert val_loss == pytest.approx(plain_loss(model, batch), rel=1e-5)
    assert model.evaluate(valid, verbose=0) == pytest.approx(history["val_loss"][-1])

    # A saved model goes on as the original does, and an array trains as its batches do.
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.step is step
    model.fit(training.batches, verbose=0)
    with eagerly():
        loaded.fit(train, verbose=0)
    assert_same_weights(loaded.get_weights(), model.get_weights())

    # A callback sees the weights after each batch, and may change them or end the fit.
    before = model.get_weights()
    seen = []

    def undo(batch, logs):
        seen.append(model.get_weights())
        model.set_weights(before)

    stopping = keras.callbacks.EarlyStopping("val_loss")
    callbacks = [on(on_train_batch_end=undo), stopping]
    history = model.fit(train, epochs=9, validation_data=valid, callbacks=callbacks, verbose=0)
    assert len(history.epoch) == 2
    assert len(seen) == 4
    assert not any(all(map(np.array_equal, after, before)) for after in seen)
    assert_same_weights(model.get_weights(), before)


@pytest.mark.parametrize("preset", ["ijcai", "fast"])
def test_validating_changes_no_weight_and_needs_no_callback(data, preset):
    watched, alone = (kbfactor.Training(data, preset=preset, **SMALL) for _ in range(2))
    history = watched.model.fit(
        watched.batches, epochs=2, validation_data=watched.batches, verbose=0
    ).history
    alone.model.fit(alone.batches, epochs=2, verbose=0)
    assert_same_weights(watched.model.get_weights(), alone.model.get_weights())
    loss = watched.model.evaluate(watched.batches, verbose=0)
    assert history["val_loss"][-1] == pytest.approx(loss)
    assert history["loss"][-1] != pytest.approx(loss)


@eagerly()
def test_a_validation_split_is_the_last_triples(data):
    triples = data.ids["train"]
    split, given = (kbfactor.Training(data, **SMALL).model for _ in range(2))
    first = split.fit(triples, validation_split=0.5, batch_size=10, verbose=0)
    second = given.fit(triples[:35], validation_data=triples[35:], batch_size=10, verbose=0)
    assert first.params["steps"] == 4
    assert first.history == second.history


@pytest.mark.slow
def test_keras_alone_trains_the_papers_model_as_the_compiled_step_does(data):
    triples = data.ids["train"]
    plain = Model([kbfactor.TransE.for_triples(triples, dim=6)])
    plain.compile()
    tuned = kbfactor.Training(data, model="transe", dim=6).model
    losses = [model.fit(triples, epochs=2, verbose=0).history["loss"] for model in (plain, tuned)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    for ours, theirs in zip(plain.get_weights(), tuned.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_a_run_that_is_given_a_compiled_model_saves_and_opens(data, tmp_path):
    training = kbfactor.Training(data, preset="fast", **SMALL)
    run = training.run()
    training.model.fit(training.batches, verbose=0)
    run.model = training.model
    run.save(tmp_path)
    assert_same_weights(kbfactor.load(tmp_path).model.get_weights(), training.model.get_weights())


def test_a_frozen_table_takes_a_step_that_leaves_it_alone(data):
    for preset, step in (("paper", Step.GRAPH_LISTS), ("fast", Step.PORTABLE)):
        model = kbfactor.Training(data, preset=preset, **SMALL).model
        model.scorers[0].entities.trainable = False
        model.compile()
        assert model.step is step


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([["e1", "r0", "e2"]],), "integer ids of head"),
        ((np.zeros((4, 2), int),), r"shape \(4, 2\)"),
        ((np.zeros((0, 3), int),), r"shape \(0, 3\)"),
        (([[0, 0, -1]],), "run from -1"),
        (([[0, 3, 1]],), "12 entities and 3 relations"),
        (([[0, 0, 1]], [1]), "no labels"),
        (([[0, 0, 1]],), "exactly those pairs"),
    ],
)
def test_what_is_not_triples_is_told_what_to_pass(data, arguments, message):
    model = kbfactor.Training(data, model="e+f", joint="al", **SMALL).model
    for method in (model.fit, model.evaluate):
        with pytest.raises(kbfactor.InputError, match=message):
            method(*arguments)


def test_the_public_scorers_are_plain_keras_layers(data, tmp_path):
    triples = data.ids["train"].astype(np.int64)
    classes = kbfactor.E, kbfactor.TransE, kbfactor.DistMult, kbfactor.ComplEx, kbfactor.F
    layers = [scorer.for_triples(triples, dim=4) for scorer in classes]
    ids = keras.Input((3,), dtype="int64")
    model = keras.Model(ids, keras.layers.Add()([layer(ids) for layer in layers]))
    start = [weight.numpy() for weight in model.trainable_weights]
    model.compile("sgd", "mse", run_eagerly=True)
    model.train_on_batch(triples, np.ones(len(triples)))
    assert not any(map(np.array_equal, start, model.trainable_weights))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded(triples), sum(layer(triples) for layer in layers), atol=1e-6)
