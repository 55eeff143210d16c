"""Ranking a split's true answers among all entities, a block of queries at a time."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kbfactor.core.choices import PROTOCOLS, RANKED_SPLITS, SIDES, TIES
from kbfactor.core.errors import InputError, require_known
from kbfactor.core.workers import Result, parallel_map
from kbfactor.data.candidates import Allowed, Choice, allowed_entities, narrows
from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.data.index import (
    HEAD,
    RELATION,
    SIDE_COLUMNS,
    TAIL,
    Groups,
    about,
    pack,
    pair_is_seen,
)
from kbfactor.ranking.counting import count_above_and_tied, warm_up
from kbfactor.ranking.metrics import Evaluation, query_metrics

logger = logging.getLogger(__name__)

_BLOCK_SCORES = 20_000_000  # 80 MB; with a third of it, a long table ranks a quarter slower
_MAX_UNSAMPLED = 2_500_000_000  # facts times entities
_SAMPLE = 2000  # facts
_MAX_QUERIES = 2000  # each may have a shortlist, with its features
_MIN_BLOCK = 64  # with fewer queries, a matrix product only waits for memory


@dataclass(frozen=True)
class Queries:
    """A block of queries, as `rank` hands them to a scoring function.

    `entities` and `relations` give them by label, and `len` counts them.

    Attributes:
        side: "tail" if each query is (entity, relation, ?), or "head" for (?, relation, entity).
        entity_ids: Each query's entity, as a position in the data set's `entities`.
        relation_ids: Each query's relation, as a position in the data set's `relations`.
    """

    side: str
    entity_ids: np.ndarray
    relation_ids: np.ndarray
    _data: Dataset

    @property
    def entities(self) -> list[str]:
        return self._data.entities[self.entity_ids].tolist()

    @property
    def relations(self) -> list[str]:
        return self._data.relations[self.relation_ids].tolist()

    @property
    def keys(self) -> np.ndarray:
        return pack(self.entity_ids, self.relation_ids)

    def triples(self, rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Return the facts (n, 3) in which each candidate answers the query that `rows` gives."""
        triples = np.column_stack([self.entity_ids[rows], self.relation_ids[rows], candidates])
        return np.ascontiguousarray(triples[:, :: 1 if self.side == "tail" else -1], np.int32)

    def __len__(self) -> int:
        return len(self.entity_ids)


ScoreBlock = Callable[[Queries], Any]


