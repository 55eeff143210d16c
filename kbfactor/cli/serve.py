"""The command `serve`."""

from typing import Any

import click

import kbfactor
from kbfactor.cli import options


@click.command()
@click.argument("run", metavar="RUN|DATA")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks one."
)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any but loopback needs --token."
)
@click.option(
    "--token",
    envvar="KBFACTOR_TOKEN",
    show_envvar=True,
    help="A secret that every request must carry.",
)
@click.option(
    "--allow-host",
    metavar="NAME",
    multiple=True,
    help="A name by which clients reach this machine. It may be repeated.",
)
@click.option(
    "--verdicts",
    metavar="FILE",
    help="With DATA, the file that keeps the verdicts.  [default: NAME.verdicts.json]",
)
@options.reading
@options.names
@options.nodes
@options.attributes
@options.plugins
@options.quiet
def serve(run: str, plugins: tuple[str, ...], quiet: bool, **choices: Any) -> None:
    """Start an HTTP service, with a page to explore the graph and to review facts.

    With DATA in place of a run, a pretrained model answers from all of its facts.
    """
    options.import_plugins(plugins)
    kbfactor.serve(run, progress=not quiet, **choices)
