"""Ranking a run's held-out facts."""

from typing import Any

from kbfactor.data.candidates import Choice, allowed_entities
from kbfactor.errors import InputError
from kbfactor.inference.context import Context
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.state import RunState
from kbfactor.ranking.metrics import Evaluation
from kbfactor.ranking.ranks import rank


def evaluate(
    context: Context,
    split: str,
    sides: str | None = None,
    relation: str | None = None,
    heads: Choice = None,
    tails: Choice = None,
    predictor: Predictor | None = None,
    **choices: Any,
) -> Evaluation:
    """`choices` go to `rank`. The run's own settings stand in for `sides` and `relation`."""
    run, data = context.run, context.data
    require_held_out(run)
    if choices.get("protocol") == "old" and "f" not in run.settings.scorers:
        raise InputError(
            "The old protocol is for the model f or a sum with it, and this run's is "
            f"{run.settings.model}. Use the protocol kbi."
        )
    allowed = allowed_entities(data, heads, tails)
    return rank(
        data,
        (predictor or context.predictor).block_scorer(split == "valid", allowed),
        heads=None if heads is None else data.entities[allowed["head"]],
        tails=None if tails is None else data.entities[allowed["tail"]],
        split=split,
        sides=sides or run.settings.sides,
        relation=run.settings.target if relation is None else relation,
        unseen_pair_score=run.embeddings.score_with_random_pairs,
        **choices,
    )


def require_held_out(run: RunState) -> None:
    if run.summary.all_facts:
        raise InputError(
            "This run trained with --all-facts, so no fact is held out, and any figure would "
            "only measure its memory. Evaluate a run trained without --all-facts."
        )
