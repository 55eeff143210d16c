"""Editing RDF. In Turtle and its kin, only the statements that change are written afresh."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.changes.effects import (
    LITERAL,
    STATED,
    Fact,
    Outcomes,
    Statement,
    description_of,
)
from kbfactor.data.changes.iris import ABSOLUTE, Iris
from kbfactor.data.changes.rows import Job
from kbfactor.data.formats import owl, rdf
from kbfactor.data.formats.editing import ending_of_line, inexpressible
from kbfactor.data.formats.files import ending_of
from kbfactor.data.formats.statements import DEFINITION, NAME, NAMING, SYNONYM

logger = logging.getLogger(__name__)

_NAMES = re.compile(r"(?<=<)[^>]*|_:[^\s<]*[^\s<.]")
_LINE_COMMENT = re.compile(r'(?:<[^>]*>|"(?:[^"\\]|\\.)*+"|[^#<"])*+(#[^\r\n]*)')
# In Turtle and its kin: whatever may hold a full stop, a brace or a hash that means nothing.
_TOKEN = (
    r"<<|<=(?=\s)|<[^<>]*+>|\{\||\|\}"
    r"|(?:[\w:%-]++|\\.|(?<=[\w:%-])\.++(?=[\w:%\\-])|\.(?=\d))++"
    r'|"{3}(?:[^\\]|\\.)*?"{3}(?!")|"(?:[^"\\]++|\\.)*+"'
    r"|'{3}(?:[^\\]|\\.)*?'{3}(?!')|'(?:[^'\\]++|\\.)*+'"
)
_COMMENT = r"#[^\r\n]*+"
_TOKEN_OR_COMMENT = re.compile(f"{_TOKEN}|({_COMMENT})", re.DOTALL)
_STATEMENT = re.compile(
    rf"(?:\s++|{_COMMENT})*+(?P<text>(?i:PREFIX\s+[^\s:]*:|BASE)\s*<[^>]*>"
    rf"|(?:\s++|{_TOKEN}|{_COMMENT}|[^.{{}}])*+(?P<end>[.{{}}]|\Z))",
    re.DOTALL,
)
# The properties that may hold each part of a description, and the one for a file that uses none.
_DESCRIBING = {
    NAME: (NAMING, owl.RDFS + "label"),
    DEFINITION: (owl.DEFINING, owl.RDFS + "comment"),
    SYNONYM: (owl.SYNONYMS, owl.SKOS + "altLabel"),
}
_MAX_NESTED = 200  # anonymous nodes in one statement; a long list would nest too deep
_MARKER = "urn:kbfactor:end-of-statement"


class Term(str):
    """A term in N-Triples' spelling, where a fact would have a label."""


# The triples that state one new fact, and their graph.
Addition: TypeAlias = tuple[list[list[str]], str]


