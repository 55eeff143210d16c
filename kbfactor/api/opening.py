"""Opening what a command works on: a saved run, or an instant run of some data."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kbfactor.api.requests import ReviewRequest
from kbfactor.api.run import Run, open_run
from kbfactor.core.errors import InputError
from kbfactor.core.options import option_names
from kbfactor.curation.requests import AuditRequest
from kbfactor.data.options import SPLITTING_OPTIONS, ReadOptions
from kbfactor.store.folder import may_be_run
from kbfactor.store.verdicts import VerdictStore, open_store

if TYPE_CHECKING:
    from kbfactor.data.sources import Source

# With data in place of a run, the other reading options are for the data alone.
_OF_EVERY_FILE = ("encoding", "skip_bad_rows")
# These need no rules of an instant run, except to review a lead. An audit mines its own.
_SELDOM_RANK = (AuditRequest, ReviewRequest)


class Options(NamedTuple):
    """The options of a command that takes DATA."""

    reading: dict[str, Any]  # those of `ReadOptions`
    verdicts: str | os.PathLike[str] | None  # the file that keeps DATA's verdicts, if it is named
    rest: dict[str, Any]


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

    if isinstance(data, Run) or is_run_path(data):
        names = reading.pop("names", None)
        reading["verdicts"] = verdicts
        schema = None if isinstance(data, Run) else reading.pop("schema", None)
        for name in reading.keys() - {*of_request}:
            if not _is_unset(reading.pop(name)):
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} is for data, and {data} is a run. Leave it out.")
        return data if isinstance(data, Run) else open_run(data, names, schema), rest | reading  # type: ignore[arg-type]

    # Imported here, since a question for a saved run should not wait for the readers.
    from kbfactor.data.sources import read_source
    from kbfactor.inference.instant import instant_run, run_without_rules

    read_options = ReadOptions(**reading)
    dataset = read_source(data, read_options)
    store = open_store(data, dataset.with_described(), verdicts)
    if request in _SELDOM_RANK:
        run = Run(run_without_rules(dataset), store)
        run._with_rules = partial(instant_run, dataset, progress=progress)
    else:
        run = Run(instant_run(dataset, progress=progress), store)
    run._origin = data, read_options
    shared = reading.keys() & _OF_EVERY_FILE & {*of_request}
    return run, rest | {name: reading[name] for name in shared}


def opened_store(
    data: Run | Source, request: type, options: dict[str, Any]
) -> tuple[VerdictStore, dict[str, Any]]:
    """Return the verdicts of a run or of data, and the request's options. No rule is mined."""
    if isinstance(data, Run) or is_run_path(data):
        run, rest = opened(data, request, options)
        return run._store, rest
    from kbfactor.data.record_tables import read_entities

    reading, verdicts, rest = split_options(request, options)
    return open_store(data, read_entities(data, ReadOptions(**reading)), verdicts), rest


def is_run_path(data: Any) -> bool:
    """Return whether an argument names the folder of a run, rather than data."""
    return isinstance(data, str | os.PathLike) and may_be_run(Path(data).expanduser())


def _is_unset(value: Any) -> bool:
    return value is None or value is False
