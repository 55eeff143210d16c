"""What a file of statements holds, whether it is RDF, OWL, OBO or OBO Graphs."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

from kbfactor.core.text import tidy
from kbfactor.data.schema import Declaration, Declarations, Kind
from kbfactor.data.terms import Terms

Fact: TypeAlias = tuple[str, str, str]

# The titles of an ontology's node data, which are the same for all its formats.
NAME = "name"
SYNONYM = "synonym"
DEFINITION = "definition"
NAMESPACE = "namespace"

IS_A = "is_a"
INSTANCE_OF = "instance_of"

# The properties that name an entity, the likeliest first.
NAMING = (
    "http://www.w3.org/2004/02/skos/core#prefLabel",
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://schema.org/name",
    "https://schema.org/name",
    "http://xmlns.com/foaf/0.1/name",
    "http://www.geonames.org/ontology#name",
    "http://www.w3.org/2006/vcard/ns#fn",
    "http://purl.org/dc/terms/title",
    "http://purl.org/dc/elements/1.1/title",
    *("skos:prefLabel", "rdfs:label", "label", "schema:name", "foaf:name"),
    *("dcterms:title", "dct:title", "dc:title"),
)

_OF_INDIVIDUALS = (Kind.SYMMETRIC, Kind.INVERSE, Kind.ONE_TAIL, Kind.ONE_HEAD)


@dataclass
class Statements:
    """A file's statements, sorted by what they mean."""

    how: str  # it was read, for a note
    facts: list[Fact] = field(default_factory=list)
    negatives: list[Fact] = field(default_factory=list)
    attributes: list[Fact] = field(default_factory=list)  # entity, attribute and value
    names: dict[str, str] = field(default_factory=dict)
    declarations: Declarations = field(default_factory=Declarations)
    terms: Terms = field(default_factory=Terms)
    set_aside: Counter[str] = field(default_factory=Counter)

    def drop_attributes(self, labels: Iterable[str]) -> None:
        """Drop the node data of those labels that no fact has at either end.

        Otherwise a relation or a retired term would pass for a new entity that lacks its facts.
        """
        unused = set(labels)
        for end in (0, 2):
            unused.difference_update(fact[end] for fact in self.facts)
        self.attributes = [row for row in self.attributes if row[0] not in unused]


def with_restrictions(
    declared: Iterable[Declaration], restricted: Collection[str], is_a: str
) -> tuple[Declaration, ...]:
    """Return the rules of a graph whose facts of some relations say "every h has this to some t".

    Those facts pass along the hierarchy `is_a`. What a property declares of its reverse or of its
    number of answers is about individuals, and does not hold for them: every leaf is part of some
    plant, but not every plant has a leaf.
    """
    kept = (
        rule
        for rule in declared
        if rule.kind not in _OF_INDIVIDUALS or {rule.relation, rule.other}.isdisjoint(restricted)
    )
    kinds = (Kind.INHERITED, Kind.GENERALIZES)
    passed = (Declaration(kind, label, is_a) for label in sorted(restricted) for kind in kinds)
    return *kept, *passed


def best_names(rows: Iterable[tuple[str, str, str, str | None]]) -> dict[str, str]:
    """Return one name for each entity, from rows of entity, property, text and language.

    English is best, then no language, then the language that the file uses most.
    """
    named = [row for row in rows if row[1] in NAMING]
    uses = Counter(language for *_, language in named)
    ranked = (
        (
            (language or "en").lower().partition("-")[0] == "en",
            -NAMING.index(naming),
            bool(language),
            uses[language],
            tidy(text.strip()),
            entity,
        )
        for entity, naming, text, language in named
    )
    return {entity: name for *_, name, entity in sorted(ranked) if name}
