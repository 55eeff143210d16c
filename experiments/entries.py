"""The leaderboard's entries: each is one timed `kbfactor train`, with its run's figures."""

import hashlib
import json
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from csv import QUOTE_NONE
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import click
import numpy as np
import pandas as pd
from cells import peak_gb, write_whole

import kbfactor

_TOP = 10
_BINS = 10
_CALIBRATION_QUERIES, _TIMED_QUERIES = 1000, 100


class Entry(NamedTuple):
    dataset: str
    options: str = ""
    seed: int = 0


def result(entry: Entry, folder: Path) -> dict[str, Any]:
    """Train and measure, unless `folder` keeps this entry for the same facts."""
    data = kbfactor.load_dataset(entry.dataset)
    key = hashlib.sha256(repr((kbfactor.__version__, entry[1:])).encode() + data.known().tobytes())
    place = folder / f"{data.name}-{key.hexdigest()[:12]}"
    if not (place / "entry.json").exists():
        options = *_with_files(entry, folder), "--seed", entry.seed, "--out", place, "--overwrite"
        cost = measured("train", entry.dataset, *options)
        write_whole(place / "entry.json", json.dumps(cost | _measure(place, data), indent=1))
    return entry._asdict() | json.loads((place / "entry.json").read_bytes())


def _with_files(entry: Entry, folder: Path) -> list[object]:
    """The options, with a path for each of the words that stand for a file."""
    root = Path(os.environ.get("KBFACTOR_DATA", "."))
    files = {"TEXT": root / "text" / f"{entry.dataset}.tsv.gz", "SHUFFLED": folder / "shuffled.tsv"}
    files["LITERALS"] = root / entry.dataset / "literals.txt.gz"
    if "SHUFFLED" in entry.options:
        folder.mkdir(parents=True, exist_ok=True)
        rows = pd.read_csv(files["TEXT"], sep="\t", dtype=str, na_filter=False, quoting=QUOTE_NONE)
        rows["id"] = np.random.default_rng(0).permutation(rows["id"])
        rows.to_csv(files["SHUFFLED"], sep="\t", index=False)
    return [files.get(word, word) for word in entry.options.split()]


def measured(*arguments: object, out: Path | None = None) -> dict[str, float]:
    """The cost of a whole kbfactor command, from the start of Python."""
    return cost_of(sys.executable, "-m", "kbfactor", *arguments, out=out)


def cost_of(*command: object, out: Path | None = None) -> dict[str, float]:
    """Its `seconds` and `peak_gb`. What it prints goes to `out`."""
    # A process starts with its parent's peak of memory, so the parent must be a small one.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, list(map(str, command)), out).result()


def _run(command: list[str], out: Path | None) -> dict[str, float]:
    started = perf_counter()
    with open(out or os.devnull, "wb") as file, subprocess.Popen(command, stdout=file) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"Failed: {' '.join(command[1:])}")
    return {"seconds": perf_counter() - started, "peak_gb": peak_gb(usage)}


def _measure(place: Path, data: kbfactor.Dataset) -> dict[str, Any]:
    run = kbfactor.load(place)
    paths, queries = run.summary["paths"] or {}, _test_queries(run)
    found: dict[str, Any] = {"paths_used": paths.get("used"), "rehearsals": paths.get("rehearsals")}
    if paths:
        found["explain_ms"], found["slowest_explain_ms"] = _explain_ms(run, queries)
    test = run.evaluate()
    found |= {"mrr": test.mrr, "hits@1": test.hits[1], "hits@10": test.hits[10]}
    found["mrr_error"] = mrr_standard_error(test.ranks)
    if run.summary["node_columns"]:
        found |= _without_facts(run, test.ranks)
    if "probability" in run.predict(**queries[0]):
        found["calibration_error"] = _calibration_error(run, queries)
        found["hard_negatives"] = _hard_negative_accuracy(run, data.source)
    return found


def _without_facts(run: kbfactor.Run, ranks: pd.DataFrame) -> dict[str, float]:
    """On the queries about an entity that has no training fact: the run's MRR, and counting's."""
    given = ranks["head"].where(ranks["side"] == "tail", ranks["tail"])
    is_new = ~given.isin(run.data.train[["head", "tail"]].to_numpy().ravel())
    if not is_new.any():
        return {}
    counted = kbfactor.train(run.data, model="mfreq-relation", progress=False).evaluate(
        sides="both"
    )
    mrrs = (own["reciprocal_rank"][is_new].mean() for own in (ranks, counted.ranks))
    return dict(zip(("new_mrr", "new_counted_mrr"), mrrs, strict=True))


def mrr_standard_error(ranks: pd.DataFrame) -> float:
    """A fact's two queries tend to succeed or fail together, so they count as one draw."""
    by_fact = ranks.groupby(["head", "relation", "tail"])["reciprocal_rank"].mean()
    return float(by_fact.sem())


def _test_queries(run: kbfactor.Run) -> list[dict[str, Any]]:
    """The distinct ones of both sides, in a random order."""
    sides = [run.data.test[[given, "relation"]].drop_duplicates() for given in ("head", "tail")]
    queries = [query for side in sides for query in side.to_dict("records")]
    return [queries[place] for place in np.random.default_rng(0).permutation(len(queries))]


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
    return expected_calibration_error(shown["probability"], shown["known"] == "test")


def expected_calibration_error(probabilities: Any, outcomes: Any) -> float:
    """Over bins of equal width."""
    chances, true = np.asarray(probabilities), np.asarray(outcomes)
    bins = np.minimum(chances * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, chances - true)).sum() / len(bins))


def _hard_negative_accuracy(run: kbfactor.Run, source: Path | None) -> float | None:
    """Where the data's folder has false facts. Each relation's threshold comes from validation."""
    labelled = {}
    for split in ("valid", "test"):
        files = sorted(source.glob(f"{split}_negatives.*")) if source and source.is_dir() else []
        if not files:
            return None
        true, false = run.score(getattr(run.data, split)), run.score(files[0])
        labelled[split] = pd.concat([true.assign(true=True), false.assign(true=False)])
    valid, test = labelled["valid"], labelled["test"]
    own = {relation: best_threshold(rows) for relation, rows in valid.groupby("relation")}
    thresholds = test["relation"].map(own).fillna(best_threshold(valid))
    return float(((test["probability"] >= thresholds) == test["true"]).mean())


def best_threshold(rows: pd.DataFrame) -> float:
    """The lowest probability to call true, so that the most of `rows` are right."""
    choices = np.concatenate([[0], np.unique(rows["probability"]), [np.inf]])
    calls = rows["probability"].to_numpy() >= choices[:, None]
    return float(choices[(calls == rows["true"].to_numpy()).sum(axis=1).argmax()])
