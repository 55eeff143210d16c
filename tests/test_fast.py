import itertools
from contextlib import nullcontext

import keras
import numpy as np
import plugin_example  # noqa: F401
import pytest
from conftest import frame, random_splits
from eager import eagerly
from scipy.special import logsumexp
from test_training import same_weights

import kbfactor
from kbfactor.core.presets import resolve_settings
from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.training.sampled_softmax import SampledSoftmaxBatches
from kbfactor.training.sizing import settings_for

pytestmark = pytest.mark.usefixtures("short_trial")
SMALL = {"preset": "fast", "dim": 6, "init_std": 0.5, "progress": False}
WEIGHTS = {"regularization": 0.03, "relation_weight": 0.7}


def as_complex(rows):
    return rows[..., :6] + 1j * rows[..., 6:]


FORMULAS = {
    "distmult": (lambda h, r, t: np.sum(h * r * t, -1), lambda x: np.sum(np.abs(x) ** 3)),
    "complex": (
        lambda h, r, t: np.sum(as_complex(h) * as_complex(r) * as_complex(t).conj(), -1).real,
        lambda x: np.sum(np.abs(as_complex(x)) ** 3),
    ),
    "transe": (lambda h, r, t: -np.linalg.norm(h + r - t, axis=-1), lambda x: np.sum(x * x)),
    "e": (lambda h, r, t: h @ r[:6] + t @ r[6:], lambda x: np.sum(x * x)),
}


@pytest.mark.parametrize("model", FORMULAS)
def test_a_small_kbs_loss_is_the_full_softmax(data, model):
    training = kbfactor.Training(data, model=model, **SMALL, **WEIGHTS)
    (scorer,), (batch,) = training.model.scorers, training.batches[0]
    tables = scorer.entities, scorer.relations, scorer.reciprocals
    entities, forwards, backwards = (rows.table.numpy().astype(float) for rows in tables)
    (score, size), losses = FORMULAS[model], []
    for h, r, t in batch["triples"]:
        for given, relation, answer in ((h, forwards[r], t), (t, backwards[r], h)):
            scores = score(entities[given], relation, entities)
            penalty = size(entities[given]) + size(relation) + size(entities[answer])
            losses.append(logsumexp(scores) - scores[answer] + 0.03 * penalty)
            if model in ("distmult", "complex"):
                scores = score(entities[h], forwards, entities[t])
                losses[-1] += 0.7 * (logsumexp(scores) - scores[r])
    assert float(training.model.compute_loss(batch)) == pytest.approx(np.mean(losses), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["complex+distmult", "transe+distmult"])
def test_the_row_step_equals_the_dense_one(model):
    data = kbfactor.load_dataset(random_splits(entities=90, sizes=(300, 5, 5)))
    options = {"negatives": 20, "batch_size": 130, "initial_accumulator": 1e-4, **SMALL, **WEIGHTS}
    found = []
    for kernel in ("tuned", "portable"):
        training = kbfactor.Training(data, model=model, kernel=kernel, **options)
        with eagerly() if kernel == "portable" else nullcontext():
            history = training.model.fit(training.batches, epochs=2, verbose=0).history
        found.append([history["loss"], *training.model.get_weights()])
    for tuned, portable in zip(*found, strict=True):
        np.testing.assert_allclose(tuned, portable, atol=2e-4)


def test_the_candidates_estimate_a_sum_over_all_entities_without_bias():
    random = np.random.default_rng(0)
    ends = np.minimum(random.zipf(1.5, (400, 2)), 50) - 1
    facts = Facts(np.insert(ends, 1, 0, axis=1).astype(np.int32), 50, 1)
    batches, values = (
        SampledSoftmaxBatches(facts, Settings(negatives=10, batch_size=1)),
        1 + np.arange(50),
    )
    estimates = []
    for _ in range(5):
        batches.on_epoch_begin()
        for (batch,) in map(batches.__getitem__, range(len(batches))):
            estimates.append(values[batch["entities"][2:]] @ np.exp(-batch["log_expected"]))
    assert np.mean(estimates) == pytest.approx(values.sum(), rel=0.03)


def test_a_head_query_uses_the_reciprocal_which_shows_nowhere(data, tmp_path):
    kbfactor.train(data, model="distmult", epochs=2, out=tmp_path, **SMALL)
    run = kbfactor.load(tmp_path)
    assert run.data.relations.tolist() == data.relations.tolist()
    assert run.evaluate().sides == "both"
    vectors, reciprocal = run.entity_vectors(), run.model.scorers[0].reciprocals.table.numpy()[0]
    best = run.predict(tail="e1", relation="r0", top=99).query("status == 'ok'")
    expected = vectors.loc[best["head"]] @ (vectors.loc["e1"] * reciprocal)
    np.testing.assert_allclose(best["score"], expected, atol=1e-5)
    assert same_weights(run, kbfactor.train(data, **run.settings))


