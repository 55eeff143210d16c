"""`make bench-peers`: kbfactor beside PyKEEN, AmpliGraph and PyTorch-BigGraph, on FB15K-237."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from costs import USER_ENVIRONMENT, cost_of
from matplotlib.figure import Figure
from pages import table
from records import SCRIPTS, Report, reported

import kbfactor

# Each one's script, packages and jobs. kbfactor comes first, as PyKEEN ranks its embeddings.
SYSTEMS = {
    "kbfactor": ("kbfactor", "", "paper shared ranking curve"),
    "PyKEEN": ("pykeen", "pykeen==1.11.1 torch==2.13.0", "paper ranking curve"),
    "AmpliGraph": ("ampligraph", "ampligraph==2.2.0 tensorflow==2.15.1", "paper ranking curve"),
    "PyTorch-BigGraph": (
        "biggraph",
        "torchbiggraph==1.0.0 torch==2.13.0 setuptools<80",
        "shared ranking curve",
    ),
}
_SAMPLE = 1000
_JOBS = {
    "paper": "Triples a second for DistMult of 100 dimensions, with AdaGrad and 400 negatives for "
    "each triple. Each system gets the fastest of its batch sizes, which the next table lists.",
    "shared": "Triples a second for ComplEx of 200 dimensions, with 500 shared negatives.",
    "ranking": "Filtered queries a second for DistMult of 100 dimensions, over both sides.",
}


def write_splits(folder: Path) -> None:
    """Write the splits as ids, less the facts of untrained entities, which the peers drop."""
    data = kbfactor.load_dataset("fb15k-237")
    count = data.training_facts().entity_count
    splits = {name: ids[ids.max(axis=1) < count] for name, ids in data.ids.items()}
    splits["sample"] = np.random.default_rng(0).permutation(splits["test"])[:_SAMPLE]
    folder.mkdir(parents=True, exist_ok=True)
    for name, ids in splits.items():
        np.savetxt(folder / f"{name}.tsv", ids, "%d", "\t")


def interpreter(folder: Path, packages: str) -> str:
    if not packages:
        return sys.executable
    python, mark = str(folder / "bin/python"), folder / "installed"
    if not (mark.exists() and mark.read_text().split() == packages.split()):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages.split()], check=True)
        mark.write_text(packages)
    return python


def result(report: Report, system: str, job: str, seconds: float, work: Path) -> dict[str, Any]:
    """Run one system's job in its own environment, and return its figures."""
    name, packages, _ = SYSTEMS[system]
    click.echo(f"{system}: {job}", err=True)
    # kbfactor's first job leaves a run there, which its later ones and PyKEEN's read.
    write_splits(data := report.work / "data")
    python = interpreter(report.runs / f"{name}-env", packages)
    script = SCRIPTS / f"peers/with_{name}.py"
    cost = cost_of(python, script, job, data, work, seconds, env=USER_ENVIRONMENT)
    found = json.loads((work / "result.json").read_bytes())
    return {"system": system, "job": job, **found, "peak_gb": cost["peak_gb"]}


def speed_section(job: str, rows: pd.DataFrame) -> str:
    ours = rows.iloc[0]
    lead = _JOBS[job]
    if pd.notna(bound := ours["products_per_second"]):
        share = ours["per_second"] / bound
        lead += f" kbfactor's matrix products alone allow {bound:,.0f}, and it reaches {share:.0%}."
    lines = [
        [
            row.system,
            row.note,
            f"{row.per_second:,.0f}",
            f"{ours['per_second'] / row.per_second:,.1f}",
            f"{row.peak_gb:.1f}",
        ]
        for row in rows.itertuples()
    ]
    return f"## `{job}`\n\n{lead}\n\n" + table(
        ["system", "how", "a second", "kbfactor's lead", "peak GB"], lines, 2
    )


