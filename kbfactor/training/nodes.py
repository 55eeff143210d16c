"""Typing the node data and encoding its text. This comes first, so that a mistake costs no time."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kbfactor.core.settings import Settings
from kbfactor.core.text import log_progress
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.rdf import last_part
from kbfactor.data.index import RELATION, SIDE_COLUMNS
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.inference.masking import masked
from kbfactor.reranker.features.wording import WORDING
from kbfactor.reranker.nodes.index import NodeIndex, values_of
from kbfactor.reranker.nodes.model import NodeModel, TextVectors
from kbfactor.reranker.nodes.values import LEVEL, NUMBER, UNUSED, Attribute

logger = logging.getLogger(__name__)

_MIN_FACTS = 20  # of a relation, to tell whether a column gives its answers away
_MIN_SHARE = 0.85  # of them, for which it must
_COLUMNS = ["entity", "relation", "answer"]
_MAX_LISTED = 20  # columns


def restating_columns(data: Dataset, attributes: Sequence[Attribute]) -> list[dict[str, str]]:
    """Return the columns that give away a relation's answers or their number, for `masked`."""
    restating = []
    known = data.known()
    for attribute in attributes:
        if attribute.use == LEVEL:
            verb, gives_away = "restates", _names_answers
        elif attribute.use == NUMBER and not np.nan_to_num(attribute.values % 1).any():
            verb, gives_away = "counts", _counts_answers
        else:
            continue
        for given, asked in SIDE_COLUMNS.values():
            facts = pd.DataFrame(known[:, [given, RELATION, asked]], columns=_COLUMNS)
            facts = facts.assign(value=attribute.values[known[:, given], 0]).dropna()
            for relation, rows in facts.groupby("relation"):
                if len(rows) >= _MIN_FACTS and gives_away(rows):
                    label = data.relations[relation]
                    item = {"column": attribute.name, "relation": label, "end": COLUMNS[given]}
                    restating.append(item)
                    logger.warning(
                        "The column %r %s the relation %r, so it is masked for the held-out facts.",
                        attribute.name,
                        verb,
                        label,
                    )
    return restating


def _names_answers(facts: pd.DataFrame) -> bool:
    """Return whether levels and answers go together one to one, in several pairs."""
    pairs = facts.groupby(["value", "answer"]).size()
    for column in ("value", "answer"):
        groups = pairs.groupby(column)
        # A first occurrence proves nothing, so it is not counted.
        agreeing = (groups.max() - 1).sum()
        repeats = (groups.sum() - 1).sum()
        if agreeing < max(_MIN_FACTS / 2, _MIN_SHARE * repeats):
            return False
    return (pairs > 1).sum() > 1


def _counts_answers(facts: pd.DataFrame) -> bool:
    """Return whether the value is the number of answers, or a little more as some are held out."""
    entities = facts.groupby("entity")["value"].agg(["first", "size"])
    excess = entities["first"] - entities["size"]
    is_close = (excess >= 0) & (excess <= np.ceil(entities["first"] / 3))
    return entities["first"].nunique() > 3 and is_close.mean() >= _MIN_SHARE


def prepare_nodes(
    data: Dataset, settings: Settings, progress: bool
) -> tuple[NodeIndex | None, list[dict[str, str]]]:
    """Return the node data with no tower yet, and its `restating_columns`, which are masked.

    The node data is None if this run has no use for any.
    """
    restating: list[dict[str, str]] = []
    if not (settings.has_paths and settings.node_data):
        return None, restating
    encoder = None
    if settings.text_model != "builtin":
        from kbfactor.reranker.nodes.onnx_encoder import OnnxEncoder

        encoder = OnnxEncoder(settings.text_model)
    model = NodeModel([])
    passages = []
    if data.attributes is not None:
        from kbfactor.reranker.nodes.columns import plan_columns  # type inference is slow to import

        data = data.with_described()
        model = NodeModel(plan_columns(data.attributes, data.names.entities))
        _log_columns(model, progress)
        values = values_of(model, data)
        restating = restating_columns(data, values.attributes)
        passages = [*filter(None, values.passages)]
    if passages:
        log_progress(
            progress, f"Encoding the text of {len(passages):,} entities with {settings.text_model}."
        )
        model = NodeModel(model.columns, TextVectors.fitted(passages, encoder, progress))
    elif encoder:
        logger.warning("--text-model has no text to read. Give some with --nodes or --attributes.")
    if all(column.use == UNUSED for column in model.columns):
        return None, restating
    nodes = NodeIndex(model, masked(data, restating))
    if not nodes.hierarchies:  # then the many features of wording add more noise than evidence
        nodes = nodes.offering(nodes.offers - {WORDING})
    return nodes, restating


def column_report(nodes: NodeIndex | None) -> list[dict[str, Any]]:
    """Return `node_columns` of the summary: how each column of node data is used."""
    return [
        {
            "columns": column.attributes,
            "type": column.kind,
            "use": column.use,
            "values": column.filled,
        }
        for column in (nodes.model.columns if nodes else ())
    ]


def _log_columns(model: NodeModel, progress: bool) -> None:
    columns = sorted(model.columns, key=lambda column: -column.filled)
    log_progress(progress, "The node data:")
    for column in columns[:_MAX_LISTED]:
        name = " and ".join(map(last_part, column.attributes))
        use = UNUSED if column.use == UNUSED else f"used as {column.use}"
        log_progress(progress, f"  {name}: {column.kind}, {column.filled:,} values, {use}")
    if len(columns) > _MAX_LISTED:
        log_progress(
            progress, f"  and {len(columns) - _MAX_LISTED:,} more, which train --json lists"
        )
