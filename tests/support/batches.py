"""Running ``batch`` in the current folder, where q.json holds the questions, with the keyword scorer."""

from pathlib import Path

from decision.batch.job import run_batch
from decision.core.calibration import Calibration, Threshold, write_calibration
from decision.datasets.documents import read_questions
from decision.datasets.options import DataOptions
from tests.support.scorers import KeywordScorer, planned


def certify(scorer):
    """Write c.json, which automates every answer with a probability of 0.7 or more."""
    fingerprints = [question.fingerprint for question in read_questions("q.json").values()]
    threshold = Threshold(max_error=0.05, questions=fingerprints, min_probability=0.7)
    write_calibration(
        Path("c.json"), Calibration(provenance=scorer.provenance, temperatures={}, thresholds=[threshold])
    )
    return {"calibration": "c.json", "max_error": 0.05}


def batch(source, out, scorer=None, questions="q.json", *, automate=False, data=None, **keywords):
    scorer = scorer or KeywordScorer()
    model = planned(scorer, **(certify(scorer) if automate else {}))
    return run_batch(str(source), str(out), DataOptions(questions=questions, **(data or {})), model, **keywords)
