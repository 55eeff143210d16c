"""Which files or objects make up some DATA, and which split each belongs to."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError, require_known, unknown_name
from kbfactor.data import named
from kbfactor.data.dataset import SPLITS, Dataset
from kbfactor.data.formats.files import (
    ARCHIVE_ENDINGS,
    OTHER_ENDINGS,
    TEXT_ENDINGS,
    archive_around,
    ending_of,
    file_of,
    files_in,
    is_archive,
    is_data_file,
    is_file,
    is_pipe,
    name_parts,
    require_named_format,
)
from kbfactor.data.formats.table import EdgeSource, FilePart, is_graph
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.neo4j_files import with_header_files
from kbfactor.data.reading.workbooks import sorted_sheets

NEGATIVES = "known_negatives.csv"  # which `kbfactor split` writes beside the splits

# Where a folder has both, a word of the first group comes before one of the second.
_WORDS = {
    "train": (["train"], ["training"]),
    "valid": (["valid", "validation", "dev"], ["val"]),
    "test": (["test"], ["testing"]),
}
_SPLIT_NAME = re.compile(
    r"(.*[-_. ]|)(train|training|valid|validation|dev|val|test|testing)([-_. ].*|2id|)"
)
_NOT_EDGES = re.compile(
    r"(.*[-_.])?(nodes|entities|names|attributes|literals|metadata)|.*(2id|_ids)|(entity|relation)2.*"
)


@dataclass
class Parts:
    """The files or objects that make up some data, before any is read."""

    name: str
    parts: list[tuple[str, EdgeSource]]  # each with its split
    has_splits: bool = False
    paths: list[Path] = field(default_factory=list)  # as the user gave them
    beside: list[Path] = field(default_factory=list)  # all the files of a folder
    is_quiet: bool = False  # a named data set is known to read right
    node_sheets: list[FilePart] = field(default_factory=list)


def locate(data: Any, accept_terms: bool) -> Parts | Dataset:
    """Return what to read for this DATA.

    The one data set with a format of its own is read at once.
    """
    if isinstance(data, Mapping):
        for split in data:
            require_known("split", split, SPLITS)
        if "train" not in data:
            raise InputError("The dict of splits needs a 'train' entry.")
        # An empty DataFrame stands for a split that is not there, as in a Dataset's own.
        given = [(s, source) for s, source in data.items() if s == "train" or not _is_empty(source)]
        return Parts("DataFrame", given, has_splits=True)
    if isinstance(data, list | tuple) and data and all(map(is_path, data)):
        return _of_list(data) if len(data) > 1 else locate(data[0], accept_terms)
    if not is_path(data):
        kind = (
            "DataFrame" if isinstance(data, pd.DataFrame) else "graph" if is_graph(data) else "list"
        )
        return Parts(kind, [("train", data)])

    path = Path(data).expanduser()
    name = os.fspath(data).lower()
    # An archive of one data file is that file. One of several, or a folder in one, is a folder.
    if is_archive(path) and sum(map(is_data_file, files := files_in(path))) > 1:
        return _of_folder(path, files, path.name)
    if archive_around(path) and (files := files_in(path)):
        return _of_folder(path, files, path.name)
    if is_file(path):
        return Parts(path.name, [("train", path)], paths=[path])
    # A folder that only shares a data set's name, such as a run, does not hide the data set.
    if path.is_dir() and (name not in named.NAMES or split_files(files_in(path), path)):
        return _of_folder(path, files_in(path), path.resolve().name)
    if name not in named.NAMES:
        raise InputError(f"No file or folder {path}. {unknown_name('data set', name, named.NAMES)}")
    folder = named.locate(name, accept_terms)
    if name == named.NAME and (folder / named.ARCHIVE).exists():
        return Dataset.from_frames(
            named.read_splits(folder / named.ARCHIVE), name, folder.resolve()
        )
    return replace(_of_folder(folder, files_in(folder), name), is_quiet=True)


def as_tables(source: Parts, options: ReadOptions) -> Parts:
    """Return the parts with one for each sheet of facts, and with Neo4j's headers beside theirs."""
    given = with_header_files([part for _, part in source.parts], is_in_order=not source.beside)
    found = replace(source, parts=[], node_sheets=[])
    for (split, _), part in zip(source.parts, given, strict=True):
        path = file_of(part)
        if not path or is_pipe(path) or options.sheet is not None or ending_of(path) != ".xlsx":
            found.parts += [] if part is None else [(split, part)]
            continue
        require_named_format(path)
        facts, nodes = sorted_sheets(path, options)
        found.node_sheets += [FilePart(path, title) for title in nodes]
        splits = [_split_named(title) for title in facts]
        if len(source.parts) == 1 and "train" in splits and len(facts) > 1:
            found.has_splits = True
        else:
            splits = [None] * len(facts)
        found.parts += [(x or split, FilePart(path, y)) for x, y in zip(splits, facts, strict=True)]
        found.parts += [] if facts else [(split, part)]
    return found


