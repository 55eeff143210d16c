"""From whatever names some data (a path, a name, a DataFrame) to a `Dataset`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from kbfactor.data import named, nyt
from kbfactor.data.dataset import SPLITS, Dataset
from kbfactor.data.reading import frame_triples, read_triples
from kbfactor.data.splitting import hold_out
from kbfactor.errors import InputError, require_known, unknown_name

Source: TypeAlias = Dataset | pd.DataFrame | Mapping[str, pd.DataFrame] | str | os.PathLike[str]

_ENDINGS = [ending + gz for ending in (".txt", ".tsv", ".csv") for gz in ("", ".gz")]
_SPLIT_STEMS = {"train": ["train"], "valid": ["valid", "validation", "dev"], "test": ["test"]}
_HELD_OUT = {"valid": 0.1, "test": 0.1}


def load_dataset(data: Source, *, accept_terms: bool = False) -> Dataset:
    """Load a named data set, a folder of splits, or a dict of DataFrames by split.

    One file or DataFrame of triples is split here. `accept_terms` allows the download of a data
    set that comes with terms of use.
    """
    if isinstance(data, Dataset):
        return data
    if isinstance(data, pd.DataFrame):
        return hold_out(load_dataset({"train": data}), _HELD_OUT)
    if isinstance(data, Mapping):
        for split in data:
            require_known("split", split, SPLITS)
        if "train" not in data:
            raise InputError("The dict of splits needs a 'train' entry.")
        frames = {split: frame_triples(frame) for split, frame in data.items()}
        return Dataset.from_frames(frames, "DataFrame")

    path, name = Path(data).expanduser(), os.fspath(data).lower()
    if path.exists() and not path.is_dir():
        whole = Dataset.from_frames({"train": read_triples(path)}, path.name, path.resolve())
        return hold_out(whole, _HELD_OUT)
    # A folder that only shares a data set's name, such as a run, does not hide the data set.
    if path.is_dir() and (name not in named.NAMES or _split_files(path)):
        return _read_folder(path, path.resolve().name)
    if name not in named.NAMES:
        raise InputError(f"No file or folder {path}. {unknown_name('data set', name, named.NAMES)}")
    folder = named.locate(name, accept_terms)
    if name == nyt.NAME and (folder / nyt.ARCHIVE).exists():
        return Dataset.from_frames(nyt.read_splits(folder / nyt.ARCHIVE), name, folder.resolve())
    return _read_folder(folder, name)


def _read_folder(folder: Path, name: str) -> Dataset:
    files = _split_files(folder)
    if "train" not in files:
        raise InputError(
            f"{folder} has no training split. Add train.txt, train.tsv or train.csv, or give the "
            "path of one file of triples."
        )
    frames = {split: read_triples(path) for split, path in files.items()}
    return Dataset.from_frames(frames, name, folder.resolve())


def _split_files(folder: Path) -> dict[str, Path]:
    files = {}
    for split, stems in _SPLIT_STEMS.items():
        names = {stem + ending for stem in stems for ending in _ENDINGS}
        found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
        if len(found) > 1:
            raise InputError(
                f"{folder} holds both {found[0].name} and {found[1].name}. Keep one {split} file."
            )
        if found:
            files[split] = found[0]
    return files
