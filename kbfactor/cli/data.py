"""The commands that look at data before any training: `stats` and `split`."""

from typing import Any

import click

import kbfactor
from kbfactor.cli import options


@click.command()
@click.argument("data")
@options.data
@options.split_seed
@options.as_json
def stats(data: str, as_json: bool, **reading: Any) -> None:
    """Count DATA's facts, unseen pairs, overlaps and inverses."""
    from kbfactor.cli import output

    (output.print_json if as_json else output.print_stats)(kbfactor.stats(data, **reading))


@click.command()
@click.argument("file")
@click.option("--out", metavar="DIR", required=True, help="The folder for the splits.")
@click.option("--overwrite", is_flag=True, help="Replace the splits that are in that folder.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--valid", type=float, help="Its share of the facts.  [default: 0.1]")
@click.option("--test", type=float, help="Its share of the facts.  [default: 0.1]")
@click.option("--target", metavar="RELATION", help="Hold out only its facts.")
@options.data
@options.as_json
def split(file: str, out: str, as_json: bool, **choices: Any) -> None:
    """Split FILE into train, valid and test, keeping each fact with its mirror."""
    from kbfactor.cli import output

    counts = {name: len(ids) for name, ids in kbfactor.split(file, out=out, **choices).ids.items()}
    if as_json:
        output.print_json({"out": out, "triples": counts})
    else:
        sizes = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        output.print_line(f"Saved in {out}: {sizes}")
