"""Real worker processes, on loopback."""

import json
import socket
import time
from contextlib import ExitStack

import forked
import numpy as np
import pytest

import kbfactor
from kbfactor.store import checkpoint

OPTIONS = {
    "dim": 8,
    "negatives": 50,
    "batch_size": 501,
    "check_every": 1,
    "initial_accumulator": 1e-6,
}


def tf_configs(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        chief, *workers = (f"127.0.0.1:{own.getsockname()[1]}" for own in sockets)
    tasks = [("chief", 0), *(("worker", n) for n in range(count - 1))]
    cluster = {"worker": workers, "chief": {"0": chief}}  # TensorFlow takes both forms
    return [json.dumps({"cluster": cluster, "task": {"type": t, "index": n}}) for t, n in tasks]


@pytest.fixture
def start(tmp_path):
    """Starts a task for each dict of options. Each has a folder of its own."""
    started = []

    def start_all(*requests):
        for number, config in enumerate(tf_configs(len(requests))):
            options = (OPTIONS | requests[number]).items()
            flags = [f"--{k.replace('_', '-')}" + f"={v}" * (v is not True) for k, v in options]
            command = ["-m", "kbfactor", "train", "geo", "--json", *flags]
            command += ["--out", tmp_path / str(number)]
            started.append(forked.Python(*command, TF_CONFIG=config))
        return started[-len(requests) :]

    yield start_all
    for process in started:
        process.kill()


def assert_as_on_one_worker(folder, options):
    alone, run = kbfactor.train("geo", **OPTIONS | options, progress=False), kbfactor.load(folder)
    for ours, theirs in zip(run.model.get_weights(), alone.model.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-4)
    np.testing.assert_allclose(run.history["loss"], alone.history["loss"], rtol=1e-5)


@pytest.mark.slow
def test_two_workers_on_the_row_step_stop_early_with_one_workers_weights(start, tmp_path):
    options = {"model": "e", "epochs": 9, "patience": 1, "min_gain": 1}
    (out, _), _ = (process.ended() for process in start(options, options))
    summary = json.loads(out)
    assert summary["epochs"] == 2 and summary["cluster"]["workers"] == 2
    assert not (tmp_path / "1").exists()
    assert_as_on_one_worker(tmp_path / "0", options)


@pytest.mark.slow
def test_a_killed_worker_stops_the_chief_and_resume_ends_as_one_worker_would(start, tmp_path):
    options = {"model": "complex", "epochs": 12, "patience": 0}
    chief, worker = start(options, options)
    while not checkpoint.has_progress(tmp_path / "0"):
        assert chief.process.is_alive(), chief.errors
        time.sleep(0.05)
    worker.kill()
    errors = chief.ended(2)[1]
    assert "worker 0 at 127.0.0.1" in errors and "is gone" in errors and "--resume" in errors

    resumed = start(*[options | {"resume": True}] * 2)
    (out, later), _ = (process.ended() for process in resumed)
    assert f"Resuming with {12 - errors.count('valid MRR')} of 12 epochs left" in later
    # At most a step's rows, once each way: 501 heads and tails, 50 candidates, and the relations.
    assert json.loads(out)["cluster"]["bytes_per_step"] < 2 * 1100 * (16 * 4 + 4)
    assert_as_on_one_worker(tmp_path / "0", options)


@pytest.mark.slow
def test_workers_with_other_settings_both_stop(start, tmp_path):
    for process in start({"model": "complex"}, {"model": "complex", "seed": 1}):
        assert "differs from the chief in its seed" in process.ended(2)[1]
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_worker_that_never_comes(monkeypatch):
    monkeypatch.setattr("kbfactor.training.distributed.transport.SECONDS_TO_COME", 1)
    monkeypatch.setenv("TF_CONFIG", tf_configs(2)[0])
    with pytest.raises(kbfactor.InputError, match=r"worker 0 at 127.0.0.1:\d+ did not come"):
        kbfactor.train("geo")


@pytest.mark.parametrize("config", ['{"environment": "cloud"}', '{"cluster": null, "task": {}}'])
def test_a_config_without_a_cluster_trains_on_this_machine(data, monkeypatch, config):
    monkeypatch.setenv("TF_CONFIG", config)
    assert kbfactor.train(data, model="mfreq-entity").summary["cluster"] is None


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("{'cluster': 1}", "is not JSON"),
        ("[1]", "has no `cluster`"),
        ('{"cluster": {"worker": "127.0.0.1:1"}}', "no list of addresses"),
        ('{"cluster": {"worker": ["127.0.0.1"]}}', "not HOST:PORT"),
        ('{"cluster": {"ps": ["127.0.0.1:1"]}}', "the job 'ps'"),
        ('{"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:1"]}}', "one address"),
        (
            '{"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"type": "worker", "index": 1}}',
            "`task`",
        ),
        (None, "is for the preset fast"),
    ],
)
def test_a_bad_cluster_is_refused_at_once(cli, monkeypatch, tmp_path, config, message):
    monkeypatch.setenv("TF_CONFIG", config or tf_configs(2)[0])
    result = cli("train", "geo", "--preset", "paper", "--out", tmp_path / "run")
    assert result.exit_code == 2 and message in result.stderr
