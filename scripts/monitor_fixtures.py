"""Stores a server's log and an audit record, for later releases to be tested against.

Run it once for each new format of either, from the project's root: python -m scripts.monitor_fixtures
"""

import contextlib
from pathlib import Path

import httpx
import pytest

from decision.cli.main import app
from decision.core.decider import Decider
from decision.serve.log import LogSettings
from decision.support.storage import FORMAT
from tests.support.monitoring import (
    MODEL,
    QUESTIONS,
    WaryScorer,
    calibration_for,
    read_table,
    strangers,
    tickets,
    write_table,
)
from tests.support.scorers import use_scorer
from tests.support.servers import server_thread

FOLDER = Path(__file__).parents[1] / f"tests/compatibility/monitor-{FORMAT}"


def run(*words):
    with contextlib.suppress(SystemExit):
        app(["monitor", *words, *MODEL])


def main():
    FOLDER.mkdir()  # Fails for a format that has its fixtures, so that none is written again by mistake.
    with contextlib.chdir(FOLDER), pytest.MonkeyPatch.context() as patch:
        scorer = use_scorer(patch, WaryScorer())
        decider = Decider(scorer, calibration_for(scorer), 0.05)
        with (
            server_thread(decider, log=LogSettings(Path("log.db"), 30)) as server,
            httpx.Client(base_url=server.url, trust_env=False) as client,
        ):
            for state in tickets(24) + strangers(8):
                client.post("/v1/systemone", json={"state": state, "questions": QUESTIONS})
            run("log.db", "--sample", "6", "--out", "from-log.csv")
            for at, row in enumerate(read_table("from-log.csv")[:5]):
                label = row["state"].split()[-1] if at else "none"
                client.post(f"/v1/decisions/{row['id']}/outcome", json={"labels": {"team": label}})
        run(write_table("new.csv", tickets(4, 100)), "--questions", "q.json", "--sample", "3", "--out", "sample.csv")
        write_table("sample.csv", [{**row, "team": row["text"].split()[-1]} for row in read_table("sample.csv")])
        run("--audit", "sample.csv")
        Path("from-log.csv").unlink()


if __name__ == "__main__":
    main()
