"""`make reproduce-walk`: from the `paper` preset to `ijcai`, one setting at a time."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import cell_pages
import numpy as np
import pandas as pd
from cells import Cell, Job
from command import command
from pages import table

import kbfactor
from kbfactor.core.errors import InputError

# Each step keeps those before it. The penalty comes first, and the costly small batches last.
STEPS: dict[str, dict[str, Any]] = {
    "paper": {},
    "--l2 0.01": {"l2": 0.01},
    "--negatives 9": {"negatives": 9},
    "--fresh-negatives": {"fresh_negatives": True},
    "--loss mean-logistic": {"loss": "mean-logistic"},
    "--no-unit-norm": {"unit_norm": False},
    "--batch-size 2000": {"batch_size": 2000},
    "--oov trained": {"oov": "trained"},
    "--no-filter-negatives": {"filter_negatives": False},
}
_LAST = "ijcai: also --replacement --epochs 100"
COLUMNS = ["dataset", "step", "seed", "valid_mrr", "mrr", "hits@10", "own_first", "epochs"]
_SAMPLE = 2000


def walk(job: Job, models: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """Train DistMult at each step from the first version's recipe to the later one's."""
    if set(models) - {"distmult"} or "preset" in job.options:
        raise InputError("The walk is DistMult's, between both presets. Name no model or preset.")
    steps: dict[tuple[str, str], list[Cell]] = {}
    for name in job.datasets:
        changes: dict[str, Any] = {}
        for label, change in STEPS.items():
            changes |= change
            steps[name, label] = job.cells(name, "distmult", "paper", **changes)
        steps[name, _LAST] = job.cells(name, "distmult", "ijcai")
    rows = job.results(chain(*steps.values()))
    labels = {cell: label for (_, label), cells in steps.items() for cell in cells}
    rows["step"] = rows["cell"].map(labels)
    figures = {cell: job.shown[str(cell)]["figures"][0] for cell in rows["cell"]}
    if job.record is None:
        for cell, row in figures.items():
            row["own_first"] = self_answer_share(kbfactor.load(job.folder_of(cell)))
    rows["own_first"] = [row.get("own_first", np.nan) for row in figures.values()]

    lines = []
    for key, cells in steps.items():
        found = rows[rows["cell"].isin(cells)]
        means = 100 * found[["valid_mrr", "own_first"]].mean()
        valid, first = ("" if found.empty else f"{mean:.1f}" for mean in means)
        lines.append([*key, valid, cell_pages.metrics(found), first, cell_pages.training(found)])
    header = ["data", "step", "validation MRR", "test", "own entity first"]
    sections = [
        "Each step adds its option to those of the steps above it. Validation is filtered without "
        'the test facts, so its MRR is lower. "Own entity first" is the percentage of '
        f"{_SAMPLE:,} validation queries whose best candidate is the query's own head.",
        table([*header, "loss, epochs (kept), processor time"], lines, labels=2),
    ]
    page = cell_pages.page("From `paper` to `ijcai`", job, rows, sections)
    return cell_pages.for_csv(rows.assign(preset="paper"), COLUMNS), page  # all in one file


def self_answer_share(run: kbfactor.Run) -> float:
    """Return the share of validation queries whose best filtered candidate is their head."""
    data = run.data
    scorer = run.model.scorers[0]
    known = pd.DataFrame(np.concatenate([data.ids["train"], data.ids["valid"]]), columns=[*"hrt"])
    sample = np.random.default_rng(0).permutation(data.ids["valid"])[:_SAMPLE]
    entities = np.asarray(scorer.entities.lookup(np.arange(len(data.entities))))
    relations = np.asarray(scorer.relations.lookup(sample[:, 1]))
    scores = (entities[sample[:, 0]] * relations) @ entities.T
    queries = pd.DataFrame(sample, columns=["h", "r", "answer"]).reset_index()
    others = queries.merge(known).query("t != answer")
    scores[others["index"], others["t"]] = -np.inf
    return float(np.mean(scores.argmax(axis=1) == sample[:, 0]))


main = command("walk", walk, ["fb15k"])

if __name__ == "__main__":
    main()
