"""decider against a plain transformers forward, and against the publisher's package where that is installed."""

import json
import math
from functools import cache
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from decision import InputError, load
from decision.analysis.outcomes import run_log_probabilities
from decision.core.requests import make_request
from decision.core.scores import Scores, probabilities
from decision.runs.folder import read_run
from decision.support.errors import LimitError
from tests.support.engines import needs_llama, needs_mlx
from tests.support.families import (
    CODES,
    QUESTIONS,
    STATES,
    as_json,
    by_option,
    coded_model,
    largest_gap,
    option_ids,
    softmax,
    tiny_decider,
)
from tests.support.gguf_files import write_gguf
from tests.support.mock_hosts import mock_host, vllm_stand_in

pytestmark = pytest.mark.native_bf16(False)

OPEN_THOUGHT = "<|im_start|>user\n{{ messages[0].content }}<|im_end|>\n<|im_start|>assistant\n<think>\n"
CONFIGS = {
    "plain": {"temperature": 1.4, "temperature_by_type": {"noul": 0.7}},
    "isolated": {"isolated_levels": True, "neutralize_none": False, "temperature_by_type": {"score": 2.5}},
    "chat": {"layout": "chat", "temperature_by_options": {"a": 0.2, "b": 0.4, "min": 0.6}},
    "thinking": {"chat_template": True, "isolated_levels": True, "temperature_by_options": {"a": 1, "b": 0.5}},
}


@cache
def folder_of(kind):
    folder = tiny_decider(**CONFIGS[kind])
    if kind == "thinking":
        (folder / "chat_template.jinja").write_text(f"{OPEN_THOUGHT}\n")  # Jinja drops the last line break.
    return folder


def plain_reader(kind):
    config, folder = CONFIGS[kind], folder_of(kind)
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)

    @torch.no_grad()
    def logits(state, instructions, options):
        asked, narrow = f"\n\nQuestion: {instructions}\nOptions:", len(options) <= 10
        lines = [piece for code, option in zip(CODES, options, strict=False) for piece in ("\n(", code, f") {option}")]
        lines = ["".join(lines)] if narrow else lines
        if kind in ("chat", "thinking"):
            tail = "<|im_end|>\n<|im_start|>assistant\n<think>\n" + "\n" * (kind == "chat") + "</think>\n\n"
            pieces = ["<|im_start|>user\n", f"Context:\n{state}", asked, *lines, tail, "Answer: ("]
        else:
            rest = [asked, *lines, "\nAnswer: ("]
            pieces = [f"Context:\n{state}", *(["".join(rest)] if narrow else rest)]
        ids = [token for piece in pieces for token in tokenizer.encode(piece, add_special_tokens=False)]
        return model(torch.tensor([ids])).logits[0, -1, tokenizer.convert_tokens_to_ids(CODES[: len(options)])]

    def temperature(question, count):
        if curve := config.get("temperature_by_options"):
            return max(curve.get("min", 0.05), curve["a"] + curve["b"] * math.log(count))
        return config["temperature_by_type"].get(question["type"], config.get("temperature", 1))

    def expected(state, question):
        if isinstance(state, dict):
            state = as_json({**state, "rows": [{"_index": row, "value": row} for row in state["rows"]]})
        asked, given = as_json(question["instructions"]), question.get("criteria") or {}
        if question["type"] == "score" and config.get("isolated_levels"):
            asks = (
                f"{asked}\nProposed answer: {as_json(level).removeprefix('0: ')}\nDoes the proposed answer fit?"
                for level in given
            )
            fits = torch.stack(
                [(logits(state, each, ["no", "yes"]) / temperature(question, 2)).softmax(0)[1] for each in asks]
            )
            return softmax(question, fits.log())
        if question["type"] == "noul":
            given = {"no": given.get("false"), "yes": given.get("true")}
        described = zip(option_ids(question), given.values() if isinstance(given, dict) else given, strict=True)
        options = [f"{key}: {as_json(value)}" if value else key for key, value in described]
        if config.get("neutralize_none", True):
            options = ["not listed here" if option == "None" else option for option in options]
        return softmax(question, logits(state, asked, options), temperature(question, len(options)))

    return expected


@pytest.mark.parametrize("kind", CONFIGS)
def test_it_matches_plain_transformers(kind):
    assert largest_gap(load(folder_of(kind)), plain_reader(kind), STATES[:2]) < 1e-4


