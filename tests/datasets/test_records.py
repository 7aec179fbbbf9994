import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from decision.datasets import text
from decision.datasets.records import read_records
from decision.support.errors import InputError, LimitError
from decision.support.limits import MAX_RECORD_BYTES
from tests.support.tables import csv_text, save

AWKWARD = st.text('a é"\\,;\n[]{}', max_size=10)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("records")


def in_pieces(path, size):
    """The rows, when lines come in pieces so small that any character may end one."""
    pieces = text.Text.pieces

    def small(self):
        return (piece[at : at + size] for piece in pieces(self) for at in range(0, len(piece), size))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text.Text, "pieces", small)
        return [record.error or dict(record.fields) for record in read_records(path)]


@given(st.lists(st.tuples(AWKWARD, AWKWARD), max_size=4), st.sampled_from(",;\t"), st.integers(1, 9))
def test_csv_rows_split_where_the_csv_module_joined_them(folder, cells, delimiter, size):
    table = [["id", "a", "b"], *[[str(index), *row] for index, row in enumerate(cells)]]
    rows = in_pieces(save(folder / "t.csv", csv_text(table, delimiter=delimiter)), size)
    assert [list(row.values()) for row in rows] == table[1:]


@given(
    st.lists(st.dictionaries(AWKWARD, AWKWARD | st.lists(AWKWARD, max_size=2), max_size=2), max_size=4),
    st.sampled_from([None, 1]),
    st.integers(1, 9),
)
def test_an_array_splits_into_its_elements(folder, rows, indent, size):
    assert in_pieces(save(folder / "t.json", json.dumps(rows, indent=indent, ensure_ascii=False)), size) == rows


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("t.jsonl", '{"a": 1}\r\n\r\n\ufeff{"a": 2}', [1, 3]),
        ("t.jsonl", '{\n "a": 1\n}\n{\n "a": 2\n}\n', [1, 4]),
        ("t.jsonl", '[\n{"a": 1},\n\n{"a": 2}\n]', [2, 4]),
        ("t.json", '{"a": 1}\n{"a": 2}\n', [1, 2]),
        ("t", '{"a": 1}\n{"a": 2}\n', [1, 2]),
    ],
)
def test_the_content_decides_between_lines_and_an_array(tmp_path, name, content, lines):
    records = list(read_records(save(tmp_path / name, content)))
    assert [(r.place, r.fields) for r in records] == [(f"{name}:{n}", {"a": a}) for a, n in enumerate(lines, 1)]


@pytest.mark.parametrize("content", ['[{"a": 1}, {"a": ', '[{"a": 1}', '[{"a": 1}]]'])
def test_an_array_that_is_cut_short_or_unbalanced_is_refused(tmp_path, content):
    with pytest.raises(InputError, match="not valid JSON"):
        list(read_records(save(tmp_path / "t.json", content)))


def test_tsv_with_no_quoting_keeps_its_quotes(tmp_path):
    records = read_records(save(tmp_path / "t.tsv", 'id\ttext\n1\t"Hi" she said\n2\ta 5" disk\n'))
    assert [record.fields["text"] for record in records] == ['"Hi" she said', 'a 5" disk']


@pytest.mark.parametrize(
    ("name", "before", "filler", "after"),
    [
        ("t.jsonl", '{"id": "1"}\n{"id": "2", "text": "', "x", '"}\n{"id": "3"}\n'),
        ("t.json", '[{"id": "1"}, {"id": "2", "text": "', "x", '"}, {"id": "3"}]'),
        ("t.csv", 'id,text\n1,a\n2,"', 'log, ""line""' + "." * 4000 + "\n", '"\n3,c\n'),
    ],
    ids=["jsonl", "json", "csv"],
)
def test_a_giant_row_is_refused_by_itself_in_bounded_memory(tmp_path, name, before, filler, after):
    path = save(tmp_path / name, before + filler * (3 * MAX_RECORD_BYTES // len(filler)) + after)
    tracemalloc.start()
    try:
        first, giant, last = read_records(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        path.unlink()
    assert (first.fields["id"], last.fields["id"]) == ("1", "3")
    assert isinstance(giant.error, LimitError)
    assert peak < 1.5 * MAX_RECORD_BYTES
