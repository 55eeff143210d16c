"""The commands that ask a run for facts: `predict`, `score` and `discover`."""

from typing import Any

import click

import kbfactor
from kbfactor.cli import options


@click.command()
@click.argument("run")
@click.option("--relation", required=True)
@click.option("--head", help="Ask for the tails of this head.")
@click.option("--tail", help="Ask for the heads of this tail.")
@click.option("--top", type=click.IntRange(min=1), default=10, show_default=True)
@click.option("--include-known", is_flag=True, help="Keep facts of the data, marked by split.")
@options.candidates
@options.explain
@click.option("--facts", metavar="FILE", help="More facts to go by, as about a new entity.")
@options.reading
@options.names
@options.plugins
@options.as_json
def predict(
    run: str, names: str | None, plugins: tuple[str, ...], as_json: bool, **query: Any
) -> None:
    """List the likeliest new answers to one question."""
    from kbfactor.cli import output

    options.import_plugins(plugins)
    output.print_facts(kbfactor.load(run, names=names).predict(**query), as_json)


@click.command()
@click.argument("run")
@click.argument("file")
@options.explain
@options.reading
@options.names
@options.plugins
@options.as_json
def score(
    run: str, file: str, names: str | None, plugins: tuple[str, ...], as_json: bool, **choices: Any
) -> None:
    """Score each triple of FILE, in order."""
    from kbfactor.cli import output

    options.import_plugins(plugins)
    output.print_facts(kbfactor.load(run, names=names).score(file, **choices), as_json)


@click.command()
@click.argument("run")
@click.option("--relation", help="Search only this one.  [default: the run's target, or all]")
@click.option("--top", type=click.IntRange(1, 100_000), default=100, show_default=True)
@options.candidates
@click.option("--max-per-entity", type=click.IntRange(min=1), help="Facts about any one entity.")
@click.option("--exclude", metavar="FILE", multiple=True, help="A reviewed sheet; may be repeated.")
@click.option("--exhaustive", is_flag=True, help="Ask every query. For small graphs.")
@options.explain
@click.option("--out", metavar="FILE", help="Write a sheet to review: .csv, .tsv or .xlsx.")
@options.overwrite_file
@options.reading
@options.names
@options.plugins
@options.quiet
@options.as_json
def discover(
    run: str,
    names: str | None,
    plugins: tuple[str, ...],
    quiet: bool,
    as_json: bool,
    **choices: Any,
) -> None:
    """List the likeliest missing facts of RUN's whole knowledge base."""
    from kbfactor.cli import output

    options.import_plugins(plugins)
    facts = kbfactor.load(run, names=names).discover(progress=not quiet, **choices)
    if as_json or (len(facts) and not choices["out"]):
        output.print_facts(facts, as_json)
    elif len(facts):
        output.print_line(f"Saved {len(facts):,} facts in {choices['out']}")
