import keras
import numpy as np
import plugin_example  # noqa: F401
import pytest
import tensorflow as tf
from conftest import frame, quick_train, random_splits
from eager import eagerly
from scipy.special import expit

import kbfactor
from kbfactor.core.settings import Settings
from kbfactor.models.adagrad import Adagrad
from kbfactor.models.batches import Batches
from kbfactor.models.losses import get_loss
from kbfactor.models.negatives import draw_negatives
from kbfactor.models.scorers.base import SCORERS
from kbfactor.training.callbacks import EarlyStopping
from kbfactor.training.graph_steps import as_dataset


def same_weights(first, second):
    pairs = zip(first.model.get_weights(), second.model.get_weights(), strict=True)
    return all(np.array_equal(a, b) for a, b in pairs)


def test_losses_against_hand_arithmetic():
    true, negatives = np.float32([2]), np.float32([[0, 1.5, 3]])
    assert float(get_loss("ll", 1)(true, negatives)[0]) == pytest.approx(
        np.log(1 + np.e**1.5 + np.e**3) - 2
    )
    assert float(get_loss("mm", 1)(true, negatives)[0]) == 0 + 0.5 + 2
    assert float(get_loss("mm", 3)(true, negatives)[0]) == 1 + 2.5 + 4
    right = expit([2, 0, -1.5, -3])  # the chance of calling each triple rightly
    assert float(get_loss("logistic", 1)(true, negatives)[0]) == pytest.approx(-np.log(right).sum())


def test_adagrad_sums_a_repeated_row_first():
    table, optimizer = keras.Variable(np.ones((3, 1), np.float32)), Adagrad()

    def step(rows, values):
        optimizer.apply([tf.IndexedSlices(tf.constant(values), tf.constant(rows), (3, 1))], [table])
        return table.numpy().ravel()

    # Row 0: g = 1 + 2, A = 9. Then g = 4, A = 25.
    assert step([0, 2, 0], [[1.0], [-5.0], [2.0]]) == pytest.approx([1 - 0.5, 1, 1 + 0.5])
    assert step([0], [[4.0]]) == pytest.approx([0.5 - 0.5 * 4 / 5, 1, 1.5])


def test_adagrad_adds_epsilon_outside_the_root():
    weight = keras.Variable([0.0])
    Adagrad(1.0, initial_accumulator=16, epsilon=1).apply([tf.constant([3.0])], [weight])
    assert weight.numpy() == pytest.approx([-3 / (5 + 1)])


@pytest.mark.parametrize("kernel", ["tuned", pytest.param("portable", marks=pytest.mark.slow)])
def test_a_whole_fit_matches_the_recipe_in_plain_numpy(data, kernel):
    """DistMult and LL, in batches of 32, 32 and 6."""
    facts = data.training_facts()
    start = SCORERS["distmult"].for_facts(facts, dim=6)
    tables = entities, relations = [
        w.table.numpy().astype(float) for w in (start.entities, start.relations)
    ]
    accumulators = [np.zeros_like(table) for table in tables]
    negatives = {
        side: draw_negatives(facts, side, Settings(negatives=7))["negatives"]
        for side in ("tail", "head")
    }
    for batch in [range(32), range(32, 64), range(64, 70)] * 2:
        gradients = of_entities, of_relations = [np.zeros_like(table) for table in tables]
        for i in batch:
            h, r, t = facts.triples[i]
            for given, answer, false in (
                (h, t, negatives["tail"][i]),
                (t, h, negatives["head"][i]),
            ):
                query = entities[given] * relations[r]
                share = np.exp(entities[false] @ query)
                share /= share.sum()
                pull = share @ entities[false] - entities[answer]
                np.add.at(of_entities, false, np.outer(share, query))
                of_entities[answer] -= query
                of_entities[given] += pull * relations[r]
                of_relations[r] += pull * entities[given]
        for table, accumulator, gradient in zip(tables, accumulators, gradients, strict=True):
            accumulator += (gradient / len(batch)) ** 2
            table -= 0.5 * gradient / len(batch) / (np.sqrt(accumulator) + 1e-8)
        entities /= np.linalg.norm(entities, axis=1, keepdims=True)

    run = quick_train(data, epochs=2, batch_size=32, shuffle=False, check_every=0, kernel=kernel)
    assert run.summary["kernel"] == kernel
    np.testing.assert_allclose(run.model.scorers[0].entities.table, entities, atol=1e-3)
    np.testing.assert_allclose(run.model.scorers[0].relations.table, relations, atol=1e-3)


