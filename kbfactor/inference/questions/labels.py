"""From what a user types or saves to rows of labels. A name may stand for its label."""

import pandas as pd

from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.files import ReadOptions
from kbfactor.data.formats.table import TableSource
from kbfactor.data.reading.triples import read_questions, read_triples
from kbfactor.errors import InputError


def one_question(data: Dataset, asked: dict[str, str | None]) -> pd.DataFrame:
    """One row, with "" for the part that is None. An unknown label is an error."""

    def label(column: str, text: str) -> str:
        if column == "relation":
            return data.names.known_label("relation", text, data.relations)
        return data.names.known_label("entity", text, data.entities)

    row = {name: "" if own is None else label(name, own) for name, own in asked.items()}
    return pd.DataFrame([row], dtype=object)


def questions(data: Dataset, source: TableSource, options: ReadOptions) -> pd.DataFrame:
    """A row for each question, with "" for the part that it asks for."""
    rows = read_questions(source, options).reset_index(drop=True)
    unclear = rows[(rows == "").sum(axis=1) != 1]
    if len(unclear) and not options.skip_bad_rows:
        shown = ", ".join(cell[:80] or "?" for cell in unclear.iloc[0])
        raise InputError(
            f"Question {unclear.index[0] + 1} is ({shown}), but a question has a ? or an empty "
            "cell for exactly one of head, relation and tail. Correct it, or pass "
            "--skip-bad-rows. For whole triples, use `score`."
        )
    return data.names.to_labels(rows, data.entities, data.relations)


def triples(
    data: Dataset, source: TableSource, options: ReadOptions, as_questions: bool
) -> pd.DataFrame:
    """The triples of a table. Those of a DataFrame keep its index."""
    rows = read_triples(source, options, as_questions).triples
    index = source.index[rows.index] if isinstance(source, pd.DataFrame) else None
    rows = data.names.to_labels(rows, data.entities, data.relations)
    return rows.reset_index(drop=True) if index is None else rows.set_axis(index)
