"""From labelled questions and triples to the rows that a user sees."""

import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from kbfactor.data.candidates import Allowed, allowed_entities
from kbfactor.data.dataset import find_triples
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL, Groups, about, query_keys
from kbfactor.data.names import Names
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.inference.answer_scorer import Columns
from kbfactor.inference.predictor import Predictor, ScoredBlock
from kbfactor.inference.questions import labelled_triples, many_questions, one_question
from kbfactor.inference.reasons.explaining import path_choice
from kbfactor.inference.requests import (
    AnswerOptions,
    PredictManyRequest,
    PredictRequest,
    ScoreRequest,
)
from kbfactor.ranking.held_out import answers_to
from kbfactor.ranking.ranks import require_finite
from kbfactor.ranking.top import best_places
from kbfactor.reranker.graph.evidence import PathChoice

logger = logging.getLogger(__name__)

_TRIED = 200  # further candidates, when verdicts or --via may bring them to the top

OK, ANSWERED = "ok", "already answered"

NO_ANSWER, NO_QUESTION = "no new answer", "not a question"
_ORDER = ("query", *COLUMNS, "score", "probability", "status", "known", "evidence", "reason")


class AnswerFilter(NamedTuple):
    """Which answers are listed: the `AnswerOptions`, with entities and paths as ids."""

    top: int
    include_known: bool
    explain: bool
    allowed: Allowed
    paths: PathChoice | None = None  # an answer must have such a path

    @classmethod
    def of(cls, predictor: Predictor, request: AnswerOptions) -> Self:
        data = predictor.data
        allowed = allowed_entities(data, request.heads, request.tails, request.encoding)
        paths = path_choice(data, predictor.scorer.ranker, request.via, request.avoid)
        return cls(request.top, request.include_known, request.explain, allowed, paths)

    def hidden(self, predictor: Predictor) -> np.ndarray:
        """The triples that are never listed."""
        data, reviewed = predictor.data, predictor.reviewed
        known = [] if self.include_known else [data.known(), reviewed.accepted]
        return np.vstack([data.negatives, reviewed.rejected, *known])


class Answers(NamedTuple):
    """Some answers, each with the position of its question. Those of a question are best first."""

    questions: np.ndarray
    triples: np.ndarray
    columns: Columns


def best_entities(
    predictor: Predictor, questions: np.ndarray, side: str, wanted: AnswerFilter
) -> Iterator[Answers]:
    """`questions` are rows of ids, in which the column of this `side` is ignored."""
    hidden = wanted.hidden(predictor)
    for block in predictor.scored_blocks(questions, side, wanted.allowed):
        require_finite(block.scores)
        open_scores = np.where(wanted.allowed[side], block.scores, -np.inf)
        open_scores[answers_to(block.queries, hidden).entries(block.queries.keys)] = -np.inf
        rows, candidates = _best(predictor, block, open_scores, wanted)
        shown = block.queries, block.scores, rows, candidates, wanted.explain, wanted.paths
        columns = block.scorer.columns(*shown)
        if "probability" in columns:
            triples = block.queries.triples(rows, candidates)
            columns["probability"] = predictor.reviewed.adjusted(triples, columns["probability"])
        # A question that is asked twice gets its answers twice.
        askers, places = Groups(rows, np.arange(len(rows))).entries(block.rows)
        positions = block.positions[askers]
        triples = questions[positions]
        triples[:, SIDE_COLUMNS[side][1]] = candidates[places]
        yield Answers(positions, triples, {name: own[places] for name, own in columns.items()})


