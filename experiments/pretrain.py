"""`make pretrain`: fit and calibrate the re-ranker that comes with the package."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import click
import corpus
import numpy as np
import pandas as pd
from cells import write_whole

from kbfactor.core.budget import never
from kbfactor.core.presets import resolve_settings
from kbfactor.core.settings import Settings
from kbfactor.curation.discovery.discoverer import MIN_SEARCH_BUDGET, Discoverer
from kbfactor.data.dataset import Dataset
from kbfactor.inference.instant import instant_run
from kbfactor.inference.missing import MISSING_ODDS, fit_curve
from kbfactor.inference.predictor import Predictor
from kbfactor.ranking.calibration import TopCandidates, calibrate
from kbfactor.ranking.held_out import Block, answers_by_side, held_out_blocks
from kbfactor.reranker.features import constants, paths, range_fit
from kbfactor.reranker.features import counts as counting
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.rules import no_rules
from kbfactor.reranker.reranker import Network, Reranker
from kbfactor.reranker.shortlists import Shortlister, default_sources
from kbfactor.reranker.weights import PATHS, RerankerWeights
from kbfactor.store.paths_file import CURVES_FILE, WEIGHTS_FILE, write_paths
from kbfactor.training.reranker.examples import NO_FOLD, examples_of, join
from kbfactor.training.reranker.network import fit_network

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


def samples(counts: dict[str, int], seed: int) -> Iterator[tuple[Dataset, list[Block]]]:
    """Small graphs, each with some of its held-out questions."""
    for place, (name, count) in enumerate(counts.items()):
        click.echo(f"Sampling {name}", err=True)
        triples, random = corpus.triples_of(name), np.random.default_rng(seed + place)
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
    network = Network(lists.names, fit_network(examples, lists.names, (), 1, 0, never), sources)
    return RerankerWeights(no_rules(1), {PATHS: network}, sources=sources)


def curves(counts: dict[str, int]) -> dict[str, Any]:
    """The probabilities of `predict` and of `discover`, for the network that is on disk."""
    seen, pools = [], []
    settings = resolve_settings(preset="instant", calibrate=False)
    for data, blocks in samples(counts, seed=1000):
        predictor = Predictor(instant_run(data, settings, all_facts=False))
        known, score = answers_by_side(predictor.trained.triples), predictor.scorer.block_scorer()
        for block in blocks:
            scores = score(block.queries)[:, : predictor.trained.entity_count]
            seen.append((block, TopCandidates.of(block.queries, scores, known)))
        finder = Discoverer(predictor)
        pool = finder.pool(finder.scope(None)._replace(search_budget=MIN_SEARCH_BUDGET), False)
        missing = MISSING_ODDS * len(data.known()) / len(data.ids["valid"])
        pools.append(pool.assign(relation=0, missing_per_valid=missing))
    pool = pd.concat(pools).dropna()
    curve = fit_curve(pool, 1, pool["missing_per_valid"].to_numpy())
    curve.weights[-1] += curve.offsets[0]  # the last weight is the constant
    return {
        "calibrations": {PATHS: calibrate(seen)._asdict()},
        "discovery": {"weights": curve.weights.tolist(), "offsets": {}, "relation": None},
    }


@click.command(help=__doc__)
@click.option(
    "--without", type=click.Choice(_FITTED_ON), help="Leave a graph out, to measure on it fairly."
)
def main(without: str | None) -> None:
    weights = fitted(_FITTED_ON | ({without: 0} if without else {}))
    WEIGHTS_FILE.unlink(missing_ok=True)
    write_paths(WEIGHTS_FILE, weights)
    write_whole(CURVES_FILE, json.dumps(curves(_CALIBRATED_ON), indent=2) + "\n")
    click.echo(f"Wrote {WEIGHTS_FILE} and {CURVES_FILE.name}.")


if __name__ == "__main__":
    main()
