"""`make bench-serve`: how soon `kbfactor serve` is ready, and how it answers eight clients."""

import os
import re
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from itertools import cycle, islice, takewhile
from pathlib import Path
from time import perf_counter
from urllib.parse import urlencode

import click
import numpy as np
from entries import default_run, run_options
from pages import table
from records import Report, reported

import kbfactor

_CLIENTS = 8
_FIRST = 5000  # requests
_TOKEN = secrets.token_hex()


def _timed_get(connection: HTTPConnection, path: str) -> float:
    started = perf_counter()
    connection.request("GET", path, headers={"Authorization": f"Bearer {_TOKEN}"})
    reply = connection.getresponse()
    body = reply.read()
    if reply.status != 200:
        raise click.ClickException(f"{path} got {reply.status}: {body[:200]!r}")
    return perf_counter() - started


def _load(port: int, paths: Iterator[str], megabytes: Callable[[], str]) -> list[str]:
    """Return a row of speeds. Each client sends its next question once it has an answer."""

    def client(_: int) -> list[float]:
        connection = HTTPConnection("127.0.0.1", port)
        return [_timed_get(connection, path) for path in paths]

    started = perf_counter()
    with ThreadPoolExecutor(_CLIENTS) as pool:
        times = 1000 * np.concatenate([*pool.map(client, range(_CLIENTS))])
    figures = len(times), len(times) / (perf_counter() - started), *np.percentile(times, [50, 95])
    return [*(f"{figure:,.0f}" for figure in figures), megabytes()]


def measure(folder: Path | None, data: str, requests: int) -> str:
    """Return the section of a run that is served under load."""
    folder = folder or default_run(data)
    run = kbfactor.load(folder)
    sides = (run.data.test[[given, "relation"]].drop_duplicates() for given in ("head", "tail"))
    paths = [
        f"/api/predict?{urlencode(query)}" for side in sides for query in side.to_dict("records")
    ]
    asked = cycle(np.random.default_rng(0).permutation(paths).tolist())

    started, command = perf_counter(), [sys.executable, "-m", "kbfactor", "serve", str(folder)]
    command.append("--port=0")
    environment = os.environ | {"KBFACTOR_TOKEN": _TOKEN}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:

        def megabytes() -> str:
            shown = subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.pid)])
            return f"{int(shown) / 1000:,.0f}"

        try:
            assert server.stdout
            port = int(re.findall(r":(\d+)/", server.stdout.readline())[0])
            _timed_get(HTTPConnection("127.0.0.1", port), next(asked))
            ready = perf_counter() - started
            rows = [
                [name, *_load(port, islice(asked, count), megabytes)]
                for name, count in (("at the start", _FIRST), ("after that", requests - _FIRST))
            ]
            with ThreadPoolExecutor(1) as pool:
                search = pool.submit(_timed_get, HTTPConnection("127.0.0.1", port), "/api/discover")
                meanwhile = takewhile(lambda _: not search.done(), asked)
                rows.append(["while discover runs", *_load(port, meanwhile, megabytes)])
        finally:
            server.kill()
    header = ["", "requests", "a second", "median ms", "95% under, ms", "MB at the end"]
    return (
        f"## {run.settings['model']} on {run.data.name}\n\n"
        f"The test split has {len(paths):,} distinct questions. The first answer comes {ready:.1f} "
        f"seconds after the command starts, with numba's cache filled.\n\n{table(header, rows)}\n\n"
        f"Under that load, the first `discover` takes {search.result():.0f} seconds."
    )


@click.command(help=__doc__)
@run_options
@click.option("--requests", default=50_000, type=click.IntRange(min=_FIRST + 1))
@reported("serve", "bench-serve")
def main(report: Report, folder: Path | None, data: str, requests: int) -> None:
    report.measure_afresh(data, partial(measure, folder, data, requests))
    report.write_page(
        "# Serving",
        f"{_CLIENTS} clients, which share the server's cores, each call `GET /api/predict` as soon "
        "as they have their last answer. They go round the questions of the test split. A run "
        "remembers the shortlists of up to 20,000 queries, so a smaller split flatters it.",
        *report.figures().values(),
    )


if __name__ == "__main__":
    main()
