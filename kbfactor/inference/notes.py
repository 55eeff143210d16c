"""Notes: what a user is told beside the rows.

A note is a logged warning with a kind. A program picks notes by their kind, never by their words.
"""

import logging
from collections.abc import Iterable
from enum import StrEnum

import pandas as pd

from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.reasons.wording import entity_name

logger = logging.getLogger(__name__)


class NoteKind(StrEnum):
    """What a note is about. The HTTP service sends these values."""

    PROBABILITIES = "probabilities"  # what they rest on, or why they may mislead
    ALREADY_ANSWERED = "already-answered"  # the data answers the question
    FEW_ROWS = "few-rows"  # there are fewer rows or scores than were asked for
    OTHER = "other"


def note(kind: NoteKind, text: str) -> None:
    logger.warning("%s", text, extra={"note_kind": kind})


def kind_of(record: logging.LogRecord) -> NoteKind:
    """Return the kind of a logged note. That of a plain warning is `OTHER`."""
    return getattr(record, "note_kind", NoteKind.OTHER)


def note_off_target(predictor: Predictor, relations: Iterable[str]) -> None:
    """Warn of questions about any relation but the run's target, if it has one."""
    if (target := predictor.run.settings.target) and set(relations) != {target}:
        note(NoteKind.OTHER, f"This run aims at {target}. Other relations' answers are unchecked.")


def note_stated_facts(predictor: Predictor, rows: pd.DataFrame) -> None:
    """Warn that a probability of 1 is no check of a stated fact, if the rows hold any."""
    is_stated = predictor.data.contains(predictor.data.encode(rows))
    if "probability" in rows and is_stated.any():
        note(
            NoteKind.PROBABILITIES,
            f"{is_stated.sum():,} of the rows are stated facts, which get the probability 1 only "
            "for that reason. `kbfactor audit` judges stated facts.",
        )


def note_existing_answer(
    predictor: Predictor, relation: str, answer: int, *, which: str = "the question", more: int = 0
) -> None:
    """Warn that a question has the one answer that its relation takes, as `more` others do."""
    text = (
        f"{relation} takes only one answer, and {which} already has one: "
        f"{entity_name(predictor.data, answer)}. Any other would contradict it."
    )
    if more:
        text += f" The status of {more:,} more questions says the same."
    note(NoteKind.ALREADY_ANSWERED, text)


def note_known_links(predictor: Predictor, question: pd.DataFrame) -> None:
    """Name the relations that already link the head and the tail of one question, if any do."""
    data = predictor.data
    known = data.known()
    (pair,) = data.encode(question)[:, [HEAD, TAIL]]
    is_link = (known[:, [HEAD, TAIL]] == pair).all(axis=1)
    if len(links := data.relations[known[is_link, RELATION]].unique()):
        note(NoteKind.ALREADY_ANSWERED, f"The data already links them by: {', '.join(links)}.")
