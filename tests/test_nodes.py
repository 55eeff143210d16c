"""Names, text and attributes as evidence: reading them, typing them, and answering with them."""

import json
import logging
import shutil
import sys
from dataclasses import replace

import networkx
import numpy as np
import pandas as pd
import pytest
from conftest import FAMILY_RUN, TOWN_RUN, as_set, frame, light_network_fit, towns
from scipy.special import logsumexp

import kbfactor
from kbfactor.core.settings import Settings
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.nodes.columns import plan_columns
from kbfactor.reranker.nodes.comparisons import ANSWERS, ASKERS, ENDS, Comparison
from kbfactor.reranker.nodes.index import Tower, values_of
from kbfactor.reranker.nodes.model import BuiltinEncoder, NodeModel, TextVectors
from kbfactor.reranker.nodes.onnx_encoder import OnnxEncoder
from kbfactor.reranker.nodes.overlap import Overlap
from kbfactor.reranker.nodes.values import NUMBER, Attribute
from kbfactor.reranker.weights import NEW_ENTITIES
from kbfactor.training.nodes import prepare_nodes
from kbfactor.training.reranker import tower

pytestmark = pytest.mark.usefixtures("short_refit")
SPLITS, NODES = towns()
SMALL = {"model": "paths", "shortlist": 20, "path_length": 2, "progress": False}
EDGES = frame("a likes b", "b likes c")


@pytest.fixture(scope="module")
def run():
    return kbfactor.load(TOWN_RUN)


@pytest.fixture(scope="module")
def minilm():
    """Its tests are marked slow, because the first of them downloads it."""
    return OnnxEncoder("minilm")


def attributes_of(data, **options):
    return as_set(kbfactor.load_dataset({"train": data}, **options).attributes)


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ("nodes", "id,name,age\na,Ann,3\nb,Bo,\n"),
        ("nodes", "\ufeffPeople\r\nname;who;age\r\nAnn;a;3\r\nBo;b;\r\n"),
        ("nodes", "id,name,age\na,Ann,\nb,Bo,\na,Ann,3\n"),
        ("attributes", "a\tname\tAnn\na\tage\t3\nb\tname\tBo\n"),
        ("attributes", "value,entity,attribute\nAnn,a,name\n3,a,age\nBo,b,name\n"),
    ],
)
def test_wide_and_long_tables_give_the_same_rows_and_names(tmp_path, option, text):
    (path := tmp_path / "nodes.csv").write_text(text, "utf-8")
    data = kbfactor.load_dataset({"train": EDGES}, **{option: path})
    assert as_set(data.attributes) == {("a", "name", "Ann"), ("a", "age", "3"), ("b", "name", "Bo")}
    assert data.names.entities == {"a": "Ann", "b": "Bo"}


def test_exports_bring_their_nodes_properties(tmp_path):
    graph = networkx.DiGraph([("a", "b", {"type": "likes"})])
    graph.nodes["a"]["age"] = 3
    networkx.write_graphml(graph, tmp_path / "g.graphml")
    (tmp_path / "apoc.csv").write_text("_id,_labels,age,_start,_end,_type\na,,3,,,\n,,,a,b,likes\n")
    records = [{"type": "node", "id": "a", "properties": {"age": 3}}]
    records += [
        {
            "type": "relationship",
            "id": "0",
            "label": "likes",
            "start": {"id": "a"},
            "end": {"id": "b"},
        }
    ]
    (tmp_path / "apoc.json").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "kgx").mkdir()
    (tmp_path / "kgx/g_edges.tsv").write_text("subject\tpredicate\tobject\na\tlikes\tb\n")
    (tmp_path / "kgx/g_nodes.tsv").write_text("id\tcategory\tage\na\t\t3\n")
    (tmp_path / "g.nt").write_text('<a> <likes> <b> .\n<a> <age> "3" .\n')
    for name in ("g.graphml", "apoc.csv", "apoc.json", "kgx", "g.nt"):
        assert as_set(kbfactor.load_dataset(tmp_path / name).attributes) == {("a", "age", "3")}, (
            name
        )


