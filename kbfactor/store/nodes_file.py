"""`nodes.h5`: a run's node data, and what training learned of it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
import pandas as pd

from kbfactor.core.files import new_hdf5

if TYPE_CHECKING:
    from kbfactor.reranker.nodes.model import NodeModel


def write_nodes(path: Path, attributes: pd.DataFrame, model: "NodeModel | None") -> None:
    """Write the rows of entity, attribute and value, and the model if the run has one."""
    about: dict[str, Any] = {"attributes": attributes.to_dict("list")}
    arrays = {}
    if model:
        about["columns"] = [column._asdict() for column in model.columns]
        arrays = {f"tower/{name}": weight for name, weight in model.tower.items()}
    if model and (text := model.text):
        arrays |= {f"text/{name}": getattr(text, name) for name in ("centre", "hashes", "vectors")}
        if isinstance(text.encoder, tuple):
            about["terms"], arrays["term_weights"], arrays["projection"] = text.encoder
        else:
            about["encoder"] = text.encoder
    with new_hdf5(path) as file:
        content = np.frombuffer(json.dumps(about).encode(), np.uint8)
        file.create_dataset("json", data=content, compression="gzip", compression_opts=1)
        file.update(arrays)


def read_nodes(path: Path) -> tuple[pd.DataFrame, "NodeModel | None"]:
    """Return what `write_nodes` was given."""
    with h5py.File(path, "r") as file:
        about = json.loads(file["json"][()].tobytes())
        attributes = pd.DataFrame(about["attributes"], dtype=object)
        return attributes, _model(file, about) if "columns" in about else None


def _model(file: h5py.File, about: dict[str, Any]) -> "NodeModel":
    # Imported here, since their sparse matrices would delay a run that has no node data.
    from kbfactor.reranker.nodes.model import BuiltinEncoder, NodeModel, TextVectors
    from kbfactor.reranker.nodes.values import NodeColumn

    columns = [NodeColumn(**column) for column in about["columns"]]
    if "text" not in file:
        return NodeModel(columns)
    text = {name: stored[()] for name, stored in file["text"].items()}
    tower = {name: stored[()] for name, stored in file["tower"].items()}
    encoder = about.get("encoder") or BuiltinEncoder(
        about["terms"], file["term_weights"][()], file["projection"][()]
    )
    return NodeModel(columns, TextVectors(encoder, **text), tower)
