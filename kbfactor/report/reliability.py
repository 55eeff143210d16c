"""Do a run's probabilities come true? Measured on test queries' best new answers."""

import numpy as np
import pandas as pd

from kbfactor.inference.predictor import Predictor
from kbfactor.ranking.held_out import answers_by_side, held_out_blocks
from kbfactor.ranking.top import best_places

TOP = 10
_BINS = 10
_MAX_QUERIES = 2000


def reliability(predictor: Predictor, test: np.ndarray) -> pd.DataFrame:
    """For each tenth of probability: its answers' `count`, `said` mean and `true` share."""
    data, seen = predictor.data, []
    earlier = answers_by_side(np.vstack([data.ids["train"], data.ids["valid"]]))
    score = predictor.block_scorer()
    for block in held_out_blocks(data, test, 0, _MAX_QUERIES):
        scores = np.asarray(score(block.queries))
        new = scores.copy()
        new[earlier[block.queries.side].entries(block.queries.keys)] = -np.inf
        rows, candidates = best_places(new, TOP)
        said = predictor.columns(block.queries, scores, rows, candidates, False)["probability"]
        seen.append(pd.DataFrame({"said": said, "true": block.holds(rows, candidates)}))
    answers = pd.concat(seen, ignore_index=True)
    groups = answers.groupby(np.minimum(answers["said"] * _BINS, _BINS - 1).astype(int).to_numpy())
    return groups.mean().assign(count=groups.size())
