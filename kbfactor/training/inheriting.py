"""What a run takes from the one that `--from` names."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings, split_sum
from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.reranker.weights import PRETRAINED, RerankerWeights
from kbfactor.store.state import RunState

_FIXED = ("preset", "model", "dim", "reciprocal", "shared_negatives")  # they shape the weights
_RERANKER_SETTINGS = ("target", "path_length", "shortlist")
_MIN_SHARE = 0.1  # of a fresh fit's epochs
_MAX_CHANGE = 0.25  # in the facts since a re-ranker was fitted, for it to be kept
_NEW_ID = 2**30  # past every id that a network met


def inherited_settings(earlier: RunState, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the earlier settings under the given ones, less those that `warm_epochs` decides."""
    old = asdict(earlier.settings)
    given = {k: v for k, v in given.items() if v is not None}
    if "model" in given:
        given["model"] = "+".join(split_sum(str(given["model"])))
    for name in _FIXED:
        if given.get(name, old[name]) != old[name]:
            raise InputError(
                f"--from keeps the earlier run's {name}, which is {old[name]}. Leave "
                f"--{name.replace('_', '-')} out, or train without --from."
            )
    if old.pop("minutes"):  # such a run plans more rehearsals than it means to finish
        del old["rehearsals"]
    del old["epochs"], old["light_epoch"], old["partitions"]
    if earlier.settings.preset == "fast":
        del old["check_every"]
        if old["oov"] == "average":  # the new graph may have nothing to average
            del old["oov"]
    return old | given


def was_cut_short(earlier: RunState) -> bool:
    """Return whether `--minutes` ended its epochs, which then do not show how many a fit needs."""
    summary = earlier.summary
    is_short = summary.all_facts or summary.epochs < earlier.settings.epochs
    return summary.out_of_time and earlier.settings.learns and is_short


def serves_all_facts(earlier: RunState, data: Dataset, given: Mapping[str, Any]) -> bool:
    """Return whether a fit on all facts can take its epochs and re-ranker from `earlier`.

    It must have the same target, and its re-ranker the same columns of node data and text model.
    """
    if earlier.settings.target not in (None, given["target"]) or was_cut_short(earlier):
        return False
    if not earlier.paths or earlier.settings.preset == "instant":
        return True
    old, new = (
        set() if attributes is None else {*attributes["attribute"]}
        for attributes in (earlier.data.attributes, data.attributes)
    )
    names = "node_data", "text_model"
    return old == new and all(given[name] == getattr(earlier.settings, name) for name in names)


def warm_epochs(earlier: RunState, data: Dataset) -> dict[str, int]:
    """Return the epochs of a fit that starts from `earlier`: more, as more facts are new."""
    if was_cut_short(earlier):
        return {}
    full = max(1, earlier.summary.fresh_epochs)
    share = min(1, _MIN_SHARE + 2 * changed_share(earlier.data, data))
    epochs = max(min(2, full), math.ceil(share * full))
    of_fast = {"check_every": math.ceil(epochs / 3), "light_epoch": False}
    return {"epochs": epochs, **(of_fast if earlier.settings.preset == "fast" else {})}


def changed_share(earlier: Dataset, data: Dataset) -> float:
    """Return the count of training facts that came or went, over those that there are now."""
    old = data.encode(earlier.train)
    new = data.ids["train"]
    common = int((find_triples(old, new) >= 0).sum())
    return (len(old) + len(new) - 2 * common) / len(new)


def reranker_change(earlier: RunState, data: Dataset, settings: Settings) -> float | None:
    """Return the `changed_share` since the earlier re-ranker was fitted, if it still serves."""
    paths = earlier.paths
    report = earlier.summary.paths
    # New node data may change what a feature means.
    if not (paths and report) or paths.nodes or paths.networks.keys() <= {PRETRAINED}:
        return None
    same = all(getattr(settings, n) == getattr(earlier.settings, n) for n in _RERANKER_SETTINGS)
    change = report.get("change", 0) + changed_share(earlier.data, data)
    return change if same and change <= _MAX_CHANGE and not was_cut_short(earlier) else None


def remap_ids(paths: RerankerWeights, earlier: Dataset, data: Dataset) -> RerankerWeights:
    """Return an earlier run's weights, renumbered for the ids of `data`.

    The rules of the result are still the earlier graph's, and must be mined again.
    """
    entity_ids, relation_ids = data.ids_in(earlier)
    directed = (2 * relation_ids[:, None] + [0, 1]).ravel()
    networks = {}
    for name, network in paths.networks.items():
        # With a vector of zeros, a new relation is ranked like any other.
        has_one_vector = name == PRETRAINED and not network.hedged
        is_kept = (directed >= 0) | has_one_vector
        vectors = network.arrays["step_vectors"][:, directed] * is_kept[:, None]
        networks[name] = network._replace(arrays={**network.arrays, "step_vectors": vectors})

    unseen = earlier.training_facts().entity_count
    fold_ids = {}
    for kind, ids in (("entities", np.append(entity_ids, unseen)), ("steps", directed)):
        first = paths.fold_ids[kind][ids] if paths.fold_ids else ids
        fold_ids[kind] = np.where(ids >= 0, first, _NEW_ID + np.arange(len(ids)))
    return replace(paths, networks=networks, fold_ids=fold_ids)
