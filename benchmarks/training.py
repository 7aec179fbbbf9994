"""What `decision train` achieves on Banking77 (PolyAI, CC BY 4.0).

    python benchmarks/training.py DATA WORK [PART ...]

The parts are few, certified, wide, lora, no_labels, ten, all_labels, auto and setfit.

DATA holds Banking77's train.csv and test.csv, questions.json with the 77-way question `category`, and the same for
eight of the intents as eight-train.csv, eight-test.csv and eight-questions.json. WORK gets the adapters and runs. Each
part prints one JSON line, and takes minutes on a CPU. An interrupted training resumes. A missed target exits 1.
`setfit` needs that package. SEEDS, such as SEEDS=1,2, limits the seeds of `ten`, and ENCODER names another model.
A finished fine-tuning is not repeated in the same WORK.
"""

import csv
import json
import os
import random
import shutil
import sys
import time
from collections import Counter, defaultdict
from contextlib import redirect_stdout
from pathlib import Path

from decision import load
from decision.cli.main import app
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.train.labelled import labelled_rows, tasks_of
from decision.train.tfidf import Tfidf

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER = os.environ.get("ENCODER", "sentence-transformers/all-MiniLM-L6-v2")
SETFIT_STEPS = 200


def decision(*arguments):
    words = [str(each) for each in arguments]
    print("$ decision", *words, file=sys.stderr)
    with redirect_stdout(sys.stderr):
        if code := app(words, standalone_mode=False):
            sys.exit(code)