def test_the_defaults_are_the_papers(data):
    run = kbfactor.train(data, preset="paper", model="transe", epochs=1, progress=False)
    paper = {"dim": 100, "batch_size": 20_000, "negatives": 200, "learning_rate": 0.5, "loss": "mm"}
    assert paper.items() <= run.settings.items()
    assert run.evaluate().sides == "tail"


@pytest.mark.parametrize("unit_norm", [True, False])
def test_pair_rows_have_unit_norm_and_relation_rows_do_not(data, unit_norm):
    scorer = quick_train(data, model="f", unit_norm=unit_norm).model.scorers[0]
    assert np.allclose(np.linalg.norm(scorer.pair_vectors.table, axis=1), 1) == unit_norm
    assert not np.allclose(np.linalg.norm(scorer.relations.table, axis=1), 1)


@pytest.mark.parametrize("feed", [lambda batches: batches, as_dataset], ids=["keras", "tf.data"])
def test_fit_sees_every_triple_once_in_a_new_order_each_epoch(feed):
    def orders(seed):
        seen = []

        class Recorder(keras.Model):
            def train_step(self, data):
                seen.extend(np.asarray(data[0]["triples"]))
                return {}

            def call(self, inputs):
                return inputs["triples"]

        model = Recorder()
        model.compile(run_eagerly=True)
        batches = Batches(np.arange(25), {}, Settings(batch_size=10, seed=seed))
        model.fit(feed(batches), epochs=3, shuffle=False, verbose=0)
        return np.reshape(seen, (3, 25))

    first = orders(0)
    assert (np.sort(first) == np.arange(25)).all()
    assert np.array_equal(first, orders(0))
    assert len(np.unique(np.concatenate([first, orders(1)]), axis=0)) == 6


def test_stopping_needs_three_stalled_checks_and_restores_the_best():
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, use_bias=False)])
    # Each gain is small, but checks 3 to 5 together gain enough; checks 4 to 6 do not.
    checks = iter([0.1, 0.2, 0.2004, 0.2008, 0.2012, 0.15, 0.9])
    stopping = EarlyStopping(
        lambda: next(checks), Settings(check_every=5, patience=3, min_gain=0.001)
    )
    stopping.set_model(model)
    stopping.set_params({"epochs": 200})
    model.stop_training, epoch = False, 0
    while not model.stop_training:
        model.set_weights([np.full((1, 1), epoch + 1)])
        stopping.on_epoch_end(epoch, {})
        epoch += 1
    stopping.on_train_end()
    assert (epoch, stopping.best_epoch, model.get_weights()[0].item()) == (30, 25, 25)


@pytest.mark.slow
def test_it_learns_geo_and_keeps_its_best_epoch():
    run = kbfactor.train("geo", preset="paper", progress=False)
    baseline = kbfactor.train("geo", preset="paper", model="mfreq-relation")
    assert run.evaluate().mrr > baseline.evaluate().mrr + 0.15
    assert run.summary["best_epoch"] < run.summary["epochs"] == len(run.history) < 200
    assert run.evaluate(split="valid").mrr == pytest.approx(run.history["valid_mrr"].max())


@pytest.mark.parametrize("model", ["complex", "f", pytest.param("gated", marks=pytest.mark.slow)])
@eagerly()
def test_neither_the_test_file_nor_the_order_of_rows_changes_the_weights(model):
    splits = random_splits()
    other = {
        "train": splits["train"][::-1],
        "valid": splits["valid"][::-1],
        "test": frame("A a_relation B", "e1 r1 e1", "e0 r0 C"),
    }
    options = {"model": model, "epochs": 6, "check_every": 1, "batch_size": 35, "valid_sample": 8}
    first, second = quick_train(splits, **options), quick_train(other, **options)
    assert same_weights(first, second)
    assert first.history["valid_mrr"].equals(second.history["valid_mrr"])


