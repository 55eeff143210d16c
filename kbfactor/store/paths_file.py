"""What a run keeps of its paths, and the HDF5 file that holds it."""

from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np

from kbfactor.graph.rules import Rules, index_rules
from kbfactor.outputs import new_hdf5
from kbfactor.training.reranker.network import Network

_RULE_COLUMNS = ("keys", "support", "pairs", "asking_pairs")


@dataclass(frozen=True)
class Paths:
    """`networks` may have `joint`, which sees the embeddings, and `paths`, which does not.

    If they come from an earlier run, `fold_ids` has the ids that they knew the `entities` and the
    `steps` by, so that each query stays in its fold.
    """

    rules: Rules
    networks: dict[str, Network] = field(default_factory=dict)
    fold_ids: dict[str, np.ndarray] = field(default_factory=dict)


def write_paths(path: Path, paths: Paths) -> None:
    with new_hdf5(path) as file:
        for name in _RULE_COLUMNS:
            column = getattr(paths.rules, name)
            file.create_dataset(f"rules/{name}", data=column, fletcher32=len(column) > 0)
        for name, ids in paths.fold_ids.items():
            file.create_dataset(f"fold_ids/{name}", data=ids, fletcher32=True)
        networks = file.create_group("networks")
        for name, network in paths.networks.items():
            for part, weight in network.arrays().items():
                networks.create_dataset(f"{name}/{part}", data=weight, fletcher32=True)


def read_paths(path: Path, directed_count: int) -> Paths:
    with h5py.File(path, "r") as file:
        keys, support, pairs, asking_pairs = (file["rules"][name][()] for name in _RULE_COLUMNS)
        networks = {
            name: Network.from_arrays({part: weight[()] for part, weight in group.items()})
            for name, group in file["networks"].items()
        }
        fold_ids = {name: ids[()] for name, ids in file.get("fold_ids", {}).items()}
    if not len(keys) == len(support) == len(pairs) == len(asking_pairs):
        raise ValueError("the rules' columns differ in length")  # the compiled loops trust them
    return Paths(
        index_rules(keys, support, pairs, asking_pairs, directed_count), networks, fold_ids
    )
