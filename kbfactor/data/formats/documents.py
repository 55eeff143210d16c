"""Parsing XML and JSON safely, and refusing a document that is too deep or has the wrong shape."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from kbfactor.core.errors import InputError
from kbfactor.data.formats.files import open_bytes

MAX_DEPTH = 500  # of nested objects or elements
_EXPORT_AGAIN = "Export it again."
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


def xml_root(path: Path, root_tag: str, remedy: str = _EXPORT_AGAIN) -> ElementTree.Element:
    """Return the document's root, with its entities expanded.

    ElementTree refuses an entity that points outside the file or that expands without bound.
    """
    with open_bytes(path) as file:
        try:
            root = ElementTree.parse(file).getroot()
            if (found := root.tag.rpartition("}")[2]) != root_tag:
                raise ValueError(f"it begins with <{found[:40]}>, not <{root_tag}>")
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise InputError(f"Cannot read the XML in {path}: {error}. {remedy}") from None
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise too_deep(path)
    return root


def plain_xml(path: Path, root_tag: str, remedy: str = _EXPORT_AGAIN) -> bytes:
    """Return the document as `xml_root` reads it, which is safe to hand to any parser."""
    return ElementTree.tostring(xml_root(path, root_tag, remedy), "utf-8")


def require_shallow(path: Path, text: str, opening: str, closing: str) -> None:
    """Refuse text whose brackets, outside double quotes, nest past the limit."""
    bare = np.frombuffer(_STRING.sub("", text).encode(errors="replace"), np.uint8)
    opens, closes = (np.isin(bare, list(marks.encode())) for marks in (opening, closing))
    if np.where(opens[opens | closes], 1, -1).cumsum().max(initial=0) > MAX_DEPTH:
        raise too_deep(path)


def too_deep(path: Path) -> InputError:
    """Return the error for a document that nests past the limit."""
    return InputError(
        f"{path} is nested past the limit of {MAX_DEPTH} levels. Export it flat, with a row or a "
        "statement for each fact."
    )


@contextmanager
def reading_as(path: Path, format_name: str) -> Iterator[None]:
    """Refuse a document that turns out to lack the shape of its format."""
    try:
        yield
    except RecursionError:
        raise too_deep(path) from None
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        cause = f"an entry lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"Cannot read {path} as {format_name}: {cause}. {_EXPORT_AGAIN}") from None
