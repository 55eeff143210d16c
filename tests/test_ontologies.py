"""One small ontology in OBO, OBO Graphs and OWL, which is read, edited and exported."""

import difflib
import json
import re

import fastobo
import pandas as pd
import pytest
from conftest import as_set
from pyoxigraph import CanonicalizationAlgorithm, Dataset, RdfFormat, Store, parse, serialize
from test_apply import apply, changes

from kbfactor import InputError
from kbfactor.data.changes import export_changes
from kbfactor.data.options import ReadOptions
from kbfactor.data.schema import Kind
from kbfactor.data.sources import read_source

OBO_IRI = "http://purl.obolibrary.org/obo/"
SUBCLASS = "http://www.w3.org/2000/01/rdf-schema#subClassOf"
OBO = r"""format-version: 1.2
import: http://example.org/never-fetched.obo
ontology: t

[Term]
id: T:1
name: organ

[Term]
id: T:2
name: leaf
def: "A \"flat\" organ." [T:me]
synonym: "frond" EXACT []
is_a: T:1 {source="x"} ! organ
relationship: T:50 T:3 ! shoot
created_by: someone

[Term]
id: T:3
name: shoot
is_a: T:1 ! organ
relationship: T:50 T:2 {cardinality="0"} ! leaf

[Term]
id: T:4
name: blade
is_a: T:1 ! organ
intersection_of: T:1 ! organ
intersection_of: T:50 T:2 ! leaf
relationship: T:50 T:2 ! leaf

[Term]
id: T:9
name: obsolete stalk
is_obsolete: true

[Typedef]
id: T:50
name: part of
domain: T:1
is_transitive: true
"""
PREFIXES = f"""@prefix : <{OBO_IRI}> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix in: <http://www.geneontology.org/formats/oboInOwl#> .
"""


def some(filler):
    return f"[ a owl:Restriction ; owl:onProperty :T_50 ; owl:someValuesFrom {filler} ]"


def annotation(head, target):
    return (
        f"[] a owl:Axiom ; owl:annotatedSource {head} ; owl:annotatedProperty rdfs:subClassOf ; "
        f'owl:annotatedTarget {target} ; rdfs:comment "checked" .\n'
    )


LEAF_IN_SHOOT = f":T_2 rdfs:subClassOf {some(':T_3')} .\n" + annotation(":T_2", some(":T_3"))
SHOOT_NOT_IN_LEAF = f":T_3 rdfs:subClassOf [ a owl:Class ; owl:complementOf {some(':T_2')} ] .\n"
OWL = f"""{PREFIXES}
:t.owl a owl:Ontology ; owl:imports <http://example.org/never-fetched.owl> ; rdfs:label "t" .
in:inSubset a owl:AnnotationProperty . :IAO_0000412 a owl:AnnotationProperty .
:T_50 a owl:ObjectProperty, owl:TransitiveProperty ; rdfs:label "part of" ; rdfs:domain :T_1 ;
    owl:propertyChainAxiom ( :T_50 :T_50 ) .
:T_1 a owl:Class ; rdfs:label "organ" ; rdfs:subClassOf owl:Thing ; :IAO_0000412 :other.owl .
:T_2 a owl:Class ; rdfs:label "leaf" ; :IAO_0000115 "A \\"flat\\" organ." ; in:inSubset :slim ;
    in:hasExactSynonym "frond" ; in:created_by "someone" ; rdfs:subClassOf :T_1 .
{annotation(":T_2", ":T_1")}{LEAF_IN_SHOOT}{SHOOT_NOT_IN_LEAF}
:T_3 a owl:Class ; rdfs:label "shoot" ; owl:disjointWith :T_2 ; rdfs:subClassOf :T_1,
    [ a owl:Restriction ; owl:onProperty :T_50 ; owl:allValuesFrom :T_4 ], {some(some(":T_1"))} .
:T_4 a owl:Class ; rdfs:label "blade" ;
    rdfs:subClassOf [ owl:intersectionOf ( :T_1 {some(":T_2")} ) ] ;
    owl:equivalentClass [ owl:intersectionOf ( :T_1 {some(":T_2")} ) ] .
:T_9 a owl:Class ; rdfs:label "obsolete stalk" ; owl:deprecated true .
[ owl:unionOf ( :T_2 :T_3 ) ] rdfs:subClassOf :T_1 .
"""
FACTS = {
    *((name, "is_a", "organ") for name in ("leaf", "shoot", "blade")),
    *(("leaf", "part of", "shoot"), ("blade", "part of", "leaf")),
}


