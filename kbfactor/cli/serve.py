"""The command `serve`."""

from typing import Any

import click

import kbfactor
from kbfactor.api.requests import ServeRequest
from kbfactor.cli import options


@click.command()
@options.run_or_data(ServeRequest)
@options.quiet
def serve(data: str, quiet: bool, **choices: Any) -> None:
    """Start an HTTP service, with a page to explore the graph and to review facts."""
    kbfactor.serve(data, progress=not quiet, **choices)
