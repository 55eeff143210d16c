"""What a file or a user declares of the relations and terms, by their labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self


class Kind(StrEnum):
    """What can hold of a relation r. Some kinds name a second relation or a class, `other`."""

    SYMMETRIC = "symmetric"  # r(h, t) and r(t, h) are both true, or neither is
    UNDIRECTED = "undirected"  # the two are one fact, which the file states once
    INVERSE = "inverse"  # r(h, t) and other(t, h) are both true, or neither is
    IMPLIES = "implies"  # r(h, t) implies other(h, t)
    IMPLIES_REVERSE = "implies-reverse"  # r(h, t) implies other(t, h)
    ONE_TAIL = "one-tail"  # a head has at most one tail
    ONE_HEAD = "one-head"
    TRANSITIVE = "transitive"  # r(a, b) and r(b, c) imply r(a, c)
    ACYCLIC = "acyclic"  # no path of r leads back to its start
    HIERARCHY = "hierarchy"  # both transitive and acyclic
    INHERITED = "inherited"  # r(h, t) holds for all that is below h in the hierarchy `other`
    GENERALIZES = "generalizes"  # r(h, t) holds for all that is above t in the hierarchy `other`
    HEAD_KIND = "head-kind"  # its heads are of the class `other`, or of one of "A|B"
    TAIL_KIND = "tail-kind"


class Declaration(NamedTuple):
    """One statement about a relation. If `holds` is false, it denies what might be learned."""

    kind: Kind
    relation: str
    other: str | None = None
    holds: bool = True


@dataclass(frozen=True)
class Declarations:
    """Statements about relations, of which a later one overrules an earlier, and retired terms.

    A label that the data lacks does no harm. `a | b` joins two.
    """

    rules: tuple[Declaration, ...] = ()
    retired: frozenset[str] = frozenset()  # entities and relations that are no longer to be used

    def __or__(self, later: Self) -> Self:
        latest = {rule[:3]: rule for rule in (*self.rules, *later.rules)}
        return type(self)(tuple(latest.values()), self.retired | later.retired)

    @classmethod
    def undirected(cls, relations: Iterable[str]) -> Self:
        """Return the declarations that these relations are undirected."""
        return cls(tuple(Declaration(Kind.UNDIRECTED, label) for label in sorted(set(relations))))

    def to_json(self) -> dict[str, Any]:
        """Return the form that a run stores."""
        return {"rules": [list(rule) for rule in self.rules], "retired": sorted(self.retired)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Return the declarations that `to_json` gave this form."""
        rules = tuple(Declaration(Kind(kind), *rest) for kind, *rest in stored["rules"])
        return cls(rules, frozenset(stored["retired"]))