def obo_graphs():
    names = {1: "organ", 2: "leaf", 3: "shoot", 4: "blade", 9: "obsolete stalk", 50: "part of"}
    nodes = {n: {"id": f"{OBO_IRI}T_{n}", "lbl": x, "type": "CLASS"} for n, x in names.items()}
    nodes[2]["meta"] = {"definition": {"val": 'A "flat" organ.'}, "synonyms": [{"val": "frond"}]}
    nodes[9]["meta"] = {"deprecated": True}
    nodes[50]["type"] = "PROPERTY"
    ids = {node["lbl"]: node["id"] for node in nodes.values()} | {"is_a": "is_a"}
    edges = [dict(zip(("sub", "pred", "obj"), map(ids.get, fact), strict=True)) for fact in FACTS]
    edges.append({"sub": ids["part of"], "pred": "subPropertyOf", "obj": f"{OBO_IRI}T_51"})
    domains = [{"predicateId": ids["part of"], "domainClassIds": [ids["organ"]]}]
    graph = {"nodes": [*nodes.values()], "edges": edges, "domainRangeAxioms": domains}
    return json.dumps({"graphs": [graph]})


SYNTAXES = {"a.nt": RdfFormat.N_TRIPLES, "a.owl": RdfFormat.RDF_XML, "a.jsonld": RdfFormat.JSON_LD}
TEXTS = {"a.obo": OBO, "a.json": obo_graphs(), "a.ttl": OWL, "turtle.owl": OWL}


def written(folder, name):
    if name in SYNTAXES:
        serialize(parse(OWL, RdfFormat.TURTLE), folder / name, SYNTAXES[name])
    else:
        (folder / name).write_text(TEXTS[name])
    return folder / name


def read(path, **options):
    return read_source(path, ReadOptions(**options))


def by_names(data, rows):
    names = data.names.entities | data.names.relations
    return {tuple(names.get(label, label) for label in row) for row in as_set(rows)}


def canonical(quads):
    found = Dataset(quads)
    found.canonicalize(CanonicalizationAlgorithm.UNSTABLE)
    return set(map(str, found))


@pytest.mark.parametrize("name", [*TEXTS, *SYNTAXES])
def test_every_format_gives_the_same_graph(tmp_path, name):
    data = read(written(tmp_path, name))
    assert by_names(data, data.train) == FACTS
    assert by_names(data, data.attributes) == {
        *((name, "name", name) for name in ("organ", "leaf", "shoot", "blade")),
        *(("leaf", "definition", 'A "flat" organ.'), ("leaf", "synonym", "frond")),
    }
    assert [label[-1] for label in data.schema.retired] == ["9"]
    declared = {rule.kind for rule in data.declarations.rules if rule.relation.endswith("50")}
    assert declared >= {Kind.HEAD_KIND, Kind.INHERITED}
    if name != "a.json":  # that format has no way to say these
        assert Kind.TRANSITIVE in declared
        assert by_names(data, data.negative_labels()) == {("shoot", "part of", "leaf")}


def test_individuals_keep_their_assertions_and_their_blank_nodes(tmp_path):
    (path := tmp_path / "a.ttl").write_text(
        f"""{PREFIXES} :ann a owl:NamedIndividual, :Person ; :knows :bob ; :home [ :in :oslo ] .
        [] a owl:NegativePropertyAssertion ; owl:sourceIndividual :bob ;
            owl:assertionProperty :knows ; owl:targetIndividual :ann ."""
    )
    data = read(path)
    short = data.train.replace(".*[/#]", "", regex=True)
    blank = next(label for label in data.entities if label.startswith("_:"))
    assert as_set(short) == {
        *(("ann", "type", "Person"), ("ann", "knows", "bob")),
        *(("ann", "home", blank), (blank, "in", "oslo")),
    }
    assert len(data.negatives) == 1
    out, _ = apply(path, changes(["bob knows ann"], prefix=OBO_IRI))
    assert "Negative" not in out.read_text()
    assert (len(read(out).train), len(read(out).negatives)) == (5, 0)


