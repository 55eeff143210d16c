"""`kbfactor.compare`: is one run better than another, beyond the luck of the split?"""

import logging
import os
from typing import Any

import pandas as pd

from kbfactor.api.opening import as_run
from kbfactor.api.requests import CompareRequest
from kbfactor.api.run import Run
from kbfactor.core.errors import InputError
from kbfactor.core.options import request_for
from kbfactor.inference.evaluation import require_held_out
from kbfactor.ranking.metrics import CONFIDENCE, RESAMPLES, paired_difference
from kbfactor.ranking.ranks import sample_size

logger = logging.getLogger(__name__)


def compare(
    first: Run | str | os.PathLike[str], second: Run | str | os.PathLike[str], **options: Any
) -> dict[str, Any]:
    """Tell whether one run is better than another, beyond the luck of the split.

    Args:
        first: A run, or its folder.
        second: Another run with the same held-out facts.
        **options: `split`, `sides`, `relation`, `ties` and `sample`, as in `Run.evaluate`, and the
            `seed` of the bootstrap that gives the intervals. If the runs differ in their `sides`,
            the default is both.

    Returns:
        For each metric, its value in the `first` run and in the `second`, their `difference`
            (second minus first), and the `low` and `high` ends of its 95% interval.

    Example:
        ```python
        print(kbfactor.compare("runs/distmult", "runs/complex")["mrr"])
        ```
    """
    request = request_for("compare", CompareRequest, **options)
    split = request.split
    relation = request.relation
    sample = request.sample
    runs = [as_run(first), as_run(second)]
    for run in runs:
        require_held_out(run._state)
    if relation is not None:  # one run may have its name, and the other only its label
        named = max(runs, key=lambda run: len(run.data.names.relations))
        relation = named.data.relation_label(relation)
    _require_same_queries(runs, split, relation)
    if len({frozenset(_facts(run.data.decode(run.data.known()))) for run in runs}) > 1:
        logger.warning("The runs know different facts, so their candidates and filters differ too.")

    default_sides = {run.settings["sides"] for run in runs}
    sides = request.sides or (default_sides.pop() if len(default_sides) == 1 else "both")
    if sample is None:  # the same for both
        facts = runs[0].data.only(relation or runs[0].settings["target"]).ids[split]
        sample = max(sample_size(run.data, len(facts)) for run in runs)
    choices: Any = {"split": split, "sides": sides, "relation": relation, "ties": request.ties}
    one, other = (run.evaluate(**choices, sample=sample) for run in runs)
    return {
        **paired_difference(one.ranks, other.ranks, request.seed).to_dict("index"),
        "queries": one.queries,
        "sampled_from": one.sampled_from,
        "split": split,
        "sides": sides,
        "relation": one.relation or other.relation,
        "ties": request.ties,
        "confidence": CONFIDENCE,
        "resamples": RESAMPLES,
    }


def _require_same_queries(runs: list[Run], split: str, relation: str | None) -> None:
    targets = [relation or run.settings["target"] for run in runs]
    one, other = (
        _facts(getattr(run.data.only(target), split))
        for run, target in zip(runs, targets, strict=True)
    )
    if one != other:
        remedy = "Train both on one folder from `kbfactor split`."
        if targets[0] != targets[1] and None in targets:
            remedy = f"Only one has a target: try --relation {targets[0] or targets[1]}."
        raise InputError(
            f"The runs' queries differ: their {split} splits have {len(one):,} and {len(other):,} "
            f"facts, with {len(one & other):,} in common. {remedy}"
        )


def _facts(frame: pd.DataFrame) -> set[tuple[str, ...]]:
    return set(zip(*(column.tolist() for _, column in frame.items()), strict=True))
