"""The same few facts as real tools export them, and tables that must not be guessed at."""

import json
import re
import shlex

import networkx
import numpy as np
import pandas as pd
import pytest
from conftest import as_set

import kbfactor
from kbfactor import InputError
from kbfactor.data.reading import rows as bulk

CITIES = ["Oslo", "Bergen", "Turku", "Lund", "Riga", "Tartu", "Gent"]
RELATIONS = ["near", "ships_to"]
FACTS = [
    (CITIES[n], RELATIONS[(n + step) % 2], CITIES[(n + step) % 7])
    for step in (1, 2)
    for n in range(7)
]
PAIRS = {(head, "edges", tail) for head, _, tail in FACTS}
EX = "http://example.org/"
IRIS = {tuple(EX + label for label in fact) for fact in FACTS}


def rows(template, facts=FACTS):
    """A line for each fact: h, r, t are its labels, H, R, T their numbers, and n the row's."""
    lines = []
    for n, (h, r, t) in enumerate(facts):
        ids = {"H": CITIES.index(h), "R": RELATIONS.index(r), "T": CITIES.index(t)}
        lines.append(template.format(h=h, r=r, t=t, n=n, EX=EX, **ids) + "\n")
    return "".join(lines)


def load(folder, text, name="edges.txt", **options):
    (folder / name).write_text(text, "utf-8")
    return kbfactor.load_dataset(folder / name, **options).merged()


def facts_of(data):
    return as_set(data.merged().train)


def by_name(data):
    names = data.names.entities
    return {(names[head], relation, names[tail]) for head, relation, tail in facts_of(data)}


@pytest.fixture(params=[2**30, 0], ids=["by rows", "in bulk"])
def _either_reader(request, monkeypatch):
    monkeypatch.setattr(bulk, "MIN_BYTES", request.param)


@pytest.mark.usefixtures("_either_reader")
@pytest.mark.parametrize(
    ("top", "row"),
    [
        ("node1\tlabel\tnode2\tsource\n", "{h}\t{r}\t{t}\tatlas"),
        ("source,from,to,type\n", "atlas,{h},{t},{r}"),
        ("source_id,target_id,relation,source\n", "{h},{t},{r},atlas"),
        ("head,tail,type,source\n", "{h},{t},{r},atlas"),
        ("source,type,object,start,end\n", "{h},{r},{t},2001,2002"),
        ("source,target,type,start,end\n", "{h},{t},{r},2001,2002"),
        ("Source,Target,Type,Kind,Id,Label,Weight\n", "{h},{t},Directed,{r},{n},,1"),
        ("Source,Target,Type,Id,Label,timeset\n", "{h},{t},Undirected,{n},{r},"),
        ("edge_id,source,target,label\n", "e{n},{h},{t},{r}"),
        ("~id,~from,~to,~label\n", "{n},{h},{t},{r}"),
        ("_start,_end,_type,label\n", "{h},{t},{r},x"),
        ("0,1,2\n", "{h},{r},{t}"),
        (",0,1,2\n", "{n},{h},{r},{t}"),
        ('"V1" "V2" "V3"\n', '"{h}" "{r}" "{t}"'),
        ("", "{h}  {r} {t} "),
        ("", "{h}|{r}|{t}"),
        ("| head | relation | tail |\n|---|:---|---|\n", "| {h} | {r} | {t} |"),
        ("", '"{h}\t{r}\t{t}"'),
        ('"head,relation,tail"\n', '"{h},{r},{t}"'),
        ("", "{h}\t{r}\t{t}\t2014-01-02"),
        ("", "{h}\t{r}\t{t}\t0.{n}"),
        ("", "{h}\t{r}\t{t}\t{n}\t0"),
        ("", "{h}\t{r}\t{t}\t1999-##-##\t####-##-##"),
        ("# Routes, by land, by sea\n\n#14 rows\n", "{h},{r},{t}"),
        ("# three short words\n#just three words\n", "{h} {r} {t}"),
        ("# tail head relation\n", "{t} {h} {r}"),
        (
            "#map:\n" + "#  a: b, c, d\n" * 50 + "subject_id\tpredicate_id\tobject_id\n",
            "{h}\t{r}\t{t}",
        ),
    ],
)
def test_tables_of_triples(tmp_path, top, row):
    assert facts_of(load(tmp_path, top + rows(row))) == set(FACTS)


