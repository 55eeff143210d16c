"""The geometry of the report's plots, and the steps of its paths. The template draws both."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

# A plot's frame, in pixels.
_LEFT = 56
_RIGHT = 404
_TOP = 12
_BOTTOM = 222
_TICKS = 5


class Axis(NamedTuple):
    title: str
    ticks: list[tuple[float, str]]  # each one's pixel and text
    pixels: list[float]  # of the values


class Step(NamedTuple):
    """A fact along a path, by name."""

    start: str
    relation: str
    end: str
    is_forward: bool  # `start` is its head


def axis(title: str, values: Sequence[float], *, is_x: bool, unit: bool = False) -> Axis:
    """Return an axis whose ticks enclose the values or, with `unit`, run from 0 to 1."""
    are_whole = not unit and all(isinstance(value, int) for value in values)
    locator = MaxNLocator(_TICKS, steps=[1, 2, 5, 10], integer=are_whole)
    low, high = (0, 1) if unit else (min(values), max(values))
    if are_whole:
        high = max(high, low + 1)  # one epoch alone would get fractional ticks
    ticks = locator.tick_values(*locator.nonsingular(low, high))
    frame = (_LEFT, _RIGHT) if is_x else (_BOTTOM, _TOP)

    def pixels(points: Sequence[float]) -> list[float]:
        return np.interp(points, (ticks[0], ticks[-1]), frame).round(1).tolist()

    labelled = [(pixel, f"{tick:.6g}") for pixel, tick in zip(pixels(ticks), ticks, strict=True)]
    return Axis(title, labelled, pixels(values))


def path(head: str, item: dict[str, Any]) -> list[Step]:
    """Return the steps of one item of evidence, from the `head` on."""
    steps = []
    here = head
    for fact, named in zip(item["facts"], item.get("named_facts", item["facts"]), strict=True):
        is_forward = fact[0] == here
        start, relation, end = named if is_forward else named[::-1]
        steps.append(Step(start, relation, end, is_forward))
        here = fact[2 if is_forward else 0]
    return steps
