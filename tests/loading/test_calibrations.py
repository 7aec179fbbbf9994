import json

import pytest

from decision import Choice, InputError, Noul
from decision.core.calibration import Calibration, write_calibration
from tests.support.scorers import KeywordScorer, planned

TEAM = Choice(criteria=["billing", "sales"])
RULING = {
    "temperatures": {"choice": 2.5},
    "provenance": {"model": "owner/Keywords", "revision": None, "rotations": 3, "prior_debias": False, "adapter": None},
}
BASAL = {
    "prompt": 2,
    "temperature_per_prim": {"choice": 1.26, "noul": 1.8, "multi": 3.0},
    "temperature_per_bucket": {"choice": {"2-10": 1.63, "11-26": 0.96}},
    "thresholds": {"0.01": {"per_type": {"choice": {"confidence": 0.9}}}},
}


@pytest.fixture
def folder(tmp_path):
    calibration = Calibration(provenance=KeywordScorer().provenance, temperatures={"choice": 2.0})
    write_calibration(tmp_path / "calibration.json", calibration)
    return tmp_path


def temperature(scorer, folder, **options):
    return planned(scorer, folder, **options).load().temperatures.of(TEAM)


def load_file(tmp_path, content, **options):
    (tmp_path / "any.json").write_text(json.dumps(content))
    return planned(KeywordScorer(), calibration=tmp_path / "any.json", **options).load()


def test_the_file_in_the_models_folder_is_found_unless_turned_off(folder):
    assert temperature(KeywordScorer(), folder) == 2
    assert temperature(KeywordScorer(), folder, calibration="none") == 1


@pytest.mark.parametrize(("field", "value"), [("weights", "1" * 32), ("quantization", "int8"), ("rotations", 2)])
def test_a_calibration_never_carries_over_to_other_weights_unnoticed(folder, caplog, field, value):
    with pytest.raises(InputError, match=f"{field} was .* and is now {value}.*--force-calibration"):
        temperature(KeywordScorer(**{field: value}), folder)
    assert temperature(KeywordScorer(**{field: value}), folder, force_calibration=True) == 2
    assert f"{field} was" in caplog.text


def test_another_float_precision_only_warns(folder, caplog):
    assert temperature(KeywordScorer(precision="bf16"), folder) == 2
    assert "precision was none and is now bf16" in caplog.text


def test_rulings_file_is_read_and_flagged(tmp_path, caplog):
    assert load_file(tmp_path, RULING).temperatures.of(TEAM) == 2.5
    assert "fitted under ruling's prompt" in caplog.text


def test_rulings_file_for_another_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="model was owner/other and is now keywords"):
        load_file(tmp_path, {**RULING, "provenance": {"model": "owner/other"}})


def test_basals_file_gives_temperatures_by_option_count_and_no_certificate(tmp_path, caplog):
    temperatures = load_file(tmp_path, BASAL).temperatures
    choices = [Choice(criteria=[f"o{index}" for index in range(count)]) for count in (10, 11, 27)]
    assert [temperatures.of(question) for question in [*choices, Noul()]] == [1.63, 0.96, 1.26, 1.8]
    assert "basal's prompt format 2" in caplog.text
    with pytest.raises(InputError, match="not fitted for this prompt"):
        load_file(tmp_path, BASAL, max_error=0.01)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"format": 3}, "Upgrade"),
        ({"name": "something else"}, "not written by decision"),
        ({**RULING, "temperatures": {"choice": 0}}, "temperatures.choice: .*greater than 0"),
        ({"temperature_per_bucket": {"choice": {"few": 1}}}, "few"),
        ({"temperature_per_bucket": {"choice": {"10-2": 1}}}, "fewest options first"),
        ({**BASAL, "thresholds": {"0.01": {"confidence": float("nan")}}}, "confidence: .*finite"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"any\.json: .*{cause}"):
        load_file(tmp_path, content)


def test_with_an_adapter_only_its_own_folder_is_searched(folder):
    assert planned(KeywordScorer(), adapter=folder).calibration.path == folder / "calibration.json"
    assert planned(KeywordScorer(), folder, adapter=folder / "head").calibration is None
