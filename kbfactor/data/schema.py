"""What holds of the relations: which take one answer, and which mirror one another.

A relation takes one answer if nearly all its queries have one, as `capital` does. A mirror of the
fact r(h, t) is any fact s(t, h). If s mirrors most facts of r, then s is an inverse relation of r,
and the two facts are inverse facts: they say the same from opposite ends.
"""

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
SINGLE_SHARE = 0.95
_MIN_QUERIES = 10

_MIN_SHARE = 0.8
_MIN_FACTS = 5  # fewer mirrored facts than this may be chance
_MAX_MIRRORS = 200_000_000


def single_shares(triples: np.ndarray, side: str, relation_count: int) -> np.ndarray:
    """Return the share of each relation's queries that have one answer, as (relation_count,).

    A relation with too few queries gets 0.
    """
    answers = triples[:, SIDE_COLUMNS[side][1]]
    _, first, query_of = np.unique(query_keys(triples, side), True, True)
    is_single = np.bincount(query_of, answers != answers[first][query_of], len(first)) == 0
    counts = np.bincount(triples[first, RELATION], minlength=relation_count)
    singles = np.bincount(triples[first, RELATION], is_single, relation_count)
    return singles / np.maximum(counts, 1) * (counts >= _MIN_QUERIES)


def takes_one(triples: np.ndarray, side: str, relation_count: int) -> np.ndarray:
    """Return whether each relation takes one answer on this side, as (relation_count,) flags."""
    return single_shares(triples, side, relation_count) >= SINGLE_SHARE


class TakesOne:
    """`takes_one` for the relations that are asked about. Each is worked out only once."""

    def __init__(self, triples: np.ndarray) -> None:
        self._triples = triples
        self._found = dict[tuple[str, int], bool]()

    def __call__(self, side: str, relations: np.ndarray) -> np.ndarray:
        distinct, positions = np.unique(relations, return_inverse=True)
        if new := [
            relation for relation in distinct.tolist() if (side, relation) not in self._found
        ]:
            facts = self._triples[np.isin(self._triples[:, RELATION], new)]
            flags = takes_one(facts, side, max(new) + 1)
            self._found |= {(side, relation): flags[relation] for relation in new}
        return np.array([self._found[side, relation] for relation in distinct.tolist()], bool)[
            positions
        ]


def mirrored_facts(triples: np.ndarray) -> pd.DataFrame:
    """Return a row for each `fact` and its `mirror`: their positions and their relations."""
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
    """Return rows of `relation`, `inverse` and the `share` of the first that the second mirrors.

    A symmetric relation is its own inverse. `mirrors` are the `mirrored_facts`, if at hand.
    """
    mirrors = mirrored_facts(triples) if mirrors is None else mirrors
    found = mirrors.groupby(["relation", "inverse"]).size().reset_index(name="n")
    found["share"] = found["n"] / np.bincount(triples[:, RELATION])[found["relation"]]
    return found[(found["share"] >= _MIN_SHARE) & (found["n"] >= _MIN_FACTS)].drop(columns="n")


def with_inverse_facts(triples: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the (n, 3) triples, then what they imply by the `known` facts' inverse relations."""
    first, second = inverse_relations(known)[["relation", "inverse"]].to_numpy(int).T
    rows, relations = Groups(np.r_[first, second], np.r_[second, first]).entries(
        triples[:, RELATION]
    )
    return np.vstack(
        [triples, np.column_stack([triples[rows, TAIL], relations, triples[rows, HEAD]])]
    )


def inverse_facts(triples: np.ndarray, plain_mirrors: bool = True) -> np.ndarray:
    """Return the (pairs, 2) positions of inverse facts in the (n, 3) triples, both ways round.

    With `plain_mirrors`, r(h, t) and r(t, h) are a pair even if r is seldom symmetric.
    """
    mirrors = mirrored_facts(triples)
    first, second = inverse_relations(triples, mirrors)[["relation", "inverse"]].to_numpy().T
    relations = mirrors["relation"].to_numpy(), mirrors["inverse"].to_numpy()
    linked = np.isin(pack(*relations), np.append(pack(first, second), pack(second, first)))
    return mirrors.loc[
        linked | (plain_mirrors & (relations[0] == relations[1])), ["fact", "mirror"]
    ].to_numpy()


# The names by which other packages import these two.
twins = inverse_facts
with_twins = with_inverse_facts
