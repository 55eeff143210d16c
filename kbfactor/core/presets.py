"""From what the user gave to checked settings. A preset is only a set of defaults."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from kbfactor.core.errors import InputError, require_known
from kbfactor.core.options import checked, value_type
from kbfactor.core.settings import BASELINES, PATHS, Settings, split_sum

# Each preset's departures from the defaults of `Settings`. The two `sizing` modules set
# those that `FROM_DATA` names.
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "instant": {"model": PATHS, "sides": "both", "calibrate": True},
    "ijcai": {
        "loss": "mean-logistic",
        "l2": 0.01,
        "batch_penalty": True,
        "unit_norm": False,
        "oov": "trained",
        "epochs": 100,
        "batch_size": 2000,
        "replacement": True,
        "fresh_negatives": True,
        "filter_negatives": False,
        "aligned_negatives": False,
    },
    "fast": {
        "model": "complex+paths",
        "dim": 200,
        "init_std": 1e-3,
        "unit_norm": False,
        "negatives": 500,
        "fresh_negatives": True,
        "filter_negatives": False,
        "shared_negatives": True,
        "reciprocal": True,
        "valid_sample": 2000,
        "sides": "both",
        "calibrate": True,
    },
}
# The authors' later version trains E and TransE with the first version's losses and unit norm.
# F's penalty is not on record, and it does better on validation without one.
_IJCAI_EXCEPTIONS: dict[str, dict[str, Any]] = {
    "e": {"loss": "ll", "l2": 0.0, "unit_norm": True},
    "transe": {"loss": "mm", "l2": 0.0, "unit_norm": True},
    "f": {"l2": 0.0},
}
FROM_DATA = {
    "ijcai": ("negatives", "l2", "pair_negatives"),
    "fast": (
        "dim",
        "epochs",
        "batch_size",
        "negatives",
        "check_every",
        "oov",
        "regularization",
        "light_epoch",
        "relation_weight",
        "average_weights",
        "learning_rate",
        "path_budget",
        "rehearsals",
        "shortlist",
    ),
}
_FAST_PARTS = {"e", "transe", "distmult", "complex", PATHS}
# The options of the paper's step, with the values that shared negatives can honour.
_PAPER_OPTIONS: dict[str, tuple[Any, ...]] = {
    "loss": ("auto", "ll"),
    "margin": (Settings.margin,),
    "joint": (None, "al"),
    "penalty": (None,),
    "trial_epochs": (Settings.trial_epochs,),
    "unit_norm": (False,),
    "fresh_negatives": (True,),
    "filter_negatives": (False,),
    "l2": (0.0,),
    "batch_penalty": (False,),
    "replacement": (False,),
    "aligned_negatives": (True,),
    "clip_norm": (None,),
    "oov": ("random", "average"),
}
_UNUSED_BY_FAST = ("margin", "trial_epochs")  # whatever their values
_SHARED_OPTIONS = (
    "reciprocal",
    "regularization",
    "relation_weight",
    "average_weights",
    "light_epoch",
    "partitions",
)
_PATH_OPTIONS = (
    "path_length",
    "path_budget",
    "shortlist",
    "rehearsals",
    "text_model",
)
_INSTANT_OPTIONS = (
    "preset",
    "target",
    "minutes",
    "seed",
    "sides",
    "calibrate",
    "path_length",
    "path_budget",
    "shortlist",
    "node_data",
)


def resolve_settings(**given: Any) -> Settings:
    """Return the preset's defaults, overridden by every given value that is not None."""
    by_name = {setting.name: setting for setting in fields(Settings)}
    values = {}
    for name, value in given.items():
        require_known("setting", name, by_name)
        if value is not None:
            values[name] = checked(name, value, value_type(by_name[name]), by_name[name].metadata)
    if "preset" not in values:
        values["preset"] = _preset_for(values)
    settings = Settings(**_defaults(values) | values)
    _require_joint_fits(settings)
    _require_options_apply(settings)
    return settings


