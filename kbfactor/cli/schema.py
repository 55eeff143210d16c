"""The command `schema`."""

from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.data.options import SPLITTING_OPTIONS, SchemaRequest

_MAX_SHOWN = 3  # exceptions of a rule


@click.command()
@click.argument("data", metavar="RUN|DATA")
@options.options_of(SchemaRequest, without=SPLITTING_OPTIONS)
@options.plugins
@options.as_json
def schema(data: str, as_json: bool, **choices: Any) -> None:
    """Say what holds in a graph, and which facts break it.

    That is what its file declares, and what its facts show. To correct it, write it with --out
    schema.csv, edit that table, and give it to any command as --schema.
    """
    from kbfactor.cli import output
    from kbfactor.core.files import records

    rows = kbfactor.schema(data, **choices)
    if as_json:
        output.print_json(records(rows))
        return
    for row in rows.itertuples():
        plural = "" if row.exceptions == 1 else "s"
        counts = f"support {row.support:,}, {row.exceptions:,} exception{plural}"
        output.print_line(f"{row.sentence} ({row.source}; {counts})")
        for fact in row.exception_facts[:_MAX_SHOWN]:
            output.print_line(f"    {', '.join(fact)}")
        if row.exceptions > _MAX_SHOWN:
            output.print_line(f"    and {row.exceptions - _MAX_SHOWN:,} more, which --json lists")
    if rows.empty:
        output.print_line("The file declares no rule, and its facts show none.")
    if retired := rows.attrs["retired"]:
        output.print_line(f"Retired terms, which are never proposed: {retired:,}")
    if choices["out"]:
        output.print_line(f"Saved in {choices['out']}")
