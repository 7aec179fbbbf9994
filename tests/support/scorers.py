"""A scorer whose answers a test can work out, for testing what lies above the models."""

import json
import re
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from decision.core.provenance import Provenance
from decision.core.scores import Scores
from decision.core.seams import Runtime, Scored, Scorer, ScorerInfo
from decision.loading import plan as planning
from decision.loading.calibrations import calibrations_in
from decision.loading.engines.plan import ScorerPlan
from decision.loading.options import ModelOptions
from decision.support.errors import ModelError


class KeywordScorer(Scorer):
    """An option's logit is twice the times that its id occurs in the state. A state with FAIL in it fails."""

    info = ScorerInfo("keywords", Runtime("keywords"))

    def __init__(self, **provenance):
        self._provenance = Provenance(**{"model": self.info.name, "weights": "0" * 32, **provenance})
        self.seen = []

    @property
    def provenance(self):
        return self._provenance

    def score(self, requests):
        self.seen += requests
        return [self._score(str(request.state), request.questions) for request in requests]

    def _score(self, text, questions):
        if "FAIL" in text:
            return ModelError("the state asked for a failure.")
        scores = {name: Scores(np.array([2.0 * text.count(o) for o in q.option_ids])) for name, q in questions.items()}
        return Scored(scores, input_tokens=len(text.split()))


class ColourScorer(KeywordScorer):
    """Reads images: each counts as the word for its strongest colour, which is red, green or blue."""

    def image_obstacle(self):
        return None

    def score(self, requests):
        self.seen += requests
        return [self._score(f"{each.state} {[*map(_colour, each.images)]}", each.questions) for each in requests]


def _colour(image):
    return ("red", "green", "blue")[np.asarray(image.pixels()).mean(axis=(0, 1)).argmax()]


class StatedScorer(KeywordScorer):
    """The state is an object of probabilities. A noul's is under the last quoted word of its instructions, or 0.5."""

    def score(self, requests):
        self.seen += requests
        return [self._score(json.dumps(request.state), request.questions) for request in requests]

    def _score(self, text, questions):
        if "FAIL" in text:
            return ModelError("the state asked for a failure.")
        return Scored({name: Scores(np.log(self._weights(text, each))) for name, each in questions.items()}, 1)

    def _weights(self, text, question):
        if question.type != "noul":
            return np.ones(len(question.options))
        *_, word = ["", *re.findall('"(.*?)"', question.instructions or "")]
        found = re.search(rf'\b{re.escape(word)}"?[:=] ?([\d.e-]+)', text) if word else None
        return [yes := float(found[1]) if found else 0.5, 1 - yes]


class ListScorer(StatedScorer):
    """For a rank. A candidate's text has its probability of yes, and perhaps then its weight in the choice."""

    def _weights(self, text, question):
        listed = {number: numbers.split() for number, numbers in re.findall(r" (\d+): ([\d. ]+)", text)}
        if question.type == "choice":
            return [float(listed[option.split()[-1]][-1]) for option in question.option_ids]
        found = re.search(r"\d+", question.instructions or "")
        return [yes := float(listed[found[0]][0]) if found else 0.5, 1 - yes]


class MixedScorer(ListScorer):
    """For a rank beside other questions."""

    def _weights(self, text, question):
        return (ListScorer if "Candidate" in text else StatedScorer)._weights(self, text, question)


def described(scorer, **changes):
    """The scorer, with these fields of its ``info`` changed."""
    scorer.info = replace(scorer.info, **changes)
    return scorer


def engine_of(scorer, folder=None):
    """An engine that opens this scorer, or calls it with the options to get one."""

    class Plan(ScorerPlan):
        subject = "a test's scorer"
        calibrations = calibrations_in(folder) if folder else ()

        def open(self):
            return scorer(self.options) if callable(scorer) else scorer

    return Plan


def use_scorer(monkeypatch, scorer):
    """Make every command and ``load`` use this scorer, whatever the model. Calibrations apply as usual."""
    monkeypatch.setattr(planning, "engine_for", lambda options: engine_of(scorer))
    return scorer


def planned(scorer, folder=None, **options):
    """The ModelPlan of this scorer, as if it lay in ``folder``."""
    with patch.object(planning, "engine_for", lambda options: engine_of(scorer, folder)):
        return planning.plan(ModelOptions.of({"model": "keywords", **options}))