def test_obo_as_people_write_it(tmp_path):
    (path := tmp_path / "a.obo").write_text(
        '\ufeff[Term]\r\n! a comment\r\nname: N-{2-[a]}b! c {x="y"} ! note\r\nid: a\r\n'
        'synonym: "old style" []\r\nis_a: b\r\nrelationship: see b\r\n'
        'relationship: in c {gci_relation="in", gci_filler="d"}\r\n'
        'relationship: in d {all_only="true"}\r\n'
        "[Instance]\r\nid: i\r\ninstance_of: a\r\n[Typedef]\r\nid: see\r\nis_metadata_tag: true"
    )
    data = read(path)
    assert as_set(data.train) == {("a", "is_a", "b"), ("i", "instance_of", "a")}
    assert data.names.entities == {"a": "N-{2-[a]}b! c"}


@pytest.mark.parametrize("line", ["is_a: T:1 T:3", "relationship: T:3", "just words", "id: T:7"])
def test_a_bad_line_of_obo_is_named(tmp_path, line):
    (path := tmp_path / "a.obo").write_text(OBO.replace("name: organ", line))
    with pytest.raises(InputError, match=r"line [57]"):
        read(path)
    assert len(read(path, skip_bad_rows=True).train) == len(FACTS)


def diff(path, out):
    lines = difflib.ndiff(*(file.read_bytes().decode().splitlines(True) for file in (path, out)))
    return [line.rstrip("\r\n") for line in lines if line[0] in "+-"]


def loaded(path):
    """Each stanza's lines as fastobo reads them, without their qualifiers and comments."""
    frames = fastobo.load(str(path))
    return {str(x.id): [re.sub(" [{!].*", "", str(clause)) for clause in x] for x in frames}


NEW_TERM = pd.DataFrame(
    [["T:5", "sepal", 'A "green" leaf.'], ["T:1", "organ", ""]],
    columns=["id", "name", "definition"],
)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_reviewed_lines_of_obo_change(tmp_path, newline):
    (path := tmp_path / "a.obo").write_bytes(OBO.replace("\n", newline).encode())
    added = ["T:2 is_a T:3", "T:3 T:50 T:2", "T:5 is_a T:2"]
    out, counts = apply(path, changes(added, ["T:4 is_a T:1"]), nodes=NEW_TERM)
    assert counts == {"added": 3, "removed": 1, "merged": 0}
    assert sorted(diff(path, out)) == [
        *("+ ", "+ [Term]", r'+ def: "A \"green\" leaf." []', "+ id: T:5", "+ is_a: T:2 ! leaf"),
        *("+ is_a: T:3 ! shoot", "+ name: sepal", "+ relationship: T:50 T:2 ! leaf"),
        *("- is_a: T:1 ! organ", '- relationship: T:50 T:2 {cardinality="0"} ! leaf'),
    ]
    frames = loaded(out)
    assert list(frames) == ["T:1", "T:2", "T:3", "T:4", "T:9", "T:5", "T:50"]
    assert frames["T:2"][3:6] == ["is_a: T:1", "is_a: T:3", "relationship: T:50 T:3"]
    assert out.read_bytes().count(b"\n") == out.read_bytes().count(newline.encode())
    with pytest.raises(InputError, match="an id in OBO has no spaces"):
        apply(path, changes([("a new one", "is_a", "T:1")]))


def test_a_merge_in_obo_keeps_the_id_and_the_name_that_go(tmp_path):
    out, _ = apply(written(tmp_path, "a.obo"), changes(merges={"T:2": "T:3"}))
    frames = loaded(out)
    assert "T:2" not in frames
    assert frames["T:3"] == [
        *("name: shoot", "alt_id: T:2", r'def: "A \"flat\" organ." [T:me]'),
        *('synonym: "frond" EXACT []', 'synonym: "leaf" EXACT []', "is_a: T:1"),
    ]
    assert frames["T:4"][-2:] == ["intersection_of: T:50 T:3", "relationship: T:50 T:3"]


def iris(*facts):
    words = [fact.split() for fact in facts]
    return [[SUBCLASS if x == "is_a" else OBO_IRI + x for x in fact] for fact in words]


