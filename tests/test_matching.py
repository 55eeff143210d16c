"""`duplicates` and `match`, on small sources whose true pairs are known by construction."""

import json
from itertools import combinations, product

import numpy as np
import pandas as pd
import pyoxigraph
import pytest
from conftest import frame
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

import kbfactor
from kbfactor.curation.matching.clustering import average_linkage
from kbfactor.curation.matching.linking import one_to_one
from kbfactor.curation.matching.model import CONSTANT, fit
from kbfactor.curation.matching.names import Spellings
from kbfactor.curation.matching.search import nearest, products

PAIR = ["first", "second"]
SAME_AS = "http://www.w3.org/2002/07/owl#sameAs"


def word(random, syllables=3):
    letters = zip(
        *(random.choice([*x], syllables) for x in ("bdfgklmnprstvz", "aeiou")), strict=True
    )
    return "".join(map("".join, letters))


def people(count, seed=0, prefix="p"):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": [f"{prefix}{n}" for n in range(count)],
            "person": [f"{word(random)} {word(random, 4)}".title() for _ in range(count)],
            "street": [f"{random.integers(1, 99)} {word(random)} road" for _ in range(count)],
            "phone": [f"555-{random.integers(10**6):06}" for _ in range(count)],
            "country": random.choice(["Norland", "Sudia"], count),
        }
    )


def misspelt(rows, prefix, position=8):
    names = [name[:position] + name[position + 1 :] for name in rows["person"]]
    return rows.assign(id=prefix + rows["id"].str[1:], person=names)


def pairs_of(rows):
    return set(rows[PAIR].itertuples(index=False, name=None))


def twins(first, second, numbers):
    return {(f"{first}{n}", f"{second}{n}") for n in numbers}


@pytest.fixture(scope="module")
def geo():
    data = kbfactor.load_dataset("geo")
    return data.decode(data.known())


@pytest.fixture
def customers(tmp_path):
    """p0 to p9 have a copy, and p0 to p2 have two."""
    rows = people(80)
    rows = pd.concat([rows, misspelt(rows[:10], "q"), misspelt(rows[:3], "r", 10)])
    rows.to_csv(tmp_path / "customers.csv", index=False)
    return tmp_path / "customers.csv"


@pytest.fixture
def tables(tmp_path):
    """p20 to p59 are in both, under other headers and in another order."""
    rows = people(80)
    rows[:60].to_csv(tmp_path / "left.csv", index=False)
    right = misspelt(rows[20:], "q")[["id", "phone", "person", "street"]][::-1]
    right.set_axis(["uid", "tel", "who", "address"], axis=1).to_csv(
        tmp_path / "right.csv", index=False
    )
    return tmp_path / "left.csv", tmp_path / "right.csv"


def test_products_and_nearest_rows_agree_with_dense_arithmetic():
    random = np.random.default_rng(0)
    dense = (random.random((40, 30)) * (random.random((40, 30)) < 0.3)).astype(np.float32)
    pairs = random.integers(40, size=(200, 2))
    exact = dense @ dense.T
    np.testing.assert_allclose(products(csr_array(dense), pairs), exact[*pairs.T], atol=1e-5)
    groups = np.arange(40) % 7 - 1
    exact[(groups[:, None] == groups) | (groups < 0)] = 0
    best = {(a, b) for a in np.flatnonzero(groups >= 0) for b in np.argsort(-exact[a])[:3]}
    assert {*map(tuple, nearest(csr_array(dense), np.arange(40), groups, 3))} == best


def test_one_to_one_is_exact_where_the_pairs_form_no_cycle():
    pairs = np.array([[0, 3], [0, 4], [1, 4], [2, 4], [2, 5]])
    odds = np.array([3.0, 20, 7, 0.5, 2])
    choices = np.array([*product([False, True], repeat=5)])
    choices = choices[[len({*pairs[c].ravel()}) == 2 * c.sum() for c in choices]]
    weights = np.array([odds[choice].prod() for choice in choices])
    np.testing.assert_allclose(one_to_one(pairs, odds), weights @ choices / weights.sum())


def test_the_clusters_are_those_of_scipys_average_linkage():
    random = np.random.default_rng(0)
    pairs = np.array([*combinations(range(30), 2)])
    points = random.normal(size=(6, 2))[np.arange(30) % 6] * 3 + random.normal(size=(30, 2)) * 0.4
    chances = np.exp(-np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1) / 2)
    ours = average_linkage(pairs, chances, np.arange(30))
    theirs = fcluster(linkage(1 - chances, "average"), 0.5, "distance")
    assert 3 < len({*ours}) < 15
    assert (pd.factorize(ours)[0] == pd.factorize(theirs)[0]).all()


