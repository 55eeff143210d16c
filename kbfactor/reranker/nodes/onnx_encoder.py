"""A pretrained sentence encoder in ONNX format. Only weights and JSON files are read.

An ONNX file gives a vector for each token. The prefix that a text needs, and how its tokens are
pooled, are stated in the JSON files that the library Sentence Transformers saves beside a model.
"""

import json
import logging
import re
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pooch

from kbfactor.core.compiled import in_parallel
from kbfactor.core.errors import InputError
from kbfactor.core.progress import progress_bar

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
# From the tokens' vectors (tokens, width) to the text's (width,).
_POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "mean": lambda tokens: tokens.mean(axis=0),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(axis=0) / np.sqrt(len(tokens)),
    "weightedmean": lambda tokens: np.average(tokens, 0, np.arange(len(tokens)) + 1),
    "lasttoken": lambda tokens: tokens[-1],
}
# A configuration names its poolings under `pooling_mode`, or has one of these flags for each.
_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_POOLED_OUTPUT = "sentence_embedding"  # of an ONNX file that includes all of the model's modules
# Only the model card of e5 states its prefix. This is the one for vectors that serve as features.
_E5 = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)", re.IGNORECASE)
_E5_PREFIX = "query: "


class Recipe(NamedTuple):
    """What is done to a text around the ONNX file. A run stores it.

    With no `poolings`, the file's `_POOLED_OUTPUT` is the text's vector.
    """

    poolings: Sequence[str] = ("mean",)
    prefix: str = ""
    pools_prefix: bool = True

    def pooled(self, tokens: np.ndarray, prefix_length: int) -> np.ndarray:
        """Return a text's vector: each pooling of its tokens' (tokens, width), side by side."""
        kept = tokens if self.pools_prefix else tokens[prefix_length:]
        parts = [_POOLINGS[name](tokens if name == "cls" else kept) for name in self.poolings]
        return np.concatenate(parts)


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
        prefix = _stated_prefix(read, [Path(self.name).name, origin])
        outputs = self._session.get_outputs()
        if any(output.name == _POOLED_OUTPUT for output in outputs):
            return Recipe([], prefix)
        if len(outputs[0].shape) == 2:  # it pools by itself
            return Recipe(prefix=prefix)
        if (stated := _stated_poolings(read)) is None:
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
        output = self._session.run(None if self.recipe.poolings else [_POOLED_OUTPUT], inputs)[0][0]
        return output if output.ndim == 1 else self.recipe.pooled(output, self._prefix_length)

    def _cache(self) -> sqlite3.Connection:
        """Open the user's cache of this model's vectors, under this recipe."""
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


def _stated_poolings(read: Callable[[str], Any]) -> Recipe | None:
    """Return the pooling that a model's files state, or None if they state none.

    `read` gives the content of one of its JSON files, or None if there is no such file.
    """
    folder = "1_Pooling"
    for module in read("modules.json") or ():
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            folder = module["path"]
        elif kind not in ("Transformer", "Normalize"):  # vectors are normalised later anyway
            raise ValueError(f"its ONNX file lacks its {kind} module")
    if (config := read(f"{folder}/config.json")) is None:
        return None
    named = config.get("pooling_mode") or [name for x, name in _FLAGS.items() if config.get(x)]
    poolings = [named] if isinstance(named, str) else named
    if not poolings or not {*poolings} <= {*_POOLINGS}:
        raise ValueError(f"its pooling {named!r} is none of {', '.join(_POOLINGS)}")
    return Recipe(poolings, pools_prefix=config.get("include_prompt", True))


def _stated_prefix(read: Callable[[str], Any], names: Sequence[str]) -> str:
    """Return the model's default prompt, or e5's if one of the model's `names` is an e5's."""
    config = read("config_sentence_transformers.json") or {}
    if default := config.get("default_prompt_name"):
        return config["prompts"][default]
    return _E5_PREFIX if any(map(_E5.search, names)) else ""
