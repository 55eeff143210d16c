"""Opening what a command works on: a saved run, or an instant run of some data."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kbfactor.api.run import Run, open_run
from kbfactor.core.errors import InputError
from kbfactor.core.options import option_names
from kbfactor.curation.requests import FindRequest
from kbfactor.data.options import SPLITTING_OPTIONS, ReadOptions
from kbfactor.inference.predictor import Predictor
from kbfactor.store.folder import may_be_run
from kbfactor.store.verdicts import VerdictStore, open_store

if TYPE_CHECKING:
    from kbfactor.data.sources import Source

# With data in place of a run, the other reading options are for the data alone.
_OF_EVERY_FILE = ("encoding", "skip_bad_rows")


class Options(NamedTuple):
    """The options of a command that takes DATA."""

    reading: dict[str, Any]  # those of `ReadOptions`
    verdicts: str | os.PathLike[str] | None  # the file that keeps DATA's verdicts, if it is named
    rest: dict[str, Any]


class InstantRun(Run):
    """The run of some data, which mines its rules when a question first needs them."""

    def __init__(
        self,
        source: Source,
        reading: ReadOptions,
        verdicts: str | os.PathLike[str] | None,
        progress: bool,
    ) -> None:
        # Imported here, since a question for a saved run should not wait for the readers.
        from kbfactor.data.sources import read_source

        self.source = source
        self.reading = reading
        self._dataset = read_source(source, reading)
        self._store = open_store(source, self._dataset.with_described(), verdicts)
        self._progress = progress

    @cached_property
    def _ready(self) -> Predictor:  # type: ignore[override]
        from kbfactor.inference.instant import instant_run

        return Predictor(instant_run(self._dataset, progress=self._progress))

    def _auditing_predictor(self) -> Predictor:
        """Return a predictor without mining for it, since an audit mines rules of its own."""
        from kbfactor.inference.instant import run_without_rules

        if "_ready" in vars(self):
            return self._predictor()
        return Predictor(run_without_rules(self._dataset)._replace(verdicts=self._store.current()))


def split_options(request: type, options: dict[str, Any]) -> Options:
    """Sort the options that are about DATA from those of the `request` class."""
    of_data = {*option_names(ReadOptions)} - {*SPLITTING_OPTIONS}
    reading = {name: value for name, value in options.items() if name in of_data}
    rest = {name: value for name, value in options.items() if name not in of_data}
    if "verdicts" not in option_names(request):
        rest.pop("verdicts", None)
    return Options(reading, options.get("verdicts"), rest)


def opened(
    data: Run | Source, request: type, options: dict[str, Any]
) -> tuple[Run, dict[str, Any]]:
    """Return the run that `data` names, or an instant run of it, and the request's options.

    `options` may hold those of `ReadOptions`, `verdicts` and `progress`, beside those of the
    `request` class.
    """
    reading, verdicts, rest = split_options(request, options)
    of_request = option_names(request)
    progress = bool(rest.get("progress") if "progress" in of_request else rest.pop("progress", 0))

    if not is_run(data):
        shared = reading.keys() & _OF_EVERY_FILE & {*of_request}
        rest |= {name: reading[name] for name in shared}
        return InstantRun(data, ReadOptions(**reading), verdicts, progress), rest

    of_folder = () if isinstance(data, Run) else ("names", "schema")
    loading = {name: reading.pop(name, None) for name in of_folder}
    for name, value in {**reading, "verdicts": verdicts}.items():
        if name in of_request:
            rest[name] = value
        elif value is not None and value is not False:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} is for data, and {data} is a run. Leave it out.")
    return as_run(data, **loading), rest


def opened_store(
    data: Run | Source, request: type, options: dict[str, Any]
) -> tuple[VerdictStore, dict[str, Any]]:
    """Return the verdicts of a run or of data, and the request's options. No rule is mined."""
    if is_run(data):
        run, rest = opened(data, request, options)
        return run._store, rest
    from kbfactor.data.record_tables import read_entities

    reading, verdicts, rest = split_options(request, options)
    return open_store(data, read_entities(data, ReadOptions(**reading)), verdicts), rest


def require_out(data: Run | Source, request: type[FindRequest], options: dict[str, Any]) -> None:
    """Refuse a search's file that could not be written, before any data is read."""
    from kbfactor.curation.sheets import other_endings, require_sheet

    overwrite = bool(options.get("overwrite"))
    require_sheet(options.get("out"), overwrite, [data], other_endings(request))


def is_run(data: Any) -> bool:
    """Return whether an argument is a run or the folder of one, rather than data."""
    if isinstance(data, str | os.PathLike):
        return may_be_run(Path(data).expanduser())
    return isinstance(data, Run)


def as_run(run: Any, **loading: Any) -> Run:
    """Return a run as it is, or the one in a folder. `loading` has the options of `load`."""
    return run if isinstance(run, Run) else open_run(run, **loading)
