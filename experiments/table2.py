"""`make reproduce-table2`: the paper's single models and baselines on its four data sets."""

from collections.abc import Sequence
from itertools import groupby, product
from operator import itemgetter

import cell_pages
import pandas as pd
from cells import Job
from command import command
from pages import table

from kbfactor.core.settings import BASELINES

# ComplEx joined the table in the paper's later version, and the baselines have no recipe.
MODELS = {
    "paper": ("e", "transe", "distmult", "f", *BASELINES),
    "ijcai": ("e", "transe", "distmult", "complex", "f"),
}
_ORDER = ("e", "transe", "distmult", "complex", "f", *BASELINES)
COLUMNS = ["model", "dataset", "protocol", "loss", "seed", "mrr", "hits@10", "epochs", "seconds"]


def table2(job: Job, models: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """Rebuild the paper's Table 2 under both of its recipes, or under one `--preset`.

    Options of `kbfactor train` apply to every cell.
    """
    wanted = [
        (model, preset)
        for model in models or _ORDER
        for preset in (job.presets[:1] if model in BASELINES else job.presets)
        if models or model in MODELS.get(preset, _ORDER)
    ]
    rows = job.results(c for key in wanted for name in job.datasets for c in job.cells(name, *key))

    def across(model: str, preset: str, protocol: str = "kbi") -> list[pd.DataFrame]:
        keys = rows[["model", "preset", "protocol", "dataset"]]
        return [
            rows[(keys == [model, preset, protocol, name]).all(axis=1)] for name in job.datasets
        ]

    lines = []
    for model, keys in groupby(wanted, itemgetter(0)):
        presets = [preset for _, preset in keys]
        labels = {"old": "f, old protocol", "kbi": "f, KBI protocol"} if model == "f" else {}
        for (protocol, label), preset in product((labels or {"kbi": model}).items(), presets):
            figures = map(cell_pages.metrics, across(model, preset, protocol))
            lines.append([label, "" if model in BASELINES else preset, *figures])
        if any(theirs := [cell_pages.published(name, model) for name in job.datasets]):
            lines.append([label, cell_pages.AUTHORS_LABEL, *theirs])
    costs = ([*key, *map(cell_pages.training, across(*key))] for key in wanted)
    sections = [
        table(["model", "recipe", *job.datasets], lines, labels=2),
        cell_pages.AUTHORS,
        "## Training",
        "The loss, the epochs run (and the one kept), and the processor time with evaluation.",
        table(["model", "recipe", *job.datasets], costs, labels=2),
    ]
    page = cell_pages.page("Table 2", job, rows, sections)
    return cell_pages.for_csv(rows, COLUMNS), page


main = command("table2", table2)

if __name__ == "__main__":
    main()
