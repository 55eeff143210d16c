import itertools
import json
from collections import Counter

import numpy as np
import openpyxl
import pandas as pd
import pytest
from conftest import FIXTURES, as_set, contents, frame, light_network_fit

import kbfactor
from kbfactor.curation.discovery import search
from kbfactor.data.dataset import Facts
from kbfactor.inference.missing import REFERENCE_ODDS, MissingAnswers
from kbfactor.inference.probabilities import FULL_TRIAL

TRIPLE = ["head", "relation", "tail"]
RANDOM_RUN = FIXTURES / "format-1/distmult"  # on `random_splits()`
ODD = [
    "<script>x</script>",
    "=1+1",
    "'=2",
    "-3",
    'a "b", c',
    "a\nb",
    "\x1b[2Jz",
    "_x0041_",
    "007",
    "é",
]


def villagers(count=240):
    """One birthplace each, which is the home town; friends within a town; parents both ways."""
    random = np.random.default_rng(0)
    facts = []
    for n in range(count):
        facts += [f"p{n} lives_in town{n % 12}", f"p{n} born_in town{n % 12}"]
        for other in random.choice(np.arange(n % 12, count, 12), 2):
            facts += [f"p{n} friend p{other}", f"p{other} friend p{n}"] * int(other != n)
        facts += [f"p{n} parent p{n - 12}", f"p{n - 12} child p{n}"] * (n >= 12)
    return frame(*dict.fromkeys(facts))


@pytest.fixture(scope="module")
def village():
    facts = villagers()
    hidden = facts[facts["relation"] == "born_in"].sample(24, random_state=0)
    labels = sorted({*facts["head"], *facts["tail"]})
    kinds = ["Town" if label.startswith("town") else "Person;Agent" for label in labels]
    names = pd.DataFrame({"id": labels, "name": [x.upper() for x in labels], "kind": kinds})
    options = {"model": "paths", "shortlist": 8, "path_length": 2, "rehearsals": 0}
    with light_network_fit():
        run = kbfactor.train(facts.drop(hidden.index), names=names, progress=False, **options)
    return run, as_set(hidden)


@pytest.fixture(scope="module")
def odd_run(tmp_path_factory):
    pairs = [(a, b) for a in range(len(ODD)) for b in range(len(ODD)) if (a + b) % 4]
    facts = pd.DataFrame([(ODD[a], "@rel", f"{ODD[b]}!") for a, b in pairs], columns=TRIPLE)
    folder = tmp_path_factory.mktemp("odd") / "run"
    kbfactor.train({"train": facts}, model="mfreq-relation", out=folder)
    return folder


def test_the_expected_missing_answers_are_the_good_turing_estimate():
    # Step 0: 1,000 heads with one tail, and 300 with two. Step 2: all have one but the last 100.
    many = [(h, 0, 2000) for h in range(1300)] + [(h, 0, 2001) for h in range(300)]
    triples = np.array(many + [(h, 1, 2002) for h in range(1200)], np.int32)
    missing_answers = MissingAnswers(Facts(triples, 2003, 2))
    entities = np.array([500, 500, 1250, 2000])
    steps = np.array([0, 2, 2, 2])
    found = (
        missing_answers.expected(entities, steps, missing_answers.known_counts(entities, steps))
        / REFERENCE_ODDS
    )
    np.testing.assert_allclose(found, [2 * 300 / 1000, 0, 1200 / 100, 0], rtol=0.02, atol=1e-4)
    best = missing_answers.highest(np.array([2]), np.ones((2, 2003), bool), 100)
    assert best[:, 0].tolist() == list(range(1200, 1300))


@pytest.mark.slow
def test_the_hidden_birthplaces_lead_and_nobody_gets_a_second(village):
    run, hidden = village
    found = run.discover(top=60, explain=True)
    assert found["probability"].is_monotonic_decreasing
    assert len(as_set(found[TRIPLE][:24]) & hidden) >= 21
    likely = found[(found["relation"] == "born_in") & (found["probability"] > 0.1)]
    assert set(likely["head"]) <= {head for head, _, _ in hidden}
    assert all(
        as_set(pd.DataFrame(item["facts"])) <= as_set(run.data.decode(run.data.known()))
        for item in found["evidence"][0]
    )
    assert found["evidence"][0][0]["rule"].endswith("=> (H, born_in, T)")
    assert "such pairs, the first is born in the last." in found["reason"][0]
    np.testing.assert_allclose(run.score(found)["score"], found["score"], atol=1e-5)


