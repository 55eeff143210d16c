"""The re-ranker that comes with the package. `make pretrain` writes its files."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from kbfactor.graph.index import PathIndex
from kbfactor.rerank.weights import PATHS, RerankerWeights
from kbfactor.store.paths_file import read_paths

WEIGHTS_FILE = Path(__file__).with_name("pretrained.h5")
CURVES_FILE = WEIGHTS_FILE.with_suffix(".json")


def pretrained_weights(index: PathIndex) -> RerankerWeights:
    """The pretrained network with this graph's rules. All relations share its one vector."""
    weights = read_paths(WEIGHTS_FILE, directed_count=1)
    network = weights.networks[PATHS]
    vectors = network.arrays["step_vectors"].repeat(index.directed_count, axis=1)
    network = network._replace(arrays={**network.arrays, "step_vectors": vectors})
    return replace(weights, rules=index.rules, networks={PATHS: network})


def pretrained_curves() -> dict[str, Any]:
    """The `calibrations` and the `discovery` of a `TrainingSummary`."""
    return json.loads(CURVES_FILE.read_bytes())