def read(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def each_intent(rows, count, seed=0):
    by_intent = defaultdict(list)
    for row in rows:
        by_intent[row["category"]].append(row)
    draw = random.Random(seed)
    return [row for group in by_intent.values() for row in draw.sample(group, count)]


def head_and_tfidf(training, test, questions, work):
    decision("train", training, "--questions", questions, "--out", work / "head", "--overwrite")
    decision("eval", test, "--questions", questions, "--adapter", work / "head", "--out", work / "run", "--overwrite")
    datasets = (read_dataset(str(path), DataOptions(questions=str(questions))) for path in (training, test))
    fitted, asked = (tasks_of(labelled_rows(dataset, 0))[0] for dataset in datasets)
    metrics = json.loads((work / "run" / "report.json").read_text())["metrics"]
    tfidf = int((Tfidf(fitted).answers(asked) == asked.labels).sum())
    return {"test_rows": metrics["n"], "head_right": metrics["correct"], "tfidf_right": tfidf}


def few(data, work):
    """A head from the first 200 rows of eight intents."""
    training = write(work / "train.csv", read(data / "eight-train.csv")[:200])
    return head_and_tfidf(training, data / "eight-test.csv", data / "eight-questions.json", work)


def wide(data, work):
    """All 77 intents from ten labels each."""
    training = write(work / "train.csv", each_intent(read(data / "train.csv"), 10))
    test = write(work / "test.csv", random.Random(0).sample(read(data / "test.csv"), 500))
    return head_and_tfidf(training, test, data / "questions.json", work)


def certified(data, work):
    """Train, calibrate and batch, then the same batch on five rows of each intent that the head never saw."""
    questions, head, calibration = (
        ["--questions", data / "eight-questions.json"],
        work / "head",
        work / "calibration.json",
    )
    decision("train", data / "eight-train.csv", *questions, "--out", head, "--overwrite")
    decision("calibrate", head / "holdout", "--out", calibration)
    eight = {row["category"] for row in read(data / "eight-test.csv")}
    others = each_intent([row for row in read(data / "test.csv") if row["category"] not in eight], 5)
    result = {}
    for name, source in {"eight": data / "eight-test.csv", "others": write(work / "others.csv", others)}.items():
        out, flags = work / f"{name}-answers.csv", ["--adapter", head, "--calibration", calibration]
        decision("batch", source, *questions, *flags, "--max-error", 0.05, "--out", out, "--overwrite")
        rows = read(out)
        automated = [row for row in rows if row["category_automate"].lower() == "true"]
        result[name] = {
            "rows": len(rows),
            "automated": len(automated),
            "wrong": sum(row["category_answer"] != row["category"] for row in automated),
            "reasons": Counter(row["category_reason"] for row in rows if row["category_reason"]),
        }
    return result


def lora(data, work):
    """A model at chance. The options are the intents' names in plain words, which keeps the prompts short."""
    questions = json.loads((data / "eight-questions.json").read_text())
    questions["category"]["criteria"] = [name.replace("_", " ") for name in questions["category"]["criteria"]]
    (work / "questions.json").write_text(json.dumps(questions))
    rows = [{**row, "category": row["category"].replace("_", " ")} for row in read(data / "eight-train.csv")]
    sheet = [write(work / "train.csv", rows), "--questions", work / "questions.json"]
    settings = ["--method", "lora", "--steps", 160, "--learning-rate", 0.0007, "--holdout", 0.15]
    decision("train", *sheet, "--model", SMALL_MODEL, *settings, "--out", work / "adapter", "--overwrite")
    (question,) = json.loads((work / "adapter" / "report.json").read_text())["questions"]
    return {key: question[key] for key in ("trained", "zero_shot", "tfidf")}


def fine_tuned(training, data, work, seed):
    """Train on every row, move the folder, and answer the whole test set with no flag but --model."""
    folder, flags = work / f"finetune-{seed}", ["--model", ENCODER, "--method", "finetune", "--seed", seed]
    kept = folder.with_suffix(".json")
    if kept.is_file():
        return json.loads(kept.read_text())
    began, moved, run = time.process_time(), folder.with_suffix(".moved"), folder.with_suffix(".run")
    decision("train", training, "--questions", data / "questions.json", "--holdout", 0, *flags, "--out", folder)
    seconds = time.process_time() - began
    texts = [row["text"] for row in read(data / "test.csv")[::30]]
    before = load(folder).decide_batch((text, None) for text in texts)
    shutil.move(folder, moved)
    after = load(moved).decide_batch((text, None) for text in texts)
    decision("eval", data / "test.csv", "--model", moved, "--out", run)
    metrics = json.loads((run / "report.json").read_text())["metrics"]
    same = [each.answers for each in before] == [each.answers for each in after]
    result = {"right": metrics["correct"], "rows": metrics["n"], "cpu_seconds": round(seconds), "same_moved": same}
    kept.write_text(json.dumps(result))
    return result


def no_labels(data, work):
    """Clusters of the training file's texts, which come without their labels, against the untrained encoder."""
    sheet = write(work / "texts.csv", [{"text": row["text"]} for row in read(data / "train.csv")])
    questions, result = ["--questions", data / "questions.json"], {}
    flags = ["--model", ENCODER, "--method", "cluster", "--out", work / "head", "--overwrite"]
    decision("train", sheet, *questions, *flags)
    for name, model in {"untrained": ENCODER, "clusters": work / "head"}.items():
        decision("eval", data / "test.csv", *questions, "--model", model, "--out", work / name, "--overwrite")
        metrics = json.loads((work / name / "report.json").read_text())["metrics"]
        result |= {name: metrics["correct"], "rows": metrics["n"]}
    return result


def ten_labels(data, work, seed):
    return write(work / f"train-{seed}.csv", each_intent(read(data / "train.csv"), 10, seed))


def ten(data, work):
    """A small encoder from ten labels an intent, for three draws of them."""
    seeds = map(int, os.environ.get("SEEDS", "0,1,2").split(","))
    return [fine_tuned(ten_labels(data, work, seed), data, work, seed) for seed in seeds]


def all_labels(data, work):
    return fine_tuned(data / "train.csv", data, work, 0)


def auto(data, work):
    """The choice of --model auto from the first draw of ten labels an intent."""
    sheet = [ten_labels(data, work, 0), "--questions", data / "questions.json"]
    decision("train", *sheet, "--model", "auto", "--out", work / "head", "--overwrite")
    return json.loads((work / "head" / "report.json").read_text())["candidates"]


def setfit(data, work):
    """The same encoder and first draw, with SetFit's defaults but for its steps, which would be about 36,000."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    rows, test, began = read(ten_labels(data, work, 0)), read(data / "test.csv"), time.process_time()
    labelled = Dataset.from_list([{"text": row["text"], "label": row["category"]} for row in rows])
    model = SetFitModel.from_pretrained(ENCODER)
    arguments = TrainingArguments(str(work), max_steps=SETFIT_STEPS, save_strategy="no", report_to="none")
    with redirect_stdout(sys.stderr):
        Trainer(model, arguments, labelled).train()
    seconds = time.process_time() - began
    answers = model.predict([row["text"] for row in test])
    right = sum(answer == row["category"] for answer, row in zip(answers, test, strict=True))
    return {"right": int(right), "rows": len(test), "cpu_seconds": round(seconds)}


def reaches(share, results):
    return sum(r["right"] for r in results) >= share * sum(r["rows"] for r in results) and all(
        r["same_moved"] for r in results
    )


TARGETS = {
    "no_labels": lambda r: r["clusters"] >= 0.64 * r["rows"],
    "ten": lambda r: reaches(0.865, r),
    "all_labels": lambda r: reaches(0.935, [r]),
    "few": lambda r: r["head_right"] >= 0.93 * r["test_rows"],
    "certified": lambda r: (
        r["eight"]["automated"] >= 0.85 * r["eight"]["rows"]
        and r["eight"]["wrong"] <= 0.05 * r["eight"]["automated"]
        and r["others"]["automated"] <= 0.25 * r["others"]["rows"]
    ),
    "wide": lambda r: r["head_right"] > r["tfidf_right"],
    "lora": lambda r: r["trained"]["accuracy"] >= 0.7,
}


def main():
    parts = {part.__name__: part for part in (few, certified, wide, lora, no_labels, ten, all_labels, auto, setfit)}
    if len(sys.argv) < 3 or set(sys.argv[3:]) - parts.keys():
        sys.exit(__doc__)
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    missed = []
    for name in sys.argv[3:] or parts:
        work = Path(sys.argv[2], name)
        work.mkdir(parents=True, exist_ok=True)
        result = parts[name](Path(sys.argv[1]), work)
        print(json.dumps({name: result}), flush=True)
        if name in TARGETS and not TARGETS[name](result):
            missed.append(name)
    if missed:
        sys.exit(f"Missed the target of: {', '.join(missed)}")


if __name__ == "__main__":
    main()