def test_strange_ids_are_counted_and_a_long_text_is_cut(caplog):
    nodes = pd.DataFrame({"id": ["a", "x", "y"], "text": ["word " * 200_000, "one", "two"]})
    assert max(len(value) for *_, value in attributes_of(EDGES, nodes=nodes)) <= 2000
    assert "its ids include 2 with no fact" in caplog.text and "to 2,000 characters" in caplog.text
    with pytest.raises(kbfactor.InputError, match="describes nothing in the data"):
        attributes_of(EDGES, nodes=nodes[1:])


def test_a_column_can_be_left_out():
    kept = attributes_of(SPLITS["train"], nodes=NODES, skip_columns="about, north")
    assert {attribute for _, attribute, _ in kept} == {"name", "east"}
    with pytest.raises(kbfactor.InputError, match="Nearest: 'about'"):
        attributes_of(SPLITS["train"], nodes=NODES, skip_columns="abut")


def test_columns_are_typed_by_their_values():
    random, count = np.random.default_rng(0), 240
    table = NODES[:count].assign(
        colour=random.choice(["red", "green", "blue"], count),
        born=pd.date_range("1900-01-01", periods=count, freq="97D").astype(str),
        height=random.normal(1.7, 0.1, count).round(2),
        weight=random.normal(70, 9, count).round(1),
        page=[f"https://example.org/{n}" for n in range(count)],
        same="x",
    )
    uses = ["name", "text", "place", "level", "date", "number", "number", "not used", "not used"]
    for titles in (table.columns, ["id", *(f"c{n}" for n in range(10))]):
        data = kbfactor.load_dataset(SPLITS, nodes=table.set_axis(titles, axis=1))
        assert [column.use for column in plan_columns(data.attributes, data.names.entities)] == uses


def test_places_are_kilometres_apart_and_dates_are_years():
    nodes = pd.DataFrame({"id": [*"abc"], "lon": [2.35, -0.13, 13.4], "lat": [48.86, 51.51, 52.52]})
    nodes["when"] = "1990-07-01", "2000-01-01", "n/a"
    data = kbfactor.load_dataset({"train": EDGES}, nodes=nodes)
    place, date = values_of(NodeModel(plan_columns(data.attributes, {})), data).attributes
    assert np.linalg.norm(place.values[0] - place.values[1]) == pytest.approx(
        343, abs=2
    )  # Paris, London
    np.testing.assert_allclose(date.values[:3, 0], [1990.5, 2000, np.nan])


def test_a_sentinel_in_node_data_is_a_gap():
    nodes = pd.DataFrame({"id": [*"abcd"], "height": [1.5, -999, 1.8, 1.7]})
    data = kbfactor.load_dataset({"train": EDGES}, nodes=nodes)
    (height,) = values_of(NodeModel(plan_columns(data.attributes, {})), data).attributes
    np.testing.assert_allclose(height.values[:3, 0], [1.5, np.nan, 1.8])


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize(
    "typed",
    [
        "49.15 17.35 1.75 49150",
        "49,15 17,35 1,75 49150",
        "49.150 17.350 1.750 49150",
        "49,150 17,350 1,750 49150,0",
    ],
)
def test_a_later_node_may_have_either_decimal_mark(mark, typed):
    rows = ["a 48.86 2.35 1.62 900", "b 51.51 -0.13 1.85 70000", "c 52.52 13.4 1.7 2500"]

    def data_with(last):
        cells = [row.replace(".", mark).split() for row in rows] + [f"new {last}".split()]
        nodes = pd.DataFrame(
            cells[: 4 if last else 3], columns=["id", "lat", "lon", "height", "people"]
        )
        return kbfactor.load_dataset({"train": frame("a r b", "c r new")}, nodes=nodes)

    model = NodeModel(plan_columns(data_with("").attributes, {}))
    data = data_with(typed)
    place, height, people = (
        x.values[data.entities.get_loc("new")] for x in values_of(model, data).attributes
    )
    north, east = np.degrees([np.arcsin(place[2] / 6371), np.arctan2(place[1], place[0])])
    assert [north, east, *height, *people] == pytest.approx([49.15, 17.35, 1.75, 49150])


