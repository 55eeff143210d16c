"""`make reproduce-joint`: how often pairs are unseen, F's OOV vectors, and the joint models."""

from collections.abc import Sequence
from itertools import chain

import pages
import pandas as pd
from cells import Cell, Job
from command import command

import kbfactor
from kbfactor.core.settings import split_sum

OOV_KINDS = ("random", "average", "trained")
# The authors' later table has ComplEx+F, and their AS collapsed on FB15K. On FB15K-237 no test pair
# is seen, so F has nothing to add.
SUMS: dict[str, list[str]] = {"fb15k": ["complex+f"], "fb15k-237": []}
USUAL_SUMS = {"paper": ["distmult+f"], "ijcai": ["complex+f"]}
COLUMNS = ["model", "dataset", "joint", "penalty", "oov", "loss", "seed"]
COLUMNS += ["mrr", "hits@10", "epochs", "seconds"]


def joint(job: Job, models: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """Compare F's OOV vectors, and joint models with their parts. --models takes sums."""
    wanted = [
        (name, preset, *variant)
        for name in job.data
        for preset in job.presets
        for model in models or SUMS.get(name, USUAL_SUMS.get(preset, []))
        for variant in _variants(model)
    ]
    cells = {
        (name, preset, model, how): job.cells(name, model, preset, joint=how or None)
        for name, preset, model, how in wanted
    }
    by_oov = {
        oov: [job.cells(name, "f", job.presets[0], oov=oov) for name in job.data]
        for oov in OOV_KINDS
    }
    groups = [*chain(*by_oov.values()), *cells.values()]
    rows = job.results(chain(*groups))
    rows = rows[rows["protocol"] == "kbi"]

    def find(own: Sequence[Cell]) -> pd.DataFrame:
        return rows[rows["cell"].isin(own)]

    oov_lines = [[oov, *(pages.metrics(find(c)) for c in own)] for oov, own in by_oov.items()]
    oov_lines.append([pages.AUTHORS_LABEL, *(pages.published(name, "f") for name in job.data)])
    sums = []
    for (name, preset, model, how), own in ((key, find(c)) for key, c in cells.items()):
        penalties = ", ".join(f"{penalty:g}" for penalty in own["penalty"].dropna())
        figures = pages.metrics(own), pages.published(name, model, how), pages.training(own)
        sums.append([name, preset, model, how, penalties, *figures])
    header = ["data", "recipe", "model", "joint", "λ picked", "ours", pages.AUTHORS_LABEL]
    sections = [
        "## The data sets",
        _statistics(job),
        f"## F with each OOV vector, under `{job.presets[0]}`",
        pages.table(["OOV vector", *job.data], oov_lines),
        "## Joint models beside their parts",
        pages.table([*header, "loss, epochs (kept), processor time"], sums, labels=4),
        pages.AUTHORS,
    ]
    page = pages.page("OOV vectors and joint models", "reproduce-joint", job, rows, sections)
    return pages.for_csv(rows, COLUMNS), page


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
