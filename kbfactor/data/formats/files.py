"""Opening a user's file: its format, compression, archive and encoding, and its size limits.

Zip and tar archives are read where they are, and never unpacked to the disk. A file in one has the
path that it would have if the archive were a folder, such as `data.zip/splits/train.txt`.
"""

import bz2
import csv
import gzip
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache, partial
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from kbfactor.core.errors import InputError
from kbfactor.data.formats.signatures import Signature, advice, signature_of

MAX_BYTES = 4 * 2**30  # unpacked
MAX_ROWS = 100_000_000
MAX_ARCHIVE_ENTRIES = 10_000
LONGEST_LINE = 2**24  # in bytes
LONGEST_LABEL = 10_000

TEXT_ENDINGS = (".txt", ".tsv", ".csv")
# These formats are not read by lines, so the limit on a line does not apply to them.
DOCUMENT_ENDINGS = (
    ".xlsx",
    ".parquet",
    ".json",
    ".srx",
    ".graphml",
    ".gexf",
    ".ttl",
    ".trig",
    ".n3",
    ".rdf",
    ".jsonld",
)
OTHER_ENDINGS = (".sif", ".del", ".edges", ".jsonl", ".nt", ".nq", ".obo", *DOCUMENT_ENDINGS)
_SAME_AS = {
    **{".pq": ".parquet", ".xlsm": ".xlsx", ".ndjson": ".jsonl", ".srj": ".json"},
    **{".cyjs": ".json", ".rdfs": ".rdf"},
    **{".ntriples": ".nt", ".nquads": ".nq", ".turtle": ".ttl", ".owl": ".rdf", ".xml": ".rdf"},
    **dict.fromkeys((".edgelist", ".triples", ".tab", ".psv"), ".edges"),
}
_UNREAD = {".zst", ".7z", ".rar", ".xls", ".ods", ".pkl", ".pickle", ".npy", ".gml"}
_XML_ENDINGS = (".rdf", ".graphml", ".gexf", ".srx")
# The endings of the files that may rightly begin as this format does.
_ALIKE = {
    "Turtle": (".ttl", ".trig", ".n3"),
    "XML": _XML_ENDINGS,
    "JSON": (".json", ".jsonl", ".jsonld"),
    "JSON-LD": (".json", ".jsonl", ".jsonld"),
    "a zip archive or a workbook": (".xlsx",),
}
_COMPRESSED: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_PACKING = {".gz": {"compresslevel": 6, "mtime": 0}, ".xz": {"preset": 1}}  # for speed, and no date
_ABOUT_THE_DATA = re.compile(
    r"[._~]|readme|licen[cs]e|copying|changelog|.*\.verdicts\.json$", re.IGNORECASE
)

ARCHIVE_ENDINGS = (".zip", ".tar", ".tar.gz", ".tar.bz2", ".tar.xz", ".tgz", ".tbz2", ".txz")


def name_parts(path: Path) -> tuple[str, str]:
    """Return the file's stem and its format's ending: `a.NT.gz` gives `a` and `.nt`."""
    plain = Path(path.stem if path.suffix.lower() in _COMPRESSED else path.name)
    return plain.stem, _SAME_AS.get(plain.suffix.lower(), plain.suffix.lower())


def ending_of(path: Path) -> str:
    """Return the ending that names the format of the file, or of the one file in an archive."""
    ending = name_parts(path := the_file(path))[1]
    if ending == ".rdf":  # tools save other syntaxes as .owl and .xml too
        signature = signature_of(first_bytes(path))
        if signature and signature.ending in (*_XML_ENDINGS, ".ttl", ".jsonld", ".obo"):
            return signature.ending
    if ending in _UNREAD:
        raise InputError(
            f"{path} is a {ending} file, which kbfactor does not read. Save it as TSV, CSV, xlsx, "
            "Parquet, JSON Lines, GraphML or RDF, either plain or in gz, bz2, xz, zip or tar."
        )
    return ending


def first_bytes(path: Path) -> bytes:
    """Return the start of the file, unpacked. That of a pipe is left unread."""
    if is_pipe(path) or not is_file(path):
        return b""
    with open_bytes(path, measure=False) as file:
        return file.read(2**16)


def require_named_format(path: Path) -> None:
    """Refuse a file whose first bytes show another format than its ending names."""
    if signature := _other_format(path):
        raise InputError(f"{path} {advice(signature)}")


def _other_format(path: Path) -> Signature | None:
    signature = signature_of(first_bytes(path))
    if signature is None or (ending := ending_of(path)) in _ALIKE.get(signature.name, ()):
        return None
    return None if ending and ending == signature.ending else signature


