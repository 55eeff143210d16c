"""Where verdicts are kept, what they reach, and what becomes of them when the source changes."""

import json
import os
import random
import shutil
from itertools import combinations, permutations
from pathlib import Path

import networkx
import pandas as pd
import pytest
from conftest import FIXTURES, TOWN_RUN, as_set, contents, frame

import kbfactor
from kbfactor import InputError
from kbfactor.api.opening import opened_store
from kbfactor.api.requests import VerdictsRequest
from kbfactor.api.run import open_run
from kbfactor.curation.review import ConflictError, Reviewer
from kbfactor.data.options import ReadOptions

pytestmark = pytest.mark.usefixtures("warm_cache")
TRIPLE = ["head", "relation", "tail"]
BORDERS = [
    f"{a} borders {b}" for pair in ("AB", "BC", "CD", "DE", "AC") for a, b in permutations(pair)
]
FACTS = [*BORDERS, "A owns Old", "B owns Car", "C owns Van", "C owns Car"]
INSTANT = {"preset": "instant", "all_facts": True, "progress": False}


@pytest.fixture(autouse=True)
def in_a_folder_with_facts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("click.get_app_dir", lambda name: tmp_path / "settings")
    monkeypatch.setattr("os.fsync", lambda file: None)  # a thousand writes would wait for the disk
    write(FACTS)


def write(facts, path="facts.csv"):
    Path(path).parent.mkdir(exist_ok=True)
    frame(*facts).to_csv(path, index=False)


def read(path):
    return {" ".join(fact) for fact in as_set(pd.read_csv(path)[TRIPLE])}


def sheet(*rows, **columns):
    """Rows written as "head relation tail verdict", or as "first second verdict"."""
    cells = [row.split() for row in rows]
    names = {3: ["first", "second", "verdict"], 4: [*TRIPLE, "verdict"]}
    table = pd.DataFrame([dict(zip(names[len(row)], row, strict=True)) for row in cells])
    return table.assign(**columns)


def reviewer(by="ann", data="facts.csv"):
    """It mines no rules, and so is quicker than `kbfactor.review`."""
    return Reviewer(opened_store(data, VerdictsRequest, {})[0], by)


def give(*rows, by="ann", data="facts.csv", **columns):
    return reviewer(by, data).review([sheet(*rows, **columns)], ReadOptions())


def applied(*sheets, data="facts.csv"):
    kbfactor.apply(data, *sheets, out="out.csv", overwrite=True)
    return read("out.csv")


def states(data="facts.csv", **options):
    return kbfactor.verdicts(data, **options)["state"].tolist()


def test_the_whole_loop_needs_no_run_and_works_from_any_folder(cli, tmp_path, monkeypatch):
    assert (
        cli("discover", "facts.csv", "--relation=borders", "--top=1", "--out=s.csv").exit_code == 0
    )
    rows = pd.read_csv("s.csv").assign(verdict="yes")
    head, _, tail = rows.loc[0, TRIPLE]
    assert rows["mirror"][0] == f"{tail} borders {head}"
    rows.to_csv("s.csv", index=False)
    assert "The graph now holds 1" in cli("review", "facts.csv", "s.csv", "--by", "Ann").stdout

    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    (scored,) = json.loads(cli("score", "../facts.csv", "../s.csv", "--json").stdout)
    assert (scored["status"], scored["probability"]) == ("accepted", 1)
    (listed,) = json.loads(cli("verdicts", "../facts.csv", "--json").stdout)
    assert (listed["by"], listed["list"], listed["state"]) == ("Ann", "discover", "pending")
    printed = json.loads(cli("apply", "../facts.csv", "--out", "new.csv", "--json").stdout)
    assert printed == {"out": "new.csv", "added": 2, "removed": 0, "merged": 0}
    both = {f"{head} borders {tail}", f"{tail} borders {head}"}
    assert read("new.csv") == {*FACTS} | both
    assert cli("export", "../facts.csv", "--accepted", "a.csv").exit_code == 0
    assert read("a.csv") == both


def test_files_of_one_name_or_stem_share_no_verdict():
    write(FACTS, "shop/facts.csv")
    frame(*FACTS).to_csv("facts.tsv", sep="\t", index=False)
    give("B borders D yes")
    assert (states(), states("shop/facts.csv"), states("facts.tsv")) == (["pending"], [], [])


