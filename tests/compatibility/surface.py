"""The public surface, a fact a line. Print it with: python -m tests.compatibility.surface"""

import dataclasses
import inspect
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import typer

import decision
from decision.cli.main import app
from decision.core.answers import Notice, Usage
from decision.loading.options import ModelOptions
from decision.serve.app import DIALECTS
from decision.serve.log import LogSettings
from tests.support.scorers import KeywordScorer
from tests.support.servers import server_thread

_ANSWER = "type option probability probabilities automate reason model to_wire"
_QUESTION = "type instructions criteria to_wire"
MEMBERS = {
    "Decider": "model decide decide_batch close __enter__ __exit__",
    "Response": "model answers usage warnings to_wire",
    "ChoiceAnswer": f"{_ANSWER} none_probability choice confidence",
    "NoulAnswer": f"{_ANSWER} noul",
    "ScoreAnswer": f"{_ANSWER} score confidence legend",
    "Choice": _QUESTION,
    "Noul": _QUESTION,
    "Score": _QUESTION,
    "MultiAnswer": f"{_ANSWER} selected set_confidence expected_score certified_tags",
    "ActAnswer": f"{_ANSWER} action answer expected_costs deferred refused",
    "RankAnswer": f"{_ANSWER} top ranking",
    **dict.fromkeys(("Multi", "Act", "Rank"), "type instructions to_wire"),
}


def parameters(name, function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        place = f"at {position}" if each.kind is each.POSITIONAL_OR_KEYWORD else each.kind.description
        default = "" if each.default is each.empty else f" = {each.default!r}"
        if each.name != "self":
            yield f"python {name}({each.name}{default}) {place}"


def python_surface():
    for name in decision.__all__:
        value = getattr(decision, name)
        yield f"python {name}"
        if isinstance(value, type) and issubclass(value, Exception):
            yield from (f"python {name} is a {base.__name__}" for base in value.__bases__)
        if name in ("load", "Choice", "Noul", "Score", "Multi", "Act", "Rank"):
            yield from parameters(name, value)
        for member in MEMBERS.get(name, "").split():
            found = getattr(value, member, None)
            if found is not None or member in value.__dataclass_fields__:
                yield f"python {name}.{member}"
            if inspect.isfunction(found) and not member.startswith("_"):
                yield from parameters(f"{name}.{member}", found)
    for name in decision.api.__all__:  # Their keywords are their commands' flags.
        yield f"python api.{name}"
    for option in dataclasses.fields(ModelOptions):
        yield f"option {option.name} = {option.default!r}"
        yield from (f"option {option.name} may be {choice}" for choice in option.metadata["choices"])


def response_surface():
    for attribute, kind in {"usage": Usage, "warnings[]": Notice}.items():
        yield from (f"python Response.{attribute}.{each.name}" for each in dataclasses.fields(kind))
    for path in Path(decision.__file__).parent.rglob("*.py"):
        yield from (f"warning {code}" for code in re.findall(r'Notice\(\s*"(\w+)"', path.read_text(encoding="utf-8")))


def command_surface():
    main = typer.main.get_command(app)
    for name, command in {"decision": main, **main.commands}.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            spelling = f"argument {arguments.index(each) + 1}" if each in arguments else each.opts[0]
            facts = {
                "required": each.required,
                "switch": getattr(each, "is_flag", False),
                "repeatable": each.multiple,
                f"= {each.default}": each.default not in (None, False),
                f"or {each.envvar}": each.envvar,
            }
            yield " ".join(["command", name, spelling, *(fact for fact, holds in facts.items() if holds)])


def route_surface():
    with (
        TemporaryDirectory() as folder,
        server_thread(decision.Decider(KeywordScorer()), log=LogSettings(Path(folder, "log"), 1)) as server,
    ):
        document = httpx.get(f"{server.url}/openapi.json", trust_env=False).json()
    for path, methods in document["paths"].items():
        yield from (f"route {method.upper()} {path}" for method in methods)
    yield from (f"route POST {path}" for path in (*DIALECTS, "/mcp"))
    for name, schema in document["components"]["schemas"].items():
        for field in schema.get("properties", ()):
            yield f"wire {name}.{field}{' required' * (field in schema.get('required', ()))}"


def surface():
    return sorted({*python_surface(), *response_surface(), *command_surface(), *route_surface()})


if __name__ == "__main__":
    print(*surface(), sep="\n")
