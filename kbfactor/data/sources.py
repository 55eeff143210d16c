"""From whatever names some data (paths, a name, a Python object) to a `Dataset`."""

import logging
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.options import takes
from kbfactor.data.dataset import Dataset, SplitPlan, find_triples
from kbfactor.data.formats.files import is_data_file, on_disk, the_file
from kbfactor.data.formats.table import EdgeSource, FilePart, TableSource, listed
from kbfactor.data.locating import NEGATIVES, Parts, as_tables, is_path, locate, stem_of
from kbfactor.data.name_tables import NamesSource, NameTable, read_name_tables, with_name_tables
from kbfactor.data.names import names_for
from kbfactor.data.node_tables import kgx_node_files, with_node_data, without_columns
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading import values
from kbfactor.data.reading.edge_tables import Purpose
from kbfactor.data.reading.neo4j_files import header_stem
from kbfactor.data.reading.parsed_files import ParsedFile, as_one_graph
from kbfactor.data.reading.sanity_checks import NodeTableError, check_spellings
from kbfactor.data.reading.triples import read_part
from kbfactor.data.schema import Declarations
from kbfactor.data.splits.splitting import divide

logger = logging.getLogger(__name__)

Source: TypeAlias = Dataset | Mapping[str, EdgeSource] | EdgeSource

_UNNAMED_RELATION = "linked_to"  # of pairs that come from no file
_MAX_FILES_LISTED = 12


@takes(ReadOptions)
def load_dataset(data: Source, options: ReadOptions) -> Dataset:
    """Read a knowledge base, and split it unless it comes with its own splits.

    Args:
        data: A file, a list of files, a folder, an archive, or the name of a data set such as
            `"geo"`. It may also be a DataFrame, a list of tuples, a NumPy array, a NetworkX
            graph, or a dict of those with the keys `train`, `valid` and `test`.

    Returns:
        The facts in their splits, as the DataFrames `train`, `valid` and `test`.

    Example:
        >>> kbfactor.load_dataset("geo")
        <Dataset geo: 2,226 entities, 7 relations; 3,703 train, 464 valid, 463 test>
    """
    found = read_source(data, options)
    is_split = isinstance(data, Dataset) and found.plan == data.plan
    return found if is_split else divide(found)


def read_source(data: Source, options: ReadOptions, keep_rows: bool = False) -> Dataset:
    """Read without splitting: facts that are still to be split are in `train`, with a `plan`.

    With `keep_rows`, the result has `parsed_files`.
    """
    if options.records:
        raise InputError(
            "A table of records has no facts, which this command needs. `duplicates`, `match`, "
            "`review`, `verdicts` and `export --accepted` read one."
        )
    if options.names is None and options.names_columns is not None:
        raise InputError("--names-columns is for the file of --names. Give that too.")
    if options.relation_name is not None and not str(options.relation_name).strip():
        raise InputError("--relation-name is empty. Give the relation a name, such as cites.")
    if options.split_by_time is not None and options.split_seed is not None:
        raise InputError("--split-by-time draws nothing at random, so leave out --split-seed.")
    tables = read_name_tables(
        options.names, replace(options, columns=options.names_columns, sheet=None)
    )
    nodes = options.nodes
    found = data if isinstance(data, Dataset) else locate(data, options.accept_terms)
    if isinstance(found, Parts):
        found = as_tables(found, options)
        nodes = kgx_node_files(found.beside, options) if nodes is None else nodes
        nodes = [*found.node_sheets, *listed(nodes)]
        found = _read(found, options, tables)
        found = found if keep_rows else replace(found, parsed_files=())
    elif options.split_by_time is not None:
        raise InputError(
            f"{found.name} keeps no dates. Give --split-by-time the file that has them."
        )
    if options.split_seed is not None:
        if not found.plan:
            raise InputError(
                f"--split-seed is for one file, and {found.name} has its own splits. Leave it out, "
                "or draw new ones with `kbfactor split`."
            )
        found = replace(found, plan=replace(found.plan, seed=options.split_seed))
    found = with_node_data(found, nodes, options.attributes, options.for_other_tables)
    found = with_name_tables(without_columns(found, options.skip_columns), tables)
    return with_schema(found, options.schema, options.for_other_tables)


def with_schema(data: Dataset, source: TableSource | None, options: ReadOptions) -> Dataset:
    """Return the data with the corrections of `--schema`, if there are any."""
    if source is None:
        return data
    from kbfactor.data.schema.corrections import corrected  # it imports the writers, which read

    return corrected(data, source, options)


def with_names(data: Dataset, names: NamesSource, options: ReadOptions) -> Dataset:
    """Return the data with the names and kinds in these tables."""
    return with_name_tables(data, read_name_tables(names, options))


