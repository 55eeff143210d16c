"""Exported changes, run twice on real engines: pyoxigraph for SPARQL, and Ladybug for Cypher."""

import csv
import json

import ladybug
import pandas as pd
import pytest
from pyoxigraph import RdfFormat, Store, parse
from test_apply import EX, TRIPLE, apply, changes, folder_of, texts

import kbfactor
from kbfactor.core.errors import InputError
from kbfactor.data.changes import export_changes, write_facts
from kbfactor.data.options import ReadOptions
from kbfactor.data.sources import read_source

HOSTILE = ["x'}) DETACH DELETE h //", "a\\u0027\\", '"> } ; DROP ALL #', "two\nlines;", "=1+1"]


@pytest.fixture
def exported(tmp_path):
    def export(source, wanted, name, **options):
        data = read_source(source, ReadOptions(**options))
        return export_changes(data, wanted, tmp_path / "out" / name, overwrite=True)

    return export


def saved(path, text):
    path.write_text(text, "utf-8")
    return path


def test_sparql_does_what_apply_does_and_leaves_other_graphs(tmp_path, exported):
    trig = f"""@prefix : <{EX}> .
        :a :p :b . :old :p :c, :kept .
        :g {{ :a :p :b . :e\u0301 :p :b, :c . :old :p :old, :x ; :name "Old" . :kept :p :x }}
        :h {{ :b :p :old . :kept :p :c }}"""
    source = saved(tmp_path / "a.trig", trig)
    wanted = changes(["é p old", "b p a"], ["a p b", "é p b", "kept p c"], {"old": "kept"}, EX)
    other = f"<{EX}a> <{EX}p> <{EX}b> <{EX}other> .\n<{EX}old> <{EX}p> <{EX}b> <{EX}other> ."
    expected = f"""@prefix : <{EX}> .
        :g {{ :e\u0301 :p :c, :kept . :kept :p :kept, :x ; :name "Old" }}
        :h {{ :b :p :kept, :a }}"""
    expected = set(parse(expected, RdfFormat.TRIG))
    assert set(parse(path=apply(source, wanted)[0])) == expected
    store = Store()
    store.load(path=source)
    store.load(other, RdfFormat.N_QUADS)
    (script,) = exported(source, wanted, "a.ru")
    for _ in range(2):
        store.update(script.read_text("utf-8"))
        assert set(store) == expected | set(parse(other, RdfFormat.N_QUADS))
    with pytest.raises(InputError, match="several named graphs"):
        exported(source, wanted, "a.nt")


def test_plain_labels_stay_text_in_sparql(exported):
    facts = [("Dune:Messiah", "rdfs:seeAlso", label) for label in HOSTILE]
    store = Store()
    source = pd.DataFrame(facts[:3], columns=TRIPLE)
    for wanted in (changes(facts[3:]), changes(facts[3:], facts[:1]), changes([], facts[3:4])):
        store.update(exported(source, wanted, "a.ru")[0].read_text("utf-8"))
    assert [[term.value for term in quad.triple] for quad in store] == [
        [
            "urn:kbfactor:Dune%3AMessiah",
            "http://www.w3.org/2000/01/rdf-schema#seeAlso",
            "urn:kbfactor:%3D1%2B1",
        ]
    ]


@pytest.mark.parametrize(
    ("tail", "message"), [("_:b", "_:b.*blank node"), ("a>b", "a>b.*SPARQL"), ("Oslo", "no IRI")]
)
def test_what_sparql_cannot_name_is_refused(tmp_path, exported, tail, message):
    source = saved(tmp_path / "a.nt", "<a> <p> _:b .\n<a> <p> <a\\u003Eb> .\n")
    with pytest.raises(InputError, match=message):
        exported(source, changes([("a", "p", tail)]), "a.ru")
    assert not (tmp_path / "out").exists()


