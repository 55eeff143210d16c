"""Options that several commands share, and those made from the settings."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

import click

from kbfactor.errors import InputError
from kbfactor.training.presets import FROM_DATA, PRESETS
from kbfactor.training.settings import Settings, value_type

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
explain = click.option("--explain", is_flag=True, help="Add the rules and paths behind each fact.")
accept_terms = click.option(
    "--accept-terms", is_flag=True, help="Accept a data set's terms of use, to download it."
)
plugins = click.option(
    "--plugin",
    "plugins",
    metavar="MODULE",
    multiple=True,
    envvar="KBFACTOR_PLUGINS",
    help="A module or .py file that registers your own scorer or loss.",
)


def settings(command: Callable[..., Any]) -> Callable[..., Any]:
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
