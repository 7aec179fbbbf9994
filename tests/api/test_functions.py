"""Each function gives what its command's ``--json`` gives, and what Python adds to that."""

import html
import json
import re
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

from decision import InputError, ModelError, api, load
from decision.api.bars import bars
from decision.cli.main import COMMANDS
from decision.loading import plan as planning
from tests.support.data import EXAMPLES
from tests.support.encoders import tiny_embedder
from tests.support.person import TOPICS, Person, texts_of
from tests.support.training import TEAM, tickets, write_sheet

QUESTIONS = {"team": TEAM}
MEASURED = re.compile(r"(^|_)(ms|seconds?|bytes|speedup|created|throughput)($|_)")  # These differ from run to run.


def frame(count=300, seed=0):
    return pd.DataFrame(tickets(count, seed), columns=["text", "team"])


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A sheet, a calibrated folder and a run."""
    with chdir(folder := tmp_path_factory.mktemp("api")):
        write_sheet(tickets(60, 1))
        api.train(frame(), questions=QUESTIONS, model=tiny_embedder(), out="router", holdout=0.5)
        api.calibrate("router/holdout", max_error=0.05)
        api.evaluate("sheet.csv", model="router", out="run")
    return folder


@pytest.fixture
def here(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "here"))


def sheet():
    return pd.read_csv("sheet.csv")


ROUTER, BASE = {"model": "router"}, {"questions": "questions.json", "model": tiny_embedder, "out": "new"}
# By command: its arguments, and its flags as keywords.
CALLS = {
    "ask": (["invoice charge"], ROUTER | {"max_error": 0.05}),
    "batch": (["sheet.csv"], ROUTER | {"out": "out.csv", "max_error": 0.05}),
    "calibrate": (["run"], {"max_error": 0.2, "coverage": 0.9, "out": "c.json"}),
    "check": (["router"], {}),
    "compare": (["run", "run"], {}),
    "eval": (["sheet.csv"], ROUTER | {"out": "new", "limit": 20, "slice": "question"}),
    "export": (["router"], {"out": "new"}),
    "gate": (["run"], {"min_accuracy": 0.2}),
    "label": (["sheet.csv"], BASE),
    "latency": ([], ROUTER | {"timed": 2, "warmup": 0, "out": "l.json"}),
    "monitor": (["sheet.csv"], ROUTER),
    "quantize": (["router"], {"int8": True, "data": "sheet.csv", "limit": 4}),
    "report": (["run"], {"out": "r.md"}),
    "train": (["sheet.csv"], BASE | {"seed": 3}),
}


def settled(value):
    """Without the figures that are measured."""
    if isinstance(value, dict):
        return {key: None if MEASURED.search(key) else settled(item) for key, item in value.items()}
    return [settled(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("name", [name for name in COMMANDS if name not in ("serve", "mcp")])  # They have no --json.
def test_a_function_gives_what_its_command_prints(cli, prepared, tmp_path, name):
    arguments, keywords = CALLS[name]
    keywords = {key: value() if callable(value) else value for key, value in keywords.items()}
    flags = [word for key, e in keywords.items() for word in (f"--{key.replace('_', '-')}", e) if word is not True]
    with chdir(shutil.copytree(prepared, tmp_path / "here")):
        printed = json.loads(cli(name, *arguments, *flags, "--json").stdout)
    shutil.rmtree(tmp_path / "here")
    with chdir(shutil.copytree(prepared, tmp_path / "here")):
        result = getattr(api, {"eval": "evaluate"}.get(name, name))(*arguments, **keywords)
    assert settled(result.to_wire() if name == "ask" else result.json) == settled(printed)


def test_a_frame_does_for_its_file(here):
    assert api.evaluate(sheet(), model="router").metrics == api.report("run").metrics
    assert api.monitor(sheet(), model="router").json["drift"] == api.monitor("sheet.csv", model="router").json["drift"]
    fitted = [api.calibrate(each, model="router", out="c.json", max_error=0.2) for each in (sheet(), "sheet.csv")]
    assert fitted[0].json["thresholds"] == fitted[1].json["thresholds"]


def test_a_loaded_model_is_not_loaded_again_and_stays_open(here, monkeypatch):
    expected = api.batch(sheet(), model="router", max_error=0.05)
    with load("router") as plain, load("router", max_error=0.05) as strict:
        engine = planning.engine_for(plain.loaded.options)
        monkeypatch.setattr(engine, "open", lambda self: pytest.fail("it was loaded again"))
        pd.testing.assert_frame_equal(api.batch(sheet(), model=plain, max_error=0.05), expected)
        pd.testing.assert_frame_equal(api.batch(sheet(), model=strict), expected)
        assert api.evaluate(sheet(), model=strict).metrics == api.report("run").metrics
        assert api.calibrate(sheet(), model=strict, out="c.json").written[0] == Path("c.json")
        assert api.ask("invoice", model=strict) == strict.decide("invoice")
        assert plain.decide("invoice").answers["team"].automate is None
        with pytest.raises(InputError, match="'precision' cannot change"):
            api.batch(sheet(), model=plain, precision="int8")
    with pytest.raises(ModelError, match="closed"):
        api.batch(sheet(), model=plain)


def test_a_loaded_model_whose_name_now_means_another_is_refused(here):
    with load("router") as decider:
        with chdir("run"), pytest.raises(InputError, match="router has moved"):
            api.batch(["invoice"], model=decider)
        api.train(frame(30), model=decider, out="router", overwrite=True)
        with pytest.raises(InputError, match="trained again"):
            api.batch(["invoice"], model=decider)


def test_questions_may_be_a_file_or_given(scorer):
    file = EXAMPLES / "questions.yaml"
    with load() as decider:
        expected = decider.decide("shipping", file)
        assert list(expected.answers) == ["team", "refund", "mood"]
        assert decider.decide_batch([("shipping", str(file))]) == [expected]
        assert api.ask("shipping", questions=file) == expected
        with pytest.raises(InputError, match=r"none\.yaml"):
            decider.decide("shipping", "none.yaml")
    assert api.ask({"text": "sales"}, questions=QUESTIONS).answers["team"].option == "sales"
    assert list(api.ask("a", noul="late=Late?").answers) == ["late"]


def test_a_result_shows_its_report_with_its_warnings_and_keeps_text_as_text(scorer):
    rows = [{"text": f'"><script>{team}', "team": "sales"} for team in ("billing", "FAIL")]
    result = api.evaluate(rows, questions=QUESTIONS)
    shown = result._repr_html_()
    page = html.unescape(re.search('srcdoc="([^"]*)"', shown)[1])
    assert page == (result.run / "report.html").read_text(encoding="utf-8")
    assert (shown.count("<"), "<script" in page, "script" in page) == (2, False, True)
    assert result.json["warnings"]
    assert all(warning in " ".join(repr(result).split()) for warning in result.json["warnings"])


def test_a_failed_gate_cannot_pass_for_true(here):
    with pytest.raises(TypeError, match="status"):
        assert api.gate("run", max_ece=0)


def test_bars_are_drawn_in_a_terminal_and_not_in_a_log(monkeypatch, capsys):
    for in_terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda found=in_terminal: found)
        with bars("Answering") as report:
            report(1, 2)
        assert ("Answering" in capsys.readouterr().err) is in_terminal


def test_a_frame_is_labelled_as_its_file_is(cli):
    person = Person(cli, texts_of(TOPICS, 400))
    expected = person.finish()
    given = pd.read_csv("sheet.csv")
    settings = {"questions": "questions.json", "model": tiny_embedder(), "precision": "float32", "max_error": 0.1}
    while (status := api.label(given, out="framed", **settings).json)["to_label"]:
        person.fill(status["to_label"])
    assert pd.read_csv(status["finished"]).to_dict("records") == expected
    given["id"] += "!"  # No text, but a column of the finished sheet.
    assert list(pd.read_csv(api.label(given, out="framed", **settings).json["finished"])["id"]) == list(given["id"])


@pytest.mark.parametrize("shape", [lambda rows: rows, lambda rows: [rows], lambda rows: rows.to_dict("records")])
def test_reviewed_rows_may_be_added_from_memory(here, shape):
    before = json.loads(Path("router/report.json").read_text(encoding="utf-8"))
    trained = api.train(frame(), add=shape(frame(20, 5)), out="router", holdout=0.5, overwrite=True).json
    write_sheet(tickets(20, 5))
    assert trained == api.train(frame(), add="sheet.csv", out="router", holdout=0.5, overwrite=True).json
    assert trained["training_rows"] > before["training_rows"]


def test_questions_that_are_given_apply_to_added_rows_too(cli):
    settings = {"questions": QUESTIONS, "model": tiny_embedder(), "holdout": 0}
    alone = api.train(frame(30), out="alone", **settings).json
    added = api.train(frame(30), add=frame(20, 5), out="added", **settings).json
    assert added["training_rows"] > alone["training_rows"]