def test_a_folders_store_is_never_read_as_data(caplog):
    write(FACTS, "splits/train.csv")
    give("A owns Car yes", data="splits")
    give("A owns Van yes", data="splits/train.csv")
    assert (
        len(kbfactor.load_dataset("splits").decode(kbfactor.load_dataset("splits").known())) == 14
    )
    assert "verdicts.json" not in caplog.text
    assert kbfactor.verdicts("splits")["tail"].tolist() == ["Car"]


def test_a_named_data_set_and_a_frame_keep_verdicts_where_the_user_is():
    give("Peru borders Spain no", data="geo")
    assert Path("geo.verdicts.json").exists() and states("geo") == ["done"]
    rows = sheet("A owns Car yes")
    with pytest.raises(InputError, match="would not last"):
        kbfactor.review(frame(*FACTS), rows)
    with pytest.raises(InputError, match="another graph"):
        kbfactor.review(frame(*FACTS), rows, verdicts="geo.verdicts.json")
    kbfactor.review(frame(*FACTS), rows, verdicts="mine.json")
    assert states(verdicts="mine.json") == ["pending"]


def test_a_read_only_folder_is_left_alone_and_loses_no_verdict(tmp_path, monkeypatch):
    write(FACTS, "locked/facts.csv")
    give("A owns Car yes", data="locked/facts.csv")
    before = contents(tmp_path / "locked")
    with monkeypatch.context() as patch:  # permissions do not bind the root user
        patch.setattr(os, "access", lambda path, mode: Path(path).name != "locked")
        give("A owns Van yes", data="locked/facts.csv")
        with pytest.raises(InputError, match=r"Cannot write locked/s\.csv"):
            kbfactor.discover("no such file", out="locked/s.csv")
    assert contents(tmp_path / "locked") == before
    assert states("locked/facts.csv") == ["pending", "pending"]


def test_a_verdict_reaches_its_mirror_and_no_other_fact():
    cities = [f"city{n} country land{n % 6}" for n in range(18)]
    capitals = [f"land{n} capital city{n}" for n in range(6)]
    write([*FACTS, *cities, *capitals])
    give("B borders D yes", "A borders B no", "land0 capital city6 no", "land1 capital city1 no")
    gone = {"A borders B", "B borders A", "land1 capital city1"}
    assert applied() == read("facts.csv") - gone | {"B borders D", "D borders B"}
    assert give("D borders B unsure")["changed"] == 1
    assert applied() == read("facts.csv") - gone


def test_an_edit_of_the_source_is_later_than_the_verdicts(caplog):
    give("A owns Old yes", "A owns Car yes", "B owns Van no", "B owns Old yes", "C owns Car no")
    assert states() == ["done", "pending", "done", "pending", "pending"]
    edited = {*FACTS, "A owns Car", "B owns Van"} - {"A owns Old"}
    write(edited)
    assert applied() == edited - {"C owns Car"}
    assert states() == ["set aside", "done", "set aside", "set aside", "pending"]
    assert "yes on ['B', 'owns', 'Old']" in caplog.text

    write(edited - {"A owns Car"})
    assert give("A owns Car yes")["changed"] == 0  # the same sheet again
    assert "A owns Car" not in applied()
    give("A owns Car yes", probability=0.5)  # a new list of leads
    assert "A owns Car" in applied()
    assert give("B owns Old unsure")["changed"] == 1


