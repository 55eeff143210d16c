"""Editing RDF: what all syntaxes share, those with a statement to a line, and whole documents."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import pandas as pd

from kbfactor.core.text import tidy
from kbfactor.data.changes.effects import LITERAL, STATED, Fact, Outcomes, Statement, description_of
from kbfactor.data.changes.iris import ABSOLUTE, Iris
from kbfactor.data.changes.rows import Job
from kbfactor.data.formats import owl, rdf
from kbfactor.data.formats.editing import ending_of_line, inexpressible
from kbfactor.data.formats.files import ending_of
from kbfactor.data.formats.statements import DEFINITION, NAME, NAMING, SYNONYM

logger = logging.getLogger(__name__)

_NAMES = re.compile(r"(?<=<)[^>]*|_:[^\s<]*[^\s<.]")
_LINE_COMMENT = re.compile(r'(?:<[^>]*>|"(?:[^"\\]|\\.)*+"|[^#<"])*+(#[^\r\n]*)')
# The properties that may hold each part of a description, and the one for a file that uses none.
_DESCRIBING = {
    NAME: (NAMING, owl.RDFS + "label"),
    DEFINITION: (owl.DEFINING, owl.RDFS + "comment"),
    SYNONYM: (owl.SYNONYMS, owl.SKOS + "altLabel"),
}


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


def term_text(term: Any) -> str:
    """Return a term in N-Triples' spelling. An IRI that the file had as relative stays so."""
    from pyoxigraph import DefaultGraph, Literal, NamedNode, Triple

    if isinstance(term, NamedNode):
        return rdf.iri_text(rdf.as_written(term.value))
    if isinstance(term, Triple):
        return f"<<( {' '.join(map(term_text, term))} )>>"
    if isinstance(term, Literal) and str(term).endswith(">"):
        return f"{Literal(term.value)}^^{term_text(term.datatype)}"
    return "" if isinstance(term, DefaultGraph) else str(term)


def _line(terms: Sequence[Any]) -> str:
    return " ".join(filter(None, map(term_text, terms))) + " ."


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