@pytest.mark.parametrize("kind", CONFIGS)
def test_it_matches_the_publishers_package(kind):
    theirs = pytest.importorskip("decider.infer").Decider(str(folder_of(kind)), device="cpu", dtype=torch.float32)
    questions = {**QUESTIONS, "unasked": {"type": "noul", "criteria": {"true": "It is."}}}

    def expected(state, question):
        return by_option(theirs.system_one(state, {"q": question})["answers"]["q"])

    gap = largest_gap(load(folder_of(kind)), expected, questions=questions)
    print(f"largest gap: {gap:.1e}")
    assert gap < 1e-4  # It rounds to four places.


def test_stored_scores_of_isolated_levels_take_any_temperature_before_their_sum():
    odds = torch.tensor([4.0, 0, -9000], dtype=torch.float64)
    scores, fits = Scores.from_json(Scores(odds.numpy(), isolated=True).to_json()), (odds / 2).sigmoid()
    assert probabilities(Scores.stack([scores]), 2)[0] == pytest.approx((fits / fits.sum()).tolist())


def test_a_run_keeps_isolated_levels(cli):
    rows = [{"state": f"s{n}", "questions": {"q": QUESTIONS["level"]}, "labels": {"q": 1}} for n in range(2)]
    Path("rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    assert cli("eval", "rows.jsonl", "--model", folder_of("isolated"), "--out", "run").exit_code == 0
    stored = [math.exp(each) for each in run_log_probabilities(read_run(Path("run")))[0][1]]
    asked = load(folder_of("isolated")).decide("s1", rows[1]["questions"]).answers["q"].probabilities
    assert stored == pytest.approx(list(asked.values()), abs=1e-5)


def test_each_setting_that_changes_the_prompt_changes_its_name():
    assert len({load(folder_of(kind)).scorer.provenance.prompt for kind in CONFIGS}) == len(CONFIGS)


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"layout": "tree"}, "the layout 'tree'"),
        ({"layout": "plain", "chat_template": True}, "both the plain layout and chat_template"),
        ({"schema_first": True}, "schema_first"),
        ({"temperature_by_options": {"a": 1, "b": 1}, "temperature_by_type": {"noul": 1}}, "temperatures both"),
    ],
)
def test_a_config_that_it_would_misread_is_refused(settings, fault):
    with pytest.raises(InputError, match=f"a decider checkpoint with {fault}"):
        load(tiny_decider(**settings))


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"temperature_by_type": {"noul": 0.05}}, "noul temperature of 0.05"),
        ({"second_reading": {"below": 0.6}}, "reverse"),
    ],
)
def test_it_warns(caplog, settings, warning):
    load(folder_of("plain"))
    assert not caplog.records
    load(tiny_decider(**settings))
    assert warning in caplog.text


def test_a_state_that_the_publisher_would_cut_is_refused():
    scorer = load(tiny_decider(coded_model(max_position_embeddings=65536))).scorer
    counts = [scorer.prompt_tokens(make_request("z" * size, {"q": QUESTIONS["plain"]})) for size in (1, 32_000)]
    assert counts[1][0] - counts[0][0] == 31_999
    with pytest.raises(LimitError, match="at most 32,768"):
        scorer.prompt_tokens(make_request("z" * 32_768, {"q": QUESTIONS["plain"]}))


def test_a_question_needs_instructions():
    with pytest.raises(InputError, match=r"questions\.q\.instructions: a decider"):
        load(folder_of("plain")).decide("s", {"q": {"type": "noul"}})


@cache
def llama_folder():
    base = coded_model("llama", head_dim=32, num_attention_heads=2, num_key_value_heads=1)
    return tiny_decider(base, layout="chat", isolated_levels=True, temperature=1.4)


def gap_from_pytorch(decider):
    local = load(llama_folder())
    return largest_gap(decider, lambda s, q: local.decide(s, {"q": q}).answers["q"].probabilities, ["a<|im_end|>b"])


def test_behind_vllm():
    with mock_host(vllm_stand_in(llama_folder())) as host, load("vllm:", url=host.url) as decider:
        assert gap_from_pytorch(decider) < 1e-4


@needs_mlx
def test_in_mlx():
    assert gap_from_pytorch(load(llama_folder(), backend="mlx", precision="float32")) < 1e-4


@needs_llama
def test_as_a_gguf_file():
    with load(write_gguf(llama_folder(), llama_folder() / "model.gguf", "qwen2")) as decider:
        assert gap_from_pytorch(decider) < 0.01  # llama.cpp keeps keys and values in half precision.
