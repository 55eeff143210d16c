"""`make bench-peers`: kbfactor beside PyKEEN, AmpliGraph and PyTorch-BigGraph, on FB15K-237."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from cells import write_whole
from command import FOLDER, ROOT
from entries import cost_of
from matplotlib.figure import Figure
from pages import table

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
    """As ids, and without the held-out facts of untrained entities, which the peers drop."""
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


def result(system: str, job: str, runs: Path, seconds: float) -> dict[str, Any]:
    name, packages, _ = SYSTEMS[system]
    (work := runs / f"{name}-{job}-{seconds:g}").mkdir(exist_ok=True)
    if not (done := work / "done.json").exists():
        click.echo(f"{system}: {job}", err=True)
        python = interpreter(runs / f"{name}-env", packages)
        cost = cost_of(
            python, ROOT / f"experiments/peers/with_{name}.py", job, runs / "data", work, seconds
        )
        found = json.loads((work / "result.json").read_bytes())
        write_whole(done, json.dumps(found | {"peak_gb": cost["peak_gb"]}))
    return {"system": system, "job": job, **json.loads(done.read_bytes())}


def speed_section(job: str, rows: pd.DataFrame) -> str:
    ours, lead = rows.iloc[0], _JOBS[job]
    if pd.notna(bound := ours["products_per_second"]):
        share = ours["per_second"] / bound
        lead += f" kbfactor's matrix products alone allow {bound:,.0f}, and it reaches {share:.0%}."
    lines = [
        [
            own.system,
            own.note,
            f"{own.per_second:,.0f}",
            f"{ours['per_second'] / own.per_second:,.1f}",
            f"{own.peak_gb:.1f}",
        ]
        for own in rows.itertuples()
    ]
    return f"## `{job}`\n\n{lead}\n\n" + table(
        ["system", "how", "a second", "kbfactor's lead", "peak GB"], lines, 2
    )


def batch_section(rows: pd.DataFrame) -> str:
    """The paper's job at equal batch sizes."""
    speeds = pd.DataFrame(list(rows["by_batch"]), rows["system"])
    lines = [
        [system, *("" if pd.isna(speed) else f"{speed:,.0f}" for speed in own)]
        for system, own in speeds.iterrows()
    ]
    leads = (speeds.iloc[0] / speeds.iloc[1:].max()).dropna()
    lines.append(["lead over the faster peer", *(f"{lead:.1f}" for lead in leads), ""])
    header = ["system", *(f"batches of {int(size):,}" for size in speeds)]
    return "Triples a second at each batch size:\n\n" + table(header, lines)


def curve_section(rows: pd.DataFrame, picture: Path) -> str:
    figure, lines = Figure((7, 4), layout="constrained"), []
    axes = figure.subplots()
    for own in rows.itertuples():
        axes.plot(*zip(*own.points, strict=True), marker="o", label=own.system)
        points = ", ".join(f"{mrr:.3f} at {seconds:.0f} s" for seconds, mrr in own.points)
        lines.append([own.system, own.note, points, f"{own.peak_gb:.1f}"])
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
        [own.system, *(f"{value:.5f}" for value in own.metrics.values())]
        for own in rows.dropna(subset="metrics").itertuples()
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
@click.option("--out", type=FOLDER, default=ROOT / "experiments/results", help="For the results.")
@click.option("--runs", type=FOLDER, default=ROOT / "runs/peers", help="For environments and jobs.")
@click.option("--skip", multiple=True, metavar="SYSTEM:JOB", help="Leave one job out.")
@click.option("--only", type=click.Choice(["speeds", "curves"]), help="Make one of the two pages.")
def main(seconds: float, skip: tuple[str, ...], only: str | None, out: Path, runs: Path) -> None:
    write_splits(runs / "data")
    out.mkdir(parents=True, exist_ok=True)
    versions = ", ".join(own[1].split()[0].replace("==", " ") for own in SYSTEMS.values() if own[1])
    lead = (
        f"Made by `make bench-peers` on {os.cpu_count()} cores, with FB15K-237 and {versions}. "
        "Peak memory is that of a job's largest process."
    ) + f" Not run: {', '.join(skip)}." * bool(skip)

    def results(*jobs: str) -> pd.DataFrame:
        return pd.DataFrame(
            result(system, job, runs, seconds)
            for job in jobs
            for system, (_, _, own) in SYSTEMS.items()
            if job in own.split() and f"{system}:{job}" not in skip
        )

    def write(name: str, title: str, sections: list[str]) -> None:
        write_whole(out / name, page := "\n\n".join([f"# {title}", lead, *sections]) + "\n")
        click.echo(page)

    if only != "curves":
        rows = results(*_JOBS)
        speeds = rows[["system", "job", "per_second", "peak_gb", "note"]].round(1)
        write_whole(out / "peers.csv", speeds.to_csv(index=False, lineterminator="\n"))
        write("peers.md", "Speed beside the peers", speed_sections(rows))
    if only != "speeds":
        curves = curve_section(results("curve"), out / "peers.png")
        write("peer_curves.md", "Accuracy against time", [curves])


if __name__ == "__main__":
    main()
