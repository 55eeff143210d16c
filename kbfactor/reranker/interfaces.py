"""The two things that a kind of evidence can offer: votes for candidates, and features of them."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from kbfactor.reranker.embeddings.interface import EmbeddingSignals
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.walk import Walk

if TYPE_CHECKING:
    from kbfactor.reranker.nodes.index import NodeIndex, TextSignals

# What a source or a feature group may need beside the graph. A run without it leaves them out.
EMBEDDINGS = "embeddings"
TEXT = "text"
TEXT_VECTORS = "text vectors"
ATTRIBUTES = "attributes"


Result = TypeVar("Result")


def cached(compute: Callable[..., Result]) -> Callable[..., Result]:
    """Keep a function's result in the `cache` of its first argument, a `Query` or a `PathIndex`.

    The result then lives only as long as that object, which `functools.cache` would keep alive.
    """

    @wraps(compute)
    def lookup(owner: "Query | PathIndex", *arguments: Hashable) -> Result:
        key = compute, *arguments
        if key not in owner.cache:
            owner.cache[key] = compute(owner, *arguments)
        return owner.cache[key]

    return lookup


class Query:
    """One query, (entity, directed relation, ?), while its shortlist is being made.

    A source and a feature group can share some work through a `cached` function.
    """

    prior: np.ndarray  # for every entity; it is set once all sources have voted
    # Each of these is set only where the run has what it needs.
    signals: EmbeddingSignals
    nodes: "NodeIndex"
    text: "TextSignals"

    def __init__(self, index: PathIndex, entity: int, directed_relation: int, walk: Walk) -> None:
        self.index = index
        self.entity = entity
        self.directed_relation = directed_relation
        self.walk = walk  # empty arrays to walk in, which the next query uses again
        self.answers = index.answers(entity, directed_relation)
        self.cache: dict[Hashable, Any] = {}


class CandidateSource(NamedTuple):
    """Proposes answers.

    `votes(query)` gives a float32 vote of at least 0 for every entity. The votes are scaled to sum
    to `weight`, and those of the known answers are set to 0 in place.
    """

    name: str
    weight: float
    votes: Callable[[Query], np.ndarray]
    needs: str | None = None


class FeatureGroup(NamedTuple):
    """Describes candidates to the network.

    `describe(query, candidates, out)` fills `out`, which starts as zeros and has a row for each
    candidate and a column for each name. With `as_logs`, the network is given the values' logs.
    Saved runs find a feature by its name, so a name must never change its meaning.
    """

    names: tuple[str, ...]
    describe: Callable[[Query, np.ndarray, np.ndarray], None]
    as_logs: bool = True
    needs: str | None = None
