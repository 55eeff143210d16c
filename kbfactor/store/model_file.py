"""`model.keras` without Keras. It is a zip archive of a JSON config and HDF5 weights."""

import json
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import h5py

from kbfactor.inference.embeddings.model import ArrayModel, Members, scorer_configs
from kbfactor.inference.embeddings.pairs import PairCounts
from kbfactor.rerank.embeddings import VectorTable

# Keras files a layer's weights under the name of its class, in snake case.
_GROUPS = {
    "e": "e",
    "transe": "trans_e",
    "distmult": "dist_mult",
    "complex": "compl_ex",
    "f": "f",
    "mfreq-entity": "entity_frequency",
    "mfreq-relation": "relation_frequency",
}
_PAIR_MEMBERS = ("pairs", "heads", "tails")


def read_config(path: Path) -> dict[str, Any]:
    with ZipFile(path) as archive:
        return json.loads(archive.read("config.json"))


def read_arrays(path: Path, config: dict[str, Any]) -> ArrayModel:
    """Every scorer in the `config` must be built in."""
    with ZipFile(path) as archive, h5py.File(BytesIO(archive.read("model.weights.h5"))) as file:
        layers = scorer_configs(config).items()
        weights = [_members(file["layers"][_GROUPS[name]], own) for name, own in layers]
    return ArrayModel(config, weights)


def write_counts(path: Path, model: ArrayModel) -> None:
    """Write a model of baselines as Keras would, so that an instant run is saved without it."""
    weights = BytesIO()
    with h5py.File(weights, "w") as file:
        file.create_group("vars")
        for name, members in zip(scorer_configs(model.config), model.weights, strict=True):
            layer = file.create_group(f"layers/{_GROUPS[name]}")
            layer.create_group("vars")
            for member, arrays in members.items():
                for place, array in enumerate(arrays):
                    layer[f"{member}/vars/{place}"] = array
    with ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": version("keras")}))
        archive.writestr("config.json", json.dumps(model.config))
        archive.writestr("model.weights.h5", weights.getvalue())


def _members(layer: h5py.Group, config: dict[str, Any]) -> Members:
    members: dict[str, Any] = {}
    for name in layer.keys() - {"vars"}:
        saved = layer[name]["vars"]
        arrays = [saved[str(place)][()] for place in range(len(saved))]
        if name in _PAIR_MEMBERS:
            members[name] = PairCounts(*arrays)
        else:
            # Keras saves trainable weights first, and a trained OOV row is made before its table.
            oov_first = config.get("oov") == "trained" and name in ("entities", "pair_vectors")
            members[name] = VectorTable(*(arrays[::-1] if oov_first else arrays))
    return members
