"""`make bench-answers`: how quickly a run answers, and how well it names a pair's relation."""

import os
import platform
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import click
import numpy as np
import pages
import pandas as pd
from entries import cost_of, measured

import kbfactor

ROOT = Path(__file__).parent.parent
_QUESTIONS, _PAIRS, _REPEATS, _SMALL = 1000, 500, 3, 10_000


@click.command()
@click.option("--run", "folder", type=Path, default=ROOT / "runs/answering", help="It is kept.")
@click.option("--data", default="fb15k-237", help="What to train on, if the run is not there.")
@click.option("--out", type=Path, default=ROOT / "experiments/results/answering.md")
@click.option("--machine", default=platform.machine(), help="The processor, to name on the page.")
def main(folder: Path, data: str, out: Path, machine: str) -> None:
    if not (folder / "run.json").exists():
        measured("train", data, "--out", folder, "--resume")
    run = kbfactor.load(folder)
    facts = run.data.test.sample(min(_QUESTIONS, len(run.data.test)), random_state=0)
    questions = facts.copy()
    questions.iloc[::2, 2] = questions.iloc[1::2, 0] = "?"
    head, relation, _ = facts.iloc[0]

    with TemporaryDirectory() as scratch:
        questions.to_csv(file := Path(scratch, "questions.csv"), index=False)
        one = "predict", folder, f"--head={head}", f"--relation={relation}"
        costs = {
            "import tensorflow, keras, for comparison": [
                cost_of(sys.executable, "-c", "import tensorflow, keras") for _ in range(_REPEATS)
            ],
            "kbfactor predict, one question": [measured(*one) for _ in range(_REPEATS)],
            f"kbfactor predict --queries, {len(questions):,} questions": [
                measured("predict", folder, "--queries", file) for _ in range(_REPEATS)
            ],
            "kbfactor predict DATA, one question with no training": [
                measured("predict", data, *one[2:]) for _ in range(_REPEATS)
            ],
        }
        small = _dense_part(run.data.train)
        small.to_csv(file, index=False)
        for command in ("discover", "audit"):
            given = command, file, "--out", Path(scratch, "sheet.xlsx"), "--overwrite"
            costs[f"kbfactor {command} FILE --out, on {len(small):,} of its facts"] = [
                measured(*given) for _ in range(_REPEATS)
            ]
    rows = [
        [name, f"{median(x['seconds'] for x in own):.1f}", f"{1000 * own[-1]['peak_gb']:,.0f}"]
        for name, own in costs.items()
    ]
    started = perf_counter()
    run.predict_many(questions)
    rows.append(["Run.predict_many, the same questions", f"{perf_counter() - started:.1f}", ""])

    table = pages.table(["", "seconds", "peak MB"], rows)
    text = (
        f"# Answering\n\nMade by `make bench-answers`, with a run of {run.settings['model']} on "
        f"{run.data.name}, on {os.cpu_count()} cores of {machine}. A command's time is from the "
        f"start of Python, with numba's cache filled, and is the median of {_REPEATS}. Each "
        f"question gets ten answers.\n\n{table}\n\n{_relations(run)}\n"
    )
    out.write_text(text, encoding="utf-8")
    click.echo(text)


def _dense_part(facts: pd.DataFrame) -> pd.DataFrame:
    """The facts among some random entities. A sample of facts would have hardly any paths."""
    ends, labels = pd.factorize(facts[["head", "tail"]].to_numpy().ravel())
    turns = np.random.default_rng(0).permutation(len(labels))[ends].reshape(-1, 2)
    return facts.iloc[np.argsort(turns.max(axis=1), kind="stable")[:_SMALL]]


def _relations(run: kbfactor.Run) -> str:
    """Ask for the relation of some test facts. Their pairs' other known relations are left out."""
    facts = run.data.test.sample(min(_PAIRS, len(run.data.test)), random_state=0)
    started = perf_counter()
    rows = run.predict_many(facts.assign(relation="?"), top=50, include_known=True)
    seconds = perf_counter() - started
    is_true = rows["relation"] == facts["relation"].to_numpy()[rows["query"] - 1]
    firsts = rows.assign(is_true=is_true)[is_true | rows["known"].isna()].groupby("query").head(1)
    return (
        f"Asked which relation links the head and the tail of {len(facts):,} test facts, the run "
        f"puts the right one first for {np.mean(firsts['is_true']):.1%} of them, in "
        f"{1000 * seconds / len(facts):.0f} ms a question."
    )


if __name__ == "__main__":
    main()
