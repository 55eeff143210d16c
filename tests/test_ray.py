"""Real Ray nodes, on loopback."""

import secrets
import socket
import time
from contextlib import suppress
from pathlib import Path

import forked
import keras
import psutil
import pytest
from conftest import FAMILY_RUN, TOWN_RUN, families, write_splits
from loopback import add_node, loopback_cluster
from pandas.testing import assert_frame_equal

import kbfactor
from kbfactor.core.ray_workers import connected
from kbfactor.store import checkpoint

pytestmark = pytest.mark.usefixtures("short_refit")
TOKEN = secrets.token_hex()
# A head would start these two processes, which only scale a cluster and forward its logs.
PLAIN_HEAD = {"no_monitor": True, "include_log_monitor": False}
QUICK = {"dim": 8, "negatives": 30, "epochs": 3, "partitions": 4, "progress": False}


@pytest.fixture(autouse=True)
def own_token(monkeypatch):
    """Or Ray writes one into the user's home."""
    monkeypatch.setenv("RAY_AUTH_TOKEN", TOKEN)


@pytest.mark.slow
def test_a_cluster_gives_the_results_of_one_machine_even_if_a_node_dies(
    monkeypatch, brief_network_fit, small_search, two_threads, tmp_path
):
    """A Ray task has one thread, so this also shows that threads change no result."""
    # Small tasks, so that each stage has several.
    monkeypatch.setattr("kbfactor.ranking.ranks._MAX_QUERIES", 100)
    monkeypatch.setattr("kbfactor.reranker.graph.mining._SHARD", 200)
    monkeypatch.setattr("kbfactor.curation.audit.signals._SHARD", 10_000)
    alone = kbfactor.train(families(), **QUICK)
    with loopback_cluster() as cluster:
        add_node(cluster, num_cpus=0, **PLAIN_HEAD)  # so only the others can have done the work
        first, address = add_node(cluster), cluster.address
        with connected(address):

            def replace_the_node(round_number, logs):
                if round_number == 1 and first in cluster.worker_nodes:
                    cluster.remove_node(first, allow_graceful=False)
                    add_node(cluster, num_cpus=2)

            killer = keras.callbacks.LambdaCallback(on_train_batch_end=replace_the_node)
            run = kbfactor.train(families(), **QUICK, ray=address, callbacks=[killer])
            assert first not in cluster.worker_nodes
            assert run.entity_vectors().equals(alone.entity_vectors())
            assert run.summary["paths"] == alone.summary["paths"]
            assert_frame_equal(run.evaluate(ray=address).ranks, alone.evaluate().ranks)

            saved, towns = kbfactor.load(FAMILY_RUN), kbfactor.load(TOWN_RUN)
            assert_frame_equal(kbfactor.discover(FAMILY_RUN, ray=address), saved.discover())
            assert_frame_equal(kbfactor.audit(FAMILY_RUN, ray=address), saved.audit())
            assert_frame_equal(towns.evaluate(ray=address).ranks, towns.evaluate().ranks)

            assert saved.model
            with pytest.raises(kbfactor.InputError, match="score without Keras"):
                saved.evaluate(ray=address)
            monkeypatch.setattr("kbfactor.training.partitioned.sizing._OVERHEAD", 1e13)
            with pytest.raises(kbfactor.InputError, match=r"largest Ray node.*Raise --partitions"):
                kbfactor.train(families(), **QUICK, ray=address, out=tmp_path / "run")
            assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_node_with_another_version_is_refused(tmp_path, monkeypatch):
    (tmp_path / "kbfactor").mkdir()
    (tmp_path / "kbfactor/__init__.py").write_text('__version__ = "0.0.1"')
    monkeypatch.chdir(tmp_path)  # Ray's workers look in the driver's folder first
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with loopback_cluster() as cluster:
        add_node(cluster, **PLAIN_HEAD)
        with pytest.raises(kbfactor.InputError, match=r"node at 127.0.0.1 has kbfactor 0\.0\.1"):
            kbfactor.load(FAMILY_RUN).evaluate(ray=cluster.address)


@pytest.mark.slow
def test_a_local_ray_stays_on_loopback_and_dies_with_its_driver(tmp_path):
    data, out = write_splits(tmp_path / "data", **families()), tmp_path / "run"
    options = "--model complex --dim 8 --epochs 16 --patience 0 --check-every 1 --partitions 4"
    command = "-m", "kbfactor", "train", data, *options.split(), "--out", out
    driver = forked.Python(*command, "--ray", "local")
    try:
        while not checkpoint.has_progress(out):
            assert driver.process.is_alive(), driver.errors
            time.sleep(0.05)
        (own := psutil.Process(driver.process.pid)).suspend()
        children, ends = own.children(recursive=True), []
        for process in (own, *children):
            with suppress(psutil.NoSuchProcess):
                assert not any(Path(word).name == "dashboard.py" for word in process.cmdline())
                ends += [end for link in process.net_connections() for end in link[3:5] if end]
        agents = [child for child in children if "Agent" in " ".join(child.cmdline())]
    finally:
        driver.kill()
    assert len(ends) > 10 and {end.ip.removeprefix("::ffff:") for end in ends} == {"127.0.0.1"}
    for agent in agents:  # they are idle, but take a minute to end by themselves
        agent.kill()
    deadline = time.monotonic() + 60
    while any(map(is_running, children)):
        assert time.monotonic() < deadline
        time.sleep(0.1)

    errors = forked.Python("-m", "kbfactor", "train", "--out", out, "--resume").ended()[1]
    left = int(errors.partition("Resuming with ")[2].split()[0])
    assert "on Ray" in errors and left <= 16 - driver.errors.count("valid MRR") + 1
    settings = kbfactor.load(out).settings
    alone = kbfactor.train(data, **settings, progress=False)
    assert kbfactor.load(out).entity_vectors().equals(alone.entity_vectors())


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_an_address_where_nothing_answers(cli, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        result = cli("train", "geo", "--ray", address, "--out", tmp_path / "run")
    assert result.exit_code == 2 and f"Nothing answers at {address}" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("address", ["", "head", "127.0.0.1:0", "ray://127.0.0.1:10001"])
def test_what_is_no_address(cli, address):
    result = cli("evaluate", FAMILY_RUN, "--ray", address)
    assert result.exit_code == 2 and "--ray takes local, auto, or the HOST:PORT" in result.stderr


@pytest.mark.parametrize("command", ["evaluate", "discover", "audit"])
def test_the_missing_extra_is_named(cli, monkeypatch, command):
    monkeypatch.setattr("kbfactor.core.workers.find_spec", lambda name: None)
    result = cli(command, FAMILY_RUN, "--ray", "local")
    assert result.exit_code == 2 and 'pip install ".[ray]"' in result.stderr
