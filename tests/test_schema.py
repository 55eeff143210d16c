"""What is learned and declared of the relations, and how the answers obey it."""

import json
from dataclasses import replace
from itertools import product
from urllib.parse import quote, unquote

import networkx
import numpy as np
import pandas as pd
import pytest

import kbfactor
from kbfactor.data.dataset import Dataset
from kbfactor.data.schema import Declaration, Declarations, Kind
from kbfactor.data.schema.orders import Order

COLUMNS = ["head", "relation", "tail"]


def frame(facts):
    return pd.DataFrame([fact.split() for fact in facts], columns=COLUMNS)


def graph(facts, *rules, retired=()):
    data = Dataset.from_frames({"train": frame(facts)}, "graph")
    declared = tuple(Declaration(Kind(kind), *rest) for kind, *rest in rules)
    return replace(data, declarations=Declarations(declared, frozenset(retired)))


def mirrors(data, fact):
    found = data.schema.mirrors(data.encode(frame([fact])))[1]
    return [" ".join(row) for row in data.decode(found).to_numpy()]


def capitals(count):
    pairs = [(f"land{n}", f"city{n}") for n in range(count)]
    return [f"{a} capital {b}" for a, b in pairs] + [f"{b} country {a}" for a, b in pairs]


BORDERS = [f"{a} borders {b}" for pair in ("ab", "bc", "cd") for a, b in (pair, pair[::-1])]


def test_three_pairs_stated_both_ways_make_a_symmetric_relation():
    assert mirrors(graph(BORDERS), "a borders d") == ["d borders a"]
    assert mirrors(graph([*BORDERS, "a borders c"]), "a borders d") == ["d borders a"]
    assert mirrors(graph(BORDERS), "a borders a") == []
    assert mirrors(graph(BORDERS[:2]), "a borders b") == []


@pytest.mark.parametrize("count", [5, 20, 60])
def test_one_more_city_shows_that_a_capital_only_implies_its_country(count):
    assert mirrors(graph(capitals(count)), "land0 capital city1") == ["city1 country land0"]
    data = graph([*capitals(count), "town country land0"])
    assert mirrors(data, "land0 capital town") == mirrors(data, "city0 country land0") == []


def test_a_declaration_overrules_what_is_learned():
    assert mirrors(graph(BORDERS, ("symmetric", "borders", None, False)), "a borders b") == []
    data = graph(["a knows b", "a likes c"], ("undirected", "knows"), ("one-tail", "likes"))
    assert mirrors(data, "a knows b") == ["b knows a"]
    assert data.schema.is_undirected(np.arange(2)).tolist() == [True, False]
    assert data.schema.takes_one("tail", np.arange(2)).tolist() == [False, True]


