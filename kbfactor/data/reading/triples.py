"""Labelled triples from a file or a DataFrame. A label is always text."""

import logging
import sys
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import pandas as pd

from kbfactor.data.formats import rdf
from kbfactor.data.formats.files import LONGEST_LABEL, ReadOptions, ending_of
from kbfactor.data.formats.table import Table, TableSource, open_table
from kbfactor.data.reading.bulk import read_in_bulk
from kbfactor.data.reading.header import COLUMNS, Layout, find_layout, suggestion
from kbfactor.data.reading.verdicts import ACCEPTS, VERDICT, unguarded
from kbfactor.errors import InputError
from kbfactor.text import tidy

logger = logging.getLogger(__name__)

_NEGATED = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True)
_NEGATED |= dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", "", "none", "null", "nan", "na"), False
)
_EMPTY_IN_FRAME = " (pandas keeps labels such as NA when read with keep_default_na=False)"
_NOTES = {
    "negated": "kept %s negated rows as known negatives, which are never proposed",
    "unaccepted": "left out %s rows that no verdict accepts",
    "lone_nodes": "left out %s nodes that have no edge",
    "literals": "set %s literals aside as attributes",
}


@dataclass
class Reading:
    """`set_aside` counts the rows that gave no fact, by their cause."""

    triples: pd.DataFrame = field(init=False)  # indexed by line or row, except RDF's
    set_aside: Counter[str] = field(default_factory=Counter)
    negatives: list[tuple[str, ...]] = field(default_factory=list)  # the rows marked false
    attributes: pd.DataFrame | None = None
    names: dict[str, str] = field(default_factory=dict)
    columns_guessed: bool = False  # taken in order, since no header names them
    first_row_place: str | None = None  # if that row could have been a header
    is_sheet: bool = False  # it has a curator's verdicts
    reviewed: list[int] = field(default_factory=list)  # the rows where one is filled in


def read_triples(source: TableSource, options: ReadOptions, as_questions: bool = False) -> Reading:
    """Every row, in order. Negated or unaccepted rows are no facts, except `as_questions`."""
    return _read(source, options, _Reader(options, as_questions))


def read_questions(source: TableSource, options: ReadOptions) -> pd.DataFrame:
    """Every row, in order, with "" for each cell that is `?`, empty or missing."""
    rows = _read(source, options, _Reader(options, True, allows_blanks=True)).triples
    return rows.mask(rows == "?", "")


def _read(source: TableSource, options: ReadOptions, reader: "_Reader") -> Reading:
    if isinstance(source, pd.DataFrame):
        name = reader.read_table(open_table(source, options, 3), None)
    elif ending_of(path := Path(source).expanduser()) in rdf.ENDINGS:
        name = reader.read_rdf(path)
    else:
        name = reader.read_table(open_table(path, options, 3), path)

    found = reader.found
    for cause, count in found.set_aside.items():
        if cause == "bad_rows":
            logger.warning("Skipped %s bad rows. The first is %s.", f"{count:,}", reader.first_bad)
        else:
            logger.warning(f"%s: {_NOTES[cause]}.", name, f"{count:,}")
    if found.triples.empty and found.set_aside["unaccepted"]:
        raise InputError(f"{name} accepts no fact. Write yes in the column {VERDICT} of each.")
    if found.triples.empty:
        raise InputError(f"{name} holds no triples. Give it rows of head, relation and tail.")
    return found


class _Labels(dict[str, str]):
    """One tidy copy of each label, which takes far less memory than one for each cell."""

    def __missing__(self, cell: str) -> str:
        self[cell] = label = tidy(cell)
        return label


