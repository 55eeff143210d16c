"""Checks that the files in a run's folder belong together.

A run of format 4 or later records a checksum of each file. For an older one, we can only check that
the sizes of its parts agree.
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
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def require_checksum(path: Path, expected: str) -> None:
    if checksum(path) != expected:
        raise InputError(
            f"{path} is not the file that this run saved: it is damaged, was edited, or comes from "
            "another run. Restore it, or train again. To keep a changed model, use `run.save`."
        )


def require_labels_fit(folder: Path, data: Dataset) -> None:
    """The compiled loops trust their ids, so each one must have a label."""
    triples = np.vstack([data.known(), data.negatives])
    used = triples[:, [HEAD, TAIL]].max() + 1, triples[:, RELATION].max() + 1
    if triples.min() < 0 or used != (len(data.entities), len(data.relations)):
        _refuse(folder, LABELS_FILE, SPLITS_FILE, "their entities or relations")


def require_model_fits(
    folder: Path, config: dict[str, Any], facts: Facts, settings: Settings
) -> None:
    scorers = scorer_configs(config)
    # A plugin may make what it likes of its settings, so those are checked for built-in scorers.
    if scorers.keys() & FORMS.keys() != FORMS.keys() & settings.scorers:
        _refuse(folder, MODEL_FILE, MANIFEST, "the model")
    for scorer, own in scorers.items():
        for name in ("entity_count", "relation_count"):
            if own.get(name, getattr(facts, name)) != getattr(facts, name):
                _refuse(folder, MODEL_FILE, SPLITS_FILE, f"the {name.replace('_', ' ')}")
        for name in ("dim", "seed"):
            if scorer in FORMS and own[name] != getattr(settings, name):
                _refuse(folder, MODEL_FILE, MANIFEST, f"--{name}")


def _refuse(folder: Path, first: str, second: str, what: str) -> NoReturn:
    raise InputError(
        f"{folder / first} and {second} differ in {what}, so one of them is damaged or comes from "
        "another run. Restore it, or train again."
    )
