import shutil
import subprocess
import sys

import httpx
import psutil
import pytest

from decision import InputError, ModelError, Noul, load
from tests.support.engines import lettered_gguf, lettered_model, llama_server, needs_llama
from tests.support.models import edit_json
from tests.support.servers import server_thread, wait_until

pytestmark = needs_llama

QUESTION = {"q": Noul(instructions="Is it?")}


def servers_of(pid=None):
    return [child for child in psutil.Process(pid).children(recursive=True) if child.name() == "llama-server"]


@pytest.fixture
def gguf(tmp_path):
    return shutil.copy(lettered_gguf(), tmp_path / "model.gguf")


def test_the_server_stops_with_the_decider_and_when_loading_fails(gguf, tmp_path):
    with load(gguf):
        assert len(servers_of()) == 1
    assert not servers_of()
    with pytest.raises(InputError, match="cannot be read"):
        load(gguf, calibration=tmp_path / "missing.json")
    assert not servers_of()


def test_the_server_stops_when_its_parent_is_killed(gguf):
    script = (
        "import pathlib, sys; from decision.backends.llama_cpp.server import Server\n"
        "server = Server(pathlib.Path(sys.argv[1]), on_cpu=True); print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, gguf], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        parent.stdout.readline()
        (server,) = servers_of(parent.pid)
        parent.kill()
        wait_until(lambda: not server.is_running())


def test_a_server_that_died_is_started_again(gguf):
    with load(gguf, deterministic=True) as decider:
        before, (server,) = decider.decide("x", QUESTION), servers_of()
        server.kill()
        wait_until(lambda: server.status() == psutil.STATUS_ZOMBIE and server.num_threads() == 1)
        assert decider.decide("x", QUESTION) == before
    assert not servers_of()


def test_health_reports_a_server_that_died_until_it_is_back(gguf):
    with load(gguf) as decider, server_thread(decider) as served, httpx.Client(trust_env=False) as client:
        assert client.get(f"{served.url}/health").status_code == 200
        (server,) = servers_of()
        server.kill()
        wait_until(lambda: client.get(f"{served.url}/health").status_code == 503)
        wait_until(lambda: client.get(f"{served.url}/health").status_code == 200)
        assert servers_of() != [server]


def test_the_temperatures_beside_the_file_apply(gguf, tmp_path):
    original = shutil.copytree(lettered_model(), tmp_path / "original")
    for folder in (tmp_path, original):
        edit_json(folder / "decision_config.json", temperature_by_type={"noul": 4.0})
    expected = load(original).decide("x", QUESTION).answers["q"].noul
    assert abs(expected - load(lettered_model()).decide("x", QUESTION).answers["q"].noul) > 0.02
    with llama_server() as url:
        for options in ({"model": gguf}, {"model": f"llama:{original}", "url": url}):
            with load(**options) as decider:
                assert decider.decide("x", QUESTION).answers["q"].noul == pytest.approx(expected, abs=0.002)


def test_deterministic_answers_do_not_depend_on_what_came_before(gguf):
    with load(gguf, deterministic=True) as decider:
        first, _, again = decider.decide_batch([(state, QUESTION) for state in ("a state", "a stone", "a state")])
    assert first == again


def test_a_prompt_that_just_fits_a_slot_is_answered():
    with llama_server("--ctx-size", "512", "--parallel", "2") as url, load("llama:", url=url) as decider:
        room = 254 - decider.decide("z", QUESTION).usage.input_tokens + 1
        assert decider.decide("z" * room, QUESTION).usage.input_tokens == 254
        with pytest.raises(InputError, match="at most 254 tokens"):
            decider.decide("z" * (room + 1), QUESTION)


def test_a_running_server_gets_its_key_from_the_environment(monkeypatch):
    with llama_server("--api-key", "sesame") as url:
        with pytest.raises(ModelError, match="Set LLAMA_API_KEY"):
            load("llama:", url=url)
        monkeypatch.setenv("LLAMA_API_KEY", "sesame")
        with load("llama:", url=url) as decider:
            assert decider.model == "llama:lettered.gguf"


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda whole: whole[:-5000], "cannot load .*corrupted"), (lambda _: b"version https://git-lfs", "not a GGUF")],
)
def test_a_damaged_file_is_named_with_the_cause(gguf, damage, message):
    gguf.write_bytes(damage(gguf.read_bytes()))
    with pytest.raises(ModelError, match=message):
        load(gguf)


def test_a_missing_part_or_program_is_named(gguf, monkeypatch):
    with pytest.raises(InputError, match=r"m-00002-of-00002.gguf: no such file"):
        load(shutil.copy(gguf, gguf.with_name("m-00001-of-00002.gguf")))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="llama-server, which is not on PATH"):
        load(gguf)
