"""T5's own engine against transformers. tests/backends/test_fast_path.py also holds it to whole requests."""

import random

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from decision import ModelError, load
from decision.backends.pytorch.seq2seq import Seq2SeqEngine
from decision.backends.pytorch.t5.engine import T5Engine
from tests.support.models import copy_model, edit_json, tiny_model

# Past the farthest distance that has a bucket of its own, and with lengths equal, near and far apart.
SEQUENCES = [random.Random(seed).choices(range(3, 90), k=k) for seed, k in enumerate((300, 1, 40, 38, 40, 290, 7, 600))]


def engine(folder, backend="fast", precision="float32"):
    return load(folder, backend=backend, device="cpu", precision=precision).scorer.backend.engine


def assert_equals_transformers(ours, folder):
    theirs = engine(folder, "reference")
    np.testing.assert_allclose(ours.label_logits(SEQUENCES), theirs.label_logits(SEQUENCES), atol=2e-4)
    np.testing.assert_allclose(ours.vocabulary_logits(SEQUENCES), theirs.vocabulary_logits(SEQUENCES), atol=2e-4)
    for layers in ([1], [3, 1, 2]):
        found, wanted = (each.hidden_states(SEQUENCES, layers) for each in (ours, theirs))
        np.testing.assert_allclose(found, wanted, atol=2e-4)


@pytest.mark.parametrize(
    ("settings", "edits"),
    [
        ({}, {}),
        ({"feed_forward_proj": "relu", "num_decoder_layers": 3, "d_kv": 12}, {}),
        ({"relative_attention_num_buckets": 12, "relative_attention_max_distance": 30}, {"model_type": "mt5"}),
    ],
)
def test_it_equals_transformers(tmp_path, settings, edits):
    folder = copy_model(tmp_path / "model", "t5", **settings)
    edit_json(folder / "config.json", **edits)
    ours = engine(folder)
    assert isinstance(ours, T5Engine)
    assert_equals_transformers(ours, folder)


def test_an_output_matrix_of_its_own_and_another_first_token(tmp_path):
    folder = copy_model(tmp_path / "model", "t5", tie_word_embeddings=False)
    tensors = load_file(folder / "model.safetensors")
    tensors["lm_head.weight"] = tensors["shared.weight"].flip(0)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    edit_json(folder / "generation_config.json", decoder_start_token_id=5)
    assert_equals_transformers(engine(folder), folder)


@pytest.mark.parametrize("precision", ["float32", "fp8-weight"])
@pytest.mark.native_bf16(False)
def test_padding_as_on_a_gpu_changes_nothing(precision):
    ours = engine(tiny_model("t5"), precision=precision)
    unpadded = ours.hidden_states(SEQUENCES, [1, 3])
    ours._most_padding = 0.9
    np.testing.assert_allclose(ours.hidden_states(SEQUENCES, [1, 3]), unpadded, atol=2e-4)


def test_a_forced_first_word_is_left_to_transformers(tmp_path):
    folder = copy_model(tmp_path / "model", "t5")
    edit_json(folder / "generation_config.json", forced_bos_token_id=5)
    ours = engine(folder)
    assert isinstance(ours, Seq2SeqEngine)
    assert_equals_transformers(ours, folder)


@pytest.mark.parametrize("edits", [{"num_heads": 2}, {"relative_attention_num_buckets": 16}, {"d_ff": 32}])
def test_a_config_of_other_sizes_is_refused(tmp_path, edits):
    edit_json(copy_model(tmp_path / "model", "t5") / "config.json", **edits)
    with pytest.raises(ModelError, match=r"is not of the size that its config\.json means"):
        engine(tmp_path / "model")
