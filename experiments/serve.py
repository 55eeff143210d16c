"""`make bench-serve`: how soon `kbfactor serve` is ready, and how it answers eight clients."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import cycle, islice, takewhile
from pathlib import Path
from time import perf_counter
from urllib.parse import urlencode

import click
import numpy as np
import pages
from entries import measured

import kbfactor

ROOT = Path(__file__).parent.parent
_CLIENTS, _FIRST = 8, 5000


def _timed_get(connection: HTTPConnection, path: str) -> float:
    started = perf_counter()
    connection.request("GET", path)
    reply = connection.getresponse()
    body = reply.read()
    if reply.status != 200:
        raise click.ClickException(f"{path} got {reply.status}: {body[:200]!r}")
    return perf_counter() - started


def _load(port: int, paths: Iterator[str], megabytes: Callable[[], str]) -> list[str]:
    """Each client sends its next question as soon as it has an answer."""

    def client(_: int) -> list[float]:
        connection = HTTPConnection("127.0.0.1", port)
        return [_timed_get(connection, path) for path in paths]

    started = perf_counter()
    with ThreadPoolExecutor(_CLIENTS) as pool:
        times = 1000 * np.concatenate([*pool.map(client, range(_CLIENTS))])
    figures = len(times), len(times) / (perf_counter() - started), *np.percentile(times, [50, 95])
    return [*(f"{own:,.0f}" for own in figures), megabytes()]


@click.command(help=__doc__)
@click.option("--run", "folder", type=Path, default=ROOT / "runs/answering", help="It is kept.")
@click.option("--data", default="fb15k-237", help="What to train on, if the run is not there.")
@click.option("--requests", default=50_000, type=click.IntRange(min=_FIRST + 1))
@click.option("--out", type=Path, default=ROOT / "experiments/results/serve.md")
@click.option("--machine", default=platform.machine(), help="The processor, to name on the page.")
def main(folder: Path, data: str, requests: int, out: Path, machine: str) -> None:
    if not (folder / "run.json").exists():
        measured("train", data, "--out", folder, "--resume")
    run = kbfactor.load(folder)
    sides = (run.data.test[[given, "relation"]].drop_duplicates() for given in ("head", "tail"))
    paths = [f"/api/predict?{urlencode(own)}" for side in sides for own in side.to_dict("records")]
    asked = cycle(np.random.default_rng(0).permutation(paths).tolist())

    started, command = perf_counter(), [sys.executable, "-m", "kbfactor", "serve", str(folder)]
    with subprocess.Popen([*command, "--port=0"], stdout=subprocess.PIPE, text=True) as server:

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
    text = (
        f"# Serving\n\nMade by `make bench-serve`, with a run of {run.settings['model']} on "
        f"{run.data.name}, on {os.cpu_count()} cores of {machine}, which the clients share. "
        f"{_CLIENTS} clients each call `GET /api/predict` as soon as they have their last answer. "
        f"They go round the {len(paths):,} distinct questions of the test split, and no answer is "
        f"cached.\n\nThe first answer comes {ready:.1f} seconds after the command starts, with "
        f"numba's cache filled.\n\n{pages.table(header, rows)}\n\nUnder that load, the first "
        f"`discover` takes {search.result():.0f} seconds.\n"
    )
    out.write_text(text, encoding="utf-8")
    click.echo(text)


if __name__ == "__main__":
    main()
