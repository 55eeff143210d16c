"""`audit` with node data: facts that the words or the attributes contradict."""

import numpy as np
import pandas as pd

import kbfactor


def test_a_town_far_from_the_rest_of_its_country_is_doubted_for_that():
    random = np.random.default_rng(0)
    countries = np.repeat(np.arange(12), 20)
    nodes = pd.DataFrame({"id": [f"t{n}" for n in range(240)]})
    nodes["latitude"] = (8 * countries - 45 + random.normal(size=240)).round(3)
    nodes["longitude"] = (25 * countries - 140 + random.normal(size=240)).round(3)
    countries[7] = 9
    facts = pd.DataFrame({"head": nodes["id"], "relation": "in", "tail": countries.astype(str)})
    doubt = kbfactor.audit(facts, nodes=nodes, top=1, explain=True).iloc[0]
    assert doubt["head"] == "t7" and " km from the nearest one linked to 9" in doubt["reason"]


def test_a_term_under_a_parent_that_its_words_contradict_is_doubted_for_that():
    kinds = [f"kind{letter}" for letter in "abcdefghijklmno"]
    rows = [(f"sort{n}{kind[-1]} {kind}", kind) for kind in kinds for n in range(16)]
    rows[3] = rows[3][0], "kindk"
    facts = pd.DataFrame(rows, columns=["head", "tail"]).assign(relation="under")
    names = sorted({*facts["head"], *kinds})
    nodes = pd.DataFrame({"id": names, "name": names})
    doubt = kbfactor.audit(facts, nodes=nodes, top=1, explain=True).iloc[0]
    assert doubt["head"] == "sort3a kinda" and "little in common" in doubt["reason"]
    assert "narrows that of kinda instead" in doubt["reason"]
