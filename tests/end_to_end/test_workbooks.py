"""A workbook's cells keep their types, its table is found, and a harmful one is refused."""

import struct
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from predictions import predict
from table_formats import assert_same_weights, by_libreoffice, cells, job_for, with_part

HEADER = ["x", "kind", "late"]
ROWS = [[i * 37 % 101 + 0.5, "abc"[i % 3], "ny"[i % 2]] for i in range(40)]
SHEET = "xl/worksheets/sheet1.xml"


def save(gpurun, name="t.xlsx", **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "Hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(gpurun.folder / name)
    return gpurun.folder / name


def as_csv(gpurun, rows):
    (gpurun.folder / "t.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return "t.csv"


@pytest.fixture
def clean(gpurun):
    return gpurun.train(job_for(as_csv(gpurun, [HEADER, *ROWS])))


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904], ids=["1900", "1904"])
def test_cells_keep_their_types(gpurun, clean, epoch):
    cases = [
        (date(2024, 2, 1), "mm-dd-yy", "2024-02-01"),
        (date(1904, 3, 1), "[$-407]d. mmmm yyyy;@", "1904-03-01"),
        (date(1900, 2, 1), "yyyy-mm-dd", "1900-02-01"),
        (date(1865, 4, 9), "mmm", "1865-04-09"),
        (datetime(2024, 2, 1, 9, 30, 7), "dd/mm/yyyy", "2024-02-01 09:30:07"),
        (datetime(2024, 2, 1, 23, 59, 59), "h:mm", "2024-02-01 23:59:59"),
        (time(9, 30), "h:mm AM/PM", "09:30:00"),
        (time(0, 1, 2), "mm:ss.00", "00:01:02"),
        (time(0, 1, 2, 50_000), "mm:ss.00", "00:01:02.050"),
        (timedelta(hours=39, minutes=52), "[h]:mm", "39:52:00"),
        (0.125, "0%", "0.125"),
        (1.234, "#,##0.0 [$€-407];[Red]-#,##0.0", "1.234"),
        (45000, '0 "days"', "45000"),
        (45000, r"0.0\ \m", "45000"),
        (45000, "0.00E+00", "45000"),
        (2134, "00000", "02134"),
        ("007", "@", "007"),
        (True, "General", "True"),
        (0, '"TRUE";"TRUE";"FALSE"', "False"),
        ("#DIV/0!", "General", "#DIV/0!"),
        ("a_x000A_b", "General", "a\nb"),
        (CellRichText("one ", TextBlock(InlineFont(b=True), "word")), "General", "one word"),
    ]
    book = openpyxl.Workbook()
    book.epoch = epoch
    book.active.append(["x", "kind", "value"])
    for value, code, _ in cases:
        book.active.append([1, "a", value])
        book.active.cell(book.active.max_row, 3).number_format = code
    book.save(gpurun.folder / "t.xlsx")
    assert cells(gpurun, clean, "t.xlsx")["value"] == [cell for _, _, cell in cases]


def test_a_percentage_is_its_fraction_however_new_rows_write_it(gpurun):
    book = openpyxl.load_workbook(
        save(gpurun, Data=[HEADER, *([x / 128, *rest] for x, *rest in ROWS)])
    )
    for cell in book.active["A"][1:30]:
        cell.number_format = "0.0%"
    book.save(gpurun.folder / "t.xlsx")
    signed = [HEADER, *([f"{x / 128 * 100}%", *rest] for x, *rest in ROWS)]
    expected, run = gpurun.train(job_for(as_csv(gpurun, signed))), gpurun.train(job_for("t.xlsx"))
    assert_same_weights(run, expected)
    answers = predict(gpurun, run, "t.xlsx")
    assert predict(gpurun, run, "t.csv") == answers
    plain = [HEADER, *([x / 128, *rest] for x, *rest in ROWS)]
    assert predict(gpurun, run, as_csv(gpurun, plain)) == answers


