"""Where an experiment's figures go: under `runs/`, and into the committed pages only on request.

A *measurement* is a named set of figures, with the conditions under which it was taken. Each page
in `experiments/results/` is drawn from a *record*, which is a JSON file of measurements.
`--publish` adds a run's measurements to the record, so a partial run replaces only its own rows.
"""

import json
import os
import platform
import shlex
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial, wraps
from hashlib import sha256
from importlib.metadata import version
from importlib.util import find_spec
from inspect import getfile
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any, TypedDict

import click
import pandas as pd
from click.core import ParameterSource
from llvmlite.binding import get_host_cpu_name
from pages import conditions_section

import kbfactor
from kbfactor.cli import quiet_tensorflow
from kbfactor.core.errors import require_known
from kbfactor.core.files import new_file
from kbfactor.core.text import printable

SCRIPTS = Path(__file__).parent
PACKAGE = Path(kbfactor.__file__).parent
RESULTS = SCRIPTS / "results"
RUNS = SCRIPTS.parent / "runs"
FOLDER = click.Path(file_okay=False, path_type=Path)
_LIBRARIES = ("tensorflow", "keras", "numba", "numpy")

publish_option = click.option(
    "--publish", is_flag=True, help="Change the committed results. Without it, all goes to runs/."
)


class Measurement(TypedDict):
    conditions: dict[str, str]  # command, machine, version, commit, and maybe a note
    figures: Any


def digest(*things: object) -> str:
    """Return a short checksum of the values, and of the contents of the files and folders."""
    checksum = sha256()
    for thing in things:
        if isinstance(thing, Path):
            for file in sorted(thing.rglob("*")) if thing.is_dir() else [thing]:
                if file.is_file() and "__pycache__" not in file.parts:
                    checksum.update(file.name.encode() + file.read_bytes())
        else:
            checksum.update(thing if isinstance(thing, bytes) else repr(thing).encode())
    return checksum.hexdigest()[:12]


@cache
def code_digest(script: str) -> str:
    """Return a checksum of the package, its libraries, the script and the scripts that it imports.

    The package's files count whole, so another pretrained network is other code too.
    """
    finder = ModuleFinder([str(Path(script).parent)])
    finder.run_script(script)
    files = (vars(module)["__file__"] for module in finder.modules.values())
    return digest(PACKAGE, _versions(), *sorted(Path(file) for file in files if file))


@cache
def _versions() -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES if find_spec(name))
    return f"kbfactor {kbfactor.__version__}, Python {platform.python_version()}, {libraries}"


@cache
def _commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    described = subprocess.run(command, cwd=SCRIPTS, capture_output=True, text=True)
    return described.stdout.strip() or "unknown"


def conditions_now(command: str) -> dict[str, str]:
    """Return the conditions of a measurement that `command` takes now."""
    machine = f"{os.cpu_count()} cores, {get_host_cpu_name()}, {platform.system()}"
    return {"command": command, "machine": machine, "version": _versions(), "commit": _commit()}


def write_text(path: Path, text: str) -> None:
    """Replace a file whole, so that an interruption leaves no half of one."""
    with new_file(path, overwrite=True) as staged:
        staged.write_text(text, encoding="utf-8")


def kept(file: Path, make: Callable[[], Any]) -> Any:
    """Return the JSON in `file`, after writing the result of `make` there if there is none."""
    if not file.exists():
        write_text(file, json.dumps(make()))
    return json.loads(file.read_bytes())


def _record_file(name: str) -> Path:
    return RESULTS / ("cells.json" if name == "cells" else f"records/{name}.json")


def read_record(name: str) -> dict[str, Measurement]:
    """Return the committed measurements of a page, by name."""
    file = _record_file(name)
    return json.loads(file.read_bytes()) if file.exists() else {}


def add_to_record(name: str, measurements: Mapping[str, Measurement]) -> None:
    """Commit measurements to a record. They replace those of the same names, and no other."""
    merged = {**read_record(name), **measurements}
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in merged.items())
    write_text(_record_file(name), "{\n" + ",\n".join(lines) + "\n}\n")


