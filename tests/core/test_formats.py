import json
from dataclasses import fields

import pytest

from decision import Choice, Noul, Score
from decision.core.formats import FORMATS
from decision.core.wire_questions import parse_question
from decision.loading.options import ModelOptions
from tests.support.data import outside_data


def render(name, state, question):
    chosen = FORMATS[name]
    return chosen.render(chosen.render_state(state), question, question.options)


def test_the_worked_startlux_prompts_render_byte_for_byte():
    lines = outside_data("requests/startlux-prompts.jsonl").read_text(encoding="utf-8").splitlines()
    assert len(lines) == 5
    for row in map(json.loads, lines):
        assert render("startlux", row["state"], parse_question(row["question"])).messages[1].content == row["user"]


def test_a_whole_startlux_prompt():
    question = Choice(instructions=" Next? ", criteria={"hold_on": "Hold-on", "ship": "Send it", "ask": {"é": 1}})
    prompt = render("startlux", {"né": [1, None]}, question)
    assert [(message.role, message.content) for message in prompt.messages] == [
        (
            "system",
            "Apply the criterion to the evidence. Choose exactly one listed option. Answer with its letter only.",
        ),
        (
            "user",
            'Evidence:\n{"né": [1, null]}\n\nQuestion: Next?\nOptions:\nA) hold_on\nB) ship: Send it\nC) ask: {"é": 1}',
        ),
    ]
    assert prompt.labels == ("A", "B", "C")


@pytest.mark.parametrize(
    ("question", "lines"),
    [
        (Choice(criteria={"A.": "x", "Option 12": "y", "(7)": "z"}), "A) x\nB) y\nC) z"),
        (Choice(criteria={"a": "x", "b": None}), "A) a: x\nB) b"),
        (Choice(criteria={"a": "x", "1234": "y"}), "A) a: x\nB) 1234: y"),
        (Score(criteria=["low", "high"]), "A) 0: low\nB) 1: high"),
        (Noul(criteria={"false": "shut"}), "A) yes\nB) no: shut"),
    ],
)
def test_ids_are_hidden_only_when_all_are_bare_and_described(question, lines):
    assert render("startlux", "s", question).messages[1].content.endswith(f"Options:\n{lines}")


@pytest.mark.parametrize("state", [None, {}, [], " \n"])
def test_a_blank_state(state):
    assert FORMATS["startlux"].render_state(state) == "(none)"


def test_arrays_of_eight_are_indexed_at_any_depth():
    shown = json.loads(FORMATS["startlux"].render_state({"short": [0] * 7, "deep": [[{"k": 1}] + [0] * 7]}))
    assert shown["short"] == [0] * 7
    assert list(shown["deep"][0][0].items()) == [("_index", 0), ("k", 1)]
    assert shown["deep"][0][7] == {"_index": 7, "value": 0}


def test_the_plain_format_writes_json_without_braces():
    state = {"order": {"id": 7, "paid": True, "tags": ["a", "b"], "note": {}}, "items": [{"name": "lamp"}]}
    (message,) = render("plain", state, Noul(instructions="Paid?")).messages
    assert message.content == (
        "order.id: 7\norder.paid: true\norder.tags: a, b\norder.note: (none)\nitems.1.name: lamp\n\n"
        "Question: Paid?\nOptions:\nA) yes\nB) no\nAnswer:"
    )


def test_every_format_can_be_chosen():
    (option,) = (each for each in fields(ModelOptions) if each.name == "prompt")
    assert option.metadata["choices"] == ("auto", *FORMATS)
