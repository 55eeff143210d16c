"""RDF in any syntax. A label is an IRI without its brackets, or `_:name` for a blank node."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.formats.files import TEXT_ENDINGS, ending_of, is_pipe, open_text, plain_xml
from kbfactor.data.options import ReadOptions

# pyoxigraph's name for each syntax.
ENDINGS = {
    ".nt": "N_TRIPLES",
    ".nq": "N_QUADS",
    ".ttl": "TURTLE",
    ".trig": "TRIG",
    ".n3": "N3",
    ".rdf": "RDF_XML",
    ".jsonld": "JSON_LD",
}
NAMING = (
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://www.w3.org/2004/02/skos/core#prefLabel",
)
_BY_LINES = (".nt", ".nq")
_DRAWN_ID = re.compile("[0-9a-f]{24,32}")  # what the parser makes up for an anonymous node
# Turtle's parser needs a base for a prefix such as <#>. It is taken off the labels again.
_BASE = "kbfactor://base/base-folder/"
_BASE_PART = re.compile("^kbfactor:(//base(/base-folder/)?)?")
_NOT_RDF_XML = (
    "Save it as RDF/XML, or give it the ending of its format: .ttl for Turtle, .graphml for "
    "GraphML, or .srx for SPARQL results."
)
_STATEMENT = re.compile(
    r"(<[^<>]*>|_:\S+)\s+<[^<>]*>\s+(<[^<>]*>|_:\S+|\"(?:[^\"\\]|\\.)*+\"\S*)(\s+<[^<>]*>)?\s*\."
)


class Statements(NamedTuple):
    facts: list[tuple[str, str, str]]
    attributes: list[tuple[str, str, str]]  # their objects are literals
    names: dict[str, str]


def looks_like_statements(path: Path, encoding: str | None) -> bool:
    """Return whether a file with a plain name, such as facts.txt, begins with a line of N-Triples.

    One that begins like another syntax is refused, since its cells would be nonsense.
    """
    if is_pipe(path) or ending_of(path) not in (*TEXT_ENDINGS, ""):
        return False
    with open_text(path, encoding, measure=False) as file:
        lines = (line.strip() for line in file.read(2**16).splitlines())
    first = next((line for line in lines if line and line[0] != "#"), "")
    for start, ending in {"@prefix ": ".ttl", "<?xml ": ".rdf or .graphml", '{"': ".jsonl"}.items():
        if first.startswith(start):
            raise InputError(
                f"{path} begins with {start.strip()}, so it is no table. End its name in {ending}."
            )
    return bool(_STATEMENT.fullmatch(first))


def is_rdf(path: Path) -> bool:
    """Return whether the file's ending names a syntax of RDF."""
    return ending_of(path) in ENDINGS


def read_rdf(path: Path, options: ReadOptions, bad_row: Callable[[str], None]) -> Statements:
    """Return the statements of all the file's graphs. A text file is read as N-Quads."""
    from pyoxigraph import BlankNode, Literal, NamedNode

    found = Statements([], [], {})
    blanks = dict[str, int]()
    names: list[tuple[str, str, str | None]] = []
    ending = ending_of(path) if is_rdf(path) else ".nq"

    def label(term: Any) -> str:
        text = term.value
        if isinstance(term, NamedNode):
            return (
                tidy(_BASE_PART.sub("", text) if text.startswith("kbfactor://") else text) or "<>"
            )
        if ending not in _BY_LINES and _DRAWN_ID.fullmatch(text):
            return f"_:[{blanks.setdefault(text, len(blanks) + 1)}]"
        return f"_:{text}"

    for quad in _parsed(path, ending, options, bad_row):
        head = label(quad.subject)
        relation = label(quad.predicate)
        tail = quad.object
        if ending == ".n3" and isinstance(quad.graph_name, BlankNode):
            bad_row(f"{path}: a statement about {head} is quoted in a formula, so it is no fact")
        elif isinstance(tail, Literal):
            found.attributes.append((head, relation, tail.value))
            if relation in NAMING:
                names.append((head, tail.value, tail.language))
        elif isinstance(tail, NamedNode | BlankNode):
            found.facts.append((head, relation, label(tail)))
        else:
            bad_row(f"{path}: a statement about {head} has a triple as its object")
    found.names.update(best_names(names))
    return found


def last_part(label: str) -> str:
    """Return what follows the last slash or hash of an IRI, or else the whole label."""
    return re.split("[/#]", label.strip("<>").rstrip("/#"))[-1] or label


def best_names(names: Iterable[tuple[str, str, str | None]]) -> dict[str, str]:
    """Return one name for each entity, in English if possible, from (entity, name, language)."""
    ranked = (
        ((language or "en").lower().startswith("en"), tidy(name.strip()), entity)
        for entity, name, language in names
    )
    return {entity: name for _, name, entity in sorted(ranked) if name}


def _parsed(
    path: Path, ending: str, options: ReadOptions, bad_row: Callable[[str], None]
) -> Iterator[Any]:
    """Yield the file's statements, parsed leniently, since real dumps have ill-formed IRIs."""
    from pyoxigraph import RdfFormat, parse

    syntax = getattr(RdfFormat, ENDINGS[ending])
    base = _BASE if ending in (".ttl", ".trig", ".n3") else None
    try:
        if ending == ".rdf":
            yield from parse(plain_xml(path, "RDF", _NOT_RDF_XML), syntax, lenient=True)
            return
        with open_text(path, options.encoding) as file:
            if not (options.skip_bad_rows and ending in _BY_LINES):
                yield from parse(file, syntax, base_iri=base, lenient=True)
                return
            for number, line in enumerate(file, 1):
                try:
                    yield from list(parse(line, syntax, lenient=True))
                except SyntaxError:
                    bad_row(f"{path}, line {number}: not a triple")
    except SyntaxError as error:
        if "remote context" in error.msg:  # pyoxigraph has no means to fetch one
            raise InputError(
                f"{path} refers to a JSON-LD context elsewhere, and kbfactor never fetches one. "
                "Put the context itself in the file's @context."
            ) from None
        remedy = "Correct it, or pass --skip-bad-rows." if ending in _BY_LINES else "Correct it."
        raise InputError(f"{path}: {error.msg[:300]}. {remedy}") from None
    except MemoryError:  # the parser's own limit on a term
        raise InputError(f"{path} has a term of over 16 MiB. Shorten it.") from None
