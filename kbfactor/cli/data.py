"""The commands that look at data before any training: `stats`, `split` and `schema`."""

from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.data.options import SPLITTING_OPTIONS, ReadOptions, SchemaRequest, SplitRequest


@click.command()
@click.argument("data", nargs=-1, required=True, callback=options.one_or_list)
@options.options_of(ReadOptions)
@options.as_json
def stats(data: str | list[str], as_json: bool, **reading: Any) -> None:
    """Count DATA's facts, unseen pairs, overlaps and inverses.

    It also says how each file was read, so run it before you train on a new file.
    """
    from kbfactor.cli import output

    result = kbfactor.stats(data, **reading)
    if as_json:
        output.print_json(result)
    else:
        output.print_stats(result)


@click.command()
@click.argument("file", nargs=-1, required=True, callback=options.one_or_list)
@options.option_for(options.field_of(SplitRequest, "out"), required=True)
@options.options_of(SplitRequest, without=("out", "split_seed"))
@options.as_json
def split(file: str | list[str], out: str, as_json: bool, **choices: Any) -> None:
    """Split FILE into train, valid and test, keeping each fact with its mirror.

    The split is random, unless --split-by-time holds out the latest facts.
    """
    from kbfactor.cli import output

    counts = {name: len(ids) for name, ids in kbfactor.split(file, out=out, **choices).ids.items()}
    sizes = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    output.print_result(f"Saved in {out}: {sizes}", {"out": out, "triples": counts}, as_json)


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

    rules = kbfactor.schema(data, **choices)
    if as_json:
        output.print_facts(rules, as_json)
        return
    output.print_schema(rules)
    if choices["out"]:
        output.print_line(f"Saved in {choices['out']}")
