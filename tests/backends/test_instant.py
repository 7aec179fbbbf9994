"""StartLux's "Instant" checkpoints, whose full-attention layers see the whole prompt."""

import numpy as np
import pytest
import torch
import transformers

from decision import DecisionError, load
from decision.backends.pytorch.fast.tuning import Tuning
from decision.backends.pytorch.hardware import choose_placement
from decision.core.requests import make_request
from decision.loading.engines import local as local_engine
from decision.loading.options import ModelOptions
from tests.support.models import copy_model, edit_json, tiny_model
from tests.support.pictures import noise

# Two attention layers, since in the last one the answer sees every token either way.
SIZES = {"num_hidden_layers": 8}
SEQUENCES = [[*range(20, 110), 5, 6], [*range(20, 110), 7], [9, 8, 7], [*range(20, 110), 5, 6]]


def instant(target, family="qwen3_5", file="config.json"):
    folder = copy_model(target, family, **SIZES)
    edit_json(
        folder / file, **{"jev_prompt_attention" if file == "config.json" else "prompt_attention": "bidirectional"}
    )
    return folder


def unmasked(folder, sequences):
    """A plain forward with a mask that hides nothing, which is not how the reference backend asks for it."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    rows = []
    for ids in sequences:
        masks = {"full_attention": torch.zeros(1, 1, len(ids), len(ids)), "linear_attention": None}
        with torch.no_grad():
            rows.append(model(torch.tensor([ids]), attention_mask=masks).logits[0, -1].numpy())
    return np.array(rows)


@pytest.mark.parametrize(
    ("family", "file", "backend", "tuning"),
    [
        ("qwen3_5", "config.json", "fast", Tuning()),
        ("qwen3_5", "decision_config.json", "fast", Tuning(pass_tokens=50)),
        ("qwen3_5_moe", "config.json", "fast", Tuning(pad_waves=True, graphs=True)),
        ("qwen3_5", "decision_config.json", "reference", Tuning()),
    ],
)
@pytest.mark.native_bf16(False)
def test_instant_equals_a_plain_unmasked_forward_and_not_the_causal(
    tmp_path, monkeypatch, family, file, backend, tuning
):
    causal = load(tiny_model(family, **SIZES)).scorer.backend.engine.vocabulary_logits(SEQUENCES)
    monkeypatch.setattr(Tuning, "of", lambda *_, **__: tuning)
    folder = instant(tmp_path / "model", family, file)
    ours = load(folder, backend=backend).scorer.backend
    expected = unmasked(folder, SEQUENCES)
    for _ in range(2):  # Nothing that the first time left may be used.
        assert ours.engine.label_logits(SEQUENCES) == pytest.approx(expected[:, ours.label_ids], abs=1e-4)
    assert np.abs(expected - causal).max(axis=1).min() > 0.01


@pytest.mark.native_bf16(False)
def test_instant_reads_images_and_hidden_states_as_the_reference_does(tmp_path):
    folder = instant(tmp_path / "model")
    request = make_request("Late.", {"a": {"criteria": ["x", "y"]}, "b": {"type": "noul"}}, noise())
    fast, reference, causal = (
        load(folder).scorer,
        load(folder, backend="reference").scorer,
        load(tiny_model("qwen3_5", **SIZES)).scorer,
    )
    ours, theirs, other = (each.score([request])[0].scores["a"].logits for each in (fast, reference, causal))
    assert ours == pytest.approx(theirs, abs=1e-4)
    assert ours != pytest.approx(other, abs=1e-3)
    ours, theirs = (each.backend.engine.hidden_states(SEQUENCES, [4, 6]) for each in (fast, reference))
    assert ours == pytest.approx(theirs, abs=1e-3)


@pytest.mark.native_bf16(False)
def test_lora_trains_and_merges_under_the_same_attention(tmp_path):
    from decision.train.lora_model import LoraModel

    folder = instant(tmp_path / "model")
    options = ModelOptions(model=str(folder))
    model = local_engine.Plan(options).model
    lora = LoraModel(model, choose_placement("cpu", "float32"), 0)
    expected = unmasked(folder, SEQUENCES)[:, model.label_ids]  # An untrained adapter changes nothing.
    assert lora.label_logits(SEQUENCES).detach().numpy() == pytest.approx(expected, abs=1e-4)
    (adapter := tmp_path / "adapter").mkdir()
    for name, content in zip(("adapter_config.json", "adapter_model.safetensors"), lora.peft_files(), strict=True):
        (adapter / name).write_bytes(content)
    merged = load(folder, adapter=adapter).scorer.base.backend.engine
    assert merged.label_logits(SEQUENCES) == pytest.approx(expected, abs=1e-4)


def test_what_would_read_it_causally_refuses(tmp_path):
    with pytest.raises(DecisionError, match=r"implemented for Qwen3\.5 and not for 'llama'"):
        load(instant(tmp_path / "llama", "llama"))
    folder = instant(tmp_path / "model", file="decision_config.json")
    (folder / "model.gguf").write_bytes(b"GGUF")
    with pytest.raises(DecisionError, match="causally"):
        load(folder / "model.gguf")
    pytest.importorskip("mlx_lm")
    with pytest.raises(DecisionError, match=r"MLX would read .* causally"):
        load(folder, backend="mlx")
