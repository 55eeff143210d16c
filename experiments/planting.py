"""Errors planted in a graph, so that there is a truth to find: false facts, and split entities."""

import numpy as np
import pandas as pd

import kbfactor
from kbfactor.data.dataset import distinct, find_triples
from kbfactor.data.index import HEAD, RELATION, TAIL, Groups


def false_facts(data: kbfactor.Dataset, noise: str, count: int, seed: int) -> pd.DataFrame:
    """Return `count` facts that the data lacks.

    `random` noise is CAGED's: half have one part replaced at random, and half are all random.
    `typed` noise replaces one end by an entity that has that role for that relation elsewhere.
    """
    known, random = distinct(data.known()), np.random.default_rng(seed)
    made = known[random.integers(len(known), size=4 * count)]
    if noise == "random":
        sizes = len(data.entities), len(data.relations), len(data.entities)
        is_replaced = np.eye(3, dtype=bool)[random.integers(3, size=len(made))]
        is_replaced[::2] = True
        made = np.where(is_replaced, random.integers(sizes, size=made.shape), made)
    else:
        for end, half in ((HEAD, made[::2]), (TAIL, made[1::2])):
            takers = Groups(known[:, RELATION], known[:, end])
            half[:, end] = takers.values[random.integers(*takers.spans(half[:, RELATION]))]
    is_false = (find_triples(made, known) < 0) & (made[:, HEAD] != made[:, TAIL])
    return data.decode(distinct(made[is_false])[:count])
