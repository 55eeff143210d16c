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


def split_entities(
    facts: pd.DataFrame, names: dict[str, str], share: float, seed: int, overlap: float = 0.0
) -> tuple[pd.DataFrame, dict[str, str], set[tuple[str, str]]]:
    """Give half of some entities' facts to a double with a disturbed name.

    With the chance `overlap`, both keep a fact. Returns the facts, their names and the true pairs.
    The labels become numbers in a random order, so that they give nothing away.
    """
    random, ends = np.random.default_rng(seed), facts[["head", "tail"]].to_numpy(object).copy()
    counts = pd.Series(ends.ravel()).value_counts().sort_index()
    chosen = random.choice(counts.index[counts > 1], round(share * len(counts)), replace=False)
    positions, names = pd.Series(ends.ravel()).groupby(ends.ravel()).indices, dict(names)
    for label in chosen:
        ends.flat[random.permutation(positions[label])[: counts[label] // 2]] = f"{label}\t2"
        if label in names:
            names[f"{label}\t2"] = disturbed(names[label], random)
    new = facts.assign(head=ends[:, 0], tail=ends[:, 1])
    new = pd.concat([new, facts[random.random(len(facts)) < overlap]]).drop_duplicates()
    labels = random.permutation(np.unique(new[["head", "tail"]].to_numpy()))
    numbers = {label: str(n) for n, label in enumerate(labels)}
    new = new.assign(head=new["head"].map(numbers), tail=new["tail"].map(numbers))
    pairs = ((numbers[label], numbers[f"{label}\t2"]) for label in chosen)
    renamed = {numbers[label]: name for label, name in names.items() if label in numbers}
    return new, renamed, {(min(pair), max(pair)) for pair in pairs}


def disturbed(name: str, random: np.random.Generator) -> str:
    """Return the name with typing errors, or with a word shortened, dropped or moved."""
    words, way = name.split(), random.integers(5)
    if len(words) > 1 and way < 3:
        changed = [f"{words[0][0]}.", *words[1:]], words[1:], [f"{words[-1]},", *words[:-1]]
        return " ".join(changed[way])
    for _ in range(1 + way % 2):
        n, letter = random.integers(max(1, len(name))), chr(random.integers(97, 123))
        middles = "", letter, name[n : n + 1] + letter
        name = name[:n] + middles[random.integers(3)] + name[n + 1 :] or letter
    return name
