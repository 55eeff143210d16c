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
    may_name_relations,
    relation_columns,
)
from kbfactor.data.reading.header import ABSENT, Layout, sample, width_of
from kbfactor.data.reading.long_tables import ROLES
from kbfactor.data.reading.tools import NEGATION_COLUMNS, NODE_COLUMNS, TRUTH_COLUMNS
from kbfactor.data.reading.verdicts import VERDICT

_PARTS = {"name": ("name", "label"), "kind": ("type", "category", "kind")}
_PROPERTY = "node property "
_PASSED_OVER = "not a relation"


def other_columns(
    table: Table, layout: Layout, options: ReadOptions, as_questions: bool
) -> dict[str, int]:
    """The place of each such column that the table has, by what it holds."""
    header = [cell.casefold() for cell in layout.header or ()]
    found = {VERDICT: layout.column(VERDICT)}
    if (export := export_of(header)) and set(export.nodes.get("id", ())) & set(header):
        for part, names in export.nodes.items():
            found[f"node {part}"] = next((header.index(x) for x in names if x in header), None)
        for place, name in enumerate(header):
            is_property = name.startswith("properties.") or export.columns[0].startswith("_")
            if place not in (*layout.positions, found["node id"]) and (
                is_property or place == found["node kind"]
            ):
                found[_PROPERTY + layout.title(place).removeprefix("properties.")] = place
    if not as_questions:
        found |= {"negated": layout.column(*NEGATION_COLUMNS), "truth": _truth(table, layout)}
    if not as_questions and found[VERDICT] is None:
        # Such as PrimeKG's x_name beside x_index, and SSSOM's subject_label beside subject_id.
        for role, place in zip(COLUMNS, layout.positions, strict=True):
            stem = re.sub("(id|index)$", "", as_word(layout.title(place)))
            for part in ["name"] if role == "relation" else _PARTS:
                found[f"{role} {part}"] = layout.column(*(stem + word for word in _PARTS[part]))
    if layout.positions[1] == ABSENT and options.columns is None and not as_questions:
        found |= {f"{_PASSED_OVER} {place}": place for place in relation_columns(header)}
    if options.split_by_time is not None:
        time = _time(table, layout, str(options.split_by_time).strip())
        found = {part: place for part, place in found.items() if place != time} | {"time": time}
    return {part: place for part, place in found.items() if place is not None}


def require_one_relation(
    rows: pd.DataFrame, table: Table, layout: Layout, others: Mapping[str, int]
) -> None:
    """A column whose first rows were empty, or only 0 and 1, may name relations further down."""
    for part, place in others.items():
        if not part.startswith(_PASSED_OVER):
            continue
        if may_name_relations(layout.title(place), rows.pop(part).tolist()):
            head, tail = (own + 1 for own in layout.positions[::2])
            raise InputError(
                f"{table.name}: the column {layout.title(place)!r} names no relation in the first "
                f"rows, but may further down. Pass --columns {head},{place + 1},{tail} if it is "
                f"the relation, or --columns {head},{tail} if the file holds one relation."
            )


def node_names(rows: pd.DataFrame, table: Table) -> tuple[dict[str, str], dict[str, str], set[str]]:
    """The names and the kinds that the file gives, and the nodes that it lists on their own."""
    found: dict[str, dict[str, str]] = {"name": {}, "kind": {}}
    nodes = set()
    for record in table.nodes:
        fields = {as_word(field): tidy(cell_text(value)) for field, value in flattened(record)}
        nodes.add(label := fields.get("id", ""))
        for part, own in found.items():
            own[label] = next(filter(None, map(fields.get, NODE_COLUMNS[part])), "")
    if "node id" in rows:
        rows = rows.assign(node=rows["node id"].where(rows["head"] == "", ""))
        nodes.update(rows["node"])
    for part, own in found.items():
        for role in (role for role in (*COLUMNS, "node") if f"{role} {part}" in rows):
            named = rows[rows[f"{role} {part}"] != ""].drop_duplicates(role)
            own.update(zip(named[role], named[f"{role} {part}"], strict=True))
    names, kinds = (
        {label: text for label, text in own.items() if 0 < len(text) <= LONGEST_LABEL}
        for own in found.values()
    )
    # APOC writes :Person:Actor where Neo4j's import has Person;Actor.
    kinds = {k: v[1:].replace(":", ";") if v.startswith(":") else v for k, v in kinds.items()}
    return names, kinds, nodes - {""}


def node_properties(rows: pd.DataFrame, table: Table) -> pd.DataFrame:
    """What the file says of the nodes that it lists, as rows of entity, attribute and value."""
    found = []
    for record in table.nodes:
        fields = {field: cell_text(value) for field, value in flattened(record)}
        ids = [field for field in fields if as_word(field) == "id"]
        found += [
            (tidy(fields[ids[-1]]), *own) for own in fields.items() if ids and own[0] not in ids
        ]
    nodes = rows[rows["head"] == ""] if "node id" in rows else rows[:0]
    for column in (name for name in rows if name.startswith(_PROPERTY)):
        name = column.removeprefix(_PROPERTY)
        found += [
            (node, name, own) for node, own in zip(nodes["node id"], nodes[column], strict=True)
        ]
    return pd.DataFrame([own for own in found if all(own)], columns=ROLES, dtype=object)


def _truth(table: Table, layout: Layout) -> int | None:
    """A column that may label each row true or false: so named, or the last after the triple."""
    place, used = layout.column(*TRUTH_COLUMNS), {*layout.positions} - {ABSENT}
    width = layout.width or width_of(table)
    if not layout.header and used == {*range(width - 1)}:
        place = width - 1
    if place is None or not values.are_truths(sample(table, layout.start, place)):
        return None
    return place


def _time(table: Table, layout: Layout, wanted: str) -> int:
    spare = [place for place in range(width_of(table)) if place not in layout.positions]
    for place in spare:
        if wanted.casefold() in (layout.title(place).casefold(), str(place + 1)):
            return place
    offered = [layout.title(place).removeprefix("column ") for place in spare]
    remedy = f"Give one of {offered}." if offered else "Add a column with the date of each fact."
    raise InputError(
        f"{table.name} has no column {wanted!r} for --split-by-time, beside those of the triple. "
        f"{remedy}"
    )
