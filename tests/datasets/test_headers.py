import openpyxl
import pytest

from decision.datasets.formats import workbooks
from decision.datasets.records import read_records
from decision.support.errors import InputError
from tests.support.tables import QUESTIONS, csv_text, meaning, read_table, save, save_table

TEAM = {"team": QUESTIONS["team"]}
A, B, C, D = TEXTS = ["I was charged twice", "The app will not start", "Please send a quote", "My parcel is late"]
NUMBERED = [[str(at), text] for at, text in enumerate(TEXTS, 1)]
TYPES = [["bug", "mail"], ["bug", "mail"], ["feedback", "review"], ["task", "mail"]]
TYPED = [[text, *types] for text, types in zip(TEXTS, TYPES, strict=True)]
ONE_READING = {
    "names in the data": [["Nr", "Anliegen", "Typ", "Kanal"], *([at, *row] for at, row in enumerate(TYPED))],
    "names in the data, no numbers": [["Anliegen", "Typ", "Kanal"], *TYPED],
    "a sure name in the data": [["Anliegen", "Typ", "Kanal"], *TYPED[:2], [C, "question", "text"], TYPED[3]],
    "details as wide as the table": [["Exported by", "Ann"], ["id", "text"], *NUMBERED],
    "details with a name": [["Subject", "March"], ["id", "text", "plan"], *([*row, "pro"] for row in NUMBERED)],
    "details, no known name": [["Stand", "Mai"], ["Nr", "Anliegen", "Ort"], *([*row, "Ulm"] for row in NUMBERED)],
    "qualtrics": [["Nr", "Q1"], ["Nr", "What went wrong?"], ['{"ImportId":"n"}', '{"ImportId":"q"}'], *NUMBERED],
    "two header rows": [["ResponseId", "Q1"], ["Response ID", "Complaint"], *NUMBERED],
    "survey monkey": [["Respondent ID", "Complaint"], ["", "Open-Ended Response"], *NUMBERED],
    "survey monkey, no essay": [["Nr", "Feedback"], ["", "Other (please specify)"], *NUMBERED],
    "a grid of questions": [
        ["Nr", "text", "Rate us", ""],
        ["", "Open-Ended Response", "Speed", "Price"],
        *([*row, "4", "5"] for row in NUMBERED),
    ],
    "gaps in the first row": [["text", "stars", "age"], [A, "NA", "unknown"], *([t, "4", "31"] for t in TEXTS[1:])],
    "one word for two gaps": [["text", "stars", "age"], [A, "k.A.", "k.A."], *([t, "4", "31"] for t in TEXTS[1:])],
    "boxes ticked in the first row": [["text", "urgent", "vip"], [A, "urgent", "vip"], [B], [C], [D]],
    "ticked boxes, no known name": [["Reply", "Mail", "Fax"], [A, "Mail", "Fax"], [B, "", "Fax"], [C], [D]],
    "numbered by pandas": [["0", "1"], *NUMBERED],
    "years": [["Anliegen", "2024"], *([text, "17"] for text in TEXTS)],
    "no header": NUMBERED,
    "no header, names in the first row": [[A, "feedback"], [B, "feedback"], [C, "task"], [D, "task"]],
}


def states(dataset):
    return [case.request.state for case in dataset.cases]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("table", ONE_READING)
def test_where_one_reading_is_sensible_every_row_of_data_is_read_and_no_other(tmp_path, suffix, table):
    assert states(read_table(save_table(tmp_path / f"t.{suffix}", ONE_READING[table]), TEAM)) == TEXTS


@pytest.mark.parametrize(
    ("table", "message", "header_row"),
    [
        ([["Stand", "Mai"], ["Nr", "Anliegen"], *NUMBERED], r"line 1 \('Stand, Mai'\) or line 2 \('Nr, Anl", 2),
        ([["Anliegen", "Typ", "Ort"], [A, "feedback", "review"], *([t, t[:3], t[4:6]] for t in TEXTS[1:])], "or", 1),
    ],
)
def test_two_readings_are_named_and_the_flag_chooses(tmp_path, table, message, header_row):
    path = save_table(tmp_path / "t.csv", table)
    with pytest.raises(InputError, match=f"the header could be.*{message}.*--header-row N"):
        read_table(path, TEAM)
    assert states(read_table(path, TEAM, header_row=str(header_row))) == TEXTS


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("name", ["t.tsv", "t.txt"])
def test_a_headerless_tsv_of_texts_and_labels_is_an_ordinary_file(tmp_path, name, order):
    rows = [["Hi, I was charged twice", "billing"], ["The app crashes, a question", "technical"]]
    dataset = read_table(save(tmp_path / name, csv_text([row[::order] for row in rows], delimiter="\t")), TEAM)
    assert meaning(dataset) == [(f"row-{at}", text, {"team": team}) for at, (text, team) in enumerate(rows, 1)]


def test_without_a_header_columns_go_by_number(tmp_path):
    path = save(tmp_path / "t.csv", "7,hello,sales\n8,bye,billing\n")
    with pytest.raises(InputError, match=r"line 1 .* could be the header or a row of data"):
        read_table(path, TEAM)
    dataset = read_table(path, TEAM, header_row="none", state_columns=("2",))
    assert meaning(dataset) == [("7", "hello", {"team": "sales"}), ("8", "bye", {"team": "billing"})]


@pytest.mark.parametrize(
    ("suffix", "row", "message"),
    [("csv", 9, "line 9 is blank"), ("csv", "0", "from 1, or none"), ("jsonl", 1, "Leave out --header-row")],
)
def test_a_header_row_that_cannot_be_is_refused(tmp_path, suffix, row, message):
    with pytest.raises(InputError, match=message):
        read_table(save_table(tmp_path / f"t.{suffix}"), header_row=row)


def test_columns_of_one_name_are_all_kept_and_only_a_flag_chooses_among_them(tmp_path):
    path = save(tmp_path / "t.csv", f"id,text,Sprint,Sprint,Sprint (2)\n1,{A},a,b,c\n")
    (record,) = read_records(path)
    assert record.fields == {"id": "1", "text": A, "Sprint": "a", "Sprint (3)": "b", "Sprint (2)": "c"}
    assert states(read_table(path, TEAM)) == [A]
    assert states(read_table(path, TEAM, state_columns=("Sprint (3)",))) == ["b"]


def test_a_far_coloured_cell_adds_no_work(tmp_path, monkeypatch):
    book = openpyxl.load_workbook(path := save_table(tmp_path / "t.xlsx", [["id", "text"], *NUMBERED]))
    book.active["XFD1048576"].fill = openpyxl.styles.PatternFill("solid", start_color="FFFF00")
    book.save(path)
    made, row = [], workbooks._row
    monkeypatch.setattr(workbooks, "_row", lambda line, cells: made.append(len(cells)) or row(line, cells))
    assert states(read_table(path, TEAM)) == TEXTS
    assert len(made) + sum(made) < 50


def test_a_first_row_with_a_label_is_data_though_its_id_has_no_number(tmp_path):
    table = [["id", "text", "team"], ["intro", "Hello", "sales"], ["1", A, "billing"], ["2", B, "technical"]]
    assert states(read_table(save_table(tmp_path / "t.csv", table), TEAM)) == ["Hello", A, B]


def test_a_sentence_that_a_flag_names_marks_the_header(tmp_path):
    table = [["What is the problem?", "2023", "2024"], *([text, "3", "4"] for text in TEXTS)]
    assert states(read_table(save_table(tmp_path / "t.csv", table), TEAM, state_columns=(table[0][0],))) == TEXTS
