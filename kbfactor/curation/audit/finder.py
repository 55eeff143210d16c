"""The most doubtful facts, with what speaks against each and a likely replacement."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from kbfactor.curation.audit.auditor import WRONG_SHARE, Auditor
from kbfactor.curation.audit.canonical import by_shape
from kbfactor.curation.audit.violations import WRONG_KIND, Violations
from kbfactor.curation.requests import AuditRequest
from kbfactor.data.dataset import Dataset, Facts, find_triples
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL, pack, query_keys
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.reasons.wording import entity_name, fact_clause, relation_name
from kbfactor.inference.verdicts import VerdictIndex
from kbfactor.ranking.ranks import scored_blocks
from kbfactor.ranking.top import top_k
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.reranker import Network, with_columns
from kbfactor.reranker.weights import PATHS, RerankerWeights
from kbfactor.store.paths_file import pretrained_network

MAX_REPLACED = 1000  # facts at the top of the list
_MIN_SHARE = 0.25  # of its query's probability, for a replacement
_MAX_DOUBT = 0.03  # of a replacement
_FEW_FACTS = 4  # of an entity
# The limits past which a signal is given as a reason.
_USUALLY_ONE = 0.8  # the share of a relation's questions that have one answer
_POOR_FIT = 0.03  # the share of similar entities that have the relation
_WEAK = 0.2  # the best path's confidence, as a share of the usual one


def find_doubts(predictor: Predictor, auditor: Auditor, request: AuditRequest) -> pd.DataFrame:
    """Return the most doubtful facts that have no verdict. The relation and entity are labels."""
    data = auditor.data
    triples = auditor.facts.triples
    reviewed = VerdictIndex(data, predictor.run.verdicts)
    order = _most_doubtful(auditor.doubts, _are_asked(data, triples, reviewed, request), request)
    better = np.full((len(order), 3), -1)
    if len(first := triples[order[:MAX_REPLACED]]):
        network = pretrained_network(auditor.index.directed_count)
        for batch in _batches(first, auditor.facts):
            doubted = first[batch]
            better[batch] = _replacements(predictor, auditor, network, doubted, reviewed.rejected)
    rows = _rows(data, auditor.violations, order, better)
    if request.needs_reasons:
        usual = auditor.signals["head confidence"].groupby(triples[:, RELATION]).median()
        rows["reason"] = [
            _reason(auditor, position, usual[triples[position, RELATION]], replacement)
            for position, replacement in zip(order, better, strict=True)
        ]
    return rows


def find_violations(predictor: Predictor, request: AuditRequest) -> pd.DataFrame | None:
    """Return the rows of `find_doubts` that the schema gives, or None if no fact breaks it."""
    data = by_shape(predictor.run.data.merged())[0]
    triples = data.schema.triples
    violations = Violations(data.schema, np.full(len(triples), WRONG_SHARE))
    if not (is_named := pd.notna(violations.names)).any():
        return None
    is_named &= _are_asked(data, triples, VerdictIndex(data, predictor.run.verdicts), request)
    order = _most_doubtful(violations.doubts, is_named, request)
    rows = _rows(data, violations, order, np.full((len(order), 3), -1))
    if request.needs_reasons:
        rows["reason"] = [*map(violations.sentence, order.tolist())]
    return rows


def _most_doubtful(doubts: np.ndarray, is_listed: np.ndarray, request: AuditRequest) -> np.ndarray:
    order = np.argsort(-doubts, kind="stable")
    return order[is_listed[order]][: request.top]


def _rows(
    data: Dataset, violations: Violations, order: np.ndarray, better: np.ndarray
) -> pd.DataFrame:
    """Return the facts at (n,) positions as rows. `better` (n, 3) has replacements, or -1s."""
    triples = violations.triples[order]
    rows = data.names.beside(data.decode(triples)).assign(doubt=violations.doubts[order])
    for name, column in (("new_head", HEAD), ("new_tail", TAIL)):
        is_changed = (better[:, column] >= 0) & (better[:, column] != triples[:, column])
        rows[name] = np.where(is_changed, data.entities[better[:, column]], None)
        if data.names.entities:
            rows[f"{name}_name"] = [*map(data.names.entities.get, rows[name])]
    return rows.assign(violation=violations.names[order])


def _are_asked(
    data: Dataset, triples: np.ndarray, reviewed: VerdictIndex, request: AuditRequest
) -> np.ndarray:
    """Return whether each of (n, 3) facts has no verdict, and fits the request."""
    is_open = find_triples(triples, np.vstack([reviewed.accepted, reviewed.rejected])) < 0
    relations = request.chosen_relations(data, np.arange(len(data.relations)))
    is_open &= np.isin(triples[:, RELATION], relations)
    if request.relation is not None:
        is_open &= data.relations[triples[:, RELATION]] == request.relation
    if request.entity is not None:
        is_open &= (triples[:, [HEAD, TAIL]] == data.entity_ids([request.entity])).any(axis=1)
    return is_open


def _batches(doubted: np.ndarray, facts: Facts) -> Iterator[np.ndarray]:
    """Yield the positions of facts that can leave the graph together, and leave enough evidence.

    That is a fiftieth of it at most, and an entity with few facts loses only one at a time.
    """
    ends = doubted[:, [HEAD, TAIL]]
    is_second = pd.Index(ends.ravel()).duplicated().reshape(ends.shape)
    must_wait = (is_second & (facts.entity_occurrences[ends] <= _FEW_FACTS)).any(axis=1)
    size = max(10, len(facts.triples) // 50)
    for positions in (np.flatnonzero(~must_wait), np.flatnonzero(must_wait)):
        yield from (positions[start : start + size] for start in range(0, len(positions), size))


def _replacements(
    predictor: Predictor,
    auditor: Auditor,
    network: Network,
    doubted: np.ndarray,
    rejected: np.ndarray,
) -> np.ndarray:
    """Return, for each of (n, 3) doubted facts, a likely one with one end changed, or -1s.

    The doubted facts are taken out of the graph, each one's two questions are asked again, and the
    auditor judges the best answers. One counts if its question is left with no other answer, or if
    its pair is linked the other way round.
    """
    data = auditor.data
    triples = auditor.facts.triples
    settings = predictor.run.settings
    kept = triples[find_triples(triples, data.schema.with_mirrors(doubted)) < 0]
    remaining = replace(data, ids={**data.ids, "train": kept}).schema
    index = PathIndex(replace(auditor.facts, triples=kept), settings, auditor.index.rules)
    reranker = RerankerWeights(index.rules, {PATHS: network}).reranker(index, 100, None)
    best = np.full((len(doubted), 3), -1)
    best_merits = np.zeros(len(doubted))
    for side, (_, asked) in SIDE_COLUMNS.items():
        new = doubted.copy()
        shares = np.zeros(len(doubted))
        blocks = scored_blocks(
            data, lambda queries: with_columns(reranker(queries), len(data.entities)), doubted, side
        )
        for positions, rows, _, scores in blocks:
            scores[scores == 0] = -1e9  # the known answers
            answers = top_k(scores, 1)[1]
            new[positions, asked] = answers[rows]
            shares[positions] = np.exp(scores[rows, answers[rows]])
        is_new = find_triples(new, np.vstack([triples, rejected])) < 0
        is_new &= ~data.schema.use_retired(new) & ~remaining.close_cycles(new)
        is_new &= ~np.isin(query_keys(new, side), query_keys(kept, side)) | np.isin(
            pack(new[:, TAIL], new[:, HEAD]), pack(kept[:, HEAD], kept[:, TAIL])
        )
        doubts = np.ones(len(doubted))
        if (is_likely := is_new & (shares >= _MIN_SHARE)).any():
            doubts[is_likely] = auditor.doubts_of_new(index, new[is_likely])
        merits = np.where(doubts <= _MAX_DOUBT, shares / (doubts + 1e-3), 0)
        is_better = merits > best_merits
        best[is_better] = new[is_better]
        best_merits = np.maximum(best_merits, merits)
    return best


def _reason(auditor: Auditor, position: int, usual: float, better: np.ndarray) -> str:
    """Return the sentences that speak against a fact, one to a line.

    `usual` is the median confidence of the best rule, among the relation's facts.
    """
    data = auditor.data
    fact = auditor.facts.triples[position]
    found = auditor.signals.iloc[position]
    lines = []
    if violation := auditor.violations.sentence(position):
        lines.append(violation)
    if auditor.node_signals:
        lines += auditor.node_signals.against(fact)
    lines += _against_ends(auditor, position)
    if auditor.lacks_mirror[position]:
        share = auditor.mirror_shares[fact[RELATION]]
        lines.append(f"It is stated one way only, whereas {share:.0%} of such facts have a mirror.")
    confidence = max(found["head confidence"], found["tail confidence"])
    if not confidence:
        lines.append(f"No path that goes with {relation_name(data, fact[RELATION])} joins the two.")
    elif confidence < _WEAK * usual:
        lines.append(
            f"The best path between the two is right for {confidence:.1%} of pairs, where "
            f"{usual:.0%} is usual."
        )
    elif not lines:
        lines.append("The entities that share its ends' other facts seldom have this one.")
    if better[HEAD] >= 0:
        lines.append(f"Perhaps {fact_clause(data, better.tolist())}.")
    return "\n".join(lines)


def _against_ends(auditor: Auditor, position: int) -> Iterator[str]:
    """Yield a sentence for each end of a fact that has another answer, or is of the wrong kind."""
    data = auditor.data
    fact = auditor.facts.triples[position]
    found = auditor.signals.iloc[position]
    relation = relation_name(data, fact[RELATION])
    is_kind_named = auditor.violations.names[position] == WRONG_KIND
    for side, (given, asked) in SIDE_COLUMNS.items():
        end = "head" if given == HEAD else "tail"
        share = auditor.single_shares[side][fact[RELATION]]
        if found[f"{end} answers"] and share >= _USUALLY_ONE:
            answers = auditor.index.answers(fact[given], 2 * fact[RELATION] + (side == "head"))
            other = fact.copy()
            other[asked] = answers[answers != fact[asked]][0]
            yield (
                f"The data also says that {fact_clause(data, other)}, and {share:.0%} of the "
                f"{end}s of {relation} have only one {side}."
            )
        elif not found[f"{end} answers"] and found[f"{end} fit"] < _POOR_FIT and not is_kind_named:
            yield (
                f"{entity_name(data, fact[given])} seems to be of the wrong kind: entities like it "
                f"are seldom the {end} of {relation}."
            )
