"""`kbfactor table`: the types and the missing values of a table's columns."""

from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.core.files import records
from kbfactor.core.text import counted
from kbfactor.tables.requests import ColumnOptions, ImputeRequest, TypesRequest


def _pairs(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    """Return the values of --type as a dict from each column's name to its type."""
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"it takes COLUMN=TYPE, as in age=count, not {value!r}.")
    return {name.strip(): kind.strip().lower() for name, kind in (x.rsplit("=", 1) for x in values)}


def _options(request: Any) -> options.Decorator:
    """Add the argument FILE and the request's options. `impute` declares its own --out."""
    return options.together(
        click.argument("file"),
        options.option_for(options.field_of(ColumnOptions, "types"), callback=_pairs),
        options.option_for(options.field_of(ColumnOptions, "header"), default=None),
        options.options_of(request, without=("types", "header", "out")),
        options.quiet,
        options.as_json,
    )


@click.group()
def table() -> None:
    """Infer the types of a table's columns, and fill its gaps.

    FILE is a CSV, TSV, xlsx or Parquet file. An RDF file is read as a table of its literals.
    """


@table.command()
@_options(TypesRequest)
def types(file: str, quiet: bool, as_json: bool, **choices: Any) -> None:
    """Say whether each column of FILE is real, positive, a count, ordinal or categorical."""
    from kbfactor.cli import output

    found = kbfactor.infer_types(file, progress=not quiet, **choices)
    if as_json:
        return output.print_json({"columns": records(found), **found.attrs})
    rows = [["column", "type", "weights", ""]]
    for column in records(found):
        weights = ", ".join(
            f"{kind} {x:.2f}" for kind, x in column["weights"].items() if x >= 0.005
        )
        notes = [" < ".join(column["order"] or ()), column["reason"]]
        if column["close_call"]:
            notes.insert(0, "close call")
        rows.append([column["name"], column["type"], weights, "; ".join(filter(None, notes))])
    output.print_table(rows, "llll")
    if found.attrs["K"] is not None:
        click.echo(f"\nK = {found.attrs['K']} latent features. {found.attrs['weights_are']}")


@table.command()
@options.option_for(options.field_of(ImputeRequest, "out"), required=True)
@_options(ImputeRequest)
def impute(file: str, quiet: bool, as_json: bool, **choices: Any) -> None:
    """Fill the empty cells of FILE, and leave all others as they are."""
    from kbfactor.cli import output

    done = kbfactor.impute(file, details=True, progress=not quiet, **choices)
    if as_json:
        tables = {"columns": records(done.types), "cells": records(done.cells)}
        output.print_json({"out": choices["out"], "filled": len(done.cells), **tables})
    else:
        output.print_line(f"Filled {counted(len(done.cells), 'cell')}. Saved in {choices['out']}")
