"""What ``/metrics`` reports. No label comes from a request, so none can leak a state or grow without bound."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from decision.core.answers import Response

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_COUNTS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_PROBABILITIES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("decision_requests", "Requests, by status.", ["status"], registry=registry)
        self.queue = Gauge("decision_queue_requests", "Requests that wait or are being answered.", registry=registry)
        self.pass_requests = Histogram(
            "decision_pass_requests", "Requests in a pass of the model.", buckets=_COUNTS, registry=registry
        )
        self.pass_seconds = Histogram(
            "decision_pass_seconds", "Time of a pass of the model.", buckets=_SECONDS, registry=registry
        )
        self._seconds = Histogram(
            "decision_request_seconds", "Time to answer, with the wait.", buckets=_SECONDS, registry=registry
        )
        self._tokens = Counter("decision_input_tokens", "Prompt tokens of answered requests.", registry=registry)
        self._probability = Histogram(
            "decision_answer_probability",
            "The top probability of an answer, by type of question.",
            ["type"],
            buckets=_PROBABILITIES,
            registry=registry,
        )
        self._automate = Counter(
            "decision_automate", "Answers, by whether they may be automated.", ["automate"], registry=registry
        )
        self._warnings = Counter("decision_warnings", "Warnings in responses, by code.", ["code"], registry=registry)

    def answered(self, response: Response, seconds: float) -> None:
        self._seconds.observe(seconds)
        self._tokens.inc(response.usage.input_tokens)
        for answer in response.answers.values():
            self._probability.labels(answer.type).observe(answer.probability)
            if answer.automate is not None:
                self._automate.labels(str(answer.automate).lower()).inc()
        for warning in response.warnings:
            self._warnings.labels(warning.code).inc()
