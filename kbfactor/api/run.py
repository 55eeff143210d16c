"""`Run` and `load`: a trained model with its data, and the questions that it answers."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import log_progress
from kbfactor.core.workers import current_workers, on_ray
from kbfactor.data import arguments
from kbfactor.data.candidates import Choice, allowed_entities
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.files import ReadOptions
from kbfactor.data.formats.table import TableSource, listed
from kbfactor.inference import answers, exporting, questions
from kbfactor.inference.answers import Wishes
from kbfactor.inference.evaluation import evaluate, evaluate_file
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.reasons.explaining import Labels, path_choice
from kbfactor.ranking.metrics import Evaluation
from kbfactor.reranker.embeddings.interface import Embeddings
from kbfactor.reranker.embeddings.model import ArrayModel
from kbfactor.store import checkpoint, folder, run_files
from kbfactor.store.paths_file import pretrained_network
from kbfactor.store.state import RunState
from kbfactor.store.verdicts import write_verdicts

if TYPE_CHECKING:
    from kbfactor.models.adapter import KerasEmbeddings

logger = logging.getLogger(__name__)

_REVIEW_WAIT = 10  # seconds, for another reviewer's verdicts to be stored


class Run:
    """A trained model with its data. `train` and `load` make one.

    Questions take and give labels, and several threads may ask at once. With the built-in models
    on a CPU, no question imports Keras or TensorFlow.

    Example:
        ```python
        run = kbfactor.load("runs/geo")
        run.predict(head="France", relation="borders", top=3)
        ```
    """

    def __init__(self, state: RunState, place: Path | None = None) -> None:
        self._ready = Predictor(state)
        self._place = place and place.resolve()  # its folder
        self._own_verdicts: Path | None = None  # for a run that is served and has no folder
        self._held: KerasEmbeddings | None = None  # the model, once the user has asked for it
        self._checksum: int | None = None  # of its weights when `_ready` was made

    @property
    def data(self) -> Dataset:
        """The facts in their splits, with their labels."""
        return self._ready.data

    @property
    def model(self) -> Any:
        """The embeddings as a `keras.Model`, which maps rows of ids to scores.

        It is built when it is first used, which imports TensorFlow. From then on it is what scores,
        so a change to its weights changes the run's answers.
        """
        if not self._held:
            self.model = as_keras(self._ready.run.embeddings)
        assert self._held
        return self._held.model

    @model.setter
    def model(self, model: Any) -> None:
        from kbfactor.models.adapter import KerasEmbeddings

        self._held, self._checksum = KerasEmbeddings(model), None

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting as it was used. `train(data, **run.settings)` repeats the run."""
        return asdict(self._ready.run.settings)

    @property
    def summary(self) -> dict[str, Any]:
        """What happened in training, as `kbfactor train --json` prints it."""
        return self._ready.run.overview()

    @property
    def history(self) -> pd.DataFrame:
        """A row for each epoch. `valid_mrr` is NaN where there was no check."""
        return self._ready.run.summary.history_table()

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
        facts: TableSource | None = None,
        test: TableSource | None = None,
        ray: str | None = None,
        **reading: Any,
    ) -> Evaluation:
        """Measure how highly the run ranks the facts that were held out of training.

        Args:
            split: `test` or `valid`. A re-ranker learns from `valid`, so each query there is scored
                by the network that was fitted without it.
            sides: `tail`, `head` or `both`: the end of each fact that is asked for. The default is
                the run's setting.
            protocol: `kbi`, or `old` for a model with F.
            ties: `expected`, `mean-rank` or `worst`.
            relation: Rank only this relation's facts. The default is the run's target, if any.
            heads: Rank only facts with these heads, and only among them: a kind, a file or a list.
            tails: The same for tails.
            sample: The most facts to rank, or 0 for all. By default only a very large job is
                sampled.
            facts: A file or DataFrame of triples that join the graph, as in `predict`. They may be
                a whole new graph with the same relations.
            test: A file or DataFrame of facts to rank, in place of the run's own test split.
            ray: Share the work out on Ray: `local`, or a cluster's `HOST:PORT`. The result is the
                same.
            **reading: How to read those files: `columns`, `encoding`, `sheet` and `skip_bad_rows`.

        Returns:
            The metrics, with the rank of each query's answer.

        Example:
            ```python
            print(run.evaluate().mrr)
            ```
        """
        relation = arguments.one_label("Run.evaluate", "relation", relation)
        choices: dict[str, Any] = {"protocol": protocol, "ties": ties, "sample": sample}
        options = arguments.read_options("Run.evaluate", reading)
        if facts is None and test is None:
            with on_ray(ray):
                predictor = self._ranking_predictor()
                return evaluate(predictor, split, sides, relation, heads, tails, **choices)
        if test is None or split != "test" or protocol != "kbi":
            raise InputError(
                "--facts needs --test, the facts to rank. Both go only with the test split and the "
                "protocol kbi."
            )
        predictor = self._predictor_with(facts, options)
        choices |= {
            "sides": sides or self.settings["sides"],
            "relation": relation or self.settings["target"],
        }
        asked = questions.triples(predictor.data, test, options, as_questions=False)
        with on_ray(ray):
            _require_spreadable(predictor)
            return evaluate_file(predictor, asked, heads=heads, tails=tails, **choices)

    def predict(
        self,
        *,
        relation: str | None = None,
        head: str | None = None,
        tail: str | None = None,
        top: int = 10,
        include_known: bool = False,
        explain: bool = False,
        facts: TableSource | None = None,
        heads: Choice = None,
        tails: Choice = None,
        nodes: TableSource | None = None,
        attributes: TableSource | None = None,
        via: Labels = None,
        avoid: Labels = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """List the likeliest new answers to one question.

        Give two of `head`, `relation` and `tail`, by label or by name. The third is predicted.

        Args:
            relation: The relation to ask about.
            head: The entity that the fact starts from.
            tail: The entity that the fact ends at.
            top: The number of answers.
            include_known: Also list the facts that the data has. The column `known` then names
                each one's split.
            explain: Add the columns `evidence` and `reason`, with the rules behind each answer.
            facts: A file or DataFrame of triples that join the graph for this call. The question
                may be about an entity that only they have.
            heads: Allow only these entities as heads: a kind, a file or a list.
            tails: The same for tails.
            nodes: A table that describes entities, with the columns that training had. It may add
                entities that have no fact.
            attributes: The same, as rows of entity, attribute and value.
            via: List only answers that a path reaches through one of these kinds or relations.
            avoid: List only answers that a path reaches without these relations.
            **reading: How to read a file: `columns`, `encoding`, `sheet` and `skip_bad_rows`.

        Returns:
            A row for each answer, best first, with `head`, `relation`, `tail`, `score` and
                `status`. A calibrated run adds `probability`.

        Example:
            ```python
            run.predict(head="France", relation="borders", explain=True)
            run.predict(head="Peru", tail="Lima")
            ```
        """
        asked = {"head": head, "relation": relation, "tail": tail}
        asked = {name: arguments.one_label("Run.predict", name, own) for name, own in asked.items()}
        if sum(label is None for label in asked.values()) != 1:
            raise InputError(
                "predict needs two of head, relation and tail, and predicts the third. Give a "
                "relation with either a head or a tail, or give a head and a tail."
            )
        options = arguments.read_options("Run.predict", reading)
        predictor = self._predictor_with(facts, options, nodes, attributes)
        wishes = _wishes(predictor, top, include_known, explain, heads, tails, options, via, avoid)
        rows = self._predictions(predictor, questions.one_question(predictor.data, asked), wishes)
        if rows["score"].isna().all():
            known = "Every candidate is a known answer. --include-known lists them."
            logger.warning("No likely answer has such a path." if wishes.paths else known)
            rows = rows[:0]
        return rows.drop(columns="query")

    def predict_many(
        self,
        queries: TableSource,
        *,
        top: int = 10,
        include_known: bool = False,
        explain: bool = False,
        facts: TableSource | None = None,
        heads: Choice = None,
        tails: Choice = None,
        nodes: TableSource | None = None,
        attributes: TableSource | None = None,
        via: Labels = None,
        avoid: Labels = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Answer many questions at once, which is much faster than a loop over `predict`.

        Args:
            queries: A file, a DataFrame or a list of (head, relation, tail) rows. In each row, the
                part to predict is `?`, empty or None.
            top: The number of answers to each question.
            include_known: As in `predict`.
            explain: As in `predict`.
            facts: As in `predict`.
            heads: As in `predict`.
            tails: As in `predict`.
            nodes: As in `predict`.
            attributes: As in `predict`.
            via: As in `predict`.
            avoid: As in `predict`.
            **reading: How to read the files: `columns`, `encoding`, `sheet` and `skip_bad_rows`.

        Returns:
            The rows of `predict`, with `query`: the question's row number, from 1. A question with
                an unknown label gets one row, whose `status` says so.

        Example:
            ```python
            run.predict_many([("France", "borders", "?"), ("?", "currency", "Euro")], top=3)
            ```
        """
        options = arguments.read_options("Run.predict_many", reading)
        predictor = self._predictor_with(facts, options, nodes, attributes)
        wishes = _wishes(predictor, top, include_known, explain, heads, tails, options, via, avoid)
        rows = self._predictions(
            predictor, questions.questions(predictor.data, queries, options), wishes
        )
        if unanswered := rows["score"].isna().sum():
            counts = unanswered, rows["query"].max()
            logger.warning("%d of %d questions have no answer. Their status says why.", *counts)
        return rows

    def score(
        self,
        triples: TableSource,
        *,
        explain: bool = False,
        facts: TableSource | None = None,
        nodes: TableSource | None = None,
        attributes: TableSource | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Score some triples. A triple's score is that of its tail, given its head and relation.

        Args:
            triples: A file or DataFrame of (head, relation, tail) rows.
            explain: Add the columns `evidence` and `reason`, with the rules behind each triple.
            facts: As in `predict`.
            nodes: As in `predict`.
            attributes: As in `predict`.
            **reading: How to read the files: `columns`, `encoding`, `sheet` and `skip_bad_rows`.

        Returns:
            A row for each triple, in order, with the columns of `predict`. The score is NaN where
                `status` names an unknown label.

        Example:
            ```python
            run.score("claims.csv", explain=True)
            ```
        """
        options = arguments.read_options("Run.score", reading)
        predictor = self._predictor_with(facts, options, nodes, attributes)
        asked = questions.triples(predictor.data, triples, options, as_questions=True)
        self._warn_off_target(asked["relation"])
        rows = answers.scored(predictor, asked, explain)
        answers.note_stated_facts(predictor, rows)
        if unknown := rows["score"].isna().sum():
            logger.warning("%d of %d rows have an unknown label, and no score.", unknown, len(rows))
        return rows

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
        missing_share: float | None = None,
        novel: bool = False,
        via: Labels = None,
        avoid: Labels = None,
        entity: str | None = None,
        out: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        progress: bool = False,
        ray: str | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Search the whole knowledge base for its likeliest missing facts.

        Args:
            relation: Search only this relation. The default is the run's target, or else all.
            top: The number of facts, up to 100,000.
            explain: Add the columns `evidence` and `reason`, with the rules behind each fact.
            heads: Allow only these entities as heads: a kind, a file or a list.
            tails: The same for tails.
            max_per_entity: The most facts about any one entity.
            exclude: One or more reviewed sheets, whose facts are left out.
            exhaustive: Ask every query. This is only quick on a small graph.
            missing_share: The share of its true facts that the graph is taken to lack, until
                verdicts say otherwise. The default is 0.1.
            novel: Favour facts about entities that have no known answer for the relation.
            via: List only facts that have a path through one of these kinds or relations.
            avoid: List only facts that have a path without these relations.
            entity: List only facts that have this entity at either end.
            out: Also write a sheet to review, whose name ends in `.csv`, `.tsv` or `.xlsx`. For a
                store, end it in `.parquet`, `.ttl`, `.nt` or `.neo4j.csv`.
            overwrite: Replace that file if it exists.
            progress: Report each stage on standard error.
            ray: As in `evaluate`.
            **reading: How to read the files: `columns`, `encoding`, `sheet` and `skip_bad_rows`.

        Returns:
            A row for each fact, the likeliest first, with the columns of `predict`.

        Example:
            ```python
            run.discover(top=50, out="review.xlsx")
            ```
        """
        from kbfactor.curation.discovery.finder import Request, find_leads

        relation = arguments.one_label("Run.discover", "relation", relation)
        options = arguments.read_options("Run.discover", reading)
        relation = self.data.relation_label(relation) or self._ready.run.settings.target
        self._warn_off_target([relation or ""])
        request = Request(
            relation,
            top,
            explain,
            heads,
            tails,
            max_per_entity,
            exclude,
            exhaustive,
            missing_share,
            novel,
            via,
            avoid,
            self.data.entity_label(arguments.one_label("Run.discover", "entity", entity)),
        )
        place = None if out is None else Path(out).expanduser()
        with on_ray(ray):
            predictor = self._ranking_predictor()
            return find_leads(
                predictor, request, options, place, overwrite, partial(log_progress, progress)
            )

    def audit(
        self,
        *,
        relation: str | None = None,
        entity: str | None = None,
        top: int = 100,
        explain: bool = False,
        out: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        progress: bool = False,
        ray: str | None = None,
    ) -> pd.DataFrame:
        """Find the stated facts that are most likely to be wrong, in all splits.

        Each is judged by the rest of the graph, without itself and its mirror.

        Args:
            relation: List only this relation's facts.
            entity: List only facts that have this entity at either end.
            top: The number of facts.
            explain: Add the column `reason`, with what speaks against each fact.
            out: Also write a sheet to review. Its name ends in `.csv`, `.tsv` or `.xlsx`.
            overwrite: Replace that file if it exists.
            progress: Report each stage on standard error.
            ray: As in `evaluate`.

        Returns:
            A row for each fact, the most doubtful first, with `head`, `relation`, `tail` and
                `doubt`. `new_head` or `new_tail` holds a likely replacement, if there is one.

        Example:
            ```python
            run.audit(top=50, out="doubts.xlsx")
            ```
        """
        from kbfactor.curation.audit.finder import find_doubts

        relation = self.data.relation_label(arguments.one_label("Run.audit", "relation", relation))
        entity = self.data.entity_label(arguments.one_label("Run.audit", "entity", entity))
        asked = (
            relation,
            top,
            explain or bool(out),
            pretrained_network,
            partial(log_progress, progress),
        )
        find = partial(find_doubts, self._predictor(), *asked, entity)
        with on_ray(ray):
            return self._sheet(find, top, out, overwrite)

    def duplicates(
        self,
        *,
        top: int = 100,
        explain: bool = False,
        out: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """Find pairs of entities that are likely one, by their names, surroundings and attributes.

        Args:
            top: The number of pairs.
            explain: Add the column `reason`.
            out: Also write a sheet to review. Its name ends in `.csv`, `.tsv` or `.xlsx`.
            overwrite: Replace that file if it exists.

        Returns:
            A row for each pair, the likeliest first, with `first`, `second` and a `score` from 0
                to 1.

        Example:
            ```python
            run.duplicates(top=20, explain=True)
            ```
        """
        from kbfactor.curation.duplicates.finder import Finder

        find = partial(self._predictor().once(Finder).best, top, explain or bool(out))
        return self._sheet(find, top, out, overwrite)

    def review(
        self, *sheets: TableSource | Iterable[TableSource], **reading: Any
    ) -> dict[str, int]:
        """Store the verdicts of some sheets in the run, whose answers then follow them.

        A run that has a folder saves them there at once. They never change `evaluate`.

        Args:
            *sheets: Files or DataFrames with yes, no or unsure in the column `verdict`. Where
                verdicts conflict, the later one counts.
            **reading: How to read the files: `columns`, `encoding`, `sheet` and `skip_bad_rows`.

        Returns:
            How many rows of the sheets are `accepted`, `rejected` and `unsure`, how many verdicts
                that `changed`, and how many the run has `stored`.

        Example:
            ```python
            run.review("review.xlsx")
            ```
        """
        from kbfactor.curation.review import review

        options, predictor = arguments.read_options("Run.review", reading), self._predictor()
        place, file = self._place, self._verdicts_file
        if not (sources := [source for own in sheets for source in listed(own)]):
            raise InputError("review needs a sheet, such as one that `discover --out` wrote.")
        if place and not folder.is_run(place):
            raise InputError(f"{place} no longer holds this run. Save it first, or load it again.")
        with folder.locked(file.parent, _REVIEW_WAIT) if file else nullcontext():
            earlier = run_files.stored_verdicts(file) if file else predictor.run.verdicts
            verdicts, counts = review(predictor, earlier, sources, options)
            if file and verdicts != earlier:
                write_verdicts(file, verdicts)
            predictor.take_verdicts(verdicts)
        return counts

    def report(
        self,
        out: str | os.PathLike[str],
        *,
        top: int = 20,
        missing_share: float | None = None,
        overwrite: bool = False,
        progress: bool = False,
    ) -> None:
        """Write one self-contained HTML page that says how far to trust the run.

        Args:
            out: The page's file. Its name ends in `.html`.
            top: The number of new facts to show, and the most doubts and duplicates.
            missing_share: As in `discover`.
            overwrite: Replace that file if it exists.
            progress: Report each stage on standard error.
        """
        from kbfactor.api.report.page import write_report

        place = Path(out).expanduser()
        write_report(
            self._ranking_predictor(),
            place,
            top,
            missing_share,
            overwrite,
            partial(log_progress, progress),
        )

    def entity_vectors(self) -> pd.DataFrame:
        """The embeddings of the entities of training.

        Returns:
            A row for each entity, indexed by its label. The parts of a sum stand side by side.
        """
        vectors = exporting.tables_of(self._state)["entities"]
        return pd.DataFrame(vectors, index=self.data.entities[: len(vectors)])

    def save(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the run to a folder, which `load` can open.

        Args:
            out: A new or empty folder.
            overwrite: Replace the run that the folder holds, if it holds one.
        """
        place, state = Path(out).expanduser(), self._state
        with folder.claimed(place, overwrite, self.data.inputs):
            with folder.staged(place) as staging:
                run_files.write(staging, state, as_keras)
            checkpoint.discard(place)
        self._place = self._place if self._place and folder.is_run(self._place) else place.resolve()

    def export(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        accepted: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the embeddings, or the facts that a curator has accepted, for other programs.

        Args:
            out: A folder for the embeddings, as HDF5 and as TSV for the Embedding Projector.
            accepted: A file for the accepted facts. Its name ends in `.parquet`, `.ttl`, `.nt`,
                `.neo4j.csv`, `.csv`, `.tsv` or `.xlsx`. The stated facts that were rejected go to
                a second file, which has `.removals` before that ending.
            overwrite: Replace those files if they exist.

        Example:
            ```python
            run.export(accepted="accepted.ttl")
            ```
        """
        from kbfactor.curation.write_back import write_back

        if (out is None) == (accepted is None):
            raise InputError(
                "Give either --out DIR for the embeddings, or --accepted FILE for accepted facts."
            )
        if accepted is not None:
            write_back(self._state, Path(accepted).expanduser(), overwrite)
        if out is not None:
            exporting.export(self._state, Path(out).expanduser(), overwrite)

    def __repr__(self) -> str:
        run = self._ready.run
        return f"<Run of {run.settings.model} on {run.data.name}: {run.summary.epochs} epochs>"

    @property
    def _verdicts_file(self) -> Path | None:
        return self._place / folder.VERDICTS_FILE if self._place else self._own_verdicts

    @property
    def _state(self) -> RunState:
        return self._predictor().run

    def _predictor(self) -> Predictor:
        """The prepared run. It is prepared again if the user has changed the model's weights."""
        if self._held and (checksum := self._held.checksum()) != self._checksum:
            self._ready = Predictor(self._ready.run._replace(embeddings=self._held))
            self._checksum = checksum
        return self._ready

    def _ranking_predictor(self) -> Predictor:
        """A job of many queries is worth the wait for Keras, if that can then use a GPU."""
        may_have_gpu = shutil.which("nvidia-smi") or os.environ.get("KBFACTOR_GPU_PATH") == "1"
        if may_have_gpu and not self._held and not current_workers().nodes:
            from kbfactor.models.backend import off_cpu

            if off_cpu():
                self.model = self.model
        return _require_spreadable(self._predictor())

    def _predictor_with(
        self,
        facts: TableSource | None,
        options: ReadOptions,
        nodes: Any = None,
        attributes: Any = None,
    ) -> Predictor:
        if facts is None and nodes is None and attributes is None:
            return self._predictor()
        data = questions.described(self._state, nodes, attributes, options)
        added = (
            None if facts is None else questions.triples(data, facts, options, as_questions=False)
        )
        return Predictor(self._state, added, data)

    def _sheet(
        self, find: Callable[[], pd.DataFrame], top: int, out: Any, overwrite: bool
    ) -> pd.DataFrame:
        from kbfactor.curation import sheets as sheet

        arguments.require_count("top", top)
        place = None if out is None else Path(out).expanduser()
        sheet.require_place(place, overwrite, self.data.inputs)
        if (rows := find()).empty:
            logger.warning("Nothing is left to list.%s", f" {out} is not written." if out else "")
        sheet.save(rows, place, overwrite)
        return rows

    def _predictions(
        self, predictor: Predictor, asked: pd.DataFrame, wishes: Wishes
    ) -> pd.DataFrame:
        self._warn_off_target(asked["relation"])
        rows = answers.predictions(predictor, asked, wishes)
        answers.note_known_answers(predictor, asked, rows)
        return rows

    def _warn_off_target(self, relations: Iterable[str]) -> None:
        if (target := self._ready.run.settings.target) and set(relations) != {target}:
            logger.warning("This run aims at %s. Other relations' answers are unchecked.", target)


def _require_spreadable(predictor: Predictor) -> Predictor:
    if current_workers().nodes and not isinstance(predictor.run.embeddings, ArrayModel):
        raise InputError(
            "Ray's workers score without Keras, so they cannot use a plugin's scorer, or a model "
            "that was taken through `run.model`. Leave --ray out, or load the run again."
        )
    return predictor


def _wishes(
    predictor: Predictor,
    top: int,
    include_known: bool,
    explain: bool,
    heads: Choice,
    tails: Choice,
    options: ReadOptions,
    via: Labels,
    avoid: Labels,
) -> Wishes:
    arguments.require_count("top", top)
    allowed = allowed_entities(predictor.data, heads, tails, options.encoding)
    paths = path_choice(predictor.data, predictor.scorer.ranker, via, avoid)
    return Wishes(top, include_known, explain, allowed, paths)


def load(run: str | os.PathLike[str], *, names: TableSource | None = None) -> Run:
    """Open a saved run.

    Args:
        run: The folder that `train` or `Run.save` wrote. If the model has a plugin's scorer, import
            the plugin first.
        names: A file or DataFrame of id, name and perhaps kind, to add to the run's own names.

    Returns:
        The run, ready to answer.

    Example:
        ```python
        run = kbfactor.load("runs/geo")
        ```
    """
    opened = open_run(run, names)
    answers.warm_up(opened._predictor())
    return opened


def open_run(run: str | os.PathLike[str], names: TableSource | None = None) -> Run:
    """`load` for a single command, which prepares only what its question turns out to need."""
    state = run_files.read(Path(run).expanduser(), _load_with_plugins)
    if names is not None:
        from kbfactor.data.sources import with_names

        state = state._replace(data=with_names(state.data, names, ReadOptions()))
    return Run(state, Path(run).expanduser())


def as_keras(embeddings: Embeddings) -> Any:
    """`adapter.as_keras`, which is imported only if it is needed."""
    from kbfactor.models import adapter

    return adapter.as_keras(embeddings)


def _load_with_plugins(path: Path, modules: dict[str, str]) -> Embeddings:
    from kbfactor.models.adapter import load_with_plugins

    return load_with_plugins(path, modules)
