"""kill -9, Ctrl-C, and a second process, against the real command."""

import json
import signal
from pathlib import Path

import pytest

from decision.support.storage import claimed
from tests.support.models import tiny_model
from tests.support.process import finish, held, run
from tests.support.tables import load_table

DATA = "t.csv", "--questions", "q.json"


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)], ids=["ctrl-c", "kill-9"])
class TestAStoppedJob:
    def stop(self, command, number, code):
        process = held(*command)
        rival = run(*command)
        process.send_signal(number)
        stopped = finish(process)
        assert (rival.returncode, stopped.returncode) == (2, code)
        assert "another process is at work on it" in rival.stderr
        assert number == signal.SIGKILL or stopped.stderr.endswith("Interrupted. To resume, run the same command.\n")

    def test_batch_keeps_its_answers(self, number, code):
        command = "batch", *DATA, "--out", "out.csv", "--json"
        self.stop(command, number, code)
        finished = len(load_table("out.csv"))
        assert 0 < finished == json.loads(run(*command).stdout)["reused"]
        assert [(r["id"], r["team_answer"]) for r in load_table("out.csv")] == [
            (r["id"], r["team"]) for r in load_table("t.csv")
        ]

    def test_eval_keeps_its_answers_and_is_not_taken_for_finished(self, cli, number, code):
        command = "eval", *DATA, "--out", "new"
        self.stop(command, number, code)
        assert cli("gate", "new", "--min-accuracy", "0").exit_code == 1
        assert run(*command).returncode == 0
        assert 0 < json.loads(Path("new/run.json").read_text())["timings"]["requests"] < 900
        assert Path("new/decisions.jsonl").read_bytes() == Path("run/decisions.jsonl").read_bytes()


@pytest.mark.parametrize("command", [["train", *DATA], ["quantize", "--int8", "--limit", "2"]], ids=lambda c: c[0])
def test_two_processes_cannot_write_one_folder(cli, command):
    with claimed(Path("out")):
        result = cli(*command, "--model", tiny_model(), "--out", "out")
    assert (result.exit_code, Path("out").exists()) == (2, False)
    assert "out: another process is at work on it" in result.stderr


def test_an_interrupted_study_keeps_its_base_and_what_a_killed_one_left_is_cleared(cli, monkeypatch):
    from decision.quantize import study

    def interrupted(side, *arguments, run_trial=study.run_trial, **keywords):
        if side.model.options.precision == "int8":
            raise KeyboardInterrupt
        return run_trial(side, *arguments, **keywords)

    command = "quantize", tiny_model(), "--int8", "--limit", "2", "--out", "out"
    with monkeypatch.context() as patch:
        patch.setattr(study, "run_trial", interrupted)
        result = cli(*command)
    assert result.exit_code == 130
    assert "pass --baseline runs/quantize-int8/base" in result.stderr
    Path(".out.saving").mkdir()
    Path(".out.saving/0.part").touch()
    assert cli(*command, "--baseline", "runs/quantize-int8/base").exit_code == 0
    assert [*Path().glob(".out*"), *Path().glob("out/*.part")] == []
