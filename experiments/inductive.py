"""`make inductive`: the preset `instant` on the twelve graphs of GraIL, which it has never seen."""

import os
from pathlib import Path

import click
import numpy as np
import pandas as pd
from cells import write_whole
from command import FOLDER, ROOT
from pages import table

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
    """The best new answers to the test split's questions, and whether each is a test fact."""
    asked = [data.test[["relation", end]].drop_duplicates() for end in ("head", "tail")]
    rows = pd.concat(run.predict_many(own, top=_TOP) for own in asked)
    return rows.assign(found=find_triples(data.encode(rows), data.ids["test"]) >= 0)


def measure(folder: Path) -> tuple[float, pd.DataFrame]:
    data = kbfactor.load_dataset(folder)
    run = kbfactor.train(data.train, preset="instant", all_facts=True)
    return run.evaluate(test=data.test, ties="worst", sample=0).mrr, answers(run, data)


@click.command(help=__doc__)
@click.option(
    "--graphs", type=FOLDER, help="With a folder for each.  [default: $KBFACTOR_DATA/grail]"
)
@click.option("--out", type=FOLDER, default=ROOT / "experiments/results", help="For the page.")
def main(graphs: Path | None, out: Path) -> None:
    graphs = graphs or Path(os.environ.get("KBFACTOR_DATA", "."), "grail")
    if lacking := [name for name in _GRAPHS if not (graphs / name).is_dir()]:
        raise click.ClickException(f"There is no {graphs / lacking[0]}. See docs/instant.md.")
    ours, listed = zip(*(measure(graphs / name) for name in _GRAPHS), strict=True)
    mrrs = pd.DataFrame({"instant": ours, **_PUBLISHED}, _GRAPHS)
    mrrs.loc["mean"] = mrrs.mean()
    rows = pd.concat(listed)
    bands = rows.groupby(pd.cut(rows["probability"], _BANDS), observed=True)
    sections = [
        "# Answers with no training",
        "Made by `make inductive`. The graphs are the inductive ones of GraIL (Teru, Denis and "
        "Hamilton, 2020). Each test fact is asked on both sides among all entities, with the graph "
        "and the test facts filtered out, and a tie counts against the answer. ULTRA's figures are "
        "from its paper. TRIX's are from a rerun, reports/trix.md in github.com/LckyLke/sotaKGFMs. "
        "Both were pretrained on FB15K-237 and WN18RR, from which eight of these graphs are cut.",
        table(["MRR", *mrrs], [[name, *map("{:.3f}".format, own)] for name, own in mrrs.T.items()]),
        f"These are the {_TOP} best new answers to each test question, on all twelve graphs:",
        table(
            ["probability", "answers", "mean probability", "share that are test facts"],
            [
                [
                    f"{band.left:g} to {band.right:g}",
                    f"{len(own):,}",
                    *(f"{np.mean(own[column]):.3f}" for column in ("probability", "found")),
                ]
                for band, own in bands
            ],
        ),
    ]
    out.mkdir(parents=True, exist_ok=True)
    write_whole(out / "inductive.md", page := "\n\n".join(sections) + "\n")
    click.echo(page)


if __name__ == "__main__":
    main()
