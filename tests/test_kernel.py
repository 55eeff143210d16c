"""The compiled steps and kernels, against NumPy and against the portable path."""

import numpy as np
import plugin_example  # noqa: F401
import pytest
from conftest import random_splits
from eager import eagerly
from scipy.special import expit, logsumexp, softmax

import kbfactor
from kbfactor.core.settings import Settings
from kbfactor.kernels import buffers
from kbfactor.kernels.lists import entries, list_losses, products
from kbfactor.training import graph_steps
from kbfactor.training.build import build_model
from kbfactor.training.steps import Step

pytestmark = pytest.mark.usefixtures("two_threads")


@pytest.mark.parametrize(
    ("triples", "rows", "width", "dtype"),
    [
        (1, 1, 6, np.uint16),
        (300, 40, 6, np.uint16),
        (700, 9000, 100, np.uint16),  # several tiles
        (50, 70_000, 16, np.int32),  # too few negatives for tiles
        (2 * products.MAX_BLOCK + 1, 3000, 1, np.uint16),
    ],
)
@pytest.mark.parametrize("lists", ["whole", "sparse", "unsorted"])
def test_products_and_gradients_match_numpy(triples, rows, width, dtype, lists):
    random = np.random.default_rng(0)
    queries = random.standard_normal((triples, width), np.float32)
    table = random.standard_normal((rows, width), np.float32)
    answers = random.integers(rows, size=triples, dtype=np.int32)
    negatives = np.sort(random.integers(rows, size=(triples, 33), dtype=dtype))
    negatives[0, 0], negatives[-1, -1] = 0, rows - 1
    weights = random.standard_normal((triples, 34), np.float32)
    if lists == "sparse":
        weights[::2][random.random(weights[::2].shape) < 0.3] = 0
    if lists == "unsorted":  # as F's pairs are under an additive score
        negatives[::2] = random.permuted(negatives[::2], axis=1)
    arguments = queries, table, answers, negatives

    ids = np.column_stack([answers, negatives])
    expected = np.einsum("bd,bkd->bk", queries, table[ids])
    np.testing.assert_allclose(products.dots(*arguments), expected, atol=1e-4)

    of_table = np.zeros(table.shape)
    np.add.at(of_table, ids, weights[:, :, None] * queries[:, None])
    expected = np.einsum("bk,bkd->bd", weights, table[ids]), of_table
    for ours, truth in zip(products.gradients(*arguments, weights), expected, strict=True):
        np.testing.assert_allclose(ours, truth, atol=5e-4)


@pytest.mark.parametrize(("count", "spread"), [(1, 1), (16, 0.1), (37, 1), (200, 100)])
def test_one_pass_finds_the_products_and_the_mean_row_under_their_softmax(count, spread):
    random = np.random.default_rng(0)
    queries = spread * random.standard_normal((9, 16), np.float32)
    table = random.standard_normal((300, 16), np.float32)
    table[:, -1] = 1
    answers = random.integers(300, size=9, dtype=np.int32)
    negatives = np.sort(random.integers(300, size=(9, count), dtype=np.uint16))
    found = np.empty((9, 1 + count), np.float32)
    sums = products.multiply_for_softmax(queries, table, answers, negatives, found)

    rows = table[np.column_stack([answers, negatives])].astype(float)
    expected = np.einsum("bd,bkd->bk", queries, rows)
    np.testing.assert_allclose(found, expected, atol=1e-4 * spread)
    means = np.einsum("bk,bkd->bd", softmax(expected[:, 1:], axis=1), rows[:, 1:])
    np.testing.assert_allclose(sums / sums[:, -1:], means, atol=1e-4)


@pytest.mark.parametrize("spread", [0.1, 5, 300])
def test_the_compiled_losses_hold_for_small_and_huge_scores(spread):
    scores = np.random.default_rng(0).normal(0, spread, (20, 1200)).astype(np.float32)
    true, false = scores[:, :1].astype(float), scores[:, 1:].astype(float)
    truths = {
        list_losses.log_likelihood: (
            logsumexp(false, axis=1) - true[:, 0],
            np.column_stack([-np.ones(20), softmax(false, axis=1)]),
        ),
        list_losses.logistic: (
            np.logaddexp(0, np.column_stack([-true, false])).sum(axis=1),
            np.column_stack([-expit(-true), expit(false)]),
        ),
    }
    for loss, (values, slopes) in truths.items():
        found, losses = scores.copy(), np.zeros(20, np.float32)
        loss(found, np.full(20, 2, np.float32), losses)
        np.testing.assert_allclose(losses, 2 * values, rtol=1e-5, atol=1e-5)
        np.testing.assert_allclose(found, 2 * slopes, rtol=1e-5, atol=2**-22)


SMALL = {"dim": 6, "init_std": 0.5, "initial_accumulator": 1e-4, "progress": False}