def test_a_formula_gives_its_stored_result_or_is_refused(gpurun, clean):
    rows = [[f"={x - 1}+1", f'=LOWER("{kind.upper()}")', late] for x, kind, late in ROWS]
    path = save(gpurun, Data=[HEADER, *rows, ["=1/0", "a"]])
    assert (
        "the formula in A2 has never been calculated"
        in gpurun.train(job_for(path), expect=2).stderr
    )
    with xlsxwriter.Workbook(gpurun.folder / "zeros.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([HEADER, *rows]):
            sheet.write_row(number, 0, row)
    assert "has never been calculated" in gpurun.train(job_for("zeros.xlsx"), expect=2).stderr
    assert_same_weights(gpurun.train(job_for(by_libreoffice(path, "xlsx"))), clean)


def test_what_surrounds_the_table_is_passed_over(gpurun, clean):
    table = [[None, None, *row] for row in [HEADER, *ROWS]]
    table[5] += [None, "check this"]
    total = [None, None, sum(row[0] for row in ROWS), "Total"]
    above = [["Orders"], ["Exported", "=TODAY()"], []]
    save(gpurun, Data=[*above, *table, total, [], [None, None, "Source: the shop"]])
    run = gpurun.train(job_for("t.xlsx"))
    assert_same_weights(run, clean)
    for said in ("3 rows above the table", "'check this' in G9", "totals on line 45"):
        assert said in run.stderr
    assert_same_weights(gpurun.train(run.folder / "job.yaml"), clean)

    save(gpurun, Data=[*above, *table[:3], [], *table[3:], [], [None, None, "Source: the shop"]])
    assert cells(gpurun, clean, "t.xlsx")["kind"] == [row[1] for row in ROWS]
    said = gpurun.run("predict", clean.folder, "t.xlsx").stderr
    assert "t.xlsx:7: passed over this blank row" in said
    save(gpurun, Data=[[], *table[1:]])
    assert predict(gpurun, clean, "t.xlsx") == predict(gpurun, clean, "t.csv")


def test_the_sheet_is_the_named_one_or_the_only_one_with_a_table(gpurun, clean):
    table, other = [HEADER, *ROWS], [HEADER, *ROWS[::-2]]
    save(gpurun, Notes=[["Read me"], ["=TODAY()"]], Hidden=other, Empty=[], Data=table)
    assert_same_weights(gpurun.train(job_for("t.xlsx")), clean)

    save(gpurun, Old=other, **{"2024": table})
    assert (
        "several sheets may hold the table: 'Old', '2024'"
        in gpurun.train(job_for("t.xlsx"), expect=2).stderr
    )
    assert "has no sheet 'New'" in gpurun.train(job_for("t.xlsx", sheet="New"), expect=2).stderr
    test = save(gpurun, "test.xlsx", Sheet1=other)
    run = gpurun.train(job_for("t.xlsx", sheet=2024, test=test.name))
    assert_same_weights(run, clean)
    assert len(predict(gpurun, run, "t.xlsx", "--set", "data.sheet=old")) == 20
    gpurun.run("predict", run.folder, test, "--set", "data.sheet=old", expect=2)
    gpurun.run("init", "t.xlsx", "--set", "data.sheet=Old", "-o", "old.yaml")
    assert "sheet: Old" in (gpurun.folder / "old.yaml").read_text()


def test_a_sheet_with_a_models_only_input_is_a_table_too(gpurun):
    table, new = [HEADER, *ROWS], [["x"], [100.5], [200.5]]
    run = gpurun.train(job_for(save(gpurun, Notes=[["Read me"]], Data=table), features=["x"]))
    assert "read the sheet 'Data', and not 'Notes'" in run.stderr
    path = save(gpurun, New=new, Hidden=table)
    assert cells(gpurun, run, path)["x"] == ["100.5", "200.5"]
    assert (
        "read the sheet 'New', and not 'Hidden'" in gpurun.run("predict", run.folder, path).stderr
    )
    for sheets in ({"Data": table, "New": new}, {"Hidden": table, "New": new[1:]}):
        refusal = gpurun.run("predict", run.folder, save(gpurun, **sheets), expect=2).stderr
        assert "several sheets may hold the table" in refusal


def test_cells_merged_down_a_column_give_each_row_their_value(gpurun):
    frame = pd.DataFrame(ROWS, columns=HEADER).assign(size=[i // 4 % 3 + 0.125 for i in range(40)])
    frame = frame.set_index(["kind", "size", "x"]).sort_index()
    frame.to_csv(gpurun.folder / "t.csv")
    frame.to_excel(gpurun.folder / "t.xlsx", startrow=2, startcol=1)
    assert openpyxl.load_workbook(gpurun.folder / "t.xlsx").active.merged_cells.ranges
    assert_same_weights(gpurun.train(job_for("t.xlsx")), gpurun.train(job_for("t.csv")))


def test_times_keep_their_fractions(gpurun):
    def laps(first):
        return [HEADER, *([timedelta(seconds=first + x / 250), *rest] for x, *rest in ROWS)]

    run = gpurun.train(job_for(save(gpurun, Data=laps(10))))
    assert_same_weights(run, gpurun.train(job_for(as_csv(gpurun, laps(10)))))
    assert predict(gpurun, run, "t.xlsx") != predict(gpurun, run, as_csv(gpurun, laps(10.5)))


def test_a_bad_cell_is_named_with_its_sheet(gpurun, clean):
    rows = [[None, *row] for row in [[], HEADER, *ROWS]]
    rows[23][1] = "oops"
    path = save(gpurun, Sales=rows)
    for run in (
        gpurun.train(job_for(path), expect=2),
        gpurun.run("predict", clean.folder, path, expect=2),
    ):
        assert "t.xlsx, sheet 'Sales', cell B24: " in run.stderr


def test_a_workbook_that_unpacks_to_far_more_than_its_size_is_refused(gpurun):
    path = save(gpurun, Data=[HEADER, *ROWS])
    bomb = with_part(
        path,
        gpurun.folder / "bomb.xlsx",
        SHEET,
        lambda xml: xml.replace(b"</row>", b"</row>" + b"<a/>" * 9_000_000, 1),
    )
    assert "far more than a workbook does" in gpurun.train(job_for(bomb), expect=2).stderr

    # The same, with a false size in both of its headers.
    size = struct.pack("<I", len(zipfile.ZipFile(bomb).read(SHEET)))
    bomb.write_bytes(bomb.read_bytes().replace(size, struct.pack("<I", 5000)))
    assert "the workbook is damaged" in gpurun.train(job_for(bomb), expect=2).stderr

    with xlsxwriter.Workbook(gpurun.folder / "echo.xlsx") as book:
        book.add_worksheet().write_row(0, 0, ["x" * 30_000] * 4000)
    assert "far more than a workbook does" in gpurun.train(job_for("echo.xlsx"), expect=2).stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda xml: xml[:-200], "is no XML"),
        (
            lambda xml: b'<!DOCTYPE a [<!ENTITY b "c">]>' + xml[xml.index(b"<work") :],
            "document type",
        ),
        (lambda xml: xml.replace(b'<row r="9"', b'<row r="3"'), "out of order"),
        (lambda xml: xml.replace(b'r="C9"', b'r="ZZZZ9"'), "out of order"),
        (lambda xml: xml.replace(b't="n"', b't="s"', 1), "a text that is not there"),
    ],
    ids=range(5),
)
def test_a_damaged_sheet_is_refused(gpurun, change, message):
    path = with_part(save(gpurun, Data=[HEADER, *ROWS]), gpurun.folder / "bad.xlsx", SHEET, change)
    assert message in gpurun.train(job_for(path), expect=2).stderr


def test_a_cut_file_and_a_missing_library_are_named(gpurun):
    path = save(gpurun, Data=[HEADER, *ROWS])
    (gpurun.folder / "cut.xlsx").write_bytes(path.read_bytes()[:-100])
    assert "no whole zip archive" in gpurun.train(job_for("cut.xlsx"), expect=2).stderr
    for name in ("libzip.so.4", "libzip.so.5"):
        (gpurun.folder / name).touch()
    gpurun.env["LD_LIBRARY_PATH"] = str(gpurun.folder)
    assert "install the packages libzip" in gpurun.train(job_for(path), expect=3).stderr
