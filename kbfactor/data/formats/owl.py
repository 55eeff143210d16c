"""The graph that an OWL ontology means, from the RDF statements that spell it.

OWL spells "every cleat is part of some hull" as four statements around a blank node. That is one
fact. The statements that only declare, annotate or define terms are no facts.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kbfactor.data.formats.statements import (
    DEFINITION,
    IS_A,
    NAME,
    NAMESPACE,
    NAMING,
    SYNONYM,
    Fact,
    Statements,
    with_restrictions,
)
from kbfactor.data.schema import Declarations, vocabulary

RDF, RDFS, OWL, SKOS = (vocabulary.PREFIXES[name] for name in ("rdf", "rdfs", "owl", "skos"))
OBO = "http://purl.obolibrary.org/obo/"
OBO_IN_OWL = "http://www.geneontology.org/formats/oboInOwl#"
TYPE = RDF + "type"
SUBCLASS = RDFS + "subClassOf"
THING = OWL + "Thing"

_SWRL = "http://www.w3.org/2003/11/swrl#"
_BUILT_IN = (RDF, RDFS, OWL, _SWRL, OBO_IN_OWL)
_CLASSES = {OWL + "Class", RDFS + "Class"}
_PROPERTIES = {
    f"{OWL}{word}Property"
    for word in (
        *("Object", "Datatype", "Annotation", "Transitive", "Symmetric", "Asymmetric"),
        *("Functional", "InverseFunctional", "Reflexive", "Irreflexive"),
    )
}
_SCAFFOLDING = {
    OWL + word
    for word in (
        *("Ontology", "Restriction", "Axiom", "Annotation", "NegativePropertyAssertion"),
        *("AllDisjointClasses", "AllDisjointProperties", "AllDifferent"),
    )
}
# A file is an ontology if it gives anything one of these types.
_SIGNS = {*_PROPERTIES, *_SCAFFOLDING, OWL + "Class", OWL + "NamedIndividual"}
_OF_INDIVIDUALS = {OWL + "sameAs", OWL + "differentFrom"}
_AT_LEAST = (OWL + "minQualifiedCardinality", OWL + "qualifiedCardinality")
_AT_MOST = (OWL + "maxQualifiedCardinality", OWL + "qualifiedCardinality")

# The properties of each title of node data. A comment defines only in a file with no definitions.
DEFINING = (OBO + "IAO_0000115", SKOS + "definition", RDFS + "comment")
SYNONYMS = (
    *(f"{OBO_IN_OWL}has{scope}Synonym" for scope in ("Exact", "Related", "Narrow", "Broad")),
    OBO + "IAO_0000118",
    SKOS + "altLabel",
)
_TITLES = {
    **dict.fromkeys(NAMING, NAME),
    **dict.fromkeys(SYNONYMS, SYNONYM),
    OBO_IN_OWL + "hasOBONamespace": NAMESPACE,
}
# These say who edited a term and when, which is no evidence about it.
BOOKKEEPING = (*_BUILT_IN, OBO + "IAO_", "IAO:", "http://purl.org/dc/", "dc:", "dcterms:", "terms:")


class Axiom(NamedTuple):
    """A fact or a known negative, with the statement that asserts it."""

    fact: Fact
    holds: bool
    link: int  # that statement's position


def is_ontology(links: Sequence[Fact]) -> bool:
    """Return whether these statements declare anything in OWL's words."""
    return any(tail in _SIGNS and relation == TYPE for _, relation, tail in links)