def _best(
    predictor: Predictor, block: ScoredBlock, open_scores: np.ndarray, wanted: AnswerFilter
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's best answers: their rows of the block, and the candidates."""
    scorer, queries = block.scorer, block.queries
    is_reordered = len(predictor.reviewed.leads) and scorer.ranker.calibration
    rows, candidates = best_places(
        open_scores, wanted.top + _TRIED * bool(is_reordered or wanted.paths)
    )
    if wanted.paths:
        has_path = [*map(bool, scorer.ranker.evidence(queries, rows, candidates, wanted.paths))]
        rows, candidates = rows[has_path], candidates[has_path]
    if is_reordered:
        chances = scorer.columns(queries, block.scores, rows, candidates, False)["probability"]
        order = np.lexsort(
            (-predictor.reviewed.adjusted(queries.triples(rows, candidates), chances), rows)
        )
        rows, candidates = rows[order], candidates[order]
    is_kept = np.arange(len(rows)) - np.searchsorted(rows, rows) < wanted.top
    return rows[is_kept], candidates[is_kept]


def statuses(predictor: Predictor, triples: np.ndarray, side: str) -> list[str]:
    """A status for each row of ids, as an answer for this `side`. An id of -1 is an unknown label.

    A label is `untrained` if only a held-out split has it, and `new` if it is in no split.
    """
    trained, own_count = predictor.trained, len(predictor.run.data.entities)
    untrained = triples >= [trained.entity_count, trained.relation_count, trained.entity_count]
    new = triples >= [own_count, np.inf, own_count]
    words = np.select([triples < 0, new, untrained], ["unknown", "new", "untrained"], "")
    notes: dict[int, list[str]] = {}
    for row, column in np.argwhere(words != "").tolist():
        notes.setdefault(row, []).append(f"{words[row, column]} {COLUMNS[column]}")

    data = predictor.data
    marked = {"stated false": data.negatives, "rejected": predictor.reviewed.rejected}
    for word, facts in (marked | {"accepted": predictor.reviewed.accepted}).items():
        for row in np.flatnonzero(find_triples(triples, facts) >= 0).tolist() if len(facts) else ():
            notes.setdefault(row, []).append(word)
    rivals = _other_single_answers(predictor, triples, side)
    for row in np.flatnonzero(rivals >= 0).tolist():
        label = data.entities[rivals[row]]
        notes.setdefault(row, []).append(f"{ANSWERED}: {data.names.entities.get(label, label)}")
    return [", ".join(notes.get(row, [OK])) for row in range(len(triples))]


def _other_single_answers(predictor: Predictor, triples: np.ndarray, side: str) -> np.ndarray:
    """For each triple, the other answer that its query has under a one-answer relation, or -1."""
    (given, asked), found = SIDE_COLUMNS[side], np.full(len(triples), -1)
    known = about(predictor.data.known(), side, triples[:, given])
    known = known[np.isin(known[:, RELATION], triples[:, RELATION])]
    if not len(known):
        return found
    keys, first, query_of = np.unique(query_keys(known, side), True, True)
    answers, relations = known[first, asked], known[first, RELATION]
    is_single = np.bincount(query_of, known[:, asked] != answers[query_of]) == 0
    is_single &= predictor.takes_one(side, relations)

    wanted = query_keys(triples, side)
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    has_one = (keys[places] == wanted) & is_single[places]
    differs = has_one & (triples >= 0).all(axis=1) & (answers[places] != triples[:, asked])
    return np.where(differs, answers[places], found)


def predict(predictor: Predictor, request: PredictRequest) -> pd.DataFrame:
    """Answer one question. An unknown label is an error."""
    wanted = AnswerFilter.of(predictor, request)
    asked = {name: getattr(request, name) for name in COLUMNS}
    rows = _noted_predictions(predictor, one_question(predictor.data, asked), wanted)
    if rows["score"].isna().all():
        known = "Every candidate is a known answer. --include-known lists them."
        logger.warning("No likely answer has such a path." if wanted.paths else known)
        rows = rows[:0]
    return rows.drop(columns="query")


def predict_many(predictor: Predictor, request: PredictManyRequest) -> pd.DataFrame:
    wanted = AnswerFilter.of(predictor, request)
    asked = many_questions(predictor.data, request.queries, request.reading)
    rows = _noted_predictions(predictor, asked, wanted)
    if unanswered := rows["score"].isna().sum():
        counts = unanswered, rows["query"].max()
        logger.warning("%d of %d questions have no answer. Their status says why.", *counts)
    return rows


def score(predictor: Predictor, request: ScoreRequest) -> pd.DataFrame:
    asked = labelled_triples(predictor.data, request.triples, request.reading, as_questions=True)
    note_off_target(predictor, asked["relation"])
    rows = scored(predictor, asked, request.explain)
    note_stated_facts(predictor, rows)
    if unknown := rows["score"].isna().sum():
        logger.warning("%d of %d rows have an unknown label, and no score.", unknown, len(rows))
    return rows


def note_off_target(predictor: Predictor, relations: Iterable[str]) -> None:
    if (target := predictor.run.settings.target) and set(relations) != {target}:
        logger.warning("This run aims at %s. Other relations' answers are unchecked.", target)


def _noted_predictions(
    predictor: Predictor, asked: pd.DataFrame, wanted: AnswerFilter
) -> pd.DataFrame:
    note_off_target(predictor, asked["relation"])
    rows = predictions(predictor, asked, wanted)
    note_known_answers(predictor, asked, rows)
    return rows


def predictions(
    predictor: Predictor, questions: pd.DataFrame, wanted: AnswerFilter
) -> pd.DataFrame:
    """The best answers to rows of labels, in which "" marks what is asked.

    `query` is the question's row number, from 1. A question that gets no answer still has one row,
    whose `status` says why.
    """
    is_blank, ids = (questions == "").to_numpy(), predictor.data.encode(questions)
    is_question, is_unknown = is_blank.sum(axis=1) == 1, (ids < 0) & ~is_blank
    asks = is_blank & (is_question & ~is_unknown.any(axis=1))[:, None]
    parts = list(_answered(predictor, ids, asks, wanted))

    answered = np.concatenate([np.empty(0, int), *(part["query"] for part in parts)])
    left = np.setdiff1d(np.arange(len(questions)), answered)
    if len(left):
        causes = [", ".join(f"unknown {c}" for c in np.array(COLUMNS)[u]) for u in is_unknown[left]]
        status = np.where(is_question[left], [own or NO_ANSWER for own in causes], NO_QUESTION)
        rows = questions.iloc[left].mask(is_blank[left]).assign(query=left, status=status)
        rows = rows.assign(**_empty_columns(predictor, len(left), wanted.explain))
        parts.append(rows.assign(known=None) if wanted.include_known else rows)
    table = pd.concat(parts).sort_values("query", kind="stable", ignore_index=True)
    return in_order(table.assign(query=table["query"] + 1), predictor.data.names)


def scored(predictor: Predictor, labels: pd.DataFrame, explain: bool) -> pd.DataFrame:
    """A row for each triple, with the score of its tail query."""
    triples = predictor.data.encode(labels)
    columns = score_columns(predictor, triples, explain)
    if "probability" in columns:
        columns["probability"] = predictor.reviewed.adjusted(triples, columns["probability"])
    rows = labels.assign(**columns, status=statuses(predictor, triples, "tail"))
    return in_order(rows, predictor.data.names)


def score_columns(
    predictor: Predictor, triples: np.ndarray, explain: bool, choice: PathChoice | None = None
) -> Columns:
    """A triple with an id of -1, which is an unknown label, has no score."""
    columns = _empty_columns(predictor, len(triples), explain)
    usable = np.flatnonzero((triples >= 0).all(axis=1))
    for block in predictor.scored_blocks(triples[usable], "tail"):
        places = usable[block.positions]
        shown = block.rows, triples[places, TAIL]
        require_finite(block.scores[shown])
        found = block.scorer.columns(block.queries, block.scores, *shown, explain, choice)
        for name, values in found.items():
            columns.setdefault(name, np.full(len(triples), np.nan))[places] = values
    return columns


def warm_up(predictor: Predictor) -> None:
    """Build the graph and load the compiled loops, so that no later question waits for them."""
    if predictor.run.summary.uses_reranker:
        asked = predictor.data.decode(predictor.trained.triples[:1]).assign(tail="")
        predictions(predictor, asked, AnswerFilter(1, True, True, allowed_entities(predictor.data)))


def in_order(rows: pd.DataFrame, names: Names) -> pd.DataFrame:
    """The columns in their documented order, with names beside the labels."""
    return names.beside(rows[[name for name in _ORDER if name in rows]])


def note_stated_facts(predictor: Predictor, rows: pd.DataFrame) -> None:
    """Say on standard error that a probability of 1 is no check of a training fact."""
    stated = find_triples(predictor.data.encode(rows), predictor.graph.triples) >= 0
    if "probability" in rows and stated.any():
        logger.warning(
            "%s of the rows are training facts, which get the probability 1 only because they are "
            "stated. `kbfactor audit` judges stated facts.",
            f"{stated.sum():,}",
        )


def note_known_answers(predictor: Predictor, questions: pd.DataFrame, rows: pd.DataFrame) -> None:
    """Say on standard error when the data already answers what was asked."""
    asks_relation = (questions["relation"] == "").to_numpy()
    flagged = rows[rows["status"].str.contains(ANSWERED) & ~asks_relation[rows["query"] - 1]]
    if len(flagged):
        first, count = flagged.iloc[0], flagged["query"].nunique()
        which = "the question" if len(questions) == 1 else f"question {first['query']}"
        logger.warning(
            "%s takes only one answer, and %s already has one: %s. Any other would contradict it, "
            "whatever its probability.%s",
            *(first["relation"], which, first["status"].partition(f"{ANSWERED}: ")[2]),
            f" The status of {count - 1:,} more questions says the same." * (count > 1),
        )
    if len(questions) == 1 and asks_relation[0] and "known" not in rows:
        data, known = predictor.data, predictor.data.known()
        (pair,) = data.encode(questions)[:, [HEAD, TAIL]]
        if len(links := data.relations[known[(known[:, [HEAD, TAIL]] == pair).all(1), RELATION]]):
            logger.warning("The data already links them by: %s.", ", ".join(links.unique()))


def _answered(
    predictor: Predictor, ids: np.ndarray, asks: np.ndarray, wanted: AnswerFilter
) -> Iterator[pd.DataFrame]:
    """`asks` marks the cell that each question asks for."""
    for column, side in ((TAIL, "tail"), (HEAD, "head"), (RELATION, "tail")):
        if not len(own := np.flatnonzero(asks[:, column])):
            continue
        if column == RELATION:
            # Imported here, since its sparse matrices would delay every other question.
            from kbfactor.inference.relation_answers import best_relations

            found = best_relations(predictor, ids[own], wanted)
        else:
            found = best_entities(predictor, ids[own], side, wanted)
        for answers in found:
            yield _rows(predictor, answers, side, wanted).assign(query=own[answers.questions])


def _rows(predictor: Predictor, answers: Answers, side: str, wanted: AnswerFilter) -> pd.DataFrame:
    rows = predictor.data.decode(answers.triples).assign(**answers.columns)
    if wanted.include_known:
        known = np.full(len(rows), None, object)
        for name, facts in reversed(
            (predictor.known | {"accepted": predictor.reviewed.accepted}).items()
        ):
            near = facts[np.isin(facts[:, HEAD], answers.triples[:, HEAD])]
            near = near[np.isin(near[:, RELATION], answers.triples[:, RELATION])]
            known[find_triples(answers.triples, near) >= 0] = name
        rows = rows.assign(known=known)
    return rows.assign(status=statuses(predictor, answers.triples, side))


def _empty_columns(predictor: Predictor, count: int, explain: bool) -> Columns:
    """Those of rows that have no score."""
    columns: Columns = {"score": np.full(count, np.nan, np.float32)}
    if predictor.scorer.ranker.calibration:
        columns["probability"] = np.full(count, np.nan)
    if explain:
        columns["evidence"] = np.fromiter(([] for _ in range(count)), object, count)
        columns["reason"] = np.full(count, None, object)
    return columns
