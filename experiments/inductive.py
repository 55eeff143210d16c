"""`make inductive`: the preset `instant` on the twelve graphs of GraIL, which it has never seen."""

from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from pages import table
from records import FOLDER, Report, data_folder, reported

import kbfactor
from kbfactor.data.dataset import find_triples

_GRAPHS = [f"{kb}-v{version}" for kb in ("fb237", "wn18rr", "nell") for version in range(1, 5)]
_PUBLISHED = {
    "TRIX": (0.515, 0.525, 0.501, 0.493, 0.699, 0.68, 0.424, 0.649, 0.806, 0.57, 0.559, 0.54),
    "ULTRA": (0.498, 0.512, 0.491, 0.486, 0.648, 0.663, 0.376, 0.611, 0.785, 0.526, 0.515, 0.479),
}
_BANDS = [0, 0.05, 0.2, 0.4, 0.6, 0.8, 1]  # of probability
_TOP = 10


def answers(run: kbfactor.Run, data: kbfactor.Dataset) -> pd.DataFrame:
    """Return the best new answers to the test questions, and whether each is a test fact."""
    asked = [data.test[["relation", end]].drop_duplicates() for end in ("head", "tail")]
    rows = pd.concat(run.predict_many(questions, top=_TOP) for questions in asked)
    return rows.assign(found=find_triples(data.encode(rows), data.ids["test"]) >= 0)


def measure(folder: Path) -> tuple[float, pd.DataFrame]:
    data = kbfactor.load_dataset(folder)
    run = kbfactor.train(data.train, preset="instant", all_facts=True)
    return run.evaluate(test=data.test, ties="worst", sample=0).mrr, answers(run, data)


def tables(graphs: Path) -> str:
    """Return the table of MRRs, and that of how far the probabilities hold."""
    if lacking := [name for name in _GRAPHS if not (graphs / name).is_dir()]:
        raise click.ClickException(f"There is no {graphs / lacking[0]}.")
    ours, listed = zip(*(measure(graphs / name) for name in _GRAPHS), strict=True)
    mrrs = pd.DataFrame({"instant": ours, **_PUBLISHED}, _GRAPHS)
    mrrs.loc["mean"] = mrrs.mean()
    rows = pd.concat(listed)
    bands = rows.groupby(pd.cut(rows["share"], _BANDS), observed=True)
    accuracy = [[name, *map("{:.3f}".format, row)] for name, row in mrrs.T.items()]
    calibration = [
        [
            f"{band.left:g} to {band.right:g}",
            f"{len(found):,}",
            *(f"{np.mean(found[column]):.3f}" for column in ("share", "found")),
        ]
        for band, found in bands
    ]
    header = ["probability", "answers", "mean probability", "share that are test facts"]
    lead = f"These are the {_TOP} best new answers to each test question, on all twelve graphs:"
    return "\n\n".join([table(["MRR", *mrrs], accuracy), lead, table(header, calibration)])


def speed_section(rows: list[list[Any]]) -> str:
    """Return the recorded questions a second, from rows of graph, facts, ULTRA's and ours."""
    lines = [
        [graph, f"{facts:,}", f"{ultra:g}", f"{ours:,}", f"{ours / ultra:,.0f}"]
        for graph, facts, ultra, ours in rows
    ]
    lead = (
        "Questions a second on one core, for ULTRA's three-graph checkpoint and for `instant` with "
        "its rules already mined. So the time to mine them is not counted."
    )
    header = ["graph", "facts", "ULTRA", "instant", "times as fast"]
    return f"## Speed beside ULTRA\n\n{lead}\n\n" + table(header, lines)


@click.command(help=__doc__)
@click.option(
    "--graphs", type=FOLDER, help="With a folder for each.  [default: $KBFACTOR_DATA/grail]"
)
@reported("inductive")
def main(report: Report, graphs: Path | None) -> None:
    report.measure_afresh("accuracy", partial(tables, graphs or data_folder() / "grail"))
    figures = report.figures()
    sections = [
        "# Answers with no training",
        "The graphs are the inductive ones of GraIL (Teru, Denis and "
        "Hamilton, 2020). Each test fact is asked on both sides among all entities, with the graph "
        "and the test facts filtered out, and a tie counts against the answer. ULTRA's figures are "
        "from its paper. TRIX's are from a rerun, reports/trix.md in github.com/LckyLke/sotaKGFMs. "
        "Both were pretrained on FB15K-237 and WN18RR, from which eight of these graphs are cut.",
        figures["accuracy"],
    ]
    if speeds := figures.get("speed beside ULTRA"):  # only recorded: no script here runs ULTRA
        sections.append(speed_section(speeds))
    report.write_page(*sections)


if __name__ == "__main__":
    main()
