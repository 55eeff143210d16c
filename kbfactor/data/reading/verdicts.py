"""A curator's sheet as it is read: what a verdict means, and how its cells were kept as text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from kbfactor.data.reading.column_names import as_word

VERDICT = "verdict"
REPLACE = "replace"  # the stated fact is wrong, and its replacement is true
_SPELLINGS = {
    "yes": "yes y accept accepted approve approved true t 1 1.0 ok correct right confirmed ✓ ✔",
    "no": "no n reject rejected false f 0 0.0 wrong incorrect ✗ ✘",
    "unsure": "unsure maybe skip ?",
    REPLACE: "replace replaced",
}
_WORDS = {text: word for word, texts in _SPELLINGS.items() for text in texts.split()}
# Whether a verdict says that its row is true. None is no decision.
MEANINGS = {"yes": True, "no": False, REPLACE: False, "unsure": None, "": None}
_ABOUT_A_VERDICT = re.compile("note|comment|reason|why|date|time|by$")

# A spreadsheet runs a CSV cell that begins with one of these signs, and it may cut a line into
# cells at another separator than ours. An apostrophe before the sign stops that. A label that has
# such apostrophes of its own gains one more, so that reading can undo it.
_SIGN = "[=+\\-@\uff1d\uff0b\uff0d\uff20]"
_FORMULA = re.compile(f"(?:^(?='*[\t\r])|(?:^|(?<=[,;\t\r\n]))(?=\"*'*{_SIGN}))(\"*)('*)")


def as_verdict(text: str) -> str | None:
    """Return the key of `MEANINGS` that a cell spells, or None if it spells none."""
    plain = unicodedata.normalize("NFKC", text).casefold().replace("\ufe0f", "")
    return _WORDS.get(plain.strip().rstrip(".!")) if text else ""


def verdict_columns(header: Sequence[str]) -> list[int]:
    """Return the columns of verdicts. A sheet has one named `verdict`, and may have more."""
    words = [as_word(cell) for cell in header]
    if VERDICT not in words:
        return []
    return [
        n for n, word in enumerate(words) if VERDICT in word and not _ABOUT_A_VERDICT.search(word)
    ]


def row_verdict(cells: Iterable[str]) -> str:
    """Return the key of `MEANINGS` for a row's verdict cells.

    Raises:
        ValueError: A cell is no verdict, or two of them disagree.
    """
    words = {as_verdict(cell): cell for cell in cells if cell}
    if None in words:
        raise ValueError(f"the verdict {words[None][:40]!r} is not yes, no or unsure")
    decided = sorted(str(word) for word in words if word != "unsure")
    if len(decided) > 1:
        raise ValueError(f"its verdicts disagree: {' and '.join(decided)}")
    return decided[0] if decided else "unsure" if words else ""


def guarded(text: str, is_typed: bool) -> str:
    """Return text for a cell. In a format that `is_typed`, its type keeps it from running."""
    return _FORMULA.sub(lambda m: f"{m[0]}'" if m[2] or not is_typed else m[0], text)


def unguarded(text: str) -> str:
    """Return the text that `guarded` was given."""
    return _FORMULA.sub(lambda match: match[1] + match[2][1:], text) if "'" in text else text
