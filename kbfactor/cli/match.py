"""The command `match`."""

from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.curation.requests import MatchRequest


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
