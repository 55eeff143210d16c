"""The layouts of known tools. To support another tool, add an entry."""

from collections.abc import Mapping
from typing import NamedTuple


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
TEXT_SOURCE_COLUMNS = {"textunitids", "textunitids[]", "sourceid"}
# Its header needs no entry, but a tail in it may be a literal.
KGTK = ["node1", "label", "node2"]


class Numbered(NamedTuple):
    """Files of ids, with tables beside them that give each id's label."""

    file_name: str  # a regular expression for a file of triples
    columns: str  # their order
    entities: str
    relations: str
    row: str  # a regular expression for a line of those two tables
    has_count: bool  # each file begins with the number of its rows


NUMBERED = {
    "OpenKE": Numbered(
        r".*2id(_all)?\.txt",
        "head,tail,relation",
        "entity2id.txt",
        "relation2id.txt",
        r"(?P<label>.*\S)\s+(?P<id>\d+)",
        has_count=True,
    ),
    "LibKGE": Numbered(
        r".*\.del",
        "head,relation,tail",
        "entity_ids.del",
        "relation_ids.del",
        r"(?P<id>\d+)\s+(?P<label>.+)",
        has_count=False,
    ),
}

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

# Columns that mark a row as false. Under the first names true means a false row, as in KGX and
# SSSOM. Under the others 0, -1 or false does, as in benchmarks for classifying triples.
NEGATION_COLUMNS = ("negated", "isnegated", "predicatemodifier")
TRUTH_COLUMNS = ("label", "truth", "truthvalue", "istrue", "y")
# Columns that mark a row as withdrawn: the words that do, and the others that the column may hold.
_YES = {"true", "t", "yes", "y", "1"}
_NO = {"false", "f", "no", "n", "0"}
WITHDRAWAL_COLUMNS = {
    "rank": ({"deprecated"}, {"normal", "preferred"}),  # Wikibase's and KGTK's
    ":action": ({"d", "delete"}, {"c", "create", "u", "update"}),  # Neo4j's
    **dict.fromkeys(("revoked", "deprecated", "deleted", "isdeprecated", "isdeleted"), (_YES, _NO)),
}
# How programs write that there is no name. As a label, each is still an entity.
NO_NAMES = {
    *("None", "none", "NONE", "NULL", "null", "Null", "N/A", "n/a", "#N/A"),
    *("NA", "<NA>", "NaN", "nan", "\\N", "undefined"),
}
# Gephi's column `Type` holds one of these, and its `Kind` or `Label` holds the relation.
DIRECTIONS = {"directed", "undirected", "mutual", "mixed"}
