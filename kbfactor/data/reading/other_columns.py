"""The columns beside head, relation and tail that mean something: marks, dates and names."""

import re
from collections.abc import Mapping

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import cell_text, tidy
from kbfactor.data.formats.files import LONGEST_LABEL
from kbfactor.data.formats.records import flattened
from kbfactor.data.formats.table import Table
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading import values
from kbfactor.data.reading.column_names import (
    COLUMNS,
    as_word,
    export_of,
    is_name_title,
    may_name_relations,
    relation_columns,
)
from kbfactor.data.reading.header import ABSENT, Layout
from kbfactor.data.reading.long_tables import ROLES
from kbfactor.data.reading.tools import (
    EXPORTS,
    NEGATION_COLUMNS,
    NO_NAMES,
    NODE_COLUMNS,
    TRUTH_COLUMNS,
    WITHDRAWAL_COLUMNS,
)
from kbfactor.data.reading.verdicts import VERDICT, verdict_columns
from kbfactor.data.schema import Declarations
from kbfactor.data.terms import Terms

_PREFIX = re.compile(r"""([\w.-]+): +["']?(https?://[^\s"']+)["']?""")  # in SSSOM's curie_map
_PARTS = {"name": ("name", "label"), "kind": ("type", "category", "kind")}
_PROPERTY = "node property "
_DIRECTION = "direction"
_PASSED_OVER = "not a relation"


def other_columns(
    table: Table, layout: Layout, options: ReadOptions, as_questions: bool
) -> dict[str, int]:
    """Return the position of each meaningful column beside the triple, by what it holds."""
    header = [cell.casefold() for cell in layout.header or ()]
    found = {VERDICT: layout.column(VERDICT)}
    if found[VERDICT] is not None:
        further = {*verdict_columns(header)} - {found[VERDICT], *layout.positions}
        found |= {f"{VERDICT} {position}": position for position in sorted(further)}
    if (export := export_of(header)) and set(export.nodes.get("id", ())) & set(header):
        for part, names in export.nodes.items():
            found[f"node {part}"] = next((header.index(x) for x in names if x in header), None)
        for position, name in enumerate(header):
            is_property = name.startswith("properties.") or export.columns[0].startswith("_")
            if position not in (*layout.positions, found["node id"]) and (
                is_property or position == found["node kind"]
            ):
                found[_PROPERTY + layout.title(position).removeprefix("properties.")] = position
    if not as_questions:
        found |= {"negated": layout.column(*NEGATION_COLUMNS), "truth": _truth(table, layout)}
        found["withdrawn"] = _withdrawal(table, layout)
        found[_DIRECTION] = _direction(table, layout)
    if not as_questions and found[VERDICT] is None:
        # Such as PrimeKG's x_name beside x_index, and SSSOM's subject_label beside subject_id.
        for role, position in zip(COLUMNS, layout.positions, strict=True):
            stem = re.sub("(id|index)$", "", as_word(layout.title(position)))
            for part in ["name"] if role == "relation" else _PARTS:
                found[f"{role} {part}"] = layout.column(*(stem + word for word in _PARTS[part]))
    if layout.positions[1] == ABSENT and options.columns is None and not as_questions:
        found |= {f"{_PASSED_OVER} {position}": position for position in relation_columns(header)}
    if options.split_by_time is not None:
        time = _time(table, layout, str(options.split_by_time).strip())
        found = {part: position for part, position in found.items() if position != time} | {
            "time": time
        }
    return {part: position for part, position in found.items() if position is not None}


def table_terms(table: Table, layout: Layout) -> Terms:
    """Return what the table's header and comments say about the store that it is from."""
    comments = (_PREFIX.fullmatch(cells[0]) for _, cells in table.dialect.comments)
    header = layout.header or []
    is_apoc = export_of(header) in (EXPORTS["APOC's CSV"], EXPORTS["APOC's JSON"])
    titles = [title for position, title in enumerate(header) if position not in layout.positions]
    properties = []
    if is_apoc:
        titles = [t for t in titles if t.startswith("properties.") or "_start" in header]
        properties = [t.removeprefix("properties.") for t in titles if not t.startswith("_")]
    elif ":start_id" in map(as_word, header):
        properties = [t.partition(":")[0] for t in titles if not t.upper().endswith(":IGNORE")]
    return Terms(
        prefixes={match[1]: match[2] for match in comments if match},
        has_internal_ids=is_apoc or table.about.has_internal_ids,
        edge_properties=[name.removesuffix("[]") for name in properties if name],
    )


def require_one_relation(
    rows: pd.DataFrame, table: Table, layout: Layout, others: Mapping[str, int]
) -> None:
    """Refuse a list of pairs if another of its columns turns out to name relations.

    A column whose first rows were empty, or only 0 and 1, may name relations further down.
    """
    for part, position in others.items():
        if not part.startswith(_PASSED_OVER):
            continue
        if may_name_relations(layout.title(position), rows.pop(part).tolist()):
            head, tail = (end + 1 for end in layout.positions[::2])
            raise InputError(
                f"{table.name}: the column {layout.title(position)!r} names no relation in the "
                f"first rows, but may further down. Pass --columns {head},{position + 1},{tail} if "
                f"it is the relation, or --columns {head},{tail} if the file holds one relation."
            )


