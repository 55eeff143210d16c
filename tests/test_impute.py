import doctest
import re
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from planted import planted_table

import kbfactor
from kbfactor.tables.linear import _condition
from kbfactor.tables.reading.numbers import parse

SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture
def few_trees(monkeypatch):
    """For tests of what goes where, rather than of the default forest's accuracy."""
    monkeypatch.setattr("kbfactor.tables.imputers._TREES", 16)
    monkeypatch.setattr("kbfactor.tables.imputers.THREADS", 1)


@pytest.mark.parametrize("gap_count", [0, 2, 5, 6])
def test_gaps_get_the_gaussian_conditional(gap_count):
    random = np.random.default_rng(0)
    sigma, x = np.cov(random.normal(size=(6, 20))), random.normal(size=(1, 6))
    gaps = random.permutation(6) < gap_count
    slopes = sigma[gaps][:, ~gaps] @ np.linalg.inv(sigma[~gaps][:, ~gaps])
    expected = x[0].copy()
    expected[gaps] = slopes @ x[0, ~gaps]
    doubt = _condition(x, gaps[None], sigma, np.linalg.inv(sigma))
    np.testing.assert_allclose(x[0], expected, atol=1e-10)
    wanted = np.zeros((6, 6))
    wanted[np.ix_(gaps, gaps)] = sigma[gaps][:, gaps] - slopes @ sigma[~gaps][:, gaps]
    np.testing.assert_allclose(doubt, wanted, atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "sweeps"), [("auto", 10), ("glfm", 120)])
def test_hidden_cells_are_filled_legally_and_better_than_by_the_mean(method, sweeps):
    whole = planted_table(1, rows=400, repeats=1)
    hidden = np.random.default_rng(0).random(whole.shape) < 0.1
    options = {"method": method, "glfm_sweeps": sweeps, "details": True, "features": True}
    done = kbfactor.impute(holed := whole.mask(hidden), **options)
    assert done.table.mask(hidden).equals(holed) and len(done.cells) == hidden.sum()
    assert len(done.features) == 400 and set(done.features["feature_1"]) == {0, 1}

    levels, numbers = whole.columns[:4], whole.columns[4:]
    assert all(set(done.table[name]) <= set(whole[name]) for name in levels)
    assert not (done.table[numbers[:2]] % 1).any(axis=None) and (done.table["positive 0"] > 0).all()
    errors = ((done.table[numbers] - whole[numbers]) / whole[numbers].std()).to_numpy()[
        hidden[:, 4:]
    ]
    assert np.sqrt(np.mean(errors**2)) < 0.9
    modal = holed.fillna(holed.mode().iloc[0])
    right, by_mode = (
        (guessed == whole)[levels].to_numpy()[hidden[:, :4]] for guessed in (done.table, modal)
    )
    assert right.mean() > by_mode.mean() + 0.1

    cells = done.cells.assign(
        true=[whole.at[c] for c in done.cells[["row", "column"]].itertuples(index=False)]
    )
    spans, picks = cells.dropna(subset="low"), cells.dropna(subset="probability")
    assert 0.83 < spans["true"].between(spans["low"], spans["high"]).mean() < 0.98
    assert picks["probability"].mean() == pytest.approx(
        (picks["value"] == picks["true"]).mean(), abs=0.1
    )


def test_a_file_changes_in_its_gaps_alone(tmp_path):
    template = (
        '\ufeffMy title\r\nid;note;size;n;kind\r\n007; "a;\r\n""b""" ;1,50;2;"x;y"\r\n\r\n'
        '008;;{};2;"x;y"\r\n009;c;1,5;{};z\r\n010;d;1,6;2{}\r\n011;e;big;3;"x;y"\r\n012;f;1,5;2;"x;y"'
    )
    (tmp_path / "in.csv").write_bytes(template.format("NA", " ? ", "").encode())
    options = {"types": {"size": "positive", "n": "count"}, "intervals": tmp_path / "cells.csv"}
    kbfactor.impute(tmp_path / "in.csv", out=tmp_path / "out.csv", **options)
    assert (tmp_path / "out.csv").read_bytes() == template.format("1,5", "2", ';"x;y"').encode()
    assert pd.read_csv(tmp_path / "cells.csv")["row"].tolist() == [6, 7, 8]


