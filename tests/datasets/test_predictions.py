import json
import math
import os
import signal
import sys

import pytest

from decision.datasets import meanwhile
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.datasets.predictions import read_predictions
from decision.datasets.records import read_records
from decision.support.errors import InputError
from tests.support.tables import save

TEAM = {"criteria": ["billing", "sales", "technical"]}
WIDE = {"criteria": [f"o{at}" for at in range(20)]}
NOUL = {"type": "noul", "instructions": "Angry?"}
STARS = {"type": "score", "criteria": ["1", "2", "3"]}
ANSWER = {"type": "choice", "choice": "sales", "probabilities": {"sales": 0.7, "technical": 0.1, "billing": 0.2}}


@pytest.fixture(params=["here", "packed"])
def read(tmp_path, request):
    """Also as a second process hands the rows over, with their numbers packed."""

    def packed(record):
        meanwhile._pack(record.fields, {})
        return record

    def run(*rows, question=TEAM):
        (tmp_path / "data.jsonl").write_text(json.dumps({"id": "7", "state": "text", "questions": {"q": question}}))
        path = tmp_path / "answers.jsonl"
        path.write_text("".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows))
        records = map(packed, read_records(path)) if request.param == "packed" else None
        return read_predictions(str(path), read_dataset(str(tmp_path / "data.jsonl"), DataOptions()), records)

    return run


@pytest.mark.parametrize(
    "row",
    [
        {"id": 7, "answers": {"q": ANSWER}, "usage": {}},
        {"id": "7", "pred": {"q": ANSWER}},
        {"id": "7", "pred": ANSWER},
        {"task_id": "7", "probs": ANSWER["probabilities"]},
        {"task_id": "7", "probs": {"Sales": 0.7, " billing": 0.2, "technical": 0.1}},
    ],
)
def test_every_shape_gives_probabilities_in_the_questions_order(read, row):
    assert read(row).by_case["7"]["q"] == pytest.approx([0.2, 0.7, 0.1])


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        (NOUL, {"noul": 0.2}, [0.2, 0.8]),
        (NOUL, {"probabilities": {"yes": "0.2", "no": "0.8"}}, [0.2, 0.8]),
        (NOUL, {"probabilities": {"false": 0.8, "true": 0.2}}, [0.2, 0.8]),
        (STARS, {"probabilities": {"2": 0.5, "1": 0.3, "0": 0.2}}, [0.2, 0.3, 0.5]),
        (STARS, {"probabilities": {"1": 0.2, "2": 0.3, "3": 0.5}}, [0.2, 0.3, 0.5]),
        (STARS, {"legend": {"0": "1", "1": "2", "2": "3"}, "probabilities": {"1": 0.2, "2": 0.8}}, [0, 0.2, 0.8]),
        (STARS, {"legend": {"0": "3", "1": "2", "2": "1"}, "probabilities": {"0": 0.9, "1": 0.1}}, [0, 0.1, 0.9]),
        (STARS, {"legend": [3, 2, 1], "probabilities": {"0": 0.7, "1": 0.1, "2": 0.2}}, [0.2, 0.1, 0.7]),
        (STARS, {"legend": {"0": "bad", "1": "fair", "2": "good"}, "probabilities": {"2": 1}}, [0, 0, 1]),
        (TEAM, {"probabilities": {"sales": 1}}, [0, 1, 0]),
        (WIDE, {"probabilities": {"o0": 0.95}}, [0.95] + [0] * 19),
    ],
)
def test_other_spellings_and_rounded_zeros_are_read(read, question, answer, expected):
    found = read({"id": "7", "pred": {"q": answer}}, question=question).by_case["7"]["q"]
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"probs": {"billing": 0.5, "sales": 0.3, "technical": 0.1}}, "sum to 0.9"),
        ({"probs": {"billing": 0.9, "sales": 0.9}}, "sum to 1.8"),
        ({"probs": {"billing": 0}}, "sum to 0"),
        ({"probs": {"billing": 1.2, "sales": -0.2}}, "not a number from 0 to 1"),
        ({"probs": {"billing": "n/a", "sales": 1}}, "not a number from 0 to 1"),
        ({"probs": {"billing": math.nan, "sales": 1}}, "not a number from 0 to 1"),
        ({"probs": {"billing": 1, "sales": math.nan}}, "not a number from 0 to 1"),
        ({"probs": {"billing": 1, "sales": 0.1, "technical": -0.1}}, "not a number from 0 to 1"),
        ({"probs": {"biling": 1}}, "Did you mean 'billing'?"),
        ({"probs": None}, "no answers"),
        ({"pred": {"q": {"choice": "sales"}}}, "no probabilities"),
        ({"pred": {"q": {"type": "noul", "noul": 1}}}, "is a 'noul'"),
        ({"pred": {"other": ANSWER}}, "no answer to 'q'"),
        ({"error": "too long."}, "too long."),
    ],
)
def test_an_unusable_answer_is_a_failed_one(read, fields, cause):
    assert cause in read({"id": "7", **fields}).by_case["7"]["q"]


