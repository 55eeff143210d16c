"""`make verdicts`: what `review` learns from a curator who knows the truth."""

from functools import partial
from pathlib import Path
from time import perf_counter

import click
import numpy as np
import pandas as pd
from pages import table
from records import Report, reported

import kbfactor
from kbfactor.data.dataset import find_triples

_HIDDEN_SHARE = 0.2  # of the chosen relations' facts
_SHEETS, _ROWS, _NEXT = 5, 20, 100
_REJECTED = 30


def hidden_from_some(data: kbfactor.Dataset, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the facts that stay, and those that a third of the relations lose, with mirrors."""
    known, random = data.known(), np.random.default_rng(seed)
    chosen = random.permutation(len(data.relations))[: len(data.relations) // 3]
    drawn = known[np.isin(known[:, 1], chosen) & (random.random(len(known)) < _HIDDEN_SHARE)]
    is_hidden = find_triples(known, data.schema.with_mirrors(drawn)) >= 0
    return data.decode(known[~is_hidden]), data.decode(known[is_hidden])


def are_among(leads: pd.DataFrame, facts: pd.DataFrame) -> pd.Series:
    return leads[list(facts)].merge(facts.assign(found=True), how="left")["found"].notna()


def some_relations(preset: str, seed: int, work: Path) -> list[str]:
    """Return the row of a graph in which some relations lack facts."""
    kept, hidden = hidden_from_some(kbfactor.load_dataset("codex-s"), seed)
    kbfactor.train(kept, out=work / "run", overwrite=True, progress=False, preset=preset)
    run = kbfactor.load(work / "run")
    sheets: list[pd.DataFrame] = []
    seconds = 0.0

    def answered(leads: pd.DataFrame) -> pd.DataFrame:
        return leads.assign(verdict=np.where(are_among(leads, hidden), "yes", "no"))

    for _ in range(_SHEETS):
        sheets.append(answered(run.discover(top=_ROWS, exclude=sheets)))
    lists = [run.discover(top=_NEXT, exclude=sheets)]
    for _ in range(_SHEETS):
        sheet, started = answered(run.discover(top=_ROWS)), perf_counter()
        run.review(sheet)
        seconds = max(seconds, perf_counter() - started)
    lists.append(run.discover(top=_NEXT))
    figures = [
        f"{are_among(leads, hidden).mean():.2f} ({leads['probability'].mean():.2f})"
        for leads in lists
    ]
    shares = lists[1].attrs["missing_share"], len(hidden) / (len(hidden) + len(kept))
    return [
        run.settings["preset"],
        str(seed),
        *figures,
        "{:.1%} ({:.1%})".format(*shares),
        f"{seconds:.1f}",
    ]


def complete_graph(work: Path) -> str:
    run = kbfactor.train("geo", progress=False)
    before = run.discover(top=2 * _REJECTED)
    run.review(before[:_REJECTED].assign(verdict="no"))
    after = run.discover(top=_REJECTED)
    old, new = before["probability"][_REJECTED:].mean(), after["probability"].mean()
    return (
        f"`geo` is all but complete. With the default model, its leads {_REJECTED + 1} to "
        f"{2 * _REJECTED} have a mean probability of {old:.2f}. After the first {_REJECTED} are "
        f"rejected, the next {_REJECTED} have {new:.2f}."
    )


@click.command(help=__doc__)
@reported("verdicts")
def main(report: Report) -> None:
    header = [
        "preset",
        "seed",
        "with --exclude",
        "with review",
        "missing share (true)",
        "seconds of a review",
    ]
    for preset, seed in (("instant", 1), ("instant", 2), ("fast", 0)):
        report.measure(f"{preset}, seed {seed}", partial(some_relations, preset, seed))
    report.measure("geo", complete_graph)
    rows = report.figures()
    geo = rows.pop("geo")
    report.write_page(
        "# Learning from verdicts",
        "A third of CoDEx-S's relations, drawn by the seed, lose a fifth "
        f"of their facts. {_SHEETS} sheets of {_ROWS} leads are answered from that truth, so a "
        "lead that is true in the world but was never in CoDEx-S counts as false. A figure is the "
        f"share of hidden facts among the next {_NEXT} leads, with their mean probability in "
        "parentheses.",
        table(header, rows.values(), labels=2),
        geo,
    )


if __name__ == "__main__":
    main()
