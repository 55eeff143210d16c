"""Text as it is compared, and as a terminal shows it."""

import datetime
import logging
import re
import sys
import unicodedata
from typing import Any

PROGRESS = logging.getLogger("kbfactor.core.progress")  # the server reports its lines

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def tidy(label: str) -> str:
    """Return one spelling for what looks the same: composed accents, and spaces that may break."""
    if label.isascii():
        return label
    return unicodedata.normalize("NFC", label).replace("\xa0", " ").replace("\u202f", " ")


def printable(text: str) -> str:
    """Return the text with control characters spelled out, so it cannot drive the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def drives_terminal(text: str) -> bool:
    """Return whether the text has a control character other than a tab or a line break."""
    return any(mark not in "\t\n" for mark in _CONTROL.findall(text))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun, as in "1 fact" and "1,200 facts"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def log_progress(progress: bool, line: str) -> None:
    """Log a line of progress, and print it on standard error if `progress` is true."""
    PROGRESS.debug("%s", line)
    if progress:
        print(printable(line), file=sys.stderr, flush=True)


def cell_text(cell: Any) -> str:
    """Return a table's cell as text.

    A whole number stays one, though a spreadsheet or a gap in its column made it a float.
    """
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or (isinstance(cell, float) and cell != cell):
        return ""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53:
        return str(int(cell))
    if isinstance(cell, datetime.datetime):
        return cell.isoformat().removesuffix("T00:00:00")
    return (cell.decode() if isinstance(cell, bytes) else str(cell)).strip()