@pytest.mark.slow
def test_no_fact_is_known_or_said_twice(village):
    run, _ = village
    inverse = {"parent": "child", "child": "parent"}
    said = as_set(run.data.decode(run.data.known()))
    found = run.discover(top=1000)
    assert len(found) == 1000
    for head, relation, tail in found[TRIPLE].to_numpy():
        twins = {
            (head, relation, tail),
            (tail, relation, head),
            (tail, inverse.get(relation), head),
        }
        assert not twins & said
        assert head.startswith("p") and head != tail
        assert tail.startswith("town") == relation.endswith("_in")
        said.add((head, relation, tail))


@pytest.mark.slow
def test_a_pruned_search_finds_what_an_exhaustive_one_does(village, monkeypatch):
    run = kbfactor.Run(village[0]._state)
    monkeypatch.setattr(search, "_MAX_RANKED", 900)
    pruned, every = (as_set(run.discover(top=20, exhaustive=x)[TRIPLE]) for x in (False, True))
    assert len(pruned & every) >= 19


@pytest.mark.slow
def test_controls_choose_among_facts_and_change_no_probability(village, tmp_path):
    run, _ = village
    (tmp_path / "heads.csv").write_text("\ufeffnote,Name\r\nx, P3 \r\ny,p15\r\nz,nobody\r\n")
    found = run.discover(heads=tmp_path / "heads.csv", tails="person")
    assert set(found["head"]) == {"p3", "p15"}
    assert not found["tail"].str.startswith("town").any()

    plain, capped = (run.discover(top=50, max_per_entity=most) for most in (None, 1))
    assert len(capped) == 50
    assert max(Counter([*capped["head"], *capped["tail"]]).values()) == 1
    both = plain.merge(capped, on=TRIPLE)
    assert len(both) >= 10
    np.testing.assert_allclose(both["probability_x"], both["probability_y"], atol=1e-4)
    assert set(run.discover(relation="friend", top=5)["relation"]) == {"friend"}


@pytest.mark.slow
def test_candidates_are_chosen_before_the_shortlist(village):
    run, _ = village
    query = {"head": "p30", "relation": "friend"}
    everyone = run.predict(**query, top=300)
    late = everyone[everyone["tail"].isin([f"p{n}" for n in range(6, 240, 12)])]["tail"][-3:]
    assert late.index.min() > 12  # past the shortlist, where only frequency orders them
    chosen = run.predict(**query, tails=list(late))
    assert set(chosen["tail"]) == set(late)
    assert not np.allclose(np.sort(chosen["score"]), np.sort(everyone["score"][late.index]))
    assert chosen["probability"].sum() < 0.5  # the others' shares are not handed to them


def test_evaluate_ranks_among_the_candidates_alone():
    run = kbfactor.load(RANDOM_RUN)
    heads = ["e1", "e2", "e3", "e4", "e5"]
    tails = [f"e{n}" for n in range(9)]
    data = run.data
    ranks = run.evaluate(sides="both", heads=heads, tails=tails).ranks
    inside = data.test[data.test["head"].isin(heads) & data.test["tail"].isin(tails)]
    assert len(ranks) == 2 * len(inside) > 0
    known = as_set(data.decode(data.known()))
    for row in ranks.to_dict("records"):
        own = {name: row[name] for name in TRIPLE}
        others = [own | {row["side"]: x} for x in (heads if row["side"] == "head" else tails)]
        negatives = [fact for fact in others if tuple(fact.values()) not in known]
        scores = run.score(pd.DataFrame([own, *negatives]))["score"]
        assert (
            row["rank"] == 1 + (scores[1:] > scores[0]).sum() + (scores[1:] == scores[0]).sum() / 2
        )


