"""The functions that take data in place of a run, and so need no training."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from kbfactor.api.opening import opened, require_out
from kbfactor.api.run import Run
from kbfactor.curation.requests import AuditRequest, DiscoverRequest
from kbfactor.data.formats.table import TableSource
from kbfactor.inference.requests import PredictRequest, ScoreRequest

if TYPE_CHECKING:
    from kbfactor.data.sources import Source


def predict(
    data: Run | Source, *, queries: TableSource | None = None, **options: Any
) -> pd.DataFrame:
    """Answer a question about some data in seconds, with the pretrained re-ranker.

    Args:
        data: Anything that `load_dataset` takes, of which all the facts are used. It may also be
            the folder of a run, which then answers.
        queries: Many questions, as in `Run.predict_many`.
        **options: Those of `Run.predict`, and those of `load_dataset` that say how to read a file.

    Returns:
        The rows of `Run.predict`.

    Example:
        ```python
        kbfactor.predict("facts.csv", head="Bolivia", relation="continent")
        ```
    """
    run, options = opened(data, PredictRequest, options)
    return run.predict(**options) if queries is None else run.predict_many(queries, **options)


def score(data: Run | Source, triples: TableSource, **options: Any) -> pd.DataFrame:
    """Score some triples against some data, with no training.

    Args:
        data: Anything that `load_dataset` takes, or the folder of a run.
        triples: A file or DataFrame of (head, relation, tail) rows.
        **options: Those of `Run.score`, and those of `load_dataset` that say how to read a file.

    Returns:
        The rows of `Run.score`.

    Example:
        ```python
        kbfactor.score("facts.csv", "claims.csv")
        ```
    """
    run, options = opened(data, ScoreRequest, options)
    return run.score(triples, **options)


def discover(data: Run | Source, **options: Any) -> pd.DataFrame:
    """Find the likeliest missing facts of some data in seconds, with the pretrained re-ranker.

    Args:
        data: Anything that `load_dataset` takes, of which all the facts are used. It may also be
            the folder of a run, which then answers.
        **options: Those of `Run.discover`, and those of `load_dataset` that say how to read a file.

    Returns:
        The rows of `Run.discover`.

    Example:
        ```python
        kbfactor.discover("facts.csv", out="review.xlsx")
        ```
    """
    require_out(data, DiscoverRequest, options)
    run, options = opened(data, DiscoverRequest, options)
    return run.discover(**options)


def audit(data: Run | Source, **options: Any) -> pd.DataFrame:
    """Find the stated facts of some data that are most likely to be wrong, with no training.

    Args:
        data: Anything that `load_dataset` takes, or the folder of a run.
        **options: Those of `Run.audit`, and those of `load_dataset` that say how to read a file.

    Returns:
        The rows of `Run.audit`.

    Example:
        ```python
        kbfactor.audit("facts.csv", out="doubts.xlsx")
        ```
    """
    require_out(data, AuditRequest, options)
    run, options = opened(data, AuditRequest, options)
    return run.audit(**options)
