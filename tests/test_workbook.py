"""A written workbook keeps each value, or the user is told what is lost."""

import datetime
from decimal import Decimal
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

import kbfactor
from kbfactor.data.formats.workbook import write_workbook

LONG = 1234567890123456789


def written(value):
    write_workbook(content := BytesIO(), [["a"], [value]])
    return openpyxl.load_workbook(content).active["A2"].value


def filled_copy(folder, book, edit=lambda parts: None):
    """Give the workbook a table with a gap, and fill it. `edit` changes the archive's files."""
    for row in (["x", "y"], [1.5, 3.1], [2.5, None], [4.5, 9.1], [5.5, 11.1]):
        book.active.append(row)
    book.save(content := BytesIO())
    with ZipFile(content) as plain, ZipFile(folder / "in.xlsx", "w") as edited:
        edit(parts := {name: plain.read(name) for name in plain.namelist()})
        for name, part in parts.items():
            edited.writestr(name, part)
    kbfactor.impute(folder / "in.xlsx", out=folder / "out.xlsx", sheet="Sheet")
    saved = openpyxl.load_workbook(folder / "out.xlsx", rich_text=True)
    assert 3 < saved.active["B3"].value < 9
    return saved


@pytest.mark.parametrize(
    "value",
    [
        0.1 + 0.2,
        5.38e-268,
        np.int64(999_999_999_999_999),
        np.True_,
        "x" * 32_767,
        datetime.datetime(2024, 3, 1, 12, 30, 5),
        datetime.timedelta(hours=30),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_value_that_a_sheet_can_hold_reads_back_the_same(value):
    assert written(value) == value


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (LONG, "1234567890123456789"),
        (np.int64(-LONG), "-1234567890123456789"),
        (Decimal("0.12345678901234567891"), "0.12345678901234567891"),
        (-np.inf, "-inf"),
        (pd.Timestamp("2024-03-01 12:30", tz="Asia/Tokyo"), "2024-03-01T12:30:00+09:00"),
        (datetime.time(8, tzinfo=datetime.UTC), "08:00:00+00:00"),
        (datetime.date(1815, 12, 10), "1815-12-10"),
        (pd.Timestamp("2024-03-01 00:00:00.000000007"), "2024-03-01T00:00:00.000000007"),
        (pd.Period("2024Q1"), "2024Q1"),
    ],
)
def test_a_value_that_a_sheet_would_change_becomes_text(value, text):
    assert written(value) == text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["a"], ["x" * 32_768]], "A2 would hold 32,768 characters"),
        ([["a"], ["\N{GRINNING FACE}" * 20_000]], "A2 would hold 40,000 characters"),
        ([["a"] * 16_385], "16,385 columns"),
        ([["a"]] * 1_048_577, "1,048,577 rows"),
    ],
    ids=["text", "emoji", "columns", "rows"],
)
def test_what_no_sheet_can_hold_is_refused(tmp_path, rows, message):
    with pytest.raises(kbfactor.InputError, match=message + r".*\.csv"):
        write_workbook(tmp_path / "a.xlsx", rows)
    assert not (tmp_path / "a.xlsx").exists()


def test_long_integers_keep_their_digits_in_every_format(tmp_path):
    numbers = [str(sign * (LONG + n)) for sign, n in ((1, 0), (-1, 1), (1, 10**18), (1, 0))]
    huge = [f"{number}123" for number in numbers]
    rows = map(",".join, zip(numbers, huge, ["1.5", "", "4", "2"], strict=True))
    (tmp_path / "in.csv").write_text("\n".join(["long,huge,x", *rows]))
    for name, read in (("out.xlsx", pd.read_excel), ("out.parquet", pd.read_parquet)):
        kbfactor.impute(tmp_path / "in.csv", out=tmp_path / name)
        saved = read(tmp_path / name, **{"dtype": str} if name == "out.xlsx" else {}).astype(str)
        assert (saved["long"].tolist(), saved["huge"].tolist()) == (numbers, huge)


def test_a_frames_times_keep_their_zone(tmp_path):
    times = pd.date_range("2024-03-01", periods=3, tz="Europe/Oslo")
    kbfactor.impute(pd.DataFrame({"at": times, "x": [1.5, None, 4]}), out=tmp_path / "out.xlsx")
    assert pd.to_datetime(pd.read_excel(tmp_path / "out.xlsx")["at"]).tolist() == times.tolist()


def test_other_sheets_keep_their_rich_text_and_their_digits(tmp_path, caplog):
    book = openpyxl.Workbook()
    cubed = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "3"))
    book.create_sheet("notes").append([cubed, 111, 222])

    def lengthen(parts):
        name = "xl/worksheets/sheet2.xml"
        parts[name] = parts[name].replace(b">111<", b">%d<" % LONG)
        parts[name] = parts[name].replace(b">222<", b">0.30000000000000004<")

    text, *numbers = next(filled_copy(tmp_path, book, lengthen)["notes"].values)
    assert (text[0], text[1].text, text[1].font.vertAlign) == ("10", "3", "superscript")
    assert numbers == [LONG, 0.1 + 0.2]
    assert not caplog.text


def test_a_copy_of_a_workbook_keeps_macros_shapes_and_sparklines(tmp_path):
    book = openpyxl.Workbook()
    book.create_sheet("sums")["A1"] = "=SUM(Sheet!B:B)"

    def add_parts(parts):
        parts["xl/vbaProject.bin"] = b""
        parts["xl/drawings/drawing1.xml"] = b'<xdr:wsDr><xdr:sp macro=""/></xdr:wsDr>'
        name, sparklines = "xl/worksheets/sheet2.xml", b"{05C60535-1F16-4fd2-B633-F4F36F0B64E0}"
        ending = b'<extLst><ext uri="%s"/></extLst></worksheet>' % sparklines
        parts[name] = parts[name].replace(b"</worksheet>", ending)

    assert filled_copy(tmp_path, book, add_parts)["sums"]["A1"].value == "=SUM(Sheet!B:B)"
    with ZipFile(tmp_path / "out.xlsx") as copy:
        assert {"xl/vbaProject.bin", "xl/drawings/drawing1.xml"} <= {*copy.namelist()}
        assert b"{05C60535" in copy.read("xl/worksheets/sheet2.xml")
