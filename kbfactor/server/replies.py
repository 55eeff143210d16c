"""Replies: the command line's JSON, with the notes that the command would print."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd
from starlette.responses import Response

from kbfactor.core.files import records
from kbfactor.core.text import PROGRESS
from kbfactor.inference.notes import NoteKind, kind_of

NOTES_HEADER = "Kbfactor-Notes"
KINDS_HEADER = "Kbfactor-Note-Kinds"
TOTAL_HEADER = "Kbfactor-Total"
_MAX_NOTES = 4000  # characters in the two headers, since proxies refuse long ones


class Note(NamedTuple):
    kind: NoteKind
    text: str


class Page(NamedTuple):
    """Some rows of a longer list."""

    rows: list[dict[str, Any]]
    total: int


@dataclass
class RequestLog:
    """What the work for one request has logged so far."""

    notes: list[Note] = field(default_factory=list)
    stage: str | None = None


_current_log = ContextVar[RequestLog | None]("request_log", default=None)


class _RequestLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log = _current_log.get()
        if log and record.name == PROGRESS.name:
            log.stage = record.getMessage()
        elif log:
            log.notes.append(Note(kind_of(record), record.getMessage()))
        elif record.levelno >= logging.WARNING and logging.lastResort:
            logging.lastResort.handle(record)


@contextmanager
def logging_to_requests() -> Iterator[None]:
    """Send each note and each line of progress to the log of the request that caused it."""
    logger = logging.getLogger("kbfactor")
    handler = _RequestLogHandler()
    level = PROGRESS.level
    logger.addHandler(handler)
    PROGRESS.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        PROGRESS.setLevel(level)


@contextmanager
def request_log() -> Iterator[RequestLog]:
    """Collect what this thread logs inside the block."""
    log = RequestLog()
    token = _current_log.set(log)
    try:
        yield log
    finally:
        _current_log.reset(token)


def reply(result: Any, notes: Sequence[Note] = (), status: int = 200) -> Response:
    """Return a result as a response, with its notes in headers, since most results are lists."""
    if isinstance(result, Page):
        response = reply(result.rows, notes, status)
        response.headers[TOTAL_HEADER] = str(result.total)
        return response
    if not isinstance(result, Response):
        document = records(result) if isinstance(result, pd.DataFrame) else result
        body = json.dumps(document, allow_nan=False)
        result = Response(body, status, media_type="application/json")
    kept = list(notes)
    while len(json.dumps(kept)) > _MAX_NOTES:
        kept.pop()
    if left := len(notes) - len(kept):
        kept.append(Note(NoteKind.OTHER, f"{left:,} more notes do not fit in this reply."))
    result.headers[NOTES_HEADER] = json.dumps([note.text for note in kept])
    result.headers[KINDS_HEADER] = json.dumps([note.kind for note in kept])
    return result


def refusal(status: int, detail: str, **more: Any) -> Response:
    return reply({"detail": detail, **more}, status=status)
