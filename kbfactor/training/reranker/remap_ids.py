"""Carrying an earlier run's re-ranker over to a graph whose ids have changed."""

from dataclasses import replace

import numpy as np

from kbfactor.data.dataset import Dataset
from kbfactor.rerank.weights import PRETRAINED, RerankerWeights

_NEW_ID = 2**30  # past every id that a network met


def remap_ids(paths: RerankerWeights, earlier: Dataset, data: Dataset) -> RerankerWeights:
    """The rules of the result are still the earlier graph's, and must be mined again."""
    entity_ids, relation_ids = data.ids_in(earlier)
    directed = (2 * relation_ids[:, None] + [0, 1]).ravel()
    networks = {}
    for name, network in paths.networks.items():
        # With a vector of zeros, a new relation is ranked like any other.
        is_kept = (directed >= 0) | (name == PRETRAINED)  # whose vectors are all the same
        vectors = network.arrays["step_vectors"][:, directed] * is_kept[:, None]
        networks[name] = network._replace(arrays={**network.arrays, "step_vectors": vectors})

    unseen = earlier.training_facts().entity_count
    fold_ids = {}
    for kind, ids in (("entities", np.append(entity_ids, unseen)), ("steps", directed)):
        first = paths.fold_ids[kind][ids] if paths.fold_ids else ids
        fold_ids[kind] = np.where(ids >= 0, first, _NEW_ID + np.arange(len(ids)))
    return replace(paths, networks=networks, fold_ids=fold_ids)
