"""`kbfactor.predict` and `kbfactor.discover`: answers straight from data, with no training."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from kbfactor.data.formats.table import TableSource
from kbfactor.run import Run, open_run
from kbfactor.store.folder import may_be_run

if TYPE_CHECKING:
    from kbfactor.data.sources import NamesSource, Source

# With data in place of a run, these say how to read the data, and no other file.
_OF_DATA = ("columns", "sheet", "relation_name", "names_columns", "accept_terms")
_OF_ALL_FILES = ("encoding", "skip_bad_rows")


def predict(
    data: Source,
    *,
    queries: TableSource | None = None,
    names: NamesSource | None = None,
    progress: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Answer a question about some data in seconds, with the pretrained re-ranker.

    Args:
        data: Anything that `load_dataset` takes, of which all the facts are used. It may also be
            the folder of a run, which then answers.
        queries: Many questions, as in `Run.predict_many`.
        names: A table of id, name and perhaps kind.
        progress: Report each stage on standard error.
        **options: Those of `Run.predict`, and those of `load_dataset` that say how to read a file.

    Returns:
        The rows of `Run.predict`.

    Example:
        ```python
        kbfactor.predict("facts.csv", head="Bolivia", relation="continent")
        ```
    """
    run = _run_for(data, names, progress, options)
    return run.predict(**options) if queries is None else run.predict_many(queries, **options)


def discover(
    data: Source, *, names: NamesSource | None = None, progress: bool = False, **options: Any
) -> pd.DataFrame:
    """Find the likeliest missing facts of some data in seconds, with the pretrained re-ranker.

    Args:
        data: Anything that `load_dataset` takes, of which all the facts are used. It may also be
            the folder of a run, which then answers.
        names: A table of id, name and perhaps kind.
        progress: Report each stage on standard error.
        **options: Those of `Run.discover`, and those of `load_dataset` that say how to read a file.

    Returns:
        The rows of `Run.discover`.

    Example:
        ```python
        kbfactor.discover("facts.csv", out="review.xlsx")
        ```
    """
    return _run_for(data, names, progress, options).discover(progress=progress, **options)


def _run_for(data: Source, names: Any, progress: bool, options: dict[str, Any]) -> Run:
    """The run that `data` names, or an instant run of it. This takes its options from `options`."""
    if isinstance(data, str | os.PathLike) and may_be_run(Path(data).expanduser()):
        return open_run(data, names)
    # Imported here, since a question for a saved run should not wait for them.
    from kbfactor.api.train import train
    from kbfactor.data.sources import read_source

    reading = {name: options.pop(name) for name in _OF_DATA if name in options}
    reading |= {name: options[name] for name in _OF_ALL_FILES if name in options}
    facts = read_source(data, names=names, **reading)
    return train(facts, preset="instant", all_facts=True, progress=progress)
