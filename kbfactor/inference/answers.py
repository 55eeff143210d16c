"""The rows that `predict` and `score` give."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kbfactor.data.candidates import Allowed
from kbfactor.data.dataset import Facts
from kbfactor.data.index import RELATION, SIDE_COLUMNS, TAIL
from kbfactor.data.names import Names
from kbfactor.data.reading.header import COLUMNS
from kbfactor.ranking.ranks import require_finite, scored_blocks

if TYPE_CHECKING:
    from kbfactor.inference.predictor import Predictor

Columns = dict[str, np.ndarray]
_ORDER = (*COLUMNS, "score", "probability", "status", "known", "evidence", "reason")


def best(
    predictor: "Predictor",
    side: str,
    entity: str,
    relation: str,
    known_facts: Mapping[str, np.ndarray],
    allowed: Allowed,
    top: int,
    include_known: bool,
    explain: bool,
) -> tuple[np.ndarray, Columns]:
    """One query's best triples. `known_facts` are by the name that the column `known` gives."""
    data, (given, asked) = predictor.data, SIDE_COLUMNS[side]
    entity = data.names.known_label("entity", entity, data.entities)
    query = np.zeros((1, 3), np.int32)
    query[0, [given, RELATION]] = data.entities.get_loc(entity), data.relations.get_loc(relation)
    score = predictor.block_scorer(allowed=allowed)
    _, _, queries, scores = next(scored_blocks(data, score, query, side))
    require_finite(scores)

    known = np.full(len(data.entities), None, object)
    for name, facts in reversed(list(known_facts.items())):
        own = facts[facts[:, given] == query[0, given]]
        known[own[own[:, RELATION] == query[0, RELATION], asked]] = name
    order = np.argsort(-scores[0], kind="stable")
    order = order[allowed[side][order]]
    chosen = (order if include_known else order[pd.isna(known)[order]])[:top]
    triples = query.repeat(len(chosen), axis=0)
    triples[:, asked] = chosen
    columns = predictor.columns(queries, scores, np.zeros_like(chosen), chosen, explain)
    return triples, columns | ({"known": known[chosen]} if include_known else {})


def scored(predictor: "Predictor", triples: np.ndarray, explain: bool) -> Columns:
    """A triple with an id of -1, an unknown label, has no score."""
    count = len(triples)
    columns: Columns = {"score": np.full(count, np.nan, np.float32)}
    if predictor.calibration:
        columns["probability"] = np.full(count, np.nan)
    if explain:
        columns["evidence"] = np.fromiter(([] for _ in triples), object, count)
        columns["reason"] = np.full(count, None, object)
    places = np.flatnonzero((triples >= 0).all(axis=1))
    blocks = scored_blocks(predictor.data, predictor.block_scorer(), triples[places], "tail")
    for block, rows, queries, scores in blocks:
        tails = triples[places[block], TAIL]
        require_finite(scores[rows, tails])
        for name, values in predictor.columns(queries, scores, rows, tails, explain).items():
            columns[name][places[block]] = values
    return columns


def status(triples: np.ndarray, trained: Facts, entity_count: int) -> list[str]:
    """A label is `unknown` to the run, `untrained` if only a held-out split has it, or `new`.

    A new one comes from `--facts`, and has an id past the run's `entity_count`.
    """
    untrained = triples >= [trained.entity_count, trained.relation_count, trained.entity_count]
    new = triples >= [entity_count, np.inf, entity_count]
    words = np.select([triples < 0, new, untrained], ["unknown", "new", "untrained"], "")
    found = ["ok"] * len(triples)
    for row in np.flatnonzero((words != "").any(axis=1)):
        pairs = zip(words[row], COLUMNS, strict=True)
        found[row] = ", ".join(f"{word} {name}" for word, name in pairs if word)
    return found


def table(
    labels: pd.DataFrame, columns: Columns, statuses: list[str], names: Names
) -> pd.DataFrame:
    rows = labels.assign(**columns, status=statuses)
    return names.beside(rows[[name for name in _ORDER if name in rows]])
