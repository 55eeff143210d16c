"""Checks on the arguments of public functions, whose errors name the function that was called."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from numbers import Integral
from typing import Any

from kbfactor.core.errors import InputError, require_keywords
from kbfactor.data.formats.files import ReadOptions
from kbfactor.data.formats.table import cell_text


def read_options(function: str, given: Mapping[str, Any]) -> ReadOptions:
    """The keywords that say how to read a file."""
    require_keywords(function, given, [option.name for option in fields(ReadOptions)])
    return ReadOptions(**given)


def one_label(function: str, name: str, value: Any) -> str | None:
    """An argument as a label. A number stands for its text, as it does in a file."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        remedy = " Run.predict_many takes many questions." * (function == "Run.predict")
        kind = type(value).__name__
        raise InputError(f"{function}() takes one label as {name}, not a {kind}.{remedy}")
    return None if value is None else cell_text(value)


def require_count(name: str, value: Any, most: int | None = None) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be at least 1, and a whole number, not {value!r}.")
    if most and int(value) > most:
        raise InputError(f"{name} must be at most {most:,}, not {value:,}.")
