"""The error that a user can mend, and help in wording it."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

_MAX_NAMES_LISTED = 12


class InputError(ValueError):
    """Bad data, settings or files. The message names the cause and the remedy."""


class ClusterError(InputError):
    """Another task has stopped. That is no fault of this request, so its progress is kept."""


class UnknownName(InputError):
    """A name that matches nothing. `nearest` lists those that are most like it."""

    nearest: Sequence[str] = ()


def unknown_name(kind: str, name: str, known: Collection[str]) -> UnknownName:
    """Return an error that offers the nearest known names, or all of them when they are few."""
    wanted = str(name).casefold()
    by_folded = {label.casefold(): label for label in known}
    nearest = get_close_matches(wanted, by_folded, n=3)
    nearest += sorted((label for label in by_folded if wanted in label), key=len)[:3]
    nearest = [by_folded[folded] for folded in dict.fromkeys(nearest)]
    message = f"Unknown {kind} {name!r}."
    if nearest:
        message += f" Nearest: {', '.join(map(repr, nearest))}."
    if len(known) <= _MAX_NAMES_LISTED:
        message += f" Choose from: {', '.join(map(repr, known))}."
    elif not nearest:
        message += f" No name is near it; they look like {next(iter(known))!r}."
    error = UnknownName(message)
    error.nearest = nearest
    return error


def require_known(kind: str, name: str, known: Collection[str]) -> None:
    """Raise `UnknownName` unless `name` is among the `known` names of this kind."""
    if name not in known:
        raise unknown_name(kind, name, known)


def require_keywords(function: str, given: Iterable[str], known: Collection[str]) -> None:
    """Raise a TypeError for a wrong keyword, naming the public function and not an inner one."""
    for name in given:
        if name not in known:
            raise TypeError(
                f"{function}() got an unexpected keyword argument {name!r}. Its further options "
                f"are {', '.join(known)}."
            )
