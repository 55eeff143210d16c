"""AmpliGraph's jobs."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import job
import numpy as np
import tensorflow as tf
from ampligraph.latent_features import ScoringBasedEmbeddingModel
from ampligraph.latent_features.regularizers import get as get_regularizer
from job import Result


def load(data: Path) -> dict[str, np.ndarray]:
    return {name: rows.astype(str) for name, rows in job.splits(data).items()}


def train(model: Any, facts: np.ndarray, batch_size: int, step: Callable[[], None]) -> None:
    watcher = tf.keras.callbacks.LambdaCallback(on_train_batch_end=lambda *_: step())
    with suppress(job.Over):
        model.fit(facts, batch_size, 10**6, verbose=False, callbacks=[watcher])


def ranks(model: Any, splits: dict[str, np.ndarray], callbacks: Any = None) -> np.ndarray:
    """By its default rule for ties: `middle` gives some answers the rank 0."""
    model.is_fitted = True  # its fit is cut short
    known = {name: splits[name] for name in ("train", "valid", "test")}
    return model.evaluate(splits["sample"], 20, False, known, callbacks=callbacks)


def distmult(negatives: int) -> Any:
    model = ScoringBasedEmbeddingModel(negatives, job.DIM, "DistMult")
    model.compile(tf.keras.optimizers.legacy.Adagrad(job.RATE), "multiclass_nll")
    return model


def paper(data: Path, work: Path, seconds: float) -> Result:
    facts, speeds = load(data)["train"], {}
    for size in job.BATCH_SIZES:
        train(distmult(2 * job.NEGATIVES), facts, size, (speed := job.Speed()).step)
        speeds[size] = speed.per_second(size)
    return job.fastest(speeds, "; 400 fresh negatives in one list; no unit norm")


def ranking(data: Path, work: Path, seconds: float) -> Result:
    splits, model = load(data), distmult(1)
    model.fit(splits["train"], 20_000, 1, verbose=False)
    times = []
    ranks(
        model,
        splits,
        [
            tf.keras.callbacks.LambdaCallback(
                on_test_batch_end=lambda *_: times.append(perf_counter())
            )
        ],
    )
    per_second = 2 * len(splits["sample"]) / np.mean(np.diff(times[1:])) / len(times)
    return {"per_second": per_second, "note": "the sample, without building its filter"}


def curve(data: Path, work: Path, seconds: float) -> Result:
    """ComplEx as in docs/experiments.rst of github.com/Accenture/AmpliGraph.

    That is for 4,000 epochs of ten batches at a rate of 5e-5, of which five minutes see a few dozen
    steps. So the batch and the rate are the library's defaults.
    """
    splits, model = load(data), ScoringBasedEmbeddingModel(30, 350, "ComplEx")
    penalty = get_regularizer("LP", {"p": 3, "lambda": 1e-4})
    model.compile("adam", "multiclass_nll", entity_relation_regularizer=penalty)
    clock = job.Curve(seconds, lambda: float(np.mean(1 / ranks(model, splits))))
    train(model, splits["train"], 1000, clock.step)
    note = "ComplEx as it publishes for FB15K-237, but at its default batch size and learning rate"
    return {"points": clock.points, "note": note}


if __name__ == "__main__":
    job.main({"paper": paper, "ranking": ranking, "curve": curve})
