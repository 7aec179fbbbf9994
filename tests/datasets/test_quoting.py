"""No row is lost in another, and none is made of a piece of one, whatever the writer did with quotes."""

import csv
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decision.datasets.options import DataOptions
from decision.datasets.records import open_rows
from tests.support.tables import QUESTIONS, csv_text, read_table, save

HEADER = ["id", "text", "team"]
UNQUOTED = st.builds("{}a{}".format, st.sampled_from(["", '"']), st.text('ab ,"', max_size=6))
# A sentence by which the encoding can be told, for each that is detected.
SENTENCES = {
    **dict.fromkeys(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"], "Zażółć 表 😀"),
    "cp1252": "Très déçu, où est ma commande",
    "cp1250": "Prosím o vrácení peněz, děkuji předem",
    "cp1251": "С меня дважды списали деньги",
    "cp932": "ソフトの表示がおかしいです",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("quoting")


def cells_in(path, **options):
    """Each row's cells, and for a bad row "bad" after them."""
    with open_rows(path, options=DataOptions(**options)) as rows:
        return [[*record.fields.values(), *["bad"] * bool(record.error)] for record in rows.records]


def tables(alphabet):
    cells = st.text(alphabet, max_size=8)
    rows = st.lists(st.tuples(cells, cells), min_size=1, max_size=5)
    return rows.map(lambda rows: [[f"t{index}", *row] for index, row in enumerate(rows)])


@settings(max_examples=300)
@given(
    table=tables("ab ,;|\t\n\"'\\"),
    delimiter=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(list(SENTENCES)),
    named=st.booleans(),
)
def test_any_dialect_and_encoding_comes_back_cell_for_cell(folder, table, delimiter, quoting, ending, encoding, named):
    table = [*table, ["t9", SENTENCES[encoding], "billing"]]
    text = csv_text([HEADER, *table], delimiter=delimiter, quoting=quoting, lineterminator=ending)
    assert cells_in(save(folder / "t.csv", text.encode(encoding)), encoding=encoding if named else None) == table


@settings(max_examples=300)
@given(table=tables('ab ,\n"\\'), delimiter=st.sampled_from(",;\t"))
def test_backslash_escapes_come_back_cell_for_cell(folder, table, delimiter):
    table = [["t8", "C:\\\\share", ""], ["t9", 'a "b" c', "billing"], *table]
    dialect = {"delimiter": delimiter, "quoting": csv.QUOTE_ALL, "doublequote": False, "escapechar": "\\"}
    assert cells_in(save(folder / "t.csv", csv_text([HEADER, *table], **dialect))) == table


@settings(max_examples=300)
@given(texts=st.lists(UNQUOTED, min_size=1, max_size=6))
def test_tsv_with_no_quoting_comes_back_cell_for_cell(folder, texts):
    # A cell that is quoted as a whole cannot be told from a quoting writer's.
    table = [[f"t{at}", text + "b" * (text[0] == text[-1] == '"'), "billing"] for at, text in enumerate(texts)]
    assert cells_in(save(folder / "t.tsv", "".join("\t".join(row) + "\n" for row in [HEADER, *table]))) == table


@pytest.mark.parametrize(
    ("lines", "rows"),
    [
        ('t1,"Late,a\nt2,Twice,b\nt3,In 27",c', [["t1", '"Late', "a"], ["t2", "Twice", "b"], ["t3", 'In 27"', "c"]]),
        ('1,"Hi Bob,\nit broke, again",a', [["1", "Hi Bob,\nit broke, again", "a"]]),
        ('1,"Open,a\n2,b,c\n3,"x,\ny",d', [["1", '"Open', "a", "bad"], ["2", "b", "c"], ["3", "x,\ny", "d"]]),
        ('1,"Said "hi", then left",a\n2,b,c', [["1", 'Said "hi', ' then left" | a', "bad"], ["2", "b", "c"]]),
        ('1,"Said "hi" to\n\nall",a\n2,b,c', [["1", 'Said "hi" to\n\nall', "a", "bad"], ["2", "b", "c"]]),
        ('1,"C:\\",a\n2,"D:\\",b', [["1", "C:\\", "a"], ["2", "D:\\", "b"]]),
        ('1,"In 27\\"",a\n2,"C:\\temp",b', [["1", 'In 27"', "a"], ["2", "C:\\temp", "b"]]),
    ],
    ids=["paired strays", "two lines", "never closed", "bare quote", "bare in two lines", "paths", "escaped last"],
)
def test_a_stray_quote_costs_at_most_its_own_row(tmp_path, lines, rows):
    assert cells_in(save(tmp_path / "t.csv", f"id,text,team\n{lines}\n")) == rows


def test_backslash_escapes_may_begin_far_down(tmp_path):
    text = "id,text,team\n" + "1,plain words here,a\n" * 4000 + '2,"say \\"hi\\",\nplease",b\n'
    assert cells_in(save(tmp_path / "t.csv", text))[4000:] == [["2", 'say "hi",\nplease', "b"]]


def test_a_quote_that_stays_open_past_the_size_limit_loses_no_row(tmp_path, monkeypatch):
    for module in ("text", "formats.quoting"):
        monkeypatch.setattr(f"decision.datasets.{module}.MAX_RECORD_BYTES", 1000)
    table = [["t0", '"Open', "a"], *([f"t{at}", "plain words", "b"] for at in range(1, 200))]
    assert cells_in(save(tmp_path / "t.tsv", "".join("\t".join(row) + "\n" for row in [HEADER, *table]))) == table


@pytest.mark.parametrize(
    ("name", "delimiter", "table"),
    [
        ("t.csv", ",", [["id", "text"], ["3", "It will not start"], ["4", "Steps:\n1,open\n2,crash"]]),
        ("t.tsv", "\t", [["team", "text"], ["sales", "Send a quote"], ["billing", "My bill:\nqty\t3\nprice\t4"]]),
    ],
)
def test_a_list_of_two_columns_inside_a_cell_is_no_rows(tmp_path, name, delimiter, table):
    cases = read_table(save(tmp_path / name, csv_text(table, delimiter=delimiter)), {"team": QUESTIONS["team"]}).cases
    assert [case.request.state for case in cases] == [text for _, text in table[1:]]


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize("ids", [("3", "4", "5", "6"), ("T-1003", "T-1004", "T-1005", "T-1004")])
def test_a_valid_csv_of_two_columns_gains_no_row_from_lines_like_the_next_ids(tmp_path, caplog, delimiter, ids):
    table = [[ids[0], f"Also these:\n{ids[1]}{delimiter}late\n{ids[2]}{delimiter}lost"], [ids[3], "Charged twice"]]
    assert cells_in(save(tmp_path / "t.csv", csv_text([["id", "text"], *table], delimiter=delimiter))) == table
    assert "t.csv:2: the next lines look like rows" in caplog.text


def test_stray_quotes_join_no_rows_of_a_tsv_of_two_columns(tmp_path):
    text = 'team\ttext\nsales\t"Late again\nbilling\tCharged twice\n\tOnly in 27"\n'
    cases = read_table(save(tmp_path / "t.tsv", text), {"team": QUESTIONS["team"]}).cases
    assert [case.request.state for case in cases] == ['"Late again', "Charged twice", 'Only in 27"']


def states_in(path):
    return [case.request.state for case in read_table(path, {"team": QUESTIONS["team"]}).cases]


@pytest.mark.parametrize("delimiter", ",\t")
def test_one_short_row_between_stray_quotes_hides_none_of_the_others(tmp_path, delimiter):
    table = [[f"t{at}", f"Ticket number {at} is here", "other"] for at in range(60)]
    table[5][1], table[50][1], table[20] = '"Late again', 'Only in 27"', table[20][:2]
    text = "".join(delimiter.join(row) + "\n" for row in [["id", "text", "note"], *table])
    assert states_in(save(tmp_path / "t.csv", text)) == [row[1] for row in table]


def test_a_column_of_labels_shows_rows_that_have_no_ids(tmp_path):
    text = 'name;text;team\nAnn;"Late again;sales\nBo;I was charged twice;billing\nCy;It is only in 27";sales\n'
    assert states_in(save(tmp_path / "t.csv", text)) == ['"Late again', "I was charged twice", 'It is only in 27"']


@pytest.mark.parametrize(
    "row",
    [
        ["1001", "Hello, these were charged twice:\n5502,lamp,19.99\n5503,desk", "billing"],
        ["1001", "Hello, this was charged twice:\n5503,desk", "billing"],
        ["Ann", "Late again,mail\nBo,Charged twice,chat\nCy,Only in 27", ""],
    ],
)
def test_a_valid_cell_whose_lines_could_be_rows_stays_whole_and_is_pointed_out(tmp_path, caplog, row):
    table = [["id", "text", "team"], row, ["1002", "The app will not start", "sales"]]
    assert states_in(save(tmp_path / "t.csv", csv_text(table))) == [row[1], table[2][1]]
    assert "t.csv:2: the next lines look like rows" in caplog.text


@pytest.mark.parametrize("columns", ["id text team", "id team text", "text team channel", "id text channel"])
def test_letters_with_commas_lists_and_the_options_names_stay_whole(tmp_path, columns):
    lines = ["Hi, I was charged twice.", "Thanks,", "billing, sales, or technical?", "1, open the app", "It is late."]
    texts = ["\n".join(each) for count in (2, 3) for each in product(lines, repeat=count)]
    rows = [{"id": 1000 + at, "text": text, "team": "sales", "channel": "mail"} for at, text in enumerate(texts)]
    table = [columns.split(), *([row[column] for column in columns.split()] for row in rows)]
    assert states_in(save(tmp_path / "t.csv", csv_text(table))) == texts
