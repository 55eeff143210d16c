"""Embeddings with their labels, for other programs."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from kbfactor.data.dataset import Dataset
from kbfactor.errors import InputError
from kbfactor.outputs import new_files, new_hdf5
from kbfactor.text import printable

if TYPE_CHECKING:
    from kbfactor.model import Model

FILES = _HDF5, _VECTORS, _METADATA, _CONFIG = (
    "embeddings.h5",
    "vectors.tsv",
    "metadata.tsv",
    "projector_config.pbtxt",
)


def tables_of(model: "Model", name: str) -> dict[str, np.ndarray]:
    """`entities`, `relations` and perhaps `reciprocals`. The parts of a sum stand side by side."""
    parts = [part for part in model.scorers if hasattr(part, "entities")]
    if not parts:
        raise InputError(f"{name} has no entity vectors. Train a tensor model.")
    return {
        member: np.hstack([getattr(part, member).table.numpy() for part in parts])
        for member in ("entities", "relations", "reciprocals")
        if hasattr(parts[0], member)
    }


def export(
    tables: Mapping[str, np.ndarray], data: Dataset, model: str, folder: Path, overwrite: bool
) -> None:
    names = data.names
    about = {
        "entities": _columns(data.entities[: len(tables["entities"])], names.entities, names.kinds),
        "relations": _columns(data.relations[: len(tables["relations"])], names.relations, {}),
    }
    with new_files(folder, FILES, overwrite) as staging:
        with new_hdf5(staging / _HDF5) as file:
            file.attrs["model"] = model
            for group, columns in about.items():
                file[f"{group}/vectors"] = tables[group]
                for column, texts in columns.items():
                    safe = [text.replace("\0", "\\x00") for text in texts]  # HDF5 text ends there
                    file.create_dataset(f"{group}/{column}s", data=safe, dtype=h5py.string_dtype())
            if "reciprocals" in tables:
                file["relations/reciprocal_vectors"] = tables["reciprocals"]

        np.savetxt(staging / _VECTORS, tables["entities"], "%.9g", "\t")
        columns = about["entities"]
        # The Projector wants a header if and only if there are several columns.
        rows: list[Any] = [list(columns)] * (len(columns) > 1)
        rows += zip(*columns.values(), strict=True)
        lines = "".join("\t".join(map(printable, row)) + "\n" for row in rows)
        (staging / _METADATA).write_text(lines, encoding="utf-8", newline="")
        (staging / _CONFIG).write_text(
            f'embeddings {{\n  tensor_name: "entities"\n  tensor_path: "{_VECTORS}"\n'
            f'  metadata_path: "{_METADATA}"\n}}\n'
        )


def _columns(
    labels: Iterable[str], names: Mapping[str, str], kinds: Mapping[str, str]
) -> dict[str, list[str]]:
    columns = {"label": list(labels)}
    for column, known in (("name", names), ("kind", kinds)):
        if known:
            columns[column] = [known.get(label, "") for label in columns["label"]]
    return columns
