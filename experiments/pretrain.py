"""`make pretrain`: fit and calibrate the re-ranker that comes with the package."""

import json
from collections.abc import Iterator
from itertools import chain, product
from typing import Any
from unittest.mock import patch

import click
import complete_graphs
import corpus
import numpy as np
import pandas as pd
from records import RUNS, publish_option, write_text
from scipy.linalg import null_space
from scipy.optimize import minimize

from kbfactor.core.budget import never
from kbfactor.core.files import new_file
from kbfactor.core.presets import resolve_settings
from kbfactor.core.settings import Settings
from kbfactor.curation.discovery.discoverer import MIN_SEARCH_BUDGET, Discoverer
from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.inference.fact_model import HOLD_ODDS, features, share_of_gaps
from kbfactor.inference.instant import instant_run
from kbfactor.inference.missing import REFERENCE_ODDS
from kbfactor.inference.predictor import Predictor
from kbfactor.ranking.calibration import TopCandidates, calibrate
from kbfactor.ranking.held_out import Block, answers_by_side, held_out_blocks
from kbfactor.reranker.features import constants, paths, range_fit
from kbfactor.reranker.features import counts as counting
from kbfactor.reranker.fitting.examples import NO_FOLD, examples_of, join
from kbfactor.reranker.fitting.network import fit_network
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.rules import no_rules
from kbfactor.reranker.reranker import Network, Reranker
from kbfactor.reranker.shortlists import Shortlister, default_sources
from kbfactor.reranker.weights import PATHS, RerankerWeights
from kbfactor.store import paths_file

# How many samples are cut from each graph. None holds anything of Freebase, WordNet or NELL.
_FITTED_ON = {
    "ilpc-small-train": 40,
    "wd-singer": 28,
    "dbpedia50": 32,
    "conceptnet100k": 20,
    "family": 18,
    "kinship": 6,
    "codex-s": 28,
    "geo": 18,
    corpus.GENERATED: 6,
}
# The curves are fitted on fresh samples, and on a graph that the network has never seen.
_CALIBRATED_ON = dict.fromkeys(_FITTED_ON, 2) | {"umls": 2}
_GROUPS = counting, paths, constants, range_fit  # the others would slow a first answer
_FACTS = 250  # held-out facts that are asked of a sample
# The shares that are hidden from each complete graph, and whether inverse facts go together.
_HIDDEN = [(0.02, True), (0.02, False), (0.02, True), (0.07, True), (0.2, True), (0.2, False)]
_INCOMPLETE = ("codex-s",)
_FIRST_SEED = 100  # `make calibration` uses lower ones
# The fact model's weights are pulled to the geometric mean of the two queries' expected counts.
_OF_A_SIDE = [0.5, 0.5, 0.4, 0, 0.5, 0, 0]
_PLAIN_WEIGHTS = np.array([*_OF_A_SIDE, *_OF_A_SIDE, 0, -0.5, 0.5, 0])
_TRIAL_ODDS = 0.05
_SHARPENING = 1.25  # one curve through many graphs is flatter than that of any one
_PULL = np.append(np.full(len(_PLAIN_WEIGHTS) - 1, 10.0), 1)
_OF_OFFSET = 0.6  # the standard deviation of a relation's offset
_EXCEPTIONS = 0.001  # a relation's usual odds of an exception
_OF_EXCEPTIONS = 2.5  # the standard deviation of their log


def samples(counts: dict[str, int], seed: int) -> Iterator[tuple[Dataset, list[Block]]]:
    """Yield small graphs, each with some of its held-out questions."""
    for number, (name, count) in enumerate(counts.items()):
        click.echo(f"Sampling {name}", err=True)
        triples, random = corpus.triples_of(name), np.random.default_rng(seed + number)
        for _ in range(count):
            data = corpus.sample(triples, random)
            asked = random.permutation(data.ids["valid"])[:_FACTS]
            yield data, held_out_blocks(data, asked, seed, 2 * _FACTS)


def fitted(counts: dict[str, int]) -> RerankerWeights:
    parts, random, settings = [], np.random.default_rng(0), Settings()
    features = [*chain(*(group.FEATURES.names for group in _GROUPS))]
    for data, blocks in samples(counts, seed=0):
        index = PathIndex.mined(data.training_facts(), settings, never)
        reranker = Reranker(
            Shortlister(index, settings.shortlist, False, default_sources(), features)
        )
        for block in blocks:
            lists = reranker.shortlist(block.queries)[1]
            parts.append(examples_of(block, lists, np.full(len(block.queries), NO_FOLD), random))
    examples = join(parts)
    examples.directed_relations[:] = 0  # one vector serves every relation
    click.echo(f"Fitting on {len(examples.folds):,} questions", err=True)
    sources = reranker.shortlister.sources
    network = Network(lists.names, fit_network(examples, lists.names, 1, 0, never), sources)
    return RerankerWeights(no_rules(1), {PATHS: network}, sources=sources)


def curves(counts: dict[str, int]) -> dict[str, Any]:
    """Fit the shares and the probabilities, for the network that is on disk."""
    seen = []
    settings = resolve_settings(preset="instant", calibrate=False)
    for data, blocks in samples(counts, seed=1000):
        predictor = Predictor(instant_run(data, settings, all_facts=False))
        known, score = answers_by_side(predictor.trained.triples), predictor.scorer.block_scorer()
        for block in blocks:
            scores = score(block.queries)[:, : predictor.trained.entity_count]
            seen.append((block, TopCandidates.of(block.queries, scores, known)))
    return {"calibrations": {PATHS: calibrate(seen)._asdict()}, "fact_weights": fact_weights()}