def test_the_fit_is_the_optimum_under_its_prior():
    random = np.random.default_rng(0)
    values = random.normal(size=200)
    targets = expit(2 * values + random.normal(size=200))

    def loss(weights):
        odds = weights[0] + weights[1] * values
        return (np.logaddexp(0, odds) - targets * odds).sum() + 2 * ((weights - [-1, 0]) ** 2).sum()

    found = fit({"x": values}, targets, {CONSTANT: -1}, 4)
    np.testing.assert_allclose([found[CONSTANT], found["x"]], minimize(loss, [0, 0]).x, atol=0.01)


@pytest.mark.parametrize(
    ("first", "second", "way"),
    [
        ("The Treasury", "treasury", "same name"),
        ("Fenwick, Orla", "Orla Fenwick", "same name"),
        ("São Tomé", "Sao Tome", "same name"),
        ("Lantern Works", "Lantern Wroks", "slip"),
        ("TRC", "Tidewater Rigging Company", "acronym"),
        ("O. Fenwick", "Orla Fenwick", "short form"),
        ("birthDate", "Birth date", "same name"),
        ("scaleMax", "scaleMin", "named"),
        ("II Chronicles", "III Chronicles", "opposed names"),
        ("C", "C#", "other marks"),
        ("C#", "C++", "opposed names"),
        ("A+", "A-", "opposed names"),
        ("Apollo 11", "Apollo 12", "opposed names"),
        ("Henry VII", "Henry VIII", "opposed names"),
        ("Myelinated Nerve Fiber", "Unmyelinated Nerve Fiber", "opposed names"),
        ("small cell carcinoma", "non-small cell carcinoma", "opposed names"),
        ("上海", "海上", "opposed names"),
        ("SLC22A1", "SLC22A10", "other codes"),
    ],
)
def test_how_two_names_differ(first, second, way):
    found = Spellings(np.array([first, second], object), np.full(2, "")).compare(np.array([[0, 1]]))
    likenesses = {"same name", "slip", "acronym", "short form"}
    assert found[way][0] > 0
    assert {name for name in likenesses if found[name][0]} == likenesses & {way}


def test_a_table_of_records_gives_whole_clusters_with_reasons(customers, cli):
    rows = pd.DataFrame(
        json.loads(cli("duplicates", customers, "--all", "--explain", "--json").stdout)
    )
    true = twins("p", "q", range(10)) | twins("p", "r", range(3)) | twins("q", "r", range(3))
    assert pairs_of(rows) == true and rows["probability"].between(0.5, 1).all()
    assert sorted(rows["cluster"].value_counts()) == [1] * 7 + [3] * 3
    assert all('phone: both have "555-' in reason for reason in rows["reason"])


def test_clean_sources_have_few_duplicates_or_none(geo, cli, tmp_path):
    assert len(kbfactor.duplicates(geo, all=True)) <= 5
    people(300).to_csv(tmp_path / "clean.csv", index=False)
    result = cli("duplicates", tmp_path / "clean.csv", "--explain", "--json")
    assert json.loads(result.stdout) == []
    assert kbfactor.duplicates(frame("a r b", "b r c")).empty


def test_a_vocabulary_that_builds_its_names_from_one_another_shows_only_its_one_double():
    random = np.random.default_rng(0)
    facts = []
    nodes = []
    for family in range(40):
        symbol = f"{word(random, 2).upper()}{100 + family}"
        process = f"{word(random, 4)} {word(random, 4)} secretion"
        for ending, start in zip(["", "A", "L"], ["", "cellular ", "regulated "], strict=True):
            ids = [f"node{len(nodes) + n}" for n in range(2)]
            nodes += zip(ids, [symbol + ending, start + process], ["gene", "process"], strict=True)
            facts.append(f"{ids[0]} takes_part_in {ids[1]}")
    nodes.append(("double", nodes[1][1].title(), "process"))
    facts.append("node0 takes_part_in double")
    table = pd.DataFrame(nodes, columns=["id", "name", "kind"])
    found = kbfactor.duplicates(frame(*facts), nodes=table, all=True)
    assert pairs_of(found) == {("double", "node1")}


