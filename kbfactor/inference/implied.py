"""The facts that are true although a graph does not state them."""

import numpy as np

from kbfactor.data.index import RELATION
from kbfactor.data.schema import Schema

_SPELLED_OUT = 0.5  # the share of a relation's facts that the others imply
_SAMPLE = 200  # facts


def go_without_saying(triples: np.ndarray, schema: Schema) -> np.ndarray:
    """Return whether each of (n, 3) triples is implied, in a relation that leaves such facts out.

    Where most of a relation's facts are implied, the graph spells them out. An implied triple that
    it lacks is then a gap or an exception, and the evidence must decide.
    """
    is_implied = schema.implied(triples)
    for relation in np.unique(triples[is_implied, RELATION]).tolist():
        facts = schema.facts_of(relation)
        if len(facts) and schema.implied(facts[:: 1 + len(facts) // _SAMPLE]).mean() > _SPELLED_OUT:
            is_implied[triples[:, RELATION] == relation] = False
    return is_implied
