"""Holding out facts from training, at random or by time."""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np

from kbfactor.core.errors import InputError
from kbfactor.data.dataset import SPLITS, Dataset, SplitPlan, distinct
from kbfactor.data.index import HEAD, RELATION, TAIL, Groups, in_order
from kbfactor.data.schema import twins

logger = logging.getLogger(__name__)

TRAIN, VALID, TEST, FREE = range(4)  # a fact's place: one of SPLITS, or not yet decided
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
    triples, places = with_places(data)
    if data.plan:
        triples, places = in_order(triples), np.full(len(triples), FREE)
    return place_facts(data, triples, places, data.plan, target)


def with_validation(data: Dataset, target: str | None) -> Dataset:
    """The data with some training facts held out for validation."""
    triples, places = with_places(data)
    places[places == TRAIN] = FREE
    plan = SplitPlan(_VALID_FRACTION if target is None else SplitPlan.valid, 0.0)
    groups = twin_groups(data.ids["train"])
    # Other splits are the user's, so their facts neither move nor draw a mirror after them.
    train = places == FREE
    chosen = _targeted(data, triples[train], groups, target)
    places[train] = _draw(triples[train], groups, places[train], plan, chosen)
    return _with_splits(data, triples, places, target)


def place_facts(
    data: Dataset,
    triples: np.ndarray,
    places: np.ndarray,
    plan: SplitPlan | None,
    target: str | None,
) -> Dataset:
    """Decide the `FREE` facts. With a `target`, only its facts and their twins stay held out.

    Those are the ones that a split without a target holds out, so that the two can be compared,
    unless that leaves under half of the plan's share.
    """
    groups = twin_groups(triples)
    targeted, given = _targeted(data, triples, groups, target), places
    if plan:
        places = _draw(triples, groups, given, plan, np.ones(len(triples), bool))
    if target is not None and not data.is_chronological:
        places = np.where(targeted, places, TRAIN)
        drawn = targeted & (given == FREE)
        wanted = _wanted(plan, drawn.sum()) if plan else {}
        if plan and any(2 * (places[drawn] == p).sum() < count for p, count in wanted.items()):
            places = _draw(triples, groups, np.where(targeted, given, TRAIN), plan, targeted)
    return _with_splits(data, triples, places, target)


def with_places(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Every fact, and the place of its split."""
    return data.known(), np.repeat([TRAIN, VALID, TEST], [len(data.ids[s]) for s in SPLITS])


def twin_groups(triples: np.ndarray) -> np.ndarray:
    """A group number for each fact, shared with the facts that state it the other way round."""
    links, groups = twins(triples), np.arange(len(triples))
    # Each takes the least number among its twins. A group lies within one pair, so few rounds do.
    while (groups[links[:, 0]] != groups[links[:, 1]]).any():
        np.minimum.at(groups, links[:, 0], groups[links[:, 1]])
    return np.unique(groups, return_inverse=True)[1]


def _targeted(
    data: Dataset, triples: np.ndarray, groups: np.ndarray, target: str | None
) -> np.ndarray:
    if target is None:
        return np.ones(len(triples), bool)
    return np.isin(groups, groups[triples[:, RELATION] == data.relations.get_loc(target)])


def _wanted(plan: SplitPlan, count: int) -> dict[int, int]:
    shares = {VALID: plan.valid, TEST: plan.test}
    return {place: min(round(share * count), plan.most or count) for place, share in shares.items()}


def _draw(
    triples: np.ndarray, groups: np.ndarray, places: np.ndarray, plan: SplitPlan, chosen: np.ndarray
) -> np.ndarray:
    """Hold out the plan's shares of the `chosen` free facts, as far as the graph allows.

    Training keeps every entity and relation, and a group is never parted.
    """
    of_group = np.full(groups.max() + 1, FREE)
    np.minimum.at(of_group, groups, places)
    places = np.where(places == FREE, of_group[groups], places)
    free = (places == FREE) & chosen
    places[places == FREE] = TRAIN
    wanted = _wanted(plan, free.sum())

    # Entities and relations are counted in one array, the relations after the entities.
    first_relation = triples[:, [HEAD, TAIL]].max() + 1
    labels = triples + np.eye(3, dtype=np.int32)[RELATION] * first_relation
    uses = np.bincount(labels[places == TRAIN].ravel(), minlength=labels.max() + 1)
    spare = uses - 1
    # Where most entities have one fact, a few relations must not bear the whole draw.
    kept_share = (1 - plan.valid - plan.test) / 2
    spare[first_relation:] -= (kept_share * spare[first_relation:]).astype(int)

    # RandomState's stream is frozen across NumPy versions.
    order = np.random.RandomState(plan.seed).permutation(len(of_group))
    order = order[_can_go(groups, labels, spare, free)[order]]
    members_of, held, left = Groups(groups, np.arange(len(groups))), Counter[int](), spare.tolist()
    for start, stop in zip(*members_of.spans(order), strict=True):
        short = [place for place, count in wanted.items() if held[place] < count]
        if not short:
            break
        members = members_of.values[start:stop]
        own = Counter(labels[members].ravel().tolist())
        if all(left[label] >= count for label, count in own.items()):
            for label, count in own.items():
                left[label] -= count
            places[members] = place = min(short, key=lambda p: held[p] / wanted[p])
            held[place] += len(members)
    return places


def _can_go(
    groups: np.ndarray, labels: np.ndarray, spare: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """For each group, whether it could be the first to go. This spares a sparse graph the loop."""
    sizes = np.bincount(groups)[groups]
    enough = (spare[labels[:, [HEAD, TAIL]]] >= sizes[:, None]).all(axis=1)
    return np.bincount(groups, ~(free & enough & (spare[labels[:, RELATION]] > 0))) == 0


def _with_splits(
    data: Dataset, triples: np.ndarray, places: np.ndarray, target: str | None
) -> Dataset:
    ids = {split: triples[places == place] for place, split in enumerate(SPLITS)}
    data = replace(data, ids={split: distinct(own) for split, own in ids.items()}).renumbered()
    counts = [len(data.only(target).ids[split]) for split in SPLITS]
    facts = "facts" if target is None else f"facts of {target}"
    logger.warning(
        "%s: of %s %s, held out %s for valid and %s for test.",
        *(data.name, f"{sum(counts):,}", facts, f"{counts[VALID]:,}", f"{counts[TEST]:,}"),
    )
    return data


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
