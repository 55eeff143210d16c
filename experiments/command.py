"""The command line that the tables of the paper's models share."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

import cells
import click
import pandas as pd
from cells import Job
from records import Report, add_to_record, listed, read_record, reported

import kbfactor
from kbfactor.cli import options
from kbfactor.cli.train import train
from kbfactor.core.errors import InputError, require_known
from kbfactor.core.settings import BASELINES, Settings, split_sum
from kbfactor.core.text import printable
from kbfactor.data import named
from kbfactor.data.options import ReadOptions

DATASETS = ("fb15k", "fb15k-237", "wn18", "nyt-fb")
_PARTS = ("e", "transe", "distmult", "complex", "f", *BASELINES)

# From the job and the models asked for, if any, to rows indexed by preset and a Markdown page.
Experiment = Callable[[Job, Sequence[str]], tuple[pd.DataFrame, str]]


def command(
    name: str, experiment: Experiment, usual_data: Sequence[str] = DATASETS
) -> click.Command:
    """Return the command that makes a table. Its committed page always shows `usual_data` whole."""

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
    @click.option(
        "--processes",
        type=click.IntRange(min=1),
        default=min(2, os.cpu_count() or 1),
        show_default=True,
        help="Cells that train at once. Each takes up to 5 GB.",
    )
    @click.option("--kept-only", is_flag=True, help="Train nothing, and show the finished cells.")
    @reported(name, f"reproduce-{name}", runs="cells", script=cells.__file__)
    def main(
        report: Report,
        *,
        datasets: str,
        models: str,
        seeds: str,
        losses: str,
        accept_terms: bool,
        processes: int,
        kept_only: bool,
        **settings: Any,
    ) -> None:
        given = {setting: value for setting, value in settings.items() if value is not None}
        _require_sound(listed(models), listed(seeds), losses, given)
        if report.publish and not set(listed(datasets)) <= set(usual_data):
            raise InputError(
                f"The committed table has only {', '.join(usual_data)}. Leave --publish out."
            )
        job = Job(
            datasets=[],
            seeds=[int(seed) for seed in listed(seeds)] or [0],
            options=given,
            folder=report.work,
            command=report.command,
            both_losses=losses == "both",
            processes=processes,
            kept_only=kept_only,
        )
        if not report.recorded:
            _load(job, listed(datasets) or usual_data, accept_terms)
            rows, page = experiment(job, ["+".join(split_sum(model)) for model in listed(models)])
            shown = job.shown
            if report.publish:
                add_to_record("cells", shown)
                click.echo("Run experiments/claims.py --publish too: it rests on these.", err=True)
        if report.shows_record:
            whole = Job.showing(read_record("cells"), usual_data)
            rows, page = experiment(whole, [])
            shown = whole.shown
        for preset, part in rows.groupby(level="preset"):
            report.write_csv(name if preset == "paper" else f"{name}-{preset}", part)
        report.write_page(page, shown=shown)
        if job.failed:
            raise click.ClickException(" ".join(["The table is not whole.", *job.problems]))

    setting_names = {setting.name for setting in fields(Settings)}
    main.params += [option for option in train.params if option.name in setting_names]
    return main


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
    """Load the job's data. A named data set that cannot be had costs only its column."""
    for name in names:
        name = name.lower() if name.lower() in named.NAMES else name
        try:
            data = kbfactor.load_dataset(name, accept_terms=accept_terms)
        except InputError as error:
            if name not in named.NAMES:
                raise
            declined = str(error).startswith(named.TERMS)
            remedy = " With make, pass ACCEPT_NYT=1." if declined else ""
            job.problems.append(f"{name} is missing. {error}{remedy}")
            job.failed |= not declined
            click.echo(printable(job.problems[-1]), err=True)
        else:
            if not len(data.ids["test"]):
                raise InputError(f"{name} has no test split to rank. Add one.")
            job.data[name] = data
            job.datasets.append(name)
