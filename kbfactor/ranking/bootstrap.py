"""The difference between two models on the same queries, with a paired interval."""

import numpy as np
import pandas as pd

from kbfactor.ranking.metrics import METRIC_OF_COLUMN

CONFIDENCE = 0.95
RESAMPLES = 2000


def paired_difference(first: pd.DataFrame, second: pd.DataFrame, seed: int) -> pd.DataFrame:
    """From two frames of `ranks`, to a row for each metric. The difference is second - first.

    The queries about one pair of entities are drawn together: the two sides of a fact, or a fact
    and its mirror, are not separate evidence.
    """
    query = ["head", "relation", "tail", "side"]
    first, second = (ranks.sort_values(query, ignore_index=True) for ranks in (first, second))
    ends = np.sort(
        pd.factorize(pd.concat([first["head"], first["tail"]]))[0].reshape(2, -1), axis=0
    )
    metrics = list(METRIC_OF_COLUMN)
    groups = (second[metrics] - first[metrics]).groupby([*ends])
    sums, sizes = groups.sum().to_numpy(), groups.size().to_numpy()

    random, means = np.random.default_rng(seed), []
    for _ in range(RESAMPLES):
        counts = np.bincount(random.integers(len(sizes), size=len(sizes)), minlength=len(sizes))
        means.append(counts @ sums / (counts @ sizes))
    low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
    table = pd.DataFrame({"first": first[metrics].mean(), "second": second[metrics].mean()})
    table = table.assign(difference=table["second"] - table["first"], low=low, high=high)
    return table.rename(index=METRIC_OF_COLUMN)
