"""`review`: merging the verdicts of some sheets with those that a run has."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.curation.curator import Curator
from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.data.formats.table import TableSource
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.reading.rows import BadRows
from kbfactor.data.reading.verdict_sheets import VerdictRow, read_marked
from kbfactor.data.verdicts import Verdict, Verdicts

logger = logging.getLogger(__name__)

_MAX_NAMED = 10  # conflicts
_WORDS = {True: "yes", False: "no", None: "unsure"}

Key = tuple[str, ...]


class Review(NamedTuple):
    verdicts: Verdicts
    counts: dict[str, int]  # what `Run.review` returns


def review(
    curator: Curator,
    earlier: Verdicts,
    sheets: Sequence[TableSource],
    options: ReadOptions,
    skips_unknown: bool = False,
) -> Review:
    """A later verdict replaces an earlier one, and "unsure" withdraws it."""
    marked: dict[Key, VerdictRow] = {}
    conflicts = []
    for sheet in sheets:
        for row in _known_rows(curator.predictor.data, sheet, options, skips_unknown):
            if (old := marked.get(row.labels)) and old.is_true != row.is_true:
                conflicts.append((row, old.is_true, old.place))
            marked[row.labels] = row
    given, changed = dict(earlier.given), 0
    for key, row in marked.items():
        before = given.get(key)
        changed += (before and before.is_true) != row.is_true
        if before and before.is_true != row.is_true:
            conflicts.append((row, before.is_true, "an earlier review"))
        if row.is_true is None:
            given.pop(key, None)
        else:
            given[key] = Verdict(row.is_true, before.estimates if before else None)
    _name_conflicts(conflicts)
    new = [key for key in given if len(key) == 3 and key not in earlier.given]
    for key, estimates in _estimates(curator, new).items():
        given[key] = given[key]._replace(estimates=estimates)
    verdicts = [row.is_true for row in marked.values()]
    counts = {"accepted": verdicts.count(True), "rejected": verdicts.count(False)}
    counts |= {"unsure": verdicts.count(None), "changed": changed, "stored": len(given)}
    return Review(Verdicts(given), counts)


def _known_rows(
    data: Dataset, sheet: TableSource, options: ReadOptions, skips_unknown: bool
) -> list[VerdictRow]:
    """The marked rows, by the run's labels. A pair's are sorted."""
    bad_row = BadRows(options.skip_bad_rows)
    rows = [(row, _labels(data, row.labels)) for row in read_marked(sheet, options, bad_row)]
    unknown = [row for row, labels in rows if labels is None and not skips_unknown]
    name = "The DataFrame" if isinstance(sheet, pd.DataFrame) else sheet
    if 2 * len(unknown) > len(rows):
        raise InputError(
            f"{name} seems to be about another graph: this run lacks a label in {len(unknown):,} "
            f"of its {len(rows):,} reviewed rows, such as {list(unknown[0].labels)}. Give it the "
            "run that wrote it."
        )
    for row in unknown:
        bad_row(f"{row.place}: this run lacks a label of {list(row.labels)}")
    bad_row.report()
    if not rows:
        logger.warning("%s has no verdict yet. Write yes or no in its column verdict.", name)
    return [row._replace(labels=labels) for row, labels in rows if labels]


def _labels(data: Dataset, texts: Key) -> Key | None:
    labels = []
    for place, text in enumerate(texts):
        is_relation = len(texts) == 3 and place == 1
        what, known = ("relation", data.relations) if is_relation else ("entity", data.entities)
        if (label := data.names.label_of(what, text, known)) not in known:
            return None
        labels.append(label)
    return tuple(labels if len(labels) == 3 else sorted(labels))


def _name_conflicts(conflicts: list[tuple[VerdictRow, bool | None, str]]) -> None:
    for row, before, place in conflicts[:_MAX_NAMED]:
        logger.warning(
            "Conflicting verdicts on %s: %s in %s, and %s in %s. The later one counts.",
            *(list(row.labels), _WORDS[before], place, _WORDS[row.is_true], row.place),
        )
    if len(conflicts) > _MAX_NAMED:
        logger.warning("%s more verdicts conflict.", f"{len(conflicts) - _MAX_NAMED:,}")


def _estimates(curator: Curator, keys: Sequence[Key]) -> dict[Key, dict[str, float]]:
    """What `discover` knows of those facts that the data does not state."""
    data, trained = curator.predictor.data, curator.predictor.trained
    triples = data.encode(pd.DataFrame(keys, columns=COLUMNS, dtype=object))
    is_lead = np.all(
        triples < [trained.entity_count, trained.relation_count, trained.entity_count], 1
    )
    if not len(leads := triples[is_lead & (find_triples(triples, data.known()) < 0)]):
        return {}
    pool = curator.discoverer.estimates(leads)
    labels = data.decode(pool[COLUMNS].to_numpy()).itertuples(index=False, name=None)
    return dict(zip(labels, pool.drop(columns=[*COLUMNS, "valid"]).to_dict("records"), strict=True))
