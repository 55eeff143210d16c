"""Holding out facts from training, at random or by time.

`divide` is the way in. A random split keeps each fact in one split with its inverse facts, and
leaves every entity and relation in training. An array of `assignments` has a number for each
fact: `TRAIN`, `VALID`, `TEST`, or `FREE` until its split is drawn.
"""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np

from kbfactor.core.errors import InputError
from kbfactor.data.dataset import SPLITS, Dataset, SplitPlan, distinct
from kbfactor.data.index import HEAD, RELATION, TAIL, Groups, in_order
from kbfactor.data.schema import inverse_facts

logger = logging.getLogger(__name__)

TRAIN, VALID, TEST, FREE = range(4)  # a fact's assignment: one of SPLITS, or not yet decided
_VALID_FRACTION = 0.05  # of training, when the user's own splits have no validation


def divide(data: Dataset, target: str | None = None) -> Dataset:
    """Split data that has a `plan`, and keep a user's own splits.

    With a `target`, the held-out facts of other relations then move to training.
    """
    data = split_by_time(data)
    if data.is_chronological and not data.plan:
        return data
    if not data.plan and target is None:
        return data
    triples, assignments = with_assignments(data)
    if data.plan:
        triples = in_order(triples)
        assignments = np.full(len(triples), FREE)
    return assign_facts(data, triples, assignments, data.plan, target)


def with_validation(data: Dataset, target: str | None) -> Dataset:
    """Return the data with some training facts held out for validation."""
    triples, assignments = with_assignments(data)
    assignments[assignments == TRAIN] = FREE
    plan = SplitPlan(_VALID_FRACTION if target is None else SplitPlan.valid, 0.0)
    groups = inverse_groups(data.ids["train"])
    # Other splits are the user's, so their facts neither move nor draw a mirror after them.
    train = assignments == FREE
    chosen = _targeted(data, triples[train], groups, target)
    assignments[train] = _draw(triples[train], groups, assignments[train], plan, chosen)
    return _with_splits(data, triples, assignments, target)


def split_by_time(data: Dataset) -> Dataset:
    """Split data that has `times`. The facts of one date stay together, so shares are inexact."""
    if data.times is None:
        return data
    plan = data.plan or SplitPlan()
    triples = data.ids["train"]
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

    ids = {}
    spans = []
    for split, start, end in zip(SPLITS, [0, *cuts], cuts, strict=False):
        ids[split] = triples[(start <= times.codes) & (times.codes < end)]
        dated = (
            f" from {times.categories[start]} to {times.categories[end - 1]}" if end > start else ""
        )
        spans.append(f"{split} has {len(ids[split]):,} facts{dated}")
    logger.warning("%s is split by time: %s.", data.name, ", ".join(spans))
    return replace(data, ids=ids, plan=None, times=None, is_chronological=True).renumbered()


def assign_facts(
    data: Dataset,
    triples: np.ndarray,
    assignments: np.ndarray,
    plan: SplitPlan | None,
    target: str | None,
) -> Dataset:
    """Decide the `FREE` facts. With a `target`, only its facts and their inverses stay held out.

    Those are the ones that a split without a target holds out, so that the two can be compared,
    unless that leaves under half of the plan's share.
    """
    groups = inverse_groups(triples)
    targeted = _targeted(data, triples, groups, target)
    given = assignments
    if plan:
        assignments = _draw(triples, groups, given, plan, np.ones(len(triples), bool))
    if target is not None and not data.is_chronological:
        assignments = np.where(targeted, assignments, TRAIN)
        drawn = targeted & (given == FREE)
        wanted = _wanted(plan, drawn.sum()) if plan else {}
        if plan and any(2 * (assignments[drawn] == p).sum() < count for p, count in wanted.items()):
            assignments = _draw(triples, groups, np.where(targeted, given, TRAIN), plan, targeted)
    return _with_splits(data, triples, assignments, target)