def rank(
    data: Dataset,
    score: ScoreBlock,
    *,
    split: str = "test",
    sides: str = "both",
    protocol: str = "kbi",
    ties: str = "expected",
    relation: str | None = None,
    heads: Choice = None,
    tails: Choice = None,
    sample: int | None = None,
    keep_trained: bool = False,
    unseen_pair_score: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Evaluation:
    """Measure any model, such as another library's, in the same way as `Run.evaluate` does.

    Args:
        data: The data set whose held-out facts are ranked.
        score: A function from `Queries` to an array, with a row for each query and a column for
            each of `data.entities`. A higher score is better.
        split: `test` or `valid`.
        sides: `tail`, `head` or `both`: the end of each fact that is asked for.
        protocol: `kbi` or `old`.
        ties: `expected`, `mean-rank` or `worst`.
        relation: Rank only this relation's facts.
        heads: Rank only facts with these heads, and only among them: a kind, a file or a list.
        tails: The same for tails.
        sample: The most facts to rank, or 0 for all. By default only a very large job is sampled.
        keep_trained: Also rank the facts that training holds too, as the papers' protocols do.
        unseen_pair_score: Under the old protocol, a function that gives its own scores to the true
            triples whose pair is unseen in training. It takes them as rows of ids.

    Returns:
        The metrics, with the rank of each query's answer.

    Example:
        ```python
        data = kbfactor.load_dataset("geo")
        result = kbfactor.rank(data, lambda queries: np.zeros((len(queries), len(data.entities))))
        ```
    """
    require_known("split", split, RANKED_SPLITS)
    require_known("sides", sides, SIDES)
    require_known("protocol", protocol, PROTOCOLS)
    require_known("tie rule", ties, TIES)
    if not len(data.ids[split]):
        raise InputError(f"{data.name} has no {split} split to rank. Train on data that has one.")
    relation = data.relation_label(relation)
    if not len(triples := data.only(relation).ids[split]):
        raise InputError(f"The {split} split has no fact of {relation}. Choose another relation.")
    count = len(triples)
    if not keep_trained:
        triples = _untrained(data, triples, split)
    left_out = count - len(triples)
    if narrows(allowed := allowed_entities(data, heads, tails)):
        triples = _between(triples, allowed, split)
        score = _among(score, allowed)
    if (sample := sample_size(data, len(triples)) if sample is None else sample) < 0:
        raise InputError(f"sample is a count of facts, or 0 for all, not {sample}.")
    sampled_from = len(triples) * len(SIDES[sides]) if 0 < sample < len(triples) else None
    if sampled_from:
        counts = f"{sample:,} of the {len(triples):,} {split} facts"
        logger.warning("Ranking a sample: %s. --sample 0 ranks all.", counts)
        by_label = data.decode(triples).sort_values(["head", "relation", "tail"]).index
        triples = triples[by_label[np.random.RandomState(0).permutation(len(triples))[:sample]]]
    warm_up()
    started = perf_counter()
    # Settings are chosen on validation, so the test split has no say in its figures.
    visible = data.without_test() if split == "valid" else data
    ranks = rank_triples(
        data,
        score,
        triples,
        sides,
        protocol=protocol,
        ties=ties,
        unseen_pair_score=unseen_pair_score,
        filter_by=visible,
    )
    seconds = perf_counter() - started
    return Evaluation(
        data.names.beside(ranks),
        split,
        sides,
        protocol,
        ties,
        seconds,
        relation,
        sampled_from,
        left_out=left_out,
    )


def sample_size(data: Dataset, fact_count: int) -> int:
    """Return how many facts to rank by default, or 0 for all of them."""
    return _SAMPLE if fact_count * len(data.entities) > _MAX_UNSAMPLED else 0


def rank_triples(
    data: Dataset,
    score: ScoreBlock,
    triples: np.ndarray,
    sides: str,
    *,
    protocol: str = "kbi",
    ties: str = "expected",
    unseen_pair_score: Callable[[np.ndarray], np.ndarray] | None = None,
    filter_by: Dataset | None = None,
) -> pd.DataFrame:
    """Return the metrics of the triples (n, 3), with a row for each query.

    `filter_by` gives the candidates and the known facts, if `data` does not.
    """
    visible = filter_by or data
    seen = pair_is_seen(triples, data.ids["train"])
    replaced_scores = np.full(len(triples), np.nan)
    if protocol == "old" and unseen_pair_score:
        replaced_scores[~seen] = unseen_pair_score(triples[~seen])
        require_finite(replaced_scores[~seen])

    # A scorer on a GPU brings a way to count there, so that only the counts come back.
    counter = None if protocol == "old" else getattr(score, "count_above_and_tied", None)
    frames = []
    for side in SIDES[sides]:
        given, asked = SIDE_COLUMNS[side]
        known = Groups.answers(about(visible.known(), side, triples[:, given]), side)
        partners = Groups.partners(data.ids["train"], side) if protocol == "old" else None
        rank_counter = _RankCounter(
            len(visible.entities), known, triples[:, asked], partners, replaced_scores, counter
        )
        counts = np.empty((len(triples), 3), np.int64)
        for positions, block_counts in reduced_blocks(
            data,
            score,
            triples,
            side,
            rank_counter.in_block,
            merge_repeats=not (partners or counter),
            on_device=bool(counter),
        ):
            counts[positions] = block_counts
        metrics = query_metrics(counts[:, 0], counts[:, 1], ties)
        frames.append(data.decode(triples).assign(side=side, pair_seen=seen, **metrics))
    return pd.concat(frames, ignore_index=True)


class _RankCounter(NamedTuple):
    """Counts the candidates above each triple's answer, and those tied with it.

    Under the old protocol, `partners` are each entity's pairs in training, and `replaced_scores`
    (triples,) replace the answers' scores where they are not NaN.
    """

    candidate_count: int
    known: Groups
    answers: np.ndarray
    partners: Groups | None
    replaced_scores: np.ndarray
    counter: Callable[..., np.ndarray] | None

    def in_block(
        self, positions: np.ndarray, rows: np.ndarray, queries: Queries, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of a block's triples, and their (n, 3) counts."""
        answers = self.answers[positions]
        if self.partners:
            trained_pairs = self.partners.entries(queries.entity_ids)
            scores = _old_protocol(scores, trained_pairs, answers, self.replaced_scores[positions])
        known = self.known.values, *self.known.spans(queries.keys[rows])
        counts = (self.counter or count_above_and_tied)(
            scores, self.candidate_count, rows, answers, *known
        )
        if np.asarray(counts)[:, 2].any():
            require_finite(np.asarray(scores))
        return positions, counts


def scored_blocks(
    data: Dataset, score: ScoreBlock, triples: np.ndarray, side: str
) -> Iterator[tuple[np.ndarray, np.ndarray, Queries, np.ndarray]]:
    """Yield what `reduced_blocks` would hand to `reduce`. The scores stay in this process."""
    return reduced_blocks(data, score, triples, side, lambda *block: block, mapper=map)


def reduced_blocks(
    data: Dataset,
    score: ScoreBlock,
    triples: np.ndarray,
    side: str,
    reduce: Callable[..., Result],
    *,
    merge_repeats: bool = True,
    on_device: bool = False,
    mapper: Callable[..., Iterator[Result]] = parallel_map,
) -> Iterator[Result]:
    """Score the triples' queries in blocks of bounded size, and yield `reduce` of each block.

    `reduce` is given the positions (n,) of the block's triples, each one's row (n,) in the scores,
    the `Queries`, and the scores (queries, entities). By default each block is a task for the
    current workers, so only its result has to travel. With `on_device`, the scores are left as
    `score` returns them.
    """

    def work(block: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Result:
        positions, rows, asked = block
        queries = Queries(side, asked[:, SIDE_COLUMNS[side][0]], asked[:, RELATION], data)
        scores = score(queries)
        if not on_device:
            scores = _as_array(scores, (len(queries), len(data.entities)))
        return reduce(positions, rows, queries, scores)

    return mapper(work, _blocks(data, triples, side, merge_repeats))


def _blocks(
    data: Dataset, triples: np.ndarray, side: str, merge_repeats: bool
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each block's positions in `triples`, their rows, and a triple for each row.

    Triples that ask the same query share a row, unless `merge_repeats` is off. Queries then come
    by relation, so that those of a block share their likely answers.
    """
    keys = np.arange(len(triples))
    if merge_repeats:
        keys = pack(triples[:, RELATION], triples[:, SIDE_COLUMNS[side][0]])
    _, first, query_of = np.unique(keys, return_index=True, return_inverse=True)
    by_query = Groups(query_of, np.arange(len(triples)))
    size = block_size(data)
    for start in range(0, len(first), size):
        asked = triples[first[start : start + size]]
        rows, positions = by_query.entries(start + np.arange(len(asked)))
        yield positions, rows, asked


def _as_array(scores: Any, shape: tuple[int, int]) -> np.ndarray:
    """Return the scores as a contiguous array of floats, which must have this shape."""
    scores = np.asarray(scores)
    if scores.shape != shape:
        raise InputError(
            f"The scores have shape {scores.shape}. Give a row for each query and a column "
            f"for each entity: {shape}."
        )
    # Never narrowed: rounding would make ties.
    return np.ascontiguousarray(scores, np.float32 if scores.dtype == np.float32 else np.float64)


def block_size(data: Dataset) -> int:
    """Return the number of queries in a block."""
    return max(_MIN_BLOCK, min(_MAX_QUERIES, _BLOCK_SCORES // len(data.entities)))


def require_finite(scores: np.ndarray) -> None:
    if not np.isfinite(scores).all():
        raise InputError(
            "The model gave a NaN or infinite score, which has no rank. Check the scoring "
            "function, or train again with a lower learning rate."
        )


def _untrained(data: Dataset, triples: np.ndarray, split: str) -> np.ndarray:
    """Return those of a split's (n, 3) triples that training does not hold too."""
    kept = triples[find_triples(triples, data.schema.both_ways(data.ids["train"])) < 0]
    if not len(kept):
        raise InputError(
            f"Training holds every {split} fact too, so they test nothing. Split the data anew."
        )
    if count := len(triples) - len(kept):
        logger.warning("Leaving out %s %s facts that training holds too.", f"{count:,}", split)
    return kept


def _between(triples: np.ndarray, allowed: Allowed, split: str) -> np.ndarray:
    """Return the triples whose head and tail are both allowed."""
    kept = triples[allowed["head"][triples[:, HEAD]] & allowed["tail"][triples[:, TAIL]]]
    if not len(kept):
        raise InputError(f"No {split} fact lies between --heads and --tails. Allow more entities.")
    if len(kept) < len(triples):
        counts = f"{len(kept):,} of the {len(triples):,} {split} facts"
        logger.warning("Ranking the %s that lie between --heads and --tails.", counts)
    return kept


def _among(score: ScoreBlock, allowed: Allowed) -> ScoreBlock:
    """Return a scoring function under which only the allowed entities can rank high."""

    def sunk(queries: Queries) -> np.ndarray:
        scores = np.asarray(score(queries))
        return np.where(allowed[queries.side], scores, np.finfo(np.float32).min)

    return sunk


def _old_protocol(
    scores: np.ndarray,
    trained_pairs: tuple[np.ndarray, np.ndarray],
    answers: np.ndarray,
    replaced_scores: np.ndarray,
) -> np.ndarray:
    """Return the scores with all candidates sunk but the trained pairs and the true answer."""
    require_finite(scores)
    kept = np.full_like(scores, np.finfo(scores.dtype).min)
    kept[trained_pairs] = scores[trained_pairs]
    true = np.arange(len(answers)), answers
    kept[true] = np.where(np.isnan(replaced_scores), scores[true], replaced_scores)
    return kept
