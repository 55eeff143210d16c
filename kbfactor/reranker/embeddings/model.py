"""A sum of built-in scorers, whose weights are NumPy arrays."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.ranking.ranks import Queries, ScoreBlock
from kbfactor.reranker.embeddings import pairs, tensor
from kbfactor.reranker.embeddings.interface import SomeScores, VectorTable
from kbfactor.reranker.embeddings.pairs import PairCounts

# A scorer's weights, by the attribute of its Keras layer that holds them.
Members = Mapping[str, VectorTable | PairCounts]

FORMS: dict[str, Any] = {
    "e": tensor.E,
    "transe": tensor.TransE,
    "distmult": tensor.DistMult,
    "complex": tensor.ComplEx,
    "f": pairs.F,
    "mfreq-entity": pairs.EntityFrequency,
    "mfreq-relation": pairs.RelationFrequency,
}


class ArrayModel:
    """The `Embeddings` of a saved model. With its Keras `config`, that model can be built again."""

    def __init__(self, config: dict[str, Any], weights: Sequence[Members]) -> None:
        self.config = config
        self.weights = weights
        layers = zip(scorer_configs(config).items(), weights, strict=True)
        self._parts = [FORMS[name](members, layer["seed"]) for (name, layer), members in layers]

    def block_scorer(self, entity_count: int) -> ScoreBlock:
        return _Sum([part.block_scorer for part in self._parts], entity_count)

    def converse_scorer(self, entity_count: int) -> ScoreBlock:
        return _Sum([part.converse_scorer for part in self._parts], entity_count)

    def score_with_random_pairs(self, triples: np.ndarray) -> np.ndarray:
        return reduce(add, (part.score_with_random_pairs(triples) for part in self._parts))

    def vectors(self, member: str) -> list[VectorTable]:
        tables = (members.get(member) for members in self.weights if "entities" in members)
        return [table for table in tables if isinstance(table, VectorTable)]


def frequency_model(facts: Facts, settings: Settings) -> ArrayModel:
    """Return the baseline `mfreq-relation`, with the config that Keras would give it."""
    members = pairs.RelationFrequency.count(facts)
    scorer_config = {"name": "mfreq-relation", "dim": settings.dim, "seed": settings.seed}
    scorer_config |= {"entity_count": facts.entity_count, "relation_count": facts.relation_count}
    scorer_config |= {f"{end}_count": len(members[f"{end}s"].counts) for end in ("head", "tail")}

    def layer(module: str, class_name: str, name: str, config: dict[str, Any]) -> dict[str, Any]:
        names = {"module": module, "class_name": class_name, "registered_name": f"kbfactor>{name}"}
        return {**names, "config": config, "build_config": {"input_shape": [None, 3]}}

    scorer = layer(
        "kbfactor.models.scorers.mfreq", "RelationFrequency", "mfreq-relation", scorer_config
    )
    config = layer(
        "kbfactor.models.model", "Model", "Model", {"name": "kbfactor", "scorers": [scorer]}
    )
    return ArrayModel(config, [members])


def scorer_configs(config: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return each scorer's part of a model's Keras config, by the scorer's registered name."""
    layers = config["config"]["scorers"]
    return {layer["registered_name"].partition(">")[2]: layer["config"] for layer in layers}


class _Sum:
    """The sum of some scorers. Each is prepared for a side when that is first asked."""

    def __init__(self, parts: Sequence[Callable[[str, int], Any]], count: int) -> None:
        self._parts = parts
        self._count = count
        self._prepared: dict[str, list[Any]] = {}

    def __call__(self, queries: Queries) -> np.ndarray:
        parts = self._for_side(queries.side)
        return reduce(add, (part(queries.entity_ids, queries.relation_ids) for part in parts))

    def among(self, queries: Queries) -> SomeScores:
        """Return a way to compute only some of the scores. The parts must be tensor forms."""
        scorers = self._for_side(queries.side)
        parts = [scorer.among(queries.entity_ids, queries.relation_ids) for scorer in scorers]
        return lambda rows, entities: reduce(add, (part(rows, entities) for part in parts))

    def _for_side(self, side: str) -> list[Any]:
        if side not in self._prepared:
            self._prepared[side] = [prepare(side, self._count) for prepare in self._parts]
        return self._prepared[side]


def summed(parts: Sequence[Callable[[str, int], tensor.BlockScorer]], count: int) -> ScoreBlock:
    """Return the sum of some scorers that can only score all candidates at once."""
    return _Sum(parts, count).__call__
