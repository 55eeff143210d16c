"""Facts that pass along a hierarchy: what is said of a term holds for the terms below it."""

import numpy as np

from kbfactor.data.index import Groups, pack
from kbfactor.data.schema.orders import Order

_WITHIN = 0.8  # of a relation's ends, for it to be about the hierarchy's terms
_MIN_AGREEING = 3
_MIN_SHARE = 0.2  # of all its facts
# Of the facts whose head has an ancestor with an answer, the share that agree with one. Fewer need
# agree if most terms state nothing, since a term then speaks only to add something.
_AGREEING = 0.8
_AGREEING_IF_SILENT = 0.25
_MAX_FACTS = 2000  # to learn from


def is_within(order: Order, entities: np.ndarray) -> bool:
    """Return whether nearly all of (n,) entities are terms of the hierarchy."""
    return bool(np.isin(entities, order.terms).mean() >= _WITHIN)


def is_inherited(order: Order, pairs: np.ndarray, of_classes: bool) -> bool:
    """Return whether a relation, given as (n, 2) heads and tails, is inherited down a hierarchy.

    Down a hierarchy that is declared to be one `of_classes`, it is unless the facts say otherwise.
    """
    heads = pairs[:, 0]
    if not is_within(order, heads):
        return False
    sample = pairs[:: 1 + len(pairs) // _MAX_FACTS]
    children, parents = order.upward(order.pairs).T
    children = children[np.isin(parents, heads)]
    restates_order = np.mean(order.is_below(sample) | order.is_below(sample[:, ::-1])) > 0.5
    if restates_order or not len(children):
        return False

    rows, answers = _answers_above(order, pairs, sample[:, 0])
    agrees = order.is_below(np.column_stack([sample[rows, 1], answers]))
    agreeing = len(np.unique(rows[agrees]))
    if not of_classes and agreeing < max(_MIN_AGREEING, _MIN_SHARE * len(sample)):
        return False
    is_silent = np.isin(children, heads).mean() < 0.5
    if of_classes or is_within(order, pairs[:, 1]):
        needed = _AGREEING_IF_SILENT if is_silent else _AGREEING
        return agreeing >= needed * len(np.unique(rows))
    # A country's time zones are not all its cities', so a term must have every answer from above.
    is_stated = np.isin(pack(sample[rows, 0], answers), pack(*pairs.T))
    return bool(is_silent and is_stated.mean() >= _AGREEING)


def is_left_unstated(order: Order, pairs: np.ndarray, of_heads: bool) -> bool:
    """Return whether a relation's (n, 2) pairs lack most of what follows from them.

    That is what the terms below their heads inherit, or else what holds above their tails.
    """
    if of_heads:
        terms = order.terms[:: 1 + len(order.terms) // _MAX_FACTS]
        rows, tails = _answers_above(order, pairs, terms)
        following = pack(terms[rows], tails)
    else:
        sample = pairs[:: 1 + len(pairs) // _MAX_FACTS]
        rows, tails = order.above(sample[:, 1], order.terms)
        following = pack(sample[rows, 0], tails)
    is_stated = np.isin(np.unique(following), pack(*pairs.T))
    return bool(2 * is_stated.sum() <= len(is_stated))


def follow(
    pairs: np.ndarray, stated: np.ndarray, of_heads: Order | None, of_tails: Order | None
) -> np.ndarray:
    """Return whether each of (n, 2) pairs follows from another of a relation's `stated` pairs.

    That one's head is the same or above it in `of_heads`, and its tail the same or below it in
    `of_tails`.
    """
    rows, answers = Groups(*stated.T).entries(pairs[:, 0])
    is_other = answers != pairs[rows, 1]
    rows = rows[is_other]
    answers = answers[is_other]
    if of_heads:
        more_rows, more_answers = _answers_above(of_heads, stated, pairs[:, 0])
        rows = np.append(rows, more_rows)
        answers = np.append(answers, more_answers)
    if of_tails:
        fits = of_tails.is_below(np.column_stack([answers, pairs[rows, 1]]))
    else:
        fits = answers == pairs[rows, 1]
    return np.bincount(rows, fits, len(pairs)) > 0


def _answers_above(
    order: Order, stated: np.ndarray, heads: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the stated tails of the terms above each of (n,) heads, after each one's position."""
    positions, ancestors = order.above(heads, stated[:, 0])
    rows, answers = Groups(*stated.T).entries(ancestors)
    return positions[rows], answers