class RdfEditor:
    """What all syntaxes share. A statement's key is its unit of text and its position in that."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.ending = ending_of(job.path) if rdf.is_rdf(job.path) else ".nq"
        self._label = rdf.Labeller(self.ending)
        self.iris = Iris(job.data)
        self.units: dict[int, list[Any]] = defaultdict(list)  # the quads of each
        self.nodes: set[str] = set()
        self.blanks: dict[str, tuple[int, Any]] = {}  # of each label, its unit and its term
        self.named: set[str] = set()  # the blank nodes to which other statements may refer
        self.literal_counts = Counter(job.parsed.attributes["attribute"].tolist())  # by property

    def write(self, units: dict[int, list[list[Any]]], appended: list[Addition]) -> bytes:
        """Return the file with these units' quads, and with new triples in their graphs.

        A quad is a list of four terms, of which a new one is text in N-Triples' spelling.
        """
        raise NotImplementedError

    def label(self, term: Any) -> str:
        """Return a term's label in the whole of the data, in which files share no blank node."""
        label = self._label(term)
        return self.job.parsed.blanks.get(label, label)

    def all_statements(self) -> Iterator[Statement]:
        """Yield the statements of all the units that were parsed."""
        from pyoxigraph import BlankNode, Literal, Triple

        for unit, quads in self.units.items():
            for position, (subject, predicate, value, graph) in enumerate(quads):
                head = self.label(subject)
                is_node = not isinstance(value, Literal | Triple)
                if self.ending == ".n3" and isinstance(graph, BlankNode):
                    continue  # it is quoted in a formula
                tail = self.label(value) if is_node else str(value)
                for label, term in ((head, subject), (tail, value)):
                    if isinstance(term, BlankNode):
                        self.blanks[label] = unit, term
                fact = (head, self.label(predicate), tail)
                yield Statement((unit, position), fact, STATED if is_node else LITERAL, str(graph))

    def statements(self) -> list[Statement]:
        """Return the statements that the changes may concern."""
        return [x for x in self.all_statements() if self.job.changes.may_change(x.fact)]

    def takes(self, fact: Fact) -> bool:
        """Return whether no blank node of the fact is another file's. Any relation has room."""
        blanks = {label for label in fact if label.startswith("_:")}
        has_others = any(each.blanks for each in self.job.data.parsed_files)
        return not (blanks and has_others) or blanks <= set(self.job.parsed.blanks.values())

    def edited(self, outcomes: Outcomes, appended: Sequence[Fact]) -> bytes:
        """Return the file with some statements deleted or replaced, and new facts at its end."""
        units: dict[int, list[Any]] = {}

        def quads_of(unit: int) -> list[Any]:
            if unit not in units:
                units[unit] = [list(quad) for quad in self.units[unit]]
            return units[unit]

        def term(label: str) -> str:
            if isinstance(label, Term):
                return label
            if not self.takes((label, "", "")):
                raise inexpressible(label, "a blank node has no name in another file.")
            if label.startswith("_:[") and label in self.blanks:
                unit, node = self.blanks[label]
                quads_of(unit)  # so that its statement is written with a name for it
                self.named.add(str(node))
                return str(node)
            text = self.iris.terms(label)[0]
            return text.partition("@")[0] if text.startswith("_:") else text

        def triples(fact: Fact) -> list[list[str]]:
            if not isinstance(fact[1], Term) and self.iris.is_restriction(fact):
                return self.iris.axiom(fact)
            return [[*map(term, fact)]]

        for statement, fact in outcomes.items():
            unit, position = statement.key
            quads = quads_of(unit)
            if fact is None:
                quads[position] = None
            for part, label in enumerate(fact or ()):
                if label != statement.fact[part]:
                    quads[position][part] = term(label)
        terms = self.job.parsed.terms
        appended = [*self._descriptions(appended), *appended]
        new = [(triples(fact), terms.graph_of(fact[0])) for fact in appended]
        return self.write({unit: [*filter(None, quads)] for unit, quads in units.items()}, new)

    def property_for(self, title: str) -> Term:
        """Return the property under which this file gives a name, a definition or a synonym."""
        iris, usual = _DESCRIBING[title]
        used = [iri for iri in iris if iri in self.literal_counts]
        if title == NAME:  # a few entities may have a name under a better property
            used.sort(key=lambda iri: -self.literal_counts[iri])
        return Term(f"<{next(iter(used), usual)}>")

    def _descriptions(self, appended: Sequence[Fact]) -> Iterator[Fact]:
        """Yield the literals that node data gives each new entity, unless a file names it."""
        from pyoxigraph import Literal

        data = self.job.data
        ends = (end for fact in appended if not isinstance(fact[1], Term) for end in fact[::2])
        new = [label for label in dict.fromkeys(ends) if label not in data.entities]
        if data.attributes is None or not new:
            return
        in_files = pd.concat([each.attributes for each in data.parsed_files])
        for label in new:
            if any(label in each.names for each in data.parsed_files):
                continue
            stated = {*in_files["attribute"][in_files["entity"] == label]}
            about = description_of(data, label)
            titles = [title for title in _DESCRIBING if title not in stated]
            found = {text: self.property_for(x) for x in titles for text in about.get(x, ())}
            for _, iri, text in data.attributes[data.attributes["entity"] == label].to_numpy():
                if ABSOLUTE.match(iri) and iri not in stated:
                    found[text] = Term(f"<{iri}>")
            for text, term in found.items():
                yield label, term, Term(Literal(text))


