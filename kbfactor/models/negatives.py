"""The paper's negatives: 200 corrupted tails, corrupted heads or pairs for each triple.

They are drawn once, before training, and kept for all epochs. A draw depends only on the seed, the
kind of negative, the epoch and its position, so lists that are too many to hold can be drawn again.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kbfactor.core.compiled import in_parallel, shares
from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, SIDE_COLUMNS, TAIL, Groups, pair_keys, query_keys
from kbfactor.kernels.draws import draw_uniform, fill_partners_first, step_over_known

_KINDS = ("tail", "head", "pair", "shared")
_MAX_HELD = 250_000_000  # ids of one kind: up to a gigabyte
_SHARE = 100_000  # ids in one task; fewer are drawn before a second thread has woken

# For n triples: `answers` (n,), the true entity or pair; sorted `negatives` (n, k); and `usable`
# (n,), which is 0 for a query that every entity answers, and else 1. Negatives that are fresh in
# each epoch, or too many to hold, are a function `draw(rows, positions, epoch)`. `rows` picks the
# triples, and `positions` says where their draws lie in the epoch's stream of random numbers.
Lists = dict[str, Any]


def draw_lists(facts: Facts, kinds: Sequence[str], settings: Settings) -> dict[str, Lists]:
    """Return the lists of each kind of negative: "tail", "head" or "pair"."""
    if settings.joint == "as" and settings.aligned_negatives:
        aligned = draw_additive_negatives(facts, settings)
        return {kind: aligned[kind] for kind in kinds}
    return {kind: draw_negatives(facts, kind, settings) for kind in kinds}


def draw_negatives(facts: Facts, kind: str, settings: Settings) -> Lists:
    """Return uniform negatives: entities that make no training fact, or F's training pairs.

    Under `--oov trained`, each list has one more negative, which is the OOV row.
    """
    triples = facts.triples
    count = settings.negatives
    with_oov = settings.oov == "trained"
    known = np.empty(0, np.int32)
    starts = stops = np.zeros(len(triples), np.intp)
    if kind == "pair":
        pairs, answers = np.unique(pair_keys(triples), return_inverse=True)
        pool = len(pairs)
        count = settings.pair_negatives or count
    else:
        answers = triples[:, SIDE_COLUMNS[kind][1]]
        pool = facts.entity_count
        if settings.filter_negatives:
            groups = Groups.answers(triples, kind)
            known = groups.values
            starts, stops = groups.spans(query_keys(triples, kind))
    usable = stops - starts < pool
    stops = np.where(usable, stops, starts)
    free_counts = pool - (stops - starts)

    def draw(rows: np.ndarray, positions: np.ndarray, epoch: int) -> np.ndarray:
        stream = _random_stream(settings.seed, kind, epoch)
        negatives = np.empty((len(rows), count + with_oov), _id_type(pool + with_oov))
        if with_oov:
            negatives[:, -1] = pool

        def fill(share: slice) -> None:
            chosen = rows[share]
            lists = np.empty((len(chosen), count), np.int32)  # few processors sort 16 bits quickly
            draw_uniform(lists, free_counts[chosen], stream, positions[share])
            lists.sort(axis=1)
            if len(known):  # the draw i becomes the i-th entity that is no known answer
                step_over_known(lists, known, starts[chosen], stops[chosen])
            negatives[share, :count] = lists

        in_parallel(fill, shares(len(rows), 1 + negatives.size // _SHARE))
        return negatives

    every_row = np.arange(len(triples))
    is_held = _is_held(len(triples) * count, settings)
    return {
        "answers": answers.astype(np.int32),
        "negatives": draw(every_row, every_row, 0) if is_held else draw,
        "usable": usable.astype(np.float32),
    }


def draw_additive_negatives(facts: Facts, settings: Settings) -> dict[str, Lists]:
    """Return the one list that all parts of AS see: as `tail` ids, and as `pair` ids for F.

    First come the head's partners: entities paired with it in training that do not answer the
    query, or a sample if they are too many. Strangers fill the list, and their pair is the OOV
    row. A head that has no stranger repeats its partners.
    """
    triples = facts.triples
    count = settings.negatives
    # In sorted order, so a partner's index in `partners.values` is the id of its pair.
    partners = Groups.partners(triples, "tail")
    pair_count = len(partners.values)
    true_pairs = np.unique(pair_keys(triples), return_inverse=True)[1].astype(np.int32)
    every_row = np.arange(len(triples))
    queries = query_keys(triples, "tail") if settings.filter_negatives else every_row
    answers = Groups(queries, true_pairs)
    spans = np.stack([*partners.spans(triples[:, HEAD]), *answers.spans(queries)], axis=1)

    def draw(rows: np.ndarray, positions: np.ndarray, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        stream = _random_stream(settings.seed, "shared", epoch)
        shape = len(rows), count + (settings.oov == "trained")
        tails = np.full(shape, facts.entity_count, _id_type(facts.entity_count + 1))
        pairs = np.full(shape, pair_count, _id_type(pair_count + 1))

        def fill(share: slice) -> None:
            fill_partners_first(
                tails[share],
                pairs[share],
                spans[rows[share]],
                positions[share],
                partners.values,
                answers.values,
                facts.entity_count,
                count,
                stream,
            )

        in_parallel(fill, shares(len(rows)))
        return tails, pairs

    negatives: tuple[Any, Any]
    if _is_held(len(triples) * count, settings):
        negatives = draw(every_row, every_row, 0)
    else:
        negatives = (lambda *batch: draw(*batch)[0]), (lambda *batch: draw(*batch)[1])
    usable = (spans[:, 3] - spans[:, 2] < facts.entity_count).astype(np.float32)
    return {
        "tail": {"answers": triples[:, TAIL].copy(), "negatives": negatives[0], "usable": usable},
        "pair": {"answers": true_pairs, "negatives": negatives[1], "usable": usable},
    }


def _is_held(id_count: int, settings: Settings) -> bool:
    """Return whether all lists are drawn at once. Otherwise each batch draws its lists."""
    return not settings.fresh_negatives and id_count <= _MAX_HELD


def _id_type(id_count: int) -> DTypeLike:
    return np.uint16 if id_count <= 2**16 else np.int32


def _random_stream(seed: int, kind: str, epoch: int) -> np.uint64:
    return np.random.SeedSequence([seed, _KINDS.index(kind), epoch]).generate_state(1, np.uint64)[0]
