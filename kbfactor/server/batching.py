"""Answering together the questions that wait at the same time.

Most of what one question costs is the same for ten, so this multiplies what a busy server can do.
"""

import time
from collections import deque
from dataclasses import dataclass
from typing import Any

import pandas as pd

from kbfactor.api.run import Run
from kbfactor.core.files import records
from kbfactor.data.candidates import allowed_entities
from kbfactor.inference import answers
from kbfactor.inference.answers import ANSWERED, AnswerFilter
from kbfactor.server.requests import OneQuestion

_MAX_BATCH = 32
_GATHERING = 0.005  # seconds, in which those who have just been answered can ask again


@dataclass(eq=False)
class Waiting:
    labels: dict[str, str]  # with "" for what is asked
    wanted: tuple[int, bool, bool]
    rows: list[dict[str, Any]] | None = None


class Batcher:
    """Any thread may `add` a question. Only one at a time may ask for an `answer`."""

    def __init__(self, run: Run) -> None:
        self._run, self._waiting = run, deque[Waiting]()
        self._is_busy = False  # a lone client never waits for company

    def add(self, asked: OneQuestion) -> Waiting | None:
        """None if it is not a plain question by labels, and so needs all that `predict` checks."""
        predictor, ends = self._run._ready, [own for own in (asked.head, asked.tail) if own]
        if (
            any((asked.heads, asked.tails, asked.via, asked.avoid))
            or len(ends) != 1
            or ends[0] not in predictor.data.entities
            or asked.relation not in predictor.data.relations
            or predictor.run.settings.target not in (None, asked.relation)
        ):
            return None
        labels = {name: getattr(asked, name) or "" for name in ("head", "relation", "tail")}
        self._waiting.append(
            own := Waiting(labels, (asked.top, asked.include_known, asked.explain))
        )
        return own

    def answer(self, own: Waiting) -> list[dict[str, Any]] | None:
        """The rows and notes of `Run.predict`, or None if there is no answer."""
        predictor = self._run._predictor()
        if own.rows is None:
            if self._is_busy and len(self._waiting) < _MAX_BATCH:
                time.sleep(_GATHERING)
            alike = [one for one in self._waiting.copy() if one.wanted == own.wanted]
            batch = [*dict.fromkeys([own, *alike])][:_MAX_BATCH]
            self._is_busy = len(batch) > 1
            for one in {*batch} & {*alike}:
                self._waiting.remove(one)
            questions = pd.DataFrame([one.labels for one in batch], dtype=object)
            wanted = AnswerFilter(*own.wanted, allowed_entities(predictor.data))
            for row in records(answers.predictions(predictor, questions, wanted)):
                one = batch[row.pop("query") - 1]
                one.rows = one.rows or []
                one.rows.append(row)
        if not own.rows or own.rows[0]["score"] is None:
            return None
        if any(ANSWERED in row["status"] for row in own.rows):
            rows = pd.DataFrame(own.rows).assign(query=1)
            answers.note_known_answers(predictor, pd.DataFrame([own.labels]), rows)
        return own.rows
