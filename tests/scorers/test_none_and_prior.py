"""StartLux's "None of the above" and ruling's prior, from the prompt to the files that commands write."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from decision import Choice, Decider, InputError, ModelError, Noul, load
from decision.core.calibration import Calibration
from decision.core.formats import FORMATS
from decision.core.provenance import Provenance, WideChoice
from decision.core.requests import parse_request
from decision.core.scores import Temperatures
from decision.core.seams import Backend, Reading, Runtime
from decision.core.wire_questions import parse_question
from decision.datasets.documents import read_questions
from decision.scorers.cascade import CascadeScorer, Member
from decision.scorers.letters import LetterScorer
from decision.scorers.readout import Readout
from tests.support.mock_hosts import mock_host
from tests.support.models import tiny_model
from tests.support.scorers import KeywordScorer, use_scorer

NONE = "None of the above"
TEAM = {"instructions": "Which?", "criteria": ["a", "b"]}
STORED = Path(__file__).parents[1] / "compatibility" / "format-1"


class LineBackend(Backend):
    """A line's logit is its merit, or 0, plus the favour of its place. The state may give merits, as JSON."""

    runtime = Runtime("lines")

    def __init__(self, merits, favour, max_labels):
        self.merits, self.favour, self.max_labels = merits, favour, max_labels
        self.texts, self.shown = [], []

    def read(self, prompts):
        return [self._read(prompt.messages[-1].content) for prompt in prompts]

    def _read(self, text):
        lines = re.findall(r"^[A-Z]\) (.+)", text, re.MULTILINE)
        self.texts.append(text)
        self.shown.append(lines)
        merits = self.merits | json.loads(found[0]) if (found := re.search(r"\{.*\}", text)) else self.merits
        logits = np.array([merits.get(line, 0) for line in lines], np.float32)
        logits[: len(self.favour)] += self.favour[: len(lines)]
        return Reading(logits, 10)


def scorer(merits=None, *, favour=(), max_labels=26, temperature=1.0, prompt="startlux", **readout):
    backend, temperatures = LineBackend(merits or {}, favour, max_labels), Temperatures({"choice": temperature})
    settings = Readout(FORMATS[prompt], max_labels, **readout)
    return LetterScorer("m", backend, settings, temperatures, lambda: Provenance(model="m", weights="0"))


def ask(model, question, state="s"):
    return Decider(model).decide(state, {"q": question}).answers["q"]


def test_none_is_read_after_the_temperature_and_the_options_sum_to_one_without_it():
    model = scorer({"a": 1, "b": 2, NONE: 3}, temperature=2)
    checked, allowed, plain = (ask(model, TEAM | each) for each in ({"none_check": True}, {"allow_none": True}, {}))
    assert checked.none_probability == pytest.approx(softmax([0.5, 1, 1.5])[2])
    assert list(checked.probabilities.values()) == pytest.approx(softmax([0.5, 1]))
    assert (checked.choice, allowed.choice, allowed.option) == ("b", None, "b")
    assert allowed.to_wire() == checked.to_wire() | {"choice": None}
    assert checked.to_wire().keys() - plain.to_wire().keys() == {"none_probability"}
    assert model.backend.shown == [["a", "b", NONE], ["a", "b", NONE], ["a", "b"]]


def test_a_tie_goes_to_the_listed_option_and_a_single_option_is_read():
    answer = ask(scorer(), Choice(criteria=["a"], allow_none=True))
    assert (answer.choice, answer.none_probability) == ("a", pytest.approx(0.5))


def test_bare_ids_stay_hidden_and_the_option_stays_last_in_every_order():
    model = scorer({NONE: 1}, rotations=2)
    answer = ask(model, Choice(criteria={"1": "red", "2": "blue"}, none_check=True))
    assert model.backend.shown == [["red", "blue", NONE], ["blue", "red", NONE]]
    assert answer.none_probability == pytest.approx(softmax([0, 0, 1])[2])


@pytest.mark.parametrize("recurse", [True, False])
@pytest.mark.parametrize(("count", "labels"), [(25, 26), (26, 26), (300, 26), (5, 5), (6, 2)])
def test_it_joins_only_a_wide_choices_final_which_has_room_for_it(count, labels, recurse):
    model = scorer({"o3": 5, NONE: 6}, max_labels=labels, wide_choice=WideChoice(recurse=recurse))
    question = Choice(criteria=[f"o{n}" for n in range(count)], allow_none=True)
    answer = ask(model, question)
    *earlier, final = model.backend.shown
    assert bool(earlier) == (count >= labels)
    assert (final[-1], len(final) <= labels, any(NONE in lines for lines in earlier)) == (NONE, True, False)
    assert (answer.choice, answer.option, len(answer.probabilities)) == (None, "o3", count)
    assert sum(answer.probabilities.values()) == pytest.approx(1)


