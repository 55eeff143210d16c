"""The documents of graph tools, RDF's rarer parts, workbooks, and files of other formats."""

import csv
import json
import sqlite3

import networkx
import pandas as pd
import pytest
from conftest import as_set
from test_apply import apply, changes
from test_formats import workbook

import kbfactor
from kbfactor import InputError
from kbfactor.data.options import ReadOptions
from kbfactor.data.record_tables import read_entities
from kbfactor.data.sources import read_source

NAMES = ["Oslo", "Lund, Sweden", "Riga"]
EDGES = [(1, "near", 0), (0, "ships_to", 2), (2, "near", 1)]
FACTS = {(NAMES[head], relation, NAMES[tail]) for head, relation, tail in EDGES}
EX = "http://example.org/"


def read(source, **options):
    return read_source(source, ReadOptions(**options))


def named(data, rows=None):
    names = data.names.entities
    facts = as_set(data.merged().train if rows is None else rows)
    return {(names.get(head, head), x, names.get(tail, tail)) for head, x, tail in facts}


def saved(folder, name, content):
    if name.endswith(".csv") and isinstance(content, list):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(content)
    else:
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder / name


def graph(kind=networkx.MultiDiGraph, name="name", relation="relation", **more):
    found = kind()
    found.add_nodes_from((n, {name: text}) for n, text in enumerate(NAMES))
    found.add_edges_from((head, tail, {relation: x, **more}) for head, x, tail in EDGES)
    return found


def stix(withdrawn=()):
    objects = [{"type": "tool", "id": f"tool--{n}", "name": x} for n, x in enumerate(NAMES)]
    for n, (head, relation, tail) in enumerate([*EDGES, *withdrawn]):
        edge = {"type": "relationship", "id": f"relationship--{n}", "modified": "2020"}
        edge |= {"source_ref": f"tool--{head}", "target_ref": f"tool--{tail}"}
        objects.append(edge | {"relationship_type": relation})
        if n >= len(EDGES):
            objects.insert(0, objects[-1] | {"modified": "2021", "revoked": True})
    return {"type": "bundle", "id": "bundle--1", "objects": objects}


def wikibase(withdrawn=()):
    items = [
        {"type": "item", "id": f"Q{n}", "labels": {"de": {"value": "-"}, "en": {"value": name}}}
        | {"aliases": [], "claims": {"P9": [{"mainsnak": {"snaktype": "novalue"}}]}}
        for n, name in enumerate(NAMES)
    ]
    for n, (head, relation, tail) in enumerate([*EDGES, *withdrawn]):
        value = {"type": "wikibase-entityid", "value": {"numeric-id": tail}}
        claim = {"rank": "normal" if n < 3 else "deprecated", "mainsnak": {"datavalue": value}}
        items[head]["claims"].setdefault(relation, []).append(claim)
    return items


def neo4j(head, relation, tail):
    def node(n):
        return {"identity": n, "labels": ["City"], "properties": {"name": NAMES[n], "id": 7}}

    edge = {"identity": 0, "start": head, "end": tail, "type": relation, "properties": {}}
    return {"start": node(tail), "relationship": edge, "end": node(head)}


def city(n):
    return f"(:City:Port {{name: {NAMES[n]},size: {n}}})"


