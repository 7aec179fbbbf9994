import json

import pytest

from decision.core.requests import parse_request
from decision.datasets.documents import read_document, read_questions
from decision.support.errors import InputError, LimitError
from decision.support.limits import MAX_RECORD_BYTES
from tests.support.tables import QUESTIONS, save


def test_yaml_options_stay_the_words_that_were_written(tmp_path):
    text = "a:\n  criteria: [yes, no, on, true, 1.10, 007, 2024-01-01, 12:30]\nb:\n  criteria: {off: , null: x, 1: y}\n"
    questions = read_questions(save(tmp_path / "q.yaml", text))
    assert questions["a"].option_ids == ("yes", "no", "on", "true", "1.10", "007", "2024-01-01", "12:30")
    assert questions["b"].option_ids == ("off", "null", "1")


def test_yaml_options_keep_their_names_and_order_which_are_in_the_fingerprint(tmp_path):
    text = "a: {criteria: &a {x:, y:}}\nb: {criteria: &b {z:, v:}}\nc: {criteria: {w:, <<: [*a, *b]}}\n"
    assert read_questions(save(tmp_path / "q.yaml", text))["c"].option_ids == ("x", "y", "z", "v", "w")


def test_a_yaml_document_has_the_types_of_json_and_no_others(tmp_path):
    text = "base: &b {n: 3, f: 0.5}\nmore: {<<: *b, f: 1e-3}\nrest: [true, ~, '4', no, 00417, 2024-01-01]\n"
    assert read_document(save(tmp_path / "d.yml", text)) == {
        "base": {"n": 3, "f": 0.5},
        "more": {"n": 3, "f": 0.001},
        "rest": [True, None, "4", "no", "00417", "2024-01-01"],
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_any_ordinary_encoding_gives_the_same_document(tmp_path, encoding):
    assert read_document(save(tmp_path / "d.json", '{"a":\r\n "café €"}'.encode(encoding))) == {"a": "café €"}


def test_a_large_yaml_file_is_read_as_a_small_one_is(tmp_path):
    text = "b: &b {n: 3, t: 12:30}\nm: {<<: *b, q: '4', e: }\nl: [no, 007, ~, 1e-3]\n"
    small = read_document(save(tmp_path / "small.yaml", text))
    assert read_document(save(tmp_path / "large.yaml", text + "# padding\n" * 10_000)) == small


def test_too_many_values_are_refused_before_the_rest_is_parsed(tmp_path):
    with pytest.raises(LimitError, match="more than 200,000 values"):
        read_document(save(tmp_path / "d.yaml", "- a\n" * 400_001 + "}not yaml"))


def test_questions_may_be_inside_a_request_or_be_called_questions(tmp_path):
    request = save(tmp_path / "r.json", json.dumps({"state": "x", "questions": QUESTIONS}))
    assert list(read_questions(request)) == list(QUESTIONS)
    named = save(tmp_path / "n.json", json.dumps({"questions": {"criteria": {"one": None, "many": None}}}))
    assert read_questions(named)["questions"].option_ids == ("one", "many")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("q.json", '{"a": {"type": "noul"}, "a": {"type": "noul"}}', "q.json: the key 'a' appears twice"),
        ("q.yaml", "a:\n  criteria:\n    x: 1\n    x: 2\n", "q.yaml: line 4: the key 'x' appears twice"),
        ("q.yaml", "a:\n\tb: 1\n", "not valid YAML.*line 2"),
        ("q.yaml", "a: 1\n---\nb: 2\n", "single document"),
        ("q.yaml", "a:\n  type: chioce\n", "q.yaml: questions.a.type: 'chioce'"),
        ("q.json", " \n", "q.json: the file is empty"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_questions(save(tmp_path / name, text))


_DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    "text",
    [_DOUBLING, "&a [*a]", "a: " + "[" * 600, "- " * 100_000, " " * MAX_RECORD_BYTES + "a"],
    ids=["aliases", "cycle", "depth", "great depth", "size"],
)
def test_a_document_past_a_limit_is_refused(tmp_path, text):
    with pytest.raises(LimitError):
        read_document(save(tmp_path / "d.yaml", text))


@pytest.mark.parametrize("level", ["0.50", "1.0", "True", "1e-3", "007"])
def test_a_question_has_one_fingerprint_in_a_questions_file_and_in_a_request(tmp_path, level):
    path = tmp_path / "request.yaml"
    path.write_text(f"state: {{total: 0.50}}\nquestions:\n  odds: {{type: score, criteria: [0, {level}]}}\n")
    request = parse_request(read_document(path))
    assert request.state == {"total": 0.5}
    assert request.questions["odds"].criteria == ["0", level]
    assert request.questions["odds"].fingerprint == read_questions(path)["odds"].fingerprint


@pytest.mark.parametrize("padding", ["", "#" * 70_000], ids=["short", "long enough for libyaml"])
def test_yaml_between_braces_reads_as_it_was_meant_or_says_why_not(tmp_path, caplog, padding):
    def read(text):
        return read_questions(save(tmp_path / "q.yaml", f"{text}\n{padding}"))["a"]

    question = read("a: {instructions: Is it fraud? Say so, criteria: {yes?: Is it?, not at all: }}")
    assert (question.instructions, question.criteria) == ("Is it fraud? Say so", {"yes?": "Is it?", "not at all": None})
    assert not caplog.text
    for text, message in {
        "{instructions: Is it fraud?}": "has no name",
        "a: {instructions: Is it fraud?}": "give it the type 'noul'",
        "a: {type: noul, instructions: Is it fraud, really?}": "line 1: a comma cuts 'really\\?' off 'Is it fraud'",
        "a: {criteria: {billing: Charges, refunds and fees, sales: Quotes}}": "cuts 'refunds and fees' off",
        "a: {type: rank, instructions: Does {candidate} fit?}": "bracket in quotes",
    }.items():
        with pytest.raises(InputError, match=message):
            read(text)
    assert read("a: {criteria: {billing: Charges, other}}").option_ids == ("billing", "other")
    assert "a comma cuts 'other' off 'Charges'" in caplog.text
