"""`make bench-ray`: the accuracy, speed, traffic and memory of partitioned training, on Linux."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import click
import numpy as np
import psutil
from cells import peak_gb
from command import FOLDER, ROOT, listed, write_sections
from graphs import write_graph
from loopback import add_node, loopback_cluster
from pages import table
from scale import SHAPES

import kbfactor
from kbfactor.cli import quiet_tensorflow
from kbfactor.core.budget import never
from kbfactor.core.workers import on_ray
from kbfactor.ranking.held_out import held_out_blocks
from kbfactor.training.configure.request import settle
from kbfactor.training.reranker.examples import shortlists_of
from kbfactor.training.reranker.rehearsal import EvidenceModels

_QUERIES = 6000
_NODE = {"object_store_memory": int(2.2e9), "memory": int(4e9)}


def accuracy(work: Path) -> str:
    rows = []
    for name in ("fb15k-237", "wn18rr"):
        alone = kbfactor.train(name, model="complex")
        with two_nodes() as address:
            cut = kbfactor.train(name, model="complex", partitions=4, ray=address)
        mrrs = (
            run.evaluate(split=split).mrr for split in ("valid", "test") for run in (alone, cut)
        )
        rows.append([name, *(f"{mrr:.4f}" for mrr in mrrs)])
    header = ["data", "validation, one machine", "in 4 partitions", "test, one machine"]
    lead = "The MRR of `--model complex` with one seed."
    return f"## Accuracy\n\n{lead}\n\n" + table([*header, "in 4 partitions"], rows)


def speed(work: Path) -> str:
    data = kbfactor.load_dataset(write_graph(shape := SHAPES["10x"], work.parent / "10x.tsv"))
    options: Any = {"model": "complex", "epochs": 1, "check_every": 0, "calibrate": False}
    cores, runs = sorted(os.sched_getaffinity(0)), []
    epochs, lists = list[float](), list[float]()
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
    are_same = np.array_equal(*(run.entity_vectors() for run in runs))
    jobs = {"an epoch": epochs, f"{sum(len(b.queries) for b in blocks):,} shortlists": lists}
    rows = [
        [job, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"] for job, (one, two) in jobs.items()
    ]
    lead = (
        f"ComplEx of 200 dimensions on {shape.facts:,} generated facts, in 4 partitions. The times "
        f"include sending the data. On two nodes, {moved:.0f} bytes crossed the network for each "
        f"fact trained, and the weights were {'the same as' if are_same else 'NOT those'} on one."
    )
    header = ["work", "seconds on one node", "on two", "times as fast"]
    return f"## Two nodes against one\n\n{lead}\n\n" + table(header, rows)


def large(work: Path) -> str:
    from kbfactor.models.backend.loops import Watcher

    class UntilLearned(Watcher):
        def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
            self.model.stop_training |= logs["valid_mrr"] >= 2 * counted["valid"]

    data = kbfactor.load_dataset(write_graph(shape := SHAPES["100x"], work.parent / "100x.tsv"))
    counted = _frequency_mrrs(data)
    with two_nodes() as address, _worker_peaks() as peaks:
        before, started = _loopback_bytes(), perf_counter()
        run = kbfactor.train(data, model="complex", ray=address, callbacks=[UntilLearned()])
        seconds, moved = perf_counter() - started, _loopback_bytes() - before
    history, ours = run.history, run.evaluate().to_dict()
    rows = {
        "dimensions; partitions": "{dim}; {partitions}".format(**run.settings),
        "validation MRR after each epoch": ", ".join(f"{own:.4f}" for own in history["valid_mrr"]),
        "seconds for an epoch's rounds": f"{history['seconds'].median():,.0f}",
        "seconds for all of training": f"{seconds:,.0f}",
        "bytes moved for each fact trained": f"{moved / shape.facts / len(history):,.0f}",
        "the driver's peak, in GB": f"{peak_gb():.1f}",
        "a worker's peak, with the shared memory that it has used": f"{peaks['VmHWM']:.1f}",
        "a worker's peak of its own memory": f"{peaks['RssAnon']:.1f}",
        "test MRR": "{mrr:.4f} ({mrr_interval[0]:.4f} to {mrr_interval[1]:.4f})".format(**ours),
        "test MRR of mfreq-relation": f"{counted['test']:.4f}",
    }
    lead = (
        f"`--model complex` on {shape.facts:,} generated facts among {shape.entities:,} entities, "
        "stopped once its validation MRR was twice the frequency baseline's. "
        f"Each of two nodes offers {_NODE['memory'] / 1e9:g} GB to "
        f"its tasks, and has {_NODE['object_store_memory'] / 1e9:g} GB of shared memory, past "
        "which Ray spills to disk."
    )
    return f"## 27 million facts\n\n{lead}\n\n" + table(["", "measured"], rows.items())


def _frequency_mrrs(data: kbfactor.Dataset) -> dict[str, float]:
    run = kbfactor.train(data, model="mfreq-relation")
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
    """The highest GB that /proc shows for any of Ray's workers, from a look each second."""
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
@click.option("--out", type=FOLDER, default=ROOT / "experiments/results", help="For the page.")
@click.option("--runs", type=FOLDER, default=ROOT / "runs/scale", help="For graphs and runs.")
def main(parts: str, out: Path, runs: Path) -> None:
    quiet_tensorflow()
    known: dict[str, Callable[[Path], str]] = {"accuracy": accuracy, "speed": speed, "large": large}
    if unknown := set(listed(parts)) - set(known):
        raise click.UsageError(f"No part is named {unknown.pop()}. Choose from {', '.join(known)}.")
    lead = (
        "Made by `make bench-ray`, with real Ray nodes on one machine's loopback address. Each "
        "node is pinned to one core, and the driver shares those cores."
    )
    write_sections(out / "ray.md", ["# On Ray", lead], {n: known[n] for n in listed(parts)}, runs)


if __name__ == "__main__":
    main()
