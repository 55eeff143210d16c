"""What each system's script shares. It runs in that system's own environment.

Arguments: the job, the folder of splits, a folder to work in, and the seconds for a curve.
"""

import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

DIM, NEGATIVES, RATE = 100, 200, 0.5  # the paper's job: DistMult, with that many for each side
# Of the paper's job. The paper's own 20,000 would take a peer over 10 GB.
BATCH_SIZES = (100, 2000)
SECONDS_TO_TIME = 12
_MARKS = (0.2, 0.5, 1.0)  # shares of a curve's time

Result = dict[str, Any]


def splits(folder: Path) -> dict[str, np.ndarray]:
    """Return rows of ids. `sample` is the part of `test` on which curves are scored."""
    return {path.stem: np.loadtxt(path, np.int64) for path in folder.glob("*.tsv")}


class Over(Exception):
    """Ends a library's training loop."""


class Speed:
    """Call `step` after each batch. The first two warm up."""

    def __init__(self) -> None:
        self._times: list[float] = []

    def step(self) -> None:
        self._times.append(perf_counter())
        if len(self._times) > 3 and self._times[-1] - self._times[1] > SECONDS_TO_TIME:
            raise Over

    def per_second(self, batch_size: int) -> float:
        return batch_size * (len(self._times) - 2) / (self._times[-1] - self._times[1])


def fastest(speeds: Mapping[int, float], note: str = "") -> Result:
    """Return the result of the paper's job, from its speed at each batch size."""
    best = max(speeds, key=speeds.__getitem__)
    return {"per_second": speeds[best], "by_batch": speeds, "note": f"batches of {best:,}{note}"}


class Curve:
    """Call `step` after each batch. The clock stands still while `mrr` is measured."""

    def __init__(self, seconds: float, mrr: Callable[[], float]) -> None:
        self._marks, self._mrr = [seconds * share for share in _MARKS], mrr
        self._started = perf_counter()
        self.points: list[tuple[float, float]] = []

    def step(self, lag: float = 0.0) -> None:
        """Add a point if one is due. `lag` is the age of the model that `mrr` sees."""
        if (spent := perf_counter() - self._started) - lag >= self._marks[0]:
            self.points.append((spent - lag, self._mrr()))
            self._marks = [mark for mark in self._marks if mark > spent - lag]
            self._started = perf_counter() - spent
            if not self._marks:
                raise Over


def main(jobs: Mapping[str, Callable[[Path, Path, float], Result]]) -> None:
    job, data, work, seconds = sys.argv[1:]
    result = jobs[job](Path(data), Path(work), float(seconds))
    (Path(work) / "result.json").write_text(json.dumps(result))
