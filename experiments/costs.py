"""The time and memory of a command."""

import multiprocessing
import os
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter

import click

# The user's, before kbfactor sets its own variables. One turns oneDNN off, which would slow a peer.
USER_ENVIRONMENT = dict(os.environ)


def measured(*arguments: object, out: Path | None = None) -> dict[str, float]:
    """Return the cost of a whole kbfactor command, from the start of Python."""
    return cost_of(sys.executable, "-m", "kbfactor", *arguments, out=out)


def cost_of(
    *command: object, out: Path | None = None, env: dict[str, str] | None = None
) -> dict[str, float]:
    """Run a command, and return its `seconds`, `cpu_seconds` and `peak_gb`. It prints to `out`."""
    # A process starts with its parent's peak of memory, so the parent must be a small one.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, list(map(str, command)), out, env).result()


def _run(command: list[str], out: Path | None, env: dict[str, str] | None) -> dict[str, float]:
    started = perf_counter()
    with (
        open(out or os.devnull, "wb") as file,
        subprocess.Popen(command, stdout=file, env=env) as process,
    ):
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"Failed: {' '.join(command[1:])}")
    return {
        "seconds": perf_counter() - started,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_gb": peak_gb(usage),
    }


def peak_gb(usage: resource.struct_rusage | None = None) -> float:
    """Return the peak memory of this process, or of the one whose usage is given."""
    unit = 1 if sys.platform == "darwin" else 1024
    return (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss * unit / 1e9
