"""Numbers as people write them: decimal commas, thousands separators, units, marks for a gap.

A *sentinel* is a number such as -999, which some tables write in place of a missing value. A far
-999 is a gap. A far 99999 may be a gap, a cap on the values or a true value. Such a doubtful cell
is kept out of the models and is not filled, which harms the table under none of those.
"""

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
# Nines (also 98 and 9997, for "refused" and the like), 777, 888, and the ends of 16-bit integers.
_CODE = re.compile(r"-?(9+[789]|9+\.9+|7{3,}|8{3,})|-[19]|-3276[78]|32767|65535")
_GAP_CODE = re.compile(r"-9{3,}(\.9+)?|-3276[78]")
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
    """Return whether a text is a number under either decimal mark, with no word for a unit."""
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


def find_sentinels(values: np.ndarray) -> list[float]:
    """Return the values that are spelled like a sentinel and lie far outside all the others.

    A value is far when the step to the nearest of the others is longer than the stretch that the
    nearest quarter of them covers. So -1 is far from ages of 20 to 80, and 99 is not far from
    percentages of 0 to 95.
    """
    distinct = np.unique(values)
    is_code = np.array([bool(_CODE.fullmatch(f"{x:.12g}")) for x in distinct.tolist()], bool)
    codes = distinct[is_code]
    rest = distinct[~is_code]
    if len(rest) < 2:
        return [*filter(is_surely_a_gap, codes.tolist())]
    quarter = max(1, len(rest) // 4)
    low = 2 * rest[0] - rest[quarter]
    high = 2 * rest[-1] - rest[-1 - quarter]
    if rest[0] >= 0:  # however widely positive values spread, -999 is none of them
        low = max(low, -1)
    return codes[(codes < low) | (codes > high)].tolist()


def is_surely_a_gap(sentinel: float) -> bool:
    return bool(_GAP_CODE.fullmatch(f"{sentinel:.12g}"))
