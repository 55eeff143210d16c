import json
import re

import numpy as np
import pandas as pd
import pytest
from conftest import contents
from nlfm import SEVEN_ROWS, wine
from planted import planted_table

import kbfactor
from kbfactor.tables.ordering import stated_order
from kbfactor.tables.reading.columns import open_source
from kbfactor.tables.requests import ColumnOptions


def types_of(table, **options):
    return kbfactor.infer_types(table, glfm_sweeps=2, **options).set_index("name")


def read(tmp_path, text, **options):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return {
        column.name: column
        for column in open_source(tmp_path / "t.csv", ColumnOptions(**options)).columns
    }


@pytest.mark.slow
def test_auto_finds_planted_types_whatever_the_names():
    right = []
    for seed in range(200, 204):
        table = planted_table(seed)
        found = types_of(table.set_axis(range(table.shape[1]), axis=1))
        right += [kind == name.split()[0] for kind, name in zip(found["type"], table, strict=True)]
    assert np.mean(right) >= 0.9


def test_the_order_of_text_levels_is_learned():
    random = np.random.default_rng(0)
    x, words = random.normal(size=(800, 4)), ["fox", "ant", "owl", "cat", "emu"]
    codes = np.digitize(x.sum(axis=1) + random.normal(size=800), [-2, -0.5, 0.5, 2])
    found = types_of(pd.DataFrame(x).assign(level=np.array(words)[codes])).loc["level"]
    assert found["type"] == "ordinal" and not found["close_call"]
    assert found["order"] in (words, words[::-1])


@pytest.mark.parametrize(
    "levels",
    [
        ["Never", "sometimes", "often", "ALWAYS"],
        ["<18", "18-30", "31-100", "100+"],
        ["S", "M", "XL"],
        ["<-10", "-10 to 0", "0 to 10", ">10"],
        ["(-5.5, -1]", "(-1, 3]", "(3, 20]"],
        ["(0,5]", "(5,20]", "(20,50]"],
        ["under-18", "18 -999", "1,000-2,000", "over-2,000"],
        ["2", "4", "5more"],
        ["0", "<5", "5-10"],
        ["<100k", "100k-500k", "500k-1m", ">1m"],
        ["<100k", "100k-900k", ">1m"],
        ["<6 months", "1-2 years", "3-5 years"],
        ["6-11 months", "1-9 years", "10+ years"],
        ["200-500", "1k-2k"],
        ["3-6 months", "6 months to 1 year", "1-2 years", "10+ yrs"],
        ["3-6 months", "1-2 years"],
        ["<5", "5 to 10 years", "11 years or more"],
        ["1 child", "2-3 children", "4+ children"],
        ["18 bis 29 Jahre", "30 bis 49", "50+ Jahre"],
        ["1st-3rd", "4th-6th"],
    ],
)
def test_words_can_state_an_order(levels):
    assert [sorted(levels)[n] for n in stated_order(sorted(levels))] == levels
    assert stated_order([*levels, "blue"]) is None


@pytest.mark.parametrize(
    "levels",
    [
        ["Hannover 96", "Mainz 05", "Schalke 04"],
        ["Thunder 7", "Storm 2", "Wind 3"],
        ["1-2 kg", "300-500 g"],
        ["1-2 Jahre", "3-6 Monate"],
        ["1-2 km", "300-500 m", "600+ m"],
    ],
)
def test_names_and_units_that_cannot_be_compared_state_no_order(levels):
    assert stated_order(levels) is None


def test_a_given_type_that_has_too_many_levels_names_its_column():
    table = pd.DataFrame({"code": [f"k{n}" for n in range(201)]})
    with pytest.raises(kbfactor.InputError, match="'code' cannot be ordinal: its 201 levels"):
        types_of(table, types={"code": "ordinal"})


