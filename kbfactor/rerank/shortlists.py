"""Each query's shortlist of candidates, with the features by which they are ranked."""

from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from kbfactor.compiled import THREADS, in_parallel, shares
from kbfactor.graph.index import PathIndex
from kbfactor.rerank.candidates import blend, choose
from kbfactor.rerank.embeddings import EmbeddingSignals
from kbfactor.rerank.features import FEATURE_GROUPS, SOURCES
from kbfactor.rerank.features.counts import PRIOR
from kbfactor.rerank.interfaces import Query

_FLOOR = np.float32(1e-5)  # added before a log
_MAX_GROWTH = 3  # a shortlist gains a place for each known answer, up to this many times its size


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

    def feature(self, name: str) -> np.ndarray:
        """One feature's column. It is a view, so it can be written to."""
        return self.features[:, self.names.index(name)]


def default_sources() -> dict[str, float]:
    """The weight of each candidate source in a new run, by name."""
    return {source.name: source.weight for source in SOURCES if not source.only_pretrained}


class Shortlister:
    """Makes shortlists of about `size` candidates.

    `sources` gives the weight of each candidate source by name. `features` names those that are
    wanted. By default all are, except those that only the pretrained network uses. Without
    embeddings, whatever needs them is left out.
    """

    def __init__(
        self,
        index: PathIndex,
        size: int,
        has_embeddings: bool,
        sources: Mapping[str, float],
        features: Collection[str] | None = None,
    ) -> None:
        self.index, self._size = index, size
        known = {source.name: source for source in SOURCES}
        weighted = (known[name]._replace(weight=weight) for name, weight in sources.items())
        self._sources = [own for own in weighted if has_embeddings or not own.needs_embeddings]
        groups = [
            group
            for group in FEATURE_GROUPS
            if (has_embeddings or not group.needs_embeddings)
            and (
                not group.only_pretrained
                if features is None
                else {PRIOR, *features} & {*group.names}
            )
        ]
        self._names = [*chain(*(group.names for group in groups))]
        ends = pairwise(accumulate((len(group.names) for group in groups), initial=0))
        self._groups = [(group, slice(*own)) for group, own in zip(groups, ends, strict=True)]

    def __call__(
        self,
        entities: np.ndarray,
        directed_relations: np.ndarray,
        signals: EmbeddingSignals | None,
        allowed: np.ndarray | None = None,
    ) -> Shortlists:
        asked = list(zip(entities.tolist(), directed_relations.tolist(), strict=True))
        starts = np.append(0, np.cumsum([self._list_size(*query) for query in asked]))
        candidates = np.zeros(starts[-1], np.int32)
        features = np.zeros((starts[-1], len(self._names)), np.float32)

        def fill(share: slice) -> None:
            walk = self.index.new_walk()
            for row in range(share.start, share.stop):
                if starts[row] == starts[row + 1]:
                    continue
                query, own = Query(self.index, *asked[row], walk), slice(*starts[row : row + 2])
                if signals:
                    query.signals = signals.row(row)
                query.prior = blend(query, self._sources)
                choose(query.prior, allowed, candidates[own])
                for group, columns in self._groups:
                    group.describe(query, candidates[own], features[own, columns])
            done = features[starts[share.start] : starts[share.stop]]
            for group, columns in self._groups:
                if group.as_logs:
                    done[:, columns] = np.log(done[:, columns] + _FLOOR)

        in_parallel(fill, shares(len(asked), min(len(asked), 8 * THREADS)))
        return Shortlists(starts, candidates, features, directed_relations, self._names)

    def _list_size(self, entity: int, directed_relation: int) -> int:
        index = self.index
        if directed_relation >= index.directed_count:  # training lacks it, so it has no rule
            return 0
        known = len(index.answers(entity, directed_relation))
        size = self._size + min(known, _MAX_GROWTH * self._size)
        return min(size, index.entity_count - len(index.isolated) - known)