def test_any_command_notices_that_a_fact_has_come():
    give("A owns Car yes")
    write([*FACTS, "A owns Car"])
    kbfactor.duplicates("facts.csv")
    write(FACTS)
    assert applied() == {*FACTS}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["a r d yes"], "ab ad bc cd ea"),
        (["b r a yes", "c r b no"], "ab cd ea"),
        (["b r a no", "a r c no"], "bc cd ea"),
        (["b e yes"], "ab bc cd"),
        (["b e yes", "b r a no"], "bc cd"),
        (["c e yes", "a r c yes"], "ab bc ca cd"),
    ],
)
def test_an_undirected_edge_is_one_fact_whichever_way_it_is_written(rows, expected):
    def edges(path):
        return sorted(map(sorted, networkx.read_graphml(path, force_multigraph=True).edges()))

    tags = "".join(f'<edge source="{a}" target="{b}"/>' for a, b in ("ab", "bc", "cd", "ea"))
    Path("r.graphml").write_text(
        f'<graphml><graph edgedefault="undirected">{tags}</graph></graphml>'
    )
    give(*rows, data="r.graphml", keep="first")
    counts = kbfactor.apply("r.graphml", out="out.graphml")
    assert edges("out.graphml") == sorted(map(sorted, expected.split()))
    if not counts["merged"]:
        kbfactor.export("r.graphml", accepted="a.csv")
        gone = read("a.removals.csv") if counts["removed"] else set()
        assert (len(read("a.csv")), len(gone)) == (counts["added"], counts["removed"])
        assert gone <= {"a r b", "b r c"}
    shutil.copy("out.graphml", "r.graphml")
    assert {*states("r.graphml")} == {"done"}


def test_a_mirror_that_the_user_denies_later_is_left_alone():
    give("B borders D yes", "A borders B no")
    Path("schema.csv").write_text("kind,relation,holds\nsymmetric,borders,no\n")
    kbfactor.apply("facts.csv", schema="schema.csv", out="out.csv")
    assert read("out.csv") == {*FACTS, "B borders D"} - {"A borders B"}
    with pytest.raises(InputError, match="is an input"):
        kbfactor.apply("facts.csv", schema="schema.csv", out="schema.csv", overwrite=True)


def test_a_runs_verdicts_are_done_once_the_applied_copy_replaces_the_file():
    run = kbfactor.train("facts.csv", out="run", **INSTANT)
    run.review(sheet("A owns Car yes", "C owns Car no", "B owns Van yes"))
    applied("run", sheet("B owns Old yes"))
    assert states() == ["pending"] * 3
    run.review(sheet("B owns Van unsure"))
    write(applied("run"))
    assert read("facts.csv") == {*FACTS, "A owns Car"} - {"C owns Car"}
    assert states() == ["done"] * 2
    write(edited := read("facts.csv") - {"A owns Car"})
    assert applied("run") == edited


def test_an_applied_removal_does_not_return_when_the_file_is_added(caplog):
    run = kbfactor.train("facts.csv", **INSTANT)
    give("C owns Car no")
    write(applied())
    give("B owns Van no")
    later = kbfactor.train("facts.csv", from_run=run, add=True, **INSTANT)
    assert as_set(later.data.train) == as_set(frame(*read("facts.csv")))
    kbfactor.train(sheet("A owns Bus no", "A owns Cab yes"), from_run=later, **INSTANT)
    for text in (
        "are the earlier run's",
        "1 verdict can change nothing",
        "'owns', 'Cab']. They join",
    ):
        assert text in caplog.text


def test_a_merge_that_closes_a_cycle_is_named(caplog):
    write(["cat is_a pet", "pet is_a animal", "kitty is_a pet"])
    Path("schema.csv").write_text("kind,relation\nhierarchy,is_a\n")
    kbfactor.review("facts.csv", sheet("cat kitty yes"), schema="schema.csv")
    assert "breaks the schema" not in caplog.text
    kbfactor.review("facts.csv", sheet("cat animal yes"), schema="schema.csv")
    assert "['animal', 'cat'] counts, but breaks the schema. It closes a cycle" in caplog.text


def test_an_exported_sheet_reads_back_with_ids_that_a_spreadsheet_confuses():
    write([*FACTS, "A owns 007", "B owns 7"])
    give("C owns 7 yes", "A owns 007 no")
    shutil.copy("facts.csv", "twin.csv")
    exported = kbfactor.export("facts.csv", accepted="a.csv")
    assert applied(*exported, data="twin.csv") == {*FACTS, "B owns 7", "C owns 7"}


