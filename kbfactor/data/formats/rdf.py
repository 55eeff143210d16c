"""N-Triples and Turtle. A label is an IRI without its brackets, or `_:name` for a blank node."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kbfactor.data.formats.files import ReadOptions, ending_of, open_text
from kbfactor.errors import InputError
from kbfactor.text import tidy

ENDINGS = (".nt", ".ttl")
_NAMING = (
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://www.w3.org/2004/02/skos/core#prefLabel",
)
_DRAWN_ID = re.compile("[0-9a-f]{24,32}")  # what the parser makes up for Turtle's `[]`


class Statements(NamedTuple):
    facts: list[tuple[str, str, str]]
    attributes: list[tuple[str, str, str]]  # their objects are literals
    names: dict[str, str]


def read_rdf(path: Path, options: ReadOptions, bad_row: Callable[[str], None]) -> Statements:
    from pyoxigraph import BlankNode, Literal, NamedNode

    found, blanks = Statements([], [], {}), dict[str, int]()
    names: list[tuple[bool, str, str]] = []
    is_turtle = ending_of(path) == ".ttl"

    def label(term: Any) -> str:
        if isinstance(term, NamedNode):
            return tidy(term.value) or "<>"
        if is_turtle and _DRAWN_ID.fullmatch(term.value):
            return f"_:[{blanks.setdefault(term.value, len(blanks) + 1)}]"
        return f"_:{term.value}"

    for quad in _parsed(path, options, bad_row):
        head, relation, tail = label(quad.subject), label(quad.predicate), quad.object
        if isinstance(tail, Literal):
            found.attributes.append((head, relation, tail.value))
            if relation in _NAMING:
                is_english = (tail.language or "en").lower().startswith("en")
                names.append((is_english, tidy(tail.value.strip()), head))
        elif isinstance(tail, NamedNode | BlankNode):
            found.facts.append((head, relation, label(tail)))
        else:
            bad_row(f"{path}: a statement about {head} has a triple as its object")
    found.names.update((entity, name) for _, name, entity in sorted(names) if name)
    return found


def _parsed(path: Path, options: ReadOptions, bad_row: Callable[[str], None]) -> Iterator[Any]:
    """Leniently, since real dumps have relative and ill-formed IRIs."""
    from pyoxigraph import RdfFormat, parse

    is_turtle = ending_of(path) == ".ttl"
    with open_text(path, options.encoding) as file:
        if options.skip_bad_rows and not is_turtle:
            for number, line in enumerate(file, 1):
                try:
                    yield from list(parse(line, RdfFormat.N_TRIPLES, lenient=True))
                except SyntaxError:
                    bad_row(f"{path}, line {number}: not a triple")
            return
        try:
            yield from parse(
                file, RdfFormat.TURTLE if is_turtle else RdfFormat.N_TRIPLES, lenient=True
            )
        except SyntaxError as error:
            remedy = "Correct it." if is_turtle else "Correct it, or pass --skip-bad-rows."
            raise InputError(f"{path}: {error.msg[:300]}. {remedy}") from None
        except MemoryError:  # the parser's own limit on a term
            raise InputError(f"{path} has a term of over 16 MiB. Shorten it.") from None
