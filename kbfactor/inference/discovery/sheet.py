"""Discovered facts as a sheet for a curator, and the reviewed ones that are not to come back."""

import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.files import ReadOptions
from kbfactor.data.formats.table import TableSource
from kbfactor.data.formats.workbook import write_workbook
from kbfactor.data.reading.triples import read_triples
from kbfactor.data.reading.verdicts import VERDICT, guarded
from kbfactor.errors import InputError
from kbfactor.text import printable

logger = logging.getLogger(__name__)

_ENDINGS = (".csv", ".tsv", ".xlsx")
_WIDTHS = {"evidence": 120, "probability": 12, "score": 10, VERDICT: 10}
_WIDTH = 26


def require_sheet_name(path: Path) -> None:
    if path.suffix.lower() not in _ENDINGS:
        raise InputError(f"The sheet's name must end in {', '.join(_ENDINGS)}, not {path.name}.")


def write_sheet(facts: pd.DataFrame, path: Path) -> None:
    """Ids are written so as to read back. Names and evidence are for the eye, on one line."""
    ending = path.suffix.lower()
    rows = facts.drop(columns=["status", "evidence", "reason"]).round({"probability": 4})
    rows = rows.assign(**{VERDICT: "", "evidence": facts["reason"]})
    for name in rows.columns.difference(["score", "probability"]):
        texts = rows[name].fillna("")
        if name.endswith(("_name", "evidence")):
            texts = texts.map(printable)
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


def listed(sources: Any) -> list[TableSource]:
    is_one = isinstance(sources, str | os.PathLike | pd.DataFrame)
    return [sources] if is_one else list(sources or ())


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