def with_assignments(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return all (n, 3) facts, and the (n,) numbers of their splits."""
    return data.known(), np.repeat([TRAIN, VALID, TEST], [len(data.ids[s]) for s in SPLITS])


def inverse_groups(triples: np.ndarray) -> np.ndarray:
    """Return a group number for each of the (n, 3) facts, shared with its inverse facts."""
    links = inverse_facts(triples)
    groups = np.arange(len(triples))
    # Each takes the least number among its inverses. A group is within one pair, so few rounds do.
    while (groups[links[:, 0]] != groups[links[:, 1]]).any():
        np.minimum.at(groups, links[:, 0], groups[links[:, 1]])
    return np.unique(groups, return_inverse=True)[1]


def _targeted(
    data: Dataset, triples: np.ndarray, groups: np.ndarray, target: str | None
) -> np.ndarray:
    """Return whether each fact, or one of its inverse facts, is of the target relation."""
    if target is None:
        return np.ones(len(triples), bool)
    return np.isin(groups, groups[triples[:, RELATION] == data.relations.get_loc(target)])


def _wanted(plan: SplitPlan, count: int) -> dict[int, int]:
    """Return how many of `count` facts the plan holds out for validation and for test."""
    shares = {VALID: plan.valid, TEST: plan.test}
    return {split: min(round(share * count), plan.most or count) for split, share in shares.items()}


def _draw(
    triples: np.ndarray,
    groups: np.ndarray,
    assignments: np.ndarray,
    plan: SplitPlan,
    chosen: np.ndarray,
) -> np.ndarray:
    """Hold out the plan's shares of the `chosen` free facts, as far as the graph allows.

    Training keeps every entity and relation, and a group is never parted.
    """
    of_group = np.full(groups.max() + 1, FREE)
    np.minimum.at(of_group, groups, assignments)
    assignments = np.where(assignments == FREE, of_group[groups], assignments)
    free = (assignments == FREE) & chosen
    assignments[assignments == FREE] = TRAIN
    wanted = _wanted(plan, free.sum())

    # Entities and relations are counted in one array, the relations after the entities.
    first_relation = triples[:, [HEAD, TAIL]].max() + 1
    labels = triples + np.eye(3, dtype=np.int32)[RELATION] * first_relation
    uses = np.bincount(labels[assignments == TRAIN].ravel(), minlength=labels.max() + 1)
    spare = uses - 1
    # Where most entities have one fact, a few relations must not bear the whole draw.
    kept_share = (1 - plan.valid - plan.test) / 2
    spare[first_relation:] -= (kept_share * spare[first_relation:]).astype(int)

    # RandomState's stream is frozen across NumPy versions.
    order = np.random.RandomState(plan.seed).permutation(len(of_group))
    order = order[_can_go(groups, labels, spare, free)[order]]
    members_of = Groups(groups, np.arange(len(groups)))
    held = Counter[int]()
    left = spare.tolist()
    for start, stop in zip(*members_of.spans(order), strict=True):
        short = [split for split, count in wanted.items() if held[split] < count]
        if not short:
            break
        members = members_of.values[start:stop]
        needed = Counter(labels[members].ravel().tolist())
        if all(left[label] >= count for label, count in needed.items()):
            for label, count in needed.items():
                left[label] -= count
            split = min(short, key=lambda split: held[split] / wanted[split])
            assignments[members] = split
            held[split] += len(members)
    return assignments


def _can_go(
    groups: np.ndarray, labels: np.ndarray, spare: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Return whether each group could be the first to go, which spares a sparse graph the loop."""
    sizes = np.bincount(groups)[groups]
    enough = (spare[labels[:, [HEAD, TAIL]]] >= sizes[:, None]).all(axis=1)
    return np.bincount(groups, ~(free & enough & (spare[labels[:, RELATION]] > 0))) == 0


def _with_splits(
    data: Dataset, triples: np.ndarray, assignments: np.ndarray, target: str | None
) -> Dataset:
    ids = {split: triples[assignments == number] for number, split in enumerate(SPLITS)}
    data = replace(data, ids={split: distinct(rows) for split, rows in ids.items()}).renumbered()
    counts = [len(data.only(target).ids[split]) for split in SPLITS]
    facts = "facts" if target is None else f"facts of {target}"
    logger.warning(
        "%s: of %s %s, held out %s for valid and %s for test.",
        data.name,
        f"{sum(counts):,}",
        facts,
        f"{counts[VALID]:,}",
        f"{counts[TEST]:,}",
    )
    return data
