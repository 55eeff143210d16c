"""The commands that ask about given facts: `predict` and `score`."""

import sys
from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.inference.requests import PredictManyRequest, PredictRequest, ScoreRequest


@click.command()
@options.option_for(options.field_of(PredictManyRequest, "queries"), required=False)
@options.run_or_data(PredictRequest)
@options.as_json
def predict(data: str, as_json: bool, **choices: Any) -> None:
    """List the likeliest new answers to a question.

    Give two of --head, --relation and --tail, and the third is predicted. Or give --queries.
    """
    from kbfactor.cli import output

    if choices["queries"] is not None:
        asked = [choices.pop(name) for name in ("head", "relation", "tail")]
        if any(label is not None for label in asked):
            raise click.UsageError(
                "Give either --queries, or two of --head, --relation and --tail."
            )
    output.print_facts(kbfactor.predict(data, progress=sys.stderr.isatty(), **choices), as_json)


@click.command()
@options.run_or_data(ScoreRequest)
@click.argument("file")
@options.as_json
def score(data: str, file: str, as_json: bool, **choices: Any) -> None:
    """Score each triple of FILE, in order."""
    from kbfactor.cli import output

    output.print_facts(kbfactor.score(data, file, progress=sys.stderr.isatty(), **choices), as_json)