def _read(source: Parts, options: ReadOptions, tables: list[NameTable]) -> Dataset:
    """Read all the parts as one data set."""
    parts = _readings(source, options)
    readings = [reading for _, _, reading in parts]
    terms = as_one_graph(readings, [(x.id_space, x.rows) for x in tables], source.has_splits)

    by_time = options.split_by_time is not None
    frames: dict[str, list[pd.DataFrame]] = {}
    for split, _, reading in parts:
        if len(reading.triples):
            frames.setdefault("train" if by_time else split, []).append(reading.triples)
    if "train" not in frames:
        has_negatives = any(len(reading.negatives) for reading in readings)
        cause = "marks every row as false" if has_negatives else "states no fact"
        raise InputError(f"{source.name} {cause}, so there is nothing to train on.")
    joined = {split: pd.concat(rows) for split, rows in frames.items()}
    paths = [on_disk(path) for path in source.paths]
    data = Dataset.from_frames(joined, source.name, paths[0] if paths else None)
    if not source.is_quiet:
        _say_how(source, parts, data)
        check_spellings(data.name, "entities", data.entities)
        check_spellings(data.name, "relations", data.relations)
    data = _with_negatives(data, pd.concat([reading.negatives for reading in readings]))
    if by_time:
        times = values.in_time_order([time for reading in readings for time in reading.times])
        order = np.argsort(times.codes, kind="stable")
        earliest = order[find_triples(data.ids["train"], data.encode(joined["train"])[order])]
        data = replace(data, times=times[earliest])

    names = {label: name for reading in readings for label, name in reading.names.items()}
    kinds = {label: kind for reading in readings for label, kind in reading.kinds.items()}
    data = data.with_attributes(pd.concat([reading.attributes for reading in readings]))
    # An ontology's term is an entity even before it has a fact.
    entities = (data.with_described() if terms.is_ontology else data).entities
    # What a curator accepted is to be learned, so a sheet is not split.
    is_whole = not source.has_splits and not all(reading.is_sheet for reading in readings)
    return replace(
        data,
        plan=SplitPlan() if is_whole or by_time else None,
        set_aside=sum((reading.set_aside for reading in readings), Counter[str]()),
        names=names_for(names, kinds, entities, data.relations),
        declarations=reduce(or_, (reading.declarations for reading in readings), Declarations()),
        other_sources=tuple(paths[1:]),
        terms=terms,
        parsed_files=tuple(readings),
    )


def _readings(source: Parts, options: ReadOptions) -> list[tuple[str, EdgeSource, ParsedFile]]:
    """Return each part's split, its source, and what it holds."""
    found = []
    order = None
    for split, part in sorted(source.parts, key=lambda entry: entry[0] != "train"):
        is_ours = isinstance(part, Path) and source.paths and part.name == NEGATIVES
        part_options = ReadOptions() if is_ours else options
        relation = _relation_of_pairs(source, part)
        purpose = Purpose(relation=relation, checks_guesses=split == "train", order=order)
        try:
            reading = read_part(part, part_options, purpose)
            found.append((split, part, reading))
            order = order or reading.order
        except NodeTableError:
            is_last_hope = not found and part is source.parts[-1][1]
            if source.has_splits or not source.beside or is_last_hope:
                raise
    pairs = {reading.is_pairs: reading.name for *_, reading in found if len(reading.triples)}
    if source.has_splits and len(pairs) > 1 and options.relation_name is None:
        raise InputError(
            f"{pairs[False]} has a column of relations, and {pairs[True]} has none. Add one, or "
            "name the relation of those pairs with --relation-name."
        )
    if options.relation_name is not None and not any(reading.is_pairs for *_, reading in found):
        raise InputError(
            f"--relation-name is for a list of pairs, and {source.name} has a relation in each "
            "row. Leave it out, or give --columns only the head and the tail."
        )
    return found


def _relation_of_pairs(source: Parts, part: EdgeSource) -> str:
    """Return the relation that a part holds if it has no column of relations."""
    if not (isinstance(part, Path | FilePart) and source.paths):
        return _UNNAMED_RELATION
    if source.has_splits:  # the pairs in all the splits have one relation, so the whole names it
        is_whole = source.beside or isinstance(part, FilePart)
        whole = source.paths[0] if is_whole else source.paths[0].parent
        return stem_of(whole.resolve()) or _UNNAMED_RELATION
    if isinstance(part, FilePart):
        if part.sheet and len(source.parts) > 1 and not re.fullmatch(r"\w+ ?\d+", part.sheet):
            return part.sheet
        if part.header and header_stem(part.header):
            return header_stem(part.header)
    return stem_of(the_file(Path(part))) or _UNNAMED_RELATION


def _say_how(source: Parts, parts: list[tuple[str, EdgeSource, ParsedFile]], data: Dataset) -> None:
    """Tell the user how each file was read, and which were not."""
    for _, part, reading in parts:
        rows = reading.triples
        if len(rows) and (is_path(part) or reading.is_pairs):
            sizes = len(data.ids["train"]), len(data.entities), len(data.relations)
            if len(parts) > 1:
                entities = {*rows["head"].tolist(), *rows["tail"].tolist()}
                sizes = len(rows.drop_duplicates()), len(entities), len(set(rows["relation"]))
            nouns = ("fact", "facts"), ("entity", "entities"), ("relation", "relations")
            counts = (f"{n:,} {noun[n != 1]}" for n, noun in zip(sizes, nouns, strict=True))
            logger.warning(
                "%s: read %s. It has %s, %s and %s. The first fact is %s.",
                reading.name,
                reading.how,
                *counts,
                [label[:200] for label in rows.iloc[0]],
            )
    used = {Path(part) for _, part, _ in parts if isinstance(part, str | os.PathLike)}
    used.update(path for *_, reading in parts for path in reading.id_tables)
    unread = [path.name for path in source.beside if is_data_file(path) and path not in used]
    if unread:
        unlisted = len(unread) - _MAX_FILES_LISTED
        more = f" and {unlisted:,} more" if unlisted > 0 else ""
        logger.warning(
            "%s also holds %s%s, from which no facts were read. For a table of nodes, pass "
            "--nodes or --names.",
            source.paths[0],
            unread[:_MAX_FILES_LISTED],
            more,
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
    if len(both := rows[data.contains(ids)]):
        logger.warning(
            "%s: %s triples are stated both true and false, and count as true. The first is %s.",
            data.name,
            f"{len(both):,}",
            both.iloc[0].tolist(),
        )
    return data.with_negatives(rows)
