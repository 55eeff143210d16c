"""`make reproduce-table2`: the paper's single models and baselines on its four data sets."""

from collections.abc import Sequence

import pages
import pandas as pd
from cells import BASELINES, Job
from command import command

MODELS = ("e", "transe", "distmult", "f", *BASELINES)
COLUMNS = ["model", "dataset", "protocol", "loss", "seed", "mrr", "hits@10", "epochs", "seconds"]


def table2(job: Job, models: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """Rebuild the paper's Table 2. Options of `kbfactor train` apply to every cell."""
    models = models or MODELS
    rows = job.results(c for model in models for name in job.data for c in job.cells(name, model))

    def across(model: str, protocol: str) -> list[pd.DataFrame]:
        own = rows[(rows["model"] == model) & (rows["protocol"] == protocol)]
        return [own[own["dataset"] == name] for name in job.data]

    lines = []
    for model in models:
        if model == "f":
            lines.append(["f", "old protocol", *map(pages.metrics, across(model, "old"))])
        label = "KBI protocol" if model == "f" else ""
        lines.append([model, label, *map(pages.metrics, across(model, "kbi"))])
        if any(theirs := [pages.published(name, model) for name in job.data]):
            lines.append(["", pages.AUTHORS_LABEL, *theirs])
    costs = ([model, *map(pages.training, across(model, "kbi"))] for model in models)
    sections = [
        pages.table(["model", "", *job.data], lines, labels=2),
        pages.AUTHORS,
        "## Training",
        "The loss, the epochs run (and the one kept), and the time with evaluation.",
        pages.table(["model", *job.data], costs),
    ]
    page = pages.page("Table 2", "reproduce-table2", job, rows, sections)
    return rows[COLUMNS].round({"mrr": 6, "hits@10": 6, "seconds": 1}), page


if __name__ == "__main__":
    command("table2", table2)()
