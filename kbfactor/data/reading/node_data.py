"""What a file of edges says of its nodes, and the names and kinds among any node data."""

import re

import pandas as pd

from kbfactor.core.text import cell_text, tidy
from kbfactor.data.formats.files import LONGEST_LABEL
from kbfactor.data.formats.rdf import last_part
from kbfactor.data.formats.records import About, flattened
from kbfactor.data.reading.column_names import COLUMNS, NODE_COLUMNS, NODE_DATA, as_word, export_of
from kbfactor.data.reading.header import Layout
from kbfactor.data.reading.parsed_files import ParsedFile

# How programs write that there is no name. As a label, each is still an entity.
NO_NAMES = {
    *("None", "none", "NONE", "NULL", "null", "Null", "N/A", "n/a", "#N/A"),
    *("NA", "<NA>", "NaN", "nan", "\\N", "undefined"),
}
_PARTS = {"name": ("name", "label"), "kind": ("type", "category", "kind")}
_PROPERTY = "node property "


def values_of(rows: pd.DataFrame, part: str) -> dict[str, str]:
    """Return each entity's "name" or "kind", from the attribute with the likeliest title."""
    words = {name: as_word(last_part(name)) for name in rows["attribute"].unique()}
    found: dict[str, str] = {}
    for word in reversed(NODE_COLUMNS[part]):
        if titles := [name for name in words if words[name] == word]:
            titled = rows[rows["attribute"].isin(titles)]
            found |= _first_values(titled["entity"], titled["value"])
    return found


def _first_values(labels: pd.Series, texts: pd.Series) -> dict[str, str]:
    """Return each label's first text that can be a name or a kind."""
    pairs = zip(labels.tolist()[::-1], texts.tolist()[::-1], strict=True)
    found = {label: x for label, x in pairs if 0 < len(x) <= LONGEST_LABEL and x not in NO_NAMES}
    return {label: tidy(text) for label, text in found.items()}


def without_missing_names(rows: pd.DataFrame) -> pd.DataFrame:
    """Return rows of entity, attribute and value, without each name or kind such as `None`."""
    words = NODE_COLUMNS["name"] + NODE_COLUMNS["kind"]
    titles = [title for title in rows["attribute"].unique() if as_word(title) in words]
    return rows[~(rows["attribute"].isin(titles) & rows["value"].isin(NO_NAMES))]


def naming_columns(layout: Layout) -> dict[str, int | None]:
    """Return the columns that give the name or the kind of a part of the triple.

    Such are PrimeKG's x_name beside x_index, and SSSOM's subject_label beside subject_id.
    """
    found = {}
    for role, position in zip(COLUMNS, layout.positions, strict=True):
        stem = title_stem(layout.title(position))
        for part in ["name"] if role == "relation" else _PARTS:
            found[f"{role} {part}"] = layout.column(*(stem + word for word in _PARTS[part]))
    return found


def title_stem(title: str) -> str:
    """Return how the columns that go with a column of ids begin, such as `x` for `x_index`."""
    return re.sub("(id|index)$", "", as_word(title))


def node_row_columns(layout: Layout) -> dict[str, int | None]:
    """Return the columns of the rows that are nodes, if the table has such rows, as APOC's do."""
    header = [cell.casefold() for cell in layout.header]
    export = export_of(header)
    if not (export and set(export.nodes.get("id", ())) & set(header)):
        return {}
    found = {
        f"node {part}": next((header.index(name) for name in names if name in header), None)
        for part, names in export.nodes.items()
    }
    for position, name in enumerate(header):
        is_property = name.startswith("properties.") or export.columns[0].startswith("_")
        is_wanted = is_property or position == found["node kind"]
        if is_wanted and position not in (*layout.positions, found["node id"]):
            found[_PROPERTY + layout.title(position).removeprefix("properties.")] = position
    return found


def without_nodes(rows: pd.DataFrame, about: About, found: ParsedFile) -> pd.DataFrame:
    """Return the rows that are edges, and add what the file says of its nodes to `found`."""
    nodes, values = _listed_apart(about)
    listed = pd.DataFrame(values, columns=NODE_DATA, dtype=object)
    texts = {part: values_of(listed, part) if values else {} for part in _PARTS}
    if "node id" in rows:
        rows = rows.assign(node=rows["node id"].where(rows["head"] == "", ""))
    for part, by_label in texts.items():
        for role in (role for role in (*COLUMNS, "node") if f"{role} {part}" in rows):
            by_label |= _first_values(rows[role], rows[f"{role} {part}"])
    found.names |= texts["name"]
    # APOC writes :Person:Actor where Neo4j's import has Person;Actor.
    found.kinds = {
        k: v[1:].replace(":", ";") if v[0] == ":" else v for k, v in texts["kind"].items()
    }
    if "node id" in rows:
        node_rows = rows[rows["head"] == ""]
        rows = rows[rows["head"] != ""]
        found.node_rows = dict(zip(node_rows["node"], node_rows.index, strict=True))
        nodes.update(found.node_rows)
        for column in (name for name in rows if name.startswith(_PROPERTY)):
            pairs = zip(node_rows["node"], node_rows[column], strict=True)
            values += [(node, column.removeprefix(_PROPERTY), text) for node, text in pairs]
    if nodes := nodes - {""}:
        lone = nodes.difference(rows["head"], rows["tail"])
        # A relation or a retired node that has no edge must not pass for a new entity.
        unused = lone & {*rows["relation"], *about.retired}
        found.set_aside["lone_nodes"] += len(lone - unused)
        kept = [row for row in values if all(row) and row[0] not in unused]
        properties = without_missing_names(pd.DataFrame(kept, columns=NODE_DATA, dtype=object))
        found.attributes = pd.concat([found.attributes, properties])
    return rows


def _listed_apart(about: About) -> tuple[set[str], list[tuple[str, str, str]]]:
    """Return the nodes that a document lists, and their rows of entity, attribute and value."""
    nodes = set()
    values = []
    for record in about.nodes:
        fields = {field: cell_text(value) for field, value in flattened(record)}
        if ids := [field for field in fields if as_word(field) == "id"]:
            nodes.add(label := tidy(fields[ids[-1]]))
            values += [(label, field, text) for field, text in fields.items() if field not in ids]
    return nodes, values
