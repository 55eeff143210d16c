"""A trained model with its data, and the questions that it answers."""

import logging
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kbfactor.data.dataset import SPLITS, Dataset
from kbfactor.data.index import RELATION, SIDE_COLUMNS, TAIL, query_keys
from kbfactor.data.reading import COLUMNS, frame_triples, read_triples
from kbfactor.errors import InputError, require_known
from kbfactor.ranking.metrics import Evaluation
from kbfactor.ranking.ranks import ScoreBlock, rank, require_finite, scored_blocks
from kbfactor.runs import folder, storage
from kbfactor.training.record import Record
from kbfactor.training.settings import Settings, split_sum

if TYPE_CHECKING:
    from kbfactor.model import Model

logger = logging.getLogger(__name__)


class Run:
    """Made by `train` and `load`. `model` is the Keras model, and `data` its `Dataset`."""

    def __init__(self, model: "Model", data: Dataset, settings: Settings, record: Record) -> None:
        self.model, self.data = model, data
        self._settings, self._record = settings, record

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting as it was used; `train(data, **run.settings)` repeats the run."""
        return asdict(self._settings)

    @property
    def summary(self) -> dict[str, Any]:
        """What `kbfactor train --json` prints."""
        record = {name: value for name, value in vars(self._record).items() if name != "history"}
        return {"data": self.data.name, **record, "settings": self.settings}

    @property
    def history(self) -> pd.DataFrame:
        """A row for each epoch; `valid_mrr` is NaN where there was no check."""
        return pd.DataFrame(self._record.history, columns=["epoch", "loss", "seconds", "valid_mrr"])

    def evaluate(
        self,
        *,
        split: str = "test",
        sides: str | None = None,
        protocol: str = "kbi",
        ties: str = "expected",
    ) -> Evaluation:
        """Filtered metrics. `sides` defaults to the run's setting."""
        if protocol == "old" and "f" not in split_sum(self._settings.model):
            raise InputError(
                "The old protocol is for the model f or a sum with it, and this run's is "
                f"{self._settings.model}. Use the protocol kbi."
            )
        return rank(
            self.data,
            self._block_scorer(),
            split=split,
            sides=sides or self._settings.sides,
            protocol=protocol,
            ties=ties,
            unseen_pair_score=self.model.score_with_random_pairs,
        )

    def predict(
        self,
        *,
        relation: str,
        head: str | None = None,
        tail: str | None = None,
        top: int = 10,
        include_known: bool = False,
    ) -> pd.DataFrame:
        """The best answers to (head, relation, ?) or (?, relation, tail), best first.

        Facts of any split are left out. With `include_known` they stay, and the column `known`
        names their split.
        """
        if (head is None) == (tail is None):
            raise InputError("Give either a head or a tail; the other is what is predicted.")
        if top < 1:
            raise InputError(f"top must be at least 1, not {top}.")
        side, entity = ("tail", head) if tail is None else ("head", tail)
        given, asked = SIDE_COLUMNS[side]
        triples = np.empty((len(self.data.entities), 3), np.int32)
        triples[:, given] = _id_of("entity", entity, self.data.entities)
        triples[:, RELATION] = _id_of("relation", relation, self.data.relations)
        triples[:, asked] = np.arange(len(triples))
        _, _, (scores,) = next(scored_blocks(self.data, self._block_scorer(), triples[:1], side))
        require_finite(scores)

        known = np.full(len(triples), None, object)
        for split in reversed(SPLITS):
            facts = self.data.ids[split]
            known[facts[query_keys(facts, side) == query_keys(triples[:1], side), asked]] = split
        order = np.argsort(-scores, kind="stable")
        best = (order if include_known else order[pd.isna(known[order])])[:top]
        answers = self.data.decode(triples[best])
        answers = answers.assign(score=scores[best], status=self._status(triples[best]))
        return answers.assign(known=known[best]) if include_known else answers

    def score(self, triples: pd.DataFrame | str | os.PathLike[str]) -> pd.DataFrame:
        """A row for each triple of a DataFrame or file, in order.

        A triple's score is that of its tail query. It is NaN where `status` names an unknown label.
        """
        if isinstance(triples, pd.DataFrame):
            labels = frame_triples(triples).set_axis(triples.index)
        else:
            labels = read_triples(Path(triples).expanduser())
        ids = self.data.encode(labels)
        rows = np.flatnonzero((ids >= 0).all(axis=1))
        if len(rows) < len(ids):
            logger.warning(
                "%d of %d rows have an unknown label, and no score.", len(ids) - len(rows), len(ids)
            )
        scores = np.full(len(ids), np.nan, np.float32)
        scores[rows] = self._tail_scores(ids[rows])
        return labels.assign(score=scores, status=self._status(ids))

    def entity_vectors(self) -> pd.DataFrame:
        """A row for each entity of training, by label. The parts of a sum stand side by side."""
        parts = [part for part in self.model.scorers if hasattr(part, "entities")]
        if not parts:
            raise InputError(f"{self._settings.model} has no entity vectors. Train a tensor model.")
        vectors = np.hstack([part.entities.table.numpy() for part in parts])
        return pd.DataFrame(vectors, index=self.data.entities[: len(vectors)])

    def save(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the run to a new or empty folder, or with `overwrite` over another run."""
        with folder.writing(Path(out).expanduser(), overwrite, self.data.source) as staging:
            storage.write(staging, self.model, self.data, self._settings, self._record)

    def _block_scorer(self) -> ScoreBlock:
        return self.model.block_scorer(len(self.data.entities))

    def _tail_scores(self, triples: np.ndarray) -> np.ndarray:
        scores = np.empty(len(triples), np.float32)
        for block, rows, found in scored_blocks(self.data, self._block_scorer(), triples, "tail"):
            scores[block] = found[rows, triples[block, TAIL]]
        require_finite(scores)
        return scores

    def _status(self, triples: np.ndarray) -> list[str]:
        """A label is `unknown` to the run, or `untrained` if only a held-out split has it."""
        facts = self.data.training_facts()
        untrained = triples >= [facts.entity_count, facts.relation_count, facts.entity_count]
        status = ["ok"] * len(triples)
        for row in np.flatnonzero(((triples < 0) | untrained).any(axis=1)):
            status[row] = ", ".join(
                f"{'untrained' if untrained[row, column] else 'unknown'} {name}"
                for column, name in enumerate(COLUMNS)
                if untrained[row, column] or triples[row, column] < 0
            )
        return status

    def __repr__(self) -> str:
        return f"<Run of {self._settings.model} on {self.data.name}: {self._record.epochs} epochs>"


def load(run: str | os.PathLike[str]) -> Run:
    """Open a run folder. A plugin's scorer must be imported first."""
    return Run(*storage.read(Path(run).expanduser()))


def _id_of(kind: str, label: object, labels: pd.Index) -> int:
    text = str(label).strip()
    require_known(kind, text, labels)
    return labels.get_loc(text)
