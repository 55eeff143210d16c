"""`make discovery`: hide a tenth of a KB's facts, and see how many `discover` finds."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from costs import measured
from pages import table
from records import Report, chosen_parts, digest, listed, reported

import kbfactor
from kbfactor.curation.discovery.consistency import LeadRules
from kbfactor.data.dataset import find_triples
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.ranking.ranks import Queries

_TOPS = (100, 1000)
_MAX_EXHAUSTIVE = 200_000  # queries
_SPARE = 20  # times the list's length, for mirrors and loops that are dropped later


def by_raw_score(run: kbfactor.Run) -> np.ndarray:
    """Return the new triples with the highest scores from the Keras model, out of all."""
    data, count = run.data, len(run.data.entities)
    score, known, most = run.model.block_scorer(count), data.known(), _SPARE * _TOPS[-1]
    best, values = np.empty((0, 3), np.int32), np.empty(0)
    for relation in range(len(data.relations)):
        stated = known[known[:, 1] == relation]
        for heads in np.array_split(np.arange(count), -(-count // 1000)):
            scores = np.array(score(Queries("tail", heads, np.full(len(heads), relation), data)))
            here = stated[(stated[:, 0] >= heads[0]) & (stated[:, 0] <= heads[-1])]
            scores[here[:, 0] - heads[0], here[:, 2]] = -np.inf
            rows, tails = np.nonzero(scores > (values.min() if len(values) == most else -np.inf))
            found = np.column_stack([heads[rows], np.full(len(rows), relation), tails])
            best, values = np.vstack([best, found]), np.append(values, scores[rows, tails])
            kept = np.argsort(-values, kind="stable")[:most]
            best, values = best[kept], values[kept]
    return best


def by_frequency(data: kbfactor.Dataset) -> np.ndarray:
    """Return triples ordered by their head's count times their tail's, over their relation's."""
    facts, most = pd.DataFrame(data.known(), columns=COLUMNS), _SPARE * _TOPS[-1]
    best = []
    for relation, stated in facts.groupby("relation"):
        heads, tails = (stated[end].value_counts()[:2000] for end in ("head", "tail"))
        weights = np.outer(heads, tails).ravel()
        order = np.argsort(-weights, kind="stable")[: most + len(stated)]
        rows, columns = np.divmod(order, len(tails))
        ends = {"head": heads.index[rows], "relation": relation, "tail": tails.index[columns]}
        best.append(pd.DataFrame(ends).assign(weight=weights[order] / len(stated)))
    return pd.concat(best).nlargest(most + len(facts), "weight")[COLUMNS].to_numpy(np.int32)


def _trained(name: str, folder: Path) -> tuple[kbfactor.Run, Callable[[np.ndarray], list[float]]]:
    """Return the run without the hidden facts, and a function that judges a list of (n, 3) triples.

    It gives the share of hidden facts at each top, less what `discover` leaves out.
    """
    parts = kbfactor.split(name, valid=0, test=0.1)
    run = kbfactor.train(parts.train, preset="fast", out=folder, resume=True)
    rules = LeadRules(run.data)
    hidden = run.data.encode(parts.test)

    def shares(triples: np.ndarray) -> list[float]:
        triples = triples[rules.are_open(triples)]
        hits = find_triples(triples[rules.first_distinct(triples, _TOPS[-1], None)], hidden) >= 0
        return [float(hits[:top].mean()) for top in _TOPS]

    return run, shares


def of_discover(name: str, folder: Path, work: Path) -> dict[str, Any]:
    run, shares = _trained(name, folder)
    data = run.data
    sheet = work / "leads.csv"
    cost = measured("discover", folder, "--top", _TOPS[-1], "--out", sheet, "--overwrite")
    found = pd.read_csv(sheet, dtype=dict.fromkeys(COLUMNS, str), keep_default_na=False)
    listed_ids = data.encode(run.score(sheet))
    result: dict[str, Any] = cost | {
        "discover": shares(listed_ids),
        "its mean probability": [found["probability"][:top].mean() for top in _TOPS],
    }
    if 2 * len(data.entities) * len(data.relations) <= _MAX_EXHAUSTIVE:
        every = data.encode(run.discover(top=_TOPS[-1], exhaustive=True))
        result["recall"] = float(LeadRules(data).are_among(every, listed_ids).mean())
    return result


def of_baselines(name: str, folder: Path, work: Path) -> dict[str, Any]:
    run, shares = _trained(name, folder)
    counting = kbfactor.train(run.data, preset="fast", model="mfreq-relation")
    leads = counting.discover(top=_TOPS[-1])
    return {
        "raw score of the embeddings": shares(by_raw_score(run)),
        "frequency: mfreq-relation's score": shares(by_raw_score(counting)),
        "frequency: of the head times the tail": shares(by_frequency(run.data)),
        "discover on a run of mfreq-relation": shares(run.data.encode(leads)),
    }


_PARTS = {"discover": of_discover, "baselines": of_baselines}


@click.command(help=__doc__)
@click.option("--datasets", default="", help="Names.  [default: fb15k-237,codex-s]")
@click.option("--parts", default=",".join(_PARTS), show_default=True)
@reported("discovery")
def main(report: Report, datasets: str, parts: str) -> None:
    for name in listed(datasets) or ("fb15k-237", "codex-s"):
        folder = report.work / f"run-{digest(name, Path(name))}"
        for part in chosen_parts(parts, [*_PARTS]):
            report.measure(f"{name}, {part}", partial(_PARTS[part], name, folder), [Path(name)])
    results: dict[str, dict[str, Any]] = {}
    for key, figures in report.figures().items():
        results.setdefault(key.rpartition(", ")[0], {}).update(figures)
    orders = [key for key, value in next(iter(results.values())).items() if isinstance(value, list)]
    header = ["order", *(f"{name}, top {top:,}" for name in results for top in _TOPS)]
    rows = [
        [key, *(f"{x:.3f}" for result in results.values() for x in result[key])] for key in orders
    ]
    costs = []
    for name, result in results.items():
        if "seconds" not in result:
            continue
        recall = f"{result['recall']:.1%}" if "recall" in result else "not run"
        costs.append([name, f"{result['seconds']:.0f}", f"{result['peak_gb']:.1f}", recall])
    report.write_page(
        "# Discovery",
        "A tenth of all facts is hidden, with "
        "their mirrors. The default model trains on the rest, given as one table. Each figure is "
        "the share of a list that is hidden facts; the others are not known to be false.",
        table(header, rows),
        f"The whole command `discover --top {_TOPS[-1]} --out FILE`, which explains each fact:",
        table(["data", "seconds", "peak GB", "share of the exhaustive list found"], costs),
    )


if __name__ == "__main__":
    main()
