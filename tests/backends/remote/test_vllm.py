import pytest

from decision import Choice, InputError, ModelError, load
from tests.support.checkpoints import tiny_basal
from tests.support.engines import lettered_model
from tests.support.mock_hosts import mock_host, vllm_stand_in
from tests.support.models import copy_model, edit_json, tiny_model


def test_labels_that_an_older_vllm_leaves_out_are_flagged():
    with mock_host(vllm_stand_in(lettered_model(), knows_token_ids=False)) as host, load("vllm:", url=host.url) as old:
        response = old.decide("x", {"q": Choice(criteria=list("abcdef"))})
    assert [warning.code for warning in response.warnings] == ["missing_labels"]


@pytest.mark.native_bf16(False)
def test_more_labels_than_vllm_takes_at_once_are_all_read():
    request = "x", {"q": Choice(criteria=[f"{n}" for n in range(130)])}
    with mock_host(vllm_stand_in(tiny_basal())) as host, load("vllm:", url=host.url) as served:
        found = served.decide(*request).answers["q"].probabilities
    expected = load(tiny_basal()).decide(*request).answers["q"].probabilities
    assert found == pytest.approx(expected, abs=1e-4)


def test_the_tokenizers_folder_may_have_a_config_with_infinity(tmp_path):
    edit_json(copy_model(tmp_path / "m") / "config.json", time_step_limit=[0.0, float("inf")])
    with mock_host(vllm_stand_in(tiny_model())) as host, load(f"vllm:{tmp_path / 'm'}", url=host.url) as served:
        assert served.scorer.provenance.backend == "vllm"


def test_another_models_tokenizer_is_refused():
    with mock_host(vllm_stand_in(lettered_model())) as host, pytest.raises(ModelError, match="another tokenizer"):
        load(f"vllm:{tiny_model('t5')}", url=host.url)


def test_a_folder_that_only_the_server_has_asks_for_a_local_one():
    models = {"data": [{"id": "m", "root": "/only/on/the/server"}]}
    with mock_host(lambda seen: models) as host, pytest.raises(InputError, match="give the hub id or a local folder"):
        load("vllm:m", url=host.url)
