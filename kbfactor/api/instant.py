"""`predict`, `discover`, `audit` and `duplicates` straight from data, with no training."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from kbfactor.api.run import Run, open_run
from kbfactor.core.errors import InputError
from kbfactor.core.workers import on_ray
from kbfactor.data.formats.table import TableSource
from kbfactor.store.folder import may_be_run

if TYPE_CHECKING:
    from kbfactor.data.sources import NamesSource, Source

logger = logging.getLogger(__name__)

# With data in place of a run, these say how to read the data, and no other file.
_OF_DATA = (
    "columns",
    "sheet",
    "relation_name",
    "names_columns",
    "accept_terms",
    "nodes",
    "attributes",
)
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
    run = run_for(data, names, progress, options)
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
    with on_ray(options.pop("ray", None)):
        return run_for(data, names, progress, options).discover(progress=progress, **options)


def audit(
    data: Source, *, names: NamesSource | None = None, progress: bool = False, **options: Any
) -> pd.DataFrame:
    """Find the stated facts of some data that are most likely to be wrong, with no training.

    Args:
        data: Anything that `load_dataset` takes, or the folder of a run.
        names: A table of id, name and perhaps kind.
        progress: Report each stage on standard error.
        **options: Those of `Run.audit`, and those of `load_dataset` that say how to read a file.

    Returns:
        The rows of `Run.audit`.

    Example:
        ```python
        kbfactor.audit("facts.csv", out="doubts.xlsx")
        ```
    """
    with on_ray(options.pop("ray", None)):
        run = run_for(data, names, False, options, reads_more=False)
        return run.audit(progress=progress, **options)


def duplicates(data: Source, *, names: NamesSource | None = None, **options: Any) -> pd.DataFrame:
    """Find pairs of entities in some data that are likely one, with no training.

    Args:
        data: Anything that `load_dataset` takes, or the folder of a run.
        names: A table of id, name and perhaps kind.
        **options: Those of `Run.duplicates`, and those of `load_dataset` that say how to read a
            file. The attributes of `nodes` count as evidence.

    Returns:
        The rows of `Run.duplicates`.

    Example:
        ```python
        kbfactor.duplicates("facts.csv", nodes="nodes.csv")
        ```
    """
    return run_for(data, names, False, options, reads_more=False).duplicates(**options)


def run_for(
    data: Source, names: Any, progress: bool, options: dict[str, Any], reads_more: bool = True
) -> Run:
    """The run that `data` names, or an instant run of it. This takes its options from `options`.

    If the question `reads_more` files, it keeps the options that apply to those too.
    """
    if isinstance(data, str | os.PathLike) and may_be_run(Path(data).expanduser()):
        for name in () if reads_more else (*_OF_DATA, *_OF_ALL_FILES):
            if options.pop(name, None):
                raise InputError(
                    f"--{name.replace('_', '-')} is for data, and {data} is a run. Leave it out."
                )
        return open_run(data, names)
    # Imported here, since a question for a saved run should not wait for them.
    from kbfactor.api.train import train
    from kbfactor.data.sources import read_source

    reading = {name: options.pop(name) for name in _OF_DATA if name in options}
    take = options.get if reads_more else options.pop
    reading |= {name: take(name) for name in _OF_ALL_FILES if name in options}
    if reads_more and (reading.get("nodes") is not None or reading.get("attributes") is not None):
        logger.warning(
            "Without training, node data gives only names and kinds. `train` uses it all."
        )
    facts = read_source(data, names=names, **reading)
    return train(facts, preset="instant", all_facts=True, progress=progress)
