"""The setting of `ijcai` that comes from the data."""

from kbfactor.data.dataset import Facts

_SPARSE = 10  # training facts for each entity


def ijcai_settings_for(facts: Facts) -> dict[str, int]:
    """Lists of 10 negatives, or of 200 for a sparse graph. The trained OOV row is one of them.

    The authors' script has 10, and a comment that gives 200 for WN18, which is sparse.
    """
    return {"negatives": 199 if len(facts.triples) < _SPARSE * facts.entity_count else 9}
