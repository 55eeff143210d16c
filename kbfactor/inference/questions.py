"""From what a user types or saves to rows of labels. A name may stand for its label."""

import logging
from dataclasses import replace
from typing import Any

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.table import TableSource
from kbfactor.data.options import ReadOptions
from kbfactor.store.state import RunState

logger = logging.getLogger(__name__)


def described(run: RunState, nodes: Any, attributes: Any, options: ReadOptions) -> Dataset:
    """Return the run's data with the node data of `--nodes` and `--attributes`."""
    if nodes is None and attributes is None:
        return run.data
    from kbfactor.data.node_tables import with_node_data

    if not run.node_model:
        raise InputError(
            "--nodes and --attributes need a run that uses node data, and this one does not. Train "
            "the default model with them."
        )
    plain = options.for_other_tables
    new = with_node_data(
        replace(run.data, attributes=None), nodes, attributes, plain, may_be_new=True
    )
    known = [name for column in run.node_model.columns for name in column.attributes]
    given = [] if new.attributes is None else new.attributes["attribute"].unique().tolist()
    if not {*given} & {*known}:
        raise InputError(
            f"The node data has the columns {given[:10]}, and training had {known[:10]}. Give it "
            "an id column and those titles."
        )
    if others := [name for name in given if name not in known]:
        logger.warning("Training did not have the columns %s, so they are ignored.", others[:10])
    return replace(
        run.data.with_attributes(new.attributes), names=new.names, undescribed=new.undescribed
    )


def one_question(data: Dataset, asked: dict[str, str | None]) -> pd.DataFrame:
    """Return one row of labels, with "" for the part that is None. An unknown label is an error."""
    find = {"head": data.entity_label, "relation": data.relation_label, "tail": data.entity_label}
    row = {name: find[name](text) or "" for name, text in asked.items()}
    return pd.DataFrame([row], dtype=object)


def many_questions(data: Dataset, source: TableSource, options: ReadOptions) -> pd.DataFrame:
    """Return a row of labels for each question, with "" for the part that it asks for."""
    from kbfactor.data.reading.triples import read_questions  # one question needs no reader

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


def labelled_triples(
    data: Dataset, source: TableSource, options: ReadOptions, as_questions: bool
) -> pd.DataFrame:
    """Return the triples of a table as labels. Those of a DataFrame keep its index."""
    from kbfactor.data.reading.triples import read_triples

    rows = read_triples(source, options, as_questions).triples
    index = source.index[rows.index] if isinstance(source, pd.DataFrame) else None
    rows = data.names.to_labels(rows, data.entities, data.relations)
    return rows.reset_index(drop=True) if index is None else rows.set_axis(index)