@pytest.mark.usefixtures("_either_reader")
@pytest.mark.parametrize(
    ("top", "row"),
    [
        ("", "{h},{t}"),
        ("", "{h} {t}"),
        ("to;from\n", "{t};{h}"),
        ("0,1\n", "{h},{t}"),
        ("# Directed graph\n# Nodes: 7 Edges: 14\n# FromNodeId\tToNodeId\n", "{h}\t{t}"),
        ("% asym unweighted\n% 14 7 7\n", "{h} {t}"),
        ("Source,Target,Weight\n", "{h},{t},{n}"),
        ("src,dst,since,score\n", "{h},{t},2019,0.5"),
        ("source,year,target\n", "{h},2019,{t}"),
        ("Source,Target,Type,Id,Label,Weight\n", "{h},{t},Directed,{n},,1"),
        (":START_ID,:END_ID\n", "{h},{t}"),
    ],
)
def test_pairs_are_one_relation_named_after_the_file(tmp_path, top, row):
    assert facts_of(load(tmp_path, top + rows(row))) == PAIRS


def test_the_relation_of_pairs_can_be_named(tmp_path, cli, caplog):
    assert list(load(tmp_path, rows("{h},{t}"), relation_name="road").relations) == ["road"]
    cli("stats", tmp_path / "edges.txt", "--relation-name", "rail")
    assert "['Oslo', 'rail', 'Bergen']" in caplog.text
    with pytest.raises(InputError, match="--relation-name is for a list of pairs"):
        load(tmp_path, rows("{h},{r},{t}"), relation_name="road")


@pytest.mark.parametrize(
    ("top", "row", "expected"),
    [
        ("", "{h}\t{t}\t0.{n}", PAIRS),
        ("", "{h}\t{t}\t{n}", PAIRS),
        ("", "{h} {t} 2019", PAIRS),
        ("", "{h} {t} {{}}", PAIRS),
        ("", "{h},0.{n},{t}", PAIRS),
        ("", "{h} {t} {{'weight': 0.{n}}}", PAIRS),
        ("Origin,Goal\n", "{h},{t}", PAIRS),
        ("#Origin\tGoal\n", "{h}\t{t}", PAIRS),
        ("Origin,Goal,cost,year\n", "{h},{t},0.5,2019", PAIRS),
        ("source,target,weight,mode\n", '{h},{t},"1,00{n}.5",{r}', set(FACTS)),
        ("", "{h}\t{r}\t{t}\t0", set(FACTS)),
        ("", "{h} {r} {t} .", set(FACTS)),
        ("", "id{n}\t{r}\t{h}\t{t}\t{{}}", set(FACTS)),
        ("", "{n},{h},{r},{t}", set(FACTS)),
        ("source,target,year,empty,mode\n", "{h},{t},2019,,{r}", set(FACTS)),
        ("source,origin,mode,goal\n", "atlas{n},{h},{r},{t}", set(FACTS)),
        ("origin,relation,target,source\n", "{h},{r},{t},atlas", set(FACTS)),
        ("source,from,type,target\n", "atlas,{h},{r},{t}", set(FACTS)),
        ("node1,relation,node2,source,target\n", "{h},{r},{t},atlas,map", set(FACTS)),
        ("0,1,2,3\n", "{h},{r},{t},x", set(FACTS)),
        ("Source,Target,Type,Label\nOslo,Bergen,Directed,ferry\n", "{h},{t},Directed,", PAIRS),
        ("Source,Target,Type,Kind,Label\n", "{h},{t},Directed,{r},{r}", set(FACTS)),
    ],
)
def test_the_first_remedy_of_a_refusal_loads_the_right_facts(tmp_path, top, row, expected):
    with pytest.raises(InputError, match="--columns") as refusal:
        load(tmp_path, top + rows(row))
    (columns,) = shlex.split(re.search(r"--columns (\S+?)[.;]?( |$)", str(refusal.value))[1])
    assert facts_of(load(tmp_path, top + rows(row), columns=columns)) == expected