def test_the_comparisons_measure_what_they_say():
    facts = kbfactor.load_dataset(
        {"train": frame("a r b", "a r c", "d r e", "f r e")}
    ).training_facts()
    number = Attribute("n", NUMBER, np.float32([[1], [10], [20], [4], [17], [np.nan], [np.nan]]))

    def measures(role):
        graph = PathIndex(facts, Settings()).graph
        return Comparison(role, number, number).measure(graph, 0, 0, np.int32([1, 4, 5]))

    np.testing.assert_equal(measures(ENDS), [9, 16, np.nan])
    np.testing.assert_equal(measures(ANSWERS), [10, 3, np.nan])  # b is not compared with itself
    np.testing.assert_equal(measures(ASKERS), [np.nan, 3, np.nan])


@pytest.mark.parametrize(
    ("name", "text", "is_mentioned"),
    [
        ("São Paulo", "born in SAO PAULO, Brazil", True),
        ("hunting dog", "a pack of hunting dogs", True),
        ("東京", "彼は東京で生まれた", True),
        ("दिल्ली", "वह दिल्ली में रहता है", True),
        ("Москва", "город Москва.", True),
        ("hunting dog", "a dog that likes hunting", False),
        ("art", "a party", False),
    ],
)
def test_a_mention_is_found_in_any_script(name, text, is_mentioned):
    overlap = Overlap([name, "other"], ["", text])
    found = np.vstack([overlap.sums([1], 0), overlap.sums([0], 1)])
    assert (found > 0).tolist() == [[is_mentioned, False], [False, is_mentioned]]


def test_the_builtin_vectors_put_a_new_text_near_its_like():
    texts = ["red apple fruit", "green apple fruit", "快速的火车", "很慢的火车", "alone"]
    encoder = BuiltinEncoder.fitted(texts)
    cosines = encoder.encode(["apples", "火车"]) @ encoder.encode(texts).T
    assert (cosines > 0.1).astype(int).tolist() == [[1, 1, 0, 0, 0], [0, 0, 1, 1, 0]]


def test_the_towers_gradients_and_converse_match_its_forward_pass():
    random, relations = np.random.default_rng(0), np.array([0, 3, 3])
    shapes = {"first": (4, 5), "second": (5, 4), "relations": (4, 18)}
    weights = {name: random.normal(0, 0.3, shape) for name, shape in shapes.items()}
    vectors, given = random.normal(0, 0.3, (9, 4)), np.array([6, 7, 8])

    def loss():
        scores = Tower(weights, vectors).signals(given, relations).scores[:, :6]
        return np.mean(logsumexp(scores, axis=1) - scores.diagonal())

    found = tower.gradients(weights, vectors[given], relations, vectors[:6], np.zeros((3, 6), bool))
    for name, weight in weights.items():
        step, before = 1e-7 * random.normal(size=weight.shape), loss()
        weight += step
        assert loss() - before == pytest.approx(np.sum(found[name] * step), rel=1e-3)
    network = Tower(weights, vectors)
    np.testing.assert_allclose(
        network.converse(1, 2, given), network.signals(given, 0 * given + 3).scores[:, 1]
    )


