"""Formats other than delimited text, and the limits on a file's size."""

import gzip
import json

import openpyxl
import pandas as pd
import pytest
from conftest import as_set

import kbfactor
from kbfactor import InputError

FACTS = [("007", "NA", "nan"), ("1e3", "null", "São Tomé, city"), ("7", "NA", "=1+1")]
EX = "http://example.org/"
TURTLE = f"""@prefix : <{EX}> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:paris :in :france ; :people 2100000 ; rdfs:label "Parigi"@it, "Paris"@en .
:lyon :in :france, _:region .
"""
NTRIPLES = f"""# a comment
<{EX}paris> <{EX}in> <{EX}france> .
<{EX}paris> <{EX}people> "2100000"^^<http://www.w3.org/2001/XMLSchema#integer> .
<{EX}paris> <http://www.w3.org/2000/01/rdf-schema#label> "Paris"@en .
<{EX}paris> <http://www.w3.org/2000/01/rdf-schema#label> "Parigi"@it .
<{EX}lyon> <{EX}in> <{EX}france> .
<{EX}lyon> <{EX}in> _:region .
"""


def facts_of(path, **options):
    return as_set(kbfactor.load_dataset(path, **options).merged().train)


def packed(path):
    path.with_name(path.name + ".gz").write_bytes(gzip.compress(path.read_bytes()))
    return path.with_name(path.name + ".gz")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(path)
    return path


def test_xlsx_with_a_title_numbers_and_other_sheets(tmp_path, caplog):
    rows = [["Our facts"], [], ["Target", "Source", "Type"], *([t, h, r] for h, r, t in FACTS)]
    sheets = {"cover": [["Read me"]], "edges": [*rows, [1.0, 12, "r"]], "more": [["x", "y", "z"]]}
    path = workbook(tmp_path / "a.xlsx", **sheets)
    assert facts_of(path) == facts_of(packed(path)) == {*FACTS, ("12", "r", "1")}
    assert "the sheets ['cover', 'more'] are hidden, or hold neither" in caplog.text
    assert facts_of(path, sheet="more") == {("x", "y", "z")}
    with pytest.raises(InputError, match="Nearest: 'edges'"):
        facts_of(path, sheet="edge")


def test_a_spreadsheets_error_is_no_label(tmp_path):
    with pytest.raises(InputError, match="row 2"):
        facts_of(workbook(tmp_path / "a.xlsx", edges=[FACTS[0], ["a", "r", "#N/A"]]))


def test_parquet_keeps_whole_numbers_and_drops_no_row(tmp_path):
    path = tmp_path / "a.parquet"
    pd.DataFrame(FACTS, [5, 3, 9], ["x", "y", "z"]).to_parquet(path)
    assert facts_of(path) == facts_of(packed(path)) == set(FACTS)
    ids = pd.array([2**60 + 1, None], "Int64")
    pd.DataFrame({"object": ids, "predicate": "r", "subject": "a", "refs": [[1], []]}).to_parquet(
        path
    )
    with pytest.raises(InputError, match="row 2"):
        facts_of(path)
    assert facts_of(path, skip_bad_rows=True) == {("a", "r", str(2**60 + 1))}


@pytest.mark.parametrize("gap", ["\t", "  "])
def test_sif_rows_may_have_several_tails_or_none(tmp_path, gap):
    (path := tmp_path / "a.sif").write_text("a pp b c\nlonely\nb pd c\n".replace(" ", gap))
    assert facts_of(path) == {("a", "pp", "b"), ("a", "pp", "c"), ("b", "pd", "c")}
    assert kbfactor.stats(path)["set_aside"]["lone_nodes"] == 1