@pytest.mark.parametrize("row", ["{H} {T} {R}", "{R} {H} {T}"])
def test_numbers_that_look_to_be_in_another_order_are_refused(tmp_path, row):
    with pytest.raises(InputError, match="--columns 1,2,3") as refusal:
        load(tmp_path, rows(row))
    columns = re.search(r"order, as .* pass --columns ([a-z,]+)\.", str(refusal.value))[1]
    assert len(load(tmp_path, rows(row), columns=columns).relations) == 2


@pytest.mark.parametrize("row", ["{r}\t{h}\t{t}", "{h},{t},{r}"])
def test_labels_show_another_order_of_columns_for_all_splits(tmp_path, row):
    (tmp_path / "test.txt").write_text(rows(row, FACTS[:2]))
    (tmp_path / "train.txt").write_text(rows(row, FACTS[2:]))
    data = kbfactor.load_dataset([tmp_path / "test.txt", tmp_path / "train.txt"])
    assert (as_set(data.test), as_set(data.train)) == (set(FACTS[:2]), set(FACTS[2:]))


def test_ids_in_the_usual_order_raise_no_doubt(caplog):
    geo = kbfactor.load_dataset("geo").ids["train"]
    dense = np.random.default_rng(0).integers(0, (14, 55, 14), (1500, 3))
    for ids in (geo, dense):
        kbfactor.load_dataset({"train": ids})
    assert "order" not in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rows("{h}\t{r}\t{t} ."), "ends in a dot"),
        (rows("('{h}', '{r}', '{t}')"), "in brackets"),
        ("@prefix : <#> .\n" + rows(":{h} :{r} :{t} ."), r"\.ttl"),
        ("id,name\nOslo,the capital\n", "--names"),
        (rows("{h} {r} {t}") + "# the end\n", "line 15"),
        ("source,target,label\n" + "a,b,\n" * 1100 + "a,b,r\n", "--columns 1,3,2"),
        ("a\tr\tb\t1\n" * 1100 + "a\tr\tc\t0\na\tr\td\t2\n", "--columns 1,2,3"),
        (rows("{h},{r},{t},1") + "a,r,b,0\na,r,c,n/a\n", "line 16: column 4 is 'n/a'"),
    ],
    ids=[
        "dots",
        "tuples",
        "turtle",
        "nodes",
        "late comment",
        "late relation",
        "late time",
        "unclear label",
    ],
)
def test_what_is_not_data_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize(
    "facts",
    [
        [("#python", "tags", "post"), ("post", "by", "Ann")],
        [("# 1 Record", "by", "Big Star"), ("Radio City", "by", "Big Star")],
        [("0", "1", "2"), ("2", "1", "0")],
        [("node1", "links", "node2"), ("node2", "links", "node3")],
        [("a|b", "r", "c|d")],
        [("New York", "is in", "the USA")],
        [("Ann", "born", "1990"), ("Bob", "height", "1.8")],
    ],
)
@pytest.mark.parametrize("separator", "\t,")
def test_facts_that_resemble_something_else_stay_facts(tmp_path, facts, separator):
    assert facts_of(load(tmp_path, "\n".join(map(separator.join, facts)))) == set(facts)


@pytest.mark.parametrize("slip", ["OSLO", "Oslo.", "\uff2fslo"])
def test_labels_that_nearly_match_stay_apart_with_a_note(tmp_path, caplog, slip):
    load(tmp_path, rows("{h},{r},{t}"))
    assert "kept apart" not in caplog.text
    assert slip in load(tmp_path, rows("{h},{r},{t}") + f"{slip},near,Gent").entities
    assert re.search(f"{slip!r}.* kept apart", caplog.text)


def test_tabs_in_a_file_named_csv(tmp_path):
    text = rows('/a/[{r},{h},{t}]\t{r}\t{h}\t{t}\t{{"a": 1, "b": 2}}')
    assert facts_of(load(tmp_path, text, "a.csv", columns="3,2,4")) == set(FACTS)


def test_each_file_says_how_it_was_read(tmp_path, caplog):
    kbfactor.load_dataset("geo")
    assert not caplog.text
    load(tmp_path, "to,from,type\n" + rows("{t},{h},{r}"), "a.csv")
    assert (
        "a.csv: read the columns 'from', 'type' and 'to' as head, relation and tail. It has 14 "
        "facts, 7 entities and 2 relations. The first fact is ['Oslo', 'ships_to', 'Bergen']."
    ) in caplog.text


