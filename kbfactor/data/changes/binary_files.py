"""Editing Parquet files and xlsx workbooks, so that all their other content stays."""

from io import BytesIO
from typing import Any

import numpy as np

from kbfactor.core.text import cell_text
from kbfactor.data.changes.rows import TableEditor
from kbfactor.data.formats.editing import Copy, RowEdits, inexpressible
from kbfactor.data.formats.files import read_bytes


class ParquetEditor(TableEditor):
    """The copy has the source's schema, metadata and compression."""

    def write(self, edits: RowEdits) -> bytes:
        import pyarrow as pa
        from pyarrow import parquet

        source = parquet.ParquetFile(BytesIO(read_bytes(self.job.path)))
        table = source.read()
        # The reader does not count the columns in which pandas keeps its index.
        read = [n for n, name in enumerate(table.column_names) if "__index_level_" not in name]
        size = len(table)
        rows = {number - 1: cells for number, cells in edits.changed.items()}
        rows.update(enumerate(edits.added, size))
        kept = np.ones(size + len(edits.added), bool)
        kept[[number - 1 for number in edits.deleted]] = False

        def value(cell: Copy | str) -> Any:
            if isinstance(cell, Copy):
                return table.column(read[cell.column])[int(cell.row) - 1].as_py()
            return cell or None

        columns = []
        for position, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
            number = read.index(position) if position in read else -1
            new = {
                row: cells.get(number, "")
                for row, cells in rows.items()
                if number in cells or row >= size
            }
            values = _typed([value(cell) for cell in new.values()], field)
            order = np.arange(len(kept))
            order[list(new)] = size + np.arange(len(new))
            columns.append(pa.chunked_array([*column.chunks, values]).take(order[kept]))
        compression = source.metadata.row_group(0).column(0).compression
        parquet.write_table(
            pa.Table.from_arrays(columns, schema=table.schema),
            copy := BytesIO(),
            compression={"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}.get(compression, compression),
        )
        return copy.getvalue()


def _typed(values: list[Any], field: Any) -> Any:
    """Return the values as an array of the field's type, or refuse one that it would change."""
    import pyarrow as pa

    plain = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    typed = []
    for value in values:
        if value is None and not field.nullable:
            raise inexpressible(
                field.name,
                "this column may not be empty, and a new fact has no value for it. Use `kbfactor "
                "export --accepted`.",
            )
        try:
            cast = None if value is None else pa.scalar(value).cast(plain).as_py()
        except pa.ArrowException:
            cast = None
        if cell_text(cast) != cell_text(value):
            raise inexpressible(
                value, f"the column {field.name!r} holds only {plain}. Withdraw the verdict."
            )
        typed.append(cast)
    return pa.array(typed, plain).cast(field.type)


class WorkbookEditor(TableEditor):
    """Only the XML of the sheet that was read is touched."""

    content: bytes | None = None  # of the workbook, once another of its sheets has been edited

    def write(self, edits: RowEdits) -> bytes:
        from kbfactor.data.formats import sheet_editing  # openpyxl is slow to import

        content = self.content or read_bytes(self.job.path)
        return sheet_editing.edited_workbook(content, self.job.parsed.dialect.sheet, edits)
