"""`make reproduce-joint`: how often pairs are unseen, F's OOV vectors, and the joint models."""

from collections.abc import Sequence

import pages
import pandas as pd
from cells import Job
from command import command

import kbfactor
from kbfactor.settings import split_sum

OOV_KINDS = ("random", "average", "trained")
# The authors' AS collapsed on FB15K. On FB15K-237 no test pair is seen, so F has nothing to add.
SUMS: dict[str, list[str]] = {"fb15k": ["complex+f"], "fb15k-237": []}
USUAL_SUMS = ["distmult+f"]
COLUMNS = ["model", "dataset", "joint", "penalty", "oov", "loss", "seed"]
COLUMNS += ["mrr", "hits@10", "epochs", "seconds"]


def joint(job: Job, models: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """Compare F's OOV vectors, and joint models with their parts. --models takes sums."""
    wanted = [
        (name, *variant)
        for name in job.data
        for model in models or SUMS.get(name, USUAL_SUMS)
        for variant in _variants(model)
    ]
    wanted = list(dict.fromkeys(wanted))
    cells = [c for name in job.data for oov in OOV_KINDS for c in job.cells(name, "f", oov=oov)]
    cells += [c for name, model, how in wanted for c in job.cells(name, model, joint=how or None)]
    rows = job.results(cells)
    rows = rows[rows["protocol"] == "kbi"]

    def find(dataset: str, model: str, how: str, oov: str) -> pd.DataFrame:
        keys = rows[["dataset", "model", "joint", "oov"]]
        return rows[(keys == [dataset, model, how, oov]).all(axis=1)]

    by_oov = [
        [oov, *(pages.metrics(find(name, "f", "", oov)) for name in job.data)] for oov in OOV_KINDS
    ]
    by_oov.append([pages.AUTHORS_LABEL, *(pages.published(name, "f") for name in job.data)])
    sums = []
    for key in wanted:
        own = find(*key, job.options.get("oov", "random"))
        penalties = ", ".join(f"{penalty:g}" for penalty in own["penalty"].dropna())
        sums.append(
            [*key, penalties, pages.metrics(own), pages.published(*key), pages.training(own)]
        )
    header = ["data", "model", "joint", "λ picked", "ours", pages.AUTHORS_LABEL]
    sections = [
        "## The data sets",
        _statistics(job),
        "## F with each OOV vector",
        pages.table(["OOV vector", *job.data], by_oov),
        "## Joint models beside their parts",
        pages.table([*header, "loss, epochs (kept), time"], sums, labels=3),
        pages.AUTHORS,
    ]
    page = pages.page("OOV vectors and joint models", "reproduce-joint", job, rows, sections)
    return rows[COLUMNS].round({"mrr": 6, "hits@10": 6, "seconds": 1}), page


def _variants(model: str) -> list[tuple[str, str]]:
    """Each part alone, then the sum under each way to train it."""
    parts = split_sum(model)
    ways = [] if len(parts) == 1 else ["as", "al", "ral"] if "f" in parts else ["as", "al"]
    return [(part, "") for part in parts] + [("+".join(parts), how) for how in ways]


def _statistics(job: Job) -> str:
    columns = {}
    for name, data in job.data.items():
        stats = kbfactor.stats(data)
        counts = {kind: stats[kind] for kind in ("entities", "relations")}
        counts |= {f"{split} triples": count for split, count in stats["triples"].items()}
        columns[name] = {label: f"{count:,}" for label, count in counts.items()} | {
            f"test triples with an unseen {kind}": f"{stats[f'{kind}_oov_rate'] or 0:.2%}"
            for kind in ("pair", "entity")
        }
    return pages.table(["", *job.data], pd.DataFrame(columns).itertuples())


if __name__ == "__main__":
    command("joint", joint)()