class _Reader:
    def __init__(
        self, options: ReadOptions, as_questions: bool, allows_blanks: bool = False
    ) -> None:
        self._allows_blanks = allows_blanks
        self._options, self._as_questions = options, as_questions
        self.found, self.first_bad = Reading(), ""

    def read_rdf(self, path: Path) -> str:
        facts, attributes, self.found.names = rdf.read_rdf(path, self._options, self._bad_row)
        kept = [fact for fact in facts if self._fits(fact, str(path))]
        self.found.triples = pd.DataFrame(kept, columns=COLUMNS, dtype=object)
        if attributes:
            columns = ["entity", "attribute", "value"]
            self.found.attributes = pd.DataFrame(attributes, columns=columns, dtype=object)
            self.found.set_aside["literals"] = len(attributes)
        return str(path)

    def read_table(self, table: Table, path: Path | None) -> str:
        layout, triples = find_layout(table, self._options.columns, self._allows_blanks), None
        has_flags = any(layout.column(name) is not None for name in ("negated", VERDICT))
        if path and table.opening[layout.start :] and not has_flags:
            triples = read_in_bulk(path, self._options, layout, table.opening[layout.start][0])
        is_sif = path and ending_of(path) == ".sif"
        if is_sif and layout.positions == [0, 1, 2] and len(layout.header or COLUMNS) == 3:
            table = self._one_edge_to_a_row(table, layout)
        self.found.triples = triples = self._triples(table, layout) if triples is None else triples
        self._check_titles(table, layout)
        if layout.header and not self.found.is_sheet:
            used = {*layout.positions, None if self._as_questions else layout.column("negated")}
            if others := [cell for i, cell in enumerate(layout.header) if cell and i not in used]:
                logger.warning("%s has other columns, which are ignored: %s.", table.name, others)
        elif not layout.header and len(triples) and triples.index[0] == table.opening[0][0]:
            self.found.first_row_place = table.place(triples.index[0])
        self.found.columns_guessed = self._options.columns is None and layout.positions == [0, 1, 2]
        if (
            len(set(spaces := layout.id_spaces)) == 2
            and triples["head"].isin(triples["tail"]).any()
        ):
            logger.warning(
                "%s numbers %s and %s apart, so labels begin with those.", table.name, *spaces
            )
            for end, space in zip(("head", "tail"), spaces, strict=True):
                triples[end] = f"{space}:" + triples[end]
        return table.name

    def _triples(self, table: Table, layout: Layout) -> pd.DataFrame:
        (head, relation, tail), header = layout.positions, layout.header
        negated = None if self._as_questions else layout.column("negated")
        verdict = layout.column(VERDICT)
        self.found.is_sheet = verdict is not None
        unbounded = self._options.columns is not None and not header
        least, most = (
            max(layout.positions) + 1,
            sys.maxsize if unbounded else len(header or COLUMNS),
        )
        numbers, labels = [], []
        shared = _Labels().__getitem__
        for number, cells in chain(table.opening[layout.start :], table.rest):
            if cells == header and not table.has_header:  # files joined end to end
                continue
            if len(cells) > most:
                self._too_many_cells(table, number, cells, most)
                continue
            padded = cells if len(cells) >= least else cells + [""] * least
            fact = (padded[head], padded[relation], padded[tail])
            if not (self._allows_blanks or all(fact)):
                self._bad_row(
                    f"{table.place(number)}: a head, a relation and a tail are needed, separated "
                    f"by tabs, commas or semicolons, but the row holds {str(cells)[:120]}"
                    + _EMPTY_IN_FRAME
                    * (table.name == "The DataFrame")
                )
            elif (
                negated is not None
                and self._is_negated(fact, cells[negated : negated + 1], table, number)
            ) or (verdict is not None and self._is_unaccepted(cells[verdict:][:1], table, number)):
                continue
            elif sum(map(len, fact)) <= LONGEST_LABEL or self._fits(fact, table.place(number)):
                numbers.append(number)
                labels.append(tuple(map(shared, fact)))
        if self.found.is_sheet:
            labels = [tuple(map(unguarded, fact)) for fact in labels]
        return pd.DataFrame(labels, numbers, COLUMNS, dtype=object)

    def _too_many_cells(self, table: Table, number: int, cells: list[str], most: int) -> None:
        problem = f"{table.place(number)}: {len(cells)} cells where {most} were expected"
        if all(len(others) > most for _, others in table.opening[-3:]):  # no one row is at fault
            raise InputError(
                f"{problem}. Name the columns of the head, the relation and the tail, as in "
                f"{suggestion(cells)} under a header, or --columns 1,2,3."
            )
        self._bad_row(f"{problem}; a label that holds the separator needs quotes")

    def _is_negated(
        self, fact: tuple[str, ...], cell: list[str], table: Table, number: int
    ) -> bool:
        verdict = _NEGATED.get("".join(cell).casefold())
        if verdict is None:
            self._bad_row(f"{table.place(number)}: negated is {cell[0][:40]!r}, not true or false")
        elif verdict:
            self.found.set_aside["negated"] += 1
            self.found.negatives.append(tuple(map(tidy, fact)))
        return verdict is not False

    def _is_unaccepted(self, cell: list[str], table: Table, number: int) -> bool:
        if word := "".join(cell):
            self.found.reviewed.append(number)
        if self._as_questions:
            return False
        accepts = ACCEPTS.get(word.casefold().rstrip(".!"))
        if accepts is None:
            self._bad_row(
                f"{table.place(number)}: the verdict {word[:40]!r} is not yes, no or unsure"
            )
        elif not accepts:
            self.found.set_aside["unaccepted"] += 1
        return not accepts

    def _fits(self, fact: tuple[str, ...], place: str) -> bool:
        longest = max(fact, key=len)
        if len(longest) > LONGEST_LABEL:
            self._bad_row(
                f"{place}: the label {longest[:30]!r}... is past the limit of {LONGEST_LABEL:,} "
                "characters"
            )
        return len(longest) <= LONGEST_LABEL

    def _bad_row(self, problem: str) -> None:
        if not self._options.skip_bad_rows:
            raise InputError(f"{problem}. Correct it, or pass --skip-bad-rows.")
        self.first_bad = self.first_bad or problem
        self.found.set_aside["bad_rows"] += 1

    def _one_edge_to_a_row(self, table: Table, layout: Layout) -> Table:
        """A row of SIF may have several tails, or only a node."""

        def edges(number: int, cells: list[str]) -> list[tuple[int, list[str]]]:
            if len(cells) == 1:
                self.found.set_aside["lone_nodes"] += 1
                return []
            return [(number, [*cells[:2], tail]) for tail in cells[2:] or [""]]

        above, below = table.opening[: layout.start], table.opening[layout.start :]
        return table._replace(
            opening=above + [edge for row in below for edge in edges(*row)],
            rest=(edge for row in table.rest for edge in edges(*row)),
        )

    def _check_titles(self, table: Table, layout: Layout) -> None:
        titles = table.opening[: max(0, layout.start - 1)]
        for number, cells in titles:
            if sum(map(bool, cells)) >= 3 and self.found.triples.isin(cells).any(axis=None):
                raise InputError(
                    f"{table.place(number)} seems to be a fact, but a header stands below it. Move "
                    "the header to the top, or remove it."
                )
        if titles:
            place = table.place(table.opening[layout.start - 1][0])
            logger.warning("%s: skipped the title above this header.", place)
