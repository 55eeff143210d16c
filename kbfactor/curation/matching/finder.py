"""The rows of `duplicates` and `match`, and the leads of `discover` that only reflect a pair."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from kbfactor.core.errors import InputError
from kbfactor.core.text import log_progress
from kbfactor.curation import sheets
from kbfactor.curation.matching.clustering import Clusters, Duplicates, components, with_rate
from kbfactor.curation.matching.comparisons import Comparer
from kbfactor.curation.matching.descriptions import Descriptions
from kbfactor.curation.matching.linking import Links
from kbfactor.curation.matching.model import Known, are_among, pair_keys, weigh
from kbfactor.curation.matching.reasons import reasons
from kbfactor.curation.matching.relations import DoubledRelations
from kbfactor.curation.matching.search import nearest
from kbfactor.curation.requests import QUESTIONS, DuplicatesRequest, MatchRequest
from kbfactor.data.dataset import Dataset
from kbfactor.data.index import HEAD, TAIL, Groups
from kbfactor.data.reading.verdict_sheets import KEEP
from kbfactor.data.verdicts import PAIR, Verdicts
from kbfactor.inference.reasons.wording import entity_names

LIKELY = 0.5
_LISTED = 0.1  # the least probability of a pair in the usual list
_MAX_PAIRS = 10_000_000
_CLEAN_RATE = 0.05  # duplicates for each entity, as `discover` assumes
_JOINED = "Other pairs, or a verdict, join them in a cluster."
_KNOWN = "This pair is known, from --known or from owl:sameAs."
_NAMESAKES = 3  # that are tried for each entity of a lead


class DuplicateFinder:
    """Finds the duplicates of one source. What it has learned serves every later request."""

    def __init__(self, data: Dataset) -> None:
        self._data = data

    def rows(self, request: DuplicatesRequest, verdicts: Verdicts) -> pd.DataFrame:
        """Return the pairs that the request asks for."""
        if request.relations:
            return self._relation_rows(request)
        data = self._data
        log_progress(request.progress, f"Comparing {len(data.entities):,} entities.")
        entities = self._compare.entities
        clusters = self._duplicates.clusters(self._known(verdicts), Known(entities.same_as))
        pairs, chances = _chosen(clusters, request)
        comparisons = self._compare(pairs)
        rows = _pair_rows(entities, pairs)
        rows["probability"] = chances
        rows["score"] = expit(weigh(comparisons, clusters.weights)).astype(float)
        rows["cluster"] = _cluster_numbers(clusters.of, pairs)
        rows[KEEP] = entities.labels[_kept(entities, pairs)]
        if request.needs_reasons:
            texts = reasons(entities, self._compare.facts, pairs, comparisons)
            is_joined = (rows["score"] < LIKELY) & (chances >= LIKELY)
            rows["reason"] = [
                f"{text}\n{_JOINED}" if joined else text
                for text, joined in zip(texts, is_joined, strict=True)
            ]
        return rows

    def reflected(self, leads: np.ndarray, verdicts: Verdicts) -> dict[int, list[str]]:
        """Return the (n, 3) leads that only link a likely pair, or copy a fact within one.

        Each position has the pair's names. So that this is quick, nothing is learned, and only
        pairs with similar names or with a verdict are tried.
        """
        entities = self._compare.entities
        known = self._known(verdicts)
        groups = np.where(entities.is_listed, np.arange(entities.count), -1)
        ends = np.unique(leads[:, [HEAD, TAIL]])
        alike = nearest(entities.spellings.runs, ends, groups, _NAMESAKES)
        pairs = np.vstack([known.accepted, known.accepted[:, ::-1], alike])
        doubles = Groups(*pairs.T)
        found = []
        for end, other_end in ((HEAD, TAIL), (TAIL, HEAD)):
            rows, others = doubles.entries(leads[:, end])
            copies = leads[rows]
            copies[:, end] = others
            is_copy = self._data.contains(copies) | (others == copies[:, other_end])
            found.append(np.column_stack([rows, leads[rows, end], others])[is_copy])
        rows = np.vstack(found)[:, 0]
        pairs = np.sort(np.vstack(found)[:, 1:], axis=1)
        if not len(rows):
            return {}
        is_likely = weigh(self._compare(pairs), with_rate(_CLEAN_RATE)) >= 0
        is_likely &= ~are_among(pairs, known.rejected)
        is_likely |= np.equal(*components(known.accepted, entities.count)[pairs].T)
        return {
            int(row): entity_names(self._data, pair)
            for row, pair in zip(rows[is_likely], pairs[is_likely], strict=True)
        }

    @cached_property
    def _compare(self) -> Comparer:
        return Comparer(Descriptions([self._data]))

    @cached_property
    def _duplicates(self) -> Duplicates:
        return Duplicates(self._compare)

    def _known(self, verdicts: Verdicts) -> Known:
        def ids(rows: pd.DataFrame) -> np.ndarray:
            pairs = np.column_stack([self._data.entity_ids(rows[column]) for column in PAIR])
            return pairs[(pairs >= 0).all(axis=1)].astype(np.int64)

        return Known(ids(verdicts.pairs(True)), ids(verdicts.pairs(False)))

    def _relation_rows(self, request: DuplicatesRequest) -> pd.DataFrame:
        data = self._data
        if not len(data.relations):
            raise InputError(f"{data.name} is a table of records, so leave out --relations.")
        found = DoubledRelations(data)
        is_inside = np.equal(*found.clusters[found.pairs].T)
        chances = np.where(is_inside, found.scores.clip(LIKELY), found.scores.clip(max=0.499))
        best = _best(chances, LIKELY if request.all else _LISTED, request.limit)
        labels = data.relations.to_numpy(object)[found.pairs[best]]
        rows = _labelled(labels, [data.names.relations] * 2)
        rows["probability"] = chances[best]
        rows["score"] = found.scores[best]
        rows["cluster"] = _cluster_numbers(found.clusters, found.pairs[best])
        rows["reversed"] = found.is_reversed[best]
        if request.needs_reasons:
            rows["reason"] = [*map(found.reason, best)]
        return rows


def find_matches(sources: list[Dataset], known: Known, request: MatchRequest) -> pd.DataFrame:
    """Return the likely pairs between two sources. `known` numbers the second after the first."""
    entities = Descriptions(sources)
    counts = [f"{len(source.entities):,}" for source in sources]
    log_progress(request.progress, f"Matching {counts[0]} entities with {counts[1]}.")
    stated = _stated_matches(entities)
    stated = stated[~are_among(stated, known.rejected)]
    known = known._replace(accepted=np.vstack([known.accepted, stated]))
    links = Links(entities, known, request.many)
    # An entity's probabilities add up to at most 1, so above a half it has only one partner.
    chances = links.probabilities
    if request.uncertain:
        is_open = ~are_among(links.pairs, np.vstack(known))
        doubt = np.minimum(chances, 1 - chances) * is_open
        best = _best(doubt, 0.001, len(doubt))
        is_first = ~pd.Index(links.pairs[best, 0]).duplicated()
        best = best[is_first][: request.top or QUESTIONS]
    else:
        best = _best(chances, np.nextafter(LIKELY, 1), request.top)
    pairs = links.pairs[best]
    rows = _pair_rows(entities, pairs)
    rows["probability"] = chances[best]
    rows["score"] = links.scores[best]
    if request.needs_reasons:
        texts = np.array(reasons(entities, links.facts, pairs, links.compare(pairs)), object)
        rows["reason"] = np.where(are_among(pairs, known.accepted), _KNOWN, texts)
    if rows.empty:
        sheets.note_empty(request, "No pair is in doubt." if request.uncertain else None)
    return rows


def _stated_matches(entities: Descriptions) -> np.ndarray:
    """Return the (n, 2) pairs of which either source says `owl:sameAs`, in either direction."""
    labels = entities.labels[np.vstack([entities.same_as, entities.same_as[:, ::-1]])]
    ids = [data.entities.get_indexer(x) for data, x in zip(entities.sources, labels.T, strict=True)]
    pairs = np.column_stack(ids)
    pairs = pairs[(pairs >= 0).all(axis=1)] + entities.starts
    return pairs[entities.is_listed[pairs].any(axis=1)]


def _chosen(clusters: Clusters, request: DuplicatesRequest) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 2) pairs to list, in order, and their probabilities."""
    members = np.bincount(clusters.of)
    if request.all:
        if (count := (members * (members - 1) // 2).sum()) > _MAX_PAIRS:
            raise InputError(
                f"The clusters hold {count:,} pairs, and --all lists at most {_MAX_PAIRS:,}. The "
                f"largest has {members.max():,} entities. Remove its copies, or leave out --all."
            )
        pairs = clusters.inside()
        chances = clusters.probabilities(pairs)
        best = _best(chances, LIKELY, request.limit)
        return pairs[best], chances[best]
    pairs, chances = clusters.candidates()
    best = _best(chances, _LISTED, len(chances))
    if request.uncertain:
        # An answer settles all the pairs between two clusters, or those of one cluster's member.
        first, second = clusters.of[pairs[best]].T
        stakes = np.where(first == second, members[first] - 1, members[first] * members[second])
        best = best[np.argsort(-chances[best] * (1 - chances[best]) * stakes, kind="stable")]
        best = best[~pd.Index(pair_keys(clusters.of[pairs[best]])).duplicated()]
    best = best[: request.limit]
    return pairs[best], chances[best]


def _best(values: np.ndarray, least: float, count: int | None) -> np.ndarray:
    """Return the positions of the `count` highest values that reach `least`, in order."""
    positions = np.flatnonzero(values >= least)
    return positions[np.argsort(-values[positions], kind="stable")][:count]


def _pair_rows(entities: Descriptions, pairs: np.ndarray) -> pd.DataFrame:
    """Return the pairs by their labels. A table with no column of names shows the chosen one."""
    names = []
    for source, ids in zip((entities.sources[0], entities.sources[-1]), pairs.T, strict=True):
        shown = source.names.entities
        if not (shown or len(source.relations)):
            ids = np.unique(ids)
            shown = dict(zip(entities.labels[ids], entities.names[ids], strict=True))
        names.append(shown)
    return _labelled(entities.labels[pairs], names)


def _labelled(labels: np.ndarray, names: list[Mapping[str, str]]) -> pd.DataFrame:
    """Return (n, 2) labels as columns, each followed by its names if either side has any."""
    columns = {}
    for column, cells, name_of in zip(PAIR, labels.T, names, strict=True):
        columns[column] = cells
        if any(names):
            columns[f"{column}_name"] = [*map(name_of.get, cells)]
    return pd.DataFrame(columns, dtype=object)


def _cluster_numbers(clusters: np.ndarray, pairs: np.ndarray) -> pd.Series:
    """Return each pair's cluster, numbered from 1 as they appear. A pair in none has a gap."""
    first, second = clusters[pairs].T
    numbers = pd.factorize(np.where(first == second, first, np.nan))[0] + 1
    return pd.Series(numbers, dtype="Int64").mask(numbers == 0)


def _kept(entities: Descriptions, pairs: np.ndarray) -> np.ndarray:
    """Return the entity of each pair that a merge would keep: the one with more facts."""
    order = np.lexsort([entities.labels, -entities.degrees])
    return order[np.argsort(order)[pairs].min(axis=1)]
