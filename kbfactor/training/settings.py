"""Every setting of a run. The command line's options are made from these fields."""

import math
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, get_args

from kbfactor.errors import InputError, require_known
from kbfactor.ranking.options import SIDES

# A preset is only a set of defaults: its departures from those of `Settings`, the paper's.
PRESETS: dict[str, dict[str, Any]] = {"paper": {}}
DEFAULT_PRESET = "paper"


def _setting(default: Any, help: str, **limits: Any) -> Any:
    return field(default=default, metadata={"help": help, **limits})


@dataclass(frozen=True)
class Settings:
    preset: str = _setting(DEFAULT_PRESET, "The set of defaults.", choices=tuple(PRESETS))
    model: str = _setting(
        "distmult",
        "e, transe, distmult, complex, f, mfreq-relation, mfreq-entity, a plugin's, or a sum such "
        "as distmult+f.",
    )
    joint: str | None = _setting(
        None,
        "How a sum trains: additive score, additive loss, or that with a penalty on F. The "
        "default is ral for a sum with f, else al.",
        choices=("as", "al", "ral"),
    )
    penalty: float | None = _setting(
        None, "The weight of ral's penalty. By default it is picked on validation.", least=0
    )
    trial_epochs: int = _setting(10, "Epochs in the trial of each penalty.", least=1)
    oov: str = _setting(
        "random",
        "The vector of an entity or pair that training has not seen.",
        choices=("random", "average", "trained"),
    )
    loss: str = _setting(
        "auto",
        "ll (log-likelihood), mm (max-margin), logistic or a plugin's; auto is mm for TransE, "
        "else ll. A sum may name one for each part, as in mm+ll.",
    )
    margin: float = _setting(1.0, "Margin of the mm loss.", least=0)
    dim: int = _setting(
        100, "Dimensions of a vector; complex ones for ComplEx.", least=1, most=2048
    )
    init_std: float = _setting(0.05, "Standard deviation of the first weights.", above=0)
    unit_norm: bool = _setting(True, "Rescale entity and pair vectors after each batch.")
    epochs: int = _setting(200, "The most passes over the training facts.", least=1)
    batch_size: int = _setting(20_000, "Triples in a batch.", least=1)
    shuffle: bool = _setting(True, "Draw a new order of the triples for each epoch.")
    negatives: int = _setting(200, "Negatives in each list.", least=1, most=100_000)
    fresh_negatives: bool = _setting(False, "Draw the negatives in each epoch, and not once.")
    filter_negatives: bool = _setting(True, "Never corrupt a triple into a training fact.")
    learning_rate: float = _setting(0.5, "AdaGrad's learning rate.", above=0)
    initial_accumulator: float = _setting(0.0, "Where AdaGrad's sums of squares start.", least=0)
    epsilon: float = _setting(1e-8, "Added to the root in AdaGrad's step.", above=0)
    check_every: int = _setting(
        5, "Epochs between checks on validation; 0 makes none, and keeps the last epoch.", least=0
    )
    patience: int = _setting(
        3, "Stop when this many checks together gain under --min-gain; 0 never stops.", least=0
    )
    min_gain: float = _setting(0.001, "The gain in MRR that keeps training going.", least=0)
    valid_sample: int = _setting(10_000, "The most validation triples in a check.", least=1)
    sides: str = _setting(
        "tail", "The queries of a check, and by default of evaluate.", choices=tuple(SIDES)
    )
    seed: int = _setting(0, "One seed gives one result.", least=0, most=2**32 - 1)
    kernel: str = _setting(
        "auto",
        "auto is the tuned kernel on a CPU, and the portable path on a GPU.",
        choices=("auto", "tuned", "portable"),
    )

    @property
    def lacks_penalty(self) -> bool:
        return self.joint == "ral" and self.penalty is None


def value_type(setting: Field[Any]) -> Any:
    """The type of a given value. Some settings are None until the model or the data decides."""
    return (get_args(setting.type) or [setting.type])[0]


def resolve_settings(**given: Any) -> Settings:
    """The preset's defaults, overridden by every given value that is not None."""
    by_name = {setting.name: setting for setting in fields(Settings)}
    values = {}
    for name, value in given.items():
        require_known("setting", name, by_name)
        if value is not None:
            values[name] = _checked(
                name, value, value_type(by_name[name]), **by_name[name].metadata
            )
    settings = Settings(**PRESETS[values.get("preset", DEFAULT_PRESET)] | values)
    _require_joint_fits(settings)
    return settings


def split_sum(name: str) -> list[str]:
    return [part.strip() for part in name.split("+")]


def _require_joint_fits(settings: Settings) -> None:
    parts = split_sum(settings.model)
    if len(set(parts)) < len(parts):
        raise InputError(f"The model {settings.model} has a part twice. Name each once.")
    if settings.joint and len(parts) == 1:
        raise InputError(
            f"--joint is for a sum of models, and {settings.model} is a single one. Leave it out, "
            "or pass a sum such as --model distmult+f."
        )
    is_ral = len(parts) > 1 and "f" in parts and settings.joint in (None, "ral")
    if settings.penalty is not None and not is_ral:
        raise InputError("--penalty is for a sum with f under --joint ral. Leave it out.")


def _checked(name: str, value: Any, kind: Any, **limits: Any) -> Any:
    kinds: dict[type, tuple[Any, str]] = {
        int: (Integral, "a whole number"),
        float: (Real, "a finite number"),
        bool: (bool, "True or False"),
        str: (str, "a name"),
    }
    accepted, wanted = kinds[kind]
    if not isinstance(value, accepted) or (kind is float and not math.isfinite(value)):
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
    if "choices" in limits:
        require_known(name, value, limits["choices"])
    if "least" in limits and value < limits["least"]:
        raise InputError(f"{name} must be at least {limits['least']}, not {value}.")
    if "above" in limits and value <= limits["above"]:
        raise InputError(f"{name} must be above {limits['above']}, not {value}.")
    if "most" in limits and value > limits["most"]:
        raise InputError(f"{name} must be at most {limits['most']:,}, not {value:,}.")
    return kind(value)  # NumPy's numbers do not go into JSON
