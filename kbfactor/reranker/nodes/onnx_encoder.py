"""A pretrained sentence encoder in ONNX format. Only weights and JSON files are read."""

import json
import logging
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import Any

import numpy as np
import pooch

from kbfactor.core.compiled import in_parallel
from kbfactor.core.errors import InputError
from kbfactor.core.progress import progress_bar
from kbfactor.reranker.nodes.pooling import POOLED_OUTPUT, Recipe, stated_poolings, stated_prefix

logger = logging.getLogger(__name__)

MAX_TOKENS = 128
_PINNED = {"minilm": ("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")}
_MODEL_FILES = (
    "onnx/model_quantized.onnx",
    "onnx/model.onnx",
    "model_quantized.onnx",
    "model.onnx",
)
_TOKENIZER_FILE = "tokenizer.json"
_REPOSITORY = re.compile(r"\w[\w.-]*/[\w.-]+")
_SAVED_EVERY = 128  # texts


class OnnxEncoder:
    """`name` is `minilm`, a folder, or a repository of Hugging Face, which `revision` may pin.

    `digest` tells the model's files from any other's. A run passes the `recipe` that it trained
    with. Otherwise the model's files state it.
    """

    def __init__(
        self, name: str, revision: str | None = None, recipe: Recipe | None = None
    ) -> None:
        try:
            import huggingface_hub  # noqa: F401
            import onnxruntime
            import tokenizers
        except ImportError:
            raise InputError(
                f"--text-model {name} needs the extra `text`. Install it with pip install "
                '".[text]" in kbfactor\'s folder, or use --text-model builtin.'
            ) from None
        self.name = name
        self.revision = revision
        try:
            model, tokenizer = self._files()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1  # the threads take a text each
            options.log_severity_level = 4
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
            builder = tokenizers.Tokenizer.from_file(str(tokenizer))
            builder.truncation = tokenizers.Truncation(MAX_TOKENS)
            builder.padding = None
            self._tokenizer = builder.compile()
            self.recipe = recipe or self._stated_recipe()
            # The last token of the prefix alone is the one that ends every text.
            (prefix,) = self._tokenizer.encode_batch([self.recipe.prefix])
            self._prefix_length = len(prefix.ids) - 1 if self.recipe.prefix else 0
            self._vector("a test")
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
        """Return the texts' vectors (texts, width). Those met before come from the user's cache."""
        keys = [blake2b(text.encode(errors="replace"), digest_size=16).digest() for text in texts]

        def compute(row: int) -> None:
            found[row] = self._vector(texts[row]).astype(np.float16).tobytes()

        with closing(self._cache()) as cache:
            asked = "select vector from vectors where key = ?"
            found = [(cache.execute(asked, [key]).fetchone() or [None])[0] for key in keys]
            new = [row for row, vector in enumerate(found) if not vector]
            with progress_bar("Encoding text", len(new), progress and bool(new)) as advance:
                for start in range(0, len(new), _SAVED_EVERY):
                    rows = new[start : start + _SAVED_EVERY]
                    in_parallel(compute, rows)
                    entries = [(keys[row], found[row]) for row in rows]
                    cache.executemany("insert or ignore into vectors values (?, ?)", entries)
                    cache.commit()
                    advance(len(rows))
        return np.frombuffer(b"".join(found), np.float16).reshape(len(texts), -1).astype(np.float32)

    def _files(self) -> tuple[Path, Path]:
        """Return the ONNX file and the tokenizer's, downloading them if need be."""
        from huggingface_hub import errors, hf_hub_download

        if self.name not in _PINNED and (folder := Path(self.name).expanduser()).is_dir():
            self.name = str(folder.resolve())
            for name in _MODEL_FILES:
                if (folder / name).is_file():
                    return folder / name, folder / _TOKENIZER_FILE
        else:
            repository, revision = _PINNED.get(self.name, (self.name, self.revision))
            if not _REPOSITORY.fullmatch(repository):
                raise FileNotFoundError("there is no such folder")
            tokenizer = Path(hf_hub_download(repository, _TOKENIZER_FILE, revision=revision))
            self.revision = revision = tokenizer.parent.name
            for name in _MODEL_FILES:
                try:
                    return Path(hf_hub_download(repository, name, revision=revision)), tokenizer
                except errors.EntryNotFoundError:
                    continue
        raise FileNotFoundError("it has no ONNX file")

    def _stated_recipe(self) -> Recipe:
        """Return the pooling and the prefix that the model's files ask for."""
        if self.name in _PINNED:
            return Recipe()
        read = partial(_read_json, self.name, self.revision)
        origin = (read("config.json") or {}).get("_name_or_path", "")
        if self.revision and _REPOSITORY.fullmatch(origin) and not read("modules.json"):
            # A repository of ONNX exports often leaves these files with the model it came from.
            read = partial(_read_json, origin, "main")
        prefix = stated_prefix(read, [Path(self.name).name, origin])
        outputs = self._session.get_outputs()
        if any(output.name == POOLED_OUTPUT for output in outputs):
            return Recipe([], prefix)
        if len(outputs[0].shape) == 2:  # it pools by itself
            return Recipe(prefix=prefix)
        if (stated := stated_poolings(read)) is None:
            logger.warning(
                "The text model %s has no 1_Pooling/config.json, so a text's vector is the mean "
                "of its tokens' vectors.",
                self.name,
            )
        return (stated or Recipe())._replace(prefix=prefix)

    def _vector(self, text: str) -> np.ndarray:
        """Return one text's vector (width,).

        Texts are never batched. A quantised model scales its numbers by the largest in its input,
        so each text of a batch would change the vectors of the others.
        """
        (tokens,) = self._tokenizer.encode_batch([self.recipe.prefix + text])
        ids = np.array([tokens.ids], np.int64)
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size, dtype=np.int64)[None],
        }
        inputs = {wanted.name: given[wanted.name] for wanted in self._session.get_inputs()}
        output = self._session.run(None if self.recipe.poolings else [POOLED_OUTPUT], inputs)[0][0]
        return output if output.ndim == 1 else self.recipe.pooled(output, self._prefix_length)

    def _cache(self) -> sqlite3.Connection:
        folder = pooch.os_cache("kbfactor") / "text"
        folder.mkdir(parents=True, exist_ok=True)
        recipe = blake2b(json.dumps(self.recipe).encode(), digest_size=8).hexdigest()
        cache = sqlite3.connect(folder / f"{self.digest}-{recipe}.sqlite", timeout=60)
        cache.execute("pragma journal_mode = wal")
        cache.execute("pragma synchronous = normal")
        cache.execute("create table if not exists vectors (key blob primary key, vector blob)")
        return cache


def _read_json(model: str, revision: str | None, name: str) -> Any:
    """Return a JSON file of a model, or None if it has none. Only a folder has no `revision`."""
    from huggingface_hub import errors, hf_hub_download

    try:
        path = hf_hub_download(model, name, revision=revision) if revision else Path(model, name)
        return json.loads(Path(path).read_bytes())
    except (FileNotFoundError, errors.EntryNotFoundError, errors.RepositoryNotFoundError):
        return None
