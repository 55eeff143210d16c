"""What only a large graph or a GPU brings into play, made to act on small ones."""

import json
import mmap

import forked
import keras
import numpy as np
import pandas as pd
import pytest
from conftest import FIXTURES, contents, families, python, quick_train, random_splits, write_splits
from hypothesis import given
from hypothesis import strategies as st

import kbfactor
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading import rows as bulk
from kbfactor.data.reading.triples import read_triples
from kbfactor.models.model import Model


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"model": "distmult+f"}, {"model": "e+f", "joint": "as"}])
def test_negatives_drawn_again_give_the_same_weights(data, monkeypatch, options):
    options |= {
        "batch_size": 35,
        "epochs": 2,
        "check_every": 0,
        "joint": options.get("joint", "al"),
    }
    held = quick_train(data, **options).model.get_weights()
    monkeypatch.setattr("kbfactor.models.negatives._MAX_HELD", 0)
    for ours, theirs in zip(quick_train(data, **options).model.get_weights(), held, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_large_evaluation_samples_and_says_so(cli, tmp_path, monkeypatch):
    run = kbfactor.train("geo", model="mfreq-relation", out=tmp_path)
    whole = run.evaluate()
    monkeypatch.setattr("kbfactor.ranking.ranks._MAX_UNSAMPLED", 1000)
    monkeypatch.setattr("kbfactor.ranking.ranks._SAMPLE", 150)
    part = run.evaluate()
    assert (part.queries, part.sampled_from, whole.sampled_from) == (300, whole.queries, None)
    assert len(part.ranks.merge(whole.ranks)) == 300
    assert part.mrr_interval[0] < whole.mrr < part.mrr_interval[1]
    by_fact = part.ranks.groupby(["head", "relation", "tail"])["reciprocal_rank"].mean()
    assert np.ptp(part.mrr_interval) == pytest.approx(2 * 1.96 * by_fact.sem())
    assert "A sample of the" in cli("evaluate", tmp_path).stdout
    assert run.evaluate(sample=0).queries == whole.queries
    assert kbfactor.compare(run, run)["queries"] == 300


@pytest.mark.parametrize("model", ["complex", "distmult+f"])
def test_a_large_runs_vectors_are_mapped_and_keras_still_opens_them(
    data, tmp_path, monkeypatch, model
):
    monkeypatch.setattr("kbfactor.store.model_file.MIN_MAPPED", 0)
    trained = quick_train(data, model=model, epochs=1, trial_epochs=1, out=tmp_path)
    run, before = kbfactor.load(tmp_path), contents(tmp_path)
    owner = rows = run._state.embeddings.vectors("entities")[0].rows
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner, mmap.mmap)
    assert run.evaluate().ranks.equals(trained.evaluate().ranks)
    in_keras = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    np.testing.assert_array_equal(in_keras.scorers[0].entities.table, rows)
    rows[:] = 0
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["complex+paths", "from-target", "transe"])
def test_a_large_run_from_before_the_memory_map_opens(monkeypatch, short_refit, name):
    read = kbfactor.load(folder := FIXTURES / "format-3" / name).evaluate().ranks
    monkeypatch.setattr("kbfactor.store.model_file.MIN_MAPPED", 0)
    assert kbfactor.load(folder).evaluate().ranks.equals(read)


CELLS = st.sampled_from(
    ["a", "b", " c ", "007", "NA", "e\u0301", '"q"', '"x""y"'] * 8
    + ["", '"a,b"', '"open', 'in"side', '"a"b', ' "s" ', "relation", "l\nb", "l\rb", "\0", '""']
)


