"""Set the first paper's claims beside the recorded cells, and give each its verdict.

It trains nothing. `make reproduce-table2` and `make reproduce-joint` record the cells.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import click
import numpy as np
from cell_pages import AUTHORS, published
from cells import Job
from command import DATASETS
from pages import NOT_RUN, table
from records import Report, read_record, reported

_AUTHORS_DATA = ("fb15k", "wn18", "nyt-fb")
_AUTHORS_MODELS = {
    "DistMult": ("distmult", ""),
    "ComplEx": ("complex", ""),
    "ComplEx+F, RAL": ("complex+f", "ral"),
    "ComplEx+F, AS": ("complex+f", "as"),
    "F": ("f", ""),
    "E": ("e", ""),
    "TransE": ("transe", ""),
}
_TENSOR_PARTS = {"fb15k": "complex", "wn18": "distmult", "nyt-fb": "distmult"}  # of the sums
_CLOSE = 3  # points of MRR from the authors' figure
_NEAR = 5  # points of MRR from a baseline


class Check(NamedTuple):
    """A claim on one data set."""

    figures: tuple[float, ...]
    holds: bool


class Claim(NamedTuple):
    text: str
    test: str
    checks: dict[str, Check]  # by data set


def recorded(
    job: Job, dataset: str, model: str, preset: str = "paper", metric: str = "mrr", **changes: Any
) -> float:
    """Return a test metric in percent, as the mean over the recorded seeds, or NaN with none."""
    protocol = changes.pop("protocol", "kbi")
    values = []
    for cell in job.cells(dataset, model, preset, **changes):
        if measurement := job.find(cell):
            job.shown[str(cell)] = measurement
            values += [row[metric] for row in measurement["figures"] if row["protocol"] == protocol]
    return 100 * float(np.mean(values)) if values else np.nan


def _percent(value: float) -> str:
    return NOT_RUN if np.isnan(value) else f"{value:.1f}"


def _authors_mrr(dataset: str, model: str, joint: str) -> float:
    return float(published(dataset, model, joint).partition(" / ")[0])


def beside_authors(job: Job) -> str:
    """Return the table of our MRRs under `ijcai`, each with the authors'."""
    rows = []
    for label, (model, joint) in _AUTHORS_MODELS.items():
        texts = []
        checks = {}
        for name in _AUTHORS_DATA:
            ours = recorded(job, name, model, "ijcai", joint=joint or None)
            theirs = _authors_mrr(name, model, joint)
            texts.append(f"{_percent(ours)} ({theirs:.2f})")
            checks[name] = Check((ours,), abs(ours - theirs) <= _CLOSE)
        rows.append([label, verdict(checks, "reproduces", "does not reproduce"), *texts])
    return table(["model", "verdict", *_AUTHORS_DATA], rows, labels=2)


def additive_score(job: Job) -> str:
    """Return the table of AS with each kind of negatives for F."""
    rows = []
    for label, aligned in (("ijcai", False), ("ijcai --aligned-negatives", True)):
        mrrs = (
            recorded(job, name, "complex+f", "ijcai", joint="as", aligned_negatives=aligned)
            for name in _AUTHORS_DATA
        )
        rows.append([label, *map(_percent, mrrs)])
    rows.append(["authors", *(f"{_authors_mrr(n, 'complex+f', 'as'):.2f}" for n in _AUTHORS_DATA)])
    return table(["ComplEx+F, AS", *_AUTHORS_DATA], rows)


