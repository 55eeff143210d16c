"""The commands that measure or export a run: `evaluate`, `report`, `compare` and `export`."""

from pathlib import Path
from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.cli.options import opened
from kbfactor.core.choices import PROTOCOLS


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
@options.ray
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
@click.option("--out", metavar="DIR", help="The folder for the embeddings.")
@click.option(
    "--accepted",
    metavar="FILE",
    help="The file for the accepted facts: .parquet, .ttl, .nt, .neo4j.csv, .csv, .tsv or .xlsx.",
)
@click.option("--overwrite", is_flag=True, help="Replace an earlier export.")
@options.names
@options.plugins
@options.as_json
def export(
    run: str, names: str | None, plugins: tuple[str, ...], as_json: bool, **choices: Any
) -> None:
    """Write RUN's embeddings, or the facts that were accepted in review.

    The embeddings are written as HDF5, and as TSV for the Embedding Projector. With --accepted,
    the stated facts that were rejected go to a second file, such as accepted.removals.ttl.
    """
    from kbfactor.cli import output
    from kbfactor.curation.write_back import removals_file
    from kbfactor.inference.exporting import FILES

    opened(run, names, plugins).export(**choices)
    out, files = choices["out"], list(FILES)
    if out is None:
        accepted = Path(choices["accepted"]).expanduser()
        out = str(accepted.parent)
        files = [own.name for own in (accepted, removals_file(accepted)) if own.exists()]
    if as_json:
        output.print_json({"out": out, "files": files})
    else:
        output.print_line(f"Saved{f' in {out}:' * (out != '.')} {', '.join(files)}")