def test_the_settings_repeat_a_run_and_another_seed_does_not(data, saved_run):
    run = kbfactor.load(saved_run)
    assert same_weights(run, kbfactor.train(data, **run.settings))
    assert not same_weights(run, kbfactor.train(data, **run.settings | {"seed": 1}))


@pytest.mark.parametrize("model", ["transe", "f"])
def test_a_kb_of_one_fact_trains(model):
    run = quick_train(frame("a r b"), model=model, negatives=200)
    assert len(run.predict(head="a", relation="r", include_known=True)) == 2


def test_a_query_that_every_entity_answers_adds_no_loss():
    run = quick_train({"train": frame("a r a", "a r b", "b r a", "b r b")})
    assert run.history["loss"].tolist() == [0, 0, 0]


def test_without_a_validation_split_a_little_of_training_is_held_out():
    splits = random_splits(sizes=(100, 0, 5))
    run = quick_train({"train": splits["train"], "test": splits["test"]})
    assert (len(run.data.train), len(run.data.valid)) == (95, 5)
    assert run.summary["valid_mrr"] > 0


@pytest.mark.slow
@eagerly()
def test_a_scorer_of_another_shape_takes_the_portable_path(data):
    run = quick_train(data, model="manhattan", epochs=10, check_every=0)
    assert (run.summary["kernel"], run.settings["loss"]) == ("portable", "mm")
    assert run.history["loss"].iloc[-1] < run.history["loss"].iloc[0]
    with pytest.raises(kbfactor.InputError, match="--kernel portable"):
        quick_train(data, model="manhattan", kernel="tuned")


def test_fitting_by_hand_gives_the_run_that_train_gives(data, tmp_path):
    options = {"dim": 6, "negatives": 7, "batch_size": 35, "check_every": 0, "oov": "trained"}
    training = kbfactor.Training(data, fresh_negatives=True, **options)
    training.model.fit(training.batches, epochs=3, verbose=0)
    run = training.run()
    training.model.fit(training.batches, verbose=0)  # the run is a copy
    run.save(tmp_path)
    trained = quick_train(data, fresh_negatives=True, **options)
    assert same_weights(kbfactor.load(tmp_path), trained)
    assert run.history["loss"].equals(trained.history["loss"])
    with pytest.raises(kbfactor.InputError, match="only counts"):
        kbfactor.Training(data, model="mfreq-entity")


@pytest.mark.slow
@eagerly()
def test_another_optimizer_keeps_the_objective(data):
    training = kbfactor.Training(data, model="transe+f", penalty=0.1, dim=6, negatives=7)
    before = float(training.model.compute_loss(training.batches[0][0]))
    training.model.compile(keras.optimizers.Adam(0.01))
    losses = training.model.fit(training.batches, epochs=5, verbose=0).history["loss"]
    assert losses[0] == pytest.approx(before, rel=1e-5)
    assert losses[-1] < losses[0]


def test_a_users_callback_can_stop_the_fit(data):
    class Stop(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            self.model.stop_training = epoch == 6

    summary = quick_train(data, epochs=50, callbacks=[Stop()]).summary
    assert summary["epochs"] == 7


@pytest.mark.parametrize(
    "setting",
    [
        {"epochs": 0},
        {"dim": 2.5},
        {"dim": 10**6},
        {"learning_rate": np.nan},
        {"seed": -1},
        {"epoch": 3},
    ],
)
def test_bad_settings_are_refused_by_name(data, setting):
    with pytest.raises(kbfactor.InputError, match=next(iter(setting))):
        kbfactor.train(data, **setting)


def test_negatives_past_the_machines_memory_are_refused(data, monkeypatch):
    monkeypatch.setattr("os.sysconf", lambda name: 1000)
    with pytest.raises(kbfactor.InputError, match="Lower --negatives"):
        quick_train(data, negatives=1000)
