"""Leads, doubts or duplicates as a sheet for a curator, and the rows that `--exclude` takes."""

import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.files import new_file, require_free
from kbfactor.core.text import counted, printable
from kbfactor.curation.decisions import sheet_decisions
from kbfactor.curation.requests import FindRequest
from kbfactor.data.changes import STORE_ENDINGS, store_ending, write_facts
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.table import TableSource
from kbfactor.data.formats.workbook import write_workbook
from kbfactor.data.locating import is_path
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.sheet_labels import SheetLabels
from kbfactor.data.reading.triples import read_triples
from kbfactor.data.reading.verdict_sheets import KEEP, REPLACEMENT, has_verdicts
from kbfactor.data.reading.verdicts import REPLACE, VERDICT, guarded
from kbfactor.data.verdicts import PAIR, Verdicts, as_frame
from kbfactor.inference.notes import NoteKind, note

logger = logging.getLogger(__name__)

_ENDINGS = (".csv", ".tsv", ".xlsx")
_ENTITY_COLUMNS = ("head", "tail", *PAIR, KEEP, *REPLACEMENT)
_WIDTHS = {"evidence": 120, "probability": 12, "score": 10, "doubt": 10, VERDICT: 10}
_WIDTH = 26


def require_sheet(
    out: str | os.PathLike[str] | None,
    overwrite: bool,
    inputs: Iterable[Any],
    other_endings: Iterable[str] = (),
) -> None:
    """Refuse a file that could not be written, before the work that fills it.

    Those of the `inputs` that are paths are never replaced. `other_endings` are those of the
    formats, beside a sheet's, that the caller can write.
    """
    if out is None:
        return
    path = Path(out).expanduser()
    endings = [*_ENDINGS, *other_endings]
    if ending_of(path) not in endings:
        raise InputError(f"The file's name must end in {', '.join(endings)}, not {path.name}.")
    require_free(path, overwrite, [Path(x).expanduser() for x in inputs if is_path(x)])


def other_endings(request: FindRequest | type[FindRequest]) -> tuple[str, ...]:
    """Return the endings, beside a sheet's, that a search can write."""
    return STORE_ENDINGS if request.writes_stores else ()


def ending_of(path: Path) -> str:
    """Return the ending that names the format in which a file is to be written."""
    return store_ending(path) or path.suffix.lower()


def with_sheet(
    data: Dataset, request: FindRequest, search: Callable[[Any], pd.DataFrame]
) -> pd.DataFrame:
    """Return the rows of a search, and write them to the request's file if it names one."""
    inputs = [*data.inputs, *request.inputs]
    require_sheet(request.out, request.overwrite, inputs, other_endings(request))
    rows = search(request)
    if rows.empty:
        note_empty(request, "No lead is likely." if rows.attrs.get("left_out") else None)
    elif request.out:
        with new_file(Path(request.out).expanduser(), request.overwrite) as staged:
            if store_ending(staged):
                write_facts(data, rows.drop(columns="mirror", errors="ignore"), staged)
            else:
                write_sheet(rows, staged, data)
    return rows


def note_empty(request: FindRequest, cause: str | None = None) -> None:
    """Note that a search found nothing, and so wrote no file."""
    unwritten = f" {request.out} is not written." if request.out else ""
    note(NoteKind.FEW_ROWS, (cause or request.if_empty) + unwritten)


def write_sheet(found: pd.DataFrame, path: Path, *sources: Dataset) -> None:
    """Write a sheet, whose ids read back exactly. Names and evidence are for the eye.

    A workbook has a line for each reason, and a text file keeps each row on one line. A text
    file also marks the ids that a spreadsheet could turn into other ids of their source. If there
    are two `sources`, the column `second` is of the second.
    """
    ending = path.suffix.lower()
    is_workbook = ending == ".xlsx"
    rows = found.drop(columns=["status", "evidence", "reason"], errors="ignore")
    rows = rows.round({"score": 4, "probability": 4, "share": 4, "doubt": 4})
    rows[VERDICT] = found.get(VERDICT, "")
    if "reason" in found:
        gap = "\n" if is_workbook else " | "
        rows["evidence"] = [gap.join(map(printable, text.split("\n"))) for text in found["reason"]]
    markers = {}
    if sources and not is_workbook:
        entities = [SheetLabels("entity", data.entities, data.names) for data in sources]
        markers = dict.fromkeys(_ENTITY_COLUMNS, entities[0])
        markers["second"] = entities[-1]
        markers["relation"] = SheetLabels("relation", sources[0].relations, sources[0].names)
    for name in rows.select_dtypes(exclude=["number", "bool"]):
        cells = []
        for text in rows[name].fillna(""):
            is_for_the_eye = name.endswith(("_name", "mirror"))
            cell = guarded(printable(text) if is_for_the_eye else text, is_workbook)
            cells.append(markers[name].marked(cell) if name in markers else cell)
        rows[name] = pd.Series(cells, rows.index, object)
    if is_workbook:
        widths = [_WIDTHS.get(name, _WIDTH) for name in rows]
        choices = ["yes", "no", *([REPLACE] if REPLACEMENT[0] in rows else []), "unsure"]
        filled = rows.astype(object).where(rows.notna(), None).itertuples(index=False)
        write_workbook(path, [list(rows), *filled], widths, {VERDICT: choices})
    else:
        _write_text(rows, path, "\t" if ending == ".tsv" else ",")


def _write_text(rows: pd.DataFrame, path: Path, separator: str) -> None:
    for cell in rows.select_dtypes(exclude=["number", "bool"]).to_numpy().ravel():
        if "\0" in cell:
            raise InputError(f"The label {cell!r} holds a NUL, which text cannot. Write .xlsx.")
        if separator == "\t" and any(mark in cell for mark in "\t\r\n"):
            raise InputError("A label holds a tab or a line break, which TSV cannot. Write .csv.")
    # Excel takes a file for UTF-8 only by its byte-order mark, and saves it as it was opened.
    rows.to_csv(path, sep=separator, index=False, lineterminator="\r\n", encoding="utf-8-sig")


def reviewed(sources: Iterable[TableSource], data: Dataset, options: ReadOptions) -> np.ndarray:
    """Return the (n, 3) ids of the rows that have a verdict, or of all rows if none has one."""
    found = [np.empty((0, 3), np.int32)]
    for source in sources:
        if is_filled := has_verdicts(source, options):
            decisions = sheet_decisions(Verdicts(data=data), source, options, keeps_unknown=True)
            rows = as_frame(decision.key for decision in decisions if len(decision.key) == 3)
        else:
            rows = read_triples(source, options, as_questions=True).triples
            rows = data.names.to_labels(rows, data.entities, data.relations)
        ids = data.encode(rows)
        unknown = (ids < 0).any(axis=1)
        name = "the DataFrame" if isinstance(source, pd.DataFrame) else source
        which = "that have a verdict" if is_filled else "(none has a verdict)"
        logger.warning("Leaving out the %s of %s %s.", counted(len(rows), "fact"), name, which)
        if unknown.any():
            logger.warning(
                "%s of them have a label that the run lacks, and exclude nothing. The first is %s. "
                "A spreadsheet may have changed it: xlsx keeps ids as they are.",
                f"{unknown.sum():,}",
                rows[unknown].iloc[0].tolist(),
            )
        found.append(ids[~unknown])
    return np.vstack(found)
