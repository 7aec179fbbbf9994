"""What is refused before any weights load, and what it takes to add a family or a provider."""

import json
import sys
from types import SimpleNamespace

import pytest

from decision import InputError, Noul, load
from decision.core.formats.startlux import StartLux
from decision.core.scores import Temperatures
from decision.loading import options
from decision.loading.checkpoints import folder
from decision.loading.checkpoints.family import Family
from decision.loading.checkpoints.letters import TrainedReading
from decision.loading.engines import local
from decision.loading.engines.endpoints import Host
from decision.loading.engines.provider import SERVER_OPTIONS, ProviderPlan
from tests.support.models import copy_model, tiny_model
from tests.support.scorers import KeywordScorer


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"calibration": "absent.json"}, "absent.json: cannot be read"),
        ({"calibration": "damaged.json"}, "damaged.json: not written by decision"),
        ({"max_error": 0.05}, "needs a calibration"),
        ({"adapter": "absent"}, "does not exist"),
        ({"url": "http://127.0.0.1:1"}, "does not apply"),
        ({"cascade_to": "./absent"}, "--cascade-to: .*no such folder"),
    ],
)
def test_a_wrong_option_is_found_before_the_weights_are_looked_for(tmp_path, monkeypatch, wrong, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(local, "with_weights", lambda _: pytest.fail("the weights were fetched"))
    (tmp_path / "damaged.json").write_text("{}")
    with pytest.raises(InputError, match=message):
        load(tiny_model("llama"), **wrong)


@pytest.mark.parametrize("provider", ["openai", "openrouter"])
@pytest.mark.parametrize("prompt", ["smolvlm", "basal-1", "basal-2"])
def test_a_chat_host_refuses_a_prompt_that_begins_the_answer(provider, prompt):
    with pytest.raises(InputError, match="begins the model's answer"):
        load(f"{provider}:any", prompt=prompt, url="http://127.0.0.1:1")


def test_a_family_is_one_class_and_one_line_of_the_table(tmp_path, monkeypatch):
    class Terse(StartLux):
        name = "terse"

        def render(self, state, question, options):
            return self._prompt(options, f"{state} {[each.id for each in options]}")

    class TerseFamily(Family):
        marker = "terse.json"

        def trained_reading(self, folder):
            temperatures = Temperatures(json.loads((folder / self.marker).read_text()))
            return TrainedReading(self.marker, Terse(), temperatures=temperatures)

    monkeypatch.setattr(folder, "FAMILIES", [TerseFamily(), *folder.FAMILIES])
    (copy_model(tmp_path / "model") / "terse.json").write_text('{"noul": 1e6}')
    with load(tmp_path / "model") as decider:
        assert decider.scorer.provenance.prompt == "terse"
        assert decider.decide("Late.", {"late": Noul()}).answers["late"].noul == pytest.approx(0.5, abs=1e-4)


def test_a_provider_is_one_module_and_one_name_in_the_table(monkeypatch):
    class Plan(ProviderPlan):
        subject, takes, host = "'acme:' models", SERVER_OPTIONS, Host("http://127.0.0.1:1", "ACME_KEY")

        def connect(self, service):
            return KeywordScorer(model=f"{self.name} at {service.endpoint.url}")

    monkeypatch.setitem(sys.modules, "decision.loading.engines.acme", SimpleNamespace(Plan=Plan))
    monkeypatch.setattr(options, "PROVIDERS", (*options.PROVIDERS, "acme"))
    assert load("acme:large").scorer.provenance.model == "large at http://127.0.0.1:1"
    with pytest.raises(InputError, match="--rotations does not apply to 'acme:' models"):
        load("acme:large", rotations=2)
