"""PyKEEN's jobs."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import job
import numpy as np
import pykeen
import torch
from job import Result
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import DistMult, MuRE
from pykeen.training import SLCWATrainingLoop, TrainingCallback
from pykeen.triples import CoreTriplesFactory

_RECIPE = "experiments/mure/balazevic2019_mure_fb15k237.json"


def load(data: Path) -> tuple[dict[str, Any], Any]:
    splits = {name: torch.from_numpy(rows) for name, rows in job.splits(data).items()}
    return splits, CoreTriplesFactory.create(splits["train"])


def train(
    model: Any, facts: Any, negatives: int, batch_size: int, step: Callable[[], None], **how: Any
) -> None:
    class Watcher(TrainingCallback):
        def post_batch(self, *args: Any, **kwargs: Any) -> None:
            step()

    sampler = {"num_negs_per_pos": negatives}
    loop = SLCWATrainingLoop(
        model=model, triples_factory=facts, negative_sampler_kwargs=sampler, **how
    )
    with suppress(job.Over):
        loop.train(facts, 10**6, batch_size, callbacks=[Watcher()], use_tqdm=False)


def evaluate(model: Any, splits: dict[str, Any], batch_size: int) -> Any:
    known = [splits[name] for name in ("train", "valid", "test")]
    return RankBasedEvaluator().evaluate(
        model,
        splits["sample"],
        batch_size=batch_size,
        additional_filter_triples=known,
        use_tqdm=False,
    )


def paper(data: Path, work: Path, seconds: float) -> Result:
    facts, speeds = load(data)[1], {}
    for size in job.BATCH_SIZES:
        model = DistMult(
            triples_factory=facts,
            embedding_dim=job.DIM,
            loss="crossentropy",
            regularizer="no",
            random_seed=0,
        )
        speed, how = job.Speed(), {"optimizer": "adagrad", "optimizer_kwargs": {"lr": job.RATE}}
        train(model, facts, 2 * job.NEGATIVES, size, speed.step, **how)
        speeds[size] = speed.per_second(size)
    return job.fastest(speeds, "; 400 fresh negatives in one list")


def ranking(data: Path, work: Path, seconds: float) -> Result:
    """On kbfactor's embeddings, so that the two evaluators can be held together."""
    splits, facts = load(data)
    model = DistMult(triples_factory=facts, embedding_dim=job.DIM, random_seed=0)
    with np.load(data / "embeddings.npz") as tables, torch.no_grad():
        for representations, name in (
            (model.entity_representations, "entities"),
            (model.relation_representations, "relations"),
        ):
            next(representations[0].parameters()).copy_(torch.from_numpy(tables[name]))
    speeds = {}
    for size in (4, 64):
        started = perf_counter()
        found = evaluate(model, splits, size)
        speeds[size] = 2 * len(splits["sample"]) / (perf_counter() - started)
    names = {
        "mrr": "inverse_harmonic_mean_rank",
        "mean_rank": "arithmetic_mean_rank",
        "hits@10": "hits_at_10",
    }
    metrics = {
        ours: float(found.get_metric(f"both.realistic.{name}")) for ours, name in names.items()
    }
    best = max(speeds, key=speeds.__getitem__)
    return {
        "per_second": speeds[best],
        "metrics": metrics,
        "note": f"the sample, in batches of {best}",
    }


def curve(data: Path, work: Path, seconds: float) -> Result:
    splits, facts = load(data)
    recipe = json.loads((Path(pykeen.__file__).parent / _RECIPE).read_bytes())["pipeline"]
    model = MuRE(
        triples_factory=facts, loss=recipe["loss"], random_seed=0, **recipe["model_kwargs"]
    )

    def mrr() -> float:
        found = evaluate(model, splits, 2).get_metric("both.realistic.inverse_harmonic_mean_rank")
        model.train()
        return float(found)

    clock, how = (
        job.Curve(seconds, mrr),
        {name: recipe[name] for name in ("optimizer", "optimizer_kwargs")},
    )
    sizes = (
        recipe["negative_sampler_kwargs"]["num_negs_per_pos"],
        recipe["training_kwargs"]["batch_size"],
    )
    train(model, facts, *sizes, clock.step, **how)
    return {"points": clock.points, "note": "MuRE, by the recipe for FB15K-237 that it ships"}


if __name__ == "__main__":
    job.main({"paper": paper, "ranking": ranking, "curve": curve})