def _defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the named preset's defaults. Those of ijcai depend on the model."""
    if given["preset"] != "ijcai":
        return PRESETS[given["preset"]]
    parts = Settings(model=given.get("model", Settings.model)).scorers
    if len(parts) == 1:
        return PRESETS["ijcai"] | _IJCAI_EXCEPTIONS.get(parts[0], {})
    if "transe" in parts and "loss" not in given:
        raise InputError(
            "The ijcai preset trains a sum with a logistic loss, which does not suit transe: its "
            "scores are never above zero. Name a --loss, or use --preset paper."
        )
    if given.get("joint") in ("as", "al"):  # of the authors' joint models, only RAL has penalties
        return PRESETS["ijcai"] | {"l2": 0.0}
    # F learns sooner than a tensor model, so a shorter trial would pick too weak a penalty.
    return PRESETS["ijcai"] | {"trial_epochs": 30}


def _preset_for(given: Mapping[str, Any]) -> str:
    """Return the preset of a request that names none. Only the model has a say in it."""
    model = given.get("model", PATHS)
    if model not in BASELINES and not _FAST_PARTS.issuperset(split_sum(model)):
        return "paper"
    for name, honoured in _PAPER_OPTIONS.items():
        if name in given and (given[name] not in honoured or name in _UNUSED_BY_FAST):
            raise InputError(
                f"{_as_typed(name, given[name])} is for the papers' recipes, and the default "
                "preset is fast. Add --preset paper, or leave the option out."
            )
    return "fast"


def _as_typed(name: str, value: Any) -> str:
    """Return a setting as it is written on the command line."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    return f"--{flag} {value}"


def _require_options_apply(settings: Settings) -> None:
    """Raise an error for the first setting that the preset or the model cannot honour."""

    def refuse(name: str, cause: str) -> None:
        raise InputError(f"{_as_typed(name, getattr(settings, name))} {cause}")

    def changed(names: tuple[str, ...]) -> list[str]:
        return [name for name in names if getattr(settings, name) != getattr(Settings, name)]

    if settings.preset == "instant":
        for name, usual in asdict(Settings(**PRESETS["instant"])).items():
            if name not in _INSTANT_OPTIONS and getattr(settings, name) != usual:
                refuse(
                    name, "does not go with --preset instant, which trains nothing. Leave it out."
                )
    if settings.shared_negatives:
        for name, allowed in _PAPER_OPTIONS.items():
            if getattr(settings, name) not in allowed:
                refuse(name, "does not go with fast's shared negatives. Use --preset paper.")
    else:
        for name in changed(_SHARED_OPTIONS):
            refuse(name, "needs shared negatives. Use --preset fast.")
    if settings.replacement and not settings.shuffle:
        refuse("shuffle", "does not go with batches drawn at random. Add --no-replacement.")
    if not settings.has_paths:
        for name in changed(_PATH_OPTIONS):
            refuse(name, f"is for a model with paths, such as {settings.model}+paths.")


def _require_joint_fits(settings: Settings) -> None:
    """Raise an error if the options of a sum of models do not suit the model."""
    parts = split_sum(settings.model)
    if len(set(parts)) < len(parts):
        raise InputError(f"The model {settings.model} has a part twice. Name each once.")
    parts = settings.scorers
    if settings.joint and len(parts) == 1:
        raise InputError(
            f"--joint is for a sum of models, and {settings.model} is a single one. Leave it out, "
            "or pass a sum such as --model distmult+f."
        )
    if settings.penalty is not None and not (settings.has_own_f_loss and settings.joint != "al"):
        raise InputError("--penalty is for a sum with f under --joint ral. Leave it out.")
    if settings.pair_negatives and not settings.has_own_f_loss:
        raise InputError(
            "--pair-negatives is for a sum with f under --joint al or ral. Leave it out."
        )
