"""Learning which relations say the same from opposite ends, and which merely imply each other.

The *reverse* of r(h, t) is any fact s(t, h). If nearly every fact of r has a reverse in s, then r
implies the reverse of s, as `capital` does for `country`. Only if that also holds the other way
round are the two facts *mirrors*. A symmetric relation is its own mirror.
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
    TripleSet,
    pack,
    pair_keys,
    query_keys,
)
from kbfactor.data.schema.answers import SINGLE_SHARE

_MIN_SHARE = 0.8  # for one fact to give another away, which asks less than to imply it
_MIN_FACTS = 5  # fewer mirrored facts than this may be chance
_MAX_MIRRORS = 200_000_000
# Shares of a relation's facts. One gap is always allowed.
_MAX_GAPS = 0.1
_MAX_CLASHES = 0.01


def mirrored_facts(triples: np.ndarray, reverse: bool = True) -> pd.DataFrame:
    """Return a row for each `fact` and its reverse, the `mirror`: their positions and relations.

    Without `reverse`, the second is any fact with the same head and tail.
    """
    by_pair = Groups(pair_keys(triples), np.arange(len(triples)))
    wanted = pair_keys(triples[:, ::-1] if reverse else triples)
    wanted[triples[:, HEAD] == triples[:, TAIL]] = -1
    starts, stops = by_pair.spans(wanted)
    if (stops - starts).sum() > _MAX_MIRRORS:
        raise InputError(
            f"Facts and their mirrors make over {_MAX_MIRRORS:,} pairs, which is the limit: some "
            "entities are linked by thousands of relations. Check --columns."
        )
    facts, mirrors = by_pair.entries(wanted)
    relations = {"relation": triples[facts, RELATION], "inverse": triples[mirrors, RELATION]}
    return pd.DataFrame({"fact": facts, "mirror": mirrors, **relations})


def inverse_relations(triples: np.ndarray, mirrors: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return rows of `relation`, `inverse` and the `share` of the first that the second mirrors.

    A symmetric relation is its own inverse. `mirrors` are the `mirrored_facts`, if at hand.
    """
    mirrors = mirrored_facts(triples) if mirrors is None else mirrors
    relations = mirrors["relation"].to_numpy()
    inverses = mirrors["inverse"].to_numpy()
    _, rows, mirrored = np.unique(pack(relations, inverses), return_index=True, return_counts=True)
    counts = np.bincount(triples[:, RELATION])[relations[rows]]
    found = {"relation": relations[rows], "inverse": inverses[rows], "share": mirrored / counts}
    is_inverse = are_inverses(mirrored, counts)
    return pd.DataFrame({name: column[is_inverse] for name, column in found.items()})


def are_inverses(mirrored: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return whether so many `mirrored` facts, of a relation's `counts`, show an inverse."""
    return (mirrored >= _MIN_FACTS) & (mirrored / np.maximum(counts, 1) >= _MIN_SHARE)


def inverse_facts(triples: np.ndarray, plain_mirrors: bool = True) -> np.ndarray:
    """Return the (pairs, 2) positions of inverse facts in the (n, 3) triples, both ways round.

    With `plain_mirrors`, r(h, t) and r(t, h) are a pair even if r is seldom symmetric.
    """
    mirrors = mirrored_facts(triples)
    inverses = inverse_relations(triples, mirrors)
    first, second = inverses["relation"].to_numpy(), inverses["inverse"].to_numpy()
    relations = mirrors["relation"].to_numpy(), mirrors["inverse"].to_numpy()
    linked = np.isin(pack(*relations), np.append(pack(first, second), pack(second, first)))
    is_pair = linked | (plain_mirrors & (relations[0] == relations[1]))
    return np.column_stack([mirrors[name].to_numpy()[is_pair] for name in ("fact", "mirror")])


def implications(triples: np.ndarray, likely: pd.DataFrame, reverse: bool) -> set[tuple[int, int]]:
    """Return each (r, s) for which r(h, t) implies s(h, t), or with `reverse` s(t, h).

    The (n, 3) triples are distinct, and `likely` is from `inverse_relations`.
    """
    counts = np.bincount(triples[:, RELATION])
    found = set()
    for relation, other, share in likely.itertuples(index=False):
        gaps = round(counts[relation] * (1 - share))
        if gaps > max(1, _MAX_GAPS * counts[relation]) or (relation == other and not reverse):
            continue
        if gaps and relation != other:
            facts, stated = (triples[triples[:, RELATION] == r] for r in (relation, other))
            if _clashes(restated(facts, other, reverse), stated) > _MAX_CLASHES * len(facts):
                continue
        found.add((relation, other))
    return found


def restated(triples: np.ndarray, relations: np.ndarray | int, reverse: bool) -> np.ndarray:
    """Return the (n, 3) triples under these relations, and with `reverse` their ends swapped."""
    found = (triples[:, ::-1] if reverse else triples).copy()
    found[:, RELATION] = relations
    return found


def _clashes(implied: np.ndarray, stated: np.ndarray) -> int:
    """Count the implied triples that would be a second answer where the stated ones have one.

    Such a triple is no gap in the data, but speaks against the rule: Munich's country is Germany,
    and yet Germany has another capital.
    """
    absent = implied[~TripleSet(stated).contains(implied)]
    clashes = np.zeros(len(absent), bool)
    for side in SIDE_COLUMNS:
        queries, sizes = np.unique(query_keys(stated, side), return_counts=True)
        if np.mean(sizes == 1) >= SINGLE_SHARE:
            clashes |= np.isin(query_keys(absent, side), queries)
    return int(clashes.sum())
