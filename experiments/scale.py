"""`make bench-scale`: graphs of ten and a hundred times FB15K-237's size, and a cluster."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from command import FOLDER, ROOT, listed, write_sections
from entries import measured
from graphs import Shape, write_graph
from pages import table

import kbfactor
from kbfactor.cli import quiet_tensorflow

SHAPES = {
    "1x": Shape(270_000, 14_500, 237),
    "10x": Shape(2_700_000, 145_000, 237),
    "100x": Shape(27_000_000, 1_450_000, 237),
    "dense": Shape(2_250_000, 47_000, 24),  # Hetionet's
}
# Under the default penalty, these graphs take several epochs to show any learning.
_ONE_EPOCH = "--model", "complex", "--epochs", 1, "--regularization", 0.01


def commands(name: str, options: tuple[object, ...], discovers: bool, work: Path) -> str:
    shape, run = SHAPES[name], work / "run"
    graph = write_graph(shape, work.parent / f"{name}.tsv")
    jobs = {
        "train": ["train", graph, *options, "--out", run, "--overwrite"],
        "evaluate": ["evaluate", run, "--json"],
        "predict": ["predict", run, "--head", 0, "--relation", 0, "--explain"],
        **({"discover": ["discover", run, "--top", 1000, "--explain"]} if discovers else {}),
    }
    costs = {job: measured(*words, out=work / f"{job}.out") for job, words in jobs.items()}
    rows = [[job, f"{own['seconds']:,.0f}", f"{own['peak_gb']:.1f}"] for job, own in costs.items()]
    metrics, manifest, history = (
        json.loads(path.read_bytes())
        for path in (work / "evaluate.out", run / "run.json", run / "history.json")
    )
    model = f"`{' '.join(map(str, options))}`" if options else "The default model"
    mrr = "{mrr:.3f} ({mrr_interval[0]:.3f} to {mrr_interval[1]:.3f})".format(**metrics)
    lead = (
        f"{model} on {shape.facts:,} facts among {shape.entities:,} entities, in one file. With "
        f"{manifest['settings']['dim']} dimensions, an epoch's steps take "
        f"{np.median([own['seconds'] for own in history]):.1f} seconds. The run takes "
        f"{sum(path.stat().st_size for path in run.iterdir()) / 1e9:.2f} GB on disk. Test MRR is "
        f"{mrr} on {metrics['queries']:,} queries."
    )
    return f"## {work.name}\n\n{lead}\n\n" + table(["command", "seconds", "peak GB"], rows)


def cluster(work: Path) -> str:
    rows = []
    for batch_size in (500, 4000):
        options: Any = {"model": "complex", "epochs": 1, "batch_size": batch_size, "check_every": 0}
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        command = [sys.executable, "-m", "kbfactor", "train", "fb15k-237", *flags, "--no-calibrate"]
        with ExitStack() as stack:
            ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
            spec = {"worker": [f"127.0.0.1:{own.getsockname()[1]}" for own in ports]}
        with ExitStack() as stack:
            for index in range(2):
                config = json.dumps({"cluster": spec, "task": {"type": "worker", "index": index}})
                own = os.environ | {"TF_CONFIG": config, "NUMBA_NUM_THREADS": "1"}
                words = [*command, "--out", str(work / "run"), "--overwrite"]
                stack.enter_context(subprocess.Popen(words, env=own, stdout=subprocess.DEVNULL))
        two = kbfactor.load(work / "run")
        one, other = (
            kbfactor.train("fb15k-237", **options, calibrate=False, kernel=kernel)
            for kernel in ("tuned", "portable")
        )
        for name, run in {"one worker": one, "two workers": two, "portable": other}.items():
            gaps = np.abs(run.entity_vectors() - one.entity_vectors()).to_numpy()
            traffic = run.summary["cluster"]
            rows.append(
                [
                    f"{batch_size:,}",
                    name,
                    f"{traffic['bytes_per_step'] / 1e6:.1f}" if traffic else "",
                    f"{run.summary['triples_per_second']:,.0f}",
                    *(f"{gap:.0e}" if gap else "" for gap in (np.median(gaps), gaps.max())),
                    f"{run.evaluate(split='valid').mrr:.4f}",
                ]
            )
    lead = (
        "One epoch of ComplEx on FB15K-237. The two workers share one machine's cores and talk "
        "over loopback, so this shows the cost of the exchange, and no gain. Gaps are those from "
        "one worker's entity weights. Training magnifies rounding, so `portable` is the yardstick: "
        "one worker, with the same sums in another order."
    )
    names = ["batch", "run", "MB a step, both ways", "triples a second"]
    names += ["median gap", "largest gap", "valid MRR"]
    return f"## Two workers\n\n{lead}\n\n" + table(names, rows, 2)


PARTS: dict[str, Callable[[Path], str]] = {
    "1x": partial(commands, "1x", _ONE_EPOCH, False),
    "10x": partial(commands, "10x", _ONE_EPOCH, False),
    "10x-default": partial(commands, "10x", (), False),
    "100x": partial(commands, "100x", _ONE_EPOCH, False),
    "dense": partial(commands, "dense", (), True),
    "cluster": cluster,
}


@click.command(help=__doc__)
@click.option("--parts", default=",".join(PARTS), show_default=True)
@click.option("--out", type=FOLDER, default=ROOT / "experiments/results", help="For the page.")
@click.option("--runs", type=FOLDER, default=ROOT / "runs/scale", help="For graphs and runs.")
def main(parts: str, out: Path, runs: Path) -> None:
    quiet_tensorflow()
    if unknown := set(listed(parts)) - set(PARTS):
        raise click.UsageError(f"No part is named {unknown.pop()}. Choose from {', '.join(PARTS)}.")
    lead = f"Made by `make bench-scale` on {os.cpu_count()} cores, with the graphs of `graphs.py`."
    write_sections(out / "scale.md", ["# Scale", lead], {n: PARTS[n] for n in listed(parts)}, runs)


if __name__ == "__main__":
    main()
