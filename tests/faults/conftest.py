import json
import shutil
import sys

import pytest

from tests.support.process import run
from tests.support.tables import QUESTIONS, save, save_table

collect_ignore_glob = ["*"] if sys.platform == "win32" else []  # Signals and resource limits.

TEAMS = QUESTIONS["team"]["criteria"]


@pytest.fixture(scope="package")
def material(tmp_path_factory):
    """A folder with 900 labelled tickets, their questions, and a finished run. The 500th ticket can hold a job."""
    folder = tmp_path_factory.mktemp("material")
    save(folder / "q.json", json.dumps({"team": QUESTIONS["team"]}))
    rows = [[n, f"ticket {n} is for {TEAMS[n % 3]}{' HOLD' * (n == 499)}", TEAMS[n % 3]] for n in range(900)]
    save_table(folder / "t.csv", [["id", "text", "team"], *rows])
    assert run("eval", "t.csv", "--questions", "q.json", "--out", "run", cwd=folder).returncode == 0
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(material, tmp_path, monkeypatch):
    shutil.copytree(material, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