@pytest.mark.usefixtures("_either_reader")
@pytest.mark.parametrize(
    ("top", "true", "false"),
    [
        ("", "{h}\t{r}\t{t}\t1", "Oslo\tnear\tGent\t-1"),
        ("", "{h} {r} {t} 1", "Oslo near Gent 0"),
        ("head,relation,tail,label\n", "{h},{r},{t},1.0", "Oslo,near,Gent,0.0"),
        ("source,target,type,label\n", "{h},{t},{r},True", "Oslo,Gent,near,False"),
        (
            "subject_id,predicate_id,object_id,predicate_modifier\n",
            "{h},{r},{t},",
            "Oslo,near,Gent,Not",
        ),
    ],
)
def test_rows_marked_false_are_negatives(tmp_path, top, true, false):
    data = load(tmp_path, top + rows(true) + false)
    assert facts_of(data) == set(FACTS)
    assert as_set(data.decode(data.negatives)) == {("Oslo", "near", "Gent")}


def test_a_label_between_the_ends_is_the_relation(tmp_path):
    assert list(load(tmp_path, "from,label,to\n" + rows("{h},{R},{t}")).relations) == ["0", "1"]


def test_labelled_pairs(tmp_path):
    data = load(tmp_path, "source,target,label\n" + rows("{h},{t},1") + "Oslo,Gent,0")
    assert (facts_of(data), len(data.negatives)) == (PAIRS, 1)
    data = load(tmp_path, rows("{h},{t},1") + "Oslo,Gent,0", columns="1,2")
    assert (facts_of(data), len(data.negatives)) == (PAIRS, 1)


@pytest.mark.usefixtures("_either_reader")
def test_kgtk_literals(tmp_path):
    values = ["'Oslo by'@nb", '"the capital"', "7.1e5", "+23Q11573", "^1048-01-01T00:00:00Z/9"]
    text = (
        "id\tnode1\tlabel\tnode2\n" + rows("e{n}\t{h}\t{r}\t{t}") + "x\tOslo\tlabel\t'O\\'slo'@en\n"
    )
    data = load(tmp_path, text + "".join(f"x\tOslo\thas\t{x}\n" for x in [*values, "@59.9/10.7"]))
    assert facts_of(data) == set(FACTS)
    assert (len(data.attributes), data.names.entities) == (7, {"Oslo": "O'slo"})
    for row in ("{H}\t{r}\t{T}", '"{h}"\t"{r}"\t"{t}"', "{h}\t{r}\t{T}"):
        assert len(load(tmp_path, "node1\tlabel\tnode2\n" + rows(row)).train) == 14


LABEL = "http://www.w3.org/2000/01/rdf-schema#label"


def sparql_json():
    found = [[{"type": "uri", "value": iri} for iri in fact] for fact in IRIS]
    name = [{"type": "uri", "value": x} for x in (EX + "Oslo", LABEL)]
    found.append([*name, {"type": "literal", "value": "Oslo city", "xml:lang": "en"}])
    bindings = [dict(zip("abc", terms, strict=True)) for terms in found]
    return json.dumps({"head": {"vars": [*"abc"]}, "results": {"bindings": bindings}})


def sparql_xml():
    terms = [[f"<uri>{iri}</uri>" for iri in fact] for fact in IRIS]
    terms.append([f"<uri>{EX}Oslo</uri>", f"<uri>{LABEL}</uri>", "<literal>Oslo city</literal>"])
    result = (
        "<result>" + "".join(f'<binding name="{v}">{{}}</binding>' for v in "spo") + "</result>"
    )
    head = "".join(f'<variable name="{v}"/>' for v in "spo")
    return (
        f'<sparql xmlns="http://www.w3.org/2005/sparql-results#"><head>{head}</head><results>'
        f"{''.join(result.format(*row) for row in terms)}</results></sparql>"
    )


