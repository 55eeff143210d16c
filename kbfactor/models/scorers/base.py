"""What training and ranking ask of a scorer, and the register of scorers by name."""

import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import keras
import numpy as np
from keras import ops

from kbfactor.core.errors import InputError
from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.models.backend import Tensor

# From a block's entity ids and relation ids to its scores, with a column for each candidate.
BlockScorer = Callable[[np.ndarray, np.ndarray], Any]
Candidates = Mapping[str, Tensor]  # a batch's `answers`, `negatives` and `usable` of one kind


def list_products(queries: Tensor, table: Tensor, answers: Tensor, negatives: Tensor) -> Tensor:
    """Return each query (n, d) times the table's rows of its answer and negatives: (n, 1 + k)."""
    ids = ops.concatenate([answers[:, None], ops.cast(negatives, "int32")], axis=1)
    return ops.einsum("bd,bkd->bk", queries, ops.take(table, ids, axis=0))


class Kernel(NamedTuple):
    """The heavy parts of a step, which `training` may replace by quicker ones of equal result."""

    dots: Callable[..., Tensor] = list_products
    fuse: Callable[[Callable[..., Tensor]], Callable[..., Tensor]] = lambda function: function


PORTABLE = Kernel()


def checked_triples(triples: Any) -> np.ndarray:
    """Return a user's triples as int32 ids of shape (n, 3)."""
    remedy = (
        "Pass the triples alone, as an array of shape (n, 3) with the integer ids of head, "
        'relation and tail, such as data.ids["train"]'
    )
    try:
        ids = np.asarray(triples)
    except ValueError:
        raise InputError(f"{remedy}. These parts differ in shape.") from None
    if ids.shape[1:] != (3,) or not len(ids) or ids.dtype.kind not in "iu":
        raise InputError(f"{remedy}. These have the shape {ids.shape} and the type {ids.dtype}.")
    if ids.min() < 0 or ids.max() >= 2**31:
        raise InputError(f"{remedy}. These ids run from {ids.min()} to {ids.max()}.")
    return ids.astype(np.int32)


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
        """Return a built scorer, ready to train on these facts."""
        scorer = cls(facts.entity_count, facts.relation_count, **options)
        scorer.build((None, 3))
        return scorer

    @classmethod
    def for_triples(cls, triples: Any, **options: Any) -> Self:
        """Return a built scorer with a vector for each id in `triples`, of shape (n, 3)."""
        ids = checked_triples(triples)
        entity_count = int(ids[:, [HEAD, TAIL]].max()) + 1
        relation_count = int(ids[:, RELATION].max()) + 1
        return cls.for_facts(Facts(ids, entity_count, relation_count), **options)

    def build(self, input_shape: Any) -> None:
        """Add any weights that a subclass has beside its tables."""

    def call(self, triples: Tensor) -> Tensor:
        ids = ops.cast(triples, "int32")
        return self.score_ids(ids[:, HEAD], ids[:, RELATION], ids[:, TAIL])

    def score_ids(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        """Return the scores (n,) of triples, from their ids (n,)."""
        raise NotImplementedError

    def contrast(
        self, triples: Tensor, kind: str, candidates: Candidates, kernel: Kernel, unseen: bool
    ) -> Tensor:
        """Return for training each triple's score and then its negatives', of shape (n, 1 + k).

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
        """Return the scores for what `contrast` gives, by an elementwise function."""
        return products

    def block_scorer(self, side: str, candidate_count: int) -> BlockScorer:
        """Return the function that scores the first `candidate_count` entities, for ranking."""
        raise NotImplementedError

    def arrays(self) -> dict[str, Any]:
        """Return today's weights in NumPy, by the attribute that holds them."""
        raise NotImplementedError

    def average_oov(self, facts: Facts) -> None:
        """Set the OOV row to the mean of the rows that occur once, if the scorer has both."""

    def get_config(self) -> dict[str, Any]:
        names = ("entity_count", "relation_count", "dim", "init_std", "unit_norm", "seed")
        config = {name: getattr(self, name) for name in names}
        return super().get_config() | config | {"oov": self.oov_kind}


SCORERS: dict[str, type[Scorer]] = {}
ScorerClass = TypeVar("ScorerClass", bound=type[Scorer])


def register_scorer(name: str) -> Callable[[ScorerClass], ScorerClass]:
    """Return a class decorator that makes a scorer available as `--model NAME`.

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
