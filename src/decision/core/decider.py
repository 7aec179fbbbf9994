"""The Decider: a scorer, the temperatures in force, and the answers built from the two."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache
from typing import Any, Literal, Self, TypeAlias, overload

import numpy as np

from decision.core.answer_sets import with_set
from decision.core.answers import Answer, Notice, Response, Usage, answer_of
from decision.core.audio import AudioSource
from decision.core.automation import UNCERTIFIED, Automation, objections
from decision.core.calibration import Calibration, no_calibration, require_level
from decision.core.compound.parts import Compound, Found, wholes_of
from decision.core.compound.screening import score_compounds, without_ranks
from decision.core.images import ImageSource
from decision.core.questions import Question
from decision.core.requests import Request, make_request
from decision.core.scores import entry_for, in_any_order
from decision.core.seams import Scored, Scorer
from decision.support.errors import DecisionError, InputError, ModelError, or_raise, quote
from decision.support.paths import Place
from decision.support.values import Json

Questions: TypeAlias = Mapping[str, Question | Compound | Mapping[str, Any]]
Images: TypeAlias = ImageSource | Sequence[ImageSource] | None
Audio: TypeAlias = AudioSource | Sequence[AudioSource] | None
Wanted: TypeAlias = Questions | Place | Sequence[str] | None  # Or a file; or names, or None for all, of a folder's own.
Asked: TypeAlias = tuple[Json, Wanted] | tuple[Json, Wanted, Images] | tuple[Json, Wanted, Images, Audio]

_WINDOW = 256  # Requests whose prompts are in memory at once.
_WINDOW_BYTES = 128 * 2**20  # And the images that they hold.


class Decider:
    """Answers questions about states. Get one from ``load``. Calls from several threads take turns.

    ``model``, ``decide``, ``decide_batch`` and ``close`` are public. The rest serves this package.
    """

    def __init__(
        self,
        scorer: Scorer,
        calibration: Calibration | None = None,
        max_error: float | None = None,
        coverage: float | None = None,
    ) -> None:
        if max_error is not None and calibration is None:
            raise no_calibration()
        coverages = calibration.coverages if calibration else []
        if coverage is not None:
            require_level(coverages, coverage, "--coverage")
        self.scorer = scorer
        self.calibration = calibration
        self.questions = scorer.info.stored_questions
        temperatures = calibration.in_force if calibration else scorer.info.temperatures
        trained = scorer.info.trained_questions
        self.temperatures = replace(temperatures, by_question=in_any_order(temperatures.by_question, trained))
        self.max_error = max_error
        self.state_recipe = (calibration.state_recipe if calibration else None) or scorer.info.state_recipe
        automation = calibration.automation(max_error) if calibration else Automation()
        self._automation = replace(
            automation,
            by_question=in_any_order(automation.by_question, trained),
            by_option=in_any_order(automation.by_option, trained),
        )
        self.automates = max_error is not None or bool(automation.by_option)
        self._coverage = coverage or max(coverages, default=None)
        self._set_floors = in_any_order(calibration.set_floors(), trained) if calibration else {}
        self._turn = threading.RLock()  # A server answers short requests from inside a long one's pass.
        self._closed = False
        self._lender: Decider | None = None
        # ``load`` sets these two, which come from further out.
        self.loaded: object = None
        self.read_questions: Callable[[Place], object] = lambda place: place

    @property
    def model(self) -> str:
        return self.scorer.info.name

    def decide(self, state: Json, questions: Wanted = None, *, images: Images = None, audio: Audio = None) -> Response:
        """Answer every question about one state, and any images or audio clips: paths, files' bytes or Pillow images.

        ``questions`` may be a file's path. A trained folder has its own: leave them out for all, or list some by name.
        """
        request = _request((state, questions, images, audio), self.questions, self.read_questions)
        return or_raise(self.answer([or_raise(request)])[0])

    @overload
    def decide_batch(self, requests: Iterable[Asked], *, return_errors: Literal[False] = False) -> list[Response]: ...

    @overload
    def decide_batch(self, requests: Iterable[Asked], *, return_errors: bool) -> list[Response | DecisionError]: ...

    def decide_batch(self, requests: Iterable[Asked], *, return_errors: bool = False) -> list[Any]:
        """Answer ``(state, questions)`` pairs in order. Images may follow in each, and after those audio.

        A request that fails raises its error, or with ``return_errors`` leaves the error in its place.
        """
        results: list[Response | DecisionError] = []
        read = cache(self.read_questions)
        for window in _windows(_request(each, self.questions, read) for each in requests):
            if not return_errors:
                _raise_first(window, len(results))
            answered = iter(self.answer([each for each in window if isinstance(each, Request)]))
            responses = [next(answered) if isinstance(each, Request) else each for each in window]
            if not return_errors:
                _raise_first(responses, len(results))
            results += responses
        return results

    def close(self) -> None:
        """Release the model. A ``with`` block does this by itself."""
        with self._turn:
            if not self._closed:
                self._closed = True
                if self._lender is None:
                    self.scorer.close()

    def borrowing(self, lender: "Decider") -> Self:
        """For a Decider that was made with another's scorer: the two take turns, and only the other closes it."""
        self._turn, self._lender = lender._turn, lender
        self._require_open()
        return self

    def _require_open(self) -> None:
        if self._closed or (self._lender and self._lender._closed):
            raise ModelError("this Decider is closed. Load the model again.")

    def letter_mass(self, requests: Sequence[Request]) -> Sequence[float]:
        with self._turn:
            self._require_open()
            return self.scorer.letter_mass(requests)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def as_read(self, request: Request) -> Request:
        """The request as the model gets it: an object of the state recipe's columns has the recipe's order and keys."""
        return self.state_recipe.applied_to(request) if self.state_recipe else request

    def score(self, requests: Sequence[Request], *, in_turn: bool = True) -> list[Scored | DecisionError]:
        """Without ``in_turn``, which needs a scorer that ``overlaps``, the caller sees to it that nobody closes it."""
        with self._turn if in_turn else nullcontext():
            self._require_open()
            read = [self.as_read(request) for request in requests]
            if any(question.whole for request in read for question in request.questions.values()):
                return score_compounds(self.scorer, self.temperatures, read, automate=self.max_error is not None)
            return self.scorer.score_or_refuse(read)

    def respond(self, request: Request, scored: Scored) -> Response:
        """Build the response from raw scores, which may have been stored."""
        for question in request.questions.values():
            if question.whole:
                return self._respond_to_wholes(request, scored)
        return self._respond(request, scored)

    def _respond_to_wholes(self, request: Request, scored: Scored) -> Response:
        """The one place where the answers to a compound question's parts become its own."""
        response = self._respond(without_ranks(request), scored)
        answers = {
            name: self._joined(name, each, request, scored, response)
            if isinstance(each, Compound)
            else response.answers[name]
            for name, each in wholes_of(request.questions).items()
        }
        return replace(response, answers=answers)

    def _joined(self, name: str, whole: Compound, request: Request, scored: Scored, response: Response) -> Answer:
        parts = whole.named_parts(name)
        if whole.own_max_error is not None:
            response = self._at_level(whole.own_max_error)._respond(request.asking(parts), scored)
        answers = [response.answers[part] for part in parts if part in response.answers]
        scores = [scored.scores[part] for part in parts]
        answer: Answer = whole.join(Found(answers, scores, self.temperatures, self._is_calibrated(whole.parts[0])))
        if (
            self.max_error is not None and answer.automate is None
        ):  # It has no part's verdict, but a threshold of its own.
            mismatch = self.state_recipe and self.state_recipe.mismatch(request)
            threshold = UNCERTIFIED if mismatch else self._automation.by_question.get(whole.fingerprint, UNCERTIFIED)
            unfamiliar = not scored.unfamiliar.isdisjoint(parts)
            answer = _judged(answer, threshold, blank=request.blank, unfamiliar=unfamiliar)
        if members := self.scorer.info.members:
            answer = replace(answer, model=members[not scored.escalated.isdisjoint(parts)])
        return answer

    def _at_level(self, max_error: float) -> "Decider":
        """For a question with an error level of its own. At one that was not calibrated, nothing is certified."""
        with suppress(InputError):
            return Decider(self.scorer, self.calibration, max_error)
        uncertified = Decider(self.scorer, self.calibration)
        uncertified.max_error, uncertified._automation = max_error, Automation()
        return uncertified

    def _is_calibrated(self, question: Question) -> bool:
        if self.calibration and any(question.fingerprint in each.questions for each in self.calibration.thresholds):
            return True
        has_head = question.fingerprint in self.scorer.info.questions_with_heads
        return question.type == "noul" and "noul" in self.temperatures.by_type and not has_head

    def _respond(self, request: Request, scored: Scored) -> Response:
        answers = {
            name: answer_of(question, scored.scores[name], self.temperatures.of(question))
            for name, question in request.questions.items()
        }
        mismatch = self.state_recipe.mismatch(request) if self.state_recipe else None
        for name, question in request.questions.items():
            if self.max_error is not None or (self.automates and not question.whole):
                automation, answer = Automation() if mismatch else self._automation, answers[name]
                answers[name] = _judged(
                    answer,
                    automation.threshold(question, answer.option),
                    blank=request.blank,
                    unfamiliar=name in scored.unfamiliar,
                    suspected=_is_suspected(answer, question, automation),
                )
            if (coverage := question.coverage or self._coverage) and not question.whole:
                floors = None if mismatch else entry_for(question, self._set_floors)
                answers[name] = with_set(answers[name], question, coverage, floors or {})
        if members := self.scorer.info.members:
            answers = {name: replace(each, model=members[name in scored.escalated]) for name, each in answers.items()}
        usage = Usage(input_tokens=scored.input_tokens)
        warnings = scored.warnings + self._automation.warnings + ((mismatch,) if mismatch else ())
        warnings += self._uncalibrated(request)
        return Response(model=self.model, answers=answers, usage=usage, warnings=warnings, unfamiliar=scored.unfamiliar)

    def answer(self, requests: Sequence[Request]) -> list[Response | DecisionError]:
        return [
            scored if isinstance(scored, DecisionError) else self.respond(request, scored)
            for request, scored in zip(requests, self.score(requests), strict=True)
        ]

    def _uncalibrated(self, request: Request) -> tuple[Notice, ...]:
        info = self.scorer.info
        if info.uncalibrated is None:
            return ()
        fitted = {*self.calibration.temperatures, *self.calibration.questions} if self.calibration else set()
        for asked in request.questions.values():
            question = info.trained_questions.get(asked.unordered_fingerprint, asked)
            is_taught = question.fingerprint in info.questions_with_heads and not info.heads_only_rank
            if not is_taught and fitted.isdisjoint((question.type, question.fingerprint)):
                return (info.uncalibrated,)
        return ()


