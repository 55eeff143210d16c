"""The tables of the paper's models as Markdown, with the authors' figures beside ours."""

from collections.abc import Sequence

import pandas as pd
from cells import Job
from pages import NOT_RUN, as_text

# MRR and HITS@10 in percent on fb15k, wn18 and nyt-fb, from the source that `AUTHORS` names.
_PUBLISHED = {
    "e": ("22.86 / 35.04", "2.74 / 5.38", "8.83 / 19.74"),
    "transe": ("43.11 / 71.97", "37.15 / 84.96", "13.57 / 39.63"),
    "distmult": ("60.82 / 84.78", "80.42 / 94.20", "62.48 / 72.17"),
    "complex": ("66.97 / 85.60", "93.84 / 94.54", "69.43 / 76.55"),
    "f": ("20.21 / 27.42", "0.27 / 0.38", "81.51 / 95.67"),
    "complex+f as": ("16.84 / 26.42", "90.02 / 91.54", "79.41 / 89.90"),
    "complex+f ral": ("67.46 / 85.80", "93.99 / 94.48", "84.21 / 95.63"),
}
AUTHORS_LABEL = "authors, IJCAI 2018"
AUTHORS = (
    "The authors' figures are from kbi-keras/README.md in github.com/dair-iitd/KBI. They belong to "
    "the later IJCAI 2018 version of the paper, whose recipe is the `ijcai` preset. They are not "
    "the arXiv version's Table 2, of which we have no copy. They leave out FB15K-237, and their "
    "split of NYT+FB is not ours."
)
_DIGITS = {"valid_mrr": 6, "mrr": 6, "hits@10": 6, "seconds": 1}


def published(dataset: str, model: str, joint: str = "") -> str:
    """Return the authors' MRR / HITS@10, or nothing if they give none."""
    figures = _PUBLISHED.get(f"{model} {joint}".strip(), ())
    return dict(zip(("fb15k", "wn18", "nyt-fb"), figures, strict=False)).get(dataset, "")


def metrics(rows: pd.DataFrame) -> str:
    """Return MRR / HITS@10 in percent. `rows` has one row for each seed."""
    if rows.empty:
        return NOT_RUN
    form = "{:.2f} ± {:.2f}" if len(rows) > 1 else "{:.2f}"
    columns = (100 * rows[name] for name in ("mrr", "hits@10"))
    text = " / ".join(form.format(column.mean(), column.std()) for column in columns)
    at_limit = (rows["epochs"] == rows["most_epochs"]) & (rows["best_epoch"] == rows["epochs"])
    return f"{text} †" if at_limit.any() else text


def training(rows: pd.DataFrame) -> str:
    """Return the loss, and the mean epochs run, epoch kept and seconds."""
    if rows.empty:
        return NOT_RUN
    epochs, kept, seconds = rows[["epochs", "best_epoch", "seconds"]].mean()
    steps = f"{rows['loss'].iloc[0]}, {epochs:.0f} ({kept:.0f}), " if epochs else ""
    return f"{steps}{seconds:,.0f} s"


def for_csv(rows: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Return the columns rounded, and indexed by preset."""
    return rows.set_index("preset")[list(columns)].round(_DIGITS)


def page(title: str, job: Job, rows: pd.DataFrame, sections: Sequence[str]) -> str:
    """Return `sections`, between what every table needs said before and after it."""
    seeds = sorted(set(rows["seed"]))
    lead = "A figure is the filtered MRR / HITS@10 in percent, on the test split's tail queries."
    if len(seeds) > 1:
        lead += (
            " With ± it is the mean and standard deviation over the seeds "
            f"{', '.join(map(str, seeds))}. Without, it is from one seed."
        )
    else:
        lead += f" The seed is {seeds[0]}."
    if job.options:
        changed = ", ".join(f"{name} {value}" for name, value in job.options.items())
        lead += f" Every run has {changed}."
    if job.both_losses:
        lead += " Under `paper`, each loss is the better of ll and mm on validation."
    if any("†" in section for section in sections):
        lead += " † marks a run whose best epoch was the last allowed, so it may still be rising."
    once = rows[rows["protocol"] == "kbi"]
    minutes = once.groupby("preset", sort=False)["seconds"].sum() / 60
    each = " and ".join(f"{total:.0f} under `{preset}`" for preset, total in minutes.items())
    cost = f"In minutes of processor time, these runs took {each}."
    if pd.notna(peak := once["peak_gb"].max()):  # a recorded cell may lack it
        cost += f" The largest took {peak:.1f} GB."
    parts = [f"# {title}", lead, *sections, cost]
    if job.problems:
        parts += ["## Missing", "\n".join(f"- {as_text(problem)}" for problem in job.problems)]
    return "\n\n".join(parts)
