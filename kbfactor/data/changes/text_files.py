"""Editing delimited text and JSON Lines, so that each untouched line stays byte for byte."""

import json
import re
from collections.abc import Iterator
from typing import Any

from kbfactor.data.changes.rows import Job, TableEditor, uneditable
from kbfactor.data.formats.editing import (
    Cells,
    Copy,
    DelimitedText,
    RowEdits,
    ending_of_line,
    inexpressible,
)
from kbfactor.data.formats.records import flattened

_FORMULA = re.compile(r"=|[-+@].*[(|!]", re.DOTALL)


class DelimitedEditor(TableEditor):
    """Text with a separator between its cells."""

    merges_node_rows = True

    def write(self, edits: RowEdits) -> bytes:
        dialect = self.job.parsed.dialect
        for cells in (*edits.changed.values(), *edits.added) if dialect.separator != " " else ():
            for cell in cells.values():
                if isinstance(cell, str) and _FORMULA.match(cell):
                    raise inexpressible(
                        cell, "a spreadsheet would run this new label as a formula. Choose another."
                    )
        return DelimitedText(self.job.path, self.job.options.encoding, dialect).edited(edits)


def sif_editor(job: Job) -> DelimitedEditor:
    """Return the editor of a SIF file, which is delimited text if no row has several tails."""
    if not (numbers := job.parsed.triples.index).is_unique:
        line = numbers[numbers.duplicated()][0]
        raise uneditable(f"{job.parsed.name}, since line {line} has several tails")
    return DelimitedEditor(job)


class JsonLinesEditor(TableEditor):
    """A column is a position in a list, or a field of an object, which may be nested."""

    merges_node_rows = True

    def write(self, edits: RowEdits) -> bytes:
        file = self.job.lines()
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
