"""Samples that need no seed."""

from typing import TypeVar

import numpy as np

Items = TypeVar("Items", np.ndarray, list[str])


def evenly(items: Items, most: int) -> Items:
    """Return at most `most` of the items, at even steps from the first."""
    return items[:: -(-len(items) // most) or 1]
