"""A scorer for any ``/v1/systemone`` server: the hosted one, ours, or an engine that speaks the protocol itself."""

import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
from pydantic import BaseModel, Field

from decision.backends.remote.backend import probe_images
from decision.backends.remote.service import RequestFailedError, Service
from decision.core.answers import Notice
from decision.core.marks import MARK, count_marks, leading_slots, map_texts
from decision.core.provenance import Provenance
from decision.core.questions import Noul, Question
from decision.core.requests import Request
from decision.core.scores import ROUNDING, Scores, is_rounded, sums_to_one
from decision.core.seams import Runtime, Scored, Scorer, ScorerInfo, no_images
from decision.support.errors import DecisionError, ModelError, quote, within
from decision.support.values import Json, digest, is_blank

_PROBE = Request("The parcel arrived.", {"arrived": Noul(instructions="Did the parcel arrive?")})

# From a state and its images as data URIs to the fields of a body.
_Form: TypeAlias = Callable[[Json, Sequence[str]], Mapping[str, object]]


def _as_images(state: Json, images: Sequence[str]) -> Mapping[str, object]:
    return {"state": state, "images": list(images)}


def _as_assets(state: Json, images: Sequence[str]) -> Mapping[str, object]:
    if not count_marks(state):
        lead = leading_slots(["Image"] * len(images), MARK)
        state = lead if is_blank(state) else f"{lead}\n\n{state}" if isinstance(state, str) else [lead, state]
    names = [f"<image:{secrets.token_hex(16)}>" for _ in images]
    unused = iter(names)
    assets = {}
    for name, uri in zip(names, images, strict=True):
        kind, _, data = uri.removeprefix("data:image/").partition(";base64,")
        assets[name] = {"type": "image", "format": kind, "data_base64": data}
    return {"state": map_texts(state, lambda text: re.sub(MARK, lambda _: next(unused), text)), "assets": assets}


class _Answer(BaseModel):
    noul: float | None = None
    probabilities: dict[str, float] | None = None
    none_probability: object = None


class _Usage(BaseModel):
    input_tokens: int = 0


class _Response(BaseModel):
    answers: dict[str, _Answer]
    model: str | None = None
    usage: _Usage | None = None
    # Our own server sends these. Another may mean something else by the word.
    warnings: list[Notice] | object = Field(default=None, union_mode="left_to_right")


class SystemOneScorer(Scorer):
    def __init__(self, name: str, service: Service, model: str) -> None:
        self.info = ScorerInfo(name, Runtime("typesafe"), service.endpoint.connections, checks_none=True)
        self._service = service
        self._model = model
        # An alias such as jev-latest moves on. The reply names the model behind it, and calibrations are bound to that.
        self._served = self._ask(_PROBE).model

    @cached_property
    def provenance(self) -> Provenance:
        extra = self._service.endpoint.extra_body
        model = f"typesafe:{self._served or self._model}"
        return Provenance(model=model, verified=False, backend="typesafe", config=digest(extra) if extra else None)

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        return self._service.map(self._score, requests)

    def image_obstacle(self) -> str | None:
        return self._image_form if isinstance(self._image_form, str) else None

    @cached_property
    def _image_form(self) -> _Form | str:
        """The wire form that this server reads, or else the obstacle. Found with the first image."""
        obstacles = []
        for form in (_as_images, _as_assets):
            if (obstacle := probe_images(partial(self._probe, form))) is None:
                return form
            obstacles.append(obstacle)
        return max(obstacles, key=len)  # A refusal has the server's own words.

    def _probe(self, form: _Form, image: str) -> None:
        self._send(_PROBE, form(_PROBE.state, [image]))

    def close(self) -> None:
        self._service.close()

    def _ask(self, request: Request) -> _Response:
        state = "" if request.state is None else request.state  # The protocol has no null state.
        if not request.images:
            return self._send(request, {"state": state})
        if isinstance(form := self._image_form, str):
            raise no_images(self.info.name, form)
        return self._send(request, form(state, [image.data_uri() for image in request.images]))

    def _send(self, request: Request, evidence: Mapping[str, object]) -> _Response:
        questions = {name: _on_the_wire(question) for name, question in request.questions.items()}
        body = self._service.endpoint.extended({"model": self._model, "questions": questions})
        return self._service.call("/v1/systemone", _Response, {**body, **evidence})

    def _score(self, request: Request) -> Scored:
        response = self._ask(request)
        if response.model != self._served:
            raise ModelError(f"the server changed its model from {self._served} to {response.model}. Run again.")
        scores = {}
        for name, question in request.questions.items():
            with within("questions", name):
                scores[name] = _scores(question, response.answers.get(name, _Answer()))
        sent = response.warnings if isinstance(response.warnings, list) else []
        warnings = tuple(each for each in sent if isinstance(each, Notice))
        return Scored(scores, (response.usage or _Usage()).input_tokens, warnings)


def _on_the_wire(question: Question) -> dict[str, Json]:
    """Of the two settings, StartLux's server takes only ``allow_none`` on a question. The scores are the same."""
    ours = ("none_check", "allow_none", "coverage")
    wire = {key: value for key, value in question.to_wire().items() if key not in ours}
    return {**wire, "allow_none": True} if question.checks_none else wire


def _none_log_odds(answer: _Answer) -> float:
    if not isinstance(given := answer.none_probability, int | float) or not 0 <= given <= 1:
        raise RequestFailedError("the server gave no none_probability. Leave out none_check and allow_none.")
    clipped = min(max(given, 1e-15), 1 - 1e-15)
    return float(np.log(clipped) - np.log1p(-clipped))


def _scores(question: Question, answer: _Answer) -> Scores:
    given = answer.probabilities or {}
    if question.type == "noul" and answer.noul is not None:
        given = {"yes": answer.noul, "no": 1 - answer.noul}
    if set(given) != set(question.option_ids):
        raise RequestFailedError(f"the server gave probabilities for {quote(list(given))}, not for these options.")
    values = np.array([given[option] for option in question.option_ids])
    if not 0 <= values.min() <= values.max() <= 1 + 1e-6 or not sums_to_one(values, len(values)):
        raise RequestFailedError(f"the server gave {quote(values.tolist())}, which are not probabilities.")
    # A rounded zero stands for anything below half a step. Read as zero, one wrong answer would ruin a calibration.
    floor = min(ROUNDING / 2, 2 * ROUNDING / len(values)) if is_rounded(values) else np.finfo(np.float64).eps
    values = np.where(values > 0, values, floor)
    return Scores(np.log(values / values.sum()), none=_none_log_odds(answer) if question.checks_none else None)