def test_a_filled_file_keeps_its_byte_order_and_its_spacing(tmp_path):
    template = "\ufeffcity, land\n" + "Oslo, Norway\nLima, Peru\n" * 4 + "Lima, {}\n"
    (source := tmp_path / "in.csv").write_bytes(template.format("?").encode("utf-16-be"))
    kbfactor.impute(source, out=tmp_path / "out.csv", encoding="utf-16")
    assert (tmp_path / "out.csv").read_bytes() == template.format("Peru").encode("utf-16-be")


def test_a_frame_keeps_its_index_and_dtypes(tmp_path):
    table = pd.DataFrame(
        {
            0: pd.array([1, 2, None, 2, 5], "Int64"),
            "flag": pd.array([True, None, True, True, False], "boolean"),
            "kind": pd.Categorical(["a", "a", "a", None, "b"]),
            "size": np.array([0.5, 1.5, 1, 2, np.nan], np.float32),
            "when": pd.to_datetime(["2020-01-01", None, "2020-01-03", "2020-02-01", "2021-01-01"]),
        },
        index=list("vvxyz"),
    )
    before, filled = table.copy(), kbfactor.impute(table)
    assert table.equals(before) and filled.dtypes.equals(table.dtypes)
    assert filled.index.equals(table.index) and filled["when"].equals(table["when"])
    assert filled.isna().sum().tolist() == [0, 0, 0, 0, 1]
    table.rename(columns=str).to_parquet(tmp_path / "in.parquet")
    kbfactor.impute(tmp_path / "in.parquet", out=tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["kind"].equals(filled["kind"])


def test_a_workbook_keeps_its_other_sheets_and_its_text(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Title"],
        ["n", "kind"],
        [1, "=1+1"],
        [2, "=1+1"],
        [None, "b"],
        [4, None],
        [2, "=1+1"],
    ):
        book.active.append(row)
    for cell in book.active["B"]:
        cell.data_type = "s"
    book.create_sheet("notes")["A1"] = "mine"
    book.save(tmp_path / "in.xlsx")
    for name in ("out.xlsx", "out.csv"):
        kbfactor.impute(tmp_path / "in.xlsx", out=tmp_path / name)
    saved = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert (saved["notes"]["A1"].value, saved.active["A1"].value) == ("mine", "Title")
    assert saved.active["A5"].value in (1, 2, 3, 4)
    assert (saved.active["B6"].value, saved.active["B6"].data_type) == ("=1+1", "s")
    assert pd.read_csv(tmp_path / "out.csv")["kind"][0] == "'=1+1"


def parts_of(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def saved_with(rows, path, change):
    """Save a workbook of these rows, and `change` the XML of its sheet."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    parts = parts_of(path) | {"xl/vbaProject.bin": b"macros"}
    parts[SHEET] = change(parts[SHEET].decode()).encode()
    with ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("prefix", ["", "x:"])
def test_a_workbook_keeps_its_formulas_results_and_every_other_part(tmp_path, prefix):
    def calculated(xml):
        xml = re.sub(
            r"<f>2\*(\d)</f><v ?/?>(</v>)?", lambda m: f"<f>2*{m[1]}</f><v>{2 * int(m[1])}</v>", xml
        )
        xml = re.sub(r"<(/?)(?=\w)", rf"<\1{prefix}", xml)
        return xml.replace("xmlns=", "xmlns:x=") if prefix else xml

    rows = [[None if n == 4 else n, f"=2*{n}", None if n == 2 else "a<b"] for n in (2, 3, 4, 7, 8)]
    rows = [["n", "double", "kind"], *rows, [9, "=2*9", "c"]]
    source = saved_with(rows, tmp_path / "in.xlsx", calculated)
    kbfactor.impute(
        source, out=(out := tmp_path / "out.xlsx"), types={"n": "count", "double": "count"}
    )
    filled = pd.read_excel(out)
    assert filled["double"].tolist() == [4, 6, 8, 14, 16, 18]
    assert (filled["n"][2], filled["kind"][0]) == (4, "a<b")
    book = openpyxl.load_workbook(out)
    assert book.active["B2"].value == "=2*2" and book.calculation.fullCalcOnLoad
    before = parts_of(source)
    differing = {name for name, content in parts_of(out).items() if before.pop(name) != content}
    assert differing <= {SHEET, "xl/workbook.xml"} and not before


def test_a_fill_does_not_replace_a_formula(tmp_path):
    source = saved_with([["a", "b"], [1.5, 2], ["=B3", 3], [4, 7]], tmp_path / "in.xlsx", str)
    with pytest.raises(kbfactor.InputError, match="row 3, column 1 of the sheet is a formula"):
        kbfactor.impute(source, out=tmp_path / "out.xlsx")
    assert not (tmp_path / "out.xlsx").exists()


def test_a_long_workbook_gains_rows(tmp_path):
    rows = [
        [f"p{n}", name, n * scale] for n in (2, 3, 4, 7) for name, scale in (("a", 1.5), ("b", 2.5))
    ]
    source = saved_with(
        [["entity", "attribute", "value"], *rows[:3], *rows[4:]], tmp_path / "in.xlsx", str
    )
    kbfactor.impute(source, long=True, out=tmp_path / "out.xlsx")
    *kept, added = openpyxl.load_workbook(tmp_path / "out.xlsx", read_only=True).active.values
    assert len(kept) == 8 and added == ("p3", "b", pytest.approx(7.5, abs=2))


@pytest.mark.usefixtures("few_trees")
def test_attributes_of_a_graph_are_filled_where_they_belong(tmp_path, caplog):
    rows = [
        (f"p{n}", a, 1900 + n * n % 41 + age)
        for n in range(30)
        for a, age in (("born", 0), ("died", 70))
    ]
    rows += [(f"c{n}", "height", n * 1.5) for n in range(10)]
    rows = [*rows[:7], *rows[8:], ("p0", "born", 1901)]
    text = "".join(f"{e}\t{a}\t{v}\n" for e, a, v in rows)
    (tmp_path / "in.tsv").write_text(text + "c10\theight\t\n")
    kbfactor.impute(tmp_path / "in.tsv", long=True, out=tmp_path / "out.tsv")
    assert "twice" in caplog.text and "'1901' as 'born' of 'p0'" in caplog.text
    written = (tmp_path / "out.tsv").read_text()
    asked, added = (line.split("\t") for line in written.removeprefix(text).splitlines())
    assert asked[:2] == ["c10", "height"] and 0 < float(asked[2]) < 14
    assert added[:2] == ["p3", "died"] and int(added[2]) == pytest.approx(1979, abs=2)

    (tmp_path / "in.nt").write_text("".join(f'<x:{e}> <x:{a}> "{v}" .\n' for e, a, v in rows))
    frame = pd.DataFrame(rows, columns=["Subject", "Property", "Value"])
    for filled in (kbfactor.impute(tmp_path / "in.nt"), kbfactor.impute(frame, long=True)):
        assert len(filled) == len(rows) + 1
        assert filled.iloc[-1, 2] == pytest.approx(1979, abs=2)


def test_a_row_of_gaps_is_filled_unless_it_is_a_files_spacing(tmp_path):
    assert kbfactor.impute(pd.DataFrame({"a": [None, 1.5, 2.5, None, 5]}))["a"].tolist() == [
        3,
        1.5,
        2.5,
        3,
        5,
    ]
    for text, filled in (
        ("a\n1.5\n\n2.5\n5\n\n", "a\n1.5\n3.0\n2.5\n5\n\n"),
        ["a,b\n1,2\n,\n3,5\n"] * 2,
    ):
        (tmp_path / "in.csv").write_text(text)
        kbfactor.impute(tmp_path / "in.csv", out=tmp_path / "out.csv", overwrite=True)
        assert (tmp_path / "out.csv").read_text() == filled


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("spelled", [int, lambda size: size / 8, "{:.2f}".format])
def test_a_categorical_gains_no_category(ordered, spelled):
    sizes = [10 + n * n for n in range(18)]
    whole = pd.Series(pd.Categorical(map(spelled, sizes), map(spelled, sizes), ordered))
    table = pd.DataFrame({"x": np.array(sizes) + 0.5, "size": whole.mask(whole.index.isin([5, 9]))})
    done = kbfactor.impute(table, details=True)
    filled = done.table["size"]
    assert filled.cat.categories.equals(whole.cat.categories) and filled.cat.ordered == ordered
    assert abs(filled.cat.codes - whole.cat.codes).max() == 1  # a neighbour of the hidden size
    assert done.cells["value"].tolist() == [*map(float, filled[[5, 9]])]


SKEWED = {
    "p-values": lambda z: 10 ** (-150 + 45 * z),
    "all tiny": lambda z: 10 ** (-250 + 15 * z),
    "one typo": lambda z: np.append((5 + z[:-1]).round(2), 1e12),
    "long left tail": lambda z: -np.exp(5 * z),
    "two long tails": lambda z: np.sinh(12 * z),
    "huge": lambda z: 10 ** (45 + 15 * z),
    "tiny, but not skewed": lambda z: 1e-200 * z,
}


@pytest.mark.usefixtures("few_trees")
@pytest.mark.parametrize("method", ["auto", "glfm"])
@pytest.mark.parametrize("shape", SKEWED)
def test_a_very_skewed_column_is_filled_near_the_right_rank(shape, method):
    x = np.random.default_rng(0).normal(size=(80, 1)) + np.random.default_rng(1).normal(
        0, 0.1, (80, 5)
    )
    true = pd.Series(SKEWED[shape](x[:, 0]))
    table = pd.DataFrame(x[:, 1:]).assign(y=true[8:])
    filled = kbfactor.impute(table, method=method, glfm_sweeps=40)["y"]
    ranks = [np.searchsorted(np.sort(true), guessed[:8]) / 80 for guessed in (filled, true)]
    assert abs(ranks[0] - ranks[1]).mean() < 0.1


@pytest.mark.parametrize("top", ["0.812", "2.5e-171"])
def test_p_values_are_filled_and_written_like_their_usual_values(tmp_path, caplog, top):
    rows = [f"{n % 5}.5,1.25e-{180 + 7 * n}" for n in range(15)]
    (path := tmp_path / "in.csv").write_text("\n".join(["x,p", f"1.5,{top}", *rows, "2.5,"]))
    kbfactor.impute(path, out=tmp_path / "out.csv")
    text = (tmp_path / "out.csv").read_text().rpartition(",")[2]
    assert 1e-270 < float(text) < 1e-190 and len(text) == len("1.25e-180")
    assert not caplog.text

    kbfactor.impute(path, method="nlfm", loops=1, gltm_sweeps=4, glfm_sweeps=4)
    assert "dwarf the rest" in caplog.text and "--method auto" in caplog.text


def test_a_fill_at_the_edge_of_the_range_is_not_rounded_out_of_it():
    _, style = parse(["0.0001", *(f"{n}.5" for n in range(1, 30))], ".")
    assert (style.write(0.0001), style.write(2.5)) == ("0.0001", "2.5")


@pytest.mark.parametrize(
    ("sentinel", "options", "is_filled"),
    [
        ("-999.0", [], True),
        ("-9999", ["--type", "height=positive"], True),
        ("9999", [], False),
        ("-99", [], False),
        ("9999.0", ["--missing", "9999"], True),
        ("9999.0", ["--missing", "height=9999.0"], True),
    ],
)
def test_a_sentinel_never_shapes_a_fill(cli, tmp_path, sentinel, options, is_filled):
    heights = {3: sentinel, 12: sentinel, 8: ""}
    rows = [f"{heights.get(n, 2 * n + 0.5)},{n}.25" for n in range(18)]
    (path := tmp_path / "in.csv").write_text("\n".join(["height,width", *rows]))
    expected = [6.5, 24.5, 16.5] if is_filled else [float(sentinel), float(sentinel), 16.5]
    for name, read in (("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)):
        assert cli("table", "impute", path, "--out", tmp_path / name, *options).exit_code == 0
        filled = read(tmp_path / name)["height"]
        assert filled[[3, 12, 8]].tolist() == pytest.approx(expected, abs=0.5)


def test_rows_that_are_not_records_stay_as_they_are(tmp_path):
    template = (
        "```csv\nkind,mass,wing\n,-,mm\na,2,4\nb,3,6\na,{},8\nb,7,14\nTotal,,32\nSource: us\n```\n"
    )
    (tmp_path / "in.csv").write_text(template.format(""))
    kbfactor.impute(tmp_path / "in.csv", out=tmp_path / "out.csv", types={"mass": "count"})
    assert (tmp_path / "out.csv").read_text() == template.format(4)


@pytest.mark.parametrize("name", ["infer_types", "impute"])
def test_an_unknown_keyword_names_the_public_function(name):
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword argument 'typs'"):
        getattr(kbfactor, name)("absent.csv", typs={})


@pytest.mark.parametrize("name", ["infer_types", "impute"])
def test_the_docstrings_examples_are_true(name):
    failed, tried = doctest.testmod(sys.modules[getattr(kbfactor, name).__module__])
    assert tried and not failed


def test_the_manuals_example_is_true(cli, tmp_path, monkeypatch):
    page = (Path(__file__).parent.parent / "docs/tables.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    Path("patients.csv").write_text(page.split("```csv\n")[1].partition("```")[0])
    for command in re.findall(r"(?m)^\$ kbfactor (.*)", page):
        printed = cli(*command.split()).stdout.partition("\nK = ")[0]  # K is a random draw
        assert printed and f"{command}\n{printed}" in page
    assert Path("cells.csv").read_text() in page