def is_data_file(path: Path) -> bool:
    """Return whether the name has an ending that we read, and is not a README or a hidden file."""
    known = name_parts(path)[1] in TEXT_ENDINGS + OTHER_ENDINGS or is_archive(path)
    return known and not _ABOUT_THE_DATA.match(path.name)


def files_in(folder: Path) -> list[Path]:
    """Return the files directly in a folder, or at any depth in an archive or a folder of one."""
    archive = folder if is_archive(folder) else archive_around(folder)
    if archive is None:
        return sorted(path for path in folder.iterdir() if not path.is_dir())
    return sorted(path for path in _members(archive) if folder in path.parents)


def is_file(path: Path) -> bool:
    """Return whether there is something to open: a file, a pipe, or a file in an archive."""
    archive = archive_around(path)
    return path in _members(archive) if archive else path.exists() and not path.is_dir()


def is_pipe(path: Path) -> bool:
    """Return whether the path exists and is no regular file, so that it can be read only once."""
    return path.exists() and not path.is_file()


def the_file(path: Path) -> Path:
    """Return the path itself, unless it is an archive: then the one data file in it."""
    if not is_archive(path):
        return path
    files = [file for file in files_in(path) if not _ABOUT_THE_DATA.match(file.name)]
    files = [*filter(is_data_file, files)] or files
    if len(files) != 1:
        remedy = f"Name one, as in {files[0]}." if files else "Check what was packed."
        raise InputError(f"{path} holds {len(files)} data files where one is needed. {remedy}")
    return files[0]


def file_of(source: object) -> Path | None:
    """Return `the_file` that a user's argument names, or None if it is a Python object."""
    return the_file(Path(source).expanduser()) if isinstance(source, str | os.PathLike) else None


def on_disk(path: Path) -> Path:
    """Return the absolute path of the file, or of the archive that holds it."""
    return (archive_around(path) or path).resolve()


def require_within_limits(path: Path, size: int, row_count: int = 0) -> None:
    """Refuse a file of too many unpacked bytes or rows."""
    if size > MAX_BYTES or row_count > MAX_ROWS:
        raise InputError(
            f"{path} is past the limit of {MAX_BYTES / 2**30:g} GiB unpacked and {MAX_ROWS:,} "
            "rows. Export the relations and columns that you need."
        )


@contextmanager
def open_bytes(path: Path, measure: bool = True) -> Iterator[IO[bytes]]:
    """Open the file's unpacked bytes. With `measure`, its limits are checked in a first pass."""
    path = the_file(path)
    with _reading(path):
        if measure and not is_pipe(path):  # a pipe can be read only once
            require_within_limits(path, path.stat().st_size if path.is_file() else 0)
            with _unpacked(path) as file:
                _measure(path, file)
        with _unpacked(path) as file:
            yield file


def read_bytes(path: Path) -> bytes:
    """Return all the unpacked bytes of a file whose limits an earlier reading has checked."""
    with open_bytes(path, measure=False) as file:
        return file.read()


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file, and compress it if its name says so."""
    if module := _COMPRESSED.get(suffix := path.suffix.lower()):
        content = module.compress(content, **_PACKING.get(suffix, {}))
    path.write_bytes(content)


@contextmanager
def open_binary(path: Path, format_name: str) -> Iterator[IO[bytes]]:
    """Open a workbook or a Parquet file for a library, and word whatever error that raises."""
    with open_bytes(path) as file:
        try:
            yield io.BytesIO(file.read())  # both formats seek, which is slow in gzip
        except (InputError, MemoryError):
            raise
        except Exception as error:  # zip, XML and Arrow each fail in their own ways
            cause = str(error).partition("\n")[0][:200]
            raise InputError(
                f"{path} is no sound {format_name} file ({cause}). Export it again."
            ) from None


@contextmanager
def open_text(path: Path, encoding: str | None, measure: bool = True) -> Iterator[IO[str]]:
    """Open the file as text, in UTF-8 unless an encoding is given."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    codec = "utf-8-sig" if (encoding or "utf-8").lower() in ("utf-8", "utf8") else encoding
    try:
        "".encode(codec or "")
    except LookupError:
        raise InputError(f"Unknown --encoding {encoding!r}. Try cp1252 or utf-16.") from None
    try:
        with open_bytes(path, measure) as file:
            yield io.TextIOWrapper(file, codec, newline="")
    except UnicodeError:
        raise not_text(path, encoding) from None


