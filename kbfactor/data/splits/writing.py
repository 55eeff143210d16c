"""`kbfactor.split`: a split as files that read back as they were."""

import csv
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import compute

from kbfactor.core.errors import InputError
from kbfactor.core.files import new_files
from kbfactor.core.options import takes
from kbfactor.data.dataset import SPLITS, Dataset, SplitPlan
from kbfactor.data.formats.delimited import unquote
from kbfactor.data.formats.files import files_in
from kbfactor.data.locating import NEGATIVES, split_files
from kbfactor.data.options import ReadOptions, SplitRequest
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.reading.sanity_checks import needs_header
from kbfactor.data.sources import Source, read_source
from kbfactor.data.splits.splitting import divide

_NAMES = "names.csv"
_ATTRIBUTES = "attributes.csv"


@takes(SplitRequest)
def split(data: Source, request: SplitRequest) -> Dataset:
    """Split all the facts of `data` afresh into train, valid and test.

    Args:
        data: Anything that `load_dataset` takes. Splits that it already has are merged first.

    Returns:
        The facts in their new splits.

    Example:
        >>> data = kbfactor.split("geo", valid=0.05, test=0.05)
        >>> len(data.test)
        232
    """
    given = {"valid": request.valid, "test": request.test}
    shares = {name: share for name, share in given.items() if share is not None}
    plan = SplitPlan(**shares, seed=request.seed, most=None if shares else SplitPlan.most)
    whole = replace(read_source(data, request.part(ReadOptions)).merged(), plan=plan)
    found = divide(whole, whole.relation_label(request.target))
    if request.out is not None:
        _write(found, Path(request.out).expanduser(), request.overwrite)
    return found


def _write(data: Dataset, folder: Path, overwrite: bool) -> None:
    extras = {_ATTRIBUTES: data.attributes, _NAMES: _names_table(data) if data.names else None}
    if len(negatives := data.negative_labels()):
        extras[NEGATIVES] = negatives.assign(negated="true")
    tables = {name: table for name, table in extras.items() if table is not None}
    file_names = [split + ending for split in SPLITS for ending in (".tsv", ".csv")]
    for path in split_files(files_in(folder), folder).values() if folder.is_dir() else ():
        if path.name not in file_names:
            raise InputError(f"{folder} holds another split, {path.name}. Choose another folder.")
    labels = data.entities.tolist() + data.relations.tolist()
    text = "".join(labels)
    is_quoted = '"' in text and any(unquote(label) != label for label in labels)
    fits_tabs = not (is_quoted or "\t" in text or "\n" in text or "\r" in text)

    with new_files(folder, [*file_names, NEGATIVES, *tables], overwrite, data.inputs) as staging:
        for name, table in tables.items():
            table.to_csv(staging / name, index=False, quoting=csv.QUOTE_ALL, lineterminator="\n")
        ends, middles = (
            pa.array(index.tolist(), pa.large_string()) for index in (data.entities, data.relations)
        )
        for split in SPLITS:
            if len(triples := data.ids[split]):  # an empty file of triples is an error to read
                columns = [
                    texts.take(ids)
                    for texts, ids in zip((ends, middles, ends), triples.T, strict=True)
                ]
                rows = pa.table(columns, COLUMNS)
                if needs_header(data.decode(triples)):
                    rows = pa.concat_tables(
                        [pa.table([[name] for name in COLUMNS], schema=rows.schema), rows]
                    )
                _write_rows(rows, staging / (split + (".tsv" if fits_tabs else ".csv")))


def _write_rows(rows: pa.Table, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            rows.to_pandas().to_csv(
                file, header=False, index=False, quoting=csv.QUOTE_ALL, lineterminator="\n"
            )
            return
        for batch in rows.to_batches(100_000):
            lines = compute.binary_join_element_wise(
                *batch.columns, pa.scalar("\t", pa.large_string())
            )
            file.write("\n".join(lines.to_pylist()) + "\n")


def _names_table(data: Dataset) -> pd.DataFrame:
    names = pd.Series({**data.names.relations, **data.names.entities}, dtype=object)
    kinds = pd.Series(data.names.kinds, dtype=object)
    return pd.DataFrame({"name": names, "kind": kinds}).reset_index(names="id")
