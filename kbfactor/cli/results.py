"""The commands that measure or export a run: `evaluate`, `report`, `compare` and `export`."""

from typing import Any

import click

import kbfactor
from kbfactor.api.requests import CompareRequest, ExportRequest, ReportRequest
from kbfactor.cli import options
from kbfactor.inference.requests import EvaluateRequest


@click.command()
@click.argument("run")
@options.options_of(EvaluateRequest)
@options.loading
@click.option("--by-relation", is_flag=True, help="Add a row for each relation.")
@options.plugins
@options.as_json
def evaluate(run: str, by_relation: bool, as_json: bool, **choices: Any) -> None:
    """Rank RUN's held-out facts among all entities."""
    from kbfactor.api.run import open_run
    from kbfactor.cli import output

    opened = open_run(run, choices.pop("names"), choices.pop("schema"))
    result = opened.evaluate(**choices)
    if as_json:
        output.print_json(result.to_dict())
    else:
        output.print_evaluation(result, by_relation)


@click.command()
@click.argument("run")
@options.options_of(ReportRequest)
@options.loading
@options.plugins
@options.quiet
@options.as_json
def report(run: str, out: str, quiet: bool, as_json: bool, **choices: Any) -> None:
    """Write one self-contained page that says how far to trust RUN."""
    from kbfactor.api.run import open_run
    from kbfactor.cli import output

    opened = open_run(run, choices.pop("names"), choices.pop("schema"))
    opened.report(out, progress=not quiet, **choices)
    output.print_result(f"Saved in {out}", {"out": out}, as_json)


@click.command()
@click.argument("first", metavar="RUN")
@click.argument("second", metavar="RUN")
@options.options_of(CompareRequest)
@options.plugins
@options.as_json
def compare(first: str, second: str, as_json: bool, **choices: Any) -> None:
    """Give the second RUN's metrics minus the first's, with a paired interval."""
    from kbfactor.cli import output

    result = {"runs": [first, second], **kbfactor.compare(first, second, **choices)}
    if as_json:
        output.print_json(result)
    else:
        output.print_comparison(result)


@click.command()
@options.run_or_data(ExportRequest)
@options.as_json
def export(data: str, as_json: bool, **choices: Any) -> None:
    """Write RUN's embeddings, or the changes that the verdicts ask for.

    The embeddings are written as HDF5, and as TSV for the Embedding Projector. With --accepted,
    the changes are written alone, for a database. `apply` makes them in a copy of your file.
    """
    from kbfactor.cli import output

    paths = kbfactor.export(data, **choices)
    out = choices["out"] or str(paths[0].parent)
    files = [path.name for path in paths]
    where = "" if out == "." else f" in {out}:"
    output.print_result(f"Saved{where} {', '.join(files)}", {"out": out, "files": files}, as_json)
