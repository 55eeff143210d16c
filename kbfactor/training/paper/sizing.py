"""The settings of `ijcai` that come from the data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts

_SPARSE = 10  # training facts for each entity


def sized_for_ijcai(facts: Facts, settings: Settings, given: Mapping[str, Any]) -> Settings:
    """`settings` with the data's values wherever the user gave none."""
    if given.get("negatives"):  # the data's penalty suits only the data's count of negatives
        return settings
    sized = _settings_for(facts, settings)
    return replace(settings, **{k: v for k, v in sized.items() if given.get(k) is None})


def _settings_for(facts: Facts, settings: Settings) -> dict[str, Any]:
    """Lists of 10 negatives, or longer ones for a sparse graph. The OOV row is one of them.

    The authors' script has 10, and notes that WN18 had 200. The loss is a mean over the list, so a
    longer list needs a lighter penalty. docs/ijcai.md gives the evidence.
    """
    if len(facts.triples) >= _SPARSE * facts.entity_count:
        return {"negatives": 9}
    if not settings.l2:
        return {"negatives": 49}
    return {"negatives": 199, "l2": 0.003, "pair_negatives": 9 if settings.has_own_f_loss else None}
