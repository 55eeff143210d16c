"""Labelled triples from a file or a DataFrame. A label is always text."""

import csv
import gzip
import logging
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from kbfactor.errors import InputError

logger = logging.getLogger(__name__)

COLUMNS = ["head", "relation", "tail"]
_COLUMN_NAMES = (
    ("head", "subject", "source"),
    ("relation", "predicate", "type"),
    ("tail", "object", "target"),
)
_OPENING_LINES = 20  # searched for the separator and the header
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
_SPACED_CELL = re.compile(f"({_QUOTED_CELL.pattern}) *")

Row = tuple[int, list[str]]  # line number, cells


def read_triples(path: Path) -> pd.DataFrame:
    """Every row of a tab-, comma- or semicolon-separated file, in order."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as lines:
            triples = list(_triples(_rows(lines, path), path))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 TSV or CSV.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None
    if not triples:
        raise InputError(f"{path} holds no triples. Give it rows of head, relation and tail.")
    return pd.DataFrame(triples, columns=COLUMNS, dtype=object)


def frame_triples(frame: pd.DataFrame) -> pd.DataFrame:
    """The head, relation and tail of every row: by column name, or else by position."""
    if frame.empty:
        raise InputError("The DataFrame holds no triples.")
    names = [str(name).strip() for name in frame.columns]
    positions = _header_positions(names, "The DataFrame")
    if positions is None and len(names) != 3:
        raise InputError(f"The DataFrame has the columns {names}. Name three of them {COLUMNS}.")
    cells = frame.iloc[:, positions or [0, 1, 2]].set_axis(COLUMNS, axis=1)
    triples = cells.map(lambda cell: str(cell).strip()).astype(object)
    empty = (cells.isna() | (triples == "")).any(axis=1)
    if empty.any():
        raise InputError(
            f"Row {empty.idxmax()} of the DataFrame has an empty cell. Fill it in or remove it; "
            "pandas keeps labels such as NA when read with dtype=str, keep_default_na=False."
        )
    return triples.reset_index(drop=True)


def _rows(lines: Iterator[str], path: Path) -> Iterator[Row]:
    """The rows that are not blank, without spaces around cells or empty cells at the end."""
    opening = list(islice(lines, _OPENING_LINES))
    separator = _separator(opening, path)
    lines = chain(opening, lines)
    if separator == "\t":
        # Raw dumps are tab-separated and unquoted, and their labels may begin with a quote.
        reader = csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_NONE)
    else:
        # Strict, or an unclosed quote would swallow the rows after it.
        lines = (_SPACED_CELL.sub(r"\1", text) if '" ' in text else text for text in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if separator == "\t":
                cells = [_unquote(cell) if '"' in cell else cell for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Look for an unclosed quote.") from None


def _separator(opening: list[str], path: Path) -> str:
    """A tab if there is one, unless the name says CSV; else what cuts the most lines in three."""
    if ".csv" not in path.name.lower() and any("\t" in line.strip() for line in opening):
        return "\t"
    unquoted = [_QUOTED_CELL.sub("", line) for line in opening]
    full_lines = {mark: sum(line.count(mark) >= 2 for line in unquoted) for mark in ",;\t"}
    best, second, _ = sorted(full_lines, key=lambda mark: -full_lines[mark])
    if full_lines[best] == full_lines[second] > 0:
        raise InputError(
            f"{path} could be separated by {best!r} or by {second!r}. Add a header of head, "
            "relation and tail with the right separator."
        )
    return best


def _unquote(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell)
    return match[1].replace('""', '"').strip() if match else cell


def _triples(rows: Iterator[Row], path: Path) -> Iterator[tuple[str, str, str]]:
    opening = list(islice(rows, _OPENING_LINES))
    (head, relation, tail), header = (0, 1, 2), None
    first_full = next((i for i, (_, cells) in enumerate(opening) if len(cells) >= 3), None)
    if first_full is not None:
        line, cells = opening[first_full]
        if positions := _header_positions(cells, f"{path}, line {line},"):
            (head, relation, tail), header = positions, cells
            opening = opening[first_full + 1 :]
            if first_full:
                logger.warning("%s: skipped the title above the header on line %d.", path, line)
    most_cells, last_needed = len(header or COLUMNS), max(head, relation, tail)
    for line, cells in chain(opening, rows):
        if cells == header:  # files joined end to end
            continue
        if len(cells) > most_cells:
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells where {most_cells} were expected. Quote "
                "labels that hold the separator, or name head, relation and tail in a header."
            )
        if len(cells) <= last_needed or not (cells[head] and cells[relation] and cells[tail]):
            raise InputError(
                f"{path}, line {line}: a head, a relation and a tail are needed, separated by "
                f"tabs, commas or semicolons, but the row holds {str(cells)[:120]}."
            )
        yield cells[head], cells[relation], cells[tail]


def _header_positions(cells: Sequence[str], where: str) -> list[int] | None:
    """Where a header puts head, relation and tail; None if these cells are no header."""
    folded = [cell.casefold() for cell in cells]
    # A column with our own name settles it; of several synonyms, none is the obvious one.
    found = [
        [i for i, cell in enumerate(folded) if cell in (names[:1] if names[0] in folded else names)]
        for names in _COLUMN_NAMES
    ]
    if sum(map(bool, found)) < 2:
        return None
    if any(len(places) != 1 for places in found):
        raise InputError(
            f"{where} seems to have the header {list(cells)}, which leaves its columns unclear. "
            "Name exactly one each head, relation and tail; above a fact, add such a header."
        )
    positions = [places[0] for places in found]
    if others := [cell for i, cell in enumerate(cells) if i not in positions]:
        logger.warning("%s has other columns, which are ignored: %s.", where, others)
    return positions
