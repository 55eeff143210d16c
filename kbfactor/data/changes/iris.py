"""The RDF term of each label: the source's own if it had one, and never a guessed one."""

import logging
import re
from functools import cached_property
from hashlib import sha256
from itertools import product
from urllib.parse import quote

from kbfactor.data.changes.effects import Fact
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats import owl
from kbfactor.data.formats.editing import inexpressible
from kbfactor.data.formats.rdf import iri_text
from kbfactor.data.schema import vocabulary

logger = logging.getLogger(__name__)

PREFIXES = {
    **vocabulary.PREFIXES,
    "xsd": "http://www.w3.org/2001/XMLSchema#",
    "prov": "http://www.w3.org/ns/prov#",
    "dcat": "http://www.w3.org/ns/dcat#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "dct": "http://purl.org/dc/terms/",
    "dcterms": "http://purl.org/dc/terms/",
    "foaf": "http://xmlns.com/foaf/0.1/",
    "schema": "http://schema.org/",
    "wd": "http://www.wikidata.org/entity/",
    "wdt": "http://www.wikidata.org/prop/direct/",
    "dbo": "http://dbpedia.org/ontology/",
    "dbp": "http://dbpedia.org/property/",
    "dbr": "http://dbpedia.org/resource/",
    "obo": owl.OBO,
    "oboInOwl": owl.OBO_IN_OWL,
    "biolink": "https://w3id.org/biolink/vocab/",
}
# The OBO Foundry's ids, such as GO:0008150, whose IRIs follow from them by a fixed rule.
_OBO_ID = re.compile(r"[A-Z]{2,}:\d{7}|(CHEBI|DOID|NCBITaxon):\d+|NCIT:C\d+")
_IRI = re.compile(r"([a-z][a-z0-9+.-]*://|(urn|mailto|tag|doi|did|file):)[^\s<>]+", re.IGNORECASE)
ABSOLUTE = re.compile(r"[A-Za-z][\w+.-]*:")  # how an IRI begins that is not relative
_BLANK = re.compile(r"_:(\w([\w.-]*[\w-])?|\[\d+\])(@.+)?")
_MADE = "urn:kbfactor:"  # before each label of a graph that has no IRIs


class Iris:
    """Spells a data set's labels as the terms of N-Triples, which Turtle and SPARQL share."""

    def __init__(self, data: Dataset, made: str = _MADE) -> None:
        self._data = data
        self._before_made = made
        self._prefixes = PREFIXES | dict(data.terms.prefixes)
        self._made: list[str] = []
        self._relative: list[str] = []

    def terms(self, label: str) -> list[str]:
        """Return each term that the source has for a label, or refuse a label that has none."""
        data = self._data
        is_known = label in data.entities or label in data.relations
        if is_known and _BLANK.fullmatch(label):
            return [label]
        if iri := data.terms.iris.get(label):
            return [iri_text(iri)]
        spellings = data.terms.spellings.get(label, [label])
        if is_known and data.terms.is_rdf:
            if not ABSOLUTE.match(label):
                self._relative.append(label)
            return [iri_text("" if iri == "<>" else iri) for iri in spellings]
        if iris := [iri for iri in map(self._iri, spellings) if iri]:
            return [*map(iri_text, iris)]
        if self._has_iris:
            raise inexpressible(
                label,
                f"it is no IRI, and the other entities of {data.name} are. Give its whole IRI in "
                "the verdict, or withdraw that.",
            )
        self._made.append(self._before_made + quote(label, safe="", errors="surrogatepass"))
        return [iri_text(self._made[-1])]

    def triple(self, fact: Fact) -> str:
        """Return a new fact's three terms."""
        return self.triples(fact)[0]

    def triples(self, fact: Fact) -> list[str]:
        """Return every way in which the source may have spelled a fact."""
        if _BLANK.fullmatch(fact[1]):
            raise inexpressible(fact, "a blank node cannot be a relation. Withdraw the verdict.")
        return [" ".join(terms) for terms in product(*map(self.terms, fact))]

    def is_restriction(self, fact: Fact) -> bool:
        """Return whether OWL states the fact as "every head has this relation to some tail"."""
        head, relation, tail = fact
        terms = self._data.terms
        if not terms.is_ontology or relation in terms.asserted_relations:
            return False
        if vocabulary.is_standard(self.terms(relation)[0]):
            return False
        return terms.is_class(head) or (head not in self._data.entities and terms.is_class(tail))

    def axiom(self, fact: Fact, node: str | None = None) -> list[list[str]]:
        """Return the triples that state a new fact. A restriction's are about `node`."""
        head, relation, tail = self.triple(fact).split(" ")
        if not self.is_restriction(fact):
            return [[head, relation, tail]]
        # The name comes from the fact, so that the same changes always give the same file.
        node = node or "_:a" + sha256(" ".join(fact).encode(errors="replace")).hexdigest()[:27]
        is_individual = fact[2] in self._data.entities and not self._data.terms.is_class(fact[2])
        return [
            [head, f"<{owl.SUBCLASS}>", node],
            [node, f"<{owl.TYPE}>", f"<{owl.OWL}Restriction>"],
            [node, f"<{owl.OWL}onProperty>", relation],
            [node, f"<{owl.OWL}{'hasValue' if is_individual else 'someValuesFrom'}>", tail],
        ]

    def say_how(self, name: str) -> None:
        """Tell the user of the terms so far that a store will not know as they stand."""
        if self._made:
            logger.warning(
                "%s: the data's labels are no IRIs, so they are written like <%s>.",
                name,
                self._made[0],
            )
        if self._relative:
            logger.warning(
                "%s has relative IRIs such as <%s>, as the data does. Load both with one base.",
                name,
                self._relative[0],
            )

    def _iri(self, text: str) -> str | None:
        if re.fullmatch("<[^<>]+>", text):
            return text[1:-1]
        prefix, colon, rest = text.partition(":")
        if colon and prefix in self._prefixes and not re.search(r"\s", rest):
            return self._prefixes[prefix] + rest
        if _OBO_ID.fullmatch(text):
            return f"{PREFIXES['obo']}{prefix}_{rest}"
        return text if _IRI.fullmatch(text) else None

    @cached_property
    def _has_iris(self) -> bool:
        """Return whether the graph is one of IRIs, to which a made-up IRI would add a node."""
        entities = self._data.entities
        sample = entities[:: len(entities) // 1000 + 1]
        return self._data.terms.is_rdf or 2 * sum(bool(self._iri(x)) for x in sample) > len(sample)


def require_named(iris: Iris, labels: tuple[str, ...]) -> None:
    """Refuse a change to a blank node, which a store would take for a new node."""
    if any(iris.terms(label)[0].startswith("_:") for label in labels):
        raise inexpressible(
            labels,
            "a blank node has no name outside its file. Use `kbfactor apply`, or withdraw the "
            "verdict.",
        )
