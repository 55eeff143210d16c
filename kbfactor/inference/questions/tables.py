"""From labelled questions and triples to the rows that a user sees."""

import logging
from collections.abc import Iterator

import numpy as np
import pandas as pd

from kbfactor.data.candidates import allowed_entities
from kbfactor.data.dataset import find_triples
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.data.names import Names
from kbfactor.data.reading.header import COLUMNS
from kbfactor.graph.evidence import PathChoice
from kbfactor.inference.context import Context
from kbfactor.inference.predictor import Columns
from kbfactor.inference.questions.entities import Answers, Wishes, best_entities
from kbfactor.inference.questions.status import ANSWERED, statuses
from kbfactor.ranking.ranks import require_finite

logger = logging.getLogger(__name__)

NO_ANSWER, NO_QUESTION = "no new answer", "not a question"
_ORDER = ("query", *COLUMNS, "score", "probability", "status", "known", "evidence", "reason")


def predictions(context: Context, questions: pd.DataFrame, wishes: Wishes) -> pd.DataFrame:
    """The best answers to rows of labels, in which "" marks what is asked.

    `query` is the question's row number, from 1. A question that gets no answer still has one row,
    whose `status` says why.
    """
    is_blank, ids = (questions == "").to_numpy(), context.data.encode(questions)
    is_question, is_unknown = is_blank.sum(axis=1) == 1, (ids < 0) & ~is_blank
    asks = is_blank & (is_question & ~is_unknown.any(axis=1))[:, None]
    parts = list(_answered(context, ids, asks, wishes))

    answered = np.concatenate([np.empty(0, int), *(part["query"] for part in parts)])
    left = np.setdiff1d(np.arange(len(questions)), answered)
    if len(left):
        causes = [", ".join(f"unknown {c}" for c in np.array(COLUMNS)[u]) for u in is_unknown[left]]
        status = np.where(is_question[left], [own or NO_ANSWER for own in causes], NO_QUESTION)
        rows = questions.iloc[left].mask(is_blank[left]).assign(query=left, status=status)
        rows = rows.assign(**_empty_columns(context, len(left), wishes.explain))
        parts.append(rows.assign(known=None) if wishes.include_known else rows)
    table = pd.concat(parts).sort_values("query", kind="stable", ignore_index=True)
    return in_order(table.assign(query=table["query"] + 1), context.data.names)


def scored(context: Context, labels: pd.DataFrame, explain: bool) -> pd.DataFrame:
    """A row for each triple, with the score of its tail query."""
    triples = context.data.encode(labels)
    columns = score_columns(context, triples, explain)
    if "probability" in columns:
        columns["probability"] = context.reviewed.adjusted(triples, columns["probability"])
    rows = labels.assign(**columns, status=statuses(context, triples, "tail"))
    return in_order(rows, context.data.names)


def score_columns(
    context: Context, triples: np.ndarray, explain: bool, choice: PathChoice | None = None
) -> Columns:
    """A triple with an id of -1, which is an unknown label, has no score."""
    columns = _empty_columns(context, len(triples), explain)
    usable = np.flatnonzero((triples >= 0).all(axis=1))
    for block in context.scored_blocks(triples[usable], "tail"):
        places = usable[block.positions]
        shown = block.rows, triples[places, TAIL]
        require_finite(block.scores[shown])
        found = block.predictor.columns(block.queries, block.scores, *shown, explain, choice)
        for name, values in found.items():
            columns.setdefault(name, np.full(len(triples), np.nan))[places] = values
    return columns


def warm_up(context: Context) -> None:
    """Build the graph and load the compiled loops, so that no later question waits for them."""
    if context.run.summary.uses_reranker:
        asked = context.data.decode(context.trained.triples[:1]).assign(tail="")
        predictions(context, asked, Wishes(1, True, True, allowed_entities(context.data)))


def in_order(rows: pd.DataFrame, names: Names) -> pd.DataFrame:
    """The columns in their documented order, with names beside the labels."""
    return names.beside(rows[[name for name in _ORDER if name in rows]])


def note_stated_facts(context: Context, rows: pd.DataFrame) -> None:
    """Say on standard error that a probability of 1 is no check of a training fact."""
    stated = find_triples(context.data.encode(rows), context.graph.triples) >= 0
    if "probability" in rows and stated.any():
        logger.warning(
            "%s of the rows are training facts, which get the probability 1 only because they are "
            "stated. `kbfactor audit` judges stated facts.",
            f"{stated.sum():,}",
        )


def note_known_answers(context: Context, questions: pd.DataFrame, rows: pd.DataFrame) -> None:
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
        data, known = context.data, context.data.known()
        (pair,) = data.encode(questions)[:, [HEAD, TAIL]]
        if len(links := data.relations[known[(known[:, [HEAD, TAIL]] == pair).all(1), RELATION]]):
            logger.warning("The data already links them by: %s.", ", ".join(links.unique()))


def _answered(
    context: Context, ids: np.ndarray, asks: np.ndarray, wishes: Wishes
) -> Iterator[pd.DataFrame]:
    """`asks` marks the cell that each question asks for."""
    for column, side in ((TAIL, "tail"), (HEAD, "head"), (RELATION, "tail")):
        if not len(own := np.flatnonzero(asks[:, column])):
            continue
        if column == RELATION:
            # Imported here, since its sparse matrices would delay every other question.
            from kbfactor.inference.questions.relations import best_relations

            found = best_relations(context, ids[own], wishes)
        else:
            found = best_entities(context, ids[own], side, wishes)
        for answers in found:
            yield _rows(context, answers, side, wishes).assign(query=own[answers.questions])


def _rows(context: Context, answers: Answers, side: str, wishes: Wishes) -> pd.DataFrame:
    rows = context.data.decode(answers.triples).assign(**answers.columns)
    if wishes.include_known:
        known = np.full(len(rows), None, object)
        for name, facts in reversed(
            (context.known | {"accepted": context.reviewed.accepted}).items()
        ):
            near = facts[np.isin(facts[:, HEAD], answers.triples[:, HEAD])]
            near = near[np.isin(near[:, RELATION], answers.triples[:, RELATION])]
            known[find_triples(answers.triples, near) >= 0] = name
        rows = rows.assign(known=known)
    return rows.assign(status=statuses(context, answers.triples, side))


def _empty_columns(context: Context, count: int, explain: bool) -> Columns:
    """Those of rows that have no score."""
    columns: Columns = {"score": np.full(count, np.nan, np.float32)}
    if context.predictor.ranker.calibration:
        columns["probability"] = np.full(count, np.nan)
    if explain:
        columns["evidence"] = np.fromiter(([] for _ in range(count)), object, count)
        columns["reason"] = np.full(count, None, object)
    return columns