def _text(term: Any) -> str:
    """Return a term in N-Triples' spelling. An IRI that the file had as relative stays so."""
    from pyoxigraph import DefaultGraph, Literal, NamedNode, Triple

    if isinstance(term, NamedNode):
        return rdf.iri_text(rdf.as_written(term.value))
    if isinstance(term, Triple):
        return f"<<( {' '.join(map(_text, term))} )>>"
    if isinstance(term, Literal) and str(term).endswith(">"):
        return f"{Literal(term.value)}^^{_text(term.datatype)}"
    return "" if isinstance(term, DefaultGraph) else str(term)


def _line(terms: Sequence[Any]) -> str:
    return " ".join(filter(None, map(_text, terms))) + " ."


def _quads(appended: list[Addition]) -> list[list[str]]:
    return [[*triple, graph] for triples, graph in appended for triple in triples]


class LinesEditor(RdfEditor):
    """N-Triples and N-Quads. Only a line that may name a changed entity is parsed."""

    def __init__(self, job: Job) -> None:
        from pyoxigraph import RdfFormat, parse

        super().__init__(job)
        self._file = job.lines()
        wanted = {"" if x == "<>" else x for x in job.changes.heads}
        wanted |= {label for label, whole in job.parsed.blanks.items() if whole in wanted}
        for number, line in enumerate(self._file.lines):
            is_far = wanted.isdisjoint(_NAMES.findall(tidy(line))) and "\\u" not in line.lower()
            if is_far and not job.parsed.terms.is_ontology:
                continue
            try:
                self.units[number] = list(parse(line, RdfFormat.N_QUADS, lenient=True))
            except SyntaxError:
                continue  # --skip-bad-rows passed over it, and it stays as it is

    def write(self, units: dict[int, list[list[Any]]], appended: list[Addition]) -> bytes:
        lines = self._file.lines
        for number, quads in units.items():
            comment = _LINE_COMMENT.match(lines[number])
            text = " ".join([*map(_line, quads), *([comment[1]] if comment else [])])
            lines[number] = text + ending_of_line(lines[number]) if text else ""
        return self._file.encoded(map(_line, _quads(appended)))


class TurtleEditor(RdfEditor):
    """Turtle, TriG and N3.

    The text is cut after each statement. It is parsed once, with a marker at each cut, which tells
    the triples of one statement from those of the next.
    """

    def __init__(self, job: Job) -> None:
        from pyoxigraph import RdfFormat, parse

        super().__init__(job)
        self._file = job.lines()
        self._source = "".join(self._file.lines)
        self.named.update(re.findall(r"_:\w+", self._source))
        self._spans = list(self._cut())
        pieces = []
        done = 0
        for _, stop, lacks_dot in self._spans:
            dot = "\n." if lacks_dot else ""
            pieces += [self._source[done:stop], f"{dot} <{_MARKER}> <{_MARKER}> <{_MARKER}> . "]
            done = stop
        marked = "".join([*pieces, self._source[done:]])
        syntax = getattr(RdfFormat, rdf.ENDINGS[self.ending])
        parser = parse(marked, syntax, base_iri=rdf.BASE, lenient=True)
        unit = 0
        self._prefixes = {}  # those in force at each statement
        prefixes: dict[str, str] = {}
        wanted = self._wanted_values()
        quads = []
        is_near = False
        try:
            for quad in parser:
                if (subject := quad.subject.value) != _MARKER:
                    quads.append(quad)
                    value = getattr(quad.object, "value", None)  # a quoted triple has none
                    is_near = is_near or not wanted or subject in wanted or value in wanted
                    continue
                if not quads:  # it was a directive
                    prefixes = parser.prefixes
                elif is_near:
                    self.units[unit] = quads
                    self._prefixes[unit] = prefixes
                unit += 1
                quads = []
                is_near = False
        except SyntaxError as error:
            raise InputError(
                f"Cannot tell the statements of {job.path} apart ({error.msg[:200]}). Put a space "
                "after each statement's full stop, or use `kbfactor export --accepted`."
            ) from None
        self._last_prefixes = parser.prefixes

    def _wanted_values(self) -> set[str]:
        """Return the IRIs whose statements may change, or none if every statement must be seen.

        That is so if a change has a relative IRI, or an anonymous node, known only by its turn.
        It is also so in an ontology, where other statements may spell a fact.
        """
        changes = self.job.changes
        ends = {end for fact in (*changes.added, *changes.removed) for end in fact[::2]}
        are_absolute = all(map(ABSOLUTE.match, ends | changes.merging))
        if self.job.parsed.terms.is_ontology or not are_absolute:
            return set()
        return {iri for label in changes.heads for iri in (label, *self.job.data.terms.ids(label))}

    def _cut(self) -> Iterator[tuple[int, int, bool]]:
        """Yield the span of each statement or directive, without the comments above it.

        The flag marks the last statement in a graph of TriG, if it has no full stop.
        """
        start = None
        depth = 0  # of N3's formulas
        for match in _STATEMENT.finditer(self._source):
            start = match.start("text") if start is None else start
            end = match["end"]
            if self.ending == ".n3" and (depth or end == "{"):
                depth += (end == "{") - (end == "}")
                continue
            if end == "}" and start < match.start("end"):
                yield start, match.start("end"), True
            elif end not in ("{", "}", ""):
                yield start, match.end(), False
            start = None

    def write(self, units: dict[int, list[list[Any]]], appended: list[Addition]) -> bytes:
        pieces = []
        done = 0
        newline = self._file.newline
        for unit in sorted(units):
            start, stop, _ = self._spans[unit]
            if self.ending == ".n3" and any(_text(quad[3]) for quad in units[unit]):
                raise InputError(
                    f"{self.job.path} has a formula in the statement that must change, at "
                    f"{self._source[start:stop][:80]!r}. Edit that one by hand."
                )
            tokens = _TOKEN_OR_COMMENT.finditer(self._source, start, stop)
            comments = [token[0] + newline for token in tokens if token[1]]
            text = "".join(comments) + _turtle(
                units[unit], self._prefixes[unit], newline, self.named
            )
            pieces += [self._source[done:start], text]
            done = stop
        self._file.lines = [*pieces, self._source[done:]]
        lines = []
        for triples, graph in appended:
            line = _turtle(triples, self._last_prefixes, newline, self.named)
            lines.append(f"{graph} {{ {line} }}" if graph else line)
        return self._file.encoded(lines)


