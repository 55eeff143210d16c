"""The curator's commands: the searches, `review`, `verdicts`, `apply` and `serve`."""

from typing import Any

import click

import kbfactor
from kbfactor.api.requests import (
    ApplyRequest,
    ReviewRequest,
    ServeRequest,
    StoreOption,
    VerdictsRequest,
)
from kbfactor.cli import options
from kbfactor.core.text import counted
from kbfactor.curation.requests import FindRequest, MatchRequest
from kbfactor.data.options import SPLITTING_OPTIONS, ReadOptions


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
@options.run_or_data(ReviewRequest)
@click.argument("sheets", metavar="SHEET...", nargs=-1, required=True)
@options.as_json
def review(data: str, sheets: tuple[str, ...], as_json: bool, **choices: Any) -> None:
    """Store the verdicts of reviewed sheets in RUN, or beside DATA. Answers follow them at once.

    Write yes or no in the column verdict of a sheet from discover, audit or duplicates. A later
    verdict replaces an earlier one, and unsure withdraws it. With DATA, --columns and --sheet are
    about DATA.
    """
    from kbfactor.api.opening import is_run
    from kbfactor.cli import output

    counts = kbfactor.review(data, *sheets, **choices)
    holder = "run" if is_run(data) else "graph"
    line = (
        "{accepted:,} accepted, {rejected:,} rejected, {unsure:,} unsure; {changed:,} new or "
        "changed.".format(**counts)
    )
    stored = counted(counts["stored"], "verdict")
    output.print_result(f"{line} The {holder} now holds {stored}.", counts, as_json)


@click.command()
@options.run_or_data(VerdictsRequest)
@options.as_json
def verdicts(data: str, as_json: bool, **choices: Any) -> None:
    """List the stored verdicts, and say which are pending, done or set aside."""
    from kbfactor.cli import output

    output.print_facts(kbfactor.verdicts(data, **choices), as_json)


@click.command()
@click.argument("data")
@click.argument("sheets", metavar="[SHEET]...", nargs=-1)
@click.option(
    "--more", metavar="FILE", multiple=True, help="A further file of DATA. --out is then a folder."
)
@options.options_of(ApplyRequest, StoreOption, ReadOptions, without=SPLITTING_OPTIONS)
@options.as_json
def apply(
    data: str, sheets: tuple[str, ...], more: tuple[str, ...], as_json: bool, **choices: Any
) -> None:
    """Write a copy of DATA, in its own format, with the verdicts' changes made.

    It follows the verdicts that are stored beside DATA, and those of each SHEET, which may also be
    a run. A run's verdicts are then stored beside DATA too. DATA itself is never changed.
    """
    from kbfactor.cli import output

    counts = kbfactor.apply([data, *more] if more else data, *sheets, **choices)
    out = choices["out"]
    added = counted(counts["added"], "fact")
    merged = counted(counts["merged"], "entity", "entities")
    line = f"Saved {out}: {added} added, {counts['removed']:,} removed, {merged} merged."
    output.print_result(line, {"out": out, **counts}, as_json)


@click.command(help=MatchRequest.__doc__)
@click.argument("left")
@click.argument("right")
@options.options_of(MatchRequest)
@options.quiet
@options.as_json
def match(left: str, right: str, quiet: bool, as_json: bool, **choices: Any) -> None:
    from kbfactor.cli import output

    rows = kbfactor.match(left, right, progress=not quiet, **choices)
    output.print_or_saved(rows, MatchRequest.noun, choices["out"], as_json)


@click.command()
@options.run_or_data(ServeRequest)
@options.quiet
def serve(data: str, quiet: bool, **choices: Any) -> None:
    """Start an HTTP service, with a page to explore the graph and to review facts."""
    kbfactor.serve(data, progress=not quiet, **choices)
