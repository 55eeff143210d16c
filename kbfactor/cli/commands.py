"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.ranking.options import PROTOCOLS, RANKED_SPLITS, SIDES, TIES
from kbfactor.training.presets import resolve_settings


@click.command()
@click.argument("data")
@options.accept_terms
@options.as_json
def stats(data: str, accept_terms: bool, as_json: bool) -> None:
    """Count DATA's facts, unseen pairs, overlaps and inverses."""
    from kbfactor.cli import output

    result = kbfactor.stats(kbfactor.load_dataset(data, accept_terms=accept_terms))
    (output.print_json if as_json else output.print_stats)(result)


@click.command()
@click.argument("data")
@click.option("--out", metavar="RUN", help="The folder for the run.  [default: runs/DATA-MODEL]")
@click.option("--overwrite", is_flag=True, help="Replace the run that is in that folder.")
@options.settings
@options.plugins
@options.accept_terms
@click.option("--quiet", is_flag=True, help="Show no progress.")
@options.as_json
def train(
    data: str,
    out: str | None,
    overwrite: bool,
    plugins: tuple[str, ...],
    accept_terms: bool,
    quiet: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Train a model on DATA, and save it as a run."""
    from kbfactor.cli import output

    model = resolve_settings(**settings).model
    dataset = kbfactor.load_dataset(data, accept_terms=accept_terms)
    out = out or f"runs/{dataset.name.partition('.')[0]}-{model}"
    options.import_plugins(plugins)
    run = kbfactor.train(dataset, out=out, overwrite=overwrite, progress=not quiet, **settings)
    if as_json:
        output.print_json({"out": out, **run.summary})
    else:
        output.print_training(run.summary, out)


@click.command()
@click.argument("run")
@click.option("--split", type=click.Choice(RANKED_SPLITS), default="test", show_default=True)
@click.option(
    "--sides", type=click.Choice(list(SIDES)), help="What is asked for.  [default: the run's]"
)
@click.option(
    "--protocol",
    type=click.Choice(PROTOCOLS),
    default="kbi",
    show_default=True,
    help="old, for a model with f, ranks only trained pairs and leaks the test set.",
)
@click.option(
    "--ties",
    type=click.Choice(TIES),
    default="expected",
    show_default=True,
    help="Average over every order of a tie, or take its mean rank as other libraries do.",
)
@click.option("--by-relation", is_flag=True, help="Add a row for each relation.")
@options.plugins
@options.as_json
def evaluate(
    run: str, by_relation: bool, plugins: tuple[str, ...], as_json: bool, **choices: Any
) -> None:
    """Rank RUN's held-out facts among all entities."""
    from kbfactor.cli import output

    options.import_plugins(plugins)
    result = kbfactor.load(run).evaluate(**choices)
    if as_json:
        output.print_json(result.to_dict())
    else:
        output.print_evaluation(result, by_relation)


@click.command()
@click.argument("run")
@click.option("--relation", required=True)
@click.option("--head", help="Ask for the tails of this head.")
@click.option("--tail", help="Ask for the heads of this tail.")
@click.option("--top", type=click.IntRange(min=1), default=10, show_default=True)
@click.option("--include-known", is_flag=True, help="Keep facts of the data, marked by split.")
@options.explain
@click.option("--facts", metavar="FILE", help="More facts to go by, as about a new entity.")
@options.plugins
@options.as_json
def predict(run: str, plugins: tuple[str, ...], as_json: bool, **query: Any) -> None:
    """List the likeliest new answers to one question."""
    from kbfactor.cli import output

    options.import_plugins(plugins)
    output.print_facts(kbfactor.load(run).predict(**query), as_json)


@click.command()
@click.argument("run")
@click.argument("file")
@options.explain
@options.plugins
@options.as_json
def score(run: str, file: str, explain: bool, plugins: tuple[str, ...], as_json: bool) -> None:
    """Score each triple of FILE, in order."""
    from kbfactor.cli import output

    options.import_plugins(plugins)
    output.print_facts(kbfactor.load(run).score(file, explain=explain), as_json)
