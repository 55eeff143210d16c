"""`make bench-scale`: graphs of ten and a hundred times FB15K-237's size."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from costs import measured
from graphs import Shape, write_graph
from pages import table
from records import Report, chosen_parts, reported

SHAPES = {
    "1x": Shape(270_000, 14_500, 237),
    "10x": Shape(2_700_000, 145_000, 237),
    "100x": Shape(27_000_000, 1_450_000, 237),
    "dense": Shape(2_250_000, 47_000, 24),  # Hetionet's
}
# Under the default penalty, these graphs take several epochs to show any learning.
_ONE_EPOCH = "--model", "complex", "--epochs", 1, "--regularization", 0.01


def commands(name: str, options: tuple[object, ...], discovers: bool, work: Path) -> dict[str, Any]:
    """Return what each command costs on a generated graph, and a summary of the run."""
    shape = SHAPES[name]
    run = work / "run"
    graph = write_graph(shape, work.parent / f"{name}.tsv")
    jobs = {
        "train": ["train", graph, "--preset", "fast", *options, "--out", run, "--overwrite"],
        "evaluate": ["evaluate", run, "--json"],
        "predict": ["predict", run, "--head", 0, "--relation", 0, "--explain"],
        **({"discover": ["discover", run, "--top", 1000, "--explain"]} if discovers else {}),
    }
    costs = {job: measured(*words, out=work / f"{job}.out") for job, words in jobs.items()}
    metrics, manifest, history = (
        json.loads(path.read_bytes())
        for path in (work / "evaluate.out", run / "run.json", run / "history.json")
    )
    model = f"`{' '.join(map(str, options))}`" if options else "The default model"
    mrr = "{mrr:.3f} ({mrr_interval[0]:.3f} to {mrr_interval[1]:.3f})".format(**metrics)
    lead = (
        f"{model} on {shape.facts:,} facts among {shape.entities:,} entities, in one file. With "
        f"{manifest['settings']['dim']} dimensions, an epoch's steps take "
        f"{np.median([epoch['seconds'] for epoch in history]):.1f} seconds. The run takes "
        f"{sum(path.stat().st_size for path in run.iterdir()) / 1e9:.2f} GB on disk. Test MRR is "
        f"{mrr} on {metrics['queries']:,} queries."
    )
    return {"lead": lead, "costs": costs}


def section(name: str, figures: dict[str, Any]) -> str:
    rows = [
        [job, f"{cost['seconds']:,.0f}", f"{cost['peak_gb']:.1f}"]
        for job, cost in figures["costs"].items()
    ]
    return f"## {name}\n\n{figures['lead']}\n\n" + table(["command", "seconds", "peak GB"], rows)


PARTS: dict[str, Callable[[Path], dict[str, Any]]] = {
    "1x": partial(commands, "1x", _ONE_EPOCH, False),
    "10x": partial(commands, "10x", _ONE_EPOCH, False),
    "10x-default": partial(commands, "10x", (), False),
    "100x": partial(commands, "100x", _ONE_EPOCH, False),
    "dense": partial(commands, "dense", (), True),
}


@click.command(help=__doc__)
@click.option("--parts", default=",".join(PARTS), show_default=True)
@reported("scale", "bench-scale")
def main(report: Report, parts: str) -> None:
    for name in chosen_parts(parts, list(PARTS)):
        report.measure(name, PARTS[name])
    sections = (section(name, figures) for name, figures in report.figures().items())
    report.write_page("# Scale", "The graphs are those of `graphs.py`.", *sections)


if __name__ == "__main__":
    main()
