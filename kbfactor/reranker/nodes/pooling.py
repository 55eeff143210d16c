"""How a text model makes one vector of a text: the prefix that it reads, and its pooling.

An ONNX file gives a vector for each token. What follows is stated in the JSON files that the
library Sentence Transformers saves beside a model.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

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
POOLED_OUTPUT = "sentence_embedding"  # of an ONNX file that includes all of the model's modules
# Only the model card of e5 states its prefix. This is the one for vectors that serve as features.
_E5 = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)", re.IGNORECASE)
_E5_PREFIX = "query: "


class Recipe(NamedTuple):
    """What is done to a text around the ONNX file. A run stores it.

    With no `poolings`, the file's `POOLED_OUTPUT` is the text's vector.
    """

    poolings: Sequence[str] = ("mean",)
    prefix: str = ""
    pools_prefix: bool = True

    def pooled(self, tokens: np.ndarray, prefix_length: int) -> np.ndarray:
        """Return a text's vector: each pooling of its tokens' (tokens, width), side by side."""
        kept = tokens if self.pools_prefix else tokens[prefix_length:]
        parts = [_POOLINGS[name](tokens if name == "cls" else kept) for name in self.poolings]
        return np.concatenate(parts)


def stated_poolings(read: Callable[[str], Any]) -> Recipe | None:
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


def stated_prefix(read: Callable[[str], Any], names: Sequence[str]) -> str:
    """Return the model's default prompt, or e5's if one of the model's `names` is an e5's."""
    config = read("config_sentence_transformers.json") or {}
    if default := config.get("default_prompt_name"):
        return config["prompts"][default]
    return _E5_PREFIX if any(map(_E5.search, names)) else ""
