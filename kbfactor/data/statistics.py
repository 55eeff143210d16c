"""What to know about a knowledge base before trusting a metric on it."""

import logging
from collections import Counter
from itertools import combinations
from typing import Any

import pandas as pd

from kbfactor.core.options import takes
from kbfactor.data.dataset import SPLITS, Dataset, distinct, find_triples
from kbfactor.data.index import HEAD, TAIL, pair_is_seen
from kbfactor.data.options import ReadOptions
from kbfactor.data.schema import inverse_facts, inverse_relations
from kbfactor.data.sources import Source, load_dataset

logger = logging.getLogger(__name__)

_SET_ASIDE = (
    "bad_rows",
    "negated",
    "literals",
    "lone_nodes",
    "unaccepted",
    "withdrawn",
    "axioms",
    "quoted",
)
_MIRRORED_TO_WARN = 0.01


@takes(ReadOptions)
def stats(data: Source, options: ReadOptions) -> dict[str, Any]:
    """Count what a knowledge base holds, and check whether its test split is a fair test.

    Args:
        data: Anything that `load_dataset` takes.

    Returns:
        A dict that is ready for JSON, with the counts, the rates of unseen pairs and entities,
        the overlap of the splits, and the inverse relations. docs/data.md explains each key. The
        rates are shares of the test triples, and None if there are none.

    Example:
        >>> kbfactor.stats("geo")["triples"]
        {'train': 3703, 'valid': 464, 'test': 463}
    """
    data = load_dataset(data, **vars(options))
    train = data.training_facts()
    test = data.ids["test"]
    unseen_entity = (test[:, [HEAD, TAIL]] >= train.entity_count).any(axis=1)
    unseen_pair = ~pair_is_seen(test, train.triples)
    # A split that parts the mirrors hides them from training's own count.
    inverses = pd.concat(map(inverse_relations, (train.triples, distinct(data.known()))))
    inverses = inverses.drop_duplicates(["relation", "inverse"]).sort_values(
        ["relation", "inverse"]
    )
    return {
        "name": data.name,
        "entities": len(data.entities),
        "relations": len(data.relations),
        "triples": {split: len(data.ids[split]) for split in SPLITS},
        "pair_oov_rate": float(unseen_pair.mean()) if len(test) else None,
        "entity_oov_rate": float(unseen_entity.mean()) if len(test) else None,
        "duplicates": {split: data.duplicates.get(split, 0) for split in SPLITS},
        "set_aside": {cause: data.set_aside.get(cause, 0) for cause in _SET_ASIDE},
        "named_entities": int(data.entities.isin(data.names.entities.keys()).sum()),
        "kinds": dict(Counter(data.names.kinds.values()).most_common()),
        **check_leaks(data),
        "inverse_relations": [
            {"relation": data.relations[first], "inverse": data.relations[second], "share": share}
            for first, second, share in inverses.itertuples(index=False)
        ],
    }


def check_leaks(data: Dataset) -> dict[str, Any]:
    """Warn of what makes a test easy, and give its figures."""
    overlap = {}
    for first, second in combinations(SPLITS, 2):
        count = int((find_triples(data.ids[first], data.ids[second]) >= 0).sum())
        overlap[f"{first}_{second}"] = count
        if count:
            logger.warning(
                "The splits overlap: %s facts are in both %s and %s.", f"{count:,}", first, second
            )
    rate = _mirrored_rate(data) if len(data.ids["test"]) else None
    if rate and rate >= _MIRRORED_TO_WARN:
        logger.warning(
            "Training holds the mirror or inverse of %.0f%% of the test facts, which makes the "
            "test easy. `kbfactor split` keeps such facts together.",
            100 * rate,
        )
    return {"overlap": overlap, "mirrored_rate": rate}


def _mirrored_rate(data: Dataset) -> float:
    triples = distinct(data.known())  # training's come first
    facts, mirrors = inverse_facts(triples, plain_mirrors=False).T
    given_away = triples[facts[mirrors < len(data.ids["train"])]]
    return float((find_triples(data.ids["test"], given_away) >= 0).mean())
