"""Whether the server can answer, for ``/health``."""

from concurrent.futures import Future

from decision.core.answers import Response
from decision.core.decider import Decider
from decision.core.requests import make_request
from decision.core.seams import Scorer
from decision.scorers.classifier import ClassifierScorer
from decision.scorers.encoders import EncoderScorer
from decision.serve.batcher import Batcher
from decision.serve.refusals import Refusal

PROBE = make_request("The server has started.", {"ready": {"type": "noul", "instructions": "Ready?"}})
_OF_TEXTS = {"ready": {"type": "choice", "criteria": ["started", "stopped"]}}  # Encoders answer no bare yes or no.


def warm_up(decider: Decider) -> None:
    """A first pass may compile kernels for longer than a client would wait. A classifier answers only its labels."""
    if decider.questions or not isinstance(decider.scorer, EncoderScorer):
        decider.decide(PROBE.state, decider.questions or PROBE.questions)
    elif not isinstance(decider.scorer, ClassifierScorer):
        decider.decide(PROBE.state, _OF_TEXTS)


class EngineWatch:
    """Used from the event loop only."""

    def __init__(self, scorer: Scorer, batcher: Batcher) -> None:
        self._scorer = scorer
        self._batcher = batcher
        self._probe: Future[Response] | None = None

    def require_alive(self) -> None:
        """A dead engine is started again by the next request, which no load balancer would send. So send one."""
        if self._scorer.is_alive():
            return
        if self._probe is None or self._probe.done():
            self._probe = self._batcher.submit(PROBE, [1])
        raise Refusal(503, "the model's engine has died, and is being started again. Try again shortly.")
