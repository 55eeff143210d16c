"""A schema as SHACL shapes, in Turtle. A validator finds in them the same exceptions that we do.

Each shape also names its rule in our own words, by which `--schema` reads the file back.
"""

import re
from collections.abc import Iterable
from urllib.parse import quote

from pyoxigraph import Literal

from kbfactor.core.errors import InputError
from kbfactor.data.changes.iris import Iris
from kbfactor.data.index import HEAD
from kbfactor.data.schema import rules
from kbfactor.data.schema.declarations import Kind
from kbfactor.data.schema.rules import Rule
from kbfactor.data.schema.schema import Schema
from kbfactor.data.schema.vocabulary import PREFIXES

SHACL = "http://www.w3.org/ns/shacl#"
OURS = "urn:kbfactor:schema:"
_PREFIXES = {"sh": SHACL, "rdf": PREFIXES["rdf"], "rdfs": PREFIXES["rdfs"], "kbf": OURS}


def shapes(schema: Schema, listed: Iterable[Rule]) -> str:
    """Return a shape for each rule. One that no fact can break has no target."""
    iris = Iris(schema.data)
    parts = ["\n".join(f"@prefix {prefix}: <{iri}> ." for prefix, iri in _PREFIXES.items())]
    for number, rule in enumerate(listed, 1):
        texts = {
            "rdfs:comment": rules.sentence(schema, rule),
            "kbf:kind": rule.kind.value,
            "kbf:relation": schema.data.relations[rule.relation],
            "kbf:other": rule.other,
            "kbf:source": "declared" if rules.is_declared(schema, rule) else "learned",
        }
        lines = [f"kbf:rule{number} a sh:NodeShape"]
        lines += [f"{word} {Literal(text)}" for word, text in texts.items() if text]
        lines += ["sh:deactivated false", *_constraint(schema, rule, iris)]
        parts.append(" ;\n    ".join(lines) + " .")
    return "\n\n".join(parts) + "\n"


def _constraint(schema: Schema, rule: Rule, iris: Iris) -> list[str]:
    labels = schema.data.relations
    relation = _term(iris, labels[rule.relation])
    on_heads = f"sh:targetSubjectsOf {relation}"
    on_tails = f"sh:targetObjectsOf {relation}"
    if rule.kind == Kind.ONE_TAIL:
        return [on_heads, f"sh:property [ sh:path {relation} ; sh:maxCount 1 ]"]
    if rule.kind == Kind.ONE_HEAD:
        return [on_tails, f"sh:property [ sh:path [ sh:inversePath {relation} ] ; sh:maxCount 1 ]"]
    if rule.kind in rules.END_OF:
        assert rule.other
        classes = " ".join(f"[ sh:class {_term(iris, kind)} ]" for kind in rule.other.split("|"))
        target = on_heads if rules.END_OF[rule.kind] == HEAD else on_tails
        return [target, f"sh:or ( {classes} [ sh:path rdf:type ; sh:maxCount 0 ] )"]

    # Cycles and counterparts are beyond SHACL's core, so they are queries.
    if rule.kind in rules.WITHOUT_CYCLES:
        steps = "|".join(
            f"^{_term(iris, labels[source])}" if reverse else _term(iris, labels[source])
            for source, reverse in schema.sources(rule.relation)
        )
        broken = f"FILTER EXISTS {{ ?value ({steps})* $this }}"
    elif rules.is_spelled_out(schema, rule):
        other = _term(iris, rule.other) if rule.other else relation
        head, tail = ("?value", "$this") if rules.REVERSES[rule.kind] else ("$this", "?value")
        broken = f"FILTER NOT EXISTS {{ {head} {other} {tail} }}"
    else:
        return []
    query = f"SELECT $this ?value WHERE {{ $this {relation} ?value . {broken} }}"
    return [on_heads, f"sh:sparql [ sh:select {Literal(query)} ]"]


def _term(iris: Iris, label: str) -> str:
    """Return a label's IRI, or one that is made from the label if the data gives it none."""
    made = f"<urn:kbfactor:{quote(label, safe='', errors='surrogatepass')}>"
    try:
        term = iris.terms(label)[0]
    except InputError:
        return made
    # SPARQL undoes such an escape before it parses, so an escaped bracket would end the IRI.
    return re.sub(r"\\u00(\w\w)", r"%\1", term) if term.startswith("<") else made
