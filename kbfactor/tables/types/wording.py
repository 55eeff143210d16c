"""The order that levels' own text implies: English scales, and ranges of numbers."""

import re
from collections.abc import Sequence

import numpy as np

# Each scale rises from left to right, and a slash separates synonyms.
_SCALES = (
    "none/no/zero, minimal/lowest/very low/vlow, low, medium/med/mid/middle/moderate/normal"
    "/average, high, very high/vhigh/highest, extreme/critical/urgent",
    "none/absent/normal, minimal/slight/trivial, mild/minor/light, moderate/medium,"
    " severe/major/heavy/serious, very severe/extreme/critical",
    "never, very rarely, rarely/seldom, occasionally, sometimes, often/frequently,"
    " very often/usually/mostly, almost always, always",
    "never, yearly/annually, quarterly, monthly, fortnightly/biweekly, weekly, daily, hourly",
    "very poor/very bad/terrible/worst, poor/bad, below average, fair, average/ok/okay/neutral,"
    " above average, good, very good/great/better, excellent/best, outstanding/perfect",
    "strongly disagree, disagree, somewhat disagree/slightly disagree,"
    " neutral/neither/undecided/neither agree nor disagree, somewhat agree/slightly agree, agree,"
    " strongly agree",
    "very dissatisfied/very unsatisfied/very unlikely/very negative,"
    " dissatisfied/unsatisfied/unlikely/negative, neutral, satisfied/likely/positive,"
    " very satisfied/very likely/very positive",
    "not at all, slightly/a little, somewhat/moderately, very/a lot, extremely",
    "xxs, xs/tiny/very small/extra small, s/small/short, m/medium/med, l/large/big/long/tall,"
    " xl/huge/very large/extra large, xxl",
    "freezing, cold, cool, mild, warm, hot",
    "beginner/novice/easy/junior, intermediate/medium/mid, advanced/hard/senior, expert",
    "infant/baby, child, teen/teenager/youth, young/young adult, adult, middle aged,"
    " senior/old/elderly",
    "none, primary/elementary, secondary/high school, some college, bachelor/bachelors/tertiary,"
    " master/masters, doctorate/phd",
    "lower, middle, upper",
    "bronze, silver, gold, platinum",
    "zero, one/first/i, two/second/ii, three/third/iii, four/fourth/iv, five/fifth/v, six/sixth/vi,"
    " seven/seventh/vii, eight/eighth/viii, nine/ninth/ix, ten/tenth/x, eleven, twelve",
)
_STEPS = [
    {word: step for step, words in enumerate(scale.split(", ")) for word in words.split("/")}
    for scale in _SCALES
]
_BELOW, _ABOVE = re.compile(r"<|≤|under|less|below|up to"), re.compile(r">|≥|\+|over|more|above")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def stated_order(levels: Sequence[str]) -> np.ndarray | None:
    """The levels' positions from lowest to highest, or None if their words give no order."""
    words = [" ".join(re.split(r"[\s_-]+", level.casefold())) for level in levels]
    for steps in _STEPS:
        if len({steps[word] for word in words if word in steps}) == len(words):
            return np.argsort([steps[word] for word in words])
    texts = [level.casefold().replace(",", "") for level in levels]
    if not all(_NUMBER.search(text) or _ABOVE.fullmatch(text) for text in texts):
        return None
    sides = [bool(_ABOVE.search(text)) - bool(_BELOW.search(text)) for text in texts]
    numbers = [[*map(float, _NUMBER.findall(text))] or [np.inf] for text in texts]
    keys = [(own[0], side) for own, side in zip(numbers, sides, strict=True)]
    spans = sum(len(own) == 2 and own[0] < own[1] for own in numbers)
    if len(set(keys)) < len(keys) or not (any(sides) or spans == len(texts)):
        return None
    return np.array(sorted(range(len(keys)), key=keys.__getitem__))


def coded_order(levels: Sequence[str]) -> np.ndarray | None:
    """The order of levels that are a run of letters, or differ only by one number."""
    if all(len(level) == 1 for level in levels) and np.ptp([*map(ord, levels)]) < len(levels):
        return np.argsort(levels)
    numbers = [_NUMBER.findall(level) for level in levels]
    if len({_NUMBER.sub("", level) for level in levels}) > 1 or {*map(len, numbers)} != {1}:
        return None
    return np.argsort([float(own[0]) for own in numbers])


def has_catch_all(levels: Sequence[str]) -> bool:
    """Whether a level is like "other", which a list of kinds needs and a scale does not."""
    return any(re.match(r"(others?|misc\w*)(\b|_)", level.casefold()) for level in levels)