def test_a_request_sets_it_for_the_choices_that_do_not_set_their_own():
    questions = {"a": TEAM, "b": TEAM | {"allow_none": False}, "c": {"type": "noul", "allow_none": True}}
    asked = parse_request({"state": "s", "questions": questions, "allow_none": True, "none_check": None}).questions
    assert [(bool(q.allow_none), q.checks_none) for q in asked.values()] == [(True, True), *[(False, False)] * 2]
    assert parse_question(asked["a"].to_wire()) == asked["a"]
    assert asked["b"].fingerprint == parse_question(TEAM).fingerprint != asked["a"].fingerprint


@pytest.mark.parametrize(
    ("request_fields", "question", "place"),
    [
        ({"none_check": "yes"}, TEAM, "none_check"),
        ({}, TEAM | {"allow_none": 1}, "questions.q.allow_none"),
        ({"none_check": True}, {"criteria": ["a", "none_of_the_above"]}, "questions.q.criteria"),
    ],
)
def test_what_cannot_be_asked_is_refused_with_its_place(request_fields, question, place):
    with pytest.raises(InputError, match=f"^{place}:"):
        parse_request({"state": "s", "questions": {"q": question}, **request_fields})


@pytest.mark.parametrize("model", [KeywordScorer, lambda: scorer(prompt="basal-2")])
def test_a_model_that_cannot_be_offered_it_refuses(model):
    with pytest.raises(InputError, match="cannot be offered 'None of the above'"):
        ask(model(), TEAM | {"none_check": True})


def test_a_head_does_not_answer_in_its_place():
    with load(STORED / "model", adapter=STORED / "heads") as decider:
        questions = {n: parse_question(q) for n, q in json.loads((STORED / "questions.json").read_text()).items()}
        name = next(
            n
            for n, q in questions.items()
            if q.type == "choice" and q.fingerprint in decider.scorer.info.questions_with_heads
        )
        response = decider.decide("s", {name: replace(questions[name], none_check=True)})
    assert 0 < response.answers[name].none_probability < 1
    assert "no_head" in [warning.code for warning in response.warnings]


def test_a_cascade_counts_doubt_about_none_and_keeps_each_models_probability():
    first = scorer(temperature=2)
    cascade = CascadeScorer(Member(first, first.info.temperatures), Member(scorer({"b": 50}), Temperatures()), 0.9)
    question = TEAM | {"allow_none": True}
    sure = ask(cascade, question, {NONE: 10})
    assert (sure.choice, sure.none_probability) == (None, pytest.approx(softmax([0, 0, 5])[2]))
    assert ask(cascade, question, {"a": 20, NONE: 20}).choice == "b"


@pytest.mark.parametrize("given", [0.75, None])
def test_a_systemone_server_is_asked_for_it_and_must_give_it(given):
    def reply(seen):
        wire = {"noul": 0.5, "probabilities": {"a": 0.6, "b": 0.4}, "none_probability": given}
        return {"answers": dict.fromkeys(seen.body["questions"], wire)}

    with mock_host(reply) as host, load("typesafe:", url=host.url) as decider:
        (response,) = decider.decide_batch([("s", {"q": TEAM | {"none_check": True}})], return_errors=True)
    assert host.seen[-1].body["questions"]["q"]["allow_none"] is True
    if given is None:
        assert isinstance(response, ModelError)
    else:
        assert (response.answers["q"].choice, response.answers["q"].none_probability) == ("a", pytest.approx(0.75))


def write_files(**setting):
    Path("q.json").write_text(json.dumps({"team": TEAM | setting}))
    rows = [
        {"state": {"a" if n % 2 else "b": 9, "n": n}, "labels": {"team": "a" if n % 2 else "b"}} for n in range(160)
    ]
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "rows.jsonl", "--questions", "q.json"


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("team: {criteria: [a, b], allow_none: true}", True),
        ("team: {criteria: [a, b], allow_none: False}", False),
        ("allow_none: true\nquestions: {team: {criteria: [a, b]}}", True),
        ('{"allow_none": true, "questions": {"team": {"criteria": ["a", "b"]}}}', True),
    ],
)
def test_a_questions_file_sets_it_on_a_choice_or_on_its_request(tmp_path, text, allowed):
    (tmp_path / "questions").write_text(text)
    question = read_questions(tmp_path / "questions")["team"]
    assert (question.allow_none, question.checks_none) == (allowed, allowed)


