"""`make audit`: how many planted false facts `kbfactor audit` puts at the top of its list."""

from functools import partial
from pathlib import Path
from time import perf_counter

import click
import numpy as np
import pandas as pd
from pages import table
from planting import false_facts
from records import Report, reported

import kbfactor

_NOISE = 0.05  # of the mixture
_CASES = [("wn18rr", "random"), ("fb15k-237", "random"), ("fb15k-237", "typed")]
_CASES += [("codex-s", "random"), ("codex-s", "typed"), ("codex-s", "labelled")]
_RAW = {"model": "complex", "dim": 50, "epochs": 4}


def false_shares(ranked: pd.DataFrame, false: pd.DataFrame, total: int) -> list[float]:
    """Return the share of false facts in the top 1% and the top 5% of `total` facts."""
    is_false = ranked.merge(false.assign(false=True), how="left")["false"].notna()
    return [float(is_false[: round(share * total)].mean()) for share in (0.01, _NOISE)]


def measure(name: str, noise: str, seed: int, work: Path) -> list[str]:
    """Return the row of one graph with one kind of noise."""
    data = kbfactor.load_dataset(name)
    true = data.decode(data.known()).drop_duplicates()
    if noise == "labelled":
        assert data.source
        (file,) = data.source.glob("test_negatives.*")
        false = pd.read_csv(file, sep="\t", names=list(true))
    else:
        false = false_facts(data, noise, round(len(true) * _NOISE / (1 - _NOISE)), seed)
    mixture = {"train": pd.concat([true, false])}
    started = perf_counter()
    doubts = kbfactor.audit(mixture, top=round(_NOISE * len(mixture["train"])))
    seconds = perf_counter() - started

    run = kbfactor.train(mixture, **_RAW, check_every=0, calibrate=False, progress=False)  # type: ignore[arg-type]
    scores = np.concatenate(
        [run.model(block) for block in np.array_split(run.data.ids["train"], 20)]
    )
    lowest = run.data.train.iloc[np.argsort(scores)]
    figures = (false_shares(ranked, false, len(mixture["train"])) for ranked in (doubts, lowest))
    return [
        name,
        noise,
        *("{:.2f} / {:.2f}".format(*shares) for shares in figures),
        f"{seconds:.0f}",
    ]


@click.command(help=__doc__)
@click.option("--seed", default=0, help="Of the planted errors.")
@reported("audit")
def main(report: Report, seed: int) -> None:
    for name, noise in _CASES:
        report.measure(f"{name}, {noise}", partial(measure, name, noise, seed), [seed])
    header = ["data", "noise", "audit", "raw score", "seconds of audit"]
    report.write_page(
        "# Finding wrong facts",
        "All splits are pooled, and false facts are added until they are 5% "
        "of the graph. A figure is the share of false facts in the top 1% / 5% of the list. Random "
        "noise follows CAGED, whose own log (github.com/Qing145/CAGED) gives .81 to .88 / .49 to "
        ".51 on WN18RR. Typed noise replaces one end by an entity that has that role elsewhere. "
        "The labelled facts are CoDEx-S's `test_negatives`, which its authors labelled false. The "
        "raw score lists the lowest scores of a small ComplEx (50 dimensions, 4 epochs) that "
        "trained on the same mixture.",
        table(header, report.figures().values(), labels=2),
    )


if __name__ == "__main__":
    main()