@pytest.mark.parametrize(
    ("name", "text"), [("a.ttl", TURTLE), ("a.nt", NTRIPLES)], ids=["ttl", "nt"]
)
def test_rdf_literals_are_attributes_and_labels_are_names(tmp_path, name, text):
    (path := tmp_path / name).write_bytes(("\ufeff" + text).replace("\n", "\r\n").encode())
    links = [("paris", EX + "france"), ("lyon", EX + "france"), ("lyon", "_:region")]
    assert facts_of(path) == facts_of(packed(path)) == {(EX + h, EX + "in", t) for h, t in links}
    data = kbfactor.load_dataset(path)
    assert len(data.entities) == 4
    assert sorted(data.attributes["value"]) == ["2100000", "Parigi", "Paris"]
    assert data.names.entities == {EX + "paris": "Paris"}


def test_anonymous_nodes_get_the_same_labels_each_time(tmp_path):
    (path := tmp_path / "a.ttl").write_text("<a> <p> [ <q> <b> ] .")
    assert facts_of(path) == {("a", "p", "_:[1]"), ("_:[1]", "q", "b")}


def test_a_bad_line_of_n_triples(tmp_path):
    (path := tmp_path / "a.nt").write_text("<a> <p> <b> .\n<a> <p> .\n<a> <p> <c> .\n")
    with pytest.raises(InputError, match="line 2"):
        facts_of(path)
    assert kbfactor.stats(path, skip_bad_rows=True)["set_aside"]["bad_rows"] == 1
    assert len(facts_of(path, skip_bad_rows=True)) == 2


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.ttl", "a.nt.gz", "a.zip", "a.pkl"])
def test_a_file_that_is_not_what_it_says(tmp_path, name):
    (tmp_path / name).write_text("a\tr\tb\n")
    with pytest.raises(InputError, match=name):
        facts_of(tmp_path / name)


