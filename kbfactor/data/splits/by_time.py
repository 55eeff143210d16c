"""Holding out the latest facts, which tests a model as a growing graph will."""

import logging
from dataclasses import replace

import numpy as np

from kbfactor.data.dataset import SPLITS, Dataset, SplitPlan
from kbfactor.errors import InputError

logger = logging.getLogger(__name__)


def split_by_time(data: Dataset) -> Dataset:
    """Split data that has `times`. The facts of one date stay together, so shares are inexact."""
    if data.times is None:
        return data
    plan, triples = data.plan or SplitPlan(), data.ids["train"]
    times = data.times.remove_unused_categories()
    if len(times.categories) < 2:
        raise InputError(
            f"Every fact of {data.name} is first stated on {times[0]}, so none is later than "
            "another. Give --split-by-time another column, or leave it out."
        )
    before = np.append(0, np.cumsum(np.bincount(times.codes)))  # the facts before each date
    cuts = [len(times.categories)]
    for share in (plan.test, plan.valid):
        end = cuts[0]
        wanted = min(share * len(triples), plan.most or len(triples))
        # The first date is always training's, and a split that is wanted gets at least one.
        errors = np.abs(before[end] - before[1:end] - wanted)
        cuts.insert(0, 1 + int(errors.argmin()) if share and end > 1 else end)

    ids, spans = {}, []
    for split, start, end in zip(SPLITS, [0, *cuts], cuts, strict=False):
        ids[split] = triples[(start <= times.codes) & (times.codes < end)]
        dated = (
            f" from {times.categories[start]} to {times.categories[end - 1]}" if end > start else ""
        )
        spans.append(f"{split} has {len(ids[split]):,} facts{dated}")
    logger.warning("%s is split by time: %s.", data.name, ", ".join(spans))
    return replace(data, ids=ids, plan=None, times=None, is_chronological=True).renumbered()
