"""Signs, in the labels themselves, that a file was not read as it was meant."""

import logging
import re

from kbfactor.data.reading.header import suggestion
from kbfactor.data.reading.triples import Reading
from kbfactor.errors import InputError

logger = logging.getLogger(__name__)

_MIN_ROWS = 10  # fewer show no pattern
_SAMPLE = 50_000
_COLUMN_NAME = re.compile(r"[^\W\d][\w .()-]{0,39}")


def check_first_row(found: Reading, columns_given: bool) -> None:
    """A header in unknown words shares no label with the rows below it, which repeat theirs."""
    first, rest = found.triples.iloc[0].tolist(), found.triples.iloc[1:]
    if not found.first_row_place or not all(map(_COLUMN_NAME.fullmatch, first)):
        return
    if len(rest) < _MIN_ROWS or first[1] in rest["relation"].to_numpy():
        return
    if rest.isin(first).any(axis=None) or rest["relation"].duplicated(keep=False).mean() < 0.9:
        return
    problem = f"{found.first_row_place} may be a header: no other row has any of {first}."
    if not columns_given:
        raise InputError(
            f"{problem} If it is, pass {suggestion(first)}; if it is a fact, pass --columns 1,2,3."
        )
    logger.warning("%s It is read as a fact; names in --columns would skip it.", problem)


def check_order(found: Reading, name: str) -> None:
    """Relations are few, and are not also heads."""
    if not found.columns_guessed or len(found.triples) < _MIN_ROWS:
        return
    sample = found.triples[:: 1 + len(found.triples) // _SAMPLE]
    heads, second, third = (set(column) for _, column in sample.items())
    like_heads = [len(labels & heads) / len(labels) for labels in (second, third)]
    if like_heads[1] <= 0.05 and (like_heads[0] > 0.3 or len(second) >= 5 * len(third)):
        logger.warning(
            "%s: the columns look to be in head, tail, relation order, as the second has %s labels "
            "and the third %s. If they are, pass --columns head,tail,relation.",
            *(name, f"{len(second):,}", f"{len(third):,}"),
        )