def test_verdicts_reach_an_entity_that_only_a_table_of_nodes_has(caplog):
    pd.DataFrame({"id": ["Bus", "Van", "Car", "Old"], "wheels": [6, 4, 4, 3]}).to_csv(
        "n.csv", index=False
    )
    kbfactor.review(
        "facts.csv", sheet("A owns Bus yes", "Van Car yes", "B owns Old yes"), nodes="n.csv"
    )
    write({*FACTS} - {"A owns Old"})
    expected = {*FACTS, "A owns Bus"} - {"C owns Van", "A owns Old"}
    assert applied() == expected - {"A owns Bus"} and "Pass --nodes" in caplog.text
    run = kbfactor.train(from_run=kbfactor.train("facts.csv", nodes="n.csv", **INSTANT), **INSTANT)
    assert ("A", "owns", "Bus") in as_set(run.data.train)
    assert states(run) == ["pending", "pending", "set aside"]

    kbfactor.apply("facts.csv", nodes="n.csv", out="new.csv")
    assert read("new.csv") == expected
    write(expected)
    assert states(nodes="n.csv") == ["done", "done", "set aside"]


def test_nothing_follows_from_a_rejected_fact():
    animals = [f"{kind}{n} is_a {kind}" for kind in ("cat", "dog") for n in range(4)]
    write([*animals, "cat is_a pet", "dog is_a pet", *BORDERS])
    Path("schema.csv").write_text("kind,relation\nhierarchy,is_a\n")
    run = kbfactor.train("facts.csv", schema="schema.csv", **INSTANT)

    def is_listed_and_is_sure():
        leads = as_set(run.discover(top=200, exhaustive=True, progress=False)[TRIPLE])
        (probability,) = run.score(frame("cat0 is_a pet"))["probability"]
        return ("cat0", "is_a", "pet") in leads, probability == 1

    assert is_listed_and_is_sure() == (False, True)
    run.review(sheet("cat0 is_a cat no"))
    assert is_listed_and_is_sure() == (True, False)
    run.review(sheet("cat0 is_a cat unsure"))
    assert is_listed_and_is_sure() == (False, True)


def test_a_rejected_answer_leaves_its_question_open():
    facts = pd.read_csv(Path(__file__).parents[1] / "docs/examples/facts.csv")
    is_changed = (facts["head"] == "Chile") & (facts["relation"] == "continent")
    true = facts[is_changed]
    run = kbfactor.train(facts.assign(tail=facts["tail"].mask(is_changed, "Europe")), **INSTANT)
    assert run.score(true)["probability"].item() < 0.05
    run.review(sheet("Chile continent Europe no"))
    (after,) = run.score(true).itertuples()
    assert after.probability > 0.5 and after.status == "ok"
    assert as_set(true) < as_set(run.discover(top=10, progress=False)[TRIPLE])


def test_a_replacement_shows_its_own_mirror():
    curator = kbfactor.train("facts.csv", **INSTANT)._curator()
    rows = frame("A owns Old", "A borders B", "C borders D").assign(
        new_head=None, new_tail=["Van", "E", None]
    )
    shown = curator._with_consequences(rows).fillna("")
    assert shown["mirror"].tolist() == ["", "B borders A", "D borders C"]
    assert shown["new_mirror"].tolist() == ["", "E borders A", ""]


def test_several_files_are_applied_into_a_folder(cli):
    write(BORDERS, "a.csv")
    write(FACTS[len(BORDERS) :], "more/b.csv")
    sheet("A owns Car yes", "A borders B no").to_csv("s.csv", index=False)
    assert cli("apply", "a.csv", "s.csv", "--more=more/b.csv", "--out=new").exit_code == 0
    assert read("new/a.csv") == read("a.csv") - {"A borders B", "B borders A"}
    assert read("new/b.csv") == read("more/b.csv") | {"A owns Car"}
    write(FACTS, "more/a.csv")
    with pytest.raises(InputError, match="Several files are named a"):
        kbfactor.apply(["a.csv", "more/a.csv"], out="other")
    with pytest.raises(InputError, match="is an input"):
        kbfactor.apply(["a.csv", "more/b.csv"], out="more", overwrite=True)


def test_a_renamed_list_of_pairs_is_not_taken_for_new_facts():
    pairs = frame(*BORDERS)[["head", "tail"]]
    pairs.to_csv("links.csv", index=False)
    pairs[1:].to_csv("mended.csv", index=False)
    run = kbfactor.train("links.csv", **INSTANT)
    with pytest.raises(InputError, match="earlier facts of 'links'"):
        kbfactor.train("mended.csv", from_run=run, **INSTANT)
    later = kbfactor.train("mended.csv", from_run=run, relation_name="links", **INSTANT)
    assert len(later.data.train) == len(BORDERS) - 1


