"""Literals in a table: tails that are values, such as a name or a height, and not entities."""

import re
from collections.abc import Callable

import pandas as pd

from kbfactor.data.formats.statements import best_names
from kbfactor.data.formats.table import Table
from kbfactor.data.reading.column_names import COLUMNS, NODE_DATA, as_word
from kbfactor.data.reading.header import Layout
from kbfactor.data.reading.sparql_results import BRACKETED, is_sparql, literal_value

_IRI = re.compile(r"<[^<>]*>|[A-Za-z_][\w+.-]*:\S+")
_WEB_ADDRESS = re.compile(r"https?://\S+")
_KGTK_NUMBER = re.compile(r"[-+]?(\d++\.?\d*+|\.\d+)([eE][-+]?\d+)?(\[.*\])?(Q\d+|[ms]|kg)?")
_KGTK_OTHER = re.compile(r"""["'].*["'](@[\w-]+)?|\^[-+]?\d.*|@[-+]?[\d.]+/.*|True|False""")


def is_kgtk(layout: Layout) -> bool:
    """Return whether the three columns have KGTK's names."""
    return [title.casefold() for title in _titles(layout)] == ["node1", "label", "node2"]


def literal_rows(rows: pd.DataFrame, table: Table, layout: Layout) -> "pd.Series[bool] | None":
    """Return which rows have a literal tail, or None if the table's syntax has no literals."""
    if is_kgtk(layout):
        literals = set(filter(_KGTK_OTHER.fullmatch, tails := set(rows["tail"])))
        # Other tools use this header too, and their ids may be numbers.
        is_sure = literals or table.dialect.separator == "\t"
        if is_sure and not any(map(_KGTK_NUMBER.fullmatch, set(rows["head"]))):
            literals.update(filter(_KGTK_NUMBER.fullmatch, tails))
        return _not_entities(rows, lambda tail: tail not in literals)
    if rows.empty or [*map(as_word, _titles(layout))] == COLUMNS:  # as we write them
        return None
    if _all(BRACKETED, rows["head"]):
        if is_sparql(layout):
            return _not_entities(rows, BRACKETED.fullmatch)
        if _all(_IRI, rows["relation"]):
            return _not_entities(rows, _IRI.fullmatch)
    # SPARQL's CSV writes IRIs bare, so only their form tells them from text.
    if layout.header and _all(_WEB_ADDRESS, rows["relation"]) and _all(_IRI, rows["head"]):
        return _not_entities(rows, _IRI.fullmatch)
    return None


def as_attributes(rows: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the rows of literals as entity, attribute and value; and the names among them."""
    found = [(head, relation, *literal_value(tail)) for head, relation, tail in rows.to_numpy()]
    names = best_names((head, x.strip("<>"), text, language) for head, x, text, language in found)
    return pd.DataFrame([row[:3] for row in found], columns=NODE_DATA, dtype=object), names


def _titles(layout: Layout) -> list[str]:
    return [layout.title(position) for position in layout.positions]


def _all(pattern: re.Pattern[str], cells: pd.Series) -> bool:
    return bool(pattern.fullmatch(cells.iloc[0])) and all(map(pattern.fullmatch, set(cells)))


def _not_entities(
    rows: pd.DataFrame, is_entity: Callable[[str], object]
) -> "pd.Series[bool] | None":
    """Return which rows have a tail that is no entity, or None.

    If no tail looks like an entity, the values are what the file links to, so all stay.
    """
    entities = set(filter(is_entity, set(rows["tail"])))
    return ~rows["tail"].isin(entities) if entities else None
