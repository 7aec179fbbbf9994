"""A command and its function cannot drift apart."""

import inspect
import typing

import pytest
import typer

from decision import InputError, api
from decision.analysis.gates.rules import KINDS
from decision.cli.main import COMMANDS, app
from tests.support.data import EXAMPLES

UNTYPED = {"gate": {*KINDS, "slice", "confidence_level", "k", "max_error"}}  # It checks its keywords as it runs.


def keywords_of(function):
    """Its parameters, and the names that its ``**keywords`` are typed to hold."""
    *taken, last = inspect.signature(function).parameters.values()
    if last.kind is not last.VAR_KEYWORD:
        return {each.name: each for each in (*taken, last)}, set()
    typed = {name for shape in typing.get_args(last.annotation) for name in shape.__annotations__}
    return {each.name: each for each in taken}, typed


@pytest.mark.parametrize("name", COMMANDS)
def test_a_function_takes_its_commands_flags_with_the_same_defaults(name):
    taken, typed = keywords_of(getattr(api, {"eval": "evaluate"}.get(name, name)))
    flags = typer.main.get_command(app).commands[name].params
    for flag in flags:
        if flag.name in taken and not flag.required:
            assert (taken[flag.name].default or None) == (flag.default or None), flag.name
        else:
            assert flag.name in {*taken, *(typed or UNTYPED.get(name, ())), "json", "model_argument"}
    assert typed <= {flag.name for flag in flags}


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(InputError, match="Did you mean 'precision'"):
        api.evaluate(EXAMPLES / "tickets.jsonl", precison="int8")
