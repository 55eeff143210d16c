"""Writing and reading the files of a run.

docs/runs.md describes the format. Any change to it needs a new version, a step in `migrate`, and
new fixtures.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from kbfactor import __version__
from kbfactor.core.errors import InputError
from kbfactor.core.files import new_hdf5
from kbfactor.core.settings import Settings, split_sum
from kbfactor.data.dataset import SPLITS, Dataset
from kbfactor.data.named import NAMES
from kbfactor.data.names import Names
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.schema import Declarations
from kbfactor.data.terms import Terms
from kbfactor.reranker.embeddings.interface import Embeddings
from kbfactor.reranker.embeddings.model import FORMS, ArrayModel, scorer_configs
from kbfactor.store import integrity, migrate
from kbfactor.store.checkpoint import read_notes
from kbfactor.store.folder import (
    FORMAT_NAME,
    HISTORY_FILE,
    LABELS_FILE,
    MANIFEST,
    MODEL_FILE,
    NODES_FILE,
    PATHS_FILE,
    SPLITS_FILE,
    VERDICTS_FILE,
    is_run,
)
from kbfactor.store.migrate import FORMAT_VERSION
from kbfactor.store.model_file import align, read_arrays, read_config, write_counts
from kbfactor.store.nodes_file import read_nodes, write_nodes
from kbfactor.store.paths_file import read_paths, write_paths
from kbfactor.store.state import RunState, TrainingSummary
from kbfactor.store.verdict_file import write_verdicts

# Opens a model that has a plugin's scorer. It is also given the module of each scorer, by name.
PluginLoader = Callable[[Path, dict[str, str]], Embeddings]


def write(folder: Path, state: RunState, as_keras: Callable[[Embeddings], Any]) -> None:
    """Write a run's files into an empty folder.

    `as_keras` gives the Keras model of some embeddings. A baseline is written without it.
    """
    embeddings, data, settings, summary, paths, verdicts = state
    if isinstance(embeddings, ArrayModel) and not settings.learns:
        write_counts(folder / MODEL_FILE, embeddings)
    else:
        as_keras(embeddings).save(folder / MODEL_FILE)
        align(folder / MODEL_FILE)
    layers = read_config(folder / MODEL_FILE)["config"]["scorers"]
    if paths:
        write_paths(folder / PATHS_FILE, paths)
    if data.attributes is not None:
        write_nodes(folder / NODES_FILE, data.attributes, paths.nodes if paths else None)
    with new_hdf5(folder / SPLITS_FILE) as file:
        extras = {"retired": data.retired, "negatives": data.negatives}
        for name, rows in {**data.ids, **{k: v for k, v in extras.items() if len(v)}}.items():
            file.create_dataset(name, data=rows, fletcher32=True)
    labels = {
        "entities": data.entities.tolist(),
        "relations": data.relations.tolist(),
        "declarations": data.declarations.to_json(),
        "names": asdict(data.names),
        "terms": data.terms.filled(),
    }
    if data.unmatched_negatives is not None:
        labels["unmatched_negatives"] = data.unmatched_negatives.to_numpy().tolist()
    training = asdict(summary)
    _write_json(folder / LABELS_FILE, labels)
    _write_json(folder / HISTORY_FILE, training.pop("history"))
    manifest = {
        "format": FORMAT_NAME,
        "format_version": FORMAT_VERSION,
        "kbfactor_version": __version__,
        "data": {"name": data.name, "duplicates": dict(data.duplicates)},
        "scorer_module": "+".join(layer["module"] for layer in layers),
        "settings": asdict(settings),
        "training": training,
        "checksums": {path.name: integrity.checksum(path) for path in sorted(folder.iterdir())},
    }
    if verdicts.history:
        write_verdicts(folder / VERDICTS_FILE, replace(verdicts, data=data))
    _write_json(folder / MANIFEST, manifest)


def read(folder: Path, load_plugins: PluginLoader) -> RunState:
    """Return the run in a folder, which may be of any released format.

    Its verdicts are left to a `RunStore`.
    """
    if not is_run(folder) and read_notes(folder):
        raise InputError(
            f"{folder} is an unfinished run. Wait for its training, or go on with `train --resume`."
        )
    if folder.is_file() or (not folder.exists() and str(folder).lower() in NAMES):
        raise InputError(
            f"{folder} is data, and this command needs a run, which holds some facts out. "
            f"`kbfactor train {folder} --preset instant --out RUN` makes one in seconds."
        )
    if not is_run(folder):
        cause = f"it has no sound {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a run: {cause}. Give the --out folder of `train`.")
    with _reading(folder / MANIFEST) as path:
        manifest = _read_json(path)
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was saved by a newer kbfactor. Upgrade to open it.")
        manifest = migrate.upgrade_manifest(manifest)
        settings = Settings(**manifest["settings"])
        checksums = dict(manifest["checksums"])
        modules = dict(zip(settings.scorers, split_sum(manifest["scorer_module"]), strict=True))
    for name in (HISTORY_FILE, LABELS_FILE, MODEL_FILE, NODES_FILE, PATHS_FILE, SPLITS_FILE):
        if name in checksums:
            with _reading(folder / name) as path:
                integrity.require_checksum(path, checksums[name])
    with _reading(folder / HISTORY_FILE) as path:
        summary = TrainingSummary(**manifest["training"], history=_read_json(path))
    data = _read_data(folder, manifest)
    facts = data.training_facts()

    with _reading(folder / MODEL_FILE) as path:
        config = read_config(path)
        if not checksums:
            integrity.require_model_fits(folder, config, facts, settings)
        is_built_in = scorer_configs(config).keys() <= FORMS.keys()
        embeddings = read_arrays(path, config) if is_built_in else load_plugins(path, modules)
    paths = None
    if settings.has_paths:
        with _reading(folder / PATHS_FILE) as path:
            paths = read_paths(path, 2 * facts.relation_count, settings.preset)
    if NODES_FILE in checksums:
        with _reading(folder / NODES_FILE) as path:
            attributes, nodes = read_nodes(path)
        data = replace(data, attributes=attributes)
        paths = paths and replace(paths, nodes=nodes)
    return RunState(embeddings, data, settings, summary, paths)


def _read_data(folder: Path, manifest: dict[str, Any]) -> Dataset:
    with _reading(folder / SPLITS_FILE) as path, h5py.File(path, "r") as file:
        ids = {split: file[split][()] for split in SPLITS}
        # These two, like `unmatched_negatives`, are left out when they are empty.
        retired = np.asarray(file.get("retired", ()), np.int64)
        negatives = np.asarray(file.get("negatives", ()), np.int32).reshape(-1, 3)
    with _reading(folder / LABELS_FILE) as path:
        labels = migrate.upgrade_labels(_read_json(path))
        data = Dataset(
            manifest["data"]["name"],
            pd.Index(labels["entities"], dtype=object),
            pd.Index(labels["relations"], dtype=object),
            ids,
            manifest["data"]["duplicates"],
        )
        data = replace(data, names=Names(**labels["names"]), retired=retired, negatives=negatives)
        data = replace(data, terms=Terms(**labels["terms"]))
        if unmatched := labels.get("unmatched_negatives"):
            rows = pd.DataFrame(unmatched, columns=COLUMNS, dtype=object)
            data = replace(data, unmatched_negatives=rows)
        data = replace(data, declarations=Declarations.from_json(labels["declarations"]))
        integrity.require_labels_fit(folder, data)
    return data


def _write_json(path: Path, document: Any) -> None:
    path.write_bytes(json.dumps(document, indent=1).encode() + b"\n")


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    """Report any failure within the block as damage to this file."""
    try:
        yield path
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zip, HDF5, JSON and Keras each fail in their own ways
        cause = str(error).partition("\n")[0][:200]
        raise InputError(
            f"{path} is missing or damaged ({cause}). Restore it, or train again."
        ) from error