def not_text(path: Path, encoding: str | None) -> InputError:
    """Return the error for a file that is not text in this encoding."""
    if signature := _other_format(path):
        return InputError(f"{path} {advice(signature)}")
    start = first_bytes(path)
    # Text has NULs only as UTF-16 or UTF-32, where they pad each plain character.
    is_wide = start.startswith((b"\xff\xfe", b"\xfe\xff")) or re.match(rb"(?s)\0*(.\0+){4}", start)
    if b"\0" in start and not is_wide:
        return InputError(f"{path} holds binary data, and no text. Save the facts as CSV.")
    return InputError(
        f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding, as in "
        "--encoding cp1252 or --encoding utf-16."
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        tarfile.TarError,
        zipfile.BadZipFile,
    ) as error:
        cause = str(getattr(error, "strerror", None) or error).partition("\n")[0].rstrip(":")
        raise InputError(f"Cannot read {path}: {cause}.") from None


@contextmanager
def _unpacked(path: Path) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        opener: Callable[[], Any] | None = partial(open, path, "rb")
        if archive := archive_around(path):
            _members(archive)  # which checks its limits
            entries = stack.enter_context(closing(_entries(archive)))
            opener = next((opener for member, _, opener in entries if member == path), None)
        if opener is None:
            raise FileNotFoundError("the archive holds no such file")
        try:
            file = stack.enter_context(opener())
        except RuntimeError as error:  # it is encrypted, or packed by an unknown method
            raise zipfile.BadZipFile(error) from None
        module = _COMPRESSED.get(path.suffix.lower())
        yield stack.enter_context(module.open(file)) if module else file


def _members(archive: Path) -> list[Path]:
    stat = archive.stat()
    return _listed(archive, (stat.st_ino, stat.st_mtime_ns, stat.st_size))


@lru_cache(4)  # since listing a compressed tar means unpacking all of it
def _listed(archive: Path, _version: object) -> list[Path]:
    """Return the paths of an archive's files.

    The limits apply to all of an archive's files together, by the sizes that it states.
    """
    found = []
    total = 0
    with _reading(archive):
        for count, (path, size, _) in enumerate(_entries(archive), 1):
            require_within_limits(archive, total := total + size)
            if count > MAX_ARCHIVE_ENTRIES:
                raise InputError(
                    f"{archive} is past the limit of {MAX_ARCHIVE_ENTRIES:,} files. Pack only "
                    "those that you need."
                )
            if path:
                found.append(path)
    if len(set(found)) < len(found):
        raise InputError(f"{archive} holds two files of the same name. Pack it again.")
    return found


def _measure(path: Path, file: IO[bytes]) -> None:
    """Refuse a file past the limits in one quick pass, before any of it is kept."""
    size = 0
    row_count = 0
    open_line = 0
    has_lines = ending_of(path) not in DOCUMENT_ENDINGS
    # A line within one chunk is within the limit, so only those that cross chunks are measured.
    for chunk in iter(partial(file.read, LONGEST_LINE), b""):
        mark = b"\n" if b"\n" in chunk else b"\r"
        size += len(chunk)
        if has_lines:
            row_count += chunk.count(mark)
        require_within_limits(path, size, row_count)
        first = chunk.find(mark)
        last = chunk.rfind(mark)
        open_line += len(chunk) if first < 0 else first
        if has_lines and open_line > LONGEST_LINE:
            raise InputError(
                f"{path} has a line past the limit of {LONGEST_LINE >> 20} MiB. Give it a row for "
                "each fact."
            )
        if last >= 0:
            open_line = len(chunk) - last - 1


def is_archive(path: Path) -> bool:
    """Return whether the path is a zip or tar file."""
    return path.name.lower().endswith(ARCHIVE_ENDINGS) and path.is_file()


def archive_around(path: Path) -> Path | None:
    """Return the archive that the path leads into, if any."""
    return next(filter(is_archive, path.parents), None)


def _entries(archive: Path) -> Generator[tuple[Path | None, int, Callable[[], Any]], None, None]:
    """Yield each entry's path, its unpacked size, and the function that opens it.

    A folder or a link has no path, so is never opened.
    """
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for part in zipped.infolist():
                path = _member_path(archive, part.filename)
                is_plain = not part.is_dir() and part.external_attr >> 28 != 0o12  # a link's mode
                yield path if is_plain else None, part.file_size, partial(zipped.open, part)
    else:
        with tarfile.open(archive) as tarred:
            for member in tarred:
                file = _member_path(archive, member.name) if member.isfile() else None
                yield file, member.size, partial(tarred.extractfile, member)


def _member_path(archive: Path, name: str) -> Path:
    inner = PureWindowsPath(name)  # which knows both kinds of slash, and drives
    if inner.anchor or ".." in inner.parts:
        raise InputError(
            f"{archive} holds the path {name[:200]!r}, which points outside it. Pack it again "
            "with plain relative paths."
        )
    return archive.joinpath(*inner.parts)
