"""A SPARQL result as a table of facts: which variables hold the triple, and its terms as labels."""

import re

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.data.formats.table import Table
from kbfactor.data.reading import column_names
from kbfactor.data.reading.column_names import COLUMNS, as_word, candidates
from kbfactor.data.reading.header import ABSENT, Layout, columns_option

_TERM = re.compile(r"<[^<>\s]*>|_:\S+|(https?://|urn:)\S+")
_LINKING = re.compile(r"(p|r|wdt?|rel|prop)(label)?$|relation|predicate|propert")  # a variable
_ENTITY = re.compile(r"/entity/Q\d|dbpedia\.org/resource/")  # such an IRI is never a relation
_STRING = re.compile(r"""(["'])(.*)\1(?:@([\w-]+)|\^\^\S+)?""", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
BRACKETED = re.compile(r"<[^<>]*>|_:\S+")


def term_columns(table: Table, layout: Layout) -> list[int] | None:
    """Return the columns of a SPARQL result that hold IRIs, or None for any other table.

    As CSV or plain JSON, a result is known by a column `itemLabel` beside the IRIs of `item`.
    """
    cells = layout.header
    words = layout.words
    columns = (table.sample(layout.start, position) for position in range(len(cells)))
    found = [n for n, column in enumerate(columns) if any(map(_TERM.fullmatch, column))]
    if cells and all(cell.startswith("?") for cell in cells):
        return found or None
    return found if any(f"{words[position]}label" in words for position in found) else None


def sparql_layout(table: Table, header: Layout, allows_pairs: bool) -> Layout | None:
    """Return the layout of a SPARQL result by where its IRIs are. A literal is no relation."""
    terms = term_columns(table, header)
    cells = header.header
    if terms is None or len(cells) < 3 or column_names.settled(cells):
        return None
    heads, relations, tails = candidates(cells)
    if heads and tails and relations and (relations[0] in terms or cells[0][0] != "?"):
        return None
    linking = [p for p in range(len(cells)) if _LINKING.match(as_word(cells[p]))]
    if len(terms) == 2 and terms[1] in linking:
        return None  # every object is a literal
    if len(terms) == 2 and allows_pairs and not linking:
        head, tail = terms[::-1] if terms[0] in tails or terms[1] in heads else terms
        return header.at([head, ABSENT, tail])
    if len(terms) == 3:
        named = [position for position in terms if position in linking]
        middle = named[0] if len(named) == 1 else terms[1]
        head, tail = (position for position in terms if position != middle)
        if not any(map(_ENTITY.search, table.sample(header.start, middle))):
            return header.at([head, middle, tail])
    pair = columns_option(header, terms[:2]) if len(terms) > 1 else "--columns H,T"
    raise InputError(
        f"{table.name} has the variables {str(cells)[:400]}, of which none holds the IRIs of "
        f"relations. To read two of them as one relation, pass {pair}. Otherwise name the head, "
        "the relation and the tail with --columns."
    )


def relation_variable(table: Table, layout: Layout) -> str:
    """Return the variable that names the relation of a result's pairs, or "" if none does."""
    variable = layout.title(layout.positions[2]).lstrip("?")
    is_telling = len(layout.header) > 2 and not column_names.may_head_a_column(variable)
    return variable if is_telling and term_columns(table, layout) else ""


def plain_terms(rows: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Return SPARQL's terms without their brackets and quotes, as an RDF file's labels are."""
    if not is_sparql(layout):
        return rows
    roles = [name for name in rows if name.removesuffix(" name") in COLUMNS]
    return rows.assign(**{role: rows[role].map(_plain).astype(object) for role in roles})


def plain_spellings(spellings: dict[str, list[str]], layout: Layout) -> dict[str, list[str]]:
    """Return the labels and their spellings as `plain_terms` leaves them."""
    if not is_sparql(layout):
        return spellings
    return {_plain(label): [*map(_plain, terms)] for label, terms in spellings.items()}


def _plain(term: str) -> str:
    is_iri = term.startswith("<") and BRACKETED.fullmatch(term)
    return (term[1:-1] if is_iri else literal_value(term)[0]) or term


def is_sparql(layout: Layout) -> bool:
    """Return whether the head and the tail are variables, whose terms have brackets or quotes."""
    return all(layout.title(position).startswith("?") for position in layout.positions[::2])


def literal_value(literal: str) -> tuple[str, str | None]:
    """Return a literal's text and its language."""
    if not (match := _STRING.fullmatch(literal)):
        return literal, None
    return re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), match[2]), match[3]
