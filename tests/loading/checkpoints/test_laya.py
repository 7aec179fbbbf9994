"""laya against PyTorch's own modules, and against the publisher's package."""

import shutil

import pytest
import torch
from tokenizers import Tokenizer

from decision import InputError, load
from decision.support.errors import LimitError
from tests.support.checkpoints import julia_network
from tests.support.families import QUESTIONS, STATES, as_json, by_option, largest_gap, softmax, tiny_laya
from tests.support.hub import fake_hub

TYPES = ["choice", "score", "noul"]
TEMPERATURES = {"temperature": [1.5, 9, "x"], "temperature_by_options": {"choice:11+": 0.1006, "choice:2": 3}}
APPLIED = {"team": 1.5, "wide": 0.5, "level": 5, "plain": 1, "sided": 1}
MASKED = [*STATES, "a <mask> b"]


def options_of(question):
    given = question.get("criteria") or {}
    if question["type"] == "score":
        return [f"level {number}: {as_json(level)}" for number, level in enumerate(given)]
    if question["type"] == "choice":
        return [key if value in (None, "") else f"{key}: {as_json(value)}" for key, value in given.items()]
    sides = {"false": "no, the statement does not hold", "true": "yes, the statement holds"}
    return [f"{side}: {given.get(side) or default}" for side, default in sides.items()]


@torch.no_grad()
def plain_logits(folder, state, question):
    tokenizer, network = Tokenizer.from_file(str(folder / "tokenizer/tokenizer.json")), julia_network()
    start, separator, mask = map(tokenizer.token_to_id, ("<bos>", "<eos>", "<mask>"))

    def encoded(text):
        return tokenizer.encode(text.replace("<mask>", " "), add_special_tokens=False).ids

    ids = [start, *encoded(f"{question['type']} question: {as_json(question['instructions'])}"), separator]
    ids += [token for option in options_of(question) for token in (mask, *encoded(f" {option}"))]
    ids = torch.tensor([[*ids, separator, *encoded(as_json(state)), separator]])
    states = network.encoder(ids).last_hidden_state + network.type_emb.weight[TYPES.index(question["type"])]
    for layer in network.head.layers:
        states = layer(states)
    return network.scorer(states[ids == mask])[:, 0]


def test_it_matches_plain_modules_under_clamped_temperatures():
    folder = tiny_laya(**TEMPERATURES)

    def expected(state, question):
        name = next(name for name, each in QUESTIONS.items() if each is question)
        return softmax(question, plain_logits(folder, state, question), APPLIED[name])

    assert largest_gap(load(folder), expected, MASKED) < 1e-5


def test_it_matches_the_publishers_package(tmp_path):
    laya, folder = pytest.importorskip("laya"), tiny_laya(**TEMPERATURES)
    with pytest.warns(Warning, match="temperature"):
        agent = laya.Agent(str(shutil.copytree(folder, tmp_path / "copy")), device="cpu")
    gap = largest_gap(load(folder), lambda s, q: by_option(agent.system_one(s, {"q": q})["answers"]["q"]), MASKED)
    print(f"largest gap: {gap:.1e}")
    assert gap < 1e-4  # It rounds to four places.


@pytest.mark.parametrize(
    ("question", "fault"),
    [
        ({"type": "noul", "instructions": "Is it? " * 30}, "question and its options have"),
        ({"type": "score", "instructions": "How?", "criteria": ["x" * 30, "y" * 30, "z" * 30]}, "question and its"),
        ({"instructions": "Which?", "criteria": {"a": "x" * 50, "b": None}}, "keeps 48 of each"),
    ],
)
def test_what_the_publisher_would_cut_is_read_whole_with_a_warning(question, fault):
    folder = tiny_laya(head_max_len=100)
    decider = load(folder)
    (warning,) = decider.decide("s", {"q": question}).warnings
    assert fault in warning.message
    question = {"type": "choice", **question}
    assert largest_gap(decider, lambda s, q: softmax(q, plain_logits(folder, s, q)), ["s"], {"q": question}) < 1e-5


def test_a_choice_past_the_budget_is_read_in_rounds_that_each_fit_it():
    decider, criteria = load(tiny_laya(head_max_len=100)), {f"o{n}": "x" * (n % 20) for n in range(40)}
    response = decider.decide("s", {"q": {"instructions": "Which?", "criteria": criteria}, "few": QUESTIONS["team"]})
    assert (response.warnings, len(response.answers["q"].probabilities)) == ((), 40)
    assert sum(response.answers["q"].probabilities.values()) == pytest.approx(1)


def test_a_prompt_past_max_len_is_refused_and_not_cut():
    decider, question = load(tiny_laya(max_len=200)), {"q": QUESTIONS["sided"]}
    room = 200 - decider.decide("z", question).usage.input_tokens
    assert decider.decide("z" * (room + 1), question).usage.input_tokens == 200
    with pytest.raises(LimitError, match="201 tokens, and the model reads at most 200"):
        decider.decide("z" * (room + 2), question)


@pytest.mark.parametrize(
    ("question", "fault"),
    [
        ({"type": "noul"}, "questions.q.instructions: a laya"),
        ({"criteria": ["a", "b"], "instructions": " "}, "questions.q.instructions: a laya"),
        ({"type": "score", "instructions": "How?", "criteria": ["a", None]}, "questions.q.criteria: level 1 is null"),
    ],
)
def test_a_question_that_it_cannot_read_fails_only_its_request(question, fault):
    fine = {"a": QUESTIONS["plain"]}
    failed, answered = load(tiny_laya()).decide_batch([("s", {**fine, "q": question}), ("s", fine)], return_errors=True)
    assert (fault in str(failed), list(answered.answers)) == (True, ["a"])


def test_the_parallel_layout_is_refused():
    with pytest.raises(InputError, match="laya encoder checkpoint with the option layout 'parallel'"):
        load(tiny_laya(option_layout="parallel"))


def test_the_other_models_in_its_repository_are_not_fetched(tmp_path, monkeypatch):
    folder = tiny_laya()
    shutil.copytree(tiny_laya(), folder / "multilingual")
    fetched = fake_hub(monkeypatch, tmp_path, {"owner/laya": folder})
    load("owner/laya").decide("s", {"q": QUESTIONS["plain"]})
    assert not [name for *_, name in fetched if name.startswith("multilingual")]
