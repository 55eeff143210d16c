"""The negatives of an additive score: one list of corrupted tails, which every part sees."""

import numpy as np

from kbfactor.core.compiled import compiled, in_parallel, shares
from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, TAIL, Groups, pair_keys, query_keys
from kbfactor.models.negatives import (
    Lists,
    id_type,
    is_held,
    random_below,
    random_stream,
    step_over,
)


def draw_additive_negatives(
    facts: Facts,
    count: int,
    seed: int,
    filtered: bool = True,
    with_oov: bool = False,
    fresh: bool = False,
) -> dict[str, Lists]:
    """The same negatives twice: as sorted `tail` ids, and as the `pair` of each with its head.

    First come the head's partners: entities paired with it in training that do not answer the
    query, or a sample if they are too many. Strangers fill the list, and their pair is the OOV
    row. A head that has no stranger repeats its partners.
    """
    triples = facts.triples
    # In sorted order, so a partner's place in `partners.values` is the id of its pair.
    partners = Groups.partners(triples, "tail")
    pair_count = len(partners.values)
    true_pairs = np.unique(pair_keys(triples), return_inverse=True)[1].astype(np.int32)
    queries = query_keys(triples, "tail") if filtered else np.arange(len(triples))
    answers = Groups(queries, true_pairs)
    spans = np.stack([*partners.spans(triples[:, HEAD]), *answers.spans(queries)], axis=1)

    def draw(rows: np.ndarray, places: np.ndarray, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        stream = random_stream(seed, "shared", epoch)
        given = partners.values, answers.values, facts.entity_count, count, stream
        shape = len(rows), count + with_oov
        tails = np.full(shape, facts.entity_count, id_type(facts.entity_count + 1))
        pairs = np.full(shape, pair_count, id_type(pair_count + 1))
        in_parallel(
            lambda own: _fill(tails[own], pairs[own], spans[rows[own]], places[own], *given),
            shares(len(rows)),
        )
        return tails, pairs

    everyone = np.arange(len(triples))
    by_batch = (lambda *batch: draw(*batch)[0]), (lambda *batch: draw(*batch)[1])
    tails, pairs = draw(everyone, everyone, 0) if is_held(len(triples), count, fresh) else by_batch
    usable = (spans[:, 3] - spans[:, 2] < facts.entity_count).astype(np.float32)
    return {
        "tail": {"answers": triples[:, TAIL].copy(), "negatives": tails, "usable": usable},
        "pair": {"answers": true_pairs, "negatives": pairs, "usable": usable},
    }


@compiled
def _fill(
    tails: np.ndarray,
    pairs: np.ndarray,
    spans: np.ndarray,
    places: np.ndarray,
    partners: np.ndarray,
    answer_pairs: np.ndarray,
    entity_count: int,
    count: int,
    stream: np.uint64,
) -> None:
    taken = np.zeros(entity_count, np.bool_)
    for row in range(len(tails)):
        start, stop, answer_start, answer_stop = spans[row]
        answers, place = answer_pairs[answer_start:answer_stop], places[row] * count
        rivals, strangers = stop - start - len(answers), entity_count - (stop - start)
        if not rivals and not strangers:
            tails[row, :count] = 0  # any row will do: the list is not usable
            continue

        near = np.arange(min(rivals, count) if strangers else count)
        if rivals > count:  # Floyd's sample without repeats
            for k in range(count):
                last = rivals - count + k
                draw = random_below(last + 1, stream, place + k)
                near[k] = last if taken[draw] else draw
                taken[near[k]] = True
            taken[near] = False
        elif rivals:
            near %= rivals
        near.sort()
        near += start
        step_over(near, answers)

        far = np.empty(count - len(near), np.int64)
        for k in range(len(far)):
            far[k] = random_below(strangers, stream, place + k)
        far.sort()
        step_over(far, partners[start:stop])

        i = j = 0
        for k in range(count):
            if j == len(far) or (i < len(near) and partners[near[i]] < far[j]):
                tails[row, k], pairs[row, k] = partners[near[i]], near[i]
                i += 1
            else:
                tails[row, k] = far[j]
                j += 1
