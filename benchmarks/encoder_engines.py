"""MiniLM's forward alone on one thread, in the engines that were candidates: TEXTS.csv

All get the same unpadded batches. OpenVINO is no dependency, so install it first.
"""

import csv
import os
import sys
import time
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

MODEL, ONNX_COPY = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
ROWS, BATCH_TOKENS = 300, 512


def ours(**options):
    from decision import load

    network = load(MODEL, **options).scorer.encoder.network
    return lambda batch: network.run([batch])


def onednn(dtype):
    """transformers' model, with each product on weights that oneDNN has packed."""
    import torch

    from decision import load

    network = load(MODEL, backend="reference", precision=dtype).scorer.encoder.network
    for layer in network.module.modules():
        if isinstance(layer, torch.nn.Linear):
            packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), BATCH_TOKENS)
            layer.forward = lambda x, w=packed, b=layer.bias: torch.ops.mkldnn._linear_pointwise(
                x, w, b, "none", [], ""
            )
    return lambda batch: network.run([batch])


def openvino(file, precision):
    import openvino
    from huggingface_hub import hf_hub_download

    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": precision, "ENABLE_CPU_PINNING": False}
    model = openvino.Core().compile_model(hf_hub_download(ONNX_COPY, f"onnx/{file}"), "CPU", settings)
    return lambda batch: model([batch.input_ids, batch.attention_mask, batch.token_type_ids])


ENGINES = {
    "ONNX Runtime int8 (ours)": partial(ours, precision="int8"),
    "ONNX Runtime float32 (ours)": ours,
    "PyTorch oneDNN float32": partial(onednn, "float32"),
    "PyTorch oneDNN bf16": partial(onednn, "bf16"),
    "OpenVINO float32": partial(openvino, "model.onnx", "f32"),
    "OpenVINO bf16": partial(openvino, "model.onnx", "bf16"),
    "OpenVINO int8 graph": partial(openvino, "model_quantized.onnx", "f32"),
}


def main(path):
    from decision import load
    from decision.backends.sentence.encoder import padded

    with Path(path).open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    by_length = {}
    for each in load(MODEL).scorer.encoder.tokenizer.texts(texts):
        by_length.setdefault(len(each.ids[0]), []).append(each.ids[0])
    full = [
        same[at : at + BATCH_TOKENS // n]
        for n, same in by_length.items()
        for at in range(0, len(same), BATCH_TOKENS // n)
    ]
    batches = [padded(each) for each in full[:: max(1, len(texts) // ROWS)]]
    for name, make in ENGINES.items():
        run = make()
        for _ in range(2):  # The first turn meets each shape.
            start = time.process_time()
            for batch in batches:
                run(batch)
        rows = sum(len(batch.input_ids) for batch in batches)
        print(f"{name:28} {rows / (time.process_time() - start):5.0f} rows a CPU second", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
