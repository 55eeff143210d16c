"""Declaring an option once, as a field of a dataclass.

Each command has one such class, its *request*. The keywords of the Python function, the options on
the command line and the parameters of the HTTP route are all made from its fields.
"""

import inspect
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import cache, wraps
from numbers import Integral, Real
from typing import Any, Concatenate, ParamSpec, TypeVar

from kbfactor.core.errors import InputError, require_keywords, require_known
from kbfactor.core.text import cell_text

Keywords = ParamSpec("Keywords")
First = TypeVar("First")
Built = TypeVar("Built")
Result = TypeVar("Result")

_ACCEPTED: dict[type, tuple[Any, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a finite number"),
    bool: (bool, "True or False"),
    str: (str, "a name"),
}


def option(default: Any, help: str, **about: Any) -> Any:
    """Declare a field that is an option.

    Args:
        default: Its value when it is not given, or `MISSING` if it must be given.
        help: What it does, for `--help`, the docstring and the OpenAPI document.
        **about: Any of these. `kind` is the type of its value, where the default does not show it.
            `choices`, `least`, `most`, `above` and `below` limit the value. `label` marks the
            label of one entity or relation, and `many` an option that may be repeated. `http`
            lets a route expose it, so never set that on the name of a file. `metavar`, `flag` and
            `envvar` are for the command line, and `python_only` keeps it off there.
    """
    return field(default=default, metadata={"help": help, **about})


def value_type(declared: Field[Any]) -> type:
    """Return the type of an option's value: bool, int, float, or str for any text or file."""
    shown = type(declared.default)
    return declared.metadata.get("kind", shown if shown in _ACCEPTED else str)


def checked(name: str, value: Any, kind: Any, limits: Mapping[str, Any]) -> Any:
    """Return the value as a plain `kind`, or raise an error that names the limit that it breaks."""
    accepted, wanted = _ACCEPTED[kind]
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
    if "below" in limits and value >= limits["below"]:
        raise InputError(f"{name} must be below {limits['below']:,}, not {value:,}.")
    return kind(value)  # NumPy's numbers do not go into JSON


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of a command. It checks its numbers and choices when it is made."""

    def __post_init__(self) -> None:
        request: Any = type(self)
        for name, kind, limits in _checkable(request):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, checked(name, value, kind, limits))

    def part(self, kind: Callable[..., Built]) -> Built:
        """Return a request of another class, with the options that the two classes share."""
        names = option_names(kind)
        return kind(**{name: value for name, value in vars(self).items() if name in names})


@cache
def option_names(request: Any) -> tuple[str, ...]:
    return tuple(declared.name for declared in fields(request))


@cache
def _checkable(request: Any) -> list[tuple[str, type, Mapping[str, Any]]]:
    return [
        (declared.name, value_type(declared), declared.metadata)
        for declared in fields(request)
        if value_type(declared) in (int, float) or "choices" in declared.metadata
    ]


def one_label(function: str, name: str, value: Any) -> str | None:
    """Return an argument as a label. A number stands for its text, as it does in a file."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        raise InputError(f"{function}() takes one label as {name}, not a {type(value).__name__}.")
    return None if value is None else cell_text(value)


def request_for(
    function: str, request: Callable[..., Built], *given: Any, **keywords: Any
) -> Built:
    """Make a request from the arguments of a public function, which any error then names."""
    require_keywords(function, keywords, option_names(request))
    for declared in fields(request):  # type: ignore[arg-type]
        if declared.metadata.get("label") and declared.name in keywords:
            keywords[declared.name] = one_label(function, declared.name, keywords[declared.name])
    return request(*given, **keywords)


def takes(
    request: Callable[Keywords, Built],
) -> Callable[[Callable[[First, Built], Result]], Callable[Concatenate[First, Keywords], Result]]:
    """Make `function(first, request)` take the fields of the request in place of the request.

    Its signature and the `Args` of its docstring then list those fields.
    """

    def decorate(function: Callable[[First, Built], Result]) -> Any:
        original = inspect.signature(function)
        first = next(iter(original.parameters.values()))

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Result:
            if not arguments and first.name in keywords:
                arguments = (keywords.pop(first.name),)
            if not arguments:
                raise TypeError(f"{function.__qualname__}() needs the argument {first.name!r}.")
            built = request_for(function.__qualname__, request, *arguments[1:], **keywords)
            return function(arguments[0], built)

        parameters = [first, *inspect.signature(request).parameters.values()]
        call.__signature__ = original.replace(parameters=parameters)  # type: ignore[attr-defined]
        call.__doc__ = _with_arguments(inspect.getdoc(function) or "", request)
        return call

    return decorate


def _with_arguments(docstring: str, request: Any) -> str:
    """Add the request's fields to the section `Args` of a docstring, which it may lack so far."""
    required_first = sorted(fields(request), key=lambda declared: declared.default is not MISSING)
    entries = "\n".join(
        textwrap.fill(
            f"    {declared.name}: {declared.metadata['help']}", 96, subsequent_indent=8 * " "
        )
        for declared in required_first
    )
    text = re.split("\n\n(?:Returns|Example):", docstring)[0]
    heading = "" if "\nArgs:\n" in text else "\n\nArgs:"
    return f"{text}{heading}\n{entries}{docstring[len(text) :]}"
