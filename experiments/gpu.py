"""`make bench-gpu`: training and ranking speeds on the path that a GPU takes."""

import os
from functools import partial
from typing import Any

import click
from pages import table
from records import Report, reported

import kbfactor

_JOBS: dict[str, dict[str, Any]] = {
    "paper, distmult": {"preset": "paper"},
    "ijcai, complex": {"preset": "ijcai", "model": "complex"},
    "fast, complex": {"preset": "fast", "model": "complex", "calibrate": False},
}


def measure(data: str, epochs: int, on_cpu: bool) -> str:
    """Return the section of one data set."""
    os.environ["KBFACTOR_GPU_PATH"] = "1"
    import keras

    from kbfactor.models import backend

    if backend.device() == "CPU" and not on_cpu:
        raise click.ClickException(
            'Keras sees no GPU. Install the extra, as in pip install ".[gpu]", or time this path '
            "on the CPU with OPTIONS=--on-cpu."
        )
    rows = []
    for name, options in _JOBS.items():
        run = kbfactor.train(data, epochs=epochs, check_every=0, **options)
        _, result = (run.evaluate(sides="both") for _ in range(2))  # the first compiles
        speeds = run.summary["triples_per_second"], result.queries_per_second
        rows.append([name, *map("{:,.0f}".format, speeds), f"{result.mrr:.3f}"])
    title = f"## {data} on the {backend.device()}, under {keras.backend.backend()}"
    return f"{title}\n\n" + table(["job", "triples a second", "queries a second", "test MRR"], rows)


@click.command(help=__doc__)
@click.option("--data", default="fb15k-237", show_default=True)
@click.option("--epochs", type=click.IntRange(min=1), default=3, show_default=True)
@click.option("--on-cpu", is_flag=True, help="Take that path even without a GPU.")
@reported("gpu", "bench-gpu")
def main(report: Report, data: str, epochs: int, on_cpu: bool) -> None:
    name = f"{data} on a {'CPU' if on_cpu else 'GPU'}"
    report.measure_afresh(name, partial(measure, data, epochs, on_cpu))
    report.write_page("# The path that a GPU takes", *report.figures().values())


if __name__ == "__main__":
    main()