def test_a_folder_may_hold_any_format(tmp_path):
    pd.DataFrame(FACTS).rename(columns=str).to_parquet(tmp_path / "train.parquet")
    (tmp_path / "test.nt").write_text("<7> <NA> <007> .")
    assert kbfactor.stats(tmp_path)["triples"] == {"train": 3, "valid": 0, "test": 1}


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 100_000), ("MAX_ROWS", 5000)])
def test_a_small_file_that_unpacks_past_a_limit_is_refused(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(f"kbfactor.data.formats.files.{limit}", value)
    (text := tmp_path / "a.tsv.gz").write_bytes(gzip.compress(b"head1\tr\ttail1\n" * 10_000))
    pd.DataFrame([["a" * 99, "r", "b"]] * 10_000, columns=[*"xyz"]).to_parquet(
        tmp_path / "a.parquet"
    )
    paths = [text, tmp_path / "a.parquet"]
    if limit == "MAX_BYTES":
        paths.append(workbook(tmp_path / "a.xlsx", edges=[FACTS[0]] * 2000))
    for path in paths:
        assert path.stat().st_size < 50_000
        with pytest.raises(InputError, match="past the limit"):
            facts_of(path)


def test_an_endless_line_is_refused(tmp_path):
    (tmp_path / "a.tsv.gz").write_bytes(gzip.compress(b"a" * 2**25))
    with pytest.raises(InputError, match="line past the limit"):
        facts_of(tmp_path / "a.tsv.gz")


def test_a_long_line_after_short_ones_is_refused(tmp_path):
    (tmp_path / "a.tsv").write_bytes(
        b"a\tr\tb\n" * 9 + b"a\tr\t" + b"b" * 20 * 2**20 + b"\nc\tr\td\n"
    )
    with pytest.raises(InputError, match="line past the limit"):
        facts_of(tmp_path / "a.tsv", skip_bad_rows=True)


RDF_XML = """<?xml version="1.0" encoding="ISO-8859-1"?>
<!DOCTYPE rdf:RDF [{entities}]>
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="http://example.org/">
<rdf:Description rdf:about="&ex;é"><in rdf:resource="&ex;b"/><size>{size}</size></rdf:Description>
</rdf:RDF>"""
EX_ENTITY = f'<!ENTITY ex "{EX}">'
SYNTAXES = {
    "a.nq": f'<{EX}é> <{EX}in> <{EX}b> <{EX}g> .\n<{EX}é> <{EX}size> "7" .',
    "a.trig": f"@prefix : <{EX}> . :g {{ :é :in :b }} :é :size 7 .",
    "a.n3": f"@prefix : <{EX}> . :é :in :b ; :size 7 .",
    "a.owl": RDF_XML.format(entities=EX_ENTITY, size=7),
    "a.jsonld": json.dumps(
        {"@context": {"@vocab": EX}, "@id": EX + "é", "in": {"@id": EX + "b"}, "size": 7}
    ),
}


@pytest.mark.parametrize("name", SYNTAXES)
def test_every_syntax_of_rdf(tmp_path, name):
    (path := tmp_path / name).write_text(SYNTAXES[name], "latin-1" if name == "a.owl" else "utf-8")
    assert facts_of(path) == facts_of(packed(path)) == {(EX + "é", EX + "in", EX + "b")}
    assert kbfactor.load_dataset(path).attributes["value"].tolist() == ["7"]


def test_relative_iris_in_turtle(tmp_path):
    (path := tmp_path / "a.ttl").write_text("@prefix : <#> . :a :p <b>, </m/c> .")
    assert facts_of(path) == {("#a", "#p", "b"), ("#a", "#p", "/m/c")}


@pytest.mark.parametrize("name", ["a.rdf", "a.graphml"])
def test_no_xml_entity_reaches_outside_the_file_or_grows_without_bound(tmp_path, name):
    (tmp_path / "outside.txt").write_text("7")
    outside = f'<!ENTITY e9 SYSTEM "{(tmp_path / "outside.txt").as_uri()}">'
    growing = '<!ENTITY e0 "ha">'
    growing += "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    for entities, message in ((outside, "undefined entity"), (growing, "amplification")):
        text = RDF_XML.format(entities=EX_ENTITY + entities, size="&e9;")
        text = text.replace("rdf:RDF", "graphml") if name == "a.graphml" else text
        (tmp_path / name).write_text(text, "latin-1")
        with pytest.raises(InputError, match=message):
            facts_of(tmp_path / name)


def test_a_json_ld_context_is_never_fetched(tmp_path):
    (context := tmp_path / "context.json").write_text(json.dumps({"@context": {"@vocab": EX}}))
    document = {"@context": context.as_uri(), "@id": "a", "in": {"@id": "b"}}
    (tmp_path / "a.jsonld").write_text(json.dumps(document))
    with pytest.raises(InputError, match="never fetches"):
        facts_of(tmp_path / "a.jsonld")


def test_json_lines_keep_labels_and_may_differ_in_their_fields(tmp_path):
    records = [{"object": t, "predicate": r, "subject": h} for h, r, t in FACTS]
    records.append({"subject": 2**60 + 1, "predicate": "r", "object": 7.0, "refs": ["x", "y"]})
    records.append({"subject": "7", "predicate": "r", "object": "007", "negated": True})
    (tmp_path / "a.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    (tmp_path / "a.json").write_text(json.dumps(records))
    expected = {*FACTS, (str(2**60 + 1), "r", "7")}
    assert facts_of(tmp_path / "a.jsonl") == facts_of(tmp_path / "a.json") == expected


GRAPH = '<graph edgedefault="directed"><edge source="a" target="b"/></graph>'


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"s": "a", "p": "r", "o": "b"}\n{"s": ', "line 2 is not JSON"),
        ("a.jsonl", '{"s": "a", "p": "r", "o": "b"}\n7', "line 2: a JSON object"),
        ("a.jsonl", '{"head": "a", "relation": "r", "tail": ["b", "c"]}', r"tail\[\]"),
        ("a.json", '{"@id": "a"}', "jsonld"),
        ("a.n3", "{ <a> <p> <b> } => { <a> <q> <b> } .", "formula"),
        ("a.owl", "<Ontology/>", "RDF/XML"),
        ("a.graphml", f"<graphml>{GRAPH * 2}</graphml>", "several graphs"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        facts_of(tmp_path / name)
