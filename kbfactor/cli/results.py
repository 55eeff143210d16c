"""The commands that measure or export a run: `evaluate`, `report`, `compare` and `export`."""

from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.cli.opening import opened
from kbfactor.ranking.options import PROTOCOLS


@click.command()
@click.argument("run")
@options.ranked_split
@options.sides
@options.relation
@options.candidates
@options.names
@click.option(
    "--protocol",
    type=click.Choice(PROTOCOLS),
    default="kbi",
    show_default=True,
    help="old, for a model with f, ranks only trained pairs and leaks the test set.",
)
@options.ties
@options.sample
@options.facts
@click.option("--test", metavar="FILE", help="The facts to rank, in place of the run's test split.")
@options.reading
@click.option("--by-relation", is_flag=True, help="Add a row for each relation.")
@options.plugins
@options.as_json
def evaluate(
    run: str,
    by_relation: bool,
    names: str | None,
    plugins: tuple[str, ...],
    as_json: bool,
    **choices: Any,
) -> None:
    """Rank RUN's held-out facts among all entities."""
    from kbfactor.cli import output

    result = opened(run, names, plugins).evaluate(**choices)
    if as_json:
        output.print_json(result.to_dict())
    else:
        output.print_evaluation(result, by_relation)


@click.command()
@click.argument("run")
@click.option("--out", metavar="FILE.html", required=True)
@options.overwrite_file
@click.option(
    "--top", type=click.IntRange(0, 1000), default=20, show_default=True, help="New facts shown."
)
@options.missing_share
@options.names
@options.plugins
@options.quiet
@options.as_json
def report(
    run: str,
    out: str,
    names: str | None,
    plugins: tuple[str, ...],
    quiet: bool,
    as_json: bool,
    **choices: Any,
) -> None:
    """Write one self-contained page that says how far to trust RUN."""
    from kbfactor.cli import output

    opened(run, names, plugins).report(out, progress=not quiet, **choices)
    if as_json:
        output.print_json({"out": out})
    else:
        output.print_line(f"Saved in {out}")


@click.command()
@click.argument("first", metavar="RUN")
@click.argument("second", metavar="RUN")
@options.ranked_split
@options.sides
@options.relation
@options.ties
@options.sample
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Of the bootstrap.")
@options.plugins
@options.as_json
def compare(
    first: str, second: str, plugins: tuple[str, ...], as_json: bool, **choices: Any
) -> None:
    """Give the second RUN's metrics minus the first's, with a paired interval."""
    from kbfactor.cli import output

    options.import_plugins(plugins)
    result = {"runs": [first, second], **kbfactor.compare(first, second, **choices)}
    (output.print_json if as_json else output.print_comparison)(result)


@click.command()
@click.argument("run")
@click.option("--out", metavar="DIR", required=True, help="The folder for the files.")
@click.option("--overwrite", is_flag=True, help="Replace an export that is in that folder.")
@options.names
@options.plugins
@options.as_json
def export(
    run: str, out: str, overwrite: bool, names: str | None, plugins: tuple[str, ...], as_json: bool
) -> None:
    """Write RUN's embeddings as HDF5, and as TSV for the Embedding Projector."""
    from kbfactor.cli import output
    from kbfactor.inference.exporting import FILES

    opened(run, names, plugins).export(out, overwrite=overwrite)
    if as_json:
        output.print_json({"out": out, "files": FILES})
    else:
        output.print_line(f"Saved in {out}: {', '.join(FILES)}")