def taxonomy(relation="r", size=120, seed=0):
    """Term 0 is the root, and a third of the terms have a second parent."""
    random = np.random.default_rng(seed)
    edges = {(n, (n - 1) // 3) for n in range(1, size)}
    edges |= {(n, int(random.integers(1, n // 2))) for n in range(6, size, 3)}
    return [f"t{lower} {relation} t{upper}" for lower, upper in sorted(edges)]


def family(generations=6, width=20):
    random = np.random.default_rng(0)
    people = product(range(1, generations), range(width))
    return [
        f"p{g - 1}_{parent} r p{g}_{n}"
        for g, n in people
        for parent in random.choice(width, 2, replace=False)
    ]


def citations(size=200):
    random = np.random.default_rng(0)
    return [f"p{n} r p{m}" for n in range(8, size) for m in random.choice(n, 5, replace=False)]


def as_networkx(facts, relation):
    return networkx.DiGraph([(h, t) for h, r, t in map(str.split, facts) if r == relation])


def closure(facts):
    return [f"{a} r {b}" for a, b in networkx.transitive_closure_dag(as_networkx(facts, "r")).edges]


def backwards(facts):
    return [" ".join(fact.split()[::-1]) for fact in facts]


def kinds(data, **options):
    rows = kbfactor.schema(data, **options).fillna("")
    return {" ".join(row).strip() for row in rows[["kind", "relation", "other"]].to_numpy()}


TREE = [f"t{n} r t{(n - 1) // 3}" for n in range(1, 100)]


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (taxonomy(), {"hierarchy r"}),
        (backwards(taxonomy()), {"hierarchy r"}),
        ([*taxonomy(), "t0 r t100"], {"hierarchy r"}),
        ([*TREE, "t50 r t5", "t60 r t6", "t70 r t7"], {"hierarchy r"}),
        (closure(family(4, 8)), {"hierarchy r"}),
        (family(), {"acyclic r"}),
        (citations(), {"acyclic r"}),
        (TREE, {"acyclic r"}),
        ([f"p{n} r p{n * m % 31}" for n in range(1, 31) for m in (3, 5)], set()),
    ],
)
def test_a_hierarchy_is_told_from_a_chain_by_its_facts_alone(facts, expected):
    assert kinds(graph(facts)) & {"hierarchy r", "acyclic r"} == expected


@pytest.mark.parametrize(
    "edges",
    [
        networkx.barabasi_albert_graph(300, 2, seed=0),
        networkx.random_geometric_graph(150, 0.15, seed=0),
        networkx.caveman_graph(10, 8),
    ],
)
def test_undirected_edges_with_sorted_ends_are_no_chain(edges):
    row_of = np.random.default_rng(0).permutation(len(edges))
    pairs = [sorted(edge, key=row_of.__getitem__) for edge in edges.edges]
    data = graph([f"n{a} r n{b}" for a, b in pairs])
    assert not data.schema.acyclic and not data.schema.transitive


@pytest.mark.parametrize("seed", range(6))
def test_paths_and_cycles_are_those_that_networkx_finds(seed):
    random = np.random.default_rng(seed)
    pairs = np.sort(random.integers(40, size=(70, 2)))
    pairs[:seed] = pairs[:seed, ::-1]
    pairs = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
    order = Order(pairs)
    truth = networkx.DiGraph(pairs.tolist())
    truth.add_nodes_from(range(42))
    asked = np.array([*product(range(42), repeat=2)])
    assert order.close_cycles(asked).tolist() == [networkx.has_path(truth, b, a) for a, b in asked]
    assert order.on_cycle.tolist() == [networkx.has_path(truth, b, a) for a, b in pairs]
    truth.remove_edges_from(pairs[order.weakest].tolist())
    assert networkx.is_directed_acyclic_graph(truth)


def test_a_deep_hierarchy_needs_no_closure():
    steps = np.arange(200_000)
    order = Order(np.column_stack([steps + 1, steps]))
    assert order.are_shortcuts(np.array([[200_000, 0], [1, 0], [0, 9]])).tolist() == [1, 0, 0]


def implied(facts, *asked, rules=()):
    data = graph(facts, *rules)
    return data.schema.implied(data.encode(frame(asked))).tolist()


def test_a_learned_hierarchy_implies_only_what_the_graph_leaves_unstated():
    assert implied(taxonomy(), "t40 r t0", "t0 r t40") == [True, False]
    with_gap = [fact for fact in closure(taxonomy()) if fact != "t40 r t0"]
    assert implied(with_gap, "t40 r t0") == [False]
    assert implied(with_gap, "t40 r t0", rules=[("hierarchy", "r")]) == [True]


def test_paths_of_three_steps_alone_make_no_hierarchy():
    facts = [f"p{a} r p{b}" for a in range(40) for b in range(a + 1, 40, 2)]
    order = graph(facts).schema.order(0)
    assert order.is_chain() and not order.seems_transitive()
    assert implied(facts, "p0 r p2") == [False]


def test_an_inherited_fact_is_a_gap_where_the_graph_states_the_others():
    below = networkx.ancestors(as_networkx(taxonomy(), "r"), "t1")
    facts = [*taxonomy(), *(f"{term} has t2" for term in sorted({"t1", *below} - {"t40"}))]
    assert "inherited has r" in kinds(graph(facts))
    assert implied(facts, "t40 has t2") == [False]


def test_only_a_declared_rule_makes_a_fact_certain():
    asked = frame(["t40 r t0"])
    for rules, expected in (((), 0.9), ([("hierarchy", "r")], 1)):
        scored = kbfactor.score(graph(taxonomy(), *rules), asked)
        assert scored["probability"].tolist() == [expected]


def test_a_large_schema_is_learned_once(tmp_path, monkeypatch):
    monkeypatch.setenv("KBFACTOR_CACHE", str(tmp_path))
    monkeypatch.setattr("kbfactor.data.schema.schema._MIN_REMEMBERED", 0)
    assert implied(taxonomy(), "t40 r t0") == [True]
    assert implied(TREE, "t40 r t0") == [False]
    monkeypatch.delattr(Order, "is_chain")
    assert implied(taxonomy(), "t40 r t0") == [True]


ONTOLOGY = """
@prefix : <http://e.org/> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:wed a owl:SymmetricProperty ; rdfs:subPropertyOf :knows ; rdfs:domain :Person .
:mother a owl:FunctionalProperty ; owl:inverseOf :child ; rdfs:range :Person .
:in a owl:TransitiveProperty .
:Woman rdfs:subClassOf :Person . :Person rdfs:subClassOf :Being .
:A rdfs:subClassOf :B . :B rdfs:subClassOf :A .
:ann a :Woman ; :wed :bob ; :mother :cat, :dee . :dee :child :eve . :bob :knows :eve .
:cat a :Animal ; owl:deprecated true . :room :in :house . :house :in :town .
"""


@pytest.fixture
def ontology(tmp_path):
    (tmp_path / "facts.ttl").write_text(ONTOLOGY)
    return tmp_path / "facts.ttl"


def test_owl_and_rdfs_are_declarations_and_one_that_is_broken_is_kept(ontology):
    rows = kbfactor.schema(ontology)
    assert set(rows["source"]) == {"declared"}
    short = rows["relation"].str.replace(".*[/#]", "", regex=True)
    assert dict(zip(rows["kind"] + " " + short, rows["exceptions"], strict=True)) == {
        **dict.fromkeys(["symmetric wed", "implies wed", "head-kind wed", "transitive in"], 0),
        **dict.fromkeys(["inverse mother", "inverse child", "generalizes type"], 0),
        **{"one-tail mother": 2, "tail-kind mother": 1, "hierarchy subClassOf": 2},
    }
    data = kbfactor.load_dataset({"train": ontology})
    assert data.schema.retired == {"http://e.org/cat"}
    asked = frame(
        ["bob wed ann", "bob knows ann", "eve mother dee", "room in town", "ann type Being"]
    )
    asked = pd.concat([asked, frame(["eve knows bob", "town in room", "ann type Animal"])])
    asked = ("http://e.org/" + asked).replace(
        "http://e.org/type", "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
    )
    assert data.schema.implied(data.encode(asked)).tolist() == [True] * 5 + [False] * 3


def flawed():
    """A graph in which a learned rule of each checkable kind has exceptions, and its nodes."""
    facts = [*taxonomy("under"), "t0 under t100", *capitals(60), "isle capital town"]
    facts += ["city7 country land30"]
    facts += [f"land{n} borders land{(n + step) % 60}" for n in range(60) for step in (1, -1)]
    facts += ["land0 borders city9", *(f"land{n} has city{n}" for n in range(1, 60))]
    labels = [*(f"land{n}" for n in range(60)), *(f"city{n}" for n in range(59))]
    return frame(facts), pd.DataFrame({"id": labels, "kind": [x[:4] for x in labels]})


@pytest.mark.slow
@pytest.mark.parametrize("is_rdf", [False, True])
def test_pyshacl_finds_the_same_exceptions(is_rdf, ontology, tmp_path, monkeypatch):
    from functools import cache

    import pyshacl
    import rdflib
    from rdflib.plugins.sparql import prepareQuery

    # pySHACL would parse a shape's query again for each node.
    parsed = cache(prepareQuery)
    ask = rdflib.Graph.query
    monkeypatch.setattr(
        rdflib.Graph, "query", lambda graph, text, *rest: ask(graph, parsed(text), *rest)
    )

    if is_rdf:
        rows = kbfactor.schema(ontology, out=tmp_path / "shapes.ttl")
        data = rdflib.Graph().parse(ontology)
    else:
        facts, nodes = flawed()
        rows = kbfactor.schema(facts, nodes=nodes, out=tmp_path / "shapes.ttl")
        data = rdflib.Graph()
        for fact in facts.to_numpy():
            data.add(tuple(rdflib.URIRef(f"urn:kbfactor:{quote(x)}") for x in fact))
        for node, kind in ("urn:kbfactor:" + nodes).to_numpy():
            data.add((rdflib.URIRef(node), rdflib.RDF.type, rdflib.URIRef(kind)))
    shapes = rdflib.Graph().parse(tmp_path / "shapes.ttl")
    report = pyshacl.validate(data, shacl_graph=shapes)[1]

    sh = rdflib.SH
    found = set()
    for result in report.subjects(rdflib.RDF.type, sh.ValidationResult):
        shape = report.value(result, sh.sourceShape)
        shape = shapes.value(None, sh.property, shape) or shape
        ends = [report.value(result, sh.focusNode)]
        if report.value(result, sh.sourceConstraint):
            ends.append(report.value(result, sh.value))
        labels = (unquote(x.removeprefix("urn:kbfactor:")) for x in ends)
        found.add((str(shapes.value(shape, rdflib.RDFS.comment)), *labels))
    ends = {"one-tail": [0], "head-kind": [0], "one-head": [2], "tail-kind": [2]}
    assert found == {
        (row.sentence, *(fact[end] for end in ends.get(row.kind, [0, 2])))
        for row in rows.itertuples()
        for fact in row.exception_facts
    }
    broken = {"hierarchy", "one-tail", "tail-kind"}
    broken |= set() if is_rdf else {"symmetric", "one-head", "implies", "implies-reverse"}
    assert broken <= set(rows["kind"][rows["exceptions"] > 0])


@pytest.mark.parametrize("name", ["schema.csv", "shapes.ttl"])
def test_our_own_output_can_be_edited_and_given_back(name, tmp_path, cli):
    frame([*BORDERS, *taxonomy()]).to_csv(data := tmp_path / "facts.csv", index=False)
    file = tmp_path / name
    assert "borders is symmetric" in cli("schema", data, "--out", file).stdout
    listed = json.loads(cli("schema", data, "--json").stdout)
    assert json.loads(cli("schema", data, "--schema", file, "--json").stdout) == listed
    edited = file.read_text("utf-8").replace("deactivated false", "deactivated true")
    file.write_text(edited.replace(",yes,", ",no,"), "utf-8")
    assert kinds(data, schema=file) == {"acyclic r"}
    assert cli("schema", data, "--schema", file, "--out", file, "--overwrite").exit_code == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("head,tail\na,b", "lacks the columns kind and relation"),
        ("kind,relation\nsymetric,borders", "line 2: Unknown kind 'symetric'"),
        ("kind,relation\nsymmetric,border", "line 2: Unknown relation 'border'"),
        ("kind,relation\ninverse,borders", "needs the second relation"),
        ("kind,relation,holds\nsymmetric,borders,perhaps", "Write yes or no"),
        ("kind,relation,holds\nsymmetric,borders,yes\nsymmetric,borders,no", "the opposite"),
    ],
)
def test_a_wrong_correction_is_named(text, message, tmp_path):
    (tmp_path / "schema.csv").write_text(text)
    with pytest.raises(kbfactor.InputError, match=message):
        kbfactor.schema(frame(BORDERS), schema=tmp_path / "schema.csv")


def test_violations_are_judged_together_and_after_the_removals():
    facts, nodes = flawed()
    data = kbfactor.load_dataset({"train": facts[facts["head"] != "t0"]}, nodes=nodes)
    new = ["t1 under t4", "t118 under t119", "t119 under t118", "t117 under t2"]
    new = data.encode(frame([*new, "city5 country land6", "land3 borders city4", "x under t0"]))
    found = data.schema.violations(new)
    assert [*found] == [0, 1, 2, 4, 5]
    assert found[0] == "It closes a cycle of under: t1 > t4 > t1."
    assert "second answer" in found[4] and "city4 is of the wrong kind" in found[5]
    gone = data.encode(frame(["t4 under t1"]))
    assert 0 not in data.schema.violations(new, gone)


def test_review_names_a_verdict_that_breaks_the_schema(tmp_path, caplog):
    frame(taxonomy()).to_csv(tmp_path / "facts.csv", index=False)
    kbfactor.review(tmp_path / "facts.csv", frame(["t1 r t4", "t90 r t91"]).assign(verdict="yes"))
    (warning,) = (text for text in caplog.messages if "breaks the schema" in text)
    assert "['t1', 'r', 't4']" in warning and "t1 > t4 > t1" in warning


@pytest.fixture(scope="module")
def with_parts():
    facts = taxonomy(size=150)
    above = as_networkx(facts, "r")
    facts += [f"t{n} part t{n + 130}" for n in range(4, 13)]
    facts += [f"{x} part t{n + 130}" for n in range(4, 13) for x in [*above.pred[f"t{n}"]][:2]]
    data = graph(facts, retired=["t1"])
    return kbfactor.train(data, preset="instant", all_facts=True, progress=False), facts, above


@pytest.mark.slow
def test_no_lead_is_implied_or_retired_and_together_they_close_no_cycle(with_parts):
    run, facts, above = with_parts
    parts = as_networkx(facts, "part").edges

    def is_implied(head, relation, tail):
        if relation == "r":
            return networkx.has_path(above, head, tail)
        return any(
            networkx.has_path(above, head, h) and networkx.has_path(above, t, tail)
            for h, t in parts
        )

    leads = run.discover(top=1000)[COLUMNS]
    assert len(leads) > 500 and not any(is_implied(*lead) for lead in leads.to_numpy())
    assert "t1" not in leads.to_numpy()
    assert "t1" not in run.predict(head="t20", relation="r", top=150)["tail"].tolist()
    together = as_networkx([*facts, *map(" ".join, leads.to_numpy())], "r")
    assert networkx.is_directed_acyclic_graph(together)

    every = run.discover(top=300, include_implied=True)
    flags = [is_implied(*lead) for lead in every[COLUMNS].to_numpy()]
    assert (every["status"] == "implied").tolist() == flags
    assert set(every["relation"][flags]) == {"r", "part"}


@pytest.mark.slow
@pytest.mark.usefixtures("small_search")
def test_a_relation_can_be_skipped(with_parts):
    run = with_parts[0]
    assert set(run.discover(skip_relation="r")["relation"]) == {"part"}
    assert set(run.audit(skip_relation=["part"])["relation"]) == {"r"}
    with pytest.raises(kbfactor.InputError, match="leaves no relation"):
        run.discover(skip_relation=["r", "part"])


@pytest.mark.slow
def test_a_missing_capital_and_a_follow_back_are_listed():
    facts = [*capitals(14)[1:], *(f"land{n} in world" for n in range(14))]
    facts += [f"p{n} follows p{(n + step) % 20}" for n in range(20) for step in (1, -1, 2)][1:]
    leads = kbfactor.discover(frame(facts), top=500, exhaustive=True)[COLUMNS].to_numpy()
    assert {"land0 capital city0", "p0 follows p1"} <= set(map(" ".join, leads))


def test_each_format_declares_its_undirected_edges(tmp_path):
    edges = networkx.path_graph("abcd")
    networkx.write_graphml(edges, tmp_path / "g.graphml")
    networkx.write_graphml(edges.to_directed(), tmp_path / "directed.graphml")
    (tmp_path / "g.json").write_text(json.dumps(networkx.node_link_data(edges, edges="edges")))
    (tmp_path / "g.csv").write_text("Source,Target,Type\na,b,Undirected\nb,c,Undirected\n")
    (tmp_path / "mixed.csv").write_text("Source,Target,Type\na,b,Undirected\nb,c,Directed\n")
    for source in (edges, *tmp_path.glob("g.*")):
        assert kinds(source, relation_name="r") == {"undirected r"}
    for name in ("directed.graphml", "mixed.csv"):
        assert "undirected r" not in kinds(tmp_path / name, relation_name="r")


@pytest.mark.slow
def test_an_undirected_edge_is_one_fact_with_one_probability(tmp_path):
    club = networkx.relabel_nodes(networkx.karate_club_graph(), "p{}".format)
    kbfactor.train(club, preset="instant", all_facts=True, progress=False, out=tmp_path / "run")
    run = kbfactor.load(tmp_path / "run")
    answers = run.predict(head="p8", relation="linked_to", top=5)
    assert len(answers) == 5 and not set(answers["tail"]) & set(club["p8"])
    others = run.predict(tail="p8", relation="linked_to", top=5)
    assert others["head"].tolist() == answers["tail"].tolist()
    for rows in (others, run.score(answers[COLUMNS]), run.score(others[COLUMNS])):
        np.testing.assert_allclose(rows["probability"], answers["probability"], rtol=1e-4)
    leads = [frozenset(pair) for pair in run.discover()[["head", "tail"]].to_numpy()]
    assert len(set(leads)) == len(leads) and not any(club.has_edge(*pair) for pair in leads)


@pytest.mark.slow
@pytest.mark.usefixtures("small_search")
def test_audit_names_each_violation_whatever_the_ids():
    facts, nodes = flawed()
    doubts = kbfactor.audit(facts, nodes=nodes, top=1000, explain=True).set_index(COLUMNS)
    assert doubts.query("violation == 'cycle'").index.tolist() == [("t0", "under", "t100")]
    assert "t0 > t100 > " in doubts["reason"]["t0", "under", "t100"]
    assert doubts["violation"]["land0", "borders", "city9"] == "wrong kind"
    assert doubts["violation"]["city7", "country", "land30"] == "second answer"
    assert pd.isna(doubts["violation"]["city7", "country", "land7"])

    respelled = facts.map(lambda label: label[::-1])
    nodes["id"] = nodes["id"].str[::-1]
    again = kbfactor.audit(respelled, nodes=nodes, top=1000)
    again[COLUMNS] = again[COLUMNS].map(lambda label: label[::-1])
    np.testing.assert_allclose(again.set_index(COLUMNS)["doubt"][doubts.index], doubts["doubt"])


def test_a_second_superclass_breaks_no_rule():
    facts = [fact.replace(" r ", " rdfs:subClassOf ") for fact in [*TREE, "t50 r t7"]]
    assert kinds(graph(facts)) == {"hierarchy rdfs:subClassOf"}