def test_a_dictionary_shows_its_copied_entry_and_not_the_related_senses_of_a_word():
    random = np.random.default_rng(0)
    facts = []
    nodes = []
    for n in range(100):
        name = word(random, 4)
        for sense in "ab":
            nodes.append((f"{sense}{n}", name, " ".join(word(random) for _ in range(5))))
            topic = n if sense == "a" or n < 25 else n + 100
            facts += [f"{sense}{n} see_also {tag}{topic}" for tag in "xy"]
    nodes.append(("copy", *nodes[100][1:]))
    facts.append("copy see_also x50")
    table = pd.DataFrame(nodes, columns=["id", "name", "definition"])
    assert pairs_of(kbfactor.duplicates(frame(*facts), nodes=table, all=True)) == {("a50", "copy")}


def test_a_shared_fact_and_its_mirror_count_once():
    links = [("Hungary", "Austria"), ("Hungarry", "Austria"), *combinations("ABCD", 2)]
    facts = frame(*(f"{a} borders {b}" for link in links for a, b in (link, link[::-1])))
    (reason,) = kbfactor.duplicates(facts, top=1, explain=True)["reason"]
    assert "They share the fact that Hungarry borders Austria." in reason


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_verdicts_on_records_settle_a_cluster_and_name_a_conflict(customers, caplog, ending):
    sheet = customers.with_name(f"sheet.{ending}")
    listed = kbfactor.duplicates(customers, out=sheet)
    assert ("q0", "r0") in pairs_of(listed) and sheet.exists()
    said = [("p0", "q0", "yes"), ("p0", "r0", "yes"), ("p5", "q5", "no"), ("p70", "p71", "yes")]
    kbfactor.review(customers, pd.DataFrame(said, columns=[*PAIR, "verdict"]))
    settled = {("p0", "q0"), ("p0", "r0"), ("q0", "r0"), ("p70", "p71")}
    assert pairs_of(kbfactor.duplicates(customers)).isdisjoint(settled | {("p5", "q5")})
    likely = kbfactor.duplicates(customers, all=True)
    assert pairs_of(likely[likely["probability"] == 1]) >= settled
    assert ("p5", "q5") not in pairs_of(likely)
    kbfactor.review(customers, pd.DataFrame([("q0", "r0", "no")], columns=[*PAIR, "verdict"]))
    assert "Conflicting verdicts: 'q0' and 'r0'" in caplog.text


def test_a_rejected_pair_is_never_joined_through_a_third(customers):
    kbfactor.review(customers, pd.DataFrame([("q1", "r1", "no")], columns=[*PAIR, "verdict"]))
    found = pairs_of(kbfactor.duplicates(customers, all=True))
    assert len(found & {("p1", "q1"), ("p1", "r1"), ("q1", "r1")}) == 1


def test_verdicts_change_the_probability_of_pairs_like_theirs(tmp_path):
    rows = people(120)
    kin = rows[:40].assign(id="k" + rows["id"].str[1:][:40], phone=people(40, 1)["phone"])
    kin["person"] = people(40, 2)["person"].str.split().str[0] + rows["person"].str[6:][:40]
    rows = pd.concat([rows, kin])
    means = {}
    for verdict in ("yes", "no"):
        store = tmp_path / f"{verdict}.json"
        said = pd.DataFrame(sorted(twins("k", "p", range(20))), columns=PAIR).assign(
            verdict=verdict
        )
        kbfactor.review(rows, said, verdicts=store)
        found = pairs_of(kbfactor.duplicates(rows, all=True, verdicts=store))
        means[verdict] = len(found & twins("k", "p", range(20, 40)))
    assert means["yes"] >= 15 and means["no"] <= 5


def test_the_queue_asks_once_about_a_cluster_and_the_least_sure_first(customers):
    rows = kbfactor.duplicates(customers, uncertain=True)
    assert len(rows) == 10 and rows["cluster"].is_unique
    of_two = rows[rows["first"].str[1:].astype(int) > 2]
    assert of_two["probability"].is_monotonic_increasing


def test_repeated_ids_empty_columns_and_a_common_value_do_no_harm(caplog):
    rows = people(1500).assign(note="", status="active")
    again = rows[:1].assign(phone="555-000000")
    found = kbfactor.duplicates(pd.concat([rows, again, misspelt(rows[5:8], "q")]), all=True)
    assert pairs_of(found) == twins("p", "q", [5, 6, 7])
    assert "1 ids have several values" in caplog.text