@dataclass
class Report:
    """One run of an experiment: its measurements, and the page that shows them."""

    name: str  # of the page and its record
    command: str
    out: Path  # for the page
    runs: Path  # for finished work
    script: str  # the file whose code measures
    publish: bool = False
    recorded: bool = False  # measure nothing
    measured: dict[str, Measurement] = field(default_factory=dict)

    @property
    def work(self) -> Path:
        """Return the folder of today's code, in which no earlier code has left anything."""
        return self.runs / code_digest(self.script)

    @property
    def shows_record(self) -> bool:
        return self.publish or self.recorded

    def measure(
        self, name: str, function: Callable[[Path], Any], inputs: Iterable[object] = ()
    ) -> None:
        """Add the figures that `function` returns when given a folder of its own.

        They are kept, and reused while the code, the name and the `inputs` are the same.
        """
        if not self.recorded:
            folder = self.work / digest(name, *inputs)
            folder.mkdir(parents=True, exist_ok=True)
            take = partial(self._take, partial(function, folder))
            self.measured[name] = kept(folder / "measurement.json", take)

    def measure_afresh(self, name: str, function: Callable[[], Any]) -> None:
        """Add the figures that `function` returns, which are never reused."""
        if not self.recorded:
            self.measured[name] = self._take(function)

    def _take(self, function: Callable[[], Any]) -> Measurement:
        return {"conditions": conditions_now(self.command), "figures": function()}

    def shown(self) -> dict[str, Measurement]:
        """Return the page's measurements: this run's, over the record's for a committed page."""
        record = read_record(self.name) if self.shows_record else {}
        if not record and not self.measured:
            raise click.ClickException(f"There is no measurement of {self.name} to show.")
        return record | self.measured

    def figures(self) -> dict[str, Any]:
        return {name: measurement["figures"] for name, measurement in self.shown().items()}

    def write_page(self, *sections: str, shown: Mapping[str, Measurement] | None = None) -> None:
        """Write and print the page, which ends with the conditions of its measurements.

        `shown` is for a page that draws on another record than its own.
        """
        if self.publish and self.measured:
            add_to_record(self.name, self.measured)
        conditions = {name: found["conditions"] for name, found in (shown or self.shown()).items()}
        page = "\n\n".join([*sections, conditions_section(conditions, self.shows_record)]) + "\n"
        write_text(self.out / f"{self.name}.md", page)
        click.echo(page)
        click.echo(printable(f"Saved {self.name}.md in {self.out}."), err=True)

    def write_csv(self, name: str, rows: pd.DataFrame) -> None:
        write_text(self.out / f"{name}.csv", rows.to_csv(index=False, lineterminator="\n"))


def reported(
    name: str, target: str | None = None, runs: str | None = None, script: str | None = None
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a click command the options of every experiment, and a `Report` as its first argument.

    `target` is make's and `runs` the folder of its finished work, if they differ from `name`.
    `script` is the file that measures, if the command's own file only draws the page.
    """

    def decorate(main: Callable[..., None]) -> Callable[..., None]:
        @publish_option
        @click.option("--recorded", is_flag=True, help="Measure nothing: draw the recorded page.")
        @click.option("--out", type=FOLDER, help="For the page.  [default: runs/results]")
        @click.option("--runs", type=FOLDER, default=RUNS / (runs or name), help="For kept work.")
        @wraps(main)
        def wrapped(
            publish: bool, recorded: bool, out: Path | None, runs: Path, **options: Any
        ) -> None:
            report = Report(
                name=name,
                command=_command_line(target or name, options),
                out=_page_folder(out, publish),
                runs=runs,
                script=script or getfile(main),
                publish=publish,
                recorded=recorded,
            )
            quiet_tensorflow()
            try:
                main(report, **options)
            except (kbfactor.InputError, OSError) as error:
                raise click.UsageError(printable(str(error))) from None

        return wrapped

    return decorate


def _page_folder(out: Path | None, publish: bool) -> Path:
    if publish and out:
        raise click.UsageError("--publish writes to experiments/results. Leave --out out.")
    if out and out.resolve() == RESULTS.resolve():
        raise click.UsageError("Only --publish changes the committed results. Pass that instead.")
    return RESULTS if publish else out or RUNS / "results"


def _command_line(target: str, options: Mapping[str, Any]) -> str:
    """Return the make command, with the options that were given, but for paths."""
    context = click.get_current_context()
    words = []
    for option in context.command.params:
        value = options.get(str(option.name))
        is_given = context.get_parameter_source(str(option.name)) == ParameterSource.COMMANDLINE
        is_path = isinstance(option, click.Argument) or isinstance(value, Path)
        if is_path or not is_given or value in (None, "", option.default):
            continue
        if isinstance(value, bool):
            words += (option.opts if value else option.secondary_opts)[:1]
        else:
            for item in value if isinstance(value, tuple) else [value]:
                words.append(f"{option.opts[0]}={item}")
    return f'make {target} OPTIONS="{shlex.join(words)}"' if words else f"make {target}"


def data_folder() -> Path:
    """Return the folder of the data that is not downloaded."""
    return Path(os.environ.get("KBFACTOR_DATA", "."))


def listed(text: str) -> list[str]:
    """Return a list's items. Commas part them, or spaces where there is no comma."""
    items = text.split(",") if "," in text else text.split()
    return list(dict.fromkeys(item.strip() for item in items if item.strip()))


def chosen_parts(text: str, known: Sequence[str]) -> list[str]:
    """Return the parts that `--parts` lists, and refuse an unknown one."""
    for part in listed(text):
        require_known("part", part, known)
    return listed(text)
