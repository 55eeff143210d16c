"""The files of a run. docs/runs.md describes the format; a change needs a new version."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import h5py
import numpy as np
import pandas as pd

from kbfactor import __version__
from kbfactor.data.dataset import SPLITS, Dataset
from kbfactor.data.names import Names
from kbfactor.errors import InputError
from kbfactor.inference.summary import TrainingSummary
from kbfactor.outputs import new_hdf5
from kbfactor.settings import Settings, split_sum
from kbfactor.store.checkpoint import read_notes
from kbfactor.store.folder import FORMAT_NAME, MANIFEST, PATHS_FILE, is_run

if TYPE_CHECKING:
    from kbfactor.model import Model
    from kbfactor.store.paths_file import Paths

FORMAT_VERSION = 3  # earlier ones lack some keys, whose defaults are what they did
_MODEL, _LABELS, _SPLITS, _HISTORY = "model.keras", "labels.json", "splits.h5", "history.json"


class RunState(NamedTuple):
    model: "Model"
    data: Dataset
    settings: Settings
    record: TrainingSummary
    paths: "Paths | None" = None

    @property
    def source(self) -> str:
        """What gives the run's scores, as `Predictor` names it."""
        if not (self.record.paths and self.record.paths["used"]):
            return "embeddings"
        return "joint" if self.settings.learns else "paths"


def write(folder: Path, contents: RunState) -> None:
    from kbfactor.store.paths_file import write_paths

    model, data, settings, record, paths = contents
    model.save(folder / _MODEL)
    if paths:
        write_paths(folder / PATHS_FILE, paths)
    with new_hdf5(folder / _SPLITS) as file:
        for split in SPLITS:
            file.create_dataset(split, data=data.ids[split], fletcher32=True)
        if len(data.retired):
            file.create_dataset("retired", data=data.retired, fletcher32=True)
    training = asdict(record)
    documents = {
        _LABELS: {
            "entities": data.entities.tolist(),
            "relations": data.relations.tolist(),
            "names": asdict(data.names),
        },
        _HISTORY: training.pop("history"),
        MANIFEST: {
            "format": FORMAT_NAME,
            "format_version": FORMAT_VERSION,
            "kbfactor_version": __version__,
            "data": {"name": data.name, "duplicates": dict(data.duplicates)},
            "scorer_module": "+".join(type(part).__module__ for part in model.scorers),
            "settings": asdict(settings),
            "training": training,
        },
    }
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def read(folder: Path) -> RunState:
    if not is_run(folder) and read_notes(folder):
        raise InputError(
            f"{folder} is an unfinished run. Wait for its training, or go on with `train --resume`."
        )
    if not is_run(folder):
        cause = f"it has no sound {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a run: {cause}. Give the --out folder of `train`.")
    with _reading(folder / MANIFEST) as path:
        manifest = _read_json(path)
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was saved by a newer kbfactor. Upgrade to open it.")
        settings, about = Settings(**manifest["settings"]), manifest["data"]
        modules = dict(zip(settings.scorers, split_sum(manifest["scorer_module"]), strict=True))
    with _reading(folder / _HISTORY) as path:
        record = TrainingSummary(**manifest["training"], history=_read_json(path))
    with _reading(folder / _SPLITS) as path, h5py.File(path, "r") as file:
        ids = {split: file[split][()] for split in SPLITS}
        retired = np.asarray(file.get("retired", ()), np.int64)
    with _reading(folder / _LABELS) as path:
        labels = _read_json(path)
        entities, relations = (pd.Index(labels[k], dtype=object) for k in ("entities", "relations"))
        data = Dataset(about["name"], entities, relations, ids, about["duplicates"])
        data = replace(data, names=Names(**labels.get("names", {})), retired=retired)
        triples, counts = (
            data.known(),
            (len(data.entities), len(data.relations), len(data.entities)),
        )
        if ((triples < 0) | (triples >= counts)).any():  # the compiled loops trust their ids
            raise ValueError("the splits hold an id that has no label")

    import keras

    from kbfactor.scorers.base import SCORERS
    from kbfactor.scorers.vectors import undrawn_tables
    from kbfactor.store.paths_file import read_paths

    for part, module in modules.items():
        if part not in SCORERS:
            # Never imported unasked: opening a run must not execute code that the run names.
            raise InputError(
                f"{folder} uses the scorer {part!r} from {module}. Pass --plugin with that "
                "module, or in Python import it first."
            )
    with _reading(folder / _MODEL) as path, undrawn_tables():
        model = keras.saving.load_model(path.resolve(), compile=False)
    with _reading(folder / PATHS_FILE) as path:
        directed_count = 2 * data.training_facts().relation_count
        paths = read_paths(path, directed_count) if settings.has_paths else None
    return RunState(model, data, settings, record, paths)


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except InputError:
        raise
    except Exception as error:  # zip, HDF5, JSON and Keras each fail in their own ways
        cause = str(error).partition("\n")[0][:200]
        raise InputError(
            f"{path} is missing or damaged ({cause}). Restore it, or train again."
        ) from error
