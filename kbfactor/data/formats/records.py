"""Formats that hold a record for each edge: JSON, JSON Lines, SPARQL results and graphs."""

import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from kbfactor.core.errors import InputError
from kbfactor.core.text import cell_text
from kbfactor.data.formats import graph_tools
from kbfactor.data.formats.documents import plain_xml, reading_as, too_deep, xml_root
from kbfactor.data.formats.files import ending_of, open_text

ENDINGS = (".json", ".jsonl", ".srx", ".graphml", ".gexf")
_MAX_FIELDS = 500
_UNDIRECTED = "kbfactor: undirected"  # marks a GraphML graph that was read as a directed one


class About(NamedTuple):
    """What a document says beside its edges."""

    nodes: Sequence[dict[str, Any]] = ()  # each has an `id`
    is_undirected: bool = False  # this holds of every edge
    retired: frozenset[str] = frozenset()  # of the nodes
    has_internal_ids: bool = False  # see `Terms`


class Records(NamedTuple):
    unit: str  # what a message calls one record
    edges: list[tuple[int, Any]]  # numbered; each is a mapping or a list
    about: About = About()
    is_derived: bool = False  # an edge is no record of the file itself, so it cannot be edited


def read_records(path: Path, encoding: str | None) -> Records:
    """Read the edges and nodes of a JSON, JSON Lines, SPARQL results, GraphML or GEXF file."""
    ending = ending_of(path)
    if ending == ".graphml":
        return graph_records(_graphml(path), with_keys=False)
    if ending == ".gexf":
        root = xml_root(path, "gexf")
        with reading_as(path, "GEXF"):
            is_undirected = graph_tools.is_undirected_gexf(root)
            return derived_records(graph_tools.gexf(root), is_undirected=is_undirected)
    if ending == ".srx":
        return _sparql_results(path, plain_xml(path, "sparql"), "XML")
    with open_text(path, encoding) as file:
        if ending == ".jsonl":
            return _json_lines(path, file)
        text = file.read()
    try:
        document = json.loads(text)
    except RecursionError:
        raise too_deep(path) from None
    except ValueError as error:
        if getattr(error, "msg", "") == "Extra data":  # APOC calls its JSON Lines .json
            return _json_lines(path, text.split("\n"))
        raise InputError(f"{path} is not valid JSON: {error}. Export it again.") from None
    if known := _of_known_tool(path, document):
        return known
    if isinstance(document, list):
        return Records("record", list(enumerate(document, 1)))
    fields = document if isinstance(document, dict) else {}
    if "head" in fields and "results" in fields:
        return _sparql_results(path, text.encode(), "JSON")
    edges = fields.get("edges", fields.get("links"))
    if not isinstance(edges, list):
        raise InputError(
            f"{path} holds neither a list of records, nor a list named edges or links, nor SPARQL "
            "results. If it is JSON-LD, end its name in .jsonld."
        )
    nodes = fields["nodes"] if isinstance(fields.get("nodes"), list) else []
    nodes = [node for node in nodes if isinstance(node, dict)]
    are_positions = _identify_nodes(nodes, edges)
    about = About(nodes, is_undirected=fields.get("directed") is False)
    return Records("edge", list(enumerate(edges, 1)), about, is_derived=are_positions)


def derived_records(graph: graph_tools.Graph, **flags: bool) -> Records:
    """Return the records of a tool's nodes and edges. The `flags` are those of `About`."""
    nodes = {}
    edges = []
    retired = set()
    for item in graph:
        if isinstance(item, graph_tools.Edge):
            edges.append(_edge_record(item.source, item.target, item.fields))
            continue
        nodes[item.id] = {**item.fields, "id": item.id}
        if item.is_retired:
            retired.add(cell_text(item.id))
    about = About([*nodes.values()], retired=frozenset(retired), **flags)
    return Records("edge", list(enumerate(edges, 1)), about, is_derived=True)


