"""The geometry of the page's plots and paths. The template turns it into SVG."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len

# A plot's frame, in pixels.
_LEFT = 56
_RIGHT = 404
_TOP = 12
_BOTTOM = 222
_TICKS = 5
# Widths in pixels.
_CHARACTER = 7.0
_PADDING = 24


class Axis(NamedTuple):
    title: str
    ticks: list[tuple[float, str]]  # each one's pixel and text
    pixels: list[float]  # of the values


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


def path(head: str, item: dict[str, Any]) -> dict[str, Any]:
    """Lay out one item of evidence: nodes in a row from the `head`, and an arrow for each fact."""
    nodes: list[dict[str, Any]] = []
    edges = []
    here = head
    x = 2.0

    def add_node(name: str) -> float:
        width = _PADDING + _CHARACTER * cell_len(name)
        nodes.append({"x": x, "width": width, "middle": x + width / 2, "text": name})
        return x + width

    for fact, named in zip(item["facts"], item.get("named_facts", item["facts"]), strict=True):
        forward = fact[0] == here
        start, relation, end = named if forward else named[::-1]
        x = x if nodes else add_node(start)
        ends = x + 3, x + 1.5 * _PADDING + _CHARACTER * cell_len(relation)
        tail, tip = ends if forward else ends[::-1]
        edges.append({"from": tail, "to": tip, "text": relation})
        x = ends[1] + 3
        x = add_node(end)
        here = fact[2 if forward else 0]
    return {"nodes": nodes, "edges": edges, "width": x + 2}
