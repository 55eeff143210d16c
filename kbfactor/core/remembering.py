"""Work that is done once for an object, by code that the object does not know."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

Result = TypeVar("Result")


class Remembering:
    def once(self, compute: Callable[[Self], Result]) -> Result:
        """`compute(self)`, remembered for as long as this object lives."""
        results: dict[Any, Any] = self.__dict__.setdefault("_results", {})
        if compute not in results:
            results[compute] = compute(self)
        return results[compute]

    def __getstate__(self) -> dict[str, Any]:
        """A copy in another process starts with nothing remembered."""
        return {name: value for name, value in vars(self).items() if name != "_results"}