def test_a_record_with_many_copies_is_one_cluster():
    rows = people(100)
    copies = rows.loc[[0] * 99].assign(id=[f"z{n}" for n in range(99)])
    found = kbfactor.duplicates(pd.concat([rows, copies]), all=True)
    assert len(found) == 100 * 99 / 2 and {*found["cluster"]} == {1}


def test_a_table_of_names_alone_with_its_id_last():
    rows = pd.DataFrame({"firm": ["Copperleaf", "Ember Foundry", "ember foundry", "Oakum"]})
    assert pairs_of(kbfactor.duplicates(rows.assign(id=[*"abcd"]), all=True)) == {("b", "c")}


def test_a_few_records_are_found_in_a_large_graph(geo):
    rows = pd.DataFrame({"id": [1, 2, 3], "town": ["Krakow", "Sao Paulo", "Atlantis"]})
    rows["note"] = ["visited in 2019 by train", "seat of the southern office", "never found"]
    assert pairs_of(kbfactor.match(rows, geo)) == {("1", "Kraków"), ("2", "São Paulo")}


def test_records_is_needed_only_where_the_header_is_ambiguous(customers, cli):
    rows = pd.read_csv(customers).rename(columns={"id": "number"})
    assert len(kbfactor.duplicates(rows, records=True, all=True)) == 16
    edges = frame("a r b", "b r c").reset_index(names="id")
    assert kbfactor.duplicates(edges, relations=True).empty  # records would be refused
    refused = cli("duplicates", customers, "--relations")
    assert refused.exit_code == 2 and "table of records" in refused.stderr
    refused = cli("stats", customers, "--records")
    assert refused.exit_code == 2 and "has no facts" in refused.stderr


def test_attributes_tell_which_namesake_is_the_double():
    facts = frame(*(f"p{n} lives_in town{n // 3}" for n in range(30)))
    nodes = pd.DataFrame({"id": [f"p{n}" for n in range(30)], "born": range(1950, 1980)})
    nodes["name"] = ["Ann Lee"] * 3 + [f"{a}{b}ton" for a in "ABCDEFGHI" for b in "aeo"]
    for double in (1, 2):
        changed = nodes.assign(born=nodes["born"].mask(nodes.index == double, 1950))
        assert pairs_of(kbfactor.duplicates(facts, nodes=changed, top=1)) == {("p0", f"p{double}")}


