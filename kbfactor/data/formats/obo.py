"""The ontology formats of the OBO Foundry: OBO's stanzas of `tag: value` lines, and OBO Graphs.

OBO is read line by line, and not with fastobo. The editor needs each line's number, and a fact's
meaning depends on its qualifiers, but fastobo keeps neither. It also stops at files that the format
allows, such as one with a comment line inside a stanza.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from kbfactor.core.text import tidy
from kbfactor.data.formats import owl
from kbfactor.data.formats.documents import reading_as
from kbfactor.data.formats.files import open_text
from kbfactor.data.formats.statements import (
    DEFINITION,
    INSTANCE_OF,
    IS_A,
    NAME,
    NAMESPACE,
    SYNONYM,
    Fact,
    Statements,
    with_restrictions,
)
from kbfactor.data.schema import Declarations, vocabulary
from kbfactor.data.terms import Terms

HEADER = "header"
TYPEDEF = "typedef"
_ENTITIES = ("term", "instance")

_STANZA = re.compile(r"\[(\w+)\]\s*(!.*)?")
_TAG = re.compile(r"[\w.-]+")
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*+)"')
_WORDS = re.compile(r"(?:[^\\!{]|\\.)*+")
_QUALIFIER = re.compile(r'(\w+)\s*=\s*"?([^",}]*)')
# Real names hold braces and exclamation marks without the escapes that the format asks for.
_AFTER_TEXT = re.compile(r"\s(!(\s|$)|\{\s*[\w:/.#-]+\s*=.*\}\s*(!|$))")
_ESCAPES = {"n": "\n", "t": "\t", "W": " "}

_TITLES = {
    "name": NAME,
    "def": DEFINITION,
    "namespace": NAMESPACE,
    "synonym": SYNONYM,
    **{f"{scope}_synonym": SYNONYM for scope in ("exact", "narrow", "broad", "related")},
}
# What the lines of a relation's stanza say, in the words of OWL.
_TYPES = {
    "is_symmetric": "owl:SymmetricProperty",
    "is_transitive": "owl:TransitiveProperty",
    "is_functional": "owl:FunctionalProperty",
    "is_inverse_functional": "owl:InverseFunctionalProperty",
}
_LINKS = {
    "is_a": "rdfs:subPropertyOf",
    "inverse_of": "owl:inverseOf",
    "equivalent_to": "owl:equivalentProperty",
    "domain": "rdfs:domain",
    "range": "rdfs:range",
}
_DEFINING = ("intersection_of", "union_of", "equivalent_to", "disjoint_from")
_IRIS = {IS_A: owl.SUBCLASS, INSTANCE_OF: owl.TYPE}


class Clause(NamedTuple):
    """One line of a stanza."""

    line: int  # from 1
    tag: str
    value: str  # with any qualifiers and comment

    def words(self) -> list[str]:
        """Return the ids before any qualifiers and comment."""
        match = _WORDS.match(self.value)
        assert match  # it matches an empty value too
        return [tidy(_unescaped(word)) for word in re.findall(r"(?:\\.|\S)+", match[0])]

    def text(self) -> str:
        """Return the text of a name, or the quoted text of a definition or a synonym."""
        if self.tag != "name" and (quoted := _QUOTED.match(self.value)):
            return _unescaped(quoted[1])
        end = _AFTER_TEXT.search(self.value)
        return _unescaped(self.value[: end.start()].rstrip() if end else self.value)

    def edge(self) -> tuple[str, str, bool] | None:
        """Return the relation and the tail, and whether the line affirms them or denies them.

        A line that holds only under a condition, or that says "only" or "at most", gives None.
        """
        words = self.words()
        relation, tail = words if self.tag == "relationship" else (self.tag, *words)
        block = re.match(r"[^!{]*\{(.*)\}", self.value)
        marks = dict(_QUALIFIER.findall(block[1])) if block else {}
        if "gci_relation" in marks:
            return None
        if "0" in (marks.get("cardinality"), marks.get("maxCardinality")):
            return relation, tail, False
        least = marks.get("cardinality", marks.get("minCardinality"))
        is_bound = "maxCardinality" in marks or marks.get("all_only") == "true"
        if least == "0" or (is_bound and not least and marks.get("all_some") != "true"):
            return None
        return relation, tail, True


class Stanza(NamedTuple):
    kind: str  # in lower case, such as "term"
    line: int
    clauses: list[Clause]

    def word(self, tag: str) -> str:
        """Return the first word of the first line that has this tag, or ""."""
        return next((x for each in self.clauses if each.tag == tag for x in each.words()), "")

    def edges(self) -> Iterator[tuple[Clause, str, str, bool]]:
        """Yield each line of a term that is a fact or a negative, with its `Clause.edge`."""
        for clause in self.clauses if self.kind in _ENTITIES else ():
            if clause.tag in EDGE_WORDS and (edge := clause.edge()):
                yield clause, *edge


EDGE_WORDS = {"is_a": 1, "instance_of": 1, "relationship": 2}  # the ids that each tag takes


def stanzas(lines: Iterable[str], name: str, bad_row: Callable[[str], None]) -> Iterator[Stanza]:
    """Yield the header, and then each stanza that has an id."""

    def with_id(stanza: Stanza) -> Iterator[Stanza]:
        if stanza.kind == HEADER or sum(clause.tag == "id" for clause in stanza.clauses) == 1:
            yield stanza
        else:
            bad_row(f"{name}, line {stanza.line}: a stanza needs exactly one id")

    stanza = Stanza(HEADER, 0, [])
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line[0] == "!":
            continue
        if line[0] == "[" and (start := _STANZA.fullmatch(line)):
            yield from with_id(stanza)
            stanza = Stanza(start[1].lower(), number, [])
            continue
        tag, colon, value = line.partition(":")
        clause = Clause(number, tag.rstrip().lower(), value.lstrip())
        wanted = 1 if clause.tag == "id" else EDGE_WORDS.get(clause.tag)
        if not (colon and _TAG.fullmatch(clause.tag)):
            bad_row(f"{name}, line {number}: OBO has a tag and a value here, not {line[:80]!r}")
        elif wanted and len(clause.words()) != wanted:
            ids = "one id" if wanted == 1 else "a relation and an id"
            bad_row(f"{name}, line {number}: {clause.tag} takes {ids}, not {clause.value[:80]!r}")
        else:
            stanza.clauses.append(clause)
    yield from with_id(stanza)


def read_obo(path: Path, encoding: str | None, bad_row: Callable[[str], None]) -> Statements:
    """Return what an OBO file states. Its imports are not followed."""
    found = Statements("OBO's is_a and relationship lines as facts")
    typedefs = []
    retired = set()
    classes = set()
    with open_text(path, encoding) as file:
        header = next(parsed := stanzas(file, str(path), bad_row))
        for stanza in parsed:
            label = stanza.word("id")
            if stanza.kind == TYPEDEF:
                typedefs.append(stanza)
            elif stanza.kind == "term":
                classes.add(label)
            if stanza.word("is_obsolete").lower() == "true":
                retired.add(label)
            for _, relation, tail, holds in stanza.edges():
                (found.facts if holds else found.negatives).append((label, relation, tail))
                if stanza.kind == "term":
                    classes.add(tail)
            found.attributes += [(label, *row) for row in _node_data(stanza)]
            found.set_aside["axioms"] += sum(clause.tag in _DEFINING for clause in stanza.clauses)

    annotating = annotations(typedefs)
    found.set_aside["axioms"] += sum(fact[1] in annotating for fact in found.facts)
    found.facts = [fact for fact in found.facts if fact[1] not in annotating]
    prefixes = dict(x.words()[:2] for x in header.clauses if x.tag == "idspace" and x.words()[1:])
    ontology = header.word("ontology")
    iris = {each.word("id"): _relation_iri(each, ontology, prefixes) for each in typedefs}
    spaces = {label.partition(":")[0] for label in classes if re.match(r"\w+:(?!/)", label)}
    found.terms = Terms(
        prefixes={space: f"{owl.OBO}{space}_" for space in sorted(spaces)} | prefixes,
        iris=_IRIS | iris,
        is_ontology=True,
        classes=sorted(classes),
    )
    _finish(found, [row for each in typedefs for row in _schema_of(each)], retired)
    return found


def annotations(typedefs: Iterable[Stanza]) -> set[str]:
    """Return the relations that only annotate terms, so that their lines are no facts."""
    return {each.word("id") for each in typedefs if each.word("is_metadata_tag") == "true"}


def _node_data(stanza: Stanza) -> Iterator[tuple[str, str]]:
    for clause in stanza.clauses:
        if clause.tag in _TITLES:
            yield _TITLES[clause.tag], clause.text()
        elif clause.tag == "property_value" and (quoted := _QUOTED.search(clause.value)):
            title = clause.value.split()[0]
            if not title.startswith(owl.BOOKKEEPING):
                yield title, _unescaped(quoted[1])


def _schema_of(typedef: Stanza) -> Iterator[Fact]:
    label = typedef.word("id")
    for clause in typedef.clauses:
        if clause.tag in _TYPES and clause.words() == ["true"]:
            yield label, vocabulary.TYPE, _TYPES[clause.tag]
        elif clause.tag in _LINKS and clause.words():
            yield label, _LINKS[clause.tag], clause.words()[0]


def _relation_iri(typedef: Stanza, ontology: str, prefixes: Mapping[str, str]) -> str:
    """Return a relation's IRI by OBO's rule, in which `part_of` is short for its `xref`."""
    label = typedef.word("id")
    space, colon, rest = (label if ":" in label else typedef.word("xref")).partition(":")
    if not colon:
        return f"{owl.OBO}{ontology}#{label}"
    if rest.startswith("//"):
        return f"{space}:{rest}"
    return prefixes.get(space, f"{owl.OBO}{space}_") + rest


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), text) if "\\" in text else text


def read_obo_graphs(path: Path, encoding: str | None) -> Statements | None:
    """Return what all the graphs of an OBO Graphs document state, or None for other JSON."""

    def filled(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in fields.items() if value is not None}

    with open_text(path, encoding) as file:
        text = file.read()
    with reading_as(path, "OBO Graphs"):
        if '"pred"' not in text:
            return None
        document = json.loads(text, object_hook=filled)
        return _of_graphs(document["graphs"]) if "graphs" in document else None


def _of_graphs(graphs: list[dict[str, Any]]) -> Statements:
    found = Statements("OBO Graphs' edges as facts")
    schema = []
    retired = set()
    others = {"PROPERTY": set[str](), "INDIVIDUAL": set[str]()}
    words = {"inverseOf": "owl:inverseOf", "subPropertyOf": "rdfs:subPropertyOf"}
    for graph in graphs:
        for node in graph.get("nodes", ()):
            label = tidy(node["id"])
            meta = node.get("meta", {})
            others.get(node.get("type"), set()).add(label)
            if meta.get("deprecated"):
                retired.add(label)
            values = [(NAME, node.get("lbl")), (DEFINITION, meta.get("definition", {}).get("val"))]
            values += [(SYNONYM, synonym.get("val")) for synonym in meta.get("synonyms", ())]
            for value in meta.get("basicPropertyValues", ()):
                if value.get("pred", "").endswith("hasOBONamespace"):
                    values.append((NAMESPACE, value.get("val")))
            found.attributes += [(label, title, str(text)) for title, text in values if text]
        for edge in graph.get("edges", ()):
            head, relation, tail = (tidy(edge[key]) for key in ("sub", "pred", "obj"))
            if relation in words:
                schema.append((head, words[relation], tail))
            elif head in others["PROPERTY"] and relation == IS_A:  # as early versions wrote it
                schema.append((head, words["subPropertyOf"], tail))
            elif not tail.startswith((owl.OWL, owl.OBO_IN_OWL)):
                rows = found.negatives if edge.get("meta", {}).get("deprecated") else found.facts
                rows.append((head, INSTANCE_OF if relation == "type" else relation, tail))
        for axiom in graph.get("domainRangeAxioms", ()):
            for end in ("domain", "range"):
                kinds = axiom.get(f"{end}ClassIds", ())
                schema += [(axiom["predicateId"], f"rdfs:{end}", kind) for kind in kinds]
        found.set_aside["axioms"] += len(graph.get("logicalDefinitionAxioms", ()))
    classes = {end for fact in found.facts for end in fact[::2]} - others["INDIVIDUAL"]
    found.terms = Terms(iris=_IRIS, is_ontology=True, classes=sorted(classes))
    _finish(found, schema, retired)
    found.drop_attributes(others["PROPERTY"])
    return found


def _finish(found: Statements, schema: list[Fact], retired: set[str]) -> None:
    """Fill in the names and the declarations, once all the facts and node data are there."""
    names = reversed([row for row in found.attributes if row[1] == NAME])
    found.names = {label: tidy(text) for label, _, text in names if text}
    classes = set(found.terms.classes)
    restricted = {relation for head, relation, _ in found.facts if head in classes} - {*_IRIS}
    rules = with_restrictions(vocabulary.stated_rules(schema), restricted, IS_A)
    found.declarations = Declarations(rules, frozenset(retired))
    found.drop_attributes({*retired, *found.terms.iris})
