"""From a sheet's cell back to its label, although a spreadsheet may have changed the text.

Given a CSV file, a spreadsheet saves 007 as 7, 1E5 as 1.00E+05, and SEPT2 as 2-Sep.
"""

import re
from collections import defaultdict
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from functools import cached_property

import pandas as pd

from kbfactor.core.text import cell_text, tidy
from kbfactor.data.names import Names
from kbfactor.data.reading.verdicts import unguarded

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
_SAFE_NUMBER = re.compile(r"[1-9]\d{0,10}")
_MONTH_FIRST = re.compile(r"([a-z]{3,9})[-/ ]?(\d{1,2})", re.IGNORECASE | re.ASCII)
_TWO_NUMBERS = re.compile(r"(\d{1,2})[-/](\d{1,2})", re.ASCII)
# Apostrophes before a label that a spreadsheet may change, or may have made of another. Those
# before a sign belong to `guarded`.
_CHANGEABLE = "|".join(form.pattern for form in (_NUMBER, _MONTH_FIRST, _TWO_NUMBERS))
_MARKED = re.compile(rf"(?ai)'+(?![-+])({_CHANGEABLE}|\d\d?-[a-z]{{3}}|true|false)")
_MAY_BE_SAVED = re.compile(r"-?\d|TRUE$|FALSE$")
_MONTHS = "january february march april may june july august september october november december"
_DIGITS = 15  # that a spreadsheet keeps of a number


class SheetLabels:
    """Finds the entities, or the relations, that cells stand for."""

    def __init__(self, what: str, labels: pd.Index, names: Names) -> None:
        self._what = what  # "entity" or "relation"
        self._labels = labels
        self._names = names

    def label_of(self, cell: str, is_text: bool, is_guarded: bool) -> str:
        """Return the label that a cell is or names, or else its text.

        Args:
            cell: What the cell shows.
            is_text: The cell's own type is text, so no spreadsheet has changed it.
            is_guarded: It comes from a sheet, which may have put apostrophes into it.

        Raises:
            ValueError: A spreadsheet may have made this cell of another label.
        """
        spellings = [unguarded(cell), cell] if is_guarded else [cell, unguarded(cell)]
        if not is_text and (others := self._changed_to(spellings[0])):
            raise ValueError(
                f"{cell!r} may be what a spreadsheet made of {others[0]!r}. Write the id with an "
                f"apostrophe before it, as in '{others[0]}, or review an .xlsx sheet"
            )
        for text in (*spellings, cell.removeprefix("'")):
            if (label := self._names.label_of(self._what, text, self._labels)) in self._labels:
                return label
        return tidy(spellings[0])

    def marked(self, label: str) -> str:
        """Return a label for a CSV sheet, with an apostrophe if it could be taken for another."""
        is_ambiguous = (
            self._changed_to(label)
            or any(form in self._labels for form in _saved_forms(label))
            or _MARKED.fullmatch(label)  # so that `unmarked` gives it back
        )
        return f"'{label}" if is_ambiguous and f"'{label}" not in self._labels else label

    def _changed_to(self, text: str) -> list[str]:
        return self._by_saved_form.get(text, []) if _MAY_BE_SAVED.match(text) else []

    @cached_property
    def _by_saved_form(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for label in self._labels.tolist():
            for form in _saved_forms(label):
                found[form].append(label)
        return found


def unmarked(cell: str) -> str:
    """Return the label in a cell of a CSV sheet, for a reader that has no graph to compare."""
    return unguarded(cell[1:] if _MARKED.fullmatch(cell) else cell)


def _saved_forms(label: str) -> set[str]:
    """Return the other texts that a spreadsheet, or pandas, may save in place of a label."""
    forms = set()
    if _SAFE_NUMBER.fullmatch(label):
        pass
    elif _NUMBER.fullmatch(label):
        number = Decimal(label)
        for rounding in (ROUND_DOWN, ROUND_HALF_UP):
            forms.add(f"{number.normalize(Context(_DIGITS, rounding)):f}")
        forms.add(cell_text(float(number)))
        if "e" in label.lower():
            forms.add(f"{float(number):.2E}")
        if abs(number) >= 10**11:
            forms |= {re.sub(r"\.?0*E", "E", f"{float(number):.{n}E}") for n in (5, _DIGITS - 1)}
    elif label.upper() in ("TRUE", "FALSE"):
        forms.add(label.upper())
    elif match := _MONTH_FIRST.fullmatch(label):
        for month, name in enumerate(_MONTHS.split(), 1):
            if name.startswith(match[1].lower()):
                forms |= _dates(month, int(match[2]))
    elif match := _TWO_NUMBERS.fullmatch(label):
        first, second = map(int, match.groups())
        forms = _dates(first, second) | _dates(second, first)
    return forms - {label}


def _dates(month: int, day: int) -> set[str]:
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return set()
    name = _MONTHS.split()[month - 1][:3].title()
    return {f"{day}-{name}", f"{day:02}-{name}"}
