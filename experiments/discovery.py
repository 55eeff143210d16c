"""`make discovery`: hide a tenth of a KB's facts, and see how many `discover` finds."""

import json
import os
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from cells import write_whole
from command import FOLDER, ROOT, listed
from entries import measured
from pages import table

import kbfactor
from kbfactor.cli import quiet_tensorflow
from kbfactor.curation.discovery.search import Mirrors
from kbfactor.data.dataset import find_triples
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.ranking.ranks import Queries

_TOPS = (100, 1000)
_MAX_EXHAUSTIVE = 200_000  # queries
_SPARE = 20  # times the list's length, for mirrors and loops that are dropped later


def by_raw_score(run: kbfactor.Run) -> np.ndarray:
    """The new triples with the highest scores from the Keras model, out of all."""
    data, count = run.data, len(run.data.entities)
    score, known, most = run.model.block_scorer(count), data.known(), _SPARE * _TOPS[-1]
    best, values = np.empty((0, 3), np.int32), np.empty(0)
    for relation in range(len(data.relations)):
        own = known[known[:, 1] == relation]
        for heads in np.array_split(np.arange(count), -(-count // 1000)):
            scores = np.array(score(Queries("tail", heads, np.full(len(heads), relation), data)))
            here = own[(own[:, 0] >= heads[0]) & (own[:, 0] <= heads[-1])]
            scores[here[:, 0] - heads[0], here[:, 2]] = -np.inf
            rows, tails = np.nonzero(scores > (values.min() if len(values) == most else -np.inf))
            found = np.column_stack([heads[rows], np.full(len(rows), relation), tails])
            best, values = np.vstack([best, found]), np.append(values, scores[rows, tails])
            kept = np.argsort(-values, kind="stable")[:most]
            best, values = best[kept], values[kept]
    return best


def by_frequency(data: kbfactor.Dataset) -> np.ndarray:
    """Triples by their relation's facts at the head, times those at the tail, over all its."""
    facts, most = pd.DataFrame(data.known(), columns=COLUMNS), _SPARE * _TOPS[-1]
    best = []
    for relation, own in facts.groupby("relation"):
        heads, tails = (own[end].value_counts()[:2000] for end in ("head", "tail"))
        weights = np.outer(heads, tails).ravel()
        order = np.argsort(-weights, kind="stable")[: most + len(own)]
        rows, columns = np.divmod(order, len(tails))
        ends = {"head": heads.index[rows], "relation": relation, "tail": tails.index[columns]}
        best.append(pd.DataFrame(ends).assign(weight=weights[order] / len(own)))
    return pd.concat(best).nlargest(most + len(facts), "weight")[COLUMNS].to_numpy(np.int32)


def measure(name: str, work: Path) -> dict[str, Any]:
    parts = kbfactor.split(name, valid=0, test=0.1)
    run = kbfactor.train(parts.train, out=work / name, resume=True)
    data, mirrors = run.data, Mirrors(run.data)
    hidden, sheet = data.encode(parts.test), work / f"{name}.csv"

    def shares(triples: np.ndarray) -> list[float]:
        """Every list is cleared of known facts, mirrors and loops, as `discover`'s is."""
        triples = triples[~mirrors.stated(triples, data.known()) & ~mirrors.absurd(triples)]
        hits = find_triples(triples[mirrors.first_distinct(triples, _TOPS[-1], None)], hidden) >= 0
        return [float(hits[:top].mean()) for top in _TOPS]

    cost = measured("discover", work / name, "--top", _TOPS[-1], "--out", sheet, "--overwrite")
    found = pd.read_csv(sheet, dtype=dict.fromkeys(COLUMNS, str), keep_default_na=False)
    listed_ids = data.encode(run.score(sheet))
    counting = kbfactor.train(data, model="mfreq-relation")
    result: dict[str, Any] = cost | {
        "discover": shares(listed_ids),
        "its mean probability": [found["probability"][:top].mean() for top in _TOPS],
        "raw score of the embeddings": shares(by_raw_score(run)),
        "frequency: mfreq-relation's score": shares(by_raw_score(counting)),
        "frequency: of the head times the tail": shares(by_frequency(data)),
        "discover on a run of mfreq-relation": shares(
            data.encode(counting.discover(top=_TOPS[-1]))
        ),
    }
    if 2 * len(data.entities) * len(data.relations) <= _MAX_EXHAUSTIVE:
        every = data.encode(run.discover(top=_TOPS[-1], exhaustive=True))
        result["recall"] = float(mirrors.stated(every, listed_ids).mean())
    return result


@click.command(help=__doc__)
@click.option("--datasets", default="", help="Names.  [default: fb15k-237,codex-s]")
@click.option("--out", type=FOLDER, default=ROOT / "experiments/results", help="For the page.")
@click.option("--runs", type=FOLDER, default=ROOT / "runs/discovery", help="For finished parts.")
def main(datasets: str, out: Path, runs: Path) -> None:
    quiet_tensorflow()
    results = {}
    for name in listed(datasets) or ("fb15k-237", "codex-s"):
        if not (done := runs / f"{name}.json").exists():
            write_whole(done, json.dumps(measure(name, runs)))
        results[name] = json.loads(done.read_bytes())
    orders = [key for key, value in next(iter(results.values())).items() if isinstance(value, list)]
    header = ["order", *(f"{name}, top {top:,}" for name in results for top in _TOPS)]
    rows = [[key, *(f"{x:.3f}" for own in results.values() for x in own[key])] for key in orders]
    costs = []
    for name, own in results.items():
        recall = f"{own['recall']:.1%}" if "recall" in own else "not run"
        costs.append([name, f"{own['seconds']:.0f}", f"{own['peak_gb']:.1f}", recall])
    sections = [
        "# Discovery",
        f"Made by `make discovery` on {os.cpu_count()} cores. A tenth of all facts is hidden, with "
        "their mirrors. The default model trains on the rest, given as one table. Each figure is "
        "the share of a list that is hidden facts; the others are not known to be false.",
        table(header, rows),
        f"The whole command `discover --top {_TOPS[-1]} --out FILE`, which explains each fact:",
        table(["data", "seconds", "peak GB", "share of the exhaustive list found"], costs),
    ]
    out.mkdir(parents=True, exist_ok=True)
    write_whole(out / "discovery.md", page := "\n\n".join(sections) + "\n")
    click.echo(page)


if __name__ == "__main__":
    main()
