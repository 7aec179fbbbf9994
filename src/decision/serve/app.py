"""The routes."""

import asyncio
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from prometheus_client.exposition import choose_encoder
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.responses import Response as HttpResponse
from starlette.routing import Route

from decision.core.decider import Decider
from decision.serve import openai, schema
from decision.serve.access import Access
from decision.serve.answering import Answerer
from decision.serve.batcher import Batcher
from decision.serve.bodies import decompress, parse_body, receive_body
from decision.serve.dialects import Basal, Dialect, Rerank
from decision.serve.gateway import Gateway
from decision.serve.health import EngineWatch
from decision.serve.limits import Limits
from decision.serve.log import DecisionLog
from decision.serve.mcp import http as mcp_http
from decision.serve.metrics import Metrics
from decision.serve.outcomes import keep_outcomes
from decision.serve.playground.routes import FILES, add_playground
from decision.serve.refusals import KINDS, Refusal
from decision.serve.watch import LogWatch
from decision.support.errors import quote
from decision.support.storage import Model, validate
from decision.support.values import plain_json

_SYSTEM_ONE, _OUTCOME, _OUTCOMES = "/v1/systemone", "/v1/decisions/{id}/outcome", "/v1/decisions/outcomes"
_BODIES: dict[str, type[BaseModel]] = {
    _SYSTEM_ONE: schema.SystemOneRequest,
    _OUTCOME: schema.Outcome,
    _OUTCOMES: schema.Outcomes,
}
DIALECTS: dict[str, type[Dialect]] = {
    "/v1/basal": Basal,
    "/v1/rerank": Rerank,
    "/v2/rerank": Rerank,
    openai.PATH: openai.Decisions,
}


def create_app(
    decider: Decider, batcher: Batcher, limits: Limits, access: Access, metrics: Metrics, log: DecisionLog | None = None
) -> FastAPI:
    # FastAPI's pages for the OpenAPI document load their scripts from other sites.
    app = FastAPI(title="decision", version=version("decision"), docs_url=None, redoc_url=None, redirect_slashes=False)
    answerer = Answerer(decider, batcher, limits, metrics, log)
    health = schema.Health(status="ok", model=decider.model, fast_kernels=decider.scorer.info.runtime.fast_kernels)
    engine = EngineWatch(decider.scorer, batcher)
    models = _model_list(*answerer.model_names)

    # Every route is async, so none waits for a thread. The first reads its own body, to keep within the limits.
    @app.post(
        _SYSTEM_ONE, response_model=schema.SystemOneResponse, responses=_errors(*(KINDS.keys() - {405, 503, 507}))
    )
    async def system_one(http: HttpRequest) -> HttpResponse:
        """Answer every question about one state. The body may be compressed with zstd or gzip.

        It may also be multipart, with the JSON in the part `request` and an image in each other part.
        """
        return JSONResponse(await answerer.answer(http, Dialect()))

    for path, dialect in DIALECTS.items():
        _add_dialect(app, path, dialect, answerer)
    tools = mcp_http.McpRoute(answerer, decider.questions, limits.body_bytes)
    app.router.routes.append(Route(mcp_http.PATH, tools, methods=["POST"], include_in_schema=False))

    @app.get("/v1/models", responses=_errors(401, 403))
    async def list_models() -> schema.ModelList:
        """The loaded model and its aliases."""
        return models

    @app.get("/health", responses=_errors(403, 503))
    async def get_health() -> schema.Health:
        """Answers without a key, and while the model is busy."""
        engine.require_alive()
        return health

    @app.get("/metrics", response_class=PlainTextResponse)
    async def get_metrics(http: HttpRequest) -> HttpResponse:
        """Metrics for Prometheus."""
        encode, content_type = choose_encoder(http.headers.get("accept", ""))
        content = await asyncio.to_thread(encode, metrics.registry) if log else encode(metrics.registry)
        return HttpResponse(content, media_type=content_type)

    if log:
        metrics.registry.register(LogWatch(log))
        _add_outcome_routes(app, log.settings.path, limits)

    document = _completed(app.openapi(), access, has_questions=bool(decider.questions))
    app.openapi = lambda: document  # type: ignore[method-assign]
    add_playground(app, decider, limits)
    app.add_exception_handler(HTTPException, _no_route)
    open_paths = {"/health", "/openapi.json", *FILES}
    app.add_middleware(
        Gateway, access=access, metrics=metrics, open_paths=open_paths, counted_paths={_SYSTEM_ONE, *DIALECTS}
    )
    return app


