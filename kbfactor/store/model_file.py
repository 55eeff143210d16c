"""`model.keras` without Keras. It is a zip archive of a JSON config and HDF5 weights."""

import json
import shutil
import struct
from collections.abc import Callable
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import h5py
import numpy as np
import pyarrow as pa

from kbfactor.core.files import atomic_file
from kbfactor.reranker.embeddings.interface import VectorTable
from kbfactor.reranker.embeddings.model import ArrayModel, Members, scorer_configs
from kbfactor.reranker.embeddings.pairs import PairCounts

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
_WEIGHTS = "model.weights.h5"
MIN_MAPPED = 100_000_000  # bytes of weights
_HEADER = 30  # bytes before a member's name
_PADDING_ID = 0xD935  # of the extra field that zip archives use for alignment


def read_config(path: Path) -> dict[str, Any]:
    """Return the Keras config of a saved model."""
    with ZipFile(path) as archive:
        return json.loads(archive.read("config.json"))


def read_arrays(path: Path, config: dict[str, Any]) -> ArrayModel:
    """Return a saved model of built-in scorers. A large table stays on disk until it is used."""
    mapped = _mapped_weights(path)
    with ZipFile(path) as archive:
        content = BytesIO(archive.read(_WEIGHTS)) if mapped is None else pa.BufferReader(mapped)

    def read(saved: h5py.Dataset) -> np.ndarray:
        if mapped is None or (start := saved.id.get_offset()) is None:
            return saved[()]
        array = mapped[start : start + saved.nbytes].view(saved.dtype).reshape(saved.shape)
        return np.require(array, requirements="A")  # this copies, in a run from before `align`

    with h5py.File(content) as file:
        layers = scorer_configs(config).items()
        weights = [_members(file["layers"][_GROUPS[name]], layer, read) for name, layer in layers]
    return ArrayModel(config, weights)


def align(path: Path) -> None:
    """Rewrite a large file so that its arrays start on multiples of eight bytes, to be mapped."""
    if _mapped_weights(path) is None:
        return
    # As the first member, the weights follow a header of 30 bytes, their name, and 20 for ZIP64.
    first = ZipInfo(_WEIGHTS)
    first.extra = struct.pack("<HHH", _PADDING_ID, 2, 0)
    with atomic_file(path) as staged, ZipFile(path) as old, ZipFile(staged, "w") as new:
        with old.open(_WEIGHTS) as source, new.open(first, "w", force_zip64=True) as target:
            shutil.copyfileobj(source, target, 2**24)
        for name in sorted({*old.namelist()} - {_WEIGHTS}):
            new.writestr(name, old.read(name))


def _mapped_weights(path: Path) -> np.ndarray | None:
    """Return the weights' bytes mapped from disk, or None if they are few or compressed."""
    with ZipFile(path) as archive:
        member = archive.getinfo(_WEIGHTS)
    if member.file_size < MIN_MAPPED or member.compress_type != ZIP_STORED:
        return None
    whole = np.asarray(np.memmap(path, mode="c"))[member.header_offset :]
    # The member's header ends in the lengths of its name and of its extra field.
    start = _HEADER + sum(struct.unpack_from("<HH", whole.data, _HEADER - 4))
    return whole[start : start + member.file_size]


def write_counts(path: Path, model: ArrayModel) -> None:
    """Write a model of baselines as Keras would, so that an instant run is saved without it."""
    weights = BytesIO()
    with h5py.File(weights, "w") as file:
        file.create_group("vars")
        for name, members in zip(scorer_configs(model.config), model.weights, strict=True):
            layer = file.create_group(f"layers/{_GROUPS[name]}")
            layer.create_group("vars")
            for member, arrays in members.items():
                for number, array in enumerate(arrays):
                    layer[f"{member}/vars/{number}"] = array
    with ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": version("keras")}))
        archive.writestr("config.json", json.dumps(model.config))
        archive.writestr(_WEIGHTS, weights.getvalue())


def _members(layer: h5py.Group, config: dict[str, Any], read: Callable[..., Any]) -> Members:
    """Return a layer's weights, by the attribute of the layer that holds them."""
    members: dict[str, Any] = {}
    for name in layer.keys() - {"vars"}:
        saved = layer[name]["vars"]
        arrays = [read(saved[str(number)]) for number in range(len(saved))]
        if name in _PAIR_MEMBERS:
            members[name] = PairCounts(*arrays)
        else:
            # Keras saves trainable weights first, and a trained OOV row is made before its table.
            oov_first = config.get("oov") == "trained" and name in ("entities", "pair_vectors")
            members[name] = VectorTable(*(arrays[::-1] if oov_first else arrays))
    return members
