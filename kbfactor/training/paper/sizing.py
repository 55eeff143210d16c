"""The setting of `ijcai` that comes from the data."""

from typing import Any

from kbfactor.data.dataset import Facts

_SPARSE = 10  # training facts for each entity


def ijcai_settings_for(facts: Facts) -> dict[str, Any]:
    """Lists of 10 negatives, or of 50 for a sparse graph. The trained OOV row is one of them.

    The authors' script has 10, and notes that WN18 had more. docs/ijcai.md gives the evidence.
    """
    return {"negatives": 49 if len(facts.triples) < _SPARSE * facts.entity_count else 9}