class Ontology:
    """The axioms among some statements. A link ends in a node, and a literal in its text."""

    def __init__(self, links: Sequence[Fact], literals: Sequence[Fact]) -> None:
        self._links = links
        self._typed = defaultdict[str, set[str]](set)
        self.classes = set[str]()
        self._described = set[str]()
        # The first link of each blank or structural node under each property.
        self._parts = defaultdict[str, dict[str, int]](dict)
        for position, (head, relation, tail) in enumerate(links):
            self._described.add(head)
            if relation == TYPE:
                self._typed[tail].add(head)
            elif relation == SUBCLASS:
                self.classes.update((head, tail))
            elif relation.startswith((OWL, RDF)):
                self._parts[head][relation] = position
        self._values = {(h, r): text for h, r, text in literals if r.startswith(OWL)}
        self.properties = self._of_types(*_PROPERTIES, RDF + "Property", RDFS + "Datatype")
        self.classes |= self._of_types(*_CLASSES)
        self._annotations = {RDFS + "seeAlso", RDFS + "isDefinedBy"}
        self._annotations |= self._typed[OWL + "AnnotationProperty"]
        # An editor declares every property of SKOS that it does not know as an annotation.
        self._annotations -= {SKOS + word for word in ("broader", "narrower", "related")}
        self.scaffolding = self._scaffolding()
        self.classes = {x for x in self.classes - self.scaffolding if not x.startswith(_BUILT_IN)}

    def axioms(self) -> Iterator[Axiom]:
        """Yield the facts and the known negatives."""
        withdrawn = {
            fact
            for node, fact in self.annotated()
            if self._values.get((node, OWL + "deprecated")) in ("true", "1")
        }
        for position, (head, relation, tail) in enumerate(self._links):
            if relation == TYPE and tail == OWL + "NegativePropertyAssertion":
                denied = self._triple(
                    head, ("sourceIndividual", "assertionProperty", "targetIndividual")
                )
                if denied:
                    yield Axiom(denied, False, position)
            for axiom in self._stated((head, relation, tail), position):
                yield axiom._replace(holds=False) if axiom.fact in withdrawn else axiom

    def annotated(self) -> Iterator[tuple[str, Fact]]:
        """Yield each node that annotates an axiom, with that axiom's fact."""
        for node in self._typed[OWL + "Axiom"]:
            link = self._triple(node, ("annotatedSource", "annotatedProperty", "annotatedTarget"))
            stated = list(self._stated(link, -1)) if link else []
            if len(stated) == 1:
                yield node, stated[0].fact

    def _stated(self, link: Fact, position: int) -> Iterator[Axiom]:
        head, relation, tail = link
        if head in self.scaffolding or head in self.properties:
            return
        if relation == SUBCLASS:
            yield from self._superclasses(head, tail, position)
        elif tail not in self.scaffolding and not self._is_plumbing(link):
            yield Axiom(link, True, position)

    def _superclasses(self, head: str, superclass: str, position: int) -> Iterator[Axiom]:
        """Yield what "head is a subclass of this" states, taking a conjunction apart."""
        pending = [(superclass, position)]
        seen = set[str]()
        while pending:
            node, link = pending.pop()
            if node not in self.scaffolding:
                if not (node.startswith(_BUILT_IN) or head.startswith(_BUILT_IN)):
                    yield Axiom((head, SUBCLASS, node), True, link)
                continue
            cell = self._part(node, OWL + "intersectionOf")
            while cell not in seen and (first := self._part(cell, RDF + "first")):
                seen.add(cell)
                pending.append((first, self._parts[cell][RDF + "first"]))
                cell = self._part(cell, RDF + "rest")
            complement = self._part(node, OWL + "complementOf")
            if complement and complement not in self.scaffolding:
                yield Axiom((head, SUBCLASS, complement), False, link)
            elif restriction := self._restriction(complement or node, bool(complement)):
                relation, filler, holds = restriction
                yield Axiom((head, relation, filler), holds, link)

    def _restriction(self, node: str, is_negated: bool) -> tuple[str, str, bool] | None:
        """Return the property and the named filler of "some", or with False those of "none"."""
        relation = self._part(node, OWL + "onProperty")
        filler = self._part(node, OWL + "someValuesFrom") or self._part(node, OWL + "hasValue")
        holds = not is_negated
        if not (filler or is_negated):
            if any(self._values.get((node, word), "0") != "0" for word in _AT_LEAST):
                filler = self._part(node, OWL + "onClass")
            elif any(self._values.get((node, word)) == "0" for word in _AT_MOST):
                filler = self._part(node, OWL + "onClass")
                holds = False
        is_named = all(x and x not in self.scaffolding for x in (relation, filler))
        is_value = filler.startswith((*_BUILT_IN, "http://www.w3.org/2001/XMLSchema#"))
        return (relation, filler, holds) if is_named and not is_value else None

    def _is_plumbing(self, link: Fact) -> bool:
        head, relation, tail = link
        if relation == TYPE:
            return tail.startswith(_BUILT_IN)
        if relation in self._annotations:
            return head in self.classes or tail not in self._described
        if head in self.classes and relation.startswith(BOOKKEEPING):
            return relation not in self.properties
        if relation.startswith((OWL, RDFS, OBO_IN_OWL, OBO + "IAO_0100001")):
            return relation not in _OF_INDIVIDUALS and relation != RDFS + "member"
        return False

    def _scaffolding(self) -> set[str]:
        """Return the nodes that only serve to spell axioms: expressions, lists and the header."""
        found = self._of_types(*_SCAFFOLDING, *(x for x in self._typed if x.startswith(_SWRL)))
        below = defaultdict[str, list[str]](list)
        for head, relation, tail in self._links:
            is_owl = relation.startswith(OWL) and relation not in _OF_INDIVIDUALS
            if head.startswith("_:") and (is_owl or relation == SUBCLASS):
                found.add(head)
            if not tail.startswith("_:"):
                continue
            is_of_a_term = head in self.properties or relation == SUBCLASS
            if is_owl or is_of_a_term or (relation in self._annotations and head in self.classes):
                found.add(tail)
            else:
                below[head].append(tail)
        pending = list(found.intersection(below))
        while pending:
            new = set(below.pop(pending.pop(), ())) - found
            found |= new
            pending += new
        return found

    def _of_types(self, *types: str) -> set[str]:
        return {node for each in types for node in self._typed.get(each, ())}

    def _part(self, node: str, relation: str) -> str:
        """Return the tail of a node's link under this property, or ""."""
        position = self._parts.get(node, {}).get(relation)
        return "" if position is None else self._links[position][2]

    def _triple(self, node: str, words: Fact) -> Fact | None:
        head, relation, tail = (self._part(node, OWL + word) for word in words)
        return (head, relation, tail) if head and relation and tail else None


