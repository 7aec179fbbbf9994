"""A command and its function cannot drift apart."""

import inspect
import json
from dataclasses import fields

import pytest
import typer

from decision import InputError, api
from decision.analysis.gates.rules import KINDS
from decision.cli.main import COMMANDS, app
from decision.datasets.options import DataOptions
from decision.jobs.cluster.options import ClusterOptions
from decision.loading.options import ModelOptions
from decision.serve.limits import Limits
from tests.support.data import EXAMPLES
from tests.support.scorers import KeywordScorer, use_scorer

SHARED = {
    *DataOptions().keywords(),
    *(each.name for group in (ModelOptions, ClusterOptions) for each in fields(group)),
    *(f"max_{each.name}" for each in fields(Limits)),
    *KINDS,
    "slice",
    "confidence_level",
    "k",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_function_takes_its_commands_flags_with_the_same_defaults(name):
    taken = inspect.signature(getattr(api, {"eval": "evaluate"}.get(name, name))).parameters
    for flag in typer.main.get_command(app).commands[name].params:
        if flag.name in taken and not flag.required:
            assert (taken[flag.name].default or None) == (flag.default or None), flag.name
        else:
            assert flag.name in {*taken, *SHARED, "json", "model_argument"}


def test_functions_give_what_their_commands_print(cli, monkeypatch):
    use_scorer(monkeypatch, lambda options: KeywordScorer())
    data = {"questions": EXAMPLES / "questions.yaml", "label": [], "limit": 20}
    assert api.evaluate(EXAMPLES / "tickets.csv", out="run", **data).findings.cases == 20
    for result, words in (
        (api.report("run"), ["report", "run"]),
        (api.compare("run", "run"), ["compare", "run", "run"]),
        (api.gate("run", min_accuracy=0.0), ["gate", "run", "--min-accuracy", 0]),
        (api.calibrate("run", max_error=0.2), ["calibrate", "run", "--max-error", 0.2]),
    ):
        assert json.loads(json.dumps(result.json)) == json.loads(cli(*words, "--json").stdout)


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(InputError, match="Did you mean 'precision'"):
        api.evaluate(EXAMPLES / "tickets.jsonl", precison="int8")
