"""Answering together the questions that wait at the same time.

Most of what one question costs is the same for ten, so this multiplies what a busy server can do.
"""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from kbfactor.api.served import ServedRun
from kbfactor.core.files import records
from kbfactor.data.candidates import allowed_entities
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.inference.answers import predictions
from kbfactor.inference.entity_answers import AnswerFilter
from kbfactor.inference.notes import note_existing_answer
from kbfactor.inference.predictor import Predictor
from kbfactor.server.requests import OneQuestion

_MAX_BATCH = 32
_GATHERING = 0.005  # seconds, in which those who have just been answered can ask again


@dataclass(eq=False)
class Waiting:
    """A question in the queue. It has rows once its batch has been answered."""

    labels: dict[str, str]  # with "" for what is asked
    options: dict[str, Any]  # fields of `AnswerFilter`, which the questions of a batch share
    rows: list[dict[str, Any]] = field(default_factory=list)
    existing_answer: int = -1  # the entity that its rows would contradict


class Batcher:
    """A queue of questions. Any thread may `add` one, but only one at a time may `answer`."""

    def __init__(self, served: ServedRun) -> None:
        self._served = served
        self._queue = deque[Waiting]()
        self._is_busy = False  # a lone client never waits for company

    def add(self, asked: OneQuestion) -> Waiting | None:
        """Queue a plain question by labels. Return None for any other, which `predict` checks."""
        served = self._served
        ends = [label for label in (asked.head, asked.tail) if label]
        if (
            any((asked.heads, asked.tails, asked.via, asked.avoid))
            or len(ends) != 1
            or ends[0] not in served.data.entities
            or asked.relation not in served.data.relations
            or served.state.settings.target not in (None, asked.relation)
        ):
            return None
        labels = {name: getattr(asked, name) or "" for name in COLUMNS}
        options = {"top", "include_known", "explain", "missing_share"}
        waiting = Waiting(labels, asked.model_dump(include=options))
        self._queue.append(waiting)
        return waiting

    def answer(self, waiting: Waiting) -> list[dict[str, Any]] | None:
        """Return the rows of `Run.predict` and log its notes, or return None if it has no row."""
        predictor = self._served.predictor()
        if not waiting.rows:
            _answer_batch(predictor, self._take_batch(waiting))
        if waiting.rows[0]["score"] is None:
            return None
        if waiting.existing_answer >= 0:
            note_existing_answer(predictor, waiting.labels["relation"], waiting.existing_answer)
        return waiting.rows

    def _take_batch(self, first: Waiting) -> list[Waiting]:
        """Take a question out of the queue, with those that have the same options."""
        if self._is_busy and len(self._queue) < _MAX_BATCH:
            time.sleep(_GATHERING)
        alike = [waiting for waiting in self._queue.copy() if waiting.options == first.options]
        batch = [*dict.fromkeys([first, *alike])][:_MAX_BATCH]
        self._is_busy = len(batch) > 1
        for waiting in {*batch} & {*alike}:
            self._queue.remove(waiting)
        return batch


def _answer_batch(predictor: Predictor, batch: list[Waiting]) -> None:
    """Give each question of a batch its rows."""
    questions = pd.DataFrame([waiting.labels for waiting in batch], dtype=object)
    wanted = AnswerFilter(**batch[0].options, allowed=allowed_entities(predictor.data))
    rows, existing = predictions(predictor, questions, wanted)
    for row, entity in zip(records(rows), existing.tolist(), strict=True):
        waiting = batch[row.pop("query") - 1]
        waiting.rows.append(row)
        if entity >= 0:
            waiting.existing_answer = entity
