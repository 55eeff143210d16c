"""Opening what a command works on: a saved run, or an instant run of some data."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kbfactor.api.run import Run, open_run
from kbfactor.core.errors import InputError
from kbfactor.core.options import option_names
from kbfactor.data.options import SPLITTING_OPTIONS, ReadOptions
from kbfactor.store.folder import may_be_run

if TYPE_CHECKING:
    from kbfactor.data.sources import Source

logger = logging.getLogger(__name__)

# With data in place of a run, the other reading options are for the data alone.
_OF_EVERY_FILE = ("encoding", "skip_bad_rows")


def opened(
    data: Run | Source, request: type, options: dict[str, Any]
) -> tuple[Run, dict[str, Any]]:
    """Return the run that `data` names, or an instant run of it, and the request's options.

    `options` may hold those of `ReadOptions`, and `progress`, beside those of the `request` class.
    """
    of_data = {*option_names(ReadOptions)} - {*SPLITTING_OPTIONS}
    of_request = option_names(request)
    reading = {name: value for name, value in options.items() if name in of_data}
    rest = {name: value for name, value in options.items() if name not in of_data}
    progress = bool(rest.get("progress") if "progress" in of_request else rest.pop("progress", 0))

    if isinstance(data, Run) or is_run_path(data):
        names = reading.pop("names", None)
        for name in reading.keys() - {*of_request}:
            if not _is_unset(reading.pop(name)):
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} is for data, and {data} is a run. Leave it out.")
        return data if isinstance(data, Run) else open_run(data, names), rest | reading  # type: ignore[arg-type]

    # Imported here, since a question for a saved run should not wait for the readers.
    from kbfactor.data.sources import read_source
    from kbfactor.inference.instant import instant_run

    if "nodes" in of_request and not all(
        _is_unset(reading.get(x)) for x in ("nodes", "attributes")
    ):
        logger.warning(
            "Without training, node data gives only names and kinds. `train` uses it all."
        )
    run = Run(instant_run(read_source(data, ReadOptions(**reading)), progress=progress))
    shared = reading.keys() & _OF_EVERY_FILE & {*of_request}
    return run, rest | {name: reading[name] for name in shared}


def is_run_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) and may_be_run(Path(data).expanduser())


def _is_unset(value: Any) -> bool:
    return value is None or value is False
