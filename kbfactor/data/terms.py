"""The source's own terms, where they differ from the tidied labels. Write-back uses them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

from kbfactor.data.reading.column_names import id_space


@dataclass(frozen=True)
class Terms:
    """How the source names its entities and relations. For a clean table, all of it is empty."""

    # All the spellings of a label that has one beside its own. New facts take the first.
    spellings: Mapping[str, list[str]] = field(default_factory=dict)

    is_rdf: bool = False  # so each label is an IRI, perhaps a relative one, or a blank node
    prefixes: Mapping[str, str] = field(default_factory=dict)  # that the source declares
    # RDF's graphs in N-Quads' spelling, the largest first, where "" is the default graph. The list
    # is empty if no graph has a name.
    graphs: list[str] = field(default_factory=list)
    head_graphs: Mapping[str, str] = field(default_factory=dict)  # if it is not the largest
    # The labels whose names are in each language, if the file has names in several.
    languages: Mapping[str, list[str]] = field(default_factory=dict)

    is_ontology: bool = False  # it is OWL, OBO or OBO Graphs
    classes: list[str] = field(default_factory=list)  # of the ontology
    asserted_relations: list[str] = field(default_factory=list)  # link classes with no restriction
    iris: Mapping[str, str] = field(default_factory=dict)  # of OBO's relations, such as `is_a`

    # The labels in each of Neo4j's id spaces. A space lists none if its labels begin with its name.
    id_spaces: Mapping[str, list[str]] = field(default_factory=dict)
    # The labels under each header of a Neo4j file of nodes, such as `personId:ID(Person)`.
    node_headers: Mapping[str, list[str]] = field(default_factory=dict)
    has_internal_ids: bool = False  # the labels are Neo4j's own numbers, as APOC exports them
    edge_properties: list[str] = field(default_factory=list)  # of Neo4j's relationships

    def __or__(self, newer: Self) -> "Terms":
        """Return the terms of two parts of one graph."""
        joined = {x.name: _joined(vars(self)[x.name], vars(newer)[x.name]) for x in fields(self)}
        joined["graphs"] = _joined(self._graph_list(newer), newer._graph_list(self))
        joined["head_graphs"] = {**newer.head_graphs, **self.head_graphs}
        return Terms(**joined)

    def _graph_list(self, other: "Terms") -> list[str]:
        return self.graphs or ([""] if self.is_rdf and other.graphs else [])

    def filled(self) -> dict[str, object]:
        """Return the fields that are not empty, which `Terms(**...)` takes back."""
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name))}

    def ids(self, label: str) -> list[str]:
        """Return each id by which the source knows this label, without any id space."""
        space = self._prefix_of(label)
        bare = label[len(space) + 1 :] if space else label
        return self.spellings.get(bare, [bare])

    def graph_of(self, head: str) -> str:
        """Return the graph in which a new fact about this head belongs."""
        return self.head_graphs.get(head, self.graphs[0] if self.graphs else "")

    def is_class(self, label: str) -> bool:
        """Return whether the ontology has this class."""
        return label in self._classes

    def space_of(self, label: str) -> str:
        """Return the label's Neo4j id space, or "" for the global one."""
        return self._prefix_of(label) or self._spaces.get(label) or id_space(self.header_of(label))

    def header_of(self, label: str) -> str:
        """Return the header of the id column that lists this node for Neo4j, or ""."""
        return self._headers.get(label, "")

    def _prefix_of(self, label: str) -> str:
        prefixes = (space for space, labels in self.id_spaces.items() if not labels)
        return next((space for space in prefixes if label.startswith(f"{space}:")), "")

    @cached_property
    def _classes(self) -> set[str]:
        return set(self.classes)

    @cached_property
    def _spaces(self) -> dict[str, str]:
        return {label: space for space, labels in self.id_spaces.items() for label in labels}

    @cached_property
    def _headers(self) -> dict[str, str]:
        return {label: header for header, labels in self.node_headers.items() for label in labels}


def spellings_of(labels: Mapping[str, str]) -> dict[str, list[str]]:
    """Return `Terms.spellings`, from the label of each of the source's spellings."""
    found = defaultdict[str, list[str]](list)
    for spelling, label in labels.items():
        if spelling != label:
            found[label].append(str(spelling))
    return {label: [label, *rest] if label in labels else rest for label, rest in found.items()}


def _joined(older: Any, newer: Any) -> Any:
    """Return two values as one: all of their entries, or else the newer if it is set."""
    if isinstance(older, list):
        return list(dict.fromkeys(older + newer))
    if isinstance(older, Mapping):
        return {**older, **newer, **{x: _joined(older[x], newer[x]) for x in newer if x in older}}
    return newer or older