@pytest.mark.parametrize("name", ["a.ttl", *SYNTAXES])
def test_owl_gains_and_loses_whole_axioms(tmp_path, name):
    added = iris("T_4 T_50 T_3", "T_3 T_50 T_2", "T_5 is_a T_2")
    nodes = NEW_TERM.assign(id=[OBO_IRI + "T_5", OBO_IRI + "T_1"])
    out, _ = apply(written(tmp_path, name), changes(added, iris("T_2 T_50 T_3")), nodes=nodes)
    expected = OWL.replace(LEAF_IN_SHOOT, "").replace(SHOOT_NOT_IN_LEAF, "")
    expected += f":T_4 rdfs:subClassOf {some(':T_3')} . :T_3 rdfs:subClassOf {some(':T_2')} ."
    expected += r""" :T_5 a owl:Class ; rdfs:label "sepal" ; :IAO_0000115 "A \"green\" leaf." ;
        rdfs:subClassOf :T_2 ."""
    syntax = SYNTAXES.get(name, RdfFormat.TURTLE)
    assert canonical(parse(path=out, format=syntax)) == canonical(parse(expected, RdfFormat.TURTLE))


def test_owl_loses_a_member_of_a_conjunction_and_merges_two_classes(tmp_path):
    path = written(tmp_path, "a.ttl")
    out, _ = apply(path, changes(remove=iris("T_4 T_50 T_2", "T_2 is_a T_1")))
    gone = {("blade", "part of", "leaf"), ("leaf", "is_a", "organ")}
    data = read(out)
    assert by_names(data, data.train) == FACTS - gone
    assert out.read_text().count("owl:Axiom") == 1
    assert "_:" not in out.read_text()
    out, _ = apply(path, changes(merges={"T_2": "T_3"}, prefix=OBO_IRI))
    kept = {("shoot", "is_a", "organ"), ("blade", "is_a", "organ"), ("blade", "part of", "shoot")}
    data = read(out)
    assert by_names(data, data.train) == kept
    assert data.set_aside.get("negated", 0) == 0
    assert ("shoot", "synonym", "leaf") in by_names(data, data.attributes)
    assert "T_2" not in out.read_text()


@pytest.mark.parametrize("name", ["a.obo", "a.json", "a.ttl"])
def test_an_export_of_an_ontology_changes_its_axioms_in_a_store(tmp_path, name):
    data = read(written(tmp_path, name))
    label = {text: x for x, text in (data.names.entities | data.names.relations).items()}
    added = {("blade", "part of", "shoot"), ("blade", "is_a", "leaf")}
    removed = {("leaf", "part of", "shoot")}
    facts = ([[label.get(x, x) for x in fact] for fact in each] for each in (added, removed))
    (script,) = export_changes(data, changes(*facts), tmp_path / "a.ru", False)
    store = Store()
    store.load(OWL, RdfFormat.TURTLE)
    store.update(script.read_text())
    size = len(store)
    store.update(script.read_text())
    assert len(store) == size
    store.dump(tmp_path / "b.nq", RdfFormat.N_QUADS)
    after = read(tmp_path / "b.nq")
    assert by_names(after, after.train) == FACTS - removed | added
    assert not after.terms.asserted_relations


PARTS = {
    "obo": "format-version: 1.2\n"
    "\n[Term]\nid: T:leaf\nrelationship: part_of T:plant\n"
    "\n[Term]\nid: T:flower\nrelationship: has_part T:petal\n"
    "\n[Typedef]\nid: part_of\ninverse_of: has_part\nis_functional: true\n"
    "\n[Typedef]\nid: has_part\nis_symmetric: true\n",
    "ttl": """@prefix : <http://example.org/> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
        @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
        :part_of a owl:ObjectProperty, owl:FunctionalProperty ; owl:inverseOf :has_part .
        :has_part a owl:ObjectProperty, owl:SymmetricProperty .
        :leaf a owl:Class ; rdfs:subClassOf
            [ a owl:Restriction ; owl:onProperty :part_of ; owl:someValuesFrom :plant ] .
        :flower a owl:Class ; rdfs:subClassOf
            [ a owl:Restriction ; owl:onProperty :has_part ; owl:someValuesFrom :petal ] .""",
}


@pytest.mark.parametrize("ending", PARTS)
def test_a_restriction_has_no_mirror_whatever_its_property_declares(tmp_path, ending):
    (file := tmp_path / f"parts.{ending}").write_text(PARTS[ending])
    data = read_source(file, ReadOptions())
    assert len(data.known()) == len(data.schema.with_mirrors(data.known())) == 2
    assert {rule.kind for rule in data.declarations.rules} == {Kind.INHERITED, Kind.GENERALIZES}
