"""The re-ranker that comes with the package. `make pretrain` writes its files."""

import json
from pathlib import Path
from typing import Any

from kbfactor.rerank.network import Network
from kbfactor.rerank.weights import PATHS
from kbfactor.store.paths_file import read_paths

WEIGHTS_FILE = Path(__file__).with_name("pretrained.h5")
CURVES_FILE = WEIGHTS_FILE.with_suffix(".json")


def pretrained_network(directed_count: int) -> Network:
    """The network for a graph with so many directed relations, which all share its one vector."""
    network = read_paths(WEIGHTS_FILE, directed_count=1).networks[PATHS]
    vectors = network.arrays["step_vectors"].repeat(directed_count, axis=1)
    return network._replace(arrays={**network.arrays, "step_vectors": vectors})


def pretrained_curves() -> dict[str, Any]:
    """The `calibrations` and the `discovery` of a `TrainingSummary`."""
    return json.loads(CURVES_FILE.read_bytes())
