"""Sheets as they are written, and as people and spreadsheets return them."""

import csv
from io import StringIO

import openpyxl
import pandas as pd
import pytest
from conftest import frame
from hypothesis import given
from hypothesis import strategies as st

import kbfactor
from kbfactor import InputError
from kbfactor.curation.decisions import sheet_decisions
from kbfactor.curation.sheets import write_sheet
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.verdicts import guarded, unguarded
from kbfactor.data.verdicts import Verdicts

# Each id, with what a spreadsheet saves in its place.
CHANGED = {
    "007": "7",
    "1.10": "1.1",
    "1E5": "1.00E+05",
    "SEPT2": "2-Sep",
    "true": "TRUE",
    "1234567890123456": "1234567890123450",
}
SIGNS = "=+-@\uff1d\uff0b\uff0d\uff20"
ODD = ["a;=1+1;b", "x,@y", "\uff1d1+1", "'@gus", "@gus", 'b;"=2']
HEADER = ["head", "relation", "tail", "verdict"]


@pytest.fixture(scope="module")
def data():
    heads = ["a", "b", "c", *CHANGED, *CHANGED.values(), *ODD]
    return kbfactor.load_dataset({"train": frame(*(f"{head} in box" for head in heads))})


def decided(data, sheet):
    found = sheet_decisions(Verdicts(data=data), sheet, ReadOptions())
    return {decision.key[0]: decision.is_true for decision in found}


def text_sheet(folder, *lines):
    (folder / "sheet.csv").write_text("\n".join(lines), "utf-8")
    return folder / "sheet.csv"


def workbook(folder, **worksheets):
    book = openpyxl.Workbook()
    for title, rows in worksheets.items():
        worksheet = book.create_sheet(title)
        for row in [HEADER, *rows]:
            worksheet.append(row)
    book.save(folder / "sheet.xlsx")
    return folder / "sheet.xlsx"


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx"])
def test_every_id_reads_back_from_a_sheet(data, tmp_path, ending):
    rows = data.train.assign(verdict=["yes", "no", "no"] * 7)
    write_sheet(rows, path := tmp_path / f"sheet.{ending}", data)
    assert decided(data, path) == dict(zip(rows["head"], rows["verdict"] == "yes", strict=True))
    assert decided(data, rows) == decided(data, path)


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_sheet_that_is_given_as_data_has_the_graphs_own_ids(tmp_path, ending):
    heads = [*CHANGED, *CHANGED.values(), *ODD, "'99", "'80s", "-5", "'-5"]
    data = kbfactor.load_dataset({"train": frame(*(f"{head} in box" for head in heads))})
    write_sheet(data.train.assign(verdict="yes"), path := tmp_path / f"sheet.{ending}", data)
    assert kbfactor.load_dataset(path).train.equals(data.train)
    assert decided(data, path) == dict.fromkeys(heads, True)


@pytest.mark.parametrize("separator", ",;\t")
def test_no_cell_runs_under_any_separator(data, tmp_path, separator):
    write_sheet(data.train[["relation", "head", "tail"]], path := tmp_path / "sheet.csv")
    lines = StringIO(path.read_text("utf-8-sig"))
    cells = [cell for row in csv.reader(lines, delimiter=separator) for cell in row]
    assert cells and not [cell for cell in cells if cell.startswith(tuple(SIGNS))]


@given(st.text(SIGNS + "'\",;\t\r\na", max_size=8), st.booleans())
def test_a_guard_can_always_be_undone(text, is_typed):
    assert unguarded(guarded(text, is_typed)) == text


def test_a_text_sheet_is_marked_as_utf_8_and_takes_no_nul(tmp_path):
    write_sheet(frame("a in box"), path := tmp_path / "sheet.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbfhead,")
    with pytest.raises(InputError, match=r"NUL.*\.xlsx"):
        write_sheet(frame("a\0b in box"), path)


@pytest.mark.parametrize(("label", "saved"), CHANGED.items())
def test_a_changed_id_never_lands_on_another_entity(data, tmp_path, label, saved):
    with pytest.raises(InputError, match=f"line 2: .* made of '{label}'"):
        decided(data, text_sheet(tmp_path, ",".join(HEADER), f"{saved},in,box,yes"))


def test_only_a_workbooks_number_may_be_a_changed_id(data, tmp_path):
    assert decided(data, workbook(tmp_path, first=[["7", "in", "box", "no"]])) == {"7": False}
    with pytest.raises(InputError, match="made of '007'"):
        decided(data, workbook(tmp_path, first=[[7, "in", "box", "no"]]))


def test_every_worksheet_and_every_column_of_verdicts_is_read(data, tmp_path):
    book = workbook(tmp_path, ann=[["a", "in", "box", True]], bob=[["b", "in", "box", 0]])
    assert decided(data, book) == {"a": True, "b": False}
    header = "head,relation,tail,verdict,verdict,Verdict (Bob),verdict notes"
    rows = "a,in,box,,yes", "b,in,box,unsure,,\uff2e\uff2f,later", "c,in,box,y,1.0"
    path = text_sheet(tmp_path, rows[0], header, *rows[1:])
    assert decided(data, path) == {"a": True, "b": False, "c": True}
    path = text_sheet(tmp_path, header, *rows)
    assert kbfactor.load_dataset({"train": path}).train["head"].tolist() == ["a", "c"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,in,box,yes,no", "its verdicts disagree"),
        ("a,in,box,,,yes", "'yes' stands in 'evidence'"),
        ("a,in,box,,,,no", "'no' stands in 'column 7'"),
    ],
)
def test_a_misplaced_verdict_is_named(data, tmp_path, row, cause):
    with pytest.raises(InputError, match=f"line 2: {cause}"):
        decided(data, text_sheet(tmp_path, "head,relation,tail,verdict,verdict 2,evidence", row))


@pytest.mark.parametrize(("cell", "cause"), [("=D2", "a formula"), ("#N/A", "the error #N/A")])
def test_a_verdict_that_a_workbook_does_not_show_is_named(data, tmp_path, cell, cause):
    book = workbook(tmp_path, first=[["a", "in", "box", "yes"], ["b", "in", "box", cell]])
    with pytest.raises(InputError, match=f"row 3: the verdict is {cause}"):
        decided(data, book)


def test_a_frame_that_was_read_from_a_sheet_is_unguarded(data, tmp_path):
    rows = frame("@gus in box").assign(verdict="no", reason="It is odd.")
    write_sheet(rows, path := tmp_path / "sheet.csv", data)
    assert decided(data, pd.read_csv(path)) == {"@gus": False}
