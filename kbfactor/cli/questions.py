"""The commands that ask a run for facts: `predict`, `score` and `discover`."""

import sys
from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.cli.opening import opened


@click.command()
@click.argument("run", metavar="RUN|DATA")
@click.option("--head", help="The entity that the fact starts from.")
@click.option("--relation", help="The relation to ask about.")
@click.option("--tail", help="The entity that the fact ends at.")
@click.option(
    "--queries", metavar="FILE", help="Many questions: rows of head, relation, tail with one ?."
)
@click.option("--top", type=click.IntRange(min=1), default=10, show_default=True)
@click.option("--include-known", is_flag=True, help="Keep facts of the data, marked by split.")
@options.candidates
@options.explain
@options.paths
@options.facts
@options.nodes
@options.attributes
@options.reading
@options.names
@options.plugins
@options.as_json
def predict(run: str, plugins: tuple[str, ...], as_json: bool, **choices: Any) -> None:
    """List the likeliest new answers to a question.

    Give two of --head, --relation and --tail, and the third is predicted. Or give --queries.
    With DATA in place of a run, a pretrained model answers from all of its facts.
    """
    from kbfactor.cli import output

    asked = {name: choices.pop(name) for name in ("head", "relation", "tail")}
    if choices["queries"] is None:
        choices |= asked
    elif any(label is not None for label in asked.values()):
        raise click.UsageError("Give either --queries, or two of --head, --relation and --tail.")
    options.import_plugins(plugins)
    output.print_facts(kbfactor.predict(run, progress=sys.stderr.isatty(), **choices), as_json)


@click.command()
@click.argument("run")
@click.argument("file")
@options.explain
@options.facts
@options.nodes
@options.attributes
@options.reading
@options.names
@options.plugins
@options.as_json
def score(
    run: str, file: str, names: str | None, plugins: tuple[str, ...], as_json: bool, **choices: Any
) -> None:
    """Score each triple of FILE, in order."""
    from kbfactor.cli import output

    output.print_facts(opened(run, names, plugins).score(file, **choices), as_json)


@click.command()
@click.argument("run", metavar="RUN|DATA")
@click.option("--relation", help="Search only this one.  [default: the run's target, or all]")
@options.entity
@click.option("--top", type=click.IntRange(1, 100_000), default=100, show_default=True)
@options.candidates
@click.option("--max-per-entity", type=click.IntRange(min=1), help="Facts about any one entity.")
@click.option("--exclude", metavar="FILE", multiple=True, help="A reviewed sheet; may be repeated.")
@click.option("--exhaustive", is_flag=True, help="Ask every query. For small graphs.")
@options.missing_share
@click.option("--novel", is_flag=True, help="Favour entities that have no known answer.")
@options.explain
@options.paths
@click.option(
    "--out",
    metavar="FILE",
    help="Write a sheet to review (.csv, .tsv, .xlsx), or a file for a store (.parquet, .ttl, "
    ".nt, .neo4j.csv).",
)
@options.overwrite_file
@options.reading
@options.names
@options.ray
@options.plugins
@options.quiet
@options.as_json
def discover(
    run: str, plugins: tuple[str, ...], quiet: bool, as_json: bool, **choices: Any
) -> None:
    """List the likeliest missing facts of a whole knowledge base.

    With DATA in place of a run, a pretrained model answers from all of its facts.
    """
    from kbfactor.cli import output

    options.import_plugins(plugins)
    facts = kbfactor.discover(run, progress=not quiet, **choices)
    output.print_or_saved(facts, "facts", choices["out"], as_json)
