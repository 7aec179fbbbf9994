"""The ONNX graph of each architecture, against transformers."""

import subprocess
import sys

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from decision import DecisionError, InputError, load
from tests.support.checkpoints import copied
from tests.support.encoders import NLI_LABELS, tiny_classifier, tiny_embedder, tiny_plain_encoder
from tests.support.models import edit_json

TEXTS = ["", "late", "The card was charged twice.", "a parcel, 12 days late " * 3, "x y z " * 20]
ARCHITECTURES = ["bert", "roberta", "xlm-roberta", "camembert", "mpnet", "distilbert"]


def vectors(folder, texts=TEXTS, engine="onnx", **options):
    with load(folder, **options) as decider:
        encoder = decider.scorer.encoder
        assert encoder.runtime.backend == engine
        found = encoder.paired([(text, "a refund") for text in texts]) if encoder.labels else encoder.pooled(texts)
    return np.concatenate([each.states for each in found])


def reference(folder):
    return vectors(folder, engine="reference", backend="reference")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("make", [tiny_plain_encoder, lambda architecture: tiny_classifier(NLI_LABELS, architecture)])
def test_the_graph_equals_transformers(make, architecture):
    assert vectors(make(architecture)) == pytest.approx(reference(make(architecture)), abs=1e-5)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_no_vector_depends_on_its_batch(precision):
    texts = [f"{'card ' * (count % 7)}{count}" for count in range(40)]
    together = vectors(tiny_embedder(), texts, precision=precision)
    alone = vectors(tiny_embedder(), texts, precision=precision, deterministic=True)
    assert together == pytest.approx(alone, abs=1e-6)


def test_int8_is_near_float32_and_is_another_model_to_a_calibration():
    gap = np.abs(vectors(tiny_embedder(), precision="int8") - vectors(tiny_embedder())).max()
    assert 1e-4 < gap < 0.03
    before, after = (load(tiny_embedder(), precision=each).scorer.provenance for each in ("float32", "int8"))
    assert [each.field for each in before.differences(after) if each.binding] == ["quantization"]


def test_bf16_files_and_the_older_names_of_norms_are_read(tmp_path):
    import torch

    folder = copied(tiny_plain_encoder(), tmp_path)
    tensors = {name: each.to(torch.bfloat16) for name, each in load_file(folder / "model.safetensors").items()}
    renamed = {n.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): t for n, t in tensors.items()}
    save_file(renamed, folder / "model.safetensors", {"format": "pt"})
    assert vectors(folder) == pytest.approx(reference(folder), abs=1e-5)


@pytest.mark.parametrize("settings", [{"hidden_act": "relu"}, {"model_type": "ernie"}])
def test_what_the_graph_lacks_runs_in_transformers_but_not_in_int8(tmp_path, settings):
    folder = copied(tiny_embedder(), tmp_path)
    edit_json(folder / "config.json", **settings)
    assert len(vectors(folder, engine="reference")) == len(TEXTS)
    for options in ({"precision": "int8"}, {"backend": "fast"}):
        with pytest.raises(InputError, match=r"does not implement .*(relu|ernie)"):
            load(folder, **options)


@pytest.mark.parametrize("backend", ["auto", "reference"])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_hidden_layers": 3}, "its weights lack"),
        ({"intermediate_size": 48}, "is not of the size"),
        ({"id2label": dict(enumerate("abc")), "label2id": {"a": 0, "b": 1, "c": 2}}, "classifier.* is not of the size"),
    ],
)
def test_a_config_that_does_not_fit_the_weights_is_refused(tmp_path, backend, settings, message):
    folder = copied(tiny_classifier(), tmp_path)
    edit_json(folder / "config.json", **settings)
    with pytest.raises(DecisionError, match=message):
        load(folder, backend=backend)


def test_the_graph_imports_neither_torch_nor_transformers():
    program = (
        "import sys, decision; decision.load(sys.argv[1]).decide('late', {'q': {'criteria': ['card', 'parcel']}});"
        "assert not {'torch', 'transformers'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program, tiny_embedder()], check=True)
