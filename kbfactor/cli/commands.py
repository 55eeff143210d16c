"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.ranking.options import PROTOCOLS
from kbfactor.training.presets import resolve_settings
from kbfactor.training.settings import Settings


@click.command()
@click.argument("data")
@options.data
@options.split_seed
@options.as_json
def stats(data: str, as_json: bool, **reading: Any) -> None:
    """Count DATA's facts, unseen pairs, overlaps and inverses."""
    from kbfactor.cli import output

    (output.print_json if as_json else output.print_stats)(kbfactor.stats(data, **reading))


@click.command()
@click.argument("file")
@click.option("--out", metavar="DIR", required=True, help="The folder for the splits.")
@click.option("--overwrite", is_flag=True, help="Replace the splits that are in that folder.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--valid", type=float, help="Its share of the facts.  [default: 0.1]")
@click.option("--test", type=float, help="Its share of the facts.  [default: 0.1]")
@click.option("--target", metavar="RELATION", help="Hold out only its facts.")
@options.data
@options.as_json
def split(file: str, out: str, as_json: bool, **choices: Any) -> None:
    """Split FILE into train, valid and test, keeping each fact with its mirror."""
    from kbfactor.cli import output

    counts = {name: len(ids) for name, ids in kbfactor.split(file, out=out, **choices).ids.items()}
    if as_json:
        output.print_json({"out": out, "triples": counts})
    else:
        sizes = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        output.print_line(f"Saved in {out}: {sizes}")


@click.command()
@click.argument("data", required=False)
@click.option("--out", metavar="RUN", help="The folder for the run.  [default: runs/DATA-MODEL]")
@click.option("--overwrite", is_flag=True, help="Replace the run that is in that folder.")
@click.option("--resume", is_flag=True, help="Go on with the unfinished run in that folder.")
@click.option("--from", "from_run", metavar="RUN", help="Start from this run, and keep its splits.")
@click.option("--all-facts", is_flag=True, help="End by training on every split, for real use.")
@options.data
@options.split_seed
@options.settings
@options.plugins
@options.quiet
@options.as_json
def train(
    data: str | None,
    out: str | None,
    plugins: tuple[str, ...],
    quiet: bool,
    as_json: bool,
    **choices: Any,
) -> None:
    """Train a model on DATA, and save it as a run.

    DATA may be left out with --resume or --from.
    """
    from kbfactor.cli import output

    if out is None:
        if data is None or choices["from_run"]:
            raise click.UsageError("Give DATA. With --from, or to resume without DATA, give --out.")
        model = resolve_settings(**{s.name: choices[s.name] for s in fields(Settings)}).model
        path = Path(data).expanduser()
        name = (
            path.resolve().name if path.is_dir() else path.name if path.exists() else data.lower()
        )
        out = f"runs/{name.partition('.')[0]}-{model}"
    options.import_plugins(plugins)
    run = kbfactor.train(data, out=out, progress=not quiet, **choices)
    if run is None:  # a cluster's chief has it
        (
            output.print_json({"out": None})
            if as_json
            else output.print_line("The chief saves the run")
        )
    elif as_json:
        output.print_json({"out": out, **run.summary})
    else:
        output.print_training(run.summary, out)


@click.command()
@click.argument("run")
@options.ranked_split
@options.sides
@options.relation
@options.candidates
@options.names
@click.option(
    "--protocol",
    type=click.Choice(PROTOCOLS),
    default="kbi",
    show_default=True,
    help="old, for a model with f, ranks only trained pairs and leaks the test set.",
)
@options.ties
@options.sample
@click.option("--by-relation", is_flag=True, help="Add a row for each relation.")
@options.plugins
@options.as_json
def evaluate(
    run: str,
    by_relation: bool,
    names: str | None,
    plugins: tuple[str, ...],
    as_json: bool,
    **choices: Any,
) -> None:
    """Rank RUN's held-out facts among all entities."""
    from kbfactor.cli import output

    options.import_plugins(plugins)
    result = kbfactor.load(run, names=names).evaluate(**choices)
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


@click.command()
@click.argument("run")
@click.option("--out", metavar="FILE.html", required=True)
@options.overwrite_file
@click.option(
    "--top", type=click.IntRange(0, 1000), default=20, show_default=True, help="New facts shown."
)
@options.names
@options.plugins
@options.quiet
@options.as_json
def report(
    run: str,
    out: str,
    names: str | None,
    plugins: tuple[str, ...],
    quiet: bool,
    as_json: bool,
    **choices: Any,
) -> None:
    """Write one self-contained page that says how far to trust RUN."""
    from kbfactor.cli import output

    options.import_plugins(plugins)
    kbfactor.load(run, names=names).report(out, progress=not quiet, **choices)
    if as_json:
        output.print_json({"out": out})
    else:
        output.print_line(f"Saved in {out}")


@click.command()
@click.argument("first", metavar="RUN")
@click.argument("second", metavar="RUN")
@options.ranked_split
@options.sides
@options.relation
@options.ties
@options.sample
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Of the bootstrap.")
@options.plugins
@options.as_json
def compare(
    first: str, second: str, plugins: tuple[str, ...], as_json: bool, **choices: Any
) -> None:
    """Give the second RUN's metrics minus the first's, with a paired interval."""
    from kbfactor.cli import output

    options.import_plugins(plugins)
    result = {"runs": [first, second], **kbfactor.compare(first, second, **choices)}
    (output.print_json if as_json else output.print_comparison)(result)


@click.command()
@click.argument("run")
@click.option("--out", metavar="DIR", required=True, help="The folder for the files.")
@click.option("--overwrite", is_flag=True, help="Replace an export that is in that folder.")
@options.names
@options.plugins
@options.as_json
def export(
    run: str, out: str, overwrite: bool, names: str | None, plugins: tuple[str, ...], as_json: bool
) -> None:
    """Write RUN's embeddings as HDF5, and as TSV for the Embedding Projector."""
    from kbfactor.cli import output
    from kbfactor.runs.exporting import FILES

    options.import_plugins(plugins)
    kbfactor.load(run, names=names).export(out, overwrite=overwrite)
    if as_json:
        output.print_json({"out": out, "files": FILES})
    else:
        output.print_line(f"Saved in {out}: {', '.join(FILES)}")
