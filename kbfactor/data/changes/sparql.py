"""The changes as a SPARQL 1.1 Update, which can be run twice without harm."""

from collections.abc import Collection, Iterable, Iterator
from itertools import product

from kbfactor.data.changes.effects import Changes, Fact
from kbfactor.data.changes.iris import Iris, require_named
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats import owl
from kbfactor.data.formats.editing import inexpressible


def sparql_update(data: Dataset, changes: Changes, name: str) -> str:
    """Return the text of the update, which is to be saved under this name."""
    iris = Iris(data)
    graphs = data.terms.graphs or [""]
    for labels in (*changes.added, *changes.removed, *changes.merges.items()):
        require_named(iris, labels)
        # SPARQL undoes an escape before it parses, so an escaped > would end the IRI.
        if any("\\" in term for label in labels for term in iris.terms(label)):
            raise inexpressible(
                labels, "SPARQL allows no such character in an IRI. Use `kbfactor apply`."
            )
    if unnamed := [graph for graph in graphs if graph.startswith("_:") or "\\" in graph]:
        raise inexpressible(unnamed[0], "SPARQL cannot name this graph. Use `kbfactor apply`.")

    operations = [*_deletions(iris, changes.removed, graphs)]
    for dropped, kept in changes.merges.items():
        for term in iris.terms(dropped):
            operations += _merge(term, iris.terms(kept), graphs)
    operations += _deletions(iris, changes.returning, graphs)
    if plain := [fact for fact in changes.added if not iris.is_restriction(fact)]:
        lines = (_in(data.terms.graph_of(fact[0]), iris.triple(fact)) for fact in plain)
        operations.append(f"INSERT DATA {_block(lines)}")
    for fact in filter(iris.is_restriction, changes.added):
        graph = data.terms.graph_of(fact[0])
        new, old = (_in(graph, _pattern(iris, fact, node)) for node in ("_:r", "?r"))
        operations.append(f"INSERT {{ {new} }} WHERE {{ FILTER NOT EXISTS {{ {old} }} }}")
    iris.say_how(name)
    return " ;\n".join(operations) + "\n"


def _deletions(iris: Iris, facts: Collection[Fact], graphs: list[str]) -> Iterator[str]:
    """Yield the operations that delete every spelling of the facts from each of the graphs."""
    for fact, graph in product(filter(iris.is_restriction, facts), graphs):
        whole = f"{iris.terms(fact[0])[0]} <{owl.SUBCLASS}> ?r . ?r ?p ?o"
        pattern = f"{_pattern(iris, fact, '?r')} . ?r ?p ?o"
        yield f"DELETE {{ {_in(graph, whole)} }} WHERE {{ {_in(graph, pattern)} }}"
    triples = [x for fact in facts if not iris.is_restriction(fact) for x in iris.triples(fact)]
    if triples and "" in graphs:
        yield f"DELETE DATA {_block(_in('', triple) for triple in triples)}"
    if triples and any(graphs):
        rows = "VALUES (?s ?p ?o) " + _block(f"({triple})" for triple in triples)
        pattern = _in("?g", "?s ?p ?o")
        yield f"DELETE {{ {pattern} }} WHERE {{ {rows} {pattern} {_among(graphs)}}}"


def _merge(dropped: str, kept: list[str], graphs: list[str]) -> Iterator[str]:
    """Yield the operations that move all of a node's statements, with its literals."""
    new = kept[0]
    both = ", ".join([dropped, *kept])
    for graph in dict.fromkeys("?g" if graph else "" for graph in graphs):
        among = _among(graphs) if graph else ""
        for old_pattern, new_pattern, condition in (
            (f"{dropped} ?p {dropped}", f"{new} ?p {new}", ""),
            (f"{dropped} ?p ?x", f"{new} ?p ?x", f"FILTER(?x NOT IN ({both})) "),
            (f"?x ?p {dropped}", f"?x ?p {new}", f"FILTER(?x NOT IN ({both})) "),
        ):
            old = _in(graph, old_pattern)
            yield f"INSERT {{ {_in(graph, new_pattern)} }} WHERE {{ {old} {condition}{among}}}"
            yield f"DELETE {{ {old} }} WHERE {{ {old} {among}}}"


def _pattern(iris: Iris, fact: Fact, node: str) -> str:
    return " . ".join(map(" ".join, iris.axiom(fact, node)))


def _in(graph: str, triple: str) -> str:
    return f"GRAPH {graph} {{ {triple} }}" if graph else f"{triple} ."


def _among(graphs: list[str]) -> str:
    """Return the filter that leaves alone the store's other graphs."""
    return f"FILTER(?g IN ({', '.join(filter(None, graphs))})) "


def _block(lines: Iterable[str]) -> str:
    return "{\n" + "".join(f"  {line}\n" for line in lines) + "}"
