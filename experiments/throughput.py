"""`make bench-throughput`: the speeds of training and ranking beside baselines, and of reading.

Each job has a process of its own, so that its peak memory is its own. The jobs take turns for
several rounds, so that a busy spell on the machine falls on all of them.
"""

import json
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from time import perf_counter
from typing import Any

import click
import numpy as np
import pandas as pd
from costs import peak_gb
from pages import table
from reading import reading_costs, reading_section
from records import Report, chosen_parts, reported

import kbfactor
from kbfactor.cli import quiet_tensorflow
from kbfactor.core.presets import resolve_settings

PAPER = resolve_settings(preset="paper")
Speeds = dict[str, float]
_COLUMNS = {
    "data": ("data", "{}"),
    "job": ("job", "{}"),
    "triples_per_second": ("triples a second", "{:,}"),
    "times_plain": ("times plain", "{:.1f}"),
    "queries_per_second": ("queries a second", "{:,}"),
    "share_of_product": ("share of the product", "{:.0%}"),
    "peak_gb": ("peak GB", "{:.1f}"),
}


def plain_step(xla: bool) -> Speeds:
    """Time DistMult on FB15K-237 as one would first write it: gather negatives, then einsum."""
    # At its best: with neither of these, this step is under half as fast.
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="1", TF_CPU_ALLOCATOR_USE_BFC="true")
    import tensorflow as tf

    facts = kbfactor.load_dataset("fb15k-237").training_facts()
    tables = entities, relations = [
        tf.Variable(tf.random.normal((count, PAPER.dim), stddev=PAPER.init_std))
        for count in (facts.entity_count, facts.relation_count)
    ]
    accumulators = [tf.Variable(tf.zeros_like(table)) for table in tables]

    @tf.function(jit_compile=xla)
    def step(triples: Any, false_tails: Any, false_heads: Any) -> Any:
        with tf.GradientTape() as tape:
            head, tail = tf.gather(entities, triples[:, 0]), tf.gather(entities, triples[:, 2])
            relation = tf.gather(relations, triples[:, 1])
            loss = -2 * tf.reduce_mean(tf.reduce_sum(head * relation * tail, axis=1))
            for query, false in ((head * relation, false_tails), (relation * tail, false_heads)):
                scores = tf.einsum("bd,bkd->bk", query, tf.gather(entities, false))
                loss += tf.reduce_mean(tf.reduce_logsumexp(scores, axis=1))
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, tables))
        for weights, accumulator, gradient in zip(tables, accumulators, gradients, strict=True):
            root = tf.sqrt(accumulator.assign_add(gradient**2)) + PAPER.epsilon
            weights.assign_sub(PAPER.learning_rate * gradient / root)
        entities.assign(tf.math.l2_normalize(entities, axis=1))
        return loss

    random = np.random.default_rng(0)
    shape = (2, PAPER.batch_size, PAPER.negatives)
    triples = random.permutation(facts.triples)[: PAPER.batch_size]
    batch = [
        tf.constant(x)
        for x in (triples, *random.integers(facts.entity_count, size=shape, dtype=np.int32))
    ]
    return {"training": PAPER.batch_size / seconds_of(lambda: float(step(*batch)), repeats=3)}


def train_and_rank(name: str, model: str, epochs: int = 5, kernel: str = "tuned") -> Speeds:
    data = kbfactor.load_dataset(name)
    settings: Any = {"preset": "paper", "model": model, "epochs": epochs, "kernel": kernel}
    run = kbfactor.train(data, progress=False, **settings)
    ranking = np.median([run.evaluate(sides="both").queries_per_second for _ in range(3)])
    return {"training": run.summary["triples_per_second"], "ranking": ranking}


def matrix_product(name: str) -> Speeds:
    """Time ranking's product alone, at its best: NumPy, a large block, and no allocation."""
    entity_count, block = len(kbfactor.load_dataset(name).entities), 1000
    random = np.random.default_rng(0)
    queries = random.standard_normal((block, PAPER.dim), np.float32)
    columns = random.standard_normal((PAPER.dim, entity_count), np.float32)
    scores = queries @ columns
    return {"ranking": block / seconds_of(lambda: np.matmul(queries, columns, out=scores), 50)}


