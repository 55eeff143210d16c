"""An undirected edge is one fact. A model scores it both ways round, and the likelier counts."""

from collections.abc import Callable, Iterator

import numpy as np

from kbfactor.data.index import RELATION, SIDE_COLUMNS, TripleSet
from kbfactor.inference.answer_scorer import Columns
from kbfactor.inference.entity_answers import AnswerFilter, Answers, best_entities
from kbfactor.inference.predictor import Predictor

Scorer = Callable[[np.ndarray], Columns]


def either_way(predictor: Predictor, triples: np.ndarray, score: Scorer) -> Columns:
    """Return the columns of (n, 3) triples, which are the same for an edge and its reverse."""
    rows = np.flatnonzero(predictor.data.schema.is_undirected(triples[:, RELATION]))
    if not len(rows):
        return score(triples)
    columns = score(np.vstack([triples, triples[rows, ::-1]]))
    merits = columns.get("probability", columns["score"])
    is_better = merits[len(triples) :] > merits[rows]
    chosen = np.arange(len(triples))
    chosen[rows[is_better]] = len(triples) + np.flatnonzero(is_better)
    return {name: values[chosen] for name, values in columns.items()}


def best_answers(
    predictor: Predictor, questions: np.ndarray, side: str, wanted: AnswerFilter, score: Scorer
) -> Iterator[Answers]:
    """Yield `best_entities`, but ask an undirected question from both ends, and `score` those."""
    is_undirected = predictor.data.schema.is_undirected(questions[:, RELATION])
    if len(directed := np.flatnonzero(~is_undirected)):
        for answers in best_entities(predictor, questions[directed], side, wanted):
            yield answers._replace(questions=directed[answers.questions])
    if not len(positions := np.flatnonzero(is_undirected)):
        return

    (other_side,) = SIDE_COLUMNS.keys() - {side}
    asked = questions[positions]
    forward = [*best_entities(predictor, asked, side, wanted)]
    backward = [*best_entities(predictor, asked[:, ::-1], other_side, wanted.reversed())]
    askers = np.concatenate([answers.questions for answers in forward + backward])
    triples = np.vstack([*(x.triples for x in forward), *(x.triples[:, ::-1] for x in backward)])
    found = np.column_stack([askers, triples[:, RELATION], triples[:, SIDE_COLUMNS[side][1]]])
    is_first = TripleSet(found).first_occurrences()
    askers = askers[is_first]
    triples = triples[is_first]

    columns = score(triples)
    order = np.lexsort((-columns.get("share", columns["score"]), askers))
    ranks = np.arange(len(order)) - np.searchsorted(askers[order], askers[order])
    kept = order[ranks < wanted.top]
    columns = {name: values[kept] for name, values in columns.items()}
    yield Answers(positions[askers[kept]], triples[kept], columns)
