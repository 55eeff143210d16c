"""`predict` and `score`: from labelled questions and triples to the rows that a user sees."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kbfactor.data.candidates import allowed_entities
from kbfactor.data.dataset import find_triples
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.data.names import Names
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.inference import notes, undirected
from kbfactor.inference.answer_scorer import Columns
from kbfactor.inference.columns import Detail, empty_columns, triple_columns
from kbfactor.inference.entity_answers import AnswerFilter, Answers
from kbfactor.inference.notes import NoteKind, note
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.questions import labelled_triples, many_questions, one_question
from kbfactor.inference.requests import PredictManyRequest, PredictRequest, ScoreRequest
from kbfactor.inference.statuses import (
    NO_ANSWER,
    NO_QUESTION,
    UNDESCRIBED,
    are_undescribed,
    existing_answers,
    statuses,
)

_FIGURES = ("score", "probability", "share")
_ORDER = ("query", *COLUMNS, *_FIGURES, "status", "known", "evidence", "reason")


def predict(predictor: Predictor, request: PredictRequest) -> pd.DataFrame:
    """Return the best answers to one question. An unknown label is an error."""
    wanted = AnswerFilter.of(predictor, request)
    asked = {name: getattr(request, name) for name in COLUMNS}
    rows = _noted_predictions(predictor, one_question(predictor.data, asked), wanted)
    if np.isnan(rows["score"].to_numpy()).all() and rows["status"][0] != UNDESCRIBED:
        if wanted.paths:
            cause = "No likely answer has such a path."
        else:
            cause = "Every candidate is a known answer. --include-known lists them."
        note(NoteKind.FEW_ROWS, cause)
        rows = rows[:0]
    del rows["query"]
    return rows


def predict_many(predictor: Predictor, request: PredictManyRequest) -> pd.DataFrame:
    """Return the best answers to each question, or one row that says why it has none."""
    wanted = AnswerFilter.of(predictor, request)
    questions = many_questions(predictor.data, request.queries, request.reading)
    rows = _noted_predictions(predictor, questions, wanted)
    if unanswered := rows["score"].isna().sum():
        note(
            NoteKind.FEW_ROWS,
            f"No answer was found for {unanswered:,} of the questions. The status says why.",
        )
    return rows


def score(predictor: Predictor, request: ScoreRequest) -> pd.DataFrame:
    """Return a row for each triple, with the score of its tail query."""
    labels = labelled_triples(predictor.data, request.triples, request.reading, as_questions=True)
    notes.note_off_target(predictor, labels["relation"])
    triples = predictor.data.encode(labels)
    detail = Detail(request.explain, missing_share=request.missing_share)
    columns = score_columns(predictor, triples, detail)
    status = statuses(predictor, triples, existing_answers(predictor, triples, "tail"))
    rows = in_order(labels.assign(**columns, status=status), predictor.data.names)
    notes.note_stated_facts(predictor, rows)
    if unknown := rows["score"].isna().sum():
        note(
            NoteKind.FEW_ROWS,
            f"{unknown} of {len(rows)} rows have no score. Their status says why.",
        )
    return rows


def warm_up(predictor: Predictor) -> None:
    """Build the graph and load the compiled loops, so that no later question waits for them."""
    if predictor.run.summary.uses_reranker:
        data = predictor.data
        question = data.decode(predictor.trained.triples[:1]).assign(tail="")
        wanted = AnswerFilter(
            top=1, allowed=allowed_entities(data), include_known=True, explain=True
        )
        predictions(predictor, question, wanted)


def predictions(
    predictor: Predictor, questions: pd.DataFrame, wanted: AnswerFilter
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the best answers to rows of labels, in which "" marks what is asked.

    The column `query` is the question's row number, from 1. A question that gets no answer still
    has one row, whose `status` says why. The array has the `existing_answers` of the rows.
    """
    ids = predictor.data.encode(questions)
    labels = questions.to_numpy(object)
    is_blank = labels == ""
    is_question = is_blank.sum(axis=1) == 1
    is_unknown = (ids < 0) & ~is_blank
    is_undescribed = are_undescribed(predictor, ids)
    is_asked = is_blank & (is_question & ~is_unknown.any(axis=1) & ~is_undescribed)[:, None]
    # The parts stay arrays, since each step of pandas costs a tenth of a whole answer.
    parts = list(_answered(predictor, ids, is_asked, wanted))

    answered = np.concatenate([np.empty(0, int), *(part["query"] for part in parts)])
    left = np.setdiff1d(np.arange(len(questions)), answered)
    if len(left):
        causes = [
            ", ".join(f"unknown {column}" for column in np.array(COLUMNS)[flags]) or NO_ANSWER
            for flags in is_unknown[left]
        ]
        status = np.where(is_question[left], causes, NO_QUESTION)
        parts.append(
            dict(zip(COLUMNS, np.where(is_blank, np.nan, labels)[left].T, strict=True))
            | empty_columns(predictor, len(left), wanted.explain)
            | {
                "query": left,
                "status": np.where(is_undescribed[left], UNDESCRIBED, status),
                "existing": np.full(len(left), -1),
            }
            | ({"known": np.full(len(left), None)} if wanted.include_known else {})
        )
    return _joined(parts, predictor.data.names)