@pytest.mark.slow
def test_the_nesting_on_wine_is_seeded_and_finds_its_discrete_types():
    options = {"method": "nlfm", "loops": 2, "gltm_sweeps": 20, "glfm_sweeps": 20}
    found = kbfactor.infer_types(wine(), method="nlfm", loops=3, gltm_sweeps=40, glfm_sweeps=15)
    assert found["type"][[0, 5]].tolist() == ["categorical", "count"]
    assert [sum(weights.values()) for weights in found["weights"]] == pytest.approx([1] * 14)
    assert len(found.attrs["trace"]) == 3 and found.attrs["K"] == found.attrs["trace"][-1]["K"]
    runs = [kbfactor.infer_types(pd.DataFrame(SEVEN_ROWS), **options, seed=n) for n in (0, 0, 1)]
    assert runs[0].equals(runs[1]) and not runs[0].equals(runs[2])


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n1234.5,7,x\n,8,y\n-0.25,,x\n",
        "\ufeffStock, in May\r\n\r\na;b;c\r\n1.234,5;7;x\r\nNA;8;y\r\n-0,25;?;x\r\n;;\r\n",
        'a,b,c\n"1,234.50", 7 ,x\nn/a,8.0,"y"\n\u22120.25,#N/A,x\n',
        "a\tb\tc\n$1 234.5\t7%\tx\n\t8%\ty\n-$.25\t\tx\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    values = [column.values for column in read(tmp_path, text).values()]
    np.testing.assert_equal(values, [[1234.5, np.nan, -0.25], [7, 8, np.nan], [0, 1, 0]])


def test_a_comma_that_reads_both_ways_is_settled_or_refused(tmp_path):
    assert read(tmp_path, "a;b\n1,234;0,5\n2,500;1,5\n")["a"].values[0] == 1.234
    assert read(tmp_path, "a;b\n1.234;0,5\n2.500;1,5\n")["a"].values[0] == 1234
    assert read(tmp_path, "a;b\n1,234;5\n2,500;1\n", decimal=".")["a"].values[0] == 1234
    with pytest.raises(kbfactor.InputError, match="--decimal"):
        read(tmp_path, "a;b\n1,234;5\n2,500;1\n")


def test_a_first_row_of_values_is_not_lost(tmp_path):
    assert read(tmp_path, "1.5,x\n2.5,y\n4,x\n")["column 1"].values.tolist() == [1.5, 2.5, 4]
    assert list(read(tmp_path, "land,2019,2020,2021\na,1,2,3\nb,2,3,5\n"))[1] == "2019"


def test_namibia_stays_and_a_stray_word_is_named(tmp_path, caplog):
    rows = [f"{'ZA' if n % 2 else 'NA'},{'twelve' if n == 3 else n / 2}" for n in range(20)]
    text = "\n".join(["land,size", *rows])
    columns = read(tmp_path, text)
    assert columns["land"].levels == ["NA", "ZA"] and "--missing" in caplog.text
    assert columns["size"].levels is None and not columns["size"].empty.any()
    assert "line 5: 'twelve'" in caplog.text
    assert read(tmp_path, text, missing=["NA"])["land"].empty.sum() == 10


def test_columns_without_a_type_are_skipped_with_the_reason():
    n = np.arange(2000)
    table = {
        "identifier": n + 100,
        "identifier ": [f"u{x}" for x in n],
        "free text": [f"it was note number {x}" for x in n],
        "dates": pd.to_datetime(n % 50, unit="D"),
        "dates ": [f"{x % 28 + 1}/3/2020" for x in n],
        "constant": 4,
        "empty": None,
        "1,000 levels, past the limit of 200": [f"k{x % 1000}" for x in n],
    }
    found = types_of(pd.DataFrame(table))
    assert set(found["type"]) == {"skipped"}
    assert found["reason"].tolist() == [name.strip() for name in table]


@pytest.mark.parametrize("method", ["auto", "nlfm", "gltm"])
@pytest.mark.parametrize("text", ["a\n1.5\n2\n7\n", "a,b\n1.5,x\n2,y\n", "a,b\n0,\n1,x\n5,y\n,x\n"])
def test_a_tiny_table_gets_an_answer(cli, tmp_path, method, text):
    (path := tmp_path / "t.csv").write_text(text)
    quick = "--loops", 2, "--gltm-sweeps", 4, "--glfm-sweeps", 4
    result = cli("table", "types", path, "--method", method, *quick, "--json")
    assert json.loads(result.stdout)["columns"][0]["type"] != "skipped"


