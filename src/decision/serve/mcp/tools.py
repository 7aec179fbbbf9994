"""The MCP tools, each a translation to and from ``/v1/systemone``.

They are on the SDK's low-level server, because its other one drops unknown arguments and parses a text state as JSON.
"""

import json
import secrets
from collections.abc import Awaitable, Callable, Mapping
from importlib.metadata import version
from typing import Any, TypeAlias

from mcp import MCPError, types
from mcp.server.lowlevel import Server

from decision.core.answers import Response
from decision.core.compound.parts import wholes_of
from decision.core.questions import Question
from decision.serve.dialects import Dialect
from decision.serve.refusals import refusal_for
from decision.support.errors import InputError, quote, suggest

# Given a tool's arguments and its translation, it gives the translated response.
Answering: TypeAlias = Callable[[dict[str, Any], Dialect], Awaitable[dict[str, Any]]]

_NAME = "question"  # Of the only question of ``decide``, which is also its argument.
_TYPES = ("choice", "noul", "score", "multi")
_INSTRUCTIONS = (
    "Classifies, rates and checks texts with a small model, and gives each option's probability. Where an answer has "
    "`automate`, act on it only if that is true. Tell the user of any `warnings`."
)
_STATE = {
    "anyOf": [{"type": "string"}, {"type": "object"}, {"type": "array", "items": {}}],
    "description": "The text or JSON that is asked about.",
}
_TYPE = {
    "type": "string",
    "enum": list(_TYPES),
    "default": "choice",
    "description": "choice picks one option, noul is yes or no, score rates on levels, multi picks any number.",
}
_OPTIONS = {
    "anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "object"}],
    "description": "A list of names, or an object of name to description. A score's levels go lowest first. "
    "A noul needs none.",
}


class _One(Dialect):
    def request(self, body: Any) -> Any:
        if (kind := body.get("type") or "choice") not in _TYPES:
            raise InputError(f"{quote(kind)} is not a type of question here. {suggest(str(kind), _TYPES)}", ("type",))
        question = {"type": kind, "instructions": body["question"], "criteria": body.get("options")}
        return {"state": body["state"], "questions": {_NAME: question}}

    def response(self, response: Response) -> dict[str, Any]:
        wire = response.to_wire()
        answer = wire.pop("answers")[_NAME]
        return {**wire, **answer}

    def place(self, path: tuple[str | int, ...]) -> tuple[str | int, ...]:
        if path[:1] != ("questions",):
            return path
        return ("options", *path[3:]) if path[2:3] == ("criteria",) else (_NAME,)


def _tool(name: str, description: str, arguments: dict[str, Any], required: list[str]) -> types.Tool:
    return types.Tool(
        name=name,
        description=description,
        input_schema={"type": "object", "properties": arguments, "required": required, "additionalProperties": False},
        annotations=types.ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=False),
    )


def _tools(stored: Mapping[str, Question]) -> list[tuple[types.Tool, type[Dialect]]]:
    one = "Answer one question about a state. A noul's answer is `noul`, the probability of yes."
    many = "Answer several questions about one state, which is faster than asking them one by one."
    fields = {"type": _TYPE, "instructions": {"type": "string", "description": "The question."}, "criteria": _OPTIONS}
    questions: dict[str, Any] = {
        "type": "object",
        "additionalProperties": {"type": "object", "properties": fields},
        "description": "Each question under a name of your choice.",
    }
    if own := wholes_of(stored):
        listed = "; ".join(f"{name} ({each.type}): {each.instructions or ''}" for name, each in own.items())
        many += f" Leave out `questions` to ask this model's own, or list some of them by name. They are: {listed}"
        one += " For the model's own questions, use decide_many."
        questions = {"anyOf": [questions, {"type": "array", "items": {"type": "string", "enum": list(own)}}]}
    single = {"state": _STATE, "question": {"type": "string"}, "type": _TYPE, "options": _OPTIONS}
    needed = ["state"] if own else ["state", "questions"]
    return [
        (_tool("decide", one, single, ["state", "question"]), _One),
        (_tool("decide_many", many, {"state": _STATE, "questions": questions}, needed), Dialect),
    ]


def _check_arguments(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> None:
    for name in arguments:
        if name not in schema["properties"]:  # Ignoring it would answer a question that was not asked.
            raise InputError(f"there is no argument {quote(name)}. {suggest(name, schema['properties'])}")
    for name in schema["required"]:
        if arguments.get(name) is None:
            raise InputError("missing. This argument is required.", (name,))


def tool_server(answering: Answering, stored: Mapping[str, Question]) -> Server[Any]:
    """``stored`` are the model's own questions."""
    tools = {tool.name: (tool, dialect) for tool, dialect in _tools(stored)}

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool for tool, _ in tools.values()])

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in tools:
            fault = f"there is no tool {quote(params.name)}. {suggest(params.name, tools)}"
            raise MCPError(types.INVALID_PARAMS, fault)
        (tool, kind), arguments = tools[params.name], params.arguments or {}
        try:
            with (dialect := kind()).naming_places():
                _check_arguments(arguments, tool.input_schema)
                result = await answering(arguments, dialect)
        except Exception as error:
            cause = refusal_for(error, f"mcp_{secrets.token_hex(12)}").cause
            return types.CallToolResult(content=[types.TextContent(text=str(cause))], is_error=True)
        text = json.dumps(result, ensure_ascii=False)
        return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=result)

    return Server(
        "decision",
        version=version("decision"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
