"""A two-worker Ray cluster on loopback."""

import json
import logging
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from decision import InputError, ModelError, Noul, load
from decision.core.requests import make_request
from decision.jobs.cluster.connection import Layout, connected, lay_out
from decision.jobs.cluster.options import ClusterOptions
from decision.jobs.cluster.scorer import ClusterScorer, on_cluster
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from tests.support.encoders import tiny_embedder
from tests.support.engines import lettered_gguf, needs_llama
from tests.support.models import tiny_model
from tests.support.pictures import noise
from tests.support.scorers import KeywordScorer, described, planned, use_scorer
from tests.support.servers import wait_until

pytestmark = pytest.mark.native_bf16(False)  # For the whole file: workers keep what their cluster started with.
needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="ray is not installed")

ROWS = 120
TWO = ClusterOptions("local", workers=2, gpus_per_worker=0)


@pytest.fixture(scope="module")
def cluster():
    with connected(TWO):
        yield


@pytest.fixture
def files(cli):
    Path("data.csv").write_text("id,text,q\n" + "".join(f"r{n},state {n * n},yes\n" for n in range(ROWS)))
    Path("q.json").write_text('{"q": {"type": "noul", "instructions": "Is it?"}}')
    return ["data.csv", "--questions", "q.json", "--model", tiny_model(), "--device", "cpu", "--backend", "fast"]


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def workers():
    found = []
    for child in psutil.Process().children(recursive=True):
        try:
            if "".join(child.cmdline()[:1]).startswith("ray::Worker"):
                found.append(child)
        except psutil.Error:
            continue
    return found


def cluster_decider(options, cluster):
    return on_cluster(plan(options), cluster).load()


@needs_ray
def test_a_local_cluster_listens_only_on_loopback_and_starts_no_dashboard(cluster):
    children = psutil.Process().children(recursive=True)
    listening = {c.laddr.ip for child in children for c in child.net_connections() if c.status == psutil.CONN_LISTEN}
    assert listening
    assert listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not [child for child in children if any(word.endswith("dashboard.py") for word in child.cmdline())]


@needs_ray
def test_with_a_worker_killed_mid_job_every_row_appears_once_as_on_one_machine(cluster, cli, files, monkeypatch):
    from decision.jobs.cluster.pool import Pool

    collect, killed = Pool._collect, []

    def kill_once_both_are_at_work(pool, results):
        if not killed and hasattr(pool, "loaded"):
            while any(call.task is None for call in pool._calls.values()):
                collect(pool, results)
            if len(pool._calls) == 2 and Path("ray.jsonl").exists():
                killed.append(workers()[0])
                killed[0].kill()
        if pool._calls:
            collect(pool, results)

    monkeypatch.setattr(Pool, "_collect", kill_once_both_are_at_work)
    result = cli("batch", "--ray", *files, "--workers", 2, "--out", "ray.jsonl")
    assert result.exit_code == 0, result.stderr
    assert "a worker died" in result.stderr
    assert cli("batch", *files, "--out", "here.jsonl").exit_code == 0
    found, expected = lines("ray.jsonl"), lines("here.jsonl")
    assert [line["id"] for line in found] == [f"r{n}" for n in range(ROWS)]
    answers = [[line["answers"]["q"]["noul"] for line in each] for each in (found, expected)]
    assert answers[0] == pytest.approx(answers[1], abs=1e-5)
    # Progress is the same file, wherever the scores were made.
    assert json.loads(cli("batch", *files, "--out", "ray.jsonl", "--json").stdout)["reused"] == ROWS


@needs_ray
def test_eval_writes_the_run_that_one_machine_writes(cluster, cli, files):
    assert cli("eval", *files, "--out", "ray", "--ray", "--workers", 1).exit_code == 0
    assert cli("eval", *files, "--out", "here").exit_code == 0
    comparison = json.loads(cli("compare", "here", "ray", "--json").stdout)
    assert (comparison["paired"], comparison["differences"]) == (ROWS, [])
    assert comparison["max_probability_change"] < 1e-5


@needs_ray
def test_a_model_that_cannot_load_is_reported_as_on_one_machine(cluster, tmp_path):
    with pytest.raises(InputError, match=r"has no config\.json"):
        cluster_decider(ModelOptions(model=str(tmp_path)), TWO)


@needs_ray
@needs_llama
def test_a_workers_llama_server_stops_with_the_job(cluster):
    with cluster_decider(
        ModelOptions(model=str(lettered_gguf())), ClusterOptions("local", workers=1, gpus_per_worker=0)
    ):
        (server,) = [each for each in psutil.Process().children(recursive=True) if each.name() == "llama-server"]
    wait_until(lambda: not server.is_running())


