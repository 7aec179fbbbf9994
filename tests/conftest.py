import os

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from decision.backends.remote import service
from decision.cli.main import app
from decision.loading.endpoints import HOSTS

if "PYTEST_XDIST_WORKER" in os.environ:  # Set before torch is imported. Workers that each took every core would crawl.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    """Keep the developer's model options, keys and cache out of the tests, and retries short."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("DECISION_")]:
            patch.delenv(name)
        patch.setenv("DECISION_CACHE", str(tmp_path_factory.mktemp("cache")))
        for host in HOSTS.values():
            for variable in filter(None, (host.key_variable, host.url_variable)):
                patch.delenv(variable, raising=False)
        patch.setattr(service, "FIRST_WAIT_SECONDS", 0.001)
        patch.setenv("LLAMA_ARG_THREADS", "1")
        yield


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run ``decision ARGUMENTS`` in this process, in an empty folder. Gives ``exit_code``, ``stdout``, ``stderr``."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments, stdin=None):
        return CliRunner().invoke(app, [str(each) for each in arguments], input=stdin, catch_exceptions=False)

    return run
