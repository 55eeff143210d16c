"""Lets `keras.saving.load_model` open our models and layers, whichever is imported first."""

from importlib import import_module
from typing import Any

import wrapt

_LAYERS = ("e", "transe", "distmult", "complex", "f")
_MODULES = dict.fromkeys(_LAYERS, "kbfactor.models.scorers") | {
    "Model": "kbfactor.models.model",
    "TunedModel": "kbfactor.training.tuned_model",
    "SampledSoftmaxModel": "kbfactor.training.sampled_softmax",
}


class _Loader:
    """Stands in Keras's registry until the real class is imported and replaces it.

    The hook can fire halfway through an import of TensorFlow or of one of our modules, so it must
    not import the class itself.
    """

    def __init__(self, name: str, registry: dict[str, Any]) -> None:
        self._name = name
        self._registry = registry

    def from_config(self, config: dict[str, Any]) -> Any:
        import_module(_MODULES[self._name])
        return self._registry[f"kbfactor>{self._name}"].from_config(config)


def install() -> None:
    """Register the stand-ins as soon as Keras is imported."""

    def register(keras: Any) -> None:
        registry = keras.saving.get_custom_objects()
        for name in _MODULES:
            registry.setdefault(f"kbfactor>{name}", _Loader(name, registry))

    wrapt.register_post_import_hook(register, "keras")