def test_a_command_that_measures_says_how_to_get_a_run(cli):
    assert "--preset instant" in cli("report", "facts.csv", "--out=r.html").stderr


def test_a_doubt_that_was_deleted_before_its_review_does_not_return():
    write({*FACTS} - {"C owns Car"})
    assert "C owns Car" not in applied(sheet("C owns Car yes", doubt=0.4))


def test_one_cell_takes_a_replacement_and_one_withdraws_it():
    give("A owns Old replace", new_tail="Van")
    assert applied() == {*FACTS, "A owns Van"} - {"A owns Old"}
    give("A owns Old unsure", new_tail="Van")
    assert applied() == {*FACTS}
    with pytest.raises(InputError, match="needs a fact with a new_head"):
        give("A owns Old replace")


@pytest.mark.parametrize(("keep", "stays"), [("", "Car"), ("Van", "Van"), ("first", "Van")])
def test_the_duplicate_that_stays_is_the_chosen_one_or_has_more_facts(keep, stays):
    give("Van Car yes", "A owns Van yes", keep=keep)
    assert applied() == {*BORDERS, "A owns Old", *(f"{who} owns {stays}" for who in "ABC")}
    shutil.copy("out.csv", "facts.csv")
    assert states() == ["done", "done"]


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        (["B borders D yes", "D borders B no"], "no on its mirror"),
        (["Old Car yes", "Car Van yes", "Old Van no"], "'Old' and 'Van' are said to differ"),
        (["Car Van yes", "A owns Car yes", "A owns Van no"], "a merge makes them one fact"),
    ],
)
def test_contradictions_are_named_before_anything_is_written(rows, named, tmp_path):
    before = contents(tmp_path)
    with pytest.raises(InputError, match=named):
        applied(sheet(*rows))
    assert contents(tmp_path) == before


