import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from decision import Choice, InputError, Noul, Score, load
from decision.api.request_input import parse_question_flags
from tests.support.data import EXAMPLES, outside_data
from tests.support.models import tiny_model

TEAM = "team=Which team?|billing,technical"


@pytest.fixture
def ask(cli):
    return lambda *arguments, **more: cli("ask", *arguments, "--model", tiny_model(), **more)


def test_flags_give_the_python_apis_response(ask):
    result = ask("Hi", "--choice", TEAM, "--score", "u=How urgent?|low,high", "--noul", "n=Is a=b|c?", "--json")
    questions = {
        "team": Choice(instructions="Which team?", criteria=["billing", "technical"]),
        "u": Score(instructions="How urgent?", criteria=["low", "high"]),
        "n": Noul(instructions="Is a=b|c?"),
    }
    assert json.loads(result.stdout) == load(tiny_model()).decide("Hi", questions).to_wire()


def test_every_source_gives_the_same_response(ask):
    path = EXAMPLES / "request.json"
    state, questions = json.dumps(json.loads(path.read_text())["state"], indent=1), EXAMPLES / "questions.yaml"
    results = [
        ask("--json", "--request", path),
        ask("--json", "--request", "-", stdin=path.read_text()),
        ask("--json", stdin=path.read_text()),
        ask("--json", state, "--questions", questions),
        ask("--json", "-", "--questions", questions, stdin=f"{state}\n"),
        ask("--json", "--questions", path, stdin=state),
    ]
    assert {result.exit_code for result in results} == {0}
    assert len({result.stdout for result in results}) == 1


def test_bars_keep_users_text_as_text(ask):
    result = ask("[urgent] hi", "--choice", "[red]q\x1b[2J=Which?|[bold]a,:smile:")
    assert result.stdout.startswith("[red]q\\x1b[2J: ")
    assert all(text in result.stdout for text in ("[bold]a", ":smile:", "█", "%"))
    assert "decision eval" in result.stderr


def test_a_long_list_shows_its_top_and_the_rest(ask):
    lines = ask("s", "--choice", "q=Which?|" + ",".join(f"o{i}" for i in range(40))).stdout.splitlines()
    assert (len(lines), lines[-1].split()[:2]) == (12, ["30", "others"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["s"], "no question was given"),
        (["--choice", TEAM], "no state was given"),
        (["s", "--choice", "Which team?"], "expected NAME=QUESTION|OPTION,OPTION"),
        (["s", "--choice", "t=Which team?"], "no '|' before its options"),
        (["s", "--choice", "t=Which?|a,,b"], "an option is blank"),
        (["s", "--choice", "t=Which?|a,a"], "'a' appears twice"),
        (["s", "--choice", TEAM, "--noul", "team=Is it?"], "two questions are named 'team'"),
        (["s", "--request", "r.json"], "Give it alone"),
        (["--request", "absent.json"], "absent.json"),
    ],
)
def test_bad_input_is_refused_before_a_model_loads(cli, arguments, message):
    result = cli("ask", *arguments, "--model", "./absent")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


names = st.text("ab,|:\\= é", min_size=1, max_size=6).map(str.strip).filter(bool)


@given(instructions=names, criteria=st.dictionaries(names, st.none() | names, min_size=1, max_size=4))
def test_any_choice_can_be_written_as_a_flag(instructions, criteria):
    def escaped(text):
        return "".join(f"\\{character}" if character in ",|:\\" else character for character in text)

    listed = ", ".join(escaped(name) + (f": {escaped(text)}" if text else "") for name, text in criteria.items())
    parsed = parse_question_flags([("--choice", f"q={escaped(instructions)}|{listed}")])
    assert parsed == [("q", Choice(instructions=instructions, criteria=criteria))]


@given(flag=st.sampled_from(["--choice", "--score", "--noul"]), value=st.text("a=|,: \\\n", max_size=12))
def test_any_flag_is_read_or_refused_by_name(flag, value):
    try:
        ((name, _),) = parse_question_flags([(flag, value)])
    except InputError as error:
        name = str(error).removeprefix(f"{flag} {value!r}: ") != str(error)
    assert name


def test_a_flag_beats_the_variable_which_beats_the_file(cli, tmp_path, monkeypatch):
    def model_used(*flags):
        return json.loads(cli("ask", "s", "--choice", TEAM, "--json", *flags).stdout)["model"]

    in_file, in_variable, in_flag = (str(tiny_model(family)) for family in ("llama", "qwen2", "qwen3"))
    (tmp_path / "decision.toml").write_text(f"model = {json.dumps(in_file)}\n")
    assert model_used() == in_file
    monkeypatch.setenv("DECISION_MODEL", in_variable)
    assert model_used() == in_variable
    assert model_used("--model", in_flag) == in_flag


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("modle = 'x'", "decision.toml: 'modle' is not a model option. Did you mean 'model'?"),
        ("rotations = 'two'", "decision.toml: rotations: expected a whole number"),
        ("trust-remote-code = true", "cannot be set in a file"),
        ("model = ", "decision.toml: not valid TOML"),
    ],
)
def test_a_bad_config_file(ask, tmp_path, line, message):
    (tmp_path / "decision.toml").write_text(line)
    result = ask("s", "--choice", TEAM)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.real_model
def test_the_starter_model_answers_a_json_state_and_says_that_it_is_a_starter(cli):
    result = cli("ask", "--request", EXAMPLES / "request.json", "--json")
    response = json.loads(result.stdout)
    assert response["answers"]["team"]["choice"] == "billing"
    assert response["answers"]["refund"]["noul"] > 0.5
    assert "warnings" not in response
    assert len([line for line in result.stderr.splitlines() if "starter model" in line]) == 1


@pytest.mark.real_model
def test_the_starter_model_gets_jevbenchs_easy_tier(cli):
    metrics = json.loads(cli("eval", outside_data("jevbench/easy.jsonl"), "--json").stdout)["metrics"]
    assert metrics["n"] == 48
    assert metrics["correct"] >= 42
