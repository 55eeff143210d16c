"""Starting a fit from an earlier model, whose rows are matched by label."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from kbfactor.data.dataset import Dataset
from kbfactor.data.index import pack
from kbfactor.models.adapter import as_keras
from kbfactor.models.model import Model
from kbfactor.models.scorers.base import Scorer
from kbfactor.models.scorers.f import F
from kbfactor.store.state import RunState

_PAST_SHARE = 0.5  # of the earlier epochs, for which AdaGrad's sums start


def warm_start(model: Model, train: Callable[..., Any], data: Dataset, earlier: RunState) -> None:
    """Give the model the earlier run's weights, and an estimate of AdaGrad's sums.

    A run does not keep the sums, and first steps of full length would undo what it knows. So an
    epoch of `train` that takes no step estimates them. New rows start without any.
    """
    entity_ids, relation_ids = data.ids_in(earlier.data)
    old_model = as_keras(earlier.embeddings)
    carried = []
    for part, old_part in zip(model.scorers, old_model.scorers, strict=True):
        for weight, old, rows in _matched(part, old_part, entity_ids, relation_ids):
            values = weight.numpy().copy()
            values[rows >= 0] = old.numpy()[rows[rows >= 0]]
            weight.assign(values)
            carried.append((weight, rows >= 0))

    optimizer = model.optimizer
    rate = float(optimizer.learning_rate)
    optimizer.learning_rate = 0.0
    train(epochs=1)
    optimizer.learning_rate = rate
    start = optimizer.initial_accumulator
    past_epochs = np.float32(_PAST_SHARE * earlier.summary.fresh_epochs)
    for weight, is_old in carried:
        sums = optimizer.accumulator(weight)
        gained = (sums.numpy() - start) * past_epochs
        gained[~is_old] = 0
        sums.assign(start + gained)


def _matched(
    part: Scorer, old_part: Scorer, entity_ids: np.ndarray, relation_ids: np.ndarray
) -> Iterator[tuple[keras.Variable, keras.Variable, np.ndarray]]:
    """Yield each weight, its earlier self, and for each of its rows the earlier one or -1."""
    by_member = {"entities": entity_ids, "relations": relation_ids, "reciprocals": relation_ids}
    if isinstance(part, F):
        by_member["pair_vectors"] = _pair_ids(part, old_part, entity_ids)
    tables = {id(getattr(part, m).table): ids for m, ids in by_member.items() if hasattr(part, m)}
    # Which ids a plugin's weight belongs to is told by its length alone.
    by_length = {
        (part.relation_count, old_part.relation_count): relation_ids,
        (part.entity_count, old_part.entity_count): entity_ids,
    }
    for weight, old in zip(part.trainable_weights, old_part.trainable_weights, strict=True):
        rows = tables.get(id(weight))
        if rows is None and weight.ndim and weight.name != "oov":
            rows = by_length.get((weight.shape[0], old.shape[0]))
        if rows is not None and weight.shape[1:] == old.shape[1:]:
            yield weight, old, rows
        elif weight.shape == old.shape:
            yield weight, old, np.arange(weight.shape[0]) if weight.ndim else np.array(0)


def _pair_ids(part: F, old_part: Any, entity_ids: np.ndarray) -> np.ndarray:
    """Return the earlier id of each of F's pairs, or -1."""
    old = pack(*old_part.pairs.ends())
    wanted = pack(*entity_ids[part.pairs.ends()])
    indices = np.searchsorted(old, wanted).clip(max=len(old) - 1)
    return np.where(old[indices] == wanted, indices, -1)
