"""The commands that clean a graph and learn from its curator: `audit`, `duplicates`, `review`."""

from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.cli.options import opened

_top = click.option("--top", type=click.IntRange(min=1), default=100, show_default=True)


@click.command()
@click.argument("run", metavar="RUN|DATA")
@click.option("--relation", help="List only this relation's facts.")
@options.entity
@_top
@options.explain
@options.review_sheet
@options.reading
@options.names
@options.ray
@options.plugins
@options.quiet
@options.as_json
def audit(run: str, plugins: tuple[str, ...], quiet: bool, as_json: bool, **choices: Any) -> None:
    """List the stated facts that are most likely to be wrong.

    Each is judged by the rest of the graph, without itself and its mirror.
    """
    from kbfactor.cli import output

    options.import_plugins(plugins)
    rows = kbfactor.audit(run, progress=not quiet, **choices)
    output.print_or_saved(rows, "facts", choices["out"], as_json)


@click.command()
@click.argument("run", metavar="RUN|DATA")
@_top
@options.explain
@options.review_sheet
@options.reading
@options.names
@options.nodes
@options.attributes
@options.plugins
@options.as_json
def duplicates(run: str, plugins: tuple[str, ...], as_json: bool, **choices: Any) -> None:
    """List pairs of entities that are likely one."""
    from kbfactor.cli import output

    options.import_plugins(plugins)
    output.print_or_saved(kbfactor.duplicates(run, **choices), "pairs", choices["out"], as_json)


@click.command()
@click.argument("run")
@click.argument("sheets", metavar="SHEET...", nargs=-1, required=True)
@options.reading
@options.plugins
@options.as_json
def review(
    run: str, sheets: tuple[str, ...], plugins: tuple[str, ...], as_json: bool, **reading: Any
) -> None:
    """Store the verdicts of reviewed sheets in RUN, which learns from them at once.

    Write yes or no in the column verdict of a sheet from discover, audit or duplicates. A later
    verdict replaces an earlier one, and unsure withdraws it.
    """
    from kbfactor.cli import output

    counts = opened(run, None, plugins).review(*sheets, **reading)
    if as_json:
        output.print_json(counts)
    else:
        output.print_line(
            "{accepted:,} accepted, {rejected:,} rejected, {unsure:,} unsure; {changed:,} new or "
            "changed. The run now holds {stored:,} verdicts.".format(**counts)
        )
