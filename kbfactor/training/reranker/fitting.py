"""From embeddings and facts to the rules, the re-rankers, and the verdict on them."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kbfactor.adapter import KerasEmbeddings
from kbfactor.budget import Budget
from kbfactor.data.dataset import Dataset
from kbfactor.graph.index import PathIndex
from kbfactor.inference.state import TrainingSummary
from kbfactor.model import Model
from kbfactor.ranking import calibration
from kbfactor.ranking.calibration import Calibration, TopCandidates, calibrate
from kbfactor.ranking.held_out import Block, answers_by_side, first_blocks, held_out_blocks
from kbfactor.ranking.options import SIDES
from kbfactor.rerank.network import Network
from kbfactor.rerank.reranker import Reranker, with_columns
from kbfactor.rerank.shortlists import Shortlists
from kbfactor.rerank.weights import HEDGED, PATHS, RerankerWeights, network_name
from kbfactor.settings import Settings
from kbfactor.training.reranker.examples import Examples, examples_of, join
from kbfactor.training.reranker.learning import fit_network
from kbfactor.training.reranker.rehearsal import rehearse

logger = logging.getLogger(__name__)

_MIN_FACTS = 50  # of validation
_MAX_QUERIES = 25_000  # their lists take about a gigabyte
_SPARE_QUERIES = 4000  # for the ranker that serves only new entities
_REHEARSED_EPOCHS = 0.4  # as a share of those that the real fit kept
_LINK_FEATURES = ("linked directly", "odds at length 1")
# The shares of `--minutes` by which each stage ends.
EMBEDDINGS_END, _RULES_END, _LISTS_END, _NETWORK_END, _SPARE_END = 0.45, 0.52, 0.75, 0.85, 0.95


@dataclass
class _Fit:
    """A re-ranker, with the reciprocal ranks of validation before it and, out of fold, after it."""

    network: Network | None
    rehearsals: int
    shortlists: list[Shortlists]  # of the validation blocks that time allowed
    calibration: Calibration | None = None
    before: list[np.ndarray] = field(default_factory=list)
    after: list[np.ndarray] = field(default_factory=list)
    sides: list[str] = field(default_factory=list)

    def mrr(self, ranks: list[np.ndarray], sides: str) -> float:
        own = [part for part, side in zip(ranks, self.sides, strict=True) if side in SIDES[sides]]
        return float(np.concatenate(own).mean())

    def gains(self, errors: float) -> bool:
        """By more than so many standard errors of the gain."""
        gains = np.concatenate(self.after) - np.concatenate(self.before)
        return bool(self.network and gains.mean() > errors * gains.std() / np.sqrt(len(gains)))


def fit_paths(
    data: Dataset,
    model: Model,
    settings: Settings,
    summary: TrainingSummary,
    budget: Budget,
    say: Callable[[str], None],
) -> tuple[RerankerWeights, TrainingSummary]:
    """`data` comes without its test split. The summary gains `paths`, and their calibrations.

    The epochs of the `settings` are those that a fit from scratch kept.
    """
    say("Mining rules.")
    index = PathIndex.mined(data.training_facts(), settings, budget.until(_RULES_END))
    report: dict[str, Any] = {"rules": len(index.rules.keys), "rehearsals": 0, "note": None}
    report |= {"used": not model.corrupts, "valid_mrr_without": None, "valid_mrr_with": None}
    if len(data.ids["valid"]) < (least := _least_facts(settings)):
        instead = "the embeddings rank alone" if model.corrupts else "rules rank by a fixed blend"
        report["note"] = (
            f"The re-ranker needs {least} validation facts and there are "
            f"{len(data.ids['valid'])}, so {instead}."
        )
        logger.warning(report["note"])
        return RerankerWeights(index.rules), replace(summary, paths=report)

    epochs = math.ceil(_REHEARSED_EPOCHS * settings.epochs)
    trainer = _Trainer(data, replace(settings, epochs=epochs), budget, say)
    blocks = held_out_blocks(data, data.ids["valid"], settings.seed, _MAX_QUERIES)
    embeddings = KerasEmbeddings(model) if model.corrupts else None
    unfitted, few = RerankerWeights(index.rules), first_blocks(blocks, _SPARE_QUERIES)
    reranker, alone = (unfitted.reranker(index, settings.shortlist, e) for e in (embeddings, None))
    main = spare = trainer.fit(reranker, blocks, settings.rehearsals)
    main = trainer.judge(main, reranker, blocks)
    if embeddings:
        say("Fitting the re-ranker for new entities.")
        spare = trainer.fit(alone, few, None)
        # A target's few queries can seldom prove a gain, so there only a loss counts.
        used = main.gains(-1 if settings.target else 1)
        report |= {"used": used, "valid_mrr_without": main.mrr(main.before, settings.sides)}
    fits = {HEDGED: trainer.judge(spare, replace(alone, hedged=True), few)}
    networks = {PATHS: spare.network}
    if report["used"]:
        name = network_name(embeddings)
        fits[name], networks[name] = main, main.network
    report |= {
        "rehearsals": main.rehearsals,
        "valid_mrr_with": main.mrr(main.after, settings.sides),
    }
    if report["used"]:
        summary = replace(summary, valid_mrr=report["valid_mrr_with"])
    else:
        report["note"] = (
            f"Paths give no clear gain on validation (MRR {report['valid_mrr_with']:.4f} with them "
            f"and {report['valid_mrr_without']:.4f} without), so the embeddings rank alone."
        )
        logger.warning(report["note"])
    kept = {name: network for name, network in networks.items() if network}
    curves = {name: fit.calibration._asdict() for name, fit in fits.items() if fit.calibration}
    return RerankerWeights(index.rules, kept), replace(summary, paths=report, calibrations=curves)


def recheck_paths(
    data: Dataset,
    model: Model,
    settings: Settings,
    summary: TrainingSummary,
    paths: RerankerWeights,
    budget: Budget,
    say: Callable[[str], None],
) -> tuple[RerankerWeights, TrainingSummary]:
    """Keep an earlier run's re-rankers and its verdict. The rules and the calibration are new."""
    say("Mining rules.")
    index = PathIndex.mined(data.training_facts(), settings, budget.until(_RULES_END))
    report = (summary.paths or {}) | {"rules": len(index.rules.keys), "rehearsals": 0}
    report |= {"valid_mrr_with": None, "valid_mrr_without": None}
    if report["used"] and len(data.ids["valid"]) >= _least_facts(settings):
        say("Checking the earlier run's re-ranker.")
        embeddings = KerasEmbeddings(model) if model.corrupts else None
        reranker = paths.reranker(index, settings.shortlist, embeddings)
        blocks = held_out_blocks(data, data.ids["valid"], settings.seed, _SPARE_QUERIES)
        lists = [reranker.shortlist(block.queries)[1] for block in blocks]
        fit = _Fit(reranker.network, 0, lists)
        fit = _Trainer(data, settings, budget, say).judge(fit, reranker, blocks)
        report["valid_mrr_with"] = fit.mrr(fit.after, settings.sides)
        report["valid_mrr_without"] = fit.mrr(fit.before, settings.sides) if embeddings else None
        curve = {network_name(embeddings): fit.calibration._asdict()} if fit.calibration else {}
        summary = replace(summary, calibrations=summary.calibrations | curve)
    if report["used"]:
        summary = replace(summary, valid_mrr=report["valid_mrr_with"])
    return replace(paths, rules=index.rules), replace(summary, paths=report)


