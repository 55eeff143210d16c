import numpy as np
import openpyxl
import pandas as pd
import pytest
from planted import planted_table

import kbfactor
from kbfactor.tables.imputation.linear import _condition


@pytest.mark.parametrize("gap_count", [0, 2, 5, 6])
def test_gaps_get_the_gaussian_conditional(gap_count):
    random = np.random.default_rng(0)
    sigma, x = np.cov(random.normal(size=(6, 20))), random.normal(size=(1, 6))
    gaps = random.permutation(6) < gap_count
    slopes = sigma[gaps][:, ~gaps] @ np.linalg.inv(sigma[~gaps][:, ~gaps])
    expected, doubt = x[0].copy(), np.zeros((6, 6))
    expected[gaps] = slopes @ x[0, ~gaps]
    _condition(x, gaps[None], sigma, np.linalg.inv(sigma), doubt)
    np.testing.assert_allclose(x[0], expected, atol=1e-10)
    wanted = np.zeros((6, 6))
    wanted[np.ix_(gaps, gaps)] = sigma[gaps][:, gaps] - slopes @ sigma[~gaps][:, gaps]
    np.testing.assert_allclose(doubt, wanted, atol=1e-10)


@pytest.mark.parametrize("method", ["auto", "glfm"])
def test_hidden_cells_are_filled_legally_and_better_than_by_the_mean(method):
    whole = planted_table(1, rows=400, repeats=1)
    hidden = np.random.default_rng(0).random(whole.shape) < 0.1
    done = kbfactor.impute(holed := whole.mask(hidden), method=method, details=True, features=True)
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
        (own == whole)[levels].to_numpy()[hidden[:, :4]] for own in (done.table, modal)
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
