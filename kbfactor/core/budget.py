"""The clock of `--minutes`."""

import math
from collections.abc import Callable
from time import perf_counter


class Budget:
    """Starts when it is made. Each stage of training has a share of it by which to end."""

    def __init__(self, minutes: float | None) -> None:
        self._seconds = math.inf if minutes is None else 60 * minutes
        self._started = perf_counter()
        self.ran_out = False

    @property
    def spent(self) -> float:
        return perf_counter() - self._started

    def charge(self, seconds: float) -> None:
        """Count the time of an earlier process."""
        self._started -= seconds

    def until(self, share: float) -> Callable[..., bool]:
        """Return a test of whether this share is spent, or will be in so many seconds."""

        def out_of_time(seconds: float = 0.0) -> bool:
            late = self.spent + seconds > share * self._seconds
            self.ran_out |= late
            return late

        return out_of_time


def never(seconds: float = 0.0) -> bool:
    """Return False. It stands for the clock of a job that has no time limit."""
    return False
