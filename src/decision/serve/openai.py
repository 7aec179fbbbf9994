"""OpenAI's ``/v1/decisions``, as a translation to and from ``/v1/systemone``."""

from collections.abc import Iterable
from typing import Any

from starlette.responses import JSONResponse

from decision.core.answers import Answer, NoulAnswer, Response, ScoreAnswer
from decision.serve.dialects import Dialect
from decision.serve.openai_input import TEXT_OR_PARTS, InputReader, Path, Shape, checked_tag, invalid, require_length
from decision.serve.refusals import Refusal
from decision.support.errors import quote
from decision.support.limits import MAX_LEVELS

PATH = "/v1/decisions"
ALIAS = "gpt-6-luna"  # The only model of their service, so programs have it written in.

_MOST_QUESTIONS, _MOST_CHOICES = 400, 255
_REQUEST = Shape(
    {"model": str, "input": TEXT_OR_PARTS, "questions": list},
    {"safety_identifier": str, "prompt_cache_key": str, "prompt_cache_options": dict},  # These have no effect.
)
_QUESTIONS = {
    "predicate": Shape({"instructions": TEXT_OR_PARTS}, {"name": str}),
    "choice": Shape({"instructions": TEXT_OR_PARTS, "choices": list}, {"name": str}),
    "score": Shape({"instructions": TEXT_OR_PARTS, "levels": list}, {"name": str}),
}
_CHOICE = Shape({"value": (str, bool)}, {"description": str})
_LEVEL = Shape({"label": str}, {"description": str})
_REPLACED = {"type", "noul", "choice", "legend", "probabilities"}  # Of our answers. Their other fields are passed on.


class Decisions(Dialect):
    def __init__(self) -> None:
        self._reader = InputReader()
        self._asked: dict[str, dict[str, Any]] = {}  # As they came, under our names for them.

    def request(self, body: Any) -> Any:
        _REQUEST.check(body, ())
        state, given = self._reader.state(body["input"]), body["questions"]
        require_length(given, ("questions",), most=_MOST_QUESTIONS)
        questions = [self._question(each, ("questions", at)) for at, each in enumerate(given)]
        names = [each.get("name") for each in given]
        _refuse_repeats(names, ("questions",), "name")
        # The log and its outcomes know a question by this.
        keys = names if all(name and name.strip() for name in names) else map(str, range(len(names)))
        self._asked = dict(zip(keys, given, strict=True))
        return {
            "model": None if body["model"] == ALIAS else body["model"],
            "state": state,
            "questions": dict(zip(self._asked, questions, strict=True)),
            "images": list(self._reader.images.values()),
        }

    def _question(self, given: Any, path: Path) -> dict[str, Any]:
        kind = checked_tag(given, path, _QUESTIONS)
        instructions = self._reader.content(given["instructions"], (*path, "instructions"), "instructions")
        if kind == "predicate":
            return {"type": "noul", "instructions": instructions}
        key, shape, most = ("choices", _CHOICE, _MOST_CHOICES) if kind == "choice" else ("levels", _LEVEL, MAX_LEVELS)
        require_length(listed := given[key], (*path, key), 2, most)
        for at, each in enumerate(listed):
            shape.check(each, (*path, key, at))
        criteria: object
        if kind == "choice":
            _refuse_repeats(map(_option, listed), (*path, key), "value")
            criteria = {_option(each): each.get("description") for each in listed}
        else:
            criteria = [": ".join(filter(None, (each["label"], each.get("description")))) for each in listed]
        return {"type": kind, "instructions": instructions, "criteria": criteria}

    def response(self, response: Response) -> dict[str, Any]:
        wire = response.to_wire()
        usage = wire["usage"] | {
            "total_tokens": sum(wire["usage"].values()),
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        answers = [
            {"type": asked["type"], "name": asked.get("name")}
            | _answer(response.answers[key], asked)
            | {name: value for name, value in wire["answers"][key].items() if name not in _REPLACED}
            for key, asked in self._asked.items()
        ]
        return wire | {"answers": answers, "usage": usage}

    def place(self, path: Path) -> Path:
        match path:
            case ("images", int(at), *_):
                return list(self._reader.images)[at]
            case ("state" | "images", *_):
                return ("input",)
            case ("questions", str(key), *rest) if key in self._asked:
                listed = "choices" if "choices" in self._asked[key] else "levels"
                inside = [listed if each == "criteria" else each for each in rest[:1]]
                return ("questions", list(self._asked).index(key), *inside)
        return path


def error_response(refusal: Refusal) -> JSONResponse:
    status, path = 400 if refusal.status == 422 else refusal.status, refusal.cause.path
    param = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".") or None
    error = {
        "message": f"{param}: {refusal.cause.message}" if param else refusal.cause.message,
        "type": "server_error" if status >= 500 else "invalid_request_error",
        "param": param,
        "code": refusal.code,
    }
    return JSONResponse({"error": error}, status, refusal.headers)


def _option(choice: dict[str, Any]) -> str:
    value = choice["value"]
    return value if isinstance(value, str) else str(value).lower()


def _refuse_repeats(values: Iterable[str | None], path: Path, key: str) -> None:
    """OpenAI tells true from "true", but a model that is shown both cannot."""
    seen = set()
    for at, value in enumerate(values):
        if value is not None and value in seen:
            raise invalid(f"{quote(value)} appears twice. Change one.", (*path, at, key), None)
        seen.add(value)


def _answer(answer: Answer, asked: dict[str, Any]) -> dict[str, Any]:
    if isinstance(answer, NoulAnswer):
        return {"probability": answer.noul}
    if isinstance(answer, ScoreAnswer):
        levels = [{"value": at, "label": each["label"]} for at, each in enumerate(asked["levels"])]
        return {"probabilities": [each | {"probability": answer.probabilities[str(each["value"])]} for each in levels]}
    values = {_option(each): each["value"] for each in asked["choices"]}
    listed = [{"value": value, "probability": answer.probabilities[option]} for option, value in values.items()]
    return {"choice": values[answer.option], "probabilities": listed}
