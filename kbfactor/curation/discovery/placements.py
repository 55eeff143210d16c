"""`discover`'s rows for new entities: the likeliest facts of each, with no file of questions."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.curation import sheets
from kbfactor.curation.discovery.consistency import LeadRules
from kbfactor.curation.requests import USUAL_TOP, DiscoverRequest
from kbfactor.data.candidates import allowed_entities
from kbfactor.data.formats.table import listed
from kbfactor.data.index import HEAD, TAIL
from kbfactor.inference.answers import in_order, score_columns
from kbfactor.inference.columns import Detail
from kbfactor.inference.new_entities import NewEntities
from kbfactor.inference.notes import NoteKind, note
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.statuses import statuses
from kbfactor.reranker.new_entities import upward

_MAX_BESIDE = 2000  # new entities, whose facts are listed beside the others without --new
_ANSWERS = 3  # to one question
_LIKELY = 0.15  # a new entity's facts are listed from this probability on, and its best always
_MAX_NAMED = 5


def with_placements(
    predictor: Predictor, request: DiscoverRequest, find_others: Callable[[float], pd.DataFrame]
) -> pd.DataFrame:
    """Return the rows of `find_others` and those of the new entities, or only the latter.

    `find_others` takes the least probability with which a row can still enter the list.
    """
    data = predictor.data
    new = predictor.new_entities
    has_new = predictor.nodes and len(data.entities) > len(predictor.run.data.entities)
    if has_new and not new and (request.new or _brings_nodes(request)):
        raise InputError(
            "This run has not learned to place new entities. Train it again, or give the file of "
            "facts in its place."
        )
    if request.new and not (new and len(new.ids) + len(new.blank)):
        raise InputError(
            "--new lists the facts of the entities that have node data and are in no fact, and "
            "there is none. Give their rows with --nodes."
        )
    if not new:
        return find_others(0)
    entities = new.ids if request.new else new.ids[:_MAX_BESIDE]
    is_alone = request.new
    if request.entity is not None:
        entity = data.entities.get_loc(request.entity)
        is_alone |= bool(new.is_new[entity])
        entities = new.ids[new.ids == entity] if new.is_new[entity] else entities
    if not (len(entities) or is_alone):
        return find_others(0)

    top = request.top or (None if request.new else USUAL_TOP)
    rows = _rows(predictor, _placements(predictor, new, entities, request)[:top], request)
    if is_alone:
        return rows
    is_full = len(rows) == top and not (request.novel or request.max_per_entity)
    others = find_others(rows["probability"].min() if is_full and "probability" in rows else 0)
    parts = [part for part in (rows, others) if len(part)] or [others]
    rows = pd.concat(parts, ignore_index=True)
    if "probability" in rows and not request.novel:
        rows = rows.sort_values("probability", ascending=False, kind="stable")
    kept = LeadRules(data).first_distinct(data.encode(rows), top or 0, request.max_per_entity)
    rows = rows.iloc[kept].reset_index(drop=True)
    rows.attrs = others.attrs
    return rows


def note_placements(predictor: Predictor, rows: pd.DataFrame, request: DiscoverRequest) -> None:
    """Note which new entities got no guess, and how to see those that the rows leave out."""
    if not (new := predictor.new_entities):
        return
    data = predictor.data
    if len(new.blank):
        labels = ", ".join(data.entities[new.blank[:_MAX_NAMED]])
        more = " and others" if len(new.blank) > _MAX_NAMED else ""
        note(NoteKind.FEW_ROWS, f"No fact is guessed for {labels}{more}: no name or text is given.")
    shown = np.isin(new.ids, data.encode(rows)[:, [HEAD, TAIL]]).sum()
    if shown < len(new.ids) and not request.new and request.entity is None:
        note(
            NoteKind.FEW_ROWS,
            f"The list places {shown:,} of the {len(new.ids):,} new entities. --new places all.",
        )
    if request.out and _brings_nodes(request):
        note(
            NoteKind.OTHER,
            "A run keeps no verdict on an entity that it lacks. Give this sheet to `review` or "
            "`apply` with the file of facts, and the same node data.",
        )


def _brings_nodes(request: DiscoverRequest) -> bool:
    """Return whether the request adds node data to a run. That of DATA is read with the facts."""
    return request.nodes is not None or request.attributes is not None


def _placements(
    predictor: Predictor, new: NewEntities, entities: np.ndarray, request: DiscoverRequest
) -> np.ndarray:
    """Return the (n, 3) likely facts of these entities, best first. All can be true together."""
    data = predictor.data
    allowed = allowed_entities(data, request.heads, request.tails, request.encoding)
    directed = _directed_relations(predictor, request)
    if request.via or not len(entities) * len(directed):  # no path leads from a new entity
        return np.empty((0, 3), np.int32)
    rates = np.column_stack([new.rates(entities, 0 * entities + r) for r in directed])
    is_asked = (rates >= _LIKELY) | (rates.argmax(axis=1)[:, None] == np.arange(len(directed)))
    found = []
    for relation, flags in zip(directed, is_asked.T, strict=True):
        given, asked = ("tail", "head") if relation % 2 else ("head", "tail")
        askers = entities[flags & allowed[given][entities]]
        triples, chances = new.best_answers(askers, relation, allowed[asked], _ANSWERS)
        found.append((triples, chances, triples[:, TAIL if relation % 2 else HEAD]))
    triples, chances, askers = map(np.concatenate, zip(*found, strict=True))

    rules = LeadRules(data)
    reviewed = predictor.reviewed
    excluded = sheets.reviewed(listed(request.exclude), data, request.reading)
    is_wanted = rules.are_open(triples)
    is_wanted &= ~rules.are_among(
        triples, np.vstack([reviewed.accepted, reviewed.rejected, excluded])
    )
    if request.entity is not None:
        is_wanted &= (triples[:, [HEAD, TAIL]] == data.entities.get_loc(request.entity)).any(axis=1)
    order = np.argsort(-chances, kind="stable")
    order = order[is_wanted[order]]
    is_best = ~pd.Index(askers[order]).duplicated()
    is_best &= ~np.isin(askers[order], reviewed.accepted[:, [HEAD, TAIL]])
    triples = triples[order[is_best | (chances[order] >= _LIKELY)]].astype(np.int32)
    cap = request.max_per_entity
    return triples[rules.first_consistent(triples, len(triples), cap, reviewed.accepted)]


def _directed_relations(predictor: Predictor, request: DiscoverRequest) -> list[int]:
    """Return the questions to ask. In a hierarchy a term asks for its parent, and not its child."""
    data = predictor.data
    assert predictor.nodes and predictor.new_entities
    index = predictor.new_entities.index
    relations = np.arange(index.directed_count // 2)
    if request.relation is not None:
        relations = relations[data.relations[relations] == request.relation]
    if len(relations):
        relations = request.chosen_relations(data, relations)
    downward = {upward(index, relation) ^ 1 for relation in predictor.nodes.hierarchies}
    return sorted({*(2 * relations).tolist(), *(2 * relations + 1).tolist()} - downward)


def _rows(predictor: Predictor, triples: np.ndarray, request: DiscoverRequest) -> pd.DataFrame:
    data = predictor.data
    columns = score_columns(predictor, triples, Detail(request.needs_reasons))
    status = statuses(predictor, triples, np.full(len(triples), -1))
    rows = data.decode(triples).assign(**columns, status=status)
    if "probability" in rows:
        rows = rows.sort_values("probability", ascending=False, kind="stable", ignore_index=True)
    return in_order(rows, data.names)
