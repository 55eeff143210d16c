"""Numbers as people write them: decimal commas, thousands separators, units, marks for a gap."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

_GAPS = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "."]
)
_MAX_DIGITS = 1e100  # past this, a square overflows
_WRITTEN = {
    mark: re.compile(
        rf"(?P<sign>[-+\u2212]?)(?P<before>(?:[$€£¥] ?)?)(?=\{mark}?[0-9])"
        rf"(?P<whole>[1-9][0-9]{{0,2}}(?:(?P<group>[{other} '\u2019\xa0\u202f])[0-9]{{3}})+|[0-9]*)"
        rf"(?:\{mark}(?P<part>[0-9]*))?(?P<power>[eE][-+]?[0-9]{{1,3}})?"
        r"(?P<after>(?:\s?[%€]|(?P<word> [A-Za-zµ°][A-Za-z/²³]{0,7}))?)"
    )
    for mark, other in (".,", ",.")
}


class Style(NamedTuple):
    mark: str = "."
    places: int = 0
    before: str = ""
    after: str = ""

    def write(self, value: float) -> str:
        digits = f"{abs(value):.{self.places}f}"
        sign = "-" if value < 0 and float(digits) else ""
        return sign + self.before + digits.replace(".", self.mark) + self.after


def is_gap(text: str) -> bool:
    return text.casefold() in _GAPS


def looks_numeric(text: str) -> bool:
    matches = (form.fullmatch(text) for form in _WRITTEN.values())
    return any(match and not match["word"] for match in matches)


def parse(texts: Sequence[str], mark: str) -> tuple[np.ndarray, Style]:
    """Each text's number with this decimal `mark`, or NaN; and how most of them are written.

    One in another unit than the usual is no number.
    """
    values, places, units = np.full(len(texts), np.nan), [0], dict[int, tuple[str, str]]()
    for index, match in enumerate(map(_WRITTEN[mark].fullmatch, texts)):
        if match:
            whole = re.sub("[^0-9]", "", match["whole"]) if match["group"] else match["whole"]
            number = Decimal(f"{whole or 0}.{match['part'] or 0}{match['power'] or ''}")
            if number < _MAX_DIGITS:
                values[index] = -number if match["sign"] in ("-", "\u2212") else number
                places.append(-min(0, int(number.normalize().as_tuple().exponent)))
                units[index] = match["before"], match["after"]
    finest = int(np.quantile(places, 0.95, method="higher"))
    counts = Counter(units.values())
    usual = max(counts, key=counts.__getitem__, default=("", ""))
    plain = ("", "".join(usual).replace(" ", ""))
    values[[n for n, own in units.items() if "".join(own).replace(" ", "") not in plain]] = np.nan
    return values, Style(mark, finest, *usual)
