"""`make bench-gpu`: training and ranking speeds on the path that a GPU takes."""

import os
from typing import Any

import click
from pages import table

import kbfactor
from kbfactor.cli import quiet_tensorflow

_JOBS: dict[str, dict[str, Any]] = {
    "paper, distmult": {"preset": "paper"},
    "ijcai, complex": {"preset": "ijcai", "model": "complex"},
    "fast, complex": {"model": "complex", "calibrate": False},
}


@click.command(help=__doc__)
@click.option("--data", default="fb15k-237", show_default=True)
@click.option("--epochs", type=click.IntRange(min=1), default=3, show_default=True)
@click.option("--on-cpu", is_flag=True, help="Take that path even without a GPU.")
def main(data: str, epochs: int, on_cpu: bool) -> None:
    quiet_tensorflow()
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
    click.echo(f"{data} on the {backend.device()}, under {keras.backend.backend()}:\n")
    click.echo(table(["job", "triples a second", "queries a second", "test MRR"], rows))


if __name__ == "__main__":
    main()
