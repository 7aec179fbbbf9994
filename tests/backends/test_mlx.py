import json
import random

import numpy as np
import pytest

from decision import InputError, Noul, load
from decision.backends.mlx import support
from decision.loading.checkpoints.folder import open_checkpoint
from decision.loading.engines.local import runs_in_mlx
from decision.loading.options import ModelOptions
from tests.support.engines import needs_mlx
from tests.support.models import copy_model, edit_json, tiny_model

pytestmark = needs_mlx

LABELS = [35, 36, 37]
QUESTION = {"q": Noul(instructions="Is it?")}


def mlx_engine(folder, **budget):
    from decision.backends.mlx.engine import Budget, MlxEngine

    return MlxEngine(open_checkpoint(ModelOptions(model=str(folder))), LABELS, "cpu", "float32", Budget(**budget))


def reference_logits(folder, sequences):
    with load(folder, backend="reference", precision="float32") as decider:
        return decider.scorer.backend.engine.vocabulary_logits(sequences)


def tree(seed=0):
    """A system text of 6 tokens, two states of 15 that start alike, and three questions each, of 3, 5 and 9."""
    rng = random.Random(seed)
    system = [7, 8, 9, 10, 11, 12]
    states = [[20, 30 + n + 2 * seed, *rng.choices(range(3, 300), k=13)] for n in range(2)]
    questions = [[40 + n, *rng.choices(range(3, 300), k=n - 1)] for n in (3, 5, 9)]
    return [system + state + question for question in questions for state in states]


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}}),
        ("llama", {"rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 4.0}}),
        ("qwen2", {"tie_word_embeddings": True}),
        ("qwen3", {}),
        ("qwen3_5_text", {}),
        ("qwen3_5", {}),
        ("gemma2", {"final_logit_softcapping": 2.0, "query_pre_attn_scalar": 16}),  # Has no label-rows shortcut.
    ],
)
def test_branches_from_a_shared_prefix_equal_separate_prompts(family, settings):
    folder = tiny_model(family, **settings)
    engine = mlx_engine(folder, pass_tokens=12, batch_rows=4, least_saving=8)
    first = tree()
    for sequences in (first[:1], [*first, first[0], first[0][:10], [5]], tree(1)):
        expected = reference_logits(folder, sequences)
        np.testing.assert_allclose(engine.label_logits(sequences), expected[:, LABELS], atol=2e-3)
    np.testing.assert_allclose(engine.vocabulary_logits(sequences), expected, atol=2e-3)


def assert_as_transformers(folder):
    engine = mlx_engine(folder, pass_tokens=12, batch_rows=4, least_saving=8)
    np.testing.assert_allclose(engine.label_logits(tree()), reference_logits(folder, tree())[:, LABELS], atol=2e-3)


WINDOW = {"sliding_window": 11}
ALTERNATING = {"layer_types": ["sliding_attention", "full_attention"]}
GEMMA3_ROPE = {
    "sliding_attention": {"rope_type": "default", "rope_theta": 30.0},
    "full_attention": {"rope_type": "linear", "rope_theta": 500.0, "factor": 8.0},
}


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("mistral", WINDOW),
        ("mixtral", {**WINDOW, "num_local_experts": 4}),
        ("phi3", {**WINDOW, "pad_token_id": 0, "rope_parameters": {"rope_type": "default", "rope_theta": 1e4}}),
        ("qwen2", {**WINDOW, "use_sliding_window": True, "max_window_layers": 1}),
        ("qwen2", {**WINDOW, "use_sliding_window": False, "max_window_layers": 0}),
        ("gemma2", {**WINDOW, "query_pre_attn_scalar": 16}),
        (
            "gemma3_text",
            {"num_hidden_layers": 6, "layer_types": None, "rope_parameters": GEMMA3_ROPE, **WINDOW},
        ),
        ("gemma4_text", {"global_head_dim": 512}),
        ("llama", WINDOW | ALTERNATING),  # transformers' Llama has no windows.
    ],
)
def test_states_longer_than_a_sliding_window_are_read_as_transformers_does(family, settings):
    assert_as_transformers(tiny_model(family, **settings))


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3"])
def test_what_a_config_leaves_out_is_transformers_default(tmp_path, family):
    folder = copy_model(tmp_path / "model", family)
    config = json.loads((folder / "config.json").read_text())
    del config["tie_word_embeddings"], config["rope_parameters"], config["rms_norm_eps"]
    (folder / "config.json").write_text(json.dumps(config))
    assert_as_transformers(folder)


