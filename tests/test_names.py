import json

import pandas as pd
import pytest
from conftest import frame, quick_train

import kbfactor
from kbfactor import InputError

NAMES = pd.DataFrame(
    [
        ["e1", "cold", "Disease"],
        ["e2", "cold", "Symptom"],
        ["e3", "aspirin", "Compound"],
        ["e4", "e5", ""],
        ["r0", "treats", ""],
        ["elsewhere", "aspirin", "Compound"],
    ],
    columns=["id", "name", "kind"],
)


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    quick_train(data, names=NAMES, out=(out := tmp_path_factory.mktemp("named")))
    return out


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("e1,cold,Disease\ne3,aspirin\n", None),
        ("Nodes\nKind;Name;ID;size\nDisease;cold;e1;3\n;aspirin;e3;4\n", None),
        ("node:ID,name,:LABEL\ne1,cold,Disease\ne3,aspirin,\ne3,aspirin,\n", None),
        ("id,category,name\ne1,Disease,cold\ne3,,aspirin\ne3,,Aspirin\n", None),
        ("sort,text,key\nDisease,cold,e1\n,aspirin,e3\n", "key,text,sort"),
    ],
)
def test_tables_of_names(data, tmp_path, text, columns):
    (tmp_path / "nodes.csv").write_text(text)
    names = kbfactor.load_dataset(data, names=tmp_path / "nodes.csv", names_columns=columns).names
    assert (names.entities, names.kinds) == ({"e1": "cold", "e3": "aspirin"}, {"e1": "Disease"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,name\nQ1,cold\n", "names nothing"),
        ("id,name\n,cold\n", "line 2"),
        ("id,name\ne1,cold, common\n", "line 2"),
        ("a,b,c,d\ne1,x,y,z\n", "--names-columns"),
    ],
)
def test_bad_tables_of_names(data, tmp_path, text, message):
    (tmp_path / "nodes.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        kbfactor.load_dataset(data, names=tmp_path / "nodes.csv")


@pytest.mark.slow
def test_queries_take_a_name_or_an_id_and_answers_carry_both(folder):
    run = kbfactor.load(folder)
    by_name = run.predict(head="aspirin", relation="treats", top=99, include_known=True)
    assert by_name.equals(run.predict(head="e3", relation="r0", top=99, include_known=True))
    assert list(by_name)[:6] == [c + n for c in ("head", "relation", "tail") for n in ("", "_name")]
    named = by_name.dropna(subset="tail_name").set_index("tail")["tail_name"].to_dict()
    assert named == {"e1": "cold", "e2": "cold", "e3": "aspirin", "e4": "e5"}
    assert run.score(frame("aspirin treats e1")).equals(run.score(frame("e3 r0 e1")))
    assert run.predict(head="e5", relation="r0")["head"].iloc[0] == "e5"
    assert run.evaluate(relation="treats").mrr == run.evaluate().by_relation.loc["r0", "mrr"]


def test_an_ambiguous_name_is_refused_with_its_candidates_and_stops_no_other_row(folder, caplog):
    run = kbfactor.load(folder)
    with pytest.raises(InputError, match=r"'e1' \(Disease\), 'e2' \(Symptom\)"):
        run.predict(tail="cold", relation="r0")
    scored = run.score(frame("e3 r0 e1", "e3 r0 cold"))
    assert scored["score"].notna().tolist() == [True, False]
    assert "Row 2 is passed over. The name 'cold' is ambiguous" in caplog.text
    with pytest.raises(InputError, match="Nearest: 'aspirin'"):
        run.predict(head="Asprin", relation="r0")


def test_names_may_come_after_training_and_score_reads_named_output(cli, saved_run, tmp_path):
    NAMES.to_csv(names := tmp_path / "nodes.tsv", sep="\t", index=False)
    ask = "predict", saved_run, "--head", "aspirin", "--relation", "r0", "--names", names
    assert json.loads(cli(*ask, "--json").stdout)[0]["head_name"] == "aspirin"
    (tmp_path / "new.tsv").write_text(predicted := cli(*ask).stdout)
    assert cli("score", saved_run, tmp_path / "new.tsv", "--names", names).stdout == predicted
