"""A long text file, read by columns. It takes only files that raise no question."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from kbfactor.core.text import tidy
from kbfactor.data.formats.archives import archive_around
from kbfactor.data.formats.delimited import unquote
from kbfactor.data.formats.files import LONGEST_LABEL, open_bytes
from kbfactor.data.formats.table import Table
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.reading.header import Layout
from kbfactor.data.reading.literals import is_kgtk

MIN_BYTES = 2**20
_WHOLE_CELL = '^(?:[^"]*|"(?:[^"]|"")*")$'


def read_in_bulk(
    path: Path, table: Table, layout: Layout, places: Mapping[str, int]
) -> pd.DataFrame | None:
    """What `read_by_rows` would give, or None if any row needs that slower reader."""
    separator, on_disk = table.dialect.separator, archive_around(path) or path
    if separator in (None, " ") or not table.opening[layout.start :]:
        return None
    if not on_disk.is_file() or on_disk.stat().st_size < MIN_BYTES:
        return None
    line, first = table.opening[layout.start]
    width = len(layout.header or ()) or layout.width or len(first)
    if max(places.values()) >= width:
        return None

    import pyarrow as pa
    from pyarrow import compute, csv

    names = [str(place) for place in range(width)]
    # A mistake in another column is reported by its line, so then no line may be passed over.
    only_labels = places.keys() <= set(COLUMNS)
    with open_bytes(path, measure=False) as file:
        try:
            whole = csv.read_csv(
                file,
                csv.ReadOptions(skip_rows=line - 1, column_names=names),
                csv.ParseOptions(
                    delimiter=separator, quote_char=False, ignore_empty_lines=only_labels
                ),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
        except pa.ArrowInvalid:
            return None
    # A quote that is not around a whole cell may hide a separator or a line break.
    sound = (compute.match_substring_regex(own, _WHOLE_CELL) for own in whole.columns)
    if separator != "\t" and not all(compute.all(own).as_py() for own in sound):
        return None

    columns = {}
    repeats_header = bool(layout.header)
    for role, place in places.items():
        encoded = whole.column(place).combine_chunks().dictionary_encode()
        labels = [text.strip() for text in encoded.dictionary.to_pylist()]
        joined = "".join(labels)
        if "\0" in joined or ('"' in joined and role == "tail" and is_kgtk(layout)):
            return None
        if '"' in joined or not joined.isascii():
            labels = [tidy(unquote(text)) for text in labels]
        if role in COLUMNS:
            if not all(labels) or max(map(len, labels)) > LONGEST_LABEL:
                return None
            repeats_header = repeats_header and tidy(layout.title(place)) in labels
        columns[role] = np.array(labels, object)[encoded.indices.to_numpy()]
    index = pd.RangeIndex(line, line + len(whole))
    del whole, encoded, sound
    pa.default_memory_pool().release_unused()  # or it keeps a large file's worth during training
    return None if repeats_header else pd.DataFrame(columns, index, dtype=object)
