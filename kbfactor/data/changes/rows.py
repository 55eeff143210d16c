"""From the changes to edits of a table's rows, whatever format holds the table.

A new cell is copied from a row that already has it wherever there is one. So an id keeps its
spelling, its quotes and its type.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kbfactor.core.errors import InputError
from kbfactor.data.changes.effects import (
    AFFIRMED,
    LITERAL,
    NEGATED,
    STATED,
    Changes,
    Fact,
    Outcomes,
    Statement,
)
from kbfactor.data.changes.iris import Iris
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.editing import Cells, Copy, Lines, RowEdits, inexpressible
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.reading.header import ABSENT
from kbfactor.data.reading.node_data import title_stem
from kbfactor.data.reading.parsed_files import ParsedFile
from kbfactor.data.reading.verdicts import VERDICT

USE_EXPORT = "Write the changes alone with `kbfactor export --accepted`."
_MARKS = ("negated", "truth", "withdrawn", VERDICT)  # the columns that say whether a row is a fact


def uneditable(what: str) -> InputError:
    """Return the error for a file that `apply` cannot edit."""
    return InputError(f"`apply` cannot edit {what}. {USE_EXPORT}")


@dataclass(frozen=True)
class Job:
    """One file to edit, with all that its editor is given."""

    path: Path
    parsed: ParsedFile
    options: ReadOptions
    data: Dataset
    changes: Changes

    def lines(self) -> Lines:
        """Return the lines of a text file."""
        return Lines(self.path, self.options.encoding)


class TableEditor:
    """The part of an editor that all tables share. A format adds `write`."""

    merges_node_rows = False  # whether `write` heeds `RowEdits.absorbed`

    def __init__(self, job: Job) -> None:
        if job.parsed.is_derived or not job.parsed.layout:
            raise uneditable(f"the format of {job.parsed.name}")
        self.job = job
        self.layout = job.parsed.layout
        self._columns = dict(zip(COLUMNS, self.layout.positions, strict=True))
        self._examples: dict[tuple[bool, str], dict[str, int]] = {}
        self.nodes = set(job.parsed.node_rows)

    def write(self, edits: RowEdits) -> bytes:
        """Return the edited file."""
        raise NotImplementedError

    def statements(self) -> list[Statement]:
        """Return the rows that the changes may concern."""
        parsed = self.job.parsed
        changes = self.job.changes
        found = []
        for kind, rows in (
            (STATED, parsed.triples),
            (NEGATED, parsed.negatives),
            (LITERAL, parsed.literals),
        ):
            is_near = rows["head"].isin(changes.heads)
            if changes.merges:
                is_near |= rows["tail"].isin(changes.merging)
            near = rows.loc[is_near, COLUMNS].itertuples(name=None)
            found += [Statement(row[0], row[1:], kind) for row in near]
        return found

    def takes(self, fact: Fact) -> bool:
        """Return whether a row of this table can state the fact."""
        parsed = self.job.parsed
        if parsed.triples.empty or (parsed.is_pairs and fact[1] != parsed.triples.iat[0, 1]):
            return False
        spaces = tuple(map(self.job.data.terms.space_of, fact[::2]))
        return spaces == parsed.id_spaces or not self.job.data.terms.id_spaces

    def edited(self, outcomes: Outcomes, appended: Sequence[Fact]) -> bytes:
        """Return the file with some statements deleted or replaced, and new facts at its end."""
        parsed = self.job.parsed
        rows = parsed.triples if len(parsed.triples) else parsed.negatives
        edits = RowEdits(rows.index[0])
        self._find_examples([*(fact for fact in outcomes.values() if fact), *appended])
        marks = [parsed.others[name] for name in _MARKS if name in parsed.others]
        is_true: Cells = {column: Copy(edits.template, column) for column in marks}
        for statement, fact in outcomes.items():
            if fact is None:
                edits.deleted.add(statement.key)
                continue
            roles = [r for r, a, b in zip(COLUMNS, statement.fact, fact, strict=True) if a != b]
            cells = is_true if statement.kind == AFFIRMED else {}
            edits.changed[statement.key] = cells | dict(self._cells(fact, roles))
        fixed = is_true | {column: Copy(edits.template, column) for column in self._structural()}
        edits.added = [fixed | dict(self._cells(fact, COLUMNS)) for fact in appended]
        for dropped, kept in self.job.changes.merges.items():
            if dropped in parsed.node_rows and kept in parsed.node_rows:
                if not self.merges_node_rows:
                    raise inexpressible(
                        (dropped, kept),
                        f"`apply` cannot merge two rows of nodes in {parsed.name}. Save it as "
                        "CSV, or use `kbfactor export --accepted`.",
                    )
                edits.deleted.add(parsed.node_rows[dropped])
                edits.absorbed.append((parsed.node_rows[dropped], parsed.node_rows[kept]))
        return self.write(edits)

    def _find_examples(self, facts: Sequence[Fact]) -> None:
        """Note the first row that has each label of these facts, in each role."""
        rows = self.job.parsed.triples
        ends = {end for fact in facts for end in fact[::2]}
        for role in COLUMNS:
            wanted = {fact[1] for fact in facts} if role == "relation" else ends
            column = rows[role]
            first = column[column.isin(wanted)].drop_duplicates() if wanted else column[:0]
            for number, label in first.items():
                self._examples.setdefault((role == "relation", label), {})[role] = number

    def _cells(self, fact: Fact, roles: Sequence[str]) -> Iterator[tuple[int, Copy | str]]:
        """Yield the cells of these parts of a fact, with those that go with them, like names."""
        for role, label in zip(COLUMNS, fact, strict=True):
            if role not in roles or self._columns[role] == ABSENT:
                continue
            examples = self._examples.get((role == "relation", label), {})
            source = role if role in examples else next(iter(examples), None)
            described = self._describing(source) if source else {}
            for what, column in self._describing(role).items():
                if source and what in described:
                    yield column, Copy(examples[source], described[what])
                else:
                    yield column, "" if what else self._new_cell(label, role)

    def _describing(self, role: str) -> dict[str, int]:
        """Return a role's column, under "", and those that go with it, as `x_name` with `x_id`."""
        found = {"": self._columns[role]}
        if role == "relation":
            name = self.job.parsed.others.get("relation name")
            return found if name is None else found | {"name": name}
        words = self.layout.words
        stems = {end: title_stem(self.layout.title(self._columns[end])) for end in COLUMNS[::2]}
        for column, word in enumerate(words):
            what = word.removeprefix(stems[role])
            is_paired = all(each + what in words for each in stems.values())
            if what and what != word and is_paired and column not in self.layout.positions:
                found[what] = column
        for what in ("name", "kind"):
            column = self.job.parsed.others.get(f"{role} {what}", found[""])
            if column not in found.values():
                found[what] = column
        return found

    def _structural(self) -> list[int]:
        """Return the columns that say what kind of row this is, such as APOC's `type`."""
        is_apoc = self.job.parsed.terms.has_internal_ids
        column = self.layout.column("type") if is_apoc and self.layout.column("labels[]") else None
        return [] if column is None else [column]

    def _new_cell(self, label: str, role: str) -> Copy | str:
        """Return the cell of a label that no fact in this file has."""
        parsed = self.job.parsed
        if role != "relation" and parsed.terms.has_internal_ids:
            if label not in parsed.node_rows:
                raise inexpressible(
                    label, f"{parsed.name} lists no such node. Add it, or withdraw the verdict."
                )
            return Copy(parsed.node_rows[label], parsed.others["node id"])
        if self.layout.title(self._columns[role]).startswith("?"):  # SPARQL's results
            return Iris(self.job.data).terms(label)[0]
        return self.job.data.terms.ids(label)[0]
