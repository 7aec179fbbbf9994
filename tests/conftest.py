import gc
import os
import shutil
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import pytest
import typer.testing
from hypothesis import settings

from decision.backends.remote import service
from decision.cli.main import app
from decision.loading.engines.plan import engine_for
from decision.loading.options import PROVIDERS, ModelOptions
from decision.support.memory import collector_paused
from tests.support.startup import sitecustomize

if "PYTEST_XDIST_WORKER" in os.environ:  # Set before torch is imported. Workers that each took every core would crawl.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--bf16", action="store_true", help="Run as on a CPU with native bf16. Default: as on one without."
    )


def pytest_configure(config):
    os.environ[sitecustomize.VARIABLE] = str(int(config.getoption("bf16")))
    paths = [str(Path(sitecustomize.__file__).parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with collector_paused():
        collected = yield
    gc.get_freeze_count = lambda: 1  # Some are frozen from now on, and counting them takes a quarter of a second.
    return collected


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol():
    """Hide from the garbage collector what outlived the test before, which is mostly imports.

    The product collects each time that it lets go of a model, and walking every library takes up to a second.
    """
    gc.collect()
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Say what ``--precision auto`` finds. This is no fixture, because it must come before those of every scope."""
    marker = item.get_closest_marker("native_bf16")
    os.environ[sitecustomize.VARIABLE] = str(int(marker.args[0] if marker else item.config.getoption("bf16")))


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip, with the files that it applies to."""
    files_by_reason = defaultdict(Counter)
    for report in terminalreporter.stats.get("skipped", ()):
        *_, reason = report.longrepr
        files_by_reason[reason.removeprefix("Skipped: ")][report.nodeid.partition("::")[0].removeprefix("tests/")] += 1
    if files_by_reason:
        terminalreporter.section("why tests were skipped")
    for reason, files in sorted(files_by_reason.items()):
        terminalreporter.line(f"{files.total():4}  {reason}  ({', '.join(sorted(files))})")


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    """Keep the developer's model options, keys and cache out of the tests, and retries short."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("DECISION_")]:
            patch.delenv(name)
        patch.setenv("DECISION_CACHE", str(tmp_path_factory.mktemp("cache")))
        for host in (engine_for(ModelOptions(model=f"{name}:")).host for name in PROVIDERS):
            for variable in filter(None, (host.key_variable, host.url_variable)):
                patch.delenv(variable, raising=False)
        patch.setattr(service, "FIRST_WAIT_SECONDS", 0.001)
        patch.setenv("LLAMA_ARG_THREADS", "1")
        patch.setattr(typer.testing, "_get_command", cache(typer.testing._get_command))  # Every flag of every command.
        yield


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run ``decision ARGUMENTS`` in this process, in an empty folder. Gives ``exit_code``, ``stdout``, ``stderr``."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments, stdin=None):
        return typer.testing.CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)

    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
