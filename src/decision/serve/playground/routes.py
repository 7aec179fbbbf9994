"""The playground's files, and the two routes that give it questions."""

import asyncio
from collections.abc import Mapping
from importlib.resources import files

from fastapi import FastAPI
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse
from starlette.responses import Response as HttpResponse

from decision.core.compound.parts import wholes_of
from decision.core.decider import Decider
from decision.core.questions import Question, Score
from decision.datasets.documents import questions_in
from decision.serve.bodies import receive_body
from decision.serve.limits import Limits
from decision.support.values import Json

_SCRIPTS = ("answers.js", "checks.js", "dom.js", "form.js", "json.js", "page.js", "questions.js", "request.js")
# By path. No other file is ever served, and these need no key.
FILES = {
    "/": ("index.html", "text/html"),
    "/playground/style.css": ("style.css", "text/css"),
    "/playground/icon.svg": ("icon.svg", "image/svg+xml"),
    **{f"/playground/{name}": (name, "text/javascript") for name in _SCRIPTS},
}


def add_playground(app: FastAPI, decider: Decider, limits: Limits) -> None:
    for path, (name, media_type) in FILES.items():
        _add_file(app, path, name, media_type)

    @app.get("/playground/questions", include_in_schema=False)
    async def own_questions() -> HttpResponse:
        """The server's own, and the keys of the state that they were trained or calibrated on."""
        recipe = decider.state_recipe
        keys = list(recipe.columns) if recipe and not recipe.is_text else []
        return JSONResponse({"questions": _as_written(decider.questions or {}), "state_keys": keys})

    @app.post("/playground/questions", include_in_schema=False)
    async def read_questions(http: HttpRequest, name: str = "the file") -> HttpResponse:
        """Those of the file in the body, as ``--questions`` reads it. Of ``name`` only the suffix matters."""
        content = await receive_body(http, limits.body_bytes)
        return JSONResponse({"questions": _as_written(await asyncio.to_thread(questions_in, content, name))})


def _as_written(questions: Mapping[str, Question]) -> dict[str, Json]:
    """The wire form, with the names of a score's levels, which some prompts show."""
    return {
        name: each.to_wire() | ({"criteria": each.named} if isinstance(each, Score) and each.named else {})
        for name, each in wholes_of(questions).items()
    }


def _add_file(app: FastAPI, path: str, name: str, media_type: str) -> None:
    content = (files("decision.serve.playground") / name).read_bytes()

    async def get_file(http: HttpRequest) -> HttpResponse:
        return HttpResponse(content, media_type=media_type)

    app.add_route(path, get_file, include_in_schema=False)
