"""modelscope-hub itself, against a loopback stand-in for the two routes that its source calls."""

import hashlib
from urllib.parse import parse_qs, urlsplit

import pytest

from decision import InputError, ModelError, Noul, load
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from tests.support.engines import free_port
from tests.support.mock_hosts import Reply, mock_host
from tests.support.models import tiny_model

config = pytest.importorskip("modelscope_hub.config", reason="modelscope-hub is not installed")

MODEL = "modelscope:acme/tiny-0.8B"


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def answer(model, **options):
    with load(model, **options) as decider:
        return decider.decide("x", {"q": Noul()}).answers["q"].noul, decider.scorer.provenance


@pytest.fixture
def hub(tmp_path, monkeypatch):
    def reply(seen):
        url = urlsplit(seen.path)
        query = {name: value for name, (value,) in parse_qs(url.query).items()}
        files = host.revisions.get(query.get("Revision"))
        if files is None or not url.path.startswith("/api/v1/models/acme/tiny-0.8B/repo"):
            return Reply(404, {"Message": "not found"})
        if url.path.endswith("/files"):
            listed = [
                {"Path": name, "Type": "blob", "Size": len(data), "Sha256": hashlib.sha256(data).hexdigest()}
                for name, data in files.items()
            ]
            return {"Data": {"Files": listed}}
        host.downloads.append(query["FilePath"])
        return Reply(body=files[query["FilePath"]])

    with mock_host(reply) as host:
        host.revisions, host.downloads = {"master": files_of(tiny_model())}, []
        settings = {"ENDPOINT": host.url, "CACHE": tmp_path / "cache", "HOME": tmp_path / "home", "API_TOKEN": ""}
        for name, value in {**settings, "DOWNLOAD_INTRA_CLOUD": "false"}.items():
            monkeypatch.setenv(f"MODELSCOPE_{name}", str(value))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        config.set_default_config(None)
        yield host
    config.set_default_config(None)


def test_it_answers_as_its_folder_does_and_fetches_each_needed_file_once(hub):
    hub.revisions["master"] |= {"model.gguf": b"large", "onnx/config.json": b"{}"}
    plan(ModelOptions(model=MODEL))
    assert "model.safetensors" not in hub.downloads
    (found, provenance), (expected, local) = answer(MODEL), answer(tiny_model())
    assert found == expected
    assert [each.field for each in local.differences(provenance)] == ["commit"]
    assert sorted(hub.downloads) == sorted(files_of(tiny_model()))


def test_a_branch_that_moves_on_is_never_read_with_its_older_files(hub):
    hub.revisions["v1"] = hub.revisions["master"]
    before, _ = answer(MODEL)
    hub.revisions["master"] = files_of(tiny_model(seed=1)) | {"decision_config.json": b"{}"}
    assert answer(MODEL)[0] == answer(tiny_model(seed=1))[0] != before
    assert answer(MODEL, revision="v1")[0] == before
    del hub.revisions["master"]["decision_config.json"]
    with pytest.raises(InputError, match=r"decision_config\.json is not part of this revision"):
        load(MODEL)


def test_without_a_network_the_cached_copy_is_used(hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    online = answer(MODEL)
    monkeypatch.setenv("MODELSCOPE_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    config.set_default_config(None)
    assert answer(MODEL) == online
    with pytest.raises(ModelError, match="cannot be downloaded"):
        load("modelscope:acme/other")


def test_a_model_that_would_be_misread_is_refused_before_its_weights(hub):
    hub.revisions["master"]["joint_head.safetensors"] = b"large"
    with pytest.raises(InputError, match="Clef"):
        load(MODEL)
    assert not [name for name in hub.downloads if name.endswith(".safetensors")]


@pytest.mark.parametrize(
    ("model", "revision", "cause"),
    [
        ("modelscope:acme/other", None, "has no acme/other at 'master'"),
        (MODEL, "v9", "at 'v9'"),
        ("modelscope:", None, "OWNER/NAME"),
        ("modelscope:../x", None, "OWNER/NAME"),
    ],
)
def test_a_wrong_name_is_an_input_error(hub, model, revision, cause):
    with pytest.raises(InputError, match=cause):
        load(model, revision=revision)
