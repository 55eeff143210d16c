"""What a column's name says about what it holds. To support a tool's table, add to `EXPORTS`."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from kbfactor.data.reading import values

COLUMNS = ["head", "relation", "tail"]
NODE_DATA = ["entity", "attribute", "value"]


class Export(NamedTuple):
    """A table that is recognised by having these three columns, in any letter case."""

    columns: tuple[str, str, str]  # of the head, the relation and the tail
    # Where nodes have rows of their own among the edges: the possible columns of each part.
    nodes: Mapping[str, tuple[str, ...]] = {}


EXPORTS = {
    "APOC's CSV": Export(
        ("_start", "_type", "_end"),
        {"id": ("_id",), "name": ("name", "title", "label"), "kind": ("_labels",)},
    ),
    "APOC's JSON": Export(
        ("start.id", "label", "end.id"),
        {"id": ("id",), "name": ("properties.name", "properties.title"), "kind": ("labels[]",)},
    ),
    "Gremlin's CSV": Export(("~from", "~label", "~to")),
    "TinkerPop's GraphML": Export(("source", "labele", "target")),
    "PrimeKG": Export(("x_index", "relation", "y_index")),  # x_id is unique only within a source
    "SSSOM": Export(("subject_id", "predicate_id", "object_id")),
}
# GraphRAG's and LightRAG's. Beside `description` and one of these, columns only describe edges.
_TEXT_SOURCE_COLUMNS = {"textunitids", "textunitids[]", "sourceid"}
# Under these names, 0, -1 or false marks a false row, as in benchmarks for classifying triples.
TRUTH_COLUMNS = ("label", "truth", "truthvalue", "istrue", "y")

# In a table of nodes, the words for each part, the likeliest first. PrimeKG's edges use node_index.
NODE_COLUMNS = {
    "id": (
        *(":id", "id", "identifier", "nodeindex", "nodeid", "entityid"),
        *("curie", "iri", "uri", "entity", "node"),
    ),
    "name": (
        *("name", "name:string", "name:string(single)", "nodename", "entityname"),
        *("label", "title", "title:string"),
    ),
    "kind": (
        *("kind", ":label", "category", "type", "nodetype", "entitytype", "class"),
        *("labelv", "labels", "category[]", "labels[]"),
    ),
}

# One of these, whole, settles a header whatever else it has: KGX's also has `relation`.
_FAMILIES = (COLUMNS, ["subject", "predicate", "object"], [":start_id", ":type", ":end_id"])
_USUAL = (
    {"head", "subject", "source", ":start_id"},
    {"relation", "predicate", "type", "metaedge", ":type"},
    {"tail", "object", "target", ":end_id"},
)
_PAIRS = (
    *(("head", "tail"), ("subject", "object"), ("source", "target"), (":start_id", ":end_id")),
    *(("from", "to"), ("start", "end"), ("node1", "node2"), ("entity1", "entity2")),
    *(("src", "dst"), ("src", "dest"), ("src", "tgt"), ("source", "dest")),
    *(("source", "destination"), ("subj", "obj"), ("h", "t"), ("s", "o")),
)
_RELATIONS = ("relationship", "rel", "edge", "interaction", "link", "property", "label", "r", "p")
# These count only for a role that has no usual name.
_RARER = tuple(
    re.compile(f"({'|'.join(words)})(id|name|entity|node|nodeid|label|type)?")
    for words in ([a for a, _ in _PAIRS], [*_USUAL[1], *_RELATIONS], [b for _, b in _PAIRS])
)
LAST_RESORTS = ("kind", "key")  # for the relation: Gephi's, and that of a NetworkX multigraph
_MEASURE = re.compile(
    r".*(weight|score|count|rating|value|year|date|time|timestamp|confidence|probability)s?"
)
_NEO4J = re.compile(
    r"[^{]*(:(?:start_id|end_id|type|id|label))(?:\((.*)\))?(?:\{.*\})?", re.IGNORECASE
)
_NUMBERED = re.compile(r"0|(V|X|[Cc]olumn ?|[Cc]ol_?|_c)[01]")  # by pandas, R, Excel or Spark


def as_word(cell: str) -> str:
    """Return a column's name without its case and punctuation."""
    if cell.casefold() == "~label":  # Gremlin's is a node's kind, as Neo4j's is
        return ":label"
    match = _NEO4J.fullmatch(cell)
    return match[1].lower() if match else re.sub(r"[\s_.#?~-]", "", cell.casefold())


def node_columns(cells: Sequence[str], part: str) -> list[int]:
    """Return the columns whose names fit a node's "id", "name" or "kind", the likeliest first."""
    words = [as_word(cell) for cell in cells]
    return [words.index(word) for word in NODE_COLUMNS[part] if word in words]


def id_space(cell: str) -> str:
    """Return the numbering that Neo4j's header names for a column of ids, as in `:ID(Person)`."""
    match = _NEO4J.fullmatch(cell)
    return (match and match[2]) or ""


def header_option(cell: str, name: str) -> str:
    """Return an option in Neo4j's header of a column, as `label` is in `uuid:ID{label:Person}`."""
    match = re.search(rf"""\{{.*\b{name}: *['"]?([^,}}'"]+)""", cell)
    return match[1] if match else ""


