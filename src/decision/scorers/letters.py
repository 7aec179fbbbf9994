"""The letter scorer: every waiting prompt of every request goes to the backend together, round by round."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np

from decision.core.answers import Notice
from decision.core.marks import render_with_images
from decision.core.prompts import Prompt
from decision.core.provenance import Provenance
from decision.core.requests import Request
from decision.core.scores import Floats, Scores, Temperatures
from decision.core.seams import Backend, Reading, Scored, Scorer, ScorerInfo
from decision.scorers.readout import Readout, Steps
from decision.support.errors import DecisionError, LimitError, ModelError, or_raise, within
from decision.support.limits import MAX_REQUEST_CHARACTERS


@dataclass
class _Rounds:
    """One request on its way through the rounds."""

    request: Request
    waiting: dict[str, tuple[Steps, list[Prompt]]] = field(default_factory=dict)
    scores: dict[str, Scores] = field(default_factory=dict)
    warnings: dict[str, Notice] = field(default_factory=dict)
    tokens: int = 0
    error: DecisionError | None = None

    def advance(self, name: str, steps: Steps, logits: list[Floats] | None) -> None:
        try:
            prompts = next(steps) if logits is None else steps.send(logits)
        except StopIteration as done:
            self.waiting.pop(name, None)
            self.scores[name] = done.value
        except DecisionError as error:  # The format cannot ask this question.
            self.error = error.under("questions", name)
            self.waiting.clear()
        else:
            images = self.request.images
            self.waiting[name] = steps, [replace(prompt, images=images) for prompt in prompts] if images else prompts

    def take(self, name: str, readings: Sequence[Reading | DecisionError]) -> None:
        logits = []
        for reading in readings:
            if isinstance(reading, Reading) and not np.isfinite(reading.logits).all():
                reading = ModelError("the model gave a logit that is not finite. Try --precision float32.")
            if isinstance(reading, DecisionError):
                self.error = reading if reading.path[:1] == ("images",) else reading.under("questions", name)
                self.waiting.clear()
                return
            logits.append(reading.logits.astype(np.float64))
            self.tokens += reading.tokens
            for warning in reading.warnings:
                self.warnings.setdefault(warning.code, warning)
        self.advance(name, self.waiting[name][0], logits)

    def result(self) -> Scored | DecisionError:
        if self.error:
            return self.error
        scores = {name: self.scores[name] for name in self.request.questions}
        return Scored(scores, self.tokens, tuple(self.warnings.values()))


class LetterScorer(Scorer):
    """Scores each option by the logit of its label, such as the letter B, as the next token after a prompt."""

    def __init__(
        self,
        name: str,
        backend: Backend,
        readout: Readout,
        temperatures: Temperatures,
        of_model: Callable[[], Provenance],
    ) -> None:
        """``of_model`` gives the provenance of the model alone, and is called only when that is wanted."""
        self.info = ScorerInfo(
            name,
            backend.runtime,
            backend.concurrency,
            temperatures,
            checks_none=readout.format.offers_none,
            hears_audio=backend.hears_audio,
        )
        self.backend = backend
        self.readout = readout
        self._model_provenance = of_model
        self._priors: dict[int, Floats] = {}  # By the number of labels.

    @cached_property
    def provenance(self) -> Provenance:
        readout, runtime = self.readout, self.info.runtime
        settings = {
            "backend": runtime.backend,
            "device": runtime.device,
            "precision": runtime.precision,
            "prompt": readout.format.name,
            "prompt_version": readout.format.version,
            "rotations": readout.rotations,
            "wide_choice": readout.wide_choice.model_copy(update={"group": readout.largest_group}),
            "letter_bias": readout.letter_bias,
            "prior_debias": readout.prior_debias,
        }
        return self._model_provenance().model_copy(update=settings)

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        jobs = [self._start(request) for request in requests]
        while waiting := [(job, name, prompts) for job in jobs for name, (_, prompts) in job.waiting.items()]:
            readings = map(self._debiased, self.backend.read([prompt for *_, prompts in waiting for prompt in prompts]))
            for job, name, prompts in waiting:
                its_readings = list(islice(readings, len(prompts)))
                if job.error is None:
                    job.take(name, its_readings)
        return [job.result() for job in jobs]

    def image_obstacle(self) -> str | None:
        return self.backend.image_obstacle()

    def prompt_tokens(self, request: Request) -> list[int]:
        job = self._start(request)
        if job.error:
            raise job.error
        return self.backend.count_tokens([prompt for _, prompts in job.waiting.values() for prompt in prompts])

    def letter_mass(self, requests: Sequence[Request]) -> list[float]:
        jobs = map(self._start, requests)
        return self.backend.label_mass([prompts[0] for job in jobs for _, prompts in job.waiting.values()])

    def is_alive(self) -> bool:
        return self.backend.is_alive()

    def close(self) -> None:
        self.backend.close()

    def _debiased(self, reading: Reading | DecisionError) -> Reading | DecisionError:
        if not (self.readout.prior_debias and isinstance(reading, Reading)):
            return reading
        return replace(reading, logits=(reading.logits - self._prior(len(reading.logits))).astype(np.float32))

    def _prior(self, count: int) -> Floats:
        """With any letter bias, which the readout adds to every reading and which would otherwise correct twice."""
        if count not in self._priors:
            reading = or_raise(self.backend.read([self.readout.prior_prompt(count)])[0])
            if any(each.code == "missing_labels" for each in reading.warnings):  # A guess would skew every answer.
                raise ModelError("the server does not list every option's probability. Leave out --prior-debias.")
            bias = self.readout.letter_bias[:count] if self.readout.letter_bias else 0.0
            self._priors[count] = reading.logits.astype(np.float64) + bias
        return self._priors[count]

    def _start(self, request: Request) -> _Rounds:
        job = _Rounds(request)
        try:
            state = self._render_state(request)
        except DecisionError as error:
            job.error = error
            return job
        for name, question in request.questions.items():
            if job.error is None:
                job.advance(name, self.readout.steps(state, question), None)
        return job

    def _render_state(self, request: Request) -> str:
        if refusal := self.refusal(request):
            raise refusal
        state = render_with_images(self.readout.format, request.state, request.images)
        prompts = 0
        for name, question in request.questions.items():
            with within("questions", name):
                prompts += self.readout.first_round_prompts(question)
        if len(state) * prompts > MAX_REQUEST_CHARACTERS:
            raise LimitError(
                f"{len(state):,} characters in each of {prompts:,} prompts pass the limit of "
                f"{MAX_REQUEST_CHARACTERS:,} a request. Shorten it, or ask fewer questions at once.",
                ("state",),
            )
        return state
