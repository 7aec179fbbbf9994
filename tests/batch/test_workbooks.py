"""A workbook comes back as it went in, with the answer columns added."""

import re
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font, PatternFill
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.table import Table

from decision.datasets.formats import workbook_editor
from decision.datasets.records import read_records
from tests.support.batches import batch
from tests.support.tables import QUESTIONS, save, save_table

SHEET = "xl/worksheets/sheet2.xml"
ADDED = ["team_answer", "team_probability", "team_confidence", "decision_error"]


@pytest.fixture(autouse=True)
def _one_question(_folder):
    save("q.json", [{"team": QUESTIONS["team"]}])


def parts(path):
    with ZipFile(path) as book:
        return {name: book.read(name) for name in book.namelist()}


def repack(path, changes):
    """``changes`` gives, by part, its new bytes or a function of the old."""
    before = parts(path)
    with ZipFile(path, "w") as book:
        for name, content in (before | changes).items():
            book.writestr(name, content(before[name]) if callable(content) else content)


def report(change=lambda sheet: None):
    """A cover sheet, and then a title, a header on line 3, rows with a formula, and a blank line among them."""
    book = openpyxl.Workbook()
    book.active["A1"] = "=COUNTA('R&D tickets'!A:A)"
    sheet = book.create_sheet("R&D tickets")
    rows = [
        [1, "this is for sales", 2, "=C4*2"],
        [],
        [2, "this will FAIL", 3, "=C6*2"],
        [3, "about billing", 4, "=C7*2"],
    ]
    for row in (["March"], [], ["id", "text", "amount", "double"], *rows):
        sheet.append(row)
    sheet.merge_cells("A1:H1")
    for cell in sheet[3][:4]:
        cell.font, cell.fill = Font(bold=True), PatternFill("solid", fgColor="FFDD00")
    sheet["D4"].number_format = "0.00 €"
    sheet["B4"].comment = Comment("Seen", "Ana")
    sheet.column_dimensions["B"].width = 41
    sheet.freeze_panes = "A4"
    sheet.add_data_validation(DataValidation("whole", sqref="C4:C7"))
    chart = BarChart()
    chart.add_data(Reference(sheet, 3, 4, 3, 7))
    sheet.add_chart(chart, "B12")
    change(sheet)
    book.save("in.xlsx")
    repack("in.xlsx", {SHEET: lambda xml: re.sub(rb"<v ?/>|<v></v>", b"<v>4</v>", xml)})  # As once it is calculated.
    return "in.xlsx"


def tickets(path="out.xlsx", **keywords):
    return openpyxl.load_workbook(path, **keywords)["R&D tickets"]


def column(sheet, letter):
    return [sheet[f"{letter}{line}"].value for line in range(3, 8)]


def test_everything_is_kept_and_the_answers_are_beside_their_rows(caplog):
    batch(report(), "out.xlsx")
    before, after = parts("in.xlsx"), parts("out.xlsx")
    assert list(after) == list(before)
    assert [name for name in before if after[name] != before[name]] == [SHEET]
    assert set(re.findall(rb"<c .*?(?:</c>|(?<=\")\s?/>)", before[SHEET])) <= set(
        re.findall(rb"<c .*?(?:</c>|(?<=\")\s?/>)", after[SHEET])
    )
    assert after[SHEET].partition(b"</sheetData>")[2] == before[SHEET].partition(b"</sheetData>")[2]
    sheet = tickets()
    assert [cell.value for cell in sheet[3][4:]] == ADDED
    assert column(sheet, "E") == ["team_answer", "sales", None, None, "billing"]
    assert sheet["H6"].value.startswith("in.xlsx:6: ")
    assert (sheet["F4"].value, sheet["F4"].number_format) == (0.786986, "General")
    assert (sheet["E3"].font.b, sheet["E3"].fill.fgColor.rgb) == (True, "00FFDD00")
    assert (sheet.column_dimensions["B"].width, sheet.freeze_panes) == (41, "A4")
    assert (sheet["D4"].value, tickets(data_only=True)["D4"].value) == ("=C4*2", 4)
    assert "WARNING" not in caplog.text


def test_a_filter_takes_the_answers_in():
    batch(report(lambda sheet: setattr(sheet.auto_filter, "ref", "A3:D7")), "out.xlsx")
    assert tickets().auto_filter.ref == "A3:H7"
    assert b"!$A$3:$H$7<" in parts("out.xlsx")["xl/workbook.xml"]


def test_so_does_a_table_and_a_refresh_leaves_it_so():
    batch(report(lambda sheet: sheet.add_table(Table(displayName="Tickets", ref="A3:D7"))), "first.xlsx")
    batch("first.xlsx", "out.xlsx")
    table = tickets().tables["Tickets"]
    assert (table.ref, table.autoFilter.ref, table.column_names[4:]) == ("A3:H7", "A3:H7", ADDED)
    assert [each.id for each in table.tableColumns] == list(range(1, 9))


