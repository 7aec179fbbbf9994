"""The usual way to route a CSV file with sentence-transformers: MODEL_FOLDER HEAD.joblib IN.csv OUT.csv BATCH DTYPE"""

import csv
import sys
from pathlib import Path

import joblib
from sentence_transformers import SentenceTransformer

folder, head_file, source, out, batch, dtype = sys.argv[1:]
model, head = SentenceTransformer(folder, model_kwargs={"dtype": dtype}), joblib.load(head_file)
with Path(source).open(encoding="utf-8", newline="") as file:
    texts = [row["text"] for row in csv.DictReader(file)]

probabilities = head.predict_proba(model.encode(texts, batch_size=int(batch)))

with Path(out).open("w", encoding="utf-8", newline="") as file:
    answers = zip(texts, head.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1), strict=True)
    csv.writer(file).writerows([["text", "category_answer", "p"], *answers])
