"""Lines and objects that are no rows, and rows that hide inside one."""

import json

import pytest

from decision.support.errors import InputError
from tests.support.tables import QUESTIONS, read_table, save

TEXTS = ["I was charged twice today", "The app will not start", "Please send me a quote"]
ROWS = [f"{at},{text},sales\n" for at, text in enumerate(TEXTS, 1)]
HEADER = "id,text,team\n"


@pytest.fixture
def states(tmp_path):
    def read(content, name="t.csv", **options):
        cases = read_table(save(tmp_path / name, content), {"team": QUESTIONS["team"]}, **options).cases
        return [case.request.state for case in cases]

    return read


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}--,----,----\n{''.join(ROWS)}\n(3 rows affected)\n",
        f"{HEADER}---+------+---\n{''.join(ROWS)}(3 rows)\n".replace(",", " | "),
        "".join(f"| {line.strip().replace(',', ' | ')} |\n" for line in [HEADER, ":--,---,---", *ROWS]),
        f'{HEADER}{ROWS[0]}\ufeff"id","text","team"\n{ROWS[1]}{HEADER}{ROWS[2]}',
    ],
    ids=["sqlcmd", "psql", "markdown", "joined"],
)
def test_rules_and_repeated_headers_are_left_out(states, text):
    assert states(text) == TEXTS


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("id,team,text\n4,sales,It is late again\n", "line 5 .* is a second header"),
        ("id,date,text,team\n4,May,It is late again,sales\n", "line 5 .* is a second header"),
        ("4,Hello team\nit is late again,sales\n5,Where is it now,sales\n", "t.csv:6: .*continue the row above"),
        (",Total,\n", "t.csv:5: this is a row of totals"),
    ],
)
def test_a_line_that_would_be_misread_as_a_row_is_refused(states, tail, message):
    with pytest.raises(InputError, match=message):
        states(HEADER + "".join(ROWS) + tail)


def test_rows_may_be_short_and_may_hold_a_columns_name(states, caplog):
    tail = "4,It is late again\n5,text\nt-6,team,sales\n"
    assert states(HEADER + "".join(ROWS) + tail) == [*TEXTS, "It is late again", "text", "team"]
    assert "WARNING" not in caplog.text


def test_a_last_line_with_text_and_no_id_is_kept_and_pointed_out(states, caplog):
    rows = "".join(f"{text},{at},sales\n" for at, text in enumerate(TEXTS))
    assert states(f"text,id,team\n{rows}\nGenerated on 3 March\n") == [*TEXTS, "Generated on 3 March"]
    assert "t.csv:6: this line has too few cells, and no id" in caplog.text


def test_pages_of_rows_are_pointed_out_and_read_when_named(states, caplog):
    pages = [{"tickets": [{"text": text} for text in part]} for part in (TEXTS[:2], [], TEXTS[2:])]
    assert len(states(pages, "t.jsonl")) == 3
    assert "holds a list under 'tickets'" in caplog.text
    assert states(pages, "t.jsonl", sheet="tickets") == TEXTS
    with pytest.raises(InputError, match=r"t\.jsonl:4: there is no list of rows under 'tickets'"):
        states([*pages, {"error": "too many requests"}], "t.jsonl", sheet="tickets")


def test_a_json_file_of_one_list_of_texts_has_a_row_for_each(states):
    assert states(json.dumps({"texts": TEXTS}), "t.json") == TEXTS
    assert states(json.dumps({"state": TEXTS}), "t.json") == states([{"texts": TEXTS}], "t.jsonl") == [TEXTS]


def test_text_under_a_key_that_comes_late_is_pointed_out(states, caplog):
    states(
        [*({"subject": f"About my order {at}"} for at in range(200)), {"subject": "Hi", "body": TEXTS[0]}], "t.jsonl"
    )
    assert "t.jsonl:201: 'body' holds text, but is not read" in caplog.text


@pytest.mark.parametrize("earlier_pages", [0, 1])
def test_a_list_that_is_cut_short_never_gives_its_first_rows_alone(states, earlier_pages):
    page = json.dumps({"tickets": [{"text": text} for text in TEXTS]})
    with pytest.raises(InputError, match="not valid JSON"):
        states(f"{page}\n" * earlier_pages + page[:-20], "t.json", sheet="tickets")
    with pytest.raises(InputError, match="not valid JSON"):
        states(json.dumps({"texts": TEXTS})[:-10], "t.json")
