"""The functions that give verdicts and write them back. Each takes data in place of a run."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from kbfactor.api.opening import is_run, opened, opened_store, split_options
from kbfactor.api.requests import ApplyRequest, ExportRequest, ReviewRequest, VerdictsRequest
from kbfactor.api.run import Run, export_accepted, review_sheets
from kbfactor.core.errors import InputError
from kbfactor.core.options import request_for
from kbfactor.curation.history import verdict_rows, verdict_table
from kbfactor.curation.review import Reviewer, stored_in
from kbfactor.curation.sheets import require_sheet
from kbfactor.curation.write_back import note_set_aside, pending_changes
from kbfactor.data.changes import STORE_ENDINGS, apply_changes, require_applicable
from kbfactor.data.changes.applying import Files
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.table import TableSource, listed
from kbfactor.data.locating import is_path
from kbfactor.data.options import ReadOptions
from kbfactor.data.record_tables import is_record_table
from kbfactor.data.sources import read_source
from kbfactor.data.verdicts import Verdicts
from kbfactor.store.verdicts import VerdictStore, open_store

if TYPE_CHECKING:
    from kbfactor.data.sources import Source

logger = logging.getLogger(__name__)


def review(
    data: Run | Source, *sheets: TableSource | Iterable[TableSource], **options: Any
) -> dict[str, int]:
    """Store the verdicts of some sheets beside a file of facts, or in a run.

    Args:
        data: Anything that `load_dataset` takes, or the folder of a run. Data that is not in a
            file needs `verdicts`, the file in which to keep them.
        *sheets: As in `Run.review`.
        **options: Those of `Run.review`, `verdicts`, and those of `load_dataset` that say how to
            read a file.

    Returns:
        The counts of `Run.review`.

    Example:
        ```python
        kbfactor.review("facts.csv", "review.xlsx")
        ```
    """
    run = None
    reading = ReadOptions(**split_options(ReviewRequest, options).reading)
    if is_record_table(data, reading):  # it has no facts, so it has no run
        store, options = opened_store(data, ReviewRequest, options)
    else:
        run, options = opened(data, ReviewRequest, options)
        store = run._store
    if run is not data and store.file is None:
        raise InputError(
            "This data is in no file, so its verdicts would not last. Name a file for them with "
            "--verdicts, as in verdicts='mine.json'."
        )
    if run is not None:
        return run.review(*sheets, **options)
    request = request_for("review", ReviewRequest, **options)
    return review_sheets(Reviewer(store, request.by), store, sheets, request)


def verdicts(data: Run | Source, **options: Any) -> pd.DataFrame:
    """List the verdicts of some data or of a run, oldest first.

    Args:
        data: Anything that `load_dataset` takes, or the folder of a run.
        **options: `search`, `history`, `verdicts`, and those of `load_dataset` that say how to read
            a file.

    Returns:
        A row for each verdict, with its labels, its `verdict`, the `list` that its row came from,
            its `state` (pending, done or set aside), `by` and `time`.

    Example:
        ```python
        kbfactor.verdicts("facts.csv", search="pending")
        ```
    """
    store, options = opened_store(data, VerdictsRequest, options)
    request = request_for("verdicts", VerdictsRequest, **options)
    return verdict_table(verdict_rows(store.current(), request.search, request.history))


def export(data: Run | Source, **options: Any) -> list[Path]:
    """Write the changes that the verdicts ask for, or a run's embeddings, for other programs.

    Args:
        data: Anything that `load_dataset` takes, or the folder of a run.
        **options: Those of `Run.export`, `verdicts`, and those of `load_dataset` that say how to
            read a file.

    Returns:
        The files that were written.

    Example:
        ```python
        kbfactor.export("facts.csv", accepted="changes.cypher")
        ```
    """
    if is_run(data):
        run, options = opened(data, ExportRequest, options)
        return run.export(**options)
    request = request_for("export", ExportRequest, **split_options(ExportRequest, options).rest)
    if request.accepted is None:
        raise InputError(
            f"{data if is_path(data) else 'This'} is not a run, so it has no embeddings. Train "
            "one, or give --accepted FILE for the verdicts' changes."
        )
    require_sheet(request.accepted, request.overwrite, [], STORE_ENDINGS)
    return export_accepted(opened_store(data, ExportRequest, options)[0], request)


def apply(
    data: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *sheets: TableSource | Iterable[TableSource],
    **options: Any,
) -> dict[str, int]:
    """Write a copy of a file of facts, in its own format, with the verdicts' changes made.

    Args:
        data: A file of facts, a list of such files, or a folder. It is never changed.
        *sheets: Reviewed sheets, or runs, whose verdicts count beside the stored ones. A run's are
            then stored with the data too, and are done once the copy takes its place. A sheet's
            are not, so it can still be changed.
        **options: `out`, `overwrite`, `verdicts`, and those of `load_dataset` that say how to read
            a file.

    Returns:
        How many facts were `added` and `removed`, and how many entities were `merged`.

    Example:
        ```python
        kbfactor.apply("facts.csv", "review.xlsx", out="corrected.csv")
        ```
    """
    parts: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not (parts and all(map(is_path, parts))) or any(map(is_run, parts)):
        raise InputError(
            "apply edits a copy of your own file or folder, so give that first. A run may follow "
            "it, as in `kbfactor apply facts.csv RUN --out FILE`."
        )
    given = split_options(ApplyRequest, options)
    request = request_for("apply", ApplyRequest, **given.rest)
    reading = ReadOptions(**given.reading)
    paths = [Path(part).expanduser() for part in parts]
    source = paths if len(paths) > 1 else paths[0]
    out = Path(request.out).expanduser()
    sources = [sheet for some in sheets for sheet in listed(some)]
    tables = reading.nodes, reading.attributes, reading.names, reading.schema, given.verdicts
    others = [*sources, *(table for some in tables for table in listed(some))]
    if out.resolve() in (Path(str(x)).expanduser().resolve() for x in others if is_path(x)):
        raise InputError(f"{out} is an input of this command. Choose another name.")

    store = open_store(data, read_to_apply(source, reading, out, request.overwrite), given.verdicts)
    store.settle()
    draft = store.draft()
    reviewer = Reviewer(draft, is_strict=True)
    runs = [sheet for sheet in sources if stored_in(sheet)]
    reviewer.review(runs, reading.for_other_tables)
    with_runs = draft.current()
    reviewer.review([x for x in sources if not stored_in(x)], reading.for_other_tables)
    if not draft.current():
        logger.warning(
            "%s has no verdicts, so the copy is unchanged. Name a sheet or a run after it.",
            ", ".join(map(str, parts)),
        )
    counts = write_applied(source, reading, draft.current(), out, overwrite=request.overwrite)
    if runs and with_runs.history != store.current().history:
        _keep_verdicts(store, with_runs)
    return counts


def _keep_verdicts(store: VerdictStore, applied: Verdicts) -> None:
    """Add the applied verdicts to the data's store, which will see when the data shows them."""
    try:
        store.update(lambda verdicts: verdicts.with_entries(applied.history))
    except (InputError, OSError) as error:
        logger.warning("The copy is saved, but its verdicts are not kept with the data. %s", error)
    else:
        logger.warning("The run's verdicts are now also kept in %s.", store.file)


def read_to_apply(source: Files, options: ReadOptions, out: Path, overwrite: bool) -> Dataset:
    """Read a file that is to be edited, unless its copy could not be written."""
    require_applicable(source, out, overwrite)
    return read_source(source, options, keep_rows=True)


def write_applied(
    source: Files, options: ReadOptions, judged: Verdicts, out: Path, *, overwrite: bool
) -> dict[str, int]:
    """Write the source with the pending changes made, and return the counts of `apply`."""
    assert judged.data
    note_set_aside(judged)
    return apply_changes(source, options, judged.data, pending_changes(judged), out, overwrite)
