"""Editing delimited text and JSON Lines, so that each untouched line stays byte for byte."""

import codecs
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from kbfactor.core.errors import InputError
from kbfactor.data.changes.effects import inexpressible
from kbfactor.data.changes.rows import Cells, Copy, Job, RowEdits, TableEditor
from kbfactor.data.formats.files import open_bytes
from kbfactor.data.formats.records import flattened

_MARKED = {"utf-16": ("utf-16-le", "utf-16-be"), "utf-32": ("utf-32-le", "utf-32-be")}
_QUOTED = '"(?:[^"]|"")*+"'
_FORMULA = re.compile(r"=|[-+@].*[(|!]", re.DOTALL)


class Lines:
    """A text file's lines, each with its own ending, which encode to the file's own bytes."""

    def __init__(self, job: Job) -> None:
        with open_bytes(job.path, measure=False) as file:
            content = file.read()
        codec = codecs.lookup(job.options.encoding or "utf-8").name.removesuffix("-sig")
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


class DelimitedEditor(TableEditor):
    """A row is cut into pieces that alternate between what lies around cells, and the cells."""

    merges_node_rows = True

    def write(self, edits: RowEdits) -> bytes:
        self._file = Lines(self.job)
        self._separator = self.job.parsed.dialect.separator or "\t"
        lines = self._file.lines
        self._file.newline = ending_of_line(lines[edits.template - 1]) or self._file.newline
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
        if len(set(template[2:-1:2])) > 1:  # so its spaces are a slip, and no style
            template[2:-1:2] = [self._separator] * len(template[2:-1:2])
        blank: Cells = dict.fromkeys(range(len(template) // 2), "")
        added = [self._row(template, blank | cells) for cells in edits.added]
        spans = {number: self._span(number) for number in texts}
        for number, text in texts.items():
            span = spans[number]
            ending = ending_of_line(lines[span.stop - 1]) if text else ""
            lines[span] = [text + ending, *[""] * (span.stop - span.start - 1)]
        return self._file.encoded(added)

    def _span(self, number: int) -> slice:
        """Return the lines of a row, which are several if a quoted cell has line breaks."""
        lines = self._file.lines
        mark = re.escape(self._separator)
        is_open = re.compile(rf'(?: *+(?:{_QUOTED}|(?!"))[^{mark}]*+{mark})*+ *+"(?:[^"]|"")*+\Z')
        stop = number
        may_span = self._separator not in " \t" and not self.job.parsed.dialect.is_wrapped
        while may_span and stop < len(lines) and is_open.match("".join(lines[number - 1 : stop])):
            stop += 1
        return slice(number - 1, stop)

    def _pieces(self, number: int) -> list[str]:
        text = "".join(self._file.lines[self._span(number)]).rstrip("\r\n")
        if self.job.parsed.dialect.is_wrapped:
            text = text.strip()[1:-1].replace('""', '"')
        if self._separator == " ":
            return re.split(rf"({_QUOTED}(?!\S)|\S+)", text)
        mark = re.escape(self._separator)
        quoted = "" if self._separator == "\t" else f"(?:{_QUOTED})?"
        cell = re.compile(rf"( *)({quoted}[^{mark}]*)")
        pieces: list[str] = []
        at = 0
        gap = ""
        while at <= len(text):
            match = cell.match(text, at)
            assert match  # it matches an empty cell too
            pieces += [gap + match[1], match[2]]
            at = match.end() + 1
            gap = self._separator
        return [*pieces, ""]

    def _row(self, pieces: list[str], cells: Cells) -> str:
        """Return the text of a row that has these pieces, with some of its cells set."""
        *pieces, end = pieces
        pieces += [self._separator, ""] * (max(cells, default=0) + 1 - len(pieces) // 2)
        for column, cell in cells.items():
            at = 2 * column + 1
            if isinstance(cell, Copy):
                pieces[at] = "".join(self._pieces(cell.row)[2 * cell.column + 1 :][:1])
            else:
                pieces[at] = self._written(cell, like=pieces[at])
        if self._separator == " ":  # only quotes can hold an empty cell's position
            while not pieces[-1]:
                del pieces[-2:]
            pieces[1::2] = [cell or '""' for cell in pieces[1::2]]
        text = "".join(pieces) + end
        return _quoted(text) if self.job.parsed.dialect.is_wrapped else text

    def _written(self, text: str, like: str) -> str:
        """Return a new cell, which is quoted if it must be or if the one it replaces was."""
        if _FORMULA.match(text) and self._separator != " ":
            raise inexpressible(
                text, "a spreadsheet would run this new label as a formula. Choose another."
            )
        separator = self._separator
        if any(mark in text for mark in {"\t": "\t\r\n", " ": "\r\n"}.get(separator, "")):
            raise inexpressible(
                text, f"a cell of {self.job.parsed.name} cannot hold a tab or a line break."
            )
        special = {"\t": '^"', " ": r'["\s]|^#$'}.get(separator, f'["\r\n{separator}]')
        needs_quotes = re.search(special, text) or (text and like.startswith('"'))
        return _quoted(text) if needs_quotes else text


def sif_editor(job: Job) -> DelimitedEditor:
    """Return the editor of a SIF file, which is delimited text if no row has several tails."""
    if not (numbers := job.parsed.triples.index).is_unique:
        raise InputError(
            f"`apply` cannot edit {job.parsed.name}, since line {numbers[numbers.duplicated()][0]} "
            "has several tails. Write the changes alone with `kbfactor export --accepted`."
        )
    return DelimitedEditor(job)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


class JsonLinesEditor(TableEditor):
    """A column is a position in a list, or a field of an object, which may be nested."""

    merges_node_rows = True

    def write(self, edits: RowEdits) -> bytes:
        file = Lines(self.job)
        self._lines = file.lines
        return file.encoded(self._edit_lines(edits))

    def _edit_lines(self, edits: RowEdits) -> list[str]:
        """Change the text of the records in `_lines`, and return that of the new ones."""
        self._paths: dict[str, tuple[str, ...]] = {}
        template = self._record(edits.template)
        records: dict[int, Any] = {}
        for dropped, kept in edits.absorbed:
            records[kept] = united(records.get(kept) or self._record(kept), self._record(dropped))
        for number, cells in edits.changed.items():
            records[number] = self._with_cells(self._record(number), cells)
        added = []
        for cells in edits.added:
            empty = [None] * len(template) if isinstance(template, list) else {}
            added.append(
                self._text(self._with_cells(empty, cells), self._lines[edits.template - 1])
            )
        for number, record in records.items():
            line = self._lines[number - 1]
            self._lines[number - 1] = self._text(record, line) + ending_of_line(line)
        for number in edits.deleted:
            self._lines[number - 1] = ""
        return added

    def _record(self, number: int) -> Any:
        record = json.loads(self._lines[number - 1])
        if isinstance(record, dict):
            names = (name.strip() or "-" for name, _ in flattened(record))
            self._paths.update(zip(names, _paths(record), strict=True))
        return record

    def _text(self, record: Any, like: str) -> str:
        separators = (", ", ": ") if re.search(r'^\s*(\{"[^"]*": |\[[^,]*, )', like) else (",", ":")
        return json.dumps(record, ensure_ascii=like.isascii(), separators=separators)

    def _path(self, record: Any, column: int) -> tuple[Any, ...]:
        if isinstance(record, list):
            return (column,)
        return self._paths.get(title := self.layout.title(column), (title,))

    def _with_cells(self, record: Any, cells: Cells) -> Any:
        for column, cell in sorted(cells.items()):
            value: Any = cell or None
            if isinstance(cell, Copy):
                value = self._record(cell.row)
                for key in self._path(value, cell.column):
                    value = value[key] if isinstance(value, list) else (value or {}).get(key)
            *parents, key = self._path(record, column)
            holder = record
            for parent in parents:
                holder = holder.setdefault(parent, {})
            if value is not None or isinstance(holder, list):
                holder[key] = value
            else:
                holder.pop(key, None)
        return record


def _paths(record: dict[str, Any], prefix: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the keys that lead to each of the fields that `flattened` yields."""
    for key, value in record.items():
        if isinstance(value, dict) and "".join(f"{x}." for x in prefix).count(".") < 3:
            yield from _paths(value, (*prefix, key))
        else:
            yield (*prefix, key)


def united(kept: Any, dropped: Any) -> Any:
    """Return a node's record, with the fields that only its duplicate had."""
    if not (isinstance(kept, dict) and isinstance(dropped, dict)):
        return dropped if kept is None else kept
    return {key: united(kept.get(key), dropped.get(key)) for key in kept | dropped}
