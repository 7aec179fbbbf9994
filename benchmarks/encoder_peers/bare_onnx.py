"""The least that routes a CSV file with int8 MiniLM in ONNX Runtime: MODEL_FOLDER HEAD.npz IN.csv OUT.csv BATCH"""

import csv
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

folder, head_file, source, out = map(Path, sys.argv[1:5])
batch = int(sys.argv[5])
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
tokenizer.no_padding()
tokenizer.enable_truncation(256)
session = onnxruntime.InferenceSession(folder / "onnx/model_quantized.onnx")
head = np.load(head_file)
with source.open(encoding="utf-8", newline="") as file:
    rows = list(csv.DictReader(file))

ids = [each.ids for each in tokenizer.encode_batch_fast([row["text"] for row in rows])]
order = np.argsort([len(each) for each in ids])
vectors = np.empty((len(ids), 384), np.float32)
for start in range(0, len(ids), batch):
    chosen = order[start : start + batch]
    tokens = np.array([ids[i] + [0] * (len(ids[chosen[-1]]) - len(ids[i])) for i in chosen])
    mask = (tokens > 0).astype(np.int64)
    (states,) = session.run(None, {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * mask})
    vectors[chosen] = (mask[:, None].astype(np.float32) @ states)[:, 0]
odds = np.exp(vectors / np.linalg.norm(vectors, axis=1, keepdims=True) @ head["weight"].T + head["bias"])

with out.open("w", encoding="utf-8", newline="") as file:
    answers = zip(rows, head["options"][odds.argmax(axis=1)], odds.max(axis=1) / odds.sum(axis=1), strict=True)
    csv.writer(file).writerows([["text", "category_answer", "p"], *([row["text"], *rest] for row, *rest in answers)])