def fact_weights() -> list[float]:
    """Fit the weights that start a `FactModel`, on graphs from which facts were hidden.

    Each relation of each graph gets an offset and odds of an exception, as it does in a trial.
    Those odds also take up what a real graph lacked before.
    """
    pool = pd.concat(_hidden_facts(), ignore_index=True)
    inputs = features(pool, pool["odds"].to_numpy() * share_of_gaps(pool, pool["single"]))
    plain = inputs @ _PLAIN_WEIGHTS
    is_false = ~pool["is_true"].to_numpy()
    log_odds = np.log(pool["odds"].to_numpy())
    groups = pool.groupby(["graph", "label"]).ngroup().to_numpy()
    count = groups.max() + 1
    # The weights move only so that a fact's odds stay in proportion to those of a gap. The
    # directions are scaled to about the same curvature, for the optimiser's sake.
    free = null_space(HOLD_ODDS[None].astype(float))
    curvature = free.T @ (inputs.T @ inputs / 1000 + np.diag(_PULL)) @ free
    directions = free @ np.linalg.inv(np.linalg.cholesky(curvature)).T
    inputs = inputs @ directions

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        steps, offsets, exceptions = np.split(values, [-2 * count, -count])
        moved = directions @ steps
        # The false candidates for each true one: those that the features show, and exceptions.
        shown = np.exp(-plain - inputs @ steps - _OF_OFFSET * offsets[groups])
        unshown = _EXCEPTIONS * np.exp(_OF_EXCEPTIONS * exceptions[groups] - log_odds)
        false = shown + unshown
        slopes = 1 / (1 + false) - is_false / false
        value = np.log1p(false).sum() - np.log(false[is_false]).sum()
        value += (_PULL @ moved**2 + offsets @ offsets + exceptions @ exceptions) / 2
        return value, np.r_[
            (_PULL * moved) @ directions - (slopes * shown) @ inputs,
            offsets - _OF_OFFSET * np.bincount(groups, slopes * shown),
            exceptions + _OF_EXCEPTIONS * np.bincount(groups, slopes * unshown),
        ]

    start = np.zeros(inputs.shape[1] + 2 * count)
    steps = minimize(loss, start, jac=True, method="L-BFGS-B").x[: -2 * count]
    return _sharpened(_PLAIN_WEIGHTS + directions @ steps).tolist()


def _hidden_facts() -> Iterator[pd.DataFrame]:
    """Yield the pools of `discover`, with the truth of each fact and the odds of a gap."""
    cases = [*product(complete_graphs.FITTED_ON, _HIDDEN), *product(_INCOMPLETE, _HIDDEN[-3:])]
    for seed, (name, (share, together)) in enumerate(cases, _FIRST_SEED):
        left, hidden = complete_graphs.with_hidden(name, share, seed, together)
        data = Dataset.from_frames({"train": left}, name)
        finder = Discoverer(Predictor(instant_run(data)))
        pool = finder.pool(finder.scope(None)._replace(search_budget=MIN_SEARCH_BUDGET), False)
        yield pool.assign(
            graph=name,
            label=data.relations[pool["relation"]],
            odds=share / (1 - share),
            single=0.05 if together else 0.9,
            is_true=find_triples(pool[COLUMNS].to_numpy(), data.encode(hidden)) >= 0,
        )


def _sharpened(weights: np.ndarray) -> np.ndarray:
    """Return steeper weights, by which a fact's odds are still in proportion to those of a gap.

    The same facts as before get the probability 1/2 at the odds `_TRIAL_ODDS`.
    """
    weights = _SHARPENING * weights
    weights[np.flatnonzero(HOLD_ODDS)[-1]] -= _SHARPENING - 1
    weights[-1] += (_SHARPENING - 1) * np.log(_TRIAL_ODDS / REFERENCE_ODDS)
    return weights


@click.command(help=__doc__)
@click.option(
    "--without", type=click.Choice(_FITTED_ON), help="Leave a graph out, to measure on it fairly."
)
@click.option("--fact-weights", "only_facts", is_flag=True, help="Fit only those of `probability`.")
@publish_option
def main(without: str | None, only_facts: bool, publish: bool) -> None:
    folder = paths_file.WEIGHTS_FILE.parent if publish else RUNS / "pretrain"
    weights_file = folder / paths_file.WEIGHTS_FILE.name
    curves_file = folder / paths_file.CURVES_FILE.name
    if only_facts:
        stored = json.loads(paths_file.CURVES_FILE.read_bytes()) | {"fact_weights": fact_weights()}
        write_text(curves_file, json.dumps(stored, indent=2) + "\n")
        click.echo(f"Wrote {curves_file}.")
        return
    weights = fitted(_FITTED_ON | ({without: 0} if without else {}))
    with new_file(weights_file, overwrite=True) as staged:
        paths_file.write_paths(staged, weights)
    with patch.object(paths_file, "WEIGHTS_FILE", weights_file):
        write_text(curves_file, json.dumps(curves(_CALIBRATED_ON), indent=2) + "\n")
    click.echo(f"Wrote {weights_file} and {curves_file.name}.")


if __name__ == "__main__":
    main()
