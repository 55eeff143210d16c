"""From embeddings and facts to the rules, the re-rankers, and their figures on validation."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from kbfactor.core.budget import Budget
from kbfactor.core.settings import Settings
from kbfactor.core.text import log_progress
from kbfactor.data.dataset import Dataset
from kbfactor.models.adapter import for_scoring
from kbfactor.models.model import Model
from kbfactor.ranking.held_out import Block, first_blocks
from kbfactor.reranker.features.counts import IN_REHEARSAL
from kbfactor.reranker.fitting import new_entities
from kbfactor.reranker.fitting.examples import (
    NEGATIVES,
    NO_FOLD,
    Examples,
    examples_of,
    join,
    shortlists_of,
)
from kbfactor.reranker.fitting.network import fit_network
from kbfactor.reranker.nodes.index import NodeIndex
from kbfactor.reranker.reranker import Network, Reranker
from kbfactor.reranker.weights import (
    NEW_ENTITIES,
    PATHS,
    PRETRAINED,
    WITHOUT_NODES,
    RerankerWeights,
    network_name,
)
from kbfactor.store.paths_file import pretrained_curves, pretrained_network
from kbfactor.store.state import TrainingSummary
from kbfactor.training.reranker.rehearsal import EvidenceModels, rehearse
from kbfactor.training.reranker.tower import with_tower
from kbfactor.training.reranker.validation import (
    ListedBlock,
    ValidationResult,
    judge,
    list_blocks,
    validation_blocks,
)

logger = logging.getLogger(__name__)

_ENOUGH_FACTS = 50  # of validation, to ask for proof of a gain
_MAX_QUERIES = 25_000  # their lists take about a gigabyte
_FEW_QUERIES = 4000  # for a check, and for the network that only measures what node data adds
_LARGE = 20_000  # facts
_NEW_ENTITY_QUERIES = 10_000  # in a large graph
_REHEARSED_EPOCHS = 0.4  # as a share of those that the real fit kept
# The shares of `--minutes` by which each stage ends.
EMBEDDINGS_END = 0.45
_RULES_END = 0.52
_LISTS_END = 0.8
_NETWORK_END = 0.92

Item = TypeVar("Item")


@dataclass
class _TrainingSet:
    """What one network learns from, with the validation lists on which it is then judged."""

    reranker: Reranker
    max_queries: int  # queries from validation, and from each rehearsal
    examples: list[Examples] = field(default_factory=list)
    validation: list[ListedBlock] = field(default_factory=list)


@dataclass(frozen=True)
class Trainer:
    """Fits a run's re-ranker. `data` comes without its test split."""

    data: Dataset
    settings: Settings
    budget: Budget
    progress: bool

    def fit(
        self, model: Model, summary: TrainingSummary, nodes: NodeIndex | None
    ) -> tuple[RerankerWeights, TrainingSummary]:
        """Return the re-ranker's weights, and the summary with its `paths` and calibrations."""
        settings = self.settings
        evidence = self._fit_evidence(model, nodes)
        blocks = validation_blocks(self.data, settings.seed, _MAX_QUERIES)
        name = network_name(evidence.embeddings)
        training_sets = {name: _TrainingSet(evidence.reranker(settings.shortlist), 10**9)}
        if nodes:
            plain = replace(evidence, nodes=None).reranker(settings.shortlist)
            training_sets[WITHOUT_NODES] = _TrainingSet(plain, _FEW_QUERIES)
        query_count = sum(len(block.queries) for block in blocks)
        log_progress(self.progress, f"Walking paths for {query_count:,} queries.")
        for training_set in training_sets.values():
            self._add_validation(training_set, blocks)
        rehearsals = self._rehearse(training_sets, nodes, summary.fresh_epochs)

        log_progress(self.progress, "Fitting the re-ranker.")
        networks = {
            key: self._fit_network(training_set) for key, training_set in training_sets.items()
        }
        reranker = replace(training_sets[name].reranker, network=networks[name])
        validation = judge(self.data, reranker, training_sets[name].validation, settings.calibrate)
        report = self._report(evidence, validation) | {"rehearsals": rehearsals}
        report |= self._decide_use(evidence, validation, report)
        curves = {}
        if settings.calibrate:
            curves[PRETRAINED] = pretrained_curves()["calibrations"][PATHS]
        if report["used"]:
            summary = replace(summary, valid_mrr=report["valid_mrr_with"])
            if validation.calibration:
                curves[name] = validation.calibration._asdict()
            if evidence.nodes:
                log_progress(self.progress, "Learning to place new entities.")
                out_of_time = self.budget.until(1)
                networks |= fit_for_new_entities(self.data, settings, evidence.nodes, out_of_time)
        else:
            networks.clear()
        networks[PRETRAINED] = pretrained_network(evidence.index.directed_count)
        weights = RerankerWeights(networks=networks, **evidence.learned)
        return weights, replace(summary, paths=report, calibrations=curves)

    def recheck(
        self, model: Model, summary: TrainingSummary, paths: RerankerWeights
    ) -> tuple[RerankerWeights, TrainingSummary]:
        """Return what `fit` does, but keep an earlier run's networks and its choice to use them.

        The rules and the calibration are new.
        """
        settings = self.settings
        evidence = self._fit_evidence(model, None)
        validation = ValidationResult()
        if summary.uses_reranker:
            log_progress(self.progress, "Checking the earlier run's re-ranker.")
            reranker = paths.reranker(evidence.index, settings.shortlist, evidence.embeddings)
            blocks = validation_blocks(self.data, settings.seed, _FEW_QUERIES)
            listed = list(list_blocks(self.data, reranker, blocks))
            validation = judge(self.data, reranker, listed, settings.calibrate)
            summary = replace(summary, valid_mrr=validation.mrr(validation.after, settings.sides))
        if validation.calibration:
            curve = {network_name(evidence.embeddings): validation.calibration._asdict()}
            summary = replace(summary, calibrations=summary.calibrations | curve)
        report = (summary.paths or {}) | self._report(evidence, validation) | {"rehearsals": 0}
        return replace(paths, **evidence.learned), replace(summary, paths=report)

    def _fit_evidence(self, model: Model, nodes: NodeIndex | None) -> EvidenceModels:
        log_progress(self.progress, "Mining rules.")
        embeddings = for_scoring(model) if model.corrupts else None
        return EvidenceModels.of(
            self.data.training_facts(),
            self.settings,
            embeddings,
            nodes,
            out_of_time=self.budget.until(_RULES_END),
            progress=self.progress,
        )

    @property
    def _negatives(self) -> int:
        """The count in an example. A long list needs more, unless the graph is too large for it."""
        wanted = self.settings.shortlist // 3 if self.settings.rehearsals else 0
        return int(np.clip(wanted, NEGATIVES, 2 * NEGATIVES))

    def _add_validation(self, training_set: _TrainingSet, blocks: list[Block]) -> None:
        """Add the lists and the examples of as many blocks of validation as time allows."""
        random = np.random.default_rng(self.settings.seed)
        reranker = training_set.reranker
        blocks = first_blocks(blocks, training_set.max_queries)
        for listed in self._in_time(list_blocks(self.data, reranker, blocks)):
            folds = reranker.folds(listed.block.queries)
            training_set.validation.append(listed)
            examples = examples_of(listed.block, listed.lists, folds, random, self._negatives)
            training_set.examples.append(examples)

    def _add_rehearsed(
        self, training_set: _TrainingSet, reranker: Reranker, blocks: list[Block]
    ) -> None:
        """Add the examples of as many blocks of a rehearsal as time allows."""
        random = np.random.default_rng(self.settings.seed)
        blocks = first_blocks(blocks, training_set.max_queries)
        listed = zip(blocks, shortlists_of(reranker, blocks), strict=True)
        for block, lists in self._in_time(listed):
            lists.feature(IN_REHEARSAL)[:] = 0  # the log of 1
            folds = np.full(len(block.queries), NO_FOLD)
            training_set.examples.append(examples_of(block, lists, folds, random, self._negatives))

    def _in_time(self, blocks: Iterable[Item]) -> Iterator[Item]:
        """Yield the blocks until the time for lists is up."""
        out_of_time = self.budget.until(_LISTS_END)
        for count, block in enumerate(blocks, 1):
            yield block
            if count % 2 == 0 and out_of_time():  # both sides have had their turn
                return

    def _rehearse(
        self, training_sets: dict[str, _TrainingSet], nodes: NodeIndex | None, fresh_epochs: int
    ) -> int:
        """Add the examples of each rehearsal, and return the number that time allowed.

        A rehearsal starts from nothing, so it takes a share of the epochs of a fit from scratch.
        """
        settings = self.settings
        budget = self.budget
        out_of_time = budget.until(_LISTS_END)
        epochs = math.ceil(_REHEARSED_EPOCHS * fresh_epochs)
        seconds = 0.6 * budget.spent  # a guess, from what the real fit took
        for done in range(settings.rehearsals):
            if out_of_time(seconds):
                return done
            log_progress(
                self.progress,
                f"Rehearsal {done + 1}/{settings.rehearsals}: a fit with some facts hidden.",
            )
            started = budget.spent
            seed = (settings.seed + 7919 * (done + 1)) % 2**32
            shorter = replace(settings, epochs=epochs, seed=seed)
            evidence, blocks = rehearse(self.data, shorter, nodes, out_of_time)
            for name, training_set in training_sets.items():
                seen = replace(evidence, nodes=None) if name == WITHOUT_NODES else evidence
                self._add_rehearsed(training_set, seen.reranker(settings.shortlist), blocks)
            seconds = budget.spent - started
        return settings.rehearsals

    def _fit_network(self, training_set: _TrainingSet) -> Network:
        """Return the fitted network, or the pretrained one if there is nothing to learn from."""
        shortlister = training_set.reranker.shortlister
        pretrained = pretrained_network(shortlister.index.directed_count)
        if not sum(len(part.folds) for part in training_set.examples):
            return pretrained._replace(sources=shortlister.sources)
        arrays = fit_network(
            join(training_set.examples),
            shortlister.names,
            directed_count=shortlister.index.directed_count,
            seed=self.settings.seed,
            out_of_time=self.budget.until(_NETWORK_END),
            pretrained=pretrained,
            # A large graph has no rehearsal, so its examples are few and dear beside the fit.
            is_long=not self.settings.rehearsals,
        )
        return Network(shortlister.names, arrays, shortlister.sources)

    def _report(self, evidence: EvidenceModels, validation: ValidationResult) -> dict[str, Any]:
        """Return the count of rules, and the validation MRR without and with the re-ranker."""
        sides = self.settings.sides
        without = validation.mrr(validation.before, sides) if evidence.embeddings else None
        return {
            "rules": len(evidence.index.rules.keys),
            "valid_mrr_without": without,
            "valid_mrr_with": validation.mrr(validation.after, sides),
        }

    def _decide_use(
        self, evidence: EvidenceModels, validation: ValidationResult, report: dict[str, Any]
    ) -> dict[str, Any]:
        """Return whether the re-ranker is `used`, and a `note` if it is not.

        A few queries can seldom prove a gain, so with those only a loss counts against it.
        """
        is_lenient = (
            self.settings.target or evidence.nodes or len(self.data.ids["valid"]) < _ENOUGH_FACTS
        )
        if report["valid_mrr_without"] is None or validation.gains(-1 if is_lenient else 1):
            return {"used": True, "note": None}
        note = (
            f"Paths give no clear gain on validation (MRR {report['valid_mrr_with']:.4f} with them "
            f"and {report['valid_mrr_without']:.4f} without), so the embeddings rank alone."
        )
        logger.warning(note)
        return {"used": False, "note": note}


def fit_for_new_entities(
    data: Dataset, settings: Settings, nodes: NodeIndex, out_of_time: Callable[[], bool]
) -> dict[str, Network]:
    """Return the network for the entities that are in no fact, under its name."""
    is_large = len(data.ids["train"]) >= _LARGE
    refit = None
    # On a small graph, the built-in vectors add only noise to the words that they are made of.
    if is_large or settings.text_model != "builtin":
        refit = partial(with_tower, nodes, seed=settings.seed, out_of_time=out_of_time)
    else:
        nodes = nodes.without_vectors()
    count = new_entities.USUAL_QUERIES
    if is_large and not out_of_time():
        count = _NEW_ENTITY_QUERIES
    arrays = new_entities.fit_weights(data, settings, nodes, count, refit)
    return {NEW_ENTITIES: new_entities.unfitted_network(nodes)._replace(arrays=arrays)}
