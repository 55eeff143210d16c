"""An earlier run's re-rankers, for a graph whose ids have changed."""

from dataclasses import replace

import numpy as np

from kbfactor.data.dataset import Dataset
from kbfactor.store.paths_file import Paths
from kbfactor.training.reranker.network import Network

_NEW_ID = 2**30  # past every id that a network met


def remap_ids(paths: Paths, earlier: Dataset, data: Dataset) -> Paths:
    """The rules are still the earlier graph's, and must be mined again."""
    entity_ids, relation_ids = data.ids_in(earlier)
    directed_relations = (2 * relation_ids[:, None] + [0, 1]).ravel()
    networks = {}
    for name, network in paths.networks.items():
        arrays = network.arrays()
        # With a vector of zeros, a new relation is ranked like any other.
        arrays["step_vectors"] = (
            arrays["step_vectors"][:, directed_relations] * (directed_relations >= 0)[:, None]
        )
        networks[name] = Network.from_arrays(arrays)

    outsider = earlier.training_facts().entity_count
    fold_ids = {}
    for kind, ids in (("entities", np.append(entity_ids, outsider)), ("steps", directed_relations)):
        first = paths.fold_ids[kind][ids] if paths.fold_ids else ids
        fold_ids[kind] = np.where(ids >= 0, first, _NEW_ID + np.arange(len(ids)))
    return replace(paths, networks=networks, fold_ids=fold_ids)
