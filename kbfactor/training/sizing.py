"""The settings of `fast` and `ijcai` that follow by rule from the data and the time budget."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.data.index import SIDE_COLUMNS, query_keys

_MIN_STEPS = 800  # of a whole fit
_STEPS_PER_MINUTE = 2000  # on two cores, with the checks
_CHECKS = 6  # on validation, in a whole fit
_MAX_ENTITY_DIMS = 100e6  # ComplEx's table is then 0.8 GB, and training holds four
_MIN_DIM = 32
_SMALL = 10_000  # facts; a graph with fewer cannot fill more dimensions than these:
_SMALL_DIM = 100
_MAX_REGULARIZATION = 0.12  # N3 grows as the score does, so too much of it makes zero the best
_LARGE = 500_000  # facts, past which there are too few epochs to sit out a slow start
_MINED_PATHS = 1e9  # from all entities together
_MAX_REHEARSALS = 6  # each costs memory too
_ENOUGH_FOR_ONE_REHEARSAL = 150_000  # facts, of which one hides as many as it may
_TOO_MANY_TO_REHEARSE = 1_000_000  # facts, unless a budget allows it
_AMPLE = 4  # times the embeddings' fit, in a budget that has time to spare

# For ComplEx under a re-ranker:
_MANY_ENTITIES = 50_000  # among more, the settings below cost accuracy
_LONG_STEP = 0.3
_FEW_CHECKS = 3  # between closer ones, the noise of the sample outweighs what the mean gains
_BRIEF_DIM = 128
_BRIEF_NEGATIVES = 256

_SPARSE = 10  # training facts for each entity


def settings_for(facts: Facts, settings: Settings, is_partitioned: bool = False) -> dict[str, Any]:
    """Return the settings of `fast` that suit these facts."""
    count = len(facts.triples)
    batch_size = int(np.clip(count // 16, 32, 500))
    epochs, room = _epochs(count, batch_size, settings)

    # Rows that are seldom met need longer steps.
    learning_rate = round(float(np.clip(0.2 * (count / facts.entity_count) ** -0.25, 0.1, 0.15)), 2)
    is_middling = _SMALL <= count <= _LARGE and facts.entity_count <= _MANY_ENTITIES
    takes_long_steps = settings.has_paths and settings.scorers == ["complex"] and is_middling
    widest = settings.dim if count >= _SMALL else _SMALL_DIM
    negatives = settings.negatives
    if takes_long_steps:
        # They learn sooner, and the mean of the epochs' weights evens out their noise.
        learning_rate = _LONG_STEP
        if room < _AMPLE:  # the re-ranker makes up for what a cheaper fit loses
            widest = _BRIEF_DIM
            negatives = _BRIEF_NEGATIVES
    room_for_dims = widest if is_partitioned else _MAX_ENTITY_DIMS / facts.entity_count // 8 * 8
    check_every = epochs / (_FEW_CHECKS if takes_long_steps else _CHECKS)
    if settings.has_paths and count >= _SMALL:
        # A check scores every entity, which among many of them costs a good part of an epoch.
        check_every = max(check_every, min(epochs, 10 * facts.entity_count / count))
    relation_weight = min(1.0, facts.relation_count / 200)
    return {
        "dim": int(np.clip(room_for_dims, _MIN_DIM, widest)),
        "epochs": round(epochs),
        "batch_size": batch_size,
        "negatives": negatives,
        "check_every": max(1, round(check_every)),
        "oov": "average" if 1 in facts.entity_occurrences else "random",
        "regularization": _regularization(facts, relation_weight),
        "light_epoch": count > _LARGE,
        "relation_weight": relation_weight,
        "average_weights": takes_long_steps or not settings.has_paths,
        "learning_rate": learning_rate,
        **(_path_settings(facts, settings) if settings.has_paths else {}),
    }


def _epochs(fact_count: int, batch_size: int, settings: Settings) -> tuple[float, float]:
    """Return the epochs of a full fit, and how many times `--minutes` would hold the usual ones."""
    steps_per_epoch = -(-fact_count // batch_size)
    # Embeddings that rank alone have the time to themselves.
    epochs = np.clip(24 * (100_000 / fact_count) ** (0.5 if settings.has_paths else 0.25), 3, 30)
    epochs = max(epochs, min(100, _MIN_STEPS / steps_per_epoch))
    room = (settings.minutes or 0) * _STEPS_PER_MINUTE / (epochs * steps_per_epoch)
    # Spare time gains more in rehearsals than in epochs. The clock ends what does not fit.
    factor = np.clip(room / _AMPLE, 1, 1.5) if settings.has_paths else np.clip(room, 1, 4)
    return epochs * factor, room


def _regularization(facts: Facts, relation_weight: float) -> float:
    """Return the weight of the penalty on a batch's vectors.

    A query with many answers says more about its vectors, which then need less of a penalty.
    The second softmax adds to the loss that the penalty stands against.
    """
    keys = (np.sort(query_keys(facts.triples, side)) for side in SIDE_COLUMNS)
    # `np.unique` hashes, which takes minutes on millions of such keys.
    queries = sum(1 + np.count_nonzero(np.diff(side_keys)) for side_keys in keys)
    weight = 0.24 * (2 * len(facts.triples) / queries) ** -1.7 * (1 + relation_weight)
    return float(f"{np.clip(weight, 0.005, _MAX_REGULARIZATION):.2g}")


def _path_settings(facts: Facts, settings: Settings) -> dict[str, int]:
    """Return the settings of the rules and the re-ranker."""
    count = len(facts.triples)
    # One rehearsal gives too few examples for a target, or on a graph of middling size.
    needs_more = bool(settings.target) or _SMALL <= count < _ENOUGH_FOR_ONE_REHEARSAL
    rehearsals = int(count < _TOO_MANY_TO_REHEARSE) + int(needs_more)
    path_budget = np.clip(min(count / 4, _MINED_PATHS / facts.entity_count), 20_000, 100_000)
    return {
        "rehearsals": _MAX_REHEARSALS if settings.minutes else rehearsals,
        "path_budget": int(round(path_budget, -3)),
        # Among many entities, the answer is more often far down the list.
        "shortlist": int(np.clip(round(facts.entity_count / 200, -2), 100, 200)),
    }


def sized_for_ijcai(facts: Facts, settings: Settings, given: Mapping[str, Any]) -> Settings:
    """Return `settings` with the data's values wherever the user gave none."""
    if given.get("negatives"):  # the data's penalty suits only the data's count of negatives
        return settings
    sized = _ijcai_settings(facts, settings)
    return replace(settings, **{k: v for k, v in sized.items() if given.get(k) is None})


def _ijcai_settings(facts: Facts, settings: Settings) -> dict[str, Any]:
    """Return lists of 10 negatives, or longer ones for a sparse graph. The OOV row is one of them.

    The authors' script has 10, and notes that WN18 had 200. The loss is a mean over the list, so a
    longer list needs a lighter penalty.
    """
    if len(facts.triples) >= _SPARSE * facts.entity_count:
        return {"negatives": 9}
    if not settings.l2:
        return {"negatives": 49}
    return {"negatives": 199, "l2": 0.003, "pair_negatives": 9 if settings.has_own_f_loss else None}
