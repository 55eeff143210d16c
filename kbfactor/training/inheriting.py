"""What a run takes from the one that `--from` names."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings, split_sum
from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.reranker.weights import PRETRAINED
from kbfactor.store.state import RunState

_FIXED = ("preset", "model", "dim", "reciprocal", "shared_negatives")  # they shape the weights
_RERANKER_SETTINGS = ("target", "path_length", "shortlist")
_MIN_SHARE = 0.1  # of a fresh fit's epochs
_MAX_CHANGE = 0.25  # in the facts since a re-ranker was fitted, for it to be kept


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


def serves_all_facts(earlier: RunState, target: str | None) -> bool:
    """Return whether a fit on all facts can take its epochs and re-ranker from `earlier`."""
    return earlier.settings.target in (None, target) and not was_cut_short(earlier)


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


def keeps_reranker(earlier: RunState, settings: Settings, change: float) -> bool:
    """Return whether the earlier re-ranker still serves, after this `changed_share`."""
    same = all(getattr(settings, n) == getattr(earlier.settings, n) for n in _RERANKER_SETTINGS)
    fitted = earlier.paths.networks.keys() - {PRETRAINED} if earlier.paths else ()
    return bool(fitted) and same and change <= _MAX_CHANGE and not was_cut_short(earlier)