def test_batch_keeps_it_in_its_progress_and_refuses_a_table(cli, monkeypatch):
    backend = use_scorer(monkeypatch, scorer({NONE: 10})).backend
    outputs = []
    for setting in ("none_check", "allow_none"):
        assert cli("batch", *write_files(**{setting: True}), "--out", "out.jsonl").exit_code == 0
        outputs.append(json.loads(Path("out.jsonl").read_text().splitlines()[0])["answers"]["team"])
    assert len(backend.shown) == 160
    assert outputs[0]["none_probability"] == pytest.approx(softmax([0, 9, 10])[2])
    assert (outputs[0]["choice"], outputs[1]) == ("b", outputs[0] | {"choice": None})
    table = cli("batch", *write_files(none_check=True), "--out", "out.csv")
    assert (table.exit_code, "Write JSONL" in table.stderr) == (2, True)

    Path("own.jsonl").write_text(json.dumps({"state": "s", "questions": {"q": TEAM}, "allow_none": True}))
    assert json.loads(cli("batch", "own.jsonl", "--out", "-").stdout)["answers"]["q"]["choice"] is None
    assert (
        "no listed option  (confidence 0.00, none of the above 100.0%)" in cli("ask", "--request", "own.jsonl").stdout
    )


def test_only_none_check_can_be_evaluated_and_certified_and_neither_trained(cli, monkeypatch):
    model = use_scorer(monkeypatch, scorer({NONE: 1}))
    refused = cli("eval", *write_files(allow_none=True), "--out", "run")
    assert (refused.exit_code, "Use none_check" in refused.stderr) == (2, True)
    assert cli("eval", *write_files(none_check=True), "--out", "run").exit_code == 0
    assert all(lines[-1] == NONE for lines in model.backend.shown)
    assert cli("calibrate", "run", "--max-error", 0.05).exit_code == 0
    decider = Decider(model, Calibration.model_validate_json(Path("calibration.json").read_text()), 0.05)
    asked = {"checked": TEAM | {"none_check": True}, "allowed": TEAM | {"allow_none": True}, "plain": TEAM}
    answers = decider.decide({"a": 20}, asked).answers
    assert [each.reason for each in answers.values()] == [None, "uncertified", "uncertified"]


def test_training_refuses_it(cli):
    refused = cli("train", *write_files(none_check=True), "--model", tiny_model(), "--out", "heads")
    assert (refused.exit_code, "no label would teach" in refused.stderr) == (2, True)


def test_the_prior_is_asked_once_for_each_count_and_divided_out():
    model = scorer({"a": np.log(0.6 / 0.75), "b": np.log(0.4 / 0.25)}, favour=np.log([0.75, 0.25]), prior_debias=True)
    for _ in range(2):
        response = Decider(model).decide("s", {"q": TEAM, "r": Noul(), "s": {"criteria": ["x", "y", "z"]}})
    assert list(response.answers["q"].probabilities.values()) == pytest.approx([1 / 3, 2 / 3])
    assert response.answers["r"].noul == pytest.approx(0.5)
    assert response.usage.input_tokens == 30
    priors = [text for text in model.backend.texts if "Pick an option." in text]
    assert [text.count("No description.") for text in priors] == [2, 3]
    assert priors[0].startswith("Evidence:\nNo information is available.\n")


@pytest.mark.parametrize("settings", [{"rotations": 2}, {"letter_bias": (-3.0, 1.0, 0.0)}])
def test_the_prior_removes_a_favoured_letter_once(settings):
    answer = ask(
        scorer({"a": 1, NONE: 2}, favour=(3, 0, 1), prior_debias=True, **settings), TEAM | {"none_check": True}
    )
    assert list(answer.probabilities.values()) == pytest.approx(softmax([1, 0]))
    assert answer.none_probability == pytest.approx(softmax([1, 0, 2])[2])


def test_a_folder_that_was_trained_with_the_prior_is_read_with_it(cli):
    assert cli("train", *write_files(), "--model", tiny_model(), "--prior-debias", "--out", "heads").exit_code == 0
    with load("heads") as decider:
        assert decider.scorer.provenance.prior_debias


def test_the_prior_binds_a_calibration_and_is_refused_where_it_cannot_be_read():
    with load(tiny_model(), prior_debias=True) as debiased, load(tiny_model()) as plain:
        (difference,) = plain.scorer.provenance.differences(debiased.scorer.provenance)
        assert ask(debiased.scorer, TEAM).probability != pytest.approx(ask(plain.scorer, TEAM).probability)
    assert (difference.field, difference.binding) == ("prior_debias", True)
    with mock_host(lambda seen: {}) as host, pytest.raises(InputError, match="--prior-debias does not apply"):
        load("openai:m", url=host.url, prior_debias=True)