def _edge_record(head: Any, tail: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    record = {"source": head, "target": tail}
    for name, value in fields.items():
        record[f"edge {name}" if name in ("source", "target") else name] = value
    return record


def _of_known_tool(path: Path, document: Any) -> Records | None:
    with reading_as(path, "JSON"):
        tool = graph_tools.tool_of(document)
    if tool is None:
        return None
    with reading_as(path, tool.name):
        return derived_records(tool.graph(document), has_internal_ids=tool.has_internal_ids)


def _identify_nodes(nodes: list[dict[str, Any]], edges: list[Any]) -> bool:
    """Give the nodes and the edges the same ids, and return whether edges pointed by position."""
    records = [edge for edge in edges if isinstance(edge, dict)]
    ends = {cell_text(edge.get(end)) for edge in records for end in ("source", "target")}
    ids = {cell_text(v) for node in nodes for key, v in node.items() if key.lower() == "id"}
    if not nodes or ids >= ends:
        return False
    # Beside ids that are numbers, the ends are ids too, of which some have no entry.
    if ends <= set(map(str, range(len(nodes)))) and not (ids and all(map(str.isdecimal, ids))):
        for position, node in enumerate(nodes):
            node.setdefault("id", position)
        for edge in records:
            edge.update({x: nodes[int(cell_text(edge[x]))]["id"] for x in ("source", "target")})
        return True
    for node in () if ids else nodes:
        node["id"] = node.get("key", node.get("name"))
    return False


def graph_records(graph: Any, with_keys: bool = True) -> Records:
    """Return the edges and nodes of a NetworkX graph.

    A multigraph's key is a field if it is text, as it may be the relation.
    """
    edges = []
    keys = {"keys": True} if with_keys and graph.is_multigraph() else {}
    for head, tail, *key, attributes in graph.edges(data=True, **keys):
        fields = {"key": key[0]} if key and isinstance(key[0], str) else {}
        fields |= graph.graph.get("edge_default", {}) | attributes
        edges.append(_edge_record(head, tail, fields))
    defaults = graph.graph.get("node_default", {})
    nodes = [{**defaults, **attributes, "id": node} for node, attributes in graph.nodes(data=True)]
    is_undirected = graph.graph.get(_UNDIRECTED, not graph.is_directed())
    return Records("edge", list(enumerate(edges, 1)), About(nodes, is_undirected))


def record_rows(name: str, records: Records) -> tuple[list[str] | None, Iterator[tuple[int, Any]]]:
    """Return the fields' names, if there are any, and each record's values in that order."""
    if all(isinstance(record, list) for _, record in records.edges):
        return None, iter(records.edges)
    flat = []
    for number, record in records.edges:
        if not isinstance(record, dict):
            raise InputError(f"{name}, {records.unit} {number}: a JSON object was expected.")
        flat.append((number, dict(flattened(record))))
    fields = list({field: None for _, record in flat for field in record})
    if len(fields) > _MAX_FIELDS:
        raise InputError(
            f"{name} is past the limit of {_MAX_FIELDS} fields. Export those that you need."
        )
    return fields, ((number, [*map(record.get, fields)]) for number, record in flat)


def flattened(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each field of a record.

    A nested field is named `start.id`. A list is joined by `|`, and named `labels[]`.
    """
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < 3:
            yield from flattened(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield f"{prefix}{key}[]", "|".join(map(str, value))
        else:
            yield f"{prefix}{key}", value


def _json_lines(path: Path, lines: Iterable[str]) -> Records:
    found = []
    for number, line in enumerate(lines, 1):
        try:
            found += [(number, json.loads(line))] if line.strip() else []
        except RecursionError:
            raise too_deep(path) from None
        except ValueError as error:
            cause = getattr(error, "msg", error)
            raise InputError(f"{path}, line {number} is not JSON: {cause}. Correct it.") from None
    return _of_known_tool(path, [record for _, record in found]) or Records("line", found)


def _sparql_results(path: Path, content: bytes, syntax: str) -> Records:
    """Return the results, with the variables and the terms spelled as SPARQL's TSV has them."""
    from pyoxigraph import QueryResultsFormat, QuerySolutions, parse_query_results

    try:
        results = parse_query_results(content, getattr(QueryResultsFormat, syntax))
        if not isinstance(results, QuerySolutions):
            raise SyntaxError("it answers an ASK query")
        variables = [str(variable) for variable in results.variables]
        rows = [dict(zip(variables, row, strict=True)) for row in results]
    except SyntaxError as error:
        raise InputError(f"{path} holds no SPARQL table: {error.msg}. Export it again.") from None
    return Records("result", list(enumerate(rows, 1)), is_derived=True)


def _graphml(path: Path) -> Any:
    import networkx

    content = plain_xml(path, "graphml")
    marks = re.findall(b' directed="(true|false)"', content)
    edge_count = len(re.findall(rb"<(?:\w+:)?edge ", content))
    is_all_marked = b'edgedefault="undirected"' in content or len(marks) == edge_count
    # NetworkX forgets which end of an undirected edge was written first.
    content = re.sub(b' directed="(true|false)"', b"", content)
    content = content.replace(b'edgedefault="undirected"', b'edgedefault="directed"')
    try:
        with warnings.catch_warnings(action="ignore"):  # they are about ports and untyped keys
            graph = networkx.read_graphml(BytesIO(content), force_multigraph=True)
    except Exception as error:  # NetworkX passes on whatever a bad value raises
        raise InputError(f"{path} is not valid GraphML: {error}. Export it again.") from None
    if graph.number_of_edges() < edge_count:
        raise InputError(
            f"{path} has several graphs, nested graphs, or edges that share an id. Export one "
            "flat graph."
        )
    graph.graph[_UNDIRECTED] = is_all_marked and b"true" not in marks
    return graph
