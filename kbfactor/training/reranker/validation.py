"""What validation says of a re-ranker, each query by the network that was fitted without it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kbfactor.core.choices import SIDES
from kbfactor.core.workers import parallel_map
from kbfactor.data.dataset import Dataset
from kbfactor.data.index import Groups, pack
from kbfactor.ranking import calibration
from kbfactor.ranking.calibration import Calibration, TopCandidates, calibrate
from kbfactor.ranking.held_out import Block, answers_by_side, first_blocks, held_out_blocks
from kbfactor.ranking.metrics import query_metrics
from kbfactor.ranking.ranks import Queries, block_size
from kbfactor.reranker.reranker import Reranker, with_columns
from kbfactor.reranker.shortlists import Shortlists

_ABOVE_ALL = 1e30  # a score
_MANY_BLOCKS = 200  # of validation, as only a large graph has


class ListedBlock(NamedTuple):
    """A block's lists, with what else its scores of all entities said, so that they can go.

    The arrays of ranks have the reciprocal rank of each held-out answer.
    """

    block: Block
    lists: Shortlists
    is_known: np.ndarray  # (candidates,): any split gives it, so it does not count against another
    trained_counts: np.ndarray  # (queries,): the answers that training gives
    plain_ranks: np.ndarray
    off_list_ranks: np.ndarray  # the final ones, for those answers that missed their list

    def final_ranks(self, scores: np.ndarray) -> np.ndarray:
        """Return the reciprocal ranks, given the lists' final scores (candidates,)."""
        block = self.block
        candidates = self._by_list(self.lists.candidates, -1)
        answers, positions = np.nonzero(candidates[block.rows] == block.answers[:, None])
        if not len(answers):
            return self.off_list_ranks
        rows = block.rows[answers]
        true_scores = self._by_list(scores, -np.inf)[rows, positions, None]
        others = self._by_list(np.where(self.is_known, -np.inf, scores), -np.inf)[rows]
        above = np.sum(others > true_scores, axis=1)
        tied = np.sum(others == true_scores, axis=1)
        ranks = self.off_list_ranks.copy()
        ranks[answers] = query_metrics(above, tied, "expected")["reciprocal_rank"]
        return ranks

    def top_candidates(self, scores: np.ndarray) -> TopCandidates:
        """Return the leaders of each list, given the final scores (candidates,)."""
        queries = self.block.queries
        nobody = {queries.side: Groups(*np.empty((2, 0), int))}
        positions, best, _ = TopCandidates.of(queries, self._by_list(scores, -_ABOVE_ALL), nobody)
        candidates = self._by_list(self.lists.candidates, -1)
        ids = np.take_along_axis(candidates, positions.clip(max=candidates.shape[1] - 1), axis=1)
        return TopCandidates(ids, best, self.trained_counts)

    def _by_list(self, values: np.ndarray, filler: float) -> np.ndarray:
        """Return values (candidates,) as a table with a row for each list."""
        sizes = np.diff(self.lists.starts)
        table = np.full((len(sizes), sizes.max() + 1), filler, values.dtype)
        table[np.arange(table.shape[1]) < sizes[:, None]] = values
        return table


@dataclass
class ValidationResult:
    """The reciprocal ranks of each block, before the re-ranker and after it."""

    before: list[np.ndarray] = field(default_factory=list)
    after: list[np.ndarray] = field(default_factory=list)
    sides: list[str] = field(default_factory=list)
    calibration: Calibration | None = None

    def mrr(self, ranks: list[np.ndarray], sides: str) -> float | None:
        """Return the mean of `before` or `after` over these sides, or None with no query."""
        parts = [part for part, side in zip(ranks, self.sides, strict=True) if side in SIDES[sides]]
        return float(np.concatenate(parts).mean()) if parts else None

    def gains(self, errors: float) -> bool:
        """Return whether the re-ranker gains more than so many standard errors of the gain."""
        gains = np.concatenate(self.after) - np.concatenate(self.before)
        return bool(gains.mean() > errors * (gains.std() + 1e-9) / np.sqrt(len(gains)))


