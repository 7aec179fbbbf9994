"""A calibrated keyword scorer and traffic for it, in the current folder."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from decision.analysis.profiles import Reply, profile_of
from decision.core.calibration import Calibration, Threshold, write_calibration
from decision.core.wire_questions import parse_questions
from tests.support.scorers import KeywordScorer

TEAMS = ["billing", "sales", "access"]
QUESTIONS = {"team": {"type": "choice", "instructions": "Which team?", "criteria": TEAMS}}
MODEL = ["--model", "keywords", "--calibration", "c.json"]


class WaryScorer(KeywordScorer):
    """Finds a state about parcels or pizza unfamiliar."""

    def _score(self, text, questions):
        scored = super()._score(text, questions)
        return replace(scored, unfamiliar=frozenset(questions)) if "parcel" in text or "pizza" in text else scored


def calibration_for(scorer, questions=QUESTIONS, **changes):
    """Writes c.json and q.json. A state that names one option is automated, and the reference is of such states."""
    reference, asked = {}, parse_questions(questions)
    for name, question in asked.items():
        top = float(np.exp(2) / (np.exp(2) + len(question.options) - 1))
        reference[question.unordered_fingerprint] = profile_of(
            [Reply(name, o, top, False) for o in question.option_ids] * 100
        )
    threshold = Threshold(max_error=0.05, questions=[each.fingerprint for each in asked.values()], min_probability=0.7)
    fields = {"temperatures": {}, "thresholds": [threshold], "drift_reference": reference, **changes}
    calibration = Calibration(provenance=scorer.provenance, **fields)
    write_calibration(Path("c.json"), calibration)
    Path("q.json").write_text(json.dumps(questions), encoding="utf-8")
    return calibration


def tickets(count, start=0):
    return [f"ticket {number} is for {TEAMS[number % 3]}" for number in range(start, start + count)]


def strangers(count):
    kinds = ["my parcel {} never arrived at the depot", "order pizza {} with olives tonight"]
    return [kinds[number % 2].format(number) for number in range(count)]


def read_table(name, **dialect):
    with Path(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **dialect))


def write_table(name, rows, encoding="utf-8", **dialect):
    """``rows`` are dictionaries, or texts."""
    rows = [{"text": row} if isinstance(row, str) else row for row in rows]
    with Path(name).open("w", encoding=encoding, newline="") as file:
        table = csv.DictWriter(file, list(rows[0]), **dialect)
        table.writeheader()
        table.writerows(rows)
    return name
