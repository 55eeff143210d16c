"""What holds of the relations: which take one answer, and which mirror one another."""

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.data.index import (
    HEAD,
    RELATION,
    SIDE_COLUMNS,
    TAIL,
    Groups,
    pack,
    pair_keys,
    query_keys,
)

# Real data has errors, so a few exceptions are allowed, and a few queries prove nothing.
SINGLE_SHARE, _MIN_QUERIES = 0.95, 10

_MIN_SHARE = 0.8
_MIN_FACTS = 5  # fewer mirrored facts than this may be chance
_MAX_MIRRORS = 200_000_000


def single_shares(triples: np.ndarray, side: str, relation_count: int) -> np.ndarray:
    """For each relation, the share of its queries that have exactly one answer, or 0 for a few."""
    answers = triples[:, SIDE_COLUMNS[side][1]]
    _, first, query_of = np.unique(query_keys(triples, side), True, True)
    is_single = np.bincount(query_of, answers != answers[first][query_of], len(first)) == 0
    counts = np.bincount(triples[first, RELATION], minlength=relation_count)
    singles = np.bincount(triples[first, RELATION], is_single, relation_count)
    return singles / np.maximum(counts, 1) * (counts >= _MIN_QUERIES)


def takes_one(triples: np.ndarray, side: str, relation_count: int) -> np.ndarray:
    return single_shares(triples, side, relation_count) >= SINGLE_SHARE


class TakesOne:
    """`takes_one` for the relations that are asked about. Each is worked out only once."""

    def __init__(self, triples: np.ndarray) -> None:
        self._triples, self._found = triples, dict[tuple[str, int], bool]()

    def __call__(self, side: str, relations: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(relations, return_inverse=True)
        if new := [own for own in distinct.tolist() if (side, own) not in self._found]:
            facts = self._triples[np.isin(self._triples[:, RELATION], new)]
            flags = takes_one(facts, side, max(new) + 1)
            self._found |= {(side, own): flags[own] for own in new}
        return np.array([self._found[side, own] for own in distinct.tolist()], bool)[places]


def mirrored_facts(triples: np.ndarray) -> pd.DataFrame:
    """A row for each `fact` and `mirror` with its ends swapped: their positions and relations."""
    by_pair = Groups(pair_keys(triples), np.arange(len(triples)))
    swapped = np.where(
        triples[:, HEAD] == triples[:, TAIL], -1, pack(triples[:, TAIL], triples[:, HEAD])
    )
    starts, stops = by_pair.spans(swapped)
    if (stops - starts).sum() > _MAX_MIRRORS:
        raise InputError(
            f"Facts and their mirrors make over {_MAX_MIRRORS:,} pairs, which is the limit: some "
            "entities are linked by thousands of relations. Check --columns."
        )
    facts, mirrors = by_pair.entries(swapped)
    relations = {"relation": triples[facts, RELATION], "inverse": triples[mirrors, RELATION]}
    return pd.DataFrame({"fact": facts, "mirror": mirrors, **relations})


def inverse_relations(triples: np.ndarray, mirrors: pd.DataFrame | None = None) -> pd.DataFrame:
    """Rows of `relation`, `inverse` and the `share` of the first's facts that the second mirrors.

    A symmetric relation is its own inverse. `mirrors` are the `mirrored_facts`, if at hand.
    """
    mirrors = mirrored_facts(triples) if mirrors is None else mirrors
    found = mirrors.groupby(["relation", "inverse"]).size().reset_index(name="n")
    found["share"] = found["n"] / np.bincount(triples[:, RELATION])[found["relation"]]
    return found[(found["share"] >= _MIN_SHARE) & (found["n"] >= _MIN_FACTS)].drop(columns="n")


def with_twins(triples: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The triples, and what they imply through the inverse relations among the `known` facts."""
    first, second = inverse_relations(known)[["relation", "inverse"]].to_numpy(int).T
    rows, relations = Groups(np.r_[first, second], np.r_[second, first]).entries(
        triples[:, RELATION]
    )
    return np.vstack(
        [triples, np.column_stack([triples[rows, TAIL], relations, triples[rows, HEAD]])]
    )


def twins(triples: np.ndarray, plain_mirrors: bool = True) -> np.ndarray:
    """Pairs of positions, both ways round, whose facts say the same from opposite ends.

    With `plain_mirrors`, r(h, t) and r(t, h) are twins even if r is seldom symmetric.
    """
    mirrors = mirrored_facts(triples)
    first, second = inverse_relations(triples, mirrors)[["relation", "inverse"]].to_numpy().T
    own = mirrors["relation"].to_numpy(), mirrors["inverse"].to_numpy()
    linked = np.isin(pack(*own), np.append(pack(first, second), pack(second, first)))
    return mirrors.loc[linked | (plain_mirrors & (own[0] == own[1])), ["fact", "mirror"]].to_numpy()
