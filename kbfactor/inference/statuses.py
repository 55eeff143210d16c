"""The column `status`: what a user should know of a row, beside its score."""

from collections import defaultdict

import numpy as np

from kbfactor.data.dataset import find_triples
from kbfactor.data.index import RELATION, SIDE_COLUMNS, about, query_keys
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.reasons.wording import entity_name

OK = "ok"
IMPLIED = "implied"
NO_ANSWER = "no new answer"
UNDESCRIBED = "no name or text"
NO_QUESTION = "not a question"


def statuses(predictor: Predictor, triples: np.ndarray, existing: np.ndarray) -> list[str]:
    """Return the status of each of (n, 3) triples, given their (n,) `existing_answers`.

    A label is `unknown` if its id is -1, `untrained` if only a held-out split has it, and `new` if
    it is in no split.
    """
    data = predictor.data
    trained = predictor.trained
    entities_in_splits = len(predictor.run.data.entities)
    untrained = triples >= [trained.entity_count, trained.relation_count, trained.entity_count]
    new = triples >= [entities_in_splits, np.inf, entities_in_splits]
    words = np.select([triples < 0, new, untrained], ["unknown", "new", "untrained"], "")
    remarks: dict[int, list[str]] = defaultdict(list)
    for row, column in np.argwhere(words != "").tolist():
        remarks[row].append(f"{words[row, column]} {COLUMNS[column]}")

    if new_entities := predictor.new_entities:
        for row, remark in new_entities.remarks(triples):
            remarks[row].append(remark)
    for row in np.flatnonzero(are_undescribed(predictor, triples)).tolist():
        remarks[row].append(UNDESCRIBED)
    marked = {
        "stated false": data.negatives,
        "rejected": predictor.reviewed.rejected,
        "accepted": predictor.reviewed.accepted,
    }
    for word, facts in marked.items():
        if len(facts):
            for row in np.flatnonzero(find_triples(triples, facts) >= 0).tolist():
                remarks[row].append(word)
    for row in np.flatnonzero(existing >= 0).tolist():
        remarks[row].append(f"already answered: {entity_name(data, existing[row])}")
    return [", ".join(remarks.get(row, [OK])) for row in range(len(triples))]


def are_undescribed(predictor: Predictor, triples: np.ndarray) -> np.ndarray:
    """Return whether each of (n, 3) triples has a new entity of which too little is known."""
    new_entities = predictor.new_entities
    return new_entities.are_blank(triples) if new_entities else np.zeros(len(triples), bool)


def existing_answers(predictor: Predictor, triples: np.ndarray, side: str) -> np.ndarray:
    """Return, for each of (n, 3) triples, the known answer that it would contradict, or -1.

    That is the one other entity on this `side`, under a relation that takes only one there.
    """
    given, asked = SIDE_COLUMNS[side]
    known = about(predictor.data.known(), side, triples[:, given])
    known = known[np.isin(known[:, RELATION], triples[:, RELATION])]
    if len(rejected := predictor.reviewed.rejected_stated):
        known = known[find_triples(known, rejected) < 0]
    if not len(known):
        return np.full(len(triples), -1)
    keys, first, query_of = np.unique(
        query_keys(known, side), return_index=True, return_inverse=True
    )
    answers = known[first, asked]
    relations = known[first, RELATION]
    is_single = np.bincount(query_of, known[:, asked] != answers[query_of]) == 0
    is_single &= predictor.data.schema.takes_one(side, relations)

    wanted = query_keys(triples, side)
    queries = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    has_one = (keys[queries] == wanted) & is_single[queries]
    differs = has_one & (triples >= 0).all(axis=1) & (answers[queries] != triples[:, asked])
    return np.where(differs, answers[queries], -1)
