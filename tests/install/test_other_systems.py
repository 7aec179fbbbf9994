"""What macOS and Windows do differently, imitated. None of this shows that the package runs there."""

import errno
import io
import ntpath
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from decision.batch import job
from decision.cli import main
from decision.datasets.options import DataOptions
from decision.diagnose.latency import machine
from decision.support import shell
from tests.support.data import EXAMPLES
from tests.support.scorers import KeywordScorer, planned


def pretend(monkeypatch, module, platform, **attributes):
    monkeypatch.setattr(module, "sys", SimpleNamespace(**{**vars(sys), "platform": platform, **attributes}))


@pytest.mark.parametrize(
    ("word", "spelt"),
    [
        ("google/flan-t5-base", "google/flan-t5-base"),
        (r"runs\a", r'"runs\a"'),
        ("it's a & b.csv", '"it\'s a & b.csv"'),
        ("$(x)'s.csv", "'$(x)''s.csv'"),
        ("$x’s", "'$x’’s'"),
    ],
)
def test_windows_commands_are_quoted_for_its_shells(monkeypatch, word, spelt):
    pretend(monkeypatch, shell, "win32")
    assert shell.shell_word(word) == spelt


def test_windows_pipes_get_utf8_and_plain_line_ends_and_arguments_stay_as_typed(monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", newline="\r\n", write_through=True)
    pretend(monkeypatch, main, "win32", stdout=pipe, stderr=pipe)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(main, "app", lambda **settings: pipe.write(f"≥ {settings['windows_expand_args']}\n"))
    main.main()
    assert pipe.buffer.getvalue() == "≥ False\n".encode()


@pytest.mark.parametrize(
    ("platform", "file", "closed"), [("win32", None, True), ("win32", "a?", False), ("linux", None, False)]
)
def test_windows_calls_a_closed_pipe_an_invalid_argument(monkeypatch, platform, file, closed):
    pretend(monkeypatch, main, platform)
    assert main._is_closed_pipe(OSError(errno.EINVAL, "Invalid argument", file)) is closed


def test_a_batch_goes_from_one_drive_to_another(monkeypatch, tmp_path):
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("C:\\in", "D:\\out"))
    arguments = str(EXAMPLES / "tickets.jsonl"), str(tmp_path / "out.jsonl"), DataOptions()
    summaries = [job.run_batch(*arguments, planned(KeywordScorer())) for _ in range(2)]
    assert [(each.rows, each.reused) for each in summaries] == [(40, 0), (40, 40)]


def test_a_mac_is_named_by_its_chip(monkeypatch):
    pretend(monkeypatch, machine, "darwin")
    monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: "Apple M3 Pro\n")
    assert machine.describe_host().startswith("Apple M3 Pro, ")
