"""Graphs that hold every true fact, so that what is hidden from them is all that they lack."""

from functools import cache

import generated_graphs
import graphs
import numpy as np
import pandas as pd
import pooch
from records import data_folder

import kbfactor
from kbfactor.data import named
from kbfactor.data.dataset import Dataset
from kbfactor.data.index import RELATION
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.splits.splitting import inverse_groups

# The package's starting weights are fitted on the first, and no setting was chosen on the second.
FITTED_ON = (
    *("geo", "kinship", "umls", "nations", "company", "power-law"),
    *("genealogy", "university", "films", "clubs", "shop"),
)
HELD_OUT = ("league", "clinic")
_PEOPLE = 600
_POWER_LAW = graphs.Shape(facts=8000, entities=1000, relations=10)
_KINSHIP_SHA256 = {
    "train.txt": "738612111a6acf0e39662bde24c7e72a4d1edf20931beea077da367dda689731",
    "valid.txt": "c56f8630a583178b1e569f11a64aa535ae1ce0b0912d8b1e24716be2b37f04da",
    "test.txt": "05e5733265761d55be9c05bfaff5a8d0808df46f9c1e9d66cc3f2fe114e43d88",
}


def with_hidden(
    name: str, share: float, seed: int, together: bool = True, even: bool = True
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the facts that are left, and the hidden ones. The seed also draws a generated graph.

    With `together`, a fact is hidden with its inverse facts. Unless the gaps are `even`, only a
    third of the relations lose that share.
    """
    data = Dataset.from_frames({"train": _facts(name, seed).astype(object)}, name)
    triples = data.known()
    random = np.random.default_rng(seed)
    is_hidden = random.random(len(triples)) < share
    if not even:
        count = len(data.relations)
        is_hidden &= np.isin(triples[:, RELATION], random.permutation(count)[: round(count / 3)])
    if together:
        is_hidden = is_hidden[inverse_groups(triples)]
    return data.decode(triples[~is_hidden]), data.decode(triples[is_hidden])


def are_unrecorded(name: str, facts: pd.DataFrame) -> np.ndarray:
    """Return whether the graph leaves the truth of each fact open, as (n,) flags.

    In Kinship, each person calls each other by one term, and 26 pairs have none on record.
    """
    if name != "kinship":
        return np.zeros(len(facts), bool)
    asked, recorded = (
        pd.MultiIndex.from_frame(x[["head", "tail"]]) for x in (facts, _facts(name, 0))
    )
    return ~asked.isin(recorded)


def _facts(name: str, seed: int) -> pd.DataFrame:
    if name == "company":
        return pd.DataFrame(graphs.company(_PEOPLE, seed), columns=COLUMNS)
    if name == "power-law":
        return pd.DataFrame(graphs.generate(_POWER_LAW, seed).astype(str), columns=COLUMNS)
    if generate := generated_graphs.GENERATORS.get(name):
        facts = pd.DataFrame(generate(np.random.default_rng([seed, 1])), columns=COLUMNS)
        return facts.drop_duplicates()
    return _published(name)


@cache
def _published(name: str) -> pd.DataFrame:
    """Return all splits of a data set. Kinship comes from beside UMLS, in PyKEEN's repository."""
    source = data_folder() / name if name == "kinship" else name
    if name == "kinship" and not (data_folder() / name).exists():
        source = pooch.os_cache("kbfactor") / name
        folder = named.DOWNLOADS["umls"].path.replace("umls", "kinships")
        for file, checksum in _KINSHIP_SHA256.items():
            pooch.retrieve(f"{named.HOST}/{folder}/{file}", checksum, file, source)
    data = kbfactor.load_dataset(source)
    return data.decode(data.known())
