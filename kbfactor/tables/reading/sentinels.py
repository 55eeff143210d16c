"""Sentinels: numbers such as -999, which some tables write in place of a missing value.

A far -999 is a gap. A far 99999 may be a gap, a cap on the values or a true value. Such a doubtful
cell is kept out of the models and is not filled, which harms the table under none of those.
"""

import re

import numpy as np

# Nines (also 98 and 9997, for "refused" and the like), 777, 888, and the ends of 16-bit integers.
_CODE = re.compile(r"-?(9+[789]|9+\.9+|7{3,}|8{3,})|-[19]|-3276[78]|32767|65535")
_GAP_CODE = re.compile(r"-9{3,}(\.9+)?|-3276[78]")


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
