"""Which columns of a table hold the head, the relation and the tail."""

import re
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from kbfactor.data.formats.table import Table
from kbfactor.errors import InputError

COLUMNS = ["head", "relation", "tail"]
# One of these, whole, settles a header whatever else it has: KGX's also has `relation`.
_FAMILIES = (COLUMNS, ["subject", "predicate", "object"], [":start_id", ":type", ":end_id"])
_USUAL = (
    {"head", "subject", "source", ":start_id"},
    {"relation", "predicate", "type", "metaedge", ":type"},
    {"tail", "object", "target", ":end_id"},
)
# These count only for a role that has no usual name.
_RARER = tuple(
    re.compile(f"({'|'.join([*usual, *others.split()])})(id|name|entity|node|label|type)?")
    for usual, others in zip(
        _USUAL,
        (
            "from start src subj node1 entity1 h s",
            "relationship rel edge interaction link property label r p",
            "to end dst dest destination obj node2 entity2 t o",
        ),
        strict=True,
    )
)
_NEO4J = re.compile(r".*(:(?:start_id|end_id|type|id|label))(?:\((.*)\))?", re.IGNORECASE)


class Layout(NamedTuple):
    positions: list[int]
    header: list[str] | None = None
    start: int = 0  # in the table's opening, of the rows below the header

    def column(self, name: str) -> int | None:
        """The place of a column beside the three, such as `negated`."""
        words = [word.removesuffix(":boolean") for word in map(as_word, self.header or ())]
        others = (place for place in range(len(words)) if place not in self.positions)
        return next((place for place in others if words[place] == name), None)

    @property
    def id_spaces(self) -> list[str]:
        """Neo4j's names for the numberings of the heads and of the tails, where it gives them."""
        cells = [self.header[place] for place in self.positions[::2]] if self.header else []
        return [match[2] for match in map(_NEO4J.fullmatch, cells) if match and match[2]]


def as_word(cell: str) -> str:
    """A column's name without its case and punctuation."""
    match = _NEO4J.fullmatch(cell)
    return match[1].lower() if match else re.sub(r"[\s_.#?~-]", "", cell.casefold())


def may_head_a_column(cell: str) -> bool:
    return any(words.fullmatch(as_word(cell)) for words in _RARER)


def find_layout(
    table: Table, columns: str | Sequence[Any] | None, allows_blanks: bool = False
) -> Layout:
    if columns is None and allows_blanks and table.opening:
        cells = table.opening[0][1]
        found = _candidates(cells)
        if sorted(map(len, found)) == [0, 1, 1]:  # the third is asked for in every row
            positions = [places[0] if places else len(cells) for places in found]
            return Layout(positions, [*cells, ""], 1)
    if columns is None:
        return _from_header(table)
    wanted = listed_columns(columns, "--columns", "a head, a relation and a tail", (3,))
    words = [name.casefold() for name in wanted]
    if sorted(words) == COLUMNS and (words != COLUMNS or _header_row(table) is None):
        wanted = [str(words.index(role) + 1) for role in COLUMNS]  # they tell the file's order
    return chosen_layout(table, wanted, "--columns", _header_row(table))


def listed_columns(
    columns: str | Sequence[Any], option: str, roles: str, counts: Sequence[int]
) -> list[str]:
    given = columns.split(",") if isinstance(columns, str) else columns
    wanted = [str(name).strip() for name in given]
    if len(wanted) not in counts or len(set(wanted)) < len(wanted) or not all(wanted):
        raise InputError(f"{option} takes the columns of {roles}, by name or number, not {wanted}.")
    return wanted


def chosen_layout(table: Table, wanted: list[str], option: str, header_row: int | None) -> Layout:
    """Names find their own header. Numbers count from 1, under the header at `header_row`."""
    if all(name.isdecimal() for name in wanted):
        positions = [int(name) - 1 for name in wanted]
        width = max((len(cells) for _, cells in table.opening), default=len(wanted))
        if not all(0 <= place < width for place in positions):
            raise InputError(f"{option} counts from 1, and {table.name} has {width} columns.")
        if header_row is None:
            return Layout(positions)
        return Layout(positions, table.opening[header_row][1], header_row + 1)
    for row, (number, cells) in enumerate(table.opening[: 1 if table.has_header else None]):
        found = [[i for i, cell in enumerate(cells) if cell.lower() == n.lower()] for n in wanted]
        if all(found):
            if any(len(places) > 1 for places in found):
                raise InputError(f"{table.place(number)} has a name twice. Give {option} numbers.")
            return Layout([places[0] for places in found], cells, row + 1)
    first = next((cells for _, cells in table.opening if len(cells) >= len(wanted)), [])
    raise InputError(
        f"{table.name} has no header with {wanted}; it begins {str(first)[:200]}. Give {option} "
        "the header's names, or numbers from 1."
    )


def suggestion(cells: Sequence[str]) -> str:
    """A `--columns` for this header, with its likeliest column in each role."""
    places = [found[0] if found else None for found in _candidates(cells)]
    spare = (place for place in range(len(cells) + 3) if place not in places)
    chosen = [next(spare) if place is None else place for place in places]
    names = [cells[place] if place < len(cells) else "" for place in chosen]
    if not all(name and "," not in name and cells.count(name) == 1 for name in names):
        names = [str(place + 1) for place in chosen]
    return f"--columns {shlex.quote(','.join(names))}"


def _from_header(table: Table) -> Layout:
    row = _header_row(table)
    if row is None:
        return Layout([0, 1, 2])
    number, cells = table.opening[row]
    found = _candidates(cells)
    if all(len(places) == 1 for places in found):
        return Layout([places[0] for places in found], cells, row + 1)
    in_order = all(places in ([], [role]) for role, places in enumerate(found))
    if table.has_header and len(cells) == 3 and in_order:
        return Layout([0, 1, 2], cells, 1)
    raise InputError(
        f"{table.place(number)} has the header {str(cells)[:400]}, which leaves its columns "
        f"unclear. Name those of the head, the relation and the tail, as in {suggestion(cells)}."
    )


def _header_row(table: Table) -> int | None:
    """The first full row may be a header by any names; one under a long title, by usual ones."""
    if table.has_header:
        return 0
    full = [(row, cells) for row, (_, cells) in enumerate(table.opening) if len(cells) >= 3]
    for row, cells in full:
        usual = sum(not names.isdisjoint(map(as_word, cells)) for names in _USUAL)
        if usual == 3 or (row == full[0][0] and (usual == 2 or all(_candidates(cells)))):
            return row
    return None


def _candidates(cells: Sequence[str]) -> list[list[int]]:
    """For each role, the columns that may hold it."""
    words = [as_word(cell) for cell in cells]

    def places(*names: str) -> list[int]:
        return [place for place, word in enumerate(words) if word in names]

    if whole := [family for family in _FAMILIES if set(family) <= set(words)]:
        return [places(*names) for names in zip(*whole, strict=True)]
    found = [
        places(*usual) or places(*filter(rarer.fullmatch, words))
        for usual, rarer in zip(_USUAL, _RARER, strict=True)
    ]
    if found[1] == places("type"):  # Gephi's says "Directed", and its `label` is the relation
        found[1] = places("label") + found[1]
    return found
