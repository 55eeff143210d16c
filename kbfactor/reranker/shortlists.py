"""Each query's shortlist of candidates, with the features by which they are ranked."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import accumulate, chain, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kbfactor.core.compiled import THREADS, compiled_sum, in_parallel, shares, unsigned
from kbfactor.ranking.top import take_best
from kbfactor.reranker.embeddings.interface import EmbeddingSignals
from kbfactor.reranker.features import FEATURE_GROUPS, SOURCES
from kbfactor.reranker.features.counts import PRIOR
from kbfactor.reranker.features.vectors import SOURCE_IN_RANGE
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.walk import Walk
from kbfactor.reranker.interfaces import EMBEDDINGS, CandidateSource, Query, Scratch, Votes, cached

if TYPE_CHECKING:
    from kbfactor.reranker.nodes.index import NodeIndex

_OF_ITSELF = 1e-3  # the given entity's own prior, since no path leads back to it
_OPEN_PART = 4  # a quarter of a list stays open to entities that the user did not allow

_FLOOR = np.float32(1e-5)  # added before a log
_MAX_GROWTH = 3  # a shortlist gains a slot for each known answer, up to this many times its size


def blend(query: Query, sources: Sequence[CandidateSource], absent: np.ndarray) -> np.ndarray:
    """Return the prior (entities,): a rough chance that each entity is the next answer.

    It is -1 for a known answer and for an `absent` entity.
    """
    prior = np.zeros(query.index.entity_count, np.float32)
    prior[query.answers] = -1
    for source in sources:
        votes = source.votes(query)
        values, entities = votes if isinstance(votes, Votes) else (votes, None)
        _add_shares(prior, values, entities, source.weight)
    prior[query.entity] += _OF_ITSELF
    prior[query.answers] = prior[absent] = -1
    return prior


def choose(prior: np.ndarray, allowed: np.ndarray | None, candidates: np.ndarray) -> None:
    """Fill `candidates` with the entities of the highest prior, best first.

    The `allowed` entities have the first claim on the list. Some slots stay open to all, because
    otherwise a poor allowed answer would get the probability that belongs to the good ones.
    """
    if allowed is None:
        take_best(prior, candidates)
        return
    favoured = candidates[len(candidates) // _OPEN_PART :]
    order = prior.copy()
    take_best(np.where(allowed, prior, np.float32(-1)), favoured)
    order[favoured[allowed[favoured] & (prior[favoured] >= 0)]] = 2  # no prior is over 1
    take_best(order, candidates)
    candidates[:] = candidates[np.argsort(-prior[candidates], kind="stable")]


@compiled_sum
def _add_shares(
    prior: np.ndarray, votes: np.ndarray, entities: np.ndarray | None, weight: float
) -> None:
    """Add the votes for these entities, or for all, to the priors that are not negative.

    The votes that are added are scaled to sum to `weight`.
    """
    total = np.float32(1e-3)
    for index in range(len(votes)):
        entity = index if entities is None else unsigned(entities[index])
        total += votes[index] * np.float32(prior[entity] >= 0)
    scale = np.float32(weight / total)
    for index in range(len(votes)):
        entity = index if entities is None else unsigned(entities[index])
        prior[entity] += scale * votes[index] * np.float32(prior[entity] >= 0)


class Shortlists(NamedTuple):
    """The lists of a block of queries, end to end. Each list is in order of its prior."""

    starts: np.ndarray
    candidates: np.ndarray
    features: np.ndarray  # a row for each candidate
    directed_relations: np.ndarray  # one for each list
    names: Sequence[str]  # of the features

    @property
    def rows(self) -> np.ndarray:
        """For each candidate, the list that it is in."""
        return np.repeat(np.arange(len(self.directed_relations)), np.diff(self.starts))

    def only(self, is_kept: np.ndarray) -> "Shortlists":
        """Return the lists that are flagged (lists,)."""
        starts = np.append(0, np.cumsum(np.diff(self.starts)[is_kept]))
        kept = is_kept[self.rows]
        relations = self.directed_relations[is_kept]
        return Shortlists(starts, self.candidates[kept], self.features[kept], relations, self.names)

    def with_precision(self, dtype: type[np.floating]) -> "Shortlists":
        """Return the same lists, with features of this type."""
        return self._replace(features=self.features.astype(dtype, copy=False))

    def feature(self, name: str) -> np.ndarray:
        """Return one feature's column (candidates,). It is a view, so it can be written to."""
        return self.features[:, self.names.index(name)]


def default_sources() -> dict[str, float]:
    """Return the weight of each candidate source in a new run, by name."""
    return {source.name: source.weight for source in SOURCES if source != SOURCE_IN_RANGE}


@cached
def _idle_spaces(index: PathIndex) -> list[tuple[Walk, Scratch]]:
    return []


