"""`kbfactor table`: the types and the missing values of a table's columns."""

from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.core.choices import IMPUTE_METHODS, TYPE_METHODS
from kbfactor.core.files import records
from kbfactor.data.options import TableOptions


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
        "--type",
        "types",
        metavar="COLUMN=TYPE",
        multiple=True,
        callback=_pairs,
        help="Set a column's type, or leave it out with COLUMN=skipped. May be repeated.",
    ),
    click.option(
        "--long", is_flag=True, help="Each row holds an entity, an attribute and a value."
    ),
    click.option(
        "--columns",
        metavar="E,A,V",
        help="With --long: the names or numbers of those three columns.",
    ),
    click.option(
        "--missing",
        metavar="TEXT",
        multiple=True,
        help="A value that marks a gap, such as -999, or age=99 for one column. May be repeated.",
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark.  [default: from the values]",
    ),
    click.option(
        "--header/--no-header",
        default=None,
        help="Whether the first row names the columns.  [default: from that row]",
    ),
    options.options_of(TableOptions, without=("columns", "skip_bad_rows")),
    click.option(
        "--seed",
        type=click.IntRange(min=0),
        default=0,
        show_default=True,
        help="The same seed gives the same result.",
    ),
    click.option(
        "--loops", type=int, help="How often nlfm runs its two samplers in turn.  [default: 20]"
    ),
    click.option(
        "--gltm-sweeps",
        type=int,
        help="Passes over the table in each run of GLTM, the sampler of types.  [default: 250]",
    ),
    click.option(
        "--glfm-sweeps",
        type=int,
        help="Passes in each run of GLFM, the sampler of row features.  "
        "[default: 100; 400 to fill]",
    ),
    click.option(
        "--rank",
        type=int,
        help="The length of GLTM's row vectors; under nlfm, in the first loop.  [default: 10]",
    ),
    click.option(
        "--alpha", type=float, help="How many features GLFM expects a row to have.  [default: 4]"
    ),
    click.option(
        "--gamma",
        type=float,
        help="How strongly GLTM pulls the types' weights towards equal.  [default: 100]",
    ),
    click.option("--overwrite", is_flag=True, help="Replace output files that exist."),
    options.quiet,
    options.as_json,
)


@click.group()
def table() -> None:
    """Infer the types of a table's columns, and fill its gaps.

    FILE is a CSV, TSV, xlsx or Parquet file. An RDF file is read as a table of its literals.
    """


@table.command()
@click.option(
    "--method",
    type=click.Choice(TYPE_METHODS),
    default="auto",
    show_default=True,
    help="auto is the most accurate. nlfm is the nested latent feature model, and gltm is its "
    "inner sampler alone.",
)
@click.option(
    "--plot", metavar="FILE", help="Draw each column's weights in a .png, .svg or .pdf file."
)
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
@click.option("--out", metavar="FILE", required=True, help="Where to write the filled table.")
@click.option(
    "--method",
    type=click.Choice(IMPUTE_METHODS),
    default="auto",
    show_default=True,
    help="auto is the most accurate. glfm and nlfm fill with a latent feature model, under the "
    "types that auto or nlfm finds.",
)
@click.option(
    "--intervals", metavar="FILE", help="Also write each fill's 90% interval, or its probability."
)
@click.option(
    "--features", metavar="FILE", help="Also write the binary features that GLFM gives each row."
)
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
