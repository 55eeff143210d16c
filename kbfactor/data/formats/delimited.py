"""The rows of text whose cells are separated by tabs, commas or semicolons."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from kbfactor.data.formats.files import ending_of, not_text, open_text
from kbfactor.errors import InputError

OPENING_LINES = 30  # searched for the separator and the header
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_SPACED_CELL = re.compile(f"({_QUOTED_CELL.pattern}) *")


def delimited_rows(
    path: Path, encoding: str | None, least_cells: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, and its cells without the spaces around them."""
    with open_text(path, encoding) as file:
        opening = list(islice(file, OPENING_LINES))
        if any("\0" in line for line in opening):  # UTF-16 without a byte-order mark, or no text
            raise not_text(path, encoding)
        separator, lines = _separator(opening, path, least_cells), chain(opening, file)
        if separator == " ":
            yield from enumerate(map(str.split, lines), 1)
        elif separator == "\t":
            # Raw dumps are tab-separated and unquoted, and their labels may begin with a quote.
            for number, line in enumerate(lines, 1):
                cells = [cell.strip() for cell in line.split("\t")]
                yield number, [*map(unquote, cells)] if '"' in line else cells
        else:
            yield from _quoted_rows(lines, separator, path)


def separator_of(path: Path, encoding: str | None, least_cells: int) -> str:
    with open_text(path, encoding) as file:
        return _separator(list(islice(file, OPENING_LINES)), path, least_cells)


def unquote(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell)
    return match[1].replace('""', '"').strip() if match else cell


def _quoted_rows(
    lines: Iterator[str], separator: str, path: Path
) -> Iterator[tuple[int, list[str]]]:
    def unspaced(text: str) -> str:
        opening = '"' * (reader.line_num >= line)  # of a cell that an earlier line began
        return _SPACED_CELL.sub(r"\1", opening + text)[len(opening) :]

    lines = (unspaced(text) if '" ' in text else text for text in lines)
    # Strict, or an unclosed quote would swallow the rows after it.
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for row in reader:
            yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Look for an unclosed quote.") from None


def _separator(opening: list[str], path: Path, least_cells: int) -> str:
    """A tab if there is one, unless the name says CSV; else what cuts the most lines in cells."""
    has_tab = any("\t" in line.strip() for line in opening)
    if ending_of(path) != ".csv" and (has_tab or least_cells == 1):
        return "\t"
    if ending_of(path) == ".sif":
        return " "
    unquoted = [_QUOTED_CELL.sub("", line) for line in opening]
    least_marks = max(1, least_cells - 1)
    full = {mark: sum(line.count(mark) >= least_marks for line in unquoted) for mark in ",;\t"}
    if not any(full.values()) and least_marks > 1:  # rows of two cells
        return _separator(opening, path, 2)
    if 2 * full[";"] > sum(bool(line.strip()) for line in opening):  # so commas may be decimal
        full[","] = sum(_DECIMAL_COMMA.sub("", x).count(",") >= least_marks for x in unquoted)
    best, second, _ = sorted(full, key=lambda mark: -full[mark])
    if full[best] == full[second] > 0:
        raise InputError(
            f"{path} could be separated by {best!r} or by {second!r}. Add a header with the right "
            "separator."
        )
    return best
