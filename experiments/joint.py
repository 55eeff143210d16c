"""`make reproduce-joint`: how often pairs are unseen, F's OOV vectors, and the joint models."""

from collections.abc import Sequence
from itertools import chain

import cell_pages
import pandas as pd
from cells import Cell, Job
from command import command
from pages import table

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
        for name in job.datasets
        for preset in job.presets
        for model in models or SUMS.get(name, USUAL_SUMS.get(preset, []))
        for variant in _variants(model)
    ]
    cells = {
        (name, preset, model, how): job.cells(name, model, preset, joint=how or None)
        for name, preset, model, how in wanted
    }
    by_oov = {
        oov: [job.cells(name, "f", job.presets[0], oov=oov) for name in job.datasets]
        for oov in OOV_KINDS
    }
    groups = [*chain(*by_oov.values()), *cells.values()]
    rows = job.results(chain(*groups))
    rows = rows[rows["protocol"] == "kbi"]

    def find(group: Sequence[Cell]) -> pd.DataFrame:
        return rows[rows["cell"].isin(group)]

    oov_lines = [[oov, *(cell_pages.metrics(find(c)) for c in row)] for oov, row in by_oov.items()]
    oov_lines.append(
        [cell_pages.AUTHORS_LABEL, *(cell_pages.published(name, "f") for name in job.datasets)]
    )
    sums = []
    for (name, preset, model, how), found in ((key, find(c)) for key, c in cells.items()):
        penalties = ", ".join(f"{penalty:g}" for penalty in found["penalty"].dropna())
        figures = (
            cell_pages.metrics(found),
            cell_pages.published(name, model, how),
            cell_pages.training(found),
        )
        sums.append([name, preset, model, how, penalties, *figures])
    header = ["data", "recipe", "model", "joint", "λ picked", "ours", cell_pages.AUTHORS_LABEL]
    sections = [
        "## The data sets",
        _statistics(job),
        f"## F with each OOV vector, under `{job.presets[0]}`",
        table(["OOV vector", *job.datasets], oov_lines),
        "## Joint models beside their parts",
        table([*header, "loss, epochs (kept), processor time"], sums, labels=4),
        cell_pages.AUTHORS,
    ]
    page = cell_pages.page("OOV vectors and joint models", job, rows, sections)
    return cell_pages.for_csv(rows, COLUMNS), page


def _variants(model: str) -> list[tuple[str, str]]:
    """Return each part alone, then the sum under each way to train it."""
    parts = split_sum(model)
    ways = [] if len(parts) == 1 else ["as", "al", "ral"] if "f" in parts else ["as", "al"]
    return [(part, "") for part in parts] + [("+".join(parts), how) for how in ways]


def _statistics(job: Job) -> str:
    columns = {}
    for name in job.datasets:
        if not (stats := job.statistics(name)):
            continue
        counts = {kind: stats[kind] for kind in ("entities", "relations")}
        counts |= {f"{split} triples": count for split, count in stats["triples"].items()}
        columns[name] = {label: f"{count:,}" for label, count in counts.items()} | {
            f"test triples with an unseen {kind}": f"{stats[f'{kind}_oov_rate'] or 0:.2%}"
            for kind in ("pair", "entity")
        }
    return table(["", *columns], pd.DataFrame(columns).itertuples())


main = command("joint", joint)

if __name__ == "__main__":
    main()