@needs_ray
def test_the_job_knows_all_that_its_workers_scorer_declares(monkeypatch, tmp_path):
    from decision.jobs.cluster.pool import Worker

    scorer = use_scorer(monkeypatch, described(KeywordScorer(), trained_on=frozenset("a"), members=("b", "c")))
    monkeypatch.setattr(logging.getLogger("decision"), "handlers", [])
    monkeypatch.chdir(tmp_path)
    shared = ClusterScorer(SimpleNamespace(size=2, loaded=Worker().load(ModelOptions(), ".")), None)
    assert shared.info == replace(scorer.info, concurrency=2)


def test_a_request_that_kills_every_worker_fails_alone():
    class DyingPool:
        size = 2
        loaded = KeywordScorer()

        def run(self, method, tasks):
            return [None if any(r.state == 3 for r in task) else [r.state for r in task] for task in tasks]

    results = ClusterScorer(DyingPool(), None).score([make_request(n, {"q": Noul()}) for n in range(12)])
    assert isinstance(results.pop(3), ModelError)
    assert results == [n for n in range(12) if n != 3]
    only_fatal = [make_request(3, {name: Noul()}) for name in "qr"]  # As a resumed job may begin.
    assert [type(each) for each in ClusterScorer(DyingPool(), None).score(only_fatal)] == [ModelError] * 2
    dead = DyingPool()
    dead.run = lambda method, tasks: [None] * len(tasks)
    with pytest.raises(ModelError, match="on every request"):
        ClusterScorer(dead, None).score(only_fatal)


@pytest.mark.parametrize(
    ("given", "nodes", "expected"),
    [
        ({}, [{"CPU": 16}, {"CPU": 16}, {}], Layout(2, 16, 0)),
        ({}, [{"CPU": 2}, {"CPU": 64}, {"CPU": 64}], Layout(2, 64, 0)),
        ({"workers": 4}, [{"CPU": 16}, {"CPU": 8}], Layout(4, 4, 0)),
        ({}, [{"CPU": 2}, {"CPU": 32, "GPU": 4}], Layout(4, 8, 1)),
        ({"gpus_per_worker": 0.5}, [{"CPU": 16, "GPU": 2}], Layout(4, 4, 0.5)),
        ({"workers": 3, "gpus_per_worker": 1}, [{"CPU": 2}], Layout(3, 1, 1)),  # The cluster may yet grow.
    ],
)
def test_workers_share_out_the_cluster(given, nodes, expected):
    assert lay_out(ClusterOptions("auto", **given), nodes, on_cpu=False) == expected


def test_what_cannot_work_is_refused_before_it_waits():
    with pytest.raises(InputError, match="more than this machine's 1"):
        lay_out(ClusterOptions("local", workers=2), [{"CPU": 8, "GPU": 1}], on_cpu=False)
    with pytest.raises(InputError, match="--connections"):
        cluster_decider(ModelOptions(model="llama:"), TWO)


@pytest.mark.parametrize(
    ("flags", "address"), [(["--ray"], "local"), (["--ray", "auto"], "auto"), (["--ray", "head:6379"], "head:6379")]
)
def test_the_address_may_be_left_out(cli, files, monkeypatch, flags, address):
    def name_the_address(cluster):
        raise InputError(f"<{cluster.ray}>")

    use_scorer(monkeypatch, KeywordScorer())
    monkeypatch.setattr("decision.jobs.cluster.scorer.connected", name_the_address)
    assert f"<{address}>" in cli("batch", *flags, *files, "--out", "-").stderr
    assert "Add --ray" in cli("batch", *files, "--out", "-", "--workers", 2).stderr


@needs_ray
def test_a_worker_reads_images_as_one_machine_does(cluster, tmp_path):
    noise().save(path := tmp_path / "a.png")
    options = ModelOptions(model=str(tiny_model("idefics3")), device="cpu")
    with cluster_decider(options, ClusterOptions("local", workers=1, gpus_per_worker=0)) as decider:
        theirs = decider.decide("", {"q": Noul()}, images=path).answers["q"].noul
    assert theirs == pytest.approx(
        load(options.model).decide("", {"q": Noul()}, images=path).answers["q"].noul, abs=1e-5
    )


@needs_ray
def test_a_small_encoder_answers_on_a_cluster_as_it_does_here(cluster):
    asked = ("a late parcel", {"team": {"criteria": ["billing", "delivery"]}})
    with cluster_decider(ModelOptions(model=str(tiny_embedder())), replace(TWO, workers=1)) as decider:
        assert decider.decide(*asked) == plan(ModelOptions(model=str(tiny_embedder()))).load().decide(*asked)


@pytest.mark.parametrize("hears", [True, False])
def test_a_cluster_takes_audio_where_its_model_does(hears):
    model = planned(KeywordScorer())
    model.scorer.hears_audio = hears
    assert on_cluster(model, TWO).scorer.hears_audio == hears
