"""The leaderboard's entries: each is one timed `kbfactor train`, with its run's figures."""

from csv import QUOTE_NONE
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import click
import numpy as np
import pandas as pd
from costs import measured
from records import (
    FOLDER,
    RUNS,
    Measurement,
    code_digest,
    conditions_now,
    data_folder,
    digest,
    kept,
)

import kbfactor
from kbfactor.cli.options import together

_TOP = 10
_BINS = 10
_CALIBRATION_QUERIES = 1000
_TIMED_QUERIES = 100

run_options = together(
    click.option("--run", "folder", type=FOLDER, help="A run to ask, in place of training one."),
    click.option("--data", default="fb15k-237", show_default=True, help="What the run trains on."),
)


class Entry(NamedTuple):
    dataset: str
    options: str = ""
    seed: int = 0

    def __str__(self) -> str:
        return f"{self.dataset} {self.options or 'default'}, seed {self.seed}"


def result(entry: Entry, folder: Path, command: str) -> Measurement:
    """Train and measure an entry, unless `folder` keeps it for the same facts and files."""
    data = kbfactor.load_dataset(entry.dataset)
    options = _with_files(entry, folder)
    facts = (triples.tobytes() for triples in data.ids.values())
    run_folder = folder / f"{data.name}-{digest(entry.seed, *options, *facts)}"

    def train() -> Measurement:
        fixed = "--preset", "fast", "--seed", entry.seed, "--out", run_folder, "--overwrite"
        cost = measured("train", entry.dataset, *options, *fixed)
        figures = entry._asdict() | cost | _measure(run_folder, data)
        return {"conditions": conditions_now(command), "figures": figures}

    return kept(run_folder / "entry.json", train)


def default_run(data: str) -> Path:
    """Return the folder of today's default model on `data`, after training it if need be."""
    folder = RUNS / "answering" / code_digest(__file__) / digest(data, Path(data))
    if not (folder / "run.json").exists():
        measured("train", data, "--preset", "fast", "--out", folder, "--resume")
    return folder


def text_table(dataset: str) -> Path:
    """Return the file of a data set's names and descriptions."""
    return data_folder() / "text" / f"{dataset}.tsv.gz"


def _with_files(entry: Entry, folder: Path) -> list[object]:
    """Return the options, with a path for each of the words that stand for a file."""
    files = {
        "TEXT": text_table(entry.dataset),
        "SHUFFLED": folder / "shuffled.tsv",
        "LITERALS": data_folder() / entry.dataset / "literals.txt.gz",
    }
    if "SHUFFLED" in entry.options:
        folder.mkdir(parents=True, exist_ok=True)
        rows = pd.read_csv(files["TEXT"], sep="\t", dtype=str, na_filter=False, quoting=QUOTE_NONE)
        rows["id"] = np.random.default_rng(0).permutation(rows["id"])
        rows.to_csv(files["SHUFFLED"], sep="\t", index=False)
    return [files.get(word, word) for word in entry.options.split()]


def _measure(folder: Path, data: kbfactor.Dataset) -> dict[str, Any]:
    run = kbfactor.load(folder)
    paths, queries = run.summary["paths"] or {}, _test_queries(run)
    found: dict[str, Any] = {"paths_used": paths.get("used"), "rehearsals": paths.get("rehearsals")}
    if paths:
        found["explain_ms"], found["slowest_explain_ms"] = _explain_ms(run, queries)
    test = run.evaluate()
    found |= {"mrr": test.mrr, "hits@1": test.hits[1], "hits@10": test.hits[10]}
    found["mrr_error"] = mrr_standard_error(test.ranks)
    if run.summary["node_columns"]:
        found |= _without_facts(run, test.ranks)
    if "share" in run.predict(**queries[0]):
        # Answers walk the held-out facts, which are the truth here.
        summary = replace(run._state.summary, walks_held_out=False)
        blind = kbfactor.Run(run._state._replace(summary=summary))
        found["calibration_error"] = _calibration_error(blind, queries)
        found["hard_negatives"] = _hard_negative_accuracy(blind, data.source)
    return found


