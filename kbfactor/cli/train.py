"""`kbfactor train`, with an option for each setting."""

from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

import click

import kbfactor
from kbfactor.cli import options
from kbfactor.settings import Settings, value_type
from kbfactor.training.configure.presets import FROM_DATA, PRESETS, resolve_settings


def _settings(command: Callable[..., Any]) -> Callable[..., Any]:
    """An option for each setting. One that is not given stays None, for the preset to fill."""
    for setting in reversed(fields(Settings)):
        flag = setting.name.replace("_", "-")
        choices = setting.metadata.get("choices")
        command = click.option(
            f"--{flag}/--no-{flag}" if setting.type is bool else f"--{flag}",
            type=value_type(setting),
            default=None,
            metavar=f"[{'|'.join(choices)}]" if choices else None,
            help=setting.metadata["help"] + _defaults(setting),
        )(command)
    return command


def _defaults(setting: Field[Any]) -> str:
    if setting.default is None or setting.name == "preset":
        return ""
    fast = "from the data" if setting.name in FROM_DATA else PRESETS["fast"].get(setting.name)
    if fast is None:
        return f"  [default: {setting.default}]"
    return f"  [fast: {fast}; paper: {setting.default}]"


@click.command()
@click.argument("data", required=False)
@click.option("--out", metavar="RUN", help="The folder for the run.  [default: runs/DATA-MODEL]")
@click.option("--overwrite", is_flag=True, help="Replace the run that is in that folder.")
@click.option("--resume", is_flag=True, help="Go on with the unfinished run in that folder.")
@click.option("--from", "from_run", metavar="RUN", help="Start from this run, and keep its splits.")
@click.option("--all-facts", is_flag=True, help="End by training on every split, for real use.")
@options.data
@options.split_seed
@_settings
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
