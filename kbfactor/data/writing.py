"""`kbfactor.split`: a split as files that read back as they were."""

import csv
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kbfactor.data.dataset import SPLITS, Dataset, SplitPlan
from kbfactor.data.delimited import OPENING_LINES, unquote
from kbfactor.data.header import COLUMNS, may_head_a_column
from kbfactor.data.sources import Source, read_source, split_files
from kbfactor.data.splitting import divide
from kbfactor.errors import InputError
from kbfactor.outputs import new_files

_NAMES, _ATTRIBUTES = "names.csv", "attributes.csv"


def split(
    data: Source,
    *,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    valid: float | None = None,
    test: float | None = None,
    target: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Dataset:
    """Split all the facts of `data` afresh, and write them to the folder `out` if one is given.

    `valid` and `test` are shares of the facts. The `options` are those of `load_dataset`.
    """
    shares = {name: v for name, v in (("valid", valid), ("test", test)) if v is not None}
    plan = SplitPlan(**shares, seed=seed, most=None if shares else SplitPlan.most)
    whole = replace(read_source(data, **options).merged(), plan=plan)
    found = divide(whole, whole.relation_label(target))
    if out is not None:
        _write(found, Path(out).expanduser(), overwrite)
    return found


def _write(data: Dataset, folder: Path, overwrite: bool) -> None:
    extras = {_ATTRIBUTES: data.attributes, _NAMES: _names_table(data) if data.names else None}
    tables = {name: table for name, table in extras.items() if table is not None}
    own = [split + ending for split in SPLITS for ending in (".tsv", ".csv")]
    for path in split_files(folder).values() if folder.is_dir() else ():
        if path.name not in own:
            raise InputError(f"{folder} holds another split, {path.name}. Choose another folder.")
    labels = data.entities.tolist() + data.relations.tolist()
    text = "".join(labels)
    is_quoted = '"' in text and any(unquote(label) != label for label in labels)
    fits_tabs = not (is_quoted or "\t" in text or "\n" in text or "\r" in text)

    with new_files(folder, [*own, *tables], overwrite, data.inputs) as staging:
        for name, table in tables.items():
            table.to_csv(staging / name, index=False, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for split in SPLITS:
            if len(data.ids[split]):  # an empty file of triples is an error to read
                rows = _rows(data, data.ids[split])
                path = staging / (split + (".tsv" if fits_tabs else ".csv"))
                with path.open("w", encoding="utf-8", newline="") as file:
                    if fits_tabs:
                        file.writelines("\t".join(row) + "\n" for row in rows)
                    else:
                        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)


def _rows(data: Dataset, triples: np.ndarray) -> list[Any]:
    """Without a header, as other libraries expect, unless a fact could be taken for one."""
    labels = (data.entities, data.relations, data.entities)
    rows: list[Any] = list(
        zip(*(own.to_numpy()[ids] for own, ids in zip(labels, triples.T, strict=True)), strict=True)
    )
    worded = any(sum(map(may_head_a_column, row)) >= 2 for row in rows[:OPENING_LINES])
    alone = (triples[:, 1] == triples[0, 1]).sum() == 1
    alone = alone and not np.isin(triples[1:, ::2], triples[0, ::2]).any()
    return [COLUMNS, *rows] if worded or alone else rows


def _names_table(data: Dataset) -> pd.DataFrame:
    names = pd.Series({**data.names.relations, **data.names.entities}, dtype=object)
    kinds = pd.Series(data.names.kinds, dtype=object)
    return pd.DataFrame({"name": names, "kind": kinds}).reset_index(names="id")