def batch_section(rows: pd.DataFrame) -> str:
    """Return the table of the paper's job at equal batch sizes."""
    speeds = pd.DataFrame(list(rows["by_batch"]), rows["system"])
    lines = [
        [system, *("" if pd.isna(speed) else f"{speed:,.0f}" for speed in row)]
        for system, row in speeds.iterrows()
    ]
    leads = (speeds.iloc[0] / speeds.iloc[1:].max()).dropna()
    lines.append(["lead over the faster peer", *(f"{lead:.1f}" for lead in leads), ""])
    header = ["system", *(f"batches of {int(size):,}" for size in speeds)]
    return "Triples a second at each batch size:\n\n" + table(header, lines)


def curve_section(rows: pd.DataFrame, picture: Path) -> str:
    figure, lines = Figure((7, 4), layout="constrained"), []
    axes = figure.subplots()
    for row in rows.itertuples():
        axes.plot(*zip(*row.points, strict=True), marker="o", label=row.system)
        points = ", ".join(f"{mrr:.3f} at {seconds:.0f} s" for seconds, mrr in row.points)
        lines.append([row.system, row.note, points, f"{row.peak_gb:.1f}"])
    axes.set(
        xlabel="seconds of training", ylabel="filtered test MRR", xlim=(0, None), ylim=(0, None)
    )
    axes.legend()
    figure.savefig(picture, dpi=90)
    lead = f"Over both sides of the same {_SAMPLE:,} test facts, by each system's own evaluator."
    body = table(["system", "how", "test MRR", "peak GB"], lines, 3)
    return f"{lead}\n\n{body}\n\n![]({picture.name})"


def speed_sections(rows: pd.DataFrame) -> list[str]:
    agreeing = [
        [row.system, *(f"{value:.5f}" for value in row.metrics.values())]
        for row in rows.dropna(subset="metrics").itertuples()
    ]
    return [
        speed_section("paper", rows[rows["job"] == "paper"]),
        batch_section(rows[rows["job"] == "paper"]),
        *(speed_section(job, rows[rows["job"] == job]) for job in ("shared", "ranking")),
        "## One set of embeddings, two evaluators",
        "kbfactor's DistMult on the sample, under `--ties mean-rank` and PyKEEN's realistic rank.",
        table(["evaluator", "MRR", "mean rank", "hits@10"], agreeing),
    ]


@click.command(help=__doc__)
@click.option("--seconds", type=click.FloatRange(min=30), default=300, help="Of a peer's curve.")
@reported("peers", "bench-peers")
@click.option("--skip", multiple=True, metavar="SYSTEM:JOB", help="Leave one job out.")
@click.option("--only", type=click.Choice(["speeds", "curves"]), help="Make one of the two pages.")
def main(report: Report, seconds: float, skip: tuple[str, ...], only: str | None) -> None:
    pins = (packages.split()[0] for _, packages, _ in SYSTEMS.values() if packages)
    lead = (
        f"The data is FB15K-237, and the peers are {', '.join(pins).replace('==', ' ')}. Peak "
        "memory is that of a job's largest process."
    )
    if skip and not report.shows_record:
        lead += f" Not run: {', '.join(skip)}."

    def results(page: Report, *wanted: str) -> pd.DataFrame:
        inputs = seconds, SCRIPTS / "peers"
        for job in wanted:
            for system, (_, _, jobs) in SYSTEMS.items():
                if job in jobs.split() and (name := f"{system}:{job}") not in skip:
                    page.measure(name, partial(result, page, system, job, seconds), inputs)
        return pd.DataFrame(list(page.figures().values()))

    if only != "curves":
        rows = results(report, *_JOBS)
        report.write_csv("peers", rows[["system", "job", "per_second", "peak_gb", "note"]].round(1))
        report.write_page("# Speed beside the peers", lead, *speed_sections(rows))
    if only != "speeds":
        page = replace(report, name="peer_curves", measured={})
        page.out.mkdir(parents=True, exist_ok=True)
        curves = curve_section(results(page, "curve"), page.out / "peers.png")
        page.write_page("# Accuracy against time", lead, curves)


if __name__ == "__main__":
    main()
