"""Leads, doubts or duplicates as a sheet for a curator, and the rows that `--exclude` takes."""

import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.files import new_file, require_free
from kbfactor.core.text import printable
from kbfactor.data.changes import STORE_ENDINGS, store_ending, write_facts
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.table import TableSource
from kbfactor.data.formats.workbook import write_workbook
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.triples import read_triples
from kbfactor.data.reading.verdicts import VERDICT, guarded

logger = logging.getLogger(__name__)

_ENDINGS = (".csv", ".tsv", ".xlsx")
_WIDTHS = {"evidence": 120, "probability": 12, "score": 10, "doubt": 10, VERDICT: 10}
_WIDTH = 26


def require_place(
    out: Path | None, overwrite: bool, inputs: Iterable[Any], is_for_store: bool = False
) -> None:
    """Ask before the work that fills the sheet. Those of the `inputs` that are paths are safe.

    New facts may also go to a store, in one of its formats.
    """
    if out is None:
        return
    endings = [*_ENDINGS, *(STORE_ENDINGS if is_for_store else ())]
    if ending_of(out) not in endings:
        raise InputError(f"The file's name must end in {', '.join(endings)}, not {out.name}.")
    require_free(
        out, overwrite, [Path(own) for own in inputs if isinstance(own, str | os.PathLike)]
    )


def save(data: Dataset, rows: pd.DataFrame, out: Path | None, overwrite: bool) -> None:
    if out and len(rows):
        with new_file(out, overwrite) as staged:
            write(data, rows, staged)


def ending_of(path: Path) -> str:
    return store_ending(path) or path.suffix.lower()


def write(data: Dataset, rows: pd.DataFrame, path: Path) -> None:
    """In the format that the file's ending names."""
    if store_ending(path):
        write_facts(data, rows, path)
    else:
        _write_sheet(rows, path)


def _write_sheet(facts: pd.DataFrame, path: Path) -> None:
    """Ids are written so as to read back. Names and evidence are for the eye.

    A workbook has a line for each reason. A text file keeps each row on one line.
    """
    ending = path.suffix.lower()
    rows = facts.drop(columns=["status", "evidence", "reason"], errors="ignore")
    rows = rows.round({"probability": 4, "doubt": 4}).assign(**{VERDICT: facts.get(VERDICT, "")})
    if "reason" in facts:
        gap = "\n" if ending == ".xlsx" else " | "
        rows["evidence"] = [gap.join(map(printable, own.split("\n"))) for own in facts["reason"]]
    for name in rows.columns.difference(["score", "probability", "doubt"]):
        texts = rows[name].fillna("")
        texts = texts.map(printable) if name.endswith("_name") else texts
        rows[name] = [guarded(text, ending == ".xlsx") for text in texts]
    if ending == ".xlsx":
        widths = [_WIDTHS.get(name, _WIDTH) for name in rows]
        write_workbook(path, [list(rows), *rows.itertuples(index=False)], widths, VERDICT)
        return
    if ending == ".tsv" and rows.map(lambda x: bool(re.search("[\t\r\n]", str(x)))).any(axis=None):
        raise InputError("A label holds a tab or a line break, which TSV cannot. Write .csv.")
    text = rows.to_csv(sep="\t" if ending == ".tsv" else ",", index=False, lineterminator="\r\n")
    # Excel takes a file for UTF-8 only by its byte-order mark.
    path.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def reviewed(sources: Iterable[TableSource], data: Dataset, options: ReadOptions) -> np.ndarray:
    """The ids of the rows that have a verdict, or of all rows of a table that has none."""
    found = [np.empty((0, 3), np.int32)]
    for source in sources:
        reading = read_triples(source, options, as_questions=True)
        rows = reading.triples
        rows = rows[rows.index.isin(reading.reviewed)] if reading.reviewed else rows
        ids = data.encode(data.names.to_labels(rows, data.entities, data.relations))
        unknown = (ids < 0).any(axis=1)
        name = "the DataFrame" if isinstance(source, pd.DataFrame) else source
        which = "that have a verdict" if reading.reviewed else "(none has a verdict)"
        logger.warning("Leaving out the %s facts of %s %s.", f"{len(rows):,}", name, which)
        if unknown.any():
            logger.warning(
                "%s of them have a label that the run lacks, and exclude nothing. The first is %s. "
                "A spreadsheet may have changed it: xlsx keeps ids as they are.",
                *(f"{unknown.sum():,}", rows[unknown].iloc[0].tolist()),
            )
        found.append(ids[~unknown])
    return np.vstack(found)
