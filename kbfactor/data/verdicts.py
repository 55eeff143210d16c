"""What a curator has said of facts and of pairs of entities, and the data that follows from it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.data.dataset import SPLITS, Dataset, distinct, find_triples
from kbfactor.data.reading.column_names import COLUMNS

logger = logging.getLogger(__name__)

PAIR = ["first", "second"]


class Verdict(NamedTuple):
    is_true: bool
    # For a lead, what `discover` knew of it then. A stated fact or a pair has none.
    estimates: Mapping[str, float] | None = None


@dataclass(frozen=True)
class Verdicts:
    """A fact's key is its three labels, and a pair's key is its two labels in sorted order."""

    given: Mapping[tuple[str, ...], Verdict] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.given)

    def facts(self, is_true: bool) -> pd.DataFrame:
        return self._rows(COLUMNS, is_true)

    def pairs(self, is_true: bool) -> pd.DataFrame:
        return self._rows(PAIR, is_true)

    def leads(self) -> pd.DataFrame:
        """The reviewed leads, with `is_true` and their estimates."""
        return pd.DataFrame(
            dict(zip(COLUMNS, key, strict=True), is_true=own.is_true, **own.estimates)
            for key, own in self.given.items()
            if own.estimates
        )

    def _rows(self, columns: list[str], is_true: bool) -> pd.DataFrame:
        keys = [
            key
            for key, own in self.given.items()
            if len(key) == len(columns) and own.is_true == is_true
        ]
        return pd.DataFrame(keys, columns=columns, dtype=object)


def additions(data: Dataset, verdicts: Verdicts) -> pd.DataFrame:
    """The accepted facts that the data does not state."""
    accepted = verdicts.facts(True)
    return accepted[find_triples(data.encode(accepted), data.known()) < 0]


def removals(data: Dataset, verdicts: Verdicts) -> np.ndarray:
    """The stated triples that were rejected, and their mirrors unless those were accepted."""
    known = data.known()
    gone = distinct(data.schema.with_mirrors(data.encode(verdicts.facts(False))))
    is_accepted = find_triples(gone, data.encode(verdicts.facts(True))) >= 0
    return gone[(find_triples(gone, known) >= 0) & ~is_accepted]


def with_verdicts(data: Dataset, verdicts: Verdicts) -> Dataset:
    """The accepted facts join training. The rejected ones leave every split, with their mirrors."""
    if not verdicts:
        return data
    accepted, rejected = additions(data, verdicts), verdicts.facts(False)
    data = data.with_facts(accepted).renumbered()
    gone = removals(data, verdicts)
    kept = {split: data.ids[split][find_triples(data.ids[split], gone) < 0] for split in SPLITS}
    if not len(kept["train"]):
        raise InputError("The verdicts reject every training fact. Change them with `review`.")
    removed = len(data.known()) - sum(map(len, kept.values()))
    logger.warning(
        "The verdicts add %s facts, and remove %s.", f"{len(accepted):,}", f"{removed:,}"
    )
    negatives = pd.concat([data.negative_labels(), rejected])
    # Built again, since an entity may have lost its only fact.
    new = Dataset.from_frames({split: data.decode(own) for split, own in kept.items()}, data.name)
    fields = {name: getattr(new, name) for name in ("entities", "relations", "ids", "negatives")}
    return replace(data, **fields, unmatched_negatives=None).with_negatives(negatives)
