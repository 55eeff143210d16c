"""`make bench-ray`: the accuracy, speed, traffic and memory of partitioned training, on Linux."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import click
import numpy as np
import psutil
from costs import peak_gb
from graphs import write_graph
from loopback import add_node, loopback_cluster
from ray_page import SECTIONS
from records import Report, chosen_parts, reported
from scale import SHAPES

import kbfactor
from kbfactor.core.budget import never
from kbfactor.core.workers import on_ray
from kbfactor.ranking.held_out import held_out_blocks
from kbfactor.reranker.fitting.examples import shortlists_of
from kbfactor.training.reranker.rehearsal import EvidenceModels
from kbfactor.training.settle import settle

Figures = dict[str, Any]
_QUERIES = 6000
_COMPLEX: Any = {"preset": "fast", "model": "complex"}
_NODE = {"object_store_memory": int(2.2e9), "memory": int(4e9)}


def accuracy(work: Path) -> Figures:
    """Return the MRRs of ComplEx on one machine and in partitions, by data set and split."""
    figures = {}
    for name in ("fb15k-237", "wn18rr"):
        alone = kbfactor.train(name, **_COMPLEX)
        with two_nodes() as address:
            cut = kbfactor.train(name, **_COMPLEX, partitions=4, ray=address)
        figures[name] = {
            split: [run.evaluate(split=split).mrr for run in (alone, cut)]
            for split in ("valid", "test")
        }
    return figures


def speed(work: Path) -> Figures:
    """Return the seconds of an epoch and of some shortlists, on one node and on two."""
    data = kbfactor.load_dataset(write_graph(shape := SHAPES["10x"], work.parent / "10x.tsv"))
    options: Any = {**_COMPLEX, "epochs": 1, "check_every": 0, "calibrate": False}
    cores, runs = sorted(os.sched_getaffinity(0)), []
    epochs: list[float] = []
    lists: list[float] = []
    with loopback_cluster() as cluster:
        for core in cores[:2]:
            node, before = add_node(cluster, core, **_NODE), _loopback_bytes()
            clock = _epoch_clock(epochs)
            runs.append(
                kbfactor.train(
                    data, **options, partitions=4, ray=cluster.address, callbacks=[clock]
                )
            )
        moved = (_loopback_bytes() - before) / len(data.ids["train"])
        with on_ray(cluster.address):
            given = data.training_facts(), settle(data, {})[1]
            fitted = EvidenceModels.of(*given, runs[0]._state.embeddings, None, never)
        reranker = fitted.reranker(given[1].shortlist)
        blocks = held_out_blocks(data, data.ids["valid"], 0, _QUERIES)
        for _ in range(2):
            with on_ray(cluster.address):
                list(shortlists_of(reranker, blocks[:4]))  # for numba to load its loops
                started = perf_counter()
                list(shortlists_of(reranker, blocks))
                lists.insert(0, perf_counter() - started)
            if cluster.worker_nodes:
                cluster.remove_node(node)
    return {
        "facts": shape.facts,
        "dim": runs[0].settings["dim"],
        "bytes_per_fact": moved,
        "same_weights": np.array_equal(*(run.entity_vectors() for run in runs)),
        "shortlists": sum(len(block.queries) for block in blocks),
        "epoch_seconds": epochs,
        "shortlist_seconds": lists,
    }


def large(work: Path) -> Figures:
    """Return the cost and the accuracy of training on 27 million facts."""
    from kbfactor.training.loops import SyncingCallback

    class UntilLearned(SyncingCallback):
        def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
            self.model.stop_training |= logs.get("valid_mrr", 0) >= 2 * counted["valid"]

    data = kbfactor.load_dataset(write_graph(shape := SHAPES["100x"], work.parent / "100x.tsv"))
    counted = _frequency_mrrs(data)
    with two_nodes() as address, _worker_peaks() as peaks:
        before, started = _loopback_bytes(), perf_counter()
        run = kbfactor.train(data, **_COMPLEX, ray=address, callbacks=[UntilLearned()])
        seconds, moved = perf_counter() - started, _loopback_bytes() - before
    test = run.evaluate()
    return {
        **shape._asdict(),
        **_NODE,
        "dim": run.settings["dim"],
        "partitions": run.settings["partitions"],
        "valid_mrrs": run.history["valid_mrr"].dropna().tolist(),
        "epoch_seconds": run.history["seconds"].median(),
        "seconds": seconds,
        "bytes_per_fact": moved / shape.facts / len(run.history),
        "driver_gb": peak_gb(),
        "worker_gb": peaks["VmHWM"],
        "worker_private_gb": peaks["RssAnon"],
        "mrr": test.mrr,
        "mrr_interval": test.mrr_interval,
        "baseline_mrr": counted["test"],
    }


def _frequency_mrrs(data: kbfactor.Dataset) -> dict[str, float]:
    run = kbfactor.train(data, preset="fast", model="mfreq-relation")
    return {split: run.evaluate(split=split, sides="both").mrr for split in ("valid", "test")}


@contextmanager
def two_nodes() -> Iterator[str]:
    with loopback_cluster() as cluster:
        for core in sorted(os.sched_getaffinity(0))[:2]:
            add_node(cluster, core, **_NODE)
        yield cluster.address


def _loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _epoch_clock(seconds: list[float]) -> Any:
    import keras

    return keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: seconds.append(-perf_counter()),
        on_epoch_end=lambda *_: seconds.append(seconds.pop() + perf_counter()),
    )


@contextmanager
def _worker_peaks() -> Iterator[dict[str, float]]:
    """Yield the highest GB that /proc shows for any of Ray's workers, from a look each second."""
    peaks, is_over = {"VmHWM": 0.0, "RssAnon": 0.0}, threading.Event()

    def look(process: psutil.Process) -> None:
        if process.name().startswith("ray::"):
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                name, _, value = line.partition(":")
                if name in peaks:
                    peaks[name] = max(peaks[name], int(value.split()[0]) * 1024 / 1e9)

    def watch() -> None:
        while not is_over.wait(1):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error, OSError):  # it has ended
                    look(process)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peaks
    finally:
        is_over.set()


@click.command(help=__doc__)
@click.option("--parts", default="accuracy,speed,large", show_default=True)
@reported("ray", "bench-ray")
def main(report: Report, parts: str) -> None:
    known = {"accuracy": accuracy, "speed": speed, "large": large}
    for name in chosen_parts(parts, list(known)):
        report.measure(name, known[name])
    report.write_page(
        "# On Ray",
        "These are real Ray nodes on one machine's loopback address. Each node is pinned to one "
        "core, and the driver shares those cores.",
        *(SECTIONS[name](figures) for name, figures in report.figures().items()),
    )


if __name__ == "__main__":
    main()
