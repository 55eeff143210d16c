"""`make leaderboard`: the default model beside its ablations and the published figures."""

import click
import entries
import pandas as pd
from entries import Entry, result
from pages import table
from records import Report, listed, reported

from kbfactor.core.text import printable

LARGE = ("fb15k-237", "wn18rr")
SMALL = ("umls", "nations", "geo")
_SEEDED = "codex-s", "geo"  # these get three seeds
_COMPLEX = "--model complex"
_LONG = "--minutes 30"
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
    (
        "MoKGR",
        *(".443", ".611", ""),
        "table 1 of its paper (EMNLP 2025). Its code, github.com/EnjunDu/MoKGR, gives a tie its "
        "mean rank",
    ),
)
_PUBLISHED_WITH_TEXT = (
    ("SSQR, with text and a large language model", ".459", "", "", "table 3 of its paper"),
    ("KERMIT, with text", "", ".700", "", "arXiv 2309.14770"),
    ("MoCoKGC, with text", "", ".742", "", "as other papers quote it"),
    ("SememeLP, with text and sememe data", "", ".751", "", "its abstract (EMNLP 2025)"),
)
_BOUND_NOTE = (
    " A figure after ≤ is an upper bound, for a run whose ranks were not kept. It is about √2 "
    "times the error of independent queries, and is reached only if a fact's two always agree."
)


def entries_of(dataset: str) -> list[Entry]:
    others = [_LONG] if dataset in LARGE else [*_BASELINES]
    others += _WITH_NODES.get(dataset, ())
    seeds = range(3 if dataset in _SEEDED else 1)
    defaults = [Entry(dataset, "", seed) for seed in seeds]
    return defaults + [Entry(dataset, options) for options in (_COMPLEX, *others)]


def _shown(values: pd.Series, form: str = "{:.3f}") -> str:
    if values.isna().all():
        return ""
    mean = form.format(values.mean())
    return f"{mean} ± {form.format(values.std())}" if len(values) > 1 else mean


def _standard_error(rows: pd.DataFrame) -> str:
    if rows["mrr_error"].notna().all():
        return f"{rows['mrr_error'].mean():.3f}"
    return f"≤ {rows['mrr_error_bound'].max():.3f}"


def page(rows: pd.DataFrame) -> str:
    optional = "calibration_error hard_negatives explain_ms mrr_error new_mrr new_counted_mrr"
    rows = rows.reindex(columns=rows.columns.union(optional.split()))
    accuracy = []
    with_nodes = []
    trust = []
    for (dataset, options), seeds in rows.groupby(["dataset", "options"], sort=False):
        name = options or "default"
        if seeds["paths_used"].eq(False).any():
            name += " (paths not used)"
        metrics = [_shown(seeds[metric]) for metric in ("mrr", "hits@1", "hits@10")]
        cost = (
            _shown(seeds["seconds"].agg(["mean"]) / 60, "{:.1f}"),
            f"{seeds['peak_gb'].max():.1f}",
        )
        line = [dataset, name, *metrics, _standard_error(seeds), *cost]
        if "--nodes" in options:
            counted = _shown(seeds["new_counted_mrr"], " ({:.3f})")
            with_nodes.append([*line, _shown(seeds["new_mrr"]) + counted])
        else:
            accuracy.append(line)
        if options in ("", _COMPLEX):
            figures = [_shown(seeds[figure]) for figure in ("calibration_error", "hard_negatives")]
            trust.append([dataset, name, *figures, _shown(seeds["explain_ms"], "{:.0f}")])
    names = ["data", "options"]
    header = [*names, "MRR", "hits@1", "hits@10", "standard error of MRR", "minutes", "peak GB"]
    error_note = "The standard error counts a fact's two queries as one draw."
    if rows["mrr_error"].isna().any():
        error_note += _BOUND_NOTE
    sections = [
        "# Leaderboard",
        "Filtered metrics over both sides "
        "of the test split; ± is the standard deviation over three seeds. Minutes and memory are "
        "those of the whole `kbfactor train DATA` command. The minutes are blank for a run that "
        "shared its cores with other jobs.",
        "## From the graph alone",
        table(header, accuracy, labels=2),
        error_note,
        f"`{_COMPLEX}` is the embeddings alone. FB15K-237 was built so that training links no "
        "test pair. The re-ranker can see such a link, so that helps its figure there. The shipped "
        "pretrained network, from which the re-ranker starts, has seen training facts of CoDEx-S "
        "and of `geo`.",
        "These are published MRRs of other systems that use only the graph. MoKGR's are the best "
        "that we could check on both graphs. DuetGraph and DrKGC, both of 2025, also claim the "
        "lead, but we could not read their tables.",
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
        "relation's threshold on `share` is chosen on validation. The time is the median of "
        "100 queries to a loaded run.",
    ]
    return "\n\n".join(sections)


@click.command(help=__doc__)
@click.option("--datasets", default="", help="Names or paths.  [default: the leaderboard's six]")
@click.option(
    "--skip", multiple=True, metavar="TEXT", help="Leave out entries that have this text."
)
@reported("leaderboard", script=entries.__file__)
def main(report: Report, datasets: str, skip: tuple[str, ...]) -> None:
    names = listed(datasets) or (*LARGE, "codex-s", *SMALL)
    labels = {e: f"{e.dataset} {e.options}".strip() for name in names for e in entries_of(name)}
    wanted = [entry for entry, label in labels.items() if not any(text in label for text in skip)]
    if not wanted:
        raise click.UsageError("--skip leaves no entry.")
    for number, entry in enumerate([] if report.recorded else wanted, 1):
        click.echo(printable(f"[{number}/{len(wanted)}] {labels[entry]}"), err=True)
        report.measured[str(entry)] = result(entry, report.work, report.command)
    rows = pd.DataFrame(list(report.figures().values()))
    report.write_csv("leaderboard", rows.round(4))
    report.write_page(page(rows))


if __name__ == "__main__":
    main()
