"""Lets `keras.saving.load_model` open our models, whichever package is imported first."""

from typing import Any

import wrapt


class _ModelLoader:
    """Stands in Keras's registry until the real class is imported and takes its place.

    The hook can fire halfway through an import of TensorFlow or of one of our own modules, so it
    must not import the model itself.
    """

    @staticmethod
    def from_config(config: dict[str, Any]) -> Any:
        from kbfactor.models.model import Model

        return Model.from_config(config)


def install() -> None:
    def register(keras: Any) -> None:
        keras.saving.get_custom_objects().setdefault("kbfactor>Model", _ModelLoader)

    wrapt.register_post_import_hook(register, "keras")
