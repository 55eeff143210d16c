"""RDF in any syntax. A label is an IRI without its brackets, or `_:name` for a blank node."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.formats.files import TEXT_ENDINGS, ending_of, is_pipe, open_text, plain_xml
from kbfactor.data.options import ReadOptions
from kbfactor.data.terms import Terms, spellings_of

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
BY_LINES = (".nt", ".nq")
_NOT_IN_IRI = re.compile(r'[\x00-\x20<>"{}|^`\\]')
_DRAWN_ID = re.compile("[0-9a-f]{24,32}")  # what the parser makes up for an anonymous node
# Turtle's parser needs a base for a prefix such as <#>. It is taken off the labels again.
_BASE_ROOT = "kbfactor://base"
_BASE_DEPTH = 8  # folders, so that ../ is not lost
BASE = _BASE_ROOT + "/~" * _BASE_DEPTH + "/"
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
    terms: Terms


class Labeller:
    """Gives the terms of one file their labels, in the order in which the file has them."""

    def __init__(self, ending: str) -> None:
        from pyoxigraph import NamedNode

        self._named_node = NamedNode
        self._draws_ids = ending not in BY_LINES
        self._blanks = dict[str, int]()
        self.labels = dict[str, str]()  # of each IRI that is not plain ASCII

    def __call__(self, term: Any) -> str:
        text = term.value
        if isinstance(term, self._named_node):
            iri = as_written(text) if text.startswith("kbfactor://") else text
            if text.isascii():
                return iri or "<>"
            return self.labels.get(iri) or self.labels.setdefault(iri, tidy(iri))
        if self._draws_ids and _DRAWN_ID.fullmatch(text):
            return f"_:[{self._blanks.setdefault(text, len(self._blanks) + 1)}]"
        return f"_:{text}"


def as_written(iri: str) -> str:
    """Return an IRI that was resolved against `BASE` as the relative one that the file has."""
    if not iri.startswith("kbfactor://"):
        return iri
    for depth in range(_BASE_DEPTH, 0, -1):
        if iri.startswith(folder := _BASE_ROOT + "/~" * depth + "/"):
            return "../" * (_BASE_DEPTH - depth) + iri.removeprefix(folder)
    return iri.removeprefix(_BASE_ROOT).removeprefix("kbfactor:")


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

    found = Statements([], [], {}, Terms())
    prefixes = dict[str, str]()
    sizes = Counter[Any]()  # of the graphs
    head_graphs = dict[str, Any]()
    names: list[tuple[str, str, str | None]] = []
    ending = ending_of(path) if is_rdf(path) else ".nq"
    label = Labeller(ending)
    has_graphs = ending in (".nq", ".trig", ".jsonld")
    for quad in parsed(path, ending, options, bad_row, prefixes):
        head = label(quad.subject)
        relation = label(quad.predicate)
        tail = quad.object
        if has_graphs:
            sizes[graph := quad.graph_name] += 1
            head_graphs.setdefault(head, graph)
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
    graphs = {graph: graph_text(graph) for graph, _ in sizes.most_common()}
    largest = next(iter(graphs), None)
    terms = Terms(
        spellings=spellings_of(label.labels),
        is_rdf=True,
        prefixes={name: as_written(iri) for name, iri in prefixes.items()},
        graphs=list(graphs.values()) if any(graphs.values()) else [],
        head_graphs={head: graphs[each] for head, each in head_graphs.items() if each != largest},
    )
    return found._replace(terms=terms)


def graph_text(graph: Any) -> str:
    """Return a graph's name as N-Quads spells it, which for the default graph is nothing."""
    text = str(graph)
    if text.startswith("<"):
        return iri_text(as_written(graph.value))
    return text if text.startswith("_:") else ""


def iri_text(iri: str) -> str:
    """Return an IRI in brackets, with escapes for the characters that may not stand there."""
    return "<" + _NOT_IN_IRI.sub(lambda match: f"\\u{ord(match[0]):04X}", iri) + ">"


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


def parsed(
    path: Path,
    ending: str,
    options: ReadOptions,
    bad_row: Callable[[str], None],
    prefixes: dict[str, str],
) -> Iterator[Any]:
    """Yield the file's statements, and then put the prefixes that it declares in `prefixes`.

    They are parsed leniently, since real dumps have ill-formed IRIs.
    """
    from pyoxigraph import RdfFormat, parse

    syntax = getattr(RdfFormat, ENDINGS[ending])
    base = BASE if ending in (".ttl", ".trig", ".n3") else None
    try:
        if ending == ".rdf":
            yield from parse(plain_xml(path, "RDF", _NOT_RDF_XML), syntax, lenient=True)
            return
        with open_text(path, options.encoding) as file:
            if not (options.skip_bad_rows and ending in BY_LINES):
                yield from (parser := parse(file, syntax, base_iri=base, lenient=True))
                prefixes.update(parser.prefixes)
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
        remedy = "Correct it, or pass --skip-bad-rows." if ending in BY_LINES else "Correct it."
        raise InputError(f"{path}: {error.msg[:300]}. {remedy}") from None
    except MemoryError:  # the parser's own limit on a term
        raise InputError(f"{path} has a term of over 16 MiB. Shorten it.") from None
