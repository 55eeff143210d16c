"""Cells separated by tabs, commas or semicolons; in a graph, also by pipes or spaces."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO, TypeAlias

from kbfactor.core.errors import InputError
from kbfactor.data.formats.files import ending_of, not_text, open_text

Row: TypeAlias = tuple[int, list[str]]  # its line or position, and its cells

OPENING_LINES = 30  # searched for the separator and the header
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_SPACED_CELL = re.compile(f"({_QUOTED_CELL.pattern}) *")
_WORD_OR_QUOTED = re.compile(r'"(?:[^"]|"")*"(?!\S)|\S+')
_MAY_BE_COMMENT = re.compile(r'\s*"?[#%]|[\s,;]*$')
_PLAIN_COMMENT = re.compile(r'\s*"?[#%]+(?: |\s*$)')
# The header of what kbfactor prints, in which quotes keep a cell's tabs and line breaks.
_OUR_ANSWERS = {"head", "relation", "tail", "score", "status"}
_MARKDOWN_RULE = re.compile(r"[|: ]*---[-|: ]*\s*")


class Quoted(str):
    """A cell between tabs that was in quotes, which is how KGTK marks a string."""


@dataclass
class Dialect:
    """What a reader found out about a file. It is filled in once a row has been read."""

    separator: str | None = None  # of text
    sheet: str = ""  # the title of the one that was read, in a workbook
    is_wrapped: bool = False  # each whole line is in quotes
    is_json_lines: bool = False
    comments: list[Row] = field(default_factory=list)
    # The rows that had each cell with spaces around it, by its column and its text with them.
    padded: Counter[tuple[int, str]] = field(default_factory=Counter)

    def note_padding(self, cells: Iterable[object]) -> None:
        """Count those of a row's cells that are text with spaces around it."""
        for column, cell in enumerate(cells):
            if isinstance(cell, str) and cell.strip() != cell:
                self.padded[column, cell] += 1


def value_rows(path: Path, encoding: str | None, found: Dialect, least_cells: int) -> Iterator[Row]:
    """Yield each row's first line, and its cells without the spaces around them."""
    with open_text(path, encoding) as file:
        opening = list(islice(file, OPENING_LINES))
        _require_text(opening, path, encoding)
        found.separator = _separator(opening, path, least_cells)
        yield from _split(chain(opening, file), found.separator, path)


def graph_rows(path: Path, encoding: str | None, graph: Dialect) -> Iterator[Row]:
    """Yield rows as `value_rows` does. A graph may also have comments, and more separators."""
    with open_text(path, encoding) as file:
        above, opening = _opening(file)
        _require_text(opening, path, encoding)
        lines: Iterator[str] = chain(opening, file)
        if is_wrapped := _rows_are_quoted(opening):
            opening = [unquote(line.strip()) for line in opening]
            lines = (unquote(line.strip()) for line in lines)
        separator = _graph_separator(opening, path, encoding)
        graph.separator = separator
        if separator == "\t" and not above and set("".join(opening[:1]).split()) >= _OUR_ANSWERS:
            yield from _quoted_rows(lines, separator, path, None)
            return
        graph.is_wrapped = is_wrapped
        below = [_cells(line, separator) for line in opening[:OPENING_LINES]] if above else []
        for number, line in enumerate(above, 1):
            if _is_comment(line, separator, below):
                if cells := _cells(line.lstrip("#% "), separator):
                    graph.comments.append((number, cells))
                above[number - 1] = "\n"
        yield from _split(chain(above, lines), separator, path, graph)


def _require_text(opening: list[str], path: Path, encoding: str | None) -> None:
    if any("\0" in line for line in opening):  # UTF-16 without a byte-order mark, or no text
        raise not_text(path, encoding)


def unquote(cell: str, marked: type[str] = str) -> str:
    """Return the cell without the quotes around it, as the type `marked` if it had any."""
    match = _QUOTED_CELL.fullmatch(cell)
    return marked(match[1].replace('""', '"').strip()) if match else cell


def quoted(text: str) -> str:
    """Return the text as a cell in quotes."""
    return '"' + text.replace('"', '""') + '"'


def _opening(file: IO[str]) -> tuple[list[str], list[str]]:
    """Return the lines at the top that may be comments, and the first lines below them."""
    above: list[str] = []
    for line in file:
        if not _MAY_BE_COMMENT.match(line):
            return above, [line, *islice(file, OPENING_LINES - 1)]
        above.append(line)
    prose = next((n for n, line in enumerate(above) if not _PLAIN_COMMENT.match(line)), len(above))
    return above[:prose], above[prose:]


