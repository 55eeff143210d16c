import errno
import os
import shutil
import signal
import time

import forked
import keras
import numpy as np
import pandas as pd
import pytest
from conftest import contents, quick_train, random_splits, write_splits
from eager import eagerly

import kbfactor
from kbfactor import InputError

pytestmark = pytest.mark.usefixtures("short_trial")
FAST = {"preset": "fast", "model": "complex", "batch_size": 16, "check_every": 2}


class Interrupt(keras.callbacks.Callback):
    """Ctrl-C in the middle of an epoch, counted from 0."""

    def __init__(self, epoch):
        super().__init__()
        self.epoch, self.begun = epoch, []

    def on_epoch_begin(self, epoch, logs=None):
        self.begun.append(epoch)

    def on_train_batch_end(self, batch, logs=None):
        if self.begun[-1] == self.epoch:
            raise KeyboardInterrupt


@pytest.fixture(autouse=True)
def save_every_epoch(monkeypatch):
    monkeypatch.setattr("kbfactor.training.callbacks._TRAINING_PER_SAVE", 0)


def interrupted(data, out, epoch=2, **options):
    with pytest.raises(KeyboardInterrupt):
        quick_train(data, out=out, callbacks=[Interrupt(epoch)], **options)


def assert_same(first, second):
    pairs = zip(first.model.get_weights(), second.model.get_weights(), strict=True)
    assert all(np.array_equal(a, b) for a, b in pairs)
    assert first.history.drop(columns="seconds").equals(second.history.drop(columns="seconds"))
    assert first.summary["best_epoch"] == second.summary["best_epoch"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"fresh_negatives": True, "batch_size": 35, "check_every": 1, "patience": 4, "min_gain": 1},
        {"model": "distmult+f", "trial_epochs": 1},
        FAST,
        FAST | {"model": "transe"},
    ],
    ids=["stopping", "penalty", "kernel", "rows"],
)
@eagerly()
def test_a_resumed_run_is_the_unbroken_one(data, tmp_path, options):
    options = options | {"epochs": 6}
    interrupted(data, tmp_path, 3, **options)
    watcher = Interrupt(None)
    resumed = kbfactor.train(data, out=tmp_path, resume=True, callbacks=[watcher], progress=False)
    assert watcher.begun[0] == 3
    assert_same(resumed, quick_train(data, **options))
    assert not list(tmp_path.glob(".*"))


@pytest.mark.slow
def test_a_run_from_another_resumes_without_starting_again(data, tmp_path):
    earlier = quick_train({"train": data.train[5:], "valid": data.valid}, **FAST)
    options = FAST | {"from_run": earlier, "epochs": 4}
    interrupted(data, tmp_path, **options)
    assert_same(
        quick_train(data, out=tmp_path, resume=True, **options), quick_train(data, **options)
    )


@pytest.mark.slow
def test_a_killed_process_resumes_from_its_folder_alone(cli, tmp_path):
    source, out = write_splits(tmp_path / "data", **random_splits()), tmp_path / "run"
    options = {"epochs": 40, "dim": 6, "model": "complex", "check_every": 1, "patience": 0}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    first = forked.Python("-m", "kbfactor", "train", "data", "--out", "run", *flags, cwd=tmp_path)
    try:
        while "epoch 3/" not in first.errors:
            assert first.process.is_alive(), first.errors
            time.sleep(0.01)
        os.kill(first.process.pid, signal.SIGSTOP)
        second = cli("train", source, "--out", out, "--resume")
    finally:
        first.kill()
    assert "Another process" in second.stderr
    assert "unfinished" in cli("evaluate", out).stderr
    assert "Resuming" in cli("train", "--out", out, "--resume").stderr
    assert_same(kbfactor.load(out), kbfactor.train(source, progress=False, **options))