def fitted(data, step, **options):
    """The losses, the weights and AdaGrad's sums after two epochs."""
    kernel = "portable" if step is Step.PORTABLE else "tuned"
    training = kbfactor.Training(data, kernel=kernel, **SMALL | options)
    assert training.model.step is step
    losses = training.model.fit(training.batches, epochs=2, verbose=0).history["loss"]
    state = [*training.model.trainable_weights, *training.model.optimizer.variables]
    return [losses, *(variable.numpy() for variable in state)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        # Under an additive loss no part feels another, so one sum tests five models.
        {"model": "distmult+complex+transe+e+f", "loss": "mm+ll+mm+logistic+ll", "penalty": 0.01},
        {"model": "complex+transe+e+f", "joint": "as", "loss": "logistic", "l2": 0.1},
        {"preset": "ijcai", "model": "complex+e+f", "l2": 0.3, "penalty": 2},
        {"preset": "ijcai", "model": "distmult+f", "joint": "as", "unit_norm": True, "l2": 0.1},
    ],
    ids=["paper ral", "paper as", "ijcai ral", "ijcai as"],
)
@eagerly()
def test_the_compiled_step_equals_the_portable_one(options):
    # Most rows are missing from any one batch.
    data = kbfactor.load_dataset(random_splits(entities=300, sizes=(120, 5, 5)))
    options = options | {"batch_size": 30, "negatives": 3}
    compiled, portable = (fitted(data, s, **options) for s in (Step.COMPILED_LISTS, Step.PORTABLE))
    for ours, theirs in zip(compiled, portable, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize("negatives", [2, 40])
def test_tiles_blocks_and_threads_do_not_change_the_compiled_step(negatives, monkeypatch):
    data = kbfactor.load_dataset(random_splits(entities=300, sizes=(500, 5, 5)))
    options = {"model": "complex+f", "penalty": 0.01, "negatives": negatives, "batch_size": 210}
    whole = fitted(data, Step.COMPILED_LISTS, **options)
    monkeypatch.setattr(entries, "cache_bytes", lambda: 4096)  # eight tiles
    tiled = fitted(data, Step.COMPILED_LISTS, **options)
    for module in ("kernels.lists.products", "kernels.lists.table", "core.compiled"):
        monkeypatch.setattr(f"kbfactor.{module}.THREADS", 5)
    threaded = fitted(data, Step.COMPILED_LISTS, **options)
    for first, second, third in zip(whole, tiled, threaded, strict=True):
        np.testing.assert_allclose(first, second, rtol=1e-3, atol=2e-4)
        assert np.array_equal(second, third)


@pytest.mark.parametrize(
    ("options", "step"),
    [
        ({}, Step.COMPILED_LISTS),
        ({"model": "e+mfreq-relation"}, Step.COMPILED_LISTS),
        ({"model": "e+mfreq-relation", "joint": "as"}, Step.GRAPH_LISTS),
        ({"model": "gated"}, Step.GRAPH_LISTS),
        ({"loss": "softplus"}, Step.GRAPH_LISTS),
        ({"preset": "ijcai", "clip_norm": 1}, Step.GRAPH_LISTS),
        ({"model": "manhattan"}, Step.PORTABLE),
        ({"preset": "fast"}, Step.COMPILED_SOFTMAX),
        ({"preset": "fast", "model": "transe"}, Step.GRAPH_ROWS),
        ({"preset": "fast", "kernel": "portable"}, Step.PORTABLE),
    ],
)
def test_the_step_follows_from_the_model_and_the_settings(data, options, step):
    assert kbfactor.Training(data, **SMALL | options).model.step is step


def loss_and_gradients(data, **options):
    """By TensorFlow's graph, which a plugin or another optimizer takes."""
    settings, facts = Settings(dim=6, negatives=7, init_std=0.5, **options), data.training_facts()
    model = build_model(facts, settings)
    (batch,) = model.make_batches(facts, settings)[0]
    assert model.tuned == (settings.kernel == "tuned")
    return [np.array(value) for value in graph_steps.DenseStep(model).loss_and_gradients(batch)]


def assert_same(first, second):
    for ours, theirs in zip(first, second, strict=True):
        assert np.abs(ours).max() > 1e-4
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"model": "distmult+complex+transe+e+f+gated", "loss": "ll+mm+mm+softplus+ll+softplus"},
        {"model": "transe+e+f", "joint": "as", "oov": "random", "loss": "logistic"},
        {"model": "transe+e+f", "joint": "as", "oov": "trained", "loss": "logistic", "l2": 0.1},
    ],
)
@eagerly()
def test_the_graph_gets_the_portable_gradients_from_the_kernel(data, options):
    assert_same(
        loss_and_gradients(data, **options, kernel="tuned"),
        loss_and_gradients(data, **options, kernel="portable"),
    )


@pytest.mark.slow
def test_fusing_the_parts_under_xla_changes_no_gradient(data):
    options = {"model": "transe+f", "joint": "as", "loss": "logistic", "kernel": "tuned"}
    with eagerly():
        unfused = loss_and_gradients(data, **options)
    assert_same(loss_and_gradients(data, **options), unfused)


@pytest.mark.slow
def test_slicing_a_batch_changes_nothing(data, monkeypatch):
    options = {"model": "distmult+manhattan", "loss": "ll", "kernel": "portable"}
    whole = loss_and_gradients(data, **options)
    monkeypatch.setattr(graph_steps, "_SLICE_FLOATS", 4 * 7 * 6 * 16)  # 70 triples as 4 x 16 + 6
    assert_same(loss_and_gradients(data, **options), whole)


def test_a_buffer_is_reused_only_when_its_last_view_is_gone():
    view = buffers.empty((101, 3))[1:, 0]
    address = view.ctypes.data - 3 * 4
    assert address % buffers.CACHE_LINE == 0
    other = buffers.empty((101, 3))
    assert not np.shares_memory(other, view)
    del view
    assert buffers.empty((101, 3)).ctypes.data == address


def test_arrays_of_varying_size_share_a_few_buffers():
    buffers.release()
    for count in range(100_000, 200_000, 101):
        assert buffers.empty((count,)).shape == (count,)
    assert sum(map(len, buffers._spare.values())) <= 5
