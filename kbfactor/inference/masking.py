"""Hiding the node data that gives a held-out fact away."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from kbfactor.data.dataset import Dataset
from kbfactor.data.index import RELATION
from kbfactor.data.reading.column_names import COLUMNS


def masked(data: Dataset, restating: Iterable[Mapping[str, str]]) -> Dataset:
    """Return the data without the values that restate its held-out facts. No id changes.

    Each item names a `column`, the `relation` that it restates, and the `end` that it describes.
    """
    rows = data.attributes
    if rows is None:
        return data
    held_out = np.vstack([data.ids["valid"], data.ids["test"]])
    for item in restating:
        facts = held_out[data.relations[held_out[:, RELATION]] == item["relation"]]
        entities = data.entities[facts[:, COLUMNS.index(item["end"])]]
        rows = rows[~(rows["entity"].isin(entities) & (rows["attribute"] == item["column"]))]
    return replace(data, attributes=rows)