def as_ontology(plain: Statements) -> Statements:
    """Return what the statements of an RDF file mean in OWL."""
    links = plain.facts
    ontology = Ontology(links, plain.attributes)
    found = Statements("OWL's subclasses, existential restrictions and assertions as facts")
    restricted = set()
    asserted = set()
    for fact, holds, link in ontology.axioms():
        (found.facts if holds else found.negatives).append(fact)
        if fact[1] == SUBCLASS or not holds:
            continue
        if fact != links[link]:
            restricted.add(fact[1])
        elif fact[0] in ontology.classes:
            asserted.add(fact[1])
    found.set_aside = plain.set_aside
    found.set_aside["axioms"] = max(0, len(links) - len(found.facts) - len(found.negatives))

    relations = ontology.properties.union(fact[1] for fact in found.facts)
    rules = vocabulary.stated_rules(link for link in links if link[0] in relations)
    marks = [row for row in plain.attributes if row[1] == OWL + "deprecated"]
    marks += [link for link in links if link[2].startswith(OWL + "Deprecated")]
    found.declarations = Declarations(
        with_restrictions(rules, restricted, SUBCLASS),
        vocabulary.retired_terms(marks) - ontology.scaffolding,
    )

    used = {relation for _, relation, _ in plain.attributes}
    defining = [iri for iri in DEFINING[:-1] if iri in used] or DEFINING[-1:]
    titles = _TITLES | dict.fromkeys(defining, DEFINITION)
    found.attributes = [
        (head, titles.get(relation, relation), text)
        for head, relation, text in plain.attributes
        if head not in ontology.scaffolding
        and (
            relation in titles
            or not (relation.startswith(BOOKKEEPING) and head in ontology.classes)
        )
    ]
    found.drop_attributes(relations | found.declarations.retired)
    found.names = plain.names | {SUBCLASS: IS_A}
    ends = {end for fact in found.facts if fact[1] in restricted for end in fact[::2]}
    individuals = {tail for _, relation, tail in links if relation == OWL + "hasValue"}
    found.terms = replace(
        plain.terms,
        is_ontology=True,
        classes=sorted(ontology.classes | (ends - individuals)),
        asserted_relations=sorted(asserted - restricted),
    )
    return found
