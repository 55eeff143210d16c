"""`make reproduce-nlfm`: the type-inference paper's experiments, with a verdict on each claim."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pages import table
from records import Report, kept, reported
from sklearn.datasets import load_wine

import kbfactor
from kbfactor.tables.plots import draw_weights

# The paper's table. Its levels are coded in order of appearance, as its samplers need numbers.
SEVEN_ROWS = {
    "age": [21, 21, 19, 30, 21, 21, 19],
    "available credit": [2200, 100, 2200, 1100, 2000, 100, 6000],
    "credit score": [-3.2, -1.1, 9.7, 4.4, 2.3, 0.2, -5.3],
    "civil status": [1, 2, 2, 2, 1, 2, 3],
    "eats pasta": [1, 1, 1, 2, 3, 4, 5],
    "gender": [1, 1, 2, 1, 2, 2, 2],
    "salary": [3000, 1200, 1800, 3040.5, 1100, 1000, 900],
}
# The paper states the first two of each. The others are our reading.
TRUTHS = {
    "seven rows": {
        "civil status": "categorical",
        "salary": "real",
        "age": "count",
        "available credit": "positive",
        "credit score": "real",
        "eats pasta": "ordinal",
    },
    "wine": {"cultivar": "categorical", "magnesium": "count", "proanthocyanins": "positive"},
}
_SHORT = {"method": "nlfm", "loops": 5, "gltm_sweeps": 20, "glfm_sweeps": 10, "rank": 5, "alpha": 1}
_LONG = _SHORT | {"loops": 10, "gltm_sweeps": 50}
SETTINGS: dict[str, dict[str, dict[str, Any]]] = {
    "seven rows": {
        "NLFM short": _SHORT,
        "NLFM long": _LONG,
        "NLFM long, gamma 1": _LONG | {"gamma": 1},
        "GLTM alone": {"method": "gltm", "gltm_sweeps": 500, "rank": 5},
    },
    "wine": {
        "NLFM set 1": {"method": "nlfm", "glfm_sweeps": 100},
        "GLTM alone set 1": {"method": "gltm", "gltm_sweeps": 250, "rank": 10},
        "NLFM set 2": {"method": "nlfm", "glfm_sweeps": 250},
        "GLTM alone set 2": {"method": "gltm", "gltm_sweeps": 500, "rank": 15},
    },
}
_CLEAR = 0.2  # a margin of weight
Runs = dict[str, list[dict[str, Any]]]  # by setting, one for each seed


def wine() -> pd.DataFrame:
    found = load_wine(as_frame=True)
    return pd.concat([(found.target + 1).rename("cultivar"), found.data], axis=1)


def result(data: str, setting: str, seed: int, folder: Path) -> dict[str, Any]:
    def infer() -> dict[str, Any]:
        frame = wine() if data == "wine" else pd.DataFrame(SEVEN_ROWS)
        found = kbfactor.infer_types(frame, seed=seed, **SETTINGS[data][setting]).set_index("name")
        columns = {name: found[name].to_dict() for name in ("type", "weights")}
        return columns | {"trace": found.attrs["trace"]}

    return kept(folder / f"{data}, {setting}, {seed}.json", infer)


def share_right(runs: list[dict[str, Any]], truths: dict[str, str]) -> float:
    """Return the share of the seeds that give all these types."""
    return float(np.mean([all(run["type"][c] == t for c, t in truths.items()) for run in runs]))


def margin(weights: dict[str, float], truth: str) -> float:
    others = [value for kind, value in weights.items() if kind != truth]
    return weights[truth] - max(others, default=0)


def counts(data: str, runs: Runs) -> str:
    rows = []
    for setting, seeds in runs.items():
        right = [f"{share_right(seeds, {c: t}) * len(seeds):.0f}" for c, t in TRUTHS[data].items()]
        last = pd.DataFrame([run["trace"][-1] for run in seeds])
        scores = [last[name].astype(float).mean() for name in ("gltm_score", "glfm_score")]
        shown = ["" if np.isnan(score) else f"{score:.2f}" for score in scores]
        rows.append([setting, *right, f"{last['K'].mean():.1f}", *shown])
    names = [f"{column}: {kind}" for column, kind in TRUTHS[data].items()]
    return table(["setting", *names, "last K", "GLTM score", "GLFM score"], rows)


def claims(seven: Runs, wines: Runs) -> str:
    truths, long, short = TRUTHS["seven rows"], seven["NLFM long"], seven["NLFM short"]
    stated = dict(list(truths.items())[:2])
    clear = np.mean(
        [all(margin(r["weights"][c], t) > _CLEAR for c, t in stated.items()) for r in long]
    )
    by_rank: dict[bool, list[float]] = {False: [], True: []}
    for run in short:
        ranks: list[Any] = [_SHORT["rank"], *(loop["K"] for loop in run["trace"])]
        for rank, loop in zip(ranks, run["trace"], strict=False):
            by_rank[rank >= 3] += [margin(loop["weights"][c], t) > 0 for c, t in truths.items()]
    low, high = (np.mean(right or [np.nan]) for right in by_rank.values())
    nested = wines["NLFM set 1"] + wines["NLFM set 2"]
    alone = wines["GLTM alone set 1"] + wines["GLTM alone set 2"]
    discrete = share_right(nested, dict(list(TRUTHS["wine"].items())[:2]))
    ours, theirs = (share_right(runs, {"magnesium": "count"}) for runs in (nested, alone))
    found = share_right(long, truths)
    rows = [
        ("Seven rows: all types are found", f"in {found:.0%} of the long runs", found >= 0.8),
        (
            "Civil status is categorical and salary real, by clear margins",
            f"both by over {_CLEAR} in {clear:.0%} of the long runs",
            clear >= 0.8,
        ),
        (
            "The short run improves once K reaches 3",
            f"{high:.0%} of types are right in loops at K of 3 or more, and {low:.0%} below",
            high > low + 0.1,
        ),
        (
            "Wine: the discrete types are found again and again",
            f"in {discrete:.0%} of runs",
            discrete >= 0.8,
        ),
        (
            "On magnesium (the paper's #Phenols), NLFM is right and GLTM alone is wrong",
            f"NLFM is right in {ours:.0%} of runs, and GLTM alone in {theirs:.0%}",
            ours >= 0.8 and theirs <= 0.5,
        ),
    ]
    words = {True: "reproduces", False: "does not reproduce"}
    return table(["claim", "found", "verdict"], [[a, b, words[bool(c)]] for a, b, c in rows], 3)


def draw(data: str, runs: Runs, path: Path) -> None:
    """Draw each column's weights over all seeds, and below them each seed's loops."""
    figure = Figure((13, 7), layout="constrained")
    above, below = np.asarray(figure.subfigures(2))
    shown = list(TRUTHS[data])[:3]
    for axes, column in zip(above.subplots(1, 3, sharey=True), shown, strict=True):
        means = {
            s: pd.DataFrame([r["weights"][column] for r in seeds]).mean()
            for s, seeds in runs.items()
        }
        draw_weights(axes, {setting: mean.to_dict() for setting, mean in means.items()})
        axes.set_title(column)
        axes.legend(loc="lower center", ncols=3, fontsize="small", frameon=False)
    titles = {"K": "K", "gltm_score": "held-out log-likelihood, GLTM"}
    titles["glfm_score"] = "held-out log-likelihood, GLFM"
    for axes, (key, title) in zip(below.subplots(1, 3), titles.items(), strict=True):
        for colour, (setting, seeds) in enumerate(runs.items()):
            values = np.array([[loop[key] for loop in run["trace"]] for run in seeds], float)
            if np.isfinite(values).any():
                means = pd.DataFrame(values).mean()
                axes.plot(
                    means.index + 1, means, marker="o", ms=3, color=f"C{colour}", label=setting
                )
                axes.plot(means.index + 1, values.T, color=f"C{colour}", alpha=0.15)
        axes.set(xlabel="loop", title=title)
        axes.xaxis.get_major_locator().set_params(integer=True)
    below.axes[0].legend(fontsize="small")
    figure.savefig(path, dpi=70)


def measure(report: Report, seeds: int) -> str:
    """Draw the pictures, and return the claims and each table's section."""
    report.out.mkdir(parents=True, exist_ok=True)
    found: dict[str, Runs] = {data: {} for data in SETTINGS}
    sections = []
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for data, count in (("seven rows", 4 * seeds), ("wine", seeds)):
            for setting in SETTINGS[data]:
                click.echo(f"{data}: {setting}", err=True)
                found[data][setting] = [
                    *pool.map(partial(result, data, setting, folder=report.work), range(count))
                ]
            draw(data, found[data], report.out / (picture := f"nlfm-{data.replace(' ', '-')}.png"))
            lead = f"The seeds, of {count}, that give each type."
            sections += [
                f"## {data.capitalize()}",
                lead,
                counts(data, found[data]),
                f"![]({picture})",
            ]
    return "\n\n".join([claims(*found.values()), *sections])


@click.command(help=__doc__)
@click.option(
    "--seeds", type=click.IntRange(min=1), default=5, help="For Wine; four times as many else."
)
@reported("nlfm", "reproduce-nlfm")
def main(report: Report, seeds: int) -> None:
    report.measure_afresh("both tables", partial(measure, report, seeds))
    lead = (
        "A score is the mean log-likelihood of a hidden 1% of the "
        "cells, in the last loop; the seven rows have a hidden cell in some seeds only. The paper "
        "gives no gamma, so it is the 100 of the GLTM authors' code unless a row says otherwise. "
        "A claim reproduces if it holds in four runs of five, and the third if it gains over ten "
        "points. The paper states the types of civil status and salary; the others are our reading."
    )
    report.write_page("# The type-inference paper", lead, *report.figures().values())


if __name__ == "__main__":
    main()
