"""The settings of `fast` that come from the data and the time budget, by rule.

docs/fast.md gives each rule, and how it fares on several knowledge bases.
"""

from typing import Any

import numpy as np

from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.data.index import SIDE_COLUMNS, query_keys

_MIN_STEPS = 800
_STEPS_PER_MINUTE = 2000  # on two cores, with the checks
_CHECKS = 6
_MAX_ENTITY_DIMS, _MIN_DIM = 100e6, 32  # ComplEx's table is then 0.8 GB, and training holds four
_SMALL, _SMALL_DIM = 10_000, 100  # a graph with fewer facts cannot fill more dimensions
_MAX_REGULARIZATION = 0.12  # N3 grows as the score does, so too much of it makes zero the best
_LARGE = 500_000  # facts, past which there are too few epochs to sit out a slow start
_MINED_PATHS = 1e9  # from all entities together
_MAX_REHEARSALS = 6  # each costs memory too
_ENOUGH_FOR_ONE_REHEARSAL = 150_000  # facts, of which one hides as many as it may
_TOO_MANY_TO_REHEARSE = 1_000_000  # facts, unless a budget allows it


def settings_for(facts: Facts, settings: Settings, is_partitioned: bool = False) -> dict[str, Any]:
    count = len(facts.triples)
    batch_size = int(np.clip(count // 16, 32, 500))
    steps_per_epoch = -(-count // batch_size)
    # Embeddings that rank alone have the time to themselves.
    epochs = np.clip(24 * (100_000 / count) ** (0.5 if settings.has_paths else 0.25), 3, 30)
    epochs = max(epochs, min(100, _MIN_STEPS / steps_per_epoch))
    # One rehearsal gives too few examples for a target, or on a graph of middling size.
    needs_more = bool(settings.target) or _SMALL <= count < _ENOUGH_FOR_ONE_REHEARSAL
    rehearsals = int(count < _TOO_MANY_TO_REHEARSE) + needs_more
    if settings.minutes:
        # Spare time gains more in rehearsals than in epochs. The clock ends what does not fit.
        room = settings.minutes * _STEPS_PER_MINUTE / (epochs * steps_per_epoch)
        epochs *= np.clip(room / 4, 1, 1.5) if settings.has_paths else np.clip(room, 1, 4)
        rehearsals = _MAX_REHEARSALS

    # A query with many answers says more about its vectors, which then need less of a penalty.
    # The second softmax adds to the loss that the penalty stands against.
    keys = (np.sort(query_keys(facts.triples, side)) for side in SIDE_COLUMNS)
    # `np.unique` hashes, which takes minutes on millions of such keys.
    queries = sum(1 + np.count_nonzero(np.diff(own)) for own in keys)
    relation_weight = min(1.0, facts.relation_count / 200)
    regularization = 0.24 * (2 * count / queries) ** -1.7 * (1 + relation_weight)
    regularization = np.clip(regularization, 0.005, _MAX_REGULARIZATION)
    # Rows that are seldom met need longer steps.
    learning_rate = np.clip(0.2 * (count / facts.entity_count) ** -0.25, 0.1, 0.15)
    path_budget = np.clip(min(count / 4, _MINED_PATHS / facts.entity_count), 20_000, 100_000)
    for_paths = {"rehearsals": rehearsals, "path_budget": int(round(path_budget, -3))}
    # Among many entities, the answer is more often far down the list.
    for_paths["shortlist"] = int(np.clip(round(facts.entity_count / 200, -2), 100, 200))
    widest = settings.dim if count >= _SMALL else _SMALL_DIM
    room_for_dims = widest if is_partitioned else _MAX_ENTITY_DIMS / facts.entity_count // 8 * 8
    return {
        "dim": int(np.clip(room_for_dims, _MIN_DIM, widest)),
        "epochs": round(epochs),
        "batch_size": batch_size,
        "check_every": max(1, round(epochs / _CHECKS)),
        "oov": "average" if 1 in facts.entity_occurrences else "random",
        "regularization": float(f"{regularization:.2g}"),
        "light_epoch": count > _LARGE,
        "relation_weight": relation_weight,
        "average_weights": not settings.has_paths,
        "learning_rate": round(float(learning_rate), 2),
        **(for_paths if settings.has_paths else {}),
    }
