"""Relations that mirror one another: r(h, t) nearly always comes with r'(t, h)."""

import numpy as np
import pandas as pd

from kbfactor.data.index import HEAD, RELATION, TAIL, Groups, pack, pair_keys
from kbfactor.errors import InputError

_MIN_SHARE = 0.8
_MIN_FACTS = 5  # fewer mirrored facts than this may be chance
_MAX_MIRRORS = 200_000_000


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
