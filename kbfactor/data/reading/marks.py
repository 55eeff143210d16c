"""The columns that mark a row of facts: as false, as withdrawn, with a verdict, or with a date."""

from collections.abc import Callable

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.data.formats.table import Table
from kbfactor.data.reading import values
from kbfactor.data.reading.column_names import COLUMNS, TRUTH_COLUMNS
from kbfactor.data.reading.header import ABSENT, Layout
from kbfactor.data.reading.parsed_files import ParsedFile
from kbfactor.data.reading.rows import BadRows, Where
from kbfactor.data.reading.verdicts import MEANINGS, VERDICT, row_verdict

_YES = {"true", "t", "yes", "y", "1"}
_NO = {"false", "f", "no", "n", "0"}
# Under these names, true marks a false row, as in KGX and SSSOM.
_NEGATION_COLUMNS = ("negated", "isnegated", "predicatemodifier")
_HOLDS_DESPITE = {
    **dict.fromkeys((*_YES, "1.0", "not"), False),
    **dict.fromkeys((*_NO, "0.0", "", "none", "null", "nan", "na"), True),
}
# Columns that mark a row as withdrawn: the words that do, and the others that the column may hold.
_WITHDRAWAL_COLUMNS = {
    "rank": ({"deprecated"}, {"normal", "preferred"}),  # Wikibase's and KGTK's
    ":action": ({"d", "delete"}, {"c", "create", "u", "update"}),  # Neo4j's
    **dict.fromkeys(("revoked", "deprecated", "deleted", "isdeprecated", "isdeleted"), (_YES, _NO)),
}


def false_columns(table: Table, layout: Layout) -> dict[str, int | None]:
    """Return the position, if any, of each kind of column that may mark a row as false."""
    return {
        "negated": layout.column(*_NEGATION_COLUMNS),
        "truth": _truth(table, layout),
        "withdrawn": _withdrawal(table, layout),
    }


def without_false(
    rows: pd.DataFrame, found: ParsedFile, where: Where, bad_row: BadRows
) -> pd.DataFrame:
    """Return the rows that no column marks as false, and add the others to what was `found`."""
    assert found.layout
    negatives = []
    for column in ("negated", "truth", "withdrawn"):
        if column not in rows:
            continue
        position = found.others[column]
        word = found.layout.words[position] if found.layout.header else ""
        holds = _meaning(column, word.removesuffix(":boolean"))
        meanings = {cell: holds(cell.casefold()) for cell in set(rows[column])}
        problems = {
            cell: f"{found.layout.title(position)} is {cell[:40]!r}, not true or false"
            for cell, meaning in meanings.items()
            if meaning is None
        }
        rows = bad_row.drop(rows, rows[column], problems, where)
        is_false = rows[column].isin([cell for cell in meanings if not meanings[cell]])
        negatives.append(rows.loc[is_false, COLUMNS])
        found.set_aside["withdrawn" if column == "withdrawn" else "negated"] += len(negatives[-1])
        if word == ":action":
            found.deleted = negatives[-1].copy()
        rows = rows[~is_false]
    if negatives:
        found.negatives = pd.concat(negatives)
    return rows


def _meaning(column: str, title: str) -> Callable[[str], bool | None]:
    """Return the function that tells from a column's cell whether its row holds, or else None."""
    if column == "withdrawn":
        return lambda word: word not in _WITHDRAWAL_COLUMNS[title][0]
    return _HOLDS_DESPITE.get if column == "negated" else values.truth_of


def accepted(rows: pd.DataFrame, found: ParsedFile, where: Where, bad_row: BadRows) -> pd.DataFrame:
    """Return the rows of a sheet that its verdicts accept, and count the others."""
    numbers = []
    for number, *cells in rows[[name for name in rows if name.startswith(VERDICT)]].itertuples():
        try:
            if MEANINGS[row_verdict(cells)]:
                numbers.append(number)
            else:
                found.set_aside["unaccepted"] += 1
        except ValueError as problem:
            bad_row(f"{where(number)}: {problem}")
    return rows[rows.index.isin(numbers)]


def dated(rows: pd.DataFrame, where: Where, bad_row: BadRows) -> pd.DataFrame:
    """Return the rows whose `time` can be read, and report the others."""
    problem = "the date %r is neither a number nor written year first, as in 2024-01-31"
    problems = {text: problem % text[:40] for text in values.unreadable_times(set(rows["time"]))}
    return bad_row.drop(rows, rows["time"], problems, where)


def time_column(table: Table, layout: Layout, wanted: str) -> int:
    """Return the position of the column that `--split-by-time` names."""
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


def _withdrawal(table: Table, layout: Layout) -> int | None:
    """Return a column that marks rows as deprecated, revoked or deleted."""
    for name, (marks, others) in _WITHDRAWAL_COLUMNS.items():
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
