"""Replies: the command line's JSON, with the notes that the command would print."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from starlette.responses import Response

from kbfactor.core.files import records
from kbfactor.core.text import PROGRESS

NOTES_HEADER = "Kbfactor-Notes"
_MAX_NOTES = 4000  # characters, since proxies refuse long headers


@dataclass
class RequestLog:
    """What the work for one request has said so far."""

    notes: list[str] = field(default_factory=list)
    stage: str | None = None


_heard = ContextVar[RequestLog | None]("heard", default=None)


class _Listener(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        heard = _heard.get()
        if heard and record.name == PROGRESS.name:
            heard.stage = record.getMessage()
        elif heard:
            heard.notes.append(record.getMessage())
        elif record.levelno >= logging.WARNING and logging.lastResort:
            logging.lastResort.handle(record)


@contextmanager
def listening_to_notes() -> Iterator[None]:
    logger, listener, level = logging.getLogger("kbfactor"), _Listener(), PROGRESS.level
    logger.addHandler(listener)
    PROGRESS.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(listener)
        PROGRESS.setLevel(level)


@contextmanager
def hearing() -> Iterator[RequestLog]:
    token = _heard.set(heard := RequestLog())
    try:
        yield heard
    finally:
        _heard.reset(token)


def reply(result: Any, notes: Sequence[str] = (), status: int = 200) -> Response:
    """The notes go in a header, since most of the command line's documents are lists."""
    if not isinstance(result, Response):
        document = records(result) if isinstance(result, pd.DataFrame) else result
        result = Response(json.dumps(document, allow_nan=False), status, None, "application/json")
    kept = list(notes)
    while len(json.dumps(kept)) > _MAX_NOTES:
        kept.pop()
    if left := len(notes) - len(kept):
        kept.append(f"{left:,} more notes do not fit in this reply.")
    result.headers[NOTES_HEADER] = json.dumps(kept)
    return result


def refusal(status: int, detail: str, **more: Any) -> Response:
    return reply({"detail": detail, **more}, status=status)
