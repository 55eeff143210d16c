"""A long text file of triples, read by columns. It takes only files that raise no question."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from kbfactor.data.formats.delimited import separator_of, unquote
from kbfactor.data.formats.files import LONGEST_LABEL, ReadOptions, ending_of, open_bytes
from kbfactor.data.reading.header import COLUMNS, Layout
from kbfactor.text import tidy

MIN_BYTES = 2**20
_WHOLE_CELL = '^(?:[^"]*|"(?:[^"]|"")*")$'


def read_in_bulk(
    path: Path, options: ReadOptions, layout: Layout, line: int
) -> pd.DataFrame | None:
    """The triples from this `line` on, or None if any row needs the reader that goes by rows."""
    is_text = ending_of(path) not in (".xlsx", ".parquet") and not options.encoding
    if not (is_text and path.is_file() and path.stat().st_size >= MIN_BYTES):
        return None
    separator, width = separator_of(path, None, 3), len(layout.header or COLUMNS)
    if separator == " " or max(layout.positions) >= width:
        return None
    names = [str(place) for place in range(width)]
    with open_bytes(path) as file:
        try:
            table = csv.read_csv(
                file,
                csv.ReadOptions(skip_rows=line - 1, column_names=names),
                csv.ParseOptions(delimiter=separator, quote_char=False),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
        except pa.ArrowInvalid:
            return None
    # A quote that is not around a whole cell may hide a separator or a line break.
    sound = (compute.match_substring_regex(own, _WHOLE_CELL) for own in table.columns)
    if separator != "\t" and not all(compute.all(own).as_py() for own in sound):
        return None

    columns = {}
    for role, place in zip(COLUMNS, layout.positions, strict=True):
        encoded = table.column(place).combine_chunks().dictionary_encode()
        labels = [text.strip() for text in encoded.dictionary.to_pylist()]
        whole = "".join(labels)
        if '"' in whole or not whole.isascii():
            labels = [tidy(unquote(text)) for text in labels]
        repeats_header = layout.header and role == "relation" and layout.header[place] in labels
        if (
            not all(labels)
            or max(map(len, labels)) > LONGEST_LABEL
            or repeats_header
            or "\0" in whole
        ):
            return None
        columns[role] = np.array(labels, object)[encoded.indices.to_numpy()]
    return pd.DataFrame(columns, pd.RangeIndex(line, line + len(table)), dtype=object)
