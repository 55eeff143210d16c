"""From counts of higher and tied scores to metrics, and the paired difference of two models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kbfactor.core.choices import SIDES

_HITS_AT = (1, 3, 10)
# Each metric is the mean of one column of `Evaluation.ranks`.
METRIC_OF_COLUMN = {
    "reciprocal_rank": "mrr",
    **{f"hits@{n}": f"hits@{n}" for n in _HITS_AT},
    "rank": "mean_rank",
}
CONFIDENCE = 0.95
RESAMPLES = 2000


def query_metrics(above: np.ndarray, tied: np.ndarray, ties: str) -> dict[str, np.ndarray]:
    """Return each query's metrics, from the counts of candidates above its answer and tied.

    `above`, `tied` and each result are (queries,).
    """
    rank = 1 + above + tied / (1 if ties == "worst" else 2)
    if ties != "expected":
        reciprocal = 1 / rank
        hits = {n: (rank <= n).astype(float) for n in _HITS_AT}
    else:  # the mean over every order of the tie
        harmonic = np.cumsum(np.append(0, 1 / np.arange(1, (above + tied).max() + 2)))
        reciprocal = (harmonic[above + tied + 1] - harmonic[above]) / (tied + 1)
        hits = {n: np.clip((n - above) / (tied + 1), 0, 1) for n in _HITS_AT}
    return {"rank": rank, "reciprocal_rank": reciprocal} | {f"hits@{n}": hits[n] for n in hits}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The result of `Run.evaluate` or `rank`. Its metrics are fractions from 0 to 1.

    Attributes:
        ranks: A row for each query, with its fact, its `side`, and the `rank` of its answer.

    Example:
        ```python
        result = run.evaluate()
        print(result.mrr, result.hits[10])
        print(result.by_relation)
        ```
    """

    ranks: pd.DataFrame
    split: str
    sides: str
    protocol: str
    ties: str
    _seconds: float
    relation: str | None = None  # if only its facts were ranked
    sampled_from: int | None = None  # the split's queries, if only a sample of them was ranked
    left_out: int = 0  # the facts that were not ranked, since training holds them too

    @property
    def mrr(self) -> float:
        """The mean of one over the rank."""
        return float(self.ranks["reciprocal_rank"].mean())

    @property
    def mrr_interval(self) -> tuple[float, float]:
        """A 95% interval, by the normal approximation. A fact's two queries count as one draw."""
        by_side = self.ranks["reciprocal_rank"].to_numpy().reshape(len(SIDES[self.sides]), -1)
        by_fact = by_side.mean(axis=0)
        margin = 1.96 * by_fact.std() / np.sqrt(len(by_fact) - 1) if len(by_fact) > 1 else 1
        return float(max(0, self.mrr - margin)), float(min(1, self.mrr + margin))

    @property
    def mean_rank(self) -> float:
        return float(self.ranks["rank"].mean())

    @property
    def hits(self) -> dict[int, float]:
        """The share of answers in the top 1, 3 and 10."""
        return {n: float(self.ranks[f"hits@{n}"].mean()) for n in _HITS_AT}

    @property
    def queries(self) -> int:
        return len(self.ranks)

    @property
    def queries_per_second(self) -> float:
        return self.queries / self._seconds

    @property
    def by_relation(self) -> pd.DataFrame:
        """The metrics, with a row for each relation."""
        return self._by(self.ranks["relation"])

    @property
    def by_pair(self) -> pd.DataFrame:
        """Queries whose head and tail were `seen` together in training, and the `unseen`."""
        return self._by(self.ranks["pair_seen"].map({True: "seen", False: "unseen"}).rename("pair"))

    def to_dict(self) -> dict[str, Any]:
        """What `kbfactor evaluate --json` prints."""
        return {
            "mrr": self.mrr,
            **{f"hits@{n}": share for n, share in self.hits.items()},
            "mean_rank": self.mean_rank,
            "queries": self.queries,
            "sampled_from": self.sampled_from,
            "left_out": self.left_out,
            "mrr_interval": list(self.mrr_interval),
            "queries_per_second": self.queries_per_second,
            "split": self.split,
            "sides": self.sides,
            "protocol": self.protocol,
            "ties": self.ties,
            "relation": self.relation,
            "by_pair": self.by_pair.to_dict("index"),
            "by_relation": self.by_relation.to_dict("index"),
        }

    def _by(self, keys: pd.Series) -> pd.DataFrame:
        groups = self.ranks[list(METRIC_OF_COLUMN)].groupby(keys)
        return groups.mean().rename(columns=METRIC_OF_COLUMN).assign(queries=groups.size())

    def __repr__(self) -> str:
        hits = ", ".join(f"hits@{n} {share:.4f}" for n, share in self.hits.items())
        return f"<Evaluation of {self.queries:,} {self.split} queries: MRR {self.mrr:.4f}, {hits}>"


def paired_difference(first: pd.DataFrame, second: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return second - first for each metric, with a bootstrap interval, from two `ranks` frames.

    The queries about one pair of entities are drawn together: the two sides of a fact, or a fact
    and its mirror, are not separate evidence.
    """
    query = ["head", "relation", "tail", "side"]
    first, second = (ranks.sort_values(query, ignore_index=True) for ranks in (first, second))
    entity_ids = pd.factorize(pd.concat([first["head"], first["tail"]]))[0]
    ends = np.sort(entity_ids.reshape(2, -1), axis=0)
    metrics = list(METRIC_OF_COLUMN)
    groups = (second[metrics] - first[metrics]).groupby([*ends])
    sums = groups.sum().to_numpy()
    sizes = groups.size().to_numpy()

    random = np.random.default_rng(seed)
    means = []
    for _ in range(RESAMPLES):
        counts = np.bincount(random.integers(len(sizes), size=len(sizes)), minlength=len(sizes))
        means.append(counts @ sums / (counts @ sizes))
    low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
    table = pd.DataFrame({"first": first[metrics].mean(), "second": second[metrics].mean()})
    table = table.assign(difference=table["second"] - table["first"], low=low, high=high)
    return table.rename(index=METRIC_OF_COLUMN)