def _joined(parts: list[Columns], names: Names) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the parts' rows in the order of their questions, and their column `existing`."""
    order = np.argsort(np.concatenate([part["query"] for part in parts]), kind="stable")

    def column(name: str) -> np.ndarray:
        cells = [part.get(name, np.full(len(part["query"]), np.nan)) for part in parts]
        return np.concatenate(cells)[order]

    shown: dict[str, Any] = {x: column(x) for x in _ORDER if any(x in part for part in parts)}
    shown["query"] += 1
    for name in COLUMNS:  # pandas's own type for text would refuse some labels
        shown[name] = pd.Index(shown[name], dtype=object)
    return names.beside(pd.DataFrame(shown, copy=False)), column("existing")


def score_columns(predictor: Predictor, triples: np.ndarray, detail: Detail) -> Columns:
    """Return the scores of (n, 3) triples. One with an unknown label, whose id is -1, has NaN."""
    score = partial(triple_columns, predictor, detail=detail)
    triples = np.where(are_undescribed(predictor, triples)[:, None], -1, triples)
    return undirected.either_way(predictor, triples, score)


def in_order(rows: pd.DataFrame, names: Names) -> pd.DataFrame:
    """Return the documented columns in their order, with names beside the labels."""
    return names.beside(rows[[name for name in _ORDER if name in rows]])


def _noted_predictions(
    predictor: Predictor, questions: pd.DataFrame, wanted: AnswerFilter
) -> pd.DataFrame:
    """Return the rows of `predictions`, with a note if the data already answers a question."""
    notes.note_off_target(predictor, questions["relation"])
    rows, existing = predictions(predictor, questions, wanted)
    asks_relation = questions["relation"].to_numpy() == ""
    is_answered = (existing >= 0) & ~asks_relation[rows["query"].to_numpy() - 1]
    if is_answered.any():
        first = rows[is_answered].iloc[0]
        notes.note_existing_answer(
            predictor,
            first["relation"],
            existing[is_answered][0],
            which="the question" if len(questions) == 1 else f"question {first['query']}",
            more=rows["query"][is_answered].nunique() - 1,
        )
    if len(questions) == 1 and asks_relation[0] and not wanted.include_known:
        notes.note_known_links(predictor, questions)
    return rows


def _answered(
    predictor: Predictor, ids: np.ndarray, is_asked: np.ndarray, wanted: AnswerFilter
) -> Iterator[Columns]:
    """Yield the rows for (n, 3) questions. `is_asked` marks the cell that each one asks for."""
    for column, side in ((TAIL, "tail"), (HEAD, "head"), (RELATION, "tail")):
        if not len(positions := np.flatnonzero(is_asked[:, column])):
            continue
        if column == RELATION:
            # Imported here, since its sparse matrices would delay every other question.
            from kbfactor.inference.relation_answers import best_relations

            found = best_relations(predictor, ids[positions], wanted)
        else:
            score = partial(score_columns, predictor, detail=wanted.detail)
            found = undirected.best_answers(predictor, ids[positions], side, wanted, score)
        for answers in found:
            yield _rows(predictor, answers, side, wanted) | {"query": positions[answers.questions]}


def _rows(predictor: Predictor, answers: Answers, side: str, wanted: AnswerFilter) -> Columns:
    """Return the answers' columns, with their labels and their status."""
    data = predictor.data
    triples = answers.triples
    existing = existing_answers(predictor, triples, side)
    rows = answers.columns | {
        "head": data.entities.to_numpy()[triples[:, HEAD]],
        "relation": data.relations.to_numpy()[triples[:, RELATION]],
        "tail": data.entities.to_numpy()[triples[:, TAIL]],
        "status": np.array(statuses(predictor, triples, existing), object),
        "existing": existing,
    }
    if wanted.include_known:
        rows["known"] = _known_from(predictor, triples)
    return rows


def _known_from(predictor: Predictor, triples: np.ndarray) -> np.ndarray:
    """Return, for each of (n, 3) triples, the first split or other source that has it, or None."""
    known = np.full(len(triples), None, object)
    sources = predictor.known | {"accepted": predictor.reviewed.accepted}
    for name, facts in reversed(sources.items()):
        facts = predictor.data.schema.both_ways(facts)
        near = facts[np.isin(facts[:, HEAD], triples[:, HEAD])]
        near = near[np.isin(near[:, RELATION], triples[:, RELATION])]
        known[find_triples(triples, near) >= 0] = name
    return known
