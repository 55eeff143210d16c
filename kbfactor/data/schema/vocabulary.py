"""What a graph declares in its own statements, in the words of OWL, RDFS, SKOS and OBO."""

from collections.abc import Iterable, Iterator

from kbfactor.data.schema.declarations import Declaration, Kind

PREFIXES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "owl": "http://www.w3.org/2002/07/owl#",
    "skos": "http://www.w3.org/2004/02/skos/core#",
}
TYPE = "rdf:type"
SUBCLASS = "rdfs:subClassOf"
CLASS_HIERARCHIES = (SUBCLASS, "is_a")  # the second is OBO's word for the first

# What the standards say of their own relations.
_HIERARCHIES = (
    *CLASS_HIERARCHIES,
    "rdfs:subPropertyOf",
    "skos:broader",
    "skos:broaderTransitive",
    "skos:narrower",
    "skos:narrowerTransitive",
)
_SYMMETRIC = (
    "owl:differentFrom",
    "owl:disjointWith",
    "owl:equivalentClass",
    "owl:equivalentProperty",
    "owl:inverseOf",
    "owl:sameAs",
    "skos:closeMatch",
    "skos:exactMatch",
    "skos:related",
    "skos:relatedMatch",
)
_STANDARD = (
    *(Declaration(Kind.HIERARCHY, word) for word in _HIERARCHIES),
    *(Declaration(Kind.SYMMETRIC, word) for word in _SYMMETRIC),
    Declaration(Kind.INVERSE, "skos:broader", "skos:narrower"),
    Declaration(Kind.INVERSE, "skos:broaderTransitive", "skos:narrowerTransitive"),
    Declaration(Kind.INVERSE, "skos:broadMatch", "skos:narrowMatch"),
    Declaration(Kind.GENERALIZES, TYPE, SUBCLASS),
)

# The words with which a graph speaks of its own relations.
_BY_TYPE = {
    "owl:SymmetricProperty": Kind.SYMMETRIC,
    "owl:TransitiveProperty": Kind.TRANSITIVE,
    "owl:FunctionalProperty": Kind.ONE_TAIL,
    "owl:InverseFunctionalProperty": Kind.ONE_HEAD,
}
_BY_RELATION = {
    "owl:inverseOf": Kind.INVERSE,
    "owl:equivalentProperty": Kind.IMPLIES,
    "rdfs:subPropertyOf": Kind.IMPLIES,
    "rdfs:domain": Kind.HEAD_KIND,
    "rdfs:range": Kind.TAIL_KIND,
}
DECLARING = (TYPE, *_BY_RELATION)
_ANYTHING = ("owl:Thing", "rdfs:Resource")
_RETIRED_TYPES = ("owl:DeprecatedClass", "owl:DeprecatedProperty")
DEPRECATED = "owl:deprecated"

Statement = tuple[str, str, str]


def word_of(label: str) -> str:
    """Return a standard's IRI with its prefix, as `rdf:type`, and any other label as it is."""
    iri = label.removeprefix("<").removesuffix(">")
    for prefix, start in PREFIXES.items():
        if iri.startswith(start):
            return f"{prefix}:{iri.removeprefix(start)}"
    return label


def is_standard(label: str) -> bool:
    """Return whether the label is a word of RDF, RDFS, OWL or SKOS."""
    return word_of(label).partition(":")[0] in PREFIXES and ":" in label


def standard_rules(relations: Iterable[str]) -> Iterator[Declaration]:
    """Yield what the standards say of those of these relations that are theirs."""
    labels = {word_of(label): label for label in relations}
    for kind, word, other, _ in _STANDARD:
        if word in labels and (other is None or other in labels):
            yield Declaration(kind, labels[word], other and labels[other])


def stated_rules(statements: Iterable[Statement]) -> Iterator[Declaration]:
    """Yield what some labelled facts declare of the relations that are their heads."""
    for head, relation, tail in statements:
        word = word_of(relation)
        if word == TYPE and word_of(tail) in _BY_TYPE:
            yield Declaration(_BY_TYPE[word_of(tail)], head)
        # A class without a name is an expression, such as a union, which is not read.
        elif word in _BY_RELATION and word_of(tail) not in _ANYTHING and tail[:2] != "_:":
            yield Declaration(_BY_RELATION[word], head, tail)
            if word == "owl:equivalentProperty":
                yield Declaration(Kind.IMPLIES, tail, head)


def retired_terms(statements: Iterable[Statement]) -> frozenset[str]:
    """Return the heads that some labelled facts, or rows of node data, mark as deprecated."""
    return frozenset(
        head
        for head, relation, tail in statements
        if (word_of(relation) == DEPRECATED and tail.casefold() in ("true", "1"))
        or (word_of(relation) == TYPE and word_of(tail) in _RETIRED_TYPES)
    )


def spellings(*words: str) -> list[str]:
    """Return each way in which a file may write these words: prefixed, in full and bracketed."""
    iris = [PREFIXES[prefix] + name for prefix, name in (word.split(":") for word in words)]
    return [*words, *iris, *(f"<{iri}>" for iri in iris)]


RETIRED_TYPES = spellings(*_RETIRED_TYPES)