def _add_outcome_routes(app: FastAPI, log: Path, limits: Limits) -> None:
    errors = _errors(400, 401, 403, 404, 408, 413, 422, 507)

    async def read(http: HttpRequest, shape: type[Model]) -> Model:
        body = await receive_body(http, limits.body_bytes)
        encoding = http.headers.get("content-encoding", "")
        return await asyncio.to_thread(
            lambda: validate(shape, plain_json(parse_body(decompress(body, encoding, limits.body_bytes))))
        )

    @app.post(_OUTCOME, responses=errors)
    async def post_outcome(id: str, http: HttpRequest) -> schema.KeptOutcome:
        """Store the true labels of a logged decision. A later label replaces an earlier one."""
        return (await asyncio.to_thread(keep_outcomes, log, {(): (id, await read(http, schema.Outcome))}))[0]

    @app.post(_OUTCOMES, responses=errors)
    async def post_outcomes(http: HttpRequest) -> schema.KeptOutcomes:
        """The same for many decisions. All are stored, or none."""
        given = enumerate((await read(http, schema.Outcomes)).outcomes)
        kept = await asyncio.to_thread(keep_outcomes, log, {("outcomes", at): (each.id, each) for at, each in given})
        return schema.KeptOutcomes(outcomes=kept)


def _model_list(name: str, *aliases: str) -> schema.ModelList:
    now = datetime.now(UTC)
    today, created = now.date().isoformat(), int(now.timestamp())
    descriptions = {name: "The loaded model.", **dict.fromkeys(aliases, f"An alias of {name}.")}
    return schema.ModelList(
        models=[schema.Model(name=each, description=text, release_date=today) for each, text in descriptions.items()],
        data=[schema.OpenAIModel(id=each, created=created) for each in dict.fromkeys([*descriptions, openai.ALIAS])],
    )


def _errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": schema.Error, "description": KINDS[status][1]} for status in sorted(statuses)}


def _completed(document: dict[str, Any], access: Access, *, has_questions: bool) -> dict[str, Any]:
    """Add what FastAPI cannot see from the routes: the request's body, and the key."""
    bodies = {
        path: shape.model_json_schema(ref_template="#/components/schemas/{model}")
        for path, shape in _BODIES.items()
        if path in document["paths"]
    }
    for path, body in bodies.items():
        document["components"]["schemas"] |= body.pop("$defs")
        document["paths"][path]["post"]["requestBody"] = {
            "required": True,
            "content": {"application/json": {"schema": body}},
        }
    body = bodies[_SYSTEM_ONE]
    if has_questions:
        # Their names are not listed here, since this document is open to clients without the key.
        names = {"type": "array", "items": {"type": "string"}, "minItems": 1}
        description = "Leave this out for all of the server's own questions, or list some by name."
        body["properties"]["questions"] = {
            "anyOf": [body["properties"]["questions"], names],
            "description": description,
        }
        body["required"].remove("questions")
    if access.key is not None:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
        document["paths"]["/health"]["get"]["security"] = []
    return document


def _add_dialect(app: FastAPI, path: str, dialect: type[Dialect], answerer: Answerer) -> None:
    async def answer(http: HttpRequest) -> HttpResponse:
        return JSONResponse(await answerer.answer(http, dialect()))

    app.add_route(path, answer, ["POST"], include_in_schema=False)  # Their own programs describe them.


async def _no_route(http: HttpRequest, error: Exception) -> HttpResponse:
    assert isinstance(error, HTTPException)
    message = f"there is no {quote(http.method + ' ' + http.scope['path'])}. Requests go to POST {_SYSTEM_ONE}."
    if error.status_code == 404 and http.scope["path"].endswith(("/outcome", "/outcomes")):
        message += f" A server with --log takes outcomes at POST {_OUTCOME}."
    raise Refusal(error.status_code, message, headers=error.headers)  # The gateway knows each path's shape of errors.
