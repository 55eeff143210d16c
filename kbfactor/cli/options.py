"""Options that several commands share."""

import importlib
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from kbfactor.errors import InputError
from kbfactor.ranking.options import RANKED_SPLITS, SIDES, TIES


def one_or_list(
    _context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]
) -> Any:
    """A value that may be repeated, as Python would give it: None, one path, or a list of paths."""
    return list(given) if len(given) > 1 else given[0] if given else None


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
explain = click.option("--explain", is_flag=True, help="Add the reasons for each row.")
encoding = click.option("--encoding", help="Of text files, such as cp1252.  [default: utf-8]")
sheet = click.option(
    "--sheet", help="The sheet to read, if the file is a workbook.  [default: the first]"
)
quiet = click.option("--quiet", is_flag=True, help="Show no progress.")
overwrite_file = click.option("--overwrite", is_flag=True, help="Replace that file.")
accept_terms = click.option(
    "--accept-terms", is_flag=True, help="Accept a data set's terms of use, to download it."
)
names = click.option(
    "--names",
    metavar="FILE",
    multiple=True,
    callback=one_or_list,
    help="A table of id, name and perhaps kind. Repeat it for several tables.",
)
nodes = click.option(
    "--nodes",
    metavar="FILE",
    multiple=True,
    callback=one_or_list,
    help="A table with an id column. Its other columns are names, kinds, text, numbers, dates or "
    "levels. Repeat it for several tables.",
)
attributes = click.option(
    "--attributes",
    metavar="FILE",
    multiple=True,
    callback=one_or_list,
    help="The same, as rows of entity, attribute and value.",
)
split_seed = click.option(
    "--split-seed", type=int, help="The seed with which one file is split.  [default: 0]"
)
ranked_split = click.option(
    "--split", type=click.Choice(RANKED_SPLITS), default="test", show_default=True
)
sides = click.option(
    "--sides", type=click.Choice(list(SIDES)), help="What is asked for.  [default: the run's]"
)
ties = click.option(
    "--ties",
    type=click.Choice(TIES),
    default="expected",
    show_default=True,
    help="Average over every order of a tie, take its mean rank as other libraries do, or count "
    "it against the answer.",
)
facts = click.option(
    "--facts", metavar="FILE", help="More triples for this command only, as about new entities."
)
sample = click.option(
    "--sample",
    type=click.IntRange(min=0),
    help="The most facts to rank; 0 is all.  [default: all, or 2,000 of a very large job]",
)
ray = click.option(
    "--ray",
    metavar="local|ADDRESS",
    help="Run the work on Ray: on this machine's cores, or on the cluster at HOST:PORT.",
)
relation = click.option("--relation", help="Rank only its facts.  [default: the run's target]")
entity = click.option("--entity", help="List only facts that have this entity at either end.")
plugins = click.option(
    "--plugin",
    "plugins",
    metavar="MODULE",
    multiple=True,
    envvar="KBFACTOR_PLUGINS",
    help="A module or .py file that registers your own scorer or loss.",
)


def together(*options: Callable[..., Any]) -> Callable[..., Any]:
    return lambda command: reduce(lambda done, option: option(done), reversed(options), command)


candidates = together(
    click.option("--heads", metavar="FILE|KIND", help="Allow only these entities as heads."),
    click.option("--tails", metavar="FILE|KIND", help="Allow only these entities as tails."),
)
paths = together(
    click.option(
        "--via",
        metavar="KIND|RELATION",
        multiple=True,
        help="List only facts with a path through this, and show that path. It may be repeated.",
    ),
    click.option(
        "--avoid",
        metavar="RELATION",
        multiple=True,
        help="List only facts with a path that does without this relation. It may be repeated.",
    ),
)
missing_share = click.option(
    "--missing-share",
    type=float,
    help="The share of its true facts that the graph is taken to lack.  [default: 0.1]",
)
review_sheet = together(
    click.option("--out", metavar="FILE", help="Write a sheet to review: .csv, .tsv or .xlsx."),
    overwrite_file,
)
reading = together(
    click.option(
        "--columns",
        metavar="H,R,T",
        help="The columns of the head, the relation and the tail, by name or by number from 1. "
        "Two columns are the head and the tail of one relation.",
    ),
    encoding,
    sheet,
    click.option("--skip-bad-rows", is_flag=True, help="Count bad rows, and go on without them."),
)
data = together(
    reading,
    click.option(
        "--relation-name",
        metavar="NAME",
        help="The relation of a file that has only heads and tails.  [default: the file's name]",
    ),
    click.option(
        "--split-by-time",
        metavar="COLUMN",
        help="Hold out the latest facts, by the dates in this column (a name, or a number from 1).",
    ),
    names,
    click.option("--names-columns", metavar="ID,NAME[,KIND]", help="The columns of --names."),
    nodes,
    attributes,
    click.option(
        "--skip-columns", metavar="NAME,...", help="Columns or attributes of nodes to leave out."
    ),
    accept_terms,
)


def import_plugins(plugins: tuple[str, ...]) -> None:
    for plugin in plugins:
        path = Path(plugin).expanduser()
        folder, name = (path.parent, path.stem) if path.suffix == ".py" else (Path(), plugin)
        # Last on the path, so that the user's files cannot stand in for a library.
        sys.path.append(str(folder.resolve()))
        try:
            module = importlib.import_module(name)
        except Exception as error:
            raise InputError(
                f"Cannot import the plugin {plugin}: {type(error).__name__}: {error}. Give a .py "
                "file, or a module in this folder or on PYTHONPATH."
            ) from None
        own_file = folder / f"{name}.py"
        if own_file.exists() and not own_file.samefile(getattr(module, "__file__", None) or "."):
            raise InputError(f"Another module is already named {name}. Rename {own_file}.")
