"""`paths.h5`: the rules and the weights of a re-ranker, be it a run's or the pretrained one."""

import json
from pathlib import Path
from typing import Any

import h5py

from kbfactor.core.files import new_hdf5
from kbfactor.reranker.features import FEATURE_GROUPS, SOURCES
from kbfactor.reranker.graph.rules import index_rules
from kbfactor.reranker.reranker import Network
from kbfactor.reranker.weights import PATHS, RerankerWeights
from kbfactor.store import migrate

_RULE_COLUMNS = ("keys", "support", "pairs", "asking_pairs")

WEIGHTS_FILE = Path(__file__).with_name("pretrained.h5")
CURVES_FILE = WEIGHTS_FILE.with_suffix(".json")


def write_paths(path: Path, paths: RerankerWeights) -> None:
    with new_hdf5(path) as file:
        file.attrs["sources"] = json.dumps(paths.sources)
        for name in _RULE_COLUMNS:
            column = getattr(paths.rules, name)
            file.create_dataset(f"rules/{name}", data=column, fletcher32=len(column) > 0)
        for name, ids in paths.fold_ids.items():
            file.create_dataset(f"fold_ids/{name}", data=ids, fletcher32=True)
        networks = file.create_group("networks")
        for name, network in paths.networks.items():
            group = networks.create_group(name)
            group.attrs["features"] = json.dumps(network.features)
            group.attrs["sources"] = json.dumps(network.sources)
            for part, weight in network.arrays.items():
                group.create_dataset(part, data=weight, fletcher32=True)


def read_paths(path: Path, directed_count: int) -> RerankerWeights:
    """`directed_count` is twice the number of relations in the run's training split."""
    with h5py.File(path, "r") as file:
        keys, support, pairs, asking_pairs = (file["rules"][name][()] for name in _RULE_COLUMNS)
        fold_ids = {name: ids[()] for name, ids in file.get("fold_ids", {}).items()}
        sources = json.loads(file.attrs["sources"]) if "sources" in file.attrs else migrate.SOURCES
        networks = {name: _network(group, sources) for name, group in file["networks"].items()}
    if not len(keys) == len(support) == len(pairs) == len(asking_pairs):
        raise ValueError("the rules' columns differ in length")  # the compiled loops trust them
    if any(own.arrays["step_vectors"].shape[1] != directed_count for own in networks.values()):
        raise ValueError("its networks were fitted for another number of relations")

    offered = {source.name for source in SOURCES}.union(*(own.names for own in FEATURE_GROUPS))
    used = set(sources).union(*({*own.features, *own.sources} for own in networks.values()))
    if lacking := used - offered:
        raise ValueError(f"it uses {min(lacking)!r}, which this version of kbfactor lacks")
    rules = index_rules(keys, support, pairs, asking_pairs, directed_count)
    return RerankerWeights(rules, networks, fold_ids, sources)


def _network(group: h5py.Group, sources: dict[str, float]) -> Network:
    """An earlier format lacks its `sources`, or its `features` too."""
    arrays = {part: weight[()] for part, weight in group.items()}
    own = {name: json.loads(value) for name, value in group.attrs.items()}
    features = own.get("features", migrate.FEATURES[: len(arrays["centres"])])
    return Network(features, arrays, own.get("sources", sources))


def pretrained_network(directed_count: int) -> Network:
    """The network for a graph with so many directed relations, which all share its one vector."""
    network = read_paths(WEIGHTS_FILE, directed_count=1).networks[PATHS]
    vectors = network.arrays["step_vectors"].repeat(directed_count, axis=1)
    return network._replace(arrays={**network.arrays, "step_vectors": vectors})


def pretrained_curves() -> dict[str, Any]:
    """The `calibrations` and the `discovery` of a `TrainingSummary`."""
    return json.loads(CURVES_FILE.read_bytes())