SPARQL = {
    "a.tsv": "?city\t?how\t?what\n"
    + rows("<{EX}{h}>\t<{EX}{r}>\t<{EX}{t}>")
    + f'<{EX}Oslo>\t<{LABEL}>\t"Oslo city"\n',
    "a.csv": "s,p,o\n" + rows("{EX}{h},{EX}{r},{EX}{t}") + f"{EX}Oslo,{LABEL},Oslo city\n",
    "a.json": sparql_json(),
    "a.srx": sparql_xml(),
    "a.txt": rows("<{EX}{h}>\t<{EX}{r}>\t<{EX}{t}>\t.") + f'<{EX}Oslo> <{LABEL}> "Oslo city" .',
}


@pytest.mark.parametrize("name", SPARQL)
def test_sparql_results_read_as_the_rdf_would(tmp_path, name):
    data = load(tmp_path, SPARQL[name], name)
    assert facts_of(data) == IRIS
    assert data.names.entities == {EX + "Oslo": "Oslo city"}


def apoc_json():
    nodes = [
        {"type": "node", "id": str(n), "labels": ["City"], "properties": {"name": city}}
        for n, city in enumerate([*CITIES, "Alone"])
    ]
    edge = '{{"type":"relationship","id":"{n}","label":"{r}",'
    edge += '"start":{{"id":"{H}"}},"end":{{"id":"{T}"}}}}'
    return "\n".join(map(json.dumps, nodes)) + "\n" + rows(edge)


def graph():
    found = networkx.MultiDiGraph()
    for n, city in enumerate([*CITIES, "Alone"]):
        found.add_node(n, name=city, kind="City")
    for head, relation, tail in FACTS:
        found.add_edge(CITIES.index(head), CITIES.index(tail), label=relation, source="atlas")
    return found


WITH_NAMES = {
    "apoc.csv": '"_id","_labels","name","type","_start","_end","_type","source"\n'
    + "".join(f'"{n}",":City","{city}","x",,,,\n' for n, city in enumerate([*CITIES, "Alone"]))
    + rows(',,,,"{H}","{T}","{r}","atlas"'),
    "apoc.json": apoc_json(),
    "primekg.csv": "relation,display_relation,x_index,x_id,x_type,x_name,"
    + "y_index,y_id,y_type,y_name\n"
    + rows("{r},link,{H},1,City,{h},{T},1,City,{t}"),
    "a.graphml": "\n".join(networkx.generate_graphml(graph())),
    "undirected.graphml": "\n".join(networkx.generate_graphml(graph())).replace('"dir', '"undir'),
    "node-link.json": json.dumps(networkx.node_link_data(graph(), edges="links")),
}


@pytest.mark.parametrize("name", WITH_NAMES)
def test_exports_that_bring_their_names(tmp_path, name):
    data = load(tmp_path, WITH_NAMES[name], name)
    assert by_name(data) == set(FACTS)
    assert list(data.names.kinds.values()) == ["City"] * 7
    assert data.set_aside.get("lone_nodes", 0) == (name != "primekg.csv")


def test_python_objects():
    keyed = networkx.MultiDiGraph([(head, tail, relation, {}) for head, relation, tail in FACTS])
    records = [{"tail": t, "head": h, "relation": r} for h, r, t in FACTS]
    for source in (FACTS, set(FACTS), iter(FACTS), np.array(FACTS), records, keyed):
        assert facts_of(kbfactor.load_dataset(source)) == set(FACTS)
    assert by_name(kbfactor.load_dataset(graph())) == set(FACTS)
    pairs = [(head, tail) for head, _, tail in FACTS]
    for source in (pairs, networkx.DiGraph(pairs), pd.DataFrame(pairs, columns=["a", "b"])):
        assert facts_of(kbfactor.load_dataset(source, relation_name="edges")) == PAIRS
    big = kbfactor.load_dataset({"train": [(2**60 + 1, "r", 1), (0.5, "r", 2)], "test": []})
    assert set(big.entities) == {str(2**60 + 1), "0.5", "1", "2"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([("a", "r", "b"), ("a", "r")], "Row 1 of the list"),
        ([], "no triples"),
        (7, "Cannot read triples from this int"),
        (np.arange(3), "ndarray"),
        (networkx.DiGraph(), "no triples"),
    ],
)
def test_bad_python_objects(source, message):
    with pytest.raises(InputError, match=message):
        kbfactor.load_dataset(source)
