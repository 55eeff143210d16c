"""A pretrained sentence encoder in ONNX format. Only its weights and its tokenizer are read."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import Any

import numpy as np
import pooch

from kbfactor.core.compiled import THREADS
from kbfactor.core.errors import InputError
from kbfactor.core.progress import progress_bar

MAX_TOKENS = 128
_PINNED = {"minilm": ("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")}
_MODEL_FILES = (
    "onnx/model_quantized.onnx",
    "onnx/model.onnx",
    "model_quantized.onnx",
    "model.onnx",
)
_TOKENIZER_FILE = "tokenizer.json"
_BATCH = 32  # texts


class OnnxEncoder:
    """`name` is `minilm`, a folder, or a repository of Hugging Face, which `revision` may pin.

    `digest` tells the model's files from any other's.
    """

    def __init__(self, name: str, revision: str | None = None) -> None:
        try:
            import huggingface_hub  # noqa: F401
            import onnxruntime
            import tokenizers
        except ImportError:
            raise InputError(
                f"--text-model {name} needs the extra `text`. Install it with pip install "
                '".[text]" in kbfactor\'s folder, or use --text-model builtin.'
            ) from None
        self.name, self.revision = name, revision
        try:
            model, tokenizer = self._files()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = THREADS, 4
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
            recipe = tokenizers.Tokenizer.from_file(str(tokenizer))
            recipe.truncation = tokenizers.Truncation(MAX_TOKENS)
            recipe.padding = tokenizers.Padding(
                pad_id=recipe.padding.pad_id if recipe.padding else 0
            )
            self._tokenizer = recipe.compile()
            self._vectors(["a test"])
        except Exception as error:  # the hub, ONNX and the tokenizer each fail in their own ways
            cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
            raise InputError(
                f"Cannot load the text model {name}: {cause}. Give builtin, minilm, or a folder or "
                f"Hugging Face repository with {_TOKENIZER_FILE} and {_MODEL_FILES[1]}."
            ) from None
        digest = blake2b(digest_size=16)
        for path in (model, tokenizer):
            with path.open("rb") as file:
                self.digest = file_digest(file, lambda: digest).hexdigest()

    def encode(self, texts: Sequence[str], progress: bool = False) -> np.ndarray:
        """The vectors of texts that this model has met before come from the user's cache."""
        keys = [blake2b(text.encode(errors="replace"), digest_size=16).digest() for text in texts]
        with closing(self._cache()) as cache:
            asked = "select vector from vectors where key = ?"
            found = [(cache.execute(asked, [key]).fetchone() or [None])[0] for key in keys]
            # Texts of one length need no padding.
            new = sorted((n for n, own in enumerate(found) if not own), key=lambda n: len(texts[n]))
            with progress_bar("Encoding text", len(new), progress and bool(new)) as advance:
                for start in range(0, len(new), _BATCH):
                    own = new[start : start + _BATCH]
                    for n, vector in zip(own, self._vectors([texts[n] for n in own]), strict=True):
                        found[n] = vector.astype(np.float16).tobytes()
                    rows = [(keys[n], found[n]) for n in own]
                    cache.executemany("insert or ignore into vectors values (?, ?)", rows)
                    cache.commit()
                    advance(len(own))
        return np.frombuffer(b"".join(found), np.float16).reshape(len(texts), -1).astype(np.float32)

    def _files(self) -> tuple[Path, Path]:
        from huggingface_hub import errors, hf_hub_download

        if self.name not in _PINNED and (folder := Path(self.name).expanduser()).is_dir():
            self.name = str(folder.resolve())
            for name in _MODEL_FILES:
                if (folder / name).is_file():
                    return folder / name, folder / _TOKENIZER_FILE
        else:
            repository, revision = _PINNED.get(self.name, (self.name, self.revision))
            if repository.count("/") != 1 or repository.startswith((".", "/", "~")):
                raise FileNotFoundError("there is no such folder")
            tokenizer = Path(hf_hub_download(repository, _TOKENIZER_FILE, revision=revision))
            self.revision = revision = tokenizer.parent.name
            for name in _MODEL_FILES:
                try:
                    return Path(hf_hub_download(repository, name, revision=revision)), tokenizer
                except errors.EntryNotFoundError:
                    continue
        raise FileNotFoundError("it has no ONNX file")

    def _vectors(self, texts: list[str]) -> np.ndarray:
        """The mean of each text's tokens' vectors."""
        tokens = self._tokenizer.encode_batch(texts)
        mask = np.array([own.attention_mask for own in tokens], np.int64)
        given: dict[str, Any] = {"attention_mask": mask, "token_type_ids": 0 * mask}
        given["input_ids"] = np.array([own.ids for own in tokens], np.int64)
        inputs = {own.name: given[own.name] for own in self._session.get_inputs()}
        vectors = self._session.run(None, inputs)[0]
        if vectors.ndim == 2:  # the model has pooled them itself
            return vectors
        return (mask[:, None].astype(np.float32) @ vectors)[:, 0] / mask.sum(axis=1)[:, None]

    def _cache(self) -> sqlite3.Connection:
        folder = pooch.os_cache("kbfactor") / "text"
        folder.mkdir(parents=True, exist_ok=True)
        cache = sqlite3.connect(folder / f"{self.digest}.sqlite", timeout=60)
        cache.execute("pragma journal_mode = wal")
        cache.execute("pragma synchronous = normal")
        cache.execute("create table if not exists vectors (key blob primary key, vector blob)")
        return cache