def test_nothing_beside_the_rows_is_overwritten_and_a_table_that_is_cut_off_is_named(caplog):
    def change(sheet):
        sheet.add_table(Table(displayName="Tickets", ref="A3:D7"))
        sheet["F4"] = "a note"

    batch(report(change), "out.xlsx")
    assert (tickets()["F4"].value, column(tickets(), "G")[:2]) == ("a note", ["team_answer", "sales"])
    assert "cannot join the table at A3:D7" in caplog.text


def test_the_answers_are_not_hidden_or_dated_by_the_empty_columns_that_they_take():
    def change(sheet):
        sheet.column_dimensions.group("E", "XFD", hidden=True)
        sheet["F4"].number_format = "yyyy-mm-dd"
        sheet["Z4"].fill = PatternFill("solid", fgColor="FF0000")

    batch(report(change), "out.xlsx")
    sheet = tickets()
    assert [(each.min, each.max) for each in sheet.column_dimensions.values() if each.hidden] == [(9, 16384)]
    assert (sheet["F4"].value, sheet["Z4"].fill.fgColor.rgb) == (0.786986, "00FF0000")


@pytest.mark.parametrize(
    "dialect",
    [
        lambda xml: re.sub(rb"<(/?)(?=[a-z])", rb"<\1x:", xml).replace(b'xmlns="', b'xmlns:x="', 1),
        lambda xml: xml.replace(b'"', b"'"),
        lambda xml: re.sub(rb'<c r="[A-D][3-7]"', b"<c", xml),
        lambda xml: re.sub(rb"<(row|c|/row)\b", rb"\n  <\1", xml),
    ],
    ids=["prefixed", "single quotes", "no references", "indented"],
)
def test_other_programs_xml_is_edited_too(dialect):
    repack(report(), {SHEET: dialect})
    batch("in.xlsx", "out.xlsx")
    assert column(tickets(), "E") == ["team_answer", "sales", None, None, "billing"]
    assert column(tickets(), "D") == column(tickets("in.xlsx"), "D")


def test_macros_and_a_signature_cannot_be_kept_and_that_is_said(caplog):
    link = b'<Relationship Id="m" Type="http://example.org/vbaProject" Target="vbaProject.bin"/></Relationships>'
    macro_type = b"application/vnd.ms-excel.sheet.macroEnabled.main+xml"
    changes = {
        "xl/vbaProject.bin": b"macros",
        "_xmlsignatures/sig1.xml": b"<Signature/>",
        "xl/_rels/workbook.xml.rels": lambda xml: xml.replace(b"</Relationships>", link),
        "[Content_Types].xml": lambda xml: re.sub(rb"application/[\w.-]+\.main\+xml", macro_type, xml),
    }
    plain = parts(report())
    repack("in.xlsx", changes)
    batch(Path("in.xlsx").rename("in.xlsm"), "out.xlsx")
    assert parts("out.xlsx") | {SHEET: None} == plain | {SHEET: None}
    assert "without its macros and digital signature" in caplog.text


def test_a_formula_typed_among_the_answers_stays(caplog):
    batch(report(), "first.xlsx")
    formula = b'<c r="G4"><f>F4/2</f><v>0.4</v></c>'
    repack("first.xlsx", {SHEET: lambda xml: re.sub(rb'<c r="G4".*?</c>', formula, xml)})
    batch("first.xlsx", "out.xlsx")
    assert tickets()["G4"].value == "=F4/2"
    assert "first.xlsx:4: a formula among the answers is kept" in caplog.text


def test_a_boolean_that_libreoffice_saved_as_a_formula_is_refreshed(caplog):
    batch(report(), "first.xlsx", automate=True)
    formula = b'<c r="H4" t="b"><f aca="false">TRUE()</f><v>1</v></c>'
    chain = b'<calcChain><c r="H4" i="2"/></calcChain>'
    repack("first.xlsx", {SHEET: lambda xml: re.sub(rb'<c r="H4".*?</c>', formula, xml), "xl/calcChain.xml": chain})
    batch("first.xlsx", "out.xlsx")
    assert column(tickets(), "H") == ["team_automate", None, None, None, None]
    assert "xl/calcChain.xml" not in parts("out.xlsx")
    assert "WARNING" not in caplog.text


def test_above_the_stated_size_a_plain_sheet_is_written_and_that_is_said(monkeypatch, caplog):
    monkeypatch.setattr(workbook_editor, "MAX_EDITED_SHEET_BYTES", 1000)
    batch(report(), "out.xlsx")
    (sheet,) = openpyxl.load_workbook("out.xlsx")
    assert [row[3:5] for row in sheet.values] == [("double", "team_answer"), (4, "sales"), (4, None), (4, "billing")]
    assert "the output is a plain sheet of values" in caplog.text


@pytest.mark.parametrize("source", ["in.csv", "in.xlsx"])
def test_text_that_looks_like_an_escape_or_a_formula_stays_text(source):
    option = "=a_x0041_<b>&_x000D\x1b"
    save("q.json", [{"team": {"criteria": [option]}}])
    batch(save_table(source, [["text"], ["some plain words"]]), "out.xlsx")
    assert b">=a_x005F_x0041_&lt;b&gt;&amp;_x005F_x000D_x001B_<" in b"".join(parts("out.xlsx").values())
    assert [record.fields["team_answer"] for record in read_records("out.xlsx")] == [option]
