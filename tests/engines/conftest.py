import pytest

from decision.backends.remote import service
from decision.loading.endpoints import HOSTS


@pytest.fixture(scope="module", autouse=True)
def _no_real_keys_or_long_waits():
    with pytest.MonkeyPatch.context() as patch:
        for host in HOSTS.values():
            for variable in filter(None, (host.key_variable, host.url_variable)):
                patch.delenv(variable, raising=False)
        patch.setattr(service, "FIRST_WAIT_SECONDS", 0.001)
        patch.setenv("LLAMA_ARG_THREADS", "1")
        yield
