import pytest

from decision import Choice, InputError, Noul, Score, load
from tests.support.checkpoints import copied, tiny_basal
from tests.support.engines import needs_llama
from tests.support.gguf_files import write_gguf
from tests.support.models import edit_json

QUESTIONS = {"team": Choice(criteria=["billing", "sales"]), "paid": Noul(), "mood": Score(criteria=["calm", "cross"])}


def automation(folder, **options):
    response = load(folder, **options).decide("s", QUESTIONS)
    assert [warning.code for warning in response.warnings] == ["publisher_thresholds"]
    return [answer.reason for answer in response.answers.values()]


def test_the_publishers_thresholds_apply_by_type_and_are_marked():
    assert automation(tiny_basal(), max_error=0.05) == [None, "uncertain", "uncertified"]
    assert automation(tiny_basal(), max_error=0.01) == ["uncertified"] * 3  # Format 2's pooled one never applies.
    assert automation(tiny_basal(1), max_error=0.05) == [None] * 3
    assert load(tiny_basal()).calibration.thresholds == ()
    with pytest.raises(InputError, match=r"only for 0\.01 and 0\.05"):
        load(tiny_basal(), max_error=0.1)


@pytest.mark.parametrize(
    ("options", "stored", "cause"),
    [
        ({"rotations": 2}, {}, "these orders"),
        ({}, {"fitted_on": {"orders": 2}}, "these orders"),
        ({"precision": "int8"}, {}, "quantised weights"),
        ({}, {"prompt": 1}, "this prompt"),
    ],
)
def test_the_publishers_thresholds_hold_only_as_they_were_fitted(tmp_path, options, stored, cause):
    folder = copied(tiny_basal(), tmp_path)
    edit_json(folder / "CALIBRATION.json", **stored)
    assert load(folder, **options).temperatures.of(Noul()) == 2
    with pytest.raises(InputError, match=f"were not fitted for {cause}"):
        load(folder, max_error=0.05, **options)
    assert automation(folder, max_error=0.05, force_calibration=True, **options)[0] is None


@needs_llama
def test_nor_do_they_hold_for_a_gguf_file(tmp_path):
    gguf = write_gguf(tiny_basal(1), copied(tiny_basal(1), tmp_path) / "model.gguf")
    with pytest.raises(InputError, match=r"not fitted for llama\.cpp"):
        load(gguf, max_error=0.05)
