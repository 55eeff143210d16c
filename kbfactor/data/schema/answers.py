"""Which relations take one answer: nearly all their queries have one, as those of `capital` do."""

import numpy as np

from kbfactor.data.index import RELATION, SIDE_COLUMNS, query_keys

# Real data has errors, so a few exceptions are allowed, and a few queries prove nothing.
SINGLE_SHARE = 0.95
_MIN_QUERIES = 10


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