def test_a_run_keeps_the_terms_and_each_removal_is_a_line_of_the_source(tmp_path):
    names = ["Jose\u0301", "100%_Love", "a[1]", "no\xa0break"]
    lines = [f"<{EX}{name}> <{EX}p> <relative> .\n" for name in names]
    source = saved(tmp_path / "a.nt", "".join(lines))
    kbfactor.train(source, preset="instant", all_facts=True, progress=False, out=tmp_path / "run")
    data = kbfactor.load(tmp_path / "run").data
    files = export_changes(data, changes([], data.train.to_numpy()), tmp_path / "b.nt", False)
    assert sorted(files[1].read_text("utf-8").splitlines(keepends=True)) == sorted(lines)


def test_prefixes_are_expanded_and_a_clean_table_stores_nothing(tmp_path, exported):
    rows = "subject_id\tpredicate_id\tobject_id\nmy:a\tskos:exactMatch\tGO:0008150\n"
    source = saved(tmp_path / "a.tsv", f"# curie_map:\n#   my: {EX}\n{rows}")
    (path,) = exported(source, changes(["GO:0008150 skos:exactMatch my:a"]), "a.ttl")
    assert path.read_text() == (
        "<http://purl.obolibrary.org/obo/GO_0008150> "
        f"<http://www.w3.org/2004/02/skos/core#exactMatch> <{EX}a> .\n"
    )
    assert not read_source(saved(source, rows), ReadOptions()).terms.filled()


@pytest.fixture
def cypher():
    database = ladybug.Database(buffer_pool_size=2**26, max_db_size=2**28, max_num_threads=1)
    yield ladybug.Connection(database).execute
    database.close()


def test_cypher_keeps_labels_as_text(exported, cypher):
    relation = "a`]->() b"
    a, b, c, d, e = HOSTILE
    pairs = [(a, b), (b, c), (c, d), (d, e), (e, d), (d, d), (c, e)]
    cypher("CREATE NODE TABLE N(id STRING PRIMARY KEY)")
    cypher("CREATE REL TABLE `a``]->() b`(FROM N TO N)")
    for label in HOSTILE:
        cypher("CREATE (:N {id: $id})", {"id": label})
    for head, tail in pairs:
        link = "MATCH (h {id: $h}), (t {id: $t}) CREATE (h)-[:`a``]->() b`]->(t)"
        cypher(link, {"h": head, "t": tail})
    source = pd.DataFrame([(h, relation, t) for h, t in pairs], columns=TRIPLE)
    wanted = changes([(d, relation, a)], [(a, relation, b)], {d: e})
    (script,) = exported(source, wanted, "a.cypher")
    for _ in range(2):
        cypher(script.read_text("utf-8"))
        found = cypher("MATCH (h)-[]->(t) RETURN h.id, t.id").get_all()
        assert sorted(found) == sorted([[b, c], [c, e], [e, e], [e, a]])
        assert cypher("MATCH (n) RETURN count(*)").get_all() == [[4]]
    with pytest.raises(InputError, match=r"'nobody'.*no such node"):
        exported(source, changes([(a, relation, "nobody")]), "a.cypher")


@pytest.fixture
def neo4j(tmp_path):
    files = {
        "knows.csv": ":START_ID(P),:END_ID(P),:TYPE\n1,2,KNOWS\n",
        "works.csv": ":START_ID(P),:END_ID(F),:TYPE,since:int\n1,1,AT,1990\n3,2,AT,2001\n",
    }
    return folder_of(tmp_path / "import", files)


def test_cypher_finds_nodes_as_their_headers_say(tmp_path, neo4j, exported, cypher):
    people = "pid:ID(P){id-type:long},city,:LABEL\n1,Oslo,Person\n2,,Person\n3,Rome,Person\n"
    firms = "fid:ID(F){label:Firm},name\n1,A\n2,B\n"
    nodes = [saved(tmp_path / "p.csv", people), saved(tmp_path / "f.csv", firms)]
    cypher("""CREATE NODE TABLE Person(pid INT64 PRIMARY KEY, city STRING);
        CREATE NODE TABLE Firm(fid STRING PRIMARY KEY);
        CREATE REL TABLE `AT`(FROM Person TO Firm, since INT64);
        CREATE (:Person {pid: 1})-[:`AT` {since: 1990}]->(:Firm {fid: '1'}), (:Person {pid: 2}),
            (:Person {pid: 3, city: 'Rome'})-[:`AT` {since: 2001}]->(:Firm {fid: '2'})""")
    wanted = changes(["P:1 AT F:2"], ["P:1 AT F:1"], {"P:3": "P:2"})
    (script,) = exported(neo4j, wanted, "a.cypher", nodes=nodes)
    for _ in range(2):
        cypher(script.read_text())
        found = cypher("MATCH (p)-[r]->(f) RETURN p.pid, p.city, r.since, f.fid ORDER BY p.pid")
        assert found.get_all() == [[1, None, None, "2"], [2, "Rome", 2001, "2"]]