LINKS = [{"source": head, "target": tail, "type": x} for head, x, tail in EDGES]
DOCUMENTS = {
    "stix.json": stix(),
    "dump.json": wikibase(),
    "api.json": {"entities": {item["id"]: item for item in wikibase()}},
    "dump.jsonl": "\n".join(map(json.dumps, wikibase())),
    "a.cyjs": networkx.cytoscape_data(
        graph(relation="interaction", name="shared_name"), "shared_name"
    ),
    "flat.json": [
        *({"data": {"id": n, "label": name}} for n, name in enumerate(NAMES)),
        *({"group": "edges", "data": link} for link in LINKS),
    ],
    "positions.json": {"nodes": [{"name": name} for name in NAMES], "links": LINKS},
    "old_networkx.json": {"nodes": [{"id": name} for name in NAMES], "links": LINKS},
    "records.json": [neo4j(*edge) for edge in EDGES],
    "paths.json": [{"p": {"segments": [neo4j(*edge) for edge in EDGES], "length": 3}}],
    "browser.csv": [
        ["n", "r", "m"],
        *([city(h), f"[:{x} {{a: 1}}]", city(t)] for h, x, t in EDGES),
    ],
    "paths.csv": [
        ["p"],
        [f"{city(0)}<-[:near]-{city(1)}<-[:near {{a: [1, 2]}}]-{city(2)}"],
        [f"{city(0)}-[:ships_to]->{city(2)}"],
    ],
    "a.gexf": "\n".join(networkx.generate_gexf(graph(name="label"), version="1.2draft")),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_tools_document_gives_its_graph_and_apply_points_to_export(tmp_path, name):
    data = read(path := saved(tmp_path, name, DOCUMENTS[name]))
    assert named(data) == FACTS
    with pytest.raises(InputError, match="kbfactor export"):
        apply(path, changes(remove=data.train[:1].to_numpy().tolist()))


def test_withdrawn_statements_are_known_negatives(tmp_path):
    wrong = [(0, "near", 2)]
    table = [["node1", "label", "node2", "rank"], *([*fact, "normal"] for fact in FACTS)]
    table.append(["Oslo", "near", "Riga", "Deprecated"])
    for name, content in {"a.json": stix(wrong), "b.json": wikibase(wrong), "c.csv": table}.items():
        data = read(saved(tmp_path, name, content))
        assert named(data) == FACTS
        assert named(data, data.negative_labels()) == {("Oslo", "near", "Riga")}
    out, _ = apply(tmp_path / "c.csv", changes(["Oslo near Riga"]))
    assert out.read_text().endswith("Oslo,near,Riga,normal\n")


def test_two_nodes_of_one_name_stay_apart_in_neo4js_csv(tmp_path):
    rows = [["n", "r", "m"], ["(:A {name: x,age: 1})", "[:R]", "(:A {name: x,age: 2})"]]
    rows.append(["(:A {age: 1,name: x})", "[:S]", "(:A {name: y})"])
    assert len(read(saved(tmp_path, "a.csv", rows)).entities) == 3


def test_gexf_keeps_the_ends_of_an_undirected_edge_as_written(tmp_path, caplog):
    edges = "".join(f'<edge source="{h}" target="{t}" kind="{x}"/>' for h, x, t in FACTS)
    text = f'<gexf xmlns="http://gexf.net/1.3"><graph><edges>{edges}</edges></graph></gexf>'
    assert named(read(saved(tmp_path, "a.gexf", text))) == FACTS
    assert "the direction of each fact is arbitrary" in caplog.text


def test_tinkerpop_and_gremlin_have_kinds_where_others_have_names(tmp_path):
    modern = graph(networkx.DiGraph, relation="labelE", weight=0.5)
    networkx.set_node_attributes(modern, "City", "labelV")
    networkx.write_graphml(modern, tmp_path / "modern.xml")
    data = read(tmp_path / "modern.xml")
    assert (named(data), set(data.names.kinds.values())) == (FACTS, {"City"})
    rows = [["~id", "~from", "~to", "~label"], *([9, head, tail, x] for head, x, tail in EDGES)]
    nodes = [["~id", "~label", "a:Int", "b:Int"], *([n, "City", 1, 2] for n in range(3))]
    for option in ("names", "nodes"):
        data = read(saved(tmp_path, "e.csv", rows), **{option: saved(tmp_path, "v.csv", nodes)})
        assert (data.names.entities, set(data.names.kinds.values())) == ({}, {"City"})


def test_a_description_is_no_relation(tmp_path):
    lightrag = graph(networkx.DiGraph, relation="keywords", description="Close.", source_id="c-1")
    networkx.write_graphml(lightrag, tmp_path / "rag.graphml")
    rows = [
        ["source", "target", "why"],
        *([h, t, f"It is said that {h} is so."] for h, _, t in FACTS),
    ]
    for path in (tmp_path / "rag.graphml", saved(tmp_path, "rag.csv", rows)):
        assert named(read(path)) == {(head, "rag", tail) for head, _, tail in FACTS}


def test_neo4js_header_files_composite_ids_and_deletions(tmp_path):
    header = saved(tmp_path, "links_header.csv", ":START_ID,:END_ID,:TYPE\n")
    parts = [
        saved(tmp_path, f"links_{n}.csv", [[f"a{head}", f"a{tail}", x]])
        for n, (head, x, tail) in enumerate(EDGES)
    ]
    nodes = [saved(tmp_path, "cities_header.csv", "x:ID,y:ID,name\n")]
    nodes.append(saved(tmp_path, "cities_1.csv", [["a", n, name] for n, name in enumerate(NAMES)]))
    for source in (tmp_path, [header, *parts]):
        assert named(read(source, names=nodes)) == named(read(source, nodes=nodes)) == FACTS
    (out := tmp_path / "out").mkdir()
    rows = [[":START_ID", ":START_ID", ":TYPE", ":END_ID", ":END_ID"]]
    rows += [["a", head, x, "a", tail] for head, x, tail in EDGES]
    assert named(read(saved(out, "two.csv", rows), names=nodes)) == FACTS
    gone = saved(out, "gone.csv", ":START_ID,:END_ID,:TYPE,:ACTION\na1,a0,near,DELETE\n")
    assert named(read([header, *parts, gone], names=nodes)) == FACTS - {(NAMES[1], "near", "Oslo")}
    out, _ = apply(tmp_path, changes(["a0 near a2"], ["a2 near a1"]), name=f"{tmp_path.name}-new")
    assert as_set(read(out).train) == {
        ("a1", "near", "a0"),
        ("a0", "near", "a2"),
        ("a0", "ships_to", "a2"),
    }


@pytest.mark.parametrize("name", ["a.tsv", "a.csv", "a.json"])
def test_a_sparql_results_labels_are_names_and_never_its_relation(tmp_path, name):
    rows = [[f"{EX}{h}", NAMES[h], f"{EX}{t}", NAMES[t]] for h, _, t in EDGES]
    header = ["city", "cityLabel", "twin", "twinLabel"]
    content = {
        "a.csv": [header, *rows],
        "a.json": [dict(zip(header, row, strict=True)) for row in rows],
        "a.tsv": "\t".join(f"?{word}" for word in header)
        + "".join('\n<{}>\t"{}"@en\t<{}>\t"{}"'.format(*row) for row in rows),
    }
    assert named(read(saved(tmp_path, name, content[name]))) == {
        (h, "twin", t) for h, _, t in FACTS
    }


@pytest.mark.parametrize(
    "middle", ['?propLabel\t?b\n<x:a>\t"near"', f"?c\t?b\n<x:a>\t<{EX}entity/Q5>"]
)
def test_a_sparql_result_with_no_column_of_properties_is_refused(tmp_path, middle):
    with pytest.raises(InputError, match=r"pass --columns '\?a,\?[bc]'"):
        read(saved(tmp_path, "a.tsv", f"?a\t{middle}\t<x:b>\n"))


@pytest.mark.parametrize("name", ["a.ttl", "a.nt"])
def test_statements_about_statements_are_set_aside(tmp_path, name):
    text = "<x:a> <x:p> <x:b> .\n<< <x:a> <x:p> <x:c> >> <x:by> <x:d> .\n"
    text += "<x:d> <x:doubts> << <x:a> <x:p> <x:b> >> .\n<x:d> <x:q> <<( <x:a> <x:p> <x:b> )>> .\n"
    data = read(saved(tmp_path, name, text))
    assert (as_set(data.train), data.set_aside["quoted"]) == ({("x:a", "x:p", "x:b")}, 3)


def test_names_come_from_the_usual_properties_in_the_best_language(tmp_path):
    text = """@prefix foaf: <http://xmlns.com/foaf/0.1/> . @prefix s: <https://schema.org/> .
        <a> <p> <b>, <c> ; foaf:name "Wien"@de, "Vienna"@en-GB .
        <b> s:name "Zagabria"@it, "Agram"@de . <c> <http://purl.org/dc/terms/title> "Riga" ."""
    names = read(saved(tmp_path, "a.ttl", text)).names.entities
    assert names == {"a": "Vienna", "b": "Agram", "c": "Riga"}


def test_each_file_has_its_own_blank_nodes_and_apply_finds_them(tmp_path):
    (folder := tmp_path / "graph").mkdir()
    for name in ("a.nt", "b.nt"):
        saved(folder, name, f"_:n <x:in> <x:{name}> .\n_:n <x:in> <x:c> .\n")
    assert len(read(folder).entities) == 5
    out, _ = apply(folder, changes(["_:n@b.nt x:in x:a.nt"], ["_:n@a.nt x:in x:c"]))
    assert (out / "a.nt").read_text() == "_:n <x:in> <x:a.nt> .\n"
    assert (out / "b.nt").read_text().endswith("<x:c> .\n_:n <x:in> <x:a.nt> .\n")


def test_all_of_a_workbooks_sheets_are_read_and_edited(tmp_path):
    first, *rest = sorted(FACTS)
    header = ["From", "Type", "To"]
    nodes = [["Place", "Size", "Note"], *([name, n, "x"] for n, name in enumerate(NAMES))]
    sheets = {"places": nodes, "old": [header, first], "new": [header, *rest]}
    path = workbook(tmp_path / "a.xlsx", **sheets, twinned=[["source", "target"], NAMES[::2]])
    data = read(path)
    assert named(data) == {*FACTS, ("Oslo", "twinned", "Riga")}
    assert set(data.attributes["attribute"]) == {"Size", "Note"}
    out, _ = apply(path, changes(["Riga twinned Oslo"], [rest[0], "Oslo twinned Riga"]))
    assert named(read(out)) == {first, rest[1], ("Riga", "twinned", "Oslo")}
    data = read(workbook(tmp_path / "b.xlsx", Test=[first], Train=rest))
    assert (as_set(data.test), as_set(data.train)) == ({first}, set(rest))


def test_none_is_no_name(tmp_path):
    edges = pd.DataFrame({"subject": ["a", "a"], "predicate": "r", "object": ["b", "None"]})
    data = read(edges.assign(subject_label=["None", "Ann"], object_label="NULL"))
    assert (data.names.entities, len(data.entities)) == ({"a": "Ann"}, 3)
    nodes = pd.DataFrame({"id": ["a", "b"], "name": ["Ann", "N/A"]})
    assert read(edges, names=nodes).names.entities == {"a": "Ann"}
    assert read(edges, nodes=nodes).attributes["value"].tolist() == ["Ann"]
    records = read_entities(nodes, ReadOptions())
    assert (records.names.entities, len(records.attributes)) == ({"a": "Ann"}, 1)


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ("names", "id,name\nOslo,Christiania\n,Nobody\nRiga,a,b\n"),
        ("nodes", "id,name\nOslo,Christiania\n,Nobody\nRiga,a,b\n"),
        ("attributes", "entity,attribute,value\nOslo,name,Christiania\n,name,No\nRiga,name,a,b\n"),
    ],
)
def test_every_table_of_nodes_names_its_bad_rows_or_skips_them(tmp_path, caplog, option, text):
    table = {option: saved(tmp_path, "nodes.csv", text)}
    with pytest.raises(InputError, match=r"line 3: .* needed.*--skip-bad-rows"):
        read(list(FACTS), **table)
    assert read(list(FACTS), **table, skip_bad_rows=True).names.entities == {"Oslo": "Christiania"}
    assert "Skipped 2 bad rows" in caplog.text


