"""`discover`'s rows: the leads of a search, with their scores and reasons."""

from functools import partial

import numpy as np
import pandas as pd

from kbfactor.core.text import counted
from kbfactor.curation import sheets
from kbfactor.curation.discovery.discoverer import Discoverer, LeadCriteria
from kbfactor.curation.matching.finder import DuplicateFinder
from kbfactor.curation.requests import USUAL_TOP, DiscoverRequest
from kbfactor.data.candidates import allowed_entities
from kbfactor.data.formats.table import listed
from kbfactor.data.index import HEAD, RELATION, TAIL, query_keys
from kbfactor.inference.answers import in_order, score_columns
from kbfactor.inference.columns import Detail
from kbfactor.inference.notes import NoteKind, note, note_off_target
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.reasons.explaining import path_choice
from kbfactor.inference.statuses import IMPLIED, OK
from kbfactor.ranking.ranks import Queries
from kbfactor.reranker.graph.evidence import PathChoice

_COMPLETE = 0.01  # a graph that lacks less than this share looks complete
_WORTH_LISTING = 0.01  # there, the least probability of a lead that --top has not asked for


def find_leads(
    predictor: Predictor,
    discoverer: Discoverer,
    duplicates: DuplicateFinder,
    request: DiscoverRequest,
    least: float = 0,
) -> pd.DataFrame:
    """Return the likeliest missing facts, down to the `least` probability.

    The request's relation and entity are labels.
    """
    data = predictor.data
    note_off_target(predictor, [request.relation or ""])
    choice = path_choice(data, predictor.scorer.ranker, request.via, request.avoid)
    qualifies = partial(_have_paths, predictor, choice) if choice else None

    triples, probabilities, share = discoverer.best(
        request.relation,
        request.top or USUAL_TOP,
        request.progress,
        LeadCriteria(request.missing_share, request.novel, qualifies, least),
        allowed=allowed_entities(data, request.heads, request.tails, request.encoding),
        excluded=sheets.reviewed(listed(request.exclude), data, request.reading),
        per_entity=request.max_per_entity,
        exhaustive=request.exhaustive,
        include_implied=request.include_implied,
        relations=request.chosen_relations(data, discoverer.scope(request.relation).relations),
        entity=None if request.entity is None else data.entities.get_loc(request.entity),
    )
    detail = Detail(request.needs_reasons, choice, request.missing_share)
    # The figures are those of `score`, so that no control of the search changes them.
    columns = {"probability": probabilities} | score_columns(predictor, triples, detail)
    rows = data.decode(triples).assign(**columns, status=OK)
    if request.include_implied:
        rows.loc[predictor.reviewed.schema.implied(triples), "status"] = IMPLIED
    rows = _with_duplicates(duplicates.reflected(triples, predictor.run.verdicts), rows)
    if not request.novel:
        rows = rows.sort_values("probability", ascending=False, kind="stable")
    is_cut = request.top is None and _looks_complete(predictor, share)
    listed_rows = rows[rows["probability"] >= _WORTH_LISTING] if is_cut else rows
    facts = in_order(listed_rows.reset_index(drop=True), data.names)
    facts.attrs = {"missing_share": float(share), "left_out": len(rows) - len(facts)}
    return facts


def note_leads(predictor: Predictor, leads: pd.DataFrame, request: DiscoverRequest) -> None:
    """Note what the probabilities rest on, and whether the list is shorter than was asked."""
    if len(leads) or leads.attrs["left_out"]:
        note(NoteKind.PROBABILITIES, basis_of_probabilities(predictor, leads, request))
    if leads.attrs["left_out"]:
        note(NoteKind.FEW_ROWS, "The leads under 1% are left out. --top lists them.")
    elif 0 < len(leads) < (request.top or USUAL_TOP):
        note(NoteKind.FEW_ROWS, f"The search found only {len(leads):,} new facts.")


def basis_of_probabilities(
    predictor: Predictor, leads: pd.DataFrame, request: DiscoverRequest
) -> str:
    """Say how much the graph is taken to lack, in the probabilities of a request's leads."""
    share = leads.attrs["missing_share"]
    target = predictor.run.settings.target
    relation = predictor.data.relation_label(request.relation) or target
    subject = "the relation" if relation else "the graph"
    lack = f"{100 * share:.2g}% of its facts"
    reviewed = predictor.reviewed.leads
    if len(reviewed):
        counts = f"{counted(len(reviewed), 'verdict')}, {reviewed['is_true'].sum():,} of them yes"
        text = (
            f"The probabilities are refitted to {counts}. They suggest that {subject} lacks about "
            f"{lack}."
        )
    elif request.missing_share is not None:
        text = f"The probabilities assume that {subject} lacks {lack}."
    elif _looks_complete(predictor, share):
        text = f"{subject.capitalize()} looks complete: it seems to lack only about {lack}."
    else:
        text = (
            f"{subject.capitalize()} seems to lack about {lack}, and the probabilities rest on "
            "that. --missing-share sets another share, and `review` refines it."
        )
    if target not in (None, relation):
        text += f" These probabilities were fitted for {target}, so here they are rough."
    elif predictor.probabilities.model.is_rough:
        text += " Too few sure answers back these probabilities: they are rough."
    return text


def _looks_complete(predictor: Predictor, share: float) -> bool:
    return share < _COMPLETE and not predictor.probabilities.model.is_rough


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
