"""Walks, rules and evidence against brute force."""

from collections import defaultdict

import numpy as np
import pytest

from kbfactor.core.budget import never
from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.ranking.held_out import Block
from kbfactor.reranker.fitting.examples import NEGATIVES, examples_of
from kbfactor.reranker.fitting.hiding import hide
from kbfactor.reranker.graph.evidence import find_evidence
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.keys import find_key, find_keys, index_keys
from kbfactor.reranker.graph.walk import walk_from
from kbfactor.reranker.shortlists import Shortlists


def random_facts(seed, entities=14, relations=2, count=45):
    """With self-loops, and pairs that several facts link."""
    drawn = np.random.default_rng(seed).integers([entities, relations, entities], size=(count, 3))
    return Facts(np.unique(drawn, axis=0).astype(np.int32), entities, relations)


def edges_of(facts):
    triples = facts.triples.tolist()
    return {(h, 2 * r, t) for h, r, t in triples} | {(t, 2 * r + 1, h) for h, r, t in triples}


def pairs_by_shape(edges, longest):
    pairs, paths = defaultdict(set), [((a,), ()) for a in {a for a, _, _ in edges}]
    for _ in range(longest):
        paths = [
            ((*seen, b), (*directed_relations, directed_relation))
            for seen, directed_relations in paths
            for a, directed_relation, b in edges
            if a == seen[-1] and b not in seen
        ]
        for seen, directed_relations in paths:
            pairs[directed_relations].add((seen[0], seen[-1]))
    return pairs


@pytest.mark.parametrize(("seed", "kept"), [(0, 10**6), (1, 1500), (2, 0)])
def test_the_rules_are_those_of_a_brute_force_count(seed, kept, monkeypatch):
    # With less room, some or all of the entities are walked again.
    monkeypatch.setattr("kbfactor.reranker.graph.mining._MAX_KEPT", kept)
    monkeypatch.setattr("kbfactor.reranker.graph.mining._ROUND", 4)
    facts = random_facts(seed)
    edges, expected = edges_of(facts), []
    for metapath, pairs in pairs_by_shape(edges, 3).items():
        for directed_relation in range(4):
            support = sum((a, directed_relation, b) in edges for a, b in pairs)
            askers = {a for a, own, _ in edges if own == directed_relation}
            if support >= 2 and metapath != (directed_relation,):
                expected.append(
                    (directed_relation, support, len(pairs), sum(a in askers for a, _ in pairs))
                )
    rules = PathIndex.mined(facts, Settings(path_length=3), never).rules
    directed_relations = rules.keys % 2**rules.relation_bits
    found = np.column_stack([directed_relations, rules.support, rules.pairs, rules.asking_pairs])
    assert sorted(map(tuple, found.tolist())) == sorted(expected)


@pytest.mark.parametrize("directed_relation", range(4))
def test_evidence_is_a_real_path_with_true_counts(directed_relation):
    facts = random_facts(0)
    edges, index = edges_of(facts), PathIndex.mined(facts, Settings(path_length=3), never)
    pairs, forward, kinds = (
        pairs_by_shape(edges, 3),
        directed_relation - directed_relation % 2,
        set(),
    )
    for entity in range(14):
        for candidate, items in enumerate(
            find_evidence(index, entity, directed_relation, range(14))
        ):
            head, tail = (candidate, entity) if directed_relation % 2 else (entity, candidate)
            assert [i.lower_bound for i in items] == sorted(i.lower_bound for i in items)[::-1]
            for support, count, path, directed_relations, constant in items:
                assert (path[0], path[-1], len(set(path))) == (head, tail, len(path))
                links = set(zip(path, directed_relations, path[1:], strict=False))
                assert links <= edges - {(head, forward, tail)}
                if constant == 1:
                    peers = {
                        a for a, own, b in edges if (own, b) == (directed_relations[0], path[1])
                    }
                    body = {(peer, tail) for peer in peers - {head}}
                elif constant == 2:
                    peers = {
                        b for a, own, b in edges if (a, own) == (path[2], directed_relations[2])
                    }
                    body = {(head, peer) for peer in peers - {tail}}
                else:
                    body = pairs[tuple(directed_relations)]
                assert support == sum((a, forward, b) in edges for a, b in body)
                assert count == len(body)
                kinds.add(constant)
    assert kinds == {None, 1, 2}


