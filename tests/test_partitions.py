"""Training in partitions, in this process. test_ray.py has the same on real nodes."""

from collections import Counter
from itertools import chain

import keras
import numpy as np
import pytest
from conftest import families

import kbfactor
from kbfactor.core.settings import Settings
from kbfactor.core.workers import Node
from kbfactor.data.dataset import Facts
from kbfactor.kernels.softmax_step import Rows
from kbfactor.training.partitioned import driver, schedule, sizing
from kbfactor.training.partitioned.task import Outcome, merge_relations

QUICK = {"model": "complex", "dim": 8, "negatives": 30, "calibrate": False, "progress": False}


@pytest.mark.parametrize("count", [1, 2, 3, 4, 7, 60])
def test_an_epoch_has_each_fact_once_and_a_round_has_each_part_at_most_once(data, count):
    facts = data.training_facts()
    members, rounds = schedule.draw_schedule(facts, count, seed=3, epoch=1)
    assert sorted(chain(*members)) == list(range(facts.entity_count))
    assert np.ptp([len(own) for own in members]) <= 1
    seen = Counter()
    for tasks in rounds:
        assert max(Counter(chain(*(task.parts for task in tasks))).values(), default=1) == 1
        for task in tasks:
            ids = np.concatenate([members[part] for part in task.parts])
            seen.update((ids[h], r, ids[t]) for h, r, t in task.triples)
    assert seen == Counter(map(tuple, facts.triples))


@pytest.mark.parametrize("model", ["complex", "distmult"])
def test_one_partition_takes_the_steps_of_the_loss_that_keras_states(monkeypatch, model):
    def with_the_runs_seed(*given):
        members, [[task]] = schedule.draw_schedule(*given)
        return schedule.Schedule(members, [[task._replace(seed=0)]])

    monkeypatch.setattr(driver, "draw_schedule", with_the_runs_seed)
    options = QUICK | {"model": model, "epochs": 3, "initial_accumulator": 1e-6, "init_std": 0.1}
    options |= {"light_epoch": True, "check_every": 0}
    cut = kbfactor.train(families(), **options, partitions=1)
    whole = kbfactor.train(families(), **options, kernel="portable")
    np.testing.assert_allclose(cut.history["loss"], whole.history["loss"], rtol=1e-4)
    for ours, theirs in zip(cut.model.get_weights(), whole.model.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_a_relation_is_merged_by_its_share_of_the_facts():
    def rows(weights, squares):
        return [Rows(*np.array([weights, squares], np.float32)[..., None])]

    outcomes = [
        Outcome(0, np.array([3, 0, 0]), rows([4, 1, 2], [2, 1, 1])),
        Outcome(0, np.array([1, 5, 0]), rows([8, 7, 4], [5, 3, 1])),
    ]
    (merged,) = merge_relations(rows([0, 0, 0], [1, 1, 1]), outcomes)
    np.testing.assert_allclose(np.squeeze(merged), [[5, 7, 3], [6, 3, 1]], atol=1e-4)


@pytest.mark.slow
def test_four_partitions_learn_about_as_well_as_one_machine():
    options = {"model": "complex", "dim": 32, "epochs": 20, "calibrate": False, "progress": False}
    cut, whole = (kbfactor.train("geo", **options, partitions=count) for count in (4, None))
    assert cut.evaluate().mrr > whole.evaluate().mrr - 0.03 > 0.2


def test_a_resumed_fit_ends_with_the_same_weights_and_from_leaves_the_partitions(tmp_path):
    def interrupt(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    options = QUICK | {"epochs": 4, "partitions": 3}
    stop = keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)
    with pytest.raises(KeyboardInterrupt):
        kbfactor.train(families(), **options, out=tmp_path, callbacks=[stop])
    resumed = kbfactor.train(families(), out=tmp_path, resume=True)
    assert resumed.entity_vectors().equals(kbfactor.train(families(), **options).entity_vectors())
    assert kbfactor.train(from_run=tmp_path).settings["partitions"] is None
    later = kbfactor.train(from_run=tmp_path, partitions=2, learning_rate=1e-6)
    np.testing.assert_allclose(later.entity_vectors(), resumed.entity_vectors(), atol=1e-4)


@pytest.mark.parametrize("partitions", [None, 2])
def test_a_tensor_that_a_callback_keeps_is_not_trained_further(partitions):
    kept = []

    class Keeper(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            table = self.model.scorers[0].entities.table.value.read_value()
            kept.append((table, np.array(table)))

    kbfactor.train(families(), **QUICK, epochs=3, partitions=partitions, callbacks=[Keeper()])
    assert all(np.array_equal(*pair) for pair in kept)
    assert not np.array_equal(kept[0][1], kept[1][1])


@pytest.mark.parametrize(
    ("facts", "entities", "nodes", "expected"),
    [
        (4000, 2000, [Node(64, 1e11)], 2),  # too few facts to share out
        (2_700_000, 145_000, [Node(1, 4e9)] * 2, 4),  # a task for each core
        (27_000_000, 1_450_000, [Node(2, 16e9)], 12),  # tasks under 3 GB, and three for each core
        (27_000_000, 1_450_000, [Node(1, 64e9), Node(1, 1.5e9)], 24),  # the small node can help
    ],
)
def test_the_count_of_partitions_follows_from_the_nodes(facts, entities, nodes, expected):
    graph = Facts(np.broadcast_to(0, (facts, 3)), entities, 1)
    assert sizing.partition_count(graph, Settings(model="complex", dim=200), nodes) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "transe"], "train complex or distmult"),
        (["--kernel", "portable"], "train complex or distmult"),
        (["--preset", "paper"], "Use --preset fast"),
        (["--preset", "instant"], "trains nothing"),
    ],
)
def test_what_cannot_be_partitioned_is_refused(cli, tmp_path, options, message):
    result = cli("train", "geo", "--partitions", 2, *options, "--out", tmp_path / "run")
    assert result.exit_code == 2 and message in result.stderr
    assert not list(tmp_path.iterdir())
