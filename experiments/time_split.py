"""`make time-split`: how much a random split flatters a model, on a graph with dated facts."""

from functools import partial
from pathlib import Path

import click
from pages import table
from records import Report, reported

import kbfactor

_SPLITS = {"at random": {}, "by time": {"split_by_time": "date"}}
_COLUMNS = ["split", "train", "test", "unseen entity", "unseen pair", "MRR", "Hits@1", "Hits@10"]


def compared(events: Path, model: str, _work: Path) -> str:
    rows = []
    for name, options in _SPLITS.items():
        run = kbfactor.train(events, preset="fast", model=model, **options)  # type: ignore[arg-type]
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
@click.argument("events", default="", type=click.Path())
@click.option("--model", "models", multiple=True, default=["complex", "complex+paths"])
@reported("time_split", "time-split", runs="time-split")
def main(report: Report, events: str, models: tuple[str, ...]) -> None:
    if not (report.recorded or Path(events).is_file()):
        raise click.UsageError("Give the file of events, as in make time-split EVENTS=FILE.")
    for model in models:
        report.measure(model, partial(compared, Path(events), model), [Path(events)])
    report.write_page(
        "# A split by time beside a random split",
        "The data is ICEWS14, a table of political events of 2014 with the "
        "columns head, relation, tail and date. Each row is one training with the default "
        "settings. The metrics are filtered, over both sides of the test split, and the MRR has "
        "its 95% interval. An unseen entity or pair is one that training does not hold.",
        *report.figures().values(),
    )


if __name__ == "__main__":
    main()
