"""`make bench-answers`: how quickly a run answers, and how well it names a pair's relation."""

import sys
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import click
import numpy as np
from costs import cost_of, measured
from entries import default_run, run_options
from pages import table
from records import Report, reported

import kbfactor

_QUESTIONS = 1000
_PAIRS = 500
_REPEATS = 3


def measure(folder: Path | None, data: str) -> str:
    """Return the section of a run: its times, and how well it names a relation."""
    folder = folder or default_run(data)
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
        }
    rows = [
        [
            name,
            f"{median(x['seconds'] for x in repeats):.1f}",
            f"{1000 * repeats[-1]['peak_gb']:,.0f}",
        ]
        for name, repeats in costs.items()
    ]
    started = perf_counter()
    run.predict_many(questions)
    rows.append(["Run.predict_many, the same questions", f"{perf_counter() - started:.1f}", ""])

    title = f"## {run.settings['model']} on {run.data.name}"
    return "\n\n".join([title, table(["", "seconds", "peak MB"], rows), _relations(run)])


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


@click.command(help=__doc__)
@run_options
@reported("answering", "bench-answers")
def main(report: Report, folder: Path | None, data: str) -> None:
    report.measure_afresh(data, partial(measure, folder, data))
    report.write_page(
        "# Answering",
        "A command's time is from the start of Python, with numba's cache filled, and is the "
        f"median of {_REPEATS}. Each question gets ten answers.",
        *report.figures().values(),
    )


if __name__ == "__main__":
    main()