@pytest.mark.slow
def test_the_command_fixes_types_and_draws(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(SEVEN_ROWS).rename(columns={"age": "$a^$"}).to_csv(tmp_path / "t.csv", index=False)
    words = ["table", "types", "t.csv", "--type", "$a^$=ordinal", "--plot", "p.png", "--json"]
    found = json.loads(cli(*words).stdout)
    assert found["columns"][0]["weights"] == {"ordinal": 1}
    assert "not probabilities" in found["weights_are"]
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("types t.csv --type c=count", "Unknown column 'c'"),
        ("types t.csv --type a=cont", "Nearest: 'count'"),
        ("types t.csv --type a=count", "it has fractions"),
        ("types t.csv --type b=real", "it holds text"),
        ("types t.csv --loops 0", "loops must be at least 1"),
        ("types t.csv --plot p.txt", "must end in .png"),
        ("types wide.csv", "line 5: 3 cells where 2"),
        ("types commas.csv", "decimal comma"),
        ("types absent.csv", "absent.csv"),
        ("impute t.csv --out t.csv --overwrite", "is an input"),
        ("impute t.csv --out wide.csv", "--overwrite"),
        ("impute t.csv --out a.csv --features a.csv", "a file of their own"),
        ("impute t.csv --out a.csv --type a=skipped --type b=skipped", "No column"),
    ],
)
def test_a_mistake_gets_one_message(cli, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(text := "a,b\n1.5,x\n,y\n3,x\n")
    (tmp_path / "wide.csv").write_text(text + "1,5,x\n")
    (tmp_path / "commas.csv").write_text("a\n1,5\n2,5\n3,5\n")
    before, result = contents(tmp_path), cli("table", *command.split())
    assert result.exit_code == 2
    assert message in result.stderr
    assert contents(tmp_path) == before


def test_units_totals_and_near_spellings(tmp_path, caplog):
    rows = [f"{'Oak' if n else 'oak'},{n}.5 {'in' if n == 7 else 'mm'}" for n in range(20)]
    size = read(tmp_path, "\n".join(["tree,size", *rows, "Total,200"]))["size"]
    assert size.values[6] == 6.5 and np.isnan(size.values[7]) and size.style.write(2) == "2.0 mm"
    for note in ("line 9: '7.5 in'", "line 22 sums up other rows", "differs only in case"):
        assert note in caplog.text


@pytest.mark.parametrize(
    "template",
    [
        "{0}{1}Total,21,105\n",
        "{0}{1}GRAND TOTAL:,21,\n",
        "{0}{1}Total,,\n",
        "{0}{1}Total,21,105\nTotal,42,210\n",
        "{0}{1}Total,30,170\n",
        "{0}{1},21,105\n",
        "{0}{1}Yhteensä,21,105\n",
        "Total,21,105\n{0}{1}",
        "{0}North total,6,30\n{1}South total,15,75\nTotal,21,105\n",
        "{0}Subtotal,6,30\n{1}Subtotal,15,75\n",
        "{0}{1}Sum,21,105\nAverage,3.5,17.5\n",
    ],
)
def test_totals_are_not_records(tmp_path, caplog, template):
    rows = template.format("a,1,5\nb,2,15\na,3,10\n", "b,4,30\na,5,20\nb,6,25\n")
    columns = read(tmp_path, f"kind,n,mass\n{rows}")
    assert columns["n"].values.tolist() == [1, 2, 3, 4, 5, 6]
    assert "sums up other rows" in caplog.text


def test_a_total_is_found_in_any_column_and_beside_levels_that_look_like_labels(tmp_path):
    rows = "1,5,good,a\n2,15,average,b\n3,10,poor,a\n4,30,average,b\n5,8,good,a\n"
    columns = read(tmp_path, f"n,mass,mark,kind\n15,68,,Total\n{rows}")
    assert columns["n"].values.tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "rows",
    [
        "BP,9,40\nEni,4,22\nShell,12,51\nTotal,8,37\n",
        "partial,1,5\npartial,2,6\ntotal,3,11\npartial,2,5\ntotal,7,9\ntotal,8,12\n",
        "good,9,40\naverage,5,30\npoor,1,20\naverage,5,30\n",
    ],
)
def test_a_record_may_be_named_like_a_total(tmp_path, rows):
    assert len(read(tmp_path, f"kind,n,mass\n{rows}")["n"].values) == rows.count("\n")