def _is_suspected(answer: Answer, question: Question, automation: Automation) -> bool:
    return bool(automation.by_option and automation.suspected(question, np.array([*answer.probabilities.values()])))


def _judged(answer: Answer, threshold: float, *, blank: bool, unfamiliar: bool, suspected: bool = False) -> Answer:
    found = objections(answer.probability, threshold, blank=blank, unfamiliar=unfamiliar, suspected=suspected)
    reason = next((reason for reason, holds in found.items() if holds), None)
    return replace(answer, automate=reason is None, reason=reason)


def _windows(requests: Iterable[Request | DecisionError]) -> Iterator[list[Request | DecisionError]]:
    window: list[Request | DecisionError] = []
    size = 0
    for each in requests:
        window.append(each)
        size += sum(image.held_bytes for image in each.images) if isinstance(each, Request) else 0
        if len(window) == _WINDOW or size >= _WINDOW_BYTES:
            yield window
            window, size = [], 0
    if window:
        yield window


def _request(pair: object, stored: Mapping[str, Question], read: Callable[[Any], object]) -> Request | DecisionError:
    if not isinstance(pair, tuple | list) or len(pair) not in (2, 3, 4):
        return InputError(f"expected a (state, questions) pair or (state, questions, images), not {quote(pair)}.")
    state, questions, *media = pair
    try:
        asked = read(questions) if isinstance(questions, str | os.PathLike) else questions
        return make_request(state, asked, *media, stored=stored)
    except InputError as error:
        return error


def _raise_first(results: Sequence[object], first_index: int) -> None:
    for index, result in enumerate(results, first_index):
        if isinstance(result, DecisionError):
            raise result.under("requests", index)
