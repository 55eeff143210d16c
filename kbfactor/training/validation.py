"""What the validation split says of a model."""

import logging
from dataclasses import replace

import numpy as np

from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Dataset
from kbfactor.models.adapter import for_scoring
from kbfactor.models.model import Model
from kbfactor.ranking import calibration
from kbfactor.ranking.calibration import MAX_QUERIES, TopCandidates, calibrate
from kbfactor.ranking.held_out import answers_by_side, held_out_blocks
from kbfactor.ranking.ranks import rank_triples
from kbfactor.reranker.weights import EMBEDDINGS
from kbfactor.store.state import TrainingSummary

logger = logging.getLogger(__name__)


def valid_mrr(model: Model, data: Dataset, settings: Settings) -> float:
    """Return the MRR of today's weights, on a seeded sample of the validation split."""
    model.average_oov(data.training_facts())
    # From sorted rows, so that the order of the file's rows does not matter.
    sample = np.random.default_rng(settings.seed).permutation(np.unique(data.ids["valid"], axis=0))
    score = for_scoring(model).block_scorer(len(data.entities))
    ranks = rank_triples(data, score, sample[: settings.valid_sample], settings.sides)
    return float(ranks["reciprocal_rank"].mean())


def calibrated(summary: TrainingSummary, model: Model, data: Dataset, seed: int) -> TrainingSummary:
    """Return the summary with the curve from the embeddings' scores to probabilities."""
    if len(data.ids["valid"]) < (needed := calibration.MIN_FACTS):
        if EMBEDDINGS not in summary.calibrations:
            logger.warning("The run gives no probabilities: they need %d validation facts.", needed)
        return summary
    facts = data.training_facts()
    score = for_scoring(model).block_scorer(facts.entity_count)
    known = answers_by_side(facts.triples)
    leaders = [
        (block, TopCandidates.of(block.queries, np.asarray(score(block.queries)), known))
        for block in held_out_blocks(data, data.ids["valid"], seed, MAX_QUERIES)
    ]
    curve = calibrate(leaders)._asdict()
    return replace(summary, calibrations=summary.calibrations | {EMBEDDINGS: curve})
