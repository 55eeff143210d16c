"""Accepted facts and removals, in the formats of the stores that graphs come from."""

import csv
import json
from urllib.parse import unquote

import pandas as pd
import pytest
from conftest import as_set, families
from pyoxigraph import parse

import kbfactor

TRIPLE = ["head", "relation", "tail"]
ODD = {"child1": '=1+"a", b\nc', "child2": "007", "granny1": "Žižkov <&>"}


def reviewed(facts, accepted, rejected):
    run = kbfactor.train(facts, preset="instant", all_facts=True, progress=False)
    rows = [[*row, "yes"] for row in accepted] + [[*row, "no"] for row in rejected]
    run.review(pd.DataFrame(rows, columns=[*TRIPLE, "verdict"]))
    return run


def read_back(path):
    if path.suffix == ".parquet":
        return as_set(pd.read_parquet(path)[TRIPLE])
    if path.suffix in (".ttl", ".nt"):
        terms = (quad.triple for quad in parse(path=path))
        return {tuple(unquote(x.value.removeprefix("urn:kbfactor:")) for x in t) for t in terms}
    with path.open(encoding="utf-8", newline="") as file:
        return {(row[":START_ID"], row[":TYPE"], row[":END_ID"]) for row in csv.DictReader(file)}


ACCEPTED = {(ODD["child1"], "parent", ODD["granny1"]), ("007", "parent", "granny2")}
MIRRORED = [("child5", "knows", "child6"), ("child6", "knows", "child5")]


@pytest.fixture(scope="module")
def run():
    pairs = [(f"child{n + a}", "knows", f"child{n + 1 - a}") for n in range(3, 20) for a in (0, 1)]
    facts = pd.concat([*families(30).values(), pd.DataFrame(pairs, columns=TRIPLE)]).replace(ODD)
    facts = facts.query("head != 'child4' or relation != 'grandparent'")
    stated, unstated = ("child3", "parent", "mother3"), ("child3", "parent", "town1")
    return reviewed(facts, [*ACCEPTED, stated], [MIRRORED[0], unstated])


@pytest.mark.parametrize("ending", ["parquet", "ttl", "nt", "neo4j.csv"])
def test_only_the_changes_are_written_and_removals_apart(run, tmp_path, ending):
    run.export(accepted=tmp_path / f"new.{ending}")
    assert read_back(tmp_path / f"new.{ending}") == ACCEPTED
    assert read_back(tmp_path / f"new.removals.{ending}") == {*MIRRORED}
    leads = run.discover(top=5, out=tmp_path / f"leads.{ending}")
    assert len(leads) and read_back(tmp_path / f"leads.{ending}") == as_set(leads[TRIPLE])


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_spreadsheet_keeps_labels_as_text_and_reads_back(run, tmp_path, ending):
    run.export(accepted=(path := tmp_path / f"new.{ending}"))
    assert as_set(kbfactor.load_dataset({"train": path}).train) == ACCEPTED
    assert ending == "xlsx" or "'=1+" in path.read_text("utf-8")


def test_the_command_names_its_files_and_its_refusals(run, cli, tmp_path):
    run.save(folder := tmp_path / "run")
    command = "export", folder, "--accepted", tmp_path / "new.nt"
    assert json.loads(cli(*command, "--json").stdout)["files"] == ["new.nt", "new.removals.nt"]
    assert "exists" in cli(*command).stderr
    assert "must end in" in cli(*command[:-1], tmp_path / "new.txt").stderr
    assert "either --out" in cli("export", folder).stderr

    saved = kbfactor.load(folder)
    saved.review(pd.DataFrame([MIRRORED[0]], columns=TRIPLE).assign(verdict="unsure"))
    assert json.loads(cli(*command, "--overwrite", "--json").stdout)["files"] == ["new.nt"]
    saved.review(pd.DataFrame(ACCEPTED, columns=TRIPLE).assign(verdict="unsure"))
    assert "add no fact" in cli(*command, "--overwrite").stderr