def test_an_acronym_or_a_short_form_needs_shared_facts():
    parts = [f"{word(np.random.default_rng(n))} part_of hull{n % 4}" for n in range(20)]
    names = ["TRC", "Tidewater_Rigging_Company", "Halloway", "Halloway_Yard"]

    def found(owner_of):
        ends = product(enumerate(names), range(4))
        facts = [f"{name} repairs {parts[4 * owner_of(n) + k].split()[0]}" for (n, name), k in ends]
        return pairs_of(kbfactor.duplicates(frame(*parts, *facts), all=True))

    assert found(lambda n: n // 2) == {tuple(names[:2]), tuple(names[2:])}
    assert not found(lambda n: n)


def test_apply_merges_the_whole_cluster_that_a_sheet_accepts(tmp_path):
    names = ["Lantern Works", "lantern works", "The Lantern Works"]
    facts = frame(*(f"buyer{n} buys_from shop" for n in range(4))).assign(tail=[*names, names[0]])
    facts.to_csv(file := tmp_path / "facts.csv", index=False)
    sheet = kbfactor.duplicates(file)[:2].assign(verdict="yes")
    assert kbfactor.apply(file, sheet, out=tmp_path / "merged.csv")["merged"] == 2
    assert {*pd.read_csv(tmp_path / "merged.csv")["tail"]} == {"Lantern Works"}


def test_languages_retired_terms_and_same_as_in_rdf(tmp_path):
    def found(more):
        (tmp_path / "terms.ttl").write_text(
            "@prefix : <x:> . @prefix owl: <http://www.w3.org/2002/07/owl#> . "
            "@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . "
            f':t1 rdfs:label "gift"@en ; :in :shop, :box . :t2 :on :shelf . {more} .'
        )
        return [
            pairs_of(kbfactor.duplicates(tmp_path / "terms.ttl", all=every))
            for every in (True, False)
        ]

    pair = {("x:t1", "x:t2")}
    assert found(':t2 rdfs:label "Gift"@en-GB') == [pair, pair]
    assert not found(':t2 rdfs:label "Gift"@de')[0]
    assert not any(found(':t2 rdfs:label "Gift"@en ; owl:deprecated true'))
    assert found(":t2 owl:sameAs :t1") == [pair, set()]


def test_doubled_relations_are_found_in_both_directions(geo):
    cities = geo.query("relation == 'country'")
    backwards = cities[::3].rename(columns={"head": "tail", "tail": "head"})
    currencies = geo.query("relation == 'currency'")[:200].assign(relation="pays with")
    facts = pd.concat([geo, backwards.assign(relation="has town"), currencies])
    rows = kbfactor.duplicates(facts, relations=True, all=True, explain=True).set_index("first")
    assert rows[["second", "reversed"]].T.to_dict("list") == {
        "currency": ["pays with", False],
        "country": ["has town", True],
    }
    assert rows.loc["currency", "reason"].startswith("They share 200 of their")


@pytest.mark.parametrize(("ending", "read"), [("csv", pd.read_csv), ("xlsx", pd.read_excel)])
def test_doubled_relations_are_written_to_a_sheet(tmp_path, ending, read):
    facts = frame(*(x for n in range(20) for x in (f"a{n} owns b{n}", f"b{n} owner a{n}")))
    kbfactor.duplicates(facts, relations=True, out=(sheet := tmp_path / f"sheet.{ending}"))
    assert read(sheet)[[*PAIR, "reversed"]].to_numpy().tolist() == [["owner", "owns", True]]


def test_discover_says_when_a_lead_only_reflects_a_pair_until_that_is_rejected(geo):
    geo = geo.query("relation not in ('country', 'time_zone', 'capital')")
    of_germany = geo[(geo[["head", "tail"]] == "Germany").any(axis=1)]
    double = of_germany.query("relation in ('borders', 'language')").replace("Germany", "Germanny")
    run = kbfactor.train(pd.concat([geo, double]), preset="instant", all_facts=True, progress=False)
    asked = {"heads": ["Germanny"], "relation": "continent", "top": 1}
    assert run.discover(**asked)["status"].item() == "likely duplicates: Germanny and Germany"
    pair = run.duplicates(top=1)
    assert pair[[*PAIR, "keep"]].iloc[0].tolist() == ["Germanny", "Germany", "Germany"]
    run.review(pair.assign(verdict="no"))
    assert run.discover(**asked)["status"].item() == "ok"
    assert "Germanny" not in run.duplicates(top=1)["first"].tolist()


def test_two_tables_match_whatever_their_columns_are_called(tables, cli):
    rows = pd.DataFrame(json.loads(cli("match", *tables, "--explain", "--json").stdout))
    assert pairs_of(rows) == twins("p", "q", range(20, 60))
    assert rows["probability"].is_monotonic_decreasing and rows["probability"].min() > 0.5
    assert all('phone: both have "555-' in reason for reason in rows["reason"])


def test_sources_with_only_their_ids_in_common_give_no_match_and_say_so(caplog, tmp_path):
    assert kbfactor.match(people(200, 1), people(200, 2), out=tmp_path / "links.csv").empty
    assert "nothing in common" in caplog.text and not (tmp_path / "links.csv").exists()
    ends = np.random.default_rng(0).integers(50, size=(2, 150, 2))
    assert kbfactor.match(*(frame(*(f"node{a} r node{b}" for a, b in x)) for x in ends)).empty


def test_many_lets_an_entity_have_several_partners():
    left = people(50)
    right = pd.concat([misspelt(left, "q"), misspelt(left[:20], "r", 10)])
    assert kbfactor.match(left, right)["first"].is_unique
    true = twins("p", "q", range(50)) | twins("p", "r", range(20))
    assert pairs_of(kbfactor.match(left, right, many=True)) == true
    assert pairs_of(kbfactor.match(right, left, many=True)) == {pair[::-1] for pair in true}


@pytest.mark.parametrize("given", ["known", "sameAs"])
def test_matches_spread_along_edges_whose_relations_have_other_names_and_directions(given):
    random = np.random.default_rng(0)
    triples = random.integers([100, 5, 100], size=(500, 3))
    left = frame(*(f"L{h} r{r} L{t}" for h, r, t in triples[:450]))
    right = frame(*(f"R{t} s{r} R{h}" for h, r, t in triples[50:]))
    seeds = pd.DataFrame(sorted(twins("L", "R", range(15))), columns=["ours", "theirs"])
    if given == "known":
        rows = kbfactor.match(left, right, known=seeds)
    else:
        links = frame(*(f"{a} owl:sameAs {b}" for a, b in seeds.to_numpy()))
        rows = kbfactor.match(pd.concat([left, links]), right)
    assert pairs_of(rows) <= twins("L", "R", range(100)) and len(rows) > 95


def test_rdf_is_matched_by_the_literals_of_blank_nodes_and_written_as_same_as(tmp_path):
    random = np.random.default_rng(0)
    notes = [f"{word(random)} {word(random)} {1700 + n}" for n in range(30)]
    for side in ("a", "b"):
        lines = [f'<x:{side}/{n}> <x:{side}made> [ <x:note> "{x}" ] .' for n, x in enumerate(notes)]
        (tmp_path / f"{side}.ttl").write_text("\n".join(lines))
    kbfactor.match(tmp_path / "a.ttl", tmp_path / "b.ttl", out=tmp_path / "links.nt")
    written = {
        tuple(x.value for x in q.triple) for q in pyoxigraph.parse(path=tmp_path / "links.nt")
    }
    assert written == {(f"x:a/{n}", SAME_AS, f"x:b/{n}") for n in range(30)}


def test_sssom_keeps_equal_ids_of_the_two_sources_apart(tmp_path):
    out = tmp_path / "links.sssom.tsv"
    kbfactor.match(people(30), misspelt(people(30), "p"), out=out)
    assert out.read_text().startswith(
        '#curie_map:\n#  ns1: "urn:kbfactor:left:"\n#  ns2: "urn:kbfactor:right:"\n'
    )
    rows = pd.read_csv(out, sep="\t", comment="#")
    assert {*zip(rows["subject_id"], rows["object_id"], strict=True)} == twins(
        "ns1:p", "ns2:p", range(30)
    )
    assert {*rows["predicate_id"]} == {"skos:exactMatch"}


def test_a_reviewed_sheet_of_matches_is_followed(tables, tmp_path):
    sheet = tmp_path / "sheet.csv"
    kbfactor.match(*tables, out=sheet)
    rows = pd.read_csv(sheet).astype({"verdict": object})
    rows.loc[rows["first"] == "p30", "verdict"] = "no"
    rows.loc[len(rows), [*PAIR, "verdict"]] = ["p0", "q70", "yes"]
    rows.to_csv(sheet, index=False)
    true = twins("p", "q", range(20, 60)) ^ {("p30", "q30"), ("p0", "q70")}
    assert pairs_of(kbfactor.match(*tables, known=sheet)) == true


def test_an_id_that_a_spreadsheet_changed_is_never_matched_with_another_entity(tmp_path):
    left = people(30)
    right = misspelt(left, "q").replace({"q1": "007", "q2": "7"})
    kbfactor.match(left, right, out=(sheet := tmp_path / "sheet.csv"))
    rows = pd.read_csv(sheet).assign(verdict="yes").set_index("first")
    assert rows["second"][["p1", "p2"]].tolist() == ["'007", "'7"]
    rows.to_csv(sheet)
    assert pairs_of(kbfactor.match(left, right, known=sheet)) >= {("p1", "007"), ("p2", "7")}
    rows.loc[["p1"]].assign(second="7").to_csv(sheet)
    with pytest.raises(kbfactor.InputError, match="made of '007'"):
        kbfactor.match(left, right, known=sheet)


def test_sure_matches_leave_no_question_and_say_so(caplog):
    known = pd.DataFrame([("p0", "q0")], columns=PAIR)
    assert kbfactor.match(people(1), misspelt(people(1), "q"), known=known, uncertain=True).empty
    assert "No pair is in doubt" in caplog.text


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ("p1,q21\np2,nobody\n", "line 2: the right source has no entity 'nobody'"),
        ("left,right\nq21,p21\n", "the left source has no entity 'q21'"),
        ("p1,q21\np1,q22\n", "gives 'p1' more than one partner"),
    ],
)
def test_bad_known_pairs_are_refused(tables, cli, tmp_path, known, message):
    (tmp_path / "known.csv").write_text(known)
    result = cli("match", *tables, "--known", tmp_path / "known.csv")
    assert result.exit_code == 2 and message in result.stderr


def test_match_never_writes_over_a_source(tables, cli):
    before = tables[1].read_bytes()
    assert cli("match", *tables, "--out", tables[1], "--overwrite").exit_code == 2
    assert tables[1].read_bytes() == before
