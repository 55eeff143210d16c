"""RDF in any syntax. A label is an IRI without its brackets, or `_:name` for a blank node."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.formats import owl
from kbfactor.data.formats.documents import MAX_DEPTH, plain_xml, require_shallow
from kbfactor.data.formats.files import TEXT_ENDINGS, ending_of, is_pipe, open_text
from kbfactor.data.formats.statements import NAMING, Statements, best_names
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
BY_LINES = (".nt", ".nq")
_NOT_IN_IRI = re.compile(r'[\x00-\x20<>"{}|^`\\]')
DRAWN_ID = re.compile("[0-9a-f]{24,32}")  # what the parser makes up for an anonymous node
# Turtle's parser needs a base for a prefix such as <#>. It is taken off the labels again.
_BASE_ROOT = "kbfactor://base"
_BASE_DEPTH = 8  # folders, so that ../ is not lost
BASE = _BASE_ROOT + "/~" * _BASE_DEPTH + "/"
_NOT_RDF_XML = (
    "Save it as RDF/XML, or give it the ending of its format: .ttl for Turtle, .graphml for "
    "GraphML, or .srx for SPARQL results."
)
# RDF-star's first draft has << s p o >>, where a line may now have only <<( s p o )>>.
_QUOTING_LINE = re.compile(r"\s*(\S+\s+\S+\s+)?<<(?!\().*>>.*\.\s*$")
_QUOTED_TRIPLE = "<x:s> <x:p> <<( <x:s> <x:p> <x:o> )>> ."  # stands for such a line
_STATEMENT = re.compile(
    r"(<[^<>]*>|_:\S+)\s+<[^<>]*>\s+(<[^<>]*>|_:\S+|\"(?:[^\"\\]|\\.)*+\"\S*)(\s+<[^<>]*>)?\s*\."
)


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
        if self._draws_ids and DRAWN_ID.fullmatch(text):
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
    """Return whether a file with a plain name, such as facts.txt, begins as N-Triples does."""
    if is_pipe(path) or ending_of(path) not in (*TEXT_ENDINGS, ""):
        return False
    with open_text(path, encoding, measure=False) as file:
        lines = (line.strip() for line in file.read(2**16).splitlines())
    first = next((line for line in lines if line and line[0] != "#"), "")
    return bool(_STATEMENT.fullmatch(first))


def is_rdf(path: Path) -> bool:
    """Return whether the file's ending names a syntax of RDF."""
    return ending_of(path) in ENDINGS


