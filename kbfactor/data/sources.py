"""From whatever names some data (a path, a name, a DataFrame) to a `Dataset`."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from kbfactor.data import named, nyt
from kbfactor.data.dataset import SPLITS, Dataset, SplitPlan, find_triples
from kbfactor.data.formats.files import OTHER_ENDINGS, TEXT_ENDINGS, ReadOptions
from kbfactor.data.formats.table import TableSource
from kbfactor.data.names import names_for, read_names
from kbfactor.data.reading.header import COLUMNS
from kbfactor.data.reading.sanity_checks import check_first_row, check_order
from kbfactor.data.reading.triples import read_triples
from kbfactor.data.splits.splitting import divide
from kbfactor.errors import InputError, require_known, unknown_name

logger = logging.getLogger(__name__)

Source: TypeAlias = Dataset | Mapping[str, pd.DataFrame] | TableSource

_SPLIT_STEMS = {"train": ["train"], "valid": ["valid", "validation", "dev"], "test": ["test"]}


def load_dataset(data: Source, **options: Any) -> Dataset:
    """Load a named data set, a folder of splits, or a dict of DataFrames by split.

    One file or DataFrame of triples is split here. The `options` are `columns`, `encoding`,
    `sheet`, `skip_bad_rows`, `names`, `names_columns`, `split_seed` and `accept_terms`.
    """
    found = read_source(data, **options)
    is_split = isinstance(data, Dataset) and found.plan == data.plan
    return found if is_split else divide(found)


def read_source(
    data: Source,
    *,
    columns: str | Sequence[Any] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip_bad_rows: bool = False,
    names: TableSource | None = None,
    names_columns: str | Sequence[Any] | None = None,
    split_seed: int | None = None,
    accept_terms: bool = False,
) -> Dataset:
    """`load_dataset` without the splitting: one file's facts are all in `train`, with a `plan`."""
    options = ReadOptions(columns, encoding, sheet, skip_bad_rows)
    found = data if isinstance(data, Dataset) else _read(data, options, accept_terms)
    if split_seed is not None:
        if not found.plan:
            raise InputError(
                f"--split-seed is for one file, and {found.name} has its own splits. Leave it out, "
                "or draw new ones with `kbfactor split`."
            )
        found = replace(found, plan=replace(found.plan, seed=split_seed))
    if names is None and names_columns is not None:
        raise InputError("--names-columns is for the file of --names. Give that too.")
    if names is not None:
        found = with_names(found, names, replace(options, columns=names_columns, sheet=None))
    return found


def with_names(data: Dataset, names: TableSource, options: ReadOptions) -> Dataset:
    own = read_names(names, options, data.entities, data.relations)
    path = None if isinstance(names, pd.DataFrame) else Path(names).expanduser().resolve()
    return replace(data, names=data.names | own, names_source=path)


def split_files(folder: Path) -> dict[str, Path]:
    """A text file comes before one in another format."""
    files = {}
    for split, stems in _SPLIT_STEMS.items():
        for endings in (OTHER_ENDINGS, TEXT_ENDINGS):
            names = {stem + end + gz for stem in stems for end in endings for gz in ("", ".gz")}
            if found := sorted(path for path in folder.iterdir() if path.name.lower() in names):
                files[split] = found
    for split, (first, *others) in files.items():
        if others:
            raise InputError(
                f"{folder} holds both {first.name} and {others[0].name}. Keep one {split} file."
            )
    return {split: found[0] for split, found in files.items()}


def _read(
    data: Mapping[str, pd.DataFrame] | TableSource, options: ReadOptions, accept_terms: bool
) -> Dataset:
    if isinstance(data, pd.DataFrame):
        return _read_splits({"train": data}, options, "DataFrame", plan=SplitPlan())
    if isinstance(data, Mapping):
        for split in data:
            require_known("split", split, SPLITS)
        if "train" not in data:
            raise InputError("The dict of splits needs a 'train' entry.")
        return _read_splits(data, options, "DataFrame")

    path, name = Path(data).expanduser(), os.fspath(data).lower()
    if path.exists() and not path.is_dir():
        return _read_splits({"train": path}, options, path.name, path.resolve(), SplitPlan())
    # A folder that only shares a data set's name, such as a run, does not hide the data set.
    if path.is_dir() and (name not in named.NAMES or split_files(path)):
        return _read_folder(path, options, path.resolve().name)
    if name not in named.NAMES:
        raise InputError(f"No file or folder {path}. {unknown_name('data set', name, named.NAMES)}")
    folder = named.locate(name, accept_terms)
    if name == nyt.NAME and (folder / nyt.ARCHIVE).exists():
        return Dataset.from_frames(nyt.read_splits(folder / nyt.ARCHIVE), name, folder.resolve())
    return _read_folder(folder, options, name)


def _read_folder(folder: Path, options: ReadOptions, name: str) -> Dataset:
    files = split_files(folder)
    if "train" not in files:
        raise InputError(
            f"{folder} has no training split. Add train.txt, train.tsv or train.csv, or give the "
            "path of one file of triples."
        )
    return _read_splits(files, options, name, folder.resolve())


def _with_negatives(data: Dataset, negatives: list[tuple[str, ...]]) -> Dataset:
    if not negatives:
        return data
    rows = pd.DataFrame(negatives, columns=COLUMNS, dtype=object).drop_duplicates()
    ids = data.encode(rows)
    if unmatched := (ids < 0).any(axis=1).sum():
        logger.warning(
            "%s: %s of the negatives have a label that no fact has.", data.name, f"{unmatched:,}"
        )
    if len(both := rows[find_triples(ids, data.known()) >= 0]):
        logger.warning(
            "%s: %s triples are stated both true and false, and count as true. The first is %s.",
            *(data.name, f"{len(both):,}", both.iloc[0].tolist()),
        )
    return data.with_negatives(rows)


def _read_splits(
    tables: Mapping[str, TableSource],
    options: ReadOptions,
    name: str,
    source: Path | None = None,
    plan: SplitPlan | None = None,
) -> Dataset:
    # An empty DataFrame stands for a split that is not there, as in a Dataset's own.
    read = {
        split: read_triples(table, options)
        for split, table in tables.items()
        if split == "train" or not (isinstance(table, pd.DataFrame) and table.empty)
    }
    check_first_row(read["train"], options.columns is not None)
    check_order(read["train"], name)
    data = Dataset.from_frames({split: own.triples for split, own in read.items()}, name, source)
    data = _with_negatives(data, [row for own in read.values() for row in own.negatives])
    attributes = [own.attributes for own in read.values() if own.attributes is not None]
    names = {label: name for own in read.values() for label, name in own.names.items()}
    return replace(
        data,
        plan=None if read["train"].is_sheet else plan,  # what a curator accepted is to be learned
        set_aside=sum((own.set_aside for own in read.values()), Counter[str]()),
        attributes=pd.concat(attributes, ignore_index=True) if attributes else None,
        names=names_for(names, {}, data.entities, data.relations),
    )
