"""What to know about a knowledge base before trusting a metric on it."""

from itertools import combinations
from typing import Any

import pandas as pd

from kbfactor.data.dataset import SPLITS, Dataset
from kbfactor.data.index import HEAD, TAIL, pair_is_seen
from kbfactor.data.inverses import inverse_relations
from kbfactor.data.sources import Source, load_dataset


def stats(data: Source) -> dict[str, Any]:
    """Counts, OOV rates, duplicates, overlap of splits and inverse relations, ready for JSON.

    The rates are shares of the test triples, and None when there are none.
    """
    data = load_dataset(data)
    train, test = data.training_facts(), data.ids["test"]
    unseen_entity = (test[:, [HEAD, TAIL]] >= train.entity_count).any(axis=1)
    unseen_pair = ~pair_is_seen(test, train.triples)
    return {
        "name": data.name,
        "entities": len(data.entities),
        "relations": len(data.relations),
        "triples": {split: len(data.ids[split]) for split in SPLITS},
        "pair_oov_rate": float(unseen_pair.mean()) if len(test) else None,
        "entity_oov_rate": float(unseen_entity.mean()) if len(test) else None,
        "duplicates": {split: data.duplicates.get(split, 0) for split in SPLITS},
        "overlap": overlap(data),
        "inverse_relations": [
            {"relation": data.relations[first], "inverse": data.relations[second], "share": share}
            for first, second, share in inverse_relations(train.triples).itertuples(index=False)
        ],
    }


def overlap(data: Dataset) -> dict[str, int]:
    """How many triples each two splits have in common."""
    return {
        f"{first}_{second}": len(
            pd.DataFrame(data.ids[first]).merge(pd.DataFrame(data.ids[second]))
        )
        for first, second in combinations(SPLITS, 2)
    }
