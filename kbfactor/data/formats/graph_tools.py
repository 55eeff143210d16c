"""The documents of graph tools, each as one stream of nodes and edges.

To support another tool's JSON, add an entry to `JSON_TOOLS`.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias
from xml.etree import ElementTree

from kbfactor.core.text import tidy


class Node(NamedTuple):
    id: Any
    fields: dict[str, Any]
    is_retired: bool = False


class Edge(NamedTuple):
    source: Any
    target: Any
    fields: dict[str, Any]  # among which the usual rules find the relation


Graph: TypeAlias = Iterator[Node | Edge]


class Tool(NamedTuple):
    name: str
    # Whether a document is the tool's. It is given the document, or the first item of a list.
    has_written: Callable[[dict[str, Any]], object]
    graph: Callable[[Any], Graph]
    has_internal_ids: bool = False  # see `Terms`


def _stix(document: Any) -> Graph:
    objects = document["objects"] if isinstance(document, dict) else document
    # A bundle may hold several versions of an object, of which the latest counts.
    by_date = sorted(objects, key=lambda item: item.get("modified", "").rstrip("Z"))
    for item in {item["id"]: item for item in by_date}.values():
        is_withdrawn = bool(item.get("revoked") or item.get("x_mitre_deprecated"))
        if "source_ref" in item or item["type"] == "relationship":
            fields = {"relation": item["relationship_type"], "revoked": is_withdrawn}
            yield Edge(item["source_ref"], item["target_ref"], fields)
        elif name := item.get("name", item.get("value")):
            aliases = item.get("aliases", item.get("x_mitre_aliases"))
            fields = {"name": name, "kind": item["type"], "synonym": aliases}
            yield Node(item["id"], fields | {"description": item.get("description")}, is_withdrawn)


def _wikibase(document: Any) -> Graph:
    def best(texts: Any) -> Any:
        # PHP writes an empty object as an empty list.
        texts = texts or {}
        return texts.get("en") or texts.get("mul") or next(iter(texts.values()), {})

    if isinstance(document, dict):
        document = document.get("entities", [document])
    for item in document.values() if isinstance(document, dict) else document:
        if "missing" in item:
            continue
        fields = {
            "name": best(item.get("labels")).get("value"),
            "description": best(item.get("descriptions")).get("value"),
            "synonym": [alias["value"] for alias in best(item.get("aliases"))],
        }
        yield Node(item["id"], fields)
        for relation, claims in (item.get("claims") or item.get("statements") or {}).items():
            for claim in claims:
                value = claim["mainsnak"].get("datavalue", {})
                if value.get("type") == "wikibase-entityid":
                    tail = value["value"].get("id") or f"Q{value['value']['numeric-id']}"
                    rank = claim.get("rank", "normal")
                    yield Edge(item["id"], tail, {"relation": relation, "rank": rank})


def _cytoscape(document: Any) -> Graph:
    elements = document["elements"] if isinstance(document, dict) else document
    if isinstance(elements, dict):
        elements = [*elements.get("nodes", ()), *elements.get("edges", ())]
    for element in elements:
        fields = {k: v for k, v in element["data"].items() if k not in ("SUID", "selected")}
        if "source" in fields and "target" in fields:
            if "shared_name" in fields or "interaction" in fields:  # it only repeats the fact
                fields.pop("name", None)
            fields = {k: v for k, v in fields.items() if k != "id" and not k.startswith("shared_")}
            yield Edge(fields.pop("source"), fields.pop("target"), fields)
        else:
            fields.setdefault("name", fields.pop("shared_name", None))
            yield Node(fields.pop("id"), fields)


def _neo4j(value: Any) -> Graph:
    """Yield the nodes and relationships at any depth of a result, as in paths and lists."""

    def number(identity: Any) -> Any:
        if isinstance(identity, dict):  # the JavaScript driver's two halves of an integer
            return identity["high"] * 2**32 + identity["low"] % 2**32
        return identity

    if isinstance(value, dict) and "properties" in value and "labels" in value:
        kind = ";".join(value["labels"])
        fields = {"properties.id" if k == "id" else k: v for k, v in value["properties"].items()}
        yield Node(number(value.get("identity", value.get("elementId"))), fields | {":LABEL": kind})
    elif isinstance(value, dict) and "properties" in value and "type" in value:
        start, end = (
            number(value[end] if end in value else value[f"{end}NodeElementId"])
            for end in ("start", "end")
        )
        yield Edge(start, end, {"relation": value["type"]})
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _neo4j(inner)


def _is_neo4j(record: dict[str, Any]) -> bool:
    return bool(re.search(r'"(identity|elementId)": ', json.dumps(record))) and any(_neo4j(record))


def _is_stix(item: dict[str, Any]) -> bool:
    objects = item.get("objects")
    first = objects[0] if isinstance(objects, list) and objects else item
    return isinstance(first, dict) and str(first.get("id")).startswith(f"{first.get('type')}--")


def _is_wikibase(item: dict[str, Any]) -> bool:
    entities = item.get("entities")
    items = entities.values() if isinstance(entities, dict) else entities or [item]
    return any(
        isinstance(x, dict) and x.keys() >= {"id", "labels"} and x.keys() & {"claims", "statements"}
        for x in items
    )


def _is_cytoscape(item: dict[str, Any]) -> bool:
    is_element = item.keys() <= {"data", "group", "position", "classes"} or "selectable" in item
    is_element = is_element and isinstance(item.get("data"), dict)
    return is_element or isinstance(item.get("elements"), dict | list)


JSON_TOOLS = (
    Tool("STIX", _is_stix, _stix),
    Tool("Wikibase's JSON", _is_wikibase, _wikibase),
    Tool("Cytoscape's JSON", _is_cytoscape, _cytoscape),
    Tool("Neo4j Browser's JSON", _is_neo4j, _neo4j, has_internal_ids=True),
)


def tool_of(document: Any) -> Tool | None:
    """Return the tool that wrote a JSON document, if it is a known one."""
    first = document[0] if isinstance(document, list) and document else document
    if not isinstance(first, dict) or (first is document and {"edges", "links"} & first.keys()):
        return None
    return next((tool for tool in JSON_TOOLS if tool.has_written(first)), None)


def gexf(root: ElementTree.Element) -> Graph:
    """Yield the nodes and edges of GEXF in any version, with each edge's ends as written."""
    titles = {}
    defaults: dict[str | None, dict[str, str]] = {"node": {}, "edge": {}}
    for group in root.iterfind(".//{*}attributes"):
        for attribute in group:
            title = attribute.get("title") or attribute.attrib["id"]
            titles[group.get("class"), attribute.get("id")] = title
            if (default := attribute.findtext("{*}default")) is not None:
                defaults.setdefault(group.get("class"), {})[title] = default

    def fields(element: ElementTree.Element, kind: str) -> dict[str, Any]:
        found = {key: element.get(key) for key in ("label", "kind") if element.get(key)}
        found |= defaults[kind]
        for value in element.iterfind("{*}attvalues/{*}attvalue"):
            key = value.get("for") or value.attrib["id"]
            found[titles.get((kind, key), key)] = value.get("value")
        if str(found.get("networkx_key")).isdecimal():
            del found["networkx_key"]
        return found

    for node in root.iterfind(".//{*}node"):
        yield Node(node.attrib["id"], fields(node, "node"))
    for edge in root.iterfind(".//{*}edge"):
        yield Edge(edge.attrib["source"], edge.attrib["target"], fields(edge, "edge"))


