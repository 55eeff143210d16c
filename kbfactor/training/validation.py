import numpy as np

from kbfactor.data.dataset import Dataset
from kbfactor.model import Model
from kbfactor.ranking.ranks import rank_triples
from kbfactor.training.settings import Settings


def valid_mrr(model: Model, data: Dataset, settings: Settings) -> float:
    """The MRR of today's weights, on a sample of the validation split that the seed fixes."""
    model.average_oov(data.training_facts())
    # From sorted rows, so that the order of the file's rows does not matter.
    sample = np.random.default_rng(settings.seed).permutation(np.unique(data.ids["valid"], axis=0))
    score = model.block_scorer(len(data.entities))
    ranks = rank_triples(data, score, sample[: settings.valid_sample], settings.sides)
    return float(ranks["reciprocal_rank"].mean())
