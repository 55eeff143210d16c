"""kbfactor's jobs, and the matrix products that bound them."""

from pathlib import Path
from time import perf_counter
from typing import Any

import job
import numpy as np
import pandas as pd
from job import Result

import kbfactor
from kbfactor.cli import quiet_tensorflow


def load(data: Path) -> kbfactor.Dataset:
    frames = {name: pd.DataFrame(rows).astype(str) for name, rows in job.splits(data).items()}
    return kbfactor.load_dataset({name: frames[name] for name in ("train", "valid", "test")})


def on_sample(result: kbfactor.Evaluation, data: Path) -> pd.DataFrame:
    sample = pd.DataFrame(job.splits(data)["sample"], columns=["head", "relation", "tail"])
    return result.ranks.merge(sample.astype(str))


def best_seconds(*products: tuple[int, int, int]) -> float:
    """Return the seconds of NumPy's products of these shapes, with no allocation."""
    arrays = [
        [np.ones(shape, np.float32) for shape in ((a, b), (b, c), (a, c))] for a, b, c in products
    ]
    times = []
    for _ in range(60):
        started = perf_counter()
        for left, right, out in arrays:
            np.matmul(left, right, out=out)
        times.append(perf_counter() - started)
    return float(np.median(times[10:]))


def paper(data: Path, work: Path, seconds: float) -> Result:
    facts, speeds = load(data), {}
    for size in job.BATCH_SIZES:
        run = kbfactor.train(facts, preset="paper", epochs=1, batch_size=size, check_every=0)
        speeds[size] = run.summary["triples_per_second"]
    run = kbfactor.train(facts, preset="paper", epochs=5, out=data / "run", overwrite=True)
    speeds[run.settings["batch_size"]] = run.summary["triples_per_second"]
    relations = run.model.scorers[0].relations.table.numpy()
    tables = {
        "entities": run.entity_vectors(),
        "relations": pd.DataFrame(relations, run.data.relations),
    }
    by_id: Any = {
        name: rows.rename(index=int).sort_index().to_numpy() for name, rows in tables.items()
    }
    np.savez(data / "embeddings.npz", **by_id)
    return job.fastest(speeds)


def shared(data: Path, work: Path, seconds: float) -> Result:
    run = kbfactor.train(
        load(data), preset="fast", model="complex", epochs=3, check_every=0, calibrate=False
    )
    size = run.settings["batch_size"]
    width = 2 * run.settings["dim"]
    shapes = [(2 * size, run.settings["negatives"]), (size, len(run.data.relations))]
    products = [p for a, c in shapes for p in ((a, width, c), (a, c, width), (c, a, width))]
    return {
        "per_second": run.summary["triples_per_second"],
        "products_per_second": size / best_seconds(*products),
        "note": "500 negatives; also N3, and a softmax over relations",
    }


def ranking(data: Path, work: Path, seconds: float) -> Result:
    run = kbfactor.load(data / "run")
    results = [run.evaluate(sides="both", ties="mean-rank") for _ in range(5)]
    means = on_sample(results[0], data)[["reciprocal_rank", "rank", "hits@10"]].mean()
    return {
        "per_second": np.median([result.queries_per_second for result in results]),
        "products_per_second": 1000 / best_seconds((1000, job.DIM, len(run.data.entities))),
        "metrics": dict(zip(("mrr", "mean_rank", "hits@10"), means, strict=True)),
        "note": "with building its filter; a repeated query is scored once",
    }


def curve(data: Path, work: Path, seconds: float) -> Result:
    facts, points = load(data), []
    for share in (0.08, 0.18, 0.4):
        started = perf_counter()
        run = kbfactor.train(
            facts, preset="fast", model="complex", minutes=share * seconds / 60, calibrate=False
        )
        spent = perf_counter() - started
        points.append(
            (spent, on_sample(run.evaluate(ties="mean-rank"), data)["reciprocal_rank"].mean())
        )
    return {"points": points, "note": "--model complex --minutes N, a run for each point"}


if __name__ == "__main__":
    quiet_tensorflow()
    job.main({"paper": paper, "shared": shared, "ranking": ranking, "curve": curve})
