"""The curator's commands: `discover`, `audit`, `duplicates` and `review`."""

from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.curation.requests import FindRequest
from kbfactor.data.options import TableOptions


def search_command(request: type[FindRequest]) -> click.Command:
    """Make the command `discover`, `audit` or `duplicates` from its request class."""

    @click.command(request.command, help=request.__doc__)
    @options.run_or_data(request)
    @options.quiet
    @options.as_json
    def search(data: str, quiet: bool, as_json: bool, **choices: Any) -> None:
        from kbfactor.cli import output

        rows = getattr(kbfactor, request.command)(data, progress=not quiet, **choices)
        output.print_or_saved(rows, request.noun, choices["out"], as_json)

    return search


@click.command()
@click.argument("run")
@click.argument("sheets", metavar="SHEET...", nargs=-1, required=True)
@options.options_of(TableOptions)
@options.plugins
@options.as_json
def review(run: str, sheets: tuple[str, ...], as_json: bool, **reading: Any) -> None:
    """Store the verdicts of reviewed sheets in RUN, which learns from them at once.

    Write yes or no in the column verdict of a sheet from discover, audit or duplicates. A later
    verdict replaces an earlier one, and unsure withdraws it.
    """
    from kbfactor.api.run import open_run
    from kbfactor.cli import output

    counts = open_run(run).review(*sheets, **reading)
    if as_json:
        output.print_json(counts)
    else:
        output.print_line(
            "{accepted:,} accepted, {rejected:,} rejected, {unsure:,} unsure; {changed:,} new or "
            "changed. The run now holds {stored:,} verdicts.".format(**counts)
        )
