"""A trained model with its data, and the questions that it answers."""

import logging
import os
from collections.abc import Iterable
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from kbfactor.data.candidates import Choice, allowed_entities
from kbfactor.data.dataset import Dataset, Facts
from kbfactor.data.formats.files import ReadOptions
from kbfactor.data.formats.table import TableSource, cell_text
from kbfactor.data.reading.triples import read_triples
from kbfactor.data.sources import with_names
from kbfactor.errors import InputError
from kbfactor.inference import answers, exporting
from kbfactor.inference.discovery import sheet
from kbfactor.inference.new_facts import with_facts
from kbfactor.outputs import new_file, require_free
from kbfactor.ranking.metrics import Evaluation
from kbfactor.ranking.ranks import rank
from kbfactor.store import checkpoint, folder, run_files
from kbfactor.text import say

if TYPE_CHECKING:
    from kbfactor.inference.discovery.discoverer import Discoverer
    from kbfactor.inference.predictor import Predictor

logger = logging.getLogger(__name__)

MAX_DISCOVERED = 100_000


class Run:
    """Made by `train` and `load`. `model` is the Keras model, and `data` its `Dataset`."""

    def __init__(self, contents: run_files.RunState) -> None:
        self.model, self.data, self._settings, self._record, self._paths = contents

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting as it was used; `train(data, **run.settings)` repeats the run."""
        return asdict(self._settings)

    @property
    def summary(self) -> dict[str, Any]:
        """What `kbfactor train --json` prints."""
        inner = ("history", "calibrations", "discovery")
        record = {name: value for name, value in vars(self._record).items() if name not in inner}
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
        relation: str | None = None,
        heads: Choice = None,
        tails: Choice = None,
        sample: int | None = None,
    ) -> Evaluation:
        """Filtered metrics. `sides` defaults to the run's setting, and `relation` to its target.

        A re-ranker has learned from `valid`, so its figures there are out of fold. `heads` and
        `tails`, each a kind, a file or a list, choose the facts and their candidates. `sample` is
        as in `rank`.
        """
        self._require_held_out()
        if protocol == "old" and "f" not in self._settings.scorers:
            raise InputError(
                "The old protocol is for the model f or a sum with it, and this run's is "
                f"{self._settings.model}. Use the protocol kbi."
            )
        allowed, entities = allowed_entities(self.data, heads, tails), self.data.entities
        return rank(
            self.data,
            self._predictor.block_scorer(split == "valid", allowed),
            heads=None if heads is None else entities[allowed["head"]],
            tails=None if tails is None else entities[allowed["tail"]],
            split=split,
            sides=sides or self._settings.sides,
            protocol=protocol,
            ties=ties,
            sample=sample,
            relation=self._settings.target if relation is None else relation,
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
        explain: bool = False,
        facts: TableSource | None = None,
        heads: Choice = None,
        tails: Choice = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """The best answers to (head, relation, ?) or (?, relation, tail), best first.

        Facts of any split are left out. With `include_known` they stay, and the column `known`
        names their split. `explain` adds `evidence` and `reason`. `facts`, a DataFrame or a file,
        join the graph for this question, which may then be about an entity that only they have.
        `heads` and `tails`, each a kind, a file or a list, choose the candidates. The `reading`
        options are those of `score`.
        """
        if (head is None) == (tail is None):
            raise InputError("Give either a head or a tail; the other is what is predicted.")
        if top < 1:
            raise InputError(f"top must be at least 1, not {top}.")
        side, entity = ("tail", head) if tail is None else ("head", tail)
        entity = self.data.names.label_of("entity", cell_text(entity), self.data.entities)
        relation, known = self.data.relation_label(relation) or "", dict(self.data.ids)
        options = ReadOptions(**reading)
        if facts is None:
            predictor = self._predictor
        elif not self._paths:
            raise InputError(
                f"--facts needs paths, and this run's model is {self._settings.model}. Train the "
                "default model, or paths."
            )
        else:
            data, known["facts"] = with_facts(self.data, self._labels_of(facts, options, False))
            newcomer = entity not in self.data.entities[: self._facts.entity_count]
            hedged = newcomer or self._source == "embeddings"  # which cannot see the facts
            predictor = self._new_predictor("hedged" if hedged else self._source, data)
        allowed = allowed_entities(predictor.data, heads, tails, options.encoding)
        query = side, entity, relation, known, allowed
        triples, columns = answers.best(predictor, *query, top, include_known, explain)
        if not len(triples):
            logger.warning("Every candidate is a known answer. --include-known lists them.")
        status = answers.status(triples, self._facts, len(self.data.entities))
        self._warn_off_target([relation])
        return answers.table(predictor.data.decode(triples), columns, status, self.data.names)

    def score(self, triples: TableSource, *, explain: bool = False, **reading: Any) -> pd.DataFrame:
        """A row for each triple of a DataFrame or file, in order.

        A triple's score is that of its tail query. It is NaN where `status` names an unknown label.
        The `reading` options are `columns`, `encoding`, `sheet` and `skip_bad_rows`.
        """
        labels = self._labels_of(triples, ReadOptions(**reading), True)
        self._warn_off_target(labels["relation"].unique())
        ids = self.data.encode(labels)
        if unknown := (ids < 0).any(axis=1).sum():
            logger.warning("%d of %d rows have an unknown label, and no score.", unknown, len(ids))
        status = answers.status(ids, self._facts, len(self.data.entities))
        columns = answers.scored(self._predictor, ids, explain)
        return answers.table(labels, columns, status, self.data.names)

    def discover(
        self,
        *,
        relation: str | None = None,
        top: int = 100,
        explain: bool = False,
        heads: Choice = None,
        tails: Choice = None,
        max_per_entity: int | None = None,
        exclude: TableSource | Iterable[TableSource] | None = None,
        exhaustive: bool = False,
        out: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        progress: bool = False,
        **reading: Any,
    ) -> pd.DataFrame:
        """The likeliest missing facts of the whole KB, or of a `relation`: by default the target.

        `exclude` takes reviewed sheets, and `out` writes a new one, as .csv, .tsv or .xlsx. The
        other options are those of `predict`, and of `kbfactor discover --help`.
        """
        if not 1 <= top <= MAX_DISCOVERED or (max_per_entity is not None and max_per_entity < 1):
            raise InputError(f"top is from 1 to {MAX_DISCOVERED:,}, and max_per_entity at least 1.")
        place, sheets = None if out is None else Path(out).expanduser(), sheet.listed(exclude)
        if place:
            sheet.require_sheet_name(place)
            files = [x for x in (*sheets, heads, tails) if isinstance(x, str | os.PathLike)]
            require_free(place, overwrite, [*self.data.inputs, *map(Path, files)])
        data, options = self.data, ReadOptions(**reading)
        relation = data.relation_label(relation) or self._settings.target
        self._warn_off_target([relation or ""])
        triples, chances = self._discoverer.best(
            relation,
            top,
            partial(say, progress),
            allowed=allowed_entities(data, heads, tails, options.encoding),
            excluded=sheet.reviewed(sheets, data, options),
            per_entity=max_per_entity,
            exhaustive=exhaustive,
        )
        columns = answers.scored(self._predictor, triples, explain or bool(place))
        columns["probability"] = chances
        facts = answers.table(data.decode(triples), columns, ["ok"] * len(triples), data.names)
        if facts.empty:
            logger.warning(
                "Nothing is left to find: every fact that fits the relations' domains and these "
                "options is known or excluded.%s",
                f" {place} is not written." if place else "",
            )
        elif len(facts) < top:
            logger.warning("The search found only %s new facts.", f"{len(facts):,}")
        if place and len(facts):
            with new_file(place, overwrite) as staged:
                sheet.write_sheet(facts, staged)
        return facts

    def report(
        self,
        out: str | os.PathLike[str],
        *,
        top: int = 20,
        overwrite: bool = False,
        progress: bool = False,
    ) -> None:
        """Write one self-contained HTML page on the run, with its `top` new facts."""
        from kbfactor.report.page import write_report

        write_report(self, Path(out).expanduser(), top, overwrite, partial(say, progress))

    def entity_vectors(self) -> pd.DataFrame:
        """A row for each entity of training, by label. The parts of a sum stand side by side."""
        vectors = exporting.tables_of(self.model, self._settings.model)["entities"]
        return pd.DataFrame(vectors, index=self.data.entities[: len(vectors)])

    def save(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the run to a new or empty folder, or with `overwrite` over another run."""
        place = Path(out).expanduser()
        with folder.claimed(place, overwrite, self.data.inputs):
            with folder.staged(place) as staging:
                run_files.write(staging, self._contents)
            checkpoint.discard(place)

    def export(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the embeddings to a folder, as HDF5 and as TSV for the Embedding Projector."""
        model = self._settings.model
        tables = exporting.tables_of(self.model, model)
        exporting.export(tables, self.data, model, Path(out).expanduser(), overwrite)

    def _require_held_out(self) -> None:
        if self._record.all_facts:
            raise InputError(
                "This run trained with --all-facts, so no fact is held out, and any figure would "
                "only measure its memory. Evaluate a run trained without --all-facts."
            )

    def _warn_off_target(self, relations: Iterable[str]) -> None:
        if (target := self._settings.target) and set(relations) != {target}:
            logger.warning("This run aims at %s. Other relations' answers are unchecked.", target)

    def _labels_of(self, source: TableSource, options: ReadOptions, asked: bool) -> pd.DataFrame:
        """The triples of a table, which may give names in place of labels."""
        triples, data = read_triples(source, options, asked).triples, self.data
        index = source.index[triples.index] if isinstance(source, pd.DataFrame) else None
        triples = data.names.to_labels(triples, data.entities, data.relations)
        return triples.reset_index(drop=True) if index is None else triples.set_axis(index)

    @property
    def _contents(self) -> run_files.RunState:
        return run_files.RunState(self.model, self.data, self._settings, self._record, self._paths)

    @property
    def _source(self) -> str:
        return self._contents.source

    @cached_property
    def _facts(self) -> Facts:
        return self.data.training_facts()

    @cached_property
    def _predictor(self) -> "Predictor":
        return self._new_predictor(self._source, self.data)

    @cached_property
    def _discoverer(self) -> "Discoverer":
        from kbfactor.inference.discovery.discoverer import Discoverer

        return Discoverer(self._predictor, self._record.discovery)

    def _new_predictor(self, source: str, data: Dataset) -> "Predictor":
        from kbfactor.inference.predictor import Predictor

        return Predictor(self._contents, source, data)

    def _warm_up(self) -> None:
        """Build the graph and load the compiled loops, so that no question waits for them."""
        if self._source != "embeddings":
            relation = self._settings.target or self.data.relations[0]
            for side in ("head", "tail"):
                query: Any = {side: self.data.entities[0], "relation": relation}
                self.predict(**query, top=1, include_known=True, explain=True)

    def __repr__(self) -> str:
        return f"<Run of {self._settings.model} on {self.data.name}: {self._record.epochs} epochs>"


def load(run: str | os.PathLike[str], *, names: TableSource | None = None) -> Run:
    """Open a run folder, perhaps with more `names`. A plugin's scorer must be imported first."""
    contents = run_files.read(Path(run).expanduser())
    if names is not None:
        contents = contents._replace(data=with_names(contents.data, names, ReadOptions()))
    opened = Run(contents)
    opened._warm_up()
    return opened