def is_undirected_gexf(root: ElementTree.Element) -> bool:
    """Return whether no edge is directed. By the standard, an edge is so only if it says so."""
    usual = next(root.iterfind("{*}graph"), root).get("defaultedgetype", "undirected")
    return all(edge.get("type", usual) != "directed" for edge in root.iterfind(".//{*}edge"))


# Neo4j Browser's CSV spells a node (:Person {name: Ann}) and a relationship [:KNOWS].
_NODE = re.compile(r"\((?P<labels>(?::(?:`[^`]*`|[^:{}()`]+?))*) ?(?:\{(?P<fields>.*)\})?\)", re.S)
_RELATIONSHIP = re.compile(r"\[:(`[^`]*`|[^{}\[\]]+?) ?(?:\{.*\})?\]", re.DOTALL)
_STEP = re.compile(r"(?<=\))(<?)-(\[:.*?\])->?(?=\()", re.DOTALL)
_NEXT_FIELD = re.compile(r"(?:^|,) ?(\w+|`[^`]+`): ")


def has_cypher_values(cells: list[str]) -> bool:
    """Return whether a row holds a relationship or a path, as Neo4j Browser writes them."""
    has_node = any(cell.startswith("(") and _NODE.fullmatch(cell) for cell in cells)
    return has_node and any(_RELATIONSHIP.fullmatch(x) or _STEP.search(x) for x in cells)


def cypher_values(rows: Iterable[tuple[int, list[str]]], refuse: Callable[[int], None]) -> Graph:
    """Yield the graph in Neo4j Browser's CSV, where a relationship leads from left to right.

    The file has no ids. So a node's label is its `id` or its name, or all its text if another
    node shares that.
    """
    nodes: dict[str, dict[str, str]] = {}
    edges = []
    for number, cells in rows:
        ends = []
        relations = []
        for cell in map(tidy, cells):
            first, *steps = _STEP.split(cell) if cell.startswith("(") else [cell]
            if steps:
                stops = [first, *steps[2::3]]
                for n, (arrow, relation) in enumerate(zip(steps[::3], steps[1::3], strict=True)):
                    head, tail = stops[n : n + 2]
                    edges.append((tail, relation, head) if arrow else (head, relation, tail))
            elif _NODE.fullmatch(cell):
                ends.append(cell)
            elif _RELATIONSHIP.fullmatch(cell):
                relations.append(cell)
        if relations and len(ends) == len(relations) + 1:
            edges += zip(ends, relations, ends[1:], strict=False)
        elif relations:
            refuse(number)
    for text in dict.fromkeys(end for edge in edges for end in edge[::2]):
        nodes[text] = _node_fields(text)

    # The same node may list its properties in another order.
    keys = {text: frozenset(fields.items()) for text, fields in nodes.items()}
    spellings = {key: text for text, key in keys.items()}
    sharing: dict[str, set[Any]] = {}
    for text, fields in nodes.items():
        sharing.setdefault(_short_label(fields), set()).add(keys[text])
    labels = {}
    for text, fields in nodes.items():
        short = _short_label(fields)
        labels[text] = short if short and len(sharing[short]) == 1 else spellings[keys[text]]
        yield Node(labels[text], fields)
    for head, relation, tail in edges:
        name = re.sub(r" ?\{.*", "", relation[2:-1], flags=re.DOTALL).strip("`")
        yield Edge(labels[head], labels[tail], {"relation": name})


def _node_fields(text: str) -> dict[str, str]:
    if not (node := _NODE.fullmatch(text)):
        return {}
    _, *parts = _NEXT_FIELD.split(node["fields"] or "")
    values = (re.sub(r'(?s)^"(.*)"$', r"\1", value) for value in parts[1::2])
    fields = dict(zip((key.strip("`") for key in parts[::2]), values, strict=True))
    return fields | {":LABEL": ";".join(node["labels"].replace("`", "").split(":")[1:])}


def _short_label(fields: dict[str, str]) -> str:
    return fields.get("id") or fields.get("name") or fields.get("title") or ""
