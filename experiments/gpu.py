"""`make bench-gpu`: hold a GPU's training and ranking equal to the CPU's, and time both.

It needs no network, and runs under whichever Keras backend is installed. The CPU's side runs in a
process of its own, since a backend cannot change its device. Any disagreement is an error.
"""

import multiprocessing
import os
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

import click
import numpy as np
from graphs import Shape, write_graph
from pages import NOT_RUN, table
from records import Report, reported

import kbfactor

# From an accumulator of 0, AdaGrad's first step follows a gradient's sign, which rounding may flip.
_BRIEF = {"epochs": 3, "dim": 32, "check_every": 1, "initial_accumulator": 1e-6}
_PAPER = {"preset": "paper", "negatives": 50, **_BRIEF}
# These train on geo. Between them they take every preset, scorer, loss and joint objective.
CHECKED: dict[str, dict[str, Any]] = {
    "paper, transe": {**_PAPER, "model": "transe"},
    "paper, e+f, additive score": {**_PAPER, "model": "e+f", "joint": "as"},
    "paper, distmult+f, penalised": {**_PAPER, "model": "distmult+f", "penalty": 0.001},
    "paper, distmult+mfreq-entity": {**_PAPER, "model": "distmult+mfreq-entity", "joint": "as"},
    "ijcai, complex": {"preset": "ijcai", "model": "complex", **_BRIEF},
    "fast, complex": {"model": "complex", **_BRIEF},
    "fast, complex+paths": {"rehearsals": 0, **_BRIEF},
    "instant": {"preset": "instant"},
}
# These train on a generated graph of FB15K-237's size.
TIMED: dict[str, dict[str, Any]] = {
    "paper, distmult": {"preset": "paper"},
    "ijcai, complex": {"preset": "ijcai", "model": "complex"},
    "fast, complex": {"model": "complex", "calibrate": False},
}
_SHAPE = Shape(facts=300_000, entities=15_000, relations=237)
_LOSS_GAP = 1e-3  # relative
_EQUAL_RANKS = 0.99  # rounding may swap two nearly equal scores
_SECONDS = 540  # by which the CPU's timings are given up

Results = dict[str, dict[str, Any]]


def trained(jobs: list[str], work: Path, side: str) -> Results:
    """Train each job, and return its losses with the ranks by the run that the GPU saved."""
    results = {}
    for name in jobs:
        folder = work / str([*CHECKED].index(name))
        out = folder if side == "gpu" else None
        run = kbfactor.train("geo", **CHECKED[name], out=out, progress=False)
        saved = kbfactor.load(folder)
        ranks = saved.evaluate(sides="both").ranks["rank"].tolist()
        if "f" in saved.settings["model"].split("+"):
            ranks += saved.evaluate(protocol="old").ranks["rank"].tolist()
        results[name] = {"losses": run.history["loss"].tolist(), "ranks": ranks}
    return results


def timed(name: str, work: Path) -> list[str]:
    """Return the triples that a job trains on in a second, and the queries that it ranks."""
    data = write_graph(_SHAPE, work / "graph.tsv")
    run = kbfactor.train(data, epochs=2, check_every=0, progress=False, **TIMED[name])
    _, result = (run.evaluate(sides="both") for _ in range(2))  # the first compiles
    return [f"{run.summary['triples_per_second']:,.0f}", f"{result.queries_per_second:,.0f}"]


def _avoid_the_gpu() -> None:
    os.environ.update(KBFACTOR_DEVICE="cpu", KBFACTOR_GPU_PATH="0")


def compared(gpu: Results, cpu: Results) -> list[list[str]]:
    """Return a row for each job, which ends in whether the two devices agree."""
    rows = []
    for name, found in gpu.items():
        losses = np.array(cpu[name]["losses"])
        gap = np.max(np.abs(found["losses"] - losses) / np.abs(losses), initial=0)
        equal = np.mean(np.equal(found["ranks"], cpu[name]["ranks"]))
        agrees = gap <= _LOSS_GAP and equal >= _EQUAL_RANKS
        rows.append([name, f"{gap:.1e}", f"{equal:.2%}", "yes" if agrees else "NO"])
    return rows


def measure(jobs: list[str], is_timed: bool) -> dict[str, Any]:
    """Return the rows of both tables."""
    deadline = monotonic() + _SECONDS
    speeds = []
    spawning = multiprocessing.get_context("spawn")
    with TemporaryDirectory() as folder, spawning.Pool(1, _avoid_the_gpu) as cpu:
        work = Path(folder)
        checks = compared(trained(jobs, work, "gpu"), cpu.apply(trained, (jobs, work, "cpu")))
        on_gpu = {name: timed(name, work) for name in TIMED if is_timed}
        for name, figures in on_gpu.items():
            try:
                others = cpu.apply_async(timed, (name, work)).get(deadline - monotonic())
            except multiprocessing.TimeoutError:
                others = [NOT_RUN] * 2
            speeds.append([name, figures[0], others[0], figures[1], others[1]])
    return {"checks": checks, "speeds": speeds}


def section(name: str, figures: dict[str, Any]) -> str:
    header = ["job on geo", "widest gap in the loss", "equal ranks", "agrees with the CPU"]
    parts = [f"## {name}", table(header, figures["checks"])]
    if figures["speeds"]:
        header = ["job", "triples a second", "on the CPU", "queries a second", "on the CPU"]
        parts += [f"On a generated graph of {_SHAPE.facts:,} facts:"]
        parts += [table(header, figures["speeds"])]
    return "\n\n".join(parts)


@click.command(help=__doc__)
@click.option("--job", "jobs", multiple=True, type=click.Choice([*CHECKED]), help="Check only it.")
@click.option("--timed/--untimed", "is_timed", default=True, help="Time the larger jobs too.")
@click.option("--on-cpu", "imitates", is_flag=True, help="Take a GPU's path without a GPU.")
@reported("gpu", "bench-gpu")
def main(report: Report, jobs: tuple[str, ...], is_timed: bool, imitates: bool) -> None:
    if not find_spec("tensorflow"):
        os.environ.setdefault("KERAS_BACKEND", "jax")
    os.environ["KBFACTOR_GPU_PATH"] = "1"
    import keras

    from kbfactor.models import backend

    if backend.device() == "CPU" and not (imitates or report.recorded):
        raise click.ClickException(
            'Keras sees no GPU. Install the extra, as in pip install ".[gpu]", or take its path '
            "on the CPU with OPTIONS=--on-cpu."
        )
    name = f"A GPU's path on the {backend.device()}, under {keras.backend.backend()}"
    report.measure_afresh(name, partial(measure, [*(jobs or CHECKED)], is_timed))
    report.write_page("# The GPU", *(section(*pair) for pair in report.figures().items()))
    checks = report.figures().get(name, {}).get("checks", [])
    if failed := [row[0] for row in checks if row[-1] != "yes"]:
        raise click.ClickException(f"These differ from the CPU: {'; '.join(failed)}.")


if __name__ == "__main__":
    main()
