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
from kbfactor.core.errors import InputError
from kbfactor.core.text import printable

LARGE, SMALL = ("fb15k-237", "wn18rr"), ("umls", "nations", "geo")
_SEEDED = "codex-s", "geo"  # these get three seeds
_UNLINKED = "fb15k-237"  # built so that training links no test pair
_COMPLEX, _NO_LINK, _LONG = "--model complex", "--no-link-feature", "--minutes 30"
_BASELINES = ("--model mfreq-relation", "--model mfreq-entity")
_WITH_NODES = {
    "fb15k-237": ("--nodes TEXT --attributes LITERALS --text-model minilm --skip-columns summary",),
    "wn18rr": ("--nodes TEXT --text-model minilm", "--nodes TEXT", "--nodes SHUFFLED"),
    "geo": ("--nodes geo",),
}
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
    ("AdaProp", ".417", ".562", "GPU", "README of github.com/LARS-research/AdaProp"),
    ("KnowFormer", ".430", ".579", "", "table 1 of its paper (ICML 2024)"),
)
_PUBLISHED_WITH_TEXT = (
    ("SSQR, with text and a large language model", ".459", "", "", "table 3 of its paper"),
    ("KERMIT, with text", "", ".700", "", "arXiv 2309.14770"),
    ("MoCoKGC, with text", "", ".742", "", "as other papers quote it"),
)
_BOUND_NOTE = (
    " A figure after ≤ is an upper bound, for a run whose ranks were not kept. It is about √2 "
    "times the error of independent queries, and is reached only if a fact's two always agree."
)


def entries_of(dataset: str) -> list[Entry]:
    others = [_NO_LINK] if dataset == _UNLINKED else []
    others += [_LONG] if dataset in LARGE else _BASELINES
    others += _WITH_NODES.get(dataset, ())
    seeds = range(3 if dataset in _SEEDED else 1)
    defaults = [Entry(dataset, "", seed) for seed in seeds]
    return defaults + [Entry(dataset, options) for options in (_COMPLEX, *others)]


def _shown(values: pd.Series, form: str = "{:.3f}") -> str:
    if values.isna().all():
        return ""
    return form.format(values.mean()) + (f" ± {form.format(values.std())}" * (len(values) > 1))


def _standard_error(rows: pd.DataFrame) -> str:
    if rows["mrr_error"].notna().all():
        return f"{rows['mrr_error'].mean():.3f}"
    return f"≤ {rows['mrr_error_bound'].max():.3f}"


def page(rows: pd.DataFrame) -> str:
    optional = "calibration_error hard_negatives explain_ms mrr_error new_mrr new_counted_mrr"
    rows = rows.reindex(columns=rows.columns.union(optional.split()))
    accuracy, with_nodes, trust = [], [], []
    for (dataset, options), own in rows.groupby(["dataset", "options"], sort=False):
        name = options or "default"
        if own["paths_used"].eq(False).any():
            name += " (paths not used)"
        metrics = [_shown(own[metric]) for metric in ("mrr", "hits@1", "hits@10")]
        cost = _shown(own["seconds"].agg(["mean"]) / 60, "{:.1f}"), f"{own['peak_gb'].max():.1f}"
        line = [dataset, name, *metrics, _standard_error(own), *cost]
        if "--nodes" in options:
            counted = _shown(own["new_counted_mrr"], " ({:.3f})")
            with_nodes.append([*line, _shown(own["new_mrr"]) + counted])
        else:
            accuracy.append(line)
        if options in ("", _COMPLEX):
            figures = [_shown(own[figure]) for figure in ("calibration_error", "hard_negatives")]
            trust.append([dataset, name, *figures, _shown(own["explain_ms"], "{:.0f}")])
    names = ["data", "options"]
    header = [*names, "MRR", "hits@1", "hits@10", "standard error of MRR", "minutes", "peak GB"]
    sections = [
        "# Leaderboard",
        f"Made by `make leaderboard` on {os.cpu_count()} cores. Filtered metrics over both sides "
        "of the test split; ± is the standard deviation over three seeds. Minutes and memory are "
        "those of the whole `kbfactor train DATA` command.",
        "## From the graph alone",
        table(header, accuracy, labels=2),
        "The standard error counts a fact's two queries as one draw."
        + _BOUND_NOTE * bool(rows["mrr_error"].isna().any()),
        f"`{_COMPLEX}` is the embeddings alone. FB15K-237 was built so that training links no "
        f"test pair, and `{_NO_LINK}` hides the two features that tell the re-ranker of such a "
        "link directly. Other features still reveal it, so that row is no figure without its help.",
        "These are published MRRs of other systems that use only the graph:",
        table(["system", *LARGE, "cost", "source"], _PUBLISHED, labels=5),
        "On the same two graphs, NBFNet's hits@10 is .599 and .666, and AdaProp's is .585 and "
        ".661.",
        "On CoDEx-S, ULTRA gets an MRR of .490 after fine-tuning (as quoted in poster.pdf of "
        "github.com/nju-websoft/KG-ICL), and the card of its 50-graph model gives .498. The best "
        "published accuracy that we found on its hard negatives is .843.",
        "## With names, text and attributes",
        "These figures cannot be compared with those above, since the text holds facts of its own.",
        table([*header, "MRR with no fact (counting)"], with_nodes, labels=2),
        "TEXT is `$KBFACTOR_DATA/text/DATA.tsv.gz`, with names and descriptions, and SHUFFLED is "
        "that table with its ids shuffled. LITERALS is `literals.txt.gz` in the data's folder. "
        "FB15K-237's column `summary` was written by a language model, and may hold that model's "
        "own knowledge, so it is left out. The last column is for the test queries about an "
        "entity that has no training fact. The re-ranker can see that a candidate has no fact, "
        "which a benchmark rewards.",
        table(["system", *LARGE, "cost", "source"], _PUBLISHED_WITH_TEXT, labels=5),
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
    names = listed(datasets) or (*LARGE, "codex-s", *SMALL)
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