@pytest.mark.slow
@pytest.mark.usefixtures("narrow_tower")
def test_node_data_finds_what_the_graph_cannot_and_the_test_file_has_no_say(tmp_path, capsys):
    with light_network_fit():
        kbfactor.train(SPLITS, nodes=NODES, out=tmp_path / "run", **SMALL | {"progress": True})
        other = kbfactor.train(SPLITS | {"test": frame("t1 region r3")}, nodes=NODES, **SMALL)
        plain = kbfactor.train(SPLITS, nodes=NODES, node_data=False, **SMALL)
    assert "north and east: coordinates, 240 values, used as place" in capsys.readouterr().err
    run = kbfactor.load(tmp_path / "run")
    assert plain.evaluate().mrr < 0.3 and not plain.summary["node_columns"]
    assert min(run.evaluate(relation=name).mrr for name in ("region", "twin")) > 0.8
    assert run.score(SPLITS["valid"]).equals(other.score(SPLITS["valid"]))
    # The towns form no hierarchy, so only a new one is placed by its wording.
    networks = run._state.paths.networks
    assert [x for x, network in networks.items() if "wording" in network.sources] == [NEW_ENTITIES]


@pytest.mark.slow
@pytest.mark.usefixtures("narrow_tower")
def test_an_update_keeps_the_node_data(tmp_path, brief_network_fit):
    splits, nodes = towns(100)
    first = kbfactor.train(splits, nodes=nodes, rehearsals=0, **SMALL)
    later = kbfactor.train(frame("t0 twin t9"), from_run=first, progress=False)
    whole = kbfactor.train(from_run=later, all_facts=True, out=tmp_path, progress=False)
    assert as_set(kbfactor.load(tmp_path).data.attributes) == as_set(first.data.attributes)
    assert whole.summary["node_columns"] == first.summary["node_columns"] != []
    assert "mentions" in whole.score(splits["test"], explain=True)["reason"].sum()


def test_a_new_entity_with_no_fact_asks_and_answers(run, cli, tmp_path):
    region = NODES.set_index("id").loc["r7", "name"]
    lonely = sorted(
        {*NODES["id"][:240:2]} - {*SPLITS["train"].query("relation == 'twin'")["head"]}
    )[0]
    place = NODES.set_index("id").loc[lonely, ["north", "east"]] + 0.2
    new = pd.DataFrame([{"id": "new", "name": "Newton", "about": f"a town in {region}", **place}])
    new.to_csv(file := tmp_path / "new.csv", index=False)
    asked = "--head", "Newton", "--relation", "region", "--nodes", file, "--explain", "--json"
    best = json.loads(cli("predict", TOWN_RUN, *asked).stdout)[0]
    assert (best["head"], best["tail"], best["status"]) == ("new", "r7", "new head")
    assert f"Newton mentions {region}. In " in best["reason"]
    assert "new" in run.predict(head=lonely, relation="twin", nodes=new, top=3)["tail"].tolist()
    with pytest.raises(kbfactor.InputError, match="Unknown entity 'new'"):
        run.predict(head="new", relation="region")
    with pytest.raises(kbfactor.InputError, match="training had"):
        run.predict(head="new", relation="region", nodes=new[["id"]].assign(colour="red"))
    with pytest.raises(kbfactor.InputError, match="need a run that uses node data"):
        kbfactor.load(FAMILY_RUN).predict(head="new", relation="parent", nodes=new)


def test_a_reason_gives_the_true_distance(run):
    fact = SPLITS["test"].query("relation == 'twin'")[:1]
    north, east = np.radians(
        NODES.set_index("id").loc[fact[["head", "tail"]].iloc[0], ["north", "east"]].to_numpy().T
    )
    km = 6371 * np.hypot(np.diff(north), np.diff(east) * np.cos(north.mean()))[0]
    assert f"They are {km:.0f} km apart" in run.score(fact, explain=True)["reason"].item()


@pytest.mark.slow
def test_the_report_gives_the_mrr_with_and_without_the_node_data(run, tmp_path):
    run.report(tmp_path / "r.html", top=0)
    row = (tmp_path / "r.html").read_text("utf-8").partition("without its node data")[2]
    assert float(row.partition('data-value="')[2][:5]) < 0.3 < 0.8 < run.evaluate().mrr


