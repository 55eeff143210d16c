"""Rows marked false, from the file to the data set and through every change of its ids."""

import numpy as np
import pandas as pd
from conftest import as_set

import kbfactor
from kbfactor.data.options import ReadOptions
from kbfactor.data.sources import read_source
from kbfactor.data.splits.updating import carry_splits, updated

TRUE = [(f"e{i}", "r", f"e{(i * 7 + j) % 20}") for i in range(20) for j in (1, 2, 3)]
FALSE = [("e3", "r", "e19"), ("e11", "r", "e5")]


def marked(true, false):
    rows = [(*row, "no") for row in true] + [(*row, "yes") for row in false]
    return pd.DataFrame(rows, columns=["head", "relation", "tail", "negated"])


def negatives(data):
    assert data.negatives.dtype == np.int32
    return as_set(data.decode(data.negatives))


def test_negatives_change_no_id_and_follow_every_renumbering(caplog):
    data = kbfactor.load_dataset(marked(TRUE, [*FALSE, ("e1", "r", "unknown"), TRUE[0]]))
    assert "1 of the negatives have a label that no fact has" in caplog.text
    assert f"both true and false, and count as true. The first is {list(TRUE[0])}" in caplog.text
    plain = kbfactor.load_dataset(marked(TRUE, []))
    assert data.entities.equals(plain.entities)
    assert (data.known() == plain.known()).all()

    more = data.with_facts(marked([("a", "a", "unknown"), FALSE[0]], []))
    assert negatives(data) == negatives(data.merged()) == set(FALSE)
    assert negatives(more) == negatives(more.renumbered()) == {FALSE[1], ("e1", "r", "unknown")}


def test_fitting_sees_no_negative_with_a_label_of_the_test_split():
    only_in_test = ("e1", "r", "new")
    test = marked([("e0", "r", "new")], [only_in_test])
    data = kbfactor.load_dataset({"train": marked(TRUE, FALSE), "test": test})
    assert negatives(data) == {*FALSE, only_in_test}
    assert negatives(data.without_test()) == set(FALSE)


def test_an_update_keeps_earlier_negatives_and_the_newer_statement_wins():
    earlier = kbfactor.load_dataset(marked(TRUE, FALSE))
    news = read_source(
        marked([FALSE[0], ("a", "r", "e0")], [TRUE[5], ("e7", "r", "e7")]), ReadOptions()
    )
    data = carry_splits(updated(news, earlier), earlier, None)
    assert negatives(data) == {FALSE[1], TRUE[5], ("e7", "r", "e7")}
    assert as_set(data.merged().train) == {*TRUE, FALSE[0], ("a", "r", "e0")} - {TRUE[5]}