def test_the_model_is_named_and_strangers_are_listed(read):
    found = read({"id": "7", "model": "theirs", "pred": ANSWER}, {"id": "8", "pred": ANSWER})
    assert (found.model, found.unmatched) == ("theirs", ("8",))


def test_unusable_rows_refuse_the_file_by_line(read):
    good = {"id": "7", "pred": ANSWER}
    with pytest.raises(InputError, match=r"(?s)4 bad rows.*:2: the id '7' is also.*:3: .*no 'id'.*:4: .*JSON.*:5: "):
        read(good, good, {"pred": ANSWER}, "{", {"id": "9", "state": "text"})


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"id": "007", "pred": ANSWER}, "Its first is '007', and the data's is '7'"),
        ({"id": "7", "q_answer": "sales", "q_probability": 0.7, "decision_error": ""}, r"--out FILE\.jsonl"),
    ],
)
def test_the_wrong_file_is_recognised(read, row, message):
    with pytest.raises(InputError, match=message):
        read(row)


@pytest.mark.parametrize("legend", [{"0": "a", "1": "b"}, {"0": "3", "1": "2", "2": "x"}])
def test_a_legend_of_other_levels_fails_the_answer(read, legend):
    answer = {"legend": legend, "probabilities": {"0": 0.5, "1": 0.5}}
    assert "has other levels" in read({"id": "7", "pred": answer}, question=STARS).by_case["7"]["q"]


@pytest.mark.parametrize(("other", "expected"), [("0", [0, 0, 1]), ("3", [0, 1, 0]), ("1", None)])
def test_keys_that_could_be_indices_or_levels_go_by_the_files_other_rows(tmp_path, other, expected):
    data = save(tmp_path / "d.jsonl", [{"id": key, "state": key, "questions": {"q": STARS}} for key in "ab"])
    answers = save(tmp_path / "a.jsonl", [{"id": "a", "probs": {"2": 1}}, {"id": "b", "probs": {other: 1}}])
    found = read_predictions(str(answers), read_dataset(str(data), DataOptions())).by_case["a"]["q"]
    assert found == pytest.approx(expected) if expected else "could be indices or levels" in found


def test_each_row_may_order_its_options_and_its_probabilities_anew(tmp_path):
    shares, orders = {"a": 0.25, "b": 0.75}, [(asked, given) for asked in ("ab", "ba") for given in ("ab", "ab", "ba")]
    cases = [{"id": at, "state": "s", "questions": {"q": {"criteria": [*each[0]]}}} for at, each in enumerate(orders)]
    answers = [{"id": at, "probs": {key: shares[key] for key in each[1]}} for at, each in enumerate(orders)]
    dataset = read_dataset(str(save(tmp_path / "d.jsonl", cases)), DataOptions())
    found = read_predictions(str(save(tmp_path / "a.jsonl", answers)), dataset).by_case
    assert [list(each["q"]) for each in found.values()] == [[shares[key] for key in asked] for asked, _ in orders]