def _split_named(title: str) -> str | None:
    words = ((split, [*usual, *rarer]) for split, (usual, rarer) in _WORDS.items())
    return next((split for split, names in words if title.strip().lower() in names), None)


def _of_folder(folder: Path, files: list[Path], name: str) -> Parts:
    splits = split_files(files, folder)
    parts: list[tuple[str, EdgeSource]] = [*splits.items()]
    if not splits:
        parts = [("train", path) for path in _edge_files(files)]
    if "train" not in dict(parts):
        raise InputError(
            f"{folder} has no training split. Add train.txt, train.tsv or train.csv, or give the "
            "path of one file of triples."
        )
    parts += [("train", path) for path in files if splits and path.name == NEGATIVES]
    return Parts(name, parts, bool(splits), [folder], files)


def _of_list(given: Sequence[Any]) -> Parts:
    """Return the files as splits if they are named so, and otherwise as parts of one graph."""
    paths = list(dict.fromkeys(Path(path).expanduser() for path in given))
    for path in paths:
        if not is_file(path):
            raise InputError(f"No file {path}. Give one folder or name, or any number of files.")
    splits = {path: split for split, path in split_files(paths, "The list").items()}
    has_splits = "train" in splits.values()
    parts = [(splits.get(path, "train") if has_splits else "train", path) for path in paths]
    return Parts(f"{paths[0].name} and {len(paths) - 1} more", [*parts], has_splits, paths)


def stem_of(path: Path) -> str:
    """Return the name without the endings of its format, its compression and its archive."""
    packing = [ending for ending in ARCHIVE_ENDINGS if path.name.lower().endswith(ending)]
    plain = Path(path.name[: -len(packing[0])] if packing else path.name)
    stem, ending = name_parts(plain)
    return stem if not packing or ending in TEXT_ENDINGS + OTHER_ENDINGS else plain.name


def split_files(files: Sequence[Path], where: object) -> dict[str, Path]:
    """Return the file of each split. All are named alike, as `wn-train` and `wn-test` are."""
    matches = {
        path: match.groups()
        for path in files
        if (is_data_file(path) or not path.suffix)
        and (match := _SPLIT_NAME.fullmatch(stem_of(path).lower()))
    }
    trains = {(a, b) for a, word, b in matches.values() if word.startswith("train")}
    others = {(a, b) for a, word, b in matches.values() if not word.startswith("train")}
    if ("", "") in trains or not (trains and others):
        # With no other split beside it, `by_train.csv` is no more than a list of edges.
        forms = {("", "")} if ("", "") in trains else {("", ""), ("", "2id")}
    else:
        forms = trains & others or trains | others
    found = {}
    for split, (usual, rarer) in _WORDS.items():
        ranks = {
            path: (word in rarer, name_parts(path)[1] not in TEXT_ENDINGS)
            for path, (before, word, after) in matches.items()
            if word in usual + rarer and (before, after) in forms
        }
        best = [path for path, rank in ranks.items() if rank == min(ranks.values())]
        if len(best) > 1:
            first, second = (
                path if best[0].parent != best[1].parent else path.name for path in best[:2]
            )
            raise InputError(f"{where} holds both {first} and {second}. Keep one {split} file.")
        if best:
            found[split] = best[0]
    return found


def _edge_files(files: Sequence[Path]) -> list[Path]:
    """Return the files that may be lists of edges, in a folder that has no splits."""
    return [
        path
        for path in files
        if is_data_file(path)
        and name_parts(path)[1] != ".json"  # which is more often a folder's settings
        and not _NOT_EDGES.fullmatch(stem_of(path).lower())
    ]


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_empty(source: Any) -> bool:
    return isinstance(source, pd.DataFrame | np.ndarray | list) and not len(source)
