"""A full disk, a read-only folder and a closed pipe."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from decision.support.errors import InputError
from decision.support.storage import require_room
from tests.support.models import tiny_model
from tests.support.process import run
from tests.support.scorers import use_scorer
from tests.support.tables import load_table

DATA = "t.csv", "--questions", "q.json"
WRITERS = {
    "batch": ["batch", *DATA, "--out", "place/out.csv"],
    "eval": ["eval", *DATA, "--out", "place/run"],
    "calibrate": ["calibrate", *DATA, "--out", "place/calibration.json"],
    "train": ["train", *DATA, "--out", "place/adapter"],
    "quantize": ["quantize", "--int8", "--out", "place/model"],
    "latency": ["latency", "--out", "place/latency.json"],
    "report": ["report", "run", "--out", "place/report.html"],
    "compare": ["compare", "run", "run", "--out", "place/report.md"],
    "gate": ["gate", "run", "--min-accuracy", "0.5", "--junit", "place/junit.xml"],
}


def files_of_at_most(size):
    """Writing past it fails as on a full disk, and needs no privileges."""
    return {"RLIMIT_FSIZE": size}


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize("fault", ["not a writable folder", "its disk is full"])
@pytest.mark.parametrize("name", WRITERS)
def test_a_place_that_cannot_be_written_is_refused_before_any_work(cli, monkeypatch, name, fault):
    Path("place").mkdir()
    access, usage = os.access, shutil.disk_usage
    if fault == "its disk is full":
        monkeypatch.setattr(shutil, "disk_usage", lambda at: usage(at)._replace(free=0 if at.name == "place" else 99))
    else:  # Permissions do not hold for root, as whom CI may run.
        monkeypatch.setattr(os, "access", lambda at, *a, **k: Path(at).name != "place" and access(at, *a, **k))
    monkeypatch.setenv("DECISION_MODEL", "./loading-this-would-be-another-error")
    use_scorer(monkeypatch, lambda _: pytest.fail("loaded"))
    result = cli(*WRITERS[name])
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"error: {WRITERS[name][-1]}" in result.stderr
    assert fault in result.stderr


@pytest.mark.parametrize(
    ("size", "free", "said"),
    [
        (420_000, 512, "420.0 kB, and 512 bytes"),
        (31_000_000, 4096, "31.0 MB, and 4.1 kB"),
        (8 * 10**9, 2 * 10**7, "8.0 GB, and 20.0 MB"),
    ],
)
def test_a_nearly_full_disk_is_described_in_fitting_units(monkeypatch, size, free, said):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: (10**12, 10**12 - free, free))
    with pytest.raises(InputError, match=f"needs about {said} are free"):
        require_room(Path("out"), size)


def test_a_file_system_that_reports_no_size_is_not_taken_for_full(cli, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: (0, 0, 0))
    assert cli("report", "run", "--out", "report.md").exit_code == 0


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.parquet"])
def test_a_disk_that_fills_during_batch_loses_no_saved_answer(out):
    command = "batch", *DATA, "--out", out, "--json"
    stopped = run(*command, limits=files_of_at_most(80_000))
    assert stopped.returncode == 2
    assert f"error: {out}" in stopped.stderr
    assert json.loads(run(*command).stdout)["reused"] > 0
    assert len(load_table(out)) == 900
    assert list(Path().glob(".*")) == []


@pytest.mark.parametrize(
    ("command", "kept"),
    [(["report", "run"], "run/report.html"), (["calibrate", "run"], "calibration.json")],
    ids=["report", "calibrate"],
)
def test_a_disk_that_fills_leaves_the_earlier_file_whole(cli, command, kept):
    assert cli(*command).exit_code == 0
    before = Path(kept).read_bytes()
    result = run(*command, limits=files_of_at_most(2000))
    assert result.returncode == 2
    assert f"error: {kept}: File too large." in result.stderr
    assert Path(kept).read_bytes() == before


def test_a_disk_that_fills_leaves_the_earlier_adapter_whole(cli, monkeypatch):
    def fill(path, data, write=Path.write_bytes):
        if "training.json" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    Path("few.csv").write_text("".join(Path("t.csv").read_text().splitlines(keepends=True)[:40]))
    command = "train", "few.csv", "--questions", "q.json", "--model", tiny_model(), "--out", "adapter"
    assert cli(*command, "--holdout", "0.1").exit_code == 0
    before = {path: path.read_bytes() for path in Path("adapter").glob("*.*")}
    monkeypatch.setattr(Path, "write_bytes", fill)
    assert "training.json: No space left" in cli(*command, "--holdout", "0.3", "--overwrite").stderr
    assert {path: path.read_bytes() for path in Path("adapter").glob("*.*")} == before


@pytest.mark.parametrize(
    ("command", "written"),
    [
        (["batch", *DATA, "--out", "-"], None),
        (["eval", *DATA, "--out", "new"], "new/report.html"),
        (["gate", "run", "--min-accuracy", "0.5", "--junit", "junit.xml"], "junit.xml"),
        (["latency", "--timed", "2", "--warmup", "0", "--json", "--out", "latency.json"], "latency.json"),
    ],
    ids=["batch", "eval", "gate", "latency"],
)
def test_a_closed_pipe_is_no_failure_and_loses_no_file(closed_pipe, command, written):
    result = run(*command, stdout=closed_pipe)
    assert result.returncode == 141
    assert "error" not in result.stderr
    assert written is None or Path(written).is_file()


def test_a_job_goes_on_when_nobody_reads_its_notes(closed_pipe):
    assert run("batch", *DATA, "--out", "out.csv", stderr=closed_pipe).returncode == 0
    assert len(load_table("out.csv")) == 900
