"""Fitting the network that answers for new entities, which have node data and no fact."""
import os
from copy import copy
from dataclasses import replace
import numpy as np
from kbfactor.data.index import HEAD, RELATION, TAIL, pack, Groups
from kbfactor.ranking.held_out import held_out_blocks
from kbfactor.reranker.direction import Direction, upward
from kbfactor.reranker.features import counts, other_candidates, text, attributes, wording
from kbfactor.reranker.fitting.examples import examples_of, join
from kbfactor.reranker.fitting.network import fit_network
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.reranker import Network, Reranker
from kbfactor.reranker.shortlists import Shortlister
P = dict(share=.15, queries=2000, steps=150, folds=2, text=0, lift=1, size=60, cluster=0, down=1, other=1, seed=0)

def reranker_of(index, nodes, hierarchies, network=None):
    sources = {"frequency": .02, "wording": .6, "attributes": .2}
    groups = [counts, wording, attributes]
    if P["other"]: groups.append(other_candidates)
    if P["text"]:
        sources["mentions and shared words"] = .2
        groups.append(text)
    features = [n for g in groups for n in g.FEATURES.names]
    lister = Shortlister(index, P["size"], False, sources, features, nodes, Direction(index, nodes, hierarchies).barred)
    return Reranker(lister, None, network)

def fit(data, facts, settings, nodes, hierarchies):
    random = np.random.default_rng(P["seed"])
    whole = PathIndex(facts, settings)
    old = random.permutation(np.flatnonzero((whole.degrees > 0) & nodes.is_described))
    triples = facts.triples
    if P["cluster"]:
        key = random.random(whole.entity_count)
        parent = np.arange(whole.entity_count); parent[triples[:, HEAD]] = triples[:, TAIL]
        key = np.where(random.random(len(key)) < P["cluster"], key[parent], random.random(len(key)))
        old = old[np.argsort(key[old])]
    size = int(P["share"] * len(old))
    parts = []
    for start in range(0, min(len(old), P["queries"]), size):
        hidden = np.zeros(whole.entity_count, bool)
        hidden[old[start:start+size]] = True
        gone = hidden[triples[:, [HEAD, TAIL]]].any(axis=1)
        kept = [triples[~gone]]
        if P["lift"]:
            for r in hierarchies:
                t = triples[triples[:, RELATION] == r]
                g = Groups(t[:, HEAD], t[:, TAIL])
                lift = t[~hidden[t[:, HEAD]] & hidden[t[:, TAIL]]]
                for _ in range(4):
                    pos, up = g.entries(lift[:, TAIL])
                    lift = lift[pos]; lift[:, TAIL] = up
                    kept.append(lift[~hidden[up]]); lift = lift[hidden[up]]
        index = PathIndex(replace(facts, triples=np.unique(np.vstack(kept), axis=0)), settings)
        seen = copy(nodes); seen.is_described = nodes.is_described & (whole.degrees > 0)
        reranker = reranker_of(index, seen, hierarchies)
        for side, col in (("tail", HEAD), ("head", TAIL))[:1 + P["down"]]:
            asked = triples[hidden[triples[:, col]]]
            if side == "head": asked = asked[random.random(len(asked)) < .15]
            for block in held_out_blocks(data, asked, 0, 10**9):
                if block.queries.side == side:
                    lists = reranker.shortlist(block.queries)[1]
                    parts.append(examples_of(block, lists, reranker.folds(block.queries) if P["folds"]>1 else np.full(len(block.queries),-1), random))
    names = reranker.shortlister.names
    import time; t=time.process_time()
    arrays = fit_network(join(parts), names, whole.directed_count, 0, lambda: False, folds=P["folds"], steps=P["steps"])
    P["t"]=round(time.process_time()-t,2)
    return reranker_of(whole, nodes, hierarchies, Network(names, arrays, reranker.shortlister.sources))