def validation_blocks(data: Dataset, seed: int, most: int) -> list[Block]:
    """Return blocks with about `most` queries of validation, of which any start is a fair sample.

    A large graph has many small blocks. Each is then cut from queries of one relation, as far as
    possible, since those read the same entities' vectors.
    """
    blocks = held_out_blocks(data, data.ids["valid"], seed, most)
    if len(blocks) < _MANY_BLOCKS:
        return blocks
    regrouped = []
    for side, answers in answers_by_side(data.ids["valid"]).items():
        parts = [block.queries for block in blocks if block.queries.side == side]
        entities = np.concatenate([part.entity_ids for part in parts])
        relations = np.concatenate([part.relation_ids for part in parts])
        order = np.argsort(relations, kind="stable")
        for rows in np.array_split(order, -(-len(order) // block_size(data))):
            queries = Queries(side, entities[rows], relations[rows], data)
            regrouped.append(Block(queries, *answers.entries(queries.keys)))
    return [regrouped[i] for i in np.random.default_rng(seed).permutation(len(regrouped))]


def list_blocks(data: Dataset, reranker: Reranker, blocks: list[Block]) -> Iterator[ListedBlock]:
    """Yield each block of validation with its lists, which are made in a task."""
    known = answers_by_side(data.known())
    trained = answers_by_side(data.ids["train"])
    entity_count = len(data.entities)
    # Many lists take gigabytes, which the system does not get back before the run is saved.
    precision = np.float16 if len(blocks) >= _MANY_BLOCKS else np.float32

    def listed(block: Block) -> ListedBlock:
        queries = block.queries
        scores, lists = reranker.shortlist(queries)
        # To cut off the column for unseen entities would copy all others.
        scores = with_columns(scores, max(entity_count, scores.shape[1]))
        scores[:, entity_count:] = -_ABOVE_ALL
        plain_ranks = block.reciprocal_ranks(scores, known)
        scores[lists.rows, lists.candidates] = _ABOVE_ALL
        rows, answers = trained[queries.side].entries(queries.keys)
        scores[rows, answers] = 2 * _ABOVE_ALL
        known_pairs = pack(*known[queries.side].entries(queries.keys))
        return ListedBlock(
            block,
            lists.with_precision(precision),
            is_known=np.isin(pack(lists.rows, lists.candidates), known_pairs),
            trained_counts=np.bincount(rows, minlength=len(queries)),
            plain_ranks=plain_ranks,
            off_list_ranks=block.reciprocal_ranks(scores, known),
        )

    return parallel_map(listed, map(Block.without_labels, blocks))


def judge(
    data: Dataset, reranker: Reranker, listed_blocks: Sequence[ListedBlock], calibrates: bool
) -> ValidationResult:
    """Return the ranks before and after the re-ranker, and perhaps a calibration."""
    found = ValidationResult()
    seen = list[tuple[Block, TopCandidates]]()
    blocks = [listed.block for listed in listed_blocks]
    calibrates &= len(data.ids["valid"]) >= calibration.MIN_FACTS
    top_count = len(first_blocks(blocks, calibration.MAX_QUERIES)) if calibrates else 0

    def score(listed: ListedBlock) -> np.ndarray:
        lists = listed.lists.with_precision(np.float32)
        return reranker.list_scores(listed.block.queries, lists, out_of_fold=True)

    for listed, scores in zip(listed_blocks, parallel_map(score, listed_blocks), strict=True):
        found.before.append(listed.plain_ranks)
        found.after.append(listed.final_ranks(scores))
        found.sides.append(listed.block.queries.side)
        if len(seen) < top_count:
            seen.append((listed.block, listed.top_candidates(scores)))
    found.calibration = calibrate(seen) if seen else None
    return found
