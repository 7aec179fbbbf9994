import zipfile

import openpyxl
import pytest

from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.support.errors import InputError
from tests.support.data import outside_data
from tests.support.tables import QUESTIONS, TABLE, csv_text, meaning, read_table, save, save_table

CLEAN = [
    ("00417", TABLE[1][1], {"team": "billing", "urgency": "2", "refund": "yes"}),
    ("00418", TABLE[2][1], {"team": "technical", "urgency": "1", "refund": "no"}),
    ("00419", TABLE[3][1], {"team": "sales"}),
]
SAVED = {
    "byte-order mark": csv_text().encode("utf-8-sig"),
    "utf-16 with tabs": csv_text(delimiter="\t").encode("utf-16"),
    "windows-1252": csv_text().encode("cp1252"),
    "semicolons": csv_text(delimiter=";"),
    "declared delimiter": "sep=;\n" + csv_text(delimiter=";"),
    "crlf": csv_text().replace("\n", "\r\n"),
    "cr": csv_text().replace("\n", "\r"),
    "title": "Tickets, March; all teams\n\n" + csv_text(),
    "padded title": "Feedback,,,,,\n,,,,,\n" + csv_text(),
    "export details": "Subject,March\nExported,today\n" + csv_text(),
    "empty rows": csv_text([TABLE[0], [], TABLE[1], [""] * 6, ["  "], *TABLE[2:], [], []]),
    "header in capitals": csv_text([[f" {name.upper()} " for name in TABLE[0]], *TABLE[1:]]),
    "trailing delimiter": csv_text([[*row, ""] for row in TABLE]),
    "short last row": csv_text([*TABLE[:3], TABLE[3][:4]]),
    "unnamed index": csv_text([[index or "", *row] for index, row in enumerate(TABLE)]),
    "space after delimiter": csv_text(quoting=1).replace('","', '", "'),
    "two exports joined": csv_text(TABLE[:2]) + "\ufeff" + csv_text([TABLE[0], *TABLE[2:]]),
    "decomposed accent": csv_text().replace("é", "e\u0301"),
}


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "json", "jsonl"])
def test_every_format_gives_the_same_cases(tmp_path, suffix):
    dataset = read_table(save_table(tmp_path / f"t.{suffix}"))
    assert meaning(dataset) == CLEAN
    assert [case.slices for case in dataset.cases] == [{"plan": "pro"}, {"plan": "free"}, {"plan": "pro"}]


@pytest.mark.parametrize("way", SAVED)
def test_a_csv_as_people_save_it_gives_the_clean_files_cases(tmp_path, way):
    assert meaning(read_table(save(tmp_path / "t.csv", SAVED[way]))) == CLEAN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (csv_text().replace("sales,,", "Sails,,"), "t.csv:5: label 'Sails' is not an option of 'team'"),
        ("id,text\n1,hello, world\n2,b c\n3,d e\n", "t.csv:2: ' world' is in column 3, which has no header"),
        ("text\nhello, world\nmore, text\n", "t.csv:2: ' world' is in column 2"),
        ('id,text\n1,"never closed\n2,b\n', "t.csv:2: a quote is never closed"),
        ('id,text\n1,"open\n2,"b"\n', "t.csv:2: a quote is never closed"),
        ('id,text\n1,"a "b" c"\n2,d\n', "t.csv:2: text follows a closing quote"),
        ("id,text,text\n1,a,b\n", "t.csv: two columns are called 'text'"),
        (csv_text([*TABLE, ["Total", "", "", "", "2", ""]]), "t.csv:6: this is a row of totals"),
        ("id,text\n1,café ".encode() + b"\xff\n", "t.csv:2: the text is not valid UTF-8"),
        (csv_text().encode("utf-16")[:-1], "damaged or cut short"),
        ("I was charged twice today,a\nThe app crashes on start,b\n", "--header-row none"),
        ("id,text\n", "no rows below the header"),
        ("", "the file is empty"),
        (b"\xd0\xcf\x11\xe0", "old XLS workbook"),
        (b"PK\x03\x04 cut short", "damaged, or not an XLSX workbook"),
        (b"PAR1 cut short", "cannot be read as Parquet"),
    ],
)
def test_a_file_that_cannot_be_read_for_certain_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_table(save(tmp_path / "t.csv", content))


def test_a_table_needs_questions(tmp_path):
    with pytest.raises(InputError, match="Pass --questions"):
        read_dataset(str(save_table(tmp_path / "t.csv")), DataOptions())


PROSE = "some words of prose"


@pytest.mark.parametrize(
    ("row", "state"),
    [
        ({"Body": PROSE, "Subject": "Hi", "team": "sales"}, {"subject": "Hi", "body": PROSE}),
        ({"subject": PROSE, "message": ""}, {"subject": PROSE, "message": ""}),
        ({"state": "New York", "message": PROSE}, PROSE),
        ({"ticket": "T-1", "text": PROSE, "comment": "this is clearly sales"}, PROSE),
        ({"Anliegen": PROSE, "Land": "DE", "team": "sales"}, PROSE),
        ({"内容": "我被重复扣款了两次", "国家": "CN"}, "我被重复扣款了两次"),
        ({"word": "hello", "team": "sales"}, "hello"),
    ],
)
def test_the_guess_sends_only_what_is_plainly_the_text(tmp_path, row, state):
    (case,) = read_table(save_table(tmp_path / "t.csv", [list(row), list(row.values())])).cases
    assert case.request.state == state


