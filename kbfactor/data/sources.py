"""From whatever names some data (paths, a name, a Python object) to a `Dataset`."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kbfactor.data import dates, folders, named, nyt
from kbfactor.data.dataset import SPLITS, Dataset, SplitPlan, find_triples
from kbfactor.data.formats import archives
from kbfactor.data.formats.files import ReadOptions, files_in, is_data_file, is_file, the_file
from kbfactor.data.formats.table import EdgeSource, TableSource, is_graph
from kbfactor.data.names import NameTable, matched_names, names_for, read_name_table
from kbfactor.data.reading.numbering import separate_id_spaces
from kbfactor.data.reading.sanity_checks import NodeTableError
from kbfactor.data.reading.triples import Reading, read_graph
from kbfactor.data.splits.splitting import divide
from kbfactor.errors import InputError, require_known, unknown_name

logger = logging.getLogger(__name__)

Source: TypeAlias = Dataset | Mapping[str, EdgeSource] | EdgeSource
NamesSource: TypeAlias = TableSource | Sequence[TableSource]

_UNNAMED_RELATION = "linked_to"  # of pairs that come from no file
_MAX_FILES_LISTED = 12


def load_dataset(data: Source, **options: Any) -> Dataset:
    """Read a knowledge base, and split it unless it comes with its own splits.

    Args:
        data: A file, a list of files, a folder, an archive, or the name of a data set such as
            `"geo"`. It may also be a DataFrame, a list of tuples, a NumPy array, a NetworkX
            graph, or a dict of those with the keys `train`, `valid` and `test`.
        **options: How to read it: `columns`, `relation_name`, `encoding`, `sheet`,
            `skip_bad_rows`, `names`, `names_columns`, `split_seed`, `split_by_time` and
            `accept_terms`. Each is the option of `kbfactor stats` with that name.

    Returns:
        The facts in their splits, as the DataFrames `train`, `valid` and `test`.

    Example:
        >>> kbfactor.load_dataset("geo")
        <Dataset geo: 2,226 entities, 7 relations; 3,703 train, 464 valid, 463 test>
    """
    found = read_source(data, **options)
    is_split = isinstance(data, Dataset) and found.plan == data.plan
    return found if is_split else divide(found)


def read_source(
    data: Source,
    *,
    columns: str | Sequence[Any] | None = None,
    relation_name: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip_bad_rows: bool = False,
    names: NamesSource | None = None,
    names_columns: str | Sequence[Any] | None = None,
    split_seed: int | None = None,
    split_by_time: str | int | None = None,
    accept_terms: bool = False,
) -> Dataset:
    """`load_dataset` without the splitting: facts to be split are all in `train`, with a `plan`."""
    options = ReadOptions(columns, encoding, sheet, skip_bad_rows, relation_name, split_by_time)
    if names is None and names_columns is not None:
        raise InputError("--names-columns is for the file of --names. Give that too.")
    if relation_name is not None and not str(relation_name).strip():
        raise InputError("--relation-name is empty. Give the relation a name, such as cites.")
    if split_by_time is not None and split_seed is not None:
        raise InputError("--split-by-time draws nothing at random, so leave out --split-seed.")
    tables = _name_tables(names, replace(options, columns=names_columns, sheet=None))
    found = data if isinstance(data, Dataset) else _located(data, accept_terms)
    if isinstance(found, _Parts):
        found = _read(found, options, tables)
    elif split_by_time is not None:
        raise InputError(
            f"{found.name} keeps no dates. Give --split-by-time the file that has them."
        )
    if split_seed is not None:
        if not found.plan:
            raise InputError(
                f"--split-seed is for one file, and {found.name} has its own splits. Leave it out, "
                "or draw new ones with `kbfactor split`."
            )
        found = replace(found, plan=replace(found.plan, seed=split_seed))
    return _named(found, tables)


def with_names(data: Dataset, names: NamesSource, options: ReadOptions) -> Dataset:
    return _named(data, _name_tables(names, options))


@dataclass
class _Parts:
    """The files or objects that make up some data, before any is read."""

    name: str
    parts: list[tuple[str, EdgeSource]]  # each with its split
    has_splits: bool = False
    paths: list[Path] = field(default_factory=list)  # as the user gave them
    beside: list[Path] = field(default_factory=list)  # all the files of a folder
    is_quiet: bool = False  # a named data set is known to read right


def _located(data: Any, accept_terms: bool) -> "_Parts | Dataset":
    if isinstance(data, Mapping):
        for split in data:
            require_known("split", split, SPLITS)
        if "train" not in data:
            raise InputError("The dict of splits needs a 'train' entry.")
        # An empty DataFrame stands for a split that is not there, as in a Dataset's own.
        given = [(s, own) for s, own in data.items() if s == "train" or not _is_empty(own)]
        return _Parts("DataFrame", given, has_splits=True)
    if isinstance(data, list | tuple) and data and all(map(_is_path, data)):
        return _of_list(data) if len(data) > 1 else _located(data[0], accept_terms)
    if not _is_path(data):
        kind = (
            "DataFrame" if isinstance(data, pd.DataFrame) else "graph" if is_graph(data) else "list"
        )
        return _Parts(kind, [("train", data)])

    path, name = Path(data).expanduser(), os.fspath(data).lower()
    # An archive of one data file is that file. One of several, or a folder in one, is a folder.
    if archives.is_archive(path) and sum(map(is_data_file, files := files_in(path))) > 1:
        return _of_folder(path, files, path.name)
    if archives.archive_around(path) and (files := files_in(path)):
        return _of_folder(path, files, path.name)
    if is_file(path):
        return _Parts(path.name, [("train", path)], paths=[path])
    # A folder that only shares a data set's name, such as a run, does not hide the data set.
    if path.is_dir() and (name not in named.NAMES or folders.split_files(files_in(path), path)):
        return _of_folder(path, files_in(path), path.resolve().name)
    if name not in named.NAMES:
        raise InputError(f"No file or folder {path}. {unknown_name('data set', name, named.NAMES)}")
    folder = named.locate(name, accept_terms)
    if name == nyt.NAME and (folder / nyt.ARCHIVE).exists():
        return Dataset.from_frames(nyt.read_splits(folder / nyt.ARCHIVE), name, folder.resolve())
    return replace(_of_folder(folder, files_in(folder), name), is_quiet=True)


def _of_folder(folder: Path, files: list[Path], name: str) -> _Parts:
    splits = folders.split_files(files, folder)
    parts: list[tuple[str, EdgeSource]] = [*splits.items()]
    if not splits:
        parts = [("train", path) for path in folders.edge_files(files)]
    if "train" not in dict(parts):
        raise InputError(
            f"{folder} has no training split. Add train.txt, train.tsv or train.csv, or give the "
            "path of one file of triples."
        )
    parts += [("train", path) for path in files if splits and path.name == folders.NEGATIVES]
    return _Parts(name, parts, bool(splits), [folder], files)


def _of_list(given: Sequence[Any]) -> _Parts:
    """Files named like splits are the splits. Otherwise they are parts of one graph."""
    paths = list(dict.fromkeys(Path(own).expanduser() for own in given))
    for path in paths:
        if not is_file(path):
            raise InputError(f"No file {path}. Give one folder or name, or any number of files.")
    splits = {path: split for split, path in folders.split_files(paths, "The list").items()}
    has_splits = "train" in splits.values()
    parts = [(splits.get(path, "train") if has_splits else "train", path) for path in paths]
    return _Parts(f"{paths[0].name} and {len(paths) - 1} more", [*parts], has_splits, paths)


def _read(source: _Parts, options: ReadOptions, tables: list[NameTable]) -> Dataset:
    parts = _readings(source, options)
    readings = [reading for _, _, reading in parts]
    separate_id_spaces(readings, [(table.id_space, table.rows) for table in tables])

    by_time = options.split_by_time is not None
    frames: dict[str, list[pd.DataFrame]] = {}
    for split, _, reading in parts:
        if len(reading.triples):
            frames.setdefault("train" if by_time else split, []).append(reading.triples)
    if "train" not in frames:
        raise InputError(f"{source.name} marks every row as false, so it has no fact to train on.")
    joined = {split: pd.concat(own) for split, own in frames.items()}
    paths = [(archives.archive_around(path) or path).resolve() for path in source.paths]
    data = Dataset.from_frames(joined, source.name, paths[0] if paths else None)
    if not source.is_quiet:
        _say_how(source, parts, data)
    data = _with_negatives(data, pd.concat([reading.negatives for reading in readings]))
    if by_time:
        times = dates.in_time_order([time for reading in readings for time in reading.times])
        order = np.argsort(times.codes, kind="stable")
        earliest = order[find_triples(data.ids["train"], data.encode(joined["train"])[order])]
        data = replace(data, times=times[earliest])

    attributes = [own.attributes for own in readings if own.attributes is not None]
    names = {label: name for own in readings for label, name in own.names.items()}
    kinds = {label: kind for own in readings for label, kind in own.kinds.items()}
    # What a curator accepted is to be learned, so a sheet is not split.
    is_whole = not source.has_splits and not all(own.is_sheet for own in readings)
    return replace(
        data,
        plan=SplitPlan() if is_whole or by_time else None,
        set_aside=sum((own.set_aside for own in readings), Counter[str]()),
        attributes=pd.concat(attributes, ignore_index=True) if attributes else None,
        names=names_for(names, kinds, data.entities, data.relations),
        other_sources=tuple(paths[1:]),
    )


def _readings(source: _Parts, options: ReadOptions) -> list[tuple[str, EdgeSource, Reading]]:
    found = []
    for split, part in source.parts:
        own, relation = options, _UNNAMED_RELATION
        if isinstance(part, Path) and source.paths:
            # The pairs in all the splits have one relation, so the folder names it.
            whole = (source.paths[0] if source.beside else source.paths[0].parent).resolve()
            relation = folders.stem_of(whole if source.has_splits else the_file(part)) or relation
            own = ReadOptions() if part.name == folders.NEGATIVES else options
        try:
            found.append((split, part, read_graph(part, own, relation, split == "train")))
        except NodeTableError:
            if (
                source.has_splits
                or not source.beside
                or (not found and part is source.parts[-1][1])
            ):
                raise
    pairs = {own.is_pairs: own.name for *_, own in found if len(own.triples)}
    if source.has_splits and len(pairs) > 1 and options.relation_name is None:
        raise InputError(
            f"{pairs[False]} has a column of relations, and {pairs[True]} has none. Add one, or "
            "name the relation of those pairs with --relation-name."
        )
    if options.relation_name is not None and not any(own.is_pairs for *_, own in found):
        raise InputError(
            f"--relation-name is for a list of pairs, and {source.name} has a relation in each "
            "row. Leave it out, or give --columns only the head and the tail."
        )
    return found


def _say_how(source: _Parts, parts: list[tuple[str, EdgeSource, Reading]], data: Dataset) -> None:
    for _, part, reading in parts:
        rows = reading.triples
        if len(rows) and (_is_path(part) or reading.is_pairs):
            sizes = len(data.ids["train"]), len(data.entities), len(data.relations)
            if len(parts) > 1:
                entities = {*rows["head"].tolist(), *rows["tail"].tolist()}
                sizes = len(rows.drop_duplicates()), len(entities), len(set(rows["relation"]))
            nouns = ("fact", "facts"), ("entity", "entities"), ("relation", "relations")
            counts = (f"{n:,} {noun[n != 1]}" for n, noun in zip(sizes, nouns, strict=True))
            logger.warning(
                "%s: read %s. It has %s, %s and %s. The first fact is %s.",
                *(reading.name, reading.how, *counts, [label[:200] for label in rows.iloc[0]]),
            )
    used = {path for _, part, own in parts for path in (part, *own.id_tables) if _is_path(path)}
    unread = [path.name for path in source.beside if is_data_file(path) and path not in used]
    if unread:
        more = f" and {len(unread) - _MAX_FILES_LISTED:,} more" * (len(unread) > _MAX_FILES_LISTED)
        logger.warning(
            "%s also holds %s%s, from which no facts were read. Names come from --names.",
            *(source.paths[0], unread[:_MAX_FILES_LISTED], more),
        )


def _with_negatives(data: Dataset, rows: pd.DataFrame) -> Dataset:
    if rows.empty:
        return data
    rows = rows.drop_duplicates()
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


def _name_tables(names: NamesSource | None, options: ReadOptions) -> list[NameTable]:
    listed = names if isinstance(names, list | tuple) else [] if names is None else [names]
    return [read_name_table(source, options) for source in listed]


def _named(data: Dataset, tables: list[NameTable]) -> Dataset:
    if not tables:
        return data
    own = matched_names(tables, data.entities, data.relations)
    paths = tuple(table.path for table in tables if table.path)
    return replace(data, names=data.names | own, other_sources=data.other_sources + paths)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_empty(source: Any) -> bool:
    return isinstance(source, pd.DataFrame | np.ndarray | list) and not len(source)