def test_the_importers_files_have_true_id_spaces_and_replace_the_whole_set(neo4j, exported):
    files = exported(neo4j, changes(["P:2 AT F:1", "P:2 KNOWS P:3"], ["P:1 AT F:1"]), "a.neo4j.csv")
    assert files[0].name == "a.neo4j.csv" and texts(files[0].parent) == {
        "a.neo4j.csv": ':START_ID(P),:END_ID(F),:TYPE\n"2","1","AT"\n',
        "a.P-to-P.neo4j.csv": ':START_ID(P),:END_ID(P),:TYPE\n"2","3","KNOWS"\n',
        "a.removals.neo4j.csv": ':START_ID(P),:END_ID(F),:TYPE,:ACTION\n"1","1","AT","DELETE"\n',
    }
    before = texts(files[0].parent)
    with pytest.raises(InputError, match="'nobody'"):
        exported(neo4j, changes(["P:2 AT nobody"]), "a.neo4j.csv")
    assert texts(files[0].parent) == before
    exported(neo4j, changes(["P:2 AT F:1"]), "a.neo4j.csv")
    assert list(texts(files[0].parent)) == ["a.neo4j.csv"]


def test_a_list_spells_a_merge_as_facts_with_the_sources_ids(tmp_path, exported):
    rows = [("e\u0301", "p", "old"), ("kept ", "p", "x"), ("old", "p", "x")]
    lines = (json.dumps(dict(zip(TRIPLE, row, strict=True))) + "\n" for row in rows)
    source = saved(tmp_path / "a.jsonl", "".join(lines))
    added, removed = exported(source, changes(merges={"old": "kept"}), "a.parquet")
    assert pd.read_parquet(added).to_numpy().tolist() == [["e\u0301", "p", "kept "]]
    assert sorted(map(tuple, pd.read_parquet(removed).to_numpy())) == [rows[0], rows[2]]


def test_leads_keep_their_probabilities_and_exact_ids(tmp_path):
    source = saved(tmp_path / "a.csv", ':START_ID,:END_ID,:TYPE\n=a ," b",p\n" b",c,p\n')
    leads = pd.DataFrame([["=a", "p", "b", 0.5]], columns=[*TRIPLE, "probability"])
    write_facts(read_source(source, ReadOptions()), leads, path := tmp_path / "a.neo4j.csv")
    assert list(csv.reader(path.read_text().splitlines()))[1] == ["=a ", " b", "p", "0.5"]


def test_each_of_several_files_keeps_its_spellings_and_its_graph(tmp_path, exported):
    first = f"<{EX}\u00e9> <{EX}p> <{EX}a> <{EX}g> .\n"
    second = f"<{EX}e\u0301> <{EX}p> <{EX}a> <{EX}h> .\n<{EX}b> <{EX}p> <{EX}a> <{EX}h> .\n"
    source = folder_of(tmp_path / "graphs", {"a.nq": first, "b.nq": second})
    store = Store()
    store.load(first + second, RdfFormat.N_QUADS)
    (script,) = exported(source, changes(["b p b"], ["é p a"], prefix=EX), "a.ru")
    store.update(script.read_text("utf-8"))
    assert sorted(str(quad).replace(EX, "") for quad in store) == [
        "<b> <p> <a> <h>",
        "<b> <p> <b> <h>",
    ]
