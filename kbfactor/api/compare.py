"""`kbfactor.compare`: is one run better than another, beyond the luck of the split?"""

import logging
import os
from typing import Any

import pandas as pd

from kbfactor.errors import InputError, require_known
from kbfactor.inference.evaluation import require_held_out
from kbfactor.ranking.bootstrap import CONFIDENCE, RESAMPLES, paired_difference
from kbfactor.ranking.options import RANKED_SPLITS
from kbfactor.ranking.ranks import sample_size
from kbfactor.run import Run, open_run

logger = logging.getLogger(__name__)


def compare(
    first: Run | str | os.PathLike[str],
    second: Run | str | os.PathLike[str],
    *,
    split: str = "test",
    sides: str | None = None,
    relation: str | None = None,
    ties: str = "expected",
    seed: int = 0,
    sample: int | None = None,
) -> dict[str, Any]:
    """Each metric of two runs, and `second` minus `first` with its interval, ready for JSON.

    `sides` defaults to the runs' own, or to both if theirs differ.
    """
    require_known("split", split, RANKED_SPLITS)
    runs = [run if isinstance(run, Run) else open_run(run) for run in (first, second)]
    for run in runs:
        require_held_out(run._state)
    if relation is not None:  # one run may have its name, and the other only its label
        named = max(runs, key=lambda run: len(run.data.names.relations))
        relation = named.data.relation_label(relation)
    _require_same_queries(runs, split, relation)
    if len({frozenset(_facts(run.data.decode(run.data.known()))) for run in runs}) > 1:
        logger.warning("The runs know different facts, so their candidates and filters differ too.")

    own_sides = {run.settings["sides"] for run in runs}
    sides = sides or (own_sides.pop() if len(own_sides) == 1 else "both")
    if sample is None:  # the same for both
        facts = runs[0].data.only(relation or runs[0].settings["target"]).ids[split]
        sample = max(sample_size(run.data, len(facts)) for run in runs)
    choices: Any = {"split": split, "sides": sides, "relation": relation, "ties": ties}
    one, other = (run.evaluate(**choices, sample=sample) for run in runs)
    return {
        **paired_difference(one.ranks, other.ranks, seed).to_dict("index"),
        "queries": one.queries,
        "sampled_from": one.sampled_from,
        "split": split,
        "sides": sides,
        "relation": one.relation or other.relation,
        "ties": ties,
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
