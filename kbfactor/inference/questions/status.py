"""The column `status`: what a reader should know before trusting a row."""

import numpy as np

from kbfactor.data.cardinality import TakesOne
from kbfactor.data.dataset import find_triples
from kbfactor.data.index import RELATION, SIDE_COLUMNS, about, query_keys
from kbfactor.data.reading.header import COLUMNS
from kbfactor.inference.context import Context

OK, ANSWERED = "ok", "already answered"


def statuses(context: Context, triples: np.ndarray, side: str) -> list[str]:
    """A status for each row of ids, as an answer for this `side`. An id of -1 is an unknown label.

    A label is `untrained` if only a held-out split has it, and `new` if it is in no split.
    """
    trained, own_count = context.trained, len(context.run.data.entities)
    untrained = triples >= [trained.entity_count, trained.relation_count, trained.entity_count]
    new = triples >= [own_count, np.inf, own_count]
    words = np.select([triples < 0, new, untrained], ["unknown", "new", "untrained"], "")
    notes: dict[int, list[str]] = {}
    for row, column in np.argwhere(words != "").tolist():
        notes.setdefault(row, []).append(f"{words[row, column]} {COLUMNS[column]}")

    data = context.data
    marked = {"stated false": data.negatives, "rejected": context.reviewed.rejected}
    for word, facts in (marked | {"accepted": context.reviewed.accepted}).items():
        for row in np.flatnonzero(find_triples(triples, facts) >= 0).tolist() if len(facts) else ():
            notes.setdefault(row, []).append(word)
    rivals = _other_single_answers(context, triples, side)
    for row in np.flatnonzero(rivals >= 0).tolist():
        label = data.entities[rivals[row]]
        notes.setdefault(row, []).append(f"{ANSWERED}: {data.names.entities.get(label, label)}")
    return [", ".join(notes.get(row, [OK])) for row in range(len(triples))]


def _takes_one(context: Context) -> TakesOne:
    return TakesOne(context.data.known())


def _other_single_answers(context: Context, triples: np.ndarray, side: str) -> np.ndarray:
    """For each triple, the other answer that its query has under a one-answer relation, or -1."""
    (given, asked), found = SIDE_COLUMNS[side], np.full(len(triples), -1)
    known = about(context.data.known(), side, triples[:, given])
    known = known[np.isin(known[:, RELATION], triples[:, RELATION])]
    if not len(known):
        return found
    keys, first, query_of = np.unique(query_keys(known, side), True, True)
    answers, relations = known[first, asked], known[first, RELATION]
    is_single = np.bincount(query_of, known[:, asked] != answers[query_of]) == 0
    is_single &= context.once(_takes_one)(side, relations)

    wanted = query_keys(triples, side)
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    has_one = (keys[places] == wanted) & is_single[places]
    differs = has_one & (triples >= 0).all(axis=1) & (answers[places] != triples[:, asked])
    return np.where(differs, answers[places], found)