def test_a_text_model_inside_another_is_tied_as_the_outer_config_says():
    assert_as_transformers(tiny_model("mistral3"))


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("family", ["qwen3_moe", "qwen3_5_moe_text", "qwen3_5_moe"])
def test_experts_load_in_either_layout(tmp_path, family, fused):
    import torch
    from safetensors.torch import load_file, save_file

    folder = copy_model(tmp_path / "model", family)
    weights = load_file(folder / "model.safetensors")
    for mlp in {name.partition(".experts.")[0] for name in weights if ".experts.0." in name and fused}:
        gate, up, down = (
            torch.stack([weights.pop(f"{mlp}.experts.{n}.{part}_proj.weight") for n in range(6)])
            for part in ("gate", "up", "down")
        )
        weights |= {f"{mlp}.experts.gate_up_proj": torch.cat([gate, up], 1), f"{mlp}.experts.down_proj": down}
    assert any(name.endswith("gate_up_proj") for name in weights) == fused
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    assert_as_transformers(folder)


def test_another_tools_fp8_stays_in_pytorch_on_apple_silicon(tmp_path, monkeypatch):
    folder = copy_model(tmp_path / "model")
    edit_json(folder / "config.json", quantization_config={"quant_method": "fp8", "weight_block_size": [128, 128]})
    monkeypatch.setattr(support, "on_apple_silicon", lambda: True)
    options = ModelOptions(model=str(folder))
    assert not runs_in_mlx(open_checkpoint(options), options)


def test_the_system_text_and_each_state_are_computed_once():
    engine = mlx_engine(tiny_model("qwen3_5_text"), least_saving=8)
    engine.label_logits(tree(0))
    before = engine.tokens_computed
    engine.label_logits(tree(1))
    assert engine.tokens_computed - before == 2 * 14 + 2 * (3 + 5 + 9)  # Every state here starts with one token.


@pytest.mark.parametrize(("family", "tied"), [("llama", False), ("llama", True), ("qwen3_5", False)])
def test_a_checkpoint_that_mlx_quantised_runs_in_mlx(tmp_path, family, tied):
    import mlx.core as mx
    from mlx_lm import convert, utils

    folder = tmp_path / "quantised"
    convert(str(tiny_model(family, tie_word_embeddings=tied)), str(folder), quantize=True, q_bits=8, q_group_size=32)
    plain, _ = utils.load_model(folder)
    sequences = tree()[:2]
    expected = np.array(plain(mx.array(sequences))[:, -1].astype(mx.float32))[:, LABELS]
    np.testing.assert_allclose(mlx_engine(folder).label_logits(sequences), expected, atol=2e-3)

    with load(folder) as decider:
        assert decider.scorer.provenance.quantization == "mlx affine, 8 bits in groups of 32"
    with pytest.raises(InputError, match="converted for MLX"):
        load(folder, backend="reference")


def test_bf16_is_close_to_float32():
    half, full = (load(tiny_model(), backend="mlx", precision=each) for each in ("bf16", "float32"))
    assert half.scorer.info.runtime.precision == "bf16"
    assert 0 < abs(half.decide("x", QUESTION).answers["q"].noul - full.decide("x", QUESTION).answers["q"].noul) < 0.05


@pytest.mark.parametrize(
    ("family", "options", "in_mlx"),
    [
        ("llama", {}, True),
        ("qwen3_5_text", {}, True),
        ("t5", {}, False),
        ("phi3", {}, False),  # With "longrope".
        ("llama", {"backend": "fast"}, False),
        ("llama", {"precision": "int8"}, False),
        ("llama", {"deterministic": True}, False),
        ("llama", {"adapter": "heads"}, False),
    ],
)
def test_apple_silicon_takes_mlx_where_it_applies(monkeypatch, family, options, in_mlx):
    options = ModelOptions(model=str(tiny_model(family)), **options)
    monkeypatch.setattr(support, "on_apple_silicon", lambda: False)
    checkpoint = open_checkpoint(options)
    assert not runs_in_mlx(checkpoint, options)
    monkeypatch.setattr(support, "on_apple_silicon", lambda: True)
    assert runs_in_mlx(checkpoint, options) == in_mlx


def test_asking_for_mlx_where_it_cannot_run_is_refused():
    with pytest.raises(InputError, match="no t5 model"):
        load(tiny_model("t5"), backend="mlx")
