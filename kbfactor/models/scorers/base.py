"""What training and ranking ask of a scorer, and the register of scorers by name."""

import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeVar

import keras
import numpy as np
from keras import ops

from kbfactor.core.errors import InputError
from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, RELATION
from kbfactor.models.backend import Kernel, Tensor

# From a block's entity ids and relation ids to its scores, with a column for each candidate.
BlockScorer = Callable[[np.ndarray, np.ndarray], Any]
Candidates = Mapping[str, Tensor]  # a batch's `answers`, `negatives` and `usable` of one kind


class Scorer(keras.layers.Layer):
    """Scores rows of (head, relation, tail) ids; higher is better.

    The counts are those of training. A higher id is a label that training never saw.
    """

    corrupts: ClassVar[tuple[str, ...]] = ()  # its lists of negatives: "tail", "head" or "pair"
    default_loss: ClassVar[str] = "ll"
    takes_kernel: ClassVar[bool] = True

    def __init__(
        self,
        entity_count: int,
        relation_count: int,
        dim: int = 100,
        init_std: float = 0.05,
        unit_norm: bool = True,
        seed: int = 0,
        oov: str = "random",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.entity_count = entity_count
        self.relation_count = relation_count
        self.dim = dim
        self.init_std = init_std
        self.unit_norm = unit_norm
        self.seed = seed
        self.oov_kind = oov

    @classmethod
    def for_facts(cls, facts: Facts, **options: Any) -> Self:
        """A built scorer, ready to train on these facts."""
        scorer = cls(facts.entity_count, facts.relation_count, **options)
        scorer.build((None, 3))
        return scorer

    def build(self, input_shape: Any) -> None:
        """A subclass may add weights of its own here."""

    def call(self, triples: Tensor) -> Tensor:
        raise NotImplementedError

    def contrast(
        self, triples: Tensor, kind: str, candidates: Candidates, kernel: Kernel, unseen: bool
    ) -> Tensor:
        """For training: a row for each triple, with its own score and then its negatives'.

        The scores are still to be linked. With `unseen`, a negative may be the OOV row, whose id is
        the first past the table. This plain form is for a baseline in a summed score, which meets
        corrupted tails.
        """
        negatives = ops.cast(candidates["negatives"], "int32")
        tails = ops.concatenate([candidates["answers"][:, None], negatives], axis=1)
        given = (triples[:, column, None] + ops.zeros_like(tails) for column in (HEAD, RELATION))
        corrupted = ops.reshape(ops.stack([*given, tails], axis=-1), (-1, 3))
        return ops.reshape(self(corrupted), (-1, tails.shape[1]))

    def link(self, products: Tensor) -> Tensor:
        """The elementwise step from what `contrast` gives to scores."""
        return products

    def block_scorer(self, side: str, candidate_count: int) -> BlockScorer:
        """For ranking: scores of the first `candidate_count` entities, with today's weights."""
        raise NotImplementedError

    def arrays(self) -> dict[str, Any]:
        """Today's weights in NumPy, by the attribute that holds them."""
        raise NotImplementedError

    def average_oov(self, facts: Facts) -> None:
        """Set the OOV row to the mean of the rows that occur once, if the scorer has both."""

    def get_config(self) -> dict[str, Any]:
        names = ("entity_count", "relation_count", "dim", "init_std", "unit_norm", "seed")
        own = {name: getattr(self, name) for name in names}
        return super().get_config() | own | {"oov": self.oov_kind}


SCORERS: dict[str, type[Scorer]] = {}
ScorerClass = TypeVar("ScorerClass", bound=type[Scorer])


def register_scorer(name: str) -> Callable[[ScorerClass], ScorerClass]:
    """A class decorator that makes a scorer available as `--model NAME`.

    It also lets Keras save and load the scorer. `TensorScorer` and `QueryScorer` have examples.

    Args:
        name: The name for `--model`, in lower-case letters, digits, `-` and `_`.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise InputError(f"Name a scorer in lower-case letters, digits, - and _, not {name!r}.")
    if name == "paths" or (name in SCORERS and SCORERS[name].__module__.startswith("kbfactor.")):
        raise InputError(f"The model {name!r} is built in. Give your scorer another name.")

    def register(scorer: ScorerClass) -> ScorerClass:
        SCORERS[name] = scorer
        return keras.saving.register_keras_serializable("kbfactor", name)(scorer)

    return register
