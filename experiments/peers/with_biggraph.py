"""PyTorch-BigGraph's jobs. It shares a batch's negatives, so it cannot run the paper's."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import attr
import job
from job import Result
from torchbiggraph.config import parse_config
from torchbiggraph.converters.import_from_tsv import convert_input_data
from torchbiggraph.eval import do_eval_and_report_stats
from torchbiggraph.examples.configs.fb15k_config import get_torchbiggraph_config
from torchbiggraph.filtered_eval import FilteredRankingEvaluator
from torchbiggraph.train import train, train_and_report_stats

_SPLITS = ("train", "valid", "test", "sample")


def prepared(data: Path, work: Path, **changes: Any) -> Any:
    """Return its settings for FB15K, on our splits."""
    shutil.rmtree(work / "model", ignore_errors=True)
    edges = [str(work / name) for name in _SPLITS]
    paths = {"entity_path": str(work), "edge_paths": edges, "checkpoint_path": str(work / "model")}
    config = parse_config(
        get_torchbiggraph_config() | paths | {"workers": os.cpu_count()} | changes
    )
    files = [data / f"{name}.tsv" for name in _SPLITS]
    convert_input_data(
        config.entities, config.relations, str(work), edges, files, 0, 2, 1, dynamic_relations=True
    )
    return attr.evolve(config, edge_paths=edges[:1])


def evaluate(config: Any, split: str) -> tuple[float, float]:
    """The MRR, and the queries a second once its filter is built."""
    work, relations = (
        Path(config.entity_path),
        [attr.evolve(r, all_negs=True) for r in config.relations],
    )
    config = attr.evolve(
        config, edge_paths=[str(work / split)], relations=relations, num_uniform_negs=0
    )
    evaluator = FilteredRankingEvaluator(config, [str(work / name) for name in _SPLITS[:3]])
    started = perf_counter()
    stats = list(do_eval_and_report_stats(config, evaluator=evaluator))[-1][-1]
    return stats.metrics["mrr"], 2 * stats.count / (perf_counter() - started)


def shared(data: Path, work: Path, seconds: float) -> Result:
    config = prepared(data, work, num_epochs=3, num_uniform_negs=450)
    ends = [(perf_counter(), stats.count) for _, _, stats, _ in train_and_report_stats(config)]
    per_second = sum(count for _, count in ends[1:]) / (ends[-1][0] - ends[0][0])
    return {"per_second": per_second, "note": "450 uniform and 50 batch negatives; no penalty"}


def ranking(data: Path, work: Path, seconds: float) -> Result:
    relations = [get_torchbiggraph_config()["relations"][0] | {"operator": "diagonal"}]
    train(
        config := prepared(
            data, work, num_epochs=1, dimension=job.DIM, num_uniform_negs=1, relations=relations
        )
    )
    return {"per_second": evaluate(config, "test")[1], "note": "without building its filter"}


def curve(data: Path, work: Path, seconds: float) -> Result:
    config = prepared(data, work)
    clock, last = job.Curve(seconds, lambda: evaluate(config, "sample")[0]), 0.0
    with suppress(job.Over):
        for epoch, _ in enumerate(train_and_report_stats(config)):
            if epoch:  # the checkpoint on disk is still that of the epoch before
                clock.step(lag=perf_counter() - last)
            last = perf_counter()
    return {"points": clock.points, "note": "ComplEx, by the settings for FB15K that it ships"}


if __name__ == "__main__":
    job.main({"shared": shared, "ranking": ranking, "curve": curve})
