"""Opening a user's file: its format, its encoding, and the limits on its size."""

import csv
import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from kbfactor.errors import InputError

MAX_BYTES = 4 * 2**30  # unpacked
MAX_ROWS = 100_000_000
LONGEST_LINE = 2**24  # in bytes
LONGEST_LABEL = 10_000

TEXT_ENDINGS = (".txt", ".tsv", ".csv")
OTHER_ENDINGS = (".sif", ".xlsx", ".parquet", ".nt", ".ttl")
_SAME_AS = {".pq": ".parquet", ".xlsm": ".xlsx", ".ntriples": ".nt", ".turtle": ".ttl"}
_UNREAD = {".zip", ".bz2", ".xz", ".zst", ".tar", ".tgz", ".xls", ".ods", ".pkl", ".json", ".jsonl"}
_UNREAD |= {".jsonld", ".xml", ".rdf", ".owl", ".graphml", ".nq", ".trig", ".n3"}


@dataclass(frozen=True)
class ReadOptions:
    """docs/data.md explains each."""

    columns: str | Sequence[Any] | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_bad_rows: bool = False


def ending_of(path: Path) -> str:
    """The ending that names the format, in lower case and without `.gz`."""
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if ending in _UNREAD:
        raise InputError(
            f"{path} is a {ending} file, which kbfactor does not read. Save it as TSV, CSV, SIF, "
            "xlsx, Parquet, N-Triples or Turtle, gzipped or not."
        )
    return _SAME_AS.get(ending, ending)


def require_within_limits(path: Path, size: int, row_count: int = 0) -> None:
    if size > MAX_BYTES or row_count > MAX_ROWS:
        raise InputError(
            f"{path} is past the limit of {MAX_BYTES / 2**30:g} GiB unpacked and {MAX_ROWS:,} "
            "rows. Export the relations and columns that you need."
        )


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        if path.is_file():  # a pipe can be read only once
            require_within_limits(path, path.stat().st_size)
            with opener(path, "rb") as file:
                _measure(path, file)
        with opener(path, "rb") as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    codec = "utf-8-sig" if (encoding or "utf-8").lower() in ("utf-8", "utf8") else encoding
    try:
        "".encode(codec or "")
    except LookupError:
        raise InputError(f"Unknown --encoding {encoding!r}. Try cp1252 or utf-16.") from None
    try:
        with open_bytes(path) as file:
            yield io.TextIOWrapper(file, codec, newline="")
    except UnicodeError:
        raise not_text(path, encoding) from None


def not_text(path: Path, encoding: str | None) -> InputError:
    return InputError(
        f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding, as in "
        "--encoding cp1252 or --encoding utf-16."
    )


def _measure(path: Path, file: IO[bytes]) -> None:
    """One quick pass, so that a file past the limits is refused before any of it is kept."""
    size, row_count, has_lines = 0, 0, ending_of(path) not in (".xlsx", ".parquet", ".ttl")
    for chunk in iter(partial(file.read, LONGEST_LINE), b""):
        breaks = chunk.count(b"\n") or chunk.count(b"\r")
        size, row_count = size + len(chunk), row_count + breaks * has_lines
        require_within_limits(path, size, row_count)
        if has_lines and not breaks and len(chunk) == LONGEST_LINE:
            raise InputError(
                f"{path} has a line past the limit of {LONGEST_LINE >> 20} MiB. Give it a row for "
                "each fact."
            )
