"""`discover` from start to end: check the request, search, and write the sheet."""

import logging
from collections.abc import Iterable
from functools import partial
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.curation import sheets as sheet
from kbfactor.curation.discovery.discoverer import Discoverer, Say, Wishes
from kbfactor.curation.duplicates.finder import Finder
from kbfactor.data.arguments import require_count
from kbfactor.data.candidates import Choice, allowed_entities
from kbfactor.data.formats.files import ReadOptions
from kbfactor.data.formats.table import TableSource, listed
from kbfactor.data.index import HEAD, RELATION, TAIL, query_keys
from kbfactor.inference.answers import in_order, score_columns
from kbfactor.inference.missing import MISSING_SHARE
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.reasons.explaining import Labels, path_choice
from kbfactor.ranking.ranks import Queries
from kbfactor.reranker.graph.evidence import PathChoice

logger = logging.getLogger(__name__)

MAX_LEADS = 100_000


class Request(NamedTuple):
    """The options of `Run.discover`. `relation` is a label, or None for all."""

    relation: str | None
    top: int
    explain: bool
    heads: Choice = None
    tails: Choice = None
    max_per_entity: int | None = None
    exclude: TableSource | Iterable[TableSource] | None = None
    exhaustive: bool = False
    missing_share: float | None = None
    novel: bool = False
    via: Labels = None
    avoid: Labels = None
    entity: str | None = None  # a label
    is_silent: bool = False  # about the basis of the probabilities, which the caller then states


def find_leads(
    predictor: Predictor,
    request: Request,
    options: ReadOptions,
    out: Path | None,
    overwrite: bool,
    say: Say,
) -> pd.DataFrame:
    data, sheets = predictor.data, listed(request.exclude)
    require_count("top", request.top, MAX_LEADS)
    if request.max_per_entity is not None:
        require_count("max_per_entity", request.max_per_entity)
    share = MISSING_SHARE if request.missing_share is None else request.missing_share
    if not (isinstance(share, Real) and 0 < share < 1):
        raise InputError(
            f"--missing-share is a share between 0 and 1, such as 0.02, not {share!r}."
        )
    sheet.require_place(out, overwrite, [*data.inputs, *sheets, request.heads, request.tails], True)
    choice = path_choice(data, predictor.scorer.ranker, request.via, request.avoid)
    qualifies = partial(_have_paths, predictor, choice) if choice else None

    triples, chances, implied_share = predictor.once(Discoverer).best(
        request.relation,
        request.top,
        say,
        Wishes(predictor.reviewed, share, request.novel, qualifies),
        allowed=allowed_entities(data, request.heads, request.tails, options.encoding),
        excluded=sheet.reviewed(sheets, data, options),
        per_entity=request.max_per_entity,
        exhaustive=request.exhaustive,
        entity=None if request.entity is None else data.entities.get_loc(request.entity),
    )
    columns = score_columns(predictor, triples, request.explain or bool(out), choice)
    rows = data.decode(triples).assign(**columns | {"probability": chances}, status="ok")
    facts = in_order(_with_duplicates(predictor, triples, rows), data.names)
    facts.attrs["missing_share"] = float(implied_share)
    if len(facts) and not request.is_silent:
        logger.warning(basis_of_probabilities(predictor, implied_share))
    if facts.empty:
        logger.warning(
            "Nothing is left to find: every fact that fits the relations' domains and these "
            "options is known or excluded.%s",
            f" {out} is not written." if out else "",
        )
    elif len(facts) < request.top:
        logger.warning("The search found only %s new facts.", f"{len(facts):,}")
    sheet.save(facts, out, overwrite)
    return facts


def basis_of_probabilities(predictor: Predictor, share: float) -> str:
    """One sentence. `share` is that of the true facts which the graph lacks."""
    percent, leads = f"{100 * share:.2g}%", predictor.reviewed.leads
    if len(leads):
        counts = f"{len(leads):,} verdicts, of which {leads['is_true'].sum():,} are yes"
        return (
            f"The probabilities are refitted to {counts}. They suggest that the graph lacks about "
            f"{percent} of its facts."
        )
    return (
        f"The probabilities assume that the graph lacks {percent} of its facts. --missing-share "
        "sets that share, and `review` learns it."
    )


def _have_paths(predictor: Predictor, choice: PathChoice, triples: np.ndarray) -> np.ndarray:
    _, first, rows = np.unique(query_keys(triples, "tail"), return_index=True, return_inverse=True)
    queries = Queries("tail", triples[first, HEAD], triples[first, RELATION], predictor.data)
    found = predictor.scorer.ranker.evidence(queries, rows, triples[:, TAIL], choice)
    return np.array([bool(items) for items in found], bool)


def _with_duplicates(predictor: Predictor, triples: np.ndarray, rows: pd.DataFrame) -> pd.DataFrame:
    for row, (first, second) in predictor.once(Finder).reflected(triples).items():
        rows.loc[row, "status"] = f"likely duplicates: {first} and {second}"
        if "reason" in rows:
            note = f"This may only reflect that {first} and {second} are one entity."
            rows.loc[row, "reason"] = f"{note}\n{rows.loc[row, 'reason']}"
    return rows
