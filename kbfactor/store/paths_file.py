"""`paths.h5`: the rules and the weights of a re-ranker, be it a run's or the pretrained one."""

import json
from collections.abc import Mapping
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
            group.attrs["hedged"] = json.dumps(network.hedged)
            for part, weight in network.arrays.items():
                group.create_dataset(part, data=weight, fletcher32=True)


def read_stored(path: Path) -> dict[str, Any]:
    """Return the file's arrays and attributes as nested dictionaries, just as they are stored."""

    def arrays(group: Mapping[str, Any]) -> dict[str, Any]:
        return {name: stored[()] for name, stored in group.items()}

    def attributes(group: h5py.Group) -> dict[str, Any]:
        return {name: json.loads(text) for name, text in group.attrs.items()}

    with h5py.File(path, "r") as file:
        return attributes(file) | {
            "rules": arrays(file["rules"]),
            "fold_ids": arrays(file.get("fold_ids", {})),  # left out when there are none
            "networks": {
                name: attributes(group) | {"arrays": arrays(group)}
                for name, group in file["networks"].items()
            },
        }


def read_paths(path: Path, directed_count: int, preset: str = "instant") -> RerankerWeights:
    """Return the re-ranker of a run with this preset.

    `directed_count` is twice the number of relations in the run's training split.
    """
    stored = migrate.upgrade_reranker(read_stored(path), preset)
    networks = {name: Network(**network) for name, network in stored["networks"].items()}
    if len({len(column) for column in stored["rules"].values()}) > 1:
        raise ValueError("the rules' columns differ in length")  # the compiled loops trust them

    used = set(stored["sources"])
    for network in networks.values():
        if network.arrays["step_vectors"].shape[1] != directed_count:
            raise ValueError("its networks were fitted for another number of relations")
        used.update(network.features, network.sources)
    offered = {source.name for source in SOURCES}.union(*(group.names for group in FEATURE_GROUPS))
    if lacking := used - offered:
        raise ValueError(f"it uses {min(lacking)!r}, which this version of kbfactor lacks")
    rules = index_rules(**stored["rules"], directed_count=directed_count)
    return RerankerWeights(rules, networks, stored["fold_ids"], stored["sources"])


def pretrained_network(directed_count: int) -> Network:
    """Return the package's network, with its one vector repeated for each directed relation."""
    network = read_paths(WEIGHTS_FILE, directed_count=1).networks[PATHS]
    vectors = network.arrays["step_vectors"].repeat(directed_count, axis=1)
    return network._replace(arrays={**network.arrays, "step_vectors": vectors})


def pretrained_curves() -> dict[str, Any]:
    """Return the package's `calibrations`, and the `fact_weights` that start a `FactModel`."""
    return json.loads(CURVES_FILE.read_bytes())
