"""Literals in a table: tails that are values, such as a name or a height, and not entities."""

import re
from collections.abc import Callable

import pandas as pd

from kbfactor.data.formats.statements import best_names
from kbfactor.data.formats.table import Table
from kbfactor.data.reading.column_names import COLUMNS, as_word
from kbfactor.data.reading.header import Layout
from kbfactor.data.reading.tools import KGTK

_STRING = re.compile(r"""(["'])(.*)\1(?:@([\w-]+)|\^\^\S+)?""", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_BRACKETED = re.compile(r"<[^<>]*>|_:\S+")
_IRI = re.compile(r"<[^<>]*>|[A-Za-z_][\w+.-]*:\S+")
_WEB_ADDRESS = re.compile(r"https?://\S+")
_KGTK_NUMBER = re.compile(r"[-+]?(\d++\.?\d*+|\.\d+)([eE][-+]?\d+)?(\[.*\])?(Q\d+|[ms]|kg)?")
_KGTK_OTHER = re.compile(r"""["'].*["'](@[\w-]+)?|\^[-+]?\d.*|@[-+]?[\d.]+/.*|True|False""")


def is_kgtk(layout: Layout) -> bool:
    """Return whether the three columns have KGTK's names."""
    return [title.casefold() for title in _titles(layout)] == KGTK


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
    if _all(_BRACKETED, rows["head"]):
        if _is_sparql(layout):
            return _not_entities(rows, _BRACKETED.fullmatch)
        if _all(_IRI, rows["relation"]):
            return _not_entities(rows, _IRI.fullmatch)
    # SPARQL's CSV writes IRIs bare, so only their form tells them from text.
    if layout.header and _all(_WEB_ADDRESS, rows["relation"]) and _all(_IRI, rows["head"]):
        return _not_entities(rows, _IRI.fullmatch)
    return None


def as_attributes(rows: pd.DataFrame, layout: Layout) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the rows of literals as entity, attribute and value; and the names among them."""
    rows = plain_terms(rows[["head", "relation"]], layout).assign(tail=rows["tail"])
    found = [(head, relation, *_value(tail)) for head, relation, tail in rows.to_numpy()]
    names = best_names((head, x.strip("<>"), text, language) for head, x, text, language in found)
    columns = ["entity", "attribute", "value"]
    return pd.DataFrame([row[:3] for row in found], columns=columns, dtype=object), names


def plain_terms(rows: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Return SPARQL's terms without their brackets and quotes, as an RDF file's labels are."""
    if not _is_sparql(layout):
        return rows
    roles = [name for name in rows if name.removesuffix(" name") in COLUMNS]
    return rows.assign(**{role: rows[role].map(_plain).astype(object) for role in roles})


def plain_spellings(spellings: dict[str, list[str]], layout: Layout) -> dict[str, list[str]]:
    """Return the labels and their spellings as `plain_terms` leaves them."""
    if not _is_sparql(layout):
        return spellings
    return {_plain(label): [*map(_plain, terms)] for label, terms in spellings.items()}


def _plain(term: str) -> str:
    is_iri = term.startswith("<") and _BRACKETED.fullmatch(term)
    return (term[1:-1] if is_iri else _value(term)[0]) or term


def _is_sparql(layout: Layout) -> bool:
    return all(layout.title(position).startswith("?") for position in layout.positions[::2])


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


def _value(literal: str) -> tuple[str, str | None]:
    """Return a literal's text and its language."""
    if not (match := _STRING.fullmatch(literal)):
        return literal, None
    return re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), match[2]), match[3]
