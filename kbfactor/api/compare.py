"""`kbfactor.compare`: is one run better than another, beyond the luck of the split?"""

import logging
import os
from typing import Any

import pandas as pd

from kbfactor.api.run import Run, open_run
from kbfactor.core.choices import RANKED_SPLITS
from kbfactor.core.errors import InputError, require_known
from kbfactor.data.arguments import one_label
from kbfactor.inference.evaluation import require_held_out
from kbfactor.ranking.metrics import CONFIDENCE, RESAMPLES, paired_difference
from kbfactor.ranking.ranks import sample_size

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
    """Tell whether one run is better than another, beyond the luck of the split.

    Args:
        first: A run, or its folder.
        second: Another run with the same held-out facts.
        split: `test` or `valid`.
        sides: `tail`, `head` or `both`. The default is the runs' own, or both if theirs differ.
        relation: Rank only this relation's facts.
        ties: `expected`, `mean-rank` or `worst`.
        seed: The seed of the bootstrap that gives the intervals.
        sample: As in `Run.evaluate`.

    Returns:
        For each metric, its value in the `first` run and in the `second`, their `difference`
            (second minus first), and the `low` and `high` ends of its 95% interval.

    Example:
        ```python
        print(kbfactor.compare("runs/distmult", "runs/complex")["mrr"])
        ```
    """
    relation = one_label("compare", "relation", relation)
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
