"""The part of `make bench-throughput` that reads one graph, at two sizes, in several formats."""

import json
import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

import click
import numpy as np
from costs import peak_gb
from pages import table

from kbfactor.data.options import ReadOptions
from kbfactor.data.sources import read_source

SIZES = (100_000, 1_000_000)
_DEGREE = 5  # facts for each entity

# Each entity, with the relation and the tail of each of its facts.
Graph = list[tuple[int, list[tuple[int, int]]]]


def _edges(graph: Graph) -> Iterator[tuple[int, int, int]]:
    return ((head, relation, tail) for head, links in graph for relation, tail in links)


def _json_list(items: Iterable[Any], before: str = "", after: str = "") -> Iterator[str]:
    yield f"{before}["
    for number, item in enumerate(items):
        yield ("," if number else "") + json.dumps(item)
    yield f"]{after}"


def _obo(graph: Graph) -> Iterator[str]:
    for head, links in graph:
        yield f"[Term]\nid: X:{head}\nname: term {head}"
        yield from (f"relationship: R:{relation} X:{tail}" for relation, tail in links)


def _obo_graphs(graph: Graph) -> Iterator[str]:
    nodes = ({"id": f"X:{head}", "lbl": f"term {head}"} for head, _ in graph)
    yield from _json_list(nodes, '{"graphs": [{"nodes": ')
    edges = ({"sub": f"X:{h}", "pred": f"R:{r}", "obj": f"X:{t}"} for h, r, t in _edges(graph))
    yield from _json_list(edges, ', "edges": ', "}]}")


def _owl(graph: Graph) -> Iterator[str]:
    yield "@prefix : <http://example.org/> . @prefix owl: <http://www.w3.org/2002/07/owl#> ."
    yield "@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> ."
    for head, links in graph:
        yield f':x{head} a owl:Class ; rdfs:label "term {head}" .'
        for relation, tail in links:
            some = f"owl:onProperty :r{relation} ; owl:someValuesFrom :x{tail}"
            yield f":x{head} rdfs:subClassOf [ a owl:Restriction ; {some} ] ."


def _gexf(graph: Graph) -> Iterator[str]:
    yield '<gexf xmlns="http://gexf.net/1.3"><graph defaultedgetype="directed"><nodes>'
    yield from (f'<node id="{head}" label="term {head}"/>' for head, _ in graph)
    yield "</nodes><edges>"
    yield from (f'<edge source="{h}" target="{t}" label="r{r}"/>' for h, r, t in _edges(graph))
    yield "</edges></graph></gexf>"


def _cytoscape(graph: Graph) -> Iterator[str]:
    nodes = ({"data": {"id": head, "name": f"term {head}"}} for head, _ in graph)
    yield from _json_list(nodes, '{"elements": {"nodes": ')
    edges = ({"source": h, "target": t, "interaction": f"r{r}"} for h, r, t in _edges(graph))
    yield from _json_list(({"data": edge} for edge in edges), ', "edges": ', "}}")


def _stix(graph: Graph) -> Iterator[str]:
    nodes = [{"type": "tool", "id": f"tool--{head}", "name": f"term {head}"} for head, _ in graph]
    edges = [
        {"type": "relationship", "id": f"relationship--{n}", "relationship_type": f"r{r}"}
        | {"source_ref": f"tool--{h}", "target_ref": f"tool--{t}"}
        for n, (h, r, t) in enumerate(_edges(graph))
    ]
    return _json_list(nodes + edges, '{"type": "bundle", "objects": ', "}")


def _wikibase(graph: Graph) -> Iterator[str]:
    def item(head: int, links: list[tuple[int, int]]) -> dict[str, Any]:
        values = {r: {"type": "wikibase-entityid", "value": {"id": f"Q{t}"}} for r, t in links}
        claims = {f"P{r}": [{"mainsnak": {"datavalue": value}}] for r, value in values.items()}
        return {"id": f"Q{head}", "labels": {"en": {"value": f"term {head}"}}, "claims": claims}

    return _json_list(item(*entry) for entry in graph)


def _neo4j_json(graph: Graph) -> Iterator[str]:
    def node(number: int) -> dict[str, Any]:
        return {"identity": number, "labels": ["Term"], "properties": {"name": f"term {number}"}}

    return _json_list(
        {"n": node(h), "r": {"start": h, "end": t, "type": f"R{r}", "properties": {}}, "m": node(t)}
        for h, r, t in _edges(graph)
    )


def _neo4j_csv(graph: Graph) -> Iterator[str]:
    yield "n,r,m"
    for head, relation, tail in _edges(graph):
        yield f"(:Term {{name: term {head}}}),[:R{relation}],(:Term {{name: term {tail}}})"


FORMATS: dict[str, tuple[str, Callable[[Graph], Iterator[str]]]] = {
    "OBO": (".obo", _obo),
    "OBO Graphs": (".json", _obo_graphs),
    "OWL, as Turtle": (".ttl", _owl),
    "GEXF": (".gexf", _gexf),
    "Cytoscape": (".cyjs", _cytoscape),
    "STIX": (".json", _stix),
    "Wikibase": (".json", _wikibase),
    "Neo4j Browser's JSON": (".json", _neo4j_json),
    "Neo4j Browser's CSV": (".csv", _neo4j_csv),
}


def _write(path: Path, name: str, size: int) -> None:
    tails = np.random.default_rng(0).integers(size // _DEGREE, size=(size // _DEGREE, _DEGREE))
    graph = [(head, list(enumerate(row))) for head, row in enumerate(tails.tolist())]
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in FORMATS[name][1](graph))


def _read(path: Path, size: int) -> dict[str, float]:
    started = process_time()
    data = read_source(path, ReadOptions())
    seconds = process_time() - started
    if len(data.known()) != size:
        raise click.ClickException(f"{path} gave {len(data.known()):,} facts, not {size:,}.")
    return {"seconds": seconds, "peak_gb": peak_gb()}


def reading_costs(sizes: Iterable[int] = SIZES) -> dict[str, list[dict[str, float]]]:
    """Return the processor time and the peak memory of reading each format at each size."""
    found: dict[str, list[dict[str, float]]] = {name: [] for name in FORMATS}
    context = multiprocessing.get_context("spawn")
    with (
        TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        for size in sizes:
            for name, (ending, _) in FORMATS.items():
                path = Path(folder, f"graph{ending}")
                pool.submit(_write, path, name, size).result()
                found[name].append(pool.submit(_read, path, size).result())
                click.echo(f"{name}, {size:,} facts: {found[name][-1]}", err=True)
    return found


def reading_section(costs: dict[str, list[dict[str, float]]]) -> list[str]:
    lines = [
        [name, *(f"{cost[key]:.1f}" for key in ("seconds", "peak_gb") for cost in pair)]
        for name, pair in costs.items()
    ]
    titles = [f"{what} for {size:,}" for what in ("seconds", "peak GB") for size in SIZES]
    return [
        "## Reading other formats",
        f"Each file holds the same random facts, {_DEGREE} for each named entity, and is read "
        "once. Seconds are processor time, and memory is that of the whole process.",
        table(["format", *titles], lines),
    ]
