"""Numbers as people write them: decimal commas, thousands separators, units, marks for a gap."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

_GAPS = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "."]
)
_LARGEST = 1e100  # past this, the models' squares and cubes overflow
_MAX_PLACES = 20  # on either side of the mark; past this, numbers are written with an exponent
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
    """How a column writes its numbers, so that a filled cell can look like the others."""

    mark: str = "."  # the decimal mark
    places: int = 0  # digits after the mark
    before: str = ""  # a unit, such as $
    after: str = ""
    notation: str = "f"  # or "e", as in 5.38e-268

    def rounded(self, values: np.ndarray) -> np.ndarray:
        if self.notation == "f":
            return values.round(self.places)
        return np.vectorize(lambda x: float(f"{x:.{self.places}e}"), [float])(values)

    def write(self, value: float) -> str:
        digits = f"{abs(value):.{self.places}{self.notation}}"
        if not math.isclose(float(digits), abs(value), rel_tol=1e-12):
            digits = str(abs(value))  # one of the column's few values that have more places
        sign = "-" if value < 0 else ""
        return sign + self.before + digits.replace(".", self.mark) + self.after


def standard_deviation(values: np.ndarray) -> float:
    """Return `values.std()`, also for numbers near 1e-200, whose squares vanish."""
    power = np.frexp(np.abs(values).max())[1]  # scaling by a power of two is exact
    return float(np.ldexp(np.ldexp(values, -power).std(), power))


def is_gap(text: str) -> bool:
    return text.casefold() in _GAPS


def looks_numeric(text: str) -> bool:
    matches = (form.fullmatch(text) for form in _WRITTEN.values())
    return any(match and not match["word"] for match in matches)


def parse(texts: Sequence[str], mark: str) -> tuple[np.ndarray, Style]:
    """Read texts as numbers with the decimal `mark`, and find how most of them are written.

    A text that is no number gives NaN. So does a number whose unit differs from the usual one.
    """
    digits = [1]
    places = [0]
    values = np.full(len(texts), np.nan)
    units: dict[int, tuple[str, str]] = {}
    for index, match in enumerate(map(_WRITTEN[mark].fullmatch, texts)):
        if match:
            whole = re.sub("[^0-9]", "", match["whole"]) if match["group"] else match["whole"]
            number = Decimal(f"{whole or 0}.{match['part'] or 0}{match['power'] or ''}")
            if number < _LARGEST:
                values[index] = -number if match["sign"] in ("-", "\u2212") else number
                _, significant, exponent = number.normalize().as_tuple()
                places.append(-min(0, int(exponent)))
                digits.append(len(significant))
                units[index] = match["before"], match["after"]
    finest = int(np.quantile(places, 0.95, method="higher"))
    counts = Counter(units.values())
    usual = max(counts, key=counts.__getitem__, default=("", ""))
    plain = ("", "".join(usual).replace(" ", ""))
    values[[n for n, unit in units.items() if "".join(unit).replace(" ", "") not in plain]] = np.nan
    if finest > _MAX_PLACES or (np.abs(values) > 10.0**_MAX_PLACES).any():
        return values, Style(mark, max(digits) - 1, *usual, notation="e")
    return values, Style(mark, finest, *usual)