@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
def test_odd_labels_stay_text_and_read_back(odd_run, tmp_path, ending):
    run = kbfactor.load(odd_run)
    path = tmp_path / f"sheet{ending}"
    found = run.discover(out=path)
    assert set(found["head"]) == set(ODD)
    assert run.score(path)[[*TRIPLE, "score"]].equals(found[[*TRIPLE, "score"]])
    if ending == ".xlsx":
        cells = [cell for row in openpyxl.load_workbook(path).active["A:C"] for cell in row]
        assert {cell.data_type for cell in cells} == {"s"}
    else:
        sheet = pd.read_csv(path, dtype=str, keep_default_na=False)
        assert not sheet[TRIPLE].stack().str.match("[=+@-]").any()
        assert set(sheet["verdict"]) == {""}


def test_no_escape_reaches_a_pipe(odd_run, cli):
    printed = cli("discover", odd_run).stdout
    assert "\\x1b[2Jz" in printed and "\x1b" not in printed
    assert "\x1b[2Jz" in {
        row["head"] for row in json.loads(cli("discover", odd_run, "--json").stdout)
    }


def test_a_reviewed_sheet_excludes_and_teaches(odd_run, cli, tmp_path):
    run = kbfactor.load(odd_run)
    path = tmp_path / "sheet.csv"
    first = run.discover(out=path)[TRIPLE]
    sheet = pd.read_csv(path, dtype=str, keep_default_na=False)
    sheet.loc[:11, "verdict"] = ["Yes", "no", "unsure", " accepted "] * 3
    sheet.to_csv(path, index=False, sep=";")
    assert as_set(run.discover(exclude=path)[TRIPLE]) == as_set(first[12:])
    assert as_set(run.discover(exclude=[first[:5], first[20:]])[TRIPLE]) == as_set(first[5:20])

    assert cli("train", path, "--from", odd_run, "--out", tmp_path / "next").exit_code == 0
    gained = as_set(kbfactor.load(tmp_path / "next").data.train) - as_set(run.data.train)
    assert gained == as_set(first.iloc[[0, 3, 4, 7, 8, 11]])
    sheet.assign(verdict="perhaps not").to_csv(path, index=False)
    with pytest.raises(kbfactor.InputError, match="line 2: the verdict 'perhaps not'"):
        kbfactor.train(path, from_run=run)


def test_an_all_facts_run_keeps_the_model_that_validation_gave(tmp_path):
    first = kbfactor.train("geo", model="mfreq-relation")
    kbfactor.train(from_run=first, all_facts=True, out=tmp_path, progress=False)
    fitted = first._predictor().probabilities.fit(FULL_TRIAL)
    stored = kbfactor.load(tmp_path)._predictor().probabilities.model
    np.testing.assert_array_equal(np.concatenate(stored[:3]), np.concatenate(fitted[:3]))
    assert fitted.offsets.any()


def test_a_full_graph_gets_a_message_and_no_file(cli, tmp_path):
    facts = frame(*(f"a{a} likes b{b}" for a, b in itertools.product(range(3), repeat=2)))
    kbfactor.train({"train": facts}, model="mfreq-relation", out=tmp_path / "run")
    result = cli("discover", tmp_path / "run", "--out", tmp_path / "new.csv")
    assert (result.exit_code, result.stdout) == (0, "")
    assert not (tmp_path / "new.csv").exists()
    assert kbfactor.load(tmp_path / "run").discover(explain=True).empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--heads list.txt --out new.csv", "--heads matches no entity"),
        ("--tails Disease --out new.csv", "no file Disease, and the run has no kinds"),
        ("--out list.txt", "must end in .csv"),
        ("--out old.csv", "pass --overwrite"),
        ("--exclude old.csv --out old.csv --overwrite", "is an input"),
        ("--relation r9", "Unknown relation"),
        ("--relation new_relation", "Training has no fact"),
    ],
)
def test_a_mistake_writes_nothing(cli, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list.txt").write_text("Korea, Republic of\nnobody\n")
    (tmp_path / "old.csv").write_text("head,relation,tail,verdict\ne1,r0,e2,no\n")
    before = contents(tmp_path)
    result = cli("discover", RANDOM_RUN, *options.split())
    assert result.exit_code == 2
    assert message in result.stderr
    assert contents(tmp_path) == before
