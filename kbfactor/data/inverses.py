"""Relations that mirror one another: r(h, t) nearly always comes with r'(t, h)."""

import numpy as np
import pandas as pd

from kbfactor.data.reading import COLUMNS

_LEAST_SHARE = 0.8
_LEAST_FACTS = 5  # fewer mirrored facts than this may be chance


def mirrored_facts(triples: np.ndarray) -> pd.DataFrame:
    """A row for each `fact` and `mirror` with its ends swapped: their positions and relations."""
    facts = pd.DataFrame(triples, columns=COLUMNS).reset_index(names="fact")
    swapped = facts.set_axis(["mirror", "tail", "inverse", "head"], axis=1)
    return facts.merge(swapped, on=["head", "tail"]).query("head != tail")


def inverse_relations(triples: np.ndarray) -> pd.DataFrame:
    """Rows of `relation`, `inverse` and the `share` of the first's facts that the second mirrors.

    A symmetric relation is its own inverse.
    """
    found = mirrored_facts(triples).groupby(["relation", "inverse"]).size().reset_index(name="n")
    found["share"] = found["n"] / np.bincount(triples[:, 1])[found["relation"]]
    return found[(found["share"] >= _LEAST_SHARE) & (found["n"] >= _LEAST_FACTS)].drop(columns="n")
