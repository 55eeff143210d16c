"""Making a command's options from its request class, and the few options that are no request's."""

import importlib
import sys
from collections.abc import Callable, Collection
from dataclasses import MISSING, Field, fields
from functools import reduce
from pathlib import Path
from typing import Any

import click

from kbfactor.api.requests import StoreOption
from kbfactor.core.errors import InputError
from kbfactor.core.options import value_type
from kbfactor.data.options import SPLITTING_OPTIONS, ReadOptions

Decorator = Callable[[Any], Any]


def together(*options: Decorator) -> Decorator:
    """Return one decorator that adds these options, in this order."""
    return lambda command: reduce(lambda done, option: option(done), reversed(options), command)


def options_of(*requests: Any, without: Collection[str] = ()) -> Decorator:
    """Add an option for each field of the request classes. Of two namesakes, the first counts."""
    declared: dict[str, Field[Any]] = {}
    for request in requests:
        for field in fields(request):
            if field.name not in without and not field.metadata.get("python_only"):
                declared.setdefault(field.name, field)
    reading = [field.name for field in fields(ReadOptions)]
    in_order = sorted(declared.values(), key=lambda field: field.name in reading)
    return together(*map(option_for, in_order))


def run_or_data(*requests: Any) -> Decorator:
    """Add the argument RUN|DATA, the requests' options, and those that say how to read DATA."""
    return together(
        click.argument("data", metavar="RUN|DATA"),
        options_of(*requests, StoreOption, ReadOptions, without=SPLITTING_OPTIONS),
        plugins,
    )


def option_for(field: Field[Any], **overrides: Any) -> Decorator:
    """Add the option for one field of a request class. `overrides` go to `click.option`."""
    about = field.metadata
    kind = value_type(field)
    flag = "--" + about.get("flag", field.name).replace("_", "-")
    details = {"help": about["help"], "metavar": about.get("metavar")}
    if kind is bool:
        details |= {"is_flag": True}
    elif about.get("many"):
        details |= {"multiple": True, "callback": one_or_list}
    else:
        details |= {"type": click.Choice(about["choices"]) if "choices" in about else kind}
        details |= {"envvar": about.get("envvar"), "show_envvar": "envvar" in about}
        if field.default is MISSING:
            details |= {"required": True}
        else:
            details |= {"default": field.default, "show_default": field.default is not None}
    return click.option(flag, field.name, **details | overrides)


def field_of(request: Any, name: str) -> Field[Any]:
    return next(field for field in fields(request) if field.name == name)


def one_or_list(
    _context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]
) -> Any:
    """Return a value that may be repeated as Python would give it: None, one value, or a list."""
    return list(given) if len(given) > 1 else given[0] if given else None


def import_plugins(_context: click.Context, _parameter: click.Parameter, given: Any) -> None:
    for plugin in given:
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
        local_file = folder / f"{name}.py"
        imported_file = getattr(module, "__file__", None) or "."
        if local_file.exists() and not local_file.samefile(imported_file):
            raise InputError(f"Another module is already named {name}. Rename {local_file}.")


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
quiet = click.option("--quiet", is_flag=True, help="Show no progress.")
loading = together(*(option_for(field_of(ReadOptions, name)) for name in ("names", "schema")))
plugins = click.option(
    "--plugin",
    "plugins",
    metavar="MODULE",
    multiple=True,
    envvar="KBFACTOR_PLUGINS",
    callback=import_plugins,
    expose_value=False,
    help="A module or .py file that registers your own scorer or loss.",
)
