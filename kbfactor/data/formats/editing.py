"""Edits of a table's cells and rows, and making them in text so that every other byte stays."""

import codecs
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from kbfactor.core.errors import InputError
from kbfactor.data.formats.delimited import Dialect, quoted
from kbfactor.data.formats.files import read_bytes

_MARKED = {"utf-16": ("utf-16-le", "utf-16-be"), "utf-32": ("utf-32-le", "utf-32-be")}
_QUOTED = '"(?:[^"]|"")*+"'


class Copy(NamedTuple):
    """The cell of the source in this row, as its reader numbers them, and this column from 0."""

    row: int
    column: int


Cells: TypeAlias = dict[int, Any]  # by column: a `Copy`, text, or in a workbook a number


@dataclass
class RowEdits:
    """What must happen to a table."""

    template: int  # a row that new ones should look like
    deleted: set[int] = field(default_factory=set)
    changed: dict[int, Cells] = field(default_factory=dict)
    added: list[Cells] = field(default_factory=list)
    # The row of each node that goes, and that of the node whose empty cells it fills.
    absorbed: list[tuple[int, int]] = field(default_factory=list)


def inexpressible(what: object, cause: str) -> InputError:
    """Return the error for a label or a fact that the format cannot hold."""
    shown = list(what) if isinstance(what, tuple) else what
    return InputError(f"Cannot write {repr(shown)[:300]}: {cause}")


class Lines:
    """A text file's lines, each with its own ending, which encode to the file's own bytes."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        content = read_bytes(path)
        codec = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
        # Python's "utf-16" would write this machine's byte order, and not the file's.
        orders = (x for x in _MARKED.get(codec, ()) if content.startswith("\ufeff".encode(x)))
        self._codec = next(orders, codec)
        text = content.decode(self._codec)
        self._mark = "\ufeff" if text.startswith("\ufeff") else ""
        self.lines = io.StringIO(text.removeprefix("\ufeff"), newline="").readlines()
        self.newline = ending_of_line(self.lines[0]) or "\n"

    def encoded(self, added: Iterable[str] = ()) -> bytes:
        """Return the file's bytes, with these lines at its end."""
        text = "".join(self.lines)
        if new := "".join(line + self.newline for line in added):
            text += new if not text or ending_of_line(text[-2:]) else self.newline + new
        try:
            return (self._mark + text).encode(self._codec)
        except UnicodeEncodeError as error:
            line = text[text.rfind("\n", 0, error.start) + 1 :].partition("\n")[0]
            raise inexpressible(
                line.strip(), f"{self._codec} lacks one of its characters. Save the file as UTF-8."
            ) from None


def ending_of_line(line: str) -> str:
    """Return the line break at the end of a line, if any."""
    return line[len(line.rstrip("\r\n")) :]


class DelimitedText(Lines):
    """A row is cut into pieces that alternate between what lies around cells, and the cells."""

    def __init__(self, path: Path, encoding: str | None, dialect: Dialect) -> None:
        super().__init__(path, encoding)
        self._path = path
        self._is_wrapped = dialect.is_wrapped
        self._separator = dialect.separator or "\t"
        mark = re.escape(self._separator)
        in_quotes = "" if self._separator == "\t" else f"(?:{_QUOTED})?"
        self._cell = re.compile(rf"( *)({in_quotes}[^{mark}]*)")
        self._open_row = re.compile(
            rf'(?: *+(?:{_QUOTED}|(?!"))[^{mark}]*+{mark})*+ *+"(?:[^"]|"")*+\Z'
        )

    def edited(self, edits: RowEdits) -> bytes:
        """Return the file's bytes after the edits."""
        lines = self.lines
        self.newline = ending_of_line(lines[edits.template - 1]) or self.newline
        changed = dict(edits.changed)
        for dropped, kept in edits.absorbed:
            filled = {n for n, cell in enumerate(self._pieces(kept)[1::2]) if cell.strip('"')}
            cells = enumerate(self._pieces(dropped)[1::2])
            gaps: Cells = {
                n: Copy(dropped, n) for n, x in cells if x.strip('"') and n not in filled
            }
            changed[kept] = gaps | changed.get(kept, {})
        texts = dict.fromkeys(edits.deleted, "")
        for number, cells_to_set in changed.items():
            texts[number] = self._row(self._pieces(number), cells_to_set)
        template = self._pieces(edits.template)
        blank: Cells = dict.fromkeys(range(len(template) // 2), "")
        added = [self._row(template, blank | cells) for cells in edits.added]
        spans = {number: self._span(number) for number in texts}
        for number, text in texts.items():
            span = spans[number]
            ending = ending_of_line(lines[span.stop - 1]) if text else ""
            lines[span] = [text + ending, *[""] * (span.stop - span.start - 1)]
        return self.encoded(added)

    def _span(self, number: int) -> slice:
        """Return the lines of a row, which are several if a quoted cell has line breaks."""
        stop = number
        may_span = self._separator not in " \t" and not self._is_wrapped
        last = len(self.lines) if may_span else number
        while stop < last and self._open_row.match("".join(self.lines[number - 1 : stop])):
            stop += 1
        return slice(number - 1, stop)

    def _pieces(self, number: int) -> list[str]:
        text = "".join(self.lines[self._span(number)]).rstrip("\r\n")
        if self._is_wrapped:
            text = text.strip()[1:-1].replace('""', '"')
        if self._separator == " ":
            return re.split(rf"({_QUOTED}(?!\S)|\S+)", text)
        pieces: list[str] = []
        at = 0
        gap = ""
        while at <= len(text):
            match = self._cell.match(text, at)
            assert match  # it matches an empty cell too
            pieces += [gap + match[1], match[2]]
            at = match.end() + 1
            gap = self._separator
        return [*pieces, ""]

    def _row(self, pieces: list[str], cells: Cells) -> str:
        """Return the text of a row that has these pieces, with some of its cells set."""
        *pieces, end = pieces
        is_uneven = len(set(pieces[2::2])) > 1  # so its spaces are a slip, and no style
        pieces += [self._separator, ""] * (max(cells, default=0) + 1 - len(pieces) // 2)
        for column, cell in cells.items():
            at = 2 * column + 1
            if is_uneven and column:
                pieces[at - 1] = self._separator
            if isinstance(cell, Copy):
                pieces[at] = "".join(self._pieces(cell.row)[2 * cell.column + 1 :][:1])
            else:
                pieces[at] = self._written(cell, like=pieces[at])
        if self._separator == " ":  # only quotes can hold an empty cell's position
            while not pieces[-1]:
                del pieces[-2:]
            pieces[1::2] = [cell or '""' for cell in pieces[1::2]]
        text = "".join(pieces) + end
        return quoted(text) if self._is_wrapped else text

    def _written(self, text: str, like: str) -> str:
        """Return a new cell, which is quoted if it must be or if the one it replaces was."""
        separator = self._separator
        if any(mark in text for mark in {"\t": "\t\r\n", " ": "\r\n"}.get(separator, "")):
            raise inexpressible(text, f"a cell of {self._path} cannot hold a tab or a line break.")
        special = {"\t": '^"', " ": r'["\s]|^#$'}.get(separator, f'["\r\n{separator}]')
        needs_quotes = re.search(special, text) or (text and like.startswith('"'))
        return quoted(text) if needs_quotes else text