def test_a_few_numbers_make_no_interval():
    found = types_of(pd.DataFrame(SEVEN_ROWS))["type"]
    assert found[["credit score", "salary"]].tolist() == ["real", "positive"]


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([2.5, 3.1, 8.4, 6.0], [-9999, -999]),
        ([2.5, 3.1, 8.4, 6.0], [999.9]),
        (range(20, 81), [-1]),
        (range(20, 81), [9999]),
        ([1, 2, 3, 4, 5], [98, 99]),
        ([0, 1], [99]),
        ([0, 15_000, 32_000, 90_000, 2_000_000], [-999]),
    ],
)
def test_a_sentinel_far_from_the_other_values_is_not_modelled(caplog, values, codes):
    table = pd.DataFrame({"a": [*values, *codes] * 2})
    (column,) = open_source(table, ColumnOptions()).columns
    assert column.seen.tolist() == [*values] * 2
    assert table["a"][column.empty].tolist() == [code for code in codes if code <= -999] * 2
    advised = re.findall(r"pass --not-missing (\S+)\.", caplog.text)
    assert advised == [f"a={code}" for code in codes]
    (column,) = open_source(table, ColumnOptions(not_missing=advised)).columns
    assert column.seen.tolist() == table["a"].tolist()


@pytest.mark.parametrize(
    "values",
    [
        [*range(96), 99],
        [-1, 0, 1, 2],
        [-1, 1],
        [5, 99, 120, 400],
        [-1200, -999, -3, 40],
        [2, 3, 500],
    ],
)
def test_a_number_among_its_like_is_no_sentinel(caplog, values):
    open_source(pd.DataFrame({"a": values * 2}), ColumnOptions())
    assert not caplog.text


def test_a_mark_for_a_gap_can_be_for_one_column(tmp_path):
    text = "a;b\n1,5;99\n99,0;120\n2,5;80\n"
    for missing, counts in ((99, [1, 1]), ("a=99", [1, 0])):
        assert [c.empty.sum() for c in read(tmp_path, text, missing=missing).values()] == counts


@pytest.mark.parametrize(
    ("template", "note"),
    [
        ("```csv\nkind,mass,wing\n{}```\n", ""),
        ("kind,mass,wing\n,g,mm\n{}", "line 2: skipped this row of units"),
        ("kind,mass,wing\n,-,-\n{}", "line 2: skipped this row of units"),
        ("kind,mass,wing\nunit,[g],%\n{}", "line 2: skipped this row of units"),
        ("kind,mass,wing\n{}\nSource: a survey\n* of gulls\n", "'Source: a survey' and 1 more"),
    ],
)
def test_units_notes_and_fences_are_not_records(tmp_path, caplog, template, note):
    columns = read(tmp_path, template.format("a,2.5,4\nb,3,\na,7,9\n"))
    assert list(columns) == ["kind", "mass", "wing"]
    values = [column.values for column in columns.values()]
    np.testing.assert_equal(values, [[0, 1, 0], [2.5, 3, 7], [4, np.nan, 9]])
    assert note in caplog.text and len(caplog.records) == bool(note)


@pytest.mark.parametrize("first", ["c,,", "c,-,-", "a,lost,lost", ",NA,NA", "c,twelve,", ",g,5"])
def test_a_first_record_without_numbers_is_no_row_of_units(tmp_path, first):
    columns = read(tmp_path, f"kind,mass,wing\n{first}\na,2.5,4\nb,3,\na,7,9\n")
    assert len(columns["mass"].values) == 4


@pytest.mark.parametrize("method", ["auto", "nlfm", "gltm"])
def test_the_weights_do_not_depend_on_a_columns_scale(method):
    table = pd.DataFrame(np.random.default_rng(0).lognormal(size=(30, 2)))
    options = {"method": method, "loops": 1, "gltm_sweeps": 4}
    usual, tiny = (types_of(table * [1, scale], **options)["weights"] for scale in (1, 1e-200))
    assert tiny["1"] == pytest.approx(usual["1"])
