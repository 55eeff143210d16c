"""Facts that join a run's graph for one question, without any training."""

import numpy as np
import pandas as pd

from kbfactor.data.dataset import Dataset
from kbfactor.errors import InputError, unknown_name


def with_facts(data: Dataset, facts: pd.DataFrame) -> tuple[Dataset, np.ndarray]:
    """The data with these facts among its training facts, and their ids. New entities come last."""
    relations = data.relations[: data.training_facts().relation_count]
    for relation in facts["relation"][~facts["relation"].isin(relations)]:
        raise InputError(
            f"{unknown_name('relation', relation, relations)} No rule knows it: correct or remove "
            "its facts, or train again with them."
        )
    data = data.with_facts(facts)
    return data, data.encode(facts)
