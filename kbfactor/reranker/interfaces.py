"""The two things that a kind of evidence can offer: votes for candidates, and features of them."""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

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

_CACHED_NUMBERS = 40_000_000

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


def by_relation(compute: Callable[[PathIndex, int], Result]) -> Callable[[PathIndex, int], Result]:
    """Keep a function's results for as many directed relations of a graph as there is room for.

    A result may have about one number for each entity.
    """

    @cached
    def results_of(index: PathIndex) -> Callable[[int], Result]:
        size = index.entity_count + 2 * index.directed_count
        return lru_cache(max(1, _CACHED_NUMBERS // size))(partial(compute, index))

    return wraps(compute)(lambda index, directed_relation: results_of(index)(directed_relation))


class Scratch(NamedTuple):
    """Arrays to work in, so that a query need not clear one of the graph's size.

    All but `reached` hold zeros, and whoever writes in one must put the zeros back.
    """

    marks: np.ndarray  # a whole number for each entity
    sums: np.ndarray  # a float for each entity
    other_sums: np.ndarray
    group_sums: np.ndarray  # a float for each group of edges
    reached: np.ndarray  # room for a list of all entities, and for one more

    @classmethod
    def of(cls, index: PathIndex) -> Self:
        marks, reached = np.zeros((2, index.entity_count + 1), np.int32)
        sums, other_sums = np.zeros((2, index.entity_count), np.float32)
        group_sums = np.zeros(len(index.graph.group_relations), np.float32)
        return cls(marks, sums, other_sums, group_sums, reached)


class Query:
    """One query, (entity, directed relation, ?), while its shortlist is being made.

    A source and a feature group can share some work through a `cached` function.
    """

    priors: np.ndarray  # those of the candidates, once these are chosen
    range: np.ndarray | None = None  # the entities that the embeddings scored, if not all
    # Each of these is set only where the run has what it needs.
    signals: EmbeddingSignals
    nodes: "NodeIndex"
    text: "TextSignals"

    def __init__(
        self,
        index: PathIndex,
        entity: int,
        directed_relation: int,
        walk: Walk,
        scratch: Scratch | None = None,
    ) -> None:
        self.index = index
        self.entity = entity
        self.directed_relation = directed_relation
        self.walk = walk  # empty arrays to walk in, which the next query uses again
        self.scratch = scratch or Scratch.of(index)
        self.answers = index.answers(entity, directed_relation)
        self.cache: dict[Hashable, Any] = {}


class Votes(NamedTuple):
    """The votes (n,) for some distinct entities (n,). All others have none."""

    values: np.ndarray
    entities: np.ndarray


class CandidateSource(NamedTuple):
    """Proposes answers.

    `votes(query)` gives float32 votes of at least 0: an array with one for every entity, or `Votes`
    for some. Without those of the known answers, they are scaled to sum to `weight`.
    """

    name: str
    weight: float
    votes: Callable[[Query], np.ndarray | Votes]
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
