"""What the experiments' command lines share."""

import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import pandas as pd
from cells import BASELINES, Job, write_whole

import kbfactor
from kbfactor.cli import options
from kbfactor.cli.train import setting_options
from kbfactor.core.errors import InputError, require_known
from kbfactor.core.settings import split_sum
from kbfactor.core.text import printable
from kbfactor.data import named
from kbfactor.data import named as nyt
from kbfactor.data.options import ReadOptions

ROOT = Path(__file__).parent.parent
DATASETS = ("fb15k", "fb15k-237", "wn18", "nyt-fb")
_PARTS = ("e", "transe", "distmult", "complex", "f", *BASELINES)
_RECORD = "cells.json"  # the figures of every cell that a table has shown
FOLDER = click.Path(file_okay=False, path_type=Path)

# From the job and the models asked for, if any, to rows indexed by preset and a Markdown page.
Experiment = Callable[[Job, Sequence[str]], tuple[pd.DataFrame, str]]


def command(
    name: str, experiment: Experiment, usual_data: Sequence[str] = DATASETS
) -> click.Command:
    @click.command(help=experiment.__doc__)
    @click.option(
        "--datasets", default="", help=f"Names or paths.  [default: {' '.join(usual_data)}]"
    )
    @click.option("--models", default="", help="As for `kbfactor train`.  [default: the table's]")
    @click.option("--seeds", default="", help="A list such as 0,1,2.  [default: 0]")
    @click.option(
        "--losses",
        type=click.Choice(["paper", "both"]),
        default="paper",
        help="The paper's pick, or the better of ll and mm on validation.",
    )
    @options.option_for(options.field_of(ReadOptions, "accept_terms"))
    @click.option("--out", type=FOLDER, default=ROOT / "experiments/results", help="For tables.")
    @click.option("--cells", type=FOLDER, default=ROOT / "runs/cells", help="For finished cells.")
    @click.option(
        "--processes",
        type=click.IntRange(min=1),
        default=min(2, os.cpu_count() or 1),
        show_default=True,
        help="Cells that train at once. Each takes up to 5 GB.",
    )
    @click.option("--kept-only", is_flag=True, help="Train nothing, and show the finished cells.")
    @click.option(
        "--use-recorded", is_flag=True, help=f"Do not train the cells that {_RECORD} in --out has."
    )
    @setting_options
    def main(
        datasets: str,
        models: str,
        seeds: str,
        losses: str,
        accept_terms: bool,
        out: Path,
        cells: Path,
        processes: int,
        kept_only: bool,
        use_recorded: bool,
        **settings: Any,
    ) -> None:
        given = {setting: value for setting, value in settings.items() if value is not None}
        try:
            _require_sound(listed(models), listed(seeds), losses, given)
            seed_list = [int(seed) for seed in listed(seeds)] or [0]
            job = Job({}, seed_list, given, cells, losses == "both", processes, kept_only)
            record = json.loads((out / _RECORD).read_bytes()) if (out / _RECORD).exists() else {}
            job.recorded = record if use_recorded else {}
            _load(job, listed(datasets) or usual_data, accept_terms)
            out.mkdir(parents=True, exist_ok=True)
            rows, page = experiment(job, ["+".join(split_sum(m)) for m in listed(models)])
        except (InputError, OSError) as error:
            raise click.UsageError(printable(str(error))) from None
        for preset, own in rows.groupby(level="preset"):
            file = f"{name}.csv" if preset == "paper" else f"{name}-{preset}.csv"
            write_whole(out / file, own.to_csv(index=False, lineterminator="\n"))
        lines = (
            f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted((record | job.made).items())
        )
        write_whole(out / _RECORD, "{\n" + ",\n".join(lines) + "\n}\n")
        write_whole(out / f"{name}.md", page)
        click.echo(page)
        click.echo(f"Saved {name}.md and its CSV files in {out}.", err=True)
        if job.failed:
            raise click.ClickException("The table is not whole; its last section says why.")

    return main


def write_sections(
    path: Path,
    opening: Sequence[str],
    parts: dict[str, Callable[[Path], str]],
    runs: Path,
    gap: str = "\n\n",
) -> None:
    """A page with a section from each part, which works in a folder of its own, and only once.

    With a `gap` of one line break, the parts are the rows of a table that `opening` begins.
    """
    sections = ["\n\n".join(opening)]
    for name, part in parts.items():
        (work := runs / name).mkdir(parents=True, exist_ok=True)
        if not (done := work / "section.json").exists():
            write_whole(done, json.dumps(part(work)))
        sections.append(json.loads(done.read_bytes()))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, page := gap.join(sections) + "\n")
    click.echo(page)


def listed(text: str) -> list[str]:
    """Commas part the items, or spaces where there is no comma."""
    items = text.split(",") if "," in text else text.split()
    return list(dict.fromkeys(item.strip() for item in items if item.strip()))


def _require_sound(models: list[str], seeds: list[str], losses: str, given: dict[str, Any]) -> None:
    for part in (part for model in models for part in split_sum(model)):
        require_known("model", part, _PARTS)
    if not all(re.fullmatch("[0-9]+", seed) for seed in seeds):
        raise InputError(f"Seeds are whole numbers, as in 0,1,2, not {','.join(seeds)}.")
    for setting in given.keys() & {"model", "seed"}:
        raise InputError(f"Use --{setting}s, or {setting.upper()}S= with make.")
    if losses == "both" and "loss" in given:
        raise InputError("--losses both picks the loss itself. Leave --loss out.")


def _load(job: Job, names: Sequence[str], accept_terms: bool) -> None:
    """A named data set that cannot be had costs only its own column."""
    for name in names:
        name = name.lower() if name.lower() in named.NAMES else name
        try:
            job.data[name] = data = kbfactor.load_dataset(name, accept_terms=accept_terms)
        except InputError as error:
            if name not in named.NAMES:
                raise
            declined = str(error).startswith(nyt.TERMS)
            remedy = " With make, pass ACCEPT_NYT=1." if declined else ""
            job.problems.append(f"{name} is missing. {error}{remedy}")
            job.failed |= not declined
            click.echo(printable(job.problems[-1]), err=True)
        else:
            if not len(data.ids["test"]):
                raise InputError(f"{name} has no test split to rank. Add one.")