def test_tags_are_read_from_packed_numbers(read):
    tags = {"type": "multi", "instructions": "What is wrong?", "criteria": ["late", "broken"]}
    found = read({"id": "7", "answers": {"q": {"probabilities": {"broken": 0.25, "late": 1}}}}, question=tags).by_case[
        "7"
    ]
    assert {name: list(p) for name, p in found.items()} == {"q.late": [1, 0], "q.broken": [0.25, 0.75]}


@pytest.mark.parametrize(
    ("last", "is_packed"),
    [(b'{"id": "z", "probs": {"a": 1}}', True), (b'{"id": "z", "id": "y"}', False), (b'{"id": "caf\xe9"}', False)],
    ids=["clean", "a bad row", "a warning"],
)
def test_a_second_process_gives_the_same_rows_or_leaves_the_file_to_this_one(
    tmp_path, monkeypatch, caplog, last, is_packed
):
    monkeypatch.setattr(meanwhile, "_WORTHWHILE_BYTES", 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    lines = "".join(json.dumps({"id": at, "probs": {"a": at / 600, "b": 1 - at / 600}}) + "\n" for at in range(600))
    path = str(save(tmp_path / "p.jsonl", lines.encode() + last))
    with meanwhile.records_meanwhile(path) as records:
        found, said = list(records), caplog.text
    expected = list(read_records(path))
    for record in expected if is_packed else ():
        record.fields["probs"] = meanwhile.packed_numbers(record.fields["probs"])
    assert [(e.place, e.fields, str(e.error)) for e in found] == [(e.place, e.fields, str(e.error)) for e in expected]
    assert ("not UTF-8" in said) == (b"caf" in last)


@pytest.fixture
def rows_meanwhile(tmp_path, monkeypatch):
    """The ids and faults of 600 rows and a ``last``, in a file that counts as large."""
    monkeypatch.setattr(meanwhile, "_WORTHWHILE_BYTES", 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")

    def run(last=""):
        lines = "".join(json.dumps({"id": at, "probs": {"a": 1}}) + "\n" for at in range(600))
        with meanwhile.records_meanwhile(str(save(tmp_path / "p.jsonl", (lines + last).encode()))) as records:
            return ["bad" if record.error else record.fields["id"] for record in records]

    return run


@pytest.mark.skipif(not hasattr(signal, "SIGCHLD"), reason="Windows has no SIGCHLD")
def test_a_second_process_that_gave_up_is_noticed_without_its_exit_status(rows_meanwhile):
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert rows_meanwhile("{oops") == [*range(600), "bad"]
    finally:
        signal.signal(signal.SIGCHLD, before)


@pytest.mark.parametrize("code", ["print('hello', flush=True)", "print('hello')", "import os; os._exit(0)"])
def test_what_else_runs_in_the_second_process_changes_no_row(rows_meanwhile, tmp_path, monkeypatch, code):
    (tmp_path / "sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert rows_meanwhile() == list(range(600))


@pytest.mark.parametrize(("name", "value"), [("executable", None), ("frozen", True)])
def test_an_embedded_or_frozen_python_starts_no_process(rows_meanwhile, monkeypatch, name, value):
    monkeypatch.setattr(sys, name, value, raising=False)
    monkeypatch.delattr(meanwhile.subprocess, "Popen")
    assert rows_meanwhile() == list(range(600))


def test_true_and_false_count_as_one_and_zero_for_tags_too(read):
    tags = {"type": "multi", "instructions": "What is wrong?", "criteria": ["late", "broken"]}
    found = read({"id": "7", "answers": {"q": {"probabilities": {"late": True, "broken": False}}}}, question=tags)
    assert [list(p) for p in found.by_case["7"].values()] == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("row", "is_stale"), [({"state": "another text"}, True), ({"state": " Text"}, False), ({"body": "other"}, False)]
)
def test_an_answer_to_another_text_under_the_same_id_has_failed(read, row, is_stale):
    found = read({"id": "7", "pred": ANSWER, "row": row}).by_case["7"]["q"]
    assert "has another text" in found if is_stale else list(found) == [0.2, 0.7, 0.1]
