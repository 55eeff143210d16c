import json

import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import contents, quick_train, random_splits

import kbfactor
from kbfactor.ranking.metrics import METRIC_OF_COLUMN, paired_difference


def ranks(values, sides=("tail",)):
    rows = pd.DataFrame(dict.fromkeys(METRIC_OF_COLUMN, values))
    rows = rows.assign(head=rows.index.astype(str), relation="r", tail="t")
    return pd.concat([rows.assign(side=side) for side in sides])


@pytest.mark.parametrize("sides", [("tail",), ("tail", "head")])
def test_the_interval_is_that_of_the_paired_gains_and_counts_a_fact_once(sides):
    random = np.random.default_rng(0)
    first, gains = random.normal(0, 10, 900), random.normal(0.5, 1, 900)
    found = paired_difference(ranks(first, sides), ranks(first + gains, sides)[::-1], 0).loc["mrr"]
    assert found["difference"] == pytest.approx(gains.mean())
    normal = gains.mean() + np.array([-1.96, 1.96]) * gains.std() / 30
    assert found[["low", "high"]].tolist() == pytest.approx(normal, abs=0.008)


def test_compare_gives_the_second_minus_the_first(cli, data, saved_run, tmp_path):
    baseline = kbfactor.train(data, model="mfreq-relation", out=tmp_path)
    result = json.loads(cli("compare", saved_run, tmp_path, "--json").stdout)
    mrrs = [run.evaluate(sides="both").mrr for run in (kbfactor.load(saved_run), baseline)]
    assert (result["sides"], result["queries"]) == ("both", 30)
    assert result["mrr"]["difference"] == pytest.approx(mrrs[1] - mrrs[0])
    assert result["mrr"]["low"] < result["mrr"]["difference"] < result["mrr"]["high"]
    assert f"{mrrs[1] - mrrs[0]:+.4f}" in cli("compare", saved_run, tmp_path).stdout
    assert "cannot tell" in cli("compare", saved_run, saved_run).stdout


def test_compare_refuses_other_queries(data, saved_run):
    other = kbfactor.train(random_splits(seed=1), model="mfreq-relation")
    with pytest.raises(kbfactor.InputError, match="queries differ"):
        kbfactor.compare(saved_run, other)
    aimed = kbfactor.train(data, model="mfreq-relation", target="r0")
    with pytest.raises(kbfactor.InputError, match="--relation r0"):
        kbfactor.compare(saved_run, aimed)
    assert kbfactor.compare(saved_run, aimed, relation="r0")["queries"] == aimed.evaluate().queries


def test_exported_vectors_give_the_runs_scores(cli, saved_run, tmp_path):
    assert cli("export", saved_run, "--out", tmp_path).exit_code == 0
    with h5py.File(tmp_path / "embeddings.h5") as file:
        entities, relations = (
            pd.DataFrame(file[f"{group}/vectors"][()], file[f"{group}/labels"].asstr()[()])
            for group in ("entities", "relations")
        )
    run = kbfactor.load(saved_run)
    for head, relation, tail, score, _ in run.score(run.data.valid).itertuples(index=False):
        product = entities.loc[head] * relations.loc[relation] * entities.loc[tail]
        assert product.sum() == pytest.approx(score, abs=1e-6)
    # With one column, the Projector takes the first line as a label.
    assert (tmp_path / "metadata.tsv").read_text().splitlines() == list(entities.index)
    assert np.array_equal(
        np.loadtxt(tmp_path / "vectors.tsv", np.float32, delimiter="\t"), entities
    )

    before = contents(tmp_path)
    assert "--overwrite" in cli("export", saved_run, "--out", tmp_path).stderr
    assert contents(tmp_path) == before


def test_metadata_has_one_line_for_each_vector_whatever_the_labels(tmp_path):
    labels = ["a\tb", "c\nd", "東京", "nul\0l"]
    facts = pd.DataFrame({"head": labels, "relation": "r", "tail": labels[::-1]})
    names = pd.DataFrame({"id": ["東京"], "name": ["Tō\r\nkyō"], "kind": ["city"]})
    quick_train({"train": facts}, names=names, check_every=0).export(tmp_path)
    header, *rows = (
        x.split("\t") for x in (tmp_path / "metadata.tsv").read_text("utf-8").splitlines()
    )
    assert header == ["label", "name", "kind"]
    assert [len(row) for row in rows] == [3] * 4
    assert rows[-1] == ["東京", "Tō\\r\\nkyō", "city"]
