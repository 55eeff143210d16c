"""`make time-split`: how much a random split flatters a model, on a graph with dated facts."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
from command import FOLDER, ROOT, write_sections
from pages import table

import kbfactor
from kbfactor.cli import quiet_tensorflow

_SPLITS = {"at random": {}, "by time": {"split_by_time": "date"}}
_COLUMNS = ["split", "train", "test", "unseen entity", "unseen pair", "MRR", "Hits@1", "Hits@10"]


def compared(events: Path, model: str, _work: Path) -> str:
    rows = []
    for name, options in _SPLITS.items():
        run = kbfactor.train(events, model=model, **options)  # type: ignore[arg-type]
        stats, result = kbfactor.stats(run.data), run.evaluate()
        low, high = result.mrr_interval
        rows.append(
            [
                name,
                *(f"{stats['triples'][split]:,}" for split in ("train", "test")),
                *(f"{stats[f'{kind}_oov_rate']:.1%}" for kind in ("entity", "pair")),
                f"{result.mrr:.3f} ({low:.3f} to {high:.3f})",
                *(f"{result.ranks[f'hits@{n}'].mean():.3f}" for n in (1, 10)),
            ]
        )
    return f"## `--model {model}`\n\n" + table(_COLUMNS, rows)


@click.command(help=__doc__)
@click.argument("events", type=click.Path(exists=True, path_type=Path))
@click.option("--model", "models", multiple=True, default=["complex", "complex+paths"])
@click.option("--out", type=FOLDER, default=ROOT / "experiments/results", help="For the page.")
@click.option("--runs", type=FOLDER, default=ROOT / "runs/time-split", help="For finished parts.")
def main(events: Path, models: tuple[str, ...], out: Path, runs: Path) -> None:
    quiet_tensorflow()
    sections = [
        "# A split by time beside a random split",
        "Made by `make time-split` from ICEWS14, a table of political events of 2014 with the "
        "columns head, relation, tail and date. Each row is one training with the default "
        "settings. The metrics are filtered, over both sides of the test split, and the MRR has "
        "its 95% interval. An unseen entity or pair is one that training does not hold.",
    ]
    parts: dict[str, Callable[[Path], str]] = {
        model: partial(compared, events, model) for model in models
    }
    write_sections(out / "time_split.md", sections, parts, runs)


if __name__ == "__main__":
    main()
