"""The rows of text whose cells are separated by tabs, commas or semicolons."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from kbfactor.data.files import ending_of, not_text, open_text
from kbfactor.errors import InputError

OPENING_LINES = 30  # searched for the separator and the header
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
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


def unquote(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell)
    return match[1].replace('""', '"').strip() if match else cell


def _quoted_rows(
    lines: Iterator[str], separator: str, path: Path
) -> Iterator[tuple[int, list[str]]]:
    lines = (_SPACED_CELL.sub(r"\1", text) if '" ' in text else text for text in lines)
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
    if ending_of(path) != ".csv" and any("\t" in line.strip() for line in opening):
        return "\t"
    if ending_of(path) == ".sif":
        return " "
    unquoted = [_QUOTED_CELL.sub("", line) for line in opening]
    full = {mark: sum(line.count(mark) >= least_cells - 1 for line in unquoted) for mark in ",;\t"}
    best, second, _ = sorted(full, key=lambda mark: -full[mark])
    if full[best] == full[second] > 0:
        raise InputError(
            f"{path} could be separated by {best!r} or by {second!r}. Add a header with the right "
            "separator."
        )
    return best
