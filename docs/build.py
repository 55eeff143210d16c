"""Build the manual into site/ with Zensical. A broken link or anchor fails the build.

The pages link to files outside docs/, such as the measurements and the notebooks. Each is copied
to its path in the repository, so that one relative link works both there and in the site.
"""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import click
from fastapi.openapi.utils import get_openapi

import kbfactor
from kbfactor import cli
from kbfactor.server.routes import router

ROOT = Path(__file__).resolve().parent.parent
_RELATIVE_LINK = re.compile(r"\]\(([^():#\s]+)[)#]")
_LISTED_PAGE = re.compile(r"^\| \[(.+?)\]\((\S+\.md)\) \|", re.M)


def pages() -> dict[str, str]:
    """Return the path of each page by its title, from the README's table, which is the one list."""
    table = (ROOT / "README.md").read_text("utf-8").partition("\n## Manual\n")[2]
    return {"Home": "README.md", **dict(_LISTED_PAGE.findall(table))}


def linked_files(root: Path) -> set[Path]:
    """Return the README and every file that links lead to from it, as paths relative to `root`."""
    found = set()
    waiting = [Path("README.md")]
    while waiting:
        path = waiting.pop()
        if path in found:
            continue
        found.add(path)
        if path.suffix != ".md":
            continue
        for link in _RELATIVE_LINK.findall((root / path).read_text("utf-8")):
            target = Path(os.path.normpath(path.parent / link))
            if not (root / target).is_file():
                raise click.ClickException(f"{path} links to {link}, which is no file.")
            waiting.append(target)
    return found


def reference() -> str:
    """Return the Markdown that describes every command, route and public name.

    It is read from the live objects, since many signatures are made from request classes.
    """
    root = click.Context(cli.main, info_name="kbfactor", **cli.main.context_settings)
    root.terminal_width = 80
    commands = _commands(root)
    names = (
        section
        for name in kbfactor.__all__
        for section in _sections(f"kbfactor.{name}", getattr(kbfactor, name), level=3)
    )
    return "\n\n".join(["## Commands", *commands, *_http(), "## Python", *names]) + "\n"


def _commands(context: click.Context) -> Iterator[str]:
    yield f"### `{context.command_path}`\n\n```text\n{context.get_help()}\n```"
    for name, command in getattr(context.command, "commands", {}).items():
        yield from _commands(click.Context(command, parent=context, info_name=name))


def _http() -> Iterator[str]:
    """Yield a section for each route of `serve`, and then for each object in a request's body."""
    described = get_openapi(title="kbfactor", version=kbfactor.__version__, routes=router.routes)
    yield "## Routes"
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            yield f"### `{method.upper()} {path}`\n\n{route['description']}"
            yield _arguments({each["name"]: each for each in route.get("parameters", [])})
            if bodies := re.findall(r"schemas/(\w+)", json.dumps(route.get("requestBody"))):
                yield f"Its body holds {' or '.join(f'`{body}`' for body in bodies)}."
    yield "## Objects in a request's body"
    for name, body in described["components"]["schemas"].items():
        if not name.endswith("ValidationError"):
            yield f"### `{name}`\n\n{body.get('description', '')}"
            yield _arguments(body["properties"])


def _arguments(described: dict[str, Any]) -> str:
    return "\n".join(
        f"- `{name}` {about.get('description', '')}" for name, about in described.items()
    )


def _sections(name: str, value: Any, level: int) -> Iterator[str]:
    """Yield the heading, signature and docstring of an object, and then those of its members."""
    yield f"{'#' * level} `{name}`"
    if inspect.isfunction(value) or (inspect.isclass(value) and _is_built_by_users(value)):
        yield f"```python\n{_signature(name.rpartition('.')[2], value)}\n```"
    if text := inspect.getdoc(value):
        yield f"```text\n{text}\n```"
    if not inspect.isclass(value):
        return
    if is_dataclass(value):
        public = [f"`{field.name}`" for field in fields(value) if not field.name.startswith("_")]
        yield f"Its fields are {', '.join(public)}."
    for member_name, member in _members(value).items():
        yield from _sections(f"{value.__name__}.{member_name}", member, level + 1)


def _is_built_by_users(cls: type) -> bool:
    return not is_dataclass(cls) and not issubclass(cls, Exception)


def _members(cls: type) -> dict[str, Any]:
    """Return the methods and properties that a class has from kbfactor, and the manual names.

    The others serve the package itself, and may change.
    """
    return {
        name: member
        for base in reversed(cls.__mro__)
        if base.__module__.startswith("kbfactor.")
        for name, member in vars(base).items()
        if name in _documented_names()
        and (inspect.isfunction(member) or isinstance(member, property | cached_property))
    }


@cache
def _documented_names() -> set[str]:
    """Return the words that the manual and the notebooks write as code."""
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    text = "\n".join(file.read_text("utf-8") for file in files)
    return set(re.findall(r"(?:`|\.|def )([a-z]\w*)", text))


def _signature(name: str, function: Any) -> str:
    """Return a call with the parameters' names and defaults. The docstring gives their types."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    call = f"{name}{inspect.Signature(parameters)}"
    return click.wrap_text(call, width=80, subsequent_indent="    ")


@click.command()
def main() -> None:
    """Build the manual into site/."""
    cli.quiet_tensorflow()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for path in linked_files(ROOT):
            (folder / "docs" / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / path, folder / "docs" / path)
        with (folder / "docs/docs/reference.md").open("a", encoding="utf-8") as page:
            page.write(f"\n{reference()}")
        nav = json.dumps([{title: path} for title, path in pages().items()])
        settings = (ROOT / "mkdocs.yml").read_text("utf-8")
        (folder / "mkdocs.yml").write_text(f"{settings}\nnav: {nav}\n", "utf-8")
        built = subprocess.run([sys.executable, "-m", "zensical", "build", "--strict"], cwd=folder)
        if built.returncode:
            sys.exit(built.returncode)
        shutil.rmtree(ROOT / "site", ignore_errors=True)
        shutil.copytree(folder / "site", ROOT / "site")


if __name__ == "__main__":
    main()
