"""What validation says of a re-ranker, each query by the network that was fitted without it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kbfactor.core.choices import SIDES
from kbfactor.core.workers import parallel_map
from kbfactor.data.dataset import Dataset
from kbfactor.ranking import calibration
from kbfactor.ranking.calibration import Calibration, TopCandidates, calibrate
from kbfactor.ranking.held_out import Block, answers_by_side, first_blocks
from kbfactor.reranker.reranker import Reranker, with_columns
from kbfactor.reranker.shortlists import Shortlists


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


def judge(
    data: Dataset,
    reranker: Reranker,
    blocks: list[Block],
    shortlists: Sequence[Shortlists],
    calibrates: bool,
) -> ValidationResult:
    """Return the ranks before and after the re-ranker, and perhaps a calibration.

    `shortlists` are those of the first `blocks`.
    """
    found = ValidationResult()
    seen = list[tuple[Block, TopCandidates]]()
    known = answers_by_side(data.known())
    trained = answers_by_side(data.ids["train"])
    calibrates &= len(data.ids["valid"]) >= calibration.MIN_FACTS
    top_count = len(first_blocks(blocks, calibration.MAX_QUERIES)) if calibrates else 0
    entity_count = len(data.entities)

    def judge_block(task: tuple[int, tuple[Block, Shortlists]]) -> tuple[Any, ...]:
        number, (block, lists) = task
        plain = reranker.plain_scores(block.queries)
        scores = reranker.rerank(block.queries, plain, lists, out_of_fold=True)
        ranks = [
            block.reciprocal_ranks(with_columns(scored, entity_count), known)
            for scored in (plain, scores)
        ]
        is_wanted = number < top_count
        return *ranks, is_wanted and TopCandidates.of(block.queries, scores[:, :-1], trained)

    tasks = enumerate(zip(map(Block.without_labels, blocks), shortlists, strict=False))
    for block, (before, after, top) in zip(blocks, parallel_map(judge_block, tasks), strict=False):
        found.before.append(before)
        found.after.append(after)
        found.sides.append(block.queries.side)
        if top:
            seen.append((block, top))
    found.calibration = calibrate(seen) if seen else None
    return found
