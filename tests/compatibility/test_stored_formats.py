"""What a release stored opens whole in every later one, and gives the same results under the same JSON keys."""

import json
from pathlib import Path

import pytest

from tests.compatibility.readings import COMMANDS, LATEST, reading

HERE = Path(__file__).parent
EXPECTED = {
    number: json.loads((HERE / f"format-{number}/expected.json").read_text(encoding="utf-8"))
    for number in range(1, LATEST + 1)
}


@pytest.mark.parametrize(("number", "name"), [(number, name) for number in EXPECTED for name in EXPECTED[number]])
def test_stored_files_give_the_results_that_they_gave(monkeypatch, number, name):
    monkeypatch.chdir(HERE / f"format-{number}")
    expected, found = EXPECTED[number][name], reading(COMMANDS[name])
    # In 8 bits, another CPU's last digit can turn a rounding.
    tolerance = 0.03 if name in ("int8", "fp8") else 1e-4
    assert {key: found.get(key, "gone") for key in expected} == pytest.approx(expected, abs=tolerance)