def _is_comment(line: str, separator: str, below: list[list[str]]) -> bool:
    """Return whether a line at the top of the file is a comment.

    A label may begin with # too, as in "#python, tags, post1". Its row is like those below.
    """
    cells = _cells(line, separator)
    if len(cells) != max(map(len, below[:3]), default=0):
        return True
    if separator == " " and _PLAIN_COMMENT.match(line):
        return True
    is_prose = separator == " " or _PLAIN_COMMENT.match(line)
    recurs = any(cell in row[1:] for row in below for cell in cells[1:])
    return bool(is_prose and not recurs)


def _split(
    lines: Iterator[str], separator: str, path: Path, graph: Dialect | None = None
) -> Iterator[Row]:
    marked = Quoted if graph else str
    if separator == " ":
        for number, line in enumerate(lines, 1):
            cells = [*map(unquote, _WORD_OR_QUOTED.findall(line))] if '"' in line else line.split()
            # A comment among the rows must not pass for a fact because it has three words.
            yield number, [line.strip()] if cells[:1] == ["#"] else cells
    elif separator == "\t":
        # Raw dumps are tab-separated and unquoted, and their labels may begin with a quote.
        for number, line in enumerate(lines, 1):
            cells = [cell.strip() for cell in line.split("\t")]
            yield number, [unquote(cell, marked) for cell in cells] if '"' in line else cells
    elif separator == "|":
        lines = ("\n" if _MARKDOWN_RULE.fullmatch(line) else line for line in lines)
        yield from _quoted_rows(lines, separator, path, None)
    else:
        yield from _quoted_rows(lines, separator, path, graph)


def _cells(line: str, separator: str) -> list[str]:
    """Return one line's cells, whatever its quotes are like."""
    cells = next(csv.reader([line.strip()], delimiter=separator, skipinitialspace=True), [])
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip() for cell in cells]


def _quoted_rows(
    lines: Iterator[str], separator: str, path: Path, graph: Dialect | None
) -> Iterator[Row]:
    def unspaced(text: str) -> str:
        opening = '"' if reader.line_num >= line else ""  # of a cell that an earlier line began
        return _SPACED_CELL.sub(r"\1", opening + text)[len(opening) :]

    lines = (unspaced(text) if '" ' in text else text for text in lines)
    # Strict, or an unclosed quote would swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if graph and cells != row:
                graph.note_padding(row)
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Look for an unclosed quote.") from None


def _rows_are_quoted(opening: list[str]) -> bool:
    """Return whether each whole line is in quotes.

    A spreadsheet that held each row in one cell saves each line in quotes.
    """
    lines = [line.strip() for line in opening if line.strip()]
    return bool(lines) and all(_QUOTED_CELL.fullmatch(x) and re.search("[\t,;]", x) for x in lines)


def _graph_separator(opening: list[str], path: Path, encoding: str | None) -> str:
    """Return the separator that cuts most lines into three cells, or failing that into two."""
    if ending_of(path) == ".sif":  # its rule is that one tab anywhere makes tabs the separator
        with open_text(path, encoding) as file:
            return "\t" if any("\t" in line.strip() for line in file) else " "
    lines = [_QUOTED_CELL.sub("_", line).strip("\r\n ") for line in opening if line.strip()]

    def full(mark: str, least_cells: int) -> int:
        return sum(line.count(mark) >= least_cells - 1 for line in lines)

    # ConceptNet's .csv has tabs, and commas in its cells. A tab after a comma is only padding.
    if all(re.search(r"[^,;\t]\t.*[^,;\t]\t+[^,;\t]", line) for line in lines):
        return "\t"
    for least_cells in (3, 2):
        usual = _separator(opening, path, least_cells)
        if usual == "\t" and ending_of(path) != ".csv" and full("\t", 2):
            return usual
        best = max(usual, "|", key=lambda mark: full(mark, least_cells))
        if 2 * full(best, least_cells) >= len(lines):
            return best
    return " " if 2 * full(" ", 2) >= len(lines) else _separator(opening, path, 3)


def _separator(opening: list[str], path: Path, least_cells: int) -> str:
    """Return a tab if there is one and the name is not .csv, or else what cuts the most lines."""
    has_tab = any("\t" in line.strip() for line in opening)
    if ending_of(path) != ".csv" and (has_tab or least_cells == 1):
        return "\t"
    unquoted = [_QUOTED_CELL.sub("", line) for line in opening]
    least_marks = max(1, least_cells - 1)
    full = {mark: sum(line.count(mark) >= least_marks for line in unquoted) for mark in ",;\t"}
    if 2 * full[";"] > sum(bool(line.strip()) for line in opening):  # so commas may be decimal
        full[","] = sum(_DECIMAL_COMMA.sub("", x).count(",") >= least_marks for x in unquoted)
    best, second, _ = sorted(full, key=lambda mark: -full[mark])
    if full[best] == full[second] > 0:
        raise InputError(
            f"{path} could be separated by {best!r} or by {second!r}. Add a header with the right "
            "separator."
        )
    return best