def node_names(rows: pd.DataFrame, table: Table) -> tuple[dict[str, str], dict[str, str], set[str]]:
    """Return the names and kinds that the file gives, and the nodes that it lists apart."""
    found: dict[str, dict[str, str]] = {"name": {}, "kind": {}}
    nodes = set()
    for record in table.about.nodes:
        fields = {as_word(field): tidy(cell_text(value)) for field, value in flattened(record)}
        nodes.add(label := fields.get("id", ""))
        for part, by_label in found.items():
            by_label[label] = next(
                (x for x in map(fields.get, NODE_COLUMNS[part]) if x and x not in NO_NAMES), ""
            )
    if "node id" in rows:
        rows = rows.assign(node=rows["node id"].where(rows["head"] == "", ""))
        nodes.update(rows["node"])
    for part, by_label in found.items():
        for role in (role for role in (*COLUMNS, "node") if f"{role} {part}" in rows):
            named = rows[~rows[f"{role} {part}"].isin(["", *NO_NAMES])].drop_duplicates(role)
            by_label.update(zip(named[role], named[f"{role} {part}"], strict=True))
    names, kinds = (
        {label: text for label, text in by_label.items() if 0 < len(text) <= LONGEST_LABEL}
        for by_label in found.values()
    )
    # APOC writes :Person:Actor where Neo4j's import has Person;Actor.
    kinds = {k: v[1:].replace(":", ";") if v.startswith(":") else v for k, v in kinds.items()}
    return names, kinds, nodes - {""}


def node_properties(rows: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Return what the file says of the nodes it lists, as rows of entity, attribute and value."""
    found = []
    for record in table.about.nodes:
        fields = {field: cell_text(value) for field, value in flattened(record)}
        ids = [field for field in fields if as_word(field) == "id"]
        found += [
            (tidy(fields[ids[-1]]), *item) for item in fields.items() if ids and item[0] not in ids
        ]
    nodes = rows[rows["head"] == ""] if "node id" in rows else rows[:0]
    for column in (name for name in rows if name.startswith(_PROPERTY)):
        name = column.removeprefix(_PROPERTY)
        found += [
            (node, name, value) for node, value in zip(nodes["node id"], nodes[column], strict=True)
        ]
    filled = pd.DataFrame([row for row in found if all(row)], columns=ROLES, dtype=object)
    return without_missing_names(filled)


def without_missing_names(rows: pd.DataFrame) -> pd.DataFrame:
    """Return rows of entity, attribute and value, without each name or kind such as `None`."""
    titles = [title for title in rows["attribute"].unique() if is_name_title(title)]
    return rows[~(rows["attribute"].isin(titles) & rows["value"].isin(NO_NAMES))]


def undirected_relations(rows: pd.DataFrame, table: Table) -> Declarations:
    """Return the declarations of the relations whose every edge is marked as undirected."""
    if table.about.is_undirected:
        return Declarations.undirected(rows["relation"])
    if _DIRECTION not in rows:
        return Declarations()
    marks = [word for word in set(rows[_DIRECTION]) if word.casefold() == "undirected"]
    directed = rows["relation"][~rows[_DIRECTION].isin(marks)]
    return Declarations.undirected({*rows["relation"]} - {*directed})


def _direction(table: Table, layout: Layout) -> int | None:
    """Return Gephi's column `Type`, if it says whether each edge is directed."""
    position = layout.column("type")
    if position is None or not values.are_directions(table.sample(layout.start, position)):
        return None
    return position


def _withdrawal(table: Table, layout: Layout) -> int | None:
    """Return a column that marks rows as deprecated, revoked or deleted."""
    for name, (marks, others) in WITHDRAWAL_COLUMNS.items():
        if (position := layout.column(name)) is not None:
            words = {cell.casefold() for cell in table.sample(layout.start, position)}
            if words <= {""} or words & {*marks, *others}:
                return position
    return None


def _truth(table: Table, layout: Layout) -> int | None:
    """Return a column that may label rows true or false: so named, or the last after the triple."""
    position = layout.column(*TRUTH_COLUMNS)
    used = {*layout.positions} - {ABSENT}
    width = layout.width or table.width
    if not layout.header and used == {*range(width - 1)}:
        position = width - 1
    if position is None or not values.are_truths(table.sample(layout.start, position)):
        return None
    return position


def _time(table: Table, layout: Layout, wanted: str) -> int:
    spare = [position for position in range(table.width) if position not in layout.positions]
    for position in spare:
        if wanted.casefold() in (layout.title(position).casefold(), str(position + 1)):
            return position
    offered = [layout.title(position).removeprefix("column ") for position in spare]
    remedy = f"Give one of {offered}." if offered else "Add a column with the date of each fact."
    raise InputError(
        f"{table.name} has no column {wanted!r} for --split-by-time, beside those of the triple. "
        f"{remedy}"
    )
