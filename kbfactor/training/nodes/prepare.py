"""Typing the node data and encoding its text. This comes first, so that a mistake costs no time."""

import logging
from typing import Any

from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.rdf import last_part
from kbfactor.nodes.index import NodeIndex, values_of
from kbfactor.nodes.model import NodeModel, TextVectors
from kbfactor.nodes.values import UNUSED
from kbfactor.settings import Settings
from kbfactor.text import say
from kbfactor.training.nodes.restating import warn_of_restated

logger = logging.getLogger(__name__)

_MAX_LISTED = 20  # columns


def prepare_nodes(data: Dataset, settings: Settings, progress: bool) -> NodeIndex | None:
    """The node data with no tower yet, or None if this run has no use for any."""
    if not (settings.has_paths and settings.node_data):
        return None
    encoder = None
    if settings.text_model != "builtin":
        from kbfactor.nodes.onnx_encoder import OnnxEncoder

        encoder = OnnxEncoder(settings.text_model)
    model, passages = NodeModel([]), []
    if data.attributes is not None:
        from kbfactor.nodes.columns import plan_columns  # type inference is slow to import

        data = data.with_described()
        model = NodeModel(plan_columns(data.attributes, data.names.entities))
        _say_columns(model, progress)
        values = values_of(model, data)
        warn_of_restated(data, values.attributes)
        passages = [*filter(None, values.passages)]
    if passages:
        say(
            progress, f"Encoding the text of {len(passages):,} entities with {settings.text_model}."
        )
        model = NodeModel(model.columns, TextVectors.fitted(passages, encoder, progress))
    elif encoder:
        logger.warning("--text-model has no text to read. Give some with --nodes or --attributes.")
    return NodeIndex(model, data) if any(own.use != UNUSED for own in model.columns) else None


def column_report(model: NodeModel | None) -> list[dict[str, Any]]:
    """`node_columns` of the summary."""
    return [
        {"columns": own.attributes, "type": own.kind, "use": own.use, "values": own.filled}
        for own in (model.columns if model else ())
    ]


def _say_columns(model: NodeModel, progress: bool) -> None:
    columns = sorted(model.columns, key=lambda own: -own.filled)
    say(progress, "The node data:")
    for own in columns[:_MAX_LISTED]:
        name = " and ".join(map(last_part, own.attributes))
        use = UNUSED if own.use == UNUSED else f"used as {own.use}"
        say(progress, f"  {name}: {own.kind}, {own.filled:,} values, {use}")
    if len(columns) > _MAX_LISTED:
        say(progress, f"  and {len(columns) - _MAX_LISTED:,} more, which train --json lists")
