"""Editing an OWL ontology by its axioms, in whatever syntax of RDF spells them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from kbfactor.data.changes.effects import (
    AFFIRMED,
    LITERAL,
    NEGATED,
    STATED,
    Fact,
    Outcomes,
    Statement,
)
from kbfactor.data.changes.rdf_files import RdfEditor, Term
from kbfactor.data.formats import owl
from kbfactor.data.formats.statements import NAMING, SYNONYM


class OwlEditor:
    """Turns each change of a fact into changes of statements, which a syntax's editor makes.

    An axiom's statement has the key of the link that asserts it.
    """

    def __init__(self, syntax: RdfEditor) -> None:
        self.job = syntax.job
        self.nodes = syntax.nodes
        self.takes = syntax.takes
        self._syntax = syntax
        self._all = list(syntax.all_statements())
        self._links = [statement for statement in self._all if statement.kind == STATED]
        values = [
            (head, relation, text.partition('"')[2].rpartition('"')[0])
            for _, (head, relation, text), kind, *_ in self._all
            if kind == LITERAL
        ]
        self._ontology = owl.Ontology([statement.fact for statement in self._links], values)
        syntax.literal_counts = Counter(relation for _, relation, _ in values)
        self._by_key = {statement.key: statement for statement in self._all}
        self._by_head = defaultdict[str, list[Statement]](list)
        for statement in self._all:
            self._by_head[statement.fact[0]].append(statement)
        self._axioms = [
            self._links[link]._replace(fact=fact, kind=STATED if holds else NEGATED)
            for fact, holds, link in self._ontology.axioms()
        ]

    def statements(self) -> list[Statement]:
        """Return the axioms that the changes may concern, and all else that a merge must move."""
        changes = self.job.changes
        found = [axiom for axiom in self._axioms if changes.may_change(axiom.fact)]
        keys = {statement.key for statement in found}
        # In a graph of their own, these are never taken for repeats of the axioms.
        return found + [
            statement._replace(graph=f"{statement.graph} plumbing")
            for statement in self._all
            if changes.merging.intersection(statement.fact[::2]) and statement.key not in keys
        ]

    def edited(self, axioms: Outcomes, appended: Sequence[Fact]) -> bytes:
        """Return the file with whole axioms deleted, rewritten or added."""
        outcomes: Outcomes = {}
        appended = list(appended)
        gone = set()
        for statement, fact in axioms.items():
            link = self._by_key[statement.key]
            if fact is None or statement.kind == AFFIRMED:
                # A member of a conjunction gives way to the class of all things.
                is_member = link.fact[1] == owl.RDF + "first"
                outcomes[link] = (*link.fact[:2], Term(f"<{owl.THING}>")) if is_member else None
                gone.add(statement.fact)
                appended += [fact] if fact else []
            else:
                outcomes[link] = self._merged(link)
        kept = {x.fact for x in self._axioms if outcomes.get(self._by_key[x.key], x.fact)}
        unwanted = [node for node, fact in self._ontology.annotated() if fact in gone - kept]
        unwanted += [
            link.fact[0]
            for link, fact in outcomes.items()
            if fact is None and link.fact[2] == owl.OWL + "NegativePropertyAssertion"
        ]
        self._delete(unwanted, outcomes)
        new_terms = dict.fromkeys(
            end for fact in appended if fact[1] != owl.TYPE for end in fact[::2]
        )
        declarations = [row for label in new_terms for row in self._declared(label, appended)]
        return self._syntax.edited(outcomes, [*declarations, *appended])

    def _merged(self, link: Statement) -> Fact:
        """Return a statement after the merges. A second name becomes a synonym."""
        merges = self.job.changes.merges
        head, relation, tail = link.fact
        if head in merges and relation == owl.OBO_IN_OWL + "id":
            relation = Term(f"<{owl.OBO_IN_OWL}hasAlternativeId>")
        elif relation in NAMING[:2] and merges.get(head) in self.job.parsed.names:
            relation = self._syntax.property_for(SYNONYM)
        return merges.get(head, head), relation, merges.get(tail, tail)

    def _delete(self, nodes: list[str], outcomes: Outcomes) -> None:
        """Delete these nodes' statements, and those of each expression that nothing uses then."""

        def is_used(link: Statement) -> bool:
            return (outcomes.get(link, link.fact) or "   ")[2] == link.fact[2]

        uses = Counter(link.fact[2] for link in self._links if is_used(link))
        loose = [link.fact[2] for link in outcomes if not is_used(link)]
        while nodes or loose:
            node = nodes.pop() if (is_forced := bool(nodes)) else loose.pop()
            is_expression = node.startswith("_:") and node in self._ontology.scaffolding
            if is_forced or (is_expression and not uses[node]):
                for statement in self._by_head.pop(node, ()):
                    uses[statement.fact[2]] -= is_used(statement)
                    outcomes[statement] = None
                    loose.append(statement.fact[2])

    def _declared(self, label: str, appended: Sequence[Fact]) -> Iterator[Fact]:
        """Yield the statement that declares an entity, if the file lacks it."""
        data = self.job.data
        iri = self._syntax.iris.terms(label)[0].strip("<>")
        if label in data.entities or iri in self._by_head:
            return
        facts = [fact for fact in appended if label in fact[::2]]
        is_class = any(x[1] == owl.SUBCLASS or self._syntax.iris.is_restriction(x) for x in facts)
        kind = "Class" if is_class else "NamedIndividual"
        yield label, Term(f"<{owl.TYPE}>"), Term(f"<{owl.OWL}{kind}>")
