"""Embeddings with their labels, for other programs."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from kbfactor.core.errors import InputError
from kbfactor.core.files import new_files, new_hdf5
from kbfactor.core.text import printable
from kbfactor.store.state import RunState

_HDF5 = "embeddings.h5"
_VECTORS = "vectors.tsv"
_METADATA = "metadata.tsv"
_CONFIG = "projector_config.pbtxt"
FILES = (_HDF5, _VECTORS, _METADATA, _CONFIG)


def tables_of(run: RunState) -> dict[str, np.ndarray]:
    """Return the vectors of `entities`, `relations` and perhaps `reciprocals`, one to a row.

    The parts of a sum stand side by side.
    """
    tables = {
        member: np.hstack([table.rows for table in parts])
        for member in ("entities", "relations", "reciprocals")
        if (parts := run.embeddings.vectors(member))
    }
    if not tables:
        raise InputError(f"{run.settings.model} has no entity vectors. Train a tensor model.")
    return tables


def export(run: RunState, folder: Path, overwrite: bool) -> None:
    """Write the `FILES` into a folder."""
    tables = tables_of(run)
    data = run.data
    names = run.data.names
    about = {
        "entities": _columns(data.entities[: len(tables["entities"])], names.entities, names.kinds),
        "relations": _columns(data.relations[: len(tables["relations"])], names.relations, {}),
    }
    with new_files(folder, FILES, overwrite) as staging:
        with new_hdf5(staging / _HDF5) as file:
            file.attrs["model"] = run.settings.model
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
        rows: list[Any] = [list(columns)] if len(columns) > 1 else []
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
    """Return the labels, with their names and their kinds if the data has any."""
    columns = {"label": list(labels)}
    for column, known in (("name", names), ("kind", kinds)):
        if known:
            columns[column] = [known.get(label, "") for label in columns["label"]]
    return columns