def test_a_column_that_restates_a_relation_is_named_and_masked(caplog):
    table = pd.read_csv(kbfactor.load_dataset("geo").source / "countries.csv", na_filter=False)
    data = kbfactor.load_dataset("geo", nodes=table)
    with caplog.at_level(logging.WARNING):
        nodes, restating = prepare_nodes(data, Settings(model="paths"), False)
    assert "masked for the held-out facts" in caplog.text
    (continents,) = (column for column in nodes.values.attributes if column.name == "continent")
    for split, is_masked in (("train", False), ("valid", True), ("test", True)):
        countries = data.only("continent").ids[split][:, 0]
        assert set(np.isnan(continents.values[countries, 0])) == {is_masked}
    assert {(item["column"], item["relation"]) for item in restating} == {
        ("continent", "continent"),
        ("currency", "currency"),
        ("neighbours", "borders"),
        ("languages", "language"),
    }


def test_a_model_that_cannot_be_loaded_stops_before_training(cli, tmp_path, monkeypatch):
    SPLITS["train"].to_csv(tmp_path / "facts.csv", index=False)
    (tmp_path / "empty").mkdir()
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad/model.onnx").write_text("not a model")
    monkeypatch.setattr("kbfactor.training.pipeline.fit", None)

    def refusal(model):
        result = cli(
            "train", tmp_path / "facts.csv", "--text-model", model, "--out", tmp_path / "r"
        )
        assert result.exit_code == 2 and not (tmp_path / "r").exists()
        return result.stderr

    for name in ("empty", "bad", "absent"):
        assert f"Cannot load the text model {tmp_path / name}" in refusal(tmp_path / name)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "needs the extra `text`" in refusal("minilm")


@pytest.mark.slow
@pytest.mark.usefixtures("narrow_tower")
def test_minilm_knows_meanings_and_its_vectors_are_cached(
    minilm, tmp_path, monkeypatch, brief_network_fit
):
    texts = ["a puppy", "a young dog", "the stock market", "x " * 900]
    vectors = minilm.encode(texts)
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert units[0] @ units[1] > 0.6 > 0.3 > units[0] @ units[2]
    with monkeypatch.context() as patch:
        patch.setattr(minilm, "_vector", None)
        np.testing.assert_equal(minilm.encode(texts[::-1]), vectors[::-1])

    folder = model_folder(tmp_path / "model", minilm, {})
    options = {"nodes": NODES[:40], "text_model": folder, "rehearsals": 0, "out": tmp_path / "run"}
    kbfactor.train(SPLITS, **options, **SMALL)
    new = {
        "head": "new",
        "relation": "region",
        "nodes": pd.DataFrame({"id": ["new"], "about": ["a town"]}),
    }
    assert len(kbfactor.load(tmp_path / "run").predict(**new)) == 10
    shutil.rmtree(folder)  # the run stands alone, until it meets a new text
    assert kbfactor.load(tmp_path / "run").evaluate().queries == 120
    with pytest.raises(kbfactor.InputError, match="Cannot load the text model"):
        kbfactor.load(tmp_path / "run").predict(**new)


@pytest.mark.slow
def test_a_texts_vector_does_not_depend_on_the_other_texts(minilm, tmp_path, monkeypatch):
    alone = minilm.encode(["a puppy"])
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "another cache")
    np.testing.assert_equal(minilm.encode(["a puppy", "the stock market fell"])[:1], alone)


def model_folder(folder, minilm, files):
    """MiniLM's weights and tokenizer in a folder, with these JSON files."""
    (folder / "1_Pooling").mkdir(parents=True)
    for file, name in zip(minilm._files(), ("model.onnx", "tokenizer.json"), strict=True):
        (folder / name).symlink_to(file)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return str(folder)


POOLING = "1_Pooling/config.json"
PROMPT = {
    "config_sentence_transformers.json": {"prompts": {"q": "query: "}, "default_prompt_name": "q"}
}
# By BERT's vocabulary: [CLS] a puppy [SEP], and the same with "query:".
PLAIN = [101, 1037, 17022, 102]
PREFIXED = [101, 23032, 1024, 1037, 17022, 102]


