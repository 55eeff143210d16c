"""The tuned kernels, against NumPy and against the portable path."""

import numpy as np
import plugin_example  # noqa: F401
import pytest

from kbfactor.backend import buffers
from kbfactor.backend import tensorflow as tf_backend
from kbfactor.backend.paper import grid_kernel, kernel, pair_kernel
from kbfactor.scorers.base import SCORERS
from kbfactor.settings import Settings
from kbfactor.training.build import build_batches, build_model


@pytest.mark.parametrize("loops", [kernel, pair_kernel, grid_kernel])
@pytest.mark.parametrize(
    ("triples", "rows", "width", "dtype"),
    [
        (1, 1, 6, np.uint16),
        (300, 40, 6, np.uint16),  # aligned by a copy
        (1000, 601, 100, np.uint16),  # common queries on a grid, and rare ones apart
        (70, 9000, 100, np.uint16),  # several tiles
        (50, 70_000, 32, np.int32),
    ],
)
def test_products_and_gradients_match_numpy(loops, triples, rows, width, dtype):
    random, shared = np.random.default_rng(0), loops is not kernel
    skewed = random.geometric(0.2, triples).astype(np.int32)
    query_ids = skewed if shared else np.arange(triples)
    queries = random.standard_normal((query_ids.max() + 1, width), np.float32)
    table = random.standard_normal((rows, width), np.float32)
    answers = random.integers(rows, size=triples, dtype=np.int32)
    negatives = np.sort(random.integers(rows, size=(triples, 33), dtype=dtype))
    negatives[0, 0], negatives[-1, -1] = 0, rows - 1
    weights = random.standard_normal((triples, 34), np.float32)
    weights[random.random(weights.shape) < 0.3] = 0
    arguments = (queries, table, *([query_ids] if shared else []), answers, negatives)

    ids = np.column_stack([answers, negatives])
    products = np.einsum("bd,bkd->bk", queries[query_ids], table[ids])
    np.testing.assert_allclose(np.column_stack(loops.dots(*arguments)), products, atol=1e-4)

    expected = np.zeros(queries.shape), np.zeros(table.shape)
    np.add.at(expected[0], query_ids, np.einsum("bk,bkd->bd", weights, table[ids]))
    np.add.at(expected[1], ids, weights[:, :, None] * queries[query_ids][:, None])
    actual = loops.gradients(*arguments, weights[:, 0].copy(), weights[:, 1:].copy())
    for ours, truth in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, truth, atol=5e-4)


def test_only_queries_that_meet_much_of_the_table_go_on_the_grid():
    query_ids = np.repeat([3, 0, 2], [500, 2, 40])
    common, _, rest = grid_kernel._split(query_ids, list_size=200, row_count=4000)
    assert (common.tolist(), rest.tolist()) == ([2, 3], [500, 501])
    assert not len(grid_kernel._split(query_ids, list_size=200, row_count=400_000)[0])


def loss_and_gradients(data, **options):
    settings, facts = Settings(dim=6, negatives=7, init_std=0.5, **options), data.training_facts()
    model = build_model(facts, settings)
    (batch,) = build_batches(facts, model.corrupts, settings)[0]
    assert model.tuned == (settings.kernel == "tuned")
    loss, gradients = model.loss_and_gradients(batch)
    return [np.array(value) for value in (loss, *gradients)]


def assert_same(first, second):
    for ours, theirs in zip(first, second, strict=True):
        assert np.abs(ours).max() > 1e-4
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-6)


@pytest.mark.parametrize("loss", ["ll", "mm", "softplus"])
@pytest.mark.parametrize(
    "model", [name for name, scorer in SCORERS.items() if scorer.corrupts and scorer.takes_kernel]
)
def test_both_paths_give_one_loss_and_gradient(data, model, loss):
    assert_same(
        loss_and_gradients(data, model=model, loss=loss, kernel="tuned"),
        loss_and_gradients(data, model=model, loss=loss, kernel="portable"),
    )


@pytest.mark.parametrize("oov", ["random", "trained"])
def test_both_paths_agree_on_a_summed_score(data, oov):
    options = {"model": "transe+e+f", "joint": "as", "oov": oov, "loss": "logistic"}
    assert_same(
        loss_and_gradients(data, **options, kernel="tuned"),
        loss_and_gradients(data, **options, kernel="portable"),
    )


@pytest.mark.parametrize("model", ["distmult", "manhattan"])
def test_slicing_a_batch_changes_nothing(data, model, monkeypatch):
    options = {"model": model, "loss": "ll", "kernel": "portable"}
    whole = loss_and_gradients(data, **options)
    monkeypatch.setattr(tf_backend, "_SLICE_FLOATS", 2 * 7 * 6 * 16)  # 70 triples as 4 x 16 + 6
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