def _least_facts(settings: Settings) -> int:
    """A target's re-ranker learns from its rehearsals, and needs validation only as a check."""
    return calibration.MIN_FACTS if settings.target and settings.rehearsals else _MIN_FACTS


@dataclass
class _Trainer:
    data: Dataset
    settings: Settings
    budget: Budget
    say: Callable[[str], None]

    def fit(self, reranker: Reranker, blocks: list[Block], rehearsals: int | None) -> _Fit:
        """`rehearsals` is None for the spare ranker, which has the last of the time."""
        settings, facts = self.settings, self.data.training_facts()
        ends = (_SPARE_END - 0.02, _SPARE_END) if rehearsals is None else (_LISTS_END, _NETWORK_END)
        lists_late, network_late = map(self.budget.until, ends)
        random, shortlists, found = np.random.default_rng(settings.seed), [], []
        if rehearsals is not None:
            self.say(f"Walking paths for {sum(len(block.queries) for block in blocks):,} queries.")
        for block in blocks:
            shortlists.append(reranker.shortlist(block.queries)[1])
            found.append(examples_of(block, shortlists[-1], reranker.folds(block.queries), random))
            if len(shortlists) % 2 == 0 and lists_late():
                break
        done = self._rehearse(rehearsals or 0, found, lists_late)

        ignored = () if settings.link_feature else _LINK_FEATURES
        inputs = shortlists[0].names, ignored, 2 * facts.relation_count
        network = fit_network(join(found), *inputs, settings.seed, network_late)
        return _Fit(network, done, shortlists)

    def judge(self, fit: _Fit, reranker: Reranker, blocks: list[Block]) -> _Fit:
        """A copy of `fit` with its ranks and calibration on `blocks`, the first of its own."""
        fit = replace(fit, before=[], after=[], sides=[])
        reranker = replace(reranker, network=fit.network)
        seen: list[tuple[Block, TopCandidates]] = []
        known = answers_by_side(self.data.known())
        trained = answers_by_side(self.data.training_facts().triples)
        calibrated = len(first_blocks(blocks, calibration.MAX_QUERIES)) * self.settings.calibrate
        for block, lists in zip(blocks, fit.shortlists, strict=False):
            plain = reranker.plain_scores(block.queries)
            scores = reranker.rerank(block.queries, plain, lists, out_of_fold=True)
            for ranks, own in ((fit.before, plain), (fit.after, scores)):
                whole = with_columns(own, len(self.data.entities))
                ranks.append(block.reciprocal_ranks(whole, known))
            fit.sides.append(block.queries.side)
            if len(seen) < calibrated:
                seen.append((block, TopCandidates.of(block.queries, scores[:, :-1], trained)))
        fit.calibration = calibrate(seen) if seen else None
        return fit

    def _rehearse(self, count: int, found: list[Examples], out_of_time: Callable[..., bool]) -> int:
        seconds = 0.6 * self.budget.spent  # a guess, from what the real fit took
        for done in range(count):
            if out_of_time(seconds):
                return done
            self.say(f"Rehearsal {done + 1}/{count}: a fit with some facts hidden.")
            started, seed = self.budget.spent, (self.settings.seed + 7919 * (done + 1)) % 2**32
            found += rehearse(self.data, replace(self.settings, seed=seed), out_of_time)
            seconds = self.budget.spent - started
        return count
