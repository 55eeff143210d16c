"""`make leaderboard`: the default model beside its ablations and the published figures."""

import os
from pathlib import Path

import click
import pandas as pd
from cells import write_whole
from command import FOLDER, ROOT, listed
from entries import Entry, result
from pages import table

from kbfactor.cli import quiet_tensorflow
from kbfactor.errors import InputError
from kbfactor.text import printable

LARGE, SMALL = ("fb15k-237", "wn18rr"), ("umls", "nations", "geo")
_SEEDED = "codex-s"  # gets three seeds
_UNLINKED = "fb15k-237"  # built so that training links no test pair
_COMPLEX, _NO_LINK, _LONG = "--model complex", "--no-link-feature", "--minutes 30"
_BASELINES = ("--model mfreq-relation", "--model mfreq-entity")
# MRR on FB15K-237 and WN18RR, what it took, and the source.
_PUBLISHED = (
    ("ComplEx, tuned", ".348", ".475", "GPU", "README of github.com/uma-pi1/kge"),
    ("ComplEx-N3, rank 2,000", ".37", ".49", "GPU", "README of github.com/facebookresearch/kbc"),
    (
        "ComplEx with relation prediction",
        *(".388", ".488", "11.5 and 7 hours"),
        "README and doc/ in github.com/facebookresearch/ssl-relation-prediction",
    ),
    (
        "SAFRAN (rules)",
        *(".389", ".502", "CPU"),
        "docs/source/results.rst in github.com/OpenBioLink/SAFRAN",
    ),
    ("NBFNet", ".415", ".551", "four V100s", "README of github.com/DeepGraphLearning/NBFNet"),
)


def entries_of(dataset: str) -> list[Entry]:
    others = [_NO_LINK] if dataset == _UNLINKED else []
    others += [_LONG] if dataset in LARGE else _BASELINES
    seeds = range(3 if dataset == _SEEDED else 1)
    defaults = [Entry(dataset, "", seed) for seed in seeds]
    return defaults + [Entry(dataset, options) for options in (_COMPLEX, *others)]


def _shown(values: pd.Series, form: str = "{:.3f}") -> str:
    if values.isna().all():
        return ""
    return form.format(values.mean()) + (f" ± {form.format(values.std())}" * (len(values) > 1))


def page(rows: pd.DataFrame) -> str:
    rows = rows.reindex(
        columns=rows.columns.union(["calibration_error", "hard_negatives", "explain_ms"])
    )
    accuracy, trust = [], []
    for (dataset, options), own in rows.groupby(["dataset", "options"], sort=False):
        name = options or "default"
        if own["paths_used"].eq(False).any():
            name += " (paths not used)"
        metrics = [_shown(own[metric]) for metric in ("mrr", "hits@1", "hits@10")]
        cost = f"{own['seconds'].mean() / 60:.1f}", f"{own['peak_gb'].max():.1f}"
        accuracy.append([dataset, name, *metrics, f"{own['mrr_error'].mean():.3f}", *cost])
        if options in ("", _COMPLEX):
            figures = [_shown(own[figure]) for figure in ("calibration_error", "hard_negatives")]
            trust.append([dataset, name, *figures, _shown(own["explain_ms"], "{:.0f}")])
    names = ["data", "options"]
    sections = [
        "# Leaderboard",
        f"Made by `make leaderboard` on {os.cpu_count()} cores. Filtered metrics over both sides "
        "of the test split; ± is the standard deviation over three seeds. Minutes and memory are "
        "those of the whole `kbfactor train DATA` command.",
        table(
            [*names, "MRR", "hits@1", "hits@10", "standard error of MRR", "minutes", "peak GB"],
            accuracy,
            labels=2,
        ),
        f"`{_COMPLEX}` is the embeddings alone. `{_NO_LINK}` does not tell the re-ranker "
        "whether training links the pair: FB15K-237 was built so that no test pair is linked.",
        "## Published MRR",
        table(["system", *LARGE, "cost", "source"], _PUBLISHED, labels=5),
        "On CoDEx-S, the best published figures that we found are an MRR of .473, and an accuracy "
        "of .843 on its hard negatives.",
        "## Probabilities and reasons",
        table(
            [*names, "calibration error", "accuracy on hard negatives", "explained predict, ms"],
            trust,
            labels=2,
        ),
        "The calibration error is the expected one, in ten bins of equal width, over the top ten "
        "answers to up to 1,000 test queries, with train and valid facts removed. Hard negatives "
        "are the `valid_negatives` and `test_negatives` files, if the data's folder has them; each "
        "relation's threshold on `probability` is chosen on validation. The time is the median of "
        "100 queries to a loaded run.",
    ]
    return "\n\n".join(sections) + "\n"


@click.command(help=__doc__)
@click.option("--datasets", default="", help="Names or paths.  [default: the leaderboard's six]")
@click.option(
    "--skip", multiple=True, metavar="TEXT", help="Leave out entries that have this text."
)
@click.option("--out", type=FOLDER, default=ROOT / "experiments/results", help="For the tables.")
@click.option("--runs", type=FOLDER, default=ROOT / "runs/leaderboard", help="For finished runs.")
def main(datasets: str, skip: tuple[str, ...], out: Path, runs: Path) -> None:
    quiet_tensorflow()
    names = listed(datasets) or (*LARGE, _SEEDED, *SMALL)
    labels = {e: f"{e.dataset} {e.options}".strip() for name in names for e in entries_of(name)}
    wanted = [entry for entry, label in labels.items() if not any(text in label for text in skip)]
    if not wanted:
        raise click.UsageError("--skip leaves no entry.")
    found = []
    try:
        out.mkdir(parents=True, exist_ok=True)
        for number, entry in enumerate(wanted, 1):
            click.echo(printable(f"[{number}/{len(wanted)}] {labels[entry]}"), err=True)
            found.append(result(entry, runs))
    except (InputError, OSError) as error:
        raise click.UsageError(printable(str(error))) from None
    rows = pd.DataFrame(found)
    write_whole(out / "leaderboard.csv", rows.round(4).to_csv(index=False, lineterminator="\n"))
    write_whole(out / "leaderboard.md", page(rows))
    click.echo(page(rows))


if __name__ == "__main__":
    main()
