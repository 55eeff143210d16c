"""Made-up errors, from which the auditor learns what a wrong fact looks like in this graph."""

import numpy as np

from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, RELATION, TAIL, Groups

# How often an end is replaced by another fact's end under the same relation; by any entity that
# takes that place; or by any entity at all. The rest get another relation, or are wholly random.
_SHARES = {"by fact": 0.3, "by place": 0.2, "any": 0.2, "relation": 0.1, "all": 0.2}


def corrupted(
    facts: Facts, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Triples, of which a few may be true.

    Each comes with the column of an end that it kept, or -1, and with whether it is *plausible*,
    which means that both ends take their places in other facts of its relation.
    """
    triples = facts.triples
    made = triples[random.integers(len(triples), size=count)]
    ways, ends = (
        random.choice([*_SHARES], count, p=[*_SHARES.values()]),
        random.choice([HEAD, TAIL], count),
    )
    by_relation = Groups(triples[:, RELATION], np.arange(len(triples)))
    for end in (HEAD, TAIL):
        rows = np.flatnonzero((ways == "by fact") & (ends == end))
        others = by_relation.values[random.integers(*by_relation.spans(made[rows, RELATION]))]
        made[rows, end] = triples[others, end]
        rows, takers = (
            np.flatnonzero((ways == "by place") & (ends == end)),
            Groups(triples[:, RELATION], triples[:, end]),
        )
        made[rows, end] = takers.values[random.integers(*takers.spans(made[rows, RELATION]))]
        rows = np.flatnonzero(((ways == "any") & (ends == end)) | (ways == "all"))
        made[rows, end] = random.integers(facts.entity_count, size=len(rows))
    rows = np.flatnonzero(ways == "relation")
    made[rows, RELATION] = random.integers(facts.relation_count, size=len(rows))
    kept_ends = np.where((ways == "relation") | (ways == "all"), -1, HEAD + TAIL - ends)
    return made, kept_ends, (ways == "by fact") | (ways == "by place")
