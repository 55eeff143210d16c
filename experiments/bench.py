"""`make bench`: the time and memory of each command, on a small and a larger real graph."""

import json
import os
import re
import secrets
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any
from urllib.parse import urlencode

import click
import numpy as np
import pandas as pd
from costs import measured
from pages import table
from records import Report, listed, reported

import kbfactor

_FACTS = 100  # that are scored, and that a sheet judges
_QUESTIONS = 20
_COSTS = {"seconds": "seconds", "cpu_seconds": "processor seconds", "peak_gb": "peak GB"}
# The columns of a fact that each kind of request gives.
_REQUESTS = {
    "predict a tail": ["head", "relation"],
    "predict a relation": ["head", "tail"],
    "score a fact": ["head", "relation", "tail"],
}

Figures = dict[str, Any]


def measure(name: str) -> Figures:
    """Return the size of a named graph, the cost of each command, and the time of each request."""
    data = kbfactor.load_dataset(name)
    facts = data.decode(data.known()).drop_duplicates()
    asked = data.test.sample(min(_FACTS, len(data.test)), random_state=0)
    # A stated fact would be scored by a mere look-up, so each takes another's tail.
    asked["tail"] = np.roll(asked["tail"], 1)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        facts.to_csv(folder / "facts.csv", index=False)
        asked.to_csv(folder / "asked.csv", index=False)
        verdicts = np.resize(["yes", "no"], len(asked))
        asked.assign(verdict=verdicts).to_csv(folder / "sheet.csv", index=False)
        commands = _commands(name, folder, asked.iloc[0])
        run = kbfactor.load(folder / "run")
        in_python = _milliseconds(
            asked, lambda x: run.score(pd.DataFrame([x])) if len(x) == 3 else run.predict(**x)
        )
        commands["serve RUN, to its first answer"], by_http = _served(folder / "run", asked)
    return {
        "size": [len(facts), len(data.entities), len(data.relations)],
        "commands": commands,
        "requests": {"Python": in_python, "HTTP": by_http},
    }


def _commands(name: str, folder: Path, fact: pd.Series) -> Figures:
    """Return the cost of each whole command. They leave a trained run in the folder."""
    file = folder / "facts.csv"
    run = folder / "run"
    question = f"--head={fact['head']}", f"--relation={fact['relation']}"
    commands: dict[str, list[object]] = {
        "stats FILE": [file],
        "schema FILE": [file],
        "predict FILE": [file, *question],
        "predict FILE, again": [file, *question],
        "score FILE": [file, folder / "asked.csv"],
        "discover FILE": [file],
        "audit FILE": [file],
        "duplicates FILE": [file],
        "review FILE": [file, folder / "sheet.csv"],
        "apply FILE": [file, "--out", folder / "corrected.csv"],
        "train": [name, "--out", run],
        "evaluate RUN": [run],
        "predict RUN": [run, *question],
        "report RUN": [run, "--out", folder / "report.html"],
    }
    costs = {}
    for number, (title, arguments) in enumerate(commands.items()):
        if not title.endswith("again"):
            os.environ["KBFACTOR_CACHE"] = str(folder / f"cache{number}")
        costs[title] = measured(title.split()[0], *arguments)
        click.echo(f"{name}: {title}: {costs[title]['seconds']:.1f} seconds", err=True)
    return costs


def _served(run: Path, asked: pd.DataFrame) -> tuple[Figures, Figures]:
    """Return the cost of a server's first answer, and the `_milliseconds` of its later ones."""
    token = secrets.token_hex()
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    command = [sys.executable, "-m", "kbfactor", "serve", str(run), "--port=0"]
    environment = os.environ | {"KBFACTOR_TOKEN": token}

    def ask(given: dict[str, str]) -> None:
        if len(given) == 3:
            connection.request("POST", "/api/score", json.dumps({"triples": [given]}), headers)
        else:
            connection.request("GET", f"/api/predict?{urlencode(given)}", headers=headers)
        reply = connection.getresponse()
        body = reply.read()
        if reply.status != 200:
            raise click.ClickException(f"{given} got {reply.status}: {body[:200]!r}")

    started = perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            assert server.stdout
            port = int(re.findall(r":(\d+)/", server.stdout.readline())[0])
            connection = HTTPConnection("127.0.0.1", port)
            ask(asked.iloc[0][["head", "relation"]].to_dict())
            return {"seconds": perf_counter() - started}, _milliseconds(asked, ask)
        finally:
            server.kill()


def _milliseconds(asked: pd.DataFrame, ask: Callable[[dict[str, Any]], object]) -> Figures:
    """Return the median time of each kind of request."""

    def timed(given: dict[str, str]) -> float:
        started = perf_counter()
        ask(given)
        return 1000 * (perf_counter() - started)

    return {
        title: median(map(timed, asked[columns][:_QUESTIONS].to_dict("records")))
        for title, columns in _REQUESTS.items()
    }


def measure_all(names: list[str]) -> dict[str, Figures]:
    """Return the figures of each graph, after an untimed round on the first that compiles."""
    measure(names[0])
    return {name: measure(name) for name in names}


def section(name: str, figures: Figures) -> list[str]:
    """Return the part of the page that is about one graph."""
    costs = [
        [title, *(f"{cost[key]:.1f}" if key in cost else "" for key in _COSTS)]
        for title, cost in figures["commands"].items()
    ]
    ways = figures["requests"]
    requests = [[title, *(f"{way[title]:.0f}" for way in ways.values())] for title in _REQUESTS]
    return [
        f"## {name}",
        "It has {:,} facts, {:,} entities and {:,} relations.".format(*figures["size"]),
        table(["command", *_COSTS.values()], costs),
        table(["request", *(f"milliseconds in {way}" for way in ways)], requests),
    ]


@click.command(help=__doc__)
@click.option("--data", default="geo,wn18rr", show_default=True, help="Names, the smallest first.")
@reported("bench")
def main(report: Report, data: str) -> None:
    # It is one measurement, so that the whole page comes from one run on one machine.
    report.measure_afresh("commands", partial(measure_all, listed(data)))
    graphs = report.figures()["commands"]
    report.write_page(
        "# The speed of each command",
        "A command is run once with its default options, and is timed from the start of Python. "
        "Its loops are already compiled, but no rules are cached unless it says *again*. FILE is "
        "a CSV file of all the graph's facts, and RUN is what `train` makes of the graph's splits. "
        f"`score` scores {_FACTS} new facts, and `review` and `apply` follow verdicts on those. A "
        f"request goes to RUN once it is open, and its time is the median of {_QUESTIONS}.",
        *(part for name, figures in graphs.items() for part in section(name, figures)),
    )


if __name__ == "__main__":
    main()