def test_titles_of_groups_of_columns_are_no_header_of_nodes(tmp_path):
    nodes = saved(tmp_path, "nodes.csv", "About,,Figures\nid,name,size\nOslo,Christiania,7\n")
    data = read(list(FACTS), nodes=nodes)
    assert data.attributes.to_numpy().tolist() == [
        ["Oslo", "name", "Christiania"],
        ["Oslo", "size", "7"],
    ]
    languages = saved(tmp_path, "codes.csv", ",speakers,family\nid,200,name\nOslo,1,x\n")
    assert set(read(list(FACTS), nodes=languages).attributes["attribute"]) == {"speakers", "family"}


def test_what_predict_prints_is_read_back_with_its_line_breaks(tmp_path):
    rows = pd.DataFrame(
        [["a\nb", "r", "c\td", 1, "ok"]], columns=["head", "relation", "tail", "score", "status"]
    )
    rows.to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    assert as_set(read(tmp_path / "a.tsv").train) == {("a\nb", "r", "c\td")}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.ofn", "Prefix(:=<x:>)\nOntology(<x:o>\nSubClassOf(:a :b)\n)", "functional syntax"),
        ("a.owl", "Prefix: : <x:>\nOntology: <x:o>\nClass: a", "Manchester"),
        ("a.owl", '<?xml version="1.0"?>\n<!-- c -->\n<Ontology/>', "OWL/XML"),
        ("a.txt", "format-version: 1.2\n\n[Term]\nid: a b\n", "End its name in .obo"),
        ("a.nt", "@prefix : <x:> .\n:a :b :c .", "End its name in .ttl"),
        ("a.dot", "digraph g {\na -> b\n}", "DOT"),
        ("a.bin", "\x01\x02abc\0\0\x07", "binary data"),
        ("a.jsonld", '{"x:p":' * 600 + "1" + "}" * 600, "limit of 500 levels"),
        ("a.json", "[" * 100_000, "limit of 500 levels"),
        ("a.gexf", "<gexf>" * 600 + "</gexf>" * 600, "limit of 500 levels"),
        (
            "a.nt",
            "<x:s> <x:p> <<( " * 600 + "<x:s> <x:p> <x:o>" + " )>>" * 600 + " .",
            "500 levels",
        ),
        ("a.json", json.dumps([{"type": "relationship", "id": "relationship--1"}]), "as STIX"),
    ],
    ids=lambda value: value[:12],
)
@pytest.mark.parametrize("skip", [False, True])
def test_a_refusal_names_the_format_and_gives_no_advice_that_fails(
    tmp_path, name, text, message, skip
):
    with pytest.raises(InputError, match=message) as refusal:
        read(saved(tmp_path, name, text), skip_bad_rows=skip)
    assert "--" not in str(refusal.value).replace(str(tmp_path), "")


def test_a_database_is_refused_by_its_name_wherever_it_is_given(tmp_path):
    with sqlite3.connect(path := tmp_path / "graph.db") as database:
        database.execute("CREATE TABLE edges (head, relation, tail)")
    for options in ({}, {"columns": "1,2,3"}, {"encoding": "cp1252"}, {"names": path}):
        with pytest.raises(InputError, match="a SQLite database"):
            kbfactor.load_dataset(path, **options)


@pytest.mark.parametrize("option", ["names", "nodes"])
def test_an_ontology_is_no_table_of_nodes(tmp_path, option):
    path = saved(tmp_path, "a.obo", "[Term]\nid: Oslo\nname: the capital\n")
    with pytest.raises(InputError, match="is no table of nodes"):
        read(list(FACTS), **{option: path})
    facts = saved(tmp_path, "facts.csv", sorted(FACTS))
    assert read([facts, path]).names.entities == {"Oslo": "the capital"}