def test_a_search_never_writes_over_the_sheet_that_it_excludes(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    sheet("A owns Car yes").to_csv("s.csv", index=False)
    with pytest.raises(InputError, match="is an input"):
        kbfactor.discover("facts.csv", exclude="~/s.csv", out="~/s.csv", overwrite=True)


def test_names_are_refused_for_an_open_run_and_not_passed_over():
    names = pd.DataFrame({"id": ["t2"], "name": ["Twin"]})
    with pytest.raises(InputError, match="--names is for data"):
        kbfactor.verdicts(open_run(TOWN_RUN), names=names)


def test_apply_writes_over_no_input():
    sheet("A owns Car yes").to_csv("sheet.csv", index=False)
    for out in ("facts.csv", "sheet.csv"):
        with pytest.raises(InputError, match="is an input"):
            kbfactor.apply("facts.csv", "sheet.csv", out=out, overwrite=True)


def test_undo_restores_what_was_replaced_and_spares_anothers_verdict():
    give("A owns Car yes", by="ann")
    give("A owns Car no", "A owns Van yes", by="bob")
    with pytest.raises(ConflictError, match="no in an earlier review by bob"):
        reviewer("ann").undo()
    assert len(reviewer("bob").undo()) == 2
    assert applied() == {*FACTS, "A owns Car"}
    history = kbfactor.verdicts("facts.csv", history=True, search="CAR bob")
    assert history["verdict"].tolist() == ["no", "undo"] and history["state"][0] == "undone"
    reviewer("ann").undo()
    assert states() == []
    with pytest.raises(InputError, match="ann has no verdict to undo"):
        reviewer("ann").undo()


def test_a_run_that_was_replaced_takes_no_verdict_and_its_own_are_imported_whole():
    facts = frame(*FACTS, "'@gus owns Car", "@gus owns Car")
    old = kbfactor.train(facts, out="run", **INSTANT)
    old.review(sheet("'@gus owns Van yes", "B owns Old yes"), by="ann")
    new = kbfactor.train(facts.query("tail != 'Old'"), out="run", overwrite=True, **INSTANT)
    with pytest.raises(InputError, match="no longer holds this run"):
        old.review(sheet("C owns Old yes"))
    assert new.review("run/earlier-verdicts-1.json")["stored"] == 2
    assert kbfactor.verdicts("run")[["head", "state", "by"]].to_numpy().tolist() == [
        ["'@gus", "pending", "ann"],
        ["B", "set aside", "ann"],
    ]


def test_verdicts_stay_pending_and_can_be_withdrawn_after_an_update():
    give("A owns Old no")
    first = kbfactor.train("facts.csv", out="first", **INSTANT)
    first.review(sheet("B borders D yes"))
    kbfactor.train(from_run="first", out="second", **INSTANT)
    second = kbfactor.load("second")
    assert "Old" not in second.data.entities
    second.export(accepted="a.csv")
    assert (read("a.csv"), read("a.removals.csv")) == (
        {"B borders D", "D borders B"},
        {"A owns Old"},
    )
    second.review(sheet("B borders D unsure", "A owns Old unsure"))
    third = kbfactor.train(from_run=second, **INSTANT)
    assert as_set(third.data.train) == as_set(frame(*FACTS))


def test_an_update_does_not_guess_whether_it_is_the_whole_graph():
    old = [f"p{n} knows p{n + 1}" for n in range(20)]
    new = [f"q{n} knows p{n}" for n in range(9)]
    run = kbfactor.train(frame(*old), **INSTANT)

    def count(data, **options):
        return len(kbfactor.train(data, from_run=run, **INSTANT, **options).data.train)

    assert (count(frame(*old[:18])), count(frame(old[0], *new))) == (18, 29)
    for facts in (old[:17], old[:9], [old[0], *new[:8]]):
        with pytest.raises(InputError, match=r"Pass --whole .* or --add"):
            count(frame(*facts))
    assert (count(frame(*old[:9]), whole=True), count(frame(*old[:19]), add=True)) == (9, 20)
    larger = [f"p{n} knows p{n + 1}" for n in range(70)]
    edge = kbfactor.train(frame(*larger), **INSTANT)
    assert len(kbfactor.train(frame(*larger[:63]), from_run=edge, **INSTANT).data.train) == 63
    assert count(frame("trial verdict guilty", *old)) == 21  # which is no sheet
    confirmed = frame(*old[:19]).assign(verdict="yes")
    assert count(confirmed) == 20
    with pytest.raises(InputError, match="never the whole graph"):
        count(confirmed, whole=True)


@pytest.mark.parametrize(
    ("version", "name"), [(1, "facts.verdicts.json"), (2, "facts.csv.verdicts.json")]
)
def test_each_released_format_is_found_and_imported_whole(version, name):
    stored = FIXTURES / f"verdicts/format-{version}.json"
    changed = {*FACTS, "B borders D", "D borders B", "B owns Old"} - {"C owns Car"}
    expected = {fact.replace("Van", "Car") for fact in changed} - {"C owns Car"}
    write(FACTS, "copy/facts.csv")
    assert reviewer(data="copy/facts.csv").review([stored], ReadOptions())["stored"] == 6
    assert applied(data="copy/facts.csv") == expected
    shutil.copy(stored, name)
    assert applied() == expected
    assert give("A owns Car no")["stored"] == 7
    assert len(opened_store("facts.csv", VerdictsRequest, {})[0].current().leads()) == 3


def test_an_old_file_is_not_taken_by_another_graph_of_its_name():
    shutil.copy(FIXTURES / "verdicts/format-1.json", "facts.verdicts.json")
    write(FACTS, "twin/facts.csv")
    write(["tea costs 3", "jam costs 4"], "shop/facts.csv")
    assert states("twin/facts.csv") == []
    os.remove("facts.csv")
    assert (len(states("twin/facts.csv")), states("shop/facts.csv")) == (6, [])


def test_an_old_run_keeps_its_verdict_beside_new_ones():
    run = kbfactor.load(shutil.copytree(TOWN_RUN, "run"))
    run.review(sheet("t2 twin t9 no"))
    assert kbfactor.verdicts("run")["tail"].tolist() == ["t7", "t9"]
    Path("run/verdicts.json").write_text("[{")
    with pytest.raises(InputError, match="is damaged"):
        kbfactor.load("run")


class Model:
    """The source as a set, and the changes that it has yet to show as a dictionary."""

    ROWS = [f"{a} {r} {b}" for a, b in combinations("pqr", 2) for r in ("likes", "borders")]  # noqa: RUF012
    REPLACEMENTS = {"p likes q": "D", "p likes r": "E", "q likes r": "D"}  # noqa: RUF012
    TWINS = {"p2": "p", "r2": "r"}  # noqa: RUF012

    def __init__(self):
        # No step touches these, so `borders` stays symmetric and every label stays known.
        self.source = {*BORDERS, *(f"A likes {end}" for end in "pqrBCDE")}
        self.source |= self.with_mirror(self.ROWS[1]) | {self.ROWS[0]}
        self.source |= {"p2 likes q", "p2 likes p", "p2 likes r2", "B likes r2", "A likes r2"}
        self.given = {}
        self.pending = {}
        self.merges = {}

    @staticmethod
    def with_mirror(fact):
        return {fact, " ".join(fact.split()[::-1])} if "borders" in fact else {fact}

    def judge(self, fact, verdict):
        if fact in self.REPLACEMENTS:
            self.judge(
                fact[:-1] + self.REPLACEMENTS[fact], "yes" if verdict == "replace" else "unsure"
            )
            verdict = verdict.replace("replace", "no")
        if self.given.get(fact, "unsure") != verdict:
            self.given[fact] = verdict
            self.pending.pop(fact, None)
            if verdict != "unsure":
                self.pending[fact] = verdict == "yes"
            self.settle()

    def settle(self):
        self.pending = {x: true for x, true in self.pending.items() if true != (x in self.source)}

    def expected(self, with_merges=True):
        facts = set(self.source)
        for fact, is_true in self.pending.items():
            facts = facts | self.with_mirror(fact) if is_true else facts - self.with_mirror(fact)
        merges = self.merges if with_merges else {}
        moved = ([merges.get(label, label) for label in fact.split()] for fact in facts)
        facts = {f"{head} {relation} {tail}" for head, relation, tail in moved if head != tail}
        return {fact for fact in facts if self.pending.get(fact, True)}


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_steps_leaves_the_source_plus_the_accepted_changes(seed):
    """Odd seeds keep the verdicts beside the file, and even ones in a chain of runs."""
    draw = random.Random(seed)
    model = Model()
    write(model.source)
    holder = "facts.csv" if seed % 2 else "run"
    run = kbfactor.train("facts.csv", out="run", **INSTANT)
    actions = ["yes", "yes", "no", "no", "unsure", "replace", "pair", "apply", "edit", "from"]
    for step in range(36):
        action = draw.choice(actions)
        fact = draw.choice(model.ROWS)
        if action == "apply":
            model.source = applied() if seed % 2 else applied(holder)
        elif action == "edit":
            model.source ^= model.with_mirror(fact)
        elif action == "replace":
            fact, tail = draw.choice([*model.REPLACEMENTS.items()])
            give(f"{fact} replace", data=holder, new_tail=tail)
            model.judge(fact, action)
        elif action == "pair":
            twin, kept = draw.choice([*model.TWINS.items()])
            verdict = draw.choice(["yes", "yes", "yes", "no", "unsure"])
            if any(twin in fact for fact in model.source):
                give(f"{twin} {kept} {verdict}", data=holder, keep=kept)
                model.merges[twin] = kept if verdict == "yes" else twin
        elif action != "from":
            give(f"{draw.choice(sorted(model.with_mirror(fact)))} {action}", data=holder)
            model.judge(fact, action)
        write(model.source)
        model.settle()
        # A run hears of a change to the source only through an update.
        if action == "from" or (action in ("apply", "edit") and not seed % 2):
            data = None if action == "from" and not seed % 2 else "facts.csv"
            out = None if seed % 2 else f"run{step}"
            earlier = run if seed % 2 else holder
            run = kbfactor.train(data, from_run=earlier, whole=True, out=out, **INSTANT)
            holder = out or holder
            assert as_set(run.data.train) == as_set(frame(*model.expected(with_merges=False))), step
        assert (applied() if seed % 2 else applied(holder)) == model.expected(), step
