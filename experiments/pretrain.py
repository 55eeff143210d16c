"""`make pretrain`: fit and calibrate the re-ranker that comes with the package."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any
from unittest.mock import patch

import click
import complete_graphs
import corpus
import numpy as np
from records import RUNS, publish_option, write_text

from kbfactor.core.budget import never
from kbfactor.core.files import new_file
from kbfactor.core.presets import resolve_settings
from kbfactor.core.settings import Settings
from kbfactor.curation.discovery.discoverer import MIN_SEARCH_BUDGET, Discoverer
from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.inference.fact_model import expit, features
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
_HIDDEN = [(0, False), (0.02, True), (0.02, False), (0.07, True), (0.2, True), (0.2, False)]
_FIRST_SEED = 100  # `make calibration` uses lower ones
_LEAST_SHARE = 0.001
# The fact model's weights are pulled to the geometric mean of the two queries' expected counts.
_OF_A_SIDE = [0.5, 0.5, 0.4, 0, 0.5, 0, 0]
_PLAIN_WEIGHTS = np.array([*_OF_A_SIDE, *_OF_A_SIDE, 0, -0.5, 0.5, 0])
_TRIAL_ODDS = 0.05
_SHARPENING = 1.3  # one curve through many graphs is flatter than that of any one
_PULL = np.append(np.full(len(_PLAIN_WEIGHTS) - 1, 10.0), 1)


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
    """Fit the weights that start a `FactModel`, on graphs whose missing facts are known."""
    parts = []
    truths = []
    for name in complete_graphs.NAMES:
        for seed, (share, together) in enumerate(_HIDDEN, _FIRST_SEED):
            left, hidden = complete_graphs.with_hidden(name, share, seed, together)
            data = Dataset.from_frames({"train": left}, name)
            finder = Discoverer(Predictor(instant_run(data)))
            pool = finder.pool(finder.scope(None)._replace(search_budget=MIN_SEARCH_BUDGET), False)
            parts.append(features(pool, max(share, _LEAST_SHARE) / (1 - share)))
            truths.append(find_triples(pool[COLUMNS].to_numpy(), data.encode(hidden)) >= 0)
    inputs = np.vstack(parts)
    is_true = np.concatenate(truths)
    weights = _PLAIN_WEIGHTS.copy()
    for _ in range(8):  # Newton's method
        found = expit(inputs @ weights)
        hessian = (inputs.T * found * (1 - found)) @ inputs + np.diag(_PULL)
        gradient = (found - is_true) @ inputs + _PULL * (weights - _PLAIN_WEIGHTS)
        weights -= np.linalg.solve(hessian, gradient)
    return _following_odds(_SHARPENING * weights).tolist()


def _following_odds(weights: np.ndarray) -> np.ndarray:
    """Return weights by which a fact's odds are in proportion to those of a gap, as Bayes has it.

    They give the same probabilities as before at the odds `_TRIAL_ODDS`.
    """
    side = len(_OF_A_SIDE)
    excess = weights[[0, side, 2 * side]].sum() - 1  # the three features that hold the log-odds
    weights = weights.copy()
    weights[2 * side] -= excess
    weights[-1] += excess * np.log(_TRIAL_ODDS / REFERENCE_ODDS)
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