def test_a_walk_past_a_hub_keeps_to_its_budget_and_finds_the_narrow_paths():
    star = [(spoke, 0, 0) for spoke in range(1, 5000)]
    facts = Facts(np.int32([*star, (1, 1, 2), (2, 1, 3), (3, 1, 4)]), 5000, 2)
    index = PathIndex(facts, Settings(path_budget=100), None)
    walk = index.new_walk()
    metapaths = range(1, walk_from(index.graph, 1, walk))
    ends = [
        walk.ends[walk.metapath_starts[metapath] : walk.metapath_stops[metapath]]
        for metapath in metapaths
    ]
    assert set(np.concatenate(ends)) == {0, 2, 3, 4}


def test_a_long_path_never_revisits_an_entity():
    facts = random_facts(3, entities=9, count=16)
    index = PathIndex(facts, Settings(path_length=8, path_budget=200_000))
    expected = pairs_by_shape(edges_of(facts), 8)
    walk = index.new_walk()
    found = 0
    for start in range(9):
        for metapath in range(1, walk_from(index.graph, start, walk)):
            ends = walk.ends[walk.metapath_starts[metapath] : walk.metapath_stops[metapath]]
            found += len(set(ends))
    assert max(map(len, expected)) > 5 and found == sum(map(len, expected.values()))


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_an_index_finds_its_keys_and_no_others(count):
    drawn = np.random.default_rng(count).integers(2**63, size=2000) & ~15
    # As with rules, many keys differ only in their low bits.
    asked = np.concatenate([drawn, drawn[:1000] + 1, drawn + 2, [0, 2**63 - 1]])
    keys = np.sort(asked[:count])
    index = index_keys(keys)
    positions = {key: position for position, key in enumerate(keys.tolist())}
    expected = [positions.get(key, -1) for key in asked.tolist()]
    assert [find_key(index, keys, key) for key in asked] == expected
    rows, found_positions = find_keys(index, keys, asked)
    assert rows.tolist() == [*range(count)]
    assert found_positions.tolist() == expected[:count]


def test_sampled_rivals_stand_for_the_whole_list():
    size, copies = 200, 2000
    candidates = np.tile(np.arange(size), copies)
    features = candidates[:, None].astype(np.float32)
    lists = Shortlists(
        size * np.arange(copies + 1), candidates, features, np.zeros(copies, int), ["prior"]
    )
    block = Block(None, np.arange(copies).repeat(2), np.tile([3, 999], copies))
    examples = examples_of(block, lists, np.zeros(copies, int), np.random.default_rng(0))
    assert examples.features.shape == (copies, 1 + NEGATIVES, 1)  # 999 missed its list
    assert (examples.features[:, 0] == 3).all()
    totals = np.sum(np.exp(examples.log_weights) / (1 + examples.features[..., 0]), axis=1)
    assert totals.mean() == pytest.approx(np.sum(1 / np.arange(1, size + 1)), rel=0.01)


@pytest.mark.parametrize("linked", [False, True])
def test_a_rehearsal_hides_facts_like_those_of_validation(linked):
    facts = random_facts(0, entities=60, relations=3, count=1500)
    pairs = {frozenset((h, t)) for h, _, t in facts.triples.tolist()}
    valid = [(0, 2, t) for t in range(60) if (frozenset((0, t)) in pairs) == linked]
    kept, asked = hide(facts, np.int32(valid), np.random.default_rng(0))
    left = {frozenset((h, t)) for h, _, t in kept.triples.tolist()}
    assert len(asked) > 100
    assert set(asked[:, 1]) == {2}
    assert np.mean([(frozenset((h, t)) in left) == linked for h, _, t in asked.tolist()]) > 0.8
    assert not edges_of(kept) & edges_of(Facts(asked, 60, 3))
    assert kept.entity_occurrences.all()
