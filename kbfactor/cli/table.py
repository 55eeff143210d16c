"""`kbfactor table`: the types and the missing values of a table's columns."""

from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.outputs import records
from kbfactor.tables.choices import IMPUTE_METHODS, TYPE_METHODS


def _pairs(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"it takes COLUMN=TYPE, as in age=count, not {value!r}.")
    return {name.strip(): kind.strip().lower() for name, kind in (x.rsplit("=", 1) for x in values)}


_shared = options.together(
    click.argument("file"),
    click.option(
        "--type", "types", metavar="COLUMN=TYPE", multiple=True, callback=_pairs, help="Fix a type."
    ),
    click.option("--long", is_flag=True, help="The rows are of entity, attribute and value."),
    click.option("--columns", metavar="E,A,V", help="With --long: those three, by name or number."),
    click.option("--missing", metavar="TEXT", multiple=True, help="Marks a gap; may be repeated."),
    click.option("--decimal", type=click.Choice([".", ","]), help="[default: from the values]"),
    click.option("--header/--no-header", default=None, help="[default: from the first row]"),
    options.encoding,
    options.sheet,
    click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True),
    click.option("--loops", type=int, help="Of the nesting.  [default: 20]"),
    click.option("--gltm-sweeps", type=int, help="In each run of GLTM.  [default: 250]"),
    click.option(
        "--glfm-sweeps", type=int, help="In each run of GLFM.  [default: 100; 400 to fill]"
    ),
    click.option("--rank", type=int, help="GLTM's K, or the nesting's first.  [default: 10]"),
    click.option("--alpha", type=float, help="The buffet's concentration.  [default: 4]"),
    click.option("--gamma", type=float, help="The prior count of each type.  [default: 100]"),
    click.option("--overwrite", is_flag=True, help="Replace the files that it writes."),
    options.quiet,
    options.as_json,
)


@click.group()
def table() -> None:
    """Infer the types of a table's columns, and fill its gaps.

    FILE is CSV, TSV, xlsx or Parquet; or N-Triples or Turtle, for its literals.
    """


@table.command()
@click.option("--method", type=click.Choice(TYPE_METHODS), default="auto", show_default=True)
@click.option("--plot", metavar="FILE", help="Draw the weights and the trace of K: png, svg, pdf.")
@_shared
def types(file: str, quiet: bool, as_json: bool, **choices: Any) -> None:
    """Say whether each column of FILE is real, positive, a count, ordinal or categorical."""
    from kbfactor.cli import output

    found = kbfactor.infer_types(file, progress=not quiet, **choices)
    if as_json:
        return output.print_json({"columns": records(found), **found.attrs})
    rows = [["column", "type", "weights", ""]]
    for own in records(found):
        weights = ", ".join(f"{kind} {x:.2f}" for kind, x in own["weights"].items() if x >= 0.005)
        notes = ["close call" * own["close_call"], " < ".join(own["order"] or ()), own["reason"]]
        rows.append([own["name"], own["type"], weights, "; ".join(filter(None, notes))])
    output.print_table(rows, "llll")
    if found.attrs["K"] is not None:
        click.echo(f"\nK = {found.attrs['K']} latent features. {found.attrs['weights_are']}")


@table.command()
@click.option("--out", metavar="FILE", required=True, help="The table with its gaps filled.")
@click.option("--method", type=click.Choice(IMPUTE_METHODS), default="auto", show_default=True)
@click.option("--intervals", metavar="FILE", help="Each filled cell's 90% interval or probability.")
@click.option("--features", metavar="FILE", help="Each row's binary features, from GLFM.")
@_shared
def impute(file: str, quiet: bool, as_json: bool, **choices: Any) -> None:
    """Fill the empty cells of FILE, and leave all others as they are."""
    from kbfactor.cli import output

    done = kbfactor.impute(file, details=True, progress=not quiet, **choices)
    if as_json:
        tables = {"columns": records(done.types), "cells": records(done.cells)}
        output.print_json({"out": choices["out"], "filled": len(done.cells), **tables})
    else:
        output.print_line(f"Filled {len(done.cells):,} cells. Saved in {choices['out']}")