def _turtle(quads: list[list[Any]], prefixes: dict[str, str], newline: str, named: set[str]) -> str:
    """Return the triples as statements that use these prefixes, one for each subject.

    An anonymous node is written in brackets where it is used, unless it is `named`.
    """

    def short(term: Any) -> str:
        text = _text(term)
        for name, iri in prefixes.items():
            start = f"<{rdf.as_written(iri)}"
            if text.startswith(start) and re.fullmatch(r"\w+>", text[len(start) :], re.ASCII):
                return f"{name}:{text[len(start) : -1]}"
        return text

    subjects = defaultdict[str, list[tuple[str, str]]](list)
    for quad in quads:
        subjects[short(quad[0])].append((short(quad[1]), short(quad[2])))
    uses = Counter(value for pairs in subjects.values() for _, value in pairs)
    quoted = " ".join(value for value in uses if value.startswith("<<"))
    nested = {
        node
        for node in (*subjects, *uses)
        if node.startswith("_:") and rdf.DRAWN_ID.fullmatch(node[2:])
        if uses[node] <= 1 and node not in named and node not in quoted
    }
    if len(nested) > _MAX_NESTED:
        nested = set()

    def described(subject: str, gap: str) -> str:
        pairs = subjects.get(subject, [])
        return gap.join(
            f"{verb} [ {described(value, ' ; ')} ]" if value in nested else f"{verb} {value}"
            for verb, value in pairs
        )

    return newline.join(
        f"{'[]' if subject in nested else subject} {described(subject, f' ;{newline}    ')} ."
        for subject in subjects
        if not (subject in nested and uses[subject])
    )


class DocumentEditor(RdfEditor):
    """RDF/XML and JSON-LD, which are written afresh with all their statements."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.units[0] = list(rdf.parsed(job.path, self.ending, job.options, lambda _: None, {}))

    def write(self, units: dict[int, list[list[Any]]], appended: list[Addition]) -> bytes:
        from pyoxigraph import RdfFormat, parse, serialize

        lines = map(_line, [*units.get(0, self.units[0]), *_quads(appended)])
        quads = parse("\n".join(lines), RdfFormat.N_QUADS, lenient=True)
        syntax = getattr(RdfFormat, rdf.ENDINGS[self.ending])
        logger.warning(
            "The copy of %s has all its statements, but not its layout or comments.", self.job.path
        )
        return serialize(quads, format=syntax) or b""
