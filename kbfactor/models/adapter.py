"""Between a Keras `Model` and the `Embeddings` that answering uses."""

import zlib
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from kbfactor.core.errors import InputError
from kbfactor.core.workers import current_workers
from kbfactor.models import backend
from kbfactor.models.model import Model
from kbfactor.models.scorers.base import SCORERS
from kbfactor.models.scorers.vectors import undrawn_tables
from kbfactor.ranking.ranks import ScoreBlock
from kbfactor.reranker.embeddings.interface import Embeddings, VectorTable
from kbfactor.reranker.embeddings.model import FORMS, ArrayModel, scorer_configs, summed

_ODD = 0x2C1B3C6D  # a product with it spreads a number's low bits upwards


class KerasEmbeddings:
    """Scores through Keras. Plugins and a GPU need that, and so does a model that a user holds."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def block_scorer(self, entity_count: int) -> ScoreBlock:
        return self.model.block_scorer(entity_count)

    def converse_scorer(self, entity_count: int) -> ScoreBlock:
        parts: list[Any] = self.model.scorers
        return summed([part.converse_scorer for part in parts], entity_count)

    def score_with_random_pairs(self, triples: np.ndarray) -> np.ndarray:
        return self.model.score_with_random_pairs(triples)

    def vectors(self, member: str) -> list[VectorTable]:
        parts = (part for part in self.model.scorers if hasattr(part, "entities"))
        return [getattr(part, member).arrays() for part in parts if hasattr(part, member)]

    def checksum(self) -> int:
        """Return a checksum of the model's weights. None of them leaves a GPU for it."""
        values = [backend.tensor_of(weight) for weight in self.model.weights]
        if backend.off_cpu():
            values = [_hashes(values)]
        total = 0
        for value in values:
            total = zlib.crc32(np.ascontiguousarray(value).data, total)
        return total


@backend.under_xla
def _hashes(tensors: list[backend.Tensor]) -> backend.Tensor:
    """Return a hash of each tensor: a sum over its elements, each mixed with its position."""
    sums = []
    for tensor in tensors:
        flat = ops.reshape(tensor, (-1,))
        if keras.backend.is_float_dtype(flat.dtype):
            flat = ops.view(ops.cast(flat, "float32"), "int32")
        mixed = ops.cast(flat, "int32") + ops.arange(ops.shape(flat)[0], dtype="int32") * _ODD
        for _ in range(2):
            mixed = ops.bitwise_xor(mixed, ops.right_shift(mixed, 15)) * _ODD
        sums.append(ops.sum(mixed))
    return ops.stack(sums)


def as_embeddings(model: Model) -> Embeddings:
    """Return the NumPy form of a trained model, if all of its scorers are built in."""
    config = keras.saving.serialize_keras_object(model)
    if not scorer_configs(config).keys() <= FORMS.keys():
        return KerasEmbeddings(model)
    return ArrayModel(config, [part.arrays() for part in model.scorers])


def for_scoring(model: Model) -> Embeddings:
    """Return the form that scores many queries soonest: Keras on a GPU, and otherwise NumPy."""
    uses_gpu = backend.off_cpu() and not current_workers().nodes
    return KerasEmbeddings(model) if uses_gpu else as_embeddings(model)


@backend.memory_errors_explained()
def as_keras(embeddings: Embeddings) -> Model:
    """Return the Keras model of the embeddings."""
    if isinstance(embeddings, KerasEmbeddings):
        return embeddings.model
    assert isinstance(embeddings, ArrayModel)
    with undrawn_tables():
        model = Model.from_config(embeddings.config["config"])
    for scorer, members in zip(model.scorers, embeddings.weights, strict=True):
        for name, arrays in members.items():
            getattr(scorer, name).assign(arrays)
    return model


def load_with_plugins(path: Path, modules: dict[str, str]) -> KerasEmbeddings:
    """Open a model with a plugin's scorer. `modules` names where each scorer came from."""
    for part, module in modules.items():
        if part not in SCORERS:
            # It is never imported unasked: opening a run must not execute code that the run names.
            raise InputError(
                f"{path.parent} uses the scorer {part!r} from {module}. Pass --plugin with that "
                "module, or in Python import it first."
            )
    with undrawn_tables():
        return KerasEmbeddings(keras.saving.load_model(path.resolve(), compile=False))
