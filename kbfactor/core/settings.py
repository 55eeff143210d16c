"""Every setting of a run. The command line's options are made from these fields."""

from dataclasses import dataclass

from kbfactor.core.choices import SIDES
from kbfactor.core.options import option

PATHS = "paths"
BASELINES = ("mfreq-relation", "mfreq-entity")


@dataclass(frozen=True)
class Settings:
    """The defaults are the paper's. `presets` has the other sets of defaults."""

    preset: str = option(
        "paper",
        "The set of defaults. It is fast, or paper for a --model that fast cannot train, such as "
        "f. ijcai is the recipe of the paper's later version. instant trains nothing, and takes "
        "seconds.",
        choices=("fast", "instant", "paper", "ijcai"),
    )
    model: str = option(
        "distmult",
        "The scoring function: e, transe, distmult, complex, f, paths, the baseline mfreq-relation "
        "or mfreq-entity, or a plugin's. Join several with +, as in distmult+f.",
    )
    target: str | None = option(
        None, "The one relation to predict. Only its facts are held out, and all others train."
    )
    minutes: float | None = option(
        None,
        "A time budget. The best model so far is kept, and fast does more in a long one.",
        kind=float,
        above=0,
    )
    joint: str | None = option(
        None,
        "How a sum trains: additive score, additive loss, or that with a penalty on F. The "
        "default is ral for a sum with f, else al.",
        choices=("as", "al", "ral"),
    )
    penalty: float | None = option(
        None,
        "The weight of ral's penalty. By default it is picked on validation.",
        kind=float,
        least=0,
    )
    batch_penalty: bool = option(
        False, "Apply ral's penalty to F as --l2 is applied, and not to F's whole tables."
    )
    trial_epochs: int = option(10, "Epochs in the trial of each penalty.", least=1)
    oov: str = option(
        "random",
        "The vector of an entity or pair that training has not seen.",
        choices=("random", "average", "trained"),
    )
    loss: str = option(
        "auto",
        "ll (log-likelihood), mm (max-margin), logistic, mean-logistic or a plugin's; auto is mm "
        "for TransE, else ll. A sum may name one for each part, as in mm+ll.",
    )
    margin: float = option(1.0, "Margin of the mm loss.", least=0)
    l2: float = option(
        0.0, "The weight of the mean square of a batch's vectors, negatives included.", least=0
    )
    dim: int = option(100, "Dimensions of a vector; complex ones for ComplEx.", least=1, most=2048)
    init_std: float = option(0.05, "Standard deviation of the first weights.", above=0)
    unit_norm: bool = option(True, "Rescale entity and pair vectors after each batch.")
    epochs: int = option(200, "The most passes over the training facts.", least=1)
    batch_size: int = option(20_000, "Triples in a batch.", least=1)
    shuffle: bool = option(True, "Draw a new order of the triples for each epoch.")
    replacement: bool = option(
        False, "Draw each batch with replacement, so that a triple may repeat within an epoch."
    )
    negatives: int = option(200, "Negatives in each list.", least=1, most=100_000)
    pair_negatives: int | None = option(
        None,
        "F's own count of negatives, under --joint al or ral.",
        kind=int,
        least=1,
        most=100_000,
    )
    fresh_negatives: bool = option(False, "Draw the negatives in each epoch, and not once.")
    filter_negatives: bool = option(True, "Never corrupt a triple into a training fact.")
    aligned_negatives: bool = option(
        True, "Under --joint as, F scores the pairs of the corrupted tails, and not random pairs."
    )
    shared_negatives: bool = option(
        False, "A whole batch shares one list of negatives, and a step touches only its rows."
    )
    reciprocal: bool = option(False, "Give each relation a second vector, for head queries.")
    regularization: float = option(
        0.0, "The weight of the penalty on a batch's vectors: N3, or L2 for E and TransE.", least=0
    )
    light_epoch: bool = option(
        False, "Give the second epoch a tenth of --regularization, so that learning starts sooner."
    )
    relation_weight: float = option(
        0.0, "The weight of a second softmax, over relations, for ComplEx and DistMult.", least=0
    )
    average_weights: bool = option(False, "Check and keep a running mean of the epochs' weights.")
    learning_rate: float = option(0.5, "AdaGrad's learning rate.", above=0)
    initial_accumulator: float = option(0.0, "Where AdaGrad's sums of squares start.", least=0)
    epsilon: float = option(1e-8, "Added to the root in AdaGrad's step.", above=0)
    clip_norm: float | None = option(
        None,
        "Scale a step's gradient down to this norm. It takes a slower step.",
        kind=float,
        above=0,
    )
    check_every: int = option(
        5, "Epochs between checks on validation; 0 makes none, and keeps the last epoch.", least=0
    )
    patience: int = option(
        3, "Stop when this many checks together gain under --min-gain; 0 never stops.", least=0
    )
    min_gain: float = option(0.001, "The gain in MRR that keeps training going.", least=0)
    valid_sample: int = option(10_000, "The most validation triples in a check.", least=1)
    sides: str = option(
        "tail", "The queries of a check, and by default of evaluate.", choices=tuple(SIDES)
    )
    calibrate: bool = option(False, "Fit a probability on validation.")
    path_length: int = option(6, "The most steps in a path.", least=1, most=12)
    path_budget: int = option(
        20_000, "The most paths walked from one entity.", least=10, most=1_000_000
    )
    shortlist: int = option(100, "The candidates that paths re-rank.", least=1, most=1000)
    rehearsals: int = option(
        0, "Extra fits with some facts hidden, which give the re-ranker more examples.", least=0
    )
    node_data: bool = option(
        True, "Use the entities' names, text and attributes as evidence, if the data has any."
    )
    text_model: str = option(
        "builtin",
        "How text becomes vectors: builtin, which downloads nothing; minilm; or the Hugging Face "
        "name or the folder of another ONNX sentence encoder.",
    )
    seed: int = option(
        0,
        "The seed of training's random draws. The same seed gives the same result.",
        least=0,
        most=2**32 - 1,
    )
    kernel: str = option(
        "auto",
        "auto is the tuned kernel on a CPU, and the portable path on a GPU.",
        choices=("auto", "tuned", "portable"),
    )
    partitions: int | None = option(
        None,
        "Train with the entities cut into this many parts, of which a task holds two. With --ray, "
        "the default follows from the nodes' memory and cores.",
        kind=int,
        least=1,
        most=1024,
    )

    @property
    def has_own_f_loss(self) -> bool:
        """Whether F is one part of a sum, with a loss and negatives of its own."""
        return len(self.scorers) > 1 and "f" in self.scorers and self.joint != "as"

    @property
    def lacks_penalty(self) -> bool:
        return self.joint == "ral" and self.penalty is None

    @property
    def has_paths(self) -> bool:
        return PATHS in split_sum(self.model)

    @property
    def learns(self) -> bool:
        """Whether it has embeddings."""
        return not set(self.scorers) <= set(BASELINES)

    @property
    def scorers(self) -> list[str]:
        """The parts of the Keras model. Paths alone leave the rest in order of frequency."""
        return [part for part in split_sum(self.model) if part != PATHS] or ["mfreq-relation"]


def split_sum(name: str) -> list[str]:
    """Return the parts of a name such as `distmult+f`."""
    return [part.strip() for part in name.split("+")]
