"""Checks that the files in a run's folder belong together.

A run records a checksum of each file. Where an old run has none, we can only check that the sizes
of its parts agree.
"""

from hashlib import file_digest
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Dataset, Facts
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.reranker.embeddings.model import FORMS, scorer_configs
from kbfactor.store.folder import LABELS_FILE, MANIFEST, MODEL_FILE, SPLITS_FILE


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def require_checksum(path: Path, expected: str) -> None:
    if checksum(path) != expected:
        raise InputError(
            f"{path} is not the file that this run saved: it is damaged, was edited, or comes from "
            "another run. Restore it, or train again. To keep a changed model, use `run.save`."
        )


def require_labels_fit(folder: Path, data: Dataset) -> None:
    """Raise an error unless each id has a label, since the compiled loops trust their ids."""
    triples = np.vstack([data.known(), data.negatives])
    used = triples[:, [HEAD, TAIL]].max() + 1, triples[:, RELATION].max() + 1
    if triples.min() < 0 or used != (len(data.entities), len(data.relations)):
        _refuse(folder, LABELS_FILE, SPLITS_FILE, "their entities or relations")


def require_model_fits(
    folder: Path, config: dict[str, Any], facts: Facts, settings: Settings
) -> None:
    """Raise an error unless the model's sizes and settings are those of the run."""
    scorers = scorer_configs(config)
    # A plugin may make what it likes of its settings, so those are checked for built-in scorers.
    if scorers.keys() & FORMS.keys() != FORMS.keys() & settings.scorers:
        _refuse(folder, MODEL_FILE, MANIFEST, "the model")
    for scorer, layer in scorers.items():
        for name in ("entity_count", "relation_count"):
            if layer.get(name, getattr(facts, name)) != getattr(facts, name):
                _refuse(folder, MODEL_FILE, SPLITS_FILE, f"the {name.replace('_', ' ')}")
        for name in ("dim", "seed"):
            if scorer in FORMS and layer[name] != getattr(settings, name):
                _refuse(folder, MODEL_FILE, MANIFEST, f"--{name}")


def _refuse(folder: Path, first: str, second: str, what: str) -> NoReturn:
    raise InputError(
        f"{folder / first} and {second} differ in {what}, so one of them is damaged or comes from "
        "another run. Restore it, or train again."
    )
