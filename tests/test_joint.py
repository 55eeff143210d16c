"""Sums of scorers and OOV vectors, against the definitions written out in NumPy."""

import numpy as np
import plugin_example  # noqa: F401
import pytest
from conftest import frame, quick_train, random_splits
from eager import eagerly
from scipy.special import logsumexp

import kbfactor
from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.training import penalty

SMALL = {"dim": 6, "negatives": 7, "shuffle": False, "progress": False}


def pairs_of(data):
    return np.unique(data.ids["train"][:, [0, 2]], axis=0)


def scores(model, h, r, t):
    """By the model's plain call, which test_scorers.py holds to each formula."""
    triples = np.stack(np.broadcast_arrays(h, r, t), axis=-1).astype(np.int32)
    return np.asarray(model(triples.reshape(-1, 3))).reshape(triples.shape[:-1])


def ll(true, false):
    return np.mean(logsumexp(false, axis=1) - true[:, 0])


@pytest.mark.parametrize("kernel", [pytest.param("tuned", marks=pytest.mark.slow), "portable"])
@pytest.mark.parametrize(
    ("model", "oov"),
    [("distmult+f", "random"), ("f+transe+e", "trained"), ("complex+mfreq-relation", "random")],
)
@eagerly()
def test_as_is_one_tail_side_loss_on_the_summed_score(data, model, oov, kernel):
    training = kbfactor.Training(
        data, model=model, joint="as", oov=oov, kernel=kernel, init_std=0.5, **SMALL
    )
    (batch,) = training.batches[0]
    h, r, t = batch["triples"].T[:, :, None]
    false = scores(training.model, h, r, batch["tail"]["negatives"])
    assert "head" not in batch
    assert false.shape[1] == 7 + (oov == "trained")
    expected = ll(scores(training.model, h, r, t), false)
    assert float(training.model.compute_loss(batch)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("model", ["distmult", "e", "manhattan", "f"])
def test_a_trained_oov_row_is_in_every_list(data, model):
    options = {"oov": "trained", "loss": "ll", "init_std": 0.5, "kernel": "portable"}
    training = kbfactor.Training(data, model=model, **options, **SMALL)
    (batch,), unseen = training.batches[0], 99
    h, r, t = batch["triples"].T[:, :, None]
    lists = {kind: batch[kind]["negatives"][:, :7] for kind in training.model.corrupts}
    if model == "f":
        pairs = np.pad(pairs_of(data)[lists["pair"]], [(0, 0), (0, 1), (0, 0)], constant_values=99)
        false = [scores(training.model, pairs[..., 0], r, pairs[..., 1])]
    else:
        tails, heads = (np.pad(x, [(0, 0), (0, 1)], constant_values=unseen) for x in lists.values())
        false = [scores(training.model, h, r, tails), scores(training.model, heads, r, t)]
    expected = sum(ll(scores(training.model, h, r, t), x) for x in false)
    assert float(training.model.compute_loss(batch)) == pytest.approx(expected, rel=1e-4)


def test_under_al_each_part_trains_as_it_would_alone_but_pairs_keep_no_unit_norm(data):
    options = {"check_every": 0, "batch_size": 35}
    joint = quick_train(data, model="transe+f", joint="al", **options)
    alone = quick_train(data, model="transe", **options)
    f_alone = quick_train(data, model="f", unit_norm=False, **options)
    assert (joint.settings["loss"], joint.summary["kernel"]) == ("mm+ll", "tuned")
    np.testing.assert_allclose(
        joint.score(data.test)["score"],
        alone.score(data.test)["score"] + f_alone.score(data.test)["score"],
        atol=1e-4,
    )
    losses = alone.history["loss"] + f_alone.history["loss"]
    np.testing.assert_allclose(joint.history["loss"], losses, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["tuned", "portable"])
def test_ral_with_a_trained_oov_row_matches_the_recipe_in_plain_numpy(data, kernel):
    options = {"model": "distmult+f", "oov": "trained", "kernel": kernel, **SMALL}
    training = kbfactor.Training(data, penalty=0.01, **options)
    (batch,), (tensor, f) = training.batches[0], training.model.scorers
    pairs = np.concatenate([f.pair_vectors.table, f.pair_vectors.oov]).astype(float)
    tables = pairs, relations = pairs, f.relations.table.numpy().astype(float)
    squares = sum(np.sum(table**2) for table in tables)
    first_loss = float(training.model.batch_loss(batch, None)) + 0.01 * squares
    assert float(training.model.compute_loss(batch)) == pytest.approx(first_loss)

    accumulators = [np.zeros_like(table) for table in tables]
    lists = batch["triples"][:, 1], batch["pair"]["answers"], batch["pair"]["negatives"]
    for _ in range(3):
        gradients = of_pairs, of_relations = [2 * 0.01 * table for table in tables]
        for r, true, false in zip(*lists, strict=True):
            share = np.exp(pairs[false] @ relations[r])
            share /= share.sum()
            np.add.at(of_pairs, false, np.outer(share, relations[r]) / 70)
            of_pairs[true] -= relations[r] / 70
            of_relations[r] += (share @ pairs[false] - pairs[true]) / 70
        for table, accumulator, gradient in zip(tables, accumulators, gradients, strict=True):
            accumulator += gradient**2
            table -= 0.5 * gradient / (np.sqrt(accumulator) + 1e-8)

    history = training.model.fit(training.batches, epochs=3, verbose=0).history
    assert history["loss"][0] == pytest.approx(first_loss, rel=1e-5)
    np.testing.assert_allclose(f.pair_vectors.rows(with_oov=True), pairs, atol=1e-3)
    np.testing.assert_allclose(f.relations.table, relations, atol=1e-3)
    # Entity rows keep their unit norm, and their trained OOV row is free of it.
    np.testing.assert_allclose(np.linalg.norm(tensor.entities.table, axis=1), 1, rtol=1e-5)
    assert abs(np.linalg.norm(tensor.entities.oov) - 1) > 0.1


@pytest.mark.slow
def test_the_penalty_is_picked_on_validation_and_recorded(tmp_path):
    splits = random_splits()
    run = quick_train(splits, model="distmult+f", out=tmp_path)
    trials = {trial["penalty"]: trial["valid_mrr"] for trial in run.summary["penalty_trials"]}
    assert len(set(trials.values())) > 2
    assert run.settings["joint"] == "ral"
    assert trials[run.settings["penalty"]] == max(trials.values())
    # A trial is the start of the whole run, though its parts were trained apart.
    assert run.summary["valid_mrr"] == pytest.approx(max(trials.values()))
    assert kbfactor.load(tmp_path).summary == run.summary

    again = kbfactor.train(splits | {"test": frame("A r0 B")}, **run.settings)
    assert again.summary["penalty_trials"] == []
    assert again.score(splits["valid"]).equals(run.score(splits["valid"]))


def test_the_trials_end_once_f_has_faded(data, monkeypatch):
    mrrs = iter([0.3, 0.2, 0.4, 0.4, 0.3, 0.9])  # the first is without F
    monkeypatch.setattr(penalty, "valid_mrr", lambda *arguments: next(mrrs))
    monkeypatch.setattr("kbfactor.models.model.Model.fit", lambda *arguments, **options: None)
    picked, trials = penalty.pick_penalty(data, Settings(model="e+f", joint="ral"), False)
    assert [trial["penalty"] for trial in trials] == [1e-7, 1e-6, 1e-5, 1e-4]
    assert picked.penalty == 1e-5


@pytest.mark.parametrize("check_every", [0, 1])
def test_average_is_the_mean_of_the_rows_that_occur_once(check_every, tmp_path):
    train = frame("a r b", "a s b", "b r c", "a r d", "e s a", "b r a", "b s a")
    splits = {"train": train, "valid": frame("a r new", "new s b")}
    options = {"joint": "al", "oov": "average", "check_every": check_every, "out": tmp_path}
    trained = quick_train(splits, model="distmult+f", **options)
    run = kbfactor.load(tmp_path)
    entities, pairs = run.model.scorers[0].entities, run.model.scorers[1].pair_vectors
    # The entities c, d and e; and of ab, ad, ba, bc and ea, the pairs ad, bc and ea.
    for vectors, once in ((entities, [2, 3, 4]), (pairs, [1, 3, 4])):
        np.testing.assert_allclose(vectors.oov[0], vectors.table.numpy()[once].mean(0), atol=1e-6)
    if check_every:
        assert run.evaluate(split="valid").mrr == pytest.approx(trained.summary["valid_mrr"])


def test_a_random_oov_row_stays_as_drawn_under_as(data):
    training = kbfactor.Training(data, model="distmult+f", joint="as", **SMALL)
    before = training.model.scorers[1].pair_vectors.oov.numpy()
    training.model.fit(training.batches, verbose=0)
    assert np.array_equal(training.run().model.scorers[1].pair_vectors.oov, before)


def test_the_old_protocol_on_a_sum_adds_the_other_parts(data):
    run = kbfactor.Training(data, model="distmult+f", joint="al", **SMALL).run()
    (tensor, f), triples = run.model.scorers, data.ids["test"]
    added = run.model.score_with_random_pairs(triples) - f.score_with_random_pairs(triples)
    np.testing.assert_allclose(added, tensor(triples), atol=1e-6)
    assert run.evaluate(protocol="old").mean_rank < run.evaluate().mean_rank


def test_baselines_add_up_without_training(data):
    parts = [kbfactor.train(data, model=name) for name in ("mfreq-relation", "mfreq-entity")]
    joint = kbfactor.train(data, preset="paper", model="mfreq-relation + mfreq-entity", joint="as")
    expected = sum(part.score(data.test)["score"] for part in parts)
    assert joint.score(data.test)["score"].equals(expected)
    assert joint.summary["epochs"] == 0


def test_ral_without_f_says_that_it_is_al(data, caplog):
    run = kbfactor.Training(data, model="distmult+e", joint="ral", **SMALL).run()
    assert run.settings["joint"] == "al"
    assert "trains as al" in caplog.text


TWICE = {"train": frame("a r b", "a s b", "b r a", "b s a"), "valid": frame("a r a")}


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (TWICE, {"joint": "al"}, "--joint is for a sum"),
        (TWICE, {"model": "f+f"}, "a part twice"),
        (TWICE, {"model": "distmult+g"}, "Unknown model 'g'"),
        (TWICE, {"model": "distmult+"}, "Unknown model ''"),
        (TWICE, {"penalty": 0.1}, "--penalty is for"),
        (TWICE, {"model": "e+f", "joint": "as", "penalty": 0.1}, "--penalty is for"),
        (TWICE, {"model": "e+f", "joint": "as", "loss": "mm+ll"}, "as has one loss"),
        (TWICE, {"loss": "mm+ll"}, "does not fit"),
        (TWICE, {"oov": "average"}, "no entity occurs exactly once"),
        (TWICE, {"model": "f", "oov": "average"}, "no pair occurs exactly once"),
        (TWICE, {"model": "e+f", "oov": "average"}, "no entity or pair occurs"),
        (frame("a r b"), {"model": "e+f"}, "Pass --penalty"),
    ],
)
def test_what_cannot_be_trained_is_refused_first(source, options, cause, tmp_path, monkeypatch):
    monkeypatch.setattr("kbfactor.models.model.Model.fit", None)
    with pytest.raises(kbfactor.InputError, match=cause):
        kbfactor.train(source, preset="paper", out=tmp_path / "run", **options)
    assert not list(tmp_path.iterdir())


def test_average_says_so_when_one_table_has_nothing_to_average(data, caplog):
    assert 1 not in Facts(data.ids["train"], 12, 3).entity_occurrences
    run = kbfactor.Training(data, model="e+f", joint="al", oov="average", **SMALL).run()
    assert "no entity occurs exactly once" in caplog.text
    assert np.linalg.norm(run.model.scorers[0].entities.oov) == pytest.approx(1)
