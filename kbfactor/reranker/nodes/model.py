"""What a run has learned of its node data. The values themselves stay with its data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.reranker.nodes.values import NodeColumn
from kbfactor.reranker.nodes.words import rarities, term_counts, weighted, words_of

if TYPE_CHECKING:
    from kbfactor.reranker.nodes.onnx_encoder import OnnxEncoder

_WIDTH = 256
_MAX_TERMS = 60_000


class BuiltinEncoder(NamedTuple):
    """A text's vector is the sum of its terms' rows of `projection`, each times its weight."""

    terms: list[str]
    weights: np.ndarray
    projection: np.ndarray

    @classmethod
    def fitted(cls, texts: Sequence[str]) -> Self:
        """Fit the encoder to these texts, by latent semantic analysis."""
        from sklearn.utils.extmath import randomized_svd  # too slow to import for a prediction

        counts, terms = term_counts([*map(words_of, texts)])
        holders = counts.sign().sum(axis=0)
        kept = np.sort(np.argsort(-holders, kind="stable")[:_MAX_TERMS])
        kept = kept[holders[kept] > 1]
        if not len(kept):
            return cls([], np.empty(0, np.float32), np.empty((0, 1), np.float16))
        weights = rarities(counts)[kept]
        rows = weighted(counts[:, kept], weights)
        _, sizes, axes = randomized_svd(rows, min(_WIDTH, *rows.shape), n_iter=2, random_state=0)
        # Partly whitened, or the first few topics would decide every cosine.
        projection = axes.T / np.sqrt(np.maximum(sizes, 0.1))
        return cls(terms[kept].tolist(), weights, projection.astype(np.float16))

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Return the texts' vectors (texts, width)."""
        counts, terms = term_counts([*map(words_of, texts)])
        positions = pd.Index(self.terms, object).get_indexer(terms)
        known = positions[positions >= 0]
        rows = weighted(counts[:, positions >= 0], self.weights[known])
        return rows @ self.projection[known].astype(np.float32)


@dataclass(frozen=True)
class TextVectors:
    """The vector of each text that training saw, and the encoder for any other.

    `encoder` is the built-in one, or else the `name`, `revision`, `digest` and `recipe` of an ONNX
    model. With no `recipe`, the run trained with the mean of the tokens, and no prefix.
    """

    encoder: BuiltinEncoder | Mapping[str, Any]
    centre: np.ndarray
    hashes: np.ndarray
    vectors: np.ndarray  # centred, and of length 1

    @classmethod
    def fitted(cls, texts: Sequence[str], onnx: "OnnxEncoder | None", progress: bool) -> Self:
        """Encode the training texts with the `onnx` model, or else with a built-in encoder."""
        texts = sorted({*texts} - {""})
        encoder: BuiltinEncoder | Mapping[str, Any]
        if onnx:
            encoder = {
                "name": onnx.name,
                "revision": onnx.revision or "",
                "digest": onnx.digest,
                "recipe": onnx.recipe._asdict(),
            }
            raw = onnx.encode(texts, progress)
        else:
            encoder = BuiltinEncoder.fitted(texts)
            raw = encoder.encode(texts)
        centre = _unit(raw).mean(axis=0)
        return cls(encoder, centre, _hashes(texts), _centred(raw, centre))

    def of(self, texts: Sequence[str]) -> np.ndarray:
        """Return the texts' vectors (texts, width). An empty text has the vector 0."""
        positions = pd.Index(self.hashes).get_indexer(_hashes(texts))
        vectors = self.vectors[positions].astype(np.float32) * (positions >= 0)[:, None]
        if new := [n for n in np.flatnonzero(positions < 0).tolist() if texts[n]]:
            vectors[new] = _centred(self._encoder().encode([texts[n] for n in new]), self.centre)
        return vectors

    def _encoder(self) -> "BuiltinEncoder | OnnxEncoder":
        """Return the encoder that the run trained with."""
        if isinstance(self.encoder, BuiltinEncoder):
            return self.encoder
        from kbfactor.reranker.nodes.onnx_encoder import OnnxEncoder, Recipe

        recipe = Recipe(**self.encoder.get("recipe", {}))
        found = OnnxEncoder(self.encoder["name"], self.encoder["revision"] or None, recipe)
        if found.digest != self.encoder["digest"]:
            raise InputError(
                f"The text model {found.name} has changed since this run trained. Restore it, or "
                "train again."
            )
        return found


@dataclass(frozen=True)
class NodeModel:
    """How each column is used, and the text vectors and the tower's weights if there are any."""

    columns: Sequence[NodeColumn]
    text: TextVectors | None = None
    tower: Mapping[str, np.ndarray] = field(default_factory=dict)


def _hashes(texts: Sequence[str]) -> np.ndarray:
    digests = (blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<i8")


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)


def _centred(raw: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return centred unit vectors. A text of which the encoder knows no term stays at 0."""
    return (_unit(_unit(raw) - centre) * raw.any(axis=1, keepdims=True)).astype(np.float16)