@pytest.mark.parametrize(
    ("name", "files", "ids", "pool"),
    [
        ("m", {POOLING: {"pooling_mode_cls_token": True}}, PLAIN, lambda x: x[0]),
        (
            "m",
            {POOLING: {"pooling_mode": ["max", "lasttoken"]}},
            PLAIN,
            lambda x: [*x.max(0), *x[-1]],
        ),
        ("e5-small-v2", {POOLING: {"pooling_mode": "mean"}}, PREFIXED, lambda x: x.mean(0)),
        (
            "m",
            {POOLING: {"pooling_mode": "mean", "include_prompt": False}} | PROMPT,
            PREFIXED,
            lambda x: x[3:].mean(0),
        ),
    ],
)
@pytest.mark.slow
def test_a_model_is_pooled_and_prompted_as_it_asks(minilm, tmp_path, name, files, ids, pool):
    ids = np.int64([ids])
    inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
    expected = pool(minilm._session.run(None, inputs)[0][0])
    minilm.encode(["a puppy"])  # the same weights under another recipe, now in the cache
    encoder = OnnxEncoder(model_folder(tmp_path / name, minilm, files))
    np.testing.assert_allclose(encoder.encode(["a puppy"])[0], expected, rtol=2e-3, atol=1e-4)


@pytest.mark.slow
def test_a_model_whose_last_layer_is_not_in_its_onnx_file_is_refused(minilm, tmp_path):
    files = {"modules.json": [{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}]}
    with pytest.raises(kbfactor.InputError, match="lacks its Dense module"):
        OnnxEncoder(model_folder(tmp_path, minilm, files))


@pytest.mark.slow
def test_a_run_encodes_new_text_as_it_trained(minilm, tmp_path):
    texts = ["a puppy", "the stock market"]
    folder = model_folder(tmp_path / "e5-small", minilm, {POOLING: {"pooling_mode": "cls"}})
    trained = TextVectors.fitted(texts, OnnxEncoder(folder), False)
    stored = json.loads(json.dumps(trained.encoder))
    without_recipe = {key: stored[key] for key in ("name", "revision", "digest")}
    (tmp_path / "e5-small" / POOLING).write_text('{"pooling_mode": "max"}')
    by_mean = TextVectors.fitted(texts, minilm, False)
    for vectors, encoder in ((trained, stored), (by_mean, without_recipe)):
        unseen = replace(vectors, encoder=encoder, hashes=vectors.hashes + 1)
        np.testing.assert_equal(unseen.of(texts), vectors.of(texts))


def test_a_long_table_without_values_is_refused(tmp_path):
    (path := tmp_path / "attributes.csv").write_text("entity,attribute\nt0,area\nt1,area\n")
    with pytest.raises(kbfactor.InputError, match="holds no attributes"):
        kbfactor.load_dataset(towns()[0], attributes=path)


def test_a_new_entity_is_written_into_rdf_with_its_name_and_definition(tmp_path):
    file = tmp_path / "birds.ttl"
    before = """@prefix : <http://x.org/> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
:owl skos:prefLabel "owl" ; skos:broader :bird .
:bird skos:prefLabel "bird" .
"""
    file.write_text(before)
    nodes = pd.DataFrame({"id": ["http://x.org/kite"], "name": "kite", "definition": 'A "hawk".'})
    sheet = frame("http://x.org/kite http://www.w3.org/2004/02/skos/core#broader http://x.org/bird")
    kbfactor.apply(file, sheet.assign(verdict="yes"), nodes=nodes, out=tmp_path / "next.ttl")
    assert (tmp_path / "next.ttl").read_text().startswith(before)
    after = kbfactor.load_dataset(tmp_path / "next.ttl")
    assert len(after.known()) == 2 and as_set(after.attributes) >= {
        ("http://x.org/kite", "http://www.w3.org/2004/02/skos/core#prefLabel", "kite"),
        ("http://x.org/kite", "http://www.w3.org/2000/01/rdf-schema#comment", 'A "hawk".'),
    }