def claims(job: Job) -> list[Claim]:
    """Return the claims of the paper's first version, each checked under `paper`."""

    def mrr(name: str, model: str, **changes: Any) -> float:
        return recorded(job, name, model, **changes)

    def joint(name: str, how: str) -> float:
        return mrr(name, f"{_TENSOR_PARTS[name]}+f", joint=how)

    def leads(first: float, *others: float) -> Check:
        return Check((first, *others), first > max(others))

    def collapse(name: str) -> Check:
        old = mrr(name, "f", protocol="old")
        new = mrr(name, "f")
        return Check((old, new), (new < old / 2) != (name == "nyt-fb"))

    def near(first: float, second: float) -> Check:
        return Check((first, second), abs(first - second) < _NEAR)

    def barely(metric: str) -> Check:
        ours, baseline = (
            mrr("fb15k-237", model, metric=metric) for model in ("distmult", "mfreq-relation")
        )
        return Check((ours, baseline), ours > baseline)

    return [
        Claim(
            "F collapses under the KBI protocol, except on NYT+FB.",
            "From the old protocol to the KBI protocol, F loses over half, except on NYT+FB.",
            {name: collapse(name) for name in DATASETS},
        ),
        Claim(
            "DistMult is the most robust tensor model.",
            "DistMult beats E and TransE.",
            {n: leads(mrr(n, "distmult"), mrr(n, "e"), mrr(n, "transe")) for n in DATASETS},
        ),
        Claim(
            "E stays near a frequency baseline.",
            f"E is within {_NEAR} points of mfreq-relation.",
            {name: near(mrr(name, "e"), mrr(name, "mfreq-relation")) for name in DATASETS},
        ),
        Claim(
            "On FB15K-237, DistMult is barely better than that baseline.",
            "DistMult beats mfreq-relation.",
            {"MRR": barely("mrr"), "HITS@10": barely("hits@10")},
        ),
        Claim(
            "A frequency baseline beats F on NYT+FB.",
            "mfreq-entity beats F, with a random and with a trained OOV vector.",
            {
                "nyt-fb": leads(
                    mrr("nyt-fb", "mfreq-entity"),
                    mrr("nyt-fb", "f"),
                    mrr("nyt-fb", "f", oov="trained"),
                )
            },
        ),
        Claim(
            "AS fails where RAL works.",
            "RAL beats AS.",
            {name: leads(joint(name, "ral"), joint(name, "as")) for name in _TENSOR_PARTS},
        ),
        Claim(
            "RAL can beat both of its parts.",
            "RAL beats its tensor model and F.",
            {
                name: leads(joint(name, "ral"), mrr(name, part), mrr(name, "f"))
                for name, part in _TENSOR_PARTS.items()
            },
        ),
    ]


def verdict(checks: dict[str, Check], yes: str = "holds", no: str = "does not hold") -> str:
    """Return where a claim holds. A check that lacks a figure counts for neither side."""
    lacking = [name for name, check in checks.items() if np.isnan(check.figures).any()]
    held = [name for name, check in checks.items() if check.holds and name not in lacking]
    failed = [name for name in checks if name not in held + lacking]
    groups = {yes: held, no: failed, NOT_RUN: lacking}
    found = {words: names for words, names in groups.items() if names}
    if len(found) == 1:
        return next(iter(found))
    return "; ".join(f"{words} for {', '.join(names)}" for words, names in found.items())


def _claim_rows(found: Iterable[Claim]) -> Iterable[list[str]]:
    for claim in found:
        figures = "; ".join(
            f"{name}: {', '.join(map(_percent, check.figures))}"
            for name, check in claim.checks.items()
        )
        yield [claim.text, claim.test, figures, verdict(claim.checks)]


@click.command(help=__doc__)
@reported("claims")
def main(report: Report) -> None:
    report.recorded = True
    job = Job.showing(read_record("cells"), DATASETS)
    sections = [
        "# The first paper's claims",
        'The paper is "Joint Matrix-Tensor Factorization for Knowledge Base Inference" (arXiv '
        "1706.00637). A figure is a filtered test MRR in percent, on tail queries, unless it says "
        "otherwise. It is the mean over the seeds of [Table 2](table2.md) and [the joint "
        "models](joint.md), where the spreads are. `python experiments/claims.py` draws this page.",
        "## Ours beside the authors'",
        "Each cell has our figure under `ijcai`, and the authors' in parentheses. A figure "
        f"reproduces if it is within {_CLOSE} points of theirs. {AUTHORS}",
        beside_authors(job),
        "## The claims of the first version",
        "These runs are under `paper`. The tests are our reading of the claims, and the figures "
        "follow the order of the test's words.",
        table(["claim", "test", "our figures", "verdict"], _claim_rows(claims(job)), labels=4),
        "## The negatives of AS",
        "With `--aligned-negatives`, F scores the pairs of the corrupted tails. Without it, F "
        "scores random pairs, as in the authors' code.",
        additive_score(job),
    ]
    trials = report.shown()  # single runs with other settings, which no table repeats
    for title, measurement in trials.items():
        trial = measurement["figures"]
        sections += [f"## {title}", trial["lead"], table(trial["header"], trial["rows"])]
    report.write_page(*sections, shown=job.shown | trials)


if __name__ == "__main__":
    main()
