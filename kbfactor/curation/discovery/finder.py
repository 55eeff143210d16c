"""`discover`'s rows: the leads of a search, with their scores and reasons."""

from functools import partial

import numpy as np
import pandas as pd

from kbfactor.curation import sheets
from kbfactor.curation.discovery.discoverer import Discoverer, LeadCriteria
from kbfactor.curation.matching.finder import DuplicateFinder
from kbfactor.curation.requests import DiscoverRequest
from kbfactor.data.candidates import allowed_entities
from kbfactor.data.formats.table import listed
from kbfactor.data.index import HEAD, RELATION, TAIL, query_keys
from kbfactor.inference.answers import in_order, score_columns
from kbfactor.inference.missing import MISSING_SHARE
from kbfactor.inference.notes import NoteKind, note, note_off_target
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.reasons.explaining import path_choice
from kbfactor.inference.statuses import IMPLIED, OK
from kbfactor.ranking.ranks import Queries
from kbfactor.reranker.graph.evidence import PathChoice


def find_leads(
    predictor: Predictor,
    discoverer: Discoverer,
    duplicates: DuplicateFinder,
    request: DiscoverRequest,
) -> pd.DataFrame:
    """Return the likeliest missing facts. The request's relation and entity are labels."""
    data = predictor.data
    note_off_target(predictor, [request.relation or ""])
    share = MISSING_SHARE if request.missing_share is None else request.missing_share
    choice = path_choice(data, predictor.scorer.ranker, request.via, request.avoid)
    qualifies = partial(_have_paths, predictor, choice) if choice else None

    triples, probabilities, implied_share = discoverer.best(
        request.relation,
        request.top,
        request.progress,
        LeadCriteria(predictor.reviewed, share, request.novel, qualifies),
        allowed=allowed_entities(data, request.heads, request.tails, request.encoding),
        excluded=sheets.reviewed(listed(request.exclude), data, request.reading),
        per_entity=request.max_per_entity,
        exhaustive=request.exhaustive,
        include_implied=request.include_implied,
        relations=request.chosen_relations(data, discoverer.scope(request.relation).relations),
        entity=None if request.entity is None else data.entities.get_loc(request.entity),
    )
    columns = score_columns(predictor, triples, request.needs_reasons, choice)
    rows = data.decode(triples).assign(**columns | {"probability": probabilities}, status=OK)
    if request.include_implied:
        rows.loc[data.schema.implied(triples), "status"] = IMPLIED
    facts = in_order(
        _with_duplicates(duplicates.reflected(triples, predictor.run.verdicts), rows), data.names
    )
    facts.attrs["missing_share"] = float(implied_share)
    return facts


def note_leads(predictor: Predictor, leads: pd.DataFrame, top: int) -> None:
    """Note what the probabilities rest on, and whether the list is shorter than was asked."""
    if len(leads):
        basis = basis_of_probabilities(predictor, leads.attrs["missing_share"])
        note(NoteKind.PROBABILITIES, basis)
    if 0 < len(leads) < top:
        note(NoteKind.FEW_ROWS, f"The search found only {len(leads):,} new facts.")


def basis_of_probabilities(predictor: Predictor, share: float) -> str:
    """Say what the probabilities rest on, if the graph lacks this `share` of the true facts."""
    percent = f"{100 * share:.2g}%"
    leads = predictor.reviewed.leads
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


def _with_duplicates(reflected: dict[int, list[str]], rows: pd.DataFrame) -> pd.DataFrame:
    for row, (first, second) in reflected.items():
        rows.loc[row, "status"] = f"likely duplicates: {first} and {second}"
        if "reason" in rows:
            caveat = f"This may only reflect that {first} and {second} are one entity."
            rows.loc[row, "reason"] = f"{caveat}\n{rows.loc[row, 'reason']}"
    return rows