@pytest.mark.parametrize("check_every", [0, 2])
def test_a_run_keeps_a_mean_of_weights_that_train_as_they_would_without_it(data, check_every):
    tables = []

    class Watch(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            tables.append(self.model.scorers[0].entities.table.numpy())

    options = {"model": "complex", "epochs": 5, "check_every": check_every, **SMALL}
    kbfactor.train(data, average_weights=False, callbacks=[Watch()], **options)
    run = kbfactor.train(data, **options)
    kept = run.summary["best_epoch"]
    expected = np.average(tables[:kept], axis=0, weights=np.arange(1, kept + 1) ** 3)
    np.testing.assert_allclose(run.entity_vectors(), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("given", "preset", "model"),
    [
        ({}, "fast", "complex+paths"),
        ({"model": "transe", "dim": 8}, "fast", "transe"),
        ({"model": "mfreq-entity"}, "fast", "mfreq-entity"),
        ({"model": "distmult+f"}, "paper", "distmult+f"),
        ({"model": "gated"}, "paper", "gated"),
        ({"preset": "paper"}, "paper", "distmult"),
    ],
)
def test_the_preset_follows_from_what_is_given(given, preset, model):
    settings = resolve_settings(**given)
    assert (settings.preset, settings.model) == (preset, model)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"preset": "fast", "model": "f"}, "f cannot train under the fast preset"),
        ({"preset": "fast", "model": "manhattan"}, "manhattan cannot share"),
        ({"preset": "fast", "loss": "mm"}, "--loss mm does not go"),
        ({"preset": "fast", "unit_norm": True}, "--unit-norm does not go"),
        ({"preset": "paper", "reciprocal": True}, "--reciprocal needs shared"),
        ({"model": "complex", "shortlist": 5}, "--shortlist 5 is for"),
        ({"model": "f+paths"}, "paths cannot be added to f"),
        ({"model": "paths+paths"}, "twice"),
        ({"model": "path"}, "Nearest: 'paths'"),
        ({"minutes": 0}, "minutes must be above 0"),
    ],
)
def test_what_does_not_go_together_is_refused_by_name(data, given, message):
    with pytest.raises(kbfactor.InputError, match=message):
        kbfactor.train(data, **given)


def test_a_budget_ends_the_fit_and_keeps_the_best_check(data, monkeypatch, caplog):
    epochs_done = []

    class Clock(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            epochs_done.append(epoch)

    # Each epoch takes ten seconds.
    monkeypatch.setattr("kbfactor.core.budget.perf_counter", lambda: 10.0 * len(epochs_done))
    options = {"epochs": 500, "check_every": 1, "patience": 0, "callbacks": [Clock()], **SMALL}
    run = kbfactor.train(data, model="complex", minutes=2, **options)
    assert (run.summary["epochs"], run.summary["out_of_time"]) == (12, True)
    assert run.evaluate(split="valid").mrr == pytest.approx(run.history["valid_mrr"].max())
    assert "--minutes 2 cut" in caplog.text


def test_a_longer_budget_never_plans_less():
    triples = np.random.default_rng(0).integers(200, size=(100_000, 3))
    plans = [
        settings_for(Facts(triples, 200, 200), resolve_settings(minutes=minutes))
        for minutes in (None, 30, 600)
    ]
    for (shorter, longer), name in itertools.product(itertools.pairwise(plans), plans[0]):
        assert longer[name] >= shorter[name]
    assert plans[0]["rehearsals"] < plans[1]["rehearsals"]


def test_the_cheaper_fit_is_only_for_complex_under_a_reranker_with_no_time_to_spare():
    triples = np.random.default_rng(0).integers(200, size=(100_000, 3))

    def plan(count=100_000, entities=200, **given):
        found = settings_for(Facts(triples[:count], entities, 200), resolve_settings(**given))
        return [found[name] for name in ("dim", "negatives", "epochs", "average_weights")]

    assert plan() == plan(minutes=1) == [128, 256, 24, True]
    assert plan(minutes=600) == [200, 500, 36, True]
    assert plan(model="complex") == [200, 500, 24, True]
    assert plan(model="transe+paths") == [200, 500, 24, False]
    assert plan(entities=90_000) == [200, 500, 24, False]
    assert plan(count=9000) == [100, 500, 44, False]


def test_too_few_validation_facts_give_no_probability(caplog):
    run = kbfactor.train(frame("a r b"), model="complex", epochs=1, **SMALL)
    assert "probability" not in run.predict(head="a", relation="r")
    assert "no probabilities" in caplog.text


def test_a_fit_that_stays_at_chance_goes_on_and_says_so(caplog):
    noise = random_splits(entities=2000, sizes=(6000, 300, 10))
    options = {"model": "complex", "epochs": 4, "check_every": 1, "patience": 1, "min_gain": 1}
    assert kbfactor.train(noise, **options, **SMALL).summary["epochs"] == 4
    assert "learned next to nothing" in caplog.text
    caplog.clear()
    assert kbfactor.train(random_splits(), **options, **SMALL).summary["epochs"] == 2
    assert "learned next to nothing" not in caplog.text


def test_the_light_epoch_is_the_second_and_has_a_tenth_of_the_penalty():
    def losses(**options):
        still = {"model": "complex", "dim": 4, "epochs": 3, "learning_rate": 1e-12, "init_std": 0.5}
        run = kbfactor.train("geo", **still, **options, check_every=0, calibrate=False)
        return run.history["loss"].to_numpy()

    full, tenth = losses(regularization=1.0), losses(regularization=0.1)
    assert (full > tenth + 1).all()
    expected = [full[0], tenth[1], full[2]]
    np.testing.assert_allclose(losses(regularization=1.0, light_epoch=True), expected, rtol=1e-5)