def seconds_of(work: Callable[[], object], repeats: int) -> float:
    work()  # compiles
    started = perf_counter()
    for _ in range(repeats):
        work()
    return (perf_counter() - started) / repeats


PLAIN = "plain TensorFlow"
PRODUCT = "matrix product alone"
JOBS: dict[tuple[str, str], Callable[[], Speeds]] = {
    ("fb15k-237", PLAIN): partial(plain_step, xla=False),
    ("fb15k-237", f"{PLAIN} under XLA"): partial(plain_step, xla=True),
    ("fb15k-237", "distmult, portable path"): partial(
        train_and_rank, "fb15k-237", "distmult", 1, "portable"
    ),
    ("fb15k-237", PRODUCT): partial(matrix_product, "fb15k-237"),
    **{
        ("fb15k-237", model): partial(train_and_rank, "fb15k-237", model)
        for model in ("distmult", "transe", "e", "f", "complex")
    },
    ("wn18", PRODUCT): partial(matrix_product, "wn18"),
    ("wn18", "distmult"): partial(train_and_rank, "wn18", "distmult"),
}


def measure(job: tuple[str, str]) -> Speeds:
    quiet_tensorflow()
    speeds = JOBS[job]()
    return {**speeds, "peak_gb": peak_gb()}


def medians(rounds: int) -> list[dict[str, Any]]:
    """Return a row for each job, with its median speeds and their ratios to the baselines."""
    for name in {name for name, _ in JOBS}:
        kbfactor.load_dataset(name)  # so that no job waits for a download
    rows = []
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for number in range(1, rounds + 1):
            for job in JOBS:
                speeds = pool.submit(measure, job).result()
                figures = ", ".join(f"{name} {value:,.1f}" for name, value in speeds.items())
                click.echo(f"round {number}/{rounds}: {', '.join(job)}: {figures}", err=True)
                rows.append({"data": job[0], "job": job[1], **speeds})

    found = pd.DataFrame(rows).groupby(["data", "job"], sort=False).median()
    product = found["ranking"].xs(PRODUCT, level="job")
    found = pd.DataFrame(
        {
            "triples_per_second": found["training"].round().astype("Int64"),
            "times_plain": (found["training"] / found["training"]["fb15k-237", PLAIN]).round(1),
            "queries_per_second": found["ranking"].round().astype("Int64"),
            "share_of_product": found["ranking"].div(product, level="data").round(2),
            "peak_gb": found["peak_gb"].round(2),
        }
    )
    # F ranks by look-ups, and ComplEx by a product twice as wide.
    found.loc[(slice(None), ["f", "complex"]), "share_of_product"] = np.nan
    return json.loads(found.reset_index().to_json(orient="records"))


def steps_section(report: Report, rows: list[dict[str, Any]]) -> list[str]:
    lines = [
        ["" if row[key] is None else form.format(row[key]) for key, (_, form) in _COLUMNS.items()]
        for row in rows
    ]
    report.write_csv("throughput", pd.DataFrame(rows, dtype=object))
    return [
        "A figure is the median of the rounds. Training is timed over five epochs at the paper's "
        "settings, without compilation, and the portable path over one. The plain step gathers the "
        "negatives' vectors and calls `einsum`. Queries are those of the whole filtered evaluation "
        "of the test split, on both sides, where a repeated query is scored once. The product is "
        "NumPy's matrix product alone. Memory is that of the whole process.",
        table([title for title, _ in _COLUMNS.values()], lines, labels=2),
    ]


@click.command(help=f"{__doc__}\nIt needs about 12 GB, for the plain step.")
@click.option("--rounds", type=click.IntRange(min=1), default=3, show_default=True)
@click.option("--parts", default="steps,reading", show_default=True)
@reported("throughput", "bench-throughput")
def main(report: Report, rounds: int, parts: str) -> None:
    chosen = chosen_parts(parts, ["steps", "reading"])
    if "steps" in chosen:
        report.measure_afresh("all jobs", partial(medians, rounds))
    if "reading" in chosen:
        report.measure_afresh("reading", reading_costs)
    figures = report.figures()
    report.write_page(
        "# The speed of the paper's step",
        *(steps_section(report, figures["all jobs"]) if "all jobs" in figures else ()),
        *(reading_section(figures["reading"]) if "reading" in figures else ()),
    )


if __name__ == "__main__":
    main()