def _without_facts(run: kbfactor.Run, ranks: pd.DataFrame) -> dict[str, float]:
    """Return the run's MRR and counting's, on queries about an entity with no training fact."""
    given = ranks["head"].where(ranks["side"] == "tail", ranks["tail"])
    is_new = ~given.isin(run.data.train[["head", "tail"]].to_numpy().ravel())
    if not is_new.any():
        return {}
    baseline = kbfactor.train(run.data, preset="fast", model="mfreq-relation", progress=False)
    counted = baseline.evaluate(sides="both")
    mrrs = (rows["reciprocal_rank"][is_new].mean() for rows in (ranks, counted.ranks))
    return dict(zip(("new_mrr", "new_counted_mrr"), mrrs, strict=True))


def mrr_standard_error(ranks: pd.DataFrame) -> float:
    """Return the MRR's standard error. A fact's two queries tend to agree, so are one draw."""
    by_fact = ranks.groupby(["head", "relation", "tail"])["reciprocal_rank"].mean()
    return float(by_fact.sem())


def _test_queries(run: kbfactor.Run) -> list[dict[str, Any]]:
    """Return the distinct test queries of both sides, in a random order."""
    sides = [run.data.test[[given, "relation"]].drop_duplicates() for given in ("head", "tail")]
    queries = [query for side in sides for query in side.to_dict("records")]
    return [queries[row] for row in np.random.default_rng(0).permutation(len(queries))]


def _explain_ms(run: kbfactor.Run, queries: list[dict[str, Any]]) -> tuple[float, float]:
    times = []
    for query in queries[:_TIMED_QUERIES]:
        started = perf_counter()
        run.predict(**query, explain=True)
        times.append(1000 * (perf_counter() - started))
    return float(np.median(times)), max(times)


def _calibration_error(run: kbfactor.Run, queries: list[dict[str, Any]]) -> float:
    tops = []
    for query in queries[:_CALIBRATION_QUERIES]:
        top = 4 * _TOP
        while True:
            rows = run.predict(**query, top=top, include_known=True)
            new = rows[~rows["known"].isin(["train", "valid"])]
            if len(new) >= _TOP or len(rows) < top:
                break
            top *= 8
        tops.append(new[:_TOP])
    shown = pd.concat(tops)
    return expected_calibration_error(shown["share"], shown["known"] == "test")


def expected_calibration_error(probabilities: Any, outcomes: Any) -> float:
    """Return the mean gap between probability and outcome, over bins of equal width."""
    probabilities = np.asarray(probabilities)
    bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, probabilities - np.asarray(outcomes))).sum() / len(bins))


def _hard_negative_accuracy(run: kbfactor.Run, source: Path | None) -> float | None:
    """Return the accuracy on the data folder's false facts, with thresholds from validation."""
    labelled = {}
    for split in ("valid", "test"):
        files = sorted(source.glob(f"{split}_negatives.*")) if source and source.is_dir() else []
        if not files:
            return None
        true, false = run.score(getattr(run.data, split)), run.score(files[0])
        labelled[split] = pd.concat([true.assign(true=True), false.assign(true=False)])
    valid, test = labelled["valid"], labelled["test"]
    by_relation = {relation: best_threshold(rows) for relation, rows in valid.groupby("relation")}
    thresholds = test["relation"].map(by_relation).fillna(best_threshold(valid))
    return float(((test["share"] >= thresholds) == test["true"]).mean())


def best_threshold(rows: pd.DataFrame) -> float:
    """Return the lowest probability to call true, so that the most of `rows` are right."""
    choices = np.concatenate([[0], np.unique(rows["share"]), [np.inf]])
    calls = rows["share"].to_numpy() >= choices[:, None]
    return float(choices[(calls == rows["true"].to_numpy()).sum(axis=1).argmax()])
