"""A curator's sheet as it is read: what a verdict means, and how its cells were kept as text."""

import re

VERDICT = "verdict"
_ACCEPTING = "yes y accept accepted approve approved true t 1 ok correct right confirmed ✓ ✔"
_REJECTING = "no n reject rejected false f 0 wrong incorrect ✗ ✘"
# Whether a verdict says that the row is true. None is no decision.
MEANINGS: dict[str, bool | None] = dict.fromkeys(["", "?", "unsure", "maybe", "skip"])
MEANINGS |= dict.fromkeys(_ACCEPTING.split(), True) | dict.fromkeys(_REJECTING.split(), False)

# A spreadsheet runs a CSV cell that begins with one of these. An apostrophe before it stops that,
# and a label that has such apostrophes of its own gains one more, so that reading can undo it.
_FORMULA = re.compile("('*)[=+\\-@\t\r]")


def as_verdict(text: str) -> str:
    """A cell in the spelling of `MEANINGS`."""
    return text.casefold().rstrip(".!")


def guarded(text: str, is_typed: bool) -> str:
    """In a format that `is_typed`, the cell's own type keeps it from running."""
    match = _FORMULA.match(text)
    return f"'{text}" if match and (match[1] or not is_typed) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
