"""A scorer whose answers a test can work out, for testing what lies above the models."""

import numpy as np

from decision.core.provenance import Provenance
from decision.core.scores import Scores
from decision.core.seams import Scored, Scorer
from decision.support.errors import ModelError


class KeywordScorer(Scorer):
    """An option's logit is twice the times that its id occurs in the state. A state with FAIL in it fails."""

    name = "keywords"

    def __init__(self, **provenance):
        self._provenance = Provenance(**{"model": self.name, "weights": "0" * 32, **provenance})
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
