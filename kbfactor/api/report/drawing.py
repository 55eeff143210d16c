"""The geometry of the page's plots and paths. The template turns it into SVG."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from rich.cells import cell_len

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 404, 12, 222  # of a plot's frame
_TICKS = 5
_CHARACTER, _PADDING = 7.0, 24  # widths in pixels


class Axis(NamedTuple):
    title: str
    ticks: list[tuple[float, str]]  # each one's place and text
    places: list[float]  # of the values


def axis(title: str, values: Sequence[float], is_x: bool, unit: bool = False) -> Axis:
    """With round ticks that enclose the values, or that run from 0 to 1."""
    low, high = (0, 1) if unit else (min(values), max(values))
    span = (high - low) or abs(high) or 1
    power = 10 ** np.floor(np.log10(span / _TICKS))
    step = next(power * size for size in (1, 2, 5, 10) if power * size * _TICKS >= span)
    step = max(step, 1) if all(float(value).is_integer() for value in values) and not unit else step
    first = np.floor(low / step)
    ticks = step * np.arange(first, max(first + 1, np.ceil(high / step - 1e-9)) + 1)
    ends = (ticks[0], ticks[-1]), (_LEFT, _RIGHT) if is_x else (_BOTTOM, _TOP)
    labelled = [(round(float(np.interp(tick, *ends)), 1), f"{tick:.6g}") for tick in ticks]
    return Axis(title, labelled, np.interp(values, *ends).round(1).tolist())


def path(head: str, item: dict[str, Any]) -> dict[str, Any]:
    """One item of evidence as nodes in a row from the `head`, with an arrow for each fact."""
    nodes: list[dict[str, Any]] = []
    edges, here, x = [], head, 2.0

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
        x, here = add_node(end), fact[2 if forward else 0]
    return {"nodes": nodes, "edges": edges, "width": x + 2}