@pytest.mark.slow
def test_an_unfinished_run_is_neither_lost_nor_mixed_with_another(data, tmp_path):
    interrupted(data, tmp_path, **FAST)
    before = contents(tmp_path)
    for source, options, message in [
        (data, {}, "Pass --resume"),
        (data, {"resume": True, "seed": 1}, "without --seed"),
        (data, {"resume": True, "dim": 8}, "with --dim 6"),
        (None, {"resume": True}, "Give it again"),
        (random_splits(seed=1), {"resume": True}, "other facts"),
    ]:
        with pytest.raises(InputError, match=message):
            kbfactor.train(source, out=tmp_path, **options)
    assert contents(tmp_path) == before

    (saved,) = tmp_path.glob(".*/*.npz")
    saved.write_bytes(saved.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"damaged.*--overwrite"):
        kbfactor.train(data, out=tmp_path, resume=True)
    kbfactor.train(data, out=tmp_path, model="mfreq-entity", overwrite=True)
    assert not list(tmp_path.glob(".*"))


def test_resume_starts_a_new_run_and_leaves_a_finished_one(data, tmp_path):
    options = {"out": tmp_path / "run", "model": "mfreq-entity", "resume": True}
    kbfactor.train(data, **options)
    before = contents(tmp_path)
    assert kbfactor.train(data, **options).settings["model"] == "mfreq-entity"
    for source, others in ((data, {"model": "f"}), (random_splits(seed=1), {})):
        with pytest.raises(InputError, match="nothing to resume"):
            kbfactor.train(source, **options | others)
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_a_full_disk_harms_no_earlier_run_and_loses_no_training(
    data, saved_run, tmp_path, monkeypatch
):
    def full_disk(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    out = shutil.copytree(saved_run, tmp_path / "run")
    before = contents(out)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("pathlib.Path.write_bytes", full_disk)
        quick_train(data, out=out, overwrite=True, **FAST)
    assert before.items() <= contents(out).items()
    watcher = Interrupt(None)
    resumed = kbfactor.train(data, out=out, resume=True, callbacks=[watcher])
    assert watcher.begun == []
    assert_same(resumed, quick_train(data, **FAST))


def test_resume_tells_a_finished_run_from_another_request(cli, data, tmp_path, caplog):
    facts, names = data.train, pd.DataFrame({"id": ["e1"], "name": ["One"]})
    first, other = (kbfactor.train(x, model="mfreq-entity") for x in (facts, facts[1:]))
    options = {"model": "mfreq-entity", "resume": True, "out": tmp_path / "run"}
    kbfactor.train(facts, from_run=first, names=names, **options)
    kbfactor.train(facts, from_run=first, names=names, **options)
    kbfactor.train(facts, **options | {"out": tmp_path / "plain"})
    for changes, difference in [
        ({"from_run": other}, "--from"),
        ({"names": names.assign(name="Uno")}, "names"),
        ({"out": tmp_path / "plain", "from_run": first}, "--from"),
        ({"out": tmp_path / "plain", "names": names}, "names"),
        ({"out": tmp_path / "plain", "split_seed": 1}, "splits"),
        ({"out": tmp_path / "plain", "data": {"train": facts[9:], "test": facts[:9]}}, "splits"),
    ]:
        with pytest.raises(InputError, match=f"differs in its {difference},"):
            kbfactor.train(**{"data": facts, **options, **changes})
    caplog.clear()
    result = cli("train", "--out", tmp_path / "run", "--resume")
    assert (result.exit_code, "already finished" in caplog.text) == (0, True)


@pytest.mark.slow
def test_a_run_on_several_files_resumes_from_its_folder_alone(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.train.to_csv("a.csv", index=False)
    data.valid.to_csv("b.csv", index=False)
    interrupted(["a.csv", "b.csv"], tmp_path / "run", **FAST)
    monkeypatch.chdir(tmp_path / "run")
    resumed = kbfactor.train(out=tmp_path / "run", resume=True, progress=False)
    assert len(resumed.data.known()) == len(data.train) + len(data.valid)
