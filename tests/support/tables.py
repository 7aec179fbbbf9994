"""A small labelled table, and ways to save and read it."""

import csv
import io
import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions

QUESTIONS = {
    "team": {"type": "choice", "instructions": "Which team?", "criteria": ["billing", "technical", "sales"]},
    "urgency": {"type": "score", "instructions": "How urgent?", "criteria": ["can wait", "this week", "today"]},
    "refund": {"type": "noul", "instructions": "Is a refund asked for?"},
}
TABLE = [
    ["id", "text", "plan", "team", "urgency", "refund"],
    ["00417", "Charged twice; billing took €20, not €10", "pro", "billing", "today", "yes"],
    ["00418", "A technical fault:\nthe café app crashes", "free", "technical", "1", "no"],
    ["00419", 'Can sales send a "team" quote?', "pro", "sales", "", ""],
]


def csv_text(table=TABLE, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n", **dialect}).writerows(table)
    return buffer.getvalue()


def save(path, content):
    """Text, bytes, or JSON values one a line."""
    if isinstance(content, list):
        content = "".join(json.dumps(row) + "\n" for row in content)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(path)


def save_table(path, table=TABLE):
    path = Path(path)
    if path.suffix in (".csv", ".tsv"):
        return save(path, csv_text(table, delimiter="," if path.suffix == ".csv" else "\t"))
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in table:
            book.active.append(row)
        book.save(path)
        return path
    rows = [dict(zip(table[0], row, strict=True)) for row in table[1:]]
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
        return path
    return save(path, json.dumps(rows, indent=2) if path.suffix == ".json" else rows)


def load_table(path):
    """Rows as dicts, read without any of the product's code."""
    path = Path(path)
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".xlsx":
        header, *rows = openpyxl.load_workbook(path).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix in (".csv", ".tsv"):
            return list(csv.DictReader(file, delimiter="," if path.suffix == ".csv" else "\t"))
        return json.load(file) if path.suffix == ".json" else [json.loads(line) for line in file]


def read_table(path, questions=QUESTIONS, **options):
    file = save(Path(path).with_name("questions.json"), json.dumps(questions))
    return read_dataset(str(path), DataOptions(questions=str(file), **options))


def meaning(dataset):
    """Each case's id, state and hard labels."""
    return [
        (c.id, c.request.state, {name: c.request.questions[name].option_ids[g.option] for name, g in c.gold.items()})
        for c in dataset.cases
    ]