def test_the_guess_is_printed_and_flags_override_it(tmp_path, caplog):
    table = [["Ticket ID", "asked", "solved", "Dept", "customer"], ["7", PROSE, "sent on to sales", "sales", "c1"]]
    path = save_table(tmp_path / "t.csv", table)
    with pytest.raises(InputError, match=r"cannot tell which column.*--state-column"):
        read_table(path)
    with caplog.at_level("INFO", "decision"):
        dataset = read_table(path, state_columns=("asked",), labels={"team": "dept"}, group_column="customer")
    assert meaning(dataset) == [("7", PROSE, {"team": "sales"})]
    assert dataset.cases[0].group == "c1"
    assert "state from 'asked', id from 'Ticket ID', group from 'customer', labels from 'Dept'" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state_columns": ("text", "team")}, "'team' holds labels, which the model must not see"),
        ({"labels": {"team": "text"}, "state_columns": ("text",)}, "'text' holds labels"),
        ({"id_column": "idd"}, "--id-column: there is no column 'idd'. Did you mean 'id'?"),
        ({"labels": {"tema": "plan"}}, "'tema' is not a question"),
        ({"sheet": "Data"}, "not a workbook"),
    ],
)
def test_wrong_flags_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read_table(save_table(tmp_path / "t.csv"), **options)


def test_a_label_column_is_never_guessed_to_be_the_state(tmp_path):
    path = save_table(tmp_path / "t.csv", [["note", "Subject"], [PROSE, "my card"]])
    (case,) = read_table(path, {"subject": {"criteria": ["my card", "my loan"]}}).cases
    assert (case.request.state, case.gold["subject"].option) == (PROSE, 0)


def test_a_question_called_group_does_not_group_the_rows(tmp_path):
    path = save_table(tmp_path / "t.csv", [["text", "group"], ["hello", "sales"]])
    (case,) = read_table(path, {"group": QUESTIONS["team"]}).cases
    assert (case.group, case.gold["group"].option) == (None, 2)


def test_a_workbook_is_read_as_it_looks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this export"])
    sheet = book.create_sheet("Data")
    for row in [[], [None, "March"], [None, "id", "text", "team", "refund"]]:
        sheet.append(row)
    sheet.append([None, 417, "two_x000D_\nlines", "sales", True])
    sheet.append([None, 418.0, "=no formula", None, False])
    sheet["B4"].number_format = "00000"
    sheet.merge_cells("D4:D5")
    book.save(tmp_path / "t.xlsx")
    assert meaning(read_table(tmp_path / "t.xlsx")) == [
        ("00417", "two\nlines", {"team": "sales", "refund": "yes"}),
        ("418", "=no formula", {"team": "sales", "refund": "no"}),
    ]


def test_two_sheets_that_could_hold_the_rows_need_a_choice(tmp_path):
    path = save_table(tmp_path / "t.xlsx")
    book = openpyxl.load_workbook(path)
    book.copy_worksheet(book.active).delete_rows(2)
    book.save(path)
    with pytest.raises(InputError, match=r"'Sheet' or 'Sheet Copy'. Choose with --sheet"):
        read_table(path)
    assert meaning(read_table(path, sheet="Sheet Copy")) == CLEAN[1:]


def test_a_workbook_that_understates_its_size_loses_no_rows(tmp_path):
    with zipfile.ZipFile(save_table(tmp_path / "a.xlsx")) as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        assert b"A1:F4" in old.read("xl/worksheets/sheet1.xml")
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"A1:F4", b"A1:B2"))
    assert meaning(read_table(tmp_path / "b.xlsx")) == CLEAN


def test_a_single_question_takes_its_labels_from_a_column_called_label(tmp_path):
    path = save_table(tmp_path / "t.csv", [["text", "label"], ["hello", "sales"]])
    assert meaning(read_table(path, {"team": QUESTIONS["team"]})) == [("row-1", "hello", {"team": "sales"})]


def test_banking77_is_read_whole():
    options = DataOptions(questions=str(outside_data("banking77/questions.json")))
    cases = read_dataset(str(outside_data("banking77/test.csv")), options).cases
    assert (len(cases), len({case.gold["category"].option for case in cases})) == (3080, 77)


def test_an_object_of_labels_is_refused_as_a_state(tmp_path):
    (tmp_path / "q.json").write_text('{"team": {"criteria": ["billing", "sales"]}}')
    (tmp_path / "rows.jsonl").write_text('{"text": "hello", "labels": {"team": "sales"}}')
    options = DataOptions(questions=str(tmp_path / "q.json"), state_columns=("text", "labels"))
    with pytest.raises(InputError, match="'labels' holds labels"):
        read_dataset(str(tmp_path / "rows.jsonl"), options)
