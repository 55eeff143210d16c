"""`duplicates` and `match`. They need no model, so they mine no rules and read records too."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from kbfactor.api.opening import as_run, is_run, opened, opened_store, require_out
from kbfactor.api.run import Run
from kbfactor.core.options import request_for
from kbfactor.curation.matching import mappings
from kbfactor.curation.matching.finder import DuplicateFinder, find_matches
from kbfactor.curation.matching.model import Known
from kbfactor.curation.requests import DuplicatesRequest, MatchRequest
from kbfactor.curation.sheets import require_sheet, with_sheet
from kbfactor.data.dataset import Dataset
from kbfactor.data.options import ReadOptions
from kbfactor.data.record_tables import read_entities

if TYPE_CHECKING:
    from kbfactor.data.sources import Source


def duplicates(data: Run | Source, **options: Any) -> pd.DataFrame:
    """Find pairs of entities in some data that are likely one, with no training and no labels.

    Args:
        data: Anything that `load_dataset` takes, a table of records, or the folder of a run.
        **options: Those of `Run.duplicates`, and those of `load_dataset` that say how to read a
            file. The attributes of `nodes` count as evidence.

    Returns:
        The rows of `Run.duplicates`.

    Example:
        ```python
        kbfactor.duplicates("customers.csv", all=True)
        ```
    """
    require_out(data, DuplicatesRequest, options)
    if is_run(data):
        run, options = opened(data, DuplicatesRequest, options)
        return run.duplicates(**options)
    store, options = opened_store(data, DuplicatesRequest, options)
    verdicts = store.current()
    assert verdicts.data
    request = request_for("duplicates", DuplicatesRequest, **options)
    finder = DuplicateFinder(verdicts.data)
    return with_sheet(verdicts.data, request, partial(finder.rows, verdicts=verdicts))


def match(left: Run | Source, right: Run | Source, **options: Any) -> pd.DataFrame:
    """Find the pairs of entities, one from each source, that are likely one. It needs no labels.

    Args:
        left: Anything that `load_dataset` takes, a table of records, or the folder of a run.
        right: The same.
        **options: Those of the command, such as `known`, `many`, `left_nodes`, `right_nodes`,
            `top`, `explain` and `out`.

    Returns:
        A row for each pair with a `probability` over 0.5, the likeliest first. `first` is an id of
            the left source, and `second` one of the right. `score` is the probability that the
            pair would have if neither entity had another candidate.

    Example:
        ```python
        kbfactor.match("ours.csv", "theirs.csv", out="links.sssom.tsv")
        ```
    """
    request = request_for("match", MatchRequest, **options)
    require_sheet(request.out, request.overwrite, [left, right, request.known], mappings.ENDINGS)
    reading = request.part(ReadOptions)
    sources = [
        _source(left, replace(reading, nodes=request.left_nodes)),
        _source(right, replace(reading, nodes=request.right_nodes)),
    ]
    inputs = [*sources[0].inputs, *sources[1].inputs]
    require_sheet(request.out, request.overwrite, inputs, mappings.ENDINGS)
    known = Known()
    if request.known is not None:
        known = mappings.read_known(request.known, sources, reading.for_other_tables)
    if not request.many:
        mappings.require_one_to_one(known, sources)
    rows = find_matches(sources, known, request)
    if request.out and len(rows):
        mappings.save(rows, sources, Path(request.out).expanduser(), request.overwrite)
    return rows


def _source(data: Run | Source, options: ReadOptions) -> Dataset:
    return read_entities(as_run(data).data if is_run(data) else data, options)