class Shortlister:
    """Makes shortlists of about `size` candidates.

    `sources` gives the weight of each candidate source by name. `features` names those that are
    wanted, which by default is all. Whatever needs embeddings or `nodes` is left out without them.
    An entity with no fact is a candidate only if `nodes` describes it. `barred` gives more entities
    that may not answer a query, from its entity and directed relation.
    """

    def __init__(
        self,
        index: PathIndex,
        size: int,
        has_embeddings: bool,
        sources: Mapping[str, float],
        features: Collection[str] | None = None,
        nodes: "NodeIndex | None" = None,
        barred: Callable[[int, int], np.ndarray] | None = None,
    ) -> None:
        self._barred = barred
        self.index = index
        self.nodes = nodes
        self._size = size
        offered = {None, *(nodes.offers if nodes else ())}
        if has_embeddings:
            offered.add(EMBEDDINGS)
        known = {source.name: source for source in SOURCES}
        self.sources = {
            name: weight for name, weight in sources.items() if known[name].needs in offered
        }
        self._sources = [
            known[name]._replace(weight=weight) for name, weight in self.sources.items()
        ]
        groups = [
            group
            for group in FEATURE_GROUPS
            if group.needs in offered and (features is None or {PRIOR, *features} & {*group.names})
        ]
        is_described = nodes.is_described if nodes else np.zeros(index.entity_count, bool)
        self._absent = np.flatnonzero((index.degrees == 0) & ~is_described)
        self.names = [*chain(*(group.names for group in groups))]
        ends = pairwise(accumulate((len(group.names) for group in groups), initial=0))
        self._groups = [(group, slice(*span)) for group, span in zip(groups, ends, strict=True)]

    def __call__(
        self,
        entities: np.ndarray,
        directed_relations: np.ndarray,
        signals: EmbeddingSignals | None,
        allowed: np.ndarray | None = None,
    ) -> Shortlists:
        """Return the lists of the queries that `entities` and `directed_relations` give.

        `allowed` flags the entities that have the first claim on a list.
        """
        asked = list(zip(entities.tolist(), directed_relations.tolist(), strict=True))
        absent = [self._absent_from(*query) for query in asked]
        sizes = [self._list_size(*query, len(x)) for query, x in zip(asked, absent, strict=True)]
        starts = np.append(0, np.cumsum(sizes))
        candidates = np.zeros(starts[-1], np.int32)
        features = np.zeros((starts[-1], len(self.names)), np.float32)
        text = self.nodes.text_signals(entities, directed_relations) if self.nodes else None

        def fill(share: slice) -> None:
            walk, scratch = space = self._take_space()
            first = starts[share.start]
            done = features[first : starts[share.stop]]
            # Each group writes to an array of its own. A view of some columns is contiguous only
            # for a list of one candidate, and numba would compile every loop again for that.
            blocks = {
                group.names: np.zeros(done[:, columns].shape, np.float32)
                for group, columns in self._groups
            }
            for row in range(share.start, share.stop):
                if starts[row] == starts[row + 1]:
                    continue
                query = Query(self.index, *asked[row], walk, scratch)
                listed = slice(*starts[row : row + 2])
                sources = self._sources
                groups = self._groups
                if signals:
                    query.signals = signals.row(row)
                    query.range = signals.range_of(query.directed_relation)
                if text:
                    query.text = text.row(row)
                if self.nodes:
                    query.nodes = self.nodes
                    if not self.index.degrees[query.entity]:  # it has no vector of its own
                        sources = [source for source in sources if source.needs != EMBEDDINGS]
                        groups = [pair for pair in groups if pair[0].needs != EMBEDDINGS]
                prior = blend(query, sources, absent[row])
                choose(prior, allowed, candidates[listed])
                query.priors = prior[candidates[listed]]
                rows = slice(listed.start - first, listed.stop - first)
                for group, _ in groups:
                    group.describe(query, candidates[listed], blocks[group.names][rows])
            _idle_spaces(self.index).append(space)  # after an error it is not clean, and is dropped
            for group, columns in self._groups:
                block = blocks[group.names]
                done[:, columns] = np.log(block + _FLOOR) if group.as_logs else block

        in_parallel(fill, shares(len(asked), min(len(asked), 8 * THREADS)))
        return Shortlists(starts, candidates, features, directed_relations, self.names)

    def _take_space(self) -> tuple[Walk, Scratch]:
        """Return arrays to work in that no other thread is using."""
        try:
            return _idle_spaces(self.index).pop()
        except IndexError:
            return self.index.new_walk(), Scratch.of(self.index)

    def _absent_from(self, entity: int, directed_relation: int) -> np.ndarray:
        if not self._barred:
            return self._absent
        return np.append(self._absent, self._barred(entity, directed_relation))

    def _list_size(self, entity: int, directed_relation: int, absent_count: int) -> int:
        index = self.index
        if directed_relation >= index.directed_count:  # training lacks it, so it has no rule
            return 0
        known = len(index.answers(entity, directed_relation))
        size = self._size + min(known, _MAX_GROWTH * self._size)
        return min(size, index.entity_count - absent_count - known)
