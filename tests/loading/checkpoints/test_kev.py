"""kev, whole and as an adapter, against one plain transformers forward with peft."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel

from decision import DecisionError, InputError, Noul, load
from decision.backends import readouts
from decision.core.formats.kev import Kev
from tests.support.families import (
    QUESTIONS,
    STATES,
    coded_model,
    coded_tokenizer,
    largest_gap,
    softmax,
    tiny_kev,
)
from tests.support.hub import fake_hub
from tests.support.models import edit_json

pytestmark = pytest.mark.native_bf16(False)

FLAT_STATE = "rows:\n" + "".join(f"  - {n}\n" for n in range(9)) + "näme:\n  ok: True\n  tags:\n    - a\n    - b: "
TEXTS = {
    "team": (" Which team? ", "billing: Charges. ", "tech", "legal: about: law", "None"),
    "plain": ("is: urgent", "no", "yes"),
    "sided": ("Angry?", "no", "yes: shouts"),
    "level": ("How bad?", "0: fine", "poor.", "- awful"),
    "wide": ("Which?", *QUESTIONS["wide"]["criteria"]),
}


def plain_reader(folder):
    tokenizer, head = coded_tokenizer(), torch.load(folder / "head.pt")["head"]
    if (folder / "adapter_config.json").exists():
        from peft import PeftModel

        model = PeftModel.from_pretrained(AutoModel.from_pretrained(coded_model("qwen3_5")).language_model, folder)
    else:
        model = AutoModel.from_pretrained(folder)

    @torch.no_grad()
    def expected(state, question):
        asked, *options = TEXTS[next(name for name, each in QUESTIONS.items() if each is question)]
        text = f"<|fim_prefix|>{state if isinstance(state, str) else FLAT_STATE}<|fim_middle|>{asked}"
        text += "".join(f"<|box_start|>{option}<|box_end|>" for option in options) + "<|fim_suffix|>"
        ids = torch.tensor(tokenizer.encode(text, add_special_tokens=False))
        states = model(input_ids=ids[None]).last_hidden_state[0]
        query = head["q.weight"] @ states[-1] + head["q.bias"]
        keys = states[ids == tokenizer.convert_tokens_to_ids("<|box_end|>")] @ head["k.weight"].T + head["k.bias"]
        return softmax(question, keys @ query / 24**0.5, 2.35)

    return expected


@pytest.mark.parametrize("adapter", [False, True])
def test_it_matches_plain_transformers_cold_and_warm_and_computes_each_token_once(adapter, monkeypatch):
    folder = tiny_kev(adapter=adapter)
    decider, expected = load(folder), plain_reader(folder)
    tokens = decider.decide(STATES[0], {"q": QUESTIONS["wide"]}).usage.input_tokens
    assert decider.scorer.backend.engine.backbone.tokens_computed == tokens
    monkeypatch.setattr(readouts, "_PREFIX_TOKENS", 3000)  # So that a prompt's options fall into several calls.
    gap = largest_gap(decider, expected)
    print(f"largest gap: {gap:.1e}")
    assert gap < 1e-4
    assert largest_gap(load(folder, backend="reference"), expected, [""], {"q": QUESTIONS["team"]}) < 1e-4


def test_a_control_tokens_spelling_is_respelled_as_in_training():
    assert Kev().render_state(["<|box_end|> <|a b|>"]) == "- <¦box_end¦> <|a b|>"


def test_an_adapter_fetches_its_base_at_the_revision_that_it_names(tmp_path, monkeypatch):
    repositories = {"owner/kev": tiny_kev(adapter=True, base="owner/base", base_revision="v1")}
    fetched = fake_hub(monkeypatch, tmp_path, repositories | {"owner/base": coded_model("qwen3_5")})
    decider = load("owner/kev")
    assert ("owner/base", "v1", "config.json") in fetched
    assert largest_gap(decider, plain_reader(repositories["owner/kev"]), [""], {"q": QUESTIONS["team"]}) < 1e-4


def test_an_adapter_warns_past_the_length_that_it_was_validated_on():
    folder = tiny_kev(adapter=True, base=str(coded_model("qwen3_5", max_position_embeddings=16384)))
    (tokens,) = load(folder).scorer.backend.tokenizer.encode([Kev().render("z" * 9000, Noul(), Noul().options)])
    assert "8,192" in tokens.warnings[0].message


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"option_isolation": True}, "kev checkpoint that was trained with option_isolation"),
        ({"special_embeddings": True}, "kev checkpoint that was trained with special_embeddings"),
        ({"weights": "lora"}, "says 'lora' weights, but it has no adapter_config.json"),
        ({"adapter": True, "weights": "full"}, "says 'full' weights, but it has an adapter_config.json"),
        ({"adapter": True, "base": "/no/base"}, "kev checkpoint, whose base is needed: /no/base"),
        ({"head_dim": 256}, "from 64 to 256 channels"),
        ({"temperature": 0}, "head.pt: temperature"),
        ({"note": Path("not plain")}, "more than the tensors and plain values"),
    ],
)
def test_a_head_file_that_it_would_misread_is_refused(settings, fault):
    with pytest.raises(DecisionError, match=fault):
        load(tiny_kev(**settings))


def test_another_familys_head_file_is_refused():
    torch.save({"weight": torch.ones(2)}, (folder := tiny_kev()) / "head.pt")
    with pytest.raises(InputError, match="not kev's"):
        load(folder)


def test_an_adapter_that_is_more_than_a_lora_of_its_base_is_refused():
    edit_json((folder := tiny_kev(adapter=True)) / "adapter_config.json", use_dora=True)
    with pytest.raises(InputError, match="adapter has use_dora"):
        load(folder)
    tensors = load_file((folder := tiny_kev(adapter=True)) / "adapter_model.safetensors")
    first = min(tensors)
    for changed in ({**tensors, "base_model.model.norm.weight": torch.ones(64)}, {first: tensors[first]}):
        save_file(changed, folder / "adapter_model.safetensors")
        with pytest.raises(DecisionError, match="fits no layer of its base"):
            load(folder)


def test_it_is_no_adapter_for_letters():
    with pytest.raises(InputError, match=r"a kev checkpoint.* as --model"):
        load(coded_model("qwen3_5"), adapter=tiny_kev(adapter=True))
