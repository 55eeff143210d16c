"""Choosing the device, and the parts of a GPU's path that a CPU can check."""

import os
import sys
from zipfile import ZipFile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import FAMILY_RUN, families, frame, quick_train
from gpu import compared

import kbfactor
from kbfactor.core import device
from kbfactor.models import adapter, backend
from kbfactor.models.model import Model
from kbfactor.training import tuned_model


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    for name in ("KBFACTOR_DEVICE", "KBFACTOR_GPU_PATH", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, "")  # so that it is restored, whoever sets it
        monkeypatch.delenv(name)


@pytest.fixture
def gpu_path(monkeypatch):
    monkeypatch.setenv("KBFACTOR_GPU_PATH", "1")


def test_keras_starts_only_if_a_gpu_has_its_libraries(monkeypatch, tmp_path):
    monkeypatch.setattr(device, "_has_cuda_libraries", device._has_cuda_libraries.__wrapped__)
    monkeypatch.setattr(device, "find_library", lambda name: None)
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert not device.may_use_gpu()
    (tmp_path / "nvidia/cudnn").mkdir(parents=True)
    assert device.may_use_gpu()
    for name, value in (("KBFACTOR_DEVICE", "cpu"), ("CUDA_VISIBLE_DEVICES", "")):
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            assert not device.may_use_gpu()


def test_a_device_that_cannot_be_had_is_refused(cli, monkeypatch):
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: [])
    result = cli("evaluate", FAMILY_RUN, "--device", "gpu")
    assert result.exit_code == 2 and "Keras sees none" in result.output
    assert cli("evaluate", FAMILY_RUN, "--device", "cpu").exit_code == 0
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: ["a GPU"])
    with pytest.raises(kbfactor.InputError, match="already started on the GPU"):
        backend.device()
    os.environ["KBFACTOR_DEVICE"] = "tpu"
    with pytest.raises(kbfactor.InputError, match="tpu"):
        device.may_use_gpu()


def test_a_model_too_large_for_the_gpu_is_refused(monkeypatch):
    monkeypatch.setattr(backend, "device_memory", lambda: 100_000_000)
    star = {"train": frame(*(f"hub has e{n}" for n in range(5000)))}
    with pytest.raises(kbfactor.InputError, match=r"0\.2 GB.*the GPU has 0\.1.*--device cpu"):
        kbfactor.train(star, model="complex", dim=2048)


def test_running_out_of_memory_is_explained(data):
    def exhaust(logs):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    with pytest.raises(kbfactor.InputError, match=r"ran out of memory\. Lower --batch-size"):
        quick_train(data, callbacks=[keras.callbacks.LambdaCallback(on_train_begin=exhaust)])
    with pytest.raises(kbfactor.InputError), backend.memory_errors_explained():
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory")  # as JAX words it
    with pytest.raises(KeyError), backend.memory_errors_explained():
        raise KeyError


def test_no_weight_is_int32_in_tensorflow_and_all_integers_are_saved_so(data, tmp_path):
    model = Model([kbfactor.F.for_triples(data.ids["train"], dim=4)])
    assert {weight.dtype for weight in model.weights} == {"float32", "int64"}
    model.save(tmp_path / "f.keras")
    with ZipFile(tmp_path / "f.keras") as archive, archive.open("model.weights.h5") as weights:
        saved = h5py.File(weights)["layers/f/pairs/vars"]
        assert [array.dtype for array in saved.values()] == [np.int32] * 3
    again = keras.saving.load_model(tmp_path / "f.keras")
    np.testing.assert_array_equal(again(data.ids["train"]), model(data.ids["train"]))


@pytest.mark.parametrize("side", ["tail", "head"])
def test_f_scores_on_the_device_as_numpy_does(data, side, monkeypatch):
    scorer = kbfactor.F.for_triples(data.ids["train"], dim=4)
    count = len(data.entities)
    # The last entities and the last relation are not in training.
    blocks = [np.int32([[0, 0, 3, count - 1], [0, 1, 3, 2]]), np.int32([[count - 1], [0]])]
    expected = [scorer.block_scorer(side, count)(*block) for block in blocks]
    monkeypatch.setenv("KBFACTOR_GPU_PATH", "1")
    for block, scores in zip(blocks, expected, strict=True):
        found = scorer.block_scorer(side, count)(*block)
        assert keras.ops.is_tensor(found)
        np.testing.assert_allclose(found, scores, atol=1e-7)


def test_only_a_model_that_the_user_holds_is_checksummed(saved_run, gpu_path, monkeypatch):
    run = kbfactor.load(saved_run)
    with monkeypatch.context() as patch:
        patch.delattr(adapter.KerasEmbeddings, "checksum")
        mrr = run.evaluate().mrr
    table = run.model.scorers[0].relations.table
    first = table.numpy()
    checksums = {run._held.checksum()}
    for changed in (-first, first[::-1], first):
        table.assign(changed)
        checksums.add(run._held.checksum())
        assert (run.evaluate().mrr == mrr) == (changed is first)
    assert len(checksums) == 3


def test_the_loss_is_seldom_awaited():
    awaited = []

    class Loss(int):
        def __float__(self):
            awaited.append(int(self))
            return float(int(self))

    train = tuned_model._seldom_awaited(lambda step: {"loss": Loss(step % 45)}, 45)
    logs = [train(step)["loss"] for step in range(90)]
    assert awaited == [0, 20, 40, 43, 44] * 2 and logs[39] == 20 and logs[-1] == 44


@pytest.mark.slow
def test_a_mean_of_the_weights_on_the_device_resumes_and_equals_the_cpus(monkeypatch, tmp_path):
    options = {"model": "complex", "dim": 6, "negatives": 20, "epochs": 3, "check_every": 3}
    options |= {"initial_accumulator": 1e-6, "calibrate": False, "progress": False}
    on_cpu = kbfactor.train(families(), **options)
    monkeypatch.setenv("KBFACTOR_GPU_PATH", "1")

    def stop(epoch, logs):
        if epoch == 1:
            raise KeyboardInterrupt

    stopper = keras.callbacks.LambdaCallback(on_epoch_begin=stop)
    with pytest.raises(KeyboardInterrupt):
        kbfactor.train(families(), **options, out=tmp_path / "run", callbacks=[stopper])
    run = kbfactor.train(families(), **options, out=tmp_path / "run", resume=True)
    np.testing.assert_allclose(run.history["loss"], on_cpu.history["loss"], rtol=1e-3)
    np.testing.assert_allclose(run.entity_vectors(), on_cpu.entity_vectors(), atol=1e-3)


def test_the_benchmark_notices_another_loss_or_other_ranks():
    cpu = {"losses": [2.0, 1.0], "ranks": [1, 2, 3]}
    found = {"same": cpu, "loss": cpu | {"losses": [2.0, 1.01]}, "rank": cpu | {"ranks": [1, 2, 4]}}
    rows = compared(found, dict.fromkeys(found, cpu))
    assert [row[-1] for row in rows] == ["yes", "NO", "NO"]