def read_rdf(path: Path, options: ReadOptions, bad_row: Callable[[str], None]) -> Statements:
    """Return the statements of all the file's graphs. A text file is read as N-Quads."""
    from pyoxigraph import BlankNode, Literal, NamedNode

    found = Statements("RDF's subject, predicate and object as head, relation and tail")
    prefixes = dict[str, str]()
    sizes = Counter[Any]()  # of the graphs
    head_graphs = dict[str, Any]()
    names: list[tuple[str, str, str, str | None]] = []
    quoting = set[str]()  # the nodes that stand for a statement
    ending = ending_of(path) if is_rdf(path) else ".nq"
    label = Labeller(ending)
    has_graphs = ending in (".nq", ".trig", ".jsonld")
    for quad in parsed(path, ending, options, bad_row, prefixes):
        head = label(quad.subject)
        relation = sys.intern(label(quad.predicate))
        tail = quad.object
        if has_graphs:
            sizes[graph := quad.graph_name] += 1
            head_graphs.setdefault(head, graph)
        if ending == ".n3" and isinstance(quad.graph_name, BlankNode):
            bad_row(f"{path}: a statement about {head} is quoted in a formula, so it is no fact")
        elif isinstance(tail, Literal):
            found.attributes.append((head, relation, tail.value))
            if relation in NAMING:
                names.append((head, relation, tail.value, tail.language))
        elif isinstance(tail, NamedNode | BlankNode):
            found.facts.append((head, relation, label(tail)))
        elif relation == owl.RDF + "reifies":
            quoting.add(head)
        else:
            found.set_aside["quoted"] += 1
    if quoting:
        count = len(found.facts) + len(found.attributes)
        found.facts = [fact for fact in found.facts if quoting.isdisjoint(fact[::2])]
        found.attributes = [row for row in found.attributes if row[0] not in quoting]
        found.set_aside["quoted"] += count - len(found.facts) - len(found.attributes)
    found.names = best_names(names)
    graphs = {graph: graph_text(graph) for graph, _ in sizes.most_common()}
    largest = next(iter(graphs), None)
    found.terms = Terms(
        spellings=spellings_of(label.labels),
        is_rdf=True,
        prefixes={name: as_written(iri) for name, iri in prefixes.items()},
        graphs=list(graphs.values()) if any(graphs.values()) else [],
        head_graphs={head: graphs[each] for head, each in head_graphs.items() if each != largest},
        languages=_languages(names, found.names),
    )
    return owl.as_ontology(found) if owl.is_ontology(found.facts) else found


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
            if ending in BY_LINES:
                yield from _parsed_lines(path, file, syntax, bad_row)
                return
            text = file.read()
        if ending == ".jsonld":
            require_shallow(path, text, "{[", "}]")
        else:
            _require_shallow_quoting(path, text)
        yield from (parser := parse(text, syntax, base_iri=base, lenient=True))
        prefixes.update(parser.prefixes)
    except SyntaxError as error:
        if "remote context" in error.msg:  # pyoxigraph has no means to fetch one
            raise InputError(
                f"{path} refers to a JSON-LD context elsewhere, and kbfactor never fetches one. "
                "Put the context itself in the file's @context."
            ) from None
        raise InputError(f"{path}: {error.msg[:300]}. Correct it.") from None
    except MemoryError:  # the parser's own limit on a term
        raise InputError(f"{path} has a term of over 16 MiB. Shorten it.") from None


def _parsed_lines(
    path: Path, file: IO[str], syntax: Any, bad_row: Callable[[str], None]
) -> Iterator[Any]:
    """Yield the statements of N-Triples or N-Quads, which are parsed many lines at a time."""
    from pyoxigraph import parse

    def quads(text: str) -> list[Any]:
        _require_shallow_quoting(path, text)
        return list(parse(text, syntax, lenient=True))

    done = 0
    while lines := file.readlines(2**18):
        try:
            yield from quads("".join(lines))
        except SyntaxError:
            for number, line in enumerate(lines, done + 1):
                try:
                    yield from quads(_QUOTED_TRIPLE if _QUOTING_LINE.match(line) else line)
                except SyntaxError as error:
                    bad_row(
                        f"{path}, line {number} is no triple: {error.msg.split(': ', 1)[-1][:200]}"
                    )
        done += len(lines)


def _require_shallow_quoting(path: Path, text: str) -> None:
    """Refuse triples that are quoted within each other past the limit, which the parser lacks."""
    if text.count("<<") > MAX_DEPTH:
        brackets = re.sub(r"<[^<>\s]*>", "", text).replace("<<", "\1").replace(">>", "\2")
        require_shallow(path, brackets, "\1", "\2")


def _languages(
    names: list[tuple[str, str, str, str | None]], chosen: dict[str, str]
) -> dict[str, list[str]]:
    """Return the entities whose chosen name has each language, if there are several languages."""
    tags: dict[str, set[str]] = {}
    for entity, _, name, language in names:
        if chosen.get(entity) == tidy(name.strip()):
            tags.setdefault(entity, set()).add((language or "").lower().partition("-")[0])
    found: dict[str, list[str]] = {}
    for entity, (language, *others) in tags.items():
        if language and not others:
            found.setdefault(language, []).append(entity)
    return found if len(found) > 1 else {}
