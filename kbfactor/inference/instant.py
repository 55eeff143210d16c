"""The preset `instant`: mine the graph's rules, and apply the pretrained re-ranker. No Keras."""

import logging
from dataclasses import replace

from kbfactor.core.budget import Budget
from kbfactor.core.presets import resolve_settings
from kbfactor.core.settings import Settings
from kbfactor.core.text import log_progress
from kbfactor.data.dataset import Dataset
from kbfactor.data.statistics import check_leaks
from kbfactor.reranker.embeddings.model import frequency_model
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.weights import PATHS, RerankerWeights
from kbfactor.store.paths_file import pretrained_curves, pretrained_network
from kbfactor.store.state import RunState, TrainingSummary

logger = logging.getLogger(__name__)

_MAX_STARTS = 20_000  # entities to mine from, which takes a few seconds
# From more entities than this, each walk is shorter in proportion. That costs a large graph's
# answers no accuracy, since its rules are met many times.
_FULL_WALKS = 5000
_MIN_PATHS = 1000  # of a shortened walk
_RULES_END = 0.9  # of `--minutes`


def instant_run(
    data: Dataset,
    settings: Settings | None = None,
    *,
    all_facts: bool = True,
    budget: Budget | None = None,
    progress: bool = False,
) -> RunState:
    """Build a run that answers by the graph's rules. Without `all_facts`, it can be evaluated."""
    settings = settings or resolve_settings(preset="instant")
    budget = budget or Budget(settings.minutes)
    data = data.merged() if all_facts else data
    check_leaks(data)
    facts = data.training_facts()
    note = None
    sample = ""
    if facts.entity_count > _MAX_STARTS:
        sample = f" from a sample of {_MAX_STARTS:,} of the {facts.entity_count:,} entities"
    log_progress(progress, f"Mining rules{sample}.")
    paths = settings.path_budget * _FULL_WALKS // min(facts.entity_count, _MAX_STARTS)
    mining = replace(settings, path_budget=min(settings.path_budget, max(paths, _MIN_PATHS)))
    if settings.minutes is None:
        index = PathIndex.cached(facts, mining, _MAX_STARTS, progress)
    else:
        index = PathIndex.mined(facts, mining, budget.until(_RULES_END), _MAX_STARTS, progress)
    networks = {PATHS: pretrained_network(index.directed_count)} if len(index.rules.keys) else {}
    weights = RerankerWeights(index.rules, networks)
    if settings.node_data:
        weights = _with_node_data(weights, data, settings, progress)
    has_curves = settings.calibrate and weights.networks
    calibrations = pretrained_curves()["calibrations"] if has_curves else {}
    if not weights.networks:
        note = (
            "The graph has no rule, since no kind of path runs beside two of its facts. Its "
            "answers rest mostly on how frequent they are."
        )
        logger.warning(note)
    report = {"rules": len(index.rules.keys), "rehearsals": 0, "note": note, "used": True}
    report |= {"valid_mrr_without": None, "valid_mrr_with": None}
    summary = TrainingSummary(
        out_of_time=budget.ran_out, all_facts=all_facts, paths=report, calibrations=calibrations
    )
    return RunState(frequency_model(facts, settings), data, settings, summary, weights)


def run_without_rules(data: Dataset) -> RunState:
    """Return an instant run that has mined nothing, for a command that ranks no answers."""
    settings = resolve_settings(preset="instant")
    data = data.merged()
    embeddings = frequency_model(data.training_facts(), settings)
    return RunState(embeddings, data, settings, TrainingSummary(all_facts=True))


def _with_node_data(
    weights: RerankerWeights, data: Dataset, settings: Settings, progress: bool
) -> RerankerWeights:
    """Return the weights with the networks that read the node data, if any of it is usable."""
    if data.attributes is None:
        return weights
    # Imported here, since a graph with no node data should not wait for sparse matrices.
    from kbfactor.reranker.fitting.on_the_spot import networks_for
    from kbfactor.reranker.nodes.index import untrained_index

    data = data.with_described()
    if not (nodes := untrained_index(data)):
        return weights
    pretrained = pretrained_network(2 * data.training_facts().relation_count)
    networks = networks_for(data, settings, nodes, pretrained, progress)
    return replace(weights, networks=weights.networks | networks, nodes=nodes.model)