@pytest.mark.slow
@given(
    rows=st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t"),
    top=st.sampled_from(["", "\ufeff", "title\n\ntail,relation,head\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_the_bulk_reader_agrees_with_the_one_by_rows(
    tmp_path_factory, rows, separator, top, ending
):
    path = tmp_path_factory.getbasetemp() / "bulk.txt"
    path.write_bytes(
        (top.replace(",", separator) + ending.join(map(separator.join, rows))).encode()
    )
    found = []
    for least in (2**30, 0):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(bulk, "MIN_BYTES", least)
            try:
                found.append(read_triples(path, ReadOptions()).triples.to_numpy().tolist())
            except kbfactor.InputError as error:
                found.append(str(error))
    assert found[0] == found[1]


def test_a_long_plain_file_is_read_in_bulk(tmp_path, monkeypatch):
    facts = pd.DataFrame({"head": np.arange(90_000).astype(str), "relation": "rel", "tail": "007"})
    facts.to_csv(tmp_path / "t.csv", index=False, quoting=1)
    monkeypatch.delattr("kbfactor.data.reading.triples.read_by_rows")
    assert (read_triples(tmp_path / "t.csv", ReadOptions()).triples.to_numpy() == facts).all(
        axis=None
    )


def test_the_gpu_path_ranks_among_any_count_of_entities(monkeypatch):
    for entities in (12, 13, 20):
        data = kbfactor.load_dataset(random_splits(entities=entities))
        model = Model([kbfactor.DistMult.for_triples(data.ids["train"], dim=6)])
        ranks = []
        for takes_gpu_path in ("0", "1"):
            monkeypatch.setenv("KBFACTOR_GPU_PATH", takes_gpu_path)
            ranks.append(kbfactor.rank(data, model.block_scorer(len(data.entities))).ranks)
        assert ranks[0].equals(ranks[1])


GPU_PATH = """
import json, sys, numpy, kbfactor, keras
score = float(keras.saving.load_model(sys.argv[3])(numpy.array([[0, 1, 2]]))[0])
from kbfactor.ranking import ranks
from kbfactor.reranker.fitting import network
from kbfactor.training import pipeline
network._BATCH = 8
pipeline.FULL_TRIAL = 100
runs = {
    name: kbfactor.train(sys.argv[2], **options, out=name, progress=False)
    for name, options in json.loads(sys.argv[1]).items()
}
found = {"default": runs["default"].evaluate()}
assert runs["default"]._state.embeddings.model, "Keras did not score"
ranks.count_above_and_tied = None  # without a re-ranker, the CPU's count must not be what ranks
found["paper"] = runs["paper"].evaluate(sides="both")
data = runs["default"].data
found["fast"] = kbfactor.rank(data, runs["default"].model.block_scorer(len(data.entities)))
print(json.dumps([score, {name: result.ranks["rank"].tolist() for name, result in found.items()}]))
"""
QUICK = {"dim": 6, "negatives": 20, "epochs": 2, "check_every": 0, "initial_accumulator": 1e-6}
JOBS = {
    "paper": {"preset": "paper", "model": "distmult+f", "joint": "al", **QUICK},
    "default": {"rehearsals": 0, **QUICK},
}


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_the_gpu_path_trains_and_ranks_as_the_cpu_does(tmp_path, saved_run, backend):
    """The new process also shows that Keras opens a run's model if kbfactor is imported first."""
    source = write_splits(tmp_path / "data", **families())
    command = "-c", GPU_PATH, json.dumps(JOBS), source, saved_run / "model.keras"
    if backend == "jax":
        shown = python(*command, cwd=tmp_path, KERAS_BACKEND="jax", KBFACTOR_GPU_PATH=1)
    else:
        shown, _ = forked.Python(*command, cwd=tmp_path, KBFACTOR_GPU_PATH=1).ended()
    score, ranks_by_name = json.loads(shown)
    assert score == pytest.approx(float(kbfactor.load(saved_run).model(np.array([[0, 1, 2]]))[0]))
    paper, default = (kbfactor.load(tmp_path / name) for name in JOBS)
    # The default model's embeddings are those of complex alone.
    for run, options in ((paper, JOBS["paper"]), (default, {"model": "complex", **QUICK})):
        on_cpu = kbfactor.train(families(), **options, calibrate=False, progress=False)
        np.testing.assert_allclose(run.history["loss"], on_cpu.history["loss"], rtol=1e-3)

    embeddings = default._state.embeddings.block_scorer(len(default.data.entities))
    results = {"paper": paper.evaluate(sides="both"), "default": default.evaluate()}
    results["fast"] = kbfactor.rank(default.data, embeddings)
    for name, ranks in ranks_by_name.items():
        assert np.mean(results[name].ranks["rank"] == ranks) > 0.99  # rounding may swap two scores
    assert results["default"].mrr > results["fast"].mrr + 0.3