def export_of(cells: Sequence[str]) -> Export | None:
    """Return the known tool whose columns this header has, if any."""
    names = {cell.casefold() for cell in cells}
    return next((export for export in EXPORTS.values() if names.issuperset(export.columns)), None)


def settled(cells: Sequence[str]) -> list[list[int]]:
    """Return each role's columns, if the header is a known tool's or a whole family of names."""
    words = [as_word(cell) for cell in cells]
    if whole := [family for family in _FAMILIES if set(family) <= set(words)]:
        return [_among(words, names) for names in zip(*whole, strict=True)]
    export = export_of(cells)
    names = [cell.casefold() for cell in cells]
    return [[names.index(name)] for name in export.columns] if export else []


def candidates(cells: Sequence[str]) -> list[list[int]]:
    """Return, for each role, the columns whose names say that they may hold it."""
    if found := settled(cells):
        return found

    def by_role(words: list[str]) -> list[list[int]]:
        return [
            _among(words, usual) or [n for n, word in enumerate(words) if rarer.fullmatch(word)]
            for usual, rarer in zip(_USUAL, _RARER, strict=True)
        ]

    words = [as_word(cell) for cell in cells]
    found = by_role(words)
    if ("source" in words) != ("target" in words):
        # Beside a matching pair, a lone `source` only says where the fact came from.
        others = by_role(["" if word in ("source", "target") else word for word in words])
        lone = [words.index("source")] if "source" in words else []
        if has_pair(cells, others[0], others[2]) and not has_pair(cells, lone, found[2]):
            found = others
    if [words[n] for n in found[1]] == ["type"]:  # beside `label`, either may be meant
        found[1] = _among(words, {"label"}) + found[1]
    return found


def _among(words: list[str], names: Collection[str]) -> list[int]:
    return [position for position, word in enumerate(words) if word in names]


def has_pair(cells: Sequence[str], heads: list[int], tails: list[int]) -> bool:
    """Return whether a head and a tail have matching names, such as `from_id` and `to_id`."""
    words = [as_word(cell) for cell in cells]
    return any(
        words[head].startswith(first) and words[tail] == second + words[head][len(first) :]
        for head, tail, (first, second) in product(heads, tails, _PAIRS)
    )


def usual_roles(cells: Sequence[str]) -> int:
    """Return how many of the three roles have a column with a usual name."""
    return sum(not names.isdisjoint(map(as_word, cells)) for names in _USUAL)


def may_head_a_column(cell: str) -> bool:
    """Return whether the cell could title a column of heads, relations or tails."""
    return any(words.fullmatch(as_word(cell)) for words in _RARER)


def may_name_heads(cell: str) -> bool:
    """Return whether the cell could title a column of heads."""
    return bool(_RARER[0].fullmatch(as_word(cell)))


def relation_columns(cells: Sequence[str]) -> list[int]:
    """Return all the columns that are named like a relation, however unlikely the name."""
    words = enumerate(map(as_word, cells))
    return [n for n, word in words if _RARER[1].fullmatch(word) or word in LAST_RESORTS]


def may_name_relations(name: str, cells: Sequence[str], is_between: bool = False) -> bool:
    """Return whether a column with this name and these values could be the relation.

    Whole numbers could, if the name suggests it or the column `is_between` the two ends.
    """
    word = as_word(name)
    if not any(cells) or values.are_directions(cells):
        return False
    if word in _USUAL[1]:
        return True
    is_row_id = word.endswith(("id", "key")) and len(set(cells)) == len(cells) >= 10
    is_truth = word in TRUTH_COLUMNS and values.are_truths(cells) and not is_between
    if is_row_id or is_truth or is_measure(name, cells):
        return False
    is_suggested = _RARER[1].fullmatch(word) or re.search("rel|pred|typ|kind", word)
    return bool(
        is_suggested or is_between or not (values.are_whole(cells) or values.are_prose(cells))
    )


def describes_edges(cells: Sequence[str]) -> bool:
    """Return whether the header is that of edges which were drawn from text, as GraphRAG's are."""
    words = set(map(as_word, cells))
    return "description" in words and not words.isdisjoint(_TEXT_SOURCE_COLUMNS)


def is_measure(name: str, cells: Sequence[str]) -> bool:
    """Return whether the column holds weights, dates or the like."""
    is_numeric = 2 * sum(bool(re.match(r"\W?\d", cell)) for cell in cells) > sum(map(bool, cells))
    return bool(is_numeric and _MEASURE.fullmatch(as_word(name))) or values.are_measures(cells)


def is_numbered(cells: Sequence[str]) -> bool:
    """Return whether the cells are made-up names of columns, such as `0,1,2` or `V1,V2,V3`."""
    if len(cells) < 2 or not _NUMBERED.fullmatch(cells[0]):
        return False
    return list(cells) == [f"{cells[0][:-1]}{int(cells[0][-1]) + n}" for n in range(len(cells))]


def is_node_header(cells: Sequence[str]) -> bool:
    """Return whether it is the header of a table of nodes, such as `id,name`, and not of edges."""
    words = set(map(as_word, cells))
    is_named = "id" in words and not words.isdisjoint(NODE_COLUMNS["name"] + NODE_COLUMNS["kind"])
    return bool(is_named or words & {":id", "nodeid", "nodeindex"}) and not candidates(cells)[2]
