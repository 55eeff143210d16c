"""Finding columns that merely restate a relation, and so give its held-out facts away."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from kbfactor.data.dataset import Dataset
from kbfactor.data.index import RELATION, SIDE_COLUMNS
from kbfactor.nodes.values import LEVEL, NUMBER, Attribute

logger = logging.getLogger(__name__)

_MIN_FACTS, _MIN_SHARE = 20, 0.85
_COLUMNS = ["entity", "relation", "answer"]


def warn_of_restated(data: Dataset, attributes: Sequence[Attribute]) -> None:
    known = data.known()
    for attribute in attributes:
        if attribute.use == LEVEL:
            verb, gives_away = "restates", _names_answers
        elif attribute.use == NUMBER and not np.nan_to_num(attribute.values % 1).any():
            verb, gives_away = "counts", _counts_answers
        else:
            continue
        found = set()
        for given, asked in SIDE_COLUMNS.values():
            facts = pd.DataFrame(known[:, [given, RELATION, asked]], columns=_COLUMNS)
            facts = facts.assign(value=attribute.values[known[:, given], 0]).dropna()
            groups = facts.groupby("relation")
            found |= {key for key, own in groups if len(own) >= _MIN_FACTS and gives_away(own)}
        for relation in data.relations[sorted(found)]:
            logger.warning(
                "The column %r %s the relation %r, which makes the test easy. To leave it out, "
                "pass --skip-columns.",
                *(attribute.name, verb, relation),
            )


def _names_answers(facts: pd.DataFrame) -> bool:
    """Whether each level goes with one answer and each answer with one level, in several pairs."""
    pairs = facts.groupby(["value", "answer"]).size()
    for column in ("value", "answer"):
        groups = pairs.groupby(column)
        agreeing, repeats = (own.sum() - len(own) for own in (groups.max(), groups.sum()))
        if agreeing < max(
            _MIN_FACTS / 2, _MIN_SHARE * repeats
        ):  # a first occurrence proves nothing
            return False
    return (pairs > 1).sum() > 1


def _counts_answers(facts: pd.DataFrame) -> bool:
    """Whether the value is the number of answers, or a little more as some are held out."""
    own = facts.groupby("entity")["value"].agg(["first", "size"])
    excess = own["first"] - own["size"]
    is_close = (excess >= 0) & (excess <= np.ceil(own["first"] / 3))
    return own["first"].nunique() > 3 and is_close.mean() >= _MIN_SHARE
