"""Editing a user's own file. Each result is read by a parser that is not kbfactor's."""

import csv
import gzip
import json
import random
from pathlib import Path
from zipfile import ZipFile

import networkx
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl.worksheet.table import Table
from pyarrow import parquet
from pyoxigraph import CanonicalizationAlgorithm, Dataset, RdfFormat, parse, serialize

from kbfactor.core.errors import InputError
from kbfactor.data.changes import Changes, apply_changes, require_applicable
from kbfactor.data.options import ReadOptions
from kbfactor.data.sources import read_source

TRIPLE = ["head", "relation", "tail"]
EX = "http://example.org/"


def changes(add=(), remove=(), merges=None, prefix=""):
    def frame(facts):
        rows = [fact.split() if isinstance(fact, str) else fact for fact in facts]
        return pd.DataFrame([[prefix + x for x in row] for row in rows], columns=TRIPLE)

    merges = {prefix + old: prefix + kept for old, kept in (merges or {}).items()}
    return Changes(frame(add), frame(remove), merges)


def apply(source, wanted, name=None, **options):
    options = ReadOptions(**options)
    out = source.with_name(name or f"new-{source.name}")
    data = read_source(source, options, keep_rows=True)
    return out, apply_changes(source, options, data, wanted, out, True)


@pytest.fixture
def edited(tmp_path):
    def edit(name, text, wanted, codec="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(codec))
        return apply(tmp_path / name, wanted, **options)[0].read_bytes().decode(codec)

    return edit


def write(path, facts):
    ending = path.suffix
    frame = pd.DataFrame(facts, columns=TRIPLE)
    if ending in (".csv", ".tsv"):
        frame.to_csv(path, sep="," if ending == ".csv" else "\t", index=False)
    elif ending == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif ending == ".json":
        frame.to_json(path, orient="records", indent=2)
    elif ending == ".xlsx":
        frame.to_excel(path, index=False)
    elif ending == ".parquet":
        frame.to_parquet(path)
    elif ending == ".graphml":
        graph = networkx.MultiDiGraph()
        for number, (head, relation, tail) in enumerate(facts):
            graph.add_edge(head, tail, f"e{number}", relation=relation)
        networkx.write_graphml(graph, path)
    else:
        quads = parse("".join(f"<{h}> <{r}> <{t}> .\n" for h, r, t in facts), RdfFormat.N_TRIPLES)
        serialize(quads, path, prefixes={"ex": EX})


def read(path):
    ending = path.suffix
    if ending in (".csv", ".tsv"):
        with path.open(newline="") as file:
            return [*map(tuple, csv.reader(file, delimiter="," if ending == ".csv" else "\t"))][1:]
    if ending == ".jsonl":
        return [tuple(map(json.loads(line).get, TRIPLE)) for line in path.read_text().splitlines()]
    if ending == ".json":
        return [tuple(map(record.get, TRIPLE)) for record in json.loads(path.read_text())]
    if ending == ".xlsx":
        return list(openpyxl.load_workbook(path).active.values)[1:]
    if ending == ".parquet":
        return [tuple(row.values()) for row in parquet.read_table(path).to_pylist()]
    if ending == ".graphml":
        return [(h, r, t) for h, t, r in networkx.read_graphml(path).edges(data="relation")]
    return [tuple(term.value for term in quad.triple) for quad in parse(path=path)]


@pytest.mark.parametrize(
    "ending",
    [
        "csv",
        "tsv",
        "jsonl",
        "json",
        "xlsx",
        "parquet",
        "graphml",
        "nt",
        "nq",
        "ttl",
        "trig",
        "n3",
        "rdf",
        "jsonld",
    ],
)
def test_each_format_gets_just_the_changes(tmp_path, ending):
    rng = random.Random(ending)
    nodes = [f"{EX}n{number}" for number in range(7)]
    triples = [(h, EX + r, t) for h in nodes for r in "pq" for t in nodes]
    for _ in range(3):
        rng.shuffle(triples)
        facts, added, removed = triples[:45], triples[45:49], triples[:4]
        write(source := tmp_path / f"graph.{ending}", facts)
        out, counts = apply(source, Changes())
        assert out.read_bytes() == source.read_bytes() and not any(counts.values())

        out, counts = apply(source, changes(added, removed))
        assert sorted(read(out)) == sorted(triples[4:49])
        assert counts == {"added": 4, "removed": 4, "merged": 0}

        merges = dict.fromkeys(nodes[:2], nodes[2])
        expected = set()
        for head, relation, tail in triples[4:49]:
            fact = (merges.get(head, head), relation, merges.get(tail, tail))
            if (fact[0] != fact[2] or head == tail) and fact not in removed:
                expected.add(fact)
        out, counts = apply(source, changes(added, removed, merges))
        assert sorted(read(out)) == sorted(expected) and counts["merged"] == 2


@pytest.mark.parametrize(
    ("codec", "encoding"), [("utf-8", None), ("utf-16-be", "utf-16"), ("utf-16-le", "utf-16")]
)
def test_untouched_lines_stay_and_new_rows_follow_the_dialect(edited, codec, encoding):
    top = "\ufeff# exported\r\nStaff list\r\nnote;tail;head;relation\r\n"
    rest = '"x;\r\ny"; "Oslo" ;ann;in\r\n\r\n;"a ""b""";Zoe\u0308;likes\r\n'
    gone = '"two\nlines";Oslo;Jos\u00e9;in\r\nagain;Oslo;Jose\u0301;in\r\n'
    wanted = changes([("Zoë", "in", 'a "b"'), ("ann", "in", "new;one")], ["José in Oslo"])
    last = ";ann;bob;likes"
    found = edited("a.csv", top + rest + gone + last, wanted, codec, encoding=encoding)
    assert found == top + rest + last + '\r\n;"a ""b""";Zoe\u0308;in\r\n;"new;one";ann;in\r\n'


@pytest.mark.parametrize(
    ("name", "row"),
    [("a.txt", "%s %s %s\n"), ("a.txt", "%s|%s|%s\r"), ("a.csv", '"%s,%s,%s"\n')],
)
def test_other_dialects(edited, name, row):
    text = "".join(row % tuple(fact) for fact in ("apb", "bpc", "cqa"))
    expected = "".join(row % tuple(fact) for fact in ("apb", "cqa", "aqc"))
    assert edited(name, text, changes(["a q c"], ["b p c"])) == expected


def test_the_bulk_reader_keeps_line_numbers_and_spellings(edited, monkeypatch):
    monkeypatch.setattr("kbfactor.data.reading.rows.MIN_BYTES", 0)
    monkeypatch.delattr("kbfactor.data.reading.triples.read_by_rows")
    text = "a\tp\tb\n\n\nb\tp\te\u0301\nc\tp\ta\n"
    found = edited("a.tsv", text, changes(["a p é"], ["c p a"]))
    assert found == "a\tp\tb\n\n\nb\tp\te\u0301\na\tp\te\u0301\n"


def test_accepting_a_negated_row_makes_the_file_say_it(edited):
    top = "subject,predicate,object,negated,source\na,p,b,False,s1\n"
    found = edited(
        "a.csv", top + "b,p,c,True,s2\nc,p,a,True,s3\n", changes(["b p c", "a p c"], ["c p a"])
    )
    assert found == top + "b,p,c,False,s2\nc,p,a,True,s3\na,p,c,False,\n"


def test_a_merge_takes_the_names_beside_an_id_along(edited):
    top = "relation,x_index,x_name,y_index,y_name,w\np,1,Ann,2,Bob,5\n"
    found = edited("a.csv", top + "p,3,Cy,4,Bobby,6\n", changes(["2 p 1"], merges={"4": "2"}))
    assert found == top + "p,3,Cy,2,Bob,6\np,2,Bob,1,Ann,\n"


def test_json_lines_keep_types_and_merge_node_records(edited):
    def node(number, **properties):
        return {"type": "node", "id": number, "labels": ["P"], "properties": properties}

    def edge(start, end):
        return {"type": "relationship", "label": "K", "start": {"id": start}, "end": {"id": end}}

    rows = [node(1, name="A"), node(2, name="B"), node(3, name="b", age=4), edge(1, 3), node(4)]
    text = "".join(json.dumps(row) + "\n" for row in rows)
    found = edited("a.jsonl", text, changes(["4 K 1"], merges={"3": "2"}))
    expected = [rows[0], node(2, name="B", age=4), edge(1, 2), node(4), edge(4, 1)]
    assert [*map(json.loads, found.splitlines())] == expected
    with pytest.raises(InputError, match=r"'9'.*no such node"):
        edited("a.jsonl", text, changes(["1 K 9"]))


def test_a_node_link_document_keeps_all_other_text(edited):
    nodes = '{"nodes": [{"id": 1, "size": 1.10}, {"id": 2}, {"id": 3, "tag": "x"}],\n'
    links = [
        '{"source": 1, "target": 2, "type": "r", "w": 1.50}',
        '{"source": 3, "target": 1, "type": "s"}',
    ]
    rest = ' "links": [\n  %s,\n  %s\n ], "title": "]"}'
    text = edited("a.json", nodes + rest % (*links,), changes(["2 r 1"], merges={"3": "2"}))
    moved = '{"source": 2, "target": 1, "type": "s"},\n  {"source": 2, "target": 1, "type": "r"}'
    assert text == nodes.replace('2}, {"id": 3', "2") + rest % (links[0], moved)
    by_position = '{"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": 0, "target": 1}]}'
    with pytest.raises(InputError, match="no list of edges that name their nodes by id"):
        edited("b.json", by_position, changes(["b b a"]))


@pytest.mark.parametrize("gap", [" ", "\t"])
def test_sif_is_edited_if_each_row_has_one_tail(edited, gap):
    wanted = changes(["c pp a"], ["a pp b"])
    text = edited("a.sif", "a pp b\nlonely\nb pd c\n".replace(" ", gap), wanted)
    assert text == "lonely\nb pd c\nc pp a\n".replace(" ", gap)
    with pytest.raises(InputError, match="line 2 has several tails"):
        edited("b.sif", "b pd c\na pp b c\n".replace(" ", gap), wanted)


def test_quads_keep_their_graphs_comments_and_literals(tmp_path):
    kept = '# top\r\n<a>   <p> <b> <g> . # why\r\n<b> <name> "B" <h> .\r\n'
    gone = "<\\u00E9> <p> <a> <g> .\r\n<e\u0301> <p> <a> .\r\n<b2> <p> <b> <g> .\r\n"
    moved = '<%s> <age> "07"^^<int> <g> . # <c>\r\n'
    source = tmp_path / "a.nq.gz"
    source.write_bytes(gzip.compress((kept + gone + moved % "b2").encode()))
    out, counts = apply(source, changes(["b p a"], ["é p a"], {"b2": "b"}))
    assert (
        gzip.decompress(out.read_bytes()).decode() == kept + moved % "b" + "<b> <p> <a> <h> .\r\n"
    )
    assert counts == {"added": 1, "removed": 1, "merged": 1}


def test_turtle_is_rewritten_only_where_it_changes(edited):
    top = f'@prefix ex: <{EX}> .\n# People. All.\nex:c ex:p ex:a.b ; ex:n 1.50, """a. "b" #c""" .\n'
    statement = "ex:a ex:p %s<../up>, [ ex:q (1 <#x>) ] ; # inner\n  ex:n 01, 'A'@en ."
    end = f"\nPREFIX ex: <{EX}other/>\nex:a ex:p ex:b .\n"
    wanted = changes([("#x", EX + "p", "../up")], [(EX + "a", EX + "p", EX + "b")])
    found = edited("a.ttl", top + statement % "ex:b, " + end, wanted)
    assert found.startswith(top) and end in found and "# inner" in found

    def graph(text):
        quads = Dataset(parse(text, RdfFormat.TURTLE, base_iri="http://base/a/b/c"))
        quads.canonicalize(CanonicalizationAlgorithm.UNSTABLE)
        return set(quads)

    assert graph(found) == graph(top + statement % "" + end + f"<#x> <{EX}p> <../up> .")


def test_a_new_entity_in_rdf_is_named_by_a_true_property_and_repeats_no_literal(edited):
    text = f"@prefix : <{EX}> .\n:a :p :b ; :size 1 .\n:c :size 2 .\n"
    nodes = pd.DataFrame({"id": [EX + "c"], "label": ["Cy"]})
    found = edited("a.ttl", text, changes(["c p a"], prefix=EX), nodes=nodes)
    assert found == text + ':c <http://www.w3.org/2000/01/rdf-schema#label> "Cy" .\n:c :p :a .\n'


def test_trig_keeps_graphs_and_names_an_anonymous_node(edited):
    text = f"@prefix : <{EX}> .\n:g {{ :a :p :b . :b :p :c, [] }}\n"
    wanted = changes([(EX + "a", EX + "p", "_:[1]")], [(EX + "b", EX + "p", EX + "c")])
    quads = list(parse(edited("a.trig", text, wanted), RdfFormat.TRIG))
    assert len(quads) == 3 and {quad.graph_name.value for quad in quads} == {EX + "g"}
    assert quads[1].object == quads[2].object
    with pytest.raises(InputError, match="'Dune:Messiah': it is no IRI"):
        edited("a.trig", text, changes([(EX + "a", EX + "p", "Dune:Messiah")]))


def test_a_workbook_keeps_its_other_parts_and_text_stays_text(tmp_path):
    book = openpyxl.Workbook()
    for row in (TRIPLE, [7, "p", 8], [8, "p", 9], [9, "p", 7]):
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.active.add_table(Table(displayName="facts", ref="A1:C4"))
    book.create_sheet("sums")["A1"] = "=Sheet!A4"
    book.save(source := tmp_path / "a.xlsx")
    out, _ = apply(source, changes(["007 p =1+1"], ["8 p 9"]))
    sheet = openpyxl.load_workbook(out).active
    assert list(sheet.values)[1:] == [(7, "p", 8), (None,) * 3, (9, "p", 7), (7, "p", "=1+1")]
    assert sheet["A5"].number_format == "000" and sheet["C5"].data_type == "s"
    assert sheet.tables["facts"].ref == "A1:C5"
    part = "xl/worksheets/sheet2.xml"
    assert ZipFile(out).read(part) == ZipFile(source).read(part)


def test_parquet_keeps_its_schema_and_other_columns(tmp_path):
    relations = pa.array(["p", "p", "q"]).dictionary_encode()
    columns = {"head": [1, 2, 3], "relation": relations, "tail": [2, 3, 4], "tags": [[1], [], [2]]}
    table = pa.table(columns, metadata={"by": "us"})
    parquet.write_table(table, source := tmp_path / "a.parquet")
    out, _ = apply(source, changes(["5 r 1"], ["1 p 2"], {"4": "1"}))
    assert read(out) == [(2, "p", 3, []), (3, "q", 1, [2]), (5, "r", 1, None)]
    assert parquet.read_schema(out).equals(parquet.read_schema(source), check_metadata=True)
    with pytest.raises(InputError, match=r"'007'.*int64"):
        apply(source, changes(["007 p 1"]))


def test_graphml_merges_node_entries(tmp_path):
    graph = networkx.DiGraph(title="T")
    graph.add_nodes_from([("a", {"name": "A"}), ("a2", {"name": "x", "age": 3}), ("lone", {})])
    graph.add_edges_from([("a2", "b", {"relation": "p", "w": 1.5}), ("b", "c", {"relation": "q"})])
    networkx.write_graphml(graph, source := tmp_path / "a.graphml")
    found = networkx.read_graphml(apply(source, changes(["lone p <&>"], merges={"a2": "a"}))[0])
    assert set(found) == {"a", "b", "c", "lone", "<&>"} and found.graph["title"] == "T"
    assert found.nodes["a"] == {"name": "A", "age": 3}
    assert found.edges["a", "b"] == {"relation": "p", "w": 1.5}
    assert found.edges["lone", "<&>"] == {"relation": "p"}


def folder_of(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_folder_of_splits_is_copied_and_training_gets_the_new_facts(tmp_path):
    files = {"train.tsv": "a\tp\tb\nb\tp\tc\n", "test.tsv": "c\tq\ta\nb\tq\ta\n", "README": "Hi"}
    source = folder_of(tmp_path / "splits", files)
    out, _ = apply(source, changes(["a q c"], ["c q a"]))
    new = {"train.tsv": files["train.tsv"] + "a\tq\tc\n", "test.tsv": "b\tq\ta\n"}
    assert texts(out) == files | new


def test_a_new_fact_goes_to_the_file_of_its_id_spaces(tmp_path):
    header = ":START_ID(Person),:END_ID(%s),:TYPE\n"
    files = {"a.csv": header % "Person" + "1,2,K\n3,1,K\n", "b.csv": header % "Firm" + "1,1,W\n"}
    source = folder_of(tmp_path / "import", files)
    out, _ = apply(source, changes(["Person:3 W Firm:1"], ["Person:1 K Person:2"]))
    assert texts(out) == {
        "a.csv": header % "Person" + "3,1,K\n",
        "b.csv": files["b.csv"] + "3,1,W\n",
    }
    with pytest.raises(InputError, match=r"Firm:1.*id spaces"):
        apply(source, changes(["Firm:1 W Person:3"]))


@pytest.mark.parametrize(
    ("text", "fact", "message"),
    [
        ("a\tp\tb\nb\tp\tc\n", ("a", "p", "x\ty"), "tab or a line break"),
        ("a\tp\tb\nb\tp\tc\n", ("a", "p", "=cmd()"), "formula"),
        ("a\tp\tb\nb\tp\tc\n", ("a", "p", "Łódź"), "Łódź.*cp1252"),
        ("source\ttarget\na\tb\n", ("a", "other", "b"), "other.*no columns"),
    ],
)
def test_what_a_table_cannot_hold_is_refused_by_name(edited, tmp_path, text, fact, message):
    with pytest.raises(InputError, match=message):
        edited("a.tsv", text, changes([fact]), encoding="cp1252")
    assert [path.name for path in tmp_path.iterdir()] == ["a.tsv"]


@pytest.mark.parametrize(
    ("source", "out", "message"),
    [
        ("a.csv", "a.csv", "a.csv is an input"),
        ("a.csv", "link.csv", "link.csv is an input"),
        ("a.csv", "b.xlsx", "b.xlsx must end"),
        ("a.csv", "a.json/b.csv", "Cannot write a.json/b.csv"),
        ("nodes.gexf", "b.gexf", "nodes.gexf.*kbfactor export"),
        (".", "b.csv", "must name a folder"),
    ],
)
def test_a_bad_source_or_output_is_refused_at_once(tmp_path, monkeypatch, source, out, message):
    monkeypatch.chdir(folder_of(tmp_path / "here", {"a.csv": "", "a.json": "", "nodes.gexf": ""}))
    Path("link.csv").hardlink_to("a.csv")
    with pytest.raises(InputError, match=message):
        require_applicable(Path(source), Path(out), overwrite=True)


def test_formulas_in_n3_and_annotations_in_turtle_stay(edited):
    wanted = changes(["b p a"], ["a p b"], prefix=EX)
    for name, other in (
        ("a.n3", "{ :a :p :b . :b :p :c } => { :a :p :c } ."),
        ("a.ttl", ":c :p :a {| :by :b |} ."),
    ):
        top = f"@prefix : <{EX}> .\n{other}\n"
        found = edited(name, top + ":a :p :b, :c . # end", wanted, skip_bad_rows=True)
        assert found == top + ":a :p :c . # end\n:b :p :a .\n"
